"""Many sequences held end to end in one array, so that none needs a Python loop.

For whole rows and records, `take` and `compress` are several times as fast as an index.
"""

from functools import cached_property

import numpy as np

from geocrack.core.pixels import Flags, Floats, Ints


class Runs:
    """Where each sequence starts and stops. Items are rows of arrays that the caller holds."""

    def __init__(self, sizes: Ints) -> None:
        self.sizes = sizes
        self.last = np.cumsum(sizes) - 1
        self.first = self.last - sizes + 1
        self._windows: dict[int, Ints] = {}

    @classmethod
    def of(cls, owner: Ints, count: int) -> "Runs":
        """From the sorted number of the run that each item belongs to."""
        return cls(np.bincount(owner, minlength=count))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def owner(self) -> Ints:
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
        """For each item the one `steps` further on, or the end of its run."""
        index = np.arange(len(self.owner)) + steps
        if steps < 0:
            return np.maximum(index, self.first[self.owner])
        return np.minimum(index, self.last[self.owner])

    def gather(self, runs: Ints, backwards: Flags | None = None) -> tuple[Ints, "Runs"]:
        """The items of `runs` in that order, some of them reversed, and their new layout."""
        taken = Runs(self.sizes[runs])
        if backwards is None:
            return self.first[runs][taken.owner] + taken.rank, taken
        start = np.where(backwards, self.last[runs], self.first[runs])
        return start[taken.owner] + np.where(backwards[taken.owner], -taken.rank, taken.rank), taken

    def sum(self, values: Floats | Ints | Flags) -> Floats:
        return np.bincount(self.owner, values, len(self)).astype(float, copy=False)

    def mean(self, values: Floats | Ints | Flags, weights: Floats | Flags | None = None) -> Floats:
        """NaN for a run with no items or no weight."""
        with np.errstate(invalid="ignore", divide="ignore"):
            if weights is None:
                return self.sum(values) / self.sizes
            return self.sum(np.where(weights > 0, values * weights, 0)) / self.sum(weights)

    def running_median(self, values: Floats, reach: int) -> Floats:
        """The median of the 2 * reach + 1 nearest items, so that an end cannot outvote the rest."""
        if reach not in self._windows:
            first, last = self.first[self.owner], self.last[self.owner]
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
        """The distance of each point from the start of its line."""
        travelled = np.cumsum(norm(xy - xy.take(self.shifted(-1), axis=0)))
        return travelled - travelled[self.first[self.owner]]

    def locate(self, along: Floats, run: Ints, distance: Floats) -> tuple[Ints, Floats]:
        """The segment of line `run` that lies `distance` from its start, and how far through it."""
        length = along[self.last]
        start = np.cumsum(length + 1) - length - 1
        distance = np.clip(distance, 0, length[run])
        index = np.searchsorted(along + start[self.owner], distance + start[run], "right") - 1
        index = np.clip(index, self.first[run], self.last[run] - 1)
        return index, (distance - along[index]) / np.maximum(along[index + 1] - along[index], 1e-9)

    def points_at(self, xy: Floats, along: Floats, run: Ints, distance: Floats) -> Floats:
        index, share = self.locate(along, run, distance)
        start, end = xy.take(index, axis=0), xy.take(index + 1, axis=0)
        return start + share[:, None] * (end - start)


def largest(group: Ints, values: Floats, count: int, empty: float = 0) -> Floats:
    """The largest value in each of `count` groups, and at least `empty`."""
    result = np.full(count, empty, float)
    np.fmax.at(result, group, values.astype(float, copy=False))
    return result


def best_of_each(group: Ints, cost: Floats) -> Ints:
    """The index of the cheapest item of each group. The earliest wins a tie."""
    order = np.lexsort((np.round(cost, 6), group))
    return order[np.diff(group[order], prepend=-1) != 0]


def distinct(values: Ints) -> Ints:
    """As `np.unique`, which is several times slower on integers."""
    values = np.sort(values)
    return values[np.r_[True, values[1:] != values[:-1]][: len(values)]]


def norm(vectors: Floats) -> Floats:
    return np.sqrt(dot(vectors, vectors))


def dot(a: Floats, b: Floats) -> Floats:
    return a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1]


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(norm(vectors), 1e-9)[:, None]


def turned(vectors: Floats) -> Floats:
    """Each vector turned through a right angle."""
    return np.column_stack([-vectors[:, 1], vectors[:, 0]])
