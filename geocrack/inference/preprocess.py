"""An image window as the input of the int8 network, by OpenCV and without torch.

The formula is that of `networks.input_transform`. Here its pixel values are rounded to bytes and
its logarithms come from a table, so that every CPU gives the same result.
"""

import cv2
import numpy as np

from geocrack.core.grid import Box, hull
from geocrack.core.pixels import Bytes, Floats, ImageWindow
from geocrack.networks.input_transform import (
    DARK,
    INPUT_CHANNELS,
    INPUT_REACH_PX,
    INPUT_STRIDE_PX,
    MID_GREY,
    input_features,
)
from geocrack.networks.int8 import CONTEXT_SCALE, DETAIL_SCALE, SIGNED_ZERO

_LOG_LIGHT = np.log((np.arange(256) + DARK) / MID_GREY).astype(np.float32)
_CHUNK_PX = 896
"""The side of the squares that are transformed at once, so that their floats stay in the cache."""


def padded_pixels(window: ImageWindow, box: Box) -> Bytes:
    """Return the pixels of `box`. Where it passes the window's edge, the edge is repeated."""
    if box.clipped(window.box) == box:
        return window.rgb[box.within(window.box)]
    last_pixel = Box(window.box.bottom - 1, window.box.right - 1, box.bottom, box.right)
    padded = hull([box, last_pixel])  # `box` may lie wholly past the window
    inside = window.part(padded)
    top, left, bottom, right = inside.box.margins_in(padded)
    rgb = cv2.copyMakeBorder(inside.rgb, top, bottom, left, right, cv2.BORDER_REPLICATE)
    return rgb[box.within(padded)]


def image_pyramid(rgb: Bytes) -> dict[int, Bytes]:
    """Return an image at each downscale that the two branches read: 1, 2, 4 and 8."""
    pyramid = {1: rgb}
    for downscale in (2, 4, 8):
        finer = pyramid[downscale // 2]
        pyramid[downscale] = cv2.resize(finer, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pyramid


def quantised_input(pyramid: dict[int, Bytes], box: Box, downscale: int) -> Bytes:
    """Return the network's input over `box`, as (rows, columns, 20) bytes.

    Args:
        pyramid: From `image_pyramid`. It reaches past `box`, unless the raster ends there.
        box: The pixels of the full image whose features are wanted, in whole patches.
        downscale: 1 for full resolution, and 2 for the half-resolution branch.
    """
    stride_px = INPUT_STRIDE_PX * downscale
    extent = Box(0, 0, *pyramid[1].shape[:2])
    grey = cv2.cvtColor(pyramid[downscale], cv2.COLOR_RGB2GRAY)
    colours = np.stack(cv2.split(pyramid[stride_px]))
    grid = box.reduced(stride_px)
    features = np.empty((*grid.shape, INPUT_CHANNELS), np.uint8)
    for chunk in box.split(_CHUNK_PX * downscale):
        with_halo = chunk.grown(INPUT_REACH_PX * downscale).clipped(extent)
        patches = with_halo.reduced(stride_px)
        transformed = _transformed(
            grey[with_halo.reduced(downscale).within(extent)], colours[:, *patches.within(extent)]
        )
        own = chunk.reduced(stride_px)
        features[own.within(grid)] = transformed[own.within(patches)]
    return features


def _transformed(grey: Bytes, colours: Bytes) -> Bytes:
    detail, context = input_features(grey, colours, _OpenCVLibrary())
    planes = [*_quantised(detail, DETAIL_SCALE), *_quantised(np.stack(context), CONTEXT_SCALE)]
    # OpenCV interleaves four planes with vector instructions, but not twenty.
    fours = [cv2.merge(planes[first : first + 4]) for first in range(0, len(planes), 4)]
    return cv2.merge([four.view(np.int32) for four in fours]).view(np.uint8)


def _quantised(planes: Floats, scale: float) -> Bytes:
    """Round to the nearest of the 256 signed steps. `planes` is overwritten."""
    planes *= 1 / scale
    steps = cv2.add(planes.reshape(len(planes), -1), 0, dtype=cv2.CV_8S).view(np.uint8)
    steps ^= SIGNED_ZERO
    return steps.reshape(planes.shape)


class _OpenCVLibrary:
    """The `ArrayLibrary` for NumPy arrays."""

    def space_to_depth(self, grey: Bytes) -> Bytes:
        side = INPUT_STRIDE_PX
        rows = len(grey) // side
        by_column = cv2.split(np.ascontiguousarray(grey).reshape(rows * side, -1, side))
        planes = np.empty((side, side, rows, grey.shape[1] // side), np.uint8)
        np.stack([each.reshape(rows, side, -1).swapaxes(0, 1) for each in by_column], 1, out=planes)
        return planes.reshape(side * side, rows, -1)

    def log_light(self, values: np.ndarray) -> Floats:
        rows = values.reshape(len(values), -1)
        if rows.dtype != np.uint8:
            rows = cv2.add(rows, 0, dtype=cv2.CV_8U)
        return cv2.LUT(rows, _LOG_LIGHT).reshape(values.shape)

    def sqrt(self, values: Floats) -> Floats:
        return np.sqrt(values)

    def pad_rows(self, plane: Floats, count: int) -> Floats:
        return np.concatenate([plane[:1]] * count + [plane] + [plane[-1:]] * count)
