"""An image as linear light, converted only where it is read."""

from dataclasses import dataclass

import cv2
import numpy as np

from geocrack.core.grid import Box
from geocrack.core.pixels import LINEAR, Flags, Floats, ImageWindow, Ints
from geocrack.tracing.sampling import Offsets, Rays, Sampler

DARKEST = 1e-4
"""The least light that is read, so that ratios stay finite on pure black."""

_LIGHT = np.maximum(LINEAR, np.float32(DARKEST))
_CELL_PX = 48
"""Most readings stay this close to the skeleton."""


@dataclass(frozen=True, slots=True)
class LinearLight(Sampler):
    """A sampler of an image's luminance in linear light, which is NaN at nodata.

    Only the cells near the skeleton are converted, so rays must start from the pixels that were
    given to `around`.
    """

    window: ImageWindow
    is_known: Flags
    """For each cell, whether it has been converted."""

    @classmethod
    def around(cls, window: ImageWindow, pixel: Ints, reach_px: int) -> "LinearLight":
        """Return a sampler for rays of up to `reach_px` from each of (n, 2) pixels."""
        left, top = pixel.min(axis=0).tolist()
        right, bottom = pixel.max(axis=0).tolist()
        box = Box(top, left, bottom + 1, right + 1).grown(reach_px + 1)
        window = window.part(box)
        cells = np.zeros([-(-side // _CELL_PX) for side in window.box.shape], bool)
        light = cls(np.empty(window.box.shape, np.float32), window.box, np.nan, window, cells)
        light._convert(pixel, _CELL_PX)
        return light

    def lines(self, rays: Rays, distances: Floats, aside: Offsets) -> Floats:
        ahead_px = np.fmax.reduce(np.abs(distances), axis=0, initial=0)
        aside_px = np.fmax.reduce(np.abs(np.hstack(aside)), initial=0)
        reach_px = np.broadcast_to(np.hypot(ahead_px, aside_px) + 2, len(rays))
        if (is_far := reach_px > _CELL_PX).any():
            self._convert(rays.pixel[is_far], reach_px[is_far].max())
        return Sampler.lines(self, rays, distances, aside)

    def _convert(self, pixel: Ints, reach_px: float) -> None:
        cells = np.zeros(self.is_known.shape, np.uint8)
        column, row = ((pixel - (self.box.left, self.box.top)) // _CELL_PX).T
        cells[row, column] = 1
        side = 2 * int(np.ceil(reach_px / _CELL_PX)) + 1
        needed = cv2.dilate(cells, np.ones((side, side), np.uint8)) > self.is_known
        self.is_known[needed] = True
        rows, edges = np.nonzero(np.diff(needed, prepend=False, append=False))
        rgb, valid = self.window.rgb, self.window.valid
        runs = _CELL_PX * np.column_stack([rows[::2], edges[::2], edges[1::2]])
        for top, left, right in runs.tolist():
            strip = np.s_[top : top + _CELL_PX, left:right]
            # Luma is what JPEG keeps at full resolution.
            cv2.LUT(cv2.cvtColor(rgb[strip], cv2.COLOR_RGB2GRAY), _LIGHT, self.image[strip])
            if valid is not None:
                np.copyto(self.image[strip], np.nan, where=~valid[strip])
