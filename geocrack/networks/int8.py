"""The weights of a quantised fast-unet, which needs no torch.

Weights are int8 and features are uint8. Sums of their products are exact, so every CPU gives the
same bytes. A feature's zero point is 0 after a ReLU, and `SIGNED_ZERO` otherwise. Its scale, which
is what one step of the byte stands for, is folded into the kernels.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geocrack.networks.topology import stage_named

SIGNED_ZERO = 128
DETAIL_SCALE = 1 / 8
CONTEXT_SCALE = 1 / 24
"""The scales of the input transform's two kinds of channel. Model files depend on them."""
LOGIT_SCALE = 6.5 / 128
"""At this scale, the lowest byte of a logit stands for a probability that rounds to 0."""
MERGE_SCALE = 2
"""The scale of what is added to a skip connection, over that of the skip connection itself.

The former is signed, so it has half as many steps for the same range.
"""
LARGEST_WEIGHT = 63
"""CPUs with AVX2 and no VNNI add pairs of products in 16 bits, which larger ones would overflow."""

_LOGITS = LOGIT_SCALE * (np.arange(256) - SIGNED_ZERO)
PROBABILITIES = np.rint(255 / (1 + np.exp(-_LOGITS))).astype(np.uint8)
"""For each byte of a logit, its probability from 0 to 255."""


def zero_point_of(stage: str) -> int:
    """Return the zero point of a stage's output. At 0, rounding to a byte is itself the ReLU."""
    return SIGNED_ZERO if stage_named(stage).is_signed else 0


class Kernel(NamedTuple):
    """An int8 convolution. Its sums, plus `bias` and times `gain`, are rounded to bytes."""

    weight: np.ndarray
    """(outputs, inputs, side, side), in int8."""
    bias: np.ndarray
    gain: np.ndarray

    @property
    def stride(self) -> int:
        """2 for the 2x2 convolutions, which halve the resolution, and otherwise 1."""
        return 2 if self.weight.shape[2] == 2 else 1

    @property
    def reach(self) -> int:
        """How many features it reads on each side, beyond those under its output."""
        return (self.weight.shape[2] - self.stride) // 2


@dataclass(frozen=True, eq=False)
class QuantisedUNet:
    """The convolutions of each of its stages, with batch norms and shortcuts folded in."""

    stages: dict[str, list[Kernel]]

    def tensors(self) -> dict[str, np.ndarray]:
        """Return its arrays under the names that a model file uses, such as `encode8.1.bias`."""
        return {
            f"{stage}.{index}.{field}": values
            for stage, kernels in self.stages.items()
            for index, kernel in enumerate(kernels)
            for field, values in kernel._asdict().items()
        }

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> "QuantisedUNet":
        """Rebuild a network from what `tensors` returned."""
        stages = defaultdict(list)
        layers = {tuple(key.split(".")[:2]) for key in tensors}
        for stage, index in sorted(layers, key=lambda layer: int(layer[1])):
            fields = (tensors[f"{stage}.{index}.{field}"] for field in Kernel._fields)
            stages[stage].append(Kernel(*fields))
        return cls(dict(stages))
