"""The lightweight cascade of Shui, Zhang, Chen, Xiong and Fu.

"Method for lightweight crack segmentation based on convolutional neural network", Journal of
Hydroelectric Engineering 42(8), 2023.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocrack.networks.blocks import (
    ConvNormReLU,
    Published,
    concatenate,
    convolution,
    require,
    resize_like,
)

_BACKBONE_ROWS = (
    (16, 1, 1),
    (24, 2, 2),
    (32, 3, 2),
    (64, 4, 1),
    (96, 3, 1),
    (160, 3, 1),
    (320, 1, 1),
)
"""The channels, repeats and stride of each row in the paper's table 1."""
_PYRAMID_BINS = (1, 2, 3, 6)
_SOBEL = ((-1.0, 0.0, 1.0), (-2.0, 0.0, 2.0), (-1.0, 0.0, 1.0))


class SharedConv(nn.Module):
    """A convolution that the stages share. Each has its own batch norm, as their inputs differ."""

    def __init__(self, layer: nn.Conv2d, stages: int, *, linear: bool = False) -> None:
        super().__init__()
        self.layer = layer
        self.norms = nn.ModuleList(nn.BatchNorm2d(layer.out_channels) for _ in range(stages))
        self.activation = nn.Identity() if linear else nn.ReLU6(inplace=True)

    def forward(self, features: Tensor, stage: int) -> Tensor:
        return self.activation(self.norms[stage](self.layer(features)))


class InvertedResidual(nn.Module):
    """MobileNetV2's block: a 1x1 expansion, a depthwise 3x3, and a linear 1x1 projection."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int, stages: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.steps = nn.ModuleList()
        if expansion > 1:
            self.steps.append(SharedConv(convolution(inputs, wide, 1), stages))
        self.steps.append(SharedConv(convolution(wide, wide, stride=stride, groups=wide), stages))
        self.steps.append(SharedConv(convolution(wide, outputs, 1), stages, linear=True))
        self.is_residual = inputs == outputs and stride == 1

    def forward(self, features: Tensor, stage: int) -> Tensor:
        result = features
        for step in self.steps:
            result = step(result, stage)
        return result + features if self.is_residual else result


class MobileNetV2(nn.Module):
    """The backbone, MobileNetV2, with no stride past 8 (section 1.1)."""

    def __init__(self, width: int, expansion: int, stages: int) -> None:
        super().__init__()
        self.first = SharedConv(convolution(3, width, stride=2), stages)
        self.rows = nn.ModuleList()
        self.widths = []
        inputs = width
        for row, (channels, repeats, stride) in enumerate(_BACKBONE_ROWS):
            # The table is for a width of 32. Scaled channels are rounded to a multiple of 8.
            outputs = max(round(channels * width / 32 / 8), 1) * 8
            row_expansion = expansion if row else 1
            blocks = nn.ModuleList()
            for step in [stride] + [1] * (repeats - 1):
                blocks.append(InvertedResidual(inputs, outputs, step, row_expansion, stages))
                inputs = outputs
            self.rows.append(blocks)
            self.widths.append(outputs)

    def forward(self, image: Tensor, stage: int) -> list[Tensor]:
        """Return the feature map after each row of the table."""
        features = self.first(image, stage)
        maps = []
        for row in self.rows:
            for block in row.children():
                features = block(features, stage)
            maps.append(features)
        return maps


class CBAM(nn.Module):
    """Convolutional block attention: over channels, and then over positions (section 1.2)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // 16, 4)
        self.channels = nn.Sequential(
            nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels)
        )
        self.places = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, features: Tensor) -> Tensor:
        weights = self.channels(features.mean((2, 3))) + self.channels(features.amax((2, 3)))
        features = features * weights.sigmoid()[..., None, None]
        summary = concatenate(features.mean(1, keepdim=True), features.amax(1, keepdim=True))
        return features * self.places(summary).sigmoid()


