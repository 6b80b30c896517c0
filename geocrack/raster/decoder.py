"""Any window of one file's stored values.

Tiles are read with halos that overlap, and some layouts make a window cost whole rows or the whole
file. So what was decoded is cut into chunks, and kept for the windows next door:

| layout | decoded together | kept |
|---|---|---|
| tiles | one chunk | in memory, if a later window may overlap it |
| a photo, or a small striped file | everything | in memory |
| strips | a full-width row of chunks | in a temporary file |
| a large JPEG, PNG or single strip | everything, a row of chunks at a time | in a temporary file |
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from geocrack.core.grid import Box
from geocrack.core.pixels import Flags
from geocrack.raster.bands import Values
from geocrack.raster.caches import CACHES, Pixels
from geocrack.raster.gdal import HarmlessJpegError, Page, open_dataset, reading
from geocrack.raster.header import Header
from geocrack.raster.jpeg import read_jpeg

WHOLE_BYTES = 150 << 20
"""Up to this size, a file that has no tiles is held whole."""

_CHUNK_ROW_BYTES = 16 << 20
_CHUNK_SHAPE = (64, 1024)
_TILED_CHUNK_PX = 512
_OVERLAP_PX = 640
"""Windows go right and then down, and overlap by up to this much.

Keeping the overlap makes `segment` decode each pixel about once, and not twice.
"""


class Decoder:
    """Reads one file from any number of threads. It pickles, and holds no file open itself."""

    def __init__(self, header: Header, *, alone: bool = True) -> None:
        """`alone` is False for a tile of a mosaic, which must share memory with the others."""
        self.header = header
        self._token = uuid.uuid4().hex
        self._is_strict = True
        rows, columns = header.box.shape
        row_bytes = columns * (len(header.bands.colour) * header.bands.dtype.itemsize + 1)
        self._is_whole = not header.is_tiled and alone and rows * row_bytes <= WHOLE_BYTES
        wanted = min(max(_CHUNK_ROW_BYTES // row_bytes, 1), _CHUNK_SHAPE[0]), _CHUNK_SHAPE[1]
        block_rows, block_columns = header.block_shape
        if self._is_whole:
            self.chunk_shape = rows, columns
        elif header.is_tiled:
            side = _TILED_CHUNK_PX
            self.chunk_shape = side + -side % block_rows, side + -side % block_columns
        else:
            self.chunk_shape = wanted[0] + -wanted[0] % block_rows, wanted[1]

    def read(self, box: Box) -> Pixels:
        """Return contiguous arrays that the caller may change."""
        try:
            return self._read(box)
        except HarmlessJpegError:
            self._is_strict = False
            return self._read(box)

    @contextmanager
    def dataset(self, page: Page = None) -> Iterator[DatasetReader]:
        """Lend a handle that no other thread is using, on the header's page or on another."""
        location, driver = self.header.location, self.header.driver
        page = page or self.header.page
        token = f"{self._token} {page}"
        with (
            reading(location, strict=self._is_strict),
            CACHES.handles.lend(token, lambda: open_dataset(location, driver, page)) as dataset,
        ):
            yield dataset

    def close(self) -> None:
        """Close its handles, and drop the pixels that were kept."""
        CACHES.forget(self._token)

    def _read(self, box: Box) -> Pixels:
        if self.header.is_tiled and max(box.shape) <= _TILED_CHUNK_PX:
            with self.dataset() as dataset:
                return self._decode(dataset, box)
        values = np.empty((*box.shape, len(self.header.bands.colour)), self.header.bands.dtype)
        hidden = None
        for chunk, pixels in self._tiled_chunks(box) if self.header.is_tiled else self._chunks(box):
            part = chunk.clipped(box)
            values[part.within(box)] = pixels.values[part.within(chunk)]
            if pixels.hidden is not None:
                hidden = np.zeros(box.shape, bool) if hidden is None else hidden
                hidden[part.within(box)] = pixels.hidden[part.within(chunk)]
        return Pixels(values, _unless_empty(hidden))

    def _tiled_chunks(self, box: Box) -> Iterator[tuple[Box, Pixels]]:
        with self.dataset() as dataset:
            for chunk in tiles_under(box, self.chunk_shape, self.header.box):
                pixels = CACHES.memory.get((self._token, chunk)) or self._decode(dataset, chunk)
                if box.bottom - chunk.bottom < _OVERLAP_PX or box.right - chunk.right < _OVERLAP_PX:
                    CACHES.memory.put((self._token, chunk), pixels)
                yield chunk, pixels

    def _chunks(self, box: Box) -> Iterator[tuple[Box, Pixels]]:
        """Rows that another thread is decoding come last, so that this one decodes others."""
        later = []
        for chunk in tiles_under(box, self.chunk_shape, self.header.box):
            if CACHES.lock((self._token, self._decoded_with(chunk))).locked():
                later.append(chunk)
            else:
                yield chunk, self._chunk(chunk)
        yield from ((chunk, self._chunk(chunk)) for chunk in later)

    def _decoded_with(self, chunk: Box) -> Box:
        whole = self.header.box
        return whole if self.header.is_stream else chunk._replace(left=0, right=whole.right)

    def _chunk(self, chunk: Box) -> Pixels:
        cache = CACHES.memory if self._is_whole else CACHES.spool
        if pixels := cache.get((self._token, chunk)):
            return pixels
        rows = self._decoded_with(chunk)
        with CACHES.lock((self._token, rows)):
            if pixels := cache.get((self._token, chunk)):  # another thread has just decoded it
                return pixels
            with self.dataset() as dataset:
                for part, decoded in self._decode_chunks(dataset, rows):
                    cache.put((self._token, part), decoded)
                    pixels = decoded if part == chunk else pixels
        assert pixels is not None
        return pixels

    def _decode_chunks(self, dataset: DatasetReader, rows: Box) -> Iterator[tuple[Box, Pixels]]:
        for strip in tiles_under(rows, (self.chunk_shape[0], rows.right), rows):
            decoded = self._decode(dataset, strip)
            for chunk in tiles_under(strip, self.chunk_shape, strip):
                yield chunk, decoded if chunk == strip else decoded.copy(chunk.within(strip))

    def _decode(self, dataset: DatasetReader, box: Box) -> Pixels:
        """The colours, and all that alpha, mask, palette, VRT gaps and impossible values hide."""
        bands, window = self.header.bands, window_of(box)
        values, alpha = self._stored(dataset, box)
        shown = [] if alpha is None else [alpha > 0]
        if bands.has_mask:
            shown.append(dataset.read_masks(bands.colour[0], window=window) > 0)
        if (palette := bands.palette_rgba) is not None and not palette[:, 3].all():
            shown.append(palette[:, 3].take(values[..., 0], mode="clip") > 0)
        if self.header.extents:
            shown.append(np.zeros(box.shape, bool))
            for extent in self.header.extents:
                shown[-1][extent.clipped(box).within(box)] = True
        if (impossible := self._impossible(values)) is not None:
            values[impossible] = 0
            shown.append(~impossible)
        return Pixels(values, _unless_empty(~np.logical_and.reduce(shown) if shown else None))

    def _stored(self, dataset: DatasetReader, box: Box) -> tuple[Values, Values | None]:
        """The colours, and any alpha."""
        bands, window = self.header.bands, window_of(box)
        blocks = tiles_under(box, self.header.block_shape, self.header.box)
        if (pixels := read_jpeg(dataset, self.header, box, blocks)) is not None:
            if dataset.count == 3:
                return pixels, None
            alpha = cv2.extractChannel(pixels, 3) if bands.alpha else None
            return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), alpha
        if bands.alpha and dataset.dtypes[bands.alpha - 1] == bands.dtype:
            # One call, as a second would decode a stream again.
            planes = dataset.read([*bands.colour, bands.alpha], window=window)
            return _interleaved(planes[:-1]), planes[-1]
        values = np.empty((*box.shape, len(bands.colour)), bands.dtype)
        dataset.read(bands.colour, window=window, out=values.transpose(2, 0, 1))
        return values, dataset.read(bands.alpha, window=window) if bands.alpha else None

    def _impossible(self, values: Values) -> Flags | None:
        """Values that no light could give: NaN, infinity, and nodata such as -9999."""
        nodata = self.header.bands.nodata
        found = ~np.isfinite(values) if values.dtype.kind == "f" else None
        if nodata and not 0 <= nodata[0] <= 65535:
            found = (values == nodata[0]) if found is None else found | (values == nodata[0])
        return np.asarray(found.any(axis=2)) if found is not None and found.any() else None


def tiles_under(box: Box, shape: tuple[int, int], whole: Box) -> Iterator[Box]:
    """The tiles that `box` touches, of a grid that starts at (0, 0), clipped to `whole`."""
    rows, columns = shape
    lefts = range(box.left - box.left % columns, box.right, columns)
    spans = [(max(left, whole.left), min(left + columns, whole.right)) for left in lefts]
    for first in range(box.top - box.top % rows, box.bottom, rows):
        top, bottom = max(first, whole.top), min(first + rows, whole.bottom)
        for left, right in spans:
            yield Box(top, left, bottom, right)


def window_of(box: Box) -> Window:
    """Return a box as rasterio takes it."""
    return Window(box.left, box.top, *box.shape[::-1])


def _unless_empty(flags: Flags | None) -> Flags | None:
    return flags if flags is not None and flags.any() else None


def _interleaved(planes: Values) -> Values:
    if planes.dtype in (np.uint8, np.uint16, np.float32) and len(planes) > 1:
        return cv2.merge(list(planes))  # several times faster than numpy
    return np.ascontiguousarray(planes.transpose(1, 2, 0))
