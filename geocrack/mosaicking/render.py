"""Drawing the mosaic into a tiled GeoTIFF, one view at a time.

Each picture is decoded once. A tile waits until its last view is drawn, on disk if many wait, so
memory does not grow with the mosaic.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from geocrack.core.grid import Box, hull
from geocrack.core.pixels import CELL_PX, Bytes, Floats
from geocrack.mosaicking.layout import TILE_CELLS, TILE_PX, Layout, Tile
from geocrack.mosaicking.resampling import prefiltered, resampled, to_pixels
from geocrack.mosaicking.scene import Scene
from geocrack.mosaicking.seams import Correction
from geocrack.mosaicking.workspace import Workspace
from geocrack.results.disk import write_error

_TILES_IN_MEMORY = 128
_GDAL_CACHE_BYTES = 64 << 20
_SPARSEST_WITH_OVERVIEWS = 0.05
"""GDAL reads even empty tiles to make overviews, which is slow for a diagonal road."""


def extent_px(layout: Layout) -> Box:
    """Return the box of the mosaic's pixels, from the grid's corner. It starts at a tile."""
    boxes = []
    for (row, column), choice in layout.choices.items():
        bottom, right = (np.argwhere(choice[:-1, :-1] >= 0).max(axis=0) + 1).tolist()
        box = Box(0, 0, bottom * CELL_PX, right * CELL_PX)
        boxes.append(box.shifted(row * TILE_PX, column * TILE_PX))
    return hull(boxes)


def write_mosaic(
    path: Path,
    scene: Scene,
    layout: Layout,
    corrections: list[Correction],
    tags: dict[str, str],
    workspace: Workspace,
) -> None:
    """Write a lossless RGBA GeoTIFF. A scene with no scale gets no georeference."""
    extent = extent_px(layout)
    rows, columns = extent.shape
    profile = {"count": 4, "dtype": "uint8", "photometric": "RGB", "alpha": "YES"}
    profile |= {"tiled": True, "blockxsize": TILE_PX, "blockysize": TILE_PX, "sparse_ok": True}
    profile |= {"compress": "deflate", "zlevel": 1, "predictor": 2, "bigtiff": "IF_SAFER"}
    if scene.scale:
        transform = Affine.translation(*np.add(scene.origin, layout.grid.corner)) @ Affine.scale(
            layout.grid.pixel, -layout.grid.pixel
        )
        transform @= Affine.translation(extent.left, extent.top)
        profile |= {"crs": scene.crs.to_wkt(), "transform": transform}
    threads = workspace.pool.worker_count()
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.Env(
                GDAL_CACHEMAX=_GDAL_CACHE_BYTES, GDAL_NUM_THREADS=threads, ZLEVEL_OVERVIEW=1
            ),
            rasterio.open(
                path, "w", "GTiff", columns, rows, num_threads=threads, **profile
            ) as file,
        ):
            file.update_tags(**tags)
            for (row, column), rgba in _tiles(scene, layout, corrections, workspace):
                top, left = row * TILE_PX - extent.top, column * TILE_PX - extent.left
                bands = np.moveaxis(rgba[: rows - top, : columns - left], -1, 0)
                file.write(bands, window=Window(left, top, bands.shape[2], bands.shape[1]))
            if len(layout.choices) * TILE_PX**2 > _SPARSEST_WITH_OVERVIEWS * extent.area_px:
                factors = [4**n for n in range(1, 8) if max(rows, columns) / 4**n > TILE_PX]
                file.build_overviews(factors, Resampling.average)
    except RasterioError as error:
        raise write_error(path, error) from error


def _tiles(
    scene: Scene, layout: Layout, corrections: list[Correction], workspace: Workspace
) -> Iterator[tuple[Tile, Bytes]]:
    """Give each tile's RGBA pixels as soon as all its views have been drawn."""
    tiles_of = defaultdict(list)
    for tile, choice in layout.choices.items():
        for index in np.setdiff1d(choice[:-1, :-1], -1).tolist():
            tiles_of[index].append(tile)
    used = sorted(tiles_of)
    loaders = scene.pictures.loaders([scene.views[index].number for index in used])
    draw = partial(_draw_view, scene, layout, corrections, tiles_of)
    waiting: dict[Tile, Bytes] = {}
    on_disk: set[tuple[int, int]] = set()
    for index, pieces in zip(used, workspace.map(draw, len(used), used, loaders), strict=True):
        for tile, (box, piece) in zip(tiles_of[index], pieces, strict=True):
            if tile in on_disk:
                on_disk.remove(tile)
                waiting[tile] = workspace.load(tile)["rgba"].copy()
                workspace.forget(tile)
            rgba = waiting.pop(tile) if tile in waiting else np.zeros((TILE_PX, TILE_PX, 4), "u1")
            rgba[box.top : box.bottom, box.left : box.right] |= piece
            if index == layout.choices[tile][:-1, :-1].max():
                yield tile, rgba
            else:
                waiting[tile] = rgba
            if len(waiting) > _TILES_IN_MEMORY:
                oldest = next(iter(waiting))
                workspace.save(oldest, {"rgba": waiting.pop(oldest)})
                on_disk.add(oldest)


def _draw_view(
    scene: Scene,
    layout: Layout,
    corrections: list[Correction],
    tiles_of: dict[int, list[Tile]],
    index: int,
    load: Callable[[], Bytes],
) -> list[tuple[Box, Bytes]]:
    """For each of a view's tiles, the box that it draws in, and RGBA that is zero off its cells."""
    view = scene.views[index]
    rgb = prefiltered(load(), view, scene, layout.grid.pixel)
    pieces = []
    for tile in tiles_of[index]:
        is_own = (layout.choices[tile][:-1, :-1] == index).view(np.uint8)
        left, top, width, height = cv2.boundingRect(is_own)
        rows = np.arange(top - 1.0, top + height + 1) + tile[0] * TILE_CELLS
        columns = np.arange(left - 1.0, left + width + 1) + tile[1] * TILE_CELLS
        xy = layout.grid.places(rows[:, None], columns)
        shifts_px, gains = corrections[index].at(xy / layout.grid.pixel)
        pixels = view.project(scene.surface.points(xy + shifts_px * layout.grid.pixel))
        colours = _exposed(resampled(rgb, pixels), to_pixels(gains))
        mask = is_own[top : top + height, left : left + width].repeat(CELL_PX, 0).repeat(CELL_PX, 1)
        box = Box(*(CELL_PX * each for each in (top, left, top + height, left + width)))
        pieces.append((box, cv2.copyTo(cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA), mask)))
    return pieces


def _exposed(rgb: Bytes, gains: Floats) -> Bytes:
    """Multiply the odds of each value by its gain."""
    light = cv2.multiply(rgb, gains, dtype=cv2.CV_32F)
    return cv2.divide(light, cv2.add(light, ~rgb, dtype=cv2.CV_32F), scale=255, dtype=cv2.CV_8U)
