"""The one resampling that takes a picture's pixels to the mosaic's."""

import cv2
import numpy as np

from geocrack.core.pixels import CELL_PX, Bytes, Floats
from geocrack.mosaicking.scene import Scene, View, unit_lattice

_ALIASES_FROM = 1.5
"""How many of a picture's pixels one of the mosaic's may span before thin lines break up."""


def prefiltered(rgb: Bytes, view: View, scene: Scene, pixel: float) -> Bytes:
    """Return a picture, smoothed as a coarser camera would have if `pixel` is much the larger."""
    pixels = unit_lattice(5, 5) * view.lens.size
    points, *beside = (scene.surface.seen_at(view, pixels + x) for x in ((0, 0), (1, 0), (0, 1)))
    sides = np.linalg.norm(np.array(beside) - points, axis=-1).reshape(2, -1)
    spans = pixel / np.nan_to_num(sides, nan=np.inf).min(axis=1)
    if spans.max() < _ALIASES_FROM:
        return rgb
    across, down = 0.4 * np.sqrt(np.maximum(spans**2 - 1, 0.01))
    return cv2.GaussianBlur(rgb, None, sigmaX=across, sigmaY=down)


def to_pixels(values: Floats) -> Floats:
    """Interpolate values at the centres of cells to each pixel, but for the outermost cells'."""
    fine = cv2.resize(values.astype(np.float32), None, fx=CELL_PX, fy=CELL_PX)
    return fine[CELL_PX:-CELL_PX, CELL_PX:-CELL_PX]


def resampled(rgb: Bytes, pixels: Floats) -> Bytes:
    """Draw cells of the mosaic, given where their centres and one more ring lie in a picture."""
    places = to_pixels(np.nan_to_num(pixels - 0.5))
    return cv2.remap(rgb, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
