"""The work that a survey's distresses call for, by the rules in its standard's file.

Each quantity has a range, from what surely meets the rule to what may. Nothing is billed by width
where the width is unresolved: such cracks are listed apart, to be gauged first.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from geocrack.condition.distress_types import TYPES, WorkRule
from geocrack.condition.inventory import Inventory
from geocrack.condition.patches import patch_rectangles
from geocrack.condition.standard import ALLIGATOR, BLOCK, Standard

QUANTITIES = ["quantity", "quantity_low", "quantity_high"]
GAUGE = "gauge"
_GAUGE_NAME = "Undecided: cracks of uncertain width"

Band = tuple[float, float]
"""The narrowest and the widest crack to seal, in millimetres."""


class Work(NamedTuple):
    """A survey's work list."""

    by_unit: pd.DataFrame
    """`unit`, `work`, `name`, `quantity_unit` and the `QUANTITIES`, for all units and rules."""
    patches: pd.DataFrame | None
    """The rectangles of `patch_rectangles` with their `work`, if any rule has a margin."""


class _Matches(NamedTuple):
    """Which rows of a table meet a rule."""

    likely: pd.Series
    surely: pd.Series
    possibly: pd.Series

    def __and__(self, other: "_Matches") -> "_Matches":
        return _Matches(*(ours & theirs for ours, theirs in zip(self, other, strict=True)))


def work_of(inventory: Inventory, rules: Mapping[str, WorkRule], band_mm: Band) -> Work:
    """Return the quantity of each kind of work in each unit."""
    entries = inventory.entries
    tables = {}
    patches = []
    to_gauge = pd.Series(False, entries.index)
    for key, rule in rules.items():
        if rule.margin_m is not None:
            quantities, rectangles = _as_rectangles(inventory, rule)
            patches.append(rectangles.assign(work=key))
        else:
            quantities = _of_shapes(inventory, rule)
        if rule.unit == "m":
            lengths = crack_work(inventory, rule, band_mm)
            quantities = quantities + _by_unit(inventory, entries, lengths[QUANTITIES])
            to_gauge |= lengths["is_held_back"]
        tables[key] = quantities.assign(name=rule.name, quantity_unit=rule.unit)
    if to_gauge.any():
        lengths = pd.DataFrame(dict.fromkeys(QUANTITIES, entries["length_m"] * to_gauge))
        quantities = _by_unit(inventory, entries, lengths)
        tables[GAUGE] = quantities.assign(name=_GAUGE_NAME, quantity_unit="m")
    by_unit = pd.concat(tables, names=["work", "unit"]).reset_index()
    return Work(by_unit, pd.concat(patches, ignore_index=True) if patches else None)


def crack_work(inventory: Inventory, rule: WorkRule, band_mm: Band) -> pd.DataFrame:
    """Return the `QUANTITIES` of each entry under a rule for lengths.

    `is_held_back` marks the entries that would be billed if their width were resolved.
    """
    entries = inventory.entries
    matches = _matches(entries, rule, inventory.standard) & _by_width(entries, rule, band_mm)
    is_billable = entries["is_resolved"] & entries["graded_mm"].notna()
    if rule.widths == "any":  # a severity is no longer in doubt once the whole bound gives it
        is_billable |= matches.surely
    length_m = entries["length_m"] * (entries["seen"] & (matches.possibly | matches.likely))
    is_held_back = ~is_billable & (matches.likely | entries["graded_mm"].isna())
    least, most = inventory.observed.allowance.factors_for_totals(entries)
    return pd.DataFrame(
        {
            "quantity": length_m * (matches.likely & is_billable),
            "quantity_low": length_m * (matches.surely & is_billable) * least,
            "quantity_high": length_m * most,
            "is_held_back": is_held_back & (length_m > 0),
        }
    )


