"""Cutting cracks into pieces at every border, and classifying each piece against the local axis."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.axes import Place, heading
from geocrack.condition.layout import Layout
from geocrack.condition.lines import Areas, corners, cross, divided, in_chunks, run_starts
from geocrack.condition.patterns import PATTERN_TYPES
from geocrack.condition.standard import (
    DIAGONAL,
    EDGE,
    HORIZONTAL,
    LONGITUDINAL,
    TRANSVERSE,
    VERTICAL,
    Standard,
)
from geocrack.core.pixels import Flags, Ints
from geocrack.core.runs import Runs, dot
from geocrack.geo.polylines import Polylines
from geocrack.runner import Pool

# These were chosen by judgement.
_STEP_M = 0.5
"""A crack's type and lane are judged in steps of at most this length."""
_MARGIN_M = 0.03
"""The cracks that bound a pattern lie within this of it, and belong to it."""
_EDGE_DEG = 30
"""An edge crack runs within this angle of the edge. One that never leaves the strip along the edge
may curve further, as a crescent does, but not to within this angle of straight across."""
_SLIVER_M = 1e-5
_CHUNK_PIECES = 30_000


def cut(
    cracks: NDArray,
    vouched: Flags,
    layout: Layout,
    patterns: pd.DataFrame,
    standard: Standard,
    pool: Pool,
    *,
    typed: Ints | None = None,
) -> pd.DataFrame:
    """Cut cracks into pieces that each have one unit, pattern, type, lane and wheel path.

    The pieces add up to the cracks. `vouched` marks the cracks that a reviewer has confirmed.
    `typed` is the type that a reviewer gave each crack, or -1. Unless that is a pattern's type, the
    crack has it from end to end, and belongs to no pattern.

    Returns a row for each piece, with these columns:
        crack, unit, pattern: Its rows in `cracks`, `layout.units` and `patterns`, or -1.
        type, either: Its distress type, and whether its pattern could be alligator or block.
        seen: Whether it is in a unit, and either inside the coverage or vouched for.
        lane, wheel_path, wheel_path_m: As `Road.lane_at` gives, and its length in wheel paths.
        first_m, last_m: The distances of its ends along its crack.
        x, y, start_m, end_m: Its middle, and its range of chainage.
        across_m2: Its mean offset times its length.
    """
    outlines = np.array_split(patterns["geometry"].to_numpy(), 16)
    grow = partial(shapely.buffer, distance=_MARGIN_M, quad_segs=1)
    pattern_areas = Areas(np.concatenate([*pool.map(grow, outlines)]))
    pattern_types = np.append(patterns["type"].astype(int), -1)  # for pattern -1 too
    is_either = np.append(patterns["either"], False)
    has_fringe = np.isin(pattern_types, PATTERN_TYPES)
    line_types = np.full(len(cracks), -1)
    if typed is not None:
        line_types = np.where(np.isin(typed, PATTERN_TYPES), -1, typed)

    def cut_chunk(first_crack: int, lines: Polylines) -> pd.DataFrame:
        steps = _steps(lines, layout, pattern_areas, standard)
        steps["pattern"] = _with_loose_ends(steps, has_fringe, standard)
        steps["typed"] = line_types[first_crack + steps["crack"]]
        steps["pattern"][steps["typed"] >= 0] = -1
        pieces = _pieces(lines, steps, layout, pattern_types, standard)
        pieces["crack"] += first_crack
        pieces["seen"] |= vouched[pieces["crack"]] & (pieces["unit"] >= 0)
        return pieces.assign(either=is_either[pieces["pattern"]])

    return in_chunks(cut_chunk, cracks, pool)


def _steps(
    lines: Polylines, layout: Layout, patterns: Areas, standard: Standard
) -> dict[str, NDArray]:
    """Short steps that cross no border. A leg is the stretch of a crack between two corners."""
    turns = corners(lines, standard.geometry.bend_m)
    crossings = [areas.crossings(lines) for areas in (layout.areas, layout.hidden, patterns)]
    cuts = np.unique(np.concatenate([turns, *crossings]))
    is_on_a_crack = (np.diff(lines.line_at(cuts)) == 0) & (np.diff(cuts) > _SLIVER_M)
    start = cuts[:-1][is_on_a_crack]
    end = cuts[1:][is_on_a_crack]
    middle = lines.points_at((start + end) / 2)
    unit = layout.areas.holding(middle)
    leg = np.searchsorted(turns, (start + end) / 2) - 1
    span, start, end = divided(start, end, _STEP_M)
    return {
        "crack": lines.line_at(start).astype(np.int32),
        "start": start,
        "end": end,
        "unit": unit[span],
        "pattern": patterns.holding(middle)[span],
        "seen": ((unit >= 0) & (layout.hidden.holding(middle) < 0))[span],
        "leg": leg[span],
        "leg_chord": np.diff(lines.points_at(turns), axis=0)[leg[span]],
    }


def _with_loose_ends(steps: dict[str, NDArray], has_fringe: Flags, standard: Standard) -> Ints:
    """Each step's pattern. A crack that strays from one by under a piece's side stays in it."""
    heads, tails = _runs_of(steps["crack"], steps["pattern"])
    crack = steps["crack"][heads]
    pattern = steps["pattern"][heads]
    offered = np.where(has_fringe[pattern], pattern, -1)
    before = np.where(np.diff(crack, prepend=-1) == 0, np.roll(offered, 1), -1)
    after = np.where(np.diff(crack, append=-1) == 0, np.roll(offered, -1), -1)
    side_m = standard.alligator.largest_piece_m2**0.5 if standard.alligator else 0
    is_loose_end = (pattern < 0) & (steps["end"][tails] - steps["start"][heads] <= side_m)
    pattern[is_loose_end] = np.maximum(before, after)[is_loose_end]
    return np.repeat(pattern, tails - heads + 1)


