"""Whether each unit can be rated, its rating with a range, and the rating of the whole survey.

Where the imagery is worse, the answer gets vaguer and never better. A unit that the imagery cannot
rate has only its best case, which takes all that was not seen as sound. If even that is the worst
rating, the unit has it.
"""

from typing import Any

import numpy as np
import pandas as pd

from geocrack.condition.indices import NumericIndex, WheelPaths, WorstSeverity
from geocrack.condition.inventory import Inventory
from geocrack.condition.layout import LEAST_SURVEYED
from geocrack.condition.scoring import (
    Cases,
    Exposure,
    index_by_densities,
    index_by_wheel_paths,
    worst_severity,
)
from geocrack.condition.standard import Standard
from geocrack.core.pixels import Floats

RATINGS = ("rating", "rating_best", "rating_worst")

NOT_SURVEYED = "not surveyed"
PARTLY_SURVEYED = "less than half surveyed"
TOO_COARSE = "imagery too coarse"
NO_WHEEL_PATHS = "wheel paths not known"
"""The values of `not_rated`."""

_UNSEEN_DENSITY = 20
"""The metres of fine crack in 100 m² that are allowed for, times the share that may be missed."""


def rate_units(units: pd.DataFrame, inventory: Inventory) -> pd.DataFrame:
    """Return each unit's index, `RATINGS`, `not_rated`, and `rank` from the worst.

    `units` has the areas and `crack_length_m`, and the columns of `unit_resolution`.
    """
    standard = inventory.standard
    index = standard.index
    reason = _why_not_rated(units, inventory)
    table = pd.DataFrame(np.nan, units.index, ["pci", "pci_low", "pci_high"])
    if isinstance(index, WorstSeverity):
        may_miss = (units["missed_share"] > 0) | inventory.observed.allowance.finds_cracks_missed
        unseen_mm = units["smallest_width_mm"].where(may_miss).to_numpy()
        bands = np.array(worst_severity(inventory, unseen_mm), int)
        badness = _extent_of_worst(inventory, bands[0])
    else:
        values = _index_values(units, reason, inventory)
        values.worst[reason.notna()] = index.worst_value
        table[list(index.fields)] = np.transpose(values)
        bands = np.array([index.rate(case) for case in values])
        badness = -abs(values.estimate - index.worst_value)

    worst_band = _worst_band(standard)
    bands[2] = np.where(reason.notna(), np.maximum(bands[2], worst_band), bands[2])
    table[list(RATINGS)] = np.array(standard.ratings, object)[bands.T]
    reason = reason.mask(reason.isin([PARTLY_SURVEYED, TOO_COARSE]) & (bands[1] >= worst_band))
    order = np.lexsort((-units["crack_length_m"], -badness, reason.notna()))
    table["rank"] = pd.array(np.argsort(order) + 1, "Int64")

    best_case = ["rating_best", *([index.fields[1]] if isinstance(index, NumericIndex) else [])]
    rated = table[reason.isna()].reindex(units.index)
    rated[best_case] = table[best_case][~reason.isin([NOT_SURVEYED, NO_WHEEL_PATHS])]
    return rated.assign(not_rated=reason)


def _why_not_rated(units: pd.DataFrame, inventory: Inventory) -> pd.Series:
    """Null for a unit that the imagery can rate."""
    sharp_share = units["surveyed_fraction"] - units["too_coarse_m2"] / units["area_m2"]
    needs_road = isinstance(inventory.standard.index, WheelPaths) and not inventory.layout.road
    reasons = {
        NOT_SURVEYED: units["surveyed_m2"] == 0,
        NO_WHEEL_PATHS: np.full(len(units), needs_road),
        PARTLY_SURVEYED: units["surveyed_fraction"] < LEAST_SURVEYED,
        TOO_COARSE: sharp_share < LEAST_SURVEYED,
    }
    names = np.array([*reasons, None], object)
    first = np.select(list(reasons.values()), range(len(reasons)), len(reasons))
    return pd.Series(names[first], units.index, object)


