"""The 8-bit fast-unet on a CPU, as the layers that `sweep` takes."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from geocrack.core.pixels import Bytes, Floats
from geocrack.inference.convolving import convolution
from geocrack.inference.preprocess import LOGS, Library, squares
from geocrack.inference.sweeping import Layer
from geocrack.networks.integers import (
    SIGNED_PARTS,
    SIGNED_ZERO,
    SQUARES_REACH_PX,
    Kernel,
    QuantisedUNet,
    wired,
)


def _signed_bytes(values: Floats) -> Bytes:
    rounded = cv2.add(values.reshape(len(values), -1), 0, dtype=cv2.CV_8S).view(np.uint8)
    rounded ^= SIGNED_ZERO
    return rounded.reshape(values.shape)


def _in_fours(planes: Sequence[Bytes]) -> Bytes:
    return cv2.merge([plane.view(np.int32) for plane in planes]).view(np.uint8)


OPENCV = Library(
    grey=lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY),
    halved=lambda rgb: cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    logs=lambda values: cv2.LUT(values, LOGS),
    sqrt=np.sqrt,
    signed_bytes=_signed_bytes,
    joined=np.concatenate,
    merged=cv2.merge,
    in_fours=_in_fours,
    strip_px=250_000,  # they stay in a core's cache
)


def layers_of(network: QuantisedUNet) -> list[Layer]:
    """The last two give its logits."""
    layering = _Layering(network)
    wired(layering, network.scales)
    return layering.layers


class _Layering:
    def __init__(self, network: QuantisedUNet) -> None:
        self.layers: list[Layer] = []
        self._parts = network.parts
        self._convolutions: dict[int, Callable[[Bytes], Bytes]] = {}

    def squares(self, shrink: int) -> Layer:
        compute = partial(_squares, shrink=shrink)
        return self._then(Layer(compute, (), 4 * shrink, SQUARES_REACH_PX * shrink, SIGNED_ZERO))

    def through(self, part: str, features: Layer) -> Layer:
        zero = SIGNED_ZERO * (part in SIGNED_PARTS)
        for kernel in self._parts[part]:
            if id(kernel) not in self._convolutions:  # both scales use it
                used = _doubled(kernel) if part in ("up8", "up4") else kernel
                self._convolutions[id(kernel)] = convolution(used, features.zero, zero)
            steps_px = kernel.stride * features.step_px, kernel.reach * features.step_px
            layer = Layer(self._convolutions[id(kernel)], (features,), *steps_px, zero)
            features = self._then(layer)
        return features

    def up(self, coarse: Layer, skip: Layer, glanced: Layer | None) -> Layer:
        inputs = (coarse, skip, glanced) if glanced else (coarse, skip)
        return self._then(Layer(_added, inputs, skip.step_px))

    def _then(self, layer: Layer) -> Layer:
        self.layers.append(layer)
        return layer


def _squares(rgb: Bytes, shrink: int) -> Bytes:
    return squares(OPENCV.halved(rgb) if shrink == 2 else rgb, OPENCV)


def _doubled(kernel: Kernel) -> Kernel:
    """With its channels twice over, which in memory is each cell twice in a row."""
    return Kernel(*(np.concatenate([each, each]) for each in kernel))


def _added(doubled: Bytes, skip: Bytes, glanced: Bytes | None = None) -> Bytes:
    sums = np.empty(skip.shape, np.uint8)

    def flat(features: Bytes) -> Bytes:
        return features.reshape(len(features), -1)

    for rows in (np.s_[::2], np.s_[1::2]):
        extra, out = flat(doubled), flat(sums)[rows]
        if glanced is not None:
            extra = cv2.addWeighted(extra, 1, flat(glanced)[rows], 1, -SIGNED_ZERO)
        cv2.addWeighted(flat(skip)[rows], 1, extra, 2, -2 * SIGNED_ZERO, out)
    return sums
