"""Masks reduced to cells of 16 px, so that work can keep to where it is needed."""

import cv2
import numpy as np

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags


def per_cell(values: np.ndarray, extreme: np.ufunc, side: int = CELL_PX) -> np.ndarray:
    """Return the `np.minimum` or `np.maximum` in each cell, counted from the array's corner."""
    for _ in range(2):
        whole, rest = np.split(values, [len(values) - len(values) % side])
        rows = [extreme.reduce(whole.reshape(-1, side, values.shape[1]), axis=1)]
        if len(rest):
            rows.append(extreme.reduce(rest, keepdims=True))
        values = np.ascontiguousarray(np.concatenate(rows).T)
    return values


def sampled(values: Bytes, step: int) -> Bytes:
    """Return a contiguous `values[::step, ::step]`, in a third of the time that NumPy takes."""
    rows = values[::step]
    if values.shape[1] % step:
        return np.ascontiguousarray(rows[:, ::step])
    return cv2.resize(rows, (values.shape[1] // step, len(rows)), interpolation=cv2.INTER_NEAREST)


def spread(cells: Flags | Bytes, reach: int) -> Flags:
    """Return the cells within `reach` rows and columns of one that is marked."""
    return cv2.dilate(cells.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)) > 0


def boxes_over(cells: Flags, within: Box, rows: int) -> list[Box]:
    """Return boxes of pixels that cover the marked cells of `within` once, and few others.

    No box is more than `rows` cells tall. With one row, they cover no other cells.
    """
    bands = np.zeros((-(-len(cells) // rows), rows, cells.shape[1] + 1), bool)
    bands.reshape(-1, bands.shape[2])[: len(cells), :-1] = cells
    end_to_end = bands.swapaxes(0, 1).reshape(rows, -1)  # an empty column parts each from the next
    edges = np.flatnonzero(np.diff(end_to_end.any(axis=0), prepend=False))
    starts = edges[::2]
    widths = edges[1::2] - edges[::2]
    held = np.logical_or.reduceat(end_to_end, starts, axis=1)
    band, left = np.divmod(starts, bands.shape[2])
    top = band * rows + held.argmax(axis=0)
    bottom = (band + 1) * rows - held[::-1].argmax(axis=0)
    corners = CELL_PX * np.column_stack([top, left, bottom, left + widths]) + within[:2] * 2
    return list(map(Box._make, np.minimum(corners, within[2:] * 2).tolist()))


def cells_of(part: Box, outer: Box) -> tuple[slice, slice]:
    """Return the index of the cells that `part` touches, in an array of the cells of `outer`."""
    top, left, bottom, right = part.shifted(-outer.top, -outer.left).reduced(CELL_PX)
    return slice(top, bottom), slice(left, right)
