"""The 8-bit fast-unet in torch, for a GPU. Where its sums are exact, its bytes are a CPU's.

Features are whole numbers in float32, less their zero. Tensor cores multiply them exactly as TF32,
whereas float16 would round each sum.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from geocrack.inference.preprocess import LOGS, Library, squares
from geocrack.networks.integers import (
    PROBABILITIES,
    SIGNED_PARTS,
    SIGNED_ZERO,
    QuantisedUNet,
    wired,
)

_LUMA = (9798, 19235, 3735)
"""OpenCV's, in 15 bits."""
_SIGNED, _UNSIGNED = (-SIGNED_ZERO, 255 - SIGNED_ZERO), (0, 255)


def _grey(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.unbind(2)
    sums = red.int().mul_(_LUMA[0]).add_(green, alpha=_LUMA[1]).add_(blue, alpha=_LUMA[2])
    return sums.add_(1 << 14) >> 15


def _halved(rgb: Tensor) -> Tensor:
    rows = rgb[::2].short().add_(rgb[1::2])
    return ((rows[:, ::2] + rows[:, 1::2]).add_(2) >> 2).byte()


def _signed_bytes(values: Tensor) -> Tensor:
    return values.round().clamp_(*_SIGNED).add_(SIGNED_ZERO).byte()


class Emulator:
    def __init__(self, network: QuantisedUNet, device: torch.device) -> None:
        upload = partial(torch.tensor, dtype=torch.float32, device=device)
        logs, self._probabilities = upload(LOGS), upload(PROBABILITIES).byte()
        self._scales = network.scales
        self._parts = {
            name: [
                _Convolution(
                    upload(each.weight).contiguous(memory_format=torch.channels_last),
                    upload(each.bias),
                    upload(each.gain[:, None, None]),
                    each.stride,
                    each.reach,
                    _SIGNED if name in SIGNED_PARTS else _UNSIGNED,
                )
                for each in kernels
            ]
            for name, kernels in network.parts.items()
        }
        self._library = Library(
            grey=_grey,
            halved=_halved,
            logs=lambda values: logs[values.int()],
            sqrt=torch.sqrt,
            signed_bytes=_signed_bytes,
            joined=lambda parts: torch.cat(list(parts)),
            merged=lambda planes: torch.stack(list(planes), 2),
            in_fours=lambda planes: torch.cat([x.unflatten(1, (-1, 4)) for x in planes], 2),
            strip_px=1 << 30,
        )

    def __call__(self, pictures: Tensor) -> tuple[Tensor, ...]:
        """From (1, H, W, 3) bytes to bytes of probability, for pixels and for cells."""
        logits = wired(_Steps(pictures[0], self._parts, self._library), self._scales)
        crack, cells = (self._probabilities[each[0].add_(SIGNED_ZERO).int()] for each in logits)
        return functional.pixel_shuffle(crack, 4), cells


@dataclass(frozen=True)
class _Convolution:
    weight: Tensor
    bias: Tensor
    gain: Tensor
    stride: int
    reach: int
    limits: tuple[int, int]

    def __call__(self, features: Tensor) -> Tensor:
        sums = functional.conv2d(features, self.weight, None, self.stride, self.reach)
        sums.round_()  # a device may convolve by a transform, whose sums are a little off
        return sums.add_(self.bias[:, None, None]).mul_(self.gain).round_().clamp_(*self.limits)


@dataclass(frozen=True)
class _Steps:
    rgb: Tensor
    parts: dict[str, list[_Convolution]]
    library: Library

    def squares(self, shrink: int) -> Tensor:
        features = squares(_halved(self.rgb) if shrink == 2 else self.rgb, self.library)
        return features[None].float().sub_(SIGNED_ZERO).permute(0, 3, 1, 2)

    def through(self, part: str, features: Tensor) -> Tensor:
        for convolution in self.parts[part]:
            features = convolution(features)
        return features

    def up(self, coarse: Tensor, skip: Tensor, glanced: Tensor | None) -> Tensor:
        extra = functional.interpolate(coarse, scale_factor=2.0)
        if glanced is not None:
            extra.add_(glanced).clamp_(*_SIGNED)
        return skip.add_(extra, alpha=2).clamp_(*_UNSIGNED)
