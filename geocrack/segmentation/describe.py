"""The facts of an input raster, as `info` gives them, and the summary of a result."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from geocrack.core.fields import FORMAT_VERSION
from geocrack.geo.frame import Frame, linear_part
from geocrack.raster.base import Raster
from geocrack.raster.gdal import without_secrets
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import InputRaster
from geocrack.tracing import SMALLEST_WIDTH_PX

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_NOTHING_SURVEYED = (
    "No surface could be seen, since all of it is hidden, black, white or missing. "
    "That no crack was found says nothing about its condition."
)
_SHRUNK = (
    "It was searched at 1/{0} of its size, which suits a close-up or an enlarged image. "
    "Cracks under {0} pixels wide may be missed. To search it at full size, give --downscale 1."
)


def describe(raster: Raster, downscale: int = 1) -> dict[str, Any]:
    """Return a raster's size, place and scale: one of the summary's `sources`."""
    smallest_width_px = SMALLEST_WIDTH_PX * max(raster.resolution_px, downscale)
    frame = raster.frame
    rows, columns = raster.box.shape
    pixel_sides_mm = np.linalg.norm(frame.central_step_m, axis=0) * 1000
    return {
        "name": raster.name,
        "paths": [without_secrets(path) for path in raster.paths],
        "width_px": columns,
        "height_px": rows,
        "megapixels": rows * columns / 1e6,
        "crs": _crs_name(frame),
        "on_earth": frame.on_earth,
        "approximate": frame.approximate,
        "position": raster.position and list(raster.position),
        "pixel_mm": frame.pixel_mm,
        "pixel_sides_mm": pixel_sides_mm.tolist() if frame.scaled else None,
        "transform": list(frame.transform[:6]),
        "metres_per_unit": _metres_per_unit(frame),
        "stretch": np.array(frame.stretch).tolist(),
        "scale_source": frame.scale_source,
        "scale_error": frame.scale_error if frame.scaled else None,
        "resolution_px": raster.resolution_px,
        "smallest_width_px": smallest_width_px,
        "smallest_width_mm": frame.pixel_mm and frame.pixel_mm * smallest_width_px,
        "centre_line": raster.centre_line,
        "strip_width_m": raster.strip_width_m,
        "acquired": raster.acquired,
        "notices": list(raster.notices),
    }


def notices_of(inputs: Sequence[InputRaster]) -> list[str]:
    """Return the notices about a job's inputs, each with its raster's name if there are several."""
    notices = []
    for each in inputs:
        prefix = f"{each.raster.name}: " if len(inputs) > 1 else ""
        notices += [prefix + notice for notice in each.raster.notices]
        if each.downscale > 1:
            notices.append(prefix + _SHRUNK.format(each.downscale))
    return notices


def summarise(
    name: str, inputs: Sequence[InputRaster], settings: Settings, coverage: "GeoDataFrame"
) -> dict[str, Any]:
    """Return the content of summary.json. Its pixel size is that of the coarsest input."""
    rasters = [each.raster for each in inputs]
    pixel_mm = max(raster.frame.pixel_mm or 0 for raster in rasters) or None
    sources: list[dict[str, Any]] = [
        describe(each.raster, each.downscale) | each.adjustment for each in inputs
    ]
    notices = [*settings.notices, *notices_of(inputs)]
    if coverage.empty:
        notices.append(_NOTHING_SURVEYED)
    return {
        "format_version": FORMAT_VERSION,
        "name": name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "totals": {"megapixels": sum(raster.box.area_px for raster in rasters) / 1e6},
        "pixel_mm": pixel_mm,
        "smallest_width_mm": pixel_mm and max(each["smallest_width_mm"] or 0 for each in sources),
        "smallest_width_px": max(each["smallest_width_px"] for each in sources),
        "notices": notices,
        "sources": sources,
        **settings.record(),
    }


def _crs_name(frame: Frame) -> str | None:
    if frame.crs is None:
        return None
    authority = frame.crs.to_authority()
    return ":".join(authority) if authority else frame.crs.name


def _metres_per_unit(frame: Frame) -> list[list[float]] | None:
    """Return the matrix from a step in the layer's x and y to metres right and up the surface.

    It is None where there is no scale, or where that comes from the ellipsoid and `stretch`.
    """
    if frame.step_m is None:
        return None
    return (frame.central_step_m @ np.linalg.inv(linear_part(frame.transform))).tolist()
