"""The ground on which a crack could have been seen."""

import warnings
from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasterio.features import shapes

from geocrack.core.cells import cells_of, sampled
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, ImageWindow, ProbabilityMap
from geocrack.core.runs import Runs
from geocrack.raster.base import outline
from geocrack.raster.collar import matching

# `shapes` silences this itself, but in a way that fails when two threads call it.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio.features")

_SURFACE_LEVEL = 50
"""Ground is taken for hidden only where the network leans clearly that way."""
_BLACK, _WHITE = 6, 252
_SPECK = np.ones((3, 3), np.uint8)
"""Hidden ground counts only where this many cells fit into it."""


def cell_means(values: Bytes) -> Bytes:
    """For each cell, the mean of 16 of its pixels."""
    sparse = sampled(values, 4)
    below, beside = (-side % 4 for side in sparse.shape[:2])
    sparse = cv2.copyMakeBorder(sparse, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    return cv2.resize(sparse, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)


def seen_in(
    core: Box, evidence: ProbabilityMap, patch: ImageWindow | None, cracked: Flags
) -> shapely.Geometry:
    """The part of `core`, in pixels, that is neither missing, hidden, nor clipped black or white.

    `cracked` marks the cells of `evidence.box` that hold a crack: one was seen there.
    """
    hidden = np.zeros(cracked.shape, bool)
    if evidence.surface is not None:
        hidden |= evidence.surface < _SURFACE_LEVEL
    if patch is not None:
        index = evidence.box.within(patch.box)
        means = cell_means(patch.rgb[index])
        hidden |= matching(means, [0] * 3, _BLACK) | matching(means, [255] * 3, 255 - _WHITE)
    seen = cv2.morphologyEx((hidden & ~cracked).view(np.uint8), cv2.MORPH_OPEN, _SPECK) == 0
    if patch is not None and patch.valid is not None:
        seen &= cell_means(patch.valid[index].view(np.uint8)) > 0
    seen = seen[cells_of(core, evidence.box)]
    if seen.all():
        return outline(core)
    seen = np.ascontiguousarray(seen)
    place = Affine(CELL_PX, 0, core.left, 0, CELL_PX, core.top)
    parts = shapes(seen.view(np.uint8), mask=seen, transform=place)
    return shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])


def with_corners_only(area: shapely.Geometry) -> np.ndarray:
    """Its polygons, without the vertices that blocks left on straight sides.

    GEOS's `simplify` takes time by the square of a staircase's length.
    """
    rings, polygon = shapely.get_rings(polygons([area]), return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    if not len(xy):
        return rings
    is_closing = np.diff(ring, append=-1) != 0
    xy, ring = xy[~is_closing], ring[~is_closing]
    runs, place = Runs.of(ring, len(rings)), np.arange(len(xy))
    before, after = place - 1, place + 1
    before[runs.first], after[runs.last] = runs.last, runs.first
    turns = ((xy != xy[before]) | (xy != xy[after])).all(axis=1)
    _, point, uses = np.unique(xy @ (1, 1j), return_inverse=True, return_counts=True)
    turns |= uses[point] > 1  # rings that touch must still do so once they are on the map
    return shapely.polygons(shapely.linearrings(xy[turns], indices=ring[turns]), indices=polygon)


def polygons(areas: Sequence[shapely.Geometry]) -> np.ndarray:
    parts = shapely.get_parts(np.array(areas, object))
    return parts[~shapely.is_empty(parts)]
