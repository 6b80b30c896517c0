"""Each unit's index, or its worst severity, with the best and the worst that it could be."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from geocrack.condition.distress_types import TYPES
from geocrack.condition.grading import GRADES
from geocrack.condition.indices import SEALED, Deducts, Densities, Scored, Weighted, WheelPaths
from geocrack.condition.inventory import Inventory
from geocrack.condition.lines import divided
from geocrack.condition.standard import Standard
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import largest

_CREDIBLE_M = 0.5
"""Doubtful marks set a unit's best case only if there is this much of them. Chosen by judgement."""
_SAMPLE_M = 0.1


class Cases(NamedTuple):
    """A value for each unit in three cases."""

    estimate: Floats
    best: Floats
    worst: Floats


class Exposure(NamedTuple):
    """For each unit, what turns the quantities that were found into densities in each case."""

    area_m2: Cases
    """What the quantities are divided by. Dividing by less allows for more than was found."""
    unseen_density: Floats
    """The metres of fine crack in 100 m² that the worst case adds, even where none was found."""


def scored_as(items: pd.DataFrame, grade: str, standard: Standard) -> tuple[list[Scored], Ints]:
    """Return the keys under which an index scores items at the severity in the column `grade`.

    Also returns the place of each item's key in that list.
    """
    index = standard.index
    is_apart = items["sealed"].astype(bool) & bool(
        isinstance(index, Weighted) and index.sealed_weight
    )
    severity_names = [*standard.severities, SEALED]
    severity = np.where(is_apart, len(standard.severities), items[grade])
    pair, pairs = pd.factorize(items["type"].to_numpy(int) * len(severity_names) + severity)
    keys = []
    for kind, code in zip(*np.divmod(pairs, len(severity_names)), strict=True):
        group = standard.group_of(TYPES[kind])
        keys.append(Scored(group, severity_names[code], standard.quantity_unit_of(TYPES[kind])))
    distinct = sorted(set(keys))
    return distinct, np.array([distinct.index(key) for key in keys], int)[pair]


def _alternatives(items: pd.DataFrame, inventory: Inventory) -> list[dict[Scored, Floats]]:
    """Each unit's quantities, for each way that the severities could fall, likeliest first."""

    def quantities(grade: str) -> dict[Scored, Floats]:
        keys, key = scored_as(items, grade, inventory.standard)
        totals = np.zeros((len(keys), len(inventory.layout.units)))
        np.add.at(totals, (key, items["unit"].to_numpy(int)), items["quantity"].to_numpy(float))
        return dict(zip(keys, totals, strict=True))

    likely, *ends = map(quantities, GRADES)
    # Curves flatten, so a quantity split between two classes can score worse than in either.
    return [likely, *ends, *(_halfway(likely, end) for end in ends)]


def index_by_densities(
    inventory: Inventory, index: Deducts | Weighted, exposure: Exposure
) -> Cases:
    """Return an index that follows from the density of each type and severity."""
    fine_cracks = Scored("linear", inventory.standard.severities[0], "m")

    allowance = inventory.observed.allowance
    count = len(inventory.layout.units)

    def scores(items: pd.DataFrame, area_m2: Floats, added: Densities) -> list[Floats]:
        found = []
        for quantities in _alternatives(items, inventory):
            densities = {key: _density(quantity, area_m2) for key, quantity in quantities.items()}
            found.append(index.score(_sum(densities, added)))
        return found

    readings = [inventory.items(areas).query("scored") for areas in inventory.area_readings]
    likely = readings[0]
    spread, *_ = _alternatives(_scaled(likely, allowance.spread(likely)), inventory)
    everywhere = {key: _mean_density(quantity, inventory) for key, quantity in spread.items()}
    missed = _sum(everywhere, {fine_cracks: exposure.unseen_density})
    nothing = {fine_cracks: np.zeros(count)}

    estimate = best = worst = scores(likely, exposure.area_m2.estimate, nothing)[0]
    for items in readings:
        fewer, more = (_scaled(items, factor) for factor in allowance.factors(items))
        best = np.max([best, *scores(fewer, exposure.area_m2.best, nothing)], axis=0)
        worst = np.min([worst, *scores(more, exposure.area_m2.worst, missed)], axis=0)
    return Cases(estimate, best, worst)


def _scaled(items: pd.DataFrame, factor: Floats) -> pd.DataFrame:
    return items.assign(quantity=items["quantity"] * factor)


def _sum(one: Densities, other: Densities) -> dict[Scored, Floats]:
    return {**one, **other} | {key: one[key] + other[key] for key in one if key in other}


def _mean_density(quantity: Floats, inventory: Inventory) -> Floats:
    """For each unit, the density of the whole survey."""
    return np.full(len(quantity), 100 * quantity.sum() / inventory.layout.surveyed_m2.sum())


def _halfway(one: Densities, other: Densities) -> dict[Scored, Floats]:
    return {key: total / 2 for key, total in _sum(one, other).items()}


def _density(quantity: Floats, area_m2: Floats) -> Floats:
    return 100 * quantity / np.maximum(area_m2, 1e-9)


