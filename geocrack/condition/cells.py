"""The cells that lines enclose, traced in arrays, which is far faster than polygonizing."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, depth_first_order

from geocrack.condition.boxes import boxes_of, overlapping
from geocrack.condition.lines import cross, meeting
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, best_of_each, distinct, dot, largest, norm, unit
from geocrack.geo.polygons import polygonal

_JITTER_M = 1e-5
"""Moves every vertex, so that no lines overlap, end on one another, or meet in threes."""
_OVERSHOOT_M, _INSET_M, _TOUCH_M = 1e-4, 1e-3, 0.01
_FEWEST_AROUND, _AHEAD = 2, np.cos(np.radians(50))
_SHORTEST_TIP_M = 0.005
"""An end that is nearer than this to another line lies on it."""


def groups(first: Ints, second: Ints, count: int) -> Ints:
    """The connected group of each of `count` things, given the pairs that are linked."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


class Cells:
    """The faces of the lines' plane graph. The face around a network has a negative area.

    Edge i has the halves 2i and 2i + 1, which run opposite ways with their faces on their left.
    """

    def __init__(self, lines: NDArray, gap_m: float, leap_m: float = 0) -> None:
        rng = np.random.default_rng(0)
        xy, line = shapely.get_coordinates(lines, return_index=True)
        xy += rng.uniform(-_JITTER_M, _JITTER_M, xy.shape)
        segments: Ints = np.flatnonzero(line[1:] == line[:-1])[:, None] + np.arange(2)
        ends, tips = _bridges(xy, line, segments, gap_m, leap_m, rng)
        line_ends = Runs.of(line, line[-1] + 1).ends
        self._loose = np.setdiff1d(line_ends, ends[norm(tips - xy[ends]) < _SHORTEST_TIP_M])
        bridges = np.column_stack([ends, len(xy) + np.arange(len(ends))])
        xy, segments = np.vstack([xy, tips]), np.vstack([segments, bridges])
        self._xy, edges, along = _noded(xy, segments)

        node, angle = edges.ravel(), np.angle(np.outer(along @ [1, 1j], [1, -1])).ravel()
        around = np.argsort(8 * node + angle, kind="stable")
        runs, before = Runs.of(node[around], len(self._xy)), np.arange(len(node)) - 1
        before[runs.first] = runs.last
        self._from, self._to = node, edges[:, ::-1].ravel()
        self._next = np.empty(len(node), int)
        self._next[around ^ 1] = around[before]
        self._face = groups(np.arange(len(node)), self._next, len(node))

        count = self._face.max() + 1
        self.area_m2 = self._areas(self._face, self._from, self._to)
        x, y = self._xy[node].T
        self._reaches = [largest(self._face, axis, count, -np.inf) for axis in (x, -x, y, -y)]
        left, right = self._face.reshape(-1, 2).T.astype(np.int64)
        pairs = np.r_[left * count + right, right * count + left, np.arange(count) * (count + 1)]
        self.cell, self.neighbour = np.divmod(distinct(pairs), count)
        """Each pair that shares an edge, both ways round, and each cell with itself."""

    def span_m(self, group: Ints) -> Floats:
        """For each cell, the diagonal of the box around its group."""
        east, west, north, south = (
            largest(group, reach, len(group), -np.inf) for reach in self._reaches
        )
        return np.hypot(east + west, north + south)[group]

    def outlines(self, group: Ints, mouth_m: Floats | None = None, depth_m: float = 0) -> NDArray:
        """The area that each group of adjoining cells covers. Group -1 is left out.

        A group takes in the open cells around it, whose mouths are up to its `mouth_m` wide.
        """
        sides, (start, end, owner) = group[self._face], np.zeros((3, 0), int)
        if mouth_m is not None and mouth_m.any():
            sides, start, end, owner = self._with_bays(sides, mouth_m, depth_m)
        rim = np.flatnonzero((sides >= 0) & (sides != sides[np.arange(len(sides)) ^ 1]))
        start, end, owner = (
            np.r_[self._from[rim], start],
            np.r_[self._to[rim], end],
            np.r_[sides[rim], owner],
        )

        following = np.empty(len(start), int)
        leaving, arriving = (np.argsort(owner * len(self._xy) + node) for node in (start, end))
        following[arriving] = leaving
        ring = groups(np.arange(len(start)), following, len(start))
        area_m2, first = self._areas(ring, start, end), np.unique(ring, return_index=True)[1]
        rings = np.lexsort((-area_m2, owner[first]))  # each group's shell, and then its holes
        rings = rings[abs(area_m2[rings]) > _INSET_M**2]
        order = _walked(following, first[rings])
        runs = Runs(np.bincount(ring)[rings])
        shapes = np.full(group.max() + 1, shapely.Polygon())
        borders = shapely.linearrings(self._xy[start[order]], indices=runs.owner)
        shapely.polygons(borders, indices=owner[first[rings]], out=shapes)
        is_bad = ~shapely.is_valid(shapes)
        shapes[is_bad] = polygonal(shapely.make_valid(shapes[is_bad], method="structure"))
        return shapes

    def _with_bays(self, sides: Ints, mouth_m: Floats, depth_m: float) -> tuple[Ints, ...]:
        """A bay runs along a face from one loose end to the next, and a chord would close it.

        Returns the group of each half with the bays added, and each chord's ends and group.
        """
        half = np.flatnonzero(sides < 0)
        turns = np.isin(self._to[half], self._loose, kind="table")
        bay = groups(half[~turns], self._next[half[~turns]], len(sides))
        last = half[turns]
        if not len(last):
            return sides, last, last, last
        number = np.full(bay.max() + 1, -1)
        number[bay[last]] = np.arange(len(last))
        bay = number[bay]
        half = np.flatnonzero(bay >= 0)
        start, end = self._to[last], np.empty(len(last), int)
        end[bay[self._next[last]]] = start
        outline = np.r_[self._from[half], start], np.r_[self._to[half], end]
        area_m2 = self._areas(np.r_[bay[half], np.arange(len(last))], *outline)
        chord_m, owner = norm(self._xy[end] - self._xy[start]), np.full(len(last), -1)
        sides = sides.copy()
        for _ in range(3):  # a bay in the fork of a loose end touches only other bays
            beside = largest(bay[half], sides[half ^ 1], len(last), -1).astype(int)
            fits = (area_m2 > 0) & (np.maximum(chord_m, area_m2 / depth_m) <= mouth_m[beside])
            owner = np.where(fits & (owner < 0), beside, owner)
            sides[half] = owner[bay[half]]
        return sides, start[owner >= 0], end[owner >= 0], owner[owner >= 0]

    def _areas(self, ring: Ints, start: Ints, end: Ints) -> Floats:
        """Of the rings that edges between nodes make. One that runs clockwise is negative."""
        corner = np.empty(ring.max() + 1, int)
        corner[ring] = start
        origin = self._xy.take(corner[ring], axis=0)
        arms = (self._xy.take(node, axis=0) - origin for node in (start, end))
        return np.bincount(ring, cross(*arms)) / 2


