"""The spot check: how much cracking was missed and how much is false, judged from random squares.

A reviewer corrects each square of the layer `spot_checks` in full. The lines drawn in it were
missed, and those rejected were false. The squares stand for the rest of the ground, each weighted
by the inverse of its chance of being dealt. Intervals come from the Bayesian bootstrap. Each draw
has one made-up square, a bad one or a faultless one by turns, so that finding no error in a few
squares does not prove that there is none.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyogrio
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.fields import Field, Layer
from geocrack.core.pixels import Floats
from geocrack.geo.plane import GroundPlane
from geocrack.geo.polylines import Geometries
from geocrack.results.findings import conform_to_layer
from geocrack.vector.paths import pyogrio_path

SPOT_CHECKS = Layer(
    "Polygon",
    {
        "checked": Field("bool", "Corrected in full"),
        "chance": Field("float64", "Chance of being dealt"),
        "drawn_m": Field("float64", "Already drawn when dealt (m)"),
        "rejected_m": Field("float64", "Already rejected when dealt (m)"),
        "unreviewed_m": Field("float64", "Unreviewed when dealt (m)"),
        "reviewer": Field("str", "Reviewed by"),
        "reviewed": Field("str", "Reviewed at"),
    },
)
FEWEST_SQUARES = 5
"""With fewer there is no estimate, unless they cover all the ground."""

_LEAST_DENSITY = {"alligator": 2 / 0.6, "block": 2 / 3}
"""Metres of crack in a square metre of a pattern with the largest pieces that standards allow."""
_DRAWS = 2000
_ALL_GROUND = 0.999


class Interval(NamedTuple):
    """An estimate with its 90% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class SpotCheck:
    """What the checked squares say of a whole result. Shares are by length, from 0 to 1."""

    squares: int
    area_m2: float
    missed: Interval
    """The share of the true cracking that the detector did not find."""
    false: Interval
    """The share of the detector's lines that are no cracks."""
    missed_left_m: Interval
    """The cracking that is still missing, after the review that came before the check."""
    false_left_m: Interval
    """How much of `unreviewed_m` is false."""
    kept_m: float
    unreviewed_m: float

    def summary(self, is_scaled: bool = True) -> dict[str, Any]:
        """Return the figures as JSON holds them. Those in metres need a result with a scale."""
        return {
            name: value._asdict() if isinstance(value, Interval) else value
            for name, value in vars(self).items()
            if is_scaled or not name.endswith(("_m", "_m2"))
        }


def read_spot_check(
    path: Path, plane: GroundPlane, cracks: GeoDataFrame, areas: GeoDataFrame
) -> SpotCheck | None:
    """Return the spot check in a GeoPackage, given all its cracks and areas in `plane`."""
    squares = read_optional_layer(path, "spot_checks", SPOT_CHECKS, plane.crs)
    if squares is None:
        return None
    outlines = plane.to_metres(np.asarray(squares.geometry.array))
    return estimate_errors(GeoDataFrame(pd.DataFrame(squares), geometry=outlines), cracks, areas)


def read_optional_layer(
    path: Path, name: str, layer: Layer, crs: CRS | None
) -> GeoDataFrame | None:
    """Return a layer that only a review adds, by fid and in `crs`, or None if there is none."""
    with pyogrio_path(path) as source:
        if name not in pyogrio.list_layers(source)[:, 0]:
            return None
        table = pyogrio.read_dataframe(source, name, fid_as_index=True)
    flags = {field: 0 for field, kind in layer.fields.items() if kind.dtype == "bool"}
    table = conform_to_layer(layer, table[shapely.area(table.geometry.array) > 0].fillna(flags))
    return table.to_crs(crs) if table.crs and crs else table


def estimate_errors(
    squares: GeoDataFrame, cracks: GeoDataFrame, areas: GeoDataFrame
) -> SpotCheck | None:
    """Return what `squares` say of the layers, or None if too few are checked. All is in metres."""
    squares = squares[squares["checked"] & (squares["chance"] > 0)]
    chance = squares["chance"].to_numpy()
    rest = 1 - chance.sum() if chance.sum() < _ALL_GROUND else 0
    if rest and len(squares) < FEWEST_SQUARES:
        return None
    inside = lengths_in(np.asarray(squares.geometry.array), cracks, areas)
    whole = shapely.length(cracks.geometry.array) @ _kinds(cracks)
    outside = (whole - inside.sum()).clip(lower=0)
    sample = _Sample(chance, rest, np.sqrt(squares.area.mean()))

    missed_m = np.fmax(sample.total(inside["drawn_m"]), outside["drawn_m"])
    missed_m += inside["drawn_m"].sum()
    false_m = sample.share(inside["rejected_m"], inside["detected_m"]) * outside["detected_m"]
    false_m = false_m.clip(outside["rejected_m"], outside["rejected_m"] + outside["unreviewed_m"])
    false_m += inside["rejected_m"].sum()
    true_m = whole["detected_m"] - false_m + missed_m

    before = squares[["drawn_m", "rejected_m", "unreviewed_m"]].fillna(0).set_axis(inside.index)
    found = (inside - before).clip(lower=0)
    false_left = sample.share(found["rejected_m"], before["unreviewed_m"])
    return SpotCheck(
        squares=len(squares),
        area_m2=float(squares.area.sum()),
        missed=_interval(missed_m / np.fmax(true_m, 1e-9)),
        false=_interval(false_m / max(whole["detected_m"], 1e-9)),
        missed_left_m=_interval(sample.total(found["drawn_m"])),
        false_left_m=_interval(false_left * outside["unreviewed_m"]),
        kept_m=float(whole["detected_m"] - whole["rejected_m"] + whole["drawn_m"]),
        unreviewed_m=float(whole["unreviewed_m"]),
    )


