"""Ragged arrays: many sequences held end to end in one array, so that none needs a Python loop.

A million cracks' vertices, for example, are one (n, 2) array, and a `Runs` says which rows belong
to which crack. For whole rows and records, `take` and `compress` are several times as fast as an
index.
"""

from functools import cached_property

import numpy as np

from geocrack.core.pixels import Flags, Floats, Ints


class Runs:
    """The layout of a ragged array, given the size of each sequence, or run.

    The caller holds the items, as rows of its own arrays. `first` and `last` index each run's ends.
    """

    def __init__(self, sizes: Ints) -> None:
        self.sizes = sizes
        self.last = np.cumsum(sizes) - 1
        self.first = self.last - sizes + 1
        self._windows: dict[int, Ints] = {}

    @classmethod
    def of(cls, owner: Ints, count: int) -> "Runs":
        """Return the layout of `count` runs, given the run that each item belongs to, in order."""
        return cls(np.bincount(owner, minlength=count))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def owner(self) -> Ints:
        """The run that each item belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def rank(self) -> Ints:
        """Each item's place in its run."""
        return np.arange(len(self.owner)) - self.first[self.owner]

    @property
    def ends(self) -> Ints:
        """The first item of run i at 2i, and its last at 2i + 1."""
        return np.column_stack([self.first, self.last]).ravel()

    def shifted(self, steps: int) -> Ints:
        """For each item, return the index of the one `steps` further on, or of its run's end."""
        index = np.arange(len(self.owner)) + steps
        if steps < 0:
            return np.maximum(index, self.first[self.owner])
        return np.minimum(index, self.last[self.owner])

    def gather(self, runs: Ints, backwards: Flags | None = None) -> tuple[Ints, "Runs"]:
        """Return the items of `runs` in that order, some reversed, and their new layout."""
        taken = Runs(self.sizes[runs])
        if backwards is None:
            return self.first[runs][taken.owner] + taken.rank, taken
        start = np.where(backwards, self.last[runs], self.first[runs])
        return start[taken.owner] + np.where(backwards[taken.owner], -taken.rank, taken.rank), taken

    def sum(self, values: Floats | Ints | Flags) -> Floats:
        """Return the sum of each run's values."""
        return np.bincount(self.owner, values, len(self)).astype(float, copy=False)

    def mean(self, values: Floats | Ints | Flags, weights: Floats | Flags | None = None) -> Floats:
        """Return the mean of each run's values, or NaN for a run with no items or no weight."""
        with np.errstate(invalid="ignore", divide="ignore"):
            if weights is None:
                return self.sum(values) / self.sizes
            return self.sum(np.where(weights > 0, values * weights, 0)) / self.sum(weights)

    def running_median(self, values: Floats, reach: int) -> Floats:
        """Return for each item the median of the 2 * reach + 1 nearest items in its run."""
        if reach not in self._windows:
            first = self.first[self.owner]
            last = self.last[self.owner]
            start = np.maximum(np.minimum(np.arange(len(values)) - reach, last - 2 * reach), first)
            offsets = np.arange(2 * reach + 1) % np.maximum(self.sizes, 1)[:, None]
            self._windows[reach] = start + offsets.T.take(self.owner, axis=1)
        # Sorting so few at a time is far slower. As there, NaN counts as the largest.
        rows = list(values.take(self._windows[reach]))
        for _ in range(reach + 1):
            top = rows.pop()
            for place, row in enumerate(rows):
                rows[place], top = np.fmin(row, top), np.maximum(row, top)
        return top

    def along(self, xy: Floats) -> Floats:
        """Return the distance of each point from the start of its line."""
        travelled = np.cumsum(norm(xy - xy.take(self.shifted(-1), axis=0)))
        return travelled - travelled[self.first[self.owner]]

    def locate(self, along: Floats, run: Ints, distance: Floats) -> tuple[Ints, Floats]:
        """Return the segment at `distance` along each line `run`, and the share through it."""
        length = along[self.last]
        start = np.cumsum(length + 1) - length - 1
        distance = np.clip(distance, 0, length[run])
        index = np.searchsorted(along + start[self.owner], distance + start[run], "right") - 1
        index = np.clip(index, self.first[run], self.last[run] - 1)
        return index, (distance - along[index]) / np.maximum(along[index + 1] - along[index], 1e-9)

    def points_at(self, xy: Floats, along: Floats, run: Ints, distance: Floats) -> Floats:
        """Return the point on each line `run` at `distance` from its start."""
        index, share = self.locate(along, run, distance)
        start = xy.take(index, axis=0)
        end = xy.take(index + 1, axis=0)
        return start + share[:, None] * (end - start)


def largest(group: Ints, values: Floats, count: int, empty: float = 0) -> Floats:
    """Return the largest value in each of `count` groups, and at least `empty`."""
    result = np.full(count, empty, float)
    np.fmax.at(result, group, values.astype(float, copy=False))
    return result


def best_of_each(group: Ints, cost: Floats) -> Ints:
    """Return the index of the cheapest item of each group. The earliest wins a tie."""
    order = np.lexsort((np.round(cost, 6), group))
    return order[np.diff(group[order], prepend=-1) != 0]


def distinct(values: Ints) -> Ints:
    """Return the sorted distinct integers, several times as fast as `np.unique`."""
    values = np.sort(values)
    return values[np.r_[True, values[1:] != values[:-1]][: len(values)]]


def norm(vectors: Floats) -> Floats:
    """Return the length of each of (n, 2) vectors."""
    return np.sqrt(dot(vectors, vectors))


def dot(a: Floats, b: Floats) -> Floats:
    """Return the dot product of each pair of (n, 2) vectors."""
    return a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1]


def unit(vectors: Floats) -> Floats:
    """Return (n, 2) vectors scaled to a length of 1. A zero vector stays zero."""
    return vectors / np.maximum(norm(vectors), 1e-9)[:, None]


def turned(vectors: Floats) -> Floats:
    """Return (n, 2) vectors turned through a right angle, from x towards y."""
    return np.column_stack([-vectors[:, 1], vectors[:, 0]])
