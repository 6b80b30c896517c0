"""HEIC and AVIF photos. rasterio's GDAL reads neither, so Pillow decodes them into memory."""

import io
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetWriter

from geocrack.raster.quiet import no_georeference_warning

if TYPE_CHECKING:
    from PIL.Image import Image

DRIVERS = {"HEIF": (".heic", ".heif", ".hif"), "AVIF": (".avif",)}


def driver_of(head: bytes) -> str | None:
    """Return "AVIF" or "HEIF" if a file that begins with these bytes is one."""
    brands = head[8 : int.from_bytes(head[:4])] if head[4:8] == b"ftyp" else b""
    if b"avif" in brands:
        return "AVIF"
    return "HEIF" if b"hei" in brands or b"mif1" in brands else None


def open_heif(path: Path, driver: str, *, with_pixels: bool) -> DatasetWriter:
    """Return a photo as a dataset in memory. Without its pixels, that takes no decoding."""
    from pi_heif.as_plugin import HeifImageFile
    from PIL.AvifImagePlugin import AvifImageFile

    with path.open("rb") as file:
        try:
            photo = AvifImageFile(file) if driver == "AVIF" else HeifImageFile(file)
            mode = "RGBA" if photo.has_transparency_data else "RGB"
            pixels = np.asarray(photo.convert(mode)) if with_pixels else None
        except (SyntaxError, ValueError, RuntimeError, EOFError, OSError) as error:
            raise RasterioError(str(error)) from None
    with no_georeference_warning():
        dataset = rasterio.open("", "w+", "MEM", *photo.size, len(mode), dtype="uint8")
        dataset.transform = rasterio.Affine.identity()  # which means none, unlike the default
    dataset.descriptions = ("red", "green", "blue", "alpha")[: len(mode)]
    if pixels is None:
        _copy_tags(photo, dataset)
    else:
        dataset.write(pixels.transpose(2, 0, 1))
    return dataset


def _copy_tags(photo: "Image", dataset: DatasetWriter) -> None:
    """Pass the tags through a JPEG of one pixel, so that GDAL names them as for any photo."""
    from PIL import Image

    jpeg = io.BytesIO()
    metadata = {key: photo.info[key] for key in ("exif", "icc_profile") if photo.info.get(key)}
    with suppress(ValueError):  # EXIF of over 64 kB
        Image.new("RGB", (1, 1)).save(jpeg, "JPEG", **metadata)
        with (
            no_georeference_warning(),
            rasterio.MemoryFile(jpeg.getvalue()) as file,
            file.open(driver="JPEG") as parsed,
        ):
            dataset.update_tags(**parsed.tags())
            dataset.update_tags(ns="COLOR_PROFILE", **parsed.tags(ns="COLOR_PROFILE"))
    xmp = photo.info.get("xmp") or b""
    dataset.update_tags(ns="xml:XMP", packet=xmp.decode(errors="replace"))