def _matches(rows: pd.DataFrame, rule: WorkRule, standard: Standard) -> _Matches:
    """By type and severity. Where `either` is set, block could be alligator and the reverse."""
    codes = [TYPES.index(name) for name in rule.types]
    is_open = ~rows["sealed"]
    has_type = rows["type"].isin(codes)
    either = [BLOCK in codes, ALLIGATOR in codes]
    matches = _Matches(
        has_type & is_open,
        surely=has_type.mask(rows["either"], all(either)) & is_open,
        possibly=has_type.mask(rows["either"], any(either)) & is_open,
    )
    if not rule.severities:
        return matches
    mildest, *_, worst = standard.codes_of(rule.severities * 2)
    return matches & _Matches(
        rows["severity"].between(mildest, worst),
        surely=(rows["mildest"] >= mildest) & (rows["worst"] <= worst),
        possibly=(rows["worst"] >= mildest) & (rows["mildest"] <= worst),
    )


def _by_width(entries: pd.DataFrame, rule: WorkRule, band_mm: Band) -> _Matches:
    if rule.widths == "any":
        return _Matches(*[pd.Series(True, entries.index)] * 3)
    low_mm, high_mm = band_mm
    if rule.widths == "too wide":
        low_mm, high_mm = np.nextafter(high_mm, np.inf), np.inf
    return _Matches(
        entries["graded_mm"].between(low_mm, high_mm),
        surely=(entries["narrowest_mm"] >= low_mm) & (entries["widest_mm"] <= high_mm),
        possibly=~((entries["widest_mm"] < low_mm) | (entries["narrowest_mm"] > high_mm)),
    )


def _measured_in(inventory: Inventory, rule: WorkRule) -> tuple[pd.DataFrame, _Matches]:
    """The areas and defects that have the rule's unit, and which of them meet it."""
    standard = inventory.standard
    shapes = inventory.shapes()
    has_unit = np.array([standard.quantity_unit_of(name) == rule.unit for name in TYPES])
    shapes = shapes[has_unit[shapes["type"].to_numpy(int)] & (rule.widths == "any")]
    return shapes, _matches(shapes, rule, standard)


def _of_shapes(inventory: Inventory, rule: WorkRule) -> pd.DataFrame:
    shapes, matches = _measured_in(inventory, rule)
    factors = [1, *inventory.observed.allowance.factors_for_totals(shapes)]
    quantities = {
        name: shapes["quantity"] * rows * factor
        for name, rows, factor in zip(QUANTITIES, matches, factors, strict=True)
    }
    return _by_unit(inventory, shapes, pd.DataFrame(quantities))


def _as_rectangles(inventory: Inventory, rule: WorkRule) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each unit's quantities, and the rectangles of the best estimate.

    The ends of the range are those of the areas, enlarged as the rectangles enlarge them.
    """
    shapes, matches = _measured_in(inventory, rule)
    outlines = shapes["geometry"][matches.likely].to_numpy()
    rectangles = patch_rectangles(outlines, inventory.layout, rule.margin_m or 0)
    area_m2 = _by_unit(inventory, rectangles, rectangles[["area_m2"]])["area_m2"]
    bare = _of_shapes(inventory, rule)
    has_any = bare["quantity"] > 0
    quantities = bare.mul((area_m2 / bare["quantity"]).where(has_any, 1), axis=0)
    quantities["quantity"] = area_m2
    surveyed_m2 = inventory.layout.surveyed_m2
    quantities["quantity_high"] = np.fmax(
        area_m2, np.fmin(quantities["quantity_high"], surveyed_m2)
    )
    return quantities, rectangles


def _by_unit(inventory: Inventory, rows: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    sums = values.astype(float).groupby(rows["unit"].to_numpy(int)).sum()
    return sums.reindex(inventory.layout.units.index, fill_value=0.0)


def alligator_m2(areas: pd.DataFrame) -> pd.Series:
    """Return how much of each area is alligator cracking that has not been sealed."""
    return areas["quantity"] * ((areas["type"] == ALLIGATOR) & ~areas["sealed"])
