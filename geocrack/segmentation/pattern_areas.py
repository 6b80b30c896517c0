"""Areas of pattern cracking, which the network knows by their texture.

They are found even where the pixels are too coarse to follow single cracks. Each tile gives its
pieces, and small or doubtful ones are dropped only after the pieces have been joined.
"""

import cv2
import numpy as np
import shapely

from geocrack.core.cells import cells_of
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, ImageWindow, ProbabilityMap
from geocrack.segmentation.coverage import cell_means
from geocrack.segmentation.outlines import Outlines, outlines_of, united

# These were chosen on the research sets' validation pictures.
_PIXEL_MM = (5, 10)
_LEAST_PROBABILITY = (0.63, 0.35)
"""At each pixel size, the smoothed probability from which a cell is part of an area. Where single
cracks can be followed they show the pattern too, so a doubtful area would only add false ground."""
_MEAN_MARGIN = 0.19
"""An area is dropped unless its mean probability is this much higher."""
_SMOOTHING_CELLS = 3
_SMALLEST_AREA_CELLS = 16


def least_probability(pixel_mm: float | None) -> float:
    """Return the probability from which a cell is part of an area. No scale counts as coarse."""
    return float(np.interp(pixel_mm or np.inf, _PIXEL_MM, _LEAST_PROBABILITY))


def pattern_cells(probabilities: ProbabilityMap, window: ImageWindow | None, least: float) -> Bytes:
    """Return each cell's probability of pattern cracking, or 0 if it is no part of an area."""
    if probabilities.pattern is None or probabilities.surface is None:
        return np.zeros(probabilities.box.reduced(CELL_PX).shape, np.uint8)
    on_surface = np.minimum(probabilities.pattern, probabilities.surface)
    if probabilities.blocks is not None:
        on_surface = np.minimum(on_surface, 255 - probabilities.blocks)
    smoothed = cv2.medianBlur(on_surface, _SMOOTHING_CELLS)
    if window is not None and window.valid is not None:
        smoothed *= cell_means(window.valid[probabilities.box.within(window.box)].view(np.uint8))
    return smoothed * (smoothed >= 255 * least)


def pieces_in(tile: Box, cells: Bytes, cells_box: Box) -> Outlines:
    """Outline the `pattern_cells` of `cells_box` in `tile`, with their mean probability."""
    own = np.ascontiguousarray(cells[cells_of(tile, cells_box)])
    _, labels = cv2.connectedComponents(own, connectivity=4)
    sums = np.bincount(labels.ravel(), own.ravel())[1:]
    return outlines_of(labels, sums / np.bincount(labels.ravel())[1:] / 255, tile)


def joined_areas(
    pieces: Outlines, limit: shapely.Geometry, downscale: int, least: float
) -> Outlines:
    """Join the pieces of all tiles into areas inside `limit`, with their mean probability."""
    areas = united(pieces.polygons, limit)
    areas = areas[shapely.area(areas) >= _SMALLEST_AREA_CELLS * (CELL_PX * downscale) ** 2]
    area, piece = shapely.STRtree(pieces.polygons).query(areas, "intersects")
    weight = shapely.area(pieces.polygons)[piece]
    probability = np.bincount(area, weight * pieces.values[piece]) / np.bincount(area, weight)
    is_likely = probability >= least + _MEAN_MARGIN
    return Outlines(areas[is_likely], probability[is_likely])
