"""Fits the early exit of an int8 fast-unet: the head that says where a crack may be.

It is a logistic regression, from the features before the last decoder to what that decoder finds.
So it needs no labels. Its cut-off is low, since a crack that it passes over is not seen.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from geocrack.core.cells import per_cell
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Floats, ImageWindow
from geocrack.inference.onnx_backend import OnnxBackend, run_graph
from geocrack.inference.onnx_graph import build_encoder
from geocrack.networks.int8 import LARGEST_WEIGHT, Kernel, QuantisedUNet
from geocrack.networks.topology import DECODER_REACH_PX

_FEATURE_PX = 8

# Chosen on the research sets' validation pictures.
_LEAST_PROBABILITY = 0.2
"""A little under the lowest that is traced at the usual threshold."""
_MISSED_SHARE = 0.03
"""Of the features that reach it. Nearly all those lie beside a candidate, and are decoded too."""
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
    slopes = _logistic_slopes(features, is_crack)
    weight = np.rint(slopes * LARGEST_WEIGHT / np.abs(slopes).max())
    cut_off = np.quantile(features[is_crack] @ weight, _MISSED_SHARE)
    kernel = Kernel(
        weight=weight.astype(np.int8).reshape(1, -1, 1, 1),
        bias=np.array([-cut_off], np.int32),
        gain=np.ones(1, np.float32),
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


def _logistic_slopes(features: Bytes, is_crack: Flags) -> Floats:
    """Fit a ridge logistic regression by Newton's method, and return all but its intercept."""
    centred = np.column_stack([features - features.mean(axis=0), np.ones(len(features))])
    penalty = np.diag([*[_RIDGE] * features.shape[1], 0])
    fitted = np.zeros(centred.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = expit(centred @ fitted)
        curvature = (centred.T * (chance * (1 - chance))) @ centred + penalty
        fitted += np.linalg.solve(curvature, centred.T @ (is_crack - chance) - penalty @ fitted)
    return fitted[:-1]
