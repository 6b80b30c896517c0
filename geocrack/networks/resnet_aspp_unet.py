"""The ResNet-ASPP U-Net, from Liu, Ren, Zheng and Niu's wall crack detection from drone photos."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from geocrack.networks.blocks import (
    ASPP,
    ConvNormReLU,
    DecoderLevel,
    DoubleConv,
    Published,
    convolution,
    require,
)

_BLOCKS_PER_LEVEL = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
"""For each depth of ResNet (He et al. 2016, table 1)."""
_MAX_DILATIONS = 8


class ResNetBlock(nn.Module):
    """ResNet's basic block or, if `outputs` exceeds `inner`, its bottleneck block."""

    def __init__(self, inputs: int, inner: int, outputs: int, stride: int) -> None:
        super().__init__()
        first = [ConvNormReLU(inputs, inner, stride=stride)]
        last = convolution(inner, outputs)
        if outputs > inner:
            first = [ConvNormReLU(inputs, inner, 1), ConvNormReLU(inner, inner, stride=stride)]
            last = convolution(inner, outputs, 1)
        self.body = nn.Sequential(*first, nn.Sequential(last, nn.BatchNorm2d(outputs)))
        self.shortcut = nn.Sequential()
        if inputs != outputs:
            self.shortcut.append(convolution(inputs, outputs, 1, stride=stride))
            self.shortcut.append(nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features).add_(self.shortcut(features)).relu_()


class ResNet(nn.Module):
    """ResNet (He et al. 2016) as an encoder, without its classifier."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.first = ConvNormReLU(3, 64, 7, stride=2)
        self.levels = nn.ModuleList()
        self.widths = [64]
        for level, repeats in enumerate(_BLOCKS_PER_LEVEL[depth]):
            inner = 64 << level
            outputs = inner * (4 if depth >= 50 else 1)
            blocks = [ResNetBlock(self.widths[-1], inner, outputs, 2 if level else 1)]
            blocks += [ResNetBlock(outputs, inner, outputs, 1) for _ in range(repeats - 1)]
            self.levels.append(nn.Sequential(*blocks))
            self.widths.append(outputs)

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return five feature maps, at strides 2 to 32."""
        maps = [self.first(image)]
        features = functional.max_pool2d(maps[0], 3, 2, 1)
        for level in self.levels:
            features = level(features)
            maps.append(features)
        return maps


class ResNetASPPUNet(Published):
    """A ResNet encoder, ASPP, and a U-Net decoder over the five feature maps (section 2.2).

    `depth` is the ResNet's, `width` scales the rest, and empty `dilations` leave ASPP out.

    Where the paper is silent: ASPP has DeepLab's 256 channels, the decoder has 256, 128, 64 and 64,
    and one more transposed convolution leads from the finest map to full size.
    """

    STRIDE_PX = 32

    def __init__(
        self,
        width: int = 64,
        *,
        depth: int = 50,
        dilations: Sequence[int] = (2, 3, 9),
        tile_px: int = 512,
        **options: Any,
    ) -> None:
        super().__init__(width // 2, width * 4, tile_px=tile_px, **options)
        require(
            depth in _BLOCKS_PER_LEVEL,
            f"depth must be one of {', '.join(map(str, _BLOCKS_PER_LEVEL))}",
        )
        require(len(dilations) <= _MAX_DILATIONS, "there are too many dilations")
        self.imagenet = f"timm/resnet{depth}.a1_in1k"
        self.encoder = ResNet(depth)
        *skips, coarser = self.encoder.widths
        self.context = ASPP(coarser, width * 4, dilations) if dilations else nn.Identity()
        coarser = width * 4 if dilations else coarser
        self.up = nn.ModuleList()
        for channels in (width * 4, width * 2, width, width):
            up = nn.ConvTranspose2d(coarser, channels, 2, 2)
            self.up.append(DecoderLevel(up, DoubleConv(channels + skips.pop(), channels)))
            coarser = channels
        fine = width // 2
        self.last = nn.Sequential(nn.ConvTranspose2d(width, fine, 2, 2), ConvNormReLU(fine, fine))

    def features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        *skips, deepest = self.encoder(image)
        decoded = [self.context(deepest)]
        for level in self.up:
            decoded.append(level(decoded[-1], skips.pop()))
        return self.last(decoded[-1]), decoded[1]

    def imagenet_layers(self) -> Iterator[tuple[nn.Module, str]]:
        yield from zip(self.encoder.first, ("conv1", "bn1"), strict=False)
        for path, block in self.encoder.levels.named_modules():
            if isinstance(block, ResNetBlock):
                level, place = path.split(".")
                name = f"layer{int(level) + 1}.{place}"
                for number, pair in enumerate(block.body, 1):
                    names = (f"{name}.conv{number}", f"{name}.bn{number}")
                    yield from zip(pair.children(), names, strict=False)
                for number, layer in enumerate(block.shortcut):
                    yield layer, f"{name}.downsample.{number}"
