"""The axis of a survey: which way is along, and where a point lies by chainage and offset."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, dot, unit
from geocrack.geo.polygons import polygonal

APART_M = 1e7
"""A third coordinate in steps of this keeps each search of one KD-tree to its own section."""

# These were chosen by judgement.
_SEAM_M = 0.25
"""Areas are grown by this, so that those that nearly touch have one outline."""
_VOTING_WIDTHS = 2.5
"""Sides within this many mean widths set the direction. Two long sides outvote a strip's end."""
_COMPACT_WIDTHS = 16
"""An outline that is shorter than this many mean widths has one direction throughout."""


class Place(NamedTuple):
    """Where some points lie against an axis."""

    along_m: Floats
    """Chainage or station."""
    across_m: Floats
    """Offset to the right, elevation, or arc from the crown."""
    direction: Floats
    """The (n, 2) unit vectors that point along the axis."""


class Axis(Protocol):
    """A road, a wall, a tunnel, or the outline of an area."""

    def locate(self, xy: Floats, section: Ints) -> Place:
        """Return where (n, 2) points lie. Only a road uses `section`, the index of each one's."""


@dataclass(frozen=True)
class FlatAxis:
    """The axis of a wall or an unrolled tunnel: along and across are `matrix @ xy + shift_m`."""

    matrix: Floats
    shift_m: Floats

    def locate(self, xy: Floats, section: Ints) -> Place:
        """Return the station and the elevation, or arc from the crown, of (n, 2) points."""
        along_m, across_m = (xy @ self.matrix.T + self.shift_m).T
        direction = unit(np.linalg.inv(self.matrix).T[:1])
        return Place(along_m, across_m, np.tile(direction, (len(xy), 1)))


class OutlineAxis:
    """The axis of an area with no centre line: along is the way that its nearby sides run.

    Each step of the outline votes, by its length, as a complex number of twice its angle. Opposite
    sides then agree, although they are drawn in opposite directions.
    """

    def __init__(self, area: shapely.Geometry) -> None:
        rings, width_m = _outlines(area)
        divided = shapely.segmentize(rings, width_m / 4)
        xy, ring = shapely.get_coordinates(divided, return_index=True)
        is_step = ring[1:] == ring[:-1]
        ring = ring[1:][is_step]
        middle = ((xy[1:] + xy[:-1]) / 2)[is_step]
        step = (np.diff(xy, axis=0) @ [1, 1j])[is_step]
        votes = step**2 / np.maximum(abs(step), 1e-9)

        in_widths = KDTree(np.column_stack([middle / width_m[ring, None], ring * APART_M]))
        voters = in_widths.query_ball_point(in_widths.data, _VOTING_WIDTHS)
        runs = Runs(np.array([len(near) for near in voters]))
        nearby = np.add.reduceat(votes[np.concatenate(voters)], runs.first)
        whole = np.bincount(ring, votes.real) + 1j * np.bincount(ring, votes.imag)
        is_compact = shapely.length(rings) < _COMPACT_WIDTHS * width_m
        tie_break = width_m[ring] / 100  # a square's axis is east to west
        angle = np.angle(np.where(is_compact[ring], whole[ring], nearby) + tie_break) / 2
        self._direction = np.column_stack([np.cos(angle), np.sin(angle)])
        self._steps = KDTree(middle)

    def locate(self, xy: Floats, section: Ints) -> Place:
        """Return the direction at (n, 2) points. Their chainage and offset are NaN."""
        unknown = np.full(len(xy), np.nan)
        return Place(unknown, unknown, self._direction[self._steps.query(xy)[1]])


def _outlines(area: shapely.Geometry) -> tuple[NDArray, Floats]:
    """The simplified outer ring and the mean width of each part of an area, without the specks."""
    shells = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(area)))
    grown = shapely.buffer(shapely.simplify(shells, _SEAM_M / 2), _SEAM_M, quad_segs=1)
    parts = shapely.get_parts(polygonal(np.array([shapely.union_all(grown)])))
    parts = parts[shapely.area(parts) >= shapely.area(parts).max() / 1000]
    width_m = 2 * shapely.area(parts) / shapely.length(parts)
    return shapely.simplify(shapely.get_exterior_ring(parts), width_m / 10), width_m


def heading(chord: Floats, direction: Floats) -> Floats:
    """Return the angle between each chord and the axis, from 0 to 90 degrees."""
    return np.degrees(np.arccos(np.minimum(abs(dot(unit(chord), direction)), 1)))