def lengths_in(squares: Geometries, cracks: GeoDataFrame, areas: GeoDataFrame) -> pd.DataFrame:
    """Return each square's `detected_m`, its `rejected_m` and `unreviewed_m`, and its `drawn_m`.

    A drawn area of pattern cracking counts as the lines that it would take to fill it.
    """
    lines = np.asarray(cracks.geometry.array)
    tree = shapely.STRtree(squares)
    line, square = tree.query(lines)
    parts = shapely.intersection(lines[line], squares[square])
    lengths = _kinds(cracks.iloc[line]).mul(shapely.length(parts), axis=0).groupby(square).sum()
    lengths = lengths.reindex(range(len(squares)), fill_value=0).astype(float)

    is_kept = (cracks["review"].iloc[line] != "rejected").to_numpy()
    drawn = areas[areas["confidence"].isna() & (areas["review"] != "rejected")]
    drawn = drawn[drawn["type"].isin(_LEAST_DENSITY)]
    for area, index in tree.query(np.asarray(drawn.geometry.array)).T:
        part = shapely.make_valid(drawn.geometry.iloc[area]) & squares[index]
        traced_m = shapely.length(shapely.intersection(parts[is_kept & (square == index)], part))
        least_m = part.area * _LEAST_DENSITY[drawn["type"].iloc[area]]
        lengths.loc[index, "drawn_m"] += max(least_m - traced_m.sum(), 0)
    return lengths


def _kinds(cracks: pd.DataFrame) -> pd.DataFrame:
    """Return which sums each line counts towards. Only a detected line has a confidence."""
    is_detected = cracks["confidence"].notna()
    is_rejected = cracks["review"] == "rejected"
    kinds = {
        "detected_m": is_detected,
        "rejected_m": is_detected & is_rejected,
        "unreviewed_m": is_detected & (cracks["review"] == "unreviewed"),
        "drawn_m": ~is_detected & ~is_rejected,
    }
    return pd.DataFrame(kinds, dtype=float).reset_index(drop=True)


class _Sample:
    """Estimates for the ground outside the squares. Each is the best one, then `_DRAWS` others."""

    def __init__(self, chance: Floats, rest: float, side_m: float) -> None:
        """`rest` is the chance of all the squares that were not checked."""
        self._chance = chance
        self._rest = rest
        self._side_m = side_m
        # Less is known of a small remainder than of the average, so its weights vary more.
        shape = max(rest, 1 / len(chance))
        rng = np.random.default_rng(0)
        weights = rng.gamma(shape, size=(_DRAWS, len(chance)))
        self._weights = np.vstack([np.ones(len(chance)), weights])
        is_bad = np.arange(_DRAWS) % 2
        made_up = rng.gamma(shape, size=_DRAWS) * np.array([is_bad, 1 - is_bad])
        self._priors = np.pad(made_up, ((0, 0), (1, 0)))

    def total(self, length_m: pd.Series) -> Floats:
        """The sum of a length. A bad square has the most that was seen, or a crack across it."""
        scaled_m = length_m.to_numpy() / self._chance
        prior_m = max(scaled_m.max(), self._side_m / np.median(self._chance))
        sums_m = self._weights @ scaled_m + self._priors[0] * prior_m
        return self._rest * sums_m / (self._weights.sum(axis=1) + self._priors.sum(axis=0))

    def share(self, part_m: pd.Series, whole_m: pd.Series) -> Floats:
        """The ratio of two lengths. In a bad square they are equal."""
        part, whole = np.array([np.minimum(part_m, whole_m), whole_m]) / self._chance
        usual = whole @ whole / whole.sum() if whole.any() else 1
        parts = self._weights @ part + usual * self._priors[0]
        return parts / np.fmax(self._weights @ whole + usual * self._priors.sum(axis=0), 1e-300)


def _interval(values: Floats) -> Interval:
    estimate = float(values[0])
    low, high = np.quantile(values[1:], [0.05, 0.95]).tolist()
    return Interval(estimate, min(low, estimate), max(high, estimate))
