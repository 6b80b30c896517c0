"""From the paths, folders, URLs and open datasets that the user gave to a list of files."""

import atexit
import os
import re
import shutil
import tempfile
import unicodedata
import urllib.request
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple, TypeAlias

import rasterio.shutil
from rasterio.io import DatasetReader, DatasetReaderBase

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.paths import user_path
from geocrack.raster.gdal import (
    DRIVERS,
    FORMATS,
    IMAGE_SUFFIXES,
    Location,
    file_name,
    is_url,
    reading,
    without_secrets,
)
from geocrack.raster.validate import RAW_SUFFIXES
from geocrack.results.manifest import MANIFEST, read_manifest

Input: TypeAlias = str | os.PathLike[str] | DatasetReaderBase

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}
_READ_WHOLE = {".zip", ".heic", ".heif", ".hif", ".avif"}
"""GDAL does not read these from a server."""
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d|index\.html|summary\.json|.*\.csv", re.I)
_LONGEST_STEM_BYTES = 120


class Found(NamedTuple):
    """A file, and the folder that the user gave if the file was found in one."""

    location: Location
    folder: Path | None


def find(
    inputs: Input | Iterable[Input], suffixes: Collection[str] = IMAGE_SUFFIXES
) -> list[Found]:
    """Return each file once, in the order given. Folders are searched for these suffixes."""
    found: dict[Location, Found] = {}
    for given in _listed(inputs):
        for entry in _expand(locate(given), suffixes):
            place = entry.location
            found.setdefault(os.path.realpath(place) if isinstance(place, Path) else place, entry)
    if not found:
        raise UsageError("INPUT", "none was given", "Name a raster, a photo or a folder")
    return list(found.values())


def search(folder: Path, suffixes: Collection[str], skip: Collection[Path] = ()) -> Iterator[Path]:
    """Yield the files at any depth, but none that is hidden or that an earlier run wrote."""
    paths = sorted(folder.iterdir(), key=_natural_order)
    skip = {*skip, *(folder / name for name in read_manifest(folder / MANIFEST))}
    stems = {path.stem for path in paths if path.suffix.lower() in IMAGE_SUFFIXES}
    for path in paths:
        if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS or path in skip:
            continue
        if path.is_dir():
            if not path.is_symlink() and not _is_copied_result(path):
                yield from search(path, suffixes, skip)
        elif path.suffix.lower() in suffixes:
            yield path
        elif path.suffix.lower() in RAW_SUFFIXES and path.stem not in stems:
            yield path  # to be listed as failed, and not left out in silence


def anchored(inputs: Input | Iterable[Input]) -> list[Location]:
    """Return the inputs with absolute paths, for processes that have another working folder."""
    locations = map(locate, _listed(inputs))
    return [each.absolute() if isinstance(each, Path) else each for each in locations]


def locate(given: Input) -> Location:
    """Return a path or URL that any thread or process can open."""
    if isinstance(given, DatasetReaderBase):
        return _locate_dataset(given)
    if not isinstance(given, str | os.PathLike):
        cause = f"{type(given).__name__} is not a kind of input"
        raise UsageError("INPUT", cause, "Give a path, a URL or an open rasterio dataset")
    return _locate_url(str(given)) if is_url(given) else user_path(given)


def folder_names(names: list[str]) -> list[str]:
    """Return for each file name a folder name that is safe on every system and equals no other."""
    stems = [_safe(Path(name).stem) for name in names]
    counts = Counter(map(_folded, stems))
    taken = {stem for stem, count in counts.items() if count == 1}
    for index, (name, stem) in enumerate(zip(names, stems, strict=True)):
        if counts[_folded(stem)] > 1:
            base = stems[index] = _safe(f"{stem}_{Path(name).suffix[1:]}".rstrip("_"))
            number = 1
            while _folded(stems[index]) in taken:
                number += 1
                stems[index] = f"{base}_{number}"
            taken.add(_folded(stems[index]))
    return stems


def scratch_file(name: str) -> Path:
    """Return a path in a temporary folder of its own, which lasts as long as the process."""
    folder = tempfile.mkdtemp(prefix="geocrack-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder, name)


def _listed(inputs: Input | Iterable[Input]) -> Iterable[Input]:
    return [inputs] if isinstance(inputs, str) or not isinstance(inputs, Iterable) else inputs


def _expand(location: Location, suffixes: Collection[str]) -> list[Found]:
    if not isinstance(location, Path):
        return [Found(location, None)]
    with reading(location):
        location.stat()  # a mistyped name stops the run before it starts
        if not location.is_dir():
            return [Found(location, None)]
        found = [Found(path, location) for path in search(location, suffixes)]
    if not found:
        raise GeocrackError(location, "the folder holds no images", FORMATS)
    return found


def _is_copied_result(folder: Path) -> bool:
    """Copying a result by hand often loses its hidden list of files."""
    has_results = all((folder / name).exists() for name in ("map.html", "summary.json"))
    return has_results and not (folder / MANIFEST).exists()


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _locate_dataset(dataset: DatasetReaderBase) -> Location:
    if dataset.closed:
        raise UsageError(dataset.name, "the dataset is closed", "Pass it while it is open")
    if type(dataset) is DatasetReader and not dataset.options:
        if is_url(dataset.name):
            return dataset.name
        if Path(dataset.name).is_file() and dataset.driver in DRIVERS:
            return Path(dataset.name)
    # It is in memory, warped or being written, so opening its name would give something else.
    copy = scratch_file(f"{_safe(Path(dataset.name).stem)}.tif")
    with reading(copy):
        rasterio.shutil.copy(
            dataset, copy, driver="GTiff", tiled=True, compress="zstd", zstd_level=1, bigtiff="yes"
        )
    return copy


def _locate_url(url: str) -> Location:
    """The URL, or a copy of its file if the server cannot send parts of it."""
    if not url.lower().startswith("http"):
        return url
    try:
        is_read_whole = Path(file_name(url)).suffix.lower() in _READ_WHOLE
        request = urllib.request.Request(
            url, headers={} if is_read_whole else {"Range": "bytes=0-0"}
        )
        response = urllib.request.urlopen(request, timeout=20)
    except (OSError, ValueError, HTTPException):
        return url  # opening it will say what is wrong
    if response.status == HTTPStatus.PARTIAL_CONTENT:
        response.close()
        return url
    copy = scratch_file(_safe(file_name(url)))
    try:
        with response, copy.open("wb") as file:
            shutil.copyfileobj(response, file)
    except (OSError, ValueError, HTTPException) as error:
        remedy = f"Download it yourself, or free space in {copy.parents[1]}"
        raise GeocrackError(
            without_secrets(url), f"its download failed ({error})", remedy
        ) from error
    return copy


def _safe(stem: str) -> str:
    stem = re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", stem)
    stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore").strip(" .") or "image"
    return f"{stem}_" if _RESERVED.fullmatch(stem) else stem


def _folded(name: str) -> str:
    """As Windows and macOS compare names."""
    return unicodedata.normalize("NFC", name).casefold()
