"""The local axis: which way is along, and where a point lies by chainage and offset."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import shapely
from scipy.spatial import KDTree

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, dot, unit
from geocrack.geo.polygons import polygonal

APART_M = 1e7
"""A third coordinate in steps of this keeps each search to its own section."""


class Place(NamedTuple):
    """For each of some points."""

    along_m: Floats
    """Chainage or station."""
    across_m: Floats
    """Offset to the right, elevation, or arc from the crown."""
    direction: Floats
    """The unit vector that points along."""


class Axis(Protocol):
    def locate(self, xy: Floats, section: Ints) -> Place: ...


@dataclass(frozen=True)
class FlatAxis:
    """A wall or an unrolled tunnel."""

    matrix: Floats
    shift_m: Floats

    def locate(self, xy: Floats, section: Ints) -> Place:
        along_m, across_m = (xy @ self.matrix.T + self.shift_m).T
        return Place(
            along_m, across_m, np.tile(unit(np.linalg.inv(self.matrix).T[:1]), (len(xy), 1))
        )


class OutlineAxis:
    """With no centre line, along is the way that the nearby sides of the surface run."""

    _SEAM_M = 0.25
    _REACH = 2.5
    """In mean widths. The two sides within it outvote the end of a strip."""

    def __init__(self, area: shapely.Geometry) -> None:
        shells = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(area)))
        grown = shapely.buffer(
            shapely.simplify(shells, self._SEAM_M / 2), self._SEAM_M, quad_segs=1
        )
        parts = shapely.get_parts(polygonal(np.array([shapely.union_all(grown)])))
        parts = parts[shapely.area(parts) >= shapely.area(parts).max() / 1000]
        width_m = 2 * shapely.area(parts) / shapely.length(parts)
        rings = shapely.simplify(shapely.get_exterior_ring(parts), width_m / 10)
        xy, part = shapely.get_coordinates(
            shapely.segmentize(rings, width_m / 4), return_index=True
        )
        is_step = part[1:] == part[:-1]
        middle, part = ((xy[1:] + xy[:-1]) / 2)[is_step], part[1:][is_step]
        step = (np.diff(xy, axis=0) @ [1, 1j])[is_step]

        votes = step**2 / np.maximum(abs(step), 1e-9)  # a doubled angle is the same both ways
        scaled = KDTree(np.column_stack([middle / width_m[part, None], part * APART_M]))
        near = scaled.query_ball_point(scaled.data, self._REACH)
        first = Runs(np.array([len(voters) for voters in near])).first
        voters = np.concatenate(near)
        angle = np.angle(np.add.reduceat(votes[voters], first) + width_m[part] / 100) / 2
        self._direction = np.column_stack([np.cos(angle), np.sin(angle)])

        # A strip has few sides near any point. A compact shape takes one direction throughout.
        whole = np.bincount(part, votes.real) + 1j * np.bincount(part, votes.imag)
        angle = np.angle(whole + width_m / 100) / 2
        is_compact = (shapely.length(rings) < 16 * width_m)[part]
        self._direction[is_compact] = np.c_[np.cos(angle), np.sin(angle)][part[is_compact]]
        self._tree = KDTree(middle)

    def locate(self, xy: Floats, section: Ints) -> Place:
        unknown = np.full(len(xy), np.nan)
        return Place(unknown, unknown, self._direction[self._tree.query(xy)[1]])


def heading(chord: Floats, direction: Floats) -> Floats:
    """Degrees between each chord and the axis, from 0 to 90."""
    return np.degrees(np.arccos(np.minimum(abs(dot(unit(chord), direction)), 1)))
