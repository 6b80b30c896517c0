"""Where a crack that is gone and one that is new may be a single crack, badly aligned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from geocrack.change.displacement import STEEPEST, cells_of
from geocrack.change.matching import SLACK_PX, Match, Side, State
from geocrack.change.registration import Alignment
from geocrack.change.samples import STEP_PX, Spans
from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import largest
from geocrack.geo.polylines import Points, as_xy, tree_of

_CROWD_PX, _CROWD_CRACKS = 1024, 4
_MOST = 0.6
_WITNESSES = 64


@dataclass(frozen=True)
class _Stretches:
    """One flight's cracks, in stretches of one state."""

    side: Side
    match: Match

    @cached_property
    def spans(self) -> Spans:
        return Spans(self.side.row, self.match.state)

    @property
    def lone(self) -> Flags:
        return self.spans.value == State.LONE

    @property
    def loose(self) -> Flags:
        return self.lone | (self.spans.value == State.UNCERTAIN)

    @property
    def tips(self) -> Flags:
        return self.lone & (self.spans.neighbours(self.spans.value == State.MATCHED) == 1)

    @property
    def length_px(self) -> Floats:
        return self.spans.sizes * float(STEP_PX)

    @property
    def ends(self) -> tuple[Points, Points]:
        return self.side.samples.points[self.spans.first], self.side.samples.points[self.spans.last]


def doubt_misplaced(
    sides: tuple[Side, Side], matches: tuple[Match, Match], alignment: Alignment, reach_px: float
) -> None:
    """Change the state of such stretches to uncertain."""
    if not (len(sides[0].samples) and len(sides[1].samples)):
        return
    both = [_Stretches(side, match) for side, match in zip(sides, matches, strict=True)]
    slid = [_slid(own, other, reach_px) for own, other in (both, both[::-1])]
    slide_px = max(each.length_px[s].max(initial=0) for each, s in zip(both, slid, strict=True))
    doubts = [
        crowded
        | _displaced(own, other, alignment, reach_px)
        | _twinned(own, other, reach_px)
        | has_slid
        | _unpinned(own, alignment, slide_px)
        for own, other, crowded, has_slid in zip(
            both, both[::-1], _crowded(both), slid, strict=True
        )
    ]
    for each, doubt in zip(both, doubts, strict=True):
        each.match.state[each.spans.spread(each.lone & doubt)] = State.UNCERTAIN


def _displaced(own: _Stretches, other: _Stretches, alignment: Alignment, reach_px: float) -> Flags:
    """Whether a loose stretch of like size lies within the error of the offset there."""
    lone, loose = own.spans.spread(own.lone), other.spans.spread(other.loose)
    near = np.zeros(len(lone), bool)
    if lone.any() and loose.any():
        assert alignment.drift is not None
        points = own.side.samples.points[lone]
        apart, nearest = tree_of(other.side.samples.points[loose]).query(as_xy(points))
        sizes = other.spans.spread(other.spans.sizes)[loose][nearest]
        anchors = tree_of(alignment.anchors + alignment.offsets[alignment.locked])
        error_px = np.minimum(STEEPEST * anchors.query(as_xy(points))[0], 4 * reach_px)
        error_px += 2 * (own.side.tolerance_px[lone] + alignment.drift.unevenness(points))
        near[lone] = (apart <= error_px) & (3 * sizes >= own.spans.spread(own.spans.sizes)[lone])
    return own.spans.mean(near) > _MOST


def _twinned(own: _Stretches, other: _Stretches, reach_px: float) -> Flags:
    """Whether a loose stretch within reach has the same ends, but for a shift."""

    def marks(each: _Stretches, which: Flags, way: int) -> Floats:
        start, end = (points[which] for points in each.ends)
        middle, chord = (start + end) / 2 / reach_px, way * (end - start) / (2 * STEP_PX)
        return np.hstack([as_xy(middle), as_xy(chord)])

    twins = KDTree(np.vstack([marks(other, other.loose, way) for way in (1, -1)]))
    doubt = np.zeros(len(own.spans), bool)
    doubt[own.lone] = twins.query(marks(own, own.lone, 1), distance_upper_bound=1.2)[0] < np.inf
    return doubt


def _slid(own: _Stretches, other: _Stretches, reach_px: float) -> Flags:
    """Whether a crack gains at one end about what it loses at the other."""
    rows = len(other.side.samples.rows)
    tips_px = np.bincount(other.spans.row, other.tips * other.length_px, rows).astype(float)
    found = own.match.found
    partners_px = tips_px[other.side.row[own.match.partner[found]]]
    lost_px = largest(own.side.row[found], partners_px, len(own.side.samples.rows))[own.spans.row]
    is_like = (lost_px > 0) & (np.abs(own.length_px - lost_px) <= SLACK_PX)
    return own.tips & is_like & (own.length_px <= reach_px)


def _unpinned(own: _Stretches, alignment: Alignment, slide_px: float) -> Flags:
    """Whether a tip is within the drift, and no bend or crossing nearby fixes where it ends."""
    doubt = np.zeros(len(own.spans), bool)
    if not alignment.locked.any():
        return doubt
    offsets = alignment.offsets[alignment.locked]
    tips = own.tips & (own.length_px <= max(np.hypot(*np.ptp(as_xy(offsets), axis=0)), slide_px))
    start, end = (points[tips] for points in own.ends)
    count = [*range(1, min(len(offsets), _WITNESSES) + 1)]
    near = tree_of(alignment.anchors + offsets).query(as_xy(start), count)[1]
    sines = (alignment.anchor_headings[near] * np.sign(end - start).conj()[:, None]).imag
    doubt[tips] = np.square(sines).sum(axis=1) < 0.5
    return doubt


def _crowded(both: list[_Stretches]) -> list[Flags]:
    """Where both flights have several cracks and few agree."""
    cell = cells_of(np.concatenate([each.side.samples.points for each in both]), _CROWD_PX)
    cells, count = np.split(cell, [len(both[0].side.samples)]), cell.max() + 1
    is_crowded = np.ones(count, bool)
    for each, cell in zip(both, cells, strict=True):
        lone = each.spans.spread(each.lone)
        visits = np.unique(each.side.row[lone] * count + cell[lone])
        is_crowded &= np.bincount(visits % count, minlength=count) >= _CROWD_CRACKS
        is_crowded &= np.bincount(cell, lone, count) > np.bincount(cell, each.match.found, count)
    return [each.spans.mean(is_crowded[c]) > _MOST for each, c in zip(both, cells, strict=True)]
