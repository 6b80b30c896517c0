"""Where a crack that is gone and one that is new may be a single crack, badly aligned."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from geocrack.change.displacement import MAX_STRAIN, grid_cell
from geocrack.change.epoch import SampledEpoch
from geocrack.change.matching import TIP_SLACK_PX, Match, State
from geocrack.change.registration import Registration
from geocrack.change.samples import SAMPLE_PX, Stretches
from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import largest
from geocrack.geo.polylines import as_xy, tree_of

_CROWD_CELL_PX = 1024
_FEWEST_IN_CROWD = 4
_MOST_OF_STRETCH = 0.6
_ANCHORS_AROUND_TIP = 64


class _StateRuns(Stretches):
    """One epoch's stretches of one state."""

    def __init__(self, epoch: SampledEpoch, match: Match) -> None:
        super().__init__(epoch.crack, match.state)
        self.epoch = epoch
        self.match = match
        self.points = epoch.samples.points
        self.is_changed = self.value == State.CHANGED
        self.is_unmatched = self.is_changed | (self.value == State.UNCERTAIN)
        self.is_changed_tip = self.is_changed & (self.neighbours(self.value == State.MATCHED) == 1)


def doubt_misregistered(
    epochs: list[SampledEpoch], matches: list[Match], registration: Registration, reach_px: float
) -> list[Match]:
    """Return both epochs' matches, with the changes that misalignment could explain uncertain."""
    if not all(len(epoch.samples) for epoch in epochs):
        return matches
    both = [_StateRuns(epoch, match) for epoch, match in zip(epochs, matches, strict=True)]
    has_slid = [_has_slid(own, other, reach_px) for own, other in (both, both[::-1])]
    slide_px = max(both[side].length_px[has_slid[side]].max(initial=0) for side in (0, 1))
    is_crowded = _is_in_confused_cell(both)
    doubted = []
    for side, (own, other) in enumerate([both, both[::-1]]):
        is_doubted = has_slid[side] | is_crowded[side]
        is_doubted |= _is_beside_unmatched(own, other, registration, reach_px)
        is_doubted |= _has_twin(own, other, reach_px)
        is_doubted |= _is_unpinned_tip(own, registration, slide_px)
        state = np.where(own.spread(own.is_changed & is_doubted), State.UNCERTAIN, own.match.state)
        doubted.append(replace(own.match, state=state))
    return doubted


def _is_beside_unmatched(
    own: _StateRuns, other: _StateRuns, registration: Registration, reach_px: float
) -> Flags:
    """Return whether an unmatched stretch of like size lies within the displacement's error."""
    is_changed = own.spread(own.is_changed)
    is_unmatched = other.spread(other.is_unmatched)
    is_beside = np.zeros(len(is_changed), bool)
    if is_changed.any() and is_unmatched.any():
        points = own.points[is_changed]
        apart_px, nearest = tree_of(other.points[is_unmatched]).query(as_xy(points))
        anchors = tree_of(registration.anchors + registration.anchor_displacements)
        error_px = np.minimum(MAX_STRAIN * anchors.query(as_xy(points))[0], 4 * reach_px)
        unevenness_px = registration.field.unevenness_px(points)
        error_px += 2 * (own.epoch.tolerance_px[is_changed] + unevenness_px)
        other_size = other.spread(other.sizes)[is_unmatched][nearest]
        is_like_size = 3 * other_size >= own.spread(own.sizes)[is_changed]
        is_beside[is_changed] = (apart_px <= error_px) & is_like_size
    return own.mean(is_beside) > _MOST_OF_STRETCH


def _has_twin(own: _StateRuns, other: _StateRuns, reach_px: float) -> Flags:
    """Return whether an unmatched stretch within reach has the same ends, but for a shift."""

    def features(runs: _StateRuns, which: Flags, direction: int) -> Floats:
        start, end = runs.points[runs.first[which]], runs.points[runs.last[which]]
        chord = direction * (end - start) / (2 * SAMPLE_PX)
        return np.hstack([as_xy((start + end) / 2 / reach_px), as_xy(chord)])

    twins = KDTree(np.vstack([features(other, other.is_unmatched, way) for way in (1, -1)]))
    distance, _ = twins.query(features(own, own.is_changed, 1), distance_upper_bound=1.2)
    has_twin = np.zeros(len(own), bool)
    has_twin[own.is_changed] = np.isfinite(distance)
    return has_twin


def _has_slid(own: _StateRuns, other: _StateRuns, reach_px: float) -> Flags:
    """Return whether a crack gains at one tip about what it loses at the other."""
    tips_px = other.is_changed_tip * other.length_px
    by_other_crack_px = np.bincount(other.crack, tips_px, len(other.epoch.samples.cracks))
    paired = own.match.has_partner
    partners_px = by_other_crack_px[other.epoch.crack[own.match.partner[paired]]].astype(float)
    lost_px = largest(own.epoch.crack[paired], partners_px, len(own.epoch.samples.cracks))[
        own.crack
    ]
    is_alike = (lost_px > 0) & (np.abs(own.length_px - lost_px) <= TIP_SLACK_PX)
    return own.is_changed_tip & is_alike & (own.length_px <= reach_px)


def _is_unpinned_tip(own: _StateRuns, registration: Registration, slide_px: float) -> Flags:
    """Return whether a tip is short enough to have slid, with no bend or crossing to pin it."""
    is_unpinned = np.zeros(len(own), bool)
    displacements = registration.anchor_displacements
    if len(displacements):
        range_px = np.hypot(*np.ptp(as_xy(displacements), axis=0))
        is_asked = own.is_changed_tip & (own.length_px <= max(range_px, slide_px))
        start, end = own.points[own.first[is_asked]], own.points[own.last[is_asked]]
        ranks = [*range(1, min(len(displacements), _ANCHORS_AROUND_TIP) + 1)]
        _, near = tree_of(registration.anchors + displacements).query(as_xy(start), ranks)
        sines = (registration.anchor_headings[near] * np.sign(end - start).conj()[:, None]).imag
        is_unpinned[is_asked] = np.square(sines).sum(axis=1) < 0.5
    return is_unpinned


def _is_in_confused_cell(both: list[_StateRuns]) -> list[Flags]:
    """Return which stretches lie where both epochs have several cracks, and few of them agree."""
    all_cells = grid_cell(np.concatenate([runs.points for runs in both]), _CROWD_CELL_PX)
    count = all_cells.max() + 1
    pairs = list(zip(both, np.split(all_cells, [len(both[0].points)]), strict=True))
    is_confused = np.ones(count, bool)
    for runs, cell in pairs:
        is_changed = runs.spread(runs.is_changed)
        crack_in_cell = np.unique(runs.epoch.crack[is_changed] * count + cell[is_changed])
        is_confused &= np.bincount(crack_in_cell % count, minlength=count) >= _FEWEST_IN_CROWD
        paired = np.bincount(cell, runs.match.has_partner, count)
        is_confused &= np.bincount(cell, is_changed, count) > paired
    return [runs.mean(is_confused[cell]) > _MOST_OF_STRETCH for runs, cell in pairs]
