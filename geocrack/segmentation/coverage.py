"""Coverage: the surface on which a crack would have been found, and how narrow a one.

Outside it, the absence of a crack says nothing, so surveys and comparisons leave that part out.
What hides the surface is judged in cells of 16 px. Light and sharpness change more slowly, and are
judged in squares of 64 px and in a few classes, which keeps the outlines simple.
"""

import cv2
import numpy as np

from geocrack.core.cells import cells_of, sampled
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, Floats, ImageWindow, ProbabilityMap
from geocrack.segmentation.outlines import Outlines, outlines_of
from geocrack.segmentation.smear import smeared_cells
from geocrack.tracing.fragments import HALO_CELLS

WIDTH_CLASSES_PX = np.array([1, 1.5, 2, 3, 4, 8])
"""In the pixels that the network sees. A surface that would hide a wider crack is not surveyed."""
_LEAST_CLEAR = 0.85
"""The share of a well-lit, sharp image's cracks that must still be found."""
_TRACED_WIDTH_RATIO = 0.7
"""Tracing follows faint stretches and bridges gaps, so it finds narrower cracks than the network.

Measured with cracks drawn into the research sets' validation pictures: four in five are found.
"""

# These were chosen by judgement.
_HIDDEN_BELOW = 50
"""A cell is hidden if the network's probability of surface, out of 255, is less than this."""
_PALE_FROM, _PALE_HIDDEN_BELOW = 200, 170
"""A pale cell needs more: the network gives smooth snow about 120, and pale concrete over 200."""
_BLOCKS_FROM = 128
_MOST_CRACKED_BLOCKS = 0.25
"""Where a larger share of the cells have a crack, what looks like blocks is a crack pattern."""
_MOST_SMEARED = 0.4
_BLACK_UP_TO = 6
_WHITE_FROM = 252
_SMALLEST_HIDDEN_AREA = np.ones((3, 3), np.uint8)
"""In cells. A smaller speck is taken as seen."""
_SQUARE_CELLS = 4


def cell_means(values: Bytes) -> Bytes:
    """Return for each cell the mean of 4 x 4 evenly spaced pixels, which is enough and quick."""
    sparse = sampled(values, CELL_PX // 4)
    below = -sparse.shape[0] % 4
    beside = -sparse.shape[1] % 4
    sparse = cv2.copyMakeBorder(sparse, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    return cv2.resize(sparse, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)


def surveyed_in(
    tile: Box,
    probabilities: ProbabilityMap,
    window: ImageWindow | None,
    has_crack: Flags,
    *,
    is_ground: bool = False,
    resolution_px: float = 1,
) -> Outlines:
    """Return the surveyed parts of `tile`, each with one of the `WIDTH_CLASSES_PX` as its value.

    Args:
        tile: Its top and left are multiples of 64 px.
        probabilities: They reach `MASK_HALO_PX` past the tile, unless the raster ends there.
        window: The image, if there is one.
        has_crack: The cells of `probabilities.box` in which cracking was found, and so was seen.
        is_ground: Whether the image looks down on the ground. Blocks with joints are then paving
            that no crack survey rates, and not a brick wall.
        resolution_px: The size of the finest detail that the network is shown.
    """
    own = cells_of(tile, probabilities.box)
    hidden = _hidden(probabilities, window) & ~has_crack
    visible = cv2.morphologyEx(hidden.view(np.uint8), cv2.MORPH_OPEN, _SMALLEST_HIDDEN_AREA) == 0
    surveyed = visible[own]
    if window is not None and window.valid is not None:
        surveyed &= cell_means(window.valid[tile.within(window.box)].view(np.uint8)) > 0
    if is_ground and probabilities.blocks is not None:
        is_cracked = _local_mean(has_crack.view(np.uint8), visible, own) > _MOST_CRACKED_BLOCKS
        surveyed &= (_local_mean(probabilities.blocks, visible, own) < _BLOCKS_FROM) | is_cracked

    width_class = np.zeros(surveyed.shape, np.int32)
    if probabilities.narrowest is not None and probabilities.clear is not None:
        level = _local_mean(probabilities.narrowest, visible, own)
        narrowest_px = _TRACED_WIDTH_RATIO * 2 * level / (255 - level)
        width_class[:] = np.searchsorted(WIDTH_CLASSES_PX, narrowest_px)
        is_clear = _local_mean(probabilities.clear, visible, own) >= 255 * _LEAST_CLEAR
        if window is not None:
            smeared = smeared_cells(window, probabilities.box, resolution_px)
            is_clear &= _local_mean(smeared.view(np.uint8), visible, own) < _MOST_SMEARED
        is_poor = ~is_clear | (width_class == len(WIDTH_CLASSES_PX))
        surveyed &= ~is_poor | has_crack[own]
        width_class[is_poor] = len(WIDTH_CLASSES_PX) - 1
    return outlines_of((width_class + 1) * surveyed, WIDTH_CLASSES_PX, tile)


def _hidden(probabilities: ProbabilityMap, window: ImageWindow | None) -> Flags:
    """Mark the cells that show no surface, or are clipped to black or white."""
    hidden = np.zeros(probabilities.box.reduced(CELL_PX).shape, bool)
    if probabilities.surface is not None:
        hidden |= probabilities.surface < _HIDDEN_BELOW
    if window is not None:
        colours = cell_means(window.rgb[probabilities.box.within(window.box)])
        hidden |= cv2.inRange(colours, (0,) * 3, (_BLACK_UP_TO,) * 3) > 0
        hidden |= cv2.inRange(colours, (_WHITE_FROM,) * 3, (255,) * 3) > 0
        if probabilities.surface is not None:
            is_pale = cv2.inRange(colours, (_PALE_FROM,) * 3, (255,) * 3) > 0
            hidden |= is_pale & (probabilities.surface < _PALE_HIDDEN_BELOW)
    return hidden


def _local_mean(plane: Bytes, visible: Flags, own: tuple[slice, slice]) -> Floats:
    """Give each of a tile's `own` cells the mean of the visible cells in and around its square."""

    def sums(values: np.ndarray) -> Floats:
        around = cv2.boxFilter(values, cv2.CV_32S, (HALO_CELLS,) * 2, normalize=False)[own]
        for axis, count in enumerate(around.shape):
            squares = np.add.reduceat(around, np.arange(0, count, _SQUARE_CELLS), axis)
            around = squares.take(np.arange(count) // _SQUARE_CELLS, axis)
        return around

    return sums(plane * visible) / (sums(visible.view(np.uint8)) + 1e-3)
