"""Cutting cracks at every border, and typing the pieces against the local axis."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.axes import Place, heading
from geocrack.condition.layout import Layout
from geocrack.condition.lines import Areas, Lines, cross, divided, run_starts
from geocrack.condition.parallels import parallel_areas, wheel_path_samples
from geocrack.condition.patterns import find_nets
from geocrack.condition.standard import (
    ALLIGATOR,
    DIAGONAL,
    EDGE,
    HORIZONTAL,
    LONGITUDINAL,
    TRANSVERSE,
    VERTICAL,
    Standard,
)
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs, dot
from geocrack.geo.polygons import SLIVER_M2, disjoint

_STEP_M = 0.5
_MARGIN_M = 0.03
"""The cracks that bound a pattern lie within this of it."""
_CHUNK_VERTICES, _CHUNK_M, _CHUNK_PIECES = 120_000, 40_000, 30_000
_SLIVER_M = 1e-5
_IN_WHEEL_PATH, _STRIP_REACH_M = 0.75, 1
"""The share of a net's area that is in a wheel path, and the most that half its width may be."""


def _in_chunks(
    work: Callable[[int, Lines], pd.DataFrame], cracks: NDArray, executor: Executor
) -> pd.DataFrame:
    """`work` gets a few cracks at a time, and the row of the first, so that memory stays level."""
    cost = shapely.get_num_coordinates(cracks) / _CHUNK_VERTICES + shapely.length(cracks) / _CHUNK_M
    starts = run_starts(np.cumsum(cost).astype(int)).tolist() or [0]
    ends = [*starts[1:], len(cracks)]
    tables = executor.map(lambda start, end: work(start, Lines(cracks[start:end])), starts, ends)
    return pd.concat(tables, ignore_index=True)


def find_patterns(
    cracks: NDArray, layout: Layout, standard: Standard, executor: Executor
) -> pd.DataFrame:
    """Areas that do not overlap, with `type`, `piece_m` (null for parallel cracks), `geometry`.

    `either` marks the nets that could be alligator or block.
    """
    patterns = find_nets(cracks, standard, executor)
    if layout.road and standard.parallel:
        nets = Areas(patterns["geometry"].to_numpy())
        samples = _in_chunks(
            lambda _, lines: wheel_path_samples(lines, nets, layout, standard), cracks, executor
        )
        shapely.destroy_prepared(nets.polygons)
        strips = parallel_areas(samples, layout, standard.parallel)
        added = pd.DataFrame({"type": ALLIGATOR, "piece_m": np.nan, "geometry": strips})
        patterns = pd.concat([patterns, added], ignore_index=True)
    patterns["geometry"] = disjoint(patterns["geometry"].to_numpy(), np.arange(len(patterns)))
    least_m2 = 100 * SLIVER_M2
    if rule := standard.parallel:  # what a net leaves of a strip must still be a strip
        strip_m2 = 0.9 * rule.shortest_m * rule.narrowest_m
        least_m2 = patterns["piece_m"].isna() * strip_m2 + least_m2
    is_left = shapely.area(patterns["geometry"].to_numpy()) > least_m2
    patterns = patterns[is_left].astype({"type": np.int8, "piece_m": float}).reset_index(drop=True)
    patterns["either"] = False
    if standard.alligator and standard.block:
        is_either = (patterns["piece_m"] ** 2).between(*standard.alligator.either_m2)
        asked = is_either & (patterns["type"] == ALLIGATOR)
        is_either[asked] = ~_keeps_to_a_wheel_path(patterns["geometry"][asked].to_numpy(), layout)
        patterns["either"] = is_either
    return patterns


