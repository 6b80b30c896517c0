"""A result's GeoPackage while it is reviewed: its rows in memory, and saving and undoing changes.

Each action is one transaction. QGIS may have the file open too, so a digest of every row is kept,
and a row is written only if it is still as it was read.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import LAYERS, Field, Layer
from geocrack.results.editing import LayerEditor, add_empty_layer, transaction
from geocrack.results.findings import conform_to_layer
from geocrack.results.legend import Symbol
from geocrack.results.read_layers import (
    StoredLayer,
    read_layer,
    stored_layers,
    with_standard_fields,
)
from geocrack.results.saving import file_state
from geocrack.results.spot_check import SPOT_CHECKS, read_optional_layer
from geocrack.results.styles import Rule, Style
from geocrack.reviewing.ground import Ground

VIEWED = Layer(
    "Polygon", {"reviewer": Field("str", "Reviewed by"), "reviewed": Field("str", "Reviewed at")}
)
OWN_LAYERS = {"spot_checks": SPOT_CHECKS, "viewed": VIEWED}
"""The layers that a GeoPackage gains when a review first needs them."""

_SYMBOLS = {
    "spot_checks": Symbol("Spot check", "", "#e600a9", 2),
    "viewed": Symbol("Viewed closely", "", "#0b62a4", 0.3),
}
_ALL_LAYERS = LAYERS | OWN_LAYERS


class ChangedElsewhereError(GeocrackError):
    """An action was refused, since it rested on rows that have been changed from elsewhere."""

    def __init__(self) -> None:
        cause = "it was changed in QGIS or in another window, so your last action was not saved"
        super().__init__("cracks.gpkg", cause, "The map now shows that change")


@dataclass(frozen=True)
class Change:
    """Rows to be written to one layer, with geometry in the layers' CRS."""

    kind: Literal["update", "insert", "delete"]
    layer: str
    rows: pd.DataFrame
    """The fields to set, by fid. A new row gets its fid when it is saved."""
    like: int | None = None
    """The row from which new rows take their other fields."""


