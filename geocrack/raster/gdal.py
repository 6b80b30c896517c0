"""Opening files with GDAL so that damage is noticed, and putting its errors in the user's terms."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from geocrack.core.errors import GeocrackError
from geocrack.raster import heif
from geocrack.raster.quiet import no_georeference_warning

Location = Path | str
"""A local file, or a URL that the user typed."""
Page = int | str | None
"""One of several images in a file: the number of a TIFF's page, or a GeoPackage's table."""

DRIVERS = {
    "GTiff": (".tif", ".tiff", ".btf", ".gtiff"),
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "JP2OpenJPEG": (".jp2", ".j2k"),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "GPKG": (),  # most hold no raster, so they are not searched for as images are
    "VRT": (".vrt",),
}
"""The only GDAL drivers that may open an input, and the suffixes that a folder is searched for."""

IMAGE_SUFFIXES = {end for ends in (DRIVERS | heif.DRIVERS).values() for end in ends}

_PIXEL_DRIVERS = [driver for driver in DRIVERS if driver != "VRT"]
FORMATS = "Give a TIFF, JPEG, PNG, HEIC, AVIF, JPEG 2000, WebP, BMP, VRT or raster GeoPackage"
COPY_AGAIN = "Copy or export it again"
_HARMLESS = re.compile(
    r"Invalid SOS parameters|unknown JFIF revision|extraneous bytes before marker 0x(c|d[abd]|e|fe)"
    r"|: \d extraneous bytes before marker 0xd9"
)
"""Faults in a JPEG's header or padding. Some cameras write one into every photo."""
_OPTIONS = {
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # or half a PNG reads in silence
    "GDAL_GEOREF_SOURCES": "PAM,INTERNAL,TABFILE",  # GDAL misreads untidy world files
    "GDAL_HTTP_CONNECTTIMEOUT": "20",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
}


class HarmlessJpegError(GeocrackError):
    """libjpeg complains of something that harms no pixel, so the file can be read less strictly."""


class UnknownFormatError(GeocrackError):
    """The file holds no image that can be read."""


class _Complaints(threading.local):
    """Of damage to a JPEG inside a TIFF, GDAL only warns, and rasterio only logs it."""

    latest: str | None = None

    def note(self, record: logging.LogRecord) -> bool:
        found = re.search(r"(Corrupt JPEG data|Premature end of JPEG).*", record.getMessage())
        if found and not _HARMLESS.search(found[0]):
            self.latest = found[0]
        return True


_COMPLAINTS = _Complaints()
for _logger in ("rasterio._env", "rasterio._err"):
    logging.getLogger(_logger).addFilter(_COMPLAINTS.note)


def is_url(text: object) -> bool:
    """Whether it is the address of a file on a server."""
    return isinstance(text, str) and bool(re.match(r"(https?|ftp|s3|gs|az)://", text, re.I))


def without_secrets(location: Location) -> str:
    """A location fit for messages and results: URLs lose their password and signature."""
    if isinstance(location, Path):
        return str(location)
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", location)


def file_name(location: Location) -> str:
    """The last part of a path or URL."""
    if isinstance(location, Path):
        return location.name
    return unquote(without_secrets(location).rstrip("/").rpartition("/")[2])


@contextmanager
def reading(location: Location, *, strict: bool = True) -> Iterator[None]:
    """Set GDAL up to notice damage, and report any failure as a fault of this file."""
    name = without_secrets(location)
    options = {
        "GDAL_ERROR_ON_LIBJPEG_WARNING": strict,  # or a damaged JPEG reads in silence
        # A folder may hold thousands of photos, and sidecars on a server cannot be vetted.
        "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR" if is_url(location) else "TRUE",
    }
    try:
        with rasterio.Env(**_OPTIONS, **options):
            _COMPLAINTS.latest = None
            yield
            if _COMPLAINTS.latest:
                raise RasterioError(_COMPLAINTS.latest)
    except (RasterioError, CPLE_BaseError) as error:
        raise _explained(location, _detail(location, error), strict) from error
    except UnicodeEncodeError as error:
        name = name.encode(errors="replace").decode()
        raise GeocrackError(name, "its path is not valid UTF-8", "Rename it") from error
    except FileNotFoundError as error:
        raise GeocrackError(error.filename, "there is no such file", "Check the path") from error
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        remedy = "Check its permissions and its drive"
        raise GeocrackError(error.filename or name, cause, remedy) from error


