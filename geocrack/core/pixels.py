"""The arrays that pass between reading, inference and tracing."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from geocrack.core.grid import Box

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Empty = Callable[[tuple[int, ...], DTypeLike], np.ndarray]
"""As `np.empty`, but it may give the same memory each time."""

CELL_PX = 16
"""The side of the cells in which `ProbabilityMap` judges the surface."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ImageWindow:
    """A part of a picture."""

    box: Box
    rgb: Bytes
    """(rows, columns, 3), sRGB, with black at zero."""
    valid: Flags | None = None
    """Where there is ground. None means everywhere."""

    def part(self, box: Box) -> "ImageWindow":
        """A view of what it shares with `box`."""
        index = (box := box.clipped(self.box)).within(self.box)
        valid = None if self.valid is None else self.valid[index]
        return ImageWindow(box=box, rgb=self.rgb[index], valid=valid)


@dataclass(frozen=True, slots=True, kw_only=True)
class ProbabilityMap:
    """What a network, or a mask made elsewhere, says of a part of a picture. 255 is certain."""

    box: Box
    """Its top and left are multiples of `CELL_PX`."""
    crack: Bytes
    """For each pixel, the probability that it lies in a crack."""
    sealed: Bytes | None = None
    """For each cell, the probability that a crack there is a band of sealant."""
    surface: Bytes | None = None
    """For each cell, the probability that it shows a built surface, where a crack could be seen."""

    @classmethod
    def of_valid_pixels(
        cls, window: ImageWindow, box: Box, crack: Bytes, cells: Bytes
    ) -> "ProbabilityMap":
        """Gather a network's output, with no crack where `window` has nodata.

        `cells` holds the planes `sealed` and `surface`, or none if the network lacks that head.
        """
        if window.valid is not None:
            crack = crack * window.valid[box.within(window.box)].view(np.uint8)
        sealed, surface = cells if len(cells) else (None, None)
        return cls(box=box, crack=crack, sealed=sealed, surface=surface)

    def is_crack(self, threshold: float) -> Flags:
        return self.crack >= max(round(255 * threshold), 1)


def grown(mask: Flags, radius_px: int) -> Flags:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    return cv2.dilate(mask.view(np.uint8), disc) > 0


def to_linear(srgb: Floats) -> Floats:
    """sRGB values from 0 to 1 as linear light."""
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def to_srgb(light: Floats) -> Bytes:
    """Linear light from 0 to 1 as sRGB bytes."""
    light = np.clip(light, 0, 1)
    srgb = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    return (srgb * 255 + 0.5).astype(np.uint8)


LINEAR = to_linear(np.arange(256) / 255).astype(np.float32)
"""The linear light of each sRGB byte."""
