"""All that can be known of a file without decoding it, and the limits on its size."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.units import format_length
from geocrack.geo import Camera, Frame, Georeference, Scale, frame_of_photo, frame_of_raster
from geocrack.raster.bands import Bands
from geocrack.raster.exif import declares_linear_light, read_camera
from geocrack.raster.gdal import (
    Location,
    Page,
    decodes_in_order,
    file_name,
    is_lossy,
    open_dataset,
    reading,
    without_secrets,
)
from geocrack.raster.mosaic_tags import MosaicTags
from geocrack.raster.sidecars import read_georeference
from geocrack.raster.validate import Checked, check_file

MOST_PIXELS = 500_000_000_000
LONGEST_SIDE_PX = 20_000_000
MOST_STREAM_BYTES = 1_500_000_000
"""For files that decode only from their start, such as a 500 MP JPEG."""
MOST_BLOCK_BYTES = 400_000_000
"""For one strip or tile, which GDAL holds in memory up to three times over."""
COARSEST_PIXEL_MM = 20.0
"""Above this, even a crack of the highest severity is narrower than a pixel."""

_RETILE = "Convert it with gdal_translate -co TILED=YES -co COMPRESS=DEFLATE -co BIGTIFF=YES"


@dataclass(frozen=True, kw_only=True, eq=False)
class Header:
    """An image's layout, bands, place and camera."""

    location: Location
    page: Page
    origin: Path | None = None
    """Where the user has it, if `location` is a copy that was unpacked from a zip."""
    companions: tuple[Path, ...]
    """Sidecars and VRT sources that hold its pixels."""
    driver: str
    box: Box
    block_shape: tuple[int, int]
    is_stream: bool
    """Whether a row can be decoded only after all the rows above it."""
    extents: tuple[Box, ...]
    """The parts of a VRT that have a source. With none listed, any part may."""
    is_lossy: bool
    is_linear: bool
    """Whether the file says that its values are proportional to light."""
    bands: Bands
    georeference: Georeference | None
    camera: Camera
    mosaic: MosaicTags
    acquired: str | None
    """When it was photographed, in ISO 8601 with no time zone."""

    @property
    def name(self) -> str:
        """The file's name, without its folder."""
        return file_name(self.location)

    @property
    def is_tiled(self) -> bool:
        """Whether a part can be decoded without the rest of its rows."""
        return not self.is_stream and self.block_shape[1] < self.box.shape[1]

    def frame(self, scale: Scale, shape: tuple[int, int]) -> tuple[Frame, list[str]]:
        """The frame of `shape` pixels on this file's grid, and what the user should know of it."""
        if self.georeference:
            frame, notices = frame_of_raster(shape, self.georeference, scale)
        else:
            frame, notices = frame_of_photo(shape, self.camera, scale)
        if scale.face_slope and frame.scaled:
            frame, notice = scale.face_slope.apply(frame)
            notices.append(notice)
        if frame.pixel_mm is None and self.georeference:  # a photo's frame has its own advice
            notices.append("It has no scale, so sizes are in pixels. Give one with --gsd.")
        elif frame.pixel_mm and frame.pixel_mm > COARSEST_PIXEL_MM:
            notices.append(
                f"At {format_length(frame.pixel_mm / 1000)} a pixel it is too coarse for cracks: "
                "most are invisible, and lines that are found may be something else."
            )
        return frame, notices


def read_header(
    location: Location, bands: Sequence[int] | None = None, page: Page = None
) -> Header:
    """Check a file and read its header. `bands` are the numbers of those to use as colours."""
    name = without_secrets(location)
    with reading(location, strict=False):
        checked = check_file(location) if isinstance(location, Path) else Checked()
        with open_dataset(location, checked.driver, page, with_pixels=False) as dataset:
            if not dataset.count:
                raise GeocrackError(
                    name, "it holds several rasters", "Export the one that you mean"
                )
            is_stream = checked.is_stream or decodes_in_order(dataset)
            chosen = Bands.of(name, dataset, bands)
            _check_limits(name, dataset, chosen.dtype, is_stream)
            mosaic = MosaicTags.parse(dataset.tags())
            return Header(
                location=location,
                page=page,
                companions=checked.companions,
                driver=checked.driver or dataset.driver,
                box=Box(0, 0, *dataset.shape),
                block_shape=dataset.block_shapes[0],
                is_stream=is_stream,
                extents=checked.extents,
                is_lossy=checked.has_lossy_source or is_lossy(dataset),
                is_linear=declares_linear_light(dataset),
                bands=chosen,
                georeference=read_georeference(location, page, dataset, mosaic),
                camera=read_camera(dataset),
                mosaic=mosaic,
                acquired=_acquired(dataset),
            )


def _acquired(dataset: DatasetReader) -> str | None:
    tags = dataset.tags() | dataset.tags(ns="EXIF") | dataset.tags(ns="IMAGERY")
    keys = ["EXIF_DateTimeOriginal", "ACQUISITIONDATETIME", "ACQUISITION_DATE"]
    # Other programs write the time of the export there, and OpenDroneMap that of the flight.
    if tags.get("TIFFTAG_SOFTWARE", "").startswith("ODM"):
        keys.append("TIFFTAG_DATETIME")
    for key in keys:
        text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", tags.get(key, "").strip())
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=None).isoformat(timespec="seconds")
    return None


def _check_limits(name: str, dataset: DatasetReader, dtype: np.dtype, is_stream: bool) -> None:
    rows, columns = dataset.shape
    size, pixel_bytes = f"{columns:,} x {rows:,} px", dataset.count * dtype.itemsize
    if rows * columns > MOST_PIXELS or max(rows, columns) > LONGEST_SIDE_PX:
        raise GeocrackError(
            name,
            f"at {size} it is past the limit of {MOST_PIXELS // 10**9} gigapixels "
            f"or {LONGEST_SIDE_PX:,} px a side",
            "Cut it into parts, and run each by itself",
        )
    block = dataset.shape if dataset.driver == "WEBP" else dataset.block_shapes[0]
    for part, pixels, limit in (
        ("it", rows * columns * is_stream, MOST_STREAM_BYTES),
        ("a single strip or tile", block[0] * block[1], MOST_BLOCK_BYTES),
    ):
        if pixels * pixel_bytes > limit:
            raise GeocrackError(
                name,
                f"at {size}, {part} must be decoded whole into "
                f"{pixels * pixel_bytes / 1e9:,.1f} GB, past the limit of {limit / 1e9} GB",
                _RETILE,
            )
