"""Keeps joints, fittings and scuffs out of a crack's width.

A traced line can run from a hairline on into something wider that is no crack, and its width jumps
there. A real crack may widen suddenly too, so the wider stretch is only left out if it also looks
like a joint (dead straight, where the crack is not), a fitting or a spall (short), or a scuff
(pale).

The constants were chosen by judgement, on photos of tunnels and dams.
"""

import numpy as np

from geocrack.core.crack_widths import WidthLimit
from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import Runs, dot, largest, turned, unit
from geocrack.tracing.traced import Stations

_JUMP_RATIO = 2.5
_JUMP_PX = 1.0
"""A jump is to more than `_JUMP_RATIO` times the width, plus this, within two stations."""
_STRAIGHT_PX = 1.2
"""A straight stretch stays this close to its chord."""
_SHORT_WIDTHS = 6
"""A stretch is short if it is not this many times as long as it is wide."""
_BLOTCH_WIDTHS = 5
_RAGGED_BLOTCH_WIDTHS = 12
"""A whole line is a blotch if shorter than the first of these, or ragged and under the second."""
_RAGGED = 0.25
"""The standard deviation of a ragged line's width, as a share of its mean."""
_NARROWEST_BLOTCH_PX = 5


def without_marks(stations: Stations, length_px: Floats) -> Stations:
    """Drop the stations that lie on a mark, and distrust those of a line that is only a blotch.

    `length_px` is the length of each line.
    """
    stations = stations.take(~_is_on_mark(stations, len(length_px)))
    cracks = Runs.of(stations.crack, len(length_px))
    mean_px = cracks.mean(stations.width_px)
    spread_px = np.sqrt(cracks.mean((stations.width_px - mean_px[stations.crack]) ** 2))
    shortest = np.where(spread_px > _RAGGED * mean_px, _RAGGED_BLOTCH_WIDTHS, _BLOTCH_WIDTHS)
    is_blotch = (length_px < shortest * mean_px) & (mean_px >= _NARROWEST_BLOTCH_PX)
    limit = np.where(is_blotch[stations.crack], np.uint8(WidthLimit.BLOTCH), stations.limit)
    return stations._replace(limit=limit)


def _is_on_mark(stations: Stations, count: int) -> Flags:
    cracks = Runs.of(stations.crack, count)
    is_wider = _is_past_jump(cracks, stations.width_px)
    if not is_wider.any():
        return is_wider
    begins = (cracks.rank == 0) | (is_wider != is_wider[cracks.shifted(-1)])
    stretches = Runs(np.diff(np.flatnonzero(begins), append=len(begins)))
    crack = stations.crack[stretches.first]

    width_px = stretches.mean(stations.width_px)
    length_px = stations.along_px[stretches.last] - stations.along_px[stretches.first]
    is_short = length_px < _SHORT_WIDTHS * width_px
    measured = cracks.sizes > 0
    is_crooked = np.zeros(count, bool)
    is_crooked[measured] = _bow_px(Runs(cracks.sizes[measured]), stations.xy) > 3 * _STRAIGHT_PX
    is_joint = (_bow_px(stretches, stations.xy) < _STRAIGHT_PX) & is_crooked[crack]
    is_filled = stations.limit == WidthLimit.FILLED
    is_pale = (stretches.mean(is_filled) > 0.5) & (cracks.mean(is_filled, ~is_wider)[crack] < 0.5)
    return is_wider & (is_short | is_joint | is_pale)[stretches.owner]


def _is_past_jump(cracks: Runs, width_px: Floats) -> Flags:
    """Whether each station is in a stretch that a jump sets apart from a narrower crack."""
    is_wider = np.zeros(len(width_px), bool)
    index = np.arange(len(width_px))
    for way in (1, -1):
        # One stray narrow reading is no narrower crack, so the widest of three counts.
        narrow_px = np.max([width_px[cracks.shifted(-way * step)] for step in (2, 3, 4)], axis=0)
        level_px = _JUMP_RATIO * narrow_px + _JUMP_PX
        has_room = cracks.shifted(-way * 3) != cracks.shifted(-way * 2)
        is_jump = (width_px > level_px) & has_room
        # The stretch lasts from a jump until the width falls back, or the crack ends.
        order = index[::way]
        latest = np.maximum.accumulate(np.where(is_jump[order], index, 0))
        jump = order[latest]
        has_ended = (width_px[order] < 0.7 * level_px[jump]) | (
            cracks.owner[order] != cracks.owner[jump]
        )
        ends = np.cumsum(has_ended)
        is_wider[order] |= is_jump[jump] & (ends == ends[latest])
    return is_wider


def _bow_px(runs: Runs, xy: Floats) -> Floats:
    """How far each run of points strays from its chord, not counting the points at its ends."""
    inner_first = np.minimum(runs.first + 1, runs.last)
    inner_last = np.maximum(runs.last - 1, runs.first)
    normal = turned(unit(xy[inner_last] - xy[inner_first]))
    off_px = np.abs(dot(xy - xy[inner_first][runs.owner], normal[runs.owner]))
    off_px[runs.ends] = 0
    return largest(runs.owner, off_px, len(runs))
