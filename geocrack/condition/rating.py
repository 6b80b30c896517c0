"""Each unit's index and rating, with their ranges."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd

from geocrack.condition.indices import Deducts, Densities, Weighted, WheelPaths, Worst
from geocrack.condition.layout import Layout
from geocrack.condition.standard import TYPES, Standard
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import largest

LEAST_SEEN = 0.5
NO_CRACKS = "No cracks"
_COLUMNS = ("severity", "mildest", "worst")


def ratings_of(standard: Standard) -> list[str]:
    """The best first."""
    index = standard.index
    return [NO_CRACKS, *standard.severities] if isinstance(index, Worst) else index.best_first


def densities(items: pd.DataFrame, column: str, seen_m2: Floats, standard: Standard) -> Densities:
    """With each item at the severity in `column`."""
    groups = np.array([standard.group_of(name) for name in TYPES])
    found = {("linear", standard.severities[0]): np.zeros(len(seen_m2))}
    for (kind, severity), rows in items.groupby(["type", column])[["unit", "quantity"]]:
        key = str(groups[kind]), standard.severities[severity]
        quantity = np.bincount(rows["unit"], rows["quantity"], len(seen_m2))
        found[key] = found.get(key, 0) + 100 * quantity / np.maximum(seen_m2, 1e-9)
    return found


def rate(
    units: pd.DataFrame,
    items: pd.DataFrame,
    others: Iterable[pd.DataFrame],
    pieces: pd.DataFrame,
    layout: Layout,
    standard: Standard,
) -> pd.DataFrame:
    """The index's fields, `rating` with its range, and `rank` from the worst unit.

    `others` are the items as they could also be typed.
    """
    index, seen_m2 = standard.index, units["surveyed_m2"].to_numpy()
    is_rated = (units["surveyed_fraction"] >= LEAST_SEEN).to_numpy()
    values = {name: np.full(len(units), np.nan) for name in ("pci", "pci_low", "pci_high")}
    if isinstance(index, Worst):
        unit, bands = items["unit"].to_numpy(), _worst(items, len(units))
        for other in others:
            _, mildest, worst = _worst(other, len(units))
            bands[1:] = np.minimum(bands[1], mildest), np.maximum(bands[2], worst)
        is_worst = items["severity"].to_numpy() + 1 == bands[0][unit]
        extent = np.bincount(unit, items["length_m"] * is_worst, len(units))
        badness = bands[0] + extent / (1 + extent)
    elif isinstance(index, WheelPaths):
        is_rated = is_rated & (layout.road is not None)
        is_typed, is_either = pieces["type"].isin(map(TYPES.index, index.types)), pieces["either"]
        counts = ["alligator" in index.types, "block" in index.types]
        cases = [is_typed, *(is_typed.mask(is_either, pick(counts)) for pick in (all, any))]
        cracked_m2 = [
            _cracked_wheel_path_m(pieces, rows, len(units)) * index.width_m for rows in cases
        ]
        percents = np.minimum(100 * np.array(cracked_m2) / np.maximum(seen_m2, 1e-9), 100)
        values |= dict(zip(index.fields, percents, strict=True))
        bands, badness = [index.rate(percent) for percent in percents], percents[0]
    else:
        scores = np.vstack([_scores(t, index, seen_m2, standard) for t in chain([items], others)])
        values = {"pci": scores[0], "pci_low": scores.min(axis=0), "pci_high": scores.max(axis=0)}
        bands = [index.rate(values[name]) for name in ("pci", "pci_high", "pci_low")]
        badness = -scores[0]

    names = np.array(ratings_of(standard), object)
    table = pd.DataFrame(values, index=units.index)
    for name, band in zip(("rating", "rating_best", "rating_worst"), bands, strict=True):
        table[name] = names[band]
    order = np.lexsort((-units["crack_length_m"], -badness, ~is_rated))
    table["rank"] = pd.array(np.argsort(order) + 1, "Int64")
    return table[is_rated].reindex(units.index)


def _worst(items: pd.DataFrame, count: int) -> list[Ints]:
    """Each unit's worst severity from 1, and the mildest and the worst that it could be."""
    unit = items["unit"].to_numpy()
    return [largest(unit, items[name].to_numpy() + 1, count).astype(int) for name in _COLUMNS]


def _scores(
    items: pd.DataFrame, index: Deducts | Weighted, seen_m2: Floats, standard: Standard
) -> Floats:
    """A row for each way that the severities could fall. The first is the best estimate."""
    best, *ends = (densities(items, column, seen_m2, standard) for column in _COLUMNS)
    # Curves flatten, so a quantity split between two classes can score worse than in either.
    none = np.zeros(len(seen_m2))
    halves: list[Densities] = [
        {key: (best.get(key, none) + end.get(key, none)) / 2 for key in {*best, *end}}
        for end in ends
    ]
    return np.array([index.score(case) for case in (best, *ends, *halves)]).round(1)


def _cracked_wheel_path_m(pieces: pd.DataFrame, counted: pd.Series, count: int) -> Floats:
    """Chainage that two cracks share counts once."""
    fields = ["unit", "lane", "wheel_path", "start_m", "end_m"]
    rows = pieces.loc[counted & (pieces["wheel_path"] != 0), fields].sort_values("start_m")
    path = rows.groupby(["unit", "lane", "wheel_path"]).ngroup()
    reached_m = rows["end_m"].groupby(path).cummax().groupby(path).shift()
    added_m = (rows["end_m"] - np.fmax(rows["start_m"], reached_m)).clip(lower=0)
    return np.bincount(rows["unit"], added_m, count).astype(float)
