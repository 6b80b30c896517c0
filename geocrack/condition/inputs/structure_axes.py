"""The frames of surfaces that have no centre line: walls, unrolled tunnels and open ground."""

import re
from typing import TYPE_CHECKING

import numpy as np
import shapely

from geocrack.condition.axes import FlatAxis
from geocrack.core.errors import UsageError
from geocrack.core.positions import format_chainage, parse_position
from geocrack.core.runs import turned, unit
from geocrack.geo.plane import is_on_earth
from geocrack.results.read import StoredResult

if TYPE_CHECKING:
    from geocrack.condition.inputs.units import LayoutOptions

_CROWNS = {"top": 0.0, "middle": 0.5, "bottom": 1.0}
_ORIGINS = (
    "Give the station and elevation of the picture's bottom left corner, as in 120m,85m; "
    "or the X,Y at which both are zero; or both, as in X,Y=120m,85m"
)


def _upright(stored: StoredResult) -> np.ndarray:
    """From the plane to right and up as QGIS shows the result, in which a slope is shortened."""
    if stored.plane.centre is None:
        return np.linalg.inv(stored.summary["sources"][0].get("stretch", np.eye(2)))
    return map_frame(stored).matrix


def map_frame(stored: StoredResult) -> FlatAxis:
    """Along the axes of the result's CRS, from the south-west corner of the ground seen."""
    xy = shapely.get_coordinates(stored.seen.convex_hull)
    ends = stored.plane.xy_to_layer(xy.mean(axis=0) + np.array([(0, 0), (1, 0), (0, 1)]))
    step = np.array([(0, 0), (abs(ends - ends[0]).max(), 0)])
    right = unit(np.diff(stored.plane.xy_to_metres(ends[0] + step), axis=0))
    matrix = np.vstack([right, turned(right)])
    return FlatAxis(matrix, -(xy @ matrix.T).min(axis=0))


def wall_frame(stored: StoredResult, origin: str | None, notices: list[str]) -> FlatAxis:
    """Station and elevation. With no `origin`, a picture that has a local grid keeps it."""
    matrix = _upright(stored)
    corner = (stored.corners @ matrix.T).min(axis=0)
    is_mapped = is_on_earth(stored.plane.crs)
    if is_mapped:
        notices.append(
            "The result lies on a map, and was read as a wall: vertical means up the map, "
            "and elevation is no true height."
        )
    shift_m = -corner if is_mapped or stored.is_unplaced else np.zeros(2)
    if origin is not None:
        pairs = [re.split(r"\s*[,;]\s*", side.strip()) for side in str(origin).split("=")]
        if len(pairs) > 2 or any(len(pair) != 2 for pair in pairs):
            raise UsageError("--origin", f"{origin!r} is not an origin", _ORIGINS)
        point, is_bare = corner, all(re.fullmatch(r"-?\d+\.?\d*", text) for text in pairs[0])
        if is_bare:
            x, y = map(float, pairs.pop(0))
            y = -abs(y) if stored.is_unplaced else y  # a row, with or without QGIS's minus
            point = matrix @ stored.plane.xy_to_metres(np.array([(x, y)]))[0]
        if len(pairs) > 1 or not np.isfinite(point).all():
            raise UsageError("--origin", f"{origin!r} does not start with a point", _ORIGINS)
        shift_m = [parse_position(text, "--origin") for text in (pairs or [["0", "0"]])[0]] - point
    station_m, elevation_m = np.round(corner + shift_m, 3) + 0
    notices.append(
        f"The picture's bottom left corner is at station {station_m:.2f} m and elevation "
        f"{elevation_m:.2f} m. --origin sets this."
    )
    return FlatAxis(matrix, shift_m)


def tunnel_frame(
    stored: StoredResult, radius_m: float, options: "LayoutOptions", notices: list[str]
) -> FlatAxis:
    """Chainage runs across the picture, and the lining is seen from inside."""
    matrix = _upright(stored)
    corners = stored.corners @ matrix.T
    (left, bottom), (right, top) = corners.min(axis=0), corners.max(axis=0)
    typed = str(options.crown or "middle").strip().lower()
    depth_m = (
        _CROWNS[typed] * (top - bottom) if typed in _CROWNS else parse_position(typed, "--crown")
    )
    if options.crown is None and stored.plane.centre is None and bottom < -0.01 < 0.01 < top:
        depth_m = top  # a local grid that is measured from the crown
    if top - bottom > 1.1 * 2 * np.pi * radius_m:
        cause = f"a picture {top - bottom:.1f} m high is more than once round such a tunnel"
        raise UsageError("--radius", cause, "Check it, and that chainage runs across the picture")
    sign, side = (-1, "right") if options.reverse else (1, "left")
    notices.append(
        f"Chainage is {format_chainage(options.start_m)} at the picture's {side} edge. The lining "
        f"is taken as seen from inside, with the crown {depth_m:.2f} m below the top (--crown)."
    )
    start = np.array([right if options.reverse else left, top - depth_m])
    return FlatAxis(sign * matrix, np.array([options.start_m, 0]) - sign * start)
