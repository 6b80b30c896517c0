"""Plain pictures of a result: an input with its cracks and areas drawn on it."""

from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image, ImageColor

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes
from geocrack.geo.frame import Frame
from geocrack.results.findings import ResultLayers
from geocrack.results.imagery.pixels import SourcePixels
from geocrack.results.imagery.sampling import reproject
from geocrack.results.imagery.store import ImageryStore, frame_from_summary
from geocrack.results.legend import Symbol, area_symbol

THUMBNAIL = "thumbnail.jpg"

_MOST_PIXELS = 32_000_000
"""A larger input is reduced. Any viewer opens this many, and a drone's photo stays whole."""
_THUMBNAIL_PX = 160
_USUAL_SIDE_PX = 1500
"""About how large a picture is on a screen."""
_FRACTION_BITS = 4


def write_pictures(path: Path, result: ResultLayers, store: ImageryStore) -> None:
    """Write a PNG for each input: `path` for the first, and then cracks_2.png and so on."""
    for index in store.sources or [0]:
        box = _extent(result, store, index)
        step = 2 ** max(int(np.ceil(np.log2(box.area_px / _MOST_PIXELS) / 2)), 0)
        if step == 1 and index in store.levels:
            with SourcePixels(store.folder.parent, result.summary, store, index) as pixels:
                window = pixels.read_shown(box)
            rgb = np.where(np.asarray(window.valid)[..., None], window.rgb, np.uint8(255))
        else:
            rgb = _reduced(store, index, box, step)
        picture = _with_cracks(rgb, result, _frame(result, store, index), box, step, _USUAL_SIDE_PX)
        picture.save(
            path.with_stem(f"{path.stem}_{index + 1}") if index else path, compress_level=1
        )


def write_thumbnail(path: Path, result: ResultLayers, store: ImageryStore) -> None:
    """Write a small JPEG of the first input, for the index of a batch."""
    box = _extent(result, store, 0)
    step = max(max(box.shape) // (2 * _THUMBNAIL_PX), 1)
    picture = _with_cracks(
        _reduced(store, 0, box, step),
        result,
        _frame(result, store, 0),
        box,
        step,
        _THUMBNAIL_PX // 2,
    )
    picture.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    picture.save(path)


def _frame(result: ResultLayers, store: ImageryStore, index: int) -> Frame:
    if index in store.sources:
        return store.sources[index].frame
    return frame_from_summary(result.summary, index, result.crs)


def _extent(result: ResultLayers, store: ImageryStore, index: int) -> Box:
    """Return the part of an input that has imagery, or all of it if none has."""
    if index not in store.levels:
        return Box(0, 0, *_frame(result, store, index).shape)
    edges = store.table[np.concatenate([*store.levels[index].values()]), 2:6]
    return Box(*edges[:, :2].min(axis=0).tolist(), *edges[:, 2:].max(axis=0).tolist())


def _reduced(store: ImageryStore, index: int, box: Box, step: int) -> Bytes:
    """Return `box` of an input from the store, reduced by `step`, and white where it has none."""
    canvas = np.full((*box.reduced(step).shape, 3), 255, np.uint8)
    if index not in store.levels:
        return canvas
    levels = store.levels[index]
    whole = [each for each in levels if each >= store.base_step(index)]
    for row in levels[max((each for each in whole if each <= step), default=whole[0])]:
        part = store.tile(row).box.clipped(box).reduced(step).within(box.reduced(step))
        if (decoded := store.read_tile(row)) and canvas[part].size:
            rgb, mask = decoded
            rgb = rgb if mask is None else rgb | ~mask[..., None]
            canvas[part] = cv2.resize(rgb, canvas[part].shape[1::-1], interpolation=cv2.INTER_AREA)
    return canvas


def _with_cracks(
    rgb: Bytes, result: ResultLayers, frame: Frame, box: Box, step: int, shown_px: int
) -> Image.Image:
    """Return a picture of `box`, reduced by `step`, with the layers on it and the right way up.

    Lines are drawn thick enough to show once its side is reduced to `shown_px`.
    """
    canvas = rgb.copy()
    weight_scale = max(np.sqrt(rgb[..., 0].size) / shown_px, 1)

    def draw(lines: np.ndarray, symbol: Symbol) -> None:
        xy, owner = shapely.get_coordinates(lines, return_index=True)
        pixels = (
            frame.to_pixels(reproject(xy, result.crs, frame.crs)) - (box.left, box.top)
        ) / step
        fixed_point = np.clip((pixels - 0.5) * 2**_FRACTION_BITS, -(2**28), 2**28).astype(np.int32)
        paths = np.split(fixed_point, np.flatnonzero(np.diff(owner)) + 1) if len(xy) else []
        colour = ImageColor.getrgb(symbol.colour)
        thickness = round(0.6 * symbol.weight * weight_scale)
        cv2.polylines(canvas, paths, False, colour, thickness, cv2.LINE_AA, _FRACTION_BITS)

    for kind, areas in result.areas.groupby("type"):
        draw(shapely.get_rings(shapely.get_parts(areas.geometry.array)), area_symbol(kind))
    classes = result.legend.classify(result.cracks)
    for index, symbol in enumerate(result.legend.symbols):
        draw(np.asarray(result.cracks.geometry.array)[classes == index], symbol)

    upright = frame.to_upright
    if upright[0, 0] == 0:
        canvas = canvas.swapaxes(0, 1)
    right, up = np.sign(upright.sum(axis=1)).astype(int)
    return Image.fromarray(canvas[::-up, ::right])
