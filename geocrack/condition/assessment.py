"""From a reviewed result and a layout to the tables of a survey. Nothing here writes a file.

1. `patterns` finds the areas of block and alligator cracking.
2. `inventory` cuts cracks and areas at the borders of units, and grades them.
3. `rating` rates the units, and then the whole survey on units of the standard's own size.
4. `quantities` and `work` make the tables.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.condition.inventory import Cracks, Inventory, take_inventory
from geocrack.condition.layout import Layout
from geocrack.condition.patterns import find_patterns
from geocrack.condition.quantities import distresses_of, register_of
from geocrack.condition.rating import rate_overall, rate_units
from geocrack.condition.resolution import unit_resolution
from geocrack.condition.standard import UNCLASSED, Standard
from geocrack.condition.work import patching_m2, patching_range_m2, sealing_of
from geocrack.core.callbacks import OnProgress
from geocrack.core.memory import release_freed_memory
from geocrack.core.pixels import Floats
from geocrack.results.read import StoredResult
from geocrack.runner.pool import thread_pool, usable_cores

_MOST_THREADS = 4
"""About a third of the work holds Python's lock, so more would gain little."""
_REVIEWED_SHARE = 0.95
"""A result counts as reviewed once this share of its length has been. Chosen by judgement."""


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What a survey found. It is metric, and geometry, `x` and `y` are in the ground plane."""

    units: GeoDataFrame
    """A row for each unit of the layout, with its areas, lengths, index and rating."""
    overall: dict[str, Any]
    """The index of the whole survey, from `rating.rate_overall`."""
    distresses: GeoDataFrame
    """A row for each unit, type and severity."""
    register: pd.DataFrame
    """A row for each crack in each unit and of each type."""
    totals: dict[str, float]
    """Sums over the survey, by names that end in their unit."""
    review: dict[str, Any]
    """How much of the result a reviewer has checked, from `review_of`."""


def assess(
    stored: StoredResult,
    layout: Layout,
    standard: Standard,
    *,
    seal_mm: tuple[float, float] | None = None,
    on_progress: OnProgress = lambda share: None,
) -> Assessment:
    """Measure and rate the distresses of a result, in units that lie in its ground plane.

    `seal_mm` is the band of widths to seal, by default the standard's.
    """
    cracks = Cracks.of(stored)
    with thread_pool(min(usable_cores(), _MOST_THREADS)) as pool:
        patterns = find_patterns(cracks.lines, layout, standard, pool)
        release_freed_memory()
        on_progress(0.4)
        samples = None
        if layout.sample_units is not None:
            sample_layout = replace(layout, units=layout.sample_units)
            samples = _rated(
                take_inventory(cracks, patterns, sample_layout, standard, pool), stored
            )
            on_progress(0.6)
        inventory = take_inventory(cracks, patterns, layout, standard, pool)
    release_freed_memory()
    on_progress(0.8)

    sealing = sealing_of(inventory.entries, seal_mm or (standard.seal_mm[0], standard.seal_mm[1]))
    units = _rated(inventory, stored).assign(
        seal_m=_by_unit(inventory, inventory.entries, sealing["seal_m"]),
        too_wide_m=_by_unit(inventory, inventory.entries, sealing["too_wide_m"]),
        patch_m2=_by_unit(inventory, inventory.areas, patching_m2(inventory.areas)),
    )
    register = register_of(inventory, sealing["seal_m"])
    totals = _totals(inventory, units, register, sealing)
    return Assessment(
        units=units,
        overall=rate_overall(units if samples is None else samples, standard),
        distresses=distresses_of(inventory, units),
        register=register.drop(columns="width_uncertain"),
        totals=totals,
        review=review_of(cracks.table, stored),
    )


def review_of(cracks: pd.DataFrame, stored: StoredResult) -> dict[str, Any]:
    """Return counts of the cracks by review, and the share of their length that was reviewed.

    Rejected lines count as reviewed. `cracks` is `Cracks.table`.
    """
    rejected_m = float(shapely.length(stored.rejected).sum())
    reviewed_m = cracks["length_m"][cracks["is_reviewed"]].sum() + rejected_m
    all_m = cracks["length_m"].sum() + rejected_m
    share = reviewed_m / all_m if all_m else 1.0
    return {
        "cracks": len(cracks),
        "accepted": (cracks["review"] == "accepted").sum(),
        "drawn_or_reshaped": cracks["edited"].sum(),
        "rejected": len(stored.rejected),
        "reviewed_m": reviewed_m,
        "unreviewed_m": all_m - reviewed_m,
        "reviewed_share": share,
        "is_reviewed": share >= _REVIEWED_SHARE,
    }


def _by_unit(inventory: Inventory, table: pd.DataFrame, values: pd.Series) -> Floats:
    """The sum of `values` in each unit, for rows of `table`, whose `unit` may be -1."""
    return np.bincount(table["unit"] + 1, values, len(inventory.layout.units) + 1)[1:].astype(float)


def _rated(inventory: Inventory, stored: StoredResult) -> GeoDataFrame:
    """The layout's units with their areas, lengths of crack, imagery and ratings."""
    layout = inventory.layout
    entries = inventory.entries
    units = layout.units.drop(columns="section").assign(
        area_m2=layout.units.area,
        surveyed_m2=layout.surveyed_m2,
        surveyed_fraction=layout.surveyed_fraction,
        crack_length_m=_by_unit(inventory, entries, entries["length_m"]),
        sealed_m=_by_unit(inventory, entries, entries["length_m"] * entries["sealed"]),
        unseen_m=_by_unit(inventory, entries, entries["length_m"] * ~entries["seen"]),
        **unit_resolution(layout, stored.coverage, inventory.standard.coarsest_mm),
    )
    return units.join(rate_units(units, inventory))


def _totals(
    inventory: Inventory, units: pd.DataFrame, register: pd.DataFrame, sealing: pd.DataFrame
) -> dict[str, float]:
    areas = inventory.areas
    length_m = register["length_m"]
    by_status = length_m.groupby(register["status"], observed=False).sum()
    patch_low_m2, patch_high_m2 = patching_range_m2(inventory)
    return {
        **units[["area_m2", "surveyed_m2", "too_coarse_m2", "crack_length_m", "sealed_m"]].sum(),
        **sealing.sum(),
        "patch_m2": units["patch_m2"].sum(),
        "patch_low_m2": patch_low_m2,
        "patch_high_m2": patch_high_m2,
        "uncertain_m": length_m[register["width_uncertain"]].sum(),
        "either_m2": areas["quantity"][areas["either"]].sum(),
        "unclassed_m": length_m[register["severity"] == UNCLASSED].sum(),
        "counted_m": by_status["counted"],
        "in_areas_m": by_status["in an area"],
        "outside_units_m": by_status["outside units"],
        "outside_coverage_m": by_status["outside coverage"],
        "too_short_m": by_status["too short"],
    }
