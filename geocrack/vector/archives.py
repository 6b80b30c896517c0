"""Finding the datasets in a folder or a zip file, whatever its layout."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from geocrack.core.errors import GeocrackError
from geocrack.vector.guards import read_header

_DATASETS = {".shp", ".gpkg", ".geojson", ".geojsonl", ".gml", ".kml", ".dxf", ".fgb", ".tab"}
_DATASETS |= {".mif", ".sqlite", ".gdb", ".zip", ".kmz"}
_DATA_OR_METADATA = {".json", ".xml", ".csv"}
_HAS_GEOMETRY = re.compile(
    rb'"features"|"coordinates"|(featureM|:m)embers?>|(POLYGON|LINESTRING|CURVE)[ ZM]*\('
)
_NOT_UNPACKED = {".tif", ".tiff", ".jpg", ".jpeg", ".jp2", ".png", ".ecw", ".pdf", ".las", ".laz"}
_DEEPEST_NESTING = 3
"""Zip files within zip files. By judgement: a download may hold a zipped KMZ."""


def find_datasets(
    path: Path, name: Path, scratch: Path, depth: int = 0
) -> Iterator[tuple[Path, Path]]:
    """Yield the path and the display name of each vector dataset in `path`, which is called `name`.

    `path` is a dataset, a folder or a zip file, such as a KMZ. Zip files are unpacked under
    `scratch`, so that their members are checked and read like any other file.
    """
    if read_header(path).startswith(b"PK"):
        if depth == _DEEPEST_NESTING:
            raise GeocrackError(name, "it is zipped too many times over", "Unpack it first")
        path = _unpack(path, name, scratch)
        depth += 1
    if not path.is_dir() or path.suffix.lower() == ".gdb":
        yield path, name
        return
    for member in sorted(path.iterdir()):
        is_hidden = member.name.startswith((".", "__MACOSX"))
        is_subfolder = depth > 0 and member.is_dir()
        if not is_hidden and (is_subfolder or _is_dataset(member)):
            yield from find_datasets(member, name / member.name, scratch, depth)


def _is_dataset(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in _DATA_OR_METADATA:
        return bool(_HAS_GEOMETRY.search(read_header(path)))
    return suffix in _DATASETS


def _unpack(path: Path, name: Path, scratch: Path) -> Path:
    """Unpack all but the pictures and documents of a zip file into a new folder."""
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if PurePosixPath(member.filename).suffix.lower() not in _NOT_UNPACKED
        ]
        if sum(member.file_size for member in members) > shutil.disk_usage(scratch).free / 2:
            cause = "it is too large to unpack in the temporary folder"
            raise GeocrackError(name, cause, "Unpack it first")
        is_geodatabase = "a00000001.gdbtable" in archive.namelist()
        folder = tempfile.mkdtemp(".gdb" if is_geodatabase else "", dir=scratch)
        for member in members:
            member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
            archive.extract(member, folder)
    return Path(folder)
