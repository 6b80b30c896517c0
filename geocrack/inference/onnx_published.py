"""Runs the shipped published networks on a CPU, in int8 with ONNX Runtime.

Their files hold only float weights, so a process exports and quantises a network as it loads it,
in about two seconds. The scores of the shipped weights have been checked in int8. A user's own
have not, and stay with torch.
"""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnx.helper import make_node
from torch import nn
from torch.nn import functional

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, ImageWindow, ProbabilityMap
from geocrack.inference.fusing import for_inference
from geocrack.inference.onnx_session import onnx_runtime
from geocrack.inference.sliding_window import blended
from geocrack.inference.torch_backend import as_bytes
from geocrack.networks import Logits, Published

Feed = dict[str, np.ndarray]

_NEEDS_NO_PREPROCESSING = {"onnx.quant.pre_process": "onnxruntime.quant"}
"""Without this mark, the quantiser writes advice to the caller's root logger."""
_BATCH_NORM_EPSILON = 1e-5


class PublishedBackend:
    """A published network, which runs on the thread that calls it. Several may do so at once."""

    def __init__(self, network: Published) -> None:
        self.halo_px = network.tile_px
        self._normalise = network.normalise
        feeds = [self._feed(image[None]) for image in _drawn_surfaces(network.tile_px)]
        runtime = onnx_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        model = _quantised(_exportable(network), feeds)
        self._session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, window: ImageWindow, box: Box) -> ProbabilityMap:
        """Return the probabilities in `box`. `window` reaches `halo_px` past it, if it can."""
        with_halo = window.part(box.snapped(CELL_PX).grown(self.halo_px))
        found = blended(self._logits, with_halo, box, self.halo_px, batch_px=0)
        return ProbabilityMap.of_valid_pixels(window, box, *map(as_bytes, found))

    def _logits(self, images: Bytes) -> Logits:
        return Logits(*map(torch.from_numpy, self._session.run(None, self._feed(images))))

    def _feed(self, images: Bytes) -> Feed:
        """Normalise images in floats, since that subtracts nearly equal numbers."""
        rgb = torch.from_numpy(images).permute(0, 3, 1, 2).float()
        return {"image": self._normalise(rgb).numpy()}


def _quantised(network: nn.Module, feeds: list[Feed]) -> bytes:
    """Export a network to ONNX, and quantise it for the ranges of its features on `feeds`."""
    from onnxruntime.quantization import QuantType, quantize_static

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "network.onnx")
        example = (torch.from_numpy(feeds[0]["image"]),)
        torch.onnx.export(network, example, path, input_names=["image"], dynamo=False)
        model = _without_batch_norms(onnx.load(path))
        onnx.helper.set_model_props(model, _NEEDS_NO_PREPROCESSING)
        reader = SimpleNamespace(get_next=partial(next, iter(feeds), None))
        # `reduce_range` is for CPUs without VNNI, as `int8.LARGEST_WEIGHT` explains.
        options = {"per_channel": True, "reduce_range": True, "activation_type": QuantType.QUInt8}
        quantize_static(model, path, reader, **options)
        return path.read_bytes()


def _exportable(network: Published) -> nn.Module:
    """Return a copy that takes a normalised image, and has no transposed convolution."""
    copy = for_inference(network, torch.device("cpu"), torch.float32)
    copy.normalise = lambda image: image  # type: ignore[assignment]
    for name, layer in list(copy.named_modules()):
        if isinstance(layer, nn.ConvTranspose2d):
            copy.set_submodule(name, _as_subpixel_convolution(layer))
        elif isinstance(layer, nn.Conv2d) and layer.in_channels == 3 and layer.out_channels >= 16:
            copy.set_submodule(name, _with_four_inputs(layer))
    return copy


def _with_four_inputs(layer: nn.Conv2d) -> nn.Module:
    """Add a channel of zeros to an image, since the fast int8 kernels take four at a time."""
    padding = (0, 0, 0, 0, 0, 1)
    layer.weight.data = functional.pad(layer.weight, padding)
    return nn.Sequential(nn.ZeroPad3d(padding), layer)


class _PixelShuffle(nn.Module):
    """Turns each feature into 2x2. Unlike torch's own, it moves whole runs of channels."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        _, channels, rows, columns = map(int, features.shape)
        pairs = features.permute(0, 2, 3, 1).reshape(rows, columns, 2, channels // 2)
        return pairs.transpose(1, 2).reshape(1, 2 * rows, 2 * columns, -1).permute(0, 3, 1, 2)


def _as_subpixel_convolution(layer: nn.ConvTranspose2d) -> nn.Module:
    """Rewrite a transposed convolution that doubles the size, since those have no int8 form."""
    weight = layer.weight.transpose(0, 1)
    side = 1
    if layer.kernel_size == (3, 3):  # an odd pixel takes from its own feature and from the next
        side = 2
        taps = [1, 3, 2, 0]
        weight = functional.pad(weight, (0, 1, 0, 1))[:, :, taps][:, :, :, taps]
    weight = weight.unflatten(3, (2, side)).unflatten(2, (2, side)).permute(2, 4, 0, 1, 3, 5)
    convolution = nn.Conv2d(layer.in_channels, 4 * layer.out_channels, side)
    convolution.weight.data = weight.flatten(0, 2).contiguous()
    convolution.bias = nn.Parameter(layer.get_parameter("bias").repeat(4))
    padding = [nn.ZeroPad2d((0, 1, 0, 1))] if side == 2 else []
    return nn.Sequential(*padding, convolution, _PixelShuffle())


def _without_batch_norms(model: onnx.ModelProto) -> onnx.ModelProto:
    """Turn each batch norm that follows no convolution into a depthwise one, which has int8."""
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "BatchNormalization":
            scale, bias, mean, variance = (constants[name] for name in node.input[1:])
            gain = scale / np.sqrt(variance + _BATCH_NORM_EPSILON)
            weight = numpy_helper.from_array(gain.reshape(-1, 1, 1, 1), f"{node.name}.weight")
            shift = numpy_helper.from_array(bias - mean * gain, f"{node.name}.bias")
            model.graph.initializer.extend([weight, shift])
            inputs = [node.input[0], weight.name, shift.name]
            node.CopyFrom(make_node("Conv", inputs, node.output, node.name, group=len(gain)))
    return model


def _drawn_surfaces(side_px: int) -> Iterator[Bytes]:
    """Yield cracked surfaces of various grain and colour, with a shadow across them."""
    rng = np.random.default_rng(0)
    for stone_px, contrast in product((0.7, 2.5), (0.01, 0.04, 0.12)):
        grain = cv2.GaussianBlur(rng.normal(size=(side_px, side_px)), (0, 0), stone_px)
        light = np.exp(grain / grain.std() * contrast)
        for width_px in (1, 3, 12):
            path = np.cumsum(rng.normal((0, 6), 3, (side_px // 6, 2)), axis=0)
            path[:, 0] += rng.uniform(0, side_px)
            cv2.polylines(light, [path.astype(np.int32)], False, rng.uniform(0.5, 0.8), width_px)
        light[: side_px // 4] *= 0.7
        colour = rng.uniform(100, 170) * rng.uniform(0.92, 1.08, 3)
        rgb = cv2.GaussianBlur(light, (0, 0), 0.7)[..., None] * colour
        yield rgb.clip(0, 255).astype(np.uint8)
