"""Reading the layers of a vector file."""

import json
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from geocrack.core.errors import GeocrackError
from geocrack.raster.gdal import reading

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_SAVE_AS = "Save it as a GeoPackage, GeoJSON, shapefile or KML"
_POINTS_ELSEWHERE = re.compile(
    rb"<(OGRVRT|OGRWFS)DataSource|WFS_Capabilities|<GDAL_W|gdal_streamed_alg|Capabilities\b", re.I
)


def closed(geometry: shapely.Geometry) -> shapely.Geometry:
    """CAD files draw an area as a closed line."""
    is_ring = isinstance(geometry, shapely.LineString) and geometry.is_ring
    return shapely.Polygon(geometry.coords) if is_ring else geometry


def read_layers(path: Path, columns: list[str] | None = None) -> "dict[str, GeoDataFrame]":
    """Each layer that has geometry, by name, with `columns` or else with all its fields."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with reading(path):
            _refuse_references(path)
            _refuse_nul(path)
        with _refusing_broken_wkt(path), _as_gdal_takes_it(path) as file:
            if _is_gml(path):
                options = {"DOWNLOAD_SCHEMA": "NO", "WRITE_GFS": "NO"}
                return {path.stem: pyogrio.read_dataframe(file, columns=columns, **options)}
            return {
                layer: _without_stand_in_crs(
                    pyogrio.read_dataframe(file, layer=layer, columns=columns, on_invalid="fix")
                )
                for layer, geometry_type in pyogrio.list_layers(file)
                if geometry_type
            }
    except (DataSourceError, DataLayerError, ValueError, zipfile.BadZipFile) as error:
        detail = " ".join(str(error).split(";")[0].split()).rstrip(".")
        raise GeocrackError(path, f"it is no readable vector file ({detail})", _SAVE_AS) from error


def _refuse_nul(path: Path) -> None:
    """GDAL would drop the rest of that line."""
    is_table = path.suffix.lower() in (".csv", ".tsv", ".psv") and path.is_file()
    content, nul, _ = path.read_bytes().partition(b"\0") if is_table else (b"", b"", b"")
    if nul:
        cause = f"line {len((content + nul).splitlines())} holds a NUL byte"
        raise GeocrackError(path, cause, "Save it again as CSV in UTF-8")


@contextmanager
def _refusing_broken_wkt(path: Path) -> Iterator[None]:
    """GDAL only warns of it, and leaves that row with no geometry. Other warnings are dropped."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    for text in (str(warning.message) for warning in caught):
        if found := re.search("invalid WKT: (.{0,60})", text):
            cause = f"the geometry that begins {found[1]!r} cannot be read"
            raise GeocrackError(path, cause, "Correct that row, or remove it")


def _without_stand_in_crs(table: "GeoDataFrame") -> "GeoDataFrame":
    """Older GDAL, as in QGIS 3.22, gives a GeoPackage layer with no CRS one in degrees."""
    is_stand_in = table.crs is not None and table.crs.name.lower() == "undefined geographic srs"
    return table.set_crs(None, allow_override=True) if is_stand_in else table


@contextmanager
def _as_gdal_takes_it(path: Path) -> Iterator[str]:
    """pyogrio reads no KMZ, and takes what precedes a "!" for an archive."""
    is_kmz = path.suffix.lower() == ".kmz"
    if not is_kmz and "!" not in str(path.absolute()):
        yield str(path.absolute())  # some relative names pass for URLs or connection strings
        return
    with tempfile.TemporaryDirectory() as scratch:
        if is_kmz:
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.lower().endswith(".kml")]
                copy = Path(scratch, "doc.kml")
                copy.write_bytes(archive.read(names[0]) if names else b"")
            _refuse_references(copy)
        else:
            for part in path.parent.iterdir():
                if part.stem == path.stem and part.is_file():
                    shutil.copyfile(part, Path(scratch, f"layer{part.suffix}"))
            copy = Path(scratch, f"layer{path.suffix}")
        yield str(copy)


def _is_gml(path: Path) -> bool:
    return b"opengis.net/gml" in _start(path)


def _start(path: Path) -> bytes:
    if path.is_dir():
        return b""
    with path.open("rb") as file:
        return file.read(8192)


def _refuse_references(path: Path) -> None:
    """Some vector formats are instructions to fetch data from a server or from other files."""
    start = _start(path)
    refers = bool(_POINTS_ELSEWHERE.search(start.partition(b"\0")[0]))
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            suffixes = {Path(name).suffix.lower() for name in archive.namelist()}
        if not suffixes & {".shp", ".kml", ".gdbtable"} or suffixes & {".vrt", ".gml", ".geojson"}:
            raise GeocrackError(path, "it is not a zipped shapefile or KML", "Unpack it first")
    elif start.lstrip(b"\xef\xbb\xbf \t\r\n\x1e").startswith(b"{"):
        text = path.read_text("utf-8-sig", errors="replace")
        types = re.findall(r'"type"\s*:\s*("(?:[^"\\]|\\.)*")', text, re.I)
        refers |= any(json.loads(kind).lower().startswith(("link", "url")) for kind in set(types))
    if refers:
        raise GeocrackError(path, "it refers to data that is kept elsewhere", _SAVE_AS)
