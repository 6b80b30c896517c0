"""The tags in which `geocrack mosaic` records how far its orthomosaic can be trusted."""

import math
from dataclasses import dataclass
from typing import Self

import shapely


@dataclass(frozen=True, kw_only=True)
class MosaicTags:
    """Any other file has the defaults."""

    scale_source: str = "georeference"
    scale_error: float = 0.0
    """A relative 90% bound on the scale."""
    resolution_px: float = 1.0
    """How many of the file's pixels one pixel of a photo covers."""
    centre_line: str | None = None
    """The path of a vehicle, as WKT in the raster's CRS and in the direction of travel."""
    strip_width_m: float | None = None
    """The usual width of the imagery along that line."""

    @classmethod
    def parse(cls, tags: dict[str, str]) -> Self:
        """Read a dataset's tags, and ignore any that makes no sense."""
        line = shapely.from_wkt(tags.get("GEOCRACK_CENTRE_LINE"), on_invalid="ignore")
        is_line = isinstance(line, shapely.LineString | shapely.MultiLineString) and line.length > 0
        return cls(
            scale_source=tags.get("GEOCRACK_SCALE_SOURCE") or cls.scale_source,
            scale_error=_number(tags.get("GEOCRACK_SCALE_ERROR"), 0) or cls.scale_error,
            resolution_px=_number(tags.get("GEOCRACK_RESOLUTION_PX"), 1) or cls.resolution_px,
            centre_line=line.wkt if is_line else None,
            strip_width_m=_number(tags.get("GEOCRACK_STRIP_WIDTH_M"), 0) or None,
        )


def _number(text: str | None, least: float) -> float | None:
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if least <= value < math.inf else None
