"""Fits the early exit of an int8 fast-unet: the head that says where a crack may be.

It is a logistic regression, from the features before the last decoder to what that decoder finds.
So it needs no labels.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from geocrack.core.cells import per_cell
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Floats, ImageWindow
from geocrack.inference.onnx_backend import OnnxBackend, run_graph
from geocrack.inference.onnx_graph import build_encoder
from geocrack.networks.int8 import LARGEST_WEIGHT, LOGIT_SCALE, Kernel, QuantisedUNet
from geocrack.networks.topology import DECODER_REACH_PX

_FEATURE_PX = 8

# Chosen on the research sets' validation pictures.
_LEAST_PROBABILITY = 0.2
"""A little under the lowest that is traced at the usual threshold."""
_FEWEST_EXAMPLES = 2000
"""With fewer features in a crack than this, the network gets no early exit."""
_NEWTON_STEPS = 10
_RIDGE = 1000
"""Holds the weights of channels that hardly vary near zero. Features are bytes, so it is large."""


def with_early_exit(network: QuantisedUNet, crops: Iterable[Bytes]) -> QuantisedUNet:
    """Return `network` with the stage `candidates`, fitted on RGB crops of whole 16 px cells."""
    examples = [_examples(network, rgb) for rgb in crops]
    features, is_crack = (np.concatenate(parts) for parts in zip(*examples, strict=True))
    if min(is_crack.sum(), (~is_crack).sum()) < _FEWEST_EXAMPLES:
        return network
    slopes, intercept = _logistic_regression(features, is_crack)
    step = np.abs(slopes).max() / LARGEST_WEIGHT
    weight = np.rint(slopes / step)
    # The bias makes up for the rounding of the weights, at the features' mean.
    bias = intercept / step - features.mean(axis=0) @ weight
    kernel = Kernel(
        weight=weight.astype(np.int8).reshape(1, -1, 1, 1),
        bias=np.array([round(bias)], np.int32),
        gain=np.array([step / LOGIT_SCALE], np.float32),
    )
    return QuantisedUNet(network.stages | {"candidates": [kernel]})


def _examples(network: QuantisedUNet, rgb: Bytes) -> tuple[Bytes, Flags]:
    """A crop's (n, channels) features, and whether the decoder finds a crack under each."""
    window = ImageWindow(box=Box(0, 0, *rgb.shape[:2]), rgb=rgb)
    halo = DECODER_REACH_PX // _FEATURE_PX
    with_halo = run_graph(build_encoder, network, window, window.box)["merged8"]
    features = with_halo[halo:-halo, halo:-halo]
    peaks = per_cell(OnnxBackend(network)(window, window.box).crack, np.maximum, _FEATURE_PX)
    return features.reshape(peaks.size, -1), peaks.ravel() >= 255 * _LEAST_PROBABILITY


def _logistic_regression(features: Bytes, is_crack: Flags) -> tuple[Floats, float]:
    """Return the slopes, and the logit at the features' mean, by Newton's method with a ridge."""
    centred = np.column_stack([features - features.mean(axis=0), np.ones(len(features))])
    penalty = np.diag([*[_RIDGE] * features.shape[1], 0])
    fitted = np.zeros(centred.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = expit(centred @ fitted)
        curvature = (centred.T * (chance * (1 - chance))) @ centred + penalty
        fitted += np.linalg.solve(curvature, centred.T @ (is_crack - chance) - penalty @ fitted)
    return fitted[:-1], fitted[-1]
