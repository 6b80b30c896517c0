"""How much of a line that one image shows is in the other, and along which part of it."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geocrack.change.epoch import WHITE
from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import Runs, best_of_each

ACROSS = np.arange(-10, 11) / 2
"""Where a profile is read, in pixels of the coarser image or in half widths of the crack."""
ABSENT_SHARE = 0.25
"""The other image lacks a line if it has under this share of the line's own contrast."""

_FAINTEST = 0.02
"""The least contrast, as a share of the surface's brightness, that tells anything."""
_FEWEST_SAMPLES = 5
_LEAST_SIGNIFICANCE = 4.5
"""In standard errors. It is high because the best of all the parts of a line is tested."""
_CLUTTER_RATIO = 2
"""Their image is cluttered if its tone varies along the line this many times as much as ours."""
_SMOOTH_RATIO = 0.4
_JPEG_GRAIN = 0.002
"""Grain that the ringing of JPEG can give to a blank surface."""
_SOFTEST = 0.45
"""The least of a line's contrast that a softer image, or a flatter tone curve, keeps."""
_LINE_STEPS = 11
_TREND = np.vander(np.arange(_LINE_STEPS), 2)
_DETREND = (np.eye(_LINE_STEPS) - _TREND @ np.linalg.pinv(_TREND)).astype(np.float32)


