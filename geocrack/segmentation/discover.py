"""From what the user gave to the files that it means."""

import atexit
import os
import re
import shutil
import tempfile
import unicodedata
import urllib.request
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple, TypeAlias

import rasterio.shutil
from rasterio.io import DatasetReader, DatasetReaderBase

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.raster.gdal import DRIVERS, Location, file_name, is_url, reading, without_secrets
from geocrack.raster.header import read_header
from geocrack.raster.validate import UNDEVELOPED
from geocrack.results.manifest import MANIFEST, read_manifest

Input: TypeAlias = str | os.PathLike[str] | DatasetReaderBase

_SUFFIXES = {suffix for suffixes in DRIVERS.values() for suffix in suffixes}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}
_ELEVATION = re.compile(r"(.*[\W_])?d[st]m([\W_].*)?\.tiff?", re.I)
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d|index\.html|summary\.json|.*\.csv", re.I)
_LONGEST_STEM_BYTES = 120


class Found(NamedTuple):
    location: Location
    folder: Path | None
    """The folder that the user gave, if the file was found in one."""


def find(inputs: Input | Iterable[Input]) -> list[Found]:
    """Each file once, in the order given, with folders searched through."""
    found: dict[Location, Found] = {}
    for given in _listed(inputs):
        for entry in _expand(given):
            place = entry.location
            found.setdefault(os.path.realpath(place) if isinstance(place, Path) else place, entry)
    if not found:
        raise UsageError("INPUT", "none was given", "Name a raster, a photo or a folder")
    return list(found.values())


def anchored(inputs: Input | Iterable[Input]) -> list[Location]:
    """For processes that have another working folder."""
    locations = map(locate, _listed(inputs))
    return [each.absolute() if isinstance(each, Path) else each for each in locations]


def _listed(inputs: Input | Iterable[Input]) -> Iterable[Input]:
    return [inputs] if isinstance(inputs, str) or not isinstance(inputs, Iterable) else inputs


def locate(given: Input) -> Location:
    """A path or URL that any thread or process can open."""
    if isinstance(given, DatasetReaderBase):
        return _locate_dataset(given)
    if not isinstance(given, str | os.PathLike):
        raise UsageError(
            "INPUT",
            f"{type(given).__name__} is not a kind of input",
            "Give a path, a URL or an open rasterio dataset",
        )
    return _locate_url(str(given)) if is_url(given) else Path(given).expanduser()


def folder_names(names: list[str]) -> list[str]:
    """For each file name, a folder name that is safe on every system and equals no other."""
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


def _expand(given: Input) -> Iterator[Found]:
    location = locate(given)
    if not isinstance(location, Path):
        yield Found(location, None)
        return
    with reading(location):
        location.stat()  # a mistyped name stops the run before it starts
        paths = list(_search(location)) if location.is_dir() else None
    if paths is None:
        yield Found(location, None)
    elif paths:
        yield from (Found(path, location) for path in paths)
    else:
        remedy = f"Give a folder with {', '.join(sorted(_SUFFIXES))} files"
        raise GeocrackError(location, "the folder holds no pictures", remedy)


def _search(folder: Path, written: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Pictures at any depth, without those that an earlier run wrote."""
    paths = sorted(folder.iterdir(), key=_natural_order)
    written |= {folder / name for name in read_manifest(folder / MANIFEST)}
    developed = {path.stem for path in paths if path.suffix.lower() in _SUFFIXES}
    for path in paths:
        if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS or path in written:
            continue
        if path.is_dir():
            if not path.is_symlink() and not _is_copied_result(path):
                yield from _search(path, written)
        elif path.suffix.lower() in _SUFFIXES and not _is_elevation(path):
            yield path
        elif path.suffix.lower() in UNDEVELOPED and path.stem not in developed:
            yield path  # to be listed as failed, and not left out in silence


def _is_elevation(path: Path) -> bool:
    """Photogrammetry programs write a surface model beside the orthomosaic."""
    if _ELEVATION.fullmatch(path.name):
        with suppress(GeocrackError):
            return len(read_header(path).bands.colour) == 1
    return False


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
        request = urllib.request.Request(url, headers={"Range": "bytes=0-0"})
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


def scratch_file(name: str) -> Path:
    """A path in a folder of its own, which lasts as long as the process."""
    folder = tempfile.mkdtemp(prefix="geocrack-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder, name)


def _safe(stem: str) -> str:
    stem = re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", stem)
    stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore").strip(" .") or "picture"
    return f"{stem}_" if _RESERVED.fullmatch(stem) else stem


def _folded(name: str) -> str:
    """As Windows and macOS compare names."""
    return unicodedata.normalize("NFC", name).casefold()
