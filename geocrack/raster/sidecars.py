"""A raster's georeference, from the file itself or from the world file and .prj beside it."""

import json
import math
from pathlib import Path

import numpy as np
import rasterio.crs
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError
from rasterio.io import DatasetReader

from geocrack.core.errors import GeocrackError
from geocrack.geo import Georeference
from geocrack.raster.gdal import Location, Page, without_secrets
from geocrack.raster.mosaic_tags import MosaicTags

_HOLD_THEIR_OWN = ("GTiff", "JP2OpenJPEG", "GPKG", "VRT")


def read_georeference(
    location: Location, page: Page, dataset: DatasetReader, mosaic: MosaicTags
) -> Georeference | None:
    """Return the file's own transform, or else a world file's, or a fit to its control points."""
    name = without_secrets(location)
    transform = dataset.transform
    points, points_crs = dataset.gcps
    # A file that was placed by control points may keep the CRS of an earlier georeference.
    uses_points = points and transform.is_identity
    crs = _as_pyproj((points_crs or dataset.crs) if uses_points else (dataset.crs or points_crs))
    if isinstance(location, Path) and page in (None, 1):
        suffix = location.suffix[1:]
        is_placed = dataset.driver in _HOLD_THEIR_OWN and (points or not transform.is_identity)
        world = _beside(location, f"{suffix[:1]}{suffix[-1:]}w", f"{suffix}w", "wld")
        if world and not is_placed:
            transform = _read_world_file(world)
        if crs is None and (points or not transform.is_identity):
            prj = _beside(location, "prj")
            crs = _read_prj(prj) if prj else None
    if not transform.is_identity:
        if not np.isfinite(transform[:6]).all() or transform.is_degenerate:
            raise GeocrackError(name, "its georeference gives pixels no size", "Export it again")
        return Georeference(
            transform=transform, crs=crs, source=mosaic.scale_source, error=mosaic.scale_error
        )
    if points:
        table = np.array([(point.col, point.row, point.x, point.y) for point in points])
        return Georeference.fit(name, table[:, :2], table[:, 2:], crs)
    return None


def _as_pyproj(crs: rasterio.crs.CRS | None) -> CRS | None:
    return CRS.from_wkt(crs.to_wkt(version="WKT2_2019")) if crs else None


def _beside(path: Path, *suffixes: str) -> Path | None:
    names = [f"{path.stem}.{case(end)}" for end in suffixes for case in (str.lower, str.upper)]
    return next((file for file in map(path.with_name, names) if file.is_file()), None)


def _read_text(path: Path) -> str:
    """In UTF-8 or UTF-16. Another encoding can only spoil a letter in a CRS's name."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors="replace")


def _read_world_file(path: Path) -> Affine:
    remedy = "Export it again, as six numbers in plain text, one on each line"
    numbers, text = [], _read_text(path)
    if "," in text and "." in text:
        raise GeocrackError(path, "its commas could mark decimals or thousands", remedy)
    for word in text.split():
        try:
            numbers.append(float(word.replace(",", ".")))
        except ValueError:
            raise GeocrackError(path, f"{word[:40]!r} is not a number", remedy) from None
    if len(numbers) != 6 or not all(map(math.isfinite, numbers)):
        raise GeocrackError(path, f"it holds {len(numbers)} values, not six numbers", remedy)
    a, d, b, e, c, f = numbers
    return Affine(a, b, c - (a + b) / 2, d, e, f - (d + e) / 2)  # it gives a pixel's centre


def _read_prj(path: Path) -> CRS:
    try:
        return CRS.from_user_input(_read_text(path).strip())
    except CRSError as error:
        raise GeocrackError(
            path, "it does not describe a coordinate system", "Export it again, as WKT in UTF-8"
        ) from error
