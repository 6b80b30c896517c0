"""The cells of pavement that cracks enclose, and the outlines of groups of them.

This does the job of `shapely.node` and `shapely.polygonize` in arrays, with no geometry for each
cell. With those two, `benchmarks/survey.py --km 10 --in-nets 0.9` would spend 8.6 s of CPU on this
step alone. It spends 1.9 s here, which includes bridging the gaps.
"""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order

from geocrack.condition.crack_graph import crack_graph
from geocrack.condition.lines import connected_groups, cross
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, distinct, largest, norm
from geocrack.geo.polygons import polygonal

_SMALLEST_RING_M2 = 1e-6
_OPEN_CELL_ROUNDS = 3
"""An open cell in the fork of a loose end touches only other open cells, so it joins later."""


class Cells:
    """The faces of the cracks' plane graph. The outside of connected cracks has a negative area.

    Edge i has the half-edges 2i and 2i + 1, which run opposite ways with their cells on their
    left, so `half ^ 1` is the other side of a crack. See `crack_graph` for `gap_m` and `leap_m`.
    """

    def __init__(self, cracks: NDArray, gap_m: float, leap_m: float = 0) -> None:
        graph = crack_graph(cracks, gap_m, leap_m)
        self._xy = graph.xy
        self._loose_ends = graph.loose_ends
        self._from = graph.edges.ravel()
        self._to = graph.edges[:, ::-1].ravel()
        self._next = _next_half_edges(self._from, graph.directions, len(graph.xy))
        self._cell = connected_groups(np.arange(len(self._next)), self._next, len(self._next))

        count = self._cell.max() + 1
        self.area_m2 = self._ring_areas(self._cell, self._from, self._to)
        x, y = self._xy[self._from].T
        self._extremes = [largest(self._cell, axis, count, -np.inf) for axis in (x, -x, y, -y)]
        left, right = self._cell.reshape(-1, 2).T.astype(np.int64)
        pairs = np.r_[left * count + right, right * count + left, np.arange(count) * (count + 1)]
        self.cell, self.neighbour = np.divmod(distinct(pairs), count)
        """Each pair of cells that share an edge, both ways round, and each cell with itself."""

    def span_m(self, group: Ints) -> Floats:
        """Return, for each cell, the diagonal of the box around all the cells of its `group`."""
        east, west, north, south = (
            largest(group, extreme, len(group), -np.inf) for extreme in self._extremes
        )
        return np.hypot(east + west, north + south)[group]

    def outlines(self, group: Ints, opening_m: Floats | None = None, depth_m: float = 0) -> NDArray:
        """Return the polygon of each `group` of adjoining cells. Cells of group -1 are left out.

        A group takes in the open cells at its fringe whose openings are no wider than its own
        `opening_m`, and whose area is no more than that times `depth_m`.
        """
        side = group[self._cell]
        closing = np.zeros((3, 0), int)
        if opening_m is not None and opening_m.any():
            side, closing = self._with_open_cells(side, opening_m, depth_m)
        rim = np.flatnonzero((side >= 0) & (side != side[np.arange(len(side)) ^ 1]))
        start, end, owner = np.hstack([[self._from[rim], self._to[rim], side[rim]], closing])

        leaving = np.argsort(owner * len(self._xy) + start)
        arriving = np.argsort(owner * len(self._xy) + end)
        following = np.empty(len(start), int)
        following[arriving] = leaving
        ring = connected_groups(np.arange(len(start)), following, len(start))
        area_m2 = self._ring_areas(ring, start, end)
        _, first = np.unique(ring, return_index=True)
        rings = np.lexsort((-area_m2, owner[first]))  # each group's shell, and then its holes
        rings = rings[abs(area_m2[rings]) > _SMALLEST_RING_M2]
        xy = self._xy[start[_walk_cycles(following, first[rings])]]
        borders = shapely.linearrings(xy, indices=Runs(np.bincount(ring)[rings]).owner)
        shapes = np.full(group.max() + 1, shapely.Polygon())
        shapely.polygons(borders, indices=owner[first[rings]], out=shapes)
        is_bad = ~shapely.is_valid(shapes)
        shapes[is_bad] = polygonal(shapely.make_valid(shapes[is_bad], method="structure"))
        return shapes

    def _with_open_cells(self, side: Ints, opening_m: Floats, depth_m: float) -> tuple[Ints, Ints]:
        """An open cell runs along the cracks from one loose end to the next. A chord closes it.

        `side` is the group to the left of each half-edge. Returns it with the open cells added,
        and the (3, n) start, end and group of their chords.
        """
        outside = np.flatnonzero(side < 0)
        is_last = np.isin(self._to[outside], self._loose_ends, kind="table")
        last = outside[is_last]
        if not len(last):
            return side, np.zeros((3, 0), int)
        path = connected_groups(outside[~is_last], self._next[outside[~is_last]], len(side))
        number = np.full(path.max() + 1, -1)
        number[path[last]] = np.arange(len(last))
        open_cell = number[path]
        half = np.flatnonzero(open_cell >= 0)

        start = self._to[last]
        end = np.empty(len(last), int)
        end[open_cell[self._next[last]]] = start
        area_m2 = self._ring_areas(
            np.r_[open_cell[half], np.arange(len(last))],
            np.r_[self._from[half], start],
            np.r_[self._to[half], end],
        )
        size_m = np.maximum(norm(self._xy[end] - self._xy[start]), area_m2 / depth_m)
        owner = np.full(len(last), -1)
        side = side.copy()
        for _ in range(_OPEN_CELL_ROUNDS):
            beside = largest(open_cell[half], side[half ^ 1], len(last), -1).astype(int)
            joins = (owner < 0) & (area_m2 > 0) & (size_m <= opening_m[beside])
            owner[joins] = beside[joins]
            side[half] = owner[open_cell[half]]
        return side, np.array([start, end, owner])[:, owner >= 0]

    def _ring_areas(self, ring: Ints, start: Ints, end: Ints) -> Floats:
        """The area inside each ring of edges, which is negative if the ring runs clockwise."""
        corner = np.empty(ring.max() + 1, int)
        corner[ring] = start
        origin = self._xy.take(corner[ring], axis=0)
        to_start = self._xy.take(start, axis=0) - origin
        to_end = self._xy.take(end, axis=0) - origin
        return np.bincount(ring, cross(to_start, to_end)) / 2


def _next_half_edges(node: Ints, directions: Floats, node_count: int) -> Ints:
    """The half-edge that follows each one round its cell: the sharpest left turn at its end."""
    angle = np.angle(np.outer(directions @ [1, 1j], [1, -1])).ravel()
    anticlockwise = np.argsort(8 * node + angle, kind="stable")  # by node, since 8 > 2π
    runs = Runs.of(node[anticlockwise], node_count)
    before = np.arange(len(node)) - 1
    before[runs.first] = runs.last
    following = np.empty(len(node), int)
    following[anticlockwise ^ 1] = anticlockwise[before]
    return following


def _walk_cycles(following: Ints, firsts: Ints) -> Ints:
    """The items of the cycles of `following` that start at `firsts`, one cycle after another."""
    count = len(following)
    preceding = np.argsort(following)
    onward = following.copy()
    onward[preceding[firsts[:-1]]] = firsts[1:]
    links = csr_array((np.ones(count), onward, np.arange(count + 1)), shape=(count, count))
    return depth_first_order(links, firsts[0], return_predecessors=False)
