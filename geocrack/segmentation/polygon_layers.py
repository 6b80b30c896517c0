"""A raster's rows of the layers `coverage` and `areas`, from the outlines that its tiles gave."""

import numpy as np
import shapely
from geopandas import GeoDataFrame
from geopandas.array import from_shapely
from numpy.typing import NDArray

from geocrack.geo import Frame
from geocrack.raster.base import Raster, outline
from geocrack.segmentation.outlines import Outlines, united
from geocrack.segmentation.pattern_areas import joined_areas
from geocrack.segmentation.tile_task import InputRaster


def coverage_layer(source: InputRaster, surveyed: Outlines) -> GeoDataFrame:
    """Return a row for each width down to which some of the raster was surveyed."""
    raster = source.raster
    widths_px = np.maximum(surveyed.values * source.downscale, source.smallest_width_px)
    classes_px = np.unique(widths_px)
    limit = _limit(raster)
    groups = [united(surveyed.polygons[widths_px == each], limit) for each in classes_px]
    pixel_mm = raster.frame.pixel_mm or np.nan
    layer = _layer(groups, raster.frame).assign(
        source=raster.name, pixel_mm=pixel_mm, smallest_width_mm=classes_px * pixel_mm
    )
    return layer[~layer.is_empty]


def areas_layer(source: InputRaster, pieces: Outlines) -> GeoDataFrame:
    """Return a row for each area of pattern cracking."""
    areas = joined_areas(pieces, _limit(source.raster), source.downscale, source.least_pattern)
    layer = _layer(list(areas.polygons[:, None]), source.raster.frame)
    return layer.assign(type="alligator", confidence=areas.values)


def _limit(raster: Raster) -> shapely.Geometry:
    whole = outline(raster.box)
    return whole if raster.region is None else raster.region & whole


def _layer(groups: list[NDArray], frame: Frame) -> GeoDataFrame:
    """Make a row, with its true area, of each group of polygons in pixel coordinates."""
    polygons = np.concatenate([np.empty(0, object), *groups])
    row = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    with np.errstate(invalid="ignore"):  # NaN with no scale
        pixel_m2 = np.abs(np.linalg.det(frame.jacobian_m(centres)))
    area_m2 = np.bincount(row, shapely.area(polygons) * pixel_m2, len(groups)).astype(float)
    in_pixels = np.array([shapely.MultiPolygon(list(group)) for group in groups], object)
    geometry = from_shapely(shapely.transform(in_pixels, frame.to_map), frame.crs)
    return GeoDataFrame({"area_m2": area_m2, "geometry": geometry})