def _keeps_to_a_wheel_path(nets: NDArray, layout: Layout) -> Flags:
    """Traffic makes such a net. Block cracking comes of shrinkage, and ignores the wheels."""
    if not (layout.road and len(nets)):
        return np.zeros(len(nets), bool)
    unit = layout.areas.holding(shapely.get_coordinates(shapely.point_on_surface(nets)))
    section = layout.units["section"].to_numpy()[unit]
    outlines = shapely.segmentize(shapely.normalize(shapely.simplify(nets, _MARGIN_M)), _STEP_M)
    parts, net = shapely.get_parts(outlines, return_index=True)
    xy, part = shapely.get_coordinates(shapely.get_exterior_ring(parts), return_index=True)
    net = net[part]
    place = layout.road.locate(xy, section[net])
    across_m = pd.Series(place.across_m).groupby(net)
    middle_m, reach_m = across_m.mean().to_numpy(), across_m.std().to_numpy()
    # The area is that of the slices from the net's middle line out to each step of its outline.
    step = np.flatnonzero(part[1:] == part[:-1])
    net = net[step]
    out_m = (place.across_m[step] + place.across_m[step + 1]) / 2 - middle_m[net]
    slices_m2 = out_m * np.diff(place.along_m)[step]
    share = layout.road.wheel_path_share(middle_m[net] + out_m / 2, abs(out_m) / 2, section[net])
    within_m2, whole_m2 = (abs(np.bincount(net, slices_m2 * each)) for each in (share, 1))
    return (unit >= 0) & (within_m2 >= _IN_WHEEL_PATH * whole_m2) & (reach_m < _STRIP_REACH_M)


def cut(
    cracks: NDArray,
    vouched: Flags,
    layout: Layout,
    patterns: pd.DataFrame,
    standard: Standard,
    executor: Executor,
) -> pd.DataFrame:
    """Pieces that are alike in unit, type, lane and so on. They add up to the cracks.

    `first_m` and `last_m` are distances along the crack in row `crack`. A piece is `seen` if it is
    in a unit, and either inside the coverage or `vouched` for by a reviewer.
    """
    outlines = np.array_split(patterns["geometry"].to_numpy(), 16)
    grow = partial(shapely.buffer, distance=_MARGIN_M, quad_segs=1)
    grown = np.concatenate([*executor.map(grow, outlines)])
    zones, zone_types = Areas(grown), np.append(patterns["type"], -1)
    is_either = np.append(patterns["either"], False)

    def work(row: int, lines: Lines) -> pd.DataFrame:
        pieces = _pieces(lines, layout, zones, zone_types, standard)
        pieces["crack"] += row
        pieces["seen"] |= vouched[pieces["crack"]] & (pieces["unit"] >= 0)
        return pieces.assign(either=is_either[pieces["pattern"]])

    return _in_chunks(work, cracks, executor)


def _pieces(
    lines: Lines, layout: Layout, zones: Areas, zone_types: Ints, standard: Standard
) -> pd.DataFrame:
    corners = lines.corners(standard.geometry.bend_m)
    crossings = [lines.crossings(areas) for areas in (layout.areas, layout.hidden, zones)]
    cuts = np.unique(np.concatenate([corners, *crossings]))
    start, end = cuts[:-1], cuts[1:]
    is_real = (lines.line_at(start) == lines.line_at(end)) & (end - start > _SLIVER_M)
    start, end = start[is_real], end[is_real]
    middle = lines.points_at((start + end) / 2)
    unit, pattern = layout.areas.holding(middle), zones.holding(middle)
    seen = (unit >= 0) & (layout.hidden.holding(middle) < 0)
    leg = np.searchsorted(corners, (start + end) / 2) - 1

    span, start, end = divided(start, end, _STEP_M)
    unit, pattern, seen, leg = unit[span], pattern[span], seen[span], leg[span]
    first, last = lines.points_at(start), lines.points_at(end)
    section = layout.units["section"].to_numpy()[unit]
    place = layout.axis.locate((first + last) / 2, section)
    chord = np.diff(lines.points_at(corners), axis=0)[leg]
    kind = _types(chord, leg, place, section, layout, standard)
    kind = np.where(pattern >= 0, zone_types[pattern], kind).astype(np.int8)
    kind[unit < 0] = -1
    lane: Ints = np.zeros(len(kind), np.int8)
    side, wheel_path_m = lane, np.zeros(len(kind))
    if layout.road:
        lane, side = (seen * value for value in layout.road.lane_at(place.across_m, section))
        reach_m = abs(cross(last - first, place.direction)) / 2
        share = layout.road.wheel_path_share(place.across_m, reach_m, section)
        wheel_path_m = seen * share * (end - start)

    crack = lines.line_at(start).astype(np.int32)
    keys = {"crack": crack, "unit": unit, "pattern": pattern, "type": kind, "seen": seen}
    keys |= {"lane": lane, "wheel_path": side}
    heads = run_starts(*keys.values())
    tails = Runs(np.diff(heads, append=len(kind))).last
    half_m = abs(dot(last - first, place.direction)) / 2
    along_m = np.where(unit >= 0, place.along_m, np.nan)
    across_m = np.where(unit >= 0, place.across_m, np.nan)
    zero = lines.start[crack[heads]]
    x, y = lines.points_at((start[heads] + end[tails]) / 2).T
    return pd.DataFrame(
        {name: values[heads] for name, values in keys.items()}
        | {
            "first_m": start[heads] - zero,
            "last_m": end[tails] - zero,
            "x": x,
            "y": y,
            "start_m": np.minimum.reduceat(along_m - half_m, heads),
            "end_m": np.maximum.reduceat(along_m + half_m, heads),
            "wheel_path_m": np.add.reduceat(wheel_path_m, heads).astype(np.float32),
            "across_m2": np.add.reduceat(across_m * (end - start), heads).astype(np.float32),
        }
    )


