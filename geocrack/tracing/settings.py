"""The choices that decide what counts as one crack."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from geocrack.core.pixels import Floats

USUAL_LENGTH_PX = 50
"""The length at which the calibration of confidence makes no allowance for length."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Cleaning:
    """The thresholds that turn a skeleton into cracks, for both `trace_tile` and `assemble`."""

    low_ratio: float = 0.5
    """A crack that reaches the threshold somewhere is followed down to this share of it."""
    shortest_px: float = 16
    """Connected cracks that are shorter than this in all are dropped."""
    spur_px: float = 6
    """A branch must stand out of its parent by half the parent's width and this much more.

    A branch that is mostly under the threshold needs three times as much.
    """
    tail_share: float = 0.25
    """An end under the threshold is kept while the image shows this share of the crack."""
    tail_px: float = 24
    """How far a band may run on past a blunt tip. Further back, a faint end is a hairline."""
    loop_px: float = 3
    """A loop's radius must pass about half its band's width by this much."""
    gap_px: float = 7
    """Gaps up to this long are bridged on direction alone."""
    seen_gap_px: float = 24
    """Gaps up to this long are bridged where the image shows the crack going on."""
    gap_turn_deg: float = 40
    """The most that a bridge may turn from the end that it leaves."""
    junction_turn_deg: float = 60
    """The most that a crack may turn as it runs through a junction of four or more branches."""
    smoothing_px: float = 2.0
    """The standard deviation of the smoothing along a thin line. Wide lines get more."""
    tolerance_px: float = 0.15
    """How far a stored line may lie from the smoothed one."""
    calibration: Sequence[float] | None = None
    """A model's (a, b, c): a line is real at log odds of a + b logit(p) + c ln(length / 50 px)."""
    doubt_ratio: float = 0.6
    """With a calibration, dead ends whose confidence is under this share of the threshold go."""
    alone_odds: float = 2
    """With a calibration, connected cracks together need this many times the threshold's odds.

    A faint branch of a real crack is more often real than a faint line on its own.
    """
    most_hidden: float = 0.5
    """Cracks go if more of the ground within 48 px is hidden. At a road's edge, half is."""

    def confidence(self, probability: Floats, length_px: Floats) -> Floats:
        """Return the chance that each line is a real crack, from its mean probability and length.

        Without a calibration, that is the mean probability itself.
        """
        if self.calibration is None:
            return probability
        base, by_probability, by_length = self.calibration
        size = np.log(np.maximum(length_px, 1) / USUAL_LENGTH_PX)
        return expit(
            base + by_probability * logit(probability.clip(0.02, 0.995)) + by_length * size
        )

    def low_level(self, threshold: float) -> int:
        """Return the lowest byte of the probability map that is traced."""
        return max(round(255 * threshold * self.low_ratio), 1)


CLEANING = Cleaning()
