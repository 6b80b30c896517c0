"""What stands in for invalid pixels.

To a network, the step from imagery to a black collar looks like one wall of a crack, and beside a
flat fill of any colour the surface's grain looks like cracks. So the imagery is mirrored across
its edge, and farther out only its colour goes on.
"""

import cv2
import numpy as np

from geocrack.core.cells import boxes_over, cells_of, per_cell, sampled, spread
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, ImageWindow

RIM_PX = 2
"""The edge of the imagery that is given up, as resampling has darkened it into a line."""
REACH_PX = 64
"""This close to the edge of a window, what is filled in depends on where the window ends."""

_MIRROR_PX = 24
_PART_CELLS = 8
_STEP_PX = 4
_GREY = 128
_FADE_CELLS = 4
"""This far from a cell with valid pixels, cells take some of its colour."""
_RIM = np.ones((2 * RIM_PX + 1,) * 2, np.uint8)


def with_rim(invalid: Flags) -> Flags:
    """Return the invalid pixels, and those within `RIM_PX` of them."""
    return np.asarray(cv2.dilate(invalid.view(np.uint8), _RIM)).view(bool)


def fill_nodata(box: Box, rgb: Bytes, invalid: Flags) -> ImageWindow:
    """Return a window whose imagery seems to go on over its invalid pixels. It reuses `rgb`."""
    if invalid.all():
        rgb[:] = _GREY
        return ImageWindow(box=box, rgb=rgb, valid=~invalid)
    hidden = with_rim(invalid)
    valid = ~hidden
    whole, means = Box(0, 0, *box.shape), _nearest_means(rgb, valid)
    has_valid, has_hidden = per_cell(valid, np.maximum), per_cell(hidden, np.maximum)
    is_near = spread(has_valid, _FADE_CELLS)
    for part in boxes_over(~is_near, whole, 1):
        rgb[part.within(whole)] = _GREY
    for part in boxes_over(is_near & has_hidden, whole, _PART_CELLS):
        index, around = part.within(whole), part.grown(CELL_PX).clipped(whole)
        blurred = cv2.resize(means[cells_of(around, whole)], None, fx=CELL_PX, fy=CELL_PX)
        cv2.copyTo(blurred[part.within(around)], hidden[index].view(np.uint8), rgb[index])
    is_mirrored = spread(has_valid, -(-_MIRROR_PX // CELL_PX)) & has_hidden
    for part in boxes_over(is_mirrored, whole, _PART_CELLS):
        _mirror(rgb, valid, part)
    return ImageWindow(box=box, rgb=rgb, valid=valid)


def _mirror(rgb: Bytes, valid: Flags, part: Box) -> None:
    """Give each invalid pixel of `part` the colour that lies as far inside the nearest imagery."""
    whole = Box(0, 0, *valid.shape)
    around = part.grown(_MIRROR_PX).clipped(whole)
    valid_around = valid[around.within(whole)]
    distance, label = cv2.distanceTransformWithLabels(
        (~valid_around).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    inside = part.within(around)
    near = np.zeros(valid_around.shape, bool)
    near[inside] = (distance[inside] < _MIRROR_PX) > valid_around[inside]
    target = np.flatnonzero(near)
    nearest = np.flatnonzero(valid_around).take(label.take(target) - 1)
    row, column = divmod(target, around.shape[1])
    edge_row, edge_column = divmod(nearest, around.shape[1])
    from_row = np.clip(2 * edge_row - row + around.top, 0, whole.bottom - 1)
    from_column = np.clip(2 * edge_column - column + around.left, 0, whole.right - 1)
    usable = valid[from_row, from_column]
    pixels = rgb.view("V3")[..., 0]  # three bytes move as one
    mirrored = pixels[from_row[usable], from_column[usable]]
    pixels[row[usable] + around.top, column[usable] + around.left] = mirrored


def _nearest_means(rgb: Bytes, valid: Flags) -> Bytes:
    """For each cell, the mean of the nearest imagery, fading to grey three cells away from any."""
    colours, is_valid = sampled(rgb, _STEP_PX), sampled(valid.view(np.uint8), _STEP_PX)
    weighed = cv2.copyTo(cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA), is_valid)
    samples = CELL_PX // _STEP_PX
    below, beside = (-side % samples for side in weighed.shape[:2])
    weighed = cv2.copyMakeBorder(weighed, 0, below, 0, beside, cv2.BORDER_CONSTANT)
    cells = cv2.resize(
        weighed.astype(np.float32),
        None,
        fx=1 / samples,
        fy=1 / samples,
        interpolation=cv2.INTER_AREA,
    )
    sums = cv2.GaussianBlur(cells, (7, 7), 0.8) + np.array([_GREY, _GREY, _GREY, 255]) * 1e-5
    return np.rint(sums[..., :3] * 255 / sums[..., 3:]).astype(np.uint8)
