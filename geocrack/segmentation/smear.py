"""Finds motion blur, which the network mistakes for a smooth surface.

A smeared surface has lost its grain in one direction only. Along that direction, near pixels differ
much less than they do across it, and much less than pixels further apart do. Brushed or grooved
concrete keeps its grain along the grooves, so it fails the second test.
"""

import cv2
import numpy as np

from geocrack.core.cells import cells_of
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, Floats, ImageWindow

_DIRECTIONS = np.array([(0, 1), (1, 1), (1, 0), (1, -1)])
"""As (row, column). Each is at right angles to the one two places on."""
_NEAR_PX, _FAR_PX = 2, 8
_AROUND_CELLS = 5
"""One pixel is sampled in each cell, and the samples are pooled this far each way."""

# Chosen on the research sets' validation pictures, clean and smeared by 9 px.
_MOST_OF_ACROSS = 0.66
_MOST_OF_FAR = 0.55
_ROUNDING = 0.3
"""Added to every difference, so that a surface with no grain at all is not taken for smeared."""
_LARGEST_STEP = 36
"""A larger difference is an edge and not grain. A straight crack would else look like a smear."""
_ROOT_GAIN = 40
_ROOTS = (np.sqrt(np.arange(256).clip(max=_LARGEST_STEP)) * _ROOT_GAIN).round().astype(np.uint8)


def smeared_cells(window: ImageWindow, box: Box, resolution_px: float) -> Flags:
    """Mark the cells of `box` that are smeared over several times the image's true resolution."""
    around = box.grown(_AROUND_CELLS * CELL_PX).clipped(window.box).snapped(CELL_PX)
    rows = np.arange(around.top, around.bottom, CELL_PX) - window.box.top
    columns = np.arange(around.left, around.right, CELL_PX) - window.box.left
    green = window.rgb[..., 1]

    def sampled(offset: np.ndarray) -> Bytes:
        row = (rows + offset[0] + CELL_PX // 2).clip(0, green.shape[0] - 1)
        column = (columns + offset[1] + CELL_PX // 2).clip(0, green.shape[1] - 1)
        return green[row[:, None], column]

    middle = sampled(np.zeros(2, int))

    def differences(distance_px: int) -> Floats:
        """A mean of roots for each direction, so that a few strong edges count for little."""
        offsets = _DIRECTIONS * round(distance_px * min(resolution_px, 8))
        steps = cv2.merge([cv2.absdiff(sampled(each), middle) for each in offsets])
        pooled = cv2.blur(cv2.LUT(steps, _ROOTS), (2 * _AROUND_CELLS + 1,) * 2)
        return (pooled[cells_of(box, around)] / np.float32(_ROOT_GAIN)) ** 2 + _ROUNDING

    near = differences(_NEAR_PX)
    is_one_way = near < _MOST_OF_ACROSS * np.roll(near, 2, axis=2)
    is_soft = near < _MOST_OF_FAR * differences(_FAR_PX)
    return np.logical_or.reduce(is_one_way & is_soft, axis=2)
