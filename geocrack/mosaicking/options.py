"""What the user says about a mosaic, checked before any work is done."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from geocrack.core.errors import UsageError
from geocrack.core.units import format_length, parse_length

SURFACES = ("auto", "ground", "face")
_POINT = re.compile(r"(.+):\s*(\d+\.?\d*)\s*[,; ]\s*(\d+\.?\d*)\s*")
_CAMERA_HEIGHTS_M = (0.1, 300)
_FIELDS_OF_VIEW_DEG = (10, 160)


@dataclass(frozen=True)
class PhotoPoint:
    """A pixel of one photo, as a viewer shows it."""

    name: str
    x: float
    y: float


@dataclass(frozen=True)
class KnownLength:
    """A length that was measured on the surface, between two points that photos show."""

    ends: tuple[PhotoPoint, ...]
    length_m: float

    @classmethod
    def parse(cls, words: Sequence[str]) -> "KnownLength":
        """Read two points such as "IMG_1.JPG:120,340", and a length such as "2.5m"."""
        points = [_POINT.fullmatch(str(word)) for word in words[:2]]
        if len(words) != 3 or not all(points):
            remedy = "Write it as IMG_1.JPG:120,340 IMG_4.JPG:3010,415 2.5m"
            raise UsageError("--known-length", "it needs two points and a length", remedy)
        ends = tuple(PhotoPoint(Path(x[1]).name, float(x[2]), float(x[3])) for x in points if x)
        return cls(ends, parse_length(words[2], "--known-length"))


@dataclass(frozen=True, kw_only=True)
class MosaicOptions:
    """The options of `geocrack.mosaic`, in metres, degrees and seconds."""

    gsd_m: float | None = None
    distance_m: float | None = None
    known_length: KnownLength | None = None
    surface: str = "auto"
    camera_height_m: float | None = None
    field_of_view_deg: float | None = None
    track: Path | None = None
    time_offset_s: float | None = None

    def __post_init__(self) -> None:
        if self.surface not in SURFACES:
            remedy = f"Use one of {', '.join(SURFACES)}"
            raise UsageError("--surface", f"{self.surface!r} is not a kind of surface", remedy)
        lowest_m, highest_m = _CAMERA_HEIGHTS_M
        if self.camera_height_m and not lowest_m <= self.camera_height_m <= highest_m:
            cause = f"no camera rides {format_length(self.camera_height_m)} above the road"
            raise UsageError("--camera-height", cause, "Check its unit")
        if self.camera_height_m and self.distance_m:
            remedy = "Give --camera-height for a vehicle or walker, and --distance for a wall"
            raise UsageError("--distance", "it cannot be given with --camera-height", remedy)
        narrowest, widest = _FIELDS_OF_VIEW_DEG
        if self.field_of_view_deg is not None and not narrowest <= self.field_of_view_deg <= widest:
            remedy = f"Give the angle across the picture's long side, {narrowest} to {widest}"
            raise UsageError("--field-of-view", "it is out of range", remedy)
        if not math.isfinite(self.time_offset_s or 0):
            raise UsageError("--time-offset", "it is not a number", "Give it in seconds")
