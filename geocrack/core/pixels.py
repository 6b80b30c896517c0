"""The arrays that pass between reading, inference and tracing."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from geocrack.core.grid import Box

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.floating]
Ints = NDArray[np.integer]

CELL_PX = 16
"""The side of the cells in which `ProbabilityMap` judges the surface."""
CELL_PLANES = ("sealed", "surface", "blocks", "pattern", "narrowest", "clear")
"""What a network may say of each cell, in its order. An older fast-unet has the first two."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ImageWindow:
    """The pixels of one box of an image."""

    box: Box
    rgb: Bytes
    """(rows, columns, 3), sRGB, with black at zero."""
    valid: Flags | None = None
    """Which pixels are not nodata. None means all."""

    def part(self, box: Box) -> "ImageWindow":
        """A view of what it shares with `box`."""
        index = (box := box.clipped(self.box)).within(self.box)
        valid = None if self.valid is None else self.valid[index]
        return ImageWindow(box=box, rgb=self.rgb[index], valid=valid)


@dataclass(frozen=True, slots=True, kw_only=True)
class ProbabilityMap:
    """What a network, or a mask made elsewhere, says of one box of an image. 255 is certain."""

    box: Box
    """Its top and left are multiples of `CELL_PX`."""
    crack: Bytes
    """For each pixel, the probability that it lies in a crack."""
    sealed: Bytes | None = None
    """For each cell, the probability that a crack there is a band of sealant."""
    surface: Bytes | None = None
    """For each cell, the probability that it shows a built surface, and not a plant or a car."""
    blocks: Bytes | None = None
    """For each cell, the probability that it shows units with joints, such as setts or bricks."""
    pattern: Bytes | None = None
    """For each cell, the probability that it lies in an area of pattern cracking."""
    narrowest: Bytes | None = None
    """For each cell, the narrowest crack that would be found: `2 v / (255 - v)` pixels wide."""
    clear: Bytes | None = None
    """For each cell, the share of the cracks that is still found despite its shade or blur."""

    @classmethod
    def of_valid_pixels(
        cls, window: ImageWindow, box: Box, crack: Bytes, cells: Iterable[Bytes]
    ) -> "ProbabilityMap":
        """Gather a network's output, with no crack where `window` has nodata.

        `cells` holds as many of the `CELL_PLANES` as the network has.
        """
        if window.valid is not None:
            crack = crack * window.valid[box.within(window.box)].view(np.uint8)
        return cls(box=box, crack=crack, **dict(zip(CELL_PLANES, cells, strict=False)))

    @property
    def cells(self) -> list[Bytes]:
        """Those of the `CELL_PLANES` that it has."""
        return [plane for name in CELL_PLANES if (plane := getattr(self, name)) is not None]

    def is_crack(self, threshold: float) -> Flags:
        """Mark the pixels whose probability reaches `threshold`, which is from 0 to 1."""
        return self.crack >= max(round(255 * threshold), 1)


def grown(mask: Flags, radius_px: int) -> Flags:
    """Dilate a mask by a disc."""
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
