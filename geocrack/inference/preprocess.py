"""fast-unet's `squares` as bytes, which come out the same in any block and on any device.

Logarithms come from a table, each sum has a fixed order, and IEEE 754 allows every other step one
result only. So the steps are written once, for NumPy's arrays and torch's alike.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from geocrack.networks.integers import AROUND_STEP, DARK, DETAIL_STEP, SIGNED_ZERO

LOGS = np.log((np.arange(256) + DARK) / 128).astype(np.float32)
_ROOT_GAIN = 237
"""It spreads the fourth root of any roughness over that table."""

Array = Any


class Library(NamedTuple):
    """The steps that NumPy and torch spell differently."""

    grey: Callable[[Array], Array]
    halved: Callable[[Array], Array]
    """Both take and give bytes, and round as OpenCV does."""
    logs: Callable[[Array], Array]
    sqrt: Callable[[Array], Array]
    signed_bytes: Callable[[Array], Array]
    joined: Callable[[Sequence[Array]], Array]
    merged: Callable[[Sequence[Array]], Array]
    """Planes as channels."""
    in_fours: Callable[[Sequence[Array]], Array]
    """As `merged`, for planes whose every four bytes in a row stay together."""
    strip_px: int
    """How many pixels go through the steps together."""


def squares(rgb: Array, use: Library) -> Array:
    """From (H, W, 3) bytes to (H/4, W/4, 20)."""
    rows, width_px = len(rgb) // 4, rgb.shape[1]
    step = max(use.strip_px // (4 * width_px), 1)
    strips = [slice(top, top + step) for top in range(0, rows, step)]
    grey = use.grey(rgb).reshape(rows, -1)
    lights, means, mean_squares = [], [], []
    for strip in strips:
        lights.append(light := use.logs(grey[strip]).reshape(-1, 4, width_px))
        means.append(_in_squares(light))
        mean_squares.append(_in_squares(light * light))
    mean = use.joined(means)
    spread = use.sqrt((use.joined(mean_squares) - mean * mean).clip(0)) + 0.02
    level, roughness = _surroundings(mean, use), _surroundings(spread, use)

    colours = use.logs(use.halved(use.halved(rgb)))
    red, green, blue = (colours[..., band] for band in range(3))
    root = use.signed_bytes(use.sqrt(use.sqrt(roughness)) * _ROOT_GAIN - (DARK + SIGNED_ZERO))
    grain = use.logs(root) * 2 + (1.3 + 2 * math.log(128 / _ROOT_GAIN))
    around = use.merged([(red - blue) * 2, green * 4 - (red + blue) * 2, level, grain])
    around, gain = use.signed_bytes(around * (1 / AROUND_STEP)), 1 / (roughness * DETAIL_STEP)

    features = []
    for strip, light in zip(strips, lights, strict=True):
        light -= use.merged([level[strip]] * 4).reshape(-1, 1, width_px)
        light *= use.merged([gain[strip]] * 4).reshape(-1, 1, width_px)
        detail, rest = use.signed_bytes(light), around[strip].reshape(-1, width_px)
        features.append(use.in_fours([*(detail[:, row] for row in range(4)), rest]))
    return use.joined(features)


def _in_squares(rows: Array) -> Array:
    """The mean of each square, from (H/4, 4, W)."""
    sums = rows[:, 0] + rows[:, 1]
    sums += rows[:, 2]
    sums += rows[:, 3]
    pairs = sums[:, ::2] + sums[:, 1::2]
    return (pairs[:, ::2] + pairs[:, 1::2]) * (1 / 16)


def _surroundings(cells: Array, use: Library) -> Array:
    """The mean over 9x9 cells."""
    for _ in ("down", "across"):
        cells = use.joined([cells[:1]] * 4 + [cells] + [cells[-1:]] * 4)
        for apart in (1, 3):
            cells = cells[: -2 * apart] + cells[apart:-apart] + cells[2 * apart :]
        cells = cells.T
    return cells * (1 / 81)
