"""From a reviewed result and a layout to the tables of a survey. Nothing here writes a file.

1. `observations` sorts the result into cracks, areas and defects, as its reviewer described them.
2. `inventory` finds the patterns, cuts everything at the borders of units, and grades it.
3. `rating` rates the units, and then the whole survey on units of the standard's own size.
4. `quantities`, `register` and `work` make the tables.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from geocrack.condition.allowance import Allowance
from geocrack.condition.distress_types import USUAL_WORK, WorkRule
from geocrack.condition.indices import WorstSeverity
from geocrack.condition.inventory import Inventory, patterns_of, take_inventory
from geocrack.condition.layout import Layout
from geocrack.condition.observations import observations_of
from geocrack.condition.quantities import condition_states, distresses_of, numbered_distresses
from geocrack.condition.rating import rate_overall, rate_units
from geocrack.condition.register import register_of
from geocrack.condition.resolution import unit_resolution
from geocrack.condition.standard import Standard
from geocrack.condition.work import Band, alligator_m2, crack_work, work_of
from geocrack.core.callbacks import OnProgress
from geocrack.core.memory import release_freed_memory
from geocrack.core.pixels import Floats
from geocrack.results.read import StoredResult
from geocrack.runner.pool import thread_pool, usable_cores

_MOST_THREADS = 4
"""About a third of the work holds Python's lock, so more would gain little."""


@dataclass(frozen=True, kw_only=True)
class Ratings:
    """A result's ratings, and the inventory that they follow from."""

    units: GeoDataFrame
    """A row for each unit of the layout, with its areas, lengths, index and rating."""
    overall: dict[str, Any]
    """The index of the whole survey, from `rating.rate_overall`."""
    inventory: Inventory


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What a survey found. It is metric, and geometry, `x` and `y` are in the ground plane."""

    units: GeoDataFrame
    """As in `Ratings`, with `seal_m`, `too_wide_m` and `patch_m2`."""
    overall: dict[str, Any]
    distresses: GeoDataFrame
    """A row for each unit, type and severity."""
    states: list[dict[str, Any]] | None
    """The quantities by condition state, under a standard that rates by the worst severity."""
    register: pd.DataFrame
    """A row for each crack in each unit and of each type, and for each drawn defect."""
    work: pd.DataFrame
    """A row for each `unit_id` and each item of the work list. See `Work.by_unit`."""
    patches: GeoDataFrame | None
    """The rectangles to cut, if the work list has any such item."""
    numbered: pd.DataFrame | None
    """The flat table for a pavement management system, if the standard numbers its distresses."""
    totals: dict[str, float]
    """Sums over the survey, by names that end in their unit."""
    allowance: Allowance
    """What the ranges allow for missed and false cracks."""
    review: dict[str, Any]
    """How much of the result a reviewer has checked."""


def rate(
    stored: StoredResult,
    layout: Layout,
    standard: Standard,
    on_progress: OnProgress = lambda share: None,
) -> Ratings:
    """Rate a result in units that lie in its ground plane. `assess` also makes all the tables."""
    observed = observations_of(stored, standard)
    with thread_pool(min(usable_cores(), _MOST_THREADS)) as pool:
        patterns = patterns_of(observed, layout, standard, pool)
        release_freed_memory()
        on_progress(0.4)
        samples = None
        if layout.sample_units is not None:
            usual = replace(layout, units=layout.sample_units)
            samples = _rated(take_inventory(observed, patterns, usual, standard, pool), stored)
            on_progress(0.6)
        inventory = take_inventory(observed, patterns, layout, standard, pool)
    release_freed_memory()
    on_progress(0.8)
    units = _rated(inventory, stored)
    overall = rate_overall(units if samples is None else samples, standard)
    return Ratings(units=units, overall=overall, inventory=inventory)


def assess(
    stored: StoredResult,
    layout: Layout,
    standard: Standard,
    *,
    work: Mapping[str, WorkRule] | None = None,
    seal_mm: Band | None = None,
    on_progress: OnProgress = lambda share: None,
) -> Assessment:
    """Measure and rate the distresses of a result, in units that lie in its ground plane.

    The rules of the work list and the band of widths to seal are by default the standard's.
    """
    ratings = rate(stored, layout, standard, on_progress)
    inventory = ratings.inventory
    band_mm = seal_mm or (standard.seal_mm[0], standard.seal_mm[1])
    sealing = crack_work(inventory, USUAL_WORK["seal"], band_mm)
    too_wide = crack_work(inventory, USUAL_WORK["too_wide"], band_mm)
    units = ratings.units.assign(
        seal_m=_by_unit(inventory, inventory.entries, sealing["quantity"]),
        too_wide_m=_by_unit(inventory, inventory.entries, too_wide["quantity"]),
        patch_m2=_by_unit(inventory, inventory.areas, alligator_m2(inventory.areas)),
    )
    by_unit, patches = work_of(inventory, work or standard.work_list, band_mm)
    distresses = distresses_of(inventory, units)
    has_states = isinstance(standard.index, WorstSeverity)
    return Assessment(
        units=units,
        overall=ratings.overall,
        distresses=distresses,
        states=condition_states(distresses, units, inventory) if has_states else None,
        register=register_of(inventory, sealing["quantity"]),
        work=_with_unit_ids(by_unit, units),
        patches=None if patches is None else GeoDataFrame(_with_unit_ids(patches, units)),
        numbered=numbered_distresses(inventory, units, stored.summary.get("name", "")),
        totals=_totals(inventory, units, sealing),
        allowance=inventory.observed.allowance,
        review=inventory.observed.review,
    )


def _with_unit_ids(table: pd.DataFrame, units: pd.DataFrame) -> pd.DataFrame:
    unit_id = units["unit_id"].to_numpy()[table["unit"].to_numpy(int)]
    return table.rename(columns={"unit": "unit_id"}).assign(unit_id=unit_id)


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
        **unit_resolution(layout, stored, inventory.standard.coarsest_mm),
    )
    return units.join(rate_units(units, inventory))


def _totals(inventory: Inventory, units: pd.DataFrame, sealing: pd.DataFrame) -> dict[str, float]:
    entries = inventory.entries
    areas = inventory.areas
    length_m = entries["length_m"]
    by_status = length_m.groupby(entries["status"], observed=False).sum()
    is_graded = (entries["status"] == "counted") | entries["in_graded_area"]
    is_uncertain = is_graded & (entries["mildest"] != entries["worst"]) & ~entries["unclassed"]
    patch_m2 = [alligator_m2(reading).sum() for reading in inventory.area_readings]
    return {
        **units[["area_m2", "surveyed_m2", "too_coarse_m2", "crack_length_m", "sealed_m"]].sum(),
        **units[["seal_m", "too_wide_m", "patch_m2"]].sum(),
        "seal_low_m": sealing["quantity_low"].sum(),
        "seal_high_m": sealing["quantity_high"].sum(),
        "patch_low_m2": min(patch_m2),
        "patch_high_m2": max(patch_m2),
        "uncertain_m": length_m[is_uncertain].sum(),
        "either_m2": areas["quantity"][areas["either"]].sum(),
        "unclassed_m": length_m[entries["unclassed"]].sum(),
        "counted_m": by_status["counted"],
        "in_areas_m": by_status["in an area"],
        "outside_units_m": by_status["outside units"],
        "outside_coverage_m": by_status["outside coverage"],
        "too_short_m": by_status["too short"],
        "defects_outside_units": (inventory.defects["status"] == "outside units").sum(),
    }
