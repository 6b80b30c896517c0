"""An area of interest: polygons in any CRS, as a region of a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.geo.frame import Frame, transformer
from geocrack.geo.plane import is_on_earth
from geocrack.geo.polygons import polygons_of
from geocrack.raster.base import Raster
from geocrack.vector.read import closed, read_layers

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries


@dataclass(frozen=True, slots=True, kw_only=True)
class Aoi:
    name: str
    area: shapely.Geometry
    crs: CRS | None

    def restrict(self, view: Raster) -> None:
        """Set the view's region to the part inside the area, which may be empty."""
        if self.crs != view.frame.crs and not (is_on_earth(self.crs) and view.frame.on_earth):
            name = Path(self.name).name
            view.notices.append(f"{name} was taken to be in the picture's own coordinates.")
        view.region = self.region_in(view.frame)

    def notices_for(self, frame: Frame) -> list[str]:
        """A notice if the area cannot be reprojected to an image, and is used as it stands."""
        if self.crs == frame.crs or (is_on_earth(self.crs) and frame.on_earth):
            return []
        return [f"{Path(self.name).name} was taken to be in the picture's own coordinates."]

    def miss_error(self, name: str, frames: Sequence[Frame]) -> GeocrackError:
        """The error for an area that misses all of `frames`. `name` is the first one's image."""
        from types import SimpleNamespace

        return self.missed([SimpleNamespace(name=name, frame=frame) for frame in frames])  # type: ignore[misc]

    def region_in(self, frame: Frame) -> shapely.Geometry:
        """The part of a picture that is inside the area, in pixels."""
        area = self.area
        if self.crs and frame.crs and is_on_earth(self.crs) and frame.on_earth:
            area = self._reprojected(self.crs, frame.crs, _extent(frame))
        region = polygons_of(shapely.transform(area, frame.to_pixels) & _outline(frame))
        # Degrees that were taken for pixels may land on the picture, but never cover a whole one.
        return region if region.area >= 1 else shapely.Polygon()

    def missed(self, views: Sequence[Raster]) -> GeocrackError:
        """The error for an area that meets none of `views`, with both extents."""
        frame, bounds, crs = views[0].frame, self.area.bounds, self.crs
        extents = [_extent(view.frame) for view in views if view.frame.crs == frame.crs]
        cause = (
            f"it covers {_describe(bounds, crs)}, and misses {views[0].name}, "
            f"which covers {_describe(shapely.total_bounds(extents), frame.crs)}"
        )
        if crs is not None and crs != frame.crs and is_on_earth(crs) and frame.on_earth:
            cause += f", or {_describe(_bounds_in(crs, frame, extents), crs)}"
        return GeocrackError(self.name, cause, "Check that it is the right file, in the right CRS")

    def _reprojected(self, source: CRS, target: CRS, extent: shapely.Geometry) -> shapely.Geometry:
        """Only the part near the picture: the target may not reach the rest."""
        try:
            west, south, east, north = transformer(target, source).transform_bounds(*extent.bounds)
        except ProjError:
            return shapely.Polygon()
        size = max(abs(east - west), north - south)
        if not np.isfinite(size):
            return shapely.Polygon()
        near = self.area & shapely.box(west, south, east, north).buffer(size / 10)
        convert = transformer(source, target).transform
        moved = shapely.transform(shapely.segmentize(near, size / 64), convert, interleaved=False)
        return polygons_of(moved)


def read_aoi(aoi: "str | PathLike[str] | GeoDataFrame | GeoSeries") -> Aoi:
    """The union of all polygons in a table, or in every layer of a file."""
    if isinstance(aoi, str | PathLike):
        name, layers = str(aoi), list(read_layers(Path(aoi).expanduser(), []).values())
    elif hasattr(aoi, "geometry"):
        name, layers = "--aoi", [aoi]
    else:
        cause = f"{type(aoi).__name__} has no CRS"
        raise UsageError("--aoi", cause, "Give a file, a GeoDataFrame or a GeoSeries")
    crs: CRS | None = None
    parts: list[shapely.Geometry] = []
    for layer in layers:
        geometries = layer.geometry.dropna()
        if parts and crs and geometries.crs:
            geometries = geometries.to_crs(crs)
        area = polygons_of(shapely.GeometryCollection(list(map(closed, geometries.force_2d()))))
        if not area.is_empty:
            crs = crs or geometries.crs
            parts.append(area)
    if not parts:
        raise GeocrackError(name, "it holds no polygons", "Draw polygons, or buffer your lines")
    return Aoi(name=name, area=shapely.union_all(parts), crs=crs)


def _outline(frame: Frame) -> shapely.Geometry:
    return shapely.box(0, 0, *frame.shape[::-1])


def _extent(frame: Frame) -> shapely.Geometry:
    return shapely.transform(_outline(frame), frame.to_map)


def _bounds_in(crs: CRS, frame: Frame, extents: list[shapely.Geometry]) -> tuple[float, ...]:
    assert frame.crs is not None
    return transformer(frame.crs, crs).transform_bounds(*shapely.total_bounds(extents))


def _describe(bounds: tuple[float, ...], crs: CRS | None) -> str:
    digits = 6 if crs is not None and crs.is_geographic else 2
    west, south, east, north = (f"{edge:.{digits}f}" for edge in bounds)
    return f"x {west} to {east}, y {south} to {north} ({crs.name if crs else 'no CRS'})"
