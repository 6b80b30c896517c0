"""Cracks as short, even pieces, so that it does not matter how a flight broke them into rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Points, Polylines, as_xy, tree_of

STEP_PX = 6


class Nearest(NamedTuple):
    sample: Ints
    gap: Floats
    """To the nearest point of that piece. Infinite where none is in reach."""
    aside: Floats
    """To the line through that piece, along its left normal."""
    agreement: Floats
    """The cosine of the angle between the two cracks."""


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Pieces about `STEP_PX` long, in order along each crack. All sizes are in pixels."""

    rows: Runs
    points: Points
    """The middle of each."""
    chords: Points
    """From its start to its end."""
    headings: Points
    """The crack's direction over three pieces, of length 1."""

    @classmethod
    def of(cls, lines: Polylines, pixel_m: float) -> "Samples":
        rows = Runs(np.maximum(np.rint(lines.lengths / pixel_m / STEP_PX), 1).astype(int))
        knots = Runs(rows.sizes + 1)
        ends = lines.at(knots.owner, knots.rank / rows.sizes[knots.owner]) / pixel_m
        start = np.arange(len(rows.owner)) + rows.owner
        chords = ends[start + 1] - ends[start] + 1e-9
        course = chords[rows.shifted(-1)] + chords + chords[rows.shifted(1)]
        points = ends[start] + chords / 2
        return cls(rows=rows, points=points, chords=chords, headings=course / np.abs(course))

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def tree(self) -> KDTree:
        return tree_of(self.points)

    def nearest(
        self, points: Points, headings: Points, reach_px: float, known: Ints | None = None
    ) -> Nearest:
        """`known` may give the piece for some points, and -1 for those to be searched for."""
        if not len(self):
            nowhere = np.full(len(points), np.inf)
            return Nearest(np.zeros(len(points), int), nowhere, nowhere, np.zeros(len(points)))
        index = np.full(len(points), -1) if known is None else known.copy()
        sought, bound_px = index < 0, reach_px + STEP_PX
        index[sought] = self.tree.query(as_xy(points[sought]), distance_upper_bound=bound_px)[1]
        in_reach, index = index < len(self), np.minimum(index, len(self) - 1)
        chord = self.chords[index]
        length = np.abs(chord)
        place = (points - self.points[index]) * chord.conj() / length
        beyond = np.maximum(np.abs(place.real) - length / 2, 0)
        gap = np.where(in_reach, np.sqrt(beyond**2 + place.imag**2), np.inf)
        return Nearest(index, gap, -place.imag, agreement(headings, self.headings[index]))


def agreement(headings: Points, others: Points) -> Floats:
    return np.abs(headings.real * others.real + headings.imag * others.imag)


class Spans(Runs):
    """The stretches of each crack over which a value stays the same."""

    def __init__(self, row: Ints, values: np.ndarray) -> None:
        starts = np.ones(len(row), bool)
        starts[1:] = (row[1:] != row[:-1]) | (values[1:] != values[:-1])
        super().__init__(np.diff(np.flatnonzero(starts), append=len(row)))
        self.row, self.value = row[self.first], values[self.first]

    def neighbours(self, holds: Flags) -> Ints:
        """For each span, how many of the two beside it on its crack `holds` is true of."""
        joined = self.row[1:] == self.row[:-1]
        count = np.zeros(len(self), int)
        count[1:] += joined & holds[:-1]
        count[:-1] += joined & holds[1:]
        return count

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From a value for each span to one for each sample."""
        return np.repeat(values, self.sizes)


def without_blips(row: Ints, flags: Flags, longest: int) -> Flags:
    """`flags`, with short breaks between two true stretches of a crack filled in."""
    spans = Spans(row, flags)
    is_blip = (spans.sizes <= longest) & (spans.neighbours(spans.value) == 2)
    return flags | spans.spread(is_blip)
