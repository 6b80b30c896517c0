"""The topology of fast-unet, the default network: its stages, and how they are connected.

It is written here alone, and without torch. The torch module, the quantiser and the int8 ONNX graph
each follow it by implementing `Operations`. To add a head or a skip connection, add its stage to
`STAGES` and its line to `connect` or to a function that it calls.

fast-unet is a small U-Net with levels at strides of 4, 8 and 16 px and added skip connections. The
same stages first run on the image at half resolution, where a wide crack looks like a thin one, and
what that branch finds joins the decoder.
"""

from collections.abc import Container
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Generic, NamedTuple, Protocol, TypeVar

from geocrack.networks.input_transform import INPUT_CHANNELS, INPUT_STRIDE_PX

STRIDE_PX = 32
"""The coarsest grid: that of the 16 px level in the half-resolution branch."""
BRANCH_REACH_PX = {1: 128, 2: 272}
"""How far from a 16 px cell of the output a pixel can still affect it, by `downscale`.

These follow from the layers' receptive fields, and a test fails if they are too small.
"""
REACH_PX = max(BRANCH_REACH_PX.values())
"""A tile that is read with this halo gives the same answer as the whole raster would."""
DECODER_REACH_PX = 24
"""How far from a pixel the features that `crack_logits` reads for it can lie."""

Features = TypeVar("Features")


class CellPlane(IntEnum):
    """What the network says of each 16 px cell. Without the coverage head, only the first two."""

    SEALED = 0
    """A crack here is a band of sealant."""
    SURFACE = 1
    """This is a built surface, and not plants, soil, a vehicle, a roof, water or snow."""
    BLOCKS = 2
    """It is made of small units with joints, such as block paving, setts, tiles or bricks."""
    PATTERN = 3
    """It lies in an area of pattern cracking, whether or not single cracks can be followed."""
    NARROWEST = 4
    """Its odds, times `NARROWEST_UNIT_PX`, are the narrowest crack that would be found here."""
    CLEAR = 5
    """A crack that a sharp and well-lit picture would show would also be found in this one."""


NARROWEST_UNIT_PX = 2


class StageKind(Enum):
    """The layers of a stage. Each convolution but a head's has a batch norm."""

    STEM = auto()
    """A 3x3 convolution and a ReLU."""
    RESIDUAL = auto()
    """Residual blocks, each of one 3x3 convolution and a ReLU."""
    DOWN = auto()
    """A 2x2 convolution of stride 2 and a ReLU, and then residual blocks."""
    UP = auto()
    """A 1x1 convolution, whose output `Operations.merge` enlarges."""
    PROJECTION = auto()
    """A 1x1 convolution, whose output `Operations.merge` adds as it is."""
    HEAD = auto()
    """A 1x1 convolution that gives logits."""


class Stage(NamedTuple):
    """A run of layers. Its channels are a number, or the name of one of the `LEVELS`."""

    kind: StageKind
    inputs: int | str
    outputs: int | str
    residual_blocks: int = 0

    @property
    def is_signed(self) -> bool:
        """Whether its output can be negative, since no ReLU ends it."""
        return self.kind in (StageKind.UP, StageKind.PROJECTION, StageKind.HEAD)


