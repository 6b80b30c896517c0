"""From readings of the light across a crack to its width, with a 90% bound.

Blur spreads a thin crack's darkness but keeps its sum, and a wide crack shows its two edges. How
either relates to the true width depends on the crack's floor and rims, and on the camera's tone
curve and sharpening. The image does not state these, but the trough's shape and the surface's grain
hint at them. So a small quantile regression turns each reading into a width and a bound, and names
what most limits it. It judges whether the image is like those of the gauged cracks, with a maker's
contrast and worn rims, in which a crack looks about 0.7 px wider than in a plain or shrunk image.

The regression learns from simulated cracks and cameras. A thin crack shows too little of its shape,
so real measurements decide there: on cracks that were read with a gauge, the width is in proportion
to the darkness summed as the camera stored it. `python -m geocrack.training.widths` refits the
regression, that proportion, and a bias and a least bound from the same gauged cracks.
"""

from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from scipy.special import expit, softmax

from geocrack.core.crack_widths import WidthLimit, is_trusted
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs

MODEL_FILE = Path(__file__).with_name("widths.safetensors")

Weights = dict[str, Floats]
LIMITS_FROM = 4
"""The regression's first outputs are the width if the image is like those of the gauged cracks,
the width if it is not, the log of the bound, and the logit of that likeness. Its limits follow."""
LEARNT_LIMITS = WidthLimit.SUNLIT + 1
"""The regression gives a probability for this many of `WidthLimit`, from the first on."""
_MAYBE_SUNLIT = (0.1, 0.3)
"""Between these probabilities of a sunlit wall, the bound comes to allow for the whole of it."""
_THIN_PX = (2.5, 5)
"""Between these widths of the trough, the summed darkness gives way to the regression."""
_GAUGED_PRIOR = (1, 2), (2.5, 0)
"""Widths in pixels, and what is added at each to the log odds that an image is like those of the
gauged cracks. A hairline shows little of its camera, and most cameras are like theirs."""
_DECISIVENESS = 2
"""Multiplies those odds, since the likelier width has the least mean error. These three constants
balance the errors on gauged cracks, drawn ones and DeepCrack's training set."""
_FILLED_PX = 2
"""How much wider a crack that is filled with dust may be than the open one that it looks like."""
_SURELY_OPEN = 0.6
"""The least probability of a plain, open crack at which a station is trusted."""


class WidthEstimate(NamedTuple):
    """The width at each reading."""

    width_px: Floats
    error_px: Floats
    """The part of the 90% bound that averaging along the crack does not shrink."""
    limits: Floats
    """(n, m): the probability of each of the first m of `WidthLimit`."""


def from_outline(outline_px: Floats) -> WidthEstimate:
    """Return the mask's own width, for want of an image. Its edges may be a pixel out."""
    limit = np.where(outline_px < 4, WidthLimit.MASK_ONLY, WidthLimit.ROUGH_SURFACE)
    return WidthEstimate(outline_px, 1 + 0.2 * outline_px, np.eye(len(WidthLimit))[limit])


