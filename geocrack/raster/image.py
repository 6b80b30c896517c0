"""An input that is ready to read: one file, or the tiles of one grid as a single raster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, starmap

import numpy as np
from affine import Affine

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, ImageWindow
from geocrack.geo import Scale
from geocrack.raster import collar
from geocrack.raster.bands import white_level
from geocrack.raster.base import Raster
from geocrack.raster.gdal import without_secrets
from geocrack.raster.header import Header
from geocrack.raster.nodata_fill import REACH_PX, fill_nodata, with_rim
from geocrack.raster.source import Reading, Source, scattered

_WHITE_SAMPLES = 48
_THINNEST_IMAGERY_PX = 15
"""Anything thinner, on a black or white background, is a drawn line and not imagery in a collar."""
_HIDDEN, _FILL, _RIM, _VALID = range(4)
"""Where files overlap, the pixel of the highest rank is read."""


class NoValidPixelsError(GeocrackError):
    """Every pixel is hidden or nodata."""


@dataclass(kw_only=True, eq=False)
class Image(Raster):
    """Imagery that is read as sRGB bytes, whatever its files hold."""

    sources: Sequence[Source] = field(repr=False)
    """Where they overlap, the first that has valid pixels is read."""

    def read(self, box: Box) -> ImageWindow:
        """Return a window within `self.box`. Its pixels do not depend on where its edges lie."""
        if self.is_all_valid(box):
            return self._read(box)
        return self._read(box.grown(REACH_PX).clipped(self.box)).part(box)

    def is_empty(self, box: Box) -> bool:
        """Return True only where it is certain, without decoding, that `box` can be skipped."""
        if super().is_empty(box):
            return True
        if len(self.sources) > 1:  # a sliver of fill at a tile's border may be a crack
            box = box.grown(collar.THICK_PX)
        return all(source.is_empty(own) for source, _, own in self._parts(box))

    def is_all_valid(self, box: Box) -> bool:
        """Return True only where it is certain, without decoding, that every pixel is valid."""
        return any(part == box and source.is_all_valid for source, part, _ in self._parts(box))

    def _read(self, box: Box) -> ImageWindow:
        reading = self._join(box)
        if reading.fill is not None and reading.fill.any() and len(self.sources) > 1:
            # A black crack along the border of a tile looks like a collar from that tile alone.
            around = box.grown(collar.MARGIN_PX).clipped(self.box)
            invalid = self._join(around).invalid
            assert invalid is not None
            thick = collar.thick_part(invalid, around, box, lossy=True)
            reading = reading._replace(fill=reading.fill & thick)
        invalid = reading.invalid
        if invalid is None or not invalid.any():
            return ImageWindow(box=box, rgb=reading.rgb)
        return fill_nodata(box, reading.rgb, invalid)

    def _parts(self, box: Box) -> Iterator[tuple[Source, Box, Box]]:
        """Each file under `box`, with the part it covers in the image's pixels and in its own."""
        for source in self.sources:
            if (part := box.clipped(source.box)).area_px:
                yield source, part, part.shifted(-source.box.top, -source.box.left)

    def _join(self, box: Box) -> Reading:
        """One reading from all the files under `box`."""
        parts = list(self._parts(box))
        if len(parts) == 1:
            source, part, own = parts[0]
            if part == box:
                return source.read(own)
        rgb = np.zeros((*box.shape, 3), np.uint8)
        ranks = np.full(box.shape, _HIDDEN, np.uint8)
        for source, part, own in parts:
            index = part.within(box)
            if ranks[index].min() == _VALID:
                continue
            reading = source.read(own)
            rank = _ranks(reading)
            if ranks[index].any():
                np.copyto(rgb[index], reading.rgb, where=(rank > ranks[index])[..., None])
            else:
                rgb[index] = reading.rgb
            np.maximum(ranks[index], rank, out=ranks[index])
        return Reading(rgb, ranks == _HIDDEN, ranks == _FILL)