LEVELS = ("fine", "middle", "coarse")
STAGES = {
    "embed": Stage(StageKind.STEM, INPUT_CHANNELS, "fine"),
    "encode4": Stage(StageKind.RESIDUAL, "fine", "fine", residual_blocks=1),
    "encode8": Stage(StageKind.DOWN, "fine", "middle", residual_blocks=1),
    "encode16": Stage(StageKind.DOWN, "middle", "coarse", residual_blocks=4),
    "up8": Stage(StageKind.UP, "coarse", "middle"),
    "decode8": Stage(StageKind.RESIDUAL, "middle", "middle", residual_blocks=2),
    "up4": Stage(StageKind.UP, "middle", "fine"),
    "decode4": Stage(StageKind.RESIDUAL, "fine", "fine", residual_blocks=1),
    # The output of the half-resolution branch.
    "glance": Stage(StageKind.PROJECTION, "fine", "middle"),
    # A logit for each of the 4x4 pixels under one feature.
    "crack": Stage(StageKind.HEAD, "fine", INPUT_STRIDE_PX**2),
    # The first two of `CellPlane`.
    "cells": Stage(StageKind.HEAD, "coarse", 2),
}
"""By the names under which model files store their weights."""
_HEAD_WIDTH = 32
COVERAGE_HEAD = {
    "cell_texture": Stage(StageKind.DOWN, "middle", _HEAD_WIDTH),
    "cell_context": Stage(StageKind.PROJECTION, "coarse", _HEAD_WIDTH),
    "cell_surroundings": Stage(StageKind.UP, "coarse", _HEAD_WIDTH),
    "cell_mixing": Stage(StageKind.RESIDUAL, _HEAD_WIDTH, _HEAD_WIDTH, residual_blocks=1),
    "cells": Stage(StageKind.HEAD, _HEAD_WIDTH, len(CellPlane)),
}
"""The stages that give every `CellPlane`. A network that has them has `STAGES | COVERAGE_HEAD`."""
EARLY_EXIT = {"candidates": Stage(StageKind.HEAD, "middle", 1)}
"""A head that only the int8 network has. From `Encoded.merged8`, it says where a crack may be.

`inference.sparse_decoder` then runs `crack_logits` there alone.
"""


def stage_named(name: str) -> Stage:
    """Return one of `STAGES`, `COVERAGE_HEAD` or `EARLY_EXIT`."""
    return (STAGES | COVERAGE_HEAD | EARLY_EXIT)[name]


class Layers(Protocol[Features]):
    """What a back end must be able to do with its own kind of features."""

    def stage(self, name: str, features: Features) -> Features:
        """Pass `features` through one of the network's stages."""

    def merge(self, coarse: Features, skip: Features, *projections: Features) -> Features:
        """Enlarge `coarse` twofold, add the others to it, and apply a ReLU."""


class Operations(Layers[Features], Protocol[Features]):
    """What a back end needs to run the whole of fast-unet."""

    def input(self, downscale: int) -> Features:
        """Return the input transform of the image, at full (1) or half (2) resolution."""


@dataclass(frozen=True)
class Encoded(Generic[Features]):
    """The features of one branch before its decoder, each named for its stride."""

    at4: Features
    at8: Features
    at16: Features
    merged8: Features
    """What the decoder starts from."""


def connect(ops: Operations[Features], stages: Container[str]) -> dict[str, Features]:
    """Run a network that has these `stages`, and return the logits of each head by name."""
    full, cells = encode(ops, stages)
    return {"crack": crack_logits(ops, full.merged8, full.at4), "cells": cells}


def encode(ops: Operations[Features], stages: Container[str]) -> tuple[Encoded[Features], Features]:
    """Run all but the last decoder. Return the features that it needs, and the cells' logits."""
    half = _encoded(ops, ops.input(downscale=2))
    glance = ops.stage("glance", _decoded(ops, half.merged8, half.at4))
    full = _encoded(ops, ops.input(downscale=1), glance)
    cells = full.at16
    if "cell_mixing" in stages:
        merged = ops.merge(
            ops.stage("cell_surroundings", half.at16),
            ops.stage("cell_texture", full.at8),
            ops.stage("cell_context", full.at16),
        )
        cells = ops.stage("cell_mixing", merged)
    return full, ops.stage("cells", cells)


def crack_logits(ops: Layers[Features], merged8: Features, at4: Features) -> Features:
    """Run the last decoder, on two of the features that `encode` returned."""
    return ops.stage("crack", _decoded(ops, merged8, at4))


def _encoded(ops: Layers[Features], image: Features, *added_at8: Features) -> Encoded[Features]:
    at4 = ops.stage("encode4", ops.stage("embed", image))
    at8 = ops.stage("encode8", at4)
    at16 = ops.stage("encode16", at8)
    return Encoded(at4, at8, at16, ops.merge(ops.stage("up8", at16), at8, *added_at8))


def _decoded(ops: Layers[Features], merged8: Features, at4: Features) -> Features:
    decoded8 = ops.stage("decode8", merged8)
    return ops.stage("decode4", ops.merge(ops.stage("up4", decoded8), at4))
