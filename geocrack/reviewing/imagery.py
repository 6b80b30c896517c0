"""The imagery that a review shows: the result's own, made sharp everywhere from its input.

A large result stores full-size pixels only around the cracks that were found, which is just where
missed cracks are not.
"""

import io
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from geocrack.results.files import Summary
from geocrack.results.imagery.pixels import SourcePixels
from geocrack.results.imagery.store import ImageryStore, ImageryTile, tile_table

_TILE_PX = 512
_JPEG_QUALITY = 92


class ReviewImagery(ExitStack):
    """The tiles of a review's map. `store` lists them. Close it after use."""

    def __init__(self, folder: Path, summary: Summary, store: ImageryStore) -> None:
        super().__init__()
        self._stored = store
        self._pixels: dict[int, SourcePixels] = {}
        self._sharp: dict[str, ImageryTile] = {}
        self.is_sharp = bool(store.levels) and not store.is_missing
        """Whether every surveyed pixel can be shown at its full size."""
        for index, levels in store.levels.items():
            if (step := store.base_step(index)) == 1:
                continue
            pixels = self.enter_context(SourcePixels(folder, summary, store, index))
            if not pixels.has_input:
                self.is_sharp = False
                continue
            self._pixels[index] = pixels
            for coarse in map(store.tile, levels[step]):
                for box in coarse.box.split(_TILE_PX):
                    tile = ImageryTile(index, 1, box, coarse.is_masked)
                    self._sharp |= dict.fromkeys(tile.names, tile)
        is_replaced = np.isin(store.table[:, 0], list(self._pixels)) & (store.table[:, 1] == 1)
        self._names = set(store.names(np.flatnonzero(~is_replaced)))
        self.store = replace(store, table=tile_table([*self._names, *self._sharp]))

    def read_file(self, name: str) -> bytes | None:
        """Return a file of `store`, or None if it has none of that name."""
        if name not in self._sharp:
            return self._stored.read_file(name) if name in self._names else None
        tile = self._sharp[name]
        window = self._pixels[tile.source].read_shown(tile.box)
        content = io.BytesIO()
        if name.endswith(".png"):
            assert window.valid is not None
            Image.fromarray(window.valid).save(content, "PNG", transparency=0, compress_level=1)
        else:
            Image.fromarray(window.rgb).save(content, "JPEG", quality=_JPEG_QUALITY)
        return content.getvalue()
