"""Links across the gaps where a crack's probability dips under the level that is traced."""

import numpy as np
import scipy

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import best_of_each, dot, norm, unit
from geocrack.tracing import graph
from geocrack.tracing.branches import Branches
from geocrack.tracing.settings import Cleaning

_GOES_ON = 0.3
"""The share of its strength that a crack must keep past its tips for a long gap to be bridged."""
_SHORTEST_POINTER_PX = 5
"""A shorter piece has no direction to speak of."""
_COURSE_PX = 30
"""The length over which a jagged crack's general direction is taken."""


class _Tips:
    """The loose ends of the pieces that are long enough to point somewhere."""

    def __init__(self, branches: Branches) -> None:
        length = np.repeat(branches.length, 2)
        self.end = end = np.flatnonzero(branches.is_tip & (length >= _SHORTEST_POINTER_PX))
        self.vertex = branches.node[end]
        self.radius = branches.radius_px[end]
        self.xy = branches.xy[self.vertex]
        self.length = length[end]
        self.goes_on = branches.vertices["goes_on"][self.vertex] / 255
        # A curved crack goes on as it ends; a jagged one goes on as it has gone.
        self.heading, self.course = (
            branches.approach(branches.radius_px, base_px)[1][end] for base_px in (8, _COURSE_PX)
        )

    def aim(self, which: Ints, gap: Floats) -> Floats:
        """The cosine of the least turn from each tip towards a gap."""
        way = unit(gap)
        return np.maximum(dot(way, self.heading[which]), dot(way, self.course[which]))


def bridges(branches: Branches, cleaning: Cleaning) -> Ints:
    """Return new links from tips to the tips that face them, or else to a crack just ahead."""
    tips = _Tips(branches)
    if not len(tips.end):
        return branches.links[:0]
    pairs = _facing(tips, cleaning)
    free = np.setdiff1d(np.flatnonzero(tips.length > 2 * cleaning.spur_px), pairs)
    return np.concatenate([tips.vertex[pairs], _sideways(branches, tips, free, cleaning)])


def _facing(tips: _Tips, cleaning: Cleaning) -> Ints:
    """Pairs of tips that point at each other across a short gap."""
    furthest = max(cleaning.gap_px, cleaning.seen_gap_px)
    cone = np.radians(cleaning.gap_turn_deg)
    pairs = graph.sorted_links(
        scipy.spatial.KDTree(tips.xy).query_pairs(furthest, output_type="ndarray")
    )
    a, b = pairs.T
    gap = tips.xy[b] - tips.xy[a]
    span = norm(gap)
    aim = np.minimum(tips.aim(a, gap), tips.aim(b, -gap))
    facing = -np.minimum(dot(tips.heading[a], tips.heading[b]), dot(tips.course[a], tips.course[b]))
    is_seen = tips.goes_on[a] + tips.goes_on[b] >= 2 * _GOES_ON
    # No bridge is longer than the two pieces that it joins.
    allowed = np.minimum(
        np.where(is_seen, furthest, cleaning.gap_px), tips.length[a] + tips.length[b]
    )
    slack = np.minimum(tips.radius[a], tips.radius[b]) + 1
    in_line = (aim > np.cos(cone)) | (span < slack + cleaning.gap_px / 2) & (aim * span > -slack)
    good = in_line & (facing > np.cos(1.5 * cone)) & (span <= allowed)
    # A short piece gives way to a long one that is almost as near.
    cost = (span + 2) * (2 - facing) + 60 / np.minimum(tips.length[a], tips.length[b])
    return graph.match(pairs[good], cost[good])


def _sideways(branches: Branches, tips: _Tips, free: Ints, cleaning: Cleaning) -> Ints:
    """Links from the `free` tips to the side of a crack that lies just ahead of them."""
    furthest = max(cleaning.gap_px, cleaning.seen_gap_px)
    is_long = (branches.length > _SHORTEST_POINTER_PX) | ~branches.is_tip[::2]
    item = np.flatnonzero((branches.degree[branches.vertex] > 1) & is_long[branches.runs.owner])
    if not len(free) or not len(item):
        return branches.links[:0]
    points = branches.points.take(item, axis=0)
    tree = scipy.spatial.KDTree(points, leafsize=64, balanced_tree=False, compact_nodes=False)
    near = scipy.spatial.KDTree(tips.xy[free]).sparse_distance_matrix(
        tree, furthest, output_type="ndarray"
    )
    near = near[np.lexsort((near["j"], near["i"]))]
    source = free[near["i"]]
    item = item[near["j"]]
    span = near["v"]
    branch = branches.runs.owner[item]
    end = tips.end[source]
    around = np.abs(branches.along[item] - branches.along[branches.runs.ends[end]])
    behind = (branch == end >> 1) & (around < 2 * furthest)
    aim = tips.aim(source, branches.points[item] - tips.xy[source])
    allowed = np.where(tips.goes_on[source] >= _GOES_ON, furthest / 2, cleaning.gap_px)
    good = (aim > np.cos(np.radians(cleaning.gap_turn_deg))) & ~behind
    good &= span <= allowed + branches.outline_px[branch] / 2
    source, item = source[good], item[good]
    best = best_of_each(source, (span * (4 - 3 * aim))[good])
    return np.column_stack([tips.vertex[source[best]], branches.vertex[item[best]]])
