"""The photos of a run: their tags, and their pixels as a viewer would show them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import simplejpeg

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Bytes
from geocrack.geo.camera import Camera, Estimate, UnknownScale, focal_length_px
from geocrack.mosaicking.workspace import Workspace
from geocrack.raster.header import Header, read_header
from geocrack.raster.image import open_image

LONGEST_SIDE_PX = 32_000
"""OpenCV resamples nothing larger."""
_GUESSED_FOCAL = Estimate(0.8, 0.4)
"""As a share of the long side. Its bound spans the usual phones and drones, 18 to 40 mm."""
_FILM_WIDTH_MM = 35.0
_TYPED_FOCAL_ERROR = 0.05


def typed_focal(field_of_view_deg: float | None) -> Estimate | None:
    """Return the focal length, as a share of the long side, of a lens that does not distort."""
    if field_of_view_deg is None:
        return None
    return Estimate(0.5 / math.tan(math.radians(field_of_view_deg / 2)), _TYPED_FOCAL_ERROR)


@dataclass(frozen=True)
class Photo:
    """One file. Its size and pixels are upright, whatever its EXIF orientation."""

    path: Path
    header: Header
    field_of_view_deg: float | None = None
    """Across the long side, if the user gave it."""

    @classmethod
    def open(cls, path: Path, field_of_view_deg: float | None = None) -> "Photo":
        header = read_header(path)
        if header.georeference:
            raise GeocrackError(path, "it is a map already, not a photo", "Give it to `segment`")
        if max(header.box.shape) > LONGEST_SIDE_PX:
            cause = f"it is over {LONGEST_SIDE_PX:,} px long"
            raise GeocrackError(path, cause, "Give the camera's own photos")
        return cls(path, header, field_of_view_deg)

    @property
    def tags(self) -> Camera:
        return self.header.camera

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        rows, columns = self.header.box.shape
        return (rows, columns) if self.tags.orientation in (5, 6, 7, 8) else (columns, rows)

    @cached_property
    def key(self) -> tuple[str, int, int]:
        """Changes when the file does."""
        status = self.path.stat()
        return str(self.path.resolve()), status.st_size, status.st_mtime_ns

    @cached_property
    def tagged_focal_px(self) -> Estimate | None:
        """The focal length, if the user or the tags give it beyond doubt."""
        if typed := typed_focal(self.field_of_view_deg):
            return Estimate(typed.value * max(self.size), typed.error)
        with suppress(UnknownScale):
            return focal_length_px(self.header.box.shape, self.tags)
        return None

    @property
    def focal_px(self) -> Estimate:
        """The focal length by the tags, or else a guess with a wide bound."""
        share = (self.tags.focal_35mm or 0) / _FILM_WIDTH_MM
        share = share if 0.3 < share < 10 else _GUESSED_FOCAL.value
        return self.tagged_focal_px or Estimate(share * max(self.size), _GUESSED_FOCAL.error)

    @property
    def lens_key(self) -> tuple[object, ...]:
        """Equal for photos that share a lens and its setting."""
        return self.tags.make, self.tags.model, self.size, self.tags.focal_mm, self.focal_px

    def read(self, smallest_side_px: int = LONGEST_SIDE_PX) -> Bytes:
        """Return the RGB pixels, reduced to no less than `smallest_side_px` if that is quicker."""
        pixels = self._decode(smallest_side_px)
        orientation = self.tags.orientation
        if orientation in (5, 6, 7, 8):
            pixels = cv2.transpose(pixels)
        flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
        return pixels if flip is None else cv2.flip(pixels, flip)

    def _decode(self, smallest_side_px: int) -> Bytes:
        rows, columns = self.header.box.shape
        if self.header.driver == "JPEG":
            share = min(1, smallest_side_px / max(rows, columns))
            # A reduced JPEG is rounded up to whole pixels, which would shift all but these sizes.
            width = math.ceil(columns * share) if rows % 2 == columns % 2 == 0 else columns
            with suppress(ValueError):  # the general reader says what is wrong with the file
                return simplejpeg.decode_jpeg(
                    self.path.read_bytes(), min_width=max(width, columns // 2), strict=True
                )
        with open_image([self.header]) as image:
            return image.read(image.box).rgb


@dataclass(frozen=True)
class PhotoSet:
    """Photos as the `Pictures` of a scene. Their thumbnails come with their features."""

    photos: Sequence[Photo]
    workspace: Workspace

    def loaders(self, numbers: Sequence[int]) -> Iterator[Callable[[], Bytes]]:
        return (partial(Photo.read, self.photos[number]) for number in numbers)

    def thumbnail(self, number: int) -> Bytes:
        stored = self.workspace.load(("thumbnail", self.photos[number].key))
        return cv2.imdecode(stored["jpeg"], cv2.IMREAD_GRAYSCALE)
