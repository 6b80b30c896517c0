"""Many polylines at once: sampling and cutting them, and holding them in little memory.

Some callers treat a point as the complex number x + iy, because a turn and a scale are then one
multiplication. `as_points` and `as_xy` convert between that and (n, 2) arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, norm

Points = NDArray[np.complexfloating]
Geometries = NDArray[np.object_]

_GAP = 1.0
"""The distance on the axis of `Polylines` from the end of one line to the start of the next."""


def as_points(xy: Floats) -> Points:
    """Return (n, 2) coordinates as n complex numbers."""
    return np.ascontiguousarray(xy, float).view(complex).ravel()


def as_xy(points: Points) -> Floats:
    """Return complex numbers as (n, 2) coordinates."""
    return np.ascontiguousarray(points, complex).view(float).reshape(-1, 2)


def tree_of(points: Points) -> KDTree:
    """Return a nearest-neighbour index of complex points, of the kind that is quickest to build."""
    return KDTree(as_xy(points), balanced_tree=False, compact_nodes=False)


def moved(geometries: Geometries, move: Callable[[Points], Points]) -> Geometries:
    """Return `geometries` with a function of complex points applied to their vertices."""
    return shapely.transform(geometries, lambda xy: as_xy(move(as_points(xy))))


class Polylines:
    """LineStrings laid end to end on one axis, so that all can be sampled or cut in one call.

    A position is a distance along that axis. It names both a line and a point on it: the point
    `d` along line `i` has the position `start[i] + d`.
    """

    def __init__(self, geometries: Geometries) -> None:
        self.geometries = geometries
        self.xy = shapely.get_coordinates(geometries)
        """The vertices of all lines."""
        self.runs = Runs(shapely.get_num_coordinates(geometries))
        """Which vertices belong to which line."""
        steps = norm(np.diff(self.xy, axis=0, prepend=self.xy[:1]))
        steps[self.runs.first] = _GAP
        self.positions = np.cumsum(steps)
        """The position of each vertex."""
        self.start = self.positions[self.runs.first]
        self.end = self.positions[self.runs.last]
        self.lengths = self.end - self.start

    def position(self, line: Ints, share: Floats) -> Floats:
        """Return the position that lies `share` (0 to 1) of the way along each `line`."""
        return self.start[line] + share * self.lengths[line]

    def line_at(self, positions: Floats) -> Ints:
        """Return the index of the line that each position lies on."""
        return np.searchsorted(self.start, positions + _GAP / 2) - 1

    def points_at(self, positions: Floats) -> Floats:
        """Return the (n, 2) coordinates of positions."""
        if not len(positions):
            return np.empty((0, 2))
        return as_xy(np.interp(positions, self.positions, as_points(self.xy)))

    def between(self, start: Floats, end: Floats) -> Geometries:
        """Return a LineString for each pair of positions, which must lie on one line."""
        first_inner = np.searchsorted(self.positions, start, "right")
        inner_count = np.maximum(np.searchsorted(self.positions, end) - first_inner, 0)
        runs = Runs(inner_count + 2)
        xy = self.xy.take(first_inner[runs.owner] + runs.rank - 1, axis=0, mode="clip")
        xy[runs.first] = self.points_at(start)
        xy[runs.last] = self.points_at(end)
        return shapely.linestrings(xy, indices=runs.owner, out=np.empty(len(runs), object))

    def at(self, line: Ints, share: Floats) -> Points:
        """Return the complex point that lies `share` (0 to 1) of the way along each `line`."""
        return as_points(self.points_at(self.position(line, share)))

    def cut(self, line: Ints, start: Floats, end: Floats) -> Geometries:
        """Return the part of each `line` between two shares. A whole line is not copied."""
        parts = self.geometries[line]
        is_part = (start > 0) | (end < 1)
        parts[is_part] = self.between(
            self.position(line, start)[is_part], self.position(line, end)[is_part]
        )
        return parts


@dataclass(frozen=True)
class PackedLines:
    """LineStrings held as plain arrays. Indexing with an array of rows gives their geometries.

    They take about a quarter of the memory of Shapely's objects, which matters for a million
    cracks, and they pickle as three arrays.
    """

    starts: Points
    vertices: Points
    """Measured from each line's start, in single precision: 0.01 mm on a line of 100 m."""
    runs: Runs

    @classmethod
    def of(cls, lines: Geometries) -> "PackedLines":
        """Pack an array of LineStrings."""
        points = as_points(shapely.get_coordinates(lines))
        runs = Runs(shapely.get_num_coordinates(lines))
        starts = points[runs.first]
        return cls(starts, (points - np.repeat(starts, runs.sizes)).astype(np.complex64), runs)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Ints) -> Geometries:
        vertex, runs = self.runs.gather(rows)
        xy = as_xy(self.starts[rows][runs.owner] + self.vertices[vertex])
        return shapely.linestrings(xy, indices=runs.owner, out=np.empty(len(rows), object))

    def take(self, rows: Ints) -> "PackedLines":
        """Return some of the lines, still packed."""
        vertex, runs = self.runs.gather(rows)
        return PackedLines(self.starts[rows], self.vertices[vertex], Runs(runs.sizes))

    def moved(self, factor: complex, shift: complex) -> "PackedLines":
        """Return the lines with each point multiplied by `factor` and then shifted."""
        vertices = self.vertices * np.complex64(factor)
        return replace(self, starts=self.starts * factor + shift, vertices=vertices)

    @property
    def bounds(self) -> Floats:
        """The (n, 4) west, south, east and north of each line, like `shapely.bounds`."""
        x, y = self.vertices.real, self.vertices.imag
        first = self.runs.first
        lowest = [np.minimum.reduceat(x, first), np.minimum.reduceat(y, first)]
        highest = [np.maximum.reduceat(x, first), np.maximum.reduceat(y, first)]
        return np.tile(as_xy(self.starts), 2) + np.column_stack([*lowest, *highest])
