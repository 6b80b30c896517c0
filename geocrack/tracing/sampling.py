"""Values along short straight lines through an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Floats, Ints
from geocrack.core.runs import turned

Offsets = Sequence[float | Floats]
"""Displacements across rays, for all of them or for each."""

_ROUNDER = np.float32(2**18)
"""Adding this rounds a float32 to 1/32, so a sample is the same from any tile's origin."""


@dataclass(frozen=True, slots=True)
class Rays:
    """Straight lines that start at the centres of pixels. OpenCV takes fewer than 32,767."""

    pixel: Ints
    """(n, 2) columns and rows."""
    direction: Floats
    """(n, 2) unit vectors."""

    def __len__(self) -> int:
        return len(self.pixel)

    def __getitem__(self, which: Ints | Flags) -> "Rays":
        return Rays(self.pixel[which], self.direction[which])

    def perpendicular(self) -> "Rays":
        """Return rays from the same pixels, turned through a right angle."""
        return Rays(self.pixel, turned(self.direction))


@dataclass(frozen=True, slots=True)
class Sampler:
    """Reads one channel of an image window by bilinear interpolation.

    `image` holds the pixels of `box`, and `outside` is the value beyond it.
    """

    image: Bytes | Floats
    box: Box
    outside: float

    def at(self, pixel: Ints) -> Bytes | Floats:
        """Return the values of (n, 2) whole pixels."""
        return self.image[pixel[:, 1] - self.box.top, pixel[:, 0] - self.box.left]

    def along(self, rays: Rays, distances: Floats, aside: Offsets) -> Floats:
        """Return a (k, n) profile for each ray, averaged over the parallel lines of `lines`."""
        return self.lines(rays, distances, aside).sum(axis=0) / np.float32(len(aside))

    def lines(self, rays: Rays, distances: Floats, aside: Offsets) -> Floats:
        """Sample lines parallel to the rays, one for each sideways offset in `aside`.

        `distances` along the rays are (k, 1) or (k, n). The result is (len(aside), k, n).
        """
        shape = len(aside), len(distances), len(rays)
        if not len(rays):
            return np.zeros(shape, np.float32)
        direction = np.ascontiguousarray(rays.direction.T)
        origin = (rays.pixel.T - [[self.box.left], [self.box.top]]).astype(np.float32) - _ROUNDER
        normal = np.array([-direction[1], direction[0]])
        starts = np.array([origin + np.rint(32 * shift * normal) / 32 for shift in aside], "f4")
        x, y = (
            (distances.astype(np.float32) * step + _ROUNDER + start[:, None]).reshape(-1, len(rays))
            for step, start in zip(direction.astype(np.float32), starts.swapaxes(0, 1), strict=True)
        )
        how = cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, (self.outside,)
        return cv2.remap(self.image, x, y, *how).astype(np.float32, copy=False).reshape(shape)


@cache
def steps(first: float, last: float, count: int) -> Floats:
    """Return `count` evenly spaced distances, as a column."""
    return np.linspace(first, last, count, dtype=np.float32)[:, None]


def pick(values: Floats, row: Ints) -> Floats:
    """Return one value from each column, at that column's `row`."""
    return values[row, np.arange(values.shape[1])]


def first_drop_below(values: Floats, level: Floats, start: Ints | int = 0) -> Floats:
    """The fractional row after `start` at which each column first drops below `level`.

    It is the last row where the column never does.
    """
    last = len(values) - 1
    rows = np.arange(last + 1, dtype=np.uint8)[:, None]
    stops = (values < level) & (rows > np.asarray(start, np.uint8))
    row = last - (stops * (last - rows)).max(axis=0).astype(np.intp)
    before = pick(values, row - 1)
    after = pick(values, row)
    share = (before - level) / np.maximum(before - after, 1e-6)
    return row - 1 + np.where(after < level, share.clip(0, 1), 1)


def span(values: Floats, level: Floats, peak: Ints) -> tuple[Floats, Floats]:
    """The fractional rows on each side of `peak` between which a column stays above `level`."""
    last = len(values) - 1
    return last - first_drop_below(values[::-1], level, last - peak), first_drop_below(
        values, level, peak
    )
