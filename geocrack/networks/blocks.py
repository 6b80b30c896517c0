"""What the published networks share: their two ends, and the blocks that several of them use."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.core.pixels import CELL_PX
from geocrack.networks.fast_unet import LUMA, Logits

_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_WIDEST = 128
_LARGEST_TILE_PX = 2048


def convolution(
    inputs: int, outputs: int, size: int = 3, *, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Conv2d:
    """Padded to keep the size, and with no bias, since a batch norm follows."""
    padding = dilation * (size // 2)
    return nn.Conv2d(inputs, outputs, size, stride, padding, dilation, groups, bias=False)


class ConvNormReLU(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int = 3, **options: int) -> None:
        layer = convolution(inputs, outputs, size, **options)
        super().__init__(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class DoubleConv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(ConvNormReLU(inputs, outputs), ConvNormReLU(outputs, outputs))


class ASPP(nn.Module):
    """Atrous spatial pyramid pooling: a 1x1 branch, dilated 3x3 branches and the tile's mean."""

    def __init__(self, inputs: int, outputs: int, dilations: Sequence[int]) -> None:
        super().__init__()
        dilated = (ConvNormReLU(inputs, outputs, dilation=dilation) for dilation in dilations)
        self.branches = nn.ModuleList([ConvNormReLU(inputs, outputs, 1), *dilated])
        self.pooled = nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.ReLU())
        self.fuse = ConvNormReLU(outputs * (len(dilations) + 2), outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        maps = [branch(features) for branch in self.branches]
        pooled = self.pooled(features.mean((2, 3), keepdim=True)).expand_as(maps[0])
        return self.fuse(joined(*maps, pooled))


class UpJoin(nn.Module):
    """One level of a U-Net's decoder."""

    def __init__(self, up: nn.Module, block: nn.Module) -> None:
        super().__init__()
        self.up, self.block = up, block

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.block(joined(self.up(coarse), skip))


def joined(*maps: Tensor) -> Tensor:
    """Concatenated along the channels, which stay last in memory, where CPUs are fastest."""
    return torch.cat(maps, dim=1).contiguous(memory_format=torch.channels_last)


def resized(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, like.shape[2:], mode="bilinear")


def standardised(rgb: Tensor) -> Tensor:
    """As ImageNet encoders take it."""
    mean, std = (rgb.new_tensor(each).view(3, 1, 1) for each in (_IMAGENET_MEAN, _IMAGENET_STD))
    return (rgb - mean) / std


def local_contrast(rgb: Tensor) -> Tensor:
    """The picture in log light, with its detail divided by the roughness of the surroundings.

    A network then need not learn that a hairline on a lining and a crack in asphalt are one thing.
    """
    colours = ((rgb + 12) / 128).log()
    light = (colours.permute(0, 2, 3, 1) @ rgb.new_tensor(LUMA)).unsqueeze(1)
    mean = functional.avg_pool2d(light, 4)
    spread = (functional.avg_pool2d(light.square(), 4) - mean.square()).clamp(min=0).sqrt()
    around = functional.avg_pool2d(torch.cat([mean, spread], 1), 9, 1, 4, count_include_pad=False)
    level, roughness = resized(around, light).chunk(2, dim=1)
    return 3 * colours + (0.7 * (light - level) / (roughness + 0.02) - 3 * light + level)


class Published(nn.Module):
    """The two ends of a published network, with the options that all of them take.

    `tile_px` is the size that it is trained and run at. No paper has the other two: `contrast`
    feeds it `local_contrast`, and `cells` adds fast-unet's head for sealant and hidden ground.
    """

    STRIDE_PX = 16
    """A tile's side is a multiple of this."""
    imagenet: str | None = None
    """The name of published weights that fit its `encoder`."""

    def __init__(
        self, fine: int, coarse: int, *, tile_px: int, contrast: bool = False, cells: bool = False
    ) -> None:
        super().__init__()
        require(0 < fine <= _WIDEST, "width is out of range")
        require(
            64 <= tile_px <= _LARGEST_TILE_PX and tile_px % self.STRIDE_PX == 0,
            f"tile_px must be a multiple of {self.STRIDE_PX} from 64 to {_LARGEST_TILE_PX}",
        )
        self.tile_px = tile_px
        self.normalised = local_contrast if contrast else standardised
        self.crack = nn.Conv2d(fine, 1, 1)
        self.cells = nn.Conv2d(coarse, 2, 1) if cells else None
        nn.init.constant_(self.crack.get_parameter("bias"), -4)  # cracks are rare

    def features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """`fine` channels at full size, and `coarse` ones at a stride of 16 or less."""
        raise NotImplementedError

    def imagenet_layers(self) -> Iterator[tuple[nn.Module, str]]:
        """Each layer of the encoder, with its name in the published weights."""
        return iter(())

    def forward(self, rgb: Tensor) -> Logits:
        """Map (N, 3, H, W) sRGB bytes to logits. Without `cells`, those have no channels."""
        with torch.autocast(rgb.device.type, enabled=False):
            image = self.normalised(rgb.float())
        image = image.to(self.crack.weight.dtype, memory_format=torch.channels_last)
        fine, coarse = self.features(image)
        coarse = functional.avg_pool2d(coarse, int(coarse.shape[2] * CELL_PX // rgb.shape[2]))
        return Logits(self.crack(fine), self.cells(coarse) if self.cells else coarse[:, :0])


def require(condition: bool, cause: str) -> None:
    if not condition:
        raise ValueError(cause)
