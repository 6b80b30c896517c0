"""Reading the layers of a vector file, a folder or a zip file."""

import re
import shutil
import tempfile
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import pyogrio
from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError

from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath, user_path
from geocrack.vector.archives import find_datasets
from geocrack.vector.encodings import read_shapefile
from geocrack.vector.guards import read_header, refers_elsewhere
from geocrack.vector.measures import read_measures
from geocrack.vector.paths import pyogrio_path
from geocrack.vector.table import read_typed_table

MEASURES = "M values"
"""The column that holds each line's M values, as an array with one for each vertex, or None."""

_SAVE_AS = "Save it as a GeoPackage, GeoJSON, shapefile or KML"
_WKT_COLUMN = re.compile("wkt(_?geom(etry)?)?|(the_)?geom(etry)?(_wkt)?")
_LARGEST_CSV_MB = 1000


@dataclass(frozen=True, kw_only=True)
class VectorLayer:
    """One layer of a vector file."""

    name: str
    table: GeoDataFrame
    file: Path = Path()
    """The dataset that holds it. Within a zip file, that is a path such as roads.zip/a/b.shp."""
    is_encoding_in_doubt: bool = False


def read_layers(path: UserPath, columns: list[str] | None = None) -> dict[str, GeoDataFrame]:
    """Read each layer that has geometry, by name, with `columns` or else with all its fields."""
    return {layer.name: layer.table for layer in read_vector(path, columns)}


def read_vector(
    path: UserPath, columns: list[str] | None = None, *, measures: bool = False
) -> list[VectorLayer]:
    """Read the layers that have geometry from a file, or from every dataset in a folder or zip.

    Only `columns` are read, if given. With `measures`, each layer gains the column `MEASURES`.
    Layers of one name in several datasets are told apart by the datasets' paths.
    """
    path = user_path(path)
    layers: list[VectorLayer] = []
    with tempfile.TemporaryDirectory() as scratch, _reporting_errors(path):
        for dataset, name in find_datasets(path, path, Path(scratch)):
            with _reporting_errors(name):
                if refers_elsewhere(dataset):
                    raise GeocrackError(name, "it refers to data that is kept elsewhere", _SAVE_AS)
                if dataset.suffix.lower() in (".csv", ".tsv", ".psv"):
                    dataset = _tidy_csv(dataset, name, Path(scratch))
                layers += _read_dataset(dataset, name, columns, measures)
    uses = Counter(layer.name for layer in layers)
    return [
        replace(layer, name=(layer.file.relative_to(path) / layer.name).as_posix())
        if uses[layer.name] > 1
        else layer
        for layer in layers
    ]


def _read_dataset(
    path: Path, name: Path, columns: list[str] | None, measures: bool
) -> Iterator[VectorLayer]:
    is_gml = b"opengis.net/gml" in read_header(path)
    options = {"DOWNLOAD_SCHEMA": "NO", "WRITE_GFS": "NO"} if is_gml else {}
    with pyogrio_path(path) as source:
        for index, layer_name in _spatial_layers(source, options):
            read = partial(
                pyogrio.read_dataframe, source, index, columns=columns, on_invalid="fix", **options
            )
            if path.suffix.lower() == ".shp":
                has_cpg = any(path.with_suffix(suffix).exists() for suffix in (".cpg", ".CPG"))
                table, is_in_doubt = read_shapefile(read, has_cpg)
            else:  # pyogrio would read a CSV file in the system's code page
                table = read(encoding="UTF-8" if path.suffix == ".csv" else None)
                is_in_doubt = False
            if measures:
                table[MEASURES] = read_measures(source, index, table.geometry.array, **options)
            # Older GDAL, as in QGIS 3.22, gives a GeoPackage layer with no CRS this one.
            if table.crs is not None and table.crs.name.lower() == "undefined geographic srs":
                table = table.set_crs(None, allow_override=True)
            yield VectorLayer(
                name=path.stem if layer_name == source.stem else layer_name,
                table=table,
                file=name,
                is_encoding_in_doubt=is_in_doubt,
            )


def _spatial_layers(source: Path, options: dict[str, str]) -> list[tuple[int, str]]:
    """The index and name of each layer that has geometry."""
    if not options:
        listed = enumerate(pyogrio.list_layers(source))
        return [(index, name) for index, (name, geometry_type) in listed if geometry_type]
    layers = []
    for index in count():  # `list_layers` takes no options, and would fetch a GML file's schema
        try:
            info = pyogrio.read_info(source, index, **options)
        except DataLayerError:
            break
        if info["geometry_type"]:
            layers.append((index, info["layer_name"]))
    return layers


def _tidy_csv(path: Path, name: Path, scratch: Path) -> Path:
    """Copy a table with a WKT column, without its title rows, in the one form that GDAL reads."""
    try:
        table = read_typed_table(
            path,
            lambda names: any(map(_WKT_COLUMN.fullmatch, names)),
            "name,WKT",
            largest_mb=_LARGEST_CSV_MB,
        )
    except GeocrackError as error:
        raise GeocrackError(name, *error.args[1:]) from error
    wkt_column = next(filter(_WKT_COLUMN.fullmatch, table))
    copy = Path(tempfile.mkdtemp(dir=scratch), f"{path.stem}.csv")
    table.rename(columns={wkt_column: "WKT"}).to_csv(copy)  # with the line numbers as a column
    if path.with_suffix(".prj").is_file():
        shutil.copyfile(path.with_suffix(".prj"), copy.with_suffix(".prj"))
    return copy


@contextmanager
def _reporting_errors(name: Path) -> Iterator[None]:
    """Turn each failure to read into a `GeocrackError`, and drop GDAL's warnings."""
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
    except FileNotFoundError as error:
        raise GeocrackError(name, "there is no such file", "Check the path") from error
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise GeocrackError(name, cause, "Check its permissions and its drive") from error
    except UnicodeDecodeError as error:
        cause = "the encoding of its text is not UTF-8"
        raise GeocrackError(name, cause, "Save it again as UTF-8") from error
    except (
        RuntimeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:  # pyogrio raises the first
        detail = " ".join(str(error).split(";")[0].split()).rstrip(".")
        raise GeocrackError(name, f"it is no readable vector file ({detail})", _SAVE_AS) from error
    for warning in caught:  # GDAL only warns of broken WKT, and leaves that row with no geometry
        if found := re.search("invalid WKT: (.{0,60})", str(warning.message)):
            cause = f"the geometry that begins {found[1]!r} cannot be read"
            raise GeocrackError(name, cause, "Correct that row, or remove it")
