"""Coverage: the surface on which a crack could have been seen, judged in cells of 16 px.

Outside it, the absence of a crack says nothing, so surveys and comparisons leave that part out.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from geocrack.core.cells import cells_of, sampled
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, ImageWindow, ProbabilityMap
from geocrack.core.runs import Runs

# All these were chosen by judgement.
_HIDDEN_BELOW = 50
"""A cell is hidden if the network's probability of surface, out of 255, is less than this."""
_BLACK_UP_TO = 6
_WHITE_FROM = 252
_SMALLEST_HIDDEN_AREA = np.ones((3, 3), np.uint8)
"""In cells. A smaller speck is taken as seen."""


def cell_means(values: Bytes) -> Bytes:
    """Return for each cell the mean of 4 x 4 evenly spaced pixels, which is enough and quick."""
    sparse = sampled(values, CELL_PX // 4)
    below = -sparse.shape[0] % 4
    beside = -sparse.shape[1] % 4
    sparse = cv2.copyMakeBorder(sparse, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    return cv2.resize(sparse, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)


def seen_in(
    tile: Box, probabilities: ProbabilityMap, window: ImageWindow | None, has_crack: Flags
) -> shapely.Geometry:
    """Return the part of `tile`, in pixels, that is not nodata, hidden, or clipped black or white.

    `has_crack` marks the cells of `probabilities.box` that hold a crack, and so were seen.
    """
    hidden = np.zeros(has_crack.shape, bool)
    valid = np.ones(has_crack.shape, bool)
    if probabilities.surface is not None:
        hidden |= probabilities.surface < _HIDDEN_BELOW
    if window is not None:
        index = probabilities.box.within(window.box)
        colours = cell_means(window.rgb[index])
        hidden |= cv2.inRange(colours, (0,) * 3, (_BLACK_UP_TO,) * 3) > 0
        hidden |= cv2.inRange(colours, (_WHITE_FROM,) * 3, (255,) * 3) > 0
        if window.valid is not None:
            valid = cell_means(window.valid[index].view(np.uint8)) > 0
    hidden &= ~has_crack
    visible = cv2.morphologyEx(hidden.view(np.uint8), cv2.MORPH_OPEN, _SMALLEST_HIDDEN_AREA) == 0
    return _outline_of_cells((visible & valid)[cells_of(tile, probabilities.box)], tile)


def _outline_of_cells(cells: Flags, tile: Box) -> shapely.Geometry:
    """Unite a rectangle for each run of marked cells, taking equal rows together."""
    differs_from_above = (cells[1:] != cells[:-1]).any(axis=1)
    row_edges = np.flatnonzero(np.r_[True, differs_from_above, True])
    strip, column_edges = np.nonzero(np.diff(cells[row_edges[:-1]], prepend=False, append=False))
    x = tile.left + CELL_PX * column_edges
    y = tile.top + CELL_PX * row_edges
    # Edges come in pairs: where a run begins, and where it ends.
    return shapely.union_all(shapely.box(x[::2], y[strip[::2]], x[1::2], y[strip[::2] + 1]))


def with_corners_only(area: shapely.Geometry) -> np.ndarray:
    """Return the polygons of `area` without the vertices that tiles left on straight sides.

    GEOS's `simplify` would do, but its time grows with the square of a staircase's length.
    """
    rings, polygon = shapely.get_rings(polygons([area]), return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    if not len(xy):
        return rings
    is_closing = np.diff(ring, append=-1) != 0
    xy = xy[~is_closing]
    ring = ring[~is_closing]

    runs = Runs.of(ring, len(rings))
    before = np.arange(len(xy)) - 1
    before[runs.first] = runs.last
    after = np.arange(len(xy)) + 1
    after[runs.last] = runs.first
    is_straight = ((xy == xy[before]) & (xy == xy[after])).any(axis=1)
    # Rings that touch keep that vertex, so that they still touch in map coordinates.
    _, point, uses = np.unique(xy[:, 0] + 1j * xy[:, 1], return_inverse=True, return_counts=True)
    kept = ~is_straight | (uses[point] > 1)
    return shapely.polygons(shapely.linearrings(xy[kept], indices=ring[kept]), indices=polygon)


def polygons(areas: Sequence[shapely.Geometry]) -> np.ndarray:
    """Return the single polygons that make up `areas`, without empty ones."""
    parts = shapely.get_parts(np.array(areas, object))
    return parts[~shapely.is_empty(parts)]
