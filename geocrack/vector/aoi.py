"""The area of interest (`--aoi`): polygons in any CRS, as a region of an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError

from geocrack.core.errors import GeocrackError
from geocrack.geo.frame import Frame, transformer
from geocrack.geo.plane import is_on_earth
from geocrack.geo.polygons import polygons_of

if TYPE_CHECKING:
    from geocrack.vector.layers import Overlay


@dataclass(frozen=True, slots=True, kw_only=True)
class Aoi:
    """The ground that the user wants segmented. `name` is its file, for messages."""

    name: str
    area: shapely.Geometry
    crs: CRS | None

    def region_in(self, frame: Frame) -> shapely.Geometry:
        """Return the part of an image that is inside the area, in pixels. It may be empty."""
        area = self.area
        if self.crs and frame.crs and self._is_placed_on(frame):
            area = _reproject_near(area, self.crs, frame.crs, _extent(frame))
        region = polygons_of(shapely.transform(area, frame.to_pixels) & _outline(frame))
        # Degrees that were taken for pixels may land on the image, but never cover a whole pixel.
        return region if region.area >= 1 else shapely.Polygon()

    def notices_for(self, frame: Frame) -> list[str]:
        """Return a notice if the area cannot be reprojected to an image, and is used as it is."""
        if self.crs == frame.crs or self._is_placed_on(frame):
            return []
        return [f"{Path(self.name).name} was taken to be in the picture's own coordinates."]

    def miss_error(self, name: str, frames: Sequence[Frame]) -> GeocrackError:
        """Return the error for an area that misses all `frames`. `name` is the first's image."""
        crs = frames[0].crs
        bounds = shapely.total_bounds([_extent(frame) for frame in frames if frame.crs == crs])
        cause = (
            f"it covers {_describe(self.area.bounds, self.crs)}, and misses {name}, "
            f"which covers {_describe(bounds, crs)}"
        )
        if self.crs and crs and self.crs != crs and self._is_placed_on(frames[0]):
            in_our_crs = transformer(crs, self.crs).transform_bounds(*bounds)
            cause += f", or {_describe(in_our_crs, self.crs)}"
        return GeocrackError(self.name, cause, "Check that it is the right file, in the right CRS")

    def _is_placed_on(self, frame: Frame) -> bool:
        return is_on_earth(self.crs) and frame.on_earth


def read_aoi(aoi: "Overlay") -> Aoi:
    """Read the union of the polygons in a table, in one layer of a file, or in all its layers."""
    from geocrack.vector.layers import layers_of, name_of  # it brings pandas

    layers = [layer.table.geometry for layer in layers_of(aoi, "--aoi", "polygons", fields=False)]
    crs = next((layer.crs for layer in layers if layer.crs), None)
    areas = [
        polygons_of(shapely.GeometryCollection(list(layer.to_crs(crs) if layer.crs else layer)))
        for layer in layers
    ]
    return Aoi(name=name_of(aoi, "--aoi"), area=shapely.union_all(areas), crs=crs)


def _reproject_near(
    area: shapely.Geometry, source: CRS, target: CRS, extent: shapely.Geometry
) -> shapely.Geometry:
    """Reproject only the part of `area` near `extent`, since `target` may not reach the rest."""
    try:
        west, south, east, north = transformer(target, source).transform_bounds(*extent.bounds)
    except ProjError:
        return shapely.Polygon()
    size = max(abs(east - west), north - south)
    if not np.isfinite(size):
        return shapely.Polygon()
    near = area & shapely.box(west, south, east, north).buffer(size / 10)
    divided = shapely.segmentize(near, size / 64)  # a straight side may curve in the other CRS
    convert = transformer(source, target).transform
    return polygons_of(shapely.transform(divided, convert, interleaved=False))


def _outline(frame: Frame) -> shapely.Geometry:
    rows, columns = frame.shape
    return shapely.box(0, 0, columns, rows)


def _extent(frame: Frame) -> shapely.Geometry:
    return shapely.transform(_outline(frame), frame.to_map)


def _describe(bounds: Sequence[float], crs: CRS | None) -> str:
    digits = 6 if crs is not None and crs.is_geographic else 2
    west, south, east, north = (f"{edge:.{digits}f}" for edge in bounds)
    return f"x {west} to {east}, y {south} to {north} ({crs.name if crs else 'no CRS'})"