def _types(
    chord: Floats, leg: Ints, place: Place, section: Ints, layout: Layout, standard: Standard
) -> Ints:
    """A step has the direction of its whole leg, so that zigzags do not change a crack's type."""
    angle_deg, limit_deg = heading(chord, place.direction), standard.geometry.angle_deg
    names = (HORIZONTAL, VERTICAL) if layout.kind == "wall" else (LONGITUDINAL, TRANSVERSE)
    kind = np.select([angle_deg <= limit_deg, angle_deg >= 90 - limit_deg], names, DIAGONAL)
    if layout.road and standard.geometry.edge_m:
        inset_m = layout.road.width_m[section] / 2 - abs(place.across_m)
        is_near = inset_m <= standard.geometry.edge_m
        stays_near = np.bincount(leg, ~is_near)[leg] == 0
        kind[(is_near & (kind == LONGITUDINAL)) | (stays_near & (kind == DIAGONAL))] = EDGE
    return kind


def geometry_of(cracks: NDArray, pieces: pd.DataFrame) -> NDArray:
    """Each piece as a LineString. A piece that is a whole crack shares its geometry."""
    crack, first_m, last_m = (pieces[name].to_numpy() for name in ("crack", "first_m", "last_m"))
    found = cracks[crack]
    partial = np.flatnonzero(last_m - first_m < shapely.length(found) - 10 * _SLIVER_M)
    rows, line = np.unique(crack[partial], return_inverse=True)
    lines = Lines(cracks[rows])
    zero = lines.start[line]
    found[partial] = lines.between(zero + first_m[partial], zero + last_m[partial])
    return found


def gathered(cracks: NDArray, pieces: pd.DataFrame, group: Ints, count: int) -> NDArray:
    """The pieces of each group as a MultiLineString, leaving out those of group -1.

    `cracks` is emptied as it is used, so that memory never holds all the geometry twice.
    """
    crack, first_m, last_m = (pieces[name].to_numpy() for name in ("crack", "first_m", "last_m"))
    heads = run_starts(crack, group)
    tails = Runs(np.diff(heads, append=len(crack))).last
    order = np.argsort(group[heads], kind="stable")[(group[heads] < 0).sum() :]
    heads, tails, found = heads[order], tails[order], np.empty(count, object)
    uses = np.bincount(crack[heads], minlength=len(cracks))
    cracks[uses == 0] = None
    starts = np.unique(np.searchsorted(group[heads], group[heads[::_CHUNK_PIECES]]))
    for start, end in pairwise([*starts, len(heads)]):
        head, tail = heads[start:end], tails[start:end]
        part = {"crack": crack[head], "first_m": first_m[head], "last_m": last_m[tail]}
        lines = geometry_of(cracks, pd.DataFrame(part))
        shapely.multilinestrings(lines, indices=group[head], out=found)
        np.subtract.at(uses, crack[head], 1)
        cracks[crack[head][uses[crack[head]] == 0]] = None
    return found
