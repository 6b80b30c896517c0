"""What images and masks have in common: a name, a place and open files."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from geocrack.core.grid import Box
from geocrack.core.pixels import Flags
from geocrack.geo import Frame
from geocrack.raster.decoder import Decoder
from geocrack.raster.gdal import Location

_PREPARED_LOCK = threading.Lock()  # GEOS's prepared geometries are not safe to share


@dataclass(kw_only=True, eq=False)
class Raster:
    """A grid of pixels with its place on the ground.

    It pickles, and several threads may read it. Reading after `close` opens it again.
    """

    name: str
    frame: Frame
    notices: list[str]
    decoders: Sequence[Decoder] = field(repr=False)
    position: tuple[float, float] | None = None
    """The longitude and latitude of a geotagged photo."""
    region: shapely.Geometry | None = None
    """In pixel coordinates, the part that results are clipped to. None means all of it."""

    @property
    def box(self) -> Box:
        """All its pixels."""
        return Box(0, 0, *self.frame.shape)

    @property
    def paths(self) -> list[Location]:
        """Paths of local files, and URLs as strings."""
        return [each.header.origin or each.header.location for each in self.decoders]

    @property
    def acquired(self) -> str | None:
        """When it was photographed, in ISO 8601, if its first file says."""
        return self.decoders[0].header.acquired

    @property
    def resolution_px(self) -> float:
        """The true resolution in its own pixels: over 1 where a mosaic enlarged its photos."""
        return max(decoder.header.mosaic.resolution_px for decoder in self.decoders)

    @property
    def centre_line(self) -> str | None:
        """The path of the vehicle that filmed it, as WKT in its CRS."""
        return self.decoders[0].header.mosaic.centre_line if len(self.decoders) == 1 else None

    @property
    def strip_width_m(self) -> float | None:
        """The usual width of the imagery along `centre_line`."""
        return self.decoders[0].header.mosaic.strip_width_m

    @property
    def fingerprint(self) -> str:
        """Changes with any local file that holds its pixels, and with bands, frame or region."""
        facts: list[object] = [self.frame, self.region and self.region.wkb]
        for header in (decoder.header for decoder in self.decoders):
            facts += [header.page, header.bands]
            facts.append(header.georeference and header.georeference.transform[:6])
            for file in (header.location, *header.companions):
                if isinstance(file, Path):
                    facts += [file.resolve(), file.stat().st_size, file.stat().st_mtime_ns]
                else:
                    facts.append(file)
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def is_empty(self, box: Box) -> bool:
        """Whether `box` can be skipped. False does not promise that it holds valid pixels."""
        if self.region is None:
            return False
        with _PREPARED_LOCK:
            shapely.prepare(self.region)
            return not self.region.intersects(outline(box)) or self.region.touches(outline(box))

    def clip(self, flags: Flags, box: Box) -> None:
        """Clear, in a mask of `box`, the pixels that lie outside the region."""
        if self.region is None:
            return
        rows, columns = np.nonzero(flags)
        x, y = columns + box.left + 0.5, rows + box.top + 0.5
        with _PREPARED_LOCK:
            shapely.prepare(self.region)
            flags[rows, columns] = shapely.intersects_xy(self.region, x, y)

    def close(self) -> None:
        """Close its files."""
        for decoder in self.decoders:
            decoder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def outline(box: Box) -> shapely.Polygon:
    """Return a box as a polygon in pixel coordinates."""
    return shapely.box(box.left, box.top, box.right, box.bottom)
