"""Plain U-Net, against which each paper measures itself."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from geocrack.networks.blocks import DecoderLevel, DoubleConv, Published

BlockFactory = Callable[[int, int], nn.Module]
"""Builds a block from its numbers of input and output channels."""


class UNet(Published):
    """U-Net (Ronneberger et al. 2015, arXiv:1505.04597, section 2).

    As is now usual, convolutions are padded and have batch norm. Networks based on it replace
    the blocks (`down` and `up`, finest level first, and `bottom`), or put a `gate` on each skip
    connection. `options` are those of `Published`.
    """

    def __init__(
        self,
        width: int = 64,
        *,
        tile_px: int = 256,
        down: tuple[BlockFactory, ...] = (DoubleConv,) * 4,
        bottom: BlockFactory = DoubleConv,
        up: tuple[BlockFactory, ...] = (DoubleConv,) * 4,
        gate: Callable[[int], nn.Module] = nn.Identity,
        **options: Any,
    ) -> None:
        super().__init__(width, width * 16, tile_px=tile_px, **options)
        widths = [width << level for level in range(4)]
        self.down = nn.ModuleList(
            block(inputs, outputs)
            for block, inputs, outputs in zip(down, [3, *widths[:-1]], widths, strict=True)
        )
        self.gates = nn.ModuleList(map(gate, widths))
        self.bottom = bottom(width * 8, width * 16)
        self.up = nn.ModuleList(
            DecoderLevel(
                nn.ConvTranspose2d(2 * channels, channels, 2, 2), block(2 * channels, channels)
            )
            for block, channels in zip(up, widths, strict=True)
        )

    def features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return encode_and_decode(image, self.down, self.gates, self.bottom, self.up)


def encode_and_decode(
    features: Tensor,
    down: nn.ModuleList,
    gates: nn.ModuleList,
    bottom: nn.Module,
    up: nn.ModuleList,
) -> tuple[Tensor, Tensor]:
    """Run a U-Net's encoder and decoder. Return the full-size features and the coarsest ones."""
    skips = []
    for block, gate in zip(down, gates, strict=True):
        features = block(features)
        skips.append(gate(features))
        features = functional.max_pool2d(features, 2)
    coarse = bottom(features)
    features = coarse
    for level in reversed(list(up)):
        features = level(features, skips.pop())
    return features, coarse
