"""Asphalt with cracks, drawn once and repeated to any size. It needs no data files and no GDAL."""

from dataclasses import replace

import numpy as np

from geocrack.training.synthetic import cracks, paths, surfaces
from geocrack.training.synthetic.camera import SimulatedCamera
from geocrack.training.synthetic.canvas import Canvas

SWATCH_PX = 2304
PIXEL_M = 0.002
_HABIT = paths.CrackStyle(width_px=3, grain_px=12, jaggedness=0.16, unevenness=0.15)
_ENDS = {
    4.0: [(150, 700), (2150, 620)],
    6.0: [(1750, 900), (1900, 2200)],
    2.5: [(300, 150), (1300, 330)],
    3.0: [(200, 2150), (900, 2100)],
}
"""By width in pixels: about half a metre of crack to a square metre."""


def swatch(alligator: bool = False) -> np.ndarray:
    """With `alligator`, a tenth of it is a net of 15 cm cells."""
    rng, shape = np.random.default_rng(0), (SWATCH_PX, SWATCH_PX)
    canvas = Canvas(np.full((*shape, 3), (0.175, 0.172, 0.17), np.float32), 0.9, 0.5)
    canvas.scale(surfaces.aggregate(rng, shape, 3, 0.3))
    drawn = []
    for width_px, ends in _ENDS.items():
        habit = replace(_HABIT, width_px=width_px)
        drawn.append(
            paths.with_widths(rng, paths.wander(rng, *np.array(ends, float), habit), habit)
        )
    if alligator:
        size_px = np.array([1300, 0.1 * SWATCH_PX**2 * 4 / np.pi / 1300])
        drawn += paths.block_cracking(rng, np.array([850, 1400]), size_px, 0, 75, _HABIT)
    cracks.carve(canvas, cracks.rasterise(shape, drawn), floor=0.12)
    return SimulatedCamera(blur_px=0.65).shoot(rng, canvas.light)


def repeated(rgb: np.ndarray, top: int, left: int, bottom: int, right: int) -> np.ndarray:
    """A part of the endless ground that `rgb` paves."""
    rows = rgb.take(range(top, bottom), axis=0, mode="wrap")
    return rows.take(range(left, right), axis=1, mode="wrap")
