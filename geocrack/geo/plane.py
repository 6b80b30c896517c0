"""A plane of true ground metres, in which a layer's geometry can be measured directly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS, Proj

from geocrack.core.pixels import Floats
from geocrack.geo.frame import IDENTITY, Matrix, transformer


def is_on_earth(crs: CRS | None) -> bool:
    """Return whether coordinates in `crs` can be given as longitude and latitude."""
    return crs is not None and (crs.is_geographic or crs.is_projected)


@dataclass(frozen=True, kw_only=True)
class GroundPlane:
    """Metres east and north, or right and up, for coordinates in `crs`.

    With a `centre`, coordinates are first projected stereographically about it. That keeps angles,
    and lengths to 0.002% at 50 km and 0.2% at 500 km.
    """

    crs: CRS | None
    matrix: Matrix = IDENTITY
    """To metres along the surface: from the projection if there is one, else from `crs`."""
    centre: tuple[float, float] | None = None
    """Longitude and latitude, in degrees on the datum of `crs`."""

    @classmethod
    def around(cls, xy: Floats, crs: CRS, stretch: Matrix = IDENTITY) -> "GroundPlane":
        """Return the plane that touches the Earth amid (n, 2) points."""
        longitude, latitude = np.radians(cls(crs=crs)._to_degrees(xy))
        level = (np.cos(latitude) * np.exp(1j * longitude)).sum()  # stays whole across 180°
        east, north = np.degrees([np.angle(level), np.arctan2(np.sin(latitude).sum(), abs(level))])
        return cls(crs=crs, matrix=stretch, centre=(float(east), float(north)))

    def to_metres(self, geometries: ArrayLike) -> NDArray:
        """Return geometries of `crs` in this plane."""
        return shapely.transform(geometries, self.xy_to_metres)

    def to_layer(self, geometries: ArrayLike) -> NDArray:
        """Return geometries of this plane in `crs`."""
        return shapely.transform(geometries, self.xy_to_layer)

    def xy_to_metres(self, xy: Floats) -> Floats:
        """Return (n, 2) coordinates of `crs` in this plane."""
        if self.centre is not None:
            xy = np.column_stack(self._projection(*self._to_degrees(xy)))
        return xy @ np.array(self.matrix).T

    def xy_to_layer(self, xy: Floats) -> Floats:
        """Return (n, 2) coordinates of this plane in `crs`."""
        xy = xy @ np.linalg.inv(self.matrix).T
        if self.centre is None:
            return xy
        angles = np.divide(
            self._projection(xy[:, 0], xy[:, 1], inverse=True), self._degrees_per_unit
        )
        return np.column_stack(transformer(self._geodetic, self.crs).transform(*angles))

    def _to_degrees(self, xy: Floats) -> Floats:
        angles = transformer(self.crs, self._geodetic).transform(*xy.T)
        return np.multiply(angles, self._degrees_per_unit)

    @cached_property
    def _geodetic(self) -> CRS:
        assert self.crs is not None and self.crs.geodetic_crs is not None
        return self.crs.geodetic_crs

    @property
    def _degrees_per_unit(self) -> float:
        return float(np.degrees(self._geodetic.axis_info[0].unit_conversion_factor))

    @cached_property
    def _projection(self) -> Proj:
        geod = self._geodetic.get_geod()
        assert self.centre is not None and geod is not None
        return Proj(proj="stere", lon_0=self.centre[0], lat_0=self.centre[1], a=geod.a, b=geod.b)
