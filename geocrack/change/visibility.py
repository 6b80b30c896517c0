"""How much of a line that one image shows is in the other, and along which part of it."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import Runs, best_of_each

ACROSS = np.arange(-10, 11) / 2
"""Where a profile is read, in pixels of the coarser image or in half widths of the crack."""
ABSENT_SHARE = 0.25
"""The share of a line's depth under which the other image is taken not to show it."""

_FAINTEST = 0.02
"""The least depth, as a share of the surface's brightness, that tells anything."""
_FEWEST = 5
_EVEN = 0.5
"""The least share of a line's depth that each of its sides has."""
_SURE = 4.5
"""In standard errors, for the best of all the parts of a line."""


class LineContrast(NamedTuple):
    """(samples, places across, sides): how far a band's tone differs from that on each side.

    A crack may be dark here and pale with dust there, so each sample is turned the way that its
    neighbours lie in its own image, and counts for less where they show little.
    """

    ours: Floats
    theirs: Floats
    weight: Floats
    known: Flags

    @classmethod
    def of(cls, ours: Floats, theirs: Floats, runs: Runs) -> "LineContrast":
        """From profiles at `ACROSS`, which are NaN where a image has no ground."""
        known = np.isfinite((ours + theirs).sum(axis=1))
        ours, theirs = (_darkness(np.where(known[:, None], each, 0)) for each in (ours, theirs))
        lines, item = ours.mean(axis=2), np.arange(len(ours))
        others = (runs.shifted(step) for step in (-2, -1, 1, 2))
        around = np.sum([lines[other] * (other != item)[:, None] for other in others], axis=0)
        place = np.add.reduceat(lines * around, runs.first).argmax(axis=1)
        tone = around[item, place[runs.owner]]
        weight = np.clip(tone / (runs.mean(np.abs(tone))[runs.owner] + 1e-9), -1, 1) * known
        ours, theirs = (each * weight[:, None, None] for each in (ours, theirs))
        return cls(ours, theirs, np.abs(weight), known)

    def share(self, runs: Runs) -> Floats:
        """For each run, the depth of their line over that of ours. NaN tells nothing."""
        # A line differs from both sides, and an edge from one.
        sums = (np.add.reduceat(each, runs.first) for each in (self.ours, self.theirs))
        own, shown = (each.min(axis=2).max(axis=1) for each in sums)
        tells = (runs.mean(self.known) > 0.5) & (own > _FAINTEST * runs.sum(self.weight))
        return np.where(tells, shown / np.maximum(own, 1e-9), np.nan)

    def part_shown(self, runs: Runs) -> Flags:
        """The samples of each run's one stretch in which their line is plain, if it has one.

        That is the stretch over which their depth most exceeds `ABSENT_SHARE` of ours.
        """
        item = np.arange(len(self.known))
        ours, theirs = self.ours.mean(axis=2), self.theirs.mean(axis=2)
        own = ours[item, np.add.reduceat(ours, runs.first).argmax(axis=1)[runs.owner]]
        gain = theirs - ABSENT_SHARE * own[:, None]
        # Each run begins below all the sums before it, so that one running minimum serves all.
        drops = np.cumsum(np.add.reduceat(np.abs(gain), runs.first).max(axis=1))
        drops = np.r_[0, drops[:-1]] + runs.last
        after = np.cumsum(gain, axis=0, dtype=float) - drops[runs.owner, None]
        lowest = np.minimum.accumulate(after - gain, axis=0)
        last = best_of_each(runs.owner, -(after - lowest).max(axis=1))
        place = (after - lowest)[last].argmax(axis=1)[runs.owner]
        floor = lowest[item, place]
        inside = (item <= last[runs.owner]) & (floor == floor[last][runs.owner])

        line = theirs[item, place]
        steps = np.square(line - line[runs.shifted(-2)])  # neighbours share pixels
        noise = np.sqrt(runs.sum(steps) / (2 * np.maximum(runs.sizes - 2, 1)))
        count = runs.sum(inside)
        sides = np.add.reduceat(self.theirs[item, place] * inside[:, None], runs.first)
        depth = sides.mean(axis=1)
        is_plain = (count >= _FEWEST) & (depth > _SURE * noise * np.sqrt(count))
        is_plain &= sides.min(axis=1) > _EVEN * depth
        return inside & is_plain[runs.owner]


def _darkness(profiles: Floats) -> Floats:
    bands = sliding_window_view(profiles, 5, axis=1).mean(axis=2)
    return np.stack([bands[:, :-10], bands[:, 10:]], axis=2) - bands[:, 5:-5, None]