class PyramidPooling(nn.Module):
    """Appends to the features their means over 1, 4, 9 and 36 parts of the tile (section 1.3)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = nn.ModuleList(nn.Conv2d(channels, channels // 4, 1) for _ in _PYRAMID_BINS)

    def forward(self, features: Tensor) -> Tensor:
        maps = [features]
        sides = [int(side) for side in features.shape[2:]]
        for bins, reduce in zip(_PYRAMID_BINS, self.reduce, strict=True):
            # ONNX has no adaptive pooling.
            steps = [side // bins for side in sides]
            sizes = [side // bins + side % bins for side in sides]
            means = functional.avg_pool2d(features, sizes, steps)
            maps.append(resize_like(reduce(means).relu(), features))
        return concatenate(*maps)


def edge_map(image: Tensor) -> Tensor:
    """Return the magnitude of Sobel's gradient, squashed to lie between 0 and 1."""
    across = image.new_tensor(_SOBEL) / (8 * 3)  # a slope for each pixel, averaged over 3 colours
    kernels = torch.stack([across, across.T])[:, None].repeat(1, 3, 1, 1)
    gradient = functional.conv2d(functional.pad(image, (1, 1, 1, 1), "replicate"), kernels)
    return gradient.square().sum(1, keepdim=True).sqrt().tanh()


class CascadeLite(Published):
    """Stages of backbone, CBAM and pyramid pooling that share their weights, and a decoder.

    `edges`, `stages`, `attention` and `skips` give the paper's ablations. A lower `width`, or
    `expansion` of the inverted residuals, makes the network smaller.

    Where the paper is silent: the edge detector is Sobel's; a 1x1 convolution adds its map to a
    stage's input, with the map that the stage before has drawn; the skip at full size is the last
    stage's input; and the decoder's widths bring the file to the paper's 11,040 KB.
    """

    def __init__(
        self,
        width: int = 32,
        *,
        expansion: int = 6,
        edges: bool = True,
        stages: int = 2,
        attention: bool = True,
        skips: bool = True,
        tile_px: int = 480,
        **options: Any,
    ) -> None:
        super().__init__(width // 2, width * 4, tile_px=tile_px, **options)
        require(stages in (1, 2) and 1 <= expansion <= 6, "stages or expansion is out of range")
        self.imagenet = "timm/mobilenetv2_100.ra_in1k" if (width, expansion) == (32, 6) else None
        self.stages = stages
        self.skips = skips
        self.edges = nn.ModuleList(nn.Conv2d(1, 3, 1) for _ in range(stages if edges else 0))
        self.encoder = MobileNetV2(width, expansion, stages)
        stride2, stride4, *_, deepest = self.encoder.widths
        self.attention = CBAM(deepest) if attention else nn.Identity()
        self.pyramid = PyramidPooling(deepest)
        self.fuse = SharedConv(convolution(2 * deepest, 4 * width), stages)
        self.hint = nn.Conv2d(4 * width, 3, 1) if stages > 1 else None
        self.up = nn.ModuleList()
        if skips:
            self.up.append(ConvNormReLU(4 * width + stride4, 2 * width))
            self.up.append(ConvNormReLU(2 * width + stride2, width))
        self.classify = ConvNormReLU(width + 3 if skips else 4 * width, width // 2)

    def features(self, image: Tensor) -> tuple[Tensor, Tensor]:
        edges = edge_map(image)
        coarse = None
        for stage in range(self.stages):
            stage_input = image + self.edges[stage](edges) if self.edges else image
            if self.hint and coarse is not None:
                stage_input = stage_input + resize_like(self.hint(coarse), image)
            stride2, stride4, *_, deepest = self.encoder(stage_input, stage)
            coarse = self.fuse(self.pyramid(self.attention(deepest)), stage)
        assert coarse is not None
        if not self.skips:
            return self.classify(resize_like(coarse, image)), coarse
        features = coarse
        skips = (stride4, stride2, stage_input)
        for block, skip in zip([*self.up, self.classify], skips, strict=True):
            features = block(concatenate(resize_like(features, skip), skip))
        return features, coarse

    def imagenet_layers(self) -> Iterator[tuple[nn.Module, str]]:
        named = [(self.encoder.first, "conv_stem", "bn1")]
        for path, block in self.encoder.rows.named_modules(prefix="blocks"):
            if isinstance(block, InvertedResidual):
                kinds = ("pw", "dw", "pwl") if len(block.steps) == 3 else ("dw", "pw")
                for number, (step, kind) in enumerate(zip(block.steps, kinds, strict=True), 1):
                    assert isinstance(step, SharedConv)
                    named.append((step, f"{path}.conv_{kind}", f"{path}.bn{number}"))
        for step, layer_name, norm_name in named:
            yield step.layer, layer_name
            yield from ((norm, norm_name) for norm in step.norms)
