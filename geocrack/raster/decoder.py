"""Any part of one file's stored values, with each pixel decoded about once.

A file is cut into cells that follow its layout, and cells are kept for the blocks next door:

| layout | decoded together | kept |
|---|---|---|
| tiles | the missing cells of a row | in memory, if the next read may want it |
| a photo, or a small striped file | everything | in memory |
| strips | a full-width row of cells | in a temporary file |
| a large JPEG, PNG or single strip | everything, a row of cells at a time | in a temporary file |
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

_ROW_BYTES = 16 << 20


class Decoder:
    def __init__(self, header: Header, *, alone: bool = True) -> None:
        """`alone` is False for a tile of a mosaic, which must share memory with the others."""
        self.header = header
        self._token = uuid.uuid4().hex
        self._is_strict = True
        rows, columns = header.box.shape
        block_rows, block_columns = header.block_shape
        bands = header.bands
        self._pixel_bytes = len(bands.colour) * bands.dtype.itemsize + 1
        row_bytes = columns * self._pixel_bytes
        self.is_tiled = header.is_tiled
        self._is_whole = not self.is_tiled and alone and rows * row_bytes <= WHOLE_BYTES
        if self.is_tiled:
            self.cell_shape = (_whole_blocks(256, block_rows), _whole_blocks(256, block_columns))
        elif self._is_whole:
            self.cell_shape = (rows, columns)
        else:
            cell_rows = min(max(_ROW_BYTES // row_bytes, 1), 64)
            self.cell_shape = (_whole_blocks(cell_rows, block_rows), 1024)

    def read(self, box: Box) -> Pixels:
        """Contiguous arrays that the caller may change."""
        try:
            return self._read(box)
        except HarmlessJpegError:
            self._is_strict = False
            return self._read(box)

    def _read(self, box: Box) -> Pixels:
        if self.is_tiled:
            with self.dataset() as dataset:
                return self._decode(dataset, box)
        bands = self.header.bands
        values = np.empty((*box.shape, len(bands.colour)), bands.dtype)
        hidden = None
        for cell, pixels in self._cells(box):
            part = cell.clipped(box)
            values[part.within(box)] = pixels.values[part.within(cell)]
            if pixels.hidden is not None:
                hidden = np.zeros(box.shape, bool) if hidden is None else hidden
                hidden[part.within(box)] = pixels.hidden[part.within(cell)]
        return Pixels(values, hidden if hidden is not None and hidden.any() else None)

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
        CACHES.forget(self._token)

    def _cells(self, box: Box) -> Iterator[tuple[Box, Pixels]]:
        """Rows that another thread is decoding come last, so that this one decodes others."""
        later = []
        for cell in tiles_under(box, self.cell_shape, self.header.box):
            if CACHES.lock((self._token, self._span(cell))).locked():
                later.append(cell)
            else:
                yield cell, self._cell(cell)
        yield from ((cell, self._cell(cell)) for cell in later)

    def _span(self, cell: Box) -> Box:
        whole = self.header.box
        return whole if self.header.is_stream else cell._replace(left=0, right=whole.right)

    def _cell(self, cell: Box) -> Pixels:
        span, key = self._span(cell), (self._token, cell)
        cache = CACHES.memory if self._is_whole else CACHES.spool
        if pixels := cache.get(key):
            return pixels
        with CACHES.lock((self._token, span)):
            if pixels := cache.get(key):
                return pixels
            with self.dataset() as dataset:
                if self._is_whole:
                    pixels = self._decode(dataset, cell)
                    cache.put(key, pixels)
                    return pixels
                for part, decoded in self._decode_rows(dataset, span):
                    cache.put((self._token, part), decoded)
                    pixels = decoded if part == cell else pixels
        assert pixels is not None
        return pixels

    def _decode_rows(self, dataset: DatasetReader, span: Box) -> Iterator[tuple[Box, Pixels]]:
        for row in tiles_under(span, (self.cell_shape[0], span.right), span):
            decoded = self._decode(dataset, row)
            for cell in tiles_under(row, self.cell_shape, row):
                yield cell, decoded.copy(cell.within(row))

    def _decode(self, dataset: DatasetReader, box: Box) -> Pixels:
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
        if (void := self._void(values)) is not None:
            values[void] = 0
            shown.append(~void)
        hidden = ~np.logical_and.reduce(shown) if shown else None
        return Pixels(values, hidden if hidden is not None and hidden.any() else None)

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

    def _void(self, values: Values) -> Flags | None:
        """Values that no light could give: NaN, infinity, and nodata such as -9999."""
        nodata = self.header.bands.nodata
        void = ~np.isfinite(values) if values.dtype.kind == "f" else None
        if nodata and not 0 <= nodata[0] <= 65535:
            void = (values == nodata[0]) if void is None else void | (values == nodata[0])
        return np.asarray(void.any(axis=2)) if void is not None and void.any() else None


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
    return Window(box.left, box.top, *box.shape[::-1])


def _whole_blocks(least_px: int, block_px: int) -> int:
    return -(-least_px // block_px) * block_px


def _interleaved(planes: Values) -> Values:
    if planes.dtype in (np.uint8, np.uint16, np.float32) and len(planes) > 1:
        return cv2.merge(list(planes))  # several times faster than numpy
    return np.ascontiguousarray(planes.transpose(1, 2, 0))
