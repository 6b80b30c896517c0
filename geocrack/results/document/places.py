"""Where something lies, as a report gives it."""

import numpy as np
import shapely

from geocrack.core.pixels import Floats
from geocrack.geo.frame import transformer
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.results.webmap.plane import WGS84


def degrees(xy: Floats, plane: GroundPlane) -> Floats:
    """Return the longitude and latitude of (n, 2) points, or NaN if the plane is not on Earth."""
    if not is_on_earth(plane.crs):
        return np.full(xy.shape, np.nan)
    return np.column_stack(transformer(plane.crs, WGS84).transform(*plane.xy_to_layer(xy).T))


def coordinates(shape: shapely.Geometry, plane: GroundPlane, is_unplaced: bool) -> str:
    """Return a point on a shape: as latitude and longitude, in a local grid, or in a photo."""
    xy = shapely.get_coordinates(shapely.point_on_surface(shape))
    if is_on_earth(plane.crs):
        longitude, latitude = degrees(xy, plane)[0]
        return f"{latitude:.6f}, {longitude:.6f}"
    x, y = plane.xy_to_layer(xy)[0]
    return f"column {x:.0f}, row {-y:.0f}" if is_unplaced else f"x\u00a0{x:.2f}, y\u00a0{y:.2f}"
