"""The facts of an input raster, as `info` and summary.json give them."""

from typing import Any

import numpy as np

from geocrack.geo.frame import Frame, linear_part
from geocrack.raster.base import Raster
from geocrack.raster.gdal import without_secrets
from geocrack.tracing import SMALLEST_WIDTH_PX


def describe(picture: Raster) -> dict[str, Any]:
    frame, (rows, columns) = picture.frame, picture.box.shape
    sides_mm = (np.linalg.norm(frame.central_step_m, axis=0) * 1000).tolist()
    authority = frame.crs and frame.crs.to_authority()
    return {
        "name": picture.name,
        "paths": list(map(without_secrets, picture.paths)),
        "width_px": columns,
        "height_px": rows,
        "megapixels": rows * columns / 1e6,
        "crs": ":".join(authority) if authority else frame.crs and frame.crs.name,
        "on_earth": frame.on_earth,
        "approximate": frame.approximate,
        "position": picture.position and list(picture.position),
        "pixel_mm": frame.pixel_mm,
        "pixel_sides_mm": sides_mm if frame.scaled else None,
        "transform": list(frame.transform[:6]),
        "metres_per_unit": _metres_per_unit(frame),
        "stretch": np.array(frame.stretch).tolist(),
        "scale_source": frame.scale_source,
        "scale_error": frame.scale_error if frame.scaled else None,
        "smallest_width_px": SMALLEST_WIDTH_PX,
        "smallest_width_mm": frame.pixel_mm and frame.pixel_mm * SMALLEST_WIDTH_PX,
        "notices": list(picture.notices),
    }


def _metres_per_unit(frame: Frame) -> list[list[float]] | None:
    """The matrix from a step in the layer's x and y to metres right and up along the surface.

    None where there is no scale, or where it comes from the ellipsoid and `stretch`.
    """
    if frame.step_m is None:
        return None
    return (frame.central_step_m @ np.linalg.inv(linear_part(frame.transform))).tolist()