def _detail(location: Location, error: BaseException) -> str:
    """GDAL's own words for the first cause of an error, without any secret of a URL."""
    while error.__cause__:
        error = error.__cause__
    detail = str(error).replace(str(location), without_secrets(location))
    # libtiff names a file by all that follows its last slash, signature included.
    if is_url(location) and (tail := str(location).rpartition("/")[2]):
        detail = detail.replace(tail, file_name(location))
    return " ".join(detail.split()).rstrip(".")


def _explained(location: Location, detail: str, strict: bool) -> GeocrackError:
    name = without_secrets(location)
    if "not recognized as" in detail:
        return UnknownFormatError(name, "it is not an image in a known format", FORMATS)
    if strict and _HARMLESS.search(detail):
        return HarmlessJpegError(name, f"its JPEG header has a fault ({detail})", COPY_AGAIN)
    if "GDAL_ALLOW_LARGE_LIBJPEG_MEM_ALLOC" in detail:
        cause = "as a progressive JPEG it needs over 500 MB to decode, which is past the limit"
        return GeocrackError(name, cause, "Export it as a tiled TIFF or a plain JPEG")
    if is_url(location):
        remedy = "Check the address, or download the file first"
        return GeocrackError(name, f"it cannot be read ({detail})", remedy)
    return GeocrackError(name, f"it is cut off or damaged ({detail})", COPY_AGAIN)


def open_dataset(
    location: Location, driver: str | None = None, page: Page = None, *, with_pixels: bool = True
) -> DatasetReader:
    """Open a file that `check_file` has passed. Call it inside `reading`.

    `with_pixels=False` spares decoding a HEIC or AVIF photo whose size and tags alone are wanted.
    """
    if driver in heif.DRIVERS:
        return heif.open_heif(Path(location), driver, with_pixels=with_pixels)
    path = str(location.absolute()) if isinstance(location, Path) else location
    if isinstance(page, int) and page > 1:  # only by its plain name does the first have its mask
        path = f"GTIFF_DIR:{page}:{'/vsicurl/' if is_url(location) else ''}{path}"
    options = {"TABLE": page} if isinstance(page, str) else {}
    drivers = [driver] if driver else _PIXEL_DRIVERS
    with no_georeference_warning():
        dataset = DatasetReader(path, driver=drivers, sharing=False, **options)
    # GDAL follows this tag to any file or host as soon as it is asked for a mask.
    if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        dataset.close()
        remedy = "Remove OVERVIEW_FILE from its metadata or its .aux.xml"
        raise GeocrackError(without_secrets(location), "it refers to overviews elsewhere", remedy)
    return dataset


def block_extent(dataset: DatasetReader, row: int, column: int, band: int) -> tuple[int, int]:
    """The offset and size of a TIFF's tile or strip. Both are 0 if a sparse file leaves it out."""
    place = f"{column}_{row}"
    offset = dataset.get_tag_item(f"BLOCK_OFFSET_{place}", "TIFF", band)
    size = dataset.get_tag_item(f"BLOCK_SIZE_{place}", "TIFF", band)
    return int(offset or 0), int(size or 0)


def is_lossy(dataset: DatasetReader) -> bool:
    """Whether its compression may have changed the pixels."""
    compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    lossy = {"JPEG", "WEBP", "JP2OpenJPEG", "JXL", "GPKG"}
    return not lossy.isdisjoint([dataset.driver, *compression.split()])


def decodes_in_order(dataset: DatasetReader) -> bool:
    """Whether a row can be decoded only after all the rows above it."""
    if dataset.driver != "GTiff":
        return dataset.driver in ("JPEG", "PNG", "WEBP")
    # GDAL presents one large compressed strip as rows that have no place in the file.
    first, second = (dataset.get_tag_item(f"BLOCK_OFFSET_0_{row}", "TIFF", 1) for row in (0, 1))
    is_in_rows = dataset.block_shapes[0][0] == 1 and dataset.compression is not None
    return is_in_rows and first is not None and second in (None, first)
