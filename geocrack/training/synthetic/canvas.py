"""A scene while it is being drawn, and the ways of changing its light."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Floats
from geocrack.training.synthetic.fields import Shape, heading, shifted


def foreshortened(field: Floats, shape: Shape) -> Floats:
    """The field squeezed to `shape`, as a surface looks when it is seen at a slant."""
    return cv2.resize(field, shape[::-1], interpolation=cv2.INTER_AREA)


@dataclass(slots=True)
class Canvas:
    """A scene's light and sun, and where its surface is covered. Drawing changes it in place."""

    light: Floats
    """(rows, columns, 3): the linear light that reaches the camera."""
    sun_angle: float
    """The direction in which shadows fall."""
    sun_slant: float
    """How strongly relief shows: 0 under cloud, about 1 in low sun."""
    hidden: Floats = field(init=False)
    """The share of each pixel in which something hides the surface."""
    unlabelled: Floats = field(init=False)
    """The share that is covered by something too small to count as hidden, such as a cable."""
    blocks: Floats = field(init=False)
    """The share that is block paving."""

    def __post_init__(self) -> None:
        self.hidden = np.zeros(self.shape, np.float32)
        self.unlabelled = np.zeros(self.shape, np.float32)
        self.blocks = np.zeros(self.shape, np.float32)

    @property
    def shape(self) -> Shape:
        """Its rows and columns."""
        return self.light.shape[0], self.light.shape[1]

    @property
    def level(self) -> float:
        """Its mean light."""
        return float(self.light[::8, ::8].mean())

    @property
    def downsun(self) -> Floats:
        """The unit vector in the direction in which shadows fall."""
        return heading(self.sun_angle)

    def foreshorten(self, shape: Shape) -> None:
        """Squeeze the scene to `shape`, as it looks when it is seen at a slant."""
        self.light = foreshortened(self.light, shape)
        self.hidden = foreshortened(self.hidden, shape)
        self.unlabelled = foreshortened(self.unlabelled, shape)
        self.blocks = foreshortened(self.blocks, shape)

    def scale(self, gain: Floats) -> None:
        """Multiply each pixel's light by its own gain, alike in all colours."""
        self.light *= cv2.merge([gain.astype(np.float32, copy=False)] * 3)

    def filter(self, share: Floats, gain: Floats | float) -> None:
        """Multiply the light by `gain`, a number or an RGB triple, in `share` of each pixel."""
        gains = np.broadcast_to(gain, 3).astype(np.float32)
        self.light *= cv2.merge([1 + share * (each - 1) for each in gains])

    def paint(self, share: Floats, colour: Floats | float) -> None:
        """Cover `share` of each pixel with a grey level, an RGB triple or an image."""
        share = share.astype(np.float32, copy=False)
        if np.ndim(colour) < 3:
            colours = np.broadcast_to(colour, 3).astype(np.float32)
            self.scale(1 - share)
            self.light += cv2.merge([share * each for each in colours])
        else:
            self.light = cv2.blendLinear(
                np.asarray(colour, np.float32), self.light, share, 1 - share
            )

    def groove_under(self, rng: Generator, gap: Floats, width_px: float) -> Floats:
        """Where to sink the surface so that its shadow falls on the crack `gap`."""
        return shifted(gap, self.downsun * (0.4 * width_px + 0.5) * rng.uniform(0.6, 1.3))

    def shading(self, height_px: Floats) -> Floats:
        """The gain that the sun gives a relief: slopes that face it are bright, the others dark."""
        dx, dy = (self.downsun * self.sun_slant / 2).tolist()
        slope = np.array([[0, -dy, 0], [-dx, 0, dx], [0, dy, 0]], np.float32)
        return np.clip(1 + cv2.filter2D(height_px, -1, slope), 0.15, 1.9)
