"""The types of distress, and the tables of a standard's file on them and their repair."""

from typing import Literal

from pydantic import Field

from geocrack.condition.schema import Positive, Table

FOUND_TYPES = (
    *("longitudinal", "transverse", "diagonal", "edge"),
    *("block", "alligator", "horizontal", "vertical"),
)
"""The types that a survey finds by itself."""
CRACK_TYPES = (*FOUND_TYPES, "joint_reflection")
"""The types that are graded by the width of their cracks."""
LINE_TYPES = tuple(name for name in CRACK_TYPES if name not in ("block", "alligator"))
TYPES = (
    *CRACK_TYPES,
    *("bleeding", "bumps_and_sags", "corrugation", "depression", "shoulder_drop_off", "patch"),
    *("polished_aggregate", "pothole", "railroad_crossing", "rutting", "shoving", "slippage"),
    *("swell", "ravelling", "weathering"),
    *("spall", "delamination", "exposed_rebar", "efflorescence", "seepage", "rust"),
)
"""All types. Tables hold a type as its place here."""

QuantityUnit = Literal["m", "m2", "count"]


class DistressType(Table):
    """What a standard calls one type of distress, and how it is recorded."""

    name: str
    number: int | None = None
    """Its code in a pavement management system."""
    unit: QuantityUnit | None = None
    """By default m for lines, and m2 for the rest."""
    severities: list[str] | None = None
    """What it may be where a reviewer gives no severity. With none at all, it is not scored."""
    hides: Literal["nothing", "cracks", "everything"] = "nothing"
    """What is not recorded inside it."""
    each_m2: Positive | None = None
    """A large one counts once for each such area."""


class WorkRule(Table):
    """One item of the work list, and the distresses that call for it. Sealed cracks need none."""

    name: str
    unit: QuantityUnit = "m"
    """With m, the cracks inside an area count by their length."""
    types: list[str] = Field(default_factory=lambda: list(LINE_TYPES))
    severities: list[str] | None = None
    widths: Literal["any", "to seal", "too wide"] = "any"
    """Within the band of `seal_mm`, or above it."""
    margin_m: float | None = Field(default=None, ge=0, le=5)
    """If set, areas are repaired as rectangles along the road, with this margin."""


_SEALED_TYPES = [*LINE_TYPES, "block"]
USUAL_WORK = {
    "seal": WorkRule(name="Seal cracks", types=_SEALED_TYPES, widths="to seal"),
    "too_wide": WorkRule(
        name="Repair cracks too wide to seal", types=_SEALED_TYPES, widths="too wide"
    ),
    "patch": WorkRule(
        name="Patch alligator cracking", unit="m2", types=["alligator"], margin_m=0.3
    ),
}
"""The work list of a standard whose file has none."""


def usual_unit(kind: str) -> QuantityUnit:
    """Return how a type is measured unless its standard says otherwise."""
    return "m" if kind in (*LINE_TYPES, "bumps_and_sags", "shoulder_drop_off") else "m2"
