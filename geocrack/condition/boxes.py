"""Which of many small bounding boxes overlap, found on a grid.

Boxes are (4, n) arrays of west, south, east and north. `shapely.STRtree` gives the same pairs, but
needs a geometry for every segment of every crack.
"""

import numpy as np

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs

_FIRST_COLUMN = 1
_FIRST_ROW = 2


def segment_boxes(segments: Floats) -> Floats:
    """Return the boxes of (n, 2, 2) segments."""
    start, end = segments.transpose(1, 2, 0)
    return np.vstack([np.minimum(start, end), np.maximum(start, end)])


def overlapping(ours: Floats, theirs: Floats | None = None) -> tuple[Ints, Ints]:
    """Return the indices of each pair of boxes that meet: with no `theirs`, once among `ours`."""
    others = ours if theirs is None else theirs
    if not (ours.size and others.size):
        return np.zeros(0, int), np.zeros(0, int)
    both = np.hstack([ours, others])
    width, height = both[2:] - both[:2]
    # At this size a box lies in a few squares on average, however unequal the boxes are.
    side = max((width + height).mean() / 2, np.sqrt((width * height).mean()), 1e-3)
    corner = np.tile(both[:2].min(axis=1), 2)[:, None]
    row_count = int((both[3].max() - both[1].min()) / side) + 2

    square, box, flags = entries = _grid_entries((ours - corner) / side, row_count)
    if theirs is None:
        their_square, their_box, their_flags = entries
        start = np.arange(len(box)) + 1
    else:
        their_square, their_box, their_flags = _grid_entries((theirs - corner) / side, row_count)
        start = np.searchsorted(their_square, square)
    count = np.searchsorted(their_square, square, "right") - start
    entry = np.arange(count.sum()) + np.repeat(start - (np.cumsum(count) - count), count)
    # Two boxes may share several squares. Only the south-west one has both flags between them.
    is_first = np.repeat(flags, count) | their_flags[entry] == _FIRST_COLUMN | _FIRST_ROW
    one = np.repeat(box, count)[is_first]
    other = their_box[entry[is_first]]
    meet = np.ones(len(one), bool)
    for low, high in ((0, 2), (1, 3)):
        meet &= (ours[low][one] <= others[high][other]) & (ours[high][one] >= others[low][other])
    return one[meet], other[meet]


def _grid_entries(boxes: Floats, row_count: int) -> tuple[Ints, Ints, Ints]:
    """The square, the box and the flags of each unit square that a box touches, by square."""
    west, south, east, north = boxes.astype(int)
    runs = Runs((east - west + 1) * (north - south + 1))
    column, row = np.divmod(runs.rank, (north - south + 1)[runs.owner])
    square = (west * row_count + south)[runs.owner] + column * row_count + row
    flags = np.int8(_FIRST_COLUMN) * (column == 0) + np.int8(_FIRST_ROW) * (row == 0)
    order = np.argsort(square)
    return square[order], runs.owner[order], flags[order]
