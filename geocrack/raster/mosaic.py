"""Which files are tiles of one grid, and which raster owns the ground where grids overlap."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS, Geod
from rasterio.features import shapes

from geocrack.core.grid import Box
from geocrack.core.groups import connected_groups
from geocrack.core.pixels import Floats
from geocrack.geo.frame import Frame, transformer
from geocrack.geo.polygons import polygons_of
from geocrack.raster.base import outline
from geocrack.raster.header import Header
from geocrack.raster.image import Image, origin_in

GRID_TOLERANCE_PX = 0.1
"""How far a tile's corners may lie from a grid, as rounding in world files moves them."""

_REGION_M = 2_000_000
"""Farther than this from its zone, a UTM projection starts to fail."""
_SCAN_PX = 2048
_STEP_PX = 4
"""The step of the outline between two rasters."""


def group_tiles(headers: Sequence[Header]) -> list[list[Header]]:
    """Return the sets of georeferenced files that share a grid, and touch or overlap."""
    grids: list[list[Header]] = []
    for header in headers:
        grid = next((grid for grid in grids if _is_on_grid(grid[0], header)), None)
        if grid is None:
            grids.append([header])
        else:
            grid.append(header)
    groups: list[list[Header]] = []
    for grid in grids:
        pairs = _touching(_boxes(grid))
        labels = connected_groups(pairs[:, 0], pairs[:, 1], len(grid))
        groups += [[grid[i] for i in np.flatnonzero(labels == each)] for each in np.unique(labels)]
    return groups


def group_regions(frames: Sequence[Frame]) -> list[list[int]]:
    """Return the indices of the frames that lie close enough together to share any one's CRS."""
    geod = Geod(ellps="WGS84")
    regions: list[tuple[Floats, list[int]]] = []
    for place, frame in enumerate(frames):
        assert frame.crs is not None
        ends = frame.to_map([(0, 0), frame.shape[::-1]])
        lon_lat = np.array(transformer(frame.crs, CRS.from_epsg(4326)).transform(*ends.T))
        for first, members in regions:
            if (geod.inv(*first, *lon_lat[:, ::-1])[2] < _REGION_M).all():
                members.append(place)
                break
        else:
            regions.append((lon_lat, [place]))
    return [members for _, members in regions]


def share_ground(images: Sequence[Image]) -> None:
    """Take from each image's region the ground that an earlier image shows."""
    if len(images) == 1:
        return
    outlines = [between(outline(p.box), p.frame, images[0].frame) for p in images]
    tree = shapely.STRtree(outlines)
    for place, image in enumerate(images):
        earlier = [images[near] for near in sorted(tree.query(outlines[place])) if near < place]
        for owner in earlier:
            extent = between(outline(image.box), image.frame, owner.frame)
            contested = extent.intersection(outline(owner.box))
            if contested.area < 1:
                continue
            owned = between(_footprint(owner, contested), owner.frame, image.frame)
            region = outline(image.box) if image.region is None else image.region
            image.region = polygons_of(region.difference(owned))


def between(geometry: shapely.Geometry, source: Frame, target: Frame) -> shapely.Geometry:
    """Move a geometry from one frame's pixels to another's. It is empty if out of reach."""
    dense = shapely.segmentize(geometry, max(source.shape) / 16)
    moved = points_between(shapely.get_coordinates(dense), source, target)
    if not np.isfinite(moved).all():
        return shapely.Polygon()
    return polygons_of(shapely.transform(dense, lambda _: moved))


def points_between(xy: ArrayLike, source: Frame, target: Frame) -> Floats:
    """Return (n, 2) pixel coordinates of one frame as those of another."""
    places = source.to_map(xy)
    if source.on_earth and source.crs != target.crs:
        places = np.column_stack(transformer(source.crs, target.crs).transform(*places.T))
    with np.errstate(invalid="ignore"):
        return target.to_pixels(places)


def _footprint(image: Image, within: shapely.Geometry) -> shapely.Geometry:
    """The outline of an image's valid pixels, in the squares that meet `within`."""
    parts = []
    for box in image.box.split(_SCAN_PX):
        if not within.intersects(outline(box)) or image.is_empty(box):
            continue
        valid = None if image.is_all_valid(box) else image.read(box).valid
        if valid is None:
            parts.append(outline(box))
            continue
        coarse = np.ascontiguousarray(valid[::_STEP_PX, ::_STEP_PX])
        for shape, _ in shapes(coarse.view(np.uint8), mask=coarse):
            polygon = shapely.geometry.shape(shape)
            place = (_STEP_PX, 0, 0, _STEP_PX, box.left, box.top)
            parts.append(shapely.affinity.affine_transform(polygon, place) & outline(box))
    return shapely.union_all(parts).simplify(_STEP_PX)  # or each step would cut a crack again


def _is_on_grid(grid: Header, tile: Header) -> bool:
    assert grid.georeference is not None and tile.georeference is not None
    shift = ~grid.georeference.transform @ tile.georeference.transform
    rows, columns = tile.box.shape
    corners = np.array([(0, 0), (columns, 0), (0, rows)])
    moved = np.array([shift @ tuple(corner) for corner in corners]) - corners
    if np.abs(moved - np.rint(moved[0])).max() > GRID_TOLERANCE_PX:
        return False
    first, second = grid.georeference.crs, tile.georeference.crs
    if first is None or second is None:
        return first is second
    return first.equals(second, ignore_axis_order=True)


def _boxes(tiles: Sequence[Header]) -> list[Box]:
    return [tile.box.shifted(*map(round, origin_in(tiles[0], tile))) for tile in tiles]


def _touching(boxes: Sequence[Box]) -> np.ndarray:
    """(n, 2) indices of boxes that touch or overlap, each with itself too."""
    outlines = [outline(box) for box in boxes]
    return shapely.STRtree(outlines).query(outlines, predicate="intersects").T