def _pieces(
    lines: Polylines,
    steps: dict[str, NDArray],
    layout: Layout,
    pattern_types: Ints,
    standard: Standard,
) -> pd.DataFrame:
    """Classify each step, and join those that follow one another and are alike."""
    start, end, unit, seen = (steps[name] for name in ("start", "end", "unit", "seen"))
    first = lines.points_at(start)
    last = lines.points_at(end)
    section = layout.units["section"].to_numpy()[unit]
    place = layout.axis.locate((first + last) / 2, section)
    kind = _line_types(steps, place, section, layout, standard)
    kind = np.where(steps["pattern"] >= 0, pattern_types[steps["pattern"]], kind)
    kind = np.where(steps["typed"] >= 0, steps["typed"], kind)
    lane: Ints = np.zeros(len(start), np.int8)
    side = lane
    in_wheel_path = np.zeros(len(start))
    if layout.road:
        lane, side = layout.road.lane_at(place.across_m, section)
        reach_m = abs(cross(last - first, place.direction)) / 2
        in_wheel_path = seen * layout.road.wheel_path_share(place.across_m, reach_m, section)

    keys = {
        "crack": steps["crack"],
        "unit": unit,
        "pattern": steps["pattern"],
        "type": np.where(unit >= 0, kind, -1).astype(np.int8),
        "seen": seen,
        "lane": lane * seen,
        "wheel_path": side * seen,
    }
    heads, tails = _runs_of(*keys.values())
    half_m = abs(dot(last - first, place.direction)) / 2
    along_m = np.where(unit >= 0, place.along_m, np.nan)
    across_m = np.where(unit >= 0, place.across_m, np.nan)
    crack_start = lines.start[keys["crack"][heads]]
    x, y = lines.points_at((start[heads] + end[tails]) / 2).T
    return pd.DataFrame({name: values[heads] for name, values in keys.items()}).assign(
        first_m=start[heads] - crack_start,
        last_m=end[tails] - crack_start,
        x=x,
        y=y,
        start_m=np.minimum.reduceat(along_m - half_m, heads),
        end_m=np.maximum.reduceat(along_m + half_m, heads),
        wheel_path_m=np.add.reduceat(in_wheel_path * (end - start), heads).astype(np.float32),
        across_m2=np.add.reduceat(across_m * (end - start), heads).astype(np.float32),
    )


def _line_types(
    steps: dict[str, NDArray], place: Place, section: Ints, layout: Layout, standard: Standard
) -> Ints:
    """A step has the direction of its whole leg, so that zigzags do not change a crack's type."""
    angle_deg = heading(steps["leg_chord"], place.direction)
    limit_deg = standard.geometry.angle_deg
    names = (HORIZONTAL, VERTICAL) if layout.kind == "wall" else (LONGITUDINAL, TRANSVERSE)
    kind = np.select([angle_deg <= limit_deg, angle_deg >= 90 - limit_deg], names, DIAGONAL)
    if layout.road and standard.geometry.edge_m:
        inset_m = layout.road.width_m[section] / 2 - abs(place.across_m)
        is_near = inset_m <= standard.geometry.edge_m
        stays_near = np.bincount(steps["leg"], ~is_near)[steps["leg"]] == 0
        is_along = angle_deg <= min(limit_deg, _EDGE_DEG)
        kind[(is_near & is_along) | (stays_near & (angle_deg < 90 - _EDGE_DEG))] = EDGE
    return kind


def _runs_of(*keys: NDArray) -> tuple[Ints, Ints]:
    """The first and the last row of each run of rows whose keys are all equal."""
    heads = run_starts(*keys)
    return heads, Runs(np.diff(heads, append=len(keys[0]))).last


def geometry_of(cracks: NDArray, pieces: pd.DataFrame) -> NDArray:
    """Return each piece as a LineString. A piece that is a whole crack shares its geometry."""
    crack, first_m, last_m = (pieces[name].to_numpy() for name in ("crack", "first_m", "last_m"))
    found = cracks[crack]
    is_part = last_m - first_m < shapely.length(found) - 10 * _SLIVER_M
    rows, line = np.unique(crack[is_part], return_inverse=True)
    lines = Polylines(cracks[rows])
    start = lines.start[line]
    found[is_part] = lines.between(start + first_m[is_part], start + last_m[is_part])
    return found


def gathered(cracks: NDArray, pieces: pd.DataFrame, group: Ints, count: int) -> NDArray:
    """Return the pieces in each of `count` groups as a MultiLineString. Group -1 is left out."""
    crack, first_m, last_m = (pieces[name].to_numpy() for name in ("crack", "first_m", "last_m"))
    heads, tails = _runs_of(crack, group)
    joined = pd.DataFrame(
        {
            "group": group[heads],
            "crack": crack[heads],
            "first_m": first_m[heads],
            "last_m": last_m[tails],
        }
    )
    joined = joined[joined["group"] >= 0].sort_values("group", kind="stable")
    group = joined["group"].to_numpy()
    found = np.empty(count, object)
    starts = np.unique(np.searchsorted(group, group[::_CHUNK_PIECES]))  # between whole groups
    for start, end in pairwise([*starts, len(joined)]):
        lines = geometry_of(cracks, joined.iloc[start:end])
        shapely.multilinestrings(lines, indices=group[start:end], out=found)
    return found