def from_light(
    readings: NDArray[np.void], slant: Floats, runs: Runs, weights: Weights | None = None
) -> WidthEstimate:
    """Return the widths from the `profiles.READING`s along each crack, as `runs` lays them out.

    `slant` is the cosine of the angle by which a profile missed the crack's true normal. Its sign
    says which side of the crack the profile began on. `weights` replace the shipped regression's.
    """
    weights = weights or shipped_weights()
    inputs, trough_px = features(readings, slant, runs)
    hidden = inputs
    for layer in ("first", "second"):
        hidden = np.maximum(hidden @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"], 0)
    outputs = hidden @ weights["last.weight"].T + weights["last.bias"]
    unit_px = output_unit_px(trough_px)
    if_gauged_px, if_other_px = trough_px + outputs[:, :2].T * unit_px
    log_odds = outputs[:, 3]
    expected_px = _between(if_other_px, if_gauged_px, expit(log_odds))

    summed_px = weights["gauge_scale"] * _near(readings["stored_px"] * np.abs(slant), runs)
    breadth = np.interp(trough_px, _THIN_PX, (0, 1))
    gauged_px = _between(summed_px, if_gauged_px - weights["gauge_bias_px"], breadth)
    gauged_share = expit(_DECISIVENESS * (log_odds + np.interp(summed_px, *_GAUGED_PRIOR)))
    width_px = np.maximum(_between(if_other_px, gauged_px, gauged_share), 0.1)
    # The bound holds the learnt one about the expected width, and the gauge's about its own.
    error_px = np.exp(outputs[:, 2].clip(-3, 3)) * unit_px + np.abs(width_px - expected_px)
    error_px = np.maximum(error_px, np.hypot(weights["gauge_error_px"], width_px - gauged_px))
    # A pit or a dark stone that touches the crack for a few pixels is not its width.
    width_px = np.minimum(width_px, 1.3 * runs.running_median(width_px, 7) + 0.3)
    limits = softmax(outputs[:, LIMITS_FROM:], axis=1)
    # A sunlit wall may be as broad as the shadow that was measured.
    unseen_px = np.interp(limits[:, WidthLimit.SUNLIT], _MAYBE_SUNLIT, (0, 1)) * (width_px + 1)
    unseen_px = np.maximum(unseen_px, limits[:, WidthLimit.FILLED] * _FILLED_PX)
    return WidthEstimate(width_px, np.maximum(error_px, unseen_px), limits)


def likeliest_limit(probabilities: Floats, stations: Runs) -> Ints:
    """Return a `WidthLimit` for each run of readings, from `WidthEstimate.limits`."""
    means = np.add.reduceat(probabilities, stations.first) / stations.sizes[:, None]
    is_plain = is_trusted(np.arange(probabilities.shape[1]))
    is_open = means[:, is_plain].sum(axis=1) >= _SURELY_OPEN
    return np.where(is_open[:, None] == is_plain, means, -1).argmax(axis=1).astype(np.uint8)


def features(readings: NDArray[np.void], slant: Floats, runs: Runs) -> tuple[Floats, Floats]:
    """Return the regression's inputs for each reading, and the trough's width at half depth.

    The regression predicts a correction to that width. It sees the trough as it is over 15 px of
    the crack, and everything over 75 px, where the grain of the surface averages out.
    """
    around = np.array([runs.shifted(step) for step in (-10, -5, 0, 5, 10)])

    near = partial(_near, runs=runs)

    def far(values: Floats) -> Floats:
        return values.take(around).mean(axis=0)

    size = {name: near(readings[name] * np.abs(slant)).clip(0.02) for name in _LENGTHS}
    trough_px = (size["core_px"] + size["skirt_px"]) / 2
    unit_px = output_unit_px(trough_px)
    depth = near(readings["depth"])
    trough = [
        np.log(trough_px),
        1 / (1 + trough_px),
        *((size[name] - trough_px) / unit_px for name in _LENGTHS),
        np.abs(depth).clip(0, 2),
        np.log(np.clip(1 - depth, 0.003, 10)) / 2,  # the floor's light, in which a black toe shows
    ]
    fine, coarse = (np.log(far(near(readings[name])) + 0.003) for name in _GRAINS)
    level = far(near(readings["level"]))
    surroundings = [
        5 * far(near(readings["halo"])),
        5 * far(near(readings["step"])),
        *(np.arcsinh(4 * np.abs(far(near(readings[name] * np.sign(slant))))) for name in _GLARES),
        np.log(level) / 2,
        level**4,  # how near the surface is to clipping
        coarse / 2,
        3 * (fine - coarse),
    ]
    columns = [*trough, *map(far, trough), *surroundings]
    return np.nan_to_num(np.column_stack(columns)).clip(-8, 8), trough_px


def output_unit_px(trough_px: Floats) -> Floats:
    """Return the unit of the regression's outputs, which grows so that wide cracks need no more."""
    return 1 + trough_px / 10


def _between(start: Floats, end: Floats, share: Floats) -> Floats:
    return start + share * (end - start)


def _near(values: Floats, runs: Runs) -> Floats:
    """The median of each reading and the two on either side."""
    return runs.running_median(values.astype(np.float32), 2).astype(float)


_LENGTHS = ("missing_px", "stored_px", "floor_px", "core_px", "foot_px", "skirt_px")
_GLARES = ("lip_px", "wall_px")
_GRAINS = ("fine_grain", "coarse_grain")


@cache
def shipped_weights() -> Weights:
    """Return the regression's weights and the gauge's constants, as geocrack ships them."""
    return {name: values.astype(float) for name, values in load_file(MODEL_FILE).items()}
