"""Finding a TIFF's empty tiles without decoding them, as most of a road's orthomosaic is empty.

Empty tiles are all stored as the same few bytes, so one of each kind is decoded and tested.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from rasterio.enums import Interleaving

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Flags
from geocrack.raster.collar import THICK_PX
from geocrack.raster.decoder import Decoder, tiles_under
from geocrack.raster.gdal import block_extent

_SMALL_SHARE = 0.03
"""An empty tile compresses to less than this share of its size, and most imagery does not."""
_MOST_SINGLES = 256
"""After so many tiles have been decoded, only those whose bytes repeat are."""
_GROUP_TILES = 16
"""The side of the squares of tiles that are looked at together."""
_MASK_PAGE = 2
"""Where GDAL puts a mask, unless overviews were added before it."""

Test = Callable[[Box], bool]
Content = tuple[tuple[int, int], bytes]
"""A tile's shape, and its stored bytes or their digest."""


class EmptyTiles:
    """The empty tiles of one file. It remembers its answers, so always give it the same test."""

    def __init__(self, decoder: Decoder, *, by_mask: bool = False) -> None:
        """`by_mask` goes by the bytes of the mask's tiles, and not by those of the colours."""
        self._decoder, self._page = decoder, _MASK_PAGE if by_mask else None
        self._groups: dict[Box, Flags] = {}
        self._verdicts: dict[Content, bool] = {}

    def __getstate__(self) -> dict[str, object]:
        """Leave out the answers, since it is sent with each task and a worker needs few."""
        return vars(self) | {"_groups": {}}

    @cached_property
    def can_tell(self) -> bool:
        """Whether the stored bytes of the file's tiles can be reached."""
        header = self._decoder.header
        is_local_tiff = header.driver == "GTiff" and isinstance(header.location, Path)
        if not (is_local_tiff and header.is_tiled and min(header.block_shape) >= THICK_PX):
            return False
        if self._page != _MASK_PAGE:
            return True
        if not header.page and not any(file.suffix.lower() == ".msk" for file in header.companions):
            with suppress(GeocrackError), self._decoder.dataset(_MASK_PAGE) as page:
                bits = page.tags(1, "IMAGE_STRUCTURE").get("NBITS")
                layout = page.shape, page.block_shapes, bits
                return layout == (header.box.shape, [header.block_shape], "1")
        return False

    def cover(self, box: Box, test: Test | None) -> bool:
        """Whether `box` lies on tiles that are all stored in a few bytes, and pass any `test`."""
        if not self.can_tell:
            return False
        whole, (rows, columns) = self._decoder.header.box, self._decoder.header.block_shape
        for group in tiles_under(box, (_GROUP_TILES * rows, _GROUP_TILES * columns), whole):
            if group not in self._groups:
                self._groups[group] = self._judge(group, test)
            part = box.clipped(group).shifted(-group.top, -group.left)
            down = slice(part.top // rows, -(-part.bottom // rows))
            across = slice(part.left // columns, -(-part.right // columns))
            if not self._groups[group][down, across].all():
                return False
        return True

    def _judge(self, group: Box, test: Test | None) -> Flags:
        """Whether each tile of a group is empty."""
        rows, columns = self._decoder.header.block_shape
        flags = np.zeros((_GROUP_TILES, _GROUP_TILES), bool)
        for (shape, stored), places in self._small_tiles(group).items():
            key = shape, hashlib.sha256(stored).digest()
            is_worth_decoding = len(places) > 1 or len(self._verdicts) < _MOST_SINGLES
            if test and key not in self._verdicts and is_worth_decoding:
                row, column = places[0]
                self._verdicts[key] = test(Box(0, 0, *shape).shifted(row * rows, column * columns))
            if self._verdicts.get(key, test is None):
                flags[tuple(np.transpose(places) % _GROUP_TILES)] = True
        return flags

    def _small_tiles(self, group: Box) -> dict[Content, list[tuple[int, int]]]:
        """The rows and columns of a group's small tiles, by their content."""
        header, alike = self._decoder.header, defaultdict(list)
        rows, columns = header.block_shape
        with self._decoder.dataset(self._page) as dataset, Path(header.location).open("rb") as file:
            bands = dataset.indexes if dataset.interleaving == Interleaving.band else [1]
            pixel_bytes = dataset.count * np.dtype(dataset.dtypes[0]).itemsize
            room = _SMALL_SHARE * pixel_bytes * rows * columns
            for tile in tiles_under(group, header.block_shape, group):
                row, column = tile.top // rows, tile.left // columns
                stored = b""
                for band in bands:
                    offset, size = block_extent(dataset, row, column, band)
                    if len(stored) + size > room:
                        break
                    file.seek(offset)
                    stored += size.to_bytes(4) + file.read(size)
                else:
                    alike[tile.shape, stored].append((row, column))
        return alike