def _walked(following: Ints, firsts: Ints) -> Ints:
    """The cycles of `following` that start at `firsts`, one after another."""
    count, before = len(following), np.argsort(following)
    onward = following.copy()
    onward[before[firsts[:-1]]] = firsts[1:]
    links = csr_array((np.ones(count), onward, np.arange(count + 1)), shape=(count, count))
    return depth_first_order(links, firsts[0], return_predecessors=False)


def _bridges(
    xy: Floats, line: Ints, segments: Ints, gap_m: float, leap_m: float, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Each end that nearly meets a line, or corner that touches one, and a point just beyond.

    Among other lines, an end that meets none goes on to the nearest that lies ahead of it.
    """
    runs, reach_m = Runs.of(line, line[-1] + 1), np.full(len(xy), min(_TOUCH_M, gap_m))
    reach_m[runs.ends] = gap_m
    boxes = boxes_of(*xy[segments.T])

    def towards(starts: Ints, reach_m: Floats) -> tuple[Ints, Ints, Floats]:
        """Each start, a line within its reach, and the way to a segment of that line."""
        row, segment = overlapping(
            np.vstack([xy[starts].T - reach_m, xy[starts].T + reach_m]), boxes
        )
        start, target = starts[row], segments[segment, 0]
        is_apart = (target != start) & (target + 1 != start)
        row, start, target = row[is_apart], start[is_apart], target[is_apart]
        first, last, here = (xy.take(each, axis=0) for each in (target, target + 1, start))
        step = last - first
        inset = np.minimum(_INSET_M / norm(step), 0.5) * rng.uniform(0.5, 1, len(step))
        share = np.clip(dot(here - first, step) / dot(step, step), inset, 1 - inset)
        way = first + share[:, None] * step - here
        near = np.flatnonzero(norm(way) <= reach_m[row])
        return start[near], line[target[near]], way[near]

    start, target, way = towards(np.arange(len(xy)), reach_m)
    best = best_of_each(start * len(runs) + target, norm(way))
    ends, ways = start[best], way[best]

    loose = np.setdiff1d(runs.ends, start[target != line[start]])
    start, target, way = towards(loose, np.full(len(loose), leap_m))
    pairs = distinct((start * len(runs) + target)[target != line[start]])
    is_among = np.bincount(pairs // len(runs), minlength=len(xy))[start] >= _FEWEST_AROUND
    behind = np.where(start == runs.first[line[start]], start + 1, start - 1)
    ahead = np.flatnonzero(is_among & (dot(unit(xy[start] - xy[behind]), unit(way)) > _AHEAD))
    best = ahead[best_of_each(start[ahead], norm(way[ahead]))]
    ends, ways = np.r_[ends, start[best]], np.vstack([ways, way[best]])
    return ends, xy[ends] + ways + _OVERSHOOT_M * unit(ways)


def _noded(xy: Floats, segments: Ints) -> tuple[Floats, Ints, Floats]:
    """The nodes with the crossings added, the edges between them, and each edge's direction."""
    pairs = np.array(overlapping(boxes_of(*xy[segments.T])))
    (a, b), (c, d) = (segments[rows].T for rows in pairs)
    pairs = pairs[:, (a != c) & (a != d) & (b != c) & (b != d)]
    shares = meeting(*xy[segments[pairs]])
    crosses = (abs(shares - 0.5) < 0.5).all(axis=0)
    pairs, shares = pairs[:, crosses], shares[:, crosses]
    steps = xy[segments[:, 1]] - xy[segments[:, 0]]
    crossings = xy[segments[pairs[0], 0]] + shares[0, :, None] * steps[pairs[0]]

    segment = np.r_[np.repeat(np.arange(len(segments)), 2), pairs.ravel()]
    node = np.r_[segments.ravel(), np.tile(len(xy) + np.arange(len(crossings)), 2)]
    order = np.argsort(2 * segment + np.r_[np.tile([0, 1], len(segments)), shares.ravel()])
    segment, node = segment[order], node[order]
    edge = np.flatnonzero(segment[1:] == segment[:-1])
    return np.vstack([xy, crossings]), node[edge[:, None] + [0, 1]], steps[segment[edge]]
