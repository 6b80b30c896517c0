"""An input that is ready to read: one file, or the tiles of one grid as a single raster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, starmap

import numpy as np
from affine import Affine

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow
from geocrack.geo import Scale
from geocrack.raster import collar
from geocrack.raster.bands import white_level
from geocrack.raster.base import Raster
from geocrack.raster.gdal import without_secrets
from geocrack.raster.header import Header
from geocrack.raster.nodata_fill import REACH_PX, painted, with_rim
from geocrack.raster.source import Reading, Source, scattered

_GAIN_SAMPLES = 48
_GROUND_PX = 15
"""Anything thinner, on a blank background, is a drawn line and not ground inside a collar."""


class NoValidPixelsError(GeocrackError):
    """Every pixel is hidden or nodata."""


@dataclass(kw_only=True, eq=False)
class Image(Raster):
    sources: Sequence[Source] = field(repr=False)
    """Where they overlap, the first that has ground is read."""

    def read(self, box: Box) -> ImageWindow:
        """The pixels of a box that lies within `self.box`."""
        if self.is_all_ground(box):
            return self._read(box)
        return self._read(box.grown(REACH_PX).clipped(self.box)).part(box)

    def _read(self, box: Box) -> ImageWindow:
        found = self._compose(box)
        if found.fill is not None and found.fill.any() and len(self.sources) > 1:
            # A black crack along the border of a tile looks like a collar from that tile alone.
            seen = box.grown(collar.MARGIN_PX).clipped(self.box)
            around = self._compose(seen).invalid
            assert around is not None
            found = found._replace(fill=found.fill & collar.thick_part(around, seen, box, True))
        invalid = found.invalid
        if invalid is None or not invalid.any():
            return ImageWindow(box=box, rgb=found.rgb)
        return painted(box, found.rgb, invalid)

    def is_empty(self, box: Box) -> bool:
        if super().is_empty(box):
            return True
        if len(self.sources) > 1:  # a sliver of fill at a tile's border may be a crack
            box = box.grown(collar.THICK_PX)
        return all(source.is_empty(own) for source, _, own in self._parts(box))

    def is_all_ground(self, box: Box) -> bool:
        """True only where that is certain without decoding."""
        return any(part == box and source.is_all_ground for source, part, _ in self._parts(box))

    def _parts(self, box: Box) -> Iterator[tuple[Source, Box, Box]]:
        """Each file under `box`, with the part it covers in mosaic pixels and in its own."""
        for source in self.sources:
            if (part := box.clipped(source.box)).area_px:
                yield source, part, part.shifted(-source.box.top, -source.box.left)

    def _compose(self, box: Box) -> Reading:
        parts = list(self._parts(box))
        if len(parts) == 1 and parts[0][1] == box:
            return parts[0][0].read(parts[0][2])
        rgb = np.zeros((*box.shape, 3), np.uint8)
        hidden, fill, rim, ground = range(4)
        ranks = np.full(box.shape, hidden, np.uint8)
        for source, part, own in parts:
            index = part.within(box)
            if ranks[index].min() == ground:
                continue
            found = source.read(own)
            rank = np.full(part.shape, ground, np.uint8)
            edge = None if found.invalid is None else with_rim(found.invalid)
            for flags, level in ((edge, rim), (found.fill, fill), (found.hidden, hidden)):
                if flags is not None:
                    rank[flags] = level
            if ranks[index].any():
                np.copyto(rgb[index], found.rgb, where=(rank > ranks[index])[..., None])
            else:
                rgb[index] = found.rgb
            np.maximum(ranks[index], rank, out=ranks[index])
        return Reading(rgb, ranks == hidden, ranks == fill)


def open_image(
    headers: Sequence[Header],
    scale: Scale | None = None,
    *,
    name: str | None = None,
    linear: bool = False,
) -> Image:
    """Take a first look at one file, or at tiles of one grid, to settle gain and collar."""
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
    picture = Image(
        name=name or first.name,
        frame=frame,
        notices=notices,
        decoders=[source.decoder for source in sources],
        position=None if first.georeference else first.camera.position,
        sources=sources,
    )
    try:
        _settle_gain(sources)
        notices += _find_ground(sources)
    except BaseException:
        picture.close()
        raise
    return picture


def origin_in(grid: Header, tile: Header) -> tuple[float, float]:
    """The row and column of a tile's first corner, in the pixels of another file."""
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


def _settle_gain(sources: Sequence[Source]) -> None:
    for dtype in {s.header.bands.dtype for s in sources if s.header.bands.white is None}:
        alike = [source for source in sources if source.header.bands.dtype == dtype]
        samples = starmap(Source.ground_values, _samples(alike, Source.looks_empty))
        varied = (values for values in samples if values.size and values.min() < values.max())
        found = list(islice(varied, _GAIN_SAMPLES))
        anywhere = starmap(Source.ground_values, _samples(alike, lambda *_: False))
        found = found or list(islice(anywhere, _GAIN_SAMPLES))
        white = white_level(np.concatenate(found))
        for source in alike:
            source.white = white


def _find_ground(sources: Sequence[Source]) -> list[str]:
    """Stop at the first ground, which is almost always in the first sample."""
    has_lines = False
    for source, box in _samples(sources, Source.is_empty):
        if source.is_all_ground:
            return []
        invalid = source.read(box).invalid
        if invalid is None or collar.has_body(~invalid, _GROUND_PX):
            return []
        has_lines |= not invalid.all()
    if has_lines:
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
