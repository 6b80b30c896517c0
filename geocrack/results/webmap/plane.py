"""The flat coordinates in which a web map draws its lines and imagery."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from geocrack.core.pixels import Floats
from geocrack.geo.frame import Frame, linear_part, transformer
from geocrack.results.findings import ResultLayers

WGS84 = CRS.from_epsg(4326)

_EQUATOR_M = 40_075_017
_WORLD_PX = 256
"""The width of the Earth in Leaflet's pixels at zoom 0."""
_MERCATOR_LIMIT_DEG = 85


@dataclass(frozen=True, slots=True, kw_only=True)
class MapPlane:
    """Coordinates that run right and down, in units of about one pixel of the finest input."""

    origin: Floats
    """Where (0, 0) lies, in Leaflet's pixels at zoom 0."""
    unit: float
    """One unit, in Leaflet's pixels at zoom 0."""
    mercator: bool
    """Whether the map is in Web Mercator, and so can have a basemap."""
    centre: Floats
    """Where (0, 0) lies: in degrees on Web Mercator, or else in the layers' coordinates."""
    matrix: Floats
    """Off Web Mercator, from a step in the layers' coordinates to Leaflet's pixels at zoom 0."""

    def place(self, xy: Floats, crs: CRS | None) -> Floats:
        """Return (n, 2) points of `crs` in this plane. A point that is off the Earth is NaN."""
        if not self.mercator:
            return (xy - self.centre) @ self.matrix.T / self.unit
        degrees = transformer(crs, WGS84).transform(xy[:, 0], xy[:, 1])
        longitude, latitude = np.where(np.isfinite(degrees), degrees, np.nan)
        longitude -= 360 * np.round((longitude - self.centre[0]) / 360)  # stay whole across 180°
        return (_web_mercator(longitude, latitude) - self.origin) / self.unit

    def warp(self, frame: Frame) -> Floats:
        """Return the bicubic that maps fractions of an input's width and height to this plane.

        Over 10 km of UTM an affine fit is out by a metre, and this by well under a millimetre.
        """
        across, down = np.mgrid[0:1:5j, 0:1:5j].reshape(2, -1)
        pixels = np.column_stack([across, down]) * frame.shape[::-1]
        placed = self.place(frame.to_map(pixels), frame.crs)
        terms = np.polynomial.polynomial.polyvander2d(across, down, [3, 3])
        is_known = np.isfinite(placed).all(axis=1)
        return np.linalg.lstsq(terms[is_known], placed[is_known])[0].T


def plane_of(result: ResultLayers, frames: Sequence[Frame]) -> MapPlane:
    """Return the plane for a result whose imagery has the given frames, if it has any.

    That is Web Mercator on Earth. Elsewhere it is true metres or, with no scale, pixels.
    """
    centre, crs = _centre(result, frames)
    pixel_m = result.finest_pixel_mm / 1000 if result.is_scaled else 1.0
    if result.is_on_earth and crs is not None:
        degrees = np.array(transformer(crs, WGS84).transform(*centre))
        if abs(degrees[1]) < _MERCATOR_LIMIT_DEG:
            return MapPlane(
                origin=_web_mercator(*degrees)[0],
                unit=_WORLD_PX * pixel_m / (_EQUATOR_M * np.cos(np.radians(degrees[1]))),
                mercator=True,
                centre=degrees,
                matrix=np.eye(2),
            )
    matrix = np.diag([1, -1]) @ _to_right_and_up(result, frames)
    return MapPlane(origin=np.zeros(2), unit=pixel_m, mercator=False, centre=centre, matrix=matrix)


def _web_mercator(longitude: Floats, latitude: Floats) -> Floats:
    """Return degrees as Leaflet's pixels at zoom 0."""
    north = np.degrees(np.arcsinh(np.tan(np.radians(latitude))))
    return np.column_stack([180 + longitude, 180 - north]) * (_WORLD_PX / 360)


def _centre(result: ResultLayers, frames: Sequence[Frame]) -> tuple[Floats, CRS | None]:
    """Return a point amid the result, and the CRS that it is in."""
    if frames:
        rows, columns = frames[0].shape
        return frames[0].to_map([columns / 2, rows / 2])[0], frames[0].crs
    for layer in (result.cracks, result.coverage):
        if len(points := shapely.get_coordinates(layer.geometry.array[:1])):
            return points[0], result.crs
    return np.zeros(2), None


def _to_right_and_up(result: ResultLayers, frames: Sequence[Frame]) -> Floats:
    """Return the matrix from a step in the layers' coordinates to metres, or else to pixels."""
    if frames:
        frame = frames[0]
        step = frame.central_step_m if frame.scaled else frame.to_upright
        return step @ np.linalg.inv(linear_part(frame.transform))
    if length := shapely.length(result.cracks.geometry.array).sum():
        measured = result.cracks["length_m" if result.is_scaled else "length_px"].sum()
        return np.eye(2) * measured / length
    area = shapely.area(result.coverage.geometry.array).sum()
    area_m2 = result.coverage["area_m2"].sum()
    return np.eye(2) * (np.sqrt(area_m2 / area) if area and area_m2 else 1)
