"""A projection of many points that lie close together, at a tenth of its cost."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from geocrack.core.pixels import Floats

CELL_M = 8
_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1), (0.5, 0.5)])
_STRAIGHT = 2e-6
"""How far a cell's middle may be from the mean of its corners, as a share of its diagonal."""
_LEAST, _AT_ONCE = 2000, 2**16


def in_cells(move: Callable[[Floats], Floats], xy: Floats, side: float = CELL_M) -> Floats:
    """`move(xy)`, interpolated between the corners of squares, to 0.02 mm in one of `CELL_M`.

    Squares in which it bends or breaks, as at a pole or at 180°, are moved point by point.
    """
    if len(xy) < _LEAST or not (side > 0 and np.abs(xy).max() < side * 2**30):
        return move(xy)
    parts = np.array_split(xy, len(xy) // _AT_ONCE + 1)
    return np.concatenate([_interpolated(move, part, side) for part in parts])


def _interpolated(move: Callable[[Floats], Floats], xy: Floats, side: float) -> Floats:
    x, y = xy[:, 0] / side, xy[:, 1] / side
    column, row = np.floor(x), np.floor(y)
    cell, keys = pd.factorize(column.astype(np.int64) * 2**32 + row.astype(np.int64) + 2**31)
    if 2 * len(_CORNERS) * len(keys) > len(xy):
        return move(xy)
    corners = np.column_stack([keys >> 32, keys % 2**32 - 2**31]) + _CORNERS[:, None]
    with np.errstate(invalid="ignore"):
        a, b, c, d, middle = (move(corners.reshape(-1, 2) * side) @ [1, 1j]).reshape(5, -1)
        is_bent = ~(np.abs((a + b + c + d) / 4 - middle) < _STRAIGHT * np.abs(d - a))
        x, y = x - column, y - row
        found = a[cell] + (x * ((b - a)[cell] + y * (a + d - b - c)[cell]) + y * (c - a)[cell])
    moved = found.view(float).reshape(-1, 2)
    if is_bent.any():
        moved[is_bent[cell]] = move(xy[is_bent[cell]])
    return moved
