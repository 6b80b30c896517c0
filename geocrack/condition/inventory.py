"""The inventory: every distress of a result, measured and graded in each unit of a layout."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from geocrack.condition.defects import defects_by_unit
from geocrack.condition.distress_types import TYPES
from geocrack.condition.entries import entries_of, entry_of_each
from geocrack.condition.grading import GRADES, grade_lines, grade_patterns, patterns_by_unit
from geocrack.condition.layout import Layout
from geocrack.condition.observations import Observations
from geocrack.condition.patterns import find_patterns
from geocrack.condition.pieces import cut
from geocrack.condition.standard import ALLIGATOR, BLOCK, Standard
from geocrack.runner.pool import Pool

STATUSES = ("outside units", "outside coverage", "in an area", "too short", "counted")
"""Why a row of the register is not among the quantities, or that it is."""

_ITEM_COLUMNS = [
    *("unit", "type", *GRADES, "unclassed", "estimated"),
    *("sealed", "either", "is_reviewed", "length_m", "quantity"),
]

# These were chosen by judgement.
_SHORT_MARK_M = 0.25
_LOW_CONFIDENCE = 0.5
"""A shorter or less confident line may be a scuff or a stain, until a reviewer has checked it."""


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """Tables in which `unit`, `type` and the grades are codes, and geometry is in ground metres."""

    layout: Layout
    standard: Standard
    observed: Observations
    pieces: pd.DataFrame
    """From `pieces.cut`, each with its `entry`."""
    entries: pd.DataFrame
    """From `entries_of`, graded, each with one of `STATUSES`. One in an area has its grades."""
    areas: pd.DataFrame
    """From `patterns_by_unit`, graded."""
    defects: pd.DataFrame
    """From `defects_by_unit`, each with one of `STATUSES`."""

    @cached_property
    def counted(self) -> pd.DataFrame:
        """The entries whose length is a quantity, as `items` has them."""
        counted = self.entries.loc[self.entries["status"] == "counted"]
        cracks = self.observed.cracks[["length_m", "confidence"]]
        cracks = cracks.iloc[counted["crack"]].set_axis(counted.index)
        confidence = cracks["confidence"].fillna(1)
        is_doubtful = (cracks["length_m"] < _SHORT_MARK_M) | (confidence < _LOW_CONFIDENCE)
        is_doubtful &= ~counted["is_reviewed"]
        return counted.filter([*_ITEM_COLUMNS, "wheel_path_m"]).assign(
            quantity=counted["length_m"],
            credible_m=(counted["length_m"] * confidence).where(is_doubtful, np.inf),
        )

    @cached_property
    def area_readings(self) -> list[pd.DataFrame]:
        """`areas`, and if any could be block or alligator, `areas` with all those as each."""
        areas = self.areas
        kinds = (BLOCK, ALLIGATOR) if areas["either"].any() else ()
        retyped = (areas.assign(type=areas["type"].mask(areas["either"], kind)) for kind in kinds)
        return [areas, *(grade_patterns(each, self.layout, self.standard) for each in retyped)]

    def shapes(self, areas: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return the items that have their own `geometry`: `areas`, and the counted defects."""
        defects = self.defects[self.defects["status"] == "counted"]
        tables = [self.areas if areas is None else areas, defects]
        return pd.concat([t[[*_ITEM_COLUMNS, "geometry"]] for t in tables], ignore_index=True)

    def items(self, areas: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return all that has a `quantity`: the `counted` entries, and then the `shapes`.

        `scored` marks those that bear on the index. `credible_m` is a doubtful mark's length times
        its confidence, and is infinite for the rest.
        """
        shapes = self.shapes(areas).drop(columns="geometry").assign(credible_m=np.inf)
        items = pd.concat([self.counted, shapes], ignore_index=True)
        is_scored = np.array([self.standard.is_scored(name) for name in TYPES])
        return items.assign(scored=is_scored[items["type"].to_numpy(int)])


def patterns_of(
    observed: Observations, layout: Layout, standard: Standard, pool: Pool
) -> pd.DataFrame:
    """Return the areas of `find_patterns`, with what a reviewer has said of each."""
    patterns = find_patterns(
        observed.lines,
        layout,
        standard,
        pool,
        areas=observed.areas,
        excluded=observed.excluded,
        typed=observed.cracks["given_type"].to_numpy(),
    )
    said = observed.areas[["given_severity", "area_id", "review", "note"]]
    return patterns.join(said, on="area").fillna({"given_severity": -1})


def take_inventory(
    observed: Observations, patterns: pd.DataFrame, layout: Layout, standard: Standard, pool: Pool
) -> Inventory:
    """Cut cracks, patterns and defects at the borders of units, and grade them."""
    cracks = observed.cracks
    is_vouched = cracks["is_vouched"].to_numpy()
    typed = cracks["given_type"].to_numpy()
    pieces = cut(observed.lines, is_vouched, layout, patterns, standard, pool, typed=typed)
    pieces["entry"] = entry_of_each(pieces)
    entries = entries_of(pieces, cracks, observed.profiles, standard)
    entries = grade_lines(entries, pieces, observed.lines, layout, standard)
    areas = grade_patterns(patterns_by_unit(patterns, entries, layout, standard), layout, standard)
    entries = _with_grades_of_areas(entries, areas)
    defects = defects_by_unit(observed.defects, layout, standard)
    reasons = [entries["unit"] < 0, ~entries["seen"], entries["pattern"] >= 0, entries["is_short"]]
    return Inventory(
        layout=layout,
        standard=standard,
        observed=observed,
        pieces=pieces,
        entries=entries.assign(status=_status(reasons)),
        areas=areas,
        defects=defects.assign(
            status=_status([defects["unit"] < 0, False, defects["quantity"] == 0])
        ),
    )


def _with_grades_of_areas(entries: pd.DataFrame, areas: pd.DataFrame) -> pd.DataFrame:
    """`in_graded_area` marks the entries that took the grades of the area around them."""
    keys = ["unit", "pattern"]
    grades = [*GRADES, "unclassed"]
    inside = entries[keys].join(areas.set_index(keys)[grades], on=keys, how="inner")
    changed = entries[grades].copy()
    changed.loc[inside.index] = inside[grades]
    return entries.assign(**changed, in_graded_area=entries.index.isin(inside.index))


def _status(reasons: list[pd.Series | bool]) -> pd.Categorical:
    """The first of `STATUSES` whose reason holds, or else the last."""
    codes = np.select(reasons, range(len(reasons)), len(STATUSES) - 1)
    return pd.Categorical.from_codes(codes, STATUSES)
