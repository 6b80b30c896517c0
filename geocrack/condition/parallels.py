"""Early alligator cracking: longitudinal cracks that run close together in a wheel path."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.axes import heading
from geocrack.condition.layout import Layout
from geocrack.condition.lines import Areas, Lines, divided, run_starts
from geocrack.condition.standard import Parallel, Standard
from geocrack.core.runs import Runs, dot

_BIN_M = 0.25
_SAME_M = 0.02
"""Lines closer than this are one crack, drawn twice or in two parts."""


def wheel_path_samples(
    lines: Lines, nets: Areas, layout: Layout, standard: Standard
) -> pd.DataFrame:
    """Where longitudinal cracks pass each bin of chainage in a wheel path, outside the nets."""
    road, rule = layout.road, standard.parallel
    assert road and rule
    corners = lines.corners(standard.geometry.bend_m)
    start, end = corners[:-1], corners[1:]
    is_leg = (lines.line_at(start) == lines.line_at(end)) & (end - start >= rule.shortest_m / 2)
    start, end = start[is_leg], end[is_leg]
    chord = lines.points_at(end) - lines.points_at(start)

    leg, start, end = divided(start, end, 2.0)
    centre = lines.points_at((start + end) / 2)
    unit = layout.areas.holding(centre)
    section = layout.units["section"].to_numpy()[unit]
    place = road.locate(centre, section)
    is_along = (unit >= 0) & (heading(chord[leg], place.direction) <= standard.geometry.angle_deg)
    leg, section, start, end = leg[is_along], section[is_along], start[is_along], end[is_along]

    part, start, end = divided(start, end, 2 * _BIN_M)
    is_free = nets.holding(lines.points_at((start + end) / 2)) < 0
    section, start, end = section[part[is_free]], start[is_free], end[is_free]

    part, start, end = divided(start, end, _BIN_M / 2)
    first, last = lines.points_at(start), lines.points_at(end)
    place = road.locate((first + last) / 2, section[part])
    half_m = abs(dot(last - first, place.direction)) / 2
    lane, side = road.lane_at(place.across_m, section[part])
    samples = pd.DataFrame(
        {
            "path": section[part] * 256 + lane.astype(int) * 2 + (side > 0),
            "bin": np.floor(place.along_m / _BIN_M).astype(np.int32),
            "crack": lines.line_at(start),
            "start_m": place.along_m - half_m,
            "end_m": place.along_m + half_m,
            "left_m": place.across_m.astype(np.float32),
            "right_m": place.across_m.astype(np.float32),
        }
    )[side != 0]
    return _spread(samples, ["path", "bin", "crack"]).drop(columns="crack")


def parallel_areas(samples: pd.DataFrame, layout: Layout, rule: Parallel) -> NDArray:
    """The strips between the outermost of cracks that stay close together."""
    assert layout.road
    middle_m = ((samples["left_m"] + samples["right_m"]) / 2).to_numpy()
    path, bins = samples["path"].to_numpy(), samples["bin"].to_numpy()
    order = np.lexsort((middle_m, bins, path))
    gap_m = np.diff(middle_m[order])
    is_pair = (np.diff(path[order]) == 0) & (np.diff(bins[order]) == 0)
    is_pair &= (gap_m > _SAME_M) & (gap_m <= rule.gap_m)
    paired = order[np.r_[is_pair, False] | np.r_[False, is_pair]] if len(order) else order
    table = _spread(samples.iloc[paired], ["path", "bin"])

    step = table["bin"].to_numpy() - np.arange(len(table))
    runs = Runs(np.diff(run_starts(table["path"].to_numpy(), step), append=len(table)))
    length_m = table["end_m"].to_numpy()[runs.last] - table["start_m"].to_numpy()[runs.first]
    is_long = length_m >= rule.shortest_m
    if not is_long.any():
        return np.empty(0, object)
    table, runs = table[is_long[runs.owner]], Runs(runs.sizes[is_long])

    along_m = (table["bin"].to_numpy() + 0.5) * _BIN_M
    along_m[runs.first] = table["start_m"].to_numpy()[runs.first]
    along_m[runs.last] = table["end_m"].to_numpy()[runs.last]
    left_m, right_m = table["left_m"].to_numpy(float), table["right_m"].to_numpy(float)
    spare_m = np.maximum(rule.narrowest_m - (right_m - left_m), 0) / 2
    section = table["path"].to_numpy() // 256
    xy = np.concatenate(
        [
            layout.road.points_at(along_m, across_m, section)
            for across_m in (left_m - spare_m, right_m + spare_m)
        ]
    )
    owner = np.tile(runs.owner, 2)
    around = np.lexsort((np.r_[runs.rank, 2 * len(table) - runs.rank], owner))
    strips = shapely.polygons(shapely.linearrings(xy[around], indices=owner[around]))
    return shapely.make_valid(shapely.simplify(strips, 0.005), method="structure")


def _spread(samples: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    limits = {"start_m": "min", "end_m": "max", "left_m": "min", "right_m": "max"}
    return samples.groupby(keys, as_index=False).agg(limits)