def _ranks(reading: Reading) -> Bytes:
    ranks = np.full(reading.rgb.shape[:2], _VALID, np.uint8)
    rim = None if reading.invalid is None else with_rim(reading.invalid)
    for flags, rank in ((rim, _RIM), (reading.fill, _FILL), (reading.hidden, _HIDDEN)):
        if flags is not None:
            ranks[flags] = rank
    return ranks


def open_image(
    headers: Sequence[Header],
    scale: Scale | None = None,
    *,
    name: str | None = None,
    linear: bool = False,
) -> Image:
    """Open one file, or the tiles of one grid, as an image. The caller closes it.

    `linear` declares that the values are proportional to light.
    """
    first = headers[0]
    origins = np.rint([origin_in(first, header) for header in headers]).astype(int)
    top, left = origins.min(axis=0).tolist()
    sources = [
        Source(header, origin=(row - top, column - left), linear=linear, alone=len(headers) == 1)
        for header, (row, column) in zip(headers, origins.tolist(), strict=True)
    ]
    if first.georeference:
        transform = first.georeference.transform @ Affine.translation(left, top)
        first = replace(first, georeference=replace(first.georeference, transform=transform))
    shape = max(s.box.bottom for s in sources), max(s.box.right for s in sources)
    frame, notices = first.frame(scale or Scale(), shape)
    if first.bands.is_guess:
        used = ",".join(map(str, first.bands.colour))
        notices.append(f"Its bands are not labelled, so {used} were read. Choose with --bands.")
    image = Image(
        name=name or first.name,
        frame=frame,
        notices=notices,
        decoders=[source.decoder for source in sources],
        position=None if first.georeference else first.camera.position,
        sources=sources,
    )
    try:
        _set_white(sources)
        notices += _check_for_imagery(sources)
    except BaseException:
        image.close()
        raise
    return image


def origin_in(grid: Header, tile: Header) -> tuple[float, float]:
    """Return the row and column of a tile's first corner, in the pixels of another file."""
    if grid.georeference is None or tile.georeference is None:
        return 0, 0
    shift = ~grid.georeference.transform @ tile.georeference.transform
    return shift.f, shift.c


def _samples(
    sources: Sequence[Source], skip: Callable[[Source, Box], bool]
) -> Iterator[tuple[Source, Box]]:
    """Every part of every file, taking the files in turn."""
    queues = [(sources[index], sources[index].samples(skip)) for index in scattered(len(sources))]
    while queues:
        source, boxes = queues.pop(0)
        if box := next(boxes, None):
            queues.append((source, boxes))
            yield source, box


def _set_white(sources: Sequence[Source]) -> None:
    """Give all files of more than 8 bits one value of white, so that no seam shows."""
    for dtype in {s.header.bands.dtype for s in sources if s.header.bands.white is None}:
        alike = [source for source in sources if source.header.bands.dtype == dtype]
        samples = starmap(Source.valid_values, _samples(alike, Source.looks_empty))
        varied = (values for values in samples if values.size and values.min() < values.max())
        found = list(islice(varied, _WHITE_SAMPLES))
        anywhere = starmap(Source.valid_values, _samples(alike, lambda *_: False))
        found = found or list(islice(anywhere, _WHITE_SAMPLES))
        white = white_level(np.concatenate(found))
        for source in alike:
            source.white = white


def _check_for_imagery(sources: Sequence[Source]) -> list[str]:
    """Refuse an image with no valid pixel, and return any notice. One sample mostly settles it."""
    has_lines = False
    for source, box in _samples(sources, Source.is_empty):
        if source.is_all_valid:
            return []
        invalid = source.read(box).invalid
        if invalid is None or collar.has_body(~invalid, _THINNEST_IMAGERY_PX):
            return []
        has_lines |= not invalid.all()
    if has_lines:  # a drawing, whose background is no collar
        for source in sources:
            source.known_collars = ()
        return []
    if any(source.collars and not source.header.bands.nodata for source in sources):
        return ["It is blank, so no ground was surveyed."]
    raise NoValidPixelsError(
        without_secrets(sources[0].header.location),
        "it has no valid pixel: all are transparent, masked or nodata",
        "Check the export's extent, its alpha band and its nodata value",
    )
