"""The default network: a small U-Net that does its work at a quarter of the picture's size."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.networks.integers import DARK, STRIDE_AND_REACH_PX

LUMA = (0.299, 0.587, 0.114)
_STRIP_PX = 64
"""Rows that stay in a CPU's cache through the steps on single pixels, which halves their time."""


class Logits(NamedTuple):
    crack: Tensor
    """(N, 1, H, W)"""
    cells: Tensor
    """(N, 2, H/16, W/16): sealant, and a surface where a crack could be seen."""


class ConvNorm(nn.Sequential):
    """A convolution and its batch norm, which inference folds into one."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, size, stride, (size - stride) // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = ConvNorm(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.convolution(features).add_(features).relu_()


def squares(rgb: Tensor, dtype: torch.dtype) -> Tensor:
    """For each 4x4 pixels, 16 channels of detail and 4 of colour, brightness and roughness.

    Detail is log brightness against the mean and the roughness of the surroundings. A hairline on
    a smooth lining and a bold crack in coarse asphalt then look alike, in sun or shade. It is
    worked out in float32, since it subtracts nearly equal numbers.
    """
    strips = rgb.split(_STRIP_PX, dim=2) if rgb.is_cpu and len(rgb) == 1 else [rgb]
    lights, sums = zip(*map(_light, strips), strict=True)
    means = torch.cat(sums, dim=2).div_(16)
    red, green, blue = (means[:3] + DARK).log_()
    spread = (means[4] - means[3].square()).clamp_(min=0).sqrt_().add_(0.02)
    level, roughness = surroundings(torch.stack([means[3], spread], dim=1)).unbind(1)
    colour = [(red - blue) * 2, green * 4 - (red + blue) * 2]
    around = torch.stack([*colour, level, roughness.log() * 0.5 + 1.3], dim=1).to(dtype)
    rows = [light.shape[2] for light in lights]
    parts = (each.split(rows, dim=2) for each in (level[:, None], roughness[:, None], around))
    features = [
        torch.cat([light.sub_(mean).div_(scale).to(dtype), rest], 1).permute(0, 2, 3, 1)
        for light, mean, scale, rest in zip(lights, *parts, strict=True)
    ]
    return torch.cat(features, dim=1).permute(0, 3, 1, 2)


def _light(rgb: Tensor) -> tuple[Tensor, Tensor]:
    """For each square: 16 log brightnesses, and the sums of red, green, blue, light and light²."""
    # Colour, picture, pixel of the square, row of squares, column of squares.
    planes = rgb.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).permute(1, 0, 3, 5, 2, 4)
    planes = planes.contiguous().float().flatten(2, 3)
    light = (planes[0] * LUMA[0]).add_(planes[1], alpha=LUMA[1]).add_(planes[2], alpha=LUMA[2])
    light = light.add_(DARK).div_(128).log_()
    return light, torch.stack([*planes.sum(2), light.sum(1), light.square().sum(1)])


def surroundings(cells: Tensor) -> Tensor:
    """The mean over 9x9 cells, as sums of three, which are far faster than pooling."""
    sums = functional.pad(cells, (4, 4, 4, 4), mode="replicate")
    for apart in (1, 3):
        sums = sums[:, :, : -2 * apart] + sums[:, :, apart:-apart] + sums[:, :, 2 * apart :]
        sums = sums[..., : -2 * apart] + sums[..., apart:-apart] + sums[..., 2 * apart :]
    return sums / 81


class Up(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = ConvNorm(inputs, outputs, 1)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return functional.interpolate(self.narrow(coarse), scale_factor=2.0).add_(skip).relu_()


class FastUNet(nn.Module):
    """Three levels at strides 4, 8 and 16, added skips, and a pixel shuffle back to full size.

    With two `scales`, the same layers first look at the picture at half its size, where a wide
    crack looks like a thin one, and what they find joins the way up.

    It is purely convolutional: no 16 px cell of output depends on a pixel farther than `REACH_PX`
    away, so tiles with that halo give the same answer as one huge tile.
    """

    def __init__(self, channels: tuple[int, int, int] = (32, 48, 96), scales: int = 2) -> None:
        super().__init__()
        if scales not in STRIDE_AND_REACH_PX:
            raise ValueError("scales must be 1 or 2")
        self.STRIDE_PX, self.REACH_PX = STRIDE_AND_REACH_PX[scales]
        fine, middle, coarse = channels
        self.embed = nn.Sequential(*ConvNorm(20, fine), nn.ReLU(True))
        self.encode4 = Residual(fine)
        self.encode8 = nn.Sequential(ConvNorm(fine, middle, 2, 2), nn.ReLU(True), Residual(middle))
        self.encode16 = nn.Sequential(
            ConvNorm(middle, coarse, 2, 2), nn.ReLU(True), *(Residual(coarse) for _ in range(4))
        )
        self.up8 = Up(coarse, middle)
        self.decode8 = nn.Sequential(Residual(middle), Residual(middle))
        self.up4 = Up(middle, fine)
        self.decode4 = Residual(fine)
        self.glance = ConvNorm(fine, middle, 1) if scales == 2 else None
        self.crack = nn.Conv2d(fine, 16, 1)
        self.cells = nn.Conv2d(coarse, 2, 1)
        nn.init.constant_(self.crack.get_parameter("bias"), -4)  # cracks are rare

    def forward(self, rgb: Tensor) -> Logits:
        """Map (N, 3, H, W) sRGB bytes, with H and W multiples of 16, to logits."""
        glanced = None
        if self.glance is not None:
            rows, columns = rgb.shape[2:]
            margins = (0, -columns % self.STRIDE_PX, 0, -rows % self.STRIDE_PX)
            padded = functional.pad(rgb.float(), margins, mode="replicate")
            # Means are multiples of a quarter, so this rounds them to bytes as OpenCV does.
            halved = functional.avg_pool2d(padded, 2).add_(0.625).floor_()
            glanced = self.glance(self._features(halved, None)[0])[..., : rows // 8, : columns // 8]
        at4, at16 = self._features(rgb, glanced)
        return Logits(functional.pixel_shuffle(self.crack(at4), 4), self.cells(at16))

    def _features(self, rgb: Tensor, glanced: Tensor | None) -> tuple[Tensor, Tensor]:
        """The last features at strides 4 and 16. `integers.wired` follows these steps."""
        with torch.autocast(rgb.device.type, enabled=False):
            features = squares(rgb, self.cells.weight.dtype)
        at4 = self.encode4(self.embed(features))
        at8 = self.encode8(at4)
        at16 = self.encode16(at8)
        at8 = self.decode8(self.up8(at16, at8 if glanced is None else at8 + glanced))
        return self.decode4(self.up4(at8, at4)), at16
