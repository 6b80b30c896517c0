"""The flat space in which the web map draws."""

from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from geocrack.core.pixels import Floats
from geocrack.geo.frame import linear_part, transformer
from geocrack.results.findings import Findings
from geocrack.results.imagery.write import Backdrop

WGS84 = CRS.from_epsg(4326)
_EQUATOR_M = 40_075_017
_MERCATOR_LIMIT_DEG = 85


@dataclass(frozen=True, slots=True, kw_only=True)
class Plane:
    """Coordinates that run right and down from `origin`, in about one finest pixel a unit."""

    origin: Floats
    unit: float
    """One unit, in Leaflet's pixels at zoom 0."""
    mercator: bool
    centre: Floats
    """Where `origin` lies: in degrees on Web Mercator, or else in map coordinates."""
    matrix: Floats
    """Off Web Mercator, from a step in map coordinates to Leaflet's pixels at zoom 0."""

    def place(self, xy: Floats, crs: CRS | None) -> Floats:
        """(n, 2) map coordinates in the plane. A point that is off the Earth is NaN."""
        if not self.mercator:
            return (xy - self.centre) @ np.transpose(self.matrix) / self.unit
        degrees = transformer(crs, WGS84).transform(xy[:, 0], xy[:, 1])
        lon, lat = np.where(np.isfinite(degrees), degrees, np.nan)
        lon = lon - 360 * np.round((lon - self.centre[0]) / 360)  # stay whole at 180°
        return (_mercator(lon, lat) - self.origin) / self.unit

    def warp(self, view: Backdrop) -> Floats:
        """The cubic from a picture's pixels, as fractions of its box, to the plane.

        Over 10 km of UTM an affine fit is out by a metre, and this by well under a millimetre.
        """
        u, v = (grid.ravel() for grid in np.meshgrid(*[np.linspace(0, 1, 5)] * 2))
        top, left, bottom, right = view.box
        pixels = np.column_stack([left + u * (right - left), top + v * (bottom - top)])
        placed = self.place(view.frame.to_map(pixels), view.frame.crs)
        terms = np.column_stack([u**i * v**j for i in range(4) for j in range(4)])
        known = np.isfinite(placed).all(axis=1)
        return np.linalg.lstsq(terms[known], placed[known])[0].T


def plane_of(findings: Findings, views: list[Backdrop]) -> Plane:
    """Web Mercator on Earth; elsewhere true metres, or pixels where there is no scale."""
    centre, crs = _centre(findings, views)
    pixel_m = findings.finest_pixel_mm / 1000 if findings.scaled else 1.0
    if findings.on_earth and crs is not None:
        degrees = np.array(transformer(crs, WGS84).transform(*centre))
        if abs(degrees[1]) < _MERCATOR_LIMIT_DEG:
            unit = 256 * pixel_m / (_EQUATOR_M * np.cos(np.radians(degrees[1])))
            origin = _mercator(*degrees)[0]
            return Plane(origin=origin, unit=unit, mercator=True, centre=degrees, matrix=np.eye(2))
    matrix = np.diag([1, -1]) @ _to_right_and_up(findings, views)
    return Plane(origin=np.zeros(2), unit=pixel_m, mercator=False, centre=centre, matrix=matrix)


def _mercator(longitude: Floats, latitude: Floats) -> Floats:
    """Leaflet's pixels at zoom 0."""
    north = np.degrees(np.arcsinh(np.tan(np.radians(latitude))))
    return np.column_stack([180 + longitude, 180 - north]) * (256 / 360)


def _centre(findings: Findings, views: list[Backdrop]) -> tuple[Floats, CRS | None]:
    if views:
        box, frame = views[0].box, views[0].frame
        return frame.to_map([(box.left + box.right) / 2, (box.top + box.bottom) / 2])[0], frame.crs
    for layer in (findings.cracks, findings.coverage):
        if len(points := shapely.get_coordinates(layer.geometry.array[:1])):
            return points[0], findings.crs
    return np.zeros(2), None


def _to_right_and_up(findings: Findings, views: list[Backdrop]) -> Floats:
    """From steps in map coordinates to metres, or to pixels where there is no scale."""
    if views:
        frame = views[0].frame
        step = frame.central_step_m if frame.scaled else frame.to_upright
        return step @ np.linalg.inv(linear_part(frame.transform))
    drawn = shapely.length(findings.cracks.geometry.array).sum()
    if drawn:
        measured = findings.cracks["length_m" if findings.scaled else "length_px"].sum()
        return np.eye(2) * measured / drawn
    area = shapely.area(findings.coverage.geometry.array).sum()
    area_m2 = findings.coverage["area_m2"].sum()
    return np.eye(2) * (np.sqrt(area_m2 / area) if area and area_m2 else 1)
