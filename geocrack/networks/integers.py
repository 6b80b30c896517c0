"""A trained fast-unet in 8-bit integers, which needs no torch.

Its sums are exact, so every device can give the same bytes. A feature is a byte whose zero is 0,
or `SIGNED_ZERO` where no ReLU came before it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

DARK = 12
"""Added before a logarithm, so that noise in the blacks stays small."""
SQUARES_REACH_PX = 16
STRIDE_AND_REACH_PX = {1: (16, 128), 2: (32, 272)}
"""By the number of scales."""

SIGNED_ZERO = 128
SIGNED_PARTS = ("up8", "up4", "glance", "crack", "cells")
DETAIL_STEP, AROUND_STEP, LOGIT_STEP = 1 / 8, 1 / 24, 6.5 / 128
"""What one step of a byte stands for: in the two kinds of channel of `squares`, and in a logit."""
PROBABILITIES = np.rint(255 / (1 + np.exp(-LOGIT_STEP * np.arange(-128, 128)))).astype(np.uint8)
"""For each byte of a logit. The first is 0."""
LARGEST_WEIGHT = 63
"""CPUs with AVX2 and no VNNI add pairs of products in 16 bits, which larger ones would overflow."""

Features = TypeVar("Features")


class Kernel(NamedTuple):
    """A convolution. It adds `bias` to its sums, multiplies them by `gain`, and rounds to bytes."""

    weight: np.ndarray
    """(outputs, inputs, side, side), in int8."""
    bias: np.ndarray
    gain: np.ndarray

    @property
    def stride(self) -> int:
        return 2 if self.weight.shape[2] == 2 else 1

    @property
    def reach(self) -> int:
        return (self.weight.shape[2] - self.stride) // 2


class Steps(Protocol[Features]):
    def squares(self, shrink: int) -> Features:
        """Of the picture, made so many times smaller."""

    def through(self, part: str, features: Features) -> Features:
        """The convolutions of one of `FastUNet`'s attributes, in turn."""

    def up(self, coarse: Features, skip: Features, glanced: Features | None) -> Features:
        """The ReLU of their sum, in the steps of `skip`. The others' steps are twice as large."""


def wired(steps: Steps[Features], scales: int) -> tuple[Features, Features]:
    """The logits of `FastUNet.forward`, before its pixel shuffle."""
    through = steps.through

    def features(shrink: int, glanced: Features | None) -> tuple[Features, Features]:
        at4 = through("encode4", through("embed", steps.squares(shrink)))
        at8 = through("encode8", at4)
        at16 = through("encode16", at8)
        at8 = through("decode8", steps.up(through("up8", at16), at8, glanced))
        return through("decode4", steps.up(through("up4", at8), at4, None)), at16

    at4, at16 = features(1, through("glance", features(2, None)[0]) if scales == 2 else None)
    return through("crack", at4), through("cells", at16)


@dataclass(frozen=True, eq=False)
class QuantisedUNet:
    parts: dict[str, list[Kernel]]

    @property
    def scales(self) -> int:
        return 2 if "glance" in self.parts else 1

    @property
    def STRIDE_PX(self) -> int:
        return STRIDE_AND_REACH_PX[self.scales][0]

    @property
    def REACH_PX(self) -> int:
        return STRIDE_AND_REACH_PX[self.scales][1]

    def tensors(self) -> dict[str, np.ndarray]:
        return {
            f"{part}.{place}.{field}": values
            for part, kernels in self.parts.items()
            for place, kernel in enumerate(kernels)
            for field, values in kernel._asdict().items()
        }

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> "QuantisedUNet":
        parts: dict[str, list[Kernel]] = {}
        for layer in sorted({key.rpartition(".")[0] for key in tensors}):
            kernel = Kernel(*(tensors[f"{layer}.{field}"] for field in Kernel._fields))
            parts.setdefault(layer.partition(".")[0], []).append(kernel)
        return cls(parts)
