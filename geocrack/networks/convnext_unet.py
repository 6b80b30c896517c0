"""The teacher of the shipped models: too slow to ship, but it knows more from ImageNet."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.networks.blocks import ConvNormReLU, DoubleConv, Published, joined, standardised
from geocrack.networks.fast_unet import Logits, squares

_WIDTHS, _REPEATS = (96, 192, 384), (3, 3, 9)


class ChannelNorm(nn.LayerNorm):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Block(nn.Module):
    """ConvNeXt's (Liu et al. 2022). Its parts are named as in the published weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
        self.norm = ChannelNorm(channels)
        wider, narrower = nn.Linear(channels, 4 * channels), nn.Linear(4 * channels, channels)
        self.mlp = nn.ModuleDict({"fc1": wider, "fc2": narrower})
        self.gamma = nn.Parameter(torch.full((channels,), 0.1))

    def forward(self, features: Tensor) -> Tensor:
        wide = self.mlp["fc1"](self.norm(self.conv_dw(features)).permute(0, 2, 3, 1))
        return features + (self.mlp["fc2"](functional.gelu(wide)) * self.gamma).permute(0, 3, 1, 2)


class Stage(nn.Sequential):
    def __init__(self, channels: int, repeats: int) -> None:
        super().__init__()
        if channels > _WIDTHS[0]:
            halving = nn.Conv2d(channels // 2, channels, 2, 2)
            self.downsample = nn.Sequential(ChannelNorm(channels // 2), halving)
        self.blocks = nn.Sequential(*(Block(channels) for _ in range(repeats)))


class ConvNeXt(nn.Module):
    """The first three stages of ConvNeXt-T."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, _WIDTHS[0], 4, 4), ChannelNorm(_WIDTHS[0]))
        self.stages = nn.ModuleList(map(Stage, _WIDTHS, _REPEATS))

    def forward(self, image: Tensor) -> list[Tensor]:
        """Feature maps at strides 4, 8 and 16."""
        features = self.stem(image)
        return [features := stage(features) for stage in self.stages]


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
        self.crack = nn.Conv2d(64, 16, 1)
        nn.init.constant_(self.crack.get_parameter("bias"), -4)  # cracks are rare

    def forward(self, rgb: Tensor) -> Logits:
        dtype = self.crack.weight.dtype
        with torch.autocast(rgb.device.type, enabled=False):
            image, detail = standardised(rgb.float()).to(dtype), squares(rgb, dtype)
        maps = zip(self.norms, self.encoder(image), strict=True)
        at4, at8, at16 = (norm(features) for norm, features in maps)
        detail, at16 = self.detail4(detail), self.decode16(at16)
        at8 = self.decode8(joined(_doubled(at16), at8, self.detail8(detail)))
        at4 = self.decode4(joined(_doubled(at8), at4, detail))
        assert self.cells
        return Logits(functional.pixel_shuffle(self.crack(at4), 4), self.cells(at16))

    def imagenet_layers(self) -> Iterator[tuple[nn.Module, str]]:
        return ((layer, name) for name, layer in self.encoder.named_children())


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
