"""The order in which the pieces of a centre line follow one another."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geocrack.condition.cells import groups
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import dot, unit

JOIN_M = 0.05
_UNSNAPPED_M = 2.0
_STRAIGHT_ON = np.cos(np.radians(45))
_CANDIDATES = 8


def chained(lines: NDArray) -> tuple[NDArray, Ints]:
    """The lines end to end, turned to run as the first does, and the row of each.

    A line that is drawn twice counts once. One that follows on from no other keeps its order.
    """
    ends, _ = _ends(lines)
    keys = pd.DataFrame(np.sort((ends @ [1, 1j]).reshape(-1, 2)))
    rows = np.flatnonzero(~keys.assign(length_m=shapely.length(lines).round(3)).duplicated())
    lines = lines[rows]
    following, unused = _following(lines), np.ones(len(lines), bool)

    def onward(end: int) -> Iterator[int]:
        """The end by which each further line is entered."""
        while entries := [other for other in following[end] if unused[other // 2]]:
            unused[entries[0] // 2] = False
            yield entries[0]
            end = entries[0] ^ 1

    chain: list[int] = []
    for line in range(len(lines)):
        if unused[line]:
            unused[line] = False
            after = list(onward(2 * line + 1))
            chain += [*(entry ^ 1 for entry in list(onward(2 * line))[::-1]), 2 * line, *after]
    order, is_backwards = np.divmod(chain, 2)
    return np.where(is_backwards, shapely.reverse(lines[order]), lines[order]), rows[order]


def first_features(lines: NDArray, feature: Ints) -> Ints:
    """For each line, the first feature of those that run straight on into one another."""
    ends, outward = _ends(lines)
    pairs = KDTree(ends).query_pairs(JOIN_M, output_type="ndarray")
    is_alone = (np.bincount(pairs.ravel(), minlength=len(ends))[pairs] == 1).all(axis=1)
    is_straight = dot(outward[pairs[:, 0]], -outward[pairs[:, 1]]) >= _STRAIGHT_ON
    one, other = feature[pairs[is_alone & is_straight] // 2].T
    group = groups(one, other, feature.max() + 1)
    return np.unique(group, return_index=True)[1][group[feature]]


def _ends(lines: NDArray) -> tuple[Floats, Floats]:
    """Each line's start and end, and the way out of it there."""
    ends = shapely.get_coordinates(shapely.get_point(lines[:, None], [0, -1]))
    inside = shapely.line_interpolate_point(lines[:, None], [_UNSNAPPED_M, -_UNSNAPPED_M])
    return ends, unit(ends - shapely.get_coordinates(inside))


def _following(lines: NDArray) -> list[list[int]]:
    """For each end, those that meet it or, failing that, lie close by or face it across a gap."""
    ends, outward = _ends(lines)
    following = [sorted(near) for near in KDTree(ends).query_ball_point(ends, JOIN_M)]
    counts = np.array([len(near) for near in following])
    line = np.repeat(np.arange(len(ends)) // 2, counts)
    network = np.repeat(groups(line, np.concatenate(following) // 2, len(lines)), 2)
    if not len(loose := np.flatnonzero(counts == 1)):
        return following
    ranks = [*range(1, min(len(loose), _CANDIDATES) + 1)]
    gap_m, near = KDTree(ends[loose]).query(ends[loose], ranks)
    for end, gaps_m, others in zip(loose, gap_m, loose[near], strict=True):
        across = ends[others] - ends[end]
        ahead_m = np.minimum(across @ outward[end], dot(across, -outward[others]))
        goes_on = (gaps_m <= _UNSNAPPED_M) | (ahead_m >= _STRAIGHT_ON * gaps_m)
        following[end] = others[goes_on & (network[others] != network[end])].tolist()
    return following
