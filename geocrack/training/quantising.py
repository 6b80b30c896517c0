"""Quantises a trained fast-unet, giving the int8 weights that find the cracks on a CPU.

Each channel of features gets a scale that covers the range it shows on sample crops. Weights are
rounded by GPTQ (Frantar et al. 2023): one at a time, while the rest make up for the error.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.inference.fusing import for_inference
from geocrack.networks import FastUNet, QuantisedUNet, int8, topology
from geocrack.networks.input_transform import CONTEXT_CHANNELS, DETAIL_CHANNELS
from geocrack.networks.int8 import LARGEST_WEIGHT, Kernel
from geocrack.networks.topology import StageKind, stage_named

# These were chosen by judgement.
_PEAK_QUANTILE = 0.98
_HEADROOM = 2
"""A channel's range is twice the peak that 98% of the crops stay under.

Clipping a feature does far more harm than rounding it more coarsely.
"""
_SMALLEST_RANGE = 0.05
"""For a channel that the sample crops never excite."""
_DAMPING = 0.001
"""Added to the diagonal of GPTQ's Hessian, as a share of it, so that it can be inverted."""
_PATCHES_A_SIDE = 10
"""The Hessian is estimated from about this many positions down and across each crop."""

_LARGEST_BIAS = 2**22
"""Keeps a bias, and the sums that it is added to, among the whole numbers that float32 holds."""


@torch.no_grad()
def quantise(network: FastUNet, batches: Iterable[Tensor]) -> QuantisedUNet:
    """Return the int8 form of `network`, calibrated on batches of (N, H, W, 3) training crops."""
    folded = for_inference(network, torch.device("cpu"), torch.float32)
    stages = {name: _observed_layers(folded, name) for name in network.stages}
    for rgb in batches:
        folded(rgb.permute(0, 3, 1, 2))

    wiring = _Wiring()
    topology.connect(wiring, network.stages)
    scales = _output_scales(stages, wiring.sources)
    kernels = {}
    for name, layers in stages.items():
        input_scales = [scales[wiring.sources[name][0]][-1], *scales[name][:-1]]
        kernels[name] = list(map(_rounded, layers, input_scales, scales[name]))
    return QuantisedUNet(kernels)


