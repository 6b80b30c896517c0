"""Cracks as short, even samples, so that it does not matter how an epoch broke them into rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Points, Polylines, as_xy, tree_of

SAMPLE_PX = 6
"""The length of a sample."""


class Nearest(NamedTuple):
    """For each of some points, the nearest sample and how it lies."""

    sample: Ints
    gap_px: Floats
    """The distance to the sample, or infinity where none is in reach."""
    across_px: Floats
    """The signed distance to the line through the sample, along its left normal."""
    agreement: Floats
    """The cosine of the angle between the two cracks."""

    def is_close(self, within_px: Floats | float, within_deg: float) -> Flags:
        """Return whether each point lies on its sample, and its crack runs the same way."""
        return (self.gap_px <= within_px) & (self.agreement >= np.cos(np.radians(within_deg)))


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Pieces about `SAMPLE_PX` long, in order along each crack. All sizes are in pixels."""

    cracks: Runs
    """Which samples belong to which crack."""
    points: Points
    """The middle of each sample."""
    chords: Points
    """The step from each sample's start to its end."""
    headings: Points
    """The crack's direction over three samples, as a unit vector."""

    @classmethod
    def of(cls, lines: Polylines, pixel_m: float) -> "Samples":
        """Cut lines that are in metres into samples."""
        cracks = Runs(np.maximum(np.rint(lines.lengths / pixel_m / SAMPLE_PX), 1).astype(int))
        cuts = Runs(cracks.sizes + 1)
        ends = lines.at(cuts.owner, cuts.rank / cracks.sizes[cuts.owner]) / pixel_m
        start = np.arange(len(cracks.owner)) + cracks.owner
        chords = ends[start + 1] - ends[start] + 1e-9
        course = chords[cracks.shifted(-1)] + chords + chords[cracks.shifted(1)]
        points = ends[start] + chords / 2
        return cls(cracks=cracks, points=points, chords=chords, headings=course / np.abs(course))

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def tree(self) -> KDTree:
        """An index of `points`."""
        return tree_of(self.points)

    def nearest(
        self, points: Points, headings: Points, reach_px: float, known: Ints | None = None
    ) -> Nearest:
        """Find the sample nearest to each point. `known` gives it for some, and -1 for the rest."""
        if not len(self):
            nowhere = np.full(len(points), np.inf)
            return Nearest(np.zeros(len(points), int), nowhere, nowhere, np.zeros(len(points)))
        index = np.full(len(points), -1) if known is None else known.copy()
        sought = as_xy(points[index < 0])
        index[index < 0] = self.tree.query(sought, distance_upper_bound=reach_px + SAMPLE_PX)[1]
        is_in_reach = index < len(self)
        index = np.minimum(index, len(self) - 1)
        length = np.abs(self.chords[index])
        local = (points - self.points[index]) * self.chords[index].conj() / length
        beyond_end = np.maximum(np.abs(local.real) - length / 2, 0)
        gap_px = np.where(is_in_reach, np.sqrt(beyond_end**2 + local.imag**2), np.inf)
        return Nearest(index, gap_px, -local.imag, agreement(headings, self.headings[index]))


def agreement(headings: Points, others: Points) -> Floats:
    """Return the cosine of the angle between pairs of cracks, whichever way each was drawn."""
    return np.abs(headings.real * others.real + headings.imag * others.imag)


class Stretches(Runs):
    """The runs of samples along each crack over which some value stays the same."""

    def __init__(self, crack: Ints, values: np.ndarray) -> None:
        starts = np.ones(len(crack), bool)
        starts[1:] = (crack[1:] != crack[:-1]) | (values[1:] != values[:-1])
        super().__init__(np.diff(np.flatnonzero(starts), append=len(crack)))
        self.crack = crack[self.first]
        self.value = values[self.first]
        self.length_px = self.sizes * float(SAMPLE_PX)

    def neighbours(self, holds: Flags) -> Ints:
        """Count, for each stretch, those beside it on its crack of which `holds` is true."""
        is_joined = self.crack[1:] == self.crack[:-1]
        count = np.zeros(len(self), int)
        count[1:] += is_joined & holds[:-1]
        count[:-1] += is_joined & holds[1:]
        return count

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Turn a value for each stretch into one for each sample."""
        return np.repeat(values, self.sizes)


def close_gaps(crack: Ints, flags: Flags, longest: int) -> Flags:
    """Return `flags`, with breaks of up to `longest` samples within a crack filled in."""
    stretches = Stretches(crack, flags)
    is_gap = (stretches.sizes <= longest) & (stretches.neighbours(stretches.value) == 2)
    return flags | stretches.spread(is_gap)


def split_evenly(crack: Ints, flags: Flags, usual: int, fewest: int = 1) -> tuple[Ints, Runs]:
    """Return the flagged samples, in parts of about `usual` that do not cross a gap or a tip.

    Runs of under `fewest` samples are left out.
    """
    stretches = Stretches(crack, flags)
    sample, runs = stretches.gather(np.flatnonzero(stretches.value & (stretches.sizes >= fewest)))
    counts = np.maximum(np.rint(runs.sizes / usual), 1).astype(int)
    return sample, Stretches(runs.owner, runs.rank * counts[runs.owner] // runs.sizes[runs.owner])
