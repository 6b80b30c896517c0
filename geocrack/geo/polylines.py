"""Many polylines in one array of complex points."""

from collections.abc import Callable

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs

Points = NDArray[np.complexfloating]
Geometries = NDArray[np.object_]


def as_points(xy: Floats) -> Points:
    return np.ascontiguousarray(xy, float).view(complex).ravel()


def as_xy(points: Points) -> Floats:
    return np.ascontiguousarray(points, complex).view(float).reshape(-1, 2)


def tree_of(points: Points) -> KDTree:
    return KDTree(as_xy(points), balanced_tree=False, compact_nodes=False)


def moved(geometries: Geometries, move: Callable[[Points], Points]) -> Geometries:
    return shapely.transform(geometries, lambda xy: as_xy(move(as_points(xy))))


class Polylines:
    """Places on a line are given as shares of its length."""

    def __init__(self, geometries: Geometries) -> None:
        self.geometries = geometries
        self._points = as_points(shapely.get_coordinates(geometries))
        runs = Runs(shapely.get_num_coordinates(geometries))
        steps = np.abs(np.diff(self._points, prepend=0))
        steps[runs.first] = 1
        self._along = np.cumsum(steps)
        self._start = self._along[runs.first]
        self.lengths = self._along[runs.last] - self._start

    def at(self, line: Ints, share: Floats) -> Points:
        if not len(line):
            return np.zeros(0, complex)
        return np.interp(self._distance(line, share), self._along, self._points)

    def cut(self, line: Ints, start: Floats, end: Floats) -> Geometries:
        """The stretch of each `line` between two shares."""
        stretches = self.geometries[line]
        part = np.flatnonzero((start > 0) | (end < 1))
        line, start, end = line[part], start[part], end[part]
        first = np.searchsorted(self._along, self._distance(line, start), "right") - 1
        last = np.searchsorted(self._along, self._distance(line, end), "left")
        runs = Runs(last - first + 1)
        points = self._points.take(first[runs.owner] + runs.rank, mode="clip")
        points[runs.first], points[runs.last] = self.at(line, start), self.at(line, end)
        stretches[part] = shapely.linestrings(as_xy(points), indices=runs.owner)
        return stretches

    def _distance(self, line: Ints, share: Floats) -> Floats:
        return self._start[line] + share * self.lengths[line]
