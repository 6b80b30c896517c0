"""A coarse look at flags or bytes, so that work can keep to where it is needed."""

import cv2
import numpy as np

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes


def per_cell(values: np.ndarray, extreme: np.ufunc, side: int = CELL_PX) -> np.ndarray:
    """The `np.minimum` or `np.maximum` in each cell, counted from the array's own corner."""
    for _ in range(2):
        whole, rest = np.split(values, [len(values) - len(values) % side])
        rows = [extreme.reduce(whole.reshape(-1, side, values.shape[1]), axis=1)]
        if len(rest):
            rows.append(extreme.reduce(rest, keepdims=True))
        values = np.ascontiguousarray(np.concatenate(rows).T)
    return values


def sampled(values: Bytes, step: int) -> Bytes:
    """A contiguous `values[::step, ::step]`, in a third of the time that NumPy takes."""
    rows = values[::step]
    if values.shape[1] % step:
        return np.ascontiguousarray(rows[:, ::step])
    return cv2.resize(rows, (values.shape[1] // step, len(rows)), interpolation=cv2.INTER_NEAREST)


def cells_of(part: Box, outer: Box) -> tuple[slice, slice]:
    """The index of the cells that `part` touches, among those of `outer`."""
    top, left, bottom, right = part.shifted(-outer.top, -outer.left).reduced(CELL_PX)
    return slice(top, bottom), slice(left, right)
