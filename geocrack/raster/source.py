"""One file as sRGB bytes, and where it holds ground."""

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
from geocrack.raster.empty_tiles import Blanks
from geocrack.raster.header import Header

_SCAN_PX = 2048


class Reading(NamedTuple):
    rgb: Bytes
    hidden: Flags | None
    """No ground, by alpha or mask. None means nowhere."""
    fill: Flags | None
    """No ground, by its colour. None means nowhere."""

    @property
    def invalid(self) -> Flags | None:
        return either(self.hidden, self.fill)


class Source:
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
        """In its mosaic. Every other box here is in the file's own pixels."""
        self.linear = linear or header.is_linear
        self.white = header.bands.white or 1.0
        is_photo = header.georeference is None and header.camera.focal_mm is not None
        self.known_collars: tuple[int, ...] | None = () if is_photo else None
        self._blanks = Blanks(self.decoder, by_mask=header.bands.has_mask)
        self._likely_blanks = Blanks(self.decoder)

    @property
    def collars(self) -> tuple[int, ...]:
        """The colours of fill that the file does not declare, as its border shows them."""
        if self.known_collars is None:
            probes = collar.border_probes(self.header.box, self.decoder.is_tiled)
            border = [self.decoder.read(probe) for probe in probes]
            lines = [(self._to_rgb(values), hidden) for values, hidden in border]
            self.known_collars = tuple(
                colour
                for colour in (collar.BLACK, collar.WHITE)
                if collar.is_collar(
                    colour,
                    probes,
                    [
                        _without(collar.matching(rgb, [colour] * 3, collar.NOISE), hidden)
                        for rgb, hidden in lines
                    ],
                )
            )
        return self.known_collars

    @property
    def has_fill(self) -> bool:
        return self._nodata is not None or bool(self.collars)

    @property
    def is_all_ground(self) -> bool:
        """Whether nothing in the header or on the border could hide a pixel."""
        bands = self.header.bands
        may_hide = bands.alpha or bands.has_mask or bands.palette or bands.nodata
        return not (may_hide or bands.dtype.kind == "f" or self.header.extents or self.has_fill)

    def read(self, box: Box) -> Reading:
        if not self.has_fill:
            values, hidden = self.decoder.read(box)
            return Reading(self._to_rgb(values), hidden, None)
        seen = box.grown(collar.MARGIN_PX).clipped(self.header.box)
        values, hidden = self.decoder.read(seen)
        index, thick = box.within(seen), None

        def is_void(where: tuple[slice, slice]) -> Flags:
            return _or(self._fill(values[where]), None if hidden is None else hidden[where])

        if parts := collar.suspect_parts(is_void(np.s_[::CELL_PX, ::CELL_PX]), seen, box):
            fill = np.zeros(seen.shape, bool)
            for part in parts:
                fill[part.within(seen)] = is_void(part.within(seen))
            thick = collar.thick_part(fill, seen, box, self.header.is_lossy)
        rgb = self._to_rgb(values)
        return Reading(rgb[index], None if hidden is None else hidden[index], thick)

    def is_empty(self, box: Box) -> bool:
        """True only where that is certain, and can be told without decoding the colours."""
        if self._is_gap(box):
            return True
        if not self.decoder.is_tiled or self.is_all_ground:
            return False
        if not self.header.bands.has_mask:
            return self._blanks.cover(box, self._is_blank)
        if self._blanks.can_tell:
            return self._blanks.cover(box, self._is_masked)
        return self._is_masked(box)

    def _is_masked(self, box: Box) -> bool:
        header = self.header
        first = next(tiles_under(box, header.block_shape, box))  # ground mostly shows there
        with self.decoder.dataset() as dataset:
            band, rows = header.bands.colour[0], (self.decoder.cell_shape[0], box.right)
            parts = [first, *tiles_under(box, rows, box)]
            return not any(dataset.read_masks(band, window=window_of(x)).any() for x in parts)

    def looks_empty(self, box: Box) -> bool:
        """A guess at `is_empty` that needs no gain."""
        return self._is_gap(box) or self._likely_blanks.cover(box, None)

    def samples(self, skip: Callable[["Source", Box], bool]) -> Iterator[Box]:
        """Parts that cover the file once, except those to `skip`. The first are spread out."""
        blocks = self.header.box.split(_SCAN_PX)
        shape = min(self.decoder.cell_shape[0], 256), 256
        parts = list(tiles_under(blocks[0], shape, blocks[0]))
        wanted: Iterator[Box]
        wanted = (blocks[i] for i in scattered(len(blocks)) if not skip(self, blocks[i]))
        for index in scattered(len(parts)):
            wanted, turn = tee(wanted)
            for block in turn:
                part = parts[index].shifted(block.top, block.left).clipped(block)
                if part.area_px and not skip(self, part):
                    yield part

    def ground_values(self, box: Box) -> Values:
        """A thinned sample of the stored values that are neither hidden nor nodata."""
        values, hidden = self.decoder.read(box)
        if self._nodata is not None:
            hidden = either(hidden, collar.matching(values, self._nodata, 0))
        return values[::3, ::3][... if hidden is None else ~hidden[::3, ::3]].ravel()

    @property
    def _nodata(self) -> tuple[float, ...] | None:
        """Nodata that ground could equal. The decoder hides any other kind."""
        nodata = self.header.bands.nodata
        return nodata if nodata and 0 <= nodata[0] <= 65535 else None

    def _to_rgb(self, values: Values) -> Bytes:
        return self.header.bands.to_rgb(values, self.white, self.linear)

    def _fill(self, values: Values) -> Flags:
        rgb = self._to_rgb(values)
        tolerance = collar.RINGING * self.header.is_lossy
        noise = max(tolerance, collar.NOISE)
        fills = [collar.matching(rgb, [colour] * 3, noise) for colour in self.collars]
        is_covered = values is rgb and self._nodata in [(colour,) * 3 for colour in self.collars]
        if self._nodata is not None and not is_covered:
            is_plain = values.dtype == np.uint8 and not self.header.bands.palette
            fills.append(collar.matching(values, self._nodata, tolerance * is_plain))
        return reduce(np.logical_or, fills) if fills else np.zeros(rgb.shape[:2], bool)

    def _is_gap(self, box: Box) -> bool:
        """Whether a VRT has no source there."""
        extents = self.header.extents
        return bool(extents) and not any(extent.clipped(box).area_px for extent in extents)

    def _is_blank(self, tile: Box) -> bool:
        values, hidden = self.decoder.read(tile)
        return bool(_or(self._fill(values), hidden).all())


def scattered(count: int) -> Iterator[int]:
    """Each number below `count` once, starting midway, in steps of the golden ratio."""
    step = next(step for step in range(int(count * 0.618), count + 2) if math.gcd(step, count) == 1)
    return ((count // 2 + index * step) % count for index in range(count))


def either(first: Flags | None, second: Flags | None) -> Flags | None:
    return second if first is None else _or(first, second)


def _or(flags: Flags, others: Flags | None) -> Flags:
    return flags if others is None else flags | others


def _without(flags: Flags, others: Flags | None) -> Flags:
    return flags if others is None else flags & ~others
