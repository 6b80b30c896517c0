"""The axes of surfaces that have no centre line: walls, unrolled tunnels and open ground."""

import re
from typing import TYPE_CHECKING

import numpy as np
import shapely

from geocrack.condition.axes import FlatAxis
from geocrack.core.errors import UsageError
from geocrack.core.pixels import Floats
from geocrack.core.positions import format_chainage, parse_position
from geocrack.core.runs import turned, unit
from geocrack.geo.plane import is_on_earth
from geocrack.results.read import StoredResult

if TYPE_CHECKING:
    from geocrack.condition.inputs.units import LayoutOptions

_CROWNS = {"top": 0.0, "middle": 0.5, "bottom": 1.0}
_MOST_TURNS = 1.1
"""An unrolled lining may overlap itself a little."""
_GIVE_AN_ORIGIN = (
    "Give the station and elevation of the image's bottom left corner, as in 120m,85m; "
    "or the X,Y at which both are zero; or both, as in X,Y=120m,85m"
)


def map_frame(stored: StoredResult) -> FlatAxis:
    """Return axes along those of the result's CRS, from the coverage's south-west corner."""
    xy = shapely.get_coordinates(stored.seen.convex_hull)
    nearby = stored.plane.xy_to_layer(xy.mean(axis=0) + np.array([(0, 0), (1, 0), (0, 1)]))
    step_along_x = nearby[0] + np.array([(0, 0), (abs(nearby - nearby[0]).max(), 0)])
    right = unit(np.diff(stored.plane.xy_to_metres(step_along_x), axis=0))
    matrix = np.vstack([right, turned(right)])
    return FlatAxis(matrix, -(xy @ matrix.T).min(axis=0))


def wall_frame(stored: StoredResult, origin: str | None) -> tuple[FlatAxis, list[str]]:
    """Return axes of station and elevation, and notices. With no `origin`, a local grid stays."""
    matrix = _upright(stored)
    corner = (stored.corners @ matrix.T).min(axis=0)
    is_mapped = is_on_earth(stored.plane.crs)
    if origin is not None:
        point, position = _parse_origin(str(origin), stored)
        shift_m = position - (corner if point is None else matrix @ point)
    else:
        shift_m = -corner if is_mapped or stored.is_unplaced else np.zeros(2)

    station_m, elevation_m = np.round(corner + shift_m, 3) + 0  # adding zero turns -0 into 0
    notices = [
        f"The image's bottom left corner is at station {station_m:.2f} m and elevation "
        f"{elevation_m:.2f} m. --origin sets this."
    ]
    if is_mapped:
        notices.append(
            "The result lies on a map, and was read as a wall: vertical means up the map, "
            "and elevation is no true height."
        )
    return FlatAxis(matrix, shift_m), notices


def _parse_origin(origin: str, stored: StoredResult) -> tuple[Floats | None, Floats]:
    """The point that `--origin` names in the plane, if any, and its station and elevation."""
    pairs = [re.split(r"\s*[,;]\s*", side.strip()) for side in origin.split("=")]
    if len(pairs) > 2 or any(len(pair) != 2 for pair in pairs):
        raise UsageError("--origin", f"{origin!r} is not an origin", _GIVE_AN_ORIGIN)
    point = None
    if all(re.fullmatch(r"-?\d+\.?\d*", text) for text in pairs[0]):
        x, y = map(float, pairs.pop(0))
        y = -abs(y) if stored.is_unplaced else y  # a row, with or without QGIS's minus
        point = stored.plane.xy_to_metres(np.array([(x, y)]))[0]
    if len(pairs) > 1 or (point is not None and not np.isfinite(point).all()):
        raise UsageError("--origin", f"{origin!r} does not start with a point", _GIVE_AN_ORIGIN)
    position = pairs[0] if pairs else ["0", "0"]
    return point, np.array([parse_position(text, "--origin") for text in position])


def tunnel_frame(
    stored: StoredResult, radius_m: float, options: "LayoutOptions"
) -> tuple[FlatAxis, list[str]]:
    """Return axes of chainage and of arc from the crown, and notices.

    Chainage runs across the image, which shows the lining from inside.
    """
    matrix = _upright(stored)
    corners = stored.corners @ matrix.T
    left, bottom = corners.min(axis=0)
    right, top = corners.max(axis=0)
    height_m = top - bottom
    if height_m > _MOST_TURNS * 2 * np.pi * radius_m:
        cause = f"an image {height_m:.1f} m high is more than once round such a tunnel"
        raise UsageError("--radius", cause, "Check it, and that chainage runs across the image")

    crown = str(options.crown or "middle").strip().lower()
    depth_m = _CROWNS[crown] * height_m if crown in _CROWNS else parse_position(crown, "--crown")
    if options.crown is None and stored.plane.centre is None and bottom < -0.01 and top > 0.01:
        depth_m = top  # a local grid that is measured from the crown
    sign, side, start = (-1, "right", right) if options.reverse else (1, "left", left)
    notice = (
        f"Chainage is {format_chainage(options.start_m)} at the image's {side} edge. The lining "
        f"is taken as seen from inside, with the crown {depth_m:.2f} m below the top (--crown)."
    )
    shift_m = np.array([options.start_m - sign * start, -sign * (top - depth_m)])
    return FlatAxis(sign * matrix, shift_m), [notice]


def _upright(stored: StoredResult) -> Floats:
    """The matrix from the plane to right and up as QGIS shows them, with any slope shortened."""
    if stored.plane.centre is None:
        return np.linalg.inv(stored.summary["sources"][0].get("stretch", np.eye(2)))
    return map_frame(stored).matrix