def index_by_wheel_paths(inventory: Inventory, index: WheelPaths, exposure: Exposure) -> Cases:
    """Return the percentage of the surface that is cracked wheel path."""
    is_reviewed = inventory.entries["is_reviewed"].to_numpy()[inventory.pieces["entry"]]
    pieces = pd.concat(
        [inventory.pieces.assign(is_reviewed=is_reviewed), _samples_of_areas(inventory)],
        ignore_index=True,
    )
    counts = pieces["type"].isin(map(TYPES.index, index.types))
    either_counts = ["alligator" in index.types, "block" in index.types]
    rows = Cases(
        counts,
        best=counts.mask(pieces["either"], all(either_counts)),
        worst=counts.mask(pieces["either"], any(either_counts)),
    )
    allowance = inventory.observed.allowance
    weights = [np.ones(len(pieces)), *allowance.factors(pieces)]
    estimate, best, worst = (
        _density(_cracked_m(pieces.assign(weight=weight)[is_in], len(area_m2)), area_m2)
        for is_in, weight, area_m2 in zip(rows, weights, exposure.area_m2, strict=True)
    )
    wheel_path_share = 2 * index.width_m / inventory.standard.geometry.lane_m
    spread = pieces.assign(weight=allowance.spread(pieces))[counts]
    worst += _mean_density(_cracked_m(spread, len(worst)), inventory)
    worst += exposure.unseen_density * wheel_path_share
    most_percent = np.fmax(estimate * index.width_m, 100 * wheel_path_share)
    return Cases(
        *np.clip(np.array([estimate, best, worst]) * index.width_m, 0, most_percent.clip(max=100))
    )


def _samples_of_areas(inventory: Inventory) -> pd.DataFrame:
    """Short pieces all over the areas that have few traced cracks, such as drawn ones."""
    road = inventory.layout.road
    areas = inventory.areas[inventory.areas["breakup"].isna()]
    if road is None or areas.empty:
        return inventory.pieces[:0].assign(is_reviewed=False)
    outlines = shapely.segmentize(areas["geometry"].to_numpy(), _SAMPLE_M)
    xy, row = shapely.get_coordinates(outlines, return_index=True)
    section = inventory.layout.units["section"].to_numpy()[areas["unit"]]
    place = road.locate(xy, section[row])
    # Each slice of chainage is taken to be cracked from one side of the outline to the other.
    slices = pd.DataFrame({"row": row, "along_m": place.along_m, "across_m": place.across_m})
    slices = slices.groupby(["row", place.along_m // (2 * _SAMPLE_M)]).agg(["min", "max"])
    left_m, right_m = slices["across_m"].to_numpy().T
    owner, left_m, right_m = divided(left_m, right_m, _SAMPLE_M)
    row = slices.index.get_level_values(0)[owner]
    lane, wheel_path = road.lane_at((left_m + right_m) / 2, section[row])
    return (
        areas[["unit", "type", "either", "is_reviewed"]]
        .iloc[row]
        .assign(
            lane=lane,
            wheel_path=wheel_path,
            start_m=slices["along_m", "min"].to_numpy()[owner] - _SAMPLE_M / 2,
            end_m=slices["along_m", "max"].to_numpy()[owner] + _SAMPLE_M / 2,
        )
    )


def _cracked_m(pieces: pd.DataFrame, unit_count: int) -> Floats:
    """The weighted length of cracked wheel path. Chainage that two cracks share counts once."""
    rows = pieces[pieces["wheel_path"] != 0].sort_values("start_m")
    path = rows.groupby(["unit", "lane", "wheel_path"]).ngroup()
    reached_m = rows["end_m"].groupby(path).cummax().groupby(path).shift()
    added_m = (rows["end_m"] - np.fmax(rows["start_m"], reached_m)).clip(lower=0)
    return np.bincount(rows["unit"], added_m * rows["weight"], unit_count).astype(float)


def worst_severity(inventory: Inventory, unseen_mm: Floats) -> Cases:
    """Return each unit's worst severity, counted from 1, or 0 if it has no distress.

    In the worst case it has a crack just under `unseen_mm` wide, unless that is NaN.
    """
    count = len(unseen_mm)
    standard = inventory.standard
    readings = [inventory.items(areas).query("scored") for areas in inventory.area_readings]

    def highest(items: pd.DataFrame, grade: str) -> Floats:
        return largest(items["unit"].to_numpy(int), items[grade].to_numpy() + 1, count)

    def credible(items: pd.DataFrame) -> pd.DataFrame:
        items = items.sort_values("mildest", ascending=False)
        credible_m = items["credible_m"].clip(upper=_CREDIBLE_M).groupby(items["unit"]).cumsum()
        return items[credible_m >= _CREDIBLE_M]

    # The limit itself shows, so a crack that is missed is narrower than it, within rounding.
    unseen_class = standard.linear.classes(0.99 * unseen_mm)
    unseen = np.take(standard.codes_of(standard.linear.severities), unseen_class) + 1
    worst = [highest(items, "worst") for items in readings]
    return Cases(
        highest(readings[0], "severity"),
        best=np.min([highest(credible(items), "mildest") for items in readings], axis=0),
        worst=np.max([*worst, unseen * np.isfinite(unseen_mm)], axis=0),
    )
