"""Which of many small boxes overlap, with no geometry made for any of them."""

import numpy as np

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs


def boxes_of(start: Floats, end: Floats) -> Floats:
    """The rows west, south, east and north, for segments between (n, 2) points."""
    return np.vstack([np.minimum(start, end).T, np.maximum(start, end).T])


def overlapping(ours: Floats, theirs: Floats | None = None) -> tuple[Ints, Ints]:
    """Each pair of boxes that meet. With no `theirs`, each pair of `ours`, once."""
    sets = [ours] if theirs is None else [ours, theirs]
    both = np.hstack(sets)
    if not all(boxes.size for boxes in sets):
        return np.zeros(0, int), np.zeros(0, int)
    width, height = both[2:] - both[:2]
    # At this size a box lies in a few squares on average, however unequal the boxes are.
    side = max((width + height).mean() / 2, np.sqrt((width * height).mean()), 1e-3)
    corner = both[:2].min(axis=1)
    rows = int((both[3].max() - corner[1]) / side) + 2

    def visits(boxes: Floats) -> tuple[Ints, Ints, Ints]:
        """Each box in each square, by square. Bits mark the box's first column and first row."""
        west, south, east, north = ((boxes - np.tile(corner, 2)[:, None]) / side).astype(int)
        runs = Runs((east - west + 1) * (north - south + 1))
        column, row = np.divmod(runs.rank, (north - south + 1)[runs.owner])
        square = (west * rows + south)[runs.owner] + column * rows + row
        order = np.argsort(square)
        return square[order], runs.owner[order], ((column == 0) + np.int8(2) * (row == 0))[order]

    square, box, firsts = visits(ours)
    their_square, their_box, their_firsts = (
        (square, box, firsts) if theirs is None else visits(theirs)
    )
    start = np.arange(len(box)) + 1 if theirs is None else np.searchsorted(their_square, square)
    count = np.searchsorted(their_square, square, "right") - start
    other = np.arange(count.sum()) + np.repeat(start - (np.cumsum(count) - count), count)
    # Two boxes may share several squares. Only in one are both a first column and a first row.
    once = np.flatnonzero(np.repeat(firsts, count) | their_firsts[other] == 3)
    one, other = np.repeat(box, count)[once], their_box[other[once]]
    meet = np.ones(len(one), bool)
    for low, high in ((0, 2), (1, 3)):
        meet &= ours[low][one] <= sets[-1][high][other]
        meet &= ours[high][one] >= sets[-1][low][other]
    return one[meet], other[meet]
