"""The quantised fast-unet as one ONNX graph.

Convolutions are padded only at the raster's edge. Elsewhere each one's output is smaller than its
input, so the halo narrows from layer to layer and little is computed only to be cropped. No node
names a size, so a graph also fits a box that is any multiple of 32 px taller or wider.

Features are (1, rows, columns, channels) bytes throughout. The standard operators want channels
first, so the graph uses ONNX Runtime's own `QLinearConv` and `QLinearAdd`.
"""

import runpy
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from geocrack.core.grid import Box
from geocrack.networks import topology
from geocrack.networks.input_transform import INPUT_CHANNELS, INPUT_REACH_PX, INPUT_STRIDE_PX
from geocrack.networks.int8 import MERGE_SCALE, SIGNED_ZERO, Kernel, QuantisedUNet, zero_point_of

_RUNTIME_DOMAIN = "com.microsoft"
_OPSETS = [{"domain": "", "version": 13}, {"domain": _RUNTIME_DOMAIN, "version": 1}]
_IR_VERSION = 8
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
"""The values of ONNX's `TensorProto.DataType`."""
_UNIT_SCALE = np.float32(1)
_SAME = 0
"""To `Reshape`, this means that an axis keeps its size."""
_TO_THE_END = np.iinfo(np.int64).max


class GraphInput(NamedTuple):
    """What must be fed to a graph under `name`: the input transform of the pixels in `box`."""

    name: str
    box: Box
    downscale: int


class Graph(NamedTuple):
    """A serialised ONNX model, with its inputs and its own name for each output."""

    model: bytes
    inputs: list[GraphInput]
    outputs: dict[str, str]


def build_graph(network: QuantisedUNet, box: Box, extent: Box) -> Graph:
    """Build the graph that gives the logits of `box`, whose edges are multiples of 16 px.

    `extent` is the part of the raster that can be read, rounded up to the network's grid.
    """
    builder = _GraphBuilder(network, box, extent)
    heads = topology.connect(builder, network.stages)
    return builder.graph({head: builder.fitted(logits, box) for head, logits in heads.items()})


def build_encoder(network: QuantisedUNet, box: Box, extent: Box) -> Graph:
    """Build the graph that gives the cells' logits, and the last decoder's inputs with its halo.

    If the network has the early exit, it also gives the logits of `candidates`, with that halo.
    """
    builder = _GraphBuilder(network, box, extent)
    full, cells = topology.encode(builder, network.stages)
    with_halo = box.grown(topology.DECODER_REACH_PX)
    outputs = {
        "cells": builder.fitted(cells, box),
        "merged8": builder.fitted(full.merged8, with_halo),
        "at4": builder.fitted(full.at4, with_halo),
    }
    if "candidates" in network.stages:
        outputs["candidates"] = builder.stage("candidates", outputs["merged8"])
    return builder.graph(outputs)


def build_product(kernel: Kernel, zero_point: int) -> Graph:
    """Build the graph that applies a kernel to gathered patches of features that a ReLU gave.

    Its input is (1, 1, patches, side * side * channels), with each patch in reading order.
    """
    in_one_row = kernel.weight.transpose(0, 2, 3, 1).reshape(len(kernel.weight), -1, 1, 1)
    box = Box(0, 0, 1, 1)
    builder = _GraphBuilder(QuantisedUNet({}), box, box)
    builder.inputs.append(GraphInput("patches", box, 1))
    patches = _Features("patches", box, 1, in_one_row.shape[1], 0)
    product = builder.convolved(patches, kernel._replace(weight=in_one_row), zero_point)
    return builder.graph({"product": product})


@cache
def _model_proto() -> Any:
    """Return `onnx.ModelProto`, from the one module of the onnx package that defines it.

    Importing the whole package for `onnx.helper` was measured at 0.48 s, which is a quarter of the
    whole run on a photo.
    """
    package = find_spec("onnx")
    assert package and package.origin
    return runpy.run_path(str(Path(package.origin).with_name("onnx_ml_pb2.py")))["ModelProto"]


class _Features(NamedTuple):
    """A tensor of the graph."""

    name: str
    box: Box
    """The pixels that it covers."""
    stride_px: int
    channels: int
    zero_point: int


