"""A second look, in the imagery, at each stretch that only one epoch has a line for.

A detector can miss a crack that its image shows, and a dusty crack reads finer than it is. So the
line along the stretch is measured in both epochs' imagery, in the same way. The stretch has
changed if the other image is clear there and lacks it, and has not if that image shows it too.
"""

from dataclasses import dataclass, replace

import numpy as np

from geocrack.change.epoch import EpochImagery, SampledEpoch
from geocrack.change.matching import DETECTABLE_FACTOR, TIP_SLACK_PX, Match, State
from geocrack.change.samples import SAMPLE_PX, Stretches, split_evenly
from geocrack.change.visibility import ABSENT_SHARE, ACROSS, LineContrast
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Points, as_xy

_ALONG = np.array([-1, 0, 1]) / 3
"""Where along a sample its profiles are read, in lengths of the sample."""
_SHOWN_SHARE = 0.45
"""The other image may show a line if it has more than this share of the line's own contrast."""
_ALIKE_CORRELATION = 0.5
"""Planted cracks give up to 0.3, and cracks in neighbouring drone photos from 0.6."""
_CHANCE_CORRELATION = 1.3
"""Over the root of the number of samples, the correlation that chance seldom passes."""
_SHORTEST_IN_SLACKS = 3
"""The imagery proves no shorter change, since a short groove comes and goes with the sun."""
COARSEST_RATIO = 1.5
"""An epoch that is this many times coarser may show nothing of a crack that is there."""
_CONTROLS = 24


@dataclass(frozen=True)
class Overlay:
    """One epoch laid over the other: where its samples lie in each one's frame, in pixels."""

    own: SampledEpoch
    other: SampledEpoch
    here: Points
    there: Points

    @property
    def imagery(self) -> list[EpochImagery]:
        """The own and the other epoch's imagery, or neither if one has none."""
        ours, theirs = self.own.epoch.imagery, self.other.epoch.imagery
        return [ours, theirs] if ours and theirs else []

    def profiles(
        self, side: int, sample: Ints, unit_m: Floats, across: Floats, full_size: bool = True
    ) -> Floats:
        """Return profiles across some samples, from their own imagery (0) or the other's (1)."""
        samples = self.own.samples
        places = [self.here, self.there][side][sample, None] + samples.chords[sample, None] * _ALONG
        steps = 1j * samples.headings[sample] * unit_m
        return self.imagery[side].profiles(places * self.own.pixel_m, steps, across, full_size)

    def contrast(self, sample: Ints, runs: Runs) -> LineContrast:
        """Measure the lines through some runs of samples in both epochs' imagery.

        A run is read at full size if both have it so, and otherwise reduced in both.
        """
        own = self.own
        unit_m = (np.maximum(runs.mean(own.width_px[sample]) / 2, 1) * own.pixel_m)[runs.owner]
        both = np.array([self.profiles(side, sample, unit_m, ACROSS) for side in (0, 1)])
        is_reduced = (runs.mean(np.isnan(both).any(axis=(0, 2))) > 0.2)[runs.owner]
        # In reduced imagery a crack is finer than a pixel, so a step is less than one.
        unit_m = np.maximum(unit_m, 0.6 * max(each.pixel_m for each in self.imagery))[is_reduced]
        for side in (0, 1):
            both[side, is_reduced] = self.profiles(side, sample[is_reduced], unit_m, ACROSS, False)
        return LineContrast.of(both, runs)


def check_in_imagery(overlay: Overlay, match: Match) -> Match:
    """Return `match`, with the unmatched stretches decided by the imagery where that is clear."""
    if not (overlay.imagery and match.is_unmatched.any()):
        return match
    own = overlay.own
    stretches = Stretches(own.crack, match.state)
    sample, whole = stretches.gather(np.flatnonzero(match.is_unmatched[stretches.first]))
    contrast = overlay.contrast(sample, whole)

    # A detector that missed a short crack may find it once it has grown, so a stretch is judged
    # in parts: what the other image shows of it, and what lies on either side.
    is_shown = contrast.part_shown(whole)
    is_mistakable = _is_beside_matched(overlay, sample, match.state == State.MATCHED)
    is_shown &= (whole.mean(is_mistakable, is_shown) < 0.5)[whole.owner]
    parts = Stretches(whole.owner, is_shown)
    share = contrast.share(parts)
    is_obscured = contrast.is_obscured(parts, _usual_grain(overlay, match))

    smallest_mm = match.other_smallest_mm[sample]
    could_show = own.width_mm[sample] + own.error_mm[sample] >= DETECTABLE_FACTOR * smallest_mm
    could_show &= smallest_mm <= COARSEST_RATIO * match.own_smallest_mm[sample]
    is_absent = (share < ABSENT_SHARE) & (parts.mean(could_show) > 0.5) & ~is_obscured
    shortest_px = _SHORTEST_IN_SLACKS * (TIP_SLACK_PX + parts.mean(own.width_px[sample]))
    is_changed = is_absent & (parts.length_px > shortest_px) & ~parts.value
    likeness = contrast.likeness(parts)
    looks_alike = likeness > np.maximum(_ALIKE_CORRELATION, _CHANCE_CORRELATION / parts.sizes**0.5)
    is_alike = parts.value | (looks_alike & (parts.mean(is_mistakable) < 0.5))
    is_alike |= (parts.length_px <= TIP_SLACK_PX) & (parts.neighbours(is_alike) > 0)
    is_doubted = (
        looks_alike | (share > _SHOWN_SHARE) | is_obscured | (parts.neighbours(parts.value) > 0)
    )

    # What one reviewer rejected is no change, unless the other one has accepted it.
    is_rejected = overlay.imagery[1].is_rejected(overlay.there[sample] * own.pixel_m)
    is_doubted |= parts.mean(is_rejected & ~own.field("accepted")[sample]) > 0.5

    state = match.state.copy()
    cases = [parts.spread(case) for case in (is_changed, is_alike, is_doubted)]
    states = [State.CHANGED, State.IN_BOTH_IMAGES, State.UNCERTAIN]
    state[sample] = np.select(cases, states, state[sample])
    return replace(match, state=state)


def _usual_grain(overlay: Overlay, match: Match) -> Floats:
    """Return each image's grain beside the cracks that both epochs found, or zeros."""
    sample, pieces = split_evenly(overlay.own.crack, match.has_partner, usual=12, fewest=6)
    if not len(sample):
        return np.zeros(2)
    item, pieces = pieces.gather(np.arange(0, len(pieces), len(pieces) // _CONTROLS + 1))
    return np.median(overlay.contrast(sample[item], pieces).grains(pieces), axis=1)


def _is_beside_matched(overlay: Overlay, sample: Ints, is_matched: Flags) -> Flags:
    """Return whether another crack, which both epochs have, could pass for each in an image."""
    own = overlay.own
    reach_px = 1.5 * max(imagery.pixel_m for imagery in overlay.imagery) / own.pixel_m + SAMPLE_PX
    points = as_xy(own.samples.points[sample])
    _, near = own.samples.tree.query(points, 8, distance_upper_bound=reach_px)
    crack = np.append(np.where(is_matched, own.crack, -1), -1)[near]
    return ((crack >= 0) & (crack != own.crack[sample, None])).any(axis=1)
