"""A standard: how distresses are classified, graded and scored. Each is a file that users can edit.

Keys that have a default may be left out, so files written for earlier versions still open.
"""

import tomllib
from importlib.resources import files
from typing import Literal, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from geocrack.condition.distress_types import (
    CRACK_TYPES,
    FOUND_TYPES,
    LINE_TYPES,
    TYPES,
    USUAL_WORK,
    DistressType,
    WorkRule,
    usual_unit,
)
from geocrack.condition.indices import Index, WheelPaths, WorstSeverity
from geocrack.condition.schema import Positive, Range, Table, describe_mistakes, mistake
from geocrack.condition.severity_rules import Alligator, Block, Grading, Parallel, Transverse
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.text import read_text

LONGITUDINAL, TRANSVERSE, DIAGONAL, EDGE, BLOCK, ALLIGATOR, HORIZONTAL, VERTICAL = range(
    len(FOUND_TYPES)
)
"""The places in `TYPES` of the types that a survey finds by itself."""

UNCLASSED = "unclassed"
"""The severity of a distress that nothing grades, such as a crack with no usable width."""
NO_CRACKS = "No cracks"
"""The best rating of a standard that rates by the worst severity."""

SHIPPED = {
    file.name.removesuffix(".toml"): file
    for file in sorted((files("geocrack.condition") / "standards").iterdir(), key=str)
}
"""The files of the standards that come with geocrack, by name."""


class Geometry(Table):
    """The size of a unit, and the distances and angles by which cracks are classified."""

    interval_m: Positive | None = None
    unit_area_m2: Positive | None = None
    angle_deg: float = Field(30, gt=0, le=45)
    bend_m: Positive = 0.3
    gap_m: Positive = Field(0.05, le=0.5)
    edge_m: float = Field(0, ge=0)
    lane_m: Positive = 3.5
    wheel_path_offset_m: Positive = 0.875
    wheel_path_width_m: Positive = 1.0

    @model_validator(mode="after")
    def _has_one_unit_size(self) -> Self:
        if (self.interval_m is None) == (self.unit_area_m2 is None):
            raise mistake("interval_m", "give either this or unit_area_m2")
        return self

    @property
    def usual_area_m2(self) -> float:
        """The area of a unit. One that is given as a length is taken as a lane wide."""
        return self.unit_area_m2 or self.interval_for(self.lane_m) * self.lane_m

    def interval_for(self, width_m: float) -> float:
        """Return a unit's length, as a crew would measure it: whole metres, and fives from 20 m."""
        if self.unit_area_m2 is None:
            return self.interval_m or 0
        exact_m = self.unit_area_m2 / width_m
        return 5 * round(exact_m / 5) if exact_m >= 20 else max(round(exact_m), 1)


