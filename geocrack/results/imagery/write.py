"""Cutting an input into the tiles of a result's imagery store, as it is being segmented."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import geometry_mask

from geocrack.core.cells import boxes_over, per_cell, spread
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, ImageWindow
from geocrack.results.imagery.store import (
    ImagerySource,
    ImageryStore,
    ImageryTile,
    tile_files,
    tile_table,
    write_index,
)
from geocrack.results.kinds import IMAGERY_FOLDER

__all__ = ["SCREEN_PX", "ImagerySource", "finish_imagery", "tile_imagery"]

SCREEN_PX = 2_500_000
"""About as many pixels as a screen shows. An input of up to this size is stored whole."""

# These were chosen by judgement, to balance the store's size against what it shows.
_JPEG_QUALITY = 80
_FULL_SIZE_TILE_PX = 256
_WIDEST_FULL_SIZE_TILE_PX = 1024
_CRACK_MARGIN_CELLS = 3
_OVERVIEW_TILE_PX = 512
_OVERVIEW_FACTOR = 4
_MOST_TILES_IN_TOP_LEVEL = 64


def tile_imagery(
    source: ImagerySource, core: Box, window: ImageWindow, crack_cells: Flags
) -> dict[str, bytes]:
    """Return the store's files for one part of an input, by their names in the result's folder.

    `core` is that part, whose top and left are multiples of 256 px. `window` holds at least its
    pixels, and `crack_cells` marks its cells that hold a crack, which are stored at full size.
    """
    window = _inside_region(window.part(core), source.region)
    step = _base_step(source)
    base = _reduce(window, step)
    files = _encode(source, step, core, base)
    if source.box.area_px > SCREEN_PX * step**2:  # or `finish_imagery` would decode it all again
        files |= _encode(source, step * _OVERVIEW_FACTOR, core, _reduce(base, _OVERVIEW_FACTOR))
    if step > 1 and crack_cells.any():
        for box in _boxes_near_cracks(core, crack_cells):
            files |= _encode(source, 1, box, window.part(box))
    return {f"{IMAGERY_FOLDER}/{name}": content for name, content in files.items()}


def finish_imagery(result_folder: Path, sources: Iterable[ImagerySource]) -> ImageryStore:
    """Complete and return the store in a folder that holds all the files of `tile_imagery`.

    Coarser levels are added until each input fits on a screen, and then the index is written.
    """
    folder = result_folder / IMAGERY_FOLDER
    by_index = {source.index: source for source in sources}
    while True:
        store = ImageryStore(folder=folder, sources=by_index, table=tile_table(tile_files(folder)))
        added = [_add_coarser_level(store, by_index[index]) for index in store.levels]
        if not any(added):
            break
    if by_index:
        write_index(folder, store)
    return store


def _boxes_near_cracks(core: Box, crack_cells: Flags) -> Iterator[Box]:
    """Yield the squares to store at full size. Those side by side are joined, for fewer files."""
    cells_a_side = _FULL_SIZE_TILE_PX // CELL_PX
    is_near = per_cell(spread(crack_cells, _CRACK_MARGIN_CELLS), np.maximum, cells_a_side)
    for row in boxes_over(is_near, Box(0, 0, *is_near.shape).enlarged(CELL_PX), rows=1):
        in_pixels = row.enlarged(cells_a_side).shifted(core.top, core.left)
        yield from in_pixels.clipped(core).split(_WIDEST_FULL_SIZE_TILE_PX)


def _base_step(source: ImagerySource) -> int:
    if source.box.area_px <= SCREEN_PX:
        return 1
    return 2 if source.box.area_px <= 10 * SCREEN_PX else 4


def _inside_region(window: ImageWindow, region: shapely.Geometry | None) -> ImageWindow:
    """Return `window`, with the pixels whose centres lie outside `region` marked as nodata."""
    if region is None:
        return window
    top, left, bottom, right = window.box
    inside = shapely.clip_by_rect(region, left, top, right, bottom)
    if inside.area == window.box.area_px:
        return window
    valid = np.zeros(window.box.shape, bool)
    if inside.area:
        valid = geometry_mask([inside], valid.shape, Affine.translation(left, top), invert=True)
    if window.valid is not None:
        valid &= window.valid
    return ImageWindow(box=window.box, rgb=window.rgb, valid=valid)


def _add_coarser_level(store: ImageryStore, source: ImagerySource) -> bool:
    """Write a level above a source's coarsest, if that is too large. Return whether it was."""
    step, rows = list(store.levels[source.index].items())[-1]
    if len(rows) <= _MOST_TILES_IN_TOP_LEVEL and store.area_px(rows) <= SCREEN_PX * step**2:
        return False
    coarser_step = step * _OVERVIEW_FACTOR
    side_px = _OVERVIEW_TILE_PX * coarser_step
    boxes = {
        box.clipped(source.box)
        for row in rows
        for box in store.tile(row).box.snapped(side_px).split(side_px)
    }
    for box in boxes:
        reduced = _reduce(store.read_window(source.index, box, step), _OVERVIEW_FACTOR)
        for name, content in _encode(source, coarser_step, box, reduced).items():
            (store.folder / name).write_bytes(content)
    return True


def _reduce(window: ImageWindow, step: int) -> ImageWindow:
    """Average blocks of `step` pixels, over valid pixels only, so that nodata does not bleed in."""
    if step == 1:
        return window
    box = window.box.reduced(step)
    if window.valid is None or window.valid.all():
        return ImageWindow(box=box, rgb=_average(window.rgb, step))
    weight = window.valid.view(np.uint8) * np.uint8(255)
    share = _average(weight, step)
    total = _average(cv2.copyTo(window.rgb, weight), step)
    mean = cv2.divide(total, cv2.merge([share] * 3), scale=255)
    return ImageWindow(box=box, rgb=mean, valid=share > 0)


def _average(image: Bytes, step: int) -> Bytes:
    rows, columns = image.shape[:2]
    if rows % step or columns % step:
        image = cv2.copyMakeBorder(image, 0, -rows % step, 0, -columns % step, cv2.BORDER_REPLICATE)
    for _ in range(step.bit_length() - 1):  # OpenCV halves far faster than it quarters
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image


def _encode(source: ImagerySource, step: int, box: Box, pixels: ImageWindow) -> dict[str, bytes]:
    """Return the files of the tile that shows `box`. A tile with no valid pixel has none."""
    valid = pixels.valid
    if valid is not None and not valid.any():
        return {}
    bgr = cv2.cvtColor(pixels.rgb, cv2.COLOR_RGB2BGR)
    masks = []
    if valid is not None and not valid.all():
        bgr = _fill_nodata(bgr, valid)
        masks = [_mask_as_png(valid)]
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
    tile = ImageryTile(source.index, step, box, is_masked=bool(masks))
    return dict(zip(tile.names, [jpeg, *masks], strict=True))


def _fill_nodata(image: Bytes, valid: Flags) -> Bytes:
    """Paint nodata in the mean colour, which erases it and keeps JPEG from ringing at its edge."""
    mask = valid.astype(np.uint8)
    mean_colour = np.array([[cv2.mean(image, mask)[:3]]], np.uint8)
    return cv2.copyTo(image, mask, cv2.repeat(mean_colour, *valid.shape))


def _mask_as_png(valid: Flags) -> bytes:
    png = io.BytesIO()
    Image.fromarray(valid).save(png, "PNG", transparency=0, compress_level=1)
    return png.getvalue()
