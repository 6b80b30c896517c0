"""The best pixels that can still be had for a result: its input's, or else its store's."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import shapely

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Flags, Floats, ImageWindow, Ints
from geocrack.raster import Image, open_image, read_header
from geocrack.raster.bands import parse_bands
from geocrack.results.files import Summary
from geocrack.results.imagery.store import ImageryStore
from geocrack.results.input_folders import possible_inputs

_TILES_COMPARED = 3
_MOST_DIFFERENCE = 2.5
"""In mean grey levels, after a blur. JPEG alone makes under 1, and another flight over 5."""


class SourcePixels(ExitStack):
    """Reads one of a result's inputs in its own pixel grid. Close it after use."""

    def __init__(self, folder: Path, summary: Summary, store: ImageryStore, index: int) -> None:
        super().__init__()
        self._folder = folder
        self._summary = summary
        self._store = store
        self._index = index
        self._levels = store.levels.get(index, {})
        self._source = summary["sources"][index]
        self.box = Box(0, 0, self._source["height_px"], self._source["width_px"])

    @property
    def has_input(self) -> bool:
        """Whether the input is still there, so that every pixel can be had at its full size."""
        return self._input is not None

    def read(self, box: Box) -> ImageWindow:
        """Return exactly the pixels of `box`. Those beyond the input are not valid."""
        rgb = np.zeros((*box.shape, 3), np.uint8)
        valid = np.zeros(box.shape, bool)
        inside = box.clipped(self.box)
        for layer in self._layers(inside) if inside.area_px else ():
            index = layer.box.within(box)
            is_valid = np.ones(layer.box.shape, bool) if layer.valid is None else layer.valid
            np.copyto(rgb[index], layer.rgb, where=is_valid[..., None])
            valid[index] |= is_valid
        return ImageWindow(box=box, rgb=rgb, valid=valid)

    def read_shown(self, box: Box) -> ImageWindow:
        """Return `box` as a picture may show it: only what the store has, so none beyond an AOI."""
        window = self.read(box)
        step = self._store.base_step(self._index)
        stored = self._enlarged(box.snapped(step), step).part(box)
        assert window.valid is not None and stored.valid is not None
        return replace(window, valid=window.valid & stored.valid)

    def step_at(self, xy: Floats) -> Ints:
        """Return by how much the pixels that `read` gives were enlarged, at (n, 2) points."""
        if not len(xy) or self._input or not self._levels:
            return np.ones(len(xy), int)
        return np.where(self.is_stored_at(xy, step=1), 1, self._store.base_step(self._index))

    def is_stored_at(self, xy: Floats, step: int | None = None) -> Flags:
        """Return whether a level of the store, by default the base, has a tile at each point."""
        if step is None:
            step = self._store.base_step(self._index) if self._levels else 1
        top, left, bottom, right = self._store.table[self._levels.get(step, []), 2:6].T
        tiles = shapely.STRtree(shapely.box(left, top, right, bottom))
        return np.isin(np.arange(len(xy)), tiles.query(shapely.points(xy))[0])

    def _layers(self, box: Box) -> Iterator[ImageWindow]:
        """Yield the pixels of `box` from coarse to fine."""
        if self._input:
            yield self._input.read(box)
        if self._input or not self._levels:
            return
        if (step := self._store.base_step(self._index)) > 1:
            yield self._enlarged(box.snapped(step), step).part(box)
        yield self._store.read_window(self._index, box)

    def _enlarged(self, box: Box, step: int) -> ImageWindow:
        reduced = self._store.read_window(self._index, box, step)
        rgb = cv2.resize(reduced.rgb, box.shape[::-1], interpolation=cv2.INTER_CUBIC)
        assert reduced.valid is not None
        return ImageWindow(box=box, rgb=rgb, valid=reduced.valid.repeat(step, 0).repeat(step, 1))

    @cached_property
    def _input(self) -> Image | None:
        """The input, if it is still there and is the same image. A URL is never fetched."""
        settings = self._summary.get("settings", {})
        bands = parse_bands(settings["bands"]) if settings.get("bands") else None
        for files in possible_inputs(self._source.get("paths", []), self._folder):
            try:
                headers = [read_header(file, bands) for file in files]
                image = self.enter_context(open_image(headers, linear=bool(settings.get("linear"))))
                if image.box == self.box and self._is_same(image):
                    return image
            except GeocrackError:
                continue
        return None

    def _is_same(self, image: Image) -> bool:
        """Return whether `image` is what was segmented, and not a later flight or a traced mask."""
        if not self._levels:
            is_in_place = list(image.frame.transform[:6]) == self._source["transform"]
            return is_in_place and self._summary.get("model") is not None
        step, rows = next(iter(self._levels.items()))
        for row in rows[:: len(rows) // _TILES_COMPARED + 1]:
            tile = self._store.tile(row).box
            box = Box(tile.top, tile.left, tile.top + 256, tile.left + 256).clipped(tile)
            stored = self._store.read_window(self._index, box, step)
            rgb = cv2.resize(
                image.read(box).rgb, stored.box.shape[::-1], interpolation=cv2.INTER_AREA
            )
            difference = (rgb.astype(np.float32) - stored.rgb).mean(axis=2) * stored.valid
            if np.abs(cv2.blur(difference, (5, 5))).mean() > _MOST_DIFFERENCE:
                return False
        return True
