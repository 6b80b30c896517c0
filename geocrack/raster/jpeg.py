"""JPEG data through libjpeg-turbo, which is three times as fast as the libjpeg in rasterio's GDAL.

Only plain, sound data is decoded here. GDAL reads all else, and says what is wrong with it.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import simplejpeg
from rasterio.io import DatasetReader

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes
from geocrack.raster.gdal import block_extent
from geocrack.raster.header import Header

_MOST_SCANS = 100
"""GDAL's limit. A small file with thousands would take minutes."""
_START_OF_SCAN = re.compile(b"\xff\xda")
_RARE_RESTARTS = b"\xff\xdd\x00\x04\xff\xff"
"""Declares a restart every 65,535 units of 8x8 pixels or more, so a smaller image needs none.

With restarts, libjpeg-turbo leaves its quickest loop, which passes over bad Huffman codes.
"""
_SPACES = {("YCbCr JPEG", 3): "YCbCr", ("JPEG", 3): "RGB", ("JPEG", 4): "CMYK"}
"""By a TIFF's compression and bands. libjpeg calls any four bands CMYK, and leaves them be."""


def read_jpeg(
    dataset: DatasetReader, header: Header, box: Box, blocks: Iterable[Box]
) -> Bytes | None:
    """Return the bands of `box`, which lies on the file's `blocks`, or None to leave it to GDAL."""
    space = _space(dataset, header)
    with suppress(ValueError):
        if space and header.driver == "GTiff":
            return _read_blocks(dataset, header, box, list(blocks), space)
        if space and box == header.box:
            rgb = np.empty((*box.shape, 3), np.uint8)
            with Path(header.location).open("rb") as file:
                if _decode(file.read(_most_bytes(box.shape)), rgb, space).shape == rgb.shape:
                    return rgb
    return None


def _space(dataset: DatasetReader, header: Header) -> str | None:
    """The colour space of a file that can be decoded here."""
    is_rgb = set(dataset.dtypes) == {"uint8"} and header.bands.colour == (1, 2, 3)
    tag = partial(dataset.get_tag_item, dm="IMAGE_STRUCTURE")
    source = tag("SOURCE_COLOR_SPACE")  # GDAL shows true CMYK as RGBA
    if is_rgb and isinstance(header.location, Path) and source in (None, "YCbCr"):
        if header.driver == "JPEG":
            return source
        if header.driver == "GTiff" and tag("INTERLEAVE") == "PIXEL" and not header.is_stream:
            return _SPACES.get((tag("COMPRESSION"), dataset.count))
    return None


def _tables(dataset: DatasetReader) -> bytes:
    """The JPEG tables that a TIFF's blocks share, without their end marker."""
    return bytes.fromhex(dataset.get_tag_item("JPEGTABLES", "TIFF", 1) or "ffd8ffd9")[:-2]


def _stored(dataset: DatasetReader, header: Header, blocks: list[Box]) -> Iterator[bytes]:
    rows, columns = header.block_shape
    with Path(header.location).open("rb") as file:
        for block in blocks:
            offset, size = block_extent(dataset, block.top // rows, block.left // columns, 1)
            file.seek(offset)
            yield file.read(min(size, _most_bytes(header.block_shape)))


def _read_blocks(
    dataset: DatasetReader, header: Header, box: Box, blocks: list[Box], space: str
) -> Bytes:
    pixels = np.empty((*box.shape, dataset.count), np.uint8)
    buffer = np.empty((*header.block_shape, dataset.count), np.uint8)
    tables, previous = _tables(dataset), None
    for block, stored in zip(blocks, _stored(dataset, header, blocks), strict=True):
        if stored != previous:  # a collar repeats
            decoded, previous = _decode(tables + stored[2:], buffer, space), stored
        if decoded.shape[1] != buffer.shape[1] or len(decoded) < block.shape[0]:
            raise ValueError("the block has another size")
        part = block.clipped(box)
        pixels[part.within(box)] = decoded[part.within(block)]
    return pixels


def _most_bytes(shape: tuple[int, int]) -> int:
    """More than sound data takes, with its metadata."""
    return 4 * shape[0] * shape[1] + (1 << 20)


def _decode(data: bytes, buffer: Bytes, space: str) -> Bytes:
    """Raises ValueError at any complaint of libjpeg's, or if the image does not fit."""
    if len(_START_OF_SCAN.findall(data)) > _MOST_SCANS:
        raise ValueError("too many scans")
    if simplejpeg.decode_jpeg_header(data)[2] != space:
        raise ValueError("libjpeg would guess another colour space than the file names")
    if (buffer.shape[0] + 7) // 8 * ((buffer.shape[1] + 7) // 8) < 0xFFFF:
        data = data[:2] + _RARE_RESTARTS + data[2:]
    wanted = "RGB" if space == "YCbCr" else space
    return simplejpeg.decode_jpeg(data, wanted, buffer=buffer, strict=True)
