"""Writing GeoPackages that open in QGIS with their styles."""

import sqlite3
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyogrio
from pyproj import CRS

from geocrack.core.fields import LAYERS, Layer
from geocrack.results.disk import write_error
from geocrack.results.editing import transaction
from geocrack.results.files import Summary, reporting_gdal_errors
from geocrack.results.findings import ResultLayers, conform_to_layer, empty_layer
from geocrack.results.read_layers import stored_layers
from geocrack.results.result import station_points
from geocrack.results.styles import Style, qml, result_styles
from geocrack.vector.paths import pyogrio_path

_STATIONS_AT_ONCE = 200_000
"""As Shapely points, this many take about 50 MB."""

_NO_CRASH_SAFETY = {"OGR_SQLITE_SYNCHRONOUS": "OFF", "OGR_SQLITE_JOURNAL": "MEMORY"}
_GDAL_OPTIONS_LOCK = threading.Lock()

_MOST_ROWS_UNINDEXED = 500
"""So few are drawn at once anyway, and an index would be a quarter of a small photo's file."""
_SMALL_BYTES = 500_000
_SHRINK_PAGES = "PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY; PRAGMA page_size=1024; VACUUM"
"""Each of some 40 tables takes a page at least, which is most of a small photo's file.
With pages of 512 bytes, GDAL would build spatial indexes that SQLite refuses."""

_CREATE_STYLE_TABLE = (
    """CREATE TABLE IF NOT EXISTS layer_styles (
        id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
        f_table_catalog TEXT(256) DEFAULT '', f_table_schema TEXT(256) DEFAULT '',
        f_table_name TEXT(256), f_geometry_column TEXT(256), styleName TEXT(30),
        styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, owner TEXT(30),
        ui TEXT(30), update_time DATETIME
    )""",
    """INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier)
    VALUES ('layer_styles', 'attributes', 'layer_styles')""",
)
_DELETE_OUR_STYLE = """
    DELETE FROM layer_styles
    WHERE f_table_name = ? AND styleName = 'geocrack' AND update_time IS NULL
"""
_INSERT_STYLE = """
    INSERT INTO layer_styles (f_table_name, f_geometry_column, styleName, styleQML, useAsDefault)
    SELECT ?1, ?2, 'geocrack', ?3, count(*) = 0
    FROM layer_styles WHERE f_table_name = ?1 AND useAsDefault
"""


class StyledLayer(NamedTuple):
    """One layer of a GeoPackage to be written: its rows, its fields and its QGIS style."""

    table: pd.DataFrame | Iterable[pd.DataFrame]
    """The rows: whole or, to save memory, in one or more parts."""
    layer: Layer
    """Columns that it does not name are written after those that it does."""
    style: Style = Style()


def write_result_geopackage(path: Path, result: ResultLayers) -> None:
    """Write a result's cracks.gpkg."""
    styles = result_styles(result.summary, result.crs)
    stations = (
        station_points(result.stations.iloc[start : start + _STATIONS_AT_ONCE], result.crs)
        for start in range(0, max(len(result.stations), 1), _STATIONS_AT_ONCE)
    )
    tables = {
        "cracks": result.cracks,
        "stations": stations,
        "coverage": result.coverage,
        "areas": result.areas,
    }
    layers = {name: StyledLayer(rows, LAYERS[name], styles[name]) for name, rows in tables.items()}
    write_geopackage(path, layers)
    if path.stat().st_size < _SMALL_BYTES:
        with reporting_gdal_errors(path), closing(sqlite3.connect(path)) as database:
            database.executescript(_SHRINK_PAGES)


def upgrade_geopackage(path: Path, summary: Summary, crs: CRS | None) -> None:
    """Give a GeoPackage of 0.5.0 the layer `areas` and today's styles. A user's own styles stay."""
    if "areas" not in stored_layers(path):
        _write_parts(path, "areas", StyledLayer(empty_layer("areas", crs), LAYERS["areas"]))
    tables = stored_layers(path)
    with transaction(path) as database:
        for statement in _CREATE_STYLE_TABLE:
            database.execute(statement)
        for name, style in result_styles(summary, crs).items():
            database.execute(_DELETE_OUR_STYLE, [tables[name].table])
            database.execute(_INSERT_STYLE, (tables[name].table, "geom", qml(LAYERS[name], style)))


def write_geopackage(path: Path, layers: Mapping[str, StyledLayer]) -> None:
    """Write a new GeoPackage with the given layers, by name."""
    row_counts: Counter[str] = Counter()
    with _without_crash_safety():
        for name, styled in layers.items():
            row_counts.update(_write_parts(path, name, styled))
    with reporting_gdal_errors(path), closing(sqlite3.connect(path)) as database, database:
        database.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY; BEGIN")
        for statement in _CREATE_STYLE_TABLE:
            database.execute(statement)
        for name, (_, layer, style) in layers.items():
            geometry_column = "geom" if layer.geometry_type else ""
            database.execute(_INSERT_STYLE, (name, geometry_column, qml(layer, style)))
        # GDAL commits rows and builds the spatial index as it closes, and is silent if that fails.
        for table, count in row_counts.items():
            if database.execute(f'SELECT count(*) FROM "{table}"').fetchone() != (count,):
                raise write_error(path, f"rows of {table} are missing")


def write_layer(table: pd.DataFrame, path: Path, **options: Any) -> None:
    """Write one layer through GDAL, with pyogrio's options. An unplaced photo has no CRS."""
    with reporting_gdal_errors(path), pyogrio_path(path) as target, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.write_dataframe(table, target, **options)


def _write_parts(path: Path, name: str, styled: StyledLayer) -> Counter[str]:
    """Write one layer, and return how many rows its table and its spatial index should have."""
    parts = [styled.table] if isinstance(styled.table, pd.DataFrame) else styled.table
    geometry_type = styled.layer.geometry_type
    row_counts: Counter[str] = Counter()
    is_indexed = False
    for number, part in enumerate(parts):
        is_indexed |= number == 0 and len(part) > _MOST_ROWS_UNINDEXED
        write_layer(
            conform_to_layer(styled.layer, part),
            path,
            layer=name,
            driver="GPKG",
            append=number > 0,
            geometry_type=geometry_type,
            promote_to_multi=(geometry_type or "").startswith("Multi"),
            dataset_options={"VERSION": "1.2"},  # QGIS 3.22 warns of newer ones
            layer_options={"SPATIAL_INDEX": is_indexed},
        )
        row_counts[name] += len(part)
        if geometry_type and is_indexed:
            shapes = part.geometry.array
            row_counts[f"rtree_{name}_geom"] += int((~shapes.is_empty & ~shapes.isna()).sum())
    return row_counts


@contextmanager
def _without_crash_safety() -> Iterator[None]:
    """Crash safety doubles a small file's time, and `atomic_folder` drops half-made files."""
    with _GDAL_OPTIONS_LOCK:
        before = {name: pyogrio.get_gdal_config_option(name) for name in _NO_CRASH_SAFETY}
        pyogrio.set_gdal_config_options(_NO_CRASH_SAFETY)
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options(before)
