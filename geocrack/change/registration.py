"""Finding the displacement between two epochs from their cracks alone.

Some of the old samples serve as control points. Each votes for the shifts that would put it on a
new crack of the same heading, first over the whole ground, and then in ever smaller windows where
cracks are still unexplained. A control point is locked once it and its neighbours lie closely on a
new crack, which chance seldom gives even in alligator cracking. The locked points bend a
`DisplacementField`, which carries their displacement to the other cracks.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geocrack.change.displacement import MAX_STRAIN, DisplacementField, grid_cell
from geocrack.change.samples import SAMPLE_PX, Nearest, Samples, Stretches, agreement, close_gaps
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.geo.polylines import Points, as_xy, tree_of

SAMPLES_PER_CONTROL = 3

_PARALLEL_DEG = 30
_FEWEST_LOCKED = 5
"""Control points lock only in runs of this many, or as a whole crack."""
_FEWEST_DISTINCTIVE = 16
_WINDOWS_PX = 384 * 2.0 ** np.array([8, 6, 4, 3, 2, 1, 0])
_MOST_FRUITLESS_WINDOWS = 100
"""After this many windows of one size with no certain fit, the epochs may be unrelated."""
_CORRIDOR_CONTROLS = 10_000
"""A long strip with more control points has enough in each part, and no one shift fits it all."""
_MOST_VOTERS = 160
_MOST_PAIRS = 400_000
_RIVAL_SHARE = 0.6
"""A shift is unique if no distant one gets more than this share of its votes."""
_STILL_PX = 1
"""A locked point that moves less than this keeps its partner, which saves a search."""


class _Proposal(NamedTuple):
    """Displacements for the control points of one window, and the locks that they give."""

    controls: Ints
    displacements: Points
    is_unique: bool
    locked: Flags
    nearest: Nearest


class Registration:
    """The displacement from `old` to `new`, sought up to `reach_px`. All sizes are in pixels.

    `width_px` is the width of each old sample: a wide crack's centre line is placed less exactly.
    """

    def __init__(self, old: Samples, new: Samples, width_px: Floats, reach_px: float) -> None:
        from_middle = old.cracks.rank - (old.cracks.sizes[old.cracks.owner] - 1) // 2
        self._controls = np.flatnonzero(from_middle % SAMPLES_PER_CONTROL == 0)
        self._old = old
        self._new = new
        self._reach_px = reach_px
        self._points = old.points[self._controls]
        self._headings = old.headings[self._controls]
        self._crack = old.cracks.owner[self._controls]
        self._tolerance_px = 1.5 + 0.15 * np.nan_to_num(width_px[self._controls])
        count = len(self._controls)
        self._displacements = np.zeros(count, complex)
        self._locked = np.zeros(count, bool)
        self._nearest = Nearest(np.zeros(count, int), *np.zeros((3, count)))
        self.is_certain = False
        """Whether some distinctive stretch of crack fits in one place only."""
        self.field = DisplacementField(self._points if count else np.zeros(1, complex))
        if count and len(new):
            self._register()
        self.anchors = self._points[self._locked]
        """Where the locked control points lie in the old epoch."""
        self.anchor_displacements = self._displacements[self._locked]
        self.anchor_headings = self._headings[self._locked]

    def old_in_new_frame(self) -> Points:
        """Return where the old samples lie in the new epoch."""
        if not len(self._old):
            return self._old.points
        runs = Stretches(self._crack, self._crack)
        crack = self._old.cracks.owner
        first, last = self._controls[runs.first][crack], self._controls[runs.last][crack]
        index = np.clip(np.arange(len(self._old)), first, last)
        return self._old.points + np.interp(index, self._controls, self._displacements)

    def new_in_old_frame(self) -> Points:
        """Return where the new samples lie in the old epoch, by the nearest anchor."""
        points = self._new.points
        if not len(self.anchors):
            return points
        is_asked = self._new.cracks.rank % 16 == 0  # the samples between move alike
        _, anchor = tree_of(self.anchors + self.anchor_displacements).query(as_xy(points[is_asked]))
        return points - self.anchor_displacements[anchor][np.cumsum(is_asked) - 1]

    def _register(self) -> None:
        extent_px = max(np.ptp(self._points.real), np.ptp(self._points.imag)) + 1
        if len(self._points) <= _CORRIDOR_CONTROLS or extent_px <= 2 * _WINDOWS_PX[1]:
            self._search(extent_px)
        for window_px in _WINDOWS_PX[extent_px > _WINDOWS_PX]:
            self._search(window_px)
        if 0 < self._locked.mean() < 0.95:
            self._locked, self._nearest = self._lock(slice(None), self._displacements, slack=2)
            self._refit()

    def _search(self, window_px: float) -> None:
        """Look for a better displacement in each window that has many loose control points."""
        window = grid_cell(self._points, window_px)
        sizes = np.bincount(window)
        members = np.split(np.argsort(window, kind="stable"), np.cumsum(sizes))
        loose = np.bincount(window, ~self._locked)
        anchors = np.flatnonzero(self._locked)
        anchor_tree = tree_of(self._points[anchors])
        gain = np.maximum(_FEWEST_LOCKED - 1, 0.08 * sizes) if len(anchors) else np.ones(len(sizes))
        is_free = np.ones(len(self._new) + 2, bool)
        for step in range(SAMPLES_PER_CONTROL):
            is_free[self._nearest.sample[anchors] + step] = False

        accepted = []
        candidates = np.flatnonzero(loose >= gain)
        for tried, index in enumerate(candidates[np.argsort(-loose[candidates], kind="stable")]):
            if tried >= _MOST_FRUITLESS_WINDOWS and not self.is_certain:
                break
            found = self._propose(members[index], window_px, is_free[1:-1], gain[index])
            if found is None:
                continue
            if found.is_unique and _is_distinctive(self._headings[found.controls[found.locked]]):
                self.is_certain = True
            elif len(anchors) and not self._is_plausible(found, anchors, anchor_tree):
                continue
            accepted.append(found)

        for found in accepted:
            self._displacements[found.controls] = found.displacements
            self._locked[found.controls] = found.locked
            for column, values in zip(self._nearest, found.nearest, strict=True):
                column[found.controls] = values
        if accepted:
            self._refit()

    def _propose(
        self, controls: Ints, window_px: float, is_free: Flags, gain: float
    ) -> _Proposal | None:
        """Return the best displacements for a window, if they lock `gain` more of its points."""
        voters = controls[:: len(controls) // _MOST_VOTERS + 1]
        places = self._points[voters] + self._displacements[voters]
        middle = places.mean()
        if window_px < 4 * self._reach_px + 2048:  # in a small window, counting is quicker
            radius = np.abs(places - middle).max() + self._reach_px
            around = self._new.tree.query_ball_point([middle.real, middle.imag], radius)
            if is_free[around].sum() <= (gain - 1) * SAMPLES_PER_CONTROL:
                return None
        bin_px = float(np.clip(window_px / 400, 4, 8))
        vote = _vote(places, self._headings[voters], self._new, self._reach_px, bin_px)
        if vote is None:
            return None
        shift, is_unique = vote
        warp = _fit_warp(places + shift, self._headings[voters], middle + shift, self._new, bin_px)
        from_middle = self._points[controls] + self._displacements[controls] - middle
        displacements = self._displacements[controls] + shift + _affine_terms(from_middle) @ warp
        locked, nearest = self._lock(controls, displacements)
        if locked.sum() < self._locked[controls].sum() + gain:
            return None
        return _Proposal(controls, displacements, is_unique, locked, nearest)

    def _is_plausible(self, proposal: _Proposal, anchors: Ints, tree: KDTree) -> bool:
        """Return whether a proposal fits much of its window, and the anchors around allow it."""
        middle = np.flatnonzero(proposal.locked)[proposal.locked.sum() // 2]
        ranks = [*range(1, min(len(anchors), 40) + 1)]
        [apart_px], [near] = tree.query(as_xy(self._points[proposal.controls[[middle]]]), ranks)
        jump = self._displacements[anchors[near]] - proposal.displacements[middle]
        across_px = np.abs((jump.conj() * self._headings[anchors[near]]).imag)
        return proposal.locked.mean() >= 0.3 and (across_px <= 4 + MAX_STRAIN * apart_px).all()

    def _refit(self) -> None:
        """Fit the field to the locked points, and lock those that it brings near, until few are."""
        for _ in range(8):
            locked_before = self._locked.sum()
            nearest = self._nearest
            used = np.flatnonzero(self._locked & (nearest.gap_px < 2 * self._tolerance_px))
            normals = 1j * self._new.headings[nearest.sample[used]]
            observed = self._displacements[used] + normals * nearest.across_px[used]
            fitted = self.field.fit(used, observed, normals)
            is_still = self._locked & (np.abs(fitted - self._displacements) < _STILL_PX)
            known = np.where(is_still, nearest.sample, -1)
            self._displacements = fitted
            self._locked, self._nearest = self._lock(slice(None), fitted, known=known)
            if self._locked.sum() - locked_before <= 0.04 * len(self._locked):
                break

    def _lock(
        self, controls: Ints | slice, moves: Points, slack: float = 1, known: Ints | None = None
    ) -> tuple[Flags, Nearest]:
        """Return which of some control points lock after the given moves, and their partners."""
        tolerance_px = self._tolerance_px[controls] * slack
        crack = self._crack[controls]
        places = self._points[controls] + moves
        nearest = self._new.nearest(places, self._headings[controls], tolerance_px.max(), known)
        is_close = nearest.is_close(tolerance_px, _PARALLEL_DEG)
        runs = Stretches(crack, close_gaps(crack, is_close, 1))
        on_crack = np.maximum(self._old.cracks.sizes[runs.crack] // SAMPLES_PER_CONTROL, 1)
        is_long = runs.sum(is_close) >= np.minimum(_FEWEST_LOCKED, on_crack)
        return runs.spread(runs.value & is_long), nearest


def _vote(
    places: Points, headings: Points, new: Samples, reach_px: float, bin_px: float
) -> tuple[complex, bool] | None:
    """Return the shift that puts most places on a new crack, and whether it is unique."""
    crowd = new.tree.query_ball_point(as_xy(places[::16]), reach_px, return_length=True).mean()
    step = int(crowd * len(places) // _MOST_PAIRS) + 1
    places, headings = places[::step], headings[::step]
    near = new.tree.query_ball_point(as_xy(places), reach_px, return_sorted=False)
    voter = np.repeat(np.arange(len(places)), [len(each) for each in near])
    partner = np.fromiter(chain.from_iterable(near), int, len(voter))
    cosines = agreement(headings[voter], new.headings[partner])
    is_parallel = cosines >= np.cos(np.radians(_PARALLEL_DEG))
    voter, partner = voter[is_parallel], partner[is_parallel]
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
    votes = np.diff(firsts, append=len(corners))
    x, y = np.divmod(corners[firsts], side)
    shifts = (x - half + 1j * (y - half)) * bin_px
    best = np.argmax(votes - np.abs(shifts) / reach_px)  # a tie goes to the smaller shift
    rivals = votes[np.abs(shifts - shifts[best]) > 7 * SAMPLE_PX]
    return shifts[best], rivals.max(initial=0) <= _RIVAL_SHARE * votes[best]


def _is_distinctive(headings: Points) -> bool:
    """Return whether points are too many, and on too many bends or cracks, to agree by chance."""
    variety = len(headings) - abs(np.square(headings).sum())
    return len(headings) >= _FEWEST_DISTINCTIVE and variety > 0.5


def _affine_terms(points: Points) -> Floats:
    return np.column_stack([np.ones(len(points)), points.real, points.imag])


def _fit_warp(
    places: Points, headings: Points, middle: complex, new: Samples, bin_px: float
) -> Points:
    """Return the small affine warp, about `middle`, that lays places on the nearest cracks."""
    terms = _affine_terms(places - middle)
    prior = np.diag(np.tile([1 / 10**2, 1 / 0.01**2, 1 / 0.01**2], 2))  # 10 px, and 1% of strain
    warp = np.zeros(3, complex)
    for reach_px in (1.5 * bin_px, 1.5 * bin_px, bin_px, 4, 3, 2):
        nearest = new.nearest(places + terms @ warp, headings, reach_px)
        is_close = nearest.is_close(reach_px, _PARALLEL_DEG)
        normals = 1j * new.headings[nearest.sample[is_close], None]
        design = np.hstack([terms[is_close] * normals.real, terms[is_close] * normals.imag])
        step = np.linalg.solve(design.T @ design + prior, design.T @ nearest.across_px[is_close])
        warp += step[:3] + 1j * step[3:]
    return warp
