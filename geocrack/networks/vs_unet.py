"""VS-UNet, from "A Variable-scale VS-UNet Model for Road Crack Detection"."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from geocrack.networks.blocks import ASPP, DoubleConv, joined, require
from geocrack.networks.unet import Block, UNet

_MOST_BRANCHES = 8


class ExtendLG(nn.Module):
    """Parallel 3x3 convolutions with dilations 1, 3, 5 and so on, fused by a 1x1 (section 1.2)."""

    def __init__(self, inputs: int, outputs: int, branches: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
            for dilation in range(1, 2 * branches, 2)
        )
        self.norm = nn.BatchNorm2d(outputs * branches)  # the same as one for each, and faster
        self.fuse = nn.Conv2d(outputs * branches, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        scales = joined(*(branch(features) for branch in self.branches))
        return self.fuse(self.norm(scales).relu_())


class VSUNet(UNet):
    """A U-Net whose blocks look at more scales, the finer their level is (section 1.3).

    `encoder` and `decoder` give the branches at each level, finest first, and `bottom` those
    between them. 0 is U-Net's plain pair of convolutions, and a `bottom` of "aspp" is ASPP.

    Where the paper is silent: the fusing convolution has no activation, ASPP has DeepLab's
    dilations of 6, 12 and 18, and tiles are 256 px.
    """

    def __init__(
        self,
        width: int = 64,
        *,
        encoder: Sequence[int] = (4, 3, 2, 1),
        bottom: int | str = 0,
        decoder: Sequence[int] = (4, 3, 2, 1),
        **ends: Any,
    ) -> None:
        middle = partial(ASPP, dilations=(6, 12, 18)) if bottom == "aspp" else _block(int(bottom))
        down, up = (tuple(map(_block, levels)) for levels in (encoder, decoder))
        super().__init__(width, down=down, bottom=middle, up=up, **ends)


def _block(branches: int) -> Block:
    require(0 <= branches <= _MOST_BRANCHES, f"a block has 0 to {_MOST_BRANCHES} branches")
    return partial(ExtendLG, branches=branches) if branches else DoubleConv
