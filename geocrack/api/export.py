"""`geocrack.export`: a model as ONNX, for the QGIS plugin Deepness."""

from typing import Any

from geocrack import networks
from geocrack.core.paths import UserPath, user_path
from geocrack.core.units import parse_length
from geocrack.results.files import plain
from geocrack.training.deepness import export_model


def export(
    model: UserPath = "fast-unet",
    output: UserPath | None = None,
    *,
    gsd: str = "2mm",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a model as ONNX, once ONNX Runtime has matched torch with it, and return a summary.

    Args:
        model: A shipped model's name, or a model file.
        output: The ONNX file. By default it is named after the model.
        gsd: The pixel size that Deepness offers to resample a raster to, with its unit.
        overwrite: Whether an earlier export at `output` may be replaced.
    """
    gsd_m = parse_length(gsd, "--gsd")
    path = user_path(output or f"{networks.locate(model).stem}.onnx")
    return plain(export_model(networks.load(model), path, gsd_m, overwrite))
