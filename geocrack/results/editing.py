"""Changing rows of a result's GeoPackage where it lies, so that all else in it stays as it is.

The file may be open in QGIS, and may hold its reviewer's own fields, layers and styles. pyogrio
cannot change a row, so this goes through SQLite. GDAL brings a second copy of SQLite, which does
not see this one's locks: never read the file with pyogrio in a process while it is being edited.
"""

import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import LAYERS, Layer
from geocrack.results.imagery.sampling import reproject
from geocrack.results.read_layers import StoredLayer, columns_for, stored_layers
from geocrack.results.styles import Style, qml

_SQL_TYPES = {"int64": "INTEGER", "float64": "REAL", "bool": "BOOLEAN", "str": "TEXT"}
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
"""By the code in a geometry's header, as the GeoPackage standard gives them."""
_PATIENCE_S = 10


class LayerEditor:
    """Changes the rows of one layer, which it knows by `fid`.

    Values are given by the fields' usual names, whatever the columns have been renamed to, and
    under "geometry". The layer gains any of its usual fields that it lacks.
    """

    def __init__(
        self, database: sqlite3.Connection, layer: Layer, stored: StoredLayer, crs: CRS | None
    ) -> None:
        self._database = database
        self._stored = stored
        self._crs = crs
        self._table = quoted(stored.table)
        info = database.execute(f"PRAGMA table_info({self._table})").fetchall()
        self._others = [column for _, column, *_, is_key in info if not is_key]
        geometry, self._kind, self._srs_id = database.execute(
            "SELECT column_name, geometry_type_name, srs_id FROM gpkg_geometry_columns "
            "WHERE table_name = ?",
            [stored.table],
        ).fetchone()
        self._columns = {"geometry": geometry}
        for field, kind in layer.fields.items():
            if not (found := columns_for(field, kind, self._others)):
                database.execute(f"ALTER TABLE {self._table} ADD {field} {_SQL_TYPES[kind.dtype]}")
            self._columns[field] = found[0] if found else field

    def update(self, fid: int, values: Mapping[str, Any] | pd.Series) -> None:
        """Set some fields of a row."""
        row = self._encoded(values)
        changes = ", ".join(f"{quoted(column)} = ?" for column in row)
        sql = f"UPDATE {self._table} SET {changes} WHERE rowid = ?"
        self._database.execute(sql, [*row.values(), int(fid)])

    def insert(self, values: Mapping[str, Any] | pd.Series, like: int | None = None) -> int:
        """Add a row and return its fid. Its other fields are null, or those of the row `like`."""
        row = self._encoded(values)
        copied = [] if like is None else [quoted(each) for each in self._others if each not in row]
        source = "" if like is None else f"FROM {self._table} WHERE rowid = {int(like)}"
        columns = ", ".join([*map(quoted, row), *copied])
        selected = ", ".join(["?"] * len(row) + copied)
        sql = f"INSERT INTO {self._table} ({columns}) SELECT {selected} {source}"
        return self._database.execute(sql, [*row.values()]).lastrowid or 0

    def delete(self, fids: Iterable[int]) -> None:
        """Remove some rows."""
        sql = f"DELETE FROM {self._table} WHERE rowid = ?"
        self._database.executemany(sql, ([int(fid)] for fid in fids))

    def digests(self, fids: Iterable[int] | None = None) -> dict[int, int]:
        """Return for some rows, or for all, a number that changes when any of its values does."""
        sql = f"SELECT rowid, * FROM {self._table}"
        if fids is not None:
            sql += f" WHERE rowid IN ({','.join(str(int(fid)) for fid in fids)})"
        return {row[0]: hash(row) for row in self._database.execute(sql)}

    def _encoded(self, values: Mapping[str, Any] | pd.Series) -> dict[str, Any]:
        return {self._columns[field]: self._as_sql(value) for field, value in values.items()}

    def _as_sql(self, value: Any) -> Any:
        if not isinstance(value, shapely.Geometry):
            return None if pd.isna(value) else np.asarray(value).item()
        value = shapely.transform(value, lambda xy: reproject(xy, self._crs, self._stored.crs))
        if self._kind.startswith("MULTI") and value.geom_type == "LineString":
            value = shapely.MultiLineString([value])
        if self._kind.startswith("MULTI") and value.geom_type == "Polygon":
            value = shapely.MultiPolygon([value])
        # GDAL works out the layer's extent afresh once the stored one is null.
        sql = "UPDATE gpkg_contents SET min_x = NULL, max_x = NULL WHERE table_name = ?"
        self._database.execute(sql, [self._stored.table])
        return struct.pack("<2sBBi", b"GP", 0, 1, self._srs_id) + value.wkb


@contextmanager
def editing(
    path: Path, crs: CRS | None, layers: Mapping[str, StoredLayer] | None = None
) -> Iterator[dict[str, LayerEditor]]:
    """Yield an editor for each of a result's layers, by name. All changes are saved, or none.

    Geometries will be given in `crs`. `layers` saves the time of calling `stored_layers` again.
    """
    layers = layers or stored_layers(path)
    with transaction(path) as database:
        yield {name: LayerEditor(database, LAYERS[name], layers[name], crs) for name in layers}


def add_empty_layer(
    database: sqlite3.Connection, name: str, layer: Layer, style: Style, like: str
) -> None:
    """Add a layer in the CRS of the table `like`. A `LayerEditor` then gives it its fields."""
    key = "fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL"
    kind = (layer.geometry_type or "").upper()
    database.execute(f"CREATE TABLE {quoted(name)} ({key}, geom {kind})")
    database.execute(
        "INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id) "
        "SELECT ?, 'features', ?, srs_id FROM gpkg_geometry_columns WHERE table_name = ?",
        [name, name, like],
    )
    database.execute(
        "INSERT INTO gpkg_geometry_columns "
        "SELECT ?, 'geom', ?, srs_id, 0, 0 FROM gpkg_geometry_columns WHERE table_name = ?",
        [name, kind, like],
    )
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'layer_styles'").fetchall():
        database.execute(
            "INSERT INTO layer_styles (f_table_name, f_geometry_column, styleName, styleQML, "
            "useAsDefault) VALUES (?, 'geom', 'geocrack', ?, 1)",
            [name, qml(layer, style)],
        )


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a GeoPackage that no one else can write to, with the functions that its index needs."""
    try:
        with closing(sqlite3.connect(path, _PATIENCE_S)) as database, database:
            database.create_function("ST_IsEmpty", 1, lambda blob: _decoded(blob).is_empty)
            for place, edge in enumerate(["MinX", "MinY", "MaxX", "MaxY"]):
                database.create_function(f"ST_{edge}", 1, lambda b, k=place: _decoded(b).bounds[k])
            database.execute("BEGIN IMMEDIATE")
            yield database
    except sqlite3.DatabaseError as error:
        remedy = "Save or discard any edits in QGIS, and check that you may write to the file"
        raise GeocrackError(path, f"it could not be changed ({error})", remedy) from error


def quoted(name: str) -> str:
    """Return the name of a table or a column as SQL takes it, whatever it holds."""
    return '"{}"'.format(name.replace('"', '""'))


def _decoded(blob: bytes) -> shapely.Geometry:
    return shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :])
