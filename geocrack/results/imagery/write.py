"""The map's imagery: JPEG tiles in each picture's own pixel grid, never reprojected.

Every block gives one reduced tile, and full-size tiles around its cracks. JPEG has no
transparency, so a tile with invalid ground has a one-bit PNG beside it.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from geocrack.core.cells import boxes_over, per_cell, spread
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, ImageWindow
from geocrack.geo import Frame
from geocrack.results.manifest import files_in

FOLDER = "map_tiles"
_DETAIL_PX = 256
_MARGIN_CELLS = 3
_EDGE_CELLS = 4
_PYRAMID_PX = 512
_PYRAMID_FACTOR = 4
_QUALITY = 80
_MOST_READY_BYTES = 24_000
"""About what a tile of coarse asphalt takes at that quality."""
_GLANCE_PX = 2_500_000
"""As many pixels as a screen shows at once."""


@dataclass(frozen=True, slots=True)
class Backdrop:
    """One picture under the map."""

    index: int
    name: str
    box: Box
    frame: Frame

    @property
    def base_step(self) -> int:
        """How many times smaller the imagery is away from cracks."""
        area_px = self.box.area_px
        return 1 if area_px <= _GLANCE_PX else 2 if area_px <= 10 * _GLANCE_PX else 4


def ImagerySource(*, index: int, frame: Frame, region: object = None) -> Backdrop:
    return Backdrop(index, "", Box(0, 0, *frame.shape), frame)


class Tile(NamedTuple):
    """A part of a picture, with one pixel for every `step` by `step`."""

    step: int
    box: Box
    masked: bool

    def names(self, view: Backdrop) -> list[str]:
        """Its JPEG and, if it has one, its mask. imagery.js builds the same names."""
        stem = f"{FOLDER}/{view.index}/{self.step}_" + "_".join(map(str, self.box))
        return [f"{stem}.jpg", f"{stem}.png"] if self.masked else [f"{stem}.jpg"]


def tile_imagery(
    view: Backdrop,
    core: Box,
    patch: ImageWindow,
    detail: Flags,
    jpegs_of: Callable[[list[Box]], dict[Box, bytes]] = lambda _: {},
) -> dict[str, bytes]:
    """The map's files for one block, by name. `detail` marks the cells of `core` with cracks.

    `jpegs_of` gives the tiles that the input holds ready, which need not be compressed again.
    """
    shown, step = patch.part(core), view.base_step
    shrunk = _shrink(shown.rgb, shown.valid, step)
    files = _encode(view, step, core, *shrunk)
    if view.box.area_px > _GLANCE_PX * step**2:  # or `build_pyramid` would decode it all again
        files |= _encode(view, step * _PYRAMID_FACTOR, core, *_shrink(*shrunk, _PYRAMID_FACTOR))
    if step > 1 and detail.any():
        near = per_cell(spread(detail, _MARGIN_CELLS), np.maximum, _DETAIL_PX // CELL_PX)
        boxes = list(compress(core.split(_DETAIL_PX), near.flat))
        ready = {box: x for box, x in jpegs_of(boxes).items() if len(x) <= _MOST_READY_BYTES}
        for box in boxes:
            part = patch.part(box)
            if box in ready and (part.valid is None or part.valid.all()):
                files[Tile(1, box, masked=False).names(view)[0]] = ready[box]
            else:
                files |= _encode(view, 1, box, part.rgb, part.valid)
    return files


def build_pyramid(folder: Path, view: Backdrop) -> list[list[Tile]]:
    """Add the coarser levels that the tiles in `folder` lack. Return all, finest first."""
    names = set(files_in(folder / FOLDER / str(view.index)))
    levels = defaultdict(list)
    for stem in sorted(name.removesuffix(".jpg") for name in names if name.endswith(".jpg")):
        step, *edges = map(int, stem.split("_"))
        levels[step].append(Tile(step, Box(*edges), f"{stem}.png" in names))
    step = view.base_step
    while len(tiles := levels[step]) > 64 or (
        sum(tile.box.area_px for tile in tiles) > _GLANCE_PX * step**2
    ):
        step *= _PYRAMID_FACTOR
        levels[step] = levels[step] or _coarser(folder, view, tiles, step)
    return [levels[step] for step in sorted(levels) if levels[step]]


def _coarser(folder: Path, view: Backdrop, tiles: list[Tile], step: int) -> list[Tile]:
    """Write the level above `tiles`, holding one new tile in memory at a time."""
    side_px = _PYRAMID_PX * step
    children = defaultdict(list)
    for tile in tiles:
        for box in tile.box.snapped(side_px).split(side_px):
            children[box.clipped(view.box)].append(tile)

    level = []
    for box, parts in children.items():
        canvas = box.reduced(step)
        rgb, valid = np.zeros((*canvas.shape, 3), np.uint8), np.zeros(canvas.shape, bool)
        for tile in parts:
            part_rgb, part_valid = _shrink(*_decode(folder, view, tile), _PYRAMID_FACTOR)
            part = tile.box.reduced(step)
            shared = part.clipped(canvas)
            rgb[shared.within(canvas)] = part_rgb[shared.within(part)]
            valid[shared.within(canvas)] = (
                True if part_valid is None else part_valid[shared.within(part)]
            )
        files = _encode(view, step, box, rgb, valid)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        if files:
            level.append(Tile(step, box, masked=len(files) > 1))
    return level


def _shrink(rgb: Bytes, valid: Flags | None, step: int) -> tuple[Bytes, Flags | None]:
    """Average over valid ground only, so that a collar does not bleed into the picture."""
    if step == 1:
        return rgb, valid
    if valid is None or valid.all():
        return _average(rgb, step), None
    weight = valid.view(np.uint8) * np.uint8(255)
    mean, share = _average(rgb, step), _average(weight, step)
    is_mixed = per_cell((share > 0) & (share < 255), np.maximum)
    for part in boxes_over(is_mixed, whole := Box(0, 0, *share.shape), _EDGE_CELLS):
        small, large = part.within(whole), Box(*(edge * step for edge in part)).within(whole)
        total = _average(cv2.copyTo(rgb[large], weight[large]), step)
        mean[small] = cv2.divide(total, cv2.merge([share[small]] * 3), scale=255)
    return mean, share > 0


def _average(image: np.ndarray, step: int) -> Bytes:
    rows, columns = image.shape[:2]
    if rows % step or columns % step:
        image = cv2.copyMakeBorder(image, 0, -rows % step, 0, -columns % step, cv2.BORDER_REPLICATE)
    for _ in range(step.bit_length() - 1):  # OpenCV halves far faster than it quarters
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image


def _encode(
    view: Backdrop, step: int, box: Box, rgb: Bytes, valid: Flags | None
) -> dict[str, bytes]:
    if valid is not None and not valid.any():
        return {}
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    mask = []
    if valid is not None and not valid.all():
        # Hidden pixels take the mean colour, so that JPEG does not ring at the edge.
        shown = valid.astype(np.uint8)
        plain = cv2.repeat(np.array([[cv2.mean(bgr, shown)[:3]]], np.uint8), *valid.shape)
        bgr = cv2.copyTo(bgr, shown, plain)
        mask = [_as_png(valid)]
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
    return dict(zip(Tile(step, box, bool(mask)).names(view), [jpeg, *mask], strict=True))


def _as_png(valid: Flags) -> bytes:
    """One bit a pixel, and transparent where it is 0. Pillow takes fifteen times as long."""
    rows = np.insert(np.packbits(valid, axis=1), 0, 0, axis=1)  # each begins with its filter
    header = struct.pack(">IIB4x", *valid.shape[::-1], 1)
    chunks = b"IHDR" + header, b"tRNS\0\0", b"IDAT" + zlib.compress(rows.tobytes(), 1), b"IEND"
    framed = ((len(x) - 4).to_bytes(4) + x + zlib.crc32(x).to_bytes(4) for x in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _decode(folder: Path, view: Backdrop, tile: Tile) -> tuple[Bytes, Flags | None]:
    jpeg, *mask = (np.fromfile(folder / name, np.uint8) for name in tile.names(view))
    valid = cv2.imdecode(mask[0], cv2.IMREAD_GRAYSCALE) > 0 if mask else None
    return simplejpeg.decode_jpeg(jpeg), valid