@dataclass
class _ObservedLayer:
    """A convolution, with statistics of what it has taken and given."""

    convolution: nn.Conv2d
    is_signed: bool
    input_peaks: list[Tensor] = field(default_factory=list)
    output_peaks: list[Tensor] = field(default_factory=list)
    hessian: Tensor | int = 0
    """The summed products of each two of its inputs, with a last input of 1 for the bias."""

    def observe(self, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        [features] = inputs
        self.input_peaks.append(features.amax((2, 3)))
        self.output_peaks.append((output.abs() if self.is_signed else output).amax((2, 3)))
        side = self.convolution.kernel_size[0]
        spacing = max(features.shape[2] // _PATCHES_A_SIDE, 1)
        patches = features.unfold(2, side, spacing).unfold(3, side, spacing).movedim(1, 3)
        patches = functional.pad(patches.flatten(0, 2).flatten(1), (0, 1), value=1.0)
        self.hessian += (patches.T @ patches).double()


def _observed_layers(network: nn.Module, stage: str) -> list[_ObservedLayer]:
    """Start gathering statistics on the convolutions of one stage."""
    layers = []
    for module in network.get_submodule(stage).modules():
        if isinstance(module, nn.Conv2d):
            layer = _ObservedLayer(module, stage_named(stage).is_signed)
            module.register_forward_hook(layer.observe)
            layers.append(layer)
    return layers


class _Wiring:
    """The `topology.Operations` that find which stages feed each stage.

    Its features are the names of the stages whose outputs were summed, with the skip first.
    """

    def __init__(self) -> None:
        self.sources: dict[str, tuple[str, ...]] = {}

    def input(self, downscale: int) -> tuple[str, ...]:
        return ("input",)

    def stage(self, name: str, features: tuple[str, ...]) -> tuple[str, ...]:
        self.sources[name] = max(self.sources.get(name, ()), features, key=len)
        return (name,)

    def merge(
        self, coarse: tuple[str, ...], skip: tuple[str, ...], *projections: tuple[str, ...]
    ) -> tuple[str, ...]:
        return sum(projections, skip + coarse)


def _output_scales(
    stages: dict[str, list[_ObservedLayer]], sources: dict[str, tuple[str, ...]]
) -> dict[str, list[Tensor]]:
    """Return the scale of each output channel, for the input and for each layer of each stage."""
    scales = {name: [_scale(layer.output_peaks) for layer in stages[name]] for name in stages}
    input_scale = [int8.DETAIL_SCALE] * DETAIL_CHANNELS + [int8.CONTEXT_SCALE] * CONTEXT_CHANNELS
    scales["input"] = [torch.tensor(input_scale).double()]
    for name, terms in sources.items():
        if stage_named(name).kind is StageKind.HEAD:
            scales[name][-1].fill_(int8.LOGIT_SCALE)
        if len(terms) > 1:  # the terms of a sum share a scale, which must cover the sum too
            of_sum = _scale(stages[name][0].input_peaks)
            shared = torch.stack([of_sum, *(scales[term][-1] for term in terms)]).amax(0)
            for term in terms:
                scales[term][-1] = shared * (int8.MERGE_SCALE if stage_named(term).is_signed else 1)
    return scales


def _scale(peaks: list[Tensor]) -> Tensor:
    """Return a 255th of each channel's range, from its peak on each crop."""
    highest = torch.cat(peaks).quantile(_PEAK_QUANTILE, dim=0) * _HEADROOM
    return highest.clamp(min=_SMALLEST_RANGE).double() / 255


def _rounded(layer: _ObservedLayer, input_scale: Tensor, output_scale: Tensor) -> Kernel:
    """Round one convolution, given the scales of its input and output channels."""
    weight = layer.convolution.weight
    bias = layer.convolution.get_parameter("bias")
    # A row for each output channel, with the bias as the weight of a last input of 1.
    column_scale = input_scale.repeat_interleave(weight[0, 0].numel())
    column_scale = functional.pad(column_scale, (0, 1), value=1.0)
    rows = torch.cat([weight.flatten(1), bias[:, None]], 1) * column_scale
    row_scale = rows[:, :-1].abs().amax(1) / LARGEST_WEIGHT
    row_scale = row_scale.maximum(rows[:, -1].abs() / _LARGEST_BIAS).clamp(min=1e-12)

    hessian = layer.hessian / column_scale / column_scale[:, None]
    rows = _gptq(rows / row_scale[:, None], hessian)
    return Kernel(
        weight=rows[:, :-1].reshape(weight.shape).to(torch.int8).contiguous().numpy(),
        bias=rows[:, -1].int().numpy(),
        gain=(row_scale / output_scale).float().numpy(),
    )


def _gptq(rows: Tensor, hessian: Tensor) -> Tensor:
    """Round weights to whole numbers, those of the strongest inputs first and the bias last."""
    energy = hessian.diagonal()[:-1]
    damping = _DAMPING * (energy + energy.mean() + 1)
    hessian = hessian + functional.pad(damping, (0, 1)).diag()
    order = functional.pad((energy + damping).argsort(descending=True), (0, 1), value=len(energy))
    corrections = torch.linalg.cholesky(hessian[order][:, order].inverse(), upper=True)
    columns = rows.T[order]
    for index, column in enumerate(columns[:-1]):
        error = column.round().clamp_(-LARGEST_WEIGHT, LARGEST_WEIGHT) - column
        columns[index:].addr_(corrections[index, index:] / corrections[index, index], error)
    return columns[order.argsort()].T.round()
