"""The order in which the pieces of a centre line follow one another.

The ends of line i are numbered 2i (its start) and 2i + 1, so `end ^ 1` is a line's other end.
The thresholds were chosen by judgement.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geocrack.condition.lines import ends_of
from geocrack.core.groups import connected_groups
from geocrack.core.pixels import Flags, Ints
from geocrack.core.runs import dot

JOIN_M = 0.05
"""Ends that are this close together meet."""
_UNSNAPPED_M = 2.0
"""Loose ends that are this close together were meant to meet, whichever way they point."""
_STRAIGHT_ON = np.cos(np.radians(45))
_NEAREST_LOOSE_ENDS = 8


def chained(lines: NDArray) -> tuple[NDArray, Ints]:
    """Put lines end to end, turned to run as the first does. Also return the index of each.

    A line that is drawn twice counts once. One that follows on from no other keeps its order.
    """
    ends, _ = ends_of(lines, _UNSNAPPED_M)
    keys = pd.DataFrame(np.sort((ends @ [1, 1j]).reshape(-1, 2)))
    keys["length_m"] = shapely.length(lines).round(3)
    rows = np.flatnonzero(~keys.duplicated())
    lines = lines[rows]
    following = _following_ends(lines)
    is_unused = np.ones(len(lines), bool)

    def walk(end: int) -> Iterator[int]:
        """The end by which each further line is entered."""
        while entries := [other for other in following[end] if is_unused[other // 2]]:
            is_unused[entries[0] // 2] = False
            yield entries[0]
            end = entries[0] ^ 1

    chain: list[int] = []
    for line in range(len(lines)):
        if is_unused[line]:
            is_unused[line] = False
            after = list(walk(2 * line + 1))
            before = [entry ^ 1 for entry in walk(2 * line)]
            chain += [*reversed(before), 2 * line, *after]
    order, is_backwards = np.divmod(chain, 2)
    return np.where(is_backwards, shapely.reverse(lines[order]), lines[order]), rows[order]


def straight_joints(lines: NDArray) -> tuple[Ints, Flags]:
    """Return the (n, 2) lines that run straight on into each other, and if no third meets them."""
    ends, outward = ends_of(lines, _UNSNAPPED_M)
    pairs = KDTree(ends).query_pairs(JOIN_M, output_type="ndarray")
    is_alone = (np.bincount(pairs.ravel(), minlength=len(ends))[pairs] == 1).all(axis=1)
    is_straight = dot(outward[pairs[:, 0]], -outward[pairs[:, 1]]) >= _STRAIGHT_ON
    return pairs[is_straight] // 2, is_alone[is_straight]


def _following_ends(lines: NDArray) -> list[list[int]]:
    """For each end, those that meet it or, failing that, lie close by or face it across a gap."""
    ends, outward = ends_of(lines, _UNSNAPPED_M)
    following = [sorted(near) for near in KDTree(ends).query_ball_point(ends, JOIN_M)]
    counts = np.array([len(near) for near in following])
    loose = np.flatnonzero(counts == 1)
    if not len(loose):
        return following
    line = np.repeat(np.arange(len(ends)) // 2, counts)
    group = np.repeat(connected_groups(line, np.concatenate(following) // 2, len(lines)), 2)
    ranks = [*range(1, min(len(loose), _NEAREST_LOOSE_ENDS) + 1)]
    distances_m, nearest = KDTree(ends[loose]).query(ends[loose], ranks)
    for end, gap_m, others in zip(loose, distances_m, loose[nearest], strict=True):
        across = ends[others] - ends[end]
        ahead_m = np.minimum(across @ outward[end], dot(across, -outward[others]))
        goes_on = (gap_m <= _UNSNAPPED_M) | (ahead_m >= _STRAIGHT_ON * gap_m)
        following[end] = others[goes_on & (group[others] != group[end])].tolist()
    return following
