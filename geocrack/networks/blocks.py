"""What the published networks share: their input and output layers, and common building blocks.

Attribute names of modules are the keys of stored weights, so renaming one breaks model files.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.core.pixels import CELL_PX
from geocrack.networks.fast_unet import LUMA, Logits

_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_STD = (58.395, 57.12, 57.375)

# Limits on a model file's options, so that a damaged one cannot ask for unbounded memory.
_MAX_FINE_CHANNELS = 128
_MIN_TILE_PX = 64
_MAX_TILE_PX = 2048

_INITIAL_CRACK_LOGIT = -4
"""Training starts from a probability of 2%, since few pixels are cracks."""


def convolution(
    inputs: int, outputs: int, size: int = 3, *, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Conv2d:
    """Return a convolution that is padded to keep the size, with no bias, for a batch norm."""
    padding = dilation * (size // 2)
    return nn.Conv2d(inputs, outputs, size, stride, padding, dilation, groups, bias=False)


def crack_head(inputs: int, outputs: int) -> nn.Conv2d:
    """Return the 1x1 convolution that gives crack logits."""
    head = nn.Conv2d(inputs, outputs, 1)
    nn.init.constant_(head.get_parameter("bias"), _INITIAL_CRACK_LOGIT)
    return head


class ConvNormReLU(nn.Sequential):
    """A convolution, batch norm and ReLU. `options` are those of `convolution`."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, **options: int) -> None:
        layer = convolution(inputs, outputs, size, **options)
        super().__init__(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class DoubleConv(nn.Sequential):
    """U-Net's block: two 3x3 convolutions, each with batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(ConvNormReLU(inputs, outputs), ConvNormReLU(outputs, outputs))


class ASPP(nn.Module):
    """Atrous spatial pyramid pooling: a 1x1 branch, dilated 3x3 branches and the tile's mean."""

    def __init__(self, inputs: int, outputs: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList([ConvNormReLU(inputs, outputs, 1)])
        self.branches.extend(ConvNormReLU(inputs, outputs, dilation=each) for each in dilations)
        self.pooled = nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.ReLU())
        self.fuse = ConvNormReLU(outputs * (len(dilations) + 2), outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        maps = [branch(features) for branch in self.branches]
        pooled = self.pooled(features.mean((2, 3), keepdim=True)).expand_as(maps[0])
        return self.fuse(concatenate(*maps, pooled))


class DecoderLevel(nn.Module):
    """One level of a U-Net's decoder: upsample, concatenate the skip connection, and convolve."""

    def __init__(self, up: nn.Module, block: nn.Module) -> None:
        super().__init__()
        self.up = up
        self.block = block

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.block(concatenate(self.up(coarse), skip))


def concatenate(*maps: Tensor) -> Tensor:
    """Join feature maps along the channels, kept last in memory, where CPUs are fastest."""
    return torch.cat(maps, dim=1).contiguous(memory_format=torch.channels_last)


def resize_like(features: Tensor, like: Tensor) -> Tensor:
    """Resize feature maps bilinearly to the height and width of `like`."""
    return functional.interpolate(features, like.shape[2:], mode="bilinear")


def imagenet_normalise(rgb: Tensor) -> Tensor:
    """Scale sRGB values from 0 to 255 as encoders that were trained on ImageNet expect."""
    mean = rgb.new_tensor(_IMAGENET_MEAN).view(3, 1, 1)
    std = rgb.new_tensor(_IMAGENET_STD).view(3, 1, 1)
    return (rgb - mean) / std


def local_contrast(rgb: Tensor) -> Tensor:
    """Normalise contrast: in log light, divide detail by the roughness of the 36 px around it.

    A hairline on a smooth lining and a crack in coarse asphalt then look alike to a network.
    The coefficients were chosen by judgement, and the shipped weights were trained with them.
    """
    colours = ((rgb + 12) / 128).log()
    light = (colours.permute(0, 2, 3, 1) @ rgb.new_tensor(LUMA)).unsqueeze(1)
    mean = functional.avg_pool2d(light, 4)
    std = (functional.avg_pool2d(light.square(), 4) - mean.square()).clamp(min=0).sqrt()
    around = functional.avg_pool2d(torch.cat([mean, std], 1), 9, 1, 4, count_include_pad=False)
    level, roughness = resize_like(around, light).chunk(2, dim=1)
    detail = 0.7 * (light - level) / (roughness + 0.02)
    return 3 * colours + (detail - 3 * light + level)


class Published(nn.Module):
    """The base of the published networks: input normalisation and output heads.

    A subclass implements `features`, whose two maps have `fine` and `coarse` channels.
    `tile_px` is the size that the network is trained and run at. The other options are in no
    paper: `contrast` normalises the input with `local_contrast`, and `cells` adds fast-unet's
    head for sealant and hidden surface.
    """

    STRIDE_PX = 16
    """A tile's side is a multiple of this."""
    imagenet: str | None = None
    """The Hugging Face name of ImageNet weights that fit the network's `encoder`."""

    def __init__(
        self, fine: int, coarse: int, *, tile_px: int, contrast: bool = False, cells: bool = False
    ) -> None:
        super().__init__()
        require(0 < fine <= _MAX_FINE_CHANNELS, "width is out of range")
        require(
            _MIN_TILE_PX <= tile_px <= _MAX_TILE_PX and tile_px % self.STRIDE_PX == 0,
            f"tile_px must be a multiple of {self.STRIDE_PX} from {_MIN_TILE_PX} to {_MAX_TILE_PX}",
        )
        self.tile_px = tile_px
        self.normalise = local_contrast if contrast else imagenet_normalise
        self.crack = crack_head(fine, 1)
        self.cells = nn.Conv2d(coarse, 2, 1) if cells else None

    def features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Map a normalised image to features at full size, and at a stride of 16 or less."""
        raise NotImplementedError

    def imagenet_layers(self) -> Iterator[tuple[nn.Module, str]]:
        """Yield each layer of the encoder, with its name in the ImageNet weights."""
        return iter(())

    def forward(self, rgb: Tensor) -> Logits:
        """Map (N, 3, H, W) sRGB values to logits. Without `cells`, those have no channels."""
        with torch.autocast(rgb.device.type, enabled=False):
            image = self.normalise(rgb.float())
        image = image.to(self.crack.weight.dtype, memory_format=torch.channels_last)
        fine, coarse = self.features(image)
        features_per_cell = int(coarse.shape[2] * CELL_PX // rgb.shape[2])
        coarse = functional.avg_pool2d(coarse, features_per_cell)
        return Logits(self.crack(fine), self.cells(coarse) if self.cells else coarse[:, :0])


def require(condition: bool, cause: str) -> None:
    """Refuse a network's option. `build` and `load` turn the ValueError into a user's error."""
    if not condition:
        raise ValueError(cause)
