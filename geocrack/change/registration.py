"""Finding the offset between two flights from their cracks alone.

Pairs of like-headed pieces vote for an offset, first over the whole ground and then in ever smaller
tiles where cracks are still unexplained. Only long, close agreement counts, which chance seldom
gives even in a dense net. The offsets found bend a membrane that carries them to the other cracks.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geocrack.change.displacement import STEEPEST, Drift, cells_of
from geocrack.change.samples import STEP_PX, Nearest, Samples, Spans, agreement, without_blips
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.geo.polylines import Points, as_xy, tree_of

STRIDE = 3
"""One old sample in this many is a mark: a place where the offset is looked for."""

_SAME_WAY = np.cos(np.radians(30))
_LOCK_MARKS = 5
_SMALLEST_TILE_PX = 384
_TRIES = 100
"""Tiles of one size that are searched before two flights are taken to be unrelated."""
_PLENTY = 10_000
"""With more marks, the parts of a long strip each have enough, and no one offset would fit all."""
_VOTERS = 160
_PAIRS = 400_000
_UNRIVALLED = 0.6
_TELLING_MARKS = 16
_STILL_PX = 1
"""A locked mark that moves less than this keeps its partner."""


class Seed(NamedTuple):
    offsets: Points
    is_unrivalled: bool
    """Whether no other offset fits nearly as well."""


class Alignment:
    """The drift from `old` to `new`, which is sought within `reach_px` of none."""

    def __init__(self, old: Samples, new: Samples, width_px: Floats, reach_px: float) -> None:
        rows = old.rows
        marks = np.flatnonzero((rows.rank - (rows.sizes[rows.owner] - 1) // 2) % STRIDE == 0)
        self._old, self._new, self._marks, self._reach_px = old, new, marks, reach_px
        self._points, self._headings = old.points[marks], old.headings[marks]
        self._row = rows.owner[marks]
        self._tolerance = 1.5 + 0.15 * np.nan_to_num(width_px[marks])
        self.offsets = np.zeros(len(marks), complex)
        self.locked = np.zeros(len(marks), bool)
        """The marks that lie, with their neighbours, closely on a new crack."""
        self.is_certain = False
        """Whether some stretch fits in one place only."""
        self.drift = Drift(self._points) if len(old) else None
        self._nearest = Nearest(np.zeros(len(marks), int), *np.zeros((3, len(marks))))
        if not (len(old) and len(new)):
            return
        extent_px = max(np.ptp(self._points.real), np.ptp(self._points.imag)) + 1
        sides = _SMALLEST_TILE_PX * 2.0 ** np.array([8, 6, 4, 3, 2, 1, 0])
        is_corridor = len(marks) > _PLENTY and extent_px > 2 * sides[1]
        for side_px in [*[extent_px] * (not is_corridor), *sides[sides < extent_px]]:
            self._search(side_px)
        if self.locked.any() and self.locked.mean() < 0.95:
            self.locked, self._nearest = self._lock(slice(None), self.offsets, slack=2)
            self._settle()

    @property
    def anchors(self) -> Points:
        """Where the locked marks were in the old flight."""
        return self._points[self.locked]

    @property
    def anchor_headings(self) -> Points:
        return self._headings[self.locked]

    def sample_offsets(self) -> Points:
        """At every old sample."""
        if not len(self._old):
            return self.offsets
        rows, index = self._old.rows, np.arange(len(self._old))
        ends = Spans(self._row, self._row)
        first, last = self._marks[ends.first], self._marks[ends.last]
        index = np.clip(index, first[rows.owner], last[rows.owner])
        return np.interp(index, self._marks, self.offsets).astype(complex, copy=False)

    def _search(self, side_px: float) -> None:
        """Look for a better offset in each tile that has marks to spare."""
        tile = cells_of(self._points, side_px)
        sizes, loose = np.bincount(tile), np.bincount(tile, ~self.locked)
        anchors = np.flatnonzero(self.locked)
        wanted = np.maximum(_LOCK_MARKS - 1, 0.08 * sizes) if len(anchors) else np.ones(len(sizes))
        free = np.ones(len(self._new) + 2, bool)
        for step in range(STRIDE):
            free[self._nearest.sample[anchors] + step] = False
        order, ends = np.argsort(tile, kind="stable"), np.cumsum(sizes)
        anchor_tree = tree_of(self._points[anchors])

        found, needy = [], np.flatnonzero(loose >= wanted)
        for tried, index in enumerate(needy[np.argsort(-loose[needy], kind="stable")]):
            if tried >= _TRIES and not self.is_certain:
                break
            marks = order[ends[index] - sizes[index] : ends[index]]
            seed = self._seed(marks, side_px, free[1:-1], wanted[index])
            if seed is None:
                continue
            locked, nearest = self._lock(marks, seed.offsets)
            if locked.sum() < self.locked[marks].sum() + wanted[index]:
                continue
            if seed.is_unrivalled and _is_telling(self._headings[marks[locked]]):
                self.is_certain = True
            elif len(anchors) and not self._is_likely(marks, seed, locked, anchors, anchor_tree):
                continue
            found.append((marks, seed.offsets, locked, nearest))

        for marks, offsets, locked, nearest in found:
            self.offsets[marks], self.locked[marks] = offsets, locked
            for values, there in zip(self._nearest, nearest, strict=True):
                values[marks] = there
        if found:
            self._settle()

    def _is_likely(
        self, marks: Ints, seed: Seed, locked: Flags, anchors: Ints, tree: KDTree
    ) -> bool:
        """Whether a seed fits much of its tile, and the anchors around allow its offset."""
        middle = np.flatnonzero(locked)[locked.sum() // 2]
        count = [*range(1, min(len(anchors), 40) + 1)]
        [apart], [near] = tree.query(as_xy(self._points[marks[[middle]]]), count)
        step = self.offsets[anchors[near]] - seed.offsets[middle]
        across = np.abs((step.conj() * self._headings[anchors[near]]).imag)
        return locked.mean() >= 0.3 and (across <= 4 + STEEPEST * apart).all()

    def _settle(self) -> None:
        """Bend the drift to the locked marks, and take up those that it brings near."""
        assert self.drift is not None
        for _ in range(8):
            before, nearest = self.locked.sum(), self._nearest
            which = np.flatnonzero(self.locked & (nearest.gap < 2 * self._tolerance))
            normals = 1j * self._new.headings[nearest.sample[which]]
            self.drift.fit(which, self.offsets[which] + normals * nearest.aside[which], normals)
            was, self.offsets = self.offsets, self.drift.offsets
            stays = self.locked & (np.abs(self.offsets - was) < _STILL_PX)
            known = np.where(stays, nearest.sample, -1)
            self.locked, self._nearest = self._lock(slice(None), self.offsets, known=known)
            if self.locked.sum() - before <= 0.04 * len(self.locked):
                break

    def _lock(
        self, marks: Ints | slice, offsets: Points, slack: float = 1, known: Ints | None = None
    ) -> tuple[Flags, Nearest]:
        tolerance, row = self._tolerance[marks] * slack, self._row[marks]
        places = self._points[marks] + offsets
        nearest = self._new.nearest(places, self._headings[marks], tolerance.max(), known)
        close = (nearest.gap <= tolerance) & (nearest.agreement >= _SAME_WAY)
        spans = Spans(row, without_blips(row, close, 1))
        whole = np.maximum(self._old.rows.sizes[spans.row] // STRIDE, 1)
        is_long = spans.sum(close) >= np.minimum(_LOCK_MARKS, whole)
        return spans.spread(spans.value & is_long), nearest

    def _seed(self, marks: Ints, side_px: float, free: Flags, wanted: float) -> Seed | None:
        """The offsets of a tile's marks, if at least `wanted` could find a free partner."""
        voters = marks[:: len(marks) // _VOTERS + 1]
        places, headings = self._points[voters] + self.offsets[voters], self._headings[voters]
        if side_px < 4 * self._reach_px + 2048:
            middle = places.mean()
            radius = np.abs(places - middle).max() + self._reach_px
            around = self._new.tree.query_ball_point([middle.real, middle.imag], radius)
            if free[around].sum() <= (wanted - 1) * STRIDE:
                return None
        bin_px = float(np.clip(side_px / 400, 4, 8))
        vote = _vote(places, headings, self._new, self._reach_px, bin_px)
        if vote is None:
            return None
        shift, is_unrivalled = vote
        middle = places.mean()
        warp = _refined(places + shift, headings, middle + shift, self._new, bin_px)
        offsets = self.offsets[marks]
        from_middle = self._points[marks] + offsets - middle
        return Seed(offsets + shift + _terms(from_middle) @ warp, is_unrivalled)


def _vote(
    places: Points, headings: Points, new: Samples, reach_px: float, bin_px: float
) -> tuple[complex, bool] | None:
    """The shift that puts most places on a crack, and whether it is unrivalled."""
    crowd = new.tree.query_ball_point(as_xy(places[::16]), reach_px, return_length=True).mean()
    step = int(crowd * len(places) // _PAIRS) + 1
    places, headings = places[::step], headings[::step]
    near = new.tree.query_ball_point(as_xy(places), reach_px, return_sorted=False)
    voter = np.repeat(np.arange(len(places)), [len(each) for each in near])
    partner = np.fromiter(chain.from_iterable(near), int, len(voter))
    alike = agreement(headings[voter], new.headings[partner]) >= _SAME_WAY
    voter, partner = voter[alike], partner[alike]
    if not len(voter):
        return None

    # Each pair votes for the four corners of its bin, and each voter once for any corner.
    half = int(reach_px / bin_px) + 2
    side = 2 * half + 1
    x, y = (np.floor(as_xy(new.points[partner] - places[voter]) / bin_px).astype(int) + half).T
    corners = (x * side + y)[:, None] + [0, 1, side, side + 1]
    ballots = np.sort((corners * len(places) + voter[:, None]).ravel())
    corners = ballots[np.diff(ballots, prepend=-1) > 0] // len(places)
    firsts = np.flatnonzero(np.diff(corners, prepend=-1))
    votes, (x, y) = np.diff(firsts, append=len(corners)), np.divmod(corners[firsts], side)
    shifts = (x - half + 1j * (y - half)) * bin_px
    best = np.argmax(votes - np.abs(shifts) / reach_px)  # a tie goes to the smaller shift
    rivals = votes[np.abs(shifts - shifts[best]) > 7 * STEP_PX]
    return shifts[best], rivals.max(initial=0) <= _UNRIVALLED * votes[best]


def _is_telling(headings: Points) -> bool:
    """Whether there are enough marks, with enough bends or crossings, not to agree by chance."""
    return len(headings) >= _TELLING_MARKS and len(headings) - abs(np.square(headings).sum()) > 0.5


def _terms(points: Points) -> Floats:
    return np.column_stack([np.ones(len(points)), points.real, points.imag])


def _refined(
    places: Points, headings: Points, middle: complex, new: Samples, bin_px: float
) -> Points:
    """The small affine warp, about `middle`, that lays places on the nearest cracks."""
    terms = _terms(places - middle)
    caution = np.diag(np.tile([1 / 10**2, 1 / 0.01**2, 1 / 0.01**2], 2))
    warp = np.zeros(3, complex)
    for reach_px in (1.5 * bin_px, 1.5 * bin_px, bin_px, 4, 3, 2):
        nearest = new.nearest(places + terms @ warp, headings, reach_px)
        close = (nearest.gap <= reach_px) & (nearest.agreement >= _SAME_WAY)
        normals = 1j * new.headings[nearest.sample[close], None]
        effect = np.hstack([terms[close] * normals.real, terms[close] * normals.imag])
        step = np.linalg.solve(effect.T @ effect + caution, effect.T @ nearest.aside[close])
        warp += step[:3] + 1j * step[3:]
    return warp
