"""Early alligator cracking: longitudinal cracks that run close together in a wheel path.

Each wheel path is divided into bins of chainage. A strip is a run of bins that each hold two
cracks close together. The thresholds that the standard does not set were chosen by judgement.
"""

from functools import partial

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.axes import heading
from geocrack.condition.layout import Layout
from geocrack.condition.lines import Areas, corners, divided, in_chunks, run_starts
from geocrack.condition.roads import Road
from geocrack.condition.standard import Parallel, Standard
from geocrack.core.runs import Runs, dot
from geocrack.geo.polylines import Polylines
from geocrack.runner import Pool

_BIN_M = 0.25
_SAME_CRACK_M = 0.02
"""Lines that are closer than this are one crack, drawn twice or in two parts."""
_HEADING_STEP_M = 2.0
"""How often a crack's direction is compared with the road's."""
_PARALLEL_DEG = 30
_TOLERANCE_M = 0.005
_PATHS_PER_SECTION = 256
"""A wheel path's number is its section times this, plus twice its lane, plus 1 on the right."""
_EXTENT = {"start_m": "min", "end_m": "max", "left_m": "min", "right_m": "max"}


def find_parallel_strips(
    cracks: NDArray, patterns: NDArray, layout: Layout, standard: Standard, pool: Pool
) -> NDArray:
    """Return the polygons between parallel cracks in wheel paths, outside the other `patterns`."""
    assert layout.road and standard.parallel
    samples = in_chunks(partial(_sample, Areas(patterns), layout, standard), cracks, pool)
    shapely.destroy_prepared(patterns)
    bins = _bins_with_pairs(samples, standard.parallel.gap_m)
    return _strips(bins, layout.road, standard.parallel)


def _sample(
    patterns: Areas, layout: Layout, standard: Standard, _: int, lines: Polylines
) -> pd.DataFrame:
    """The extent of each longitudinal crack within each `bin` of each wheel `path`."""
    assert layout.road and standard.parallel
    road = layout.road
    turns = corners(lines, standard.geometry.bend_m)
    is_leg = np.diff(lines.line_at(turns)) == 0
    is_leg &= np.diff(turns) >= standard.parallel.shortest_m / 2
    chord = np.diff(lines.points_at(turns), axis=0)[is_leg]

    # Steps grow finer as more is ruled out, since most cracks fail the first tests.
    leg, start, end = divided(turns[:-1][is_leg], turns[1:][is_leg], _HEADING_STEP_M)
    middle = lines.points_at((start + end) / 2)
    unit = layout.areas.holding(middle)
    section = layout.units["section"].to_numpy()[unit]
    angle_deg = heading(chord[leg], road.locate(middle, section).direction)
    is_along = (unit >= 0) & (angle_deg <= min(standard.geometry.angle_deg, _PARALLEL_DEG))

    step, start, end = divided(start[is_along], end[is_along], 2 * _BIN_M)
    section = section[is_along][step]
    is_free = patterns.holding(lines.points_at((start + end) / 2)) < 0

    step, start, end = divided(start[is_free], end[is_free], _BIN_M / 2)
    section = section[is_free][step]
    first = lines.points_at(start)
    last = lines.points_at(end)
    place = road.locate((first + last) / 2, section)
    half_m = abs(dot(last - first, place.direction)) / 2
    lane, side = road.lane_at(place.across_m, section)
    samples = pd.DataFrame(
        {
            "path": section * _PATHS_PER_SECTION + lane.astype(int) * 2 + (side > 0),
            "bin": np.floor(place.along_m / _BIN_M).astype(np.int32),
            "crack": lines.line_at(start),
            "start_m": place.along_m - half_m,
            "end_m": place.along_m + half_m,
            "left_m": place.across_m.astype(np.float32),
            "right_m": place.across_m.astype(np.float32),
        }
    )
    by_crack = samples[side != 0].groupby(["path", "bin", "crack"], as_index=False)
    return by_crack.agg(_EXTENT).drop(columns="crack")


def _bins_with_pairs(samples: pd.DataFrame, widest_gap_m: float) -> pd.DataFrame:
    """The extent, within each bin, of the cracks that have another close beside them."""
    samples = samples.assign(middle_m=(samples["left_m"] + samples["right_m"]) / 2)
    samples = samples.sort_values(["path", "bin", "middle_m"])
    gap_m = samples.groupby(["path", "bin"])["middle_m"].diff()
    follows_closely = (gap_m > _SAME_CRACK_M) & (gap_m <= widest_gap_m)
    is_paired = follows_closely | follows_closely.shift(-1, fill_value=False)
    return samples[is_paired].groupby(["path", "bin"], as_index=False).agg(_EXTENT)


def _strips(bins: pd.DataFrame, road: Road, rule: Parallel) -> NDArray:
    """The polygon of each run of consecutive bins that is long enough."""
    starts = run_starts(bins["path"].to_numpy(), bins["bin"].to_numpy() - np.arange(len(bins)))
    runs = Runs(np.diff(starts, append=len(bins)))
    start_m = bins["start_m"].to_numpy()[runs.first]
    end_m = bins["end_m"].to_numpy()[runs.last]
    is_long = end_m - start_m >= rule.shortest_m
    if not is_long.any():
        return np.empty(0, object)
    bins = bins[is_long[runs.owner]]
    runs = Runs(runs.sizes[is_long])

    along_m = (bins["bin"].to_numpy() + 0.5) * _BIN_M
    along_m[runs.first] = start_m[is_long]
    along_m[runs.last] = end_m[is_long]
    left_m, right_m = bins[["left_m", "right_m"]].to_numpy(float).T
    spare_m = np.maximum(rule.narrowest_m - (right_m - left_m), 0) / 2
    section = bins["path"].to_numpy() // _PATHS_PER_SECTION
    left = road.points_at(along_m, left_m - spare_m, section)
    right = road.points_at(along_m, right_m + spare_m, section)
    strip = np.tile(runs.owner, 2)
    up_and_back = np.lexsort((np.r_[runs.rank, 2 * len(bins) - runs.rank], strip))
    rings = shapely.linearrings(np.vstack([left, right])[up_and_back], indices=strip[up_and_back])
    strips = shapely.simplify(shapely.polygons(rings), _TOLERANCE_M)
    return shapely.make_valid(strips, method="structure")
