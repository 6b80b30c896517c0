"""Cracks laid end to end on one axis, so that cutting them up is arithmetic on intervals."""

from functools import cached_property
from threading import Lock

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geocrack.condition.boxes import boxes_of, overlapping
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, distinct, norm

_SPACING_M = 1.0
"""Between one line's end and the next one's start."""
_BORDER_STEP_M = 2.0
_NUDGE_M = np.array([1.3e-6, 0.7e-6])
"""So that a crack on the border of two areas is in just one of them."""


class Lines:
    """A position is a distance along the axis, and so names both a line and a point on it."""

    def __init__(self, geometries: NDArray) -> None:
        self.geometries = geometries
        self.xy = shapely.get_coordinates(geometries)
        self.runs = Runs(shapely.get_num_coordinates(geometries))
        steps = norm(np.diff(self.xy, axis=0, prepend=self.xy[:1]))
        steps[self.runs.first] = _SPACING_M
        self.positions = np.cumsum(steps)
        self.start, self.end = self.positions[self.runs.first], self.positions[self.runs.last]

    def line_at(self, positions: Floats) -> Ints:
        return np.searchsorted(self.start, positions + _SPACING_M / 2) - 1

    def points_at(self, positions: Floats) -> Floats:
        if not len(positions):
            return np.empty((0, 2))
        return np.column_stack([np.interp(positions, self.positions, axis) for axis in self.xy.T])

    def corners(self, tolerance_m: float) -> Floats:
        """Where lines start, end, or turn off their course by more than the tolerance."""
        long = np.flatnonzero(self.end - self.start > 2 * tolerance_m)
        vertex, runs = self.runs.gather(long)
        tagged = np.column_stack([self.xy[vertex], self.positions[vertex]])
        simple = shapely.simplify(_linestrings(tagged, runs), tolerance_m, preserve_topology=False)
        turns = shapely.get_coordinates(simple, include_z=True)[:, 2]
        return np.unique(np.concatenate([self.start, self.end, turns]))

    def crossings(self, areas: "Areas") -> Floats:
        """Where lines cross the border of any of the areas."""
        vertex = np.delete(np.arange(len(self.xy)), self.runs.last)
        borders = areas.borders_near(self.geometries)
        ours, theirs = overlapping(
            boxes_of(self.xy[vertex], self.xy[vertex + 1]), boxes_of(borders[:, 0], borders[:, 1])
        )
        shares = meeting(self.xy[vertex[ours, None] + [0, 1]], borders[theirs])
        meets = (abs(shares - 0.5) <= 0.5 + 1e-6).all(axis=0)
        first, share = vertex[ours[meets]], np.clip(shares[0, meets], 0, 1)
        return self.positions[first] + share * (self.positions[first + 1] - self.positions[first])

    def between(self, start: Floats, end: Floats) -> NDArray:
        """Parts of lines, as LineStrings."""
        first = np.searchsorted(self.positions, start, "right")
        runs = Runs(np.maximum(np.searchsorted(self.positions, end) - first, 0) + 2)
        xy = self.xy.take(first[runs.owner] + runs.rank - 1, axis=0, mode="clip")
        xy[runs.first], xy[runs.last] = self.points_at(start), self.points_at(end)
        return _linestrings(xy, runs)


class Areas:
    """Polygons that do not overlap, ready for cutting and placing many lines."""

    def __init__(self, polygons: NDArray) -> None:
        self.polygons = polygons
        self.tree = shapely.STRtree(polygons)
        shapely.prepare(polygons)
        self._lock = Lock()  # indexes are built as they are first used, by GEOS too

    @cached_property
    def _borders(self) -> tuple[Floats, Runs]:
        """Short segments, so that their boxes hug a border that runs diagonally, by polygon."""
        outlines = shapely.segmentize(shapely.boundary(self.polygons), _BORDER_STEP_M)
        rings, polygon = shapely.get_parts(outlines, return_index=True)
        xy, ring = shapely.get_coordinates(rings, return_index=True)
        first = np.flatnonzero(ring[:-1] == ring[1:])
        return xy[first[:, None] + [0, 1]], Runs.of(polygon[ring[first]], len(self.polygons))

    def borders_near(self, geometries: NDArray) -> Floats:
        near = distinct(self.tree.query(geometries)[1])
        with self._lock:
            segments, runs = self._borders
        segments = segments[runs.gather(near)[0]]
        if len(segments):
            west, south, east, north = shapely.total_bounds(geometries)
            (x, y), step = segments[:, 0].T, _BORDER_STEP_M
            segments = segments[
                (x > west - step) & (x < east + step) & (y > south - step) & (y < north + step)
            ]
        return segments

    def holding(self, xy: Floats) -> Ints:
        """The polygon that each point lies in, or -1."""
        found, xy = np.full(len(xy), -1, np.int32), xy + _NUDGE_M
        if len(self.polygons):
            point, polygon = self.tree.query(shapely.points(xy))
            with self._lock:
                inside = shapely.intersects_xy(self.polygons[polygon], *xy[point].T)
            found[point[inside]] = polygon[inside]
        return found


def divided(start: Floats, end: Floats, longest_m: Floats | float) -> tuple[Ints, Floats, Floats]:
    """Intervals in equal steps: the interval that each step is of, its start and its end."""
    runs = Runs(np.maximum(np.ceil((end - start) / longest_m), 1).astype(int))
    first, step = start[runs.owner], ((end - start) / runs.sizes)[runs.owner]
    return runs.owner, first + runs.rank * step, first + (runs.rank + 1) * step


def run_starts(*keys: NDArray) -> Ints:
    """The first row, and each row in which any key differs from the row before."""
    changed = np.ones(len(keys[0]), bool)
    changed[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(changed)


def meeting(one: Floats, other: Floats) -> Floats:
    """For pairs of (n, 2, 2) segments, the share of the way along each at which they would meet."""
    (a, b), (c, d) = one.transpose(1, 0, 2), other.transpose(1, 0, 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.array([cross(c - a, d - c), cross(c - a, b - a)]) / cross(b - a, d - c)


def connected_groups(first: Ints, second: Ints, count: int) -> Ints:
    """Return the connected group of each of `count` things, given the pairs that are linked."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def cross(a: Floats, b: Floats) -> Floats:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def _linestrings(points: Floats, runs: Runs) -> NDArray:
    return shapely.linestrings(points, indices=runs.owner, out=np.empty(len(runs), object))
