"""Writing mask.tif, the crack mask on an input's own grid, a tile at a time."""

import threading
import warnings
import zlib
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes
from geocrack.geo.frame import UNPLACED, Frame
from geocrack.results.disk import write_error
from geocrack.results.files import reporting_gdal_errors

_TILE_PX = 256
_SPARSE_PX = 1 << 30
"""Only a mask larger than this leaves out its empty tiles.

OpenCV and Pillow cannot read a TIFF with tiles left out, but nor do they read one of this size.
"""
_TILES_READ_PER_OPENING = 512
"""Closing the file empties GDAL's cache, which would otherwise fill with the mask."""


class MaskWriter:
    """A context manager that writes `box` of a mask as a tiled GeoTIFF.

    Parts may come in any order and from any thread, each once. What is never written reads as 0.
    """

    def __init__(self, path: Path, box: Box, frame: Frame) -> None:
        self._path = path
        self._box = box
        self._lock = threading.Lock()
        self._checksums: dict[Box, int] = {}
        a, b, _, d, e, _ = frame.transform[:6]
        corner_x, corner_y = frame.to_map([box.left, box.top])[0]
        transform = Affine(a, b, corner_x, d, e, corner_y)
        # Like the photo itself, the mask of an unplaced photo has no georeference.
        is_placed = frame.crs is not None or transform != UNPLACED
        self._georeference = {"crs": frame.crs, "transform": transform} if is_placed else {}

    def __enter__(self) -> Self:
        self._dataset = self._open(
            "w",
            driver="GTiff",
            height=self._box.shape[0],
            width=self._box.shape[1],
            count=1,
            dtype="uint8",
            tiled=True,
            blockxsize=_TILE_PX,
            blockysize=_TILE_PX,
            compress="deflate",
            zlevel=1,
            sparse_ok=self._box.area_px > _SPARSE_PX,
            bigtiff="if_safer",
            **self._georeference,
        )
        return self

    def write(self, core: Box, mask: Bytes) -> None:
        """Write the part `core` of the mask, given its pixels."""
        for tile in core.split(_TILE_PX):
            part = mask[tile.within(core)]
            if part.any():
                part = np.ascontiguousarray(part, np.uint8)
                with self._lock, reporting_gdal_errors(self._path):
                    self._dataset.write(part, 1, window=self._window(tile))
                    self._checksums[tile] = zlib.crc32(part.data)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with reporting_gdal_errors(self._path):
            self._dataset.close()
            if error_type is None:
                self._read_back()

    def _read_back(self) -> None:
        """GDAL is silent if the disk fills as it closes, and lost tiles would read as no crack."""
        tiles = list(self._checksums)
        for start in range(0, len(tiles) + 1, _TILES_READ_PER_OPENING):
            with self._open("r") as dataset:
                for tile in tiles[start : start + _TILES_READ_PER_OPENING]:
                    part = dataset.read(1, window=self._window(tile))
                    if zlib.crc32(part) != self._checksums[tile]:
                        raise write_error(self._path, "tiles are missing")

    def _open(self, mode: str, **profile: Any) -> Any:
        with reporting_gdal_errors(self._path), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            return rasterio.open(self._path, mode, **profile)

    def _window(self, tile: Box) -> Window:
        return Window.from_slices(*tile.within(self._box))