class _GraphBuilder:
    """The `topology.Operations` that add nodes to a graph, in the fields of onnx.proto."""

    def __init__(self, network: QuantisedUNet, box: Box, extent: Box) -> None:
        self._network = network
        self._box = box
        self._extent = extent
        self.inputs: list[GraphInput] = []
        self._nodes: list[dict[str, Any]] = []
        self._constants: list[dict[str, Any]] = []

    def graph(self, outputs: dict[str, _Features]) -> Graph:
        """Return what has been built."""
        names = {key: features.name for key, features in outputs.items()}
        of_bytes = {"tensor_type": {"elem_type": _ELEMENT_TYPES["uint8"]}}
        graph = {
            "name": "fast-unet",
            "node": self._nodes,
            "initializer": self._constants,
            "input": [{"name": each.name, "type": of_bytes} for each in self.inputs],
            "output": [{"name": name, "type": of_bytes} for name in names.values()],
        }
        model = _model_proto()(ir_version=_IR_VERSION, opset_import=_OPSETS, graph=graph)
        return Graph(model.SerializeToString(), self.inputs, names)

    def input(self, downscale: int) -> _Features:
        name = f"image_{downscale}"
        reach_px = topology.BRANCH_REACH_PX[downscale] - INPUT_REACH_PX * downscale
        box = self._box.grown(reach_px).clipped(self._extent)
        self.inputs.append(GraphInput(name, box, downscale))
        return _Features(name, box, INPUT_STRIDE_PX * downscale, INPUT_CHANNELS, SIGNED_ZERO)

    def stage(self, name: str, features: _Features) -> _Features:
        for kernel in self._network.stages[name]:
            features = self.convolved(features, kernel, zero_point_of(name))
        return features

    def merge(self, coarse: _Features, skip: _Features, *projections: _Features) -> _Features:
        # Repeating the channels doubles each feature along its row, and broadcasting the rows
        # doubles them down, so the enlarged tensor is never stored.
        doubled = self._rows_by(1, self._node("Concat", coarse.name, coarse.name, axis=3))
        added = self._reshaped(doubled, (_SAME, _SAME, -1, coarse.channels))
        for projection in projections:
            row_pairs = self._rows_by(2, self.fitted(projection, coarse.box).name)
            added = self._sum(row_pairs, SIGNED_ZERO, added, 1)
        skip = self.fitted(skip, coarse.box)
        total = self._sum(self._rows_by(2, skip.name), 0, added, MERGE_SCALE)
        return skip._replace(name=self._reshaped(total, (1, -1, _SAME, _SAME)))

    def fitted(self, features: _Features, box: Box) -> _Features:
        """Crop or pad features so that they cover `box`."""
        inner = box.clipped(features.box)
        name = features.name
        if inner != features.box:  # `Pad` could crop too, but takes three times as long
            top, left, bottom, right = _padding(features, inner)
            ends = [bottom or _TO_THE_END, right or _TO_THE_END]
            name = self._node("Slice", name, *np.array([[-top, -left], ends, [1, 2]], np.int64))
        if inner != box:
            top, left, bottom, right = _padding(features._replace(box=inner), box)
            name = self._node(
                "Pad", name, np.array([0, top, left, 0, 0, bottom, right, 0], np.int64)
            )
        return features._replace(name=name, box=box)

    def convolved(self, features: _Features, kernel: Kernel, zero_point: int) -> _Features:
        """Apply one kernel, whose output has `zero_point`."""
        reach_px = kernel.reach * features.stride_px
        stride_px = kernel.stride * features.stride_px
        edges = zip(features.box, features.box.grown(-reach_px), self._extent, strict=True)
        box = Box(*(edge if edge == limit else inner for edge, inner, limit in edges))
        box = box.snapped(stride_px)
        name = self._node(
            "QLinearConv",
            *(features.name, _UNIT_SCALE, np.uint8(features.zero_point)),
            *(kernel.weight, kernel.gain, np.int8(0)),
            *(_UNIT_SCALE, np.uint8(zero_point)),
            kernel.bias,
            channels_last=1,
            strides=[kernel.stride] * 2,
            pads=_padding(features, box.grown(reach_px)),
        )
        return _Features(name, box, stride_px, len(kernel.weight), zero_point)

    def _sum(self, base: str, zero_point: int, signed: str, signed_scale: int) -> str:
        """Add signed features to `base`. The sum has the scale and the zero point of `base`."""
        return self._node(
            "QLinearAdd",
            *(base, _UNIT_SCALE, np.uint8(zero_point)),
            *(signed, np.float32(signed_scale), np.uint8(SIGNED_ZERO)),
            *(_UNIT_SCALE, np.uint8(zero_point)),
        )

    def _rows_by(self, count: int, name: str) -> str:
        """Reshape features to (rows / count, count, columns, channels)."""
        return self._reshaped(name, (-1, count, _SAME, _SAME))

    def _reshaped(self, name: str, shape: tuple[int, ...]) -> str:
        return self._node("Reshape", name, np.array(shape, np.int64))

    def _node(self, operator: str, *inputs: Any, **attributes: int | list[int]) -> str:
        """Add a node whose inputs are tensors' names or constants, and return its output's name."""
        output = f"{operator}_{len(self._nodes)}"
        node = {
            "op_type": operator,
            "domain": _RUNTIME_DOMAIN if operator.startswith("QLinear") else "",
            "input": [each if isinstance(each, str) else self._constant(each) for each in inputs],
            "output": [output],
            "attribute": [_attribute(name, value) for name, value in attributes.items()],
        }
        self._nodes.append(node)
        return output

    def _constant(self, values: np.ndarray) -> str:
        name = f"constant_{len(self._constants)}"
        element_type = _ELEMENT_TYPES[values.dtype.name]
        tensor = {"dims": values.shape, "data_type": element_type, "raw_data": values.tobytes()}
        self._constants.append({"name": name, **tensor})
        return name


def _padding(features: _Features, box: Box) -> list[int]:
    """Count the features to add above, left, below and right to cover `box`. Negative ones crop."""
    return [margin_px // features.stride_px for margin_px in features.box.margins_in(box)]


def _attribute(name: str, value: int | list[int]) -> dict[str, Any]:
    if isinstance(value, int):
        return {"name": name, "type": "INT", "i": value}
    return {"name": name, "type": "INTS", "ints": value}
