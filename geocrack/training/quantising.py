"""From a trained fast-unet to the 8-bit one that finds the cracks.

Each channel gets the range that it shows on sample crops. Weights are rounded as GPTQ does it
(Frantar et al. 2023): one at a time, while those still to come make up for the error.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.inference.fusing import for_inference
from geocrack.networks import FastUNet, QuantisedUNet, integers
from geocrack.networks.integers import LARGEST_WEIGHT, SIGNED_PARTS, Kernel
from geocrack.training.recipe import Recipe
from geocrack.training.sampling import Batches, Source

_CROP_PX, _BATCH = 256, 8
_CROPS = 256
"""Far fewer show too little of each channel's range: 48 cost 0.01 of centre-line IoU."""
_CROPS_IN_RANGE, _HEADROOM = 0.98, 2
"""Clipping a feature does far more harm than rounding it more coarsely."""
_SMALLEST_RANGE = 0.05
_DAMPING = 0.001
_PATCHES_A_SIDE = 10
_SUMS = {"decode8": ("encode8", "up8", "glance"), "decode4": ("encode4", "up4")}
"""Each of these parts takes the sum of what the others give."""


@dataclass
class _Seen:
    """What a convolution took and gave."""

    input_peaks: list[Tensor] = field(default_factory=list)
    output_peaks: list[Tensor] = field(default_factory=list)
    products: Tensor | int = 0
    """Of each two of its inputs, and a last input of 1 for its bias."""

    def note(self, signed: bool, layer: nn.Conv2d, given: tuple[Tensor], output: Tensor) -> None:
        [features], side = given, layer.kernel_size[0]
        self.input_peaks.append(features.amax((2, 3)))
        self.output_peaks.append((output.abs() if signed else output).amax((2, 3)))
        apart = max(features.shape[2] // _PATCHES_A_SIDE, 1)
        patches = features.unfold(2, side, apart).unfold(3, side, apart).movedim(1, 3)
        patches = functional.pad(patches.flatten(0, 2).flatten(1), (0, 1), value=1.0)
        self.products += (patches.T @ patches).double()


def sample_crops(
    sources: Sequence[tuple[Source, float]], recipe: Recipe, seed: int
) -> list[Tensor]:
    batches = Batches(sources, _CROP_PX, _BATCH, (seed,), recipe.close_ups)
    return [rgb for rgb, _ in islice(batches, _CROPS // _BATCH)]


def _step(peaks: list[Tensor]) -> Tensor:
    """For each channel, a 255th of its range."""
    highest = torch.cat(peaks).quantile(_CROPS_IN_RANGE, dim=0) * _HEADROOM
    return highest.clamp(min=_SMALLEST_RANGE).double() / 255


@torch.no_grad()
def quantised(network: FastUNet, batches: Iterable[Tensor]) -> QuantisedUNet:
    """`batches` are (N, H, W, 3) crops like those that it has learnt from."""
    folded = for_inference(network, torch.device("cpu"), torch.float32)
    parts = {
        name: [(layer, _Seen()) for layer in part.modules() if isinstance(layer, nn.Conv2d)]
        for name, part in folded.named_children()
    }
    for name, layers in parts.items():
        for layer, seen in layers:
            layer.register_forward_hook(partial(seen.note, name in SIGNED_PARTS))
    for rgb in batches:
        folded(rgb.permute(0, 3, 1, 2))
    rounding = _Rounding(parts)
    integers.wired(rounding, 1 if network.glance is None else 2)
    return QuantisedUNet(rounding.kernels)


class _Rounding:
    """The network's `Steps`, in which features are what one step of each channel stands for."""

    def __init__(self, parts: dict[str, list[tuple[nn.Conv2d, _Seen]]]) -> None:
        self._parts = parts
        self.kernels: dict[str, list[Kernel]] = {}
        self._steps = {name: [_step(x.output_peaks) for _, x in parts[name]] for name in parts}
        for taker, givers in _SUMS.items():
            present = [name for name in givers if name in parts]
            steps = [_step(parts[taker][0][1].input_peaks), *(self._steps[x][-1] for x in present)]
            for name in present:
                self._steps[name][-1] = torch.stack(steps).amax(0) * (1 + (name in SIGNED_PARTS))
        for name in ("crack", "cells"):
            self._steps[name][0].fill_(integers.LOGIT_STEP)

    def squares(self, shrink: int) -> Tensor:
        return torch.tensor([integers.DETAIL_STEP] * 16 + [integers.AROUND_STEP] * 4).double()

    def through(self, part: str, features: Tensor) -> Tensor:
        steps = [features, *self._steps[part]]
        if part not in self.kernels:
            self.kernels[part] = [
                _rounded(layer, torch.as_tensor(seen.products), *steps[place : place + 2])
                for place, (layer, seen) in enumerate(self._parts[part])
            ]
        return steps[-1]

    def up(self, coarse: Tensor, skip: Tensor, glanced: Tensor | None) -> Tensor:
        return skip


def _rounded(layer: nn.Conv2d, products: Tensor, inputs: Tensor, outputs: Tensor) -> Kernel:
    """`inputs` and `outputs` are the steps of its channels."""
    steps = functional.pad(inputs.repeat_interleave(layer.weight[0, 0].numel()), (0, 1), value=1.0)
    weights = torch.cat([layer.weight.flatten(1), layer.get_parameter("bias")[:, None]], 1) * steps
    # The floor keeps the bias of a channel that has died within float32's whole numbers.
    unit = (weights[:, :-1].abs().amax(1) / LARGEST_WEIGHT).maximum(weights[:, -1].abs() / 2**22)
    unit.clamp_(min=1e-12)
    products = products / steps / steps[:, None]
    strength = products.diagonal()[:-1]
    strength += _DAMPING * (strength + strength.mean() + 1)
    order = functional.pad(strength.argsort(descending=True), (0, 1), value=len(strength))
    amends = torch.linalg.cholesky(products[order][:, order].inverse(), upper=True)
    rows = (weights / unit[:, None]).T[order]
    for place, row in enumerate(rows[:-1]):
        whole = row.round().clamp_(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        rows[place:].addr_(amends[place, place:] / amends[place, place], whole - row)
    weights = rows[order.argsort()].T.round()
    weight = weights[:, :-1].reshape(layer.weight.shape).to(torch.int8).contiguous()
    return Kernel(weight.numpy(), weights[:, -1].int().numpy(), (unit / outputs).float().numpy())
