"""From the files and folders that the user gave to the photos or videos that they mean."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.raster.gdal import IMAGE_SUFFIXES, reading

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".mts", ".ts", ".webm")
MOST_PHOTOS = 10_000
_PHOTO_SUFFIXES = IMAGE_SUFFIXES - {".vrt", ".gpkg"}


def find_inputs(given: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Return the photos and the videos, each once. One of the two lists is empty."""
    found = {path.resolve(): path for each in given for path in _expanded(each)}
    videos = [path for path in found.values() if path.suffix.lower() in VIDEO_SUFFIXES]
    photos = [path for path in found.values() if path.suffix.lower() not in VIDEO_SUFFIXES]
    if not found:
        raise UsageError("INPUT", "none was given", "Name photos, a folder or a video")
    if photos and videos:
        raise UsageError("INPUT", "it has both photos and video", "Make a mosaic of each by itself")
    if len(photos) > MOST_PHOTOS:
        cause = f"{len(photos):,} photos are past the limit of {MOST_PHOTOS:,}"
        raise UsageError("INPUT", cause, "Make a mosaic of each part of the site")
    return photos, videos


def _expanded(path: Path) -> Iterator[Path]:
    """A file, or a folder's photos, or else its videos. A camera's card often holds both."""
    with reading(path):
        path.stat()
        files = sorted(path.rglob("*"), key=_natural_order) if path.is_dir() else None
    if files is None:
        yield path
        return
    files = [x for x in files if not any(p.startswith(".") for p in x.relative_to(path).parts)]
    photos = [file for file in files if file.suffix.lower() in _PHOTO_SUFFIXES]
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    if not photos and not videos:
        remedy = "Give a folder of JPEG, TIFF or PNG photos, or a video"
        raise GeocrackError(path, "the folder holds no pictures", remedy)
    yield from videos if videos and len(photos) < 2 else photos


def _natural_order(path: Path) -> list[str | int]:
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
