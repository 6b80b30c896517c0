"""GeoPackages, with their styles inside."""

import sqlite3
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import nanoarrow as na
import numpy as np
import pandas as pd
import pyogrio
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.fields import LAYERS, Layer
from geocrack.results.files import gdal_folder, write_error, writing
from geocrack.results.findings import Findings, conform_to_layer
from geocrack.results.styles import Style, qml, result_styles

_NO_CRS = "'crs' was not provided"
# For good, too, since another thread's `catch_warnings` can undo the one in `write_layer`.
warnings.filterwarnings("ignore", _NO_CRS, module=r"geocrack\.|pyogrio\.geopandas")

_ARROW = {"int64": na.Type.INT64, "float64": na.Type.DOUBLE}

_UNGUARDED = {"OGR_SQLITE_SYNCHRONOUS": "OFF", "OGR_SQLITE_JOURNAL": "MEMORY"}
_OPTIONS_LOCK = threading.Lock()

_STYLE_TABLE = """
    PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY; BEGIN;
    CREATE TABLE layer_styles (
        id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
        f_table_catalog TEXT(256) DEFAULT '', f_table_schema TEXT(256) DEFAULT '',
        f_table_name TEXT(256), f_geometry_column TEXT(256), styleName TEXT(30),
        styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, owner TEXT(30),
        ui TEXT(30), update_time DATETIME
    );
    INSERT INTO gpkg_contents (table_name, data_type, identifier)
    VALUES ('layer_styles', 'attributes', 'layer_styles');
"""
_STYLE_ROW = """
    INSERT INTO layer_styles (f_table_name, f_geometry_column, styleName, styleQML, useAsDefault)
    VALUES (?, ?, 'geocrack', ?, 1)
"""


class Styled(NamedTuple):
    table: pd.DataFrame
    """Columns that `layer` does not name are written after those that it does."""
    layer: Layer
    style: Style = Style()
    crs: CRS | None = None
    """Of a layer of points that has columns `x` and `y` in place of a geometry."""


def write_layer(
    table: pd.DataFrame,
    path: Path,
    crs: CRS | None = None,
    *,
    promote_to_multi: bool | None = None,
    **options: Any,
) -> None:
    """Write one layer through GDAL. A picture with no place rightly has no CRS."""
    with writing(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _NO_CRS)
        if options.get("geometry_type") == "Point" and not isinstance(table, GeoDataFrame):
            _write_points(table, path, crs, **options)
        else:
            pyogrio.write_dataframe(table, path, promote_to_multi=promote_to_multi, **options)


def _write_points(table: pd.DataFrame, path: Path, crs: CRS | None, **options: Any) -> None:
    """As `write_dataframe` would, but with no Shapely object for each of millions."""
    wkb = np.empty(len(table), [("little_endian", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])
    count, fields = len(table), {name: np.array(values) for name, values in table.items()}
    wkb["little_endian"], wkb["type"], wkb["xy"].T[:] = 1, 1, (fields.pop("x"), fields.pop("y"))
    columns = {
        name: na.c_array_from_buffers(_ARROW[values.dtype.name], count, [None, values])
        for name, values in fields.items()
    }
    starts = np.arange(count + 1, dtype=np.int64) * wkb.itemsize
    columns["geom"] = na.c_array_from_buffers(na.large_binary(), count, [None, starts, bytes(wkb)])
    schema = na.struct({name: column.schema for name, column in columns.items()})
    rows = na.c_array_from_buffers(schema, count, [None], children=columns.values())
    epsg = crs and crs.to_epsg()
    pyogrio.raw.write_arrow(
        na.ArrayStream(rows),
        path,
        geometry_name="geom",
        crs=f"EPSG:{epsg}" if epsg else crs and crs.to_wkt("WKT1_GDAL"),
        **options,
    )


@contextmanager
def _unguarded() -> Iterator[None]:
    """Crash safety doubles a small file's time, and `atomic_folder` drops half-made ones."""
    with _OPTIONS_LOCK:
        before = {name: pyogrio.get_gdal_config_option(name) for name in _UNGUARDED}
        pyogrio.set_gdal_config_options(_UNGUARDED)
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options(before)


def write_geopackage(path: Path, layers: Mapping[str, Styled]) -> None:
    """Write a new GeoPackage whose layers open in QGIS with their styles."""
    with gdal_folder(path.parent) as folder, _unguarded():
        for name, (table, layer, _, crs) in layers.items():
            write_layer(
                conform_to_layer(layer, table),
                folder / path.name,
                crs,
                layer=name,
                driver="GPKG",
                geometry_type=layer.geometry_type,
                promote_to_multi=(layer.geometry_type or "").startswith("Multi"),
                dataset_options={"VERSION": "1.2"},  # QGIS 3.22 warns of newer ones
            )

    with writing(path), closing(sqlite3.connect(path)) as database, database:
        database.executescript(_STYLE_TABLE)
        for name, (table, layer, style, _) in layers.items():
            column = "geom" if layer.geometry_type else ""
            database.execute(_STYLE_ROW, (name, column, qml(layer, style)))
            # GDAL commits rows and builds the index as it closes, and is silent if that fails.
            rows = {name: len(table)}
            if column:
                shapes = table.geometry.array if isinstance(table, GeoDataFrame) else None
                unplaced = 0 if shapes is None else (shapes.is_empty | shapes.isna()).sum()
                rows[f"rtree_{name}_geom"] = len(table) - unplaced
            for part, count in rows.items():
                if database.execute(f'SELECT count(*) FROM "{part}"').fetchone() != (count,):
                    raise write_error(path, f"rows of {name} are missing")


def write_findings(path: Path, findings: Findings) -> None:
    """Write cracks.gpkg."""
    ground_pixel_mm = findings.finest_pixel_mm if findings.on_earth else None
    pixel = _pixel_in_layer_units(findings.cracks)
    styles = result_styles(findings.legend, ground_pixel_mm, pixel)
    layers = {
        name: Styled(getattr(findings, name), LAYERS[name], styles[name], findings.crs)
        for name in LAYERS
    }
    write_geopackage(path, layers)


def _pixel_in_layer_units(cracks: GeoDataFrame) -> float:
    length_px = cracks["length_px"].sum()
    pixel = shapely.length(cracks.geometry.array).sum() / length_px if length_px else 1
    return float(f"{pixel:.1g}")
