"""SE-RU-Net, from Chang, Rao, Zhao and Li's tunnel crack segmentation with an improved U-Net."""

from typing import Any

from torch import Tensor, nn

from geocrack.networks.blocks import ConvNormReLU, DecoderLevel, Published, convolution
from geocrack.networks.unet import UNet, encode_and_decode


class ResidualBlock(nn.Module):
    """Batch norm, ReLU and a 3x3 convolution, twice, plus a shortcut (section 1.2)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _activation(inputs), ConvNormReLU(inputs, outputs), convolution(outputs, outputs)
        )
        self.shortcut = nn.Identity() if inputs == outputs else convolution(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features).add_(self.shortcut(features))


class SqueezeExcite(nn.Module):
    """Squeeze and excitation (SE): weighs each channel by the tile's means (section 1.3)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // 16, 4)
        self.weigh = nn.Sequential(
            nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.weigh(features.mean((2, 3)))[..., None, None]


class SERUNet(Published):
    """A U-Net of residual blocks, with SE on its skip connections (section 1.4).

    Each encoder level has two blocks, and each decoder level one. `squeeze=False` gives the
    paper's RU-Net.

    Where the paper is silent: it has half U-Net's filters; a convolution comes before the first
    block and an activation after the last; shortcuts that change the width are 1x1 convolutions;
    SE narrows 16 times; and since four transposed convolutions need four poolings, the last
    pooling leads straight to the decoder.
    """

    def __init__(
        self, width: int = 32, *, squeeze: bool = True, tile_px: int = 512, **options: Any
    ) -> None:
        super().__init__(width, width * 8, tile_px=tile_px, **options)
        widths = [width << level for level in range(4)]
        self.first = convolution(3, width)
        self.down = nn.ModuleList(
            nn.Sequential(ResidualBlock(inputs, outputs), ResidualBlock(outputs, outputs))
            for inputs, outputs in zip([width, *widths], widths, strict=False)
        )
        self.gates = nn.ModuleList(map(SqueezeExcite if squeeze else nn.Identity, widths))
        self.up = nn.ModuleList(
            DecoderLevel(
                nn.ConvTranspose2d(coarser, channels, 3, stride=2, padding=1, output_padding=1),
                ResidualBlock(2 * channels, channels),
            )
            for channels, coarser in zip(widths, [*widths[1:], widths[-1]], strict=True)
        )
        self.bottom = nn.Identity()
        self.last = _activation(width)

    def features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine, coarse = encode_and_decode(
            self.first(image), self.down, self.gates, self.bottom, self.up
        )
        return self.last(fine), coarse


class SEUNet(UNet):
    """The paper's other variant: SE on the skips of a plain U-Net."""

    def __init__(self, width: int = 32, *, tile_px: int = 512, **options: Any) -> None:
        super().__init__(width, tile_px=tile_px, gate=SqueezeExcite, **options)


def _activation(channels: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))