class ReviewFile:
    """The layers that a review changes.

    `tables` has each but `stations`, by fid, with geometry in the layers' CRS and again as the
    column `placed`, in the metres of `ground`. `revision` rises whenever they change.
    """

    def __init__(self, path: Path, ground: Ground) -> None:
        self.path = path
        self.ground = ground
        self.tables: dict[str, pd.DataFrame] = {}
        self.revision = 0
        self._digests: dict[str, dict[int, int]] = {}
        self._undo: list[list[Change]] = []
        """What takes back each action. It is empty if its rows were then changed elsewhere."""
        self._state: object = None
        self.refresh()

    @property
    def can_undo(self) -> bool:
        """Whether any action of this review is left to undo."""
        return bool(self._undo)

    def placed(self, name: str) -> GeoDataFrame:
        """Return a layer with its geometry in the metres of `ground`."""
        return GeoDataFrame(self.tables[name].drop(columns="geometry"), geometry="placed")

    def refresh(self) -> None:
        """Read the file again if another program has changed any of its rows."""
        if (state := file_state(self.path)) == self._state:
            return
        self._stored = stored_layers(self.path)
        with transaction(self.path) as database:
            for (name,) in database.execute("SELECT table_name FROM gpkg_contents").fetchall():
                if name in OWN_LAYERS:
                    self._stored[name] = self._stored["coverage"]._replace(table=name)
            names = self._stored.keys() - {"stations"}
            digests = {name: self._editor(database, name).digests() for name in names}
        if digests != self._digests:
            self.tables = {name: self._read(name) for name in _ALL_LAYERS if name != "stations"}
            known = [self._digests_of(changes) for changes in self._undo]
            self._digests = digests
            self._undo = [
                changes if self._digests_of(changes) == rows else []
                for changes, rows in zip(self._undo, known, strict=True)
            ]
            self.revision += 1
        self._state = state

    def save(self, changes: Sequence[Change], lasting: Iterable[Change] = ()) -> list[Change]:
        """Save one action, with any `lasting` changes that `undo` is to leave. Returns them all."""
        before = [
            self.tables[change.layer].loc[change.rows.index, change.rows.columns]
            if change.kind == "update"
            else None
            for change in changes
        ]
        saved = self._write([*changes, *lasting])
        reverse = [
            Change("delete", change.layer, change.rows[[]])
            if rows is None
            else replace(change, rows=rows)
            for change, rows in zip(saved, before, strict=False)
        ]
        if reverse:
            self._undo.append(reverse[::-1])
        return saved

    def undo(self) -> list[Change]:
        """Take back the last action that stands, and return the changes that did so."""
        if not self._undo:
            return []
        if not (changes := self._undo[-1]):
            self._undo.pop()
            cause = "the last action cannot be undone, since its rows were then changed elsewhere"
            raise GeocrackError("cracks.gpkg", cause, "Undo again for the one before it")
        saved = self._write(changes)
        self._undo.pop()
        return saved

    def _digests_of(self, changes: Iterable[Change]) -> dict[str, dict[int, int]]:
        """Return the digests of the existing rows that some changes touch."""
        digests: dict[str, dict[int, int]] = {}
        for change in changes:
            if change.kind != "insert" and change.layer in self.tables:
                known = self._digests.get(change.layer, {})
                found = {fid: known.get(fid, 0) for fid in change.rows.index.tolist()}
                digests.setdefault(change.layer, {}).update(found)
        return digests

    def _write(self, changes: list[Change]) -> list[Change]:
        if not changes:
            return []
        expected = self._digests_of(changes)
        saved = []
        digests = []
        with transaction(self.path) as database:
            editors = {name: self._editor(database, name) for name in {c.layer for c in changes}}
            if any(editors[name].digests(rows) != rows for name, rows in expected.items()):
                raise ChangedElsewhereError
            was_current = file_state(self.path) == self._state
            for change in changes:
                saved.append(_written(editors[change.layer], change))
                digests.append(editors[change.layer].digests(saved[-1].rows.index))
        self._state = file_state(self.path) if was_current else None
        for change, new_digests in zip(saved, digests, strict=True):
            if change.layer in self.tables:
                self._remember(change, new_digests)
        self.revision += 1
        return saved

    def _editor(self, database: sqlite3.Connection, name: str) -> LayerEditor:
        layer = _ALL_LAYERS[name]
        coverage = self._stored["coverage"]
        stored = self._stored.get(name, StoredLayer(name, coverage.crs))
        listed = database.execute("SELECT 1 FROM gpkg_contents WHERE table_name = ?", [name])
        if name in OWN_LAYERS and not listed.fetchall():
            style = Style([Rule("", _SYMBOLS[name])])
            add_empty_layer(database, name, layer, style, like=coverage.table)
        return LayerEditor(database, layer, stored, self.ground.crs)

    def _remember(self, change: Change, digests: dict[int, int]) -> None:
        """Bring the tables in memory up to date with a change that has been saved."""
        table = self.tables[change.layer]
        known = self._digests.setdefault(change.layer, {})
        known.update(digests)
        rows = change.rows
        if "geometry" in rows:
            rows = rows.assign(placed=self.ground.to_metres(rows["geometry"].to_numpy()))
        if change.kind == "update":
            for field in rows:
                table.loc[rows.index, field] = rows[field]
        elif change.kind == "delete":
            self.tables[change.layer] = table.drop(rows.index)
            for fid in rows.index:
                del known[fid]
        else:
            if change.like is not None:
                rows = table.loc[[change.like] * len(rows)].set_axis(rows.index).assign(**rows)
            rows = _tidy(rows, change.layer)
            self.tables[change.layer] = pd.concat([table, rows]) if len(table) else rows

    def _read(self, name: str) -> pd.DataFrame:
        crs = self.ground.crs
        if name in OWN_LAYERS:
            table = read_optional_layer(self.path, name, OWN_LAYERS[name], crs)
        else:
            parts = read_layer(self.path, name)
            table = pd.concat(with_standard_fields(part, name, self.path) for part in parts)
            table = table.to_crs(crs) if table.crs and crs else table
        if table is None:
            return _tidy(pd.DataFrame({"geometry": [], "placed": []}, dtype=object), name)
        shapes = np.asarray(table.geometry.array)
        rows = pd.DataFrame(table).assign(geometry=shapes, placed=self.ground.to_metres(shapes))
        return _tidy(rows[shapely.length(shapes) > 0], name)


def _written(editor: LayerEditor, change: Change) -> Change:
    """Write one change, and return it with the fids that any new rows were given."""
    if change.kind == "delete":
        editor.delete(change.rows.index)
        return change
    records = change.rows.to_dict("records")
    if change.kind == "insert":
        fids = [editor.insert(values, change.like) for values in records]
        return replace(change, rows=change.rows.set_axis(fids))
    for fid, values in zip(change.rows.index, records, strict=True):
        editor.update(fid, values)
    return change


def _tidy(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return rows with all of a layer's fields. Whole numbers are floats, as they may be null."""
    fields = {
        field: kind._replace(dtype="float64") if kind.dtype == "int64" else kind
        for field, kind in _ALL_LAYERS[name].fields.items()
    }
    return conform_to_layer(Layer(None, fields), rows)[[*fields, "geometry", "placed"]]
