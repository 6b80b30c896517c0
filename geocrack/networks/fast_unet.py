"""fast-unet, the default network, as a torch module. `topology` says what it consists of."""

from collections import OrderedDict
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.networks import topology
from geocrack.networks.input_transform import DARK, INPUT_STRIDE_PX, MID_GREY, input_features
from geocrack.networks.topology import StageKind

LUMA = (0.299, 0.587, 0.114)
"""The shares of red, green and blue in brightness (ITU-R BT.601)."""
_CRACK_PRIOR_LOGIT = -4
"""Training starts from a probability of 2%, since cracks are rare. Chosen by judgement."""


class Logits(NamedTuple):
    """The output of any of the networks, before the sigmoid."""

    crack: Tensor
    """(N, 1, H, W)"""
    cells: Tensor
    """(N, planes, H/16, W/16): none, the first two or all of `topology.CellPlane`."""


class ConvNorm(nn.Sequential):
    """A convolution and its batch norm, which inference folds into one."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        padding = (size - stride) // 2
        convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    """A residual block of one convolution, so that inference can fold the shortcut into it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = ConvNorm(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        """Add the convolution's output to its input, and apply a ReLU."""
        return self.convolution(features).add_(features).relu_()


class FastUNet(nn.Module):
    """The default network, with a child module for each of `topology.STAGES`.

    Args:
        channels: The widths of the levels at strides of 4, 8 and 16 px.
        scales: The number of resolutions that it looks at. Model files record it, and it is 2.
        coverage_head: Whether it has `topology.COVERAGE_HEAD`.
    """

    STRIDE_PX = topology.STRIDE_PX
    REACH_PX = topology.REACH_PX
    crack: nn.Conv2d
    cells: nn.Conv2d

    def __init__(
        self,
        channels: tuple[int, int, int] = (32, 48, 96),
        scales: int = 2,
        coverage_head: bool = False,
    ) -> None:
        super().__init__()
        if scales != 2:
            raise ValueError("scales must be 2")
        widths = dict(zip(topology.LEVELS, channels, strict=True))
        self.stages = topology.STAGES | (topology.COVERAGE_HEAD if coverage_head else {})
        for name, stage in self.stages.items():
            self.add_module(name, _layers_of(stage, widths))
        nn.init.constant_(self.crack.get_parameter("bias"), _CRACK_PRIOR_LOGIT)

    def forward(self, rgb: Tensor) -> Logits:
        """Map (N, 3, H, W) sRGB bytes, with H and W multiples of 16, to logits."""
        logits = topology.connect(_TorchOperations(self, rgb), self.stages)
        logits["crack"] = functional.pixel_shuffle(logits["crack"], INPUT_STRIDE_PX)
        return Logits(**logits)


def transformed_input(rgb: Tensor, precision: torch.dtype) -> Tensor:
    """Map (N, 3, H, W) sRGB bytes to the (N, 20, H/4, W/4) features of `input_transform`."""
    # The transform subtracts nearly equal numbers, which needs float32.
    with torch.autocast(rgb.device.type, enabled=False):
        rgb = rgb.float()
        red, green, blue = rgb.unbind(1)
        grey = (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
        colours = _block_means(rgb, INPUT_STRIDE_PX).transpose(0, 1)
        detail, context = input_features(grey, colours, _TorchLibrary())
    planes = torch.cat([detail.to(precision), torch.stack(context).to(precision)])
    return planes.transpose(0, 1).contiguous(memory_format=torch.channels_last)


def _layers_of(stage: topology.Stage, widths: dict[str, int]) -> nn.Module:
    """Build a stage. How its layers nest gives their weights' names in a model file."""
    inputs = widths[stage.inputs] if isinstance(stage.inputs, str) else stage.inputs
    outputs = widths[stage.outputs] if isinstance(stage.outputs, str) else stage.outputs
    blocks = (Residual(outputs) for _ in range(stage.residual_blocks))
    match stage.kind:
        case StageKind.STEM:
            return nn.Sequential(*ConvNorm(inputs, outputs), nn.ReLU(inplace=True))
        case StageKind.RESIDUAL:
            return next(blocks) if stage.residual_blocks == 1 else nn.Sequential(*blocks)
        case StageKind.DOWN:
            return nn.Sequential(ConvNorm(inputs, outputs, 2, 2), nn.ReLU(inplace=True), *blocks)
        case StageKind.UP:
            return nn.Sequential(OrderedDict(narrow=ConvNorm(inputs, outputs, 1)))
        case StageKind.PROJECTION:
            return ConvNorm(inputs, outputs, 1)
        case StageKind.HEAD:
            return nn.Conv2d(inputs, outputs, 1)


class _TorchOperations:
    """The `topology.Operations` of one forward pass."""

    def __init__(self, network: FastUNet, rgb: Tensor) -> None:
        self._network = network
        self._rgb = rgb

    def input(self, downscale: int) -> Tensor:
        rgb = self._rgb if downscale == 1 else _halved(self._rgb)
        return transformed_input(rgb, self._network.cells.weight.dtype)

    def stage(self, name: str, features: Tensor) -> Tensor:
        return self._network.get_submodule(name)(features)

    def merge(self, coarse: Tensor, skip: Tensor, *projections: Tensor) -> Tensor:
        rows, columns = skip.shape[2:]
        total = skip
        for added in (*projections, functional.interpolate(coarse, scale_factor=2.0)):
            total = total + added[..., :rows, :columns]  # the half-resolution branch may be padded
        return total.relu_()


def _halved(rgb: Tensor) -> Tensor:
    """Pad images to the network's coarsest grid, and halve their resolution."""
    rgb = rgb.float()
    rows, columns = rgb.shape[2:]
    margins = (0, -columns % topology.STRIDE_PX, 0, -rows % topology.STRIDE_PX)
    padded = functional.pad(rgb, margins, mode="replicate") if any(margins) else rgb
    # Means are multiples of a quarter, so this rounds them to bytes as OpenCV does.
    return _block_means(padded, 2).add_(0.625).floor_()


def _block_means(images: Tensor, side: int) -> Tensor:
    """Average squares of pixels. With so few channels, this is far faster than pooling."""
    rows = images.unflatten(2, (-1, side)).unbind(3)
    columns = sum(rows[1:], rows[0]).unflatten(3, (-1, side)).unbind(4)
    return sum(columns[1:], columns[0]) / side**2


class _TorchLibrary:
    """The `ArrayLibrary` for a batch of images. Its planes are (N, rows, columns)."""

    def space_to_depth(self, grey: Tensor) -> Tensor:
        patches = grey.unflatten(2, (-1, INPUT_STRIDE_PX)).unflatten(1, (-1, INPUT_STRIDE_PX))
        return patches.permute(2, 4, 0, 1, 3).flatten(0, 1)

    def log_light(self, values: Tensor) -> Tensor:
        return (values + DARK).div_(MID_GREY).log_()

    def sqrt(self, values: Tensor) -> Tensor:
        return values.sqrt()

    def pad_rows(self, plane: Tensor, count: int) -> Tensor:
        return torch.cat([plane[:, :1]] * count + [plane] + [plane[:, -1:]] * count, dim=1)
