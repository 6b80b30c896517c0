"""The inventory: every distress of a result, measured and graded in each unit of a layout."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geocrack.condition.entries import entries_of, entry_of_each
from geocrack.condition.grading import GRADES, grade_lines, grade_patterns, patterns_by_unit
from geocrack.condition.layout import Layout
from geocrack.condition.pieces import cut
from geocrack.condition.resolution import smallest_width_at_cracks
from geocrack.condition.standard import ALLIGATOR, BLOCK, Standard
from geocrack.condition.widths import Profiles
from geocrack.results.read import StoredResult
from geocrack.runner.pool import Pool

STATUSES = ("outside units", "outside coverage", "in an area", "too short", "counted")
"""Why an entry's length is not among the quantities, or that it is."""

_ITEM_COLUMNS = ["unit", "type", *GRADES, "unclassed", "estimated", "sealed", "either", "length_m"]

# These were chosen by judgement.
_SHORT_MARK_M = 0.25
_LOW_CONFIDENCE = 0.5
"""A shorter or less confident line may be a scuff or a stain, until a reviewer has checked it."""


@dataclass(frozen=True)
class Cracks:
    """A result's cracks, with what grading needs to know of them."""

    lines: NDArray
    table: pd.DataFrame
    """`StoredResult.cracks`, with `smallest_width_mm`, `is_vouched` and `is_reviewed`."""
    profiles: Profiles

    @classmethod
    def of(cls, stored: StoredResult) -> "Cracks":
        """Prepare the cracks of a result.

        A crack is vouched for if a reviewer drew it, accepted it or described it. It is reviewed
        if they did that, or changed its line.
        """
        table = stored.cracks
        is_drawn = table["stored_id"].isna() | table["width_mean_mm"].isna()
        is_described = table["width_typed"] | table[["type", "severity"]].notna().any(axis=1)
        is_vouched = (table["review"] == "accepted") | is_drawn | is_described
        table = table.assign(
            smallest_width_mm=smallest_width_at_cracks(stored),
            is_vouched=is_vouched,
            is_reviewed=is_vouched | table["edited"],
        )
        return cls(np.asarray(stored.lines), table, Profiles(table, stored.stations))


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """Tables in which `unit`, `type` and the grades are codes, and geometry is in ground metres."""

    layout: Layout
    standard: Standard
    cracks: Cracks
    pieces: pd.DataFrame
    """From `pieces.cut`, each with its `entry`."""
    entries: pd.DataFrame
    """From `entries.entries_of`, graded, each with one of `STATUSES`."""
    areas: pd.DataFrame
    """From `grading.patterns_by_unit`, graded."""

    @cached_property
    def counted(self) -> pd.DataFrame:
        """The entries whose length is a quantity."""
        counted = self.entries.loc[self.entries["status"] == "counted"]
        cracks = self.cracks.table[["length_m", "confidence", "is_reviewed"]]
        cracks = cracks.iloc[counted["crack"]].set_axis(counted.index)
        confidence = cracks["confidence"].fillna(1)
        is_doubtful = (cracks["length_m"] < _SHORT_MARK_M) | (confidence < _LOW_CONFIDENCE)
        is_doubtful &= ~cracks["is_reviewed"]
        return counted[[*_ITEM_COLUMNS, "wheel_path_m"]].assign(
            quantity=counted["length_m"],
            credible_m=(counted["length_m"] * confidence).where(is_doubtful, np.inf),
        )

    @cached_property
    def area_readings(self) -> list[pd.DataFrame]:
        """`areas`, and if any could be block or alligator, `areas` with all those as each."""
        areas = self.areas
        return [areas] + [
            grade_patterns(
                areas.assign(type=areas["type"].mask(areas["either"], kind)), self.standard
            )
            for kind in (BLOCK, ALLIGATOR)
            if areas["either"].any()
        ]

    def items(self, areas: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return all that has a `quantity`: the `counted` entries, and then `areas`.

        `credible_m` is a doubtful mark's length times its confidence, and infinite for the rest.
        """
        areas = self.areas if areas is None else areas
        areas = areas[[*_ITEM_COLUMNS, "quantity"]].assign(credible_m=np.inf)
        return pd.concat([self.counted, areas], ignore_index=True)


def take_inventory(
    cracks: Cracks, patterns: pd.DataFrame, layout: Layout, standard: Standard, pool: Pool
) -> Inventory:
    """Cut cracks and the `patterns` of `find_patterns` at the borders of units, and grade them."""
    is_vouched = cracks.table["is_vouched"].to_numpy()
    pieces = cut(cracks.lines, is_vouched, layout, patterns, standard, pool)
    pieces["entry"] = entry_of_each(pieces)
    entries = entries_of(pieces, cracks.table, cracks.profiles, standard)
    entries = grade_lines(entries, pieces, cracks.lines, standard)
    reasons = [entries["unit"] < 0, ~entries["seen"], entries["pattern"] >= 0, entries["is_short"]]
    status = np.select(reasons, range(len(reasons)), len(reasons))
    entries["status"] = pd.Categorical.from_codes(status, STATUSES)
    areas = grade_patterns(patterns_by_unit(patterns, entries, layout), standard)
    return Inventory(
        layout=layout, standard=standard, cracks=cracks, pieces=pieces, entries=entries, areas=areas
    )
