"""A model as an ONNX file, with the metadata that the QGIS plugin Deepness reads."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from geocrack import networks
from geocrack.core.errors import GeocrackError
from geocrack.inference.onnx_session import onnx_runtime
from geocrack.inference.sliding_window import overlap_of
from geocrack.inference.torch_backend import halo_of
from geocrack.results.disk import atomic_file
from geocrack.training.synthetic import SceneGenerator

_FAST_UNET_TILE_PX = 1024
_TOLERANCE = 2e-3
"""The most by which ONNX Runtime's probabilities may differ from torch's. Chosen by judgement."""
_PRODUCER = "geocrack"


class _ForDeepness(nn.Module):
    """Takes values from 0 to 1, and gives the probabilities of background and crack.

    Deepness zeroes what is under its threshold and takes the likelier class, so the logits are
    shifted to put the model's own threshold at 0.5.
    """

    def __init__(self, model: networks.Model) -> None:
        super().__init__()
        self.network = model.network
        self.shift = float(torch.logit(torch.tensor(model.description.threshold)))

    def forward(self, rgb: Tensor) -> Tensor:
        crack = (self.network(rgb * 255).crack - self.shift).sigmoid()
        return torch.cat([1 - crack, crack], dim=1)


def export_model(
    model: networks.Model, path: Path, gsd_m: float, overwrite: bool
) -> dict[str, Any]:
    """Write `model` at `path`, once ONNX Runtime has matched torch with it. Return the summary."""
    _check_output(path, overwrite)
    metadata = _metadata(model.network, gsd_m)
    rgb = _test_tile(metadata["tile_size"])
    module = _ForDeepness(model).eval()
    with torch.no_grad():
        expected = module(rgb).numpy()
    content = _as_onnx(module, rgb, expected.shape, metadata)
    session = onnx_runtime().InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = float(np.abs(session.run(None, {"rgb": rgb.numpy()})[0] - expected).max())
    if not difference < _TOLERANCE:
        cause = f"as ONNX its probabilities differ from torch's by {difference:.2g}"
        raise GeocrackError(model.description.name, cause, "Upgrade onnx and onnxruntime")
    with atomic_file(path) as draft:
        draft.write_bytes(content)
    return {"path": path, "largest_difference": difference, "metadata": metadata}


def _check_output(path: Path, overwrite: bool) -> None:
    """Refuse a path that is taken, unless by an earlier export that is to be overwritten."""
    if not path.exists():
        return
    if not overwrite:
        raise GeocrackError(path, "it exists", "Add --overwrite, or choose another --output")
    if path.is_file():
        # In an ONNX file, the producer's name follows two bytes of the format's version.
        signature = onnx.ModelProto(producer_name=_PRODUCER).SerializeToString()
        with path.open("rb") as file:
            if file.read(2 + len(signature)).endswith(signature):
                return
    cause = "geocrack did not export it, and --overwrite replaces nothing else"
    raise GeocrackError(path, cause, "Choose another --output")


def _metadata(network: networks.Network, gsd_m: float) -> dict[str, Any]:
    if isinstance(network, networks.Published):
        tile_px = network.tile_px
        overlap_px = overlap_of(tile_px)
    else:
        tile_px = _FAST_UNET_TILE_PX
        overlap_px = halo_of(network)
    return {
        "model_type": "Segmentor",
        "class_names": {"0": "background", "1": "crack"},
        "resolution": round(gsd_m * 100, 6),  # in cm
        "tiles_size": tile_px,
        "tile_size": tile_px,  # Deepness documents the first and reads the second
        "tiles_overlap": round(100 * overlap_px / tile_px),
        "standardization_mean": [0.0] * 3,
        "standardization_std": [1.0] * 3,
        "seg_thresh": 0.5,
        "seg_small_segment": 0,
    }


def _test_tile(tile_px: int) -> Tensor:
    """A synthetic scene repeated to fill a tile, as (1, 3, H, W) values from 0 to 1."""
    scene = SceneGenerator()(np.random.default_rng(0)).rgb
    copies = tile_px // len(scene) + 1
    pixels = np.tile(scene, (copies, copies, 1))[:tile_px, :tile_px]
    return torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous() / 255


def _as_onnx(
    module: nn.Module, rgb: Tensor, shape: tuple[int, ...], metadata: dict[str, Any]
) -> bytes:
    """The file's content, for inputs of the size of `rgb` and outputs of `shape`."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # that sizes become constants
        torch.onnx.export(
            module,
            (rgb,),
            buffer,  # type: ignore[arg-type]
            input_names=["rgb"],
            output_names=["probability"],
            opset_version=13,
            dynamo=False,
        )
    exported = onnx.load_from_string(buffer.getvalue())
    exported.producer_name = _PRODUCER
    for axis, size in zip(exported.graph.output[0].type.tensor_type.shape.dim, shape, strict=True):
        axis.dim_value = size
    onnx.helper.set_model_props(exported, {key: json.dumps(x) for key, x in metadata.items()})
    return exported.SerializeToString()
