"""Probes: cracks of known width that are planted in a crop, to see which the network finds.

The cell head must say what would be found on ground that may have no crack. So it is shown the crop
without the probes, and learns what became of them in a copy.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Bytes, Floats
from geocrack.training.synthetic import cracks, paths
from geocrack.training.synthetic.fields import blur, heading, log_uniform, noise, somewhere

# All chosen by judgement.
_WIDTHS_PX = (0.4, 7)
_FLOORS = (0.12, 0.45)
"""The share of the surface's light that an open crack reflects."""
_PROBES_A_CROP = 4
_LAYOUTS = 400
"""So many are drawn, and then used again and again."""
_GAMMA = 2.2


def plant_probes(rng: Generator, rgb: Bytes) -> tuple[Bytes, Floats]:
    """Return a square crop with probes in it, and a plane of their widths on their centre lines."""
    gain, widths_px = _layout(int(rng.integers(_LAYOUTS)), len(rgb))
    turns = int(rng.integers(4))
    gains = cv2.merge([np.rot90(gain, turns)] * 3)
    return cv2.multiply(rgb, gains, dtype=cv2.CV_8U), np.rot90(widths_px, turns)


@lru_cache(maxsize=_LAYOUTS)
def _layout(seed: int, side_px: int) -> tuple[Floats, Floats]:
    """The gain in sRGB values that some probes cause, and their widths."""
    rng = np.random.default_rng(seed)
    shape = (side_px, side_px)
    light = np.ones(shape, np.float32)
    widths_px = np.zeros(shape, np.float32)
    debris = np.exp(noise(rng, shape, 5) * 0.2)
    for width_px in sorted(log_uniform(rng, *_WIDTHS_PX) for _ in range(_PROBES_A_CROP)):
        style = paths.CrackStyle(
            width_px=width_px,
            grain_px=log_uniform(rng, 3, 9) + width_px,
            jaggedness=rng.uniform(0.12, 0.3),
            unevenness=0.25,
            blunt=True,
        )
        middle = somewhere(rng, shape, 0.1)
        reach = heading(rng.uniform(0, np.pi)) * side_px * 1.3
        points = paths.wander(rng, middle - reach, middle + reach, style)
        gap = cracks.rasterise(shape, [paths.with_widths(rng, points, style)])
        light *= 1 - gap * np.maximum(1 - log_uniform(rng, *_FLOORS) * debris, 0)
        cv2.polylines(widths_px, [points.astype(np.int32)], False, width_px)
    return blur(light, rng.uniform(0.5, 0.8)) ** (1 / _GAMMA), widths_px
