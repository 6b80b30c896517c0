"""For each sample of a crack: did the other epoch find it and, if not, could it have?"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from geocrack.change.epoch import SampledEpoch
from geocrack.change.samples import SAMPLE_PX, Nearest, Stretches, close_gaps
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs

TIP_SLACK_PX = 24
"""From one epoch to the next, a tip may move by this and its crack's width without any change."""
DETECTABLE_FACTOR = 1.25
"""An epoch is sure to find a crack of this many times its smallest width."""

_PARALLEL_DEG = 50
_FLICKER_WEIGHT = 20
"""How fast the evidence needed grows with the share of known cracks that comes and goes."""


class State(IntEnum):
    """What the other epoch says of a sample."""

    MATCHED = 0
    CHANGED = 1
    """It is plainly there in this epoch, and plainly not in the other."""
    UNCERTAIN = 2
    NOT_SURVEYED = 3
    IN_BOTH_IMAGES = 4
    """The other epoch has no line there, but its imagery shows the crack about as plainly."""


@dataclass(frozen=True, kw_only=True)
class Match:
    """How one epoch's samples fare in the other. Each array has a value for each sample."""

    state: Ints
    has_partner: Flags
    partner: Ints
    """The other epoch's sample of the same place on the same crack, where `has_partner`."""
    gap_px: Floats
    own_smallest_mm: Floats
    other_smallest_mm: Floats
    """The narrowest crack that each epoch would have found there."""
    is_detectable: Flags
    """Whether both epochs surveyed it, and it is wide enough for the other to find."""

    @property
    def is_unmatched(self) -> Flags:
        """Whether both epochs surveyed it, and only its own has it."""
        return (self.state == State.CHANGED) | (self.state == State.UNCERTAIN)


def match_samples(
    own: SampledEpoch,
    other: SampledEpoch,
    own_smallest_mm: Floats,
    other_smallest_mm: Floats,
    caution: float,
) -> Match:
    """Match by lines alone. `caution` multiplies the evidence that a change needs.

    The smallest width that each epoch would find at a sample is infinite outside its coverage.
    """
    nearest, is_near, is_followed = _pair(own, other)
    # Coverage is drawn in cells, so a crack may dip out of it.
    runs = Stretches(own.crack, np.isfinite(own_smallest_mm + other_smallest_mm))
    is_surveyed = runs.spread(runs.value | ((runs.sizes <= 3) & (runs.neighbours(runs.value) > 0)))
    is_detectable = is_surveyed & (own.width_mm >= DETECTABLE_FACTOR * other_smallest_mm)
    first_guess = np.where(is_followed, State.MATCHED, State.CHANGED)
    stretches = Stretches(own.crack, np.where(is_surveyed, first_guess, State.NOT_SURVEYED))

    slack_px = TIP_SLACK_PX + stretches.mean(own.width_px)
    is_short = stretches.length_px <= slack_px
    matched_ends = stretches.neighbours(stretches.value == State.MATCHED)
    evidence_px = stretches.sum(_evidence(own, other_smallest_mm) * is_detectable) * SAMPLE_PX
    is_faint = (stretches.value == State.CHANGED) & (evidence_px < stretches.length_px / 2)
    flickering = stretches.sizes * (is_faint & (matched_ends > 0))
    flicker_elsewhere = (flickering.sum() - flickering) / max(is_followed.sum(), 1)
    needed_px = slack_px * np.minimum(1 + _FLICKER_WEIGHT * flicker_elsewhere, 3)
    # A detector loses the middle of a crack more often than two cracks grow together.
    needed_px *= np.maximum(matched_ends, caution)
    cases = [
        stretches.value != State.CHANGED,
        is_short & (matched_ends > 0),
        is_short & (stretches.neighbours(stretches.value == State.NOT_SURVEYED) > 0),
        (evidence_px > needed_px) & (stretches.mean(is_detectable) > 0.5),
    ]
    states: list[Any] = [stretches.value, State.MATCHED, State.NOT_SURVEYED, State.CHANGED]
    return Match(
        state=stretches.spread(np.select(cases, states, State.UNCERTAIN)),
        has_partner=is_near & is_followed,
        partner=nearest.sample,
        gap_px=nearest.gap_px,
        own_smallest_mm=own_smallest_mm,
        other_smallest_mm=other_smallest_mm,
        is_detectable=is_detectable,
    )


def _pair(own: SampledEpoch, other: SampledEpoch) -> tuple[Nearest, Flags, Flags]:
    """Return each sample's nearest, whether that is near, and whether its crack follows along."""
    reach_px = max(own.tolerance_px.max(initial=0), other.tolerance_px.max(initial=0))
    nearest = other.samples.nearest(own.samples.points, own.samples.headings, reach_px)
    tolerance_px = own.tolerance_px
    if len(other.samples):
        tolerance_px = np.maximum(tolerance_px, other.tolerance_px[nearest.sample])
    is_near = nearest.is_close(tolerance_px, _PARALLEL_DEG)

    # A crack that crosses or leaves another is near it for a while, but does not follow it.
    runs = Stretches(own.crack, close_gaps(own.crack, is_near, 2))
    is_loose = (runs.mean(nearest.gap_px / tolerance_px, is_near) > 0.4) & (runs.sizes < 40)
    is_brief = (runs.sizes <= 3) | (is_loose & ~own.field("edited")[runs.first])
    is_crossing = is_brief & (2 * runs.sizes < own.samples.cracks.sizes[runs.crack])
    is_followed = runs.spread(runs.value & ~is_crossing)
    is_followed &= ~_is_passing(own.samples.cracks, nearest, is_near & is_followed)[own.crack]
    return nearest, is_near, is_followed


def _is_passing(cracks: Runs, nearest: Nearest, is_paired: Flags) -> Flags:
    """Return which cracks go their own way, and are paired only where another fits better."""
    crack, partner = cracks.owner[is_paired], nearest.sample[is_paired]
    paired = cracks.sum(is_paired)
    mean_gap_px = np.bincount(crack, nearest.gap_px[is_paired], len(cracks))[crack] / paired[crack]
    best_gap_px = np.full(partner.max(initial=0) + 1, np.inf)
    np.minimum.at(best_gap_px, partner, mean_gap_px)
    beaten = np.bincount(crack, mean_gap_px > best_gap_px[partner], len(cracks))
    return (beaten > 0.6 * paired) & ((cracks.sizes - paired) * SAMPLE_PX > TIP_SLACK_PX)


def _evidence(own: SampledEpoch, other_smallest_mm: Floats) -> Floats:
    """Return, from 0 to 1, how hard each sample would be for the other epoch to miss."""
    width_to_spare = np.nan_to_num((own.width_mm - own.error_mm / 3) / other_smallest_mm) - 1
    confidence = np.interp(np.nan_to_num(own.field("confidence")), (0.5, 0.95), (0.1, 1))
    return np.clip(width_to_spare, 0.15, 1) * confidence
