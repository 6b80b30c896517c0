"""VS-UNet, from "A Variable-scale VS-UNet Model for Road Crack Detection"."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from geocrack.networks.blocks import ASPP, DoubleConv, concatenate, require
from geocrack.networks.unet import BlockFactory, UNet

_MAX_BRANCHES = 8


class ExtendLG(nn.Module):
    """Parallel 3x3 convolutions with dilations 1, 3, 5 and so on, fused by a 1x1 (section 1.2)."""

    def __init__(self, inputs: int, outputs: int, branches: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
            for dilation in range(1, 2 * branches, 2)
        )
        self.norm = nn.BatchNorm2d(outputs * branches)  # equals one a branch, and is faster
        self.fuse = nn.Conv2d(outputs * branches, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        scales = concatenate(*(branch(features) for branch in self.branches))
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
        **options: Any,
    ) -> None:
        aspp = partial(ASPP, dilations=(6, 12, 18))
        middle = aspp if bottom == "aspp" else _block_with(int(bottom))
        down = tuple(map(_block_with, encoder))
        up = tuple(map(_block_with, decoder))
        super().__init__(width, down=down, bottom=middle, up=up, **options)


def _block_with(branches: int) -> BlockFactory:
    require(0 <= branches <= _MAX_BRANCHES, f"a block has 0 to {_MAX_BRANCHES} branches")
    return partial(ExtendLG, branches=branches) if branches else DoubleConv
