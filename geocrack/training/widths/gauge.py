"""Profiles across real cracks whose widths were read with a gauge, and calibration against them.

The table is that of Benz and Rodehorst, "Model-based Crack Width Estimation using Rectangle
Transform" (MVA 2021), with columns `point`, `width_px` and `profile`.
"""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geocrack.core.pixels import Bytes, Floats
from geocrack.core.runs import Runs
from geocrack.tracing import widths
from geocrack.tracing.sampling import Rays
from geocrack.training.widths.scenes import read_across

_PADDING_PX = 48
_STRIP_PX = 128
_SCALES = np.arange(0.5, 2, 0.02)
_BIASES_PX = np.arange(-0.5, 1, 0.02)


class GaugedCrack(NamedTuple):
    """A profile of grey values across a crack, with the width that the gauge showed."""

    profile: Floats
    width_px: float

    @property
    def image(self) -> Bytes:
        """The profile repeated down a strip, as RGB."""
        row = np.rint(np.pad(self.profile, _PADDING_PX, "edge")).astype(np.uint8)
        return np.tile(row[None, :, None], (_STRIP_PX, 1, 3))

    @property
    def column(self) -> int:
        """The darkest column near the middle of `image`."""
        first = len(self.profile) // 2 - 4
        return _PADDING_PX + first + int(self.profile[first : first + 9].argmin())


def read_gauged(path: Path) -> tuple[list[GaugedCrack], list[GaugedCrack]]:
    """Return the cracks in two halves, of alternate points, so that each can check the other."""
    table = pd.read_csv(path)
    is_second = table["point"].rank(method="dense") % 2 == 0
    cracks = [
        GaugedCrack(np.array(row.profile.split(), float), row.width_px)
        for row in table.itertuples()
    ]
    return list(compress(cracks, ~is_second)), list(compress(cracks, is_second))


def calibrate(weights: widths.Weights, cracks: Sequence[GaugedCrack]) -> widths.Weights:
    """Return the regression's weights with the three constants that the gauge sets.

    `gauge_scale` turns summed darkness into width, and `gauge_bias_px` corrects the regression,
    each with the least mean error. `gauge_error_px` then holds nine errors in ten.
    """
    readings = np.concatenate([_reading(crack) for crack in cracks])
    gauged_px = np.array([crack.width_px for crack in cracks])
    each = Runs(np.ones(len(cracks), int))
    scale = min(_SCALES, key=lambda trial: np.abs(trial * readings["stored_px"] - gauged_px).mean())

    def with_bias(bias_px: float) -> widths.Weights:
        return weights | {"gauge_scale": np.array([scale]), "gauge_bias_px": np.array([bias_px])}

    def errors_px(trial: widths.Weights) -> Floats:
        estimate = widths.from_light(readings, np.ones(len(cracks)), each, trial)
        return np.abs(estimate.width_px - gauged_px)

    best = min(map(with_bias, _BIASES_PX), key=lambda trial: errors_px(trial).mean())
    return best | {"gauge_error_px": np.quantile(errors_px(best), [0.9])}


def _reading(crack: GaugedCrack) -> NDArray[np.void]:
    across = Rays(np.array([[crack.column, _STRIP_PX // 2]]), np.array([[1.0, 0.0]]))
    return read_across(crack.image, across, np.zeros(1, np.float32), outline_px=3)
