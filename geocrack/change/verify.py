"""A second look, in the imagery, at each stretch that seems to have changed.

A detector can miss a crack that its image shows, and a dusty crack reads finer than it is. So the
line along the stretch is measured in both epochs' imagery, in the same way.
"""

from dataclasses import dataclass, replace

import numpy as np

from geocrack.change.epoch import EpochImagery, SampledEpoch
from geocrack.change.matching import DETECTABLE_FACTOR, TIP_SLACK_PX, Match, State
from geocrack.change.samples import SAMPLE_PX, Stretches
from geocrack.change.visibility import ABSENT_SHARE, ACROSS, LineContrast
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Points, as_xy

_ALONG = np.array([-1, 0, 1]) / 3
"""Where along a sample its profiles are read, in lengths of the sample."""
_SHOWN_SHARE = 0.55
"""The other image shows a line if it has more than this share of the line's own contrast."""
_SHORTEST_IN_SLACKS = 3
"""The imagery proves no shorter change, since a short groove comes and goes with the sun."""
_COARSEST_RATIO = 1.5
"""An epoch that is this many times coarser may show nothing of a crack that is there."""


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

    def own_profiles(self, sample: Ints, unit_m: Floats, across: Floats) -> Floats:
        """Return profiles across some samples, from their own imagery at full size."""
        steps = 1j * self.own.samples.headings[sample] * unit_m
        return self.imagery[0].profiles(self._along(self.here, sample), steps, across, True)

    def contrast(self, sample: Ints, runs: Runs) -> LineContrast:
        """Measure the lines through some runs of samples in both epochs' imagery."""
        own = self.own
        half_width_m = runs.mean(own.width_px[sample]) * own.pixel_m / 2
        # In reduced imagery a crack is finer than a pixel, so a step is less than one.
        finest_m = max(own.pixel_m, *(0.6 * imagery.pixel_m for imagery in self.imagery))
        steps = 1j * own.samples.headings[sample] * np.maximum(finest_m, half_width_m)[runs.owner]
        ours, theirs = (
            imagery.profiles(self._along(places, sample), steps, ACROSS, False)
            for imagery, places in zip(self.imagery, (self.here, self.there), strict=True)
        )
        return LineContrast.of(ours, theirs, runs)

    def _along(self, places: Points, sample: Ints) -> Points:
        chords = self.own.samples.chords[sample, None]
        return (places[sample, None] + chords * _ALONG) * self.own.pixel_m


def check_in_imagery(overlay: Overlay, match: Match) -> Match:
    """Return `match`, with the unmatched stretches decided by the imagery where that is clear."""
    own = overlay.own
    stretches = Stretches(own.crack, match.state)
    is_unmatched = np.isin(stretches.value, (State.CHANGED, State.UNCERTAIN))
    asked = np.flatnonzero(is_unmatched & (stretches.length_px > TIP_SLACK_PX))
    if not (overlay.imagery and len(asked)):
        return match
    sample, whole = stretches.gather(asked)
    contrast = overlay.contrast(sample, whole)

    # A detector that missed a short crack may find it once it has grown, so a stretch is judged
    # in parts: what the other image shows of it, and what lies on either side.
    is_shown = contrast.part_shown(whole)
    is_mistakable = _is_beside_matched(overlay, sample, match.state == State.MATCHED)
    is_shown &= (whole.mean(is_mistakable, is_shown) < 0.5)[whole.owner]
    parts = Stretches(whole.owner, is_shown)

    smallest_mm = match.other_smallest_mm[sample]
    could_show = own.width_mm[sample] + own.error_mm[sample] >= DETECTABLE_FACTOR * smallest_mm
    could_show &= smallest_mm <= _COARSEST_RATIO * own.epoch.smallest_width_mm.max()
    is_absent = (contrast.share(parts) < ABSENT_SHARE) & (parts.mean(could_show) > 0.5)
    shortest_px = _SHORTEST_IN_SLACKS * (TIP_SLACK_PX + parts.mean(own.width_px[sample]))
    is_changed = parts.spread(is_absent & (parts.length_px > shortest_px)) & ~is_shown
    is_there = (whole.sum(is_shown) > 0) | (contrast.share(whole) > _SHOWN_SHARE)

    state = match.state.copy()
    cases = [is_changed, is_there[whole.owner]]
    state[sample] = np.select(cases, [State.CHANGED, State.UNCERTAIN], state[sample])
    is_in_other_image = np.zeros(len(state), bool)
    is_in_other_image[sample] = is_shown
    return replace(match, state=state, is_in_other_image=is_in_other_image)


def _is_beside_matched(overlay: Overlay, sample: Ints, is_matched: Flags) -> Flags:
    """Return whether another crack, which both epochs have, could pass for each in an image."""
    own = overlay.own
    reach_px = 1.5 * max(imagery.pixel_m for imagery in overlay.imagery) / own.pixel_m + SAMPLE_PX
    points = as_xy(own.samples.points[sample])
    _, near = own.samples.tree.query(points, 8, distance_upper_bound=reach_px)
    crack = np.append(np.where(is_matched, own.crack, -1), -1)[near]
    return ((crack >= 0) & (crack != own.crack[sample, None])).any(axis=1)
