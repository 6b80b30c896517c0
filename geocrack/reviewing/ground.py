"""The flat coordinates in which a review works."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS

from geocrack.core.pixels import Floats
from geocrack.geo.frame import transformer
from geocrack.geo.polylines import Geometries
from geocrack.results.webmap.plane import WGS84, MapPlane

_WORLD_PX = 256
"""The width of the Earth in Leaflet's pixels at zoom 0."""


@dataclass(frozen=True, kw_only=True)
class Ground:
    """The plane of the page's map, in metres. A result with no scale has pixels of 1 mm."""

    plane: MapPlane
    crs: CRS | None
    """That of the result's layers."""
    pixel_m: float
    """One unit of `plane`."""

    @property
    def to_page(self) -> MapPlane:
        """A plane whose `place` takes these metres to the page's coordinates."""
        return replace(
            self.plane, mercator=False, centre=np.zeros(2), matrix=np.eye(2), unit=self.pixel_m
        )

    def to_metres(self, geometries: ArrayLike) -> Geometries:
        """Return geometries of the layers in these metres."""
        return shapely.transform(
            geometries, lambda xy: self.plane.place(xy, self.crs) * self.pixel_m
        )

    def to_layer(self, geometries: ArrayLike) -> Geometries:
        """Return geometries of these metres in the layers' CRS."""
        return shapely.transform(geometries, self._xy_to_layer)

    def _xy_to_layer(self, xy: Floats) -> Floats:
        plane = self.plane
        at_zoom_0 = xy / self.pixel_m * plane.unit
        if not plane.mercator:
            return at_zoom_0 @ np.linalg.inv(plane.matrix).T + plane.centre
        east, south = ((plane.origin + at_zoom_0) * (2 * np.pi / _WORLD_PX) - np.pi).T
        degrees = np.degrees([east, np.arctan(np.sinh(-south))])
        return np.column_stack(transformer(WGS84, self.crs).transform(*degrees))
