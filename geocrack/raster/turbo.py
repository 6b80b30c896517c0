"""JPEG data through libjpeg-turbo, which is three times as fast as the libjpeg in rasterio's GDAL.

Only plain, sound data is decoded here. GDAL reads all else, and says what is wrong with it.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import simplejpeg
from rasterio.io import DatasetReader

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes
from geocrack.raster.access import block_extent
from geocrack.raster.header import Header

_MOST_SCANS = 100
"""GDAL's limit. A small file with thousands would take minutes."""
_RARE_RESTARTS = b"\xff\xdd\x00\x04\xff\xff"
"""Declares a restart every 65,535 units of 8x8 pixels or more, so a smaller picture needs none.

With restarts, libjpeg-turbo leaves its quickest loop, which passes over bad Huffman codes.
"""


def read_jpeg(
    dataset: DatasetReader, header: Header, box: Box, blocks: Iterable[Box], rgb: Bytes
) -> bool:
    """Fill `rgb` with the pixels of `box`, which lies on the file's `blocks`, or return False."""
    structure, path = dataset.tags(ns="IMAGE_STRUCTURE"), header.location
    is_plain = dataset.dtypes == ("uint8",) * 3 and header.bands.colour == (1, 2, 3)
    if not (is_plain and isinstance(path, Path) and structure.get("SOURCE_COLOR_SPACE") == "YCbCr"):
        return False
    try:
        if header.driver == "JPEG" and box == header.box:
            with path.open("rb") as file:
                return _decode(file.read(_most_bytes(box.shape)), rgb).shape == rgb.shape
        is_tiff = header.driver == "GTiff" and structure.get("COMPRESSION") == "YCbCr JPEG"
        if is_tiff and not header.is_stream:
            _read_blocks(dataset, path, box, blocks, rgb)
            return True
    except ValueError:
        pass
    return False


def _read_blocks(
    dataset: DatasetReader, path: Path, box: Box, blocks: Iterable[Box], rgb: Bytes
) -> None:
    # The shared tables and each block are whole JPEG streams, so one end and one start must go.
    tables = bytes.fromhex(dataset.get_tag_item("JPEGTABLES", "TIFF", 1) or "ffd8ffd9")[:-2]
    shape = dataset.block_shapes[0]
    buffer = np.empty((*shape, 3), np.uint8)
    held = None
    with path.open("rb") as file:
        for block in blocks:
            offset, size = block_extent(dataset, block.top // shape[0], block.left // shape[1], 1)
            file.seek(offset)
            if (stored := file.read(min(size, _most_bytes(shape)))) != held:  # a collar repeats
                decoded, held = _decode(tables + stored[2:], buffer), stored
            if decoded.shape[1] != shape[1] or len(decoded) < block.shape[0]:
                raise ValueError("the block has another size")
            part = block.clipped(box)
            rgb[part.within(box)] = decoded[part.within(block)]


def _most_bytes(shape: tuple[int, int]) -> int:
    """More than sound data takes, with its metadata."""
    return 4 * shape[0] * shape[1] + (1 << 20)


def _decode(data: bytes, buffer: Bytes) -> Bytes:
    """Raises ValueError at any complaint of libjpeg's, or if the picture does not fit."""
    if data.count(b"\xff\xda") > _MOST_SCANS:
        raise ValueError("too many scans")
    if (buffer.shape[0] + 7) // 8 * ((buffer.shape[1] + 7) // 8) < 0xFFFF:
        data = data[:2] + _RARE_RESTARTS + data[2:]
    return simplejpeg.decode_jpeg(data, buffer=buffer, strict=True)
