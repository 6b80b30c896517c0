"""One file as sRGB bytes, and which of its pixels are valid."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import tee
from typing import NamedTuple

import numpy as np

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags
from geocrack.raster import collar
from geocrack.raster.bands import Values
from geocrack.raster.decoder import Decoder, tiles_under, window_of
from geocrack.raster.empty_tiles import EmptyTiles
from geocrack.raster.header import Header

_SCAN_PX = 2048
_SAMPLE_PX = 256


class Reading(NamedTuple):
    """A window of one file, or of several on one grid. A mask that is None has no pixel set."""

    rgb: Bytes
    hidden: Flags | None
    """Pixels that alpha or a mask hides."""
    fill: Flags | None
    """Pixels whose colour marks them as nodata or collar."""

    @property
    def invalid(self) -> Flags | None:
        """Pixels that are hidden or fill."""
        return either(self.hidden, self.fill)


class Source:
    """One file of an image. `box` is its place there, and all other boxes are in its own pixels."""

    def __init__(
        self,
        header: Header,
        *,
        origin: tuple[int, int] = (0, 0),
        linear: bool = False,
        alone: bool = True,
    ) -> None:
        self.header = header
        self.decoder = Decoder(header, alone=alone)
        self.box = header.box.shifted(*origin)
        self.linear = linear or header.is_linear
        self.white = header.bands.white or 1.0
        is_photo = header.georeference is None and header.camera.focal_mm is not None
        self.known_collars: tuple[int, ...] | None = () if is_photo else None
        self._empty_tiles = EmptyTiles(self.decoder, by_mask=header.bands.has_mask)
        self._small_tiles = EmptyTiles(self.decoder)

    @property
    def collars(self) -> tuple[int, ...]:
        """The colours of fill that the file does not declare, as its border shows them."""
        if self.known_collars is None:
            self.known_collars = tuple(self._find_collars())
        return self.known_collars

    @property
    def has_fill(self) -> bool:
        """Whether some colour marks pixels as invalid."""
        return self._nodata is not None or bool(self.collars)

    @property
    def is_all_valid(self) -> bool:
        """Whether nothing in the header or on the border could hide a pixel."""
        bands = self.header.bands
        may_hide = bands.alpha or bands.has_mask or bands.palette or bands.nodata
        return not (may_hide or bands.dtype.kind == "f" or self.header.extents or self.has_fill)

    def read(self, box: Box) -> Reading:
        """Return a window, with fill marked only where it is thicker than a crack."""
        if not self.has_fill:
            values, hidden = self.decoder.read(box)
            return Reading(self._to_rgb(values), hidden, None)
        around = box.grown(collar.MARGIN_PX).clipped(self.header.box)
        values, hidden = self.decoder.read(around)

        def may_be_invalid(where: tuple[slice, slice]) -> Flags:
            return _or(self._fill(values[where]), None if hidden is None else hidden[where])

        thick = None
        if parts := collar.suspect_parts(may_be_invalid(np.s_[::CELL_PX, ::CELL_PX]), around, box):
            fill = np.zeros(around.shape, bool)
            for part in parts:
                fill[part.within(around)] = may_be_invalid(part.within(around))
            thick = collar.thick_part(fill, around, box, self.header.is_lossy)
        index = box.within(around)
        return Reading(
            self._to_rgb(values)[index], None if hidden is None else hidden[index], thick
        )

    def is_empty(self, box: Box) -> bool:
        """Return True only where it is certain, without decoding, that no pixel is valid."""
        if self._is_gap(box):
            return True
        if not self.header.is_tiled or self.is_all_valid:
            return False
        if not self.header.bands.has_mask:
            return self._empty_tiles.cover(box, self._is_all_invalid)
        if self._empty_tiles.can_tell:
            return self._empty_tiles.cover(box, self._is_masked)
        return self._is_masked(box)

    def looks_empty(self, box: Box) -> bool:
        """Guess `is_empty` before the value of white is known."""
        return self._is_gap(box) or self._small_tiles.cover(box, None)

    def samples(self, skip: Callable[["Source", Box], bool]) -> Iterator[Box]:
        """Yield small windows that cover all but those to `skip`. The first are spread out."""
        squares = self.header.box.split(_SCAN_PX)
        rows = _SAMPLE_PX if self.header.is_tiled else min(self.decoder.chunk_shape[0], _SAMPLE_PX)
        windows = list(tiles_under(squares[0], (rows, _SAMPLE_PX), squares[0]))
        wanted: Iterator[Box]
        wanted = (squares[i] for i in scattered(len(squares)) if not skip(self, squares[i]))
        for index in scattered(len(windows)):
            wanted, this_turn = tee(wanted)
            for square in this_turn:
                window = windows[index].shifted(square.top, square.left).clipped(square)
                if window.area_px and not skip(self, window):
                    yield window

    def valid_values(self, box: Box) -> Values:
        """A thinned sample of the stored values that are neither hidden nor nodata."""
        values, hidden = self.decoder.read(box)
        if self._nodata is not None:
            hidden = either(hidden, collar.matching(values, self._nodata, 0))
        return values[::3, ::3][... if hidden is None else ~hidden[::3, ::3]].ravel()

    @property
    def _nodata(self) -> tuple[float, ...] | None:
        """Nodata that a valid pixel could equal. The decoder hides any other kind."""
        nodata = self.header.bands.nodata
        return nodata if nodata and 0 <= nodata[0] <= 65535 else None

    def _find_collars(self) -> Iterator[int]:
        probes = collar.border_probes(self.header.box, self.header.is_tiled)
        border = [
            (self._to_rgb(values), hidden) for values, hidden in map(self.decoder.read, probes)
        ]
        for colour in (collar.BLACK, collar.WHITE):
            matches = [
                _without(collar.matching(rgb, [colour] * 3, collar.NOISE), hidden)
                for rgb, hidden in border
            ]
            if collar.is_collar(colour, probes, matches):
                yield colour

    def _is_masked(self, box: Box) -> bool:
        first = next(tiles_under(box, self.header.block_shape, box))  # it mostly settles the matter
        strips = tiles_under(box, (max(self.header.block_shape[0], _SAMPLE_PX), box.right), box)
        band = self.header.bands.colour[0]
        with self.decoder.dataset() as dataset:
            masks = (dataset.read_masks(band, window=window_of(part)) for part in [first, *strips])
            return not any(mask.any() for mask in masks)

    def _to_rgb(self, values: Values) -> Bytes:
        return self.header.bands.to_rgb(values, self.white, self.linear)

    def _fill(self, values: Values) -> Flags:
        """Pixels that have the colour of nodata or of a collar."""
        rgb = self._to_rgb(values)
        tolerance = collar.RINGING * self.header.is_lossy
        noise = max(tolerance, collar.NOISE)
        fills = [collar.matching(rgb, [colour] * 3, noise) for colour in self.collars]
        is_a_collar = values is rgb and self._nodata in [(colour,) * 3 for colour in self.collars]
        if self._nodata is not None and not is_a_collar:
            is_plain = values.dtype == np.uint8 and not self.header.bands.palette
            fills.append(collar.matching(values, self._nodata, tolerance * is_plain))
        return reduce(np.logical_or, fills) if fills else np.zeros(rgb.shape[:2], bool)

    def _is_gap(self, box: Box) -> bool:
        """Whether a VRT has no source there."""
        extents = self.header.extents
        return bool(extents) and not any(extent.clipped(box).area_px for extent in extents)

    def _is_all_invalid(self, tile: Box) -> bool:
        values, hidden = self.decoder.read(tile)
        return bool(_or(self._fill(values), hidden).all())


def scattered(count: int) -> Iterator[int]:
    """Each number below `count` once, starting midway, in steps of the golden ratio."""
    step = next(step for step in range(int(count * 0.618), count + 2) if math.gcd(step, count) == 1)
    return ((count // 2 + index * step) % count for index in range(count))


def either(first: Flags | None, second: Flags | None) -> Flags | None:
    """Return the union of two masks, either of which may be None for no pixel."""
    return second if first is None else _or(first, second)


def _or(flags: Flags, others: Flags | None) -> Flags:
    return flags if others is None else flags | others


def _without(flags: Flags, others: Flags | None) -> Flags:
    return flags if others is None else flags & ~others