class LineContrast(NamedTuple):
    """How far a narrow band's tone differs from the ground on each side, in two images.

    The arrays are (samples, places across, 2 sides). A crack may be dark here and pale with dust
    there, so each sample takes the sign that its neighbours have in its own image, and counts for
    less where they show little.
    """

    ours: Floats
    theirs: Floats
    weight: Floats
    is_known: Flags
    profiles: Floats
    """(2 images, samples, `ACROSS`), with zeros where either is not known."""

    @classmethod
    def of(cls, profiles: Floats, runs: Runs) -> "LineContrast":
        """Measure both images' profiles at `ACROSS`, which are NaN where there is no imagery."""
        is_known = np.isfinite(profiles.sum(axis=(0, 2)))
        profiles = np.where(is_known[:, None], profiles, 0)
        bands = sliding_window_view(profiles, 5, axis=2).mean(axis=3)
        sides = np.stack([bands[..., :-10], bands[..., 10:]], axis=3)
        contrasts = sides - bands[..., 5:-5, None]

        line = contrasts[0].mean(axis=2)
        item = np.arange(len(line))
        neighbours = (runs.shifted(step) for step in (-2, -1, 1, 2))
        around = np.sum([line[each] * (each != item)[:, None] for each in neighbours], axis=0)
        place = np.add.reduceat(line * around, runs.first).argmax(axis=1)
        tone = around[item, place[runs.owner]]
        weight = np.clip(tone / (runs.mean(np.abs(tone))[runs.owner] + 1e-9), -1, 1) * is_known
        ours, theirs = contrasts * weight[:, None, None]
        return cls(ours, theirs, np.abs(weight), is_known, profiles)

    def share(self, runs: Runs) -> Floats:
        """Return each run's contrast in their image over that in ours, or NaN if ours has none.

        Blur fades the grain of the surface as it does a crack, so the grain corrects for it.
        """
        own, shown = _line_sum(self.ours, runs), _line_sum(self.theirs, runs)
        tells = (runs.mean(self.is_known) > 0.5) & (own > _FAINTEST * runs.sum(self.weight))
        sharpness = np.clip(self.grain_ratio(runs), _SOFTEST, 1)
        return np.where(tells, shown / sharpness / np.maximum(own, 1e-9), np.nan)

    def likeness(self, runs: Runs) -> Floats:
        """Return how well the two images correlate on each run's line, at the best place across.

        It tells of a crack too faint or too ragged to have a steady contrast.
        """
        windows = sliding_window_view(self.profiles, _LINE_STEPS, axis=2)
        ours, theirs = windows[:, :, 2:-2] @ _DETREND
        ours = ours[:, [ours.shape[1] // 2]]
        product, our_power, their_power = (
            np.add.reduceat(each.sum(axis=2), runs.first)
            for each in (ours * theirs, ours**2, theirs**2)
        )
        return (product / np.sqrt(our_power * their_power + 1e-18)).max(axis=1)

    def grains(self, runs: Runs) -> Floats:
        """Return (2 images, runs): how much fine detail the ground beside each run has."""
        return np.nan_to_num(
            [runs.mean(each, self.is_known) for each in grain(self.profiles, ACROSS)]
        )

    def grain_ratio(self, runs: Runs) -> Floats:
        """Return each run's grain in their image over that in ours."""
        ours, theirs = self.grains(runs)
        return theirs / (ours + 1e-9)

    def is_obscured(self, runs: Runs, usual_grain: Floats) -> Flags:
        """Return whether something could hide each run's line in their image.

        Leaves and dappled shade make the ground far more uneven than in ours. A vehicle, a smear
        or glare makes it far smoother than `usual_grain`, which is for each image.
        """
        weight = self.weight * self.is_known[runs.shifted(-2)]
        tones = self.profiles.mean(axis=2)
        ours, theirs = (runs.sum(np.abs(tone - tone[runs.shifted(-2)]) * weight) for tone in tones)
        is_cluttered = (theirs > _CLUTTER_RATIO * ours) & (theirs > _line_sum(self.ours, runs) / 2)
        our_grain, their_grain = self.grains(runs)
        expected = usual_grain[1] * np.minimum(our_grain / (usual_grain[0] + 1e-9), 1)
        is_smooth = their_grain + _JPEG_GRAIN < _SMOOTH_RATIO * expected
        is_white = runs.mean(np.median(self.profiles[1], axis=1) > WHITE) > 0.5
        return is_cluttered | ((is_smooth | is_white) & (runs.mean(self.is_known) > 0.5))

    def part_shown(self, runs: Runs) -> Flags:
        """Return the samples of each run's one stretch in which their line is plain, if any.

        That is the stretch over which their contrast most exceeds `ABSENT_SHARE` of ours.
        """
        item = np.arange(len(self.is_known))
        ours, theirs = self.ours.mean(axis=2), self.theirs.mean(axis=2)
        own = ours[item, np.add.reduceat(ours, runs.first).argmax(axis=1)[runs.owner]]
        gain = theirs - ABSENT_SHARE * own[:, None]
        # Each run begins below all the sums before it, so that one running minimum serves all.
        drops = np.cumsum(np.add.reduceat(np.abs(gain), runs.first).max(axis=1))
        drops = np.r_[0, drops[:-1]] + runs.last
        sums = np.cumsum(gain, axis=0, dtype=float) - drops[runs.owner, None]
        lowest = np.minimum.accumulate(sums - gain, axis=0)
        last = best_of_each(runs.owner, -(sums - lowest).max(axis=1))
        place = (sums - lowest)[last].argmax(axis=1)[runs.owner]
        floor = lowest[item, place]
        is_inside = (item <= last[runs.owner]) & (floor == floor[last][runs.owner])

        line = theirs[item, place]
        steps = np.square(line - line[runs.shifted(-2)])  # nearer samples share pixels
        noise = np.sqrt(runs.sum(steps) / (2 * np.maximum(runs.sizes - 2, 1)))
        count = runs.sum(is_inside)
        sides = np.add.reduceat(self.theirs[item, place] * is_inside[:, None], runs.first)
        total = sides.mean(axis=1)
        is_plain = (count >= _FEWEST_SAMPLES) & (total > _LEAST_SIGNIFICANCE * noise * count**0.5)
        is_plain &= sides.min(axis=1) > total / 2  # or it is an edge
        return is_inside & is_plain[runs.owner]


def grain(profiles: Floats, across: Floats) -> Floats:
    """Return the fine detail in the outer parts of profiles, which the crack does not reach."""
    is_outer = np.abs(across[1:] + across[:-1]) / 2 > 0.6 * across.max()
    return np.abs(np.diff(profiles)[..., is_outer]).mean(axis=-1)


def _line_sum(contrasts: Floats, runs: Runs) -> Floats:
    """Sum each run's contrast at its best place, on its weaker side, since an edge has one."""
    return np.add.reduceat(contrasts, runs.first).min(axis=2).max(axis=1)
