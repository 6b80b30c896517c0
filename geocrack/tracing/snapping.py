"""Moves a line that was drawn by hand onto the dark crack beside it.

The image along the line is unrolled into a straight strip, and the darkest path through that strip
is found. If the path is no darker than the grain of the surface allows, the line stays as drawn.
"""

from collections.abc import Callable

import cv2
import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d, map_coordinates, median_filter

from geocrack.core.grid import Box
from geocrack.core.pixels import Floats, ImageWindow
from geocrack.core.runs import turned, unit
from geocrack.tracing.sampling import span

ReadWindow = Callable[[Box], ImageWindow]
"""Gives exactly the pixels of any box. Those beyond the image are not valid."""

DRAWING_ERROR_PX = 8
"""How far a line drawn by hand is taken to stray from its crack."""

_FURTHEST_PX = 100
_ROWS_AT_ONCE = 512
_SURFACE_PX = 81
"""The surface is the median of a square of this side, so cracks of up to half of it stand out."""
_FLANK_PX = 24
"""How far past the reach the strip goes on, so that most of it is sound surface."""
_STEP_COST, _STRAYING_COST = 0.08, 0.25
"""For each pixel of path, and more at the edge of the reach. Sound surface costs about 1."""
_LEAST_DARKNESS = 1.4
"""In standard deviations of the grain. Of 75 paths on sound surfaces, one reached it."""
_PLAIN_DARKNESS = 5
"""Anything darker costs the same, so that a black joint does not draw a line off a fine crack."""
_EDGE_SHARE, _STEADY_PX = 0.6, 9
_SMOOTHING_PX, _TOLERANCE_PX = 2.0, 0.3


def snap(
    line: shapely.LineString, read: ReadWindow, reach_px: float = DRAWING_ERROR_PX
) -> shapely.LineString:
    """Return `line`, in pixels, moved onto a crack within `reach_px`, or `line` itself if none."""
    from skimage.graph import route_through_array  # it is slow to import

    along_px = np.linspace(0, line.length, max(round(line.length), 2) + 1)
    middle = shapely.get_coordinates(shapely.line_interpolate_point(line, along_px))
    course = gaussian_filter1d(np.gradient(middle, axis=0), DRAWING_ERROR_PX, axis=0)
    normal = turned(unit(course))
    reach_px = min(round(reach_px), _FURTHEST_PX)
    offsets = np.arange(-reach_px - _FLANK_PX, reach_px + _FLANK_PX + 1)
    strip = middle[:, None] + offsets[:, None] * normal[:, None]
    parts = np.array_split(strip, len(strip) // _ROWS_AT_ONCE + 1)
    darkness = _standardised(np.vstack([_darkness_at(part, read) for part in parts]))

    # The ends stay near where they were put, however far the rest may stray.
    from_end_px = np.minimum(along_px, line.length - along_px)
    straying = np.abs(offsets) / np.minimum(reach_px, DRAWING_ERROR_PX + from_end_px)[:, None]
    cost = 1 / (1 + darkness.clip(0, _PLAIN_DARKNESS)) + _STEP_COST + _STRAYING_COST * straying**2
    cost[straying > 1] = np.inf
    with_free_ends = np.pad(cost, ((2, 2), (0, 0)))
    path, _ = route_through_array(with_free_ends, (0, 0), (len(cost) + 3, 0))
    steps = np.array(path) - (2, 0)
    rows, columns = steps[(steps[:, 0] >= 0) & (steps[:, 0] < len(cost))].T
    if np.median(darkness[rows, columns]) < _LEAST_DARKNESS:
        return line

    # The path cuts the corners of a wide crack, so it is moved to midway between the edges.
    low, high = span(darkness[rows].T, darkness[rows, columns] * _EDGE_SHARE, columns)
    is_plain = (high - low < 1.5 * np.median(high - low)) & (darkness[rows, columns] > 1)
    shift_px = median_filter(is_plain * ((low + high) / 2 - columns), _STEADY_PX)
    return _smooth_line(strip[rows, columns] + shift_px[:, None] * normal[rows])


def _darkness_at(xy: Floats, read: ReadWindow) -> Floats:
    """The share of the surface's grey level that is missing at each point, or NaN at nodata."""
    left, top = np.floor(xy.min(axis=(0, 1))).astype(int).tolist()
    right, bottom = np.ceil(xy.max(axis=(0, 1))).astype(int).tolist()
    window = read(Box(top, left, bottom, right).grown(_SURFACE_PX // 2))
    grey = cv2.cvtColor(window.rgb, cv2.COLOR_RGB2GRAY)
    missing = 1 - grey / np.maximum(cv2.medianBlur(grey, _SURFACE_PX), np.float32(1))
    # The broad blur draws the path to the middle of a crack that has a flat floor.
    darkness = cv2.GaussianBlur(missing, (0, 0), 0.8) + cv2.GaussianBlur(missing, (0, 0), 3) / 2
    if window.valid is not None:
        darkness[~window.valid] = np.nan
    columns, rows = np.moveaxis(xy - (window.box.left, window.box.top) - 0.5, -1, 0)
    return map_coordinates(darkness, (rows, columns), order=1)


def _standardised(darkness: Floats) -> Floats:
    """Darkness in standard deviations of the grain, which is judged by its light half."""
    known = darkness[np.isfinite(darkness)]
    if not len(known):
        return np.zeros_like(darkness)
    light, usual = np.percentile(known, [16, 50])
    return np.nan_to_num((darkness - usual) / max(usual - light, 0.01))


def _smooth_line(points: Floats) -> shapely.LineString:
    margin = min(round(4 * _SMOOTHING_PX), len(points) - 1)
    padded = np.pad(points, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    smooth = gaussian_filter1d(padded, _SMOOTHING_PX, axis=0)[margin:-margin]
    return shapely.LineString(smooth).simplify(_TOLERANCE_PX)