def _index_values(units: pd.DataFrame, reason: pd.Series, inventory: Inventory) -> Cases:
    index = inventory.standard.index
    assert not isinstance(index, WorstSeverity)
    missed = units["missed_share"].to_numpy()
    best_m2 = np.where(reason == PARTLY_SURVEYED, units["area_m2"], units["surveyed_m2"])
    area_m2 = Cases(
        np.where(reason.isna(), units["effective_m2"], best_m2),
        best=best_m2,
        worst=units["surveyed_m2"].to_numpy() * (1 - missed),
    )
    exposure = Exposure(
        area_m2, _UNSEEN_DENSITY * missed + inventory.observed.allowance.missed_density
    )
    if isinstance(index, WheelPaths):
        return index_by_wheel_paths(inventory, index, exposure)
    return Cases(*np.round(index_by_densities(inventory, index, exposure), 1))


def _extent_of_worst(inventory: Inventory, band: Floats) -> Floats:
    """A number that orders units by their band, and then by their length of cracks in it."""
    items = inventory.items().query("scored")
    unit = items["unit"].to_numpy(int)
    is_worst = items["severity"].to_numpy() + 1 == band[unit]
    length_m = np.bincount(unit, items["length_m"] * is_worst, len(band))
    return band + length_m / (1 + length_m)


def _worst_band(standard: Standard) -> int:
    """The place among the standard's ratings of the worst one that cracks can give."""
    if isinstance(standard.index, NumericIndex):
        return len(standard.ratings) - 1
    return 1 + max(max(standard.codes_of(rule.severities)) for rule in standard.gradings.values())


def rate_overall(units: pd.DataFrame, standard: Standard) -> dict[str, Any]:
    """Return the index of a whole survey, from rated units of the standard's own size.

    That is their mean by area or, where there is no number, the worst of them. It has `value`,
    `low`, `high`, the `RATINGS` and `not_rated`, which follow the rules for one unit. Ground that
    is too coarse to rate widens the range, and leaves the survey unrated if it is most of it.
    """
    index = standard.index
    is_rated = units["not_rated"].isna()
    considered = units[is_rated | (units["not_rated"] == TOO_COARSE)]
    if considered.empty:
        considered = units[units["not_rated"] != NOT_SURVEYED]
    reason = None
    if round(units["area_m2"][is_rated].sum() / considered["area_m2"].sum(), 4) < LEAST_SURVEYED:
        reason = considered["not_rated"].dropna().iloc[0]

    overall = dict.fromkeys(("field", "value", "low", "high", *RATINGS))
    if isinstance(index, NumericIndex):
        overall |= {"field": index.field}
        if reason != NO_WHEEL_PATHS:
            overall |= _mean_by_area(considered, index, is_rated=reason is None)
    else:
        rank = units[list(RATINGS)].map(standard.ratings.index, na_action="ignore").astype(float)
        bands = rank.max().clip(lower=rank["rating_best"].max())
        if (units["not_rated"] == TOO_COARSE).any():
            bands["rating_worst"] = max(_worst_band(standard), bands["rating_worst"])
        reason = None if bands["rating_best"] >= _worst_band(standard) else reason
        shown = bands[["rating_best"]] if reason else bands
        overall |= {key: standard.ratings[int(band)] for key, band in shown.items()}
    return overall | {"not_rated": reason}


def _mean_by_area(units: pd.DataFrame, index: NumericIndex, is_rated: bool) -> dict[str, Any]:
    """Units that are not rated count only in the range, which is then all that there is to give."""

    def mean(values: pd.Series) -> float:
        known = values.dropna()
        return round(float(np.average(known, weights=units["area_m2"][known.index])), 1)

    estimate_field, best_field, worst_field = index.fields
    cases = {best_field: mean(units[best_field])}
    if is_rated:
        cases[worst_field] = mean(units[worst_field].fillna(index.worst_value))
        low, high = sorted(cases.values())
        cases[estimate_field] = min(max(mean(units[estimate_field]), low), high)
    overall: dict[str, Any] = {}
    for field, rating in zip(index.fields, RATINGS, strict=True):
        if field in cases:
            overall[field.removeprefix(index.field).lstrip("_") or "value"] = cases[field]
            overall[rating] = index.best_first[index.rate(np.array([cases[field]]))[0]]
    return overall
