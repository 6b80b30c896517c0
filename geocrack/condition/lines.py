"""Cutting many cracks at their corners and at the borders of areas, with array arithmetic.

Cracks are held as `Polylines`, so a place on a crack is one number, its position, and a part of a
crack is an interval of positions.
"""

from collections.abc import Callable
from threading import Lock

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, distinct, unit
from geocrack.geo.polylines import Polylines
from geocrack.runner import Pool

_NUDGE_M = np.array([1.3e-6, 0.7e-6])
"""Added to points, so that a crack on the border of two areas is in just one of them."""
_CHUNK_VERTICES = 120_000
_CHUNK_M = 40_000
"""The most vertices, and the most length, of the cracks that are cut at once. By judgement."""


class Areas:
    """Polygons that are indexed for cutting and placing many lines from any thread."""

    def __init__(self, polygons: NDArray) -> None:
        self.polygons = polygons
        self.tree = shapely.STRtree(polygons)
        shapely.prepare(polygons)
        self._lock = Lock()  # GEOS builds a prepared polygon's index when it is first used

    def holding(self, xy: Floats) -> Ints:
        """Return the index of the polygon that each point lies in, or -1."""
        found = np.full(len(xy), -1, np.int32)
        for first in range(0, len(xy) if len(self.polygons) else 0, _CHUNK_VERTICES):
            chunk = xy[first : first + _CHUNK_VERTICES] + _NUDGE_M
            point, polygon = self.tree.query(shapely.points(chunk))
            with self._lock:
                inside = shapely.intersects_xy(self.polygons[polygon], *chunk[point].T)
            found[first + point[inside]] = polygon[inside]
        return found

    def crossings(self, lines: Polylines) -> Floats:
        """Return the positions at which lines cross the border of any of the polygons."""
        borders = shapely.boundary(self.polygons[distinct(self.tree.query(lines.geometries)[1])])
        border, line = shapely.STRtree(lines.geometries).query(borders, predicate="intersects")
        met = shapely.intersection(lines.geometries[line], borders[border])
        xy, pair = shapely.get_coordinates(met, return_index=True)
        line = line[pair]
        along_m = shapely.line_locate_point(lines.geometries[line], shapely.points(xy))
        return lines.start[line] + along_m


def in_chunks(
    work: Callable[[int, Polylines], pd.DataFrame], cracks: NDArray, pool: Pool
) -> pd.DataFrame:
    """Join the tables that `work` makes of a few cracks at a time, so that memory stays level.

    `work` is given the index of a chunk's first crack, and the chunk.
    """
    cost = shapely.get_num_coordinates(cracks) / _CHUNK_VERTICES + shapely.length(cracks) / _CHUNK_M
    starts = run_starts(np.cumsum(cost).astype(int)).tolist() or [0]
    ends = [*starts[1:], len(cracks)]
    tables = pool.map(lambda start, end: work(start, Polylines(cracks[start:end])), starts, ends)
    return pd.concat(tables, ignore_index=True)


def corners(lines: Polylines, tolerance_m: float) -> Floats:
    """Return the sorted positions where lines start, end, or turn by more than the tolerance."""
    vertex, runs = lines.runs.gather(np.flatnonzero(lines.lengths > 2 * tolerance_m))
    with_position = np.column_stack([lines.xy[vertex], lines.positions[vertex]])
    long = shapely.linestrings(with_position, indices=runs.owner, out=np.empty(len(runs), object))
    simple = shapely.simplify(long, tolerance_m, preserve_topology=False)
    turns = shapely.get_coordinates(simple, include_z=True)[:, 2]
    return np.unique(np.concatenate([lines.start, lines.end, turns]))


def ends_of(geometries: NDArray, inset_m: float) -> tuple[Floats, Floats]:
    """Return the ends of line i at 2i and 2i + 1, and the unit vectors that point out of it there.

    A direction is taken over the last `inset_m` of its line.
    """
    lines = Polylines(geometries)
    insets_m = np.minimum(inset_m, lines.lengths)
    inside = np.column_stack([lines.start + insets_m, lines.end - insets_m]).ravel()
    ends = lines.xy[lines.runs.ends]
    return ends, unit(ends - lines.points_at(inside))


def collected(lines: NDArray, group: Ints) -> NDArray:
    """Return a MultiLineString of the lines in each group that has any."""
    order = np.argsort(group, kind="stable")
    groups, index = np.unique(group[order], return_inverse=True)
    return shapely.multilinestrings(lines[order], indices=index, out=np.empty(len(groups), object))


def divided(start: Floats, end: Floats, longest_m: Floats | float) -> tuple[Ints, Floats, Floats]:
    """Divide intervals into equal steps, and return each step's interval, start and end."""
    runs = Runs(np.maximum(np.ceil((end - start) / longest_m), 1).astype(int))
    first = start[runs.owner]
    step = ((end - start) / runs.sizes)[runs.owner]
    return runs.owner, first + runs.rank * step, first + (runs.rank + 1) * step


def run_starts(*keys: NDArray) -> Ints:
    """Return the first row, and each row in which any key differs from the row before."""
    changed = np.ones(len(keys[0]), bool)
    changed[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(changed)


def cross(a: Floats, b: Floats) -> Floats:
    """Return the cross product of (n, 2) vectors, which is positive if `b` is left of `a`."""
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
