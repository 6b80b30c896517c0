"""Shows a network an image at the size and the exposure that suit it.

A network knows cracks up to a few tens of pixels wide, in daylight. A close-up, an oversampled
export or a night photo is therefore shrunk or brightened first. The probabilities are enlarged
again, so lines are traced and widths are measured in the image's own pixels.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import cv2
import numpy as np

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, ImageWindow, ProbabilityMap
from geocrack.inference.preprocess import padded_pixels


class WindowSegmenter(Protocol):
    """A `Segmenter`, or a back end."""

    @property
    def halo_px(self) -> int:
        """How far past a box it needs to see the image."""

    def __call__(self, window: ImageWindow, box: Box, /) -> ProbabilityMap:
        """Return the probabilities in `box`, whose top and left are multiples of `CELL_PX`."""


@dataclass(frozen=True)
class AdjustedSegmenter:
    """A segmenter that sees every window of one raster shrunk and brightened alike."""

    segmenter: WindowSegmenter
    downscale: int = 1
    """How many times the image is shrunk: a power of two."""
    gain: float = 1
    """The factor on the values of dark pixels."""
    wide_downscale: int | None = None
    """A larger downscale for a second pass, which adds cracks too wide for the first."""

    @property
    def halo_px(self) -> int:
        """How far past a box the image can affect what is found in it."""
        coarsest = self.wide_downscale or self.downscale
        if coarsest == 1:
            return self.segmenter.halo_px
        return (self.segmenter.halo_px + 2 * CELL_PX) * coarsest

    def __call__(self, window: ImageWindow, box: Box) -> ProbabilityMap:
        """Return the probabilities in `box`, in the window's own pixels and cells."""
        window = brightened(window, self.gain)
        found = self._one_pass(window, box, self.downscale)
        if self.wide_downscale is None:
            return found
        wide = self._one_pass(window, box, self.wide_downscale)
        # From close by, the inside of a very wide crack does not look like a surface.
        names = ["crack"] if found.surface is None else ["crack", "surface"]
        either = {name: np.maximum(getattr(found, name), getattr(wide, name)) for name in names}
        return replace(found, **either)

    def _one_pass(self, window: ImageWindow, box: Box, downscale: int) -> ProbabilityMap:
        if downscale == 1:
            return self.segmenter(window, box)
        # One more pixel on each side, to interpolate with.
        small_box = box.reduced(downscale).grown(1).snapped(CELL_PX)
        needed = small_box.grown(self.segmenter.halo_px).enlarged(downscale)
        small = shrunk(window.part(needed), downscale)
        found = self.segmenter(small, small_box.clipped(small.box))

        enlarged = partial(cv2.resize, dsize=None, fx=downscale, fy=downscale)
        covered = found.box.enlarged(downscale)
        crack = enlarged(found.crack, interpolation=cv2.INTER_LINEAR_EXACT)[box.within(covered)]
        index = box.reduced(CELL_PX).within(covered.reduced(CELL_PX))
        cells = [enlarged(plane, interpolation=cv2.INTER_NEAREST)[index] for plane in found.cells]
        return ProbabilityMap.of_valid_pixels(window, box, np.ascontiguousarray(crack), cells)


def brightened(window: ImageWindow, gain: float) -> ImageWindow:
    """Multiply dark values by `gain`, and lighter ones by less, so that none is clipped.

    Only brightness is raised. Colour in a dark image is mostly noise, which looks like foliage.
    """
    if gain == 1:
        return window
    values = np.arange(256)
    lift = np.rint(gain * values / (1 + (gain - 1) * values / 255) - values).astype(np.uint8)
    added = cv2.LUT(cv2.cvtColor(window.rgb, cv2.COLOR_RGB2GRAY), lift)
    rgb = cv2.add(window.rgb, cv2.cvtColor(added, cv2.COLOR_GRAY2RGB))
    return ImageWindow(box=window.box, rgb=rgb, valid=window.valid)


def shrunk(window: ImageWindow, downscale: int) -> ImageWindow:
    """Average squares of `downscale` pixels, a power of two. Nodata is no longer marked."""
    rgb = padded_pixels(window, window.box.snapped(downscale))
    for _ in range(downscale.bit_length() - 1):  # OpenCV halves far faster than it quarters
        rgb = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return ImageWindow(box=window.box.reduced(downscale), rgb=rgb)