class Standard(Table):
    """The whole of a standard's file. docs/reference/standards.md explains each key."""

    title: str
    surface: Literal["pavement", "wall", "tunnel"]
    subject: str | None = None
    """What is surveyed, for the report's heading."""
    unit_name: str = "unit"
    meanings: dict[str, str] = Field(default_factory=dict)
    """A sentence for each rating."""
    severities: list[str] = Field(min_length=1, max_length=12)
    """The mildest first. Tables hold a severity as its place here."""
    coarsest_pixel_mm: Positive | None = None
    seal_mm: Range
    sealed: dict[str, str] = Field(default_factory=dict)
    """The severity of a sealed crack, by the one that it would have if open. Else the mildest."""
    omits: str
    notes: list[str] = Field(default_factory=list)
    unconfirmed: list[str] = Field(default_factory=list)
    geometry: Geometry
    linear: Grading
    transverse: Transverse | None = None
    edge: Grading | None = None
    block: Block | None = None
    alligator: Alligator | None = None
    parallel: Parallel | None = None
    overhead: Grading | None = None
    """In a tunnel, cracks above the springline are at least as severe as this makes them."""
    distresses: dict[str, DistressType] = Field(default_factory=dict)
    work: dict[str, WorkRule] = Field(default_factory=dict)
    index: Index

    _text: str = PrivateAttr("")

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if len({*self.severities, UNCLASSED}) <= len(self.severities):
            raise mistake("severities", f"the names must differ, and not be {UNCLASSED}")
        if self.seal_mm[0] >= self.seal_mm[1]:
            raise mistake("seal_mm", "the narrowest width comes first")
        if not {*self.sealed, *self.sealed.values()} <= set(self.severities):
            raise mistake("sealed", f"its severities must be among {', '.join(self.severities)}")
        for key, grading in self.gradings.items():
            self._check_severities(key, grading.severities)
            self._check_scored(self.group_of(key), [self.severities[0], *grading.severities])
        block, alligator = self.block, self.alligator
        if block and alligator and alligator.largest_piece_m2 >= block.largest_piece_m2:
            raise mistake("block.largest_piece_m2", "it must be above the alligator's")
        return self

    @model_validator(mode="after")
    def _names_known_things(self) -> Self:
        if unknown := self.meanings.keys() - self.ratings:
            raise mistake(f"meanings.{min(unknown)}", "there is no such rating")
        for kind, distress in self.distresses.items():
            _check_types(f"distresses.{kind}", [kind])
            self._check_severities(f"distresses.{kind}", distress.severities or [])
            if distress.unit and kind in CRACK_TYPES:
                raise mistake(f"distresses.{kind}.unit", "that of cracks cannot be changed")
        for key, rule in self.work.items():
            _check_types(f"work.{key}.types", rule.types)
            self._check_severities(f"work.{key}", rule.severities or [])
            for kind in rule.types:
                is_cracks = rule.unit == "m" and kind in CRACK_TYPES
                if not is_cracks and rule.unit != self.quantity_unit_of(kind):
                    cause = f"{kind} is measured in {self.quantity_unit_of(kind)}"
                    raise mistake(f"work.{key}.unit", cause)
        for group, (key, severities) in (self.index.scored_severities() or {}).items():
            _check_types(key, [] if group == "linear" else [group])
            if not severities or not set(severities) <= set(self.severities):
                raise mistake(key, f"it needs severities among {', '.join(self.severities)}")
        return self

    def _check_severities(self, key: str, names: list[str]) -> None:
        if names != [name for name in self.severities if name in names]:
            cause = f"they must be among {', '.join(self.severities)}, in that order"
            raise mistake(f"{key}.severities", cause)

    def _check_scored(self, group: str, severities: list[str]) -> None:
        if (groups := self.index.scored_severities()) is None:
            return
        if group not in groups:
            raise mistake("index", f"it has no curves or weights for {group}")
        key, scored = groups[group]
        if missing := [name for name in severities if name not in scored]:
            raise mistake(f"{key}.{missing[0]}", "it is missing")

    @property
    def text(self) -> str:
        """The content of the file."""
        return self._text

    @property
    def gradings(self) -> dict[str, Grading]:
        """The rules for severity that the file has, by their key."""
        return {key: value for key, value in self if isinstance(value, Grading)}

    @property
    def coarsest_mm(self) -> float:
        """The coarsest pixel that can support a rating: by default, the narrowest width limit."""
        limits_mm = [limit.mm for limit in self.linear.width_mm]
        return self.coarsest_pixel_mm or min(filter(None, limits_mm), default=self.seal_mm[0])

    @property
    def ratings(self) -> list[str]:
        """The names of the ratings, the best first."""
        if isinstance(self.index, WorstSeverity):
            return [NO_CRACKS, *self.severities]
        return self.index.best_first

    @property
    def work_list(self) -> dict[str, WorkRule]:
        """The file's rules for work or, if it has none, the usual ones for a road."""
        usual = {key: rule for key, rule in USUAL_WORK.items() if key != "patch" or self.alligator}
        return self.work or usual

    @property
    def depends_on_unit_size(self) -> bool:
        """Whether the same cracks give another overall index in units of another size."""
        return not isinstance(self.index, WorstSeverity | WheelPaths)

    def group_of(self, kind: str) -> str:
        """Return the curves or weights that score a type of distress, or a table of this file."""
        if kind == "parallel":
            return "alligator"
        groups = self.index.scored_severities() or {}
        has_own = bool(self.edge) if kind == "edge" else kind in groups
        return "linear" if kind in (*LINE_TYPES, "overhead") and not has_own else kind

    def distress(self, kind: str) -> DistressType:
        """Return what the file says of a type, or else the defaults."""
        name = kind.replace("_", " ").capitalize() + (" cracking" if kind in CRACK_TYPES else "")
        return self.distresses.get(kind) or DistressType(name=name)

    def quantity_unit_of(self, kind: str) -> str:
        """Return how a type of distress is measured: m, m2 or count."""
        return self.distress(kind).unit or usual_unit(kind)

    def is_scored(self, kind: str) -> bool:
        """Return whether a type of distress bears on the index. Any other is only listed."""
        if isinstance(self.index, WheelPaths):
            return kind in self.index.types
        if (groups := self.index.scored_severities()) is not None:
            return self.group_of(kind) in groups
        return kind in CRACK_TYPES or (
            kind in self.distresses and self.distress(kind).severities != []
        )

    def scorable_severities(self, kind: str) -> list[int]:
        """Return the severities at which the index can score a type, the mildest first."""
        groups = self.index.scored_severities() or {}
        _, names = groups.get(self.group_of(kind), ("", self.severities))
        return sorted(self.codes_of(names))

    def codes_of(self, severities: list[str]) -> list[int]:
        """Return the place of each of some severities among all."""
        return [self.severities.index(name) for name in severities]


def _check_types(key: str, kinds: list[str]) -> None:
    if unknown := [kind for kind in kinds if kind not in TYPES]:
        raise mistake(key, f"{unknown[0]} is not among the types {', '.join(TYPES)}")


def load_standard(standard: UserPath) -> Standard:
    """Return the shipped standard of this name, or the one in this TOML file."""
    if shipped := SHIPPED.get(str(standard).strip().lower()):
        return parse_standard(shipped.read_text("utf-8"), str(standard))
    path = user_path(standard)
    if not path.is_file():
        cause = f"{str(standard)!r} is neither a shipped standard nor a file"
        raise UsageError("--standard", cause, f"Use {', '.join(SHIPPED)}, or a TOML file")
    return parse_standard(read_text(path), str(standard))


def parse_standard(text: str, name: str) -> Standard:
    """Return the standard in the text of the file `name`. A mistake is reported by its key."""
    remedy = "Compare it with a shipped one: geocrack survey --print-standard astm-d6433"
    try:
        standard = Standard.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise GeocrackError(name, f"it is not TOML ({error})", remedy) from error
    except ValidationError as error:
        raise GeocrackError(name, describe_mistakes(error), remedy) from error
    standard._text = text
    return standard
