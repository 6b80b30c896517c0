"""A model as ONNX, with the metadata that the QGIS plugin Deepness reads."""

import io
import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from geocrack import networks
from geocrack.core.errors import GeocrackError
from geocrack.core.units import parse_length
from geocrack.inference.convolving import onnx_runtime
from geocrack.inference.sliding_window import overlap_of
from geocrack.inference.torch_backend import halo_of
from geocrack.results.files import plain, write_error
from geocrack.training.synthetic import SceneGenerator

_FAST_TILE_PX = 1024
_TOLERANCE = 2e-3
_PRODUCER = "geocrack"


class _ForDeepness(nn.Module):
    """Values from 0 to 1 in, and the probabilities of background and crack out.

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


def export(
    model: str | PathLike[str] = "fast-unet",
    output: str | PathLike[str] | None = None,
    *,
    gsd: str = "2mm",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write `model` as ONNX, once ONNX Runtime has given torch's answer with it.

    `gsd` is the pixel size that Deepness offers to resample a raster to.
    """
    try:
        import onnx
    except ImportError as error:
        remedy = 'Run pip install "geocrack[onnx]"'
        raise GeocrackError("export", f"it needs {error.name}", remedy) from error
    pixel_m, loaded = parse_length(gsd, "--gsd"), networks.load(model)
    path = Path(output or f"{networks.locate(model).stem}.onnx").expanduser()
    _check_output(path, overwrite)

    network, wrapped = loaded.network, _ForDeepness(loaded).eval()
    tile_px, overlap_px = _FAST_TILE_PX, halo_of(network)
    if isinstance(network, networks.Published):
        tile_px, overlap_px = network.tile_px, overlap_of(network.tile_px)
    scene = SceneGenerator()(np.random.default_rng(0)).rgb
    pixels = np.tile(scene, (tile_px // len(scene) + 1,) * 2 + (1,))[:tile_px, :tile_px]
    rgb = torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous() / 255
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # sizes become constants
        torch.onnx.export(
            wrapped,
            (rgb,),
            buffer,  # type: ignore[arg-type]
            input_names=["rgb"],
            output_names=["probability"],
            opset_version=13,
            dynamo=False,
        )
        expected = wrapped(rgb).numpy()
    graph = onnx.load_from_string(buffer.getvalue())
    graph.producer_name = _PRODUCER
    for axis, size in zip(
        graph.graph.output[0].type.tensor_type.shape.dim, expected.shape, strict=True
    ):
        axis.dim_value = size
    metadata = {
        "model_type": "Segmentor",
        "class_names": {"0": "background", "1": "crack"},
        "resolution": round(pixel_m * 100, 6),
        "tiles_size": tile_px,
        "tile_size": tile_px,  # Deepness documents the first and reads the second
        "tiles_overlap": round(100 * overlap_px / tile_px),
        "standardization_mean": [0.0] * 3,
        "standardization_std": [1.0] * 3,
        "seg_thresh": 0.5,
        "seg_small_segment": 0,
    }
    onnx.helper.set_model_props(graph, {key: json.dumps(each) for key, each in metadata.items()})
    content = graph.SerializeToString()

    session = onnx_runtime().InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = float(np.abs(session.run(None, {"rgb": rgb.numpy()})[0] - expected).max())
    if not difference < _TOLERANCE:
        cause = f"as ONNX its probabilities differ from torch's by {difference:.2g}"
        raise GeocrackError(model, cause, "Upgrade onnx and onnxruntime")
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise write_error(path, error.strerror) from error
    return plain({"path": path, "largest_difference": difference, "metadata": metadata})


def _check_output(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not overwrite:
        raise GeocrackError(path, "it exists", "Add --overwrite, or choose another --output")
    if path.is_file():
        with path.open("rb") as file:  # the producer's name is the second field
            if file.read(12)[2:] == b"\x12\x08" + _PRODUCER.encode():
                return
    raise GeocrackError(path, "geocrack did not export it", "Choose another --output")
