"""Runs a network that pools over its whole input, and so must see crops of its training size.

The crops overlap and are blended. They lie on a grid that starts at the raster's corner, so a pixel
gets the same answer in whatever tile it is asked for.
"""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from geocrack.core.grid import Box, hull
from geocrack.core.pixels import CELL_PX, Bytes, ImageWindow
from geocrack.networks import Logits

_CROP_TO_OVERLAP = 6
"""Chosen by judgement."""


def overlap_of(crop_px: int) -> int:
    """Return how far neighbouring crops overlap: about a sixth of their side, in whole cells."""
    return max(crop_px // _CROP_TO_OVERLAP // CELL_PX, 1) * CELL_PX


def blended(
    network: Callable[[Bytes], Logits], window: ImageWindow, box: Box, crop_px: int, batch_px: int
) -> tuple[Tensor, Tensor]:
    """Return the probabilities of the pixels and of the cells in `box`.

    Args:
        network: Maps a batch of (N, crop_px, crop_px, 3) bytes to logits.
        window: The image. It reaches one crop past `box`, or to the raster's edge.
        box: The pixels that are wanted.
        crop_px: The side of a crop.
        batch_px: The most pixels in a batch, which has at least one crop.
    """
    crops = _crops_touching(box, window.box, crop_px)
    crack = _WeightedMean(hull(crops), crop_px, stride_px=1)
    cells = _WeightedMean(hull(crops), crop_px, stride_px=CELL_PX)
    batch_size = max(batch_px // crop_px**2, 1)
    for first in range(0, len(crops), batch_size):
        batch = crops[first : first + batch_size]
        # The last batch is filled up, since one of another size would round differently.
        images = np.zeros((batch_size, crop_px, crop_px, 3), np.uint8)
        images[: len(batch)] = [_mirrored_pixels(window, crop) for crop in batch]
        logits = network(images)
        crack.add(batch, logits.crack.float().sigmoid_())
        cells.add(batch, logits.cells.float().sigmoid_())
    return crack.over(box)[0], cells.over(box)


def _crops_touching(box: Box, extent: Box, crop_px: int) -> list[Box]:
    """List the crops that touch `box`, without any that adds nothing at the raster's edge."""
    overlap_px = overlap_of(crop_px)
    step_px = crop_px - overlap_px

    def starts(first: int, last: int, edge: int) -> range:
        earliest = max((first - crop_px) // step_px + 1, 0) * step_px
        return range(earliest, max(min(last, edge - overlap_px), 1), step_px)

    return [
        Box(top, left, top + crop_px, left + crop_px)
        for top in starts(box.top, box.bottom, extent.bottom)
        for left in starts(box.left, box.right, extent.right)
    ]


def _mirrored_pixels(window: ImageWindow, crop: Box) -> Bytes:
    """Return the pixels of a crop. Past the raster's edge, the image is mirrored."""
    inside = window.part(crop)
    _, _, below, beside = inside.box.margins_in(crop)
    return cv2.copyMakeBorder(inside.rgb, 0, below, 0, beside, cv2.BORDER_REFLECT_101)


class _WeightedMean:
    """The mean of overlapping crops, in which each one fades out towards its edges."""

    def __init__(self, span: Box, crop_px: int, stride_px: int) -> None:
        self._grid = span.reduced(stride_px)
        self._stride_px = stride_px
        centres = torch.arange(stride_px / 2, crop_px, stride_px)
        ramp = (torch.minimum(centres, crop_px - centres) / overlap_of(crop_px)).clamp(max=1)
        self._weights = torch.outer(ramp, ramp)
        self._sums: Tensor | None = None
        """A weighted sum for each channel, and last the sum of the weights."""

    def add(self, crops: list[Box], values: Tensor) -> None:
        if self._sums is None:
            self._sums = values.new_zeros(values.shape[1] + 1, *self._grid.shape)
            self._weights = self._weights.to(values.device)
        for crop, channels in zip(crops, values, strict=False):
            sums = self._sums_in(crop)
            sums[:-1] += channels * self._weights
            sums[-1] += self._weights

    def over(self, box: Box) -> Tensor:
        sums = self._sums_in(box)
        return sums[:-1] / sums[-1]

    def _sums_in(self, box: Box) -> Tensor:
        assert self._sums is not None
        return self._sums[:, *box.reduced(self._stride_px).within(self._grid)]
