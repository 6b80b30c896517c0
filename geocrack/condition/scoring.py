"""Each unit's index, or its worst severity, with the best and the worst that it could be."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from geocrack.condition.grading import GRADES
from geocrack.condition.indices import SEALED, Deducts, Densities, Scored, Weighted, WheelPaths
from geocrack.condition.inventory import Inventory
from geocrack.condition.standard import TYPES, Standard
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import largest

_CREDIBLE_M = 0.5
"""Doubtful marks set a unit's best case only if there is this much of them. Chosen by judgement."""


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
    is_apart = items["sealed"] & bool(isinstance(index, Weighted) and index.sealed_weight)
    severity_names = [*standard.severities, SEALED]
    severity = np.where(is_apart, len(standard.severities), items[grade])
    pair, pairs = pd.factorize(items["type"].to_numpy(int) * len(severity_names) + severity)
    keys = []
    for kind, code in zip(*np.divmod(pairs, len(severity_names)), strict=True):
        group = standard.group_of(TYPES[kind])
        keys.append(Scored(group, severity_names[code], standard.quantity_unit_of(TYPES[kind])))
    distinct = sorted(set(keys))
    return distinct, np.array([distinct.index(key) for key in keys], int)[pair]


def _quantities(items: pd.DataFrame, grade: str, inventory: Inventory) -> dict[Scored, Floats]:
    """Each unit's quantity under each key."""
    keys, key = scored_as(items, grade, inventory.standard)
    totals = np.zeros((len(keys), len(inventory.layout.units)))
    np.add.at(totals, (key, items["unit"].to_numpy(int)), items["quantity"].to_numpy(float))
    return dict(zip(keys, totals, strict=True))


def index_by_densities(
    inventory: Inventory, index: Deducts | Weighted, exposure: Exposure
) -> Cases:
    """Return an index that follows from the density of each type and severity."""
    fine_cracks = Scored("linear", inventory.standard.severities[0], "m")

    def score(quantities: dict[Scored, Floats], area_m2: Floats, added: Floats | int = 0) -> Floats:
        densities: Densities = {key: _density(q, area_m2) for key, q in quantities.items()}
        fine = densities.get(fine_cracks, np.zeros(len(area_m2))) + added
        return index.score({**densities, fine_cracks: fine})

    alternatives = []
    for areas in inventory.area_readings:
        items = inventory.items(areas)
        likely, *ends = (_quantities(items, grade, inventory) for grade in GRADES)
        # Curves flatten, so a quantity split between two classes can score worse than in either.
        alternatives += [likely, *ends, *(_halfway(likely, end) for end in ends)]
    estimate = score(alternatives[0], exposure.area_m2.estimate)
    best = [score(each, exposure.area_m2.best) for each in alternatives]
    worst = [score(each, exposure.area_m2.worst, exposure.unseen_density) for each in alternatives]
    return Cases(estimate, np.max([estimate, *best], axis=0), np.min([estimate, *worst], axis=0))


def _halfway(one: dict[Scored, Floats], other: dict[Scored, Floats]) -> dict[Scored, Floats]:
    return {key: (one.get(key, 0) + other.get(key, 0)) / 2 for key in one | other}  # type: ignore[misc]


def _density(quantity: Floats, area_m2: Floats) -> Floats:
    return 100 * quantity / np.maximum(area_m2, 1e-9)


def index_by_wheel_paths(inventory: Inventory, index: WheelPaths, exposure: Exposure) -> Cases:
    """Return the percentage of the surface that is cracked wheel path."""
    pieces = inventory.pieces
    counts = pieces["type"].isin(map(TYPES.index, index.types))
    either_counts = ["alligator" in index.types, "block" in index.types]
    rows = Cases(
        counts,
        best=counts.mask(pieces["either"], all(either_counts)),
        worst=counts.mask(pieces["either"], any(either_counts)),
    )
    estimate, best, worst = (
        _density(_cracked_wheel_path_m(pieces[is_in], len(area_m2)), area_m2) * index.width_m
        for is_in, area_m2 in zip(rows, exposure.area_m2, strict=True)
    )
    wheel_path_share = 2 * index.width_m / inventory.standard.geometry.lane_m
    worst += exposure.unseen_density * wheel_path_share * index.width_m
    return Cases(*np.minimum([estimate, best, worst], 100))


def _cracked_wheel_path_m(pieces: pd.DataFrame, unit_count: int) -> Floats:
    """Chainage that two cracks share counts once."""
    rows = pieces[pieces["wheel_path"] != 0].sort_values("start_m")
    path = rows.groupby(["unit", "lane", "wheel_path"]).ngroup()
    reached_m = rows["end_m"].groupby(path).cummax().groupby(path).shift()
    added_m = (rows["end_m"] - np.fmax(rows["start_m"], reached_m)).clip(lower=0)
    return np.bincount(rows["unit"], added_m, unit_count).astype(float)


def worst_severity(inventory: Inventory, unseen_mm: Floats) -> Cases:
    """Return each unit's worst severity, counted from 1, or 0 if it has no distress.

    In the worst case it has a crack just under `unseen_mm` wide, unless that is NaN.
    """
    count = len(unseen_mm)
    standard = inventory.standard
    readings = [inventory.items(areas) for areas in inventory.area_readings]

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
