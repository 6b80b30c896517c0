"""Cracks as a plane graph: small gaps are bridged, and there is a node at every crossing.

The thresholds were chosen by judgement.
"""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from geocrack.condition.boxes import overlapping, segment_boxes
from geocrack.condition.lines import crossing_shares
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, best_of_each, distinct, dot, norm, unit

_JITTER_M = 1e-5
"""Moves every vertex, so that no lines overlap, end exactly on one another, or meet in threes."""
_OVERSHOOT_M = 1e-4
"""A bridge goes this far past the crack that it meets, so that they surely cross."""
_INSET_M = 1e-3
"""A bridge aims about this far inside the ends of a segment, so that it passes no vertex."""
_TOUCH_M = 0.01
"""An inner vertex that is this near to another crack touches it."""
_ON_A_CRACK_M = 0.005
"""An end that is nearer than this to another crack is not loose."""
_FEWEST_NEARBY = 2
_AHEAD = np.cos(np.radians(50))
"""A loose end leaps a wide gap only with this many cracks nearby, and within this angle."""


class CrackGraph(NamedTuple):
    """Straight edges that meet only at their nodes."""

    xy: Floats
    """The (n, 2) nodes."""
    edges: Ints
    """The (m, 2) nodes that each edge joins."""
    directions: Floats
    """Along each edge. A very short edge's own nodes would give it too roughly."""
    loose_ends: Ints
    """The nodes at which a crack ends without touching another."""


def crack_graph(cracks: NDArray, gap_m: float, leap_m: float) -> CrackGraph:
    """Return the graph of LineStrings.

    A crack's end is joined to every crack within `gap_m`. Among other cracks, an end that meets
    none is carried on to the nearest one that lies ahead of it within `leap_m`.
    """
    lines = _JitteredLines(cracks)
    starts, tips = _bridges(lines, gap_m, leap_m)
    touching = starts[norm(tips - lines.xy[starts]) < _ON_A_CRACK_M]
    bridges = np.column_stack([starts, len(lines.xy) + np.arange(len(starts))])
    xy, edges, directions = _node(np.vstack([lines.xy, tips]), np.vstack([lines.segments, bridges]))
    return CrackGraph(xy, edges, directions, np.setdiff1d(lines.runs.ends, touching))


class _JitteredLines:
    def __init__(self, cracks: NDArray) -> None:
        self._rng = np.random.default_rng(0)
        self.xy, self.crack = shapely.get_coordinates(cracks, return_index=True)
        self.xy += self._rng.uniform(-_JITTER_M, _JITTER_M, self.xy.shape)
        self.runs = Runs.of(self.crack, len(cracks))
        self.segments: Ints = np.flatnonzero(np.diff(self.crack) == 0)[:, None] + np.arange(2)
        self._boxes = segment_boxes(self.xy[self.segments])

    def near(self, vertices: Ints, reach_m: Floats) -> tuple[Ints, Ints, Floats]:
        """For each segment within reach of a vertex: the vertex, the crack, and the way there."""
        centres = self.xy[vertices].T
        row, segment = overlapping(np.vstack([centres - reach_m, centres + reach_m]), self._boxes)
        first = self.segments[segment, 0]
        is_apart = (first != vertices[row]) & (first + 1 != vertices[row])
        row = row[is_apart]
        first = first[is_apart]
        here = self.xy.take(vertices[row], axis=0)
        start = self.xy.take(first, axis=0)
        step = self.xy.take(first + 1, axis=0) - start
        inset = np.minimum(_INSET_M / norm(step), 0.5) * self._rng.uniform(0.5, 1, len(step))
        share = np.clip(dot(here - start, step) / dot(step, step), inset, 1 - inset)
        way = start + share[:, None] * step - here
        is_near = norm(way) <= reach_m[row]
        return vertices[row[is_near]], self.crack[first[is_near]], way[is_near]


def _bridges(lines: _JitteredLines, gap_m: float, leap_m: float) -> tuple[Ints, Floats]:
    """The vertex at which each bridge starts, and the point at which it ends."""
    xy, crack, runs = lines.xy, lines.crack, lines.runs
    reach_m = np.full(len(xy), min(_TOUCH_M, gap_m))
    reach_m[runs.ends] = gap_m
    vertex, target, way = lines.near(np.arange(len(xy)), reach_m)
    nearest = best_of_each(vertex * len(runs) + target, norm(way))

    loose = np.setdiff1d(runs.ends, vertex[target != crack[vertex]])
    end, target, leap = lines.near(loose, np.full(len(loose), leap_m))
    pairs = distinct((end * len(runs) + target)[target != crack[end]])
    nearby_count = np.bincount(pairs // len(runs), minlength=len(xy))[end]
    behind = np.where(end == runs.first[crack[end]], end + 1, end - 1)
    is_ahead = dot(unit(xy[end] - xy[behind]), unit(leap)) > _AHEAD
    allowed = np.flatnonzero(is_ahead & (nearby_count >= _FEWEST_NEARBY))
    shortest = allowed[best_of_each(end[allowed], norm(leap[allowed]))]

    starts = np.r_[vertex[nearest], end[shortest]]
    ways = np.vstack([way[nearest], leap[shortest]])
    return starts, xy[starts] + ways + _OVERSHOOT_M * unit(ways)


def _node(xy: Floats, segments: Ints) -> tuple[Floats, Ints, Floats]:
    """Split segments where they cross. Returns the nodes, the edges and the edges' directions."""
    pairs = np.array(overlapping(segment_boxes(xy[segments])))
    a, b = segments[pairs[0]].T
    c, d = segments[pairs[1]].T
    pairs = pairs[:, (a != c) & (a != d) & (b != c) & (b != d)]
    shares = crossing_shares(*xy[segments[pairs]])
    crosses = (abs(shares - 0.5) < 0.5).all(axis=0)
    pairs = pairs[:, crosses]
    shares = shares[:, crosses]
    steps = xy[segments[:, 1]] - xy[segments[:, 0]]
    crossings = xy[segments[pairs[0], 0]] + shares[0, :, None] * steps[pairs[0]]

    # List each segment's two ends and its crossings, in order along it.
    segment = np.r_[np.repeat(np.arange(len(segments)), 2), pairs.ravel()]
    node = np.r_[segments.ravel(), np.tile(len(xy) + np.arange(len(crossings)), 2)]
    share = np.r_[np.tile([0, 1], len(segments)), shares.ravel()]
    order = np.argsort(2 * segment + share)
    segment = segment[order]
    first = np.flatnonzero(segment[1:] == segment[:-1])
    return np.vstack([xy, crossings]), node[order][first[:, None] + [0, 1]], steps[segment[first]]
