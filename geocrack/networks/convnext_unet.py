"""A U-Net on ConvNeXt, the teacher in distillation: accurate, but too slow to ship."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.networks.blocks import (
    ConvNormReLU,
    DoubleConv,
    Published,
    concatenate,
    crack_head,
    imagenet_normalise,
)
from geocrack.networks.fast_unet import Logits, transformed_input

# The channels and blocks of ConvNeXt-T's first three stages (Liu et al. 2022, section 3).
_WIDTHS = (96, 192, 384)
_REPEATS = (3, 3, 9)


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation over the channels of (N, C, H, W) feature maps."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConvNeXtBlock(nn.Module):
    """A depthwise 7x7 convolution and an MLP, plus a shortcut. Names match the ImageNet weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
        self.norm = ChannelNorm(channels)
        wider = nn.Linear(channels, 4 * channels)
        narrower = nn.Linear(4 * channels, channels)
        self.mlp = nn.ModuleDict({"fc1": wider, "fc2": narrower})
        self.gamma = nn.Parameter(torch.full((channels,), 0.1))

    def forward(self, features: Tensor) -> Tensor:
        channels_last = self.norm(self.conv_dw(features)).permute(0, 2, 3, 1)
        wide = functional.gelu(self.mlp["fc1"](channels_last))
        residual = self.mlp["fc2"](wide) * self.gamma
        return features + residual.permute(0, 3, 1, 2)


class ConvNeXtStage(nn.Sequential):
    """A run of blocks at one resolution. Each stage but the first begins by halving it."""

    def __init__(self, channels: int, repeats: int) -> None:
        super().__init__()
        if channels > _WIDTHS[0]:
            halving = nn.Conv2d(channels // 2, channels, 2, 2)
            self.downsample = nn.Sequential(ChannelNorm(channels // 2), halving)
        self.blocks = nn.Sequential(*(ConvNeXtBlock(channels) for _ in range(repeats)))


class ConvNeXt(nn.Module):
    """The first three stages of ConvNeXt-T."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, _WIDTHS[0], 4, 4), ChannelNorm(_WIDTHS[0]))
        self.stages = nn.ModuleList(map(ConvNeXtStage, _WIDTHS, _REPEATS))

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return the feature maps at strides 4, 8 and 16."""
        maps = [self.stem(image)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class ConvNeXtUNet(Published):
    """A decoder over ConvNeXt's features and fast-unet's local contrast, with fast-unet's heads."""

    imagenet = "timm/convnext_tiny.fb_in22k_ft_in1k"

    def __init__(self, tile_px: int = 256) -> None:
        super().__init__(64, 128, tile_px=tile_px, cells=True)
        self.encoder = ConvNeXt()
        self.norms = nn.ModuleList(map(ChannelNorm, _WIDTHS))
        self.detail4 = DoubleConv(20, 64)
        self.detail8 = nn.Sequential(ConvNormReLU(64, 96, stride=2), ConvNormReLU(96, 96))
        self.decode16 = nn.Sequential(ConvNormReLU(384, 192), ConvNormReLU(192, 128))
        self.decode8 = nn.Sequential(
            ConvNormReLU(128 + 192 + 96, 128, 1), ConvNormReLU(128, 128), ConvNormReLU(128, 96)
        )
        self.decode4 = nn.Sequential(ConvNormReLU(96 + 96 + 64, 64, 1), *DoubleConv(64, 64))
        self.crack = crack_head(64, 16)  # a logit for each of 4 x 4 pixels

    def forward(self, rgb: Tensor) -> Logits:
        dtype = self.crack.weight.dtype
        with torch.autocast(rgb.device.type, enabled=False):
            image = imagenet_normalise(rgb.float()).to(dtype)
            detail = transformed_input(rgb, dtype)
        maps = zip(self.norms, self.encoder(image), strict=True)
        stride4, stride8, stride16 = (norm(features) for norm, features in maps)
        detail = self.detail4(detail)
        stride16 = self.decode16(stride16)
        stride8 = self.decode8(concatenate(_upsample(stride16), stride8, self.detail8(detail)))
        stride4 = self.decode4(concatenate(_upsample(stride8), stride4, detail))
        assert self.cells
        return Logits(functional.pixel_shuffle(self.crack(stride4), 4), self.cells(stride16))

    def imagenet_layers(self) -> Iterator[tuple[nn.Module, str]]:
        return ((layer, name) for name, layer in self.encoder.named_children())


def _upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
