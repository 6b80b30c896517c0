"""Runs a network that pools over its whole input, and so must see tiles of its training size.

The tiles lie on a grid that starts at the raster's corner, so a pixel gets the same answer in
whatever block it is asked for.
"""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes
from geocrack.networks import Logits


def overlap_of(tile_px: int) -> int:
    """About a sixth of a tile, in whole cells."""
    return max(tile_px // 6 // CELL_PX, 1) * CELL_PX


def tiles_over(box: Box, seen: Box, tile_px: int) -> list[Box]:
    """The tiles that touch `box`. `seen` reaches a tile past it, or to the raster's edge."""
    overlap = overlap_of(tile_px)
    step = tile_px - overlap

    def starts(first: int, last: int, edge: int) -> range:
        earliest = max((first - tile_px) // step + 1, 0) * step
        return range(earliest, max(min(last, edge - overlap), 1), step)

    return [
        Box(top, left, top + tile_px, left + tile_px)
        for top in starts(box.top, box.bottom, seen.bottom)
        for left in starts(box.left, box.right, seen.right)
    ]


def blended(
    network: Callable[[Bytes], Logits], rgb: Bytes, seen: Box, box: Box, tile_px: int, batch_px: int
) -> tuple[Tensor, Tensor]:
    """The probabilities of crack in `box` and of each kind of cell, from the pixels of `seen`."""
    tiles = tiles_over(box, seen, tile_px)
    span = Box(*tiles[0][:2], *tiles[-1][2:])
    crack, cells = (_Blend(span, tile_px, step_px) for step_px in (1, CELL_PX))
    for batch, pictures in _batches(tiles, rgb, seen, tile_px, batch_px):
        for blend, logits in zip((crack, cells), network(pictures), strict=True):
            blend.add(batch, logits.float().sigmoid_())
    return crack.mean(box)[0], cells.mean(box)


def _batches(
    tiles: list[Box], rgb: Bytes, seen: Box, tile_px: int, batch_px: int
) -> Iterator[tuple[list[Box], Bytes]]:
    """All are of one size, since another would round differently."""
    size = max(batch_px // tile_px**2, 1)
    for start in range(0, len(tiles), size):
        batch = tiles[start : start + size]
        pictures = np.zeros((size, tile_px, tile_px, 3), np.uint8)
        for picture, tile in zip(pictures, batch, strict=False):
            part = rgb[tile.clipped(seen).within(seen)]
            below, beside = (tile_px - side for side in part.shape[:2])
            picture[:] = cv2.copyMakeBorder(part, 0, below, 0, beside, cv2.BORDER_REFLECT_101)
        yield batch, pictures


class _Blend:
    """A weighted mean, in which each tile fades out across its overlaps."""

    def __init__(self, span: Box, tile_px: int, step_px: int) -> None:
        self._span, self._step_px = span.reduced(step_px), step_px
        centres = torch.arange(step_px / 2, tile_px, step_px)
        ramp = (torch.minimum(centres, tile_px - centres) / overlap_of(tile_px)).clamp(max=1)
        self._window = torch.outer(ramp, ramp)
        self._sums: Tensor | None = None
        """The last plane is the sum of the weights."""

    def add(self, tiles: list[Box], values: Tensor) -> None:
        if self._sums is None:
            self._sums = values.new_zeros(values.shape[1] + 1, *self._span.shape)
            self._window = self._window.to(values.device)
        for tile, planes in zip(tiles, values, strict=False):
            sums = self._sums[:, *tile.reduced(self._step_px).within(self._span)]
            sums[:-1] += planes * self._window
            sums[-1] += self._window

    def mean(self, box: Box) -> Tensor:
        assert self._sums is not None
        sums = self._sums[:, *box.reduced(self._step_px).within(self._span)]
        return sums[:-1] / sums[-1]
