"""The files of a comparison."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyogrio
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.core.fields import CHANGES, Field, Layer
from geocrack.core.memory import release_freed_memory
from geocrack.core.pixels import Ints
from geocrack.results.files import Summary, gdal_folder, write_csv, write_error, write_json
from geocrack.results.findings import LINES_AT_ONCE, Findings
from geocrack.results.geopackage import Styled, write_geopackage, write_layer
from geocrack.results.legend import CHANGE_SYMBOLS, Symbol
from geocrack.results.styles import Rule, Style
from geocrack.results.webmap.crack_map import NO_IMAGERY, drawing
from geocrack.results.webmap.page import read_page, write_page
from geocrack.results.webmap.plane import Plane, plane_of

CHANGE_FILES = ("changes.gpkg", "map.html", "summary.json")

_CHANGE_ID = Field("int64", "Row of changes")
_IDS = {"old_crack_id": Field("Int64", "Old crack"), "new_crack_id": Field("Int64", "New crack")}
_ROW = {"change": Field("str", "Change"), **_IDS, "length_m": Field("float64", "Length (m)")}
_LENGTH_CHANGE = {"length_change_m": Field("float64", "Change of length (m)")}
_WIDTH_CHANGE = {"width_change_mm": Field("float64", "Change of width (mm)")}
CHANGE_LAYERS = {
    "changes": Layer(
        "LineString",
        {
            "change_id": _CHANGE_ID,
            **_ROW,
            **_LENGTH_CHANGE,
            **_WIDTH_CHANGE,
            "width_error_mm": Field("float64", "Bound on its error (mm)"),
            "width_mm": Field("float64", "Mean width (mm)"),
            "widened_m": Field("float64", "Length widened (m)"),
            "sealed": Field("bool", "Sealed"),
        },
    ),
    "stretches": Layer("LineString", _ROW | _WIDTH_CHANGE | {"change_id": _CHANGE_ID}),
    "matches": Layer(None, _IDS | {"length_m": Field("float64", "Length in common (m)")}),
    "units": Layer(
        "MultiPolygon",
        {
            "unit_id": Field("str", "Unit"),
            **{f"{k}_m": Field("float64", f"{CHANGE_SYMBOLS[k].label} (m)") for k in CHANGES},
            **_LENGTH_CHANGE,
        },
    ),
}
_GROWN = ("extended", "widened")
_PART = 100_000
"""Rows whose geometry is held at once."""


@dataclass(frozen=True, kw_only=True)
class Changes:
    """A comparison's folder, with its layers in the new result's CRS."""

    folder: Path
    summary: Summary
    table: pd.DataFrame
    """`changes` without its geometry."""
    lines_of: Callable[[Ints], NDArray]
    """The geometry of some of its rows."""
    stretches: GeoDataFrame
    matches: pd.DataFrame
    units: GeoDataFrame | None

    @cached_property
    def changes(self) -> GeoDataFrame:
        return pd.concat(self.parts())

    def parts(self) -> Iterator[GeoDataFrame]:
        """`changes` in at least one part, since a million lines take most of a gigabyte."""
        for rows in np.array_split(np.arange(len(self.table)), len(self.table) // _PART + 1):
            lines, crs = self.lines_of(rows), self.stretches.crs
            yield GeoDataFrame(self.table.iloc[rows], geometry=lines, crs=crs)

    def __repr__(self) -> str:
        return f"Changes(folder={self.folder!r})"


def write_changes(
    staging: Path,
    result: Changes,
    new_folder: Path,
    new_summary: Summary,
    coverage: GeoDataFrame,
) -> None:
    """Write into `staging` what will lie in `result.folder`. The rest is of the new result."""
    first = _write_layers(staging, result)
    new = Findings(cracks=first, stations=GeoDataFrame(), coverage=coverage, summary=new_summary)
    release_freed_memory()
    plane, imagery = _backdrop(new, new_folder, result.folder)
    release_freed_memory()
    data = _drawn(result, plane, coverage)
    release_freed_memory()
    title = f"Crack changes: {result.summary['name']}"
    write_page(
        staging / "map.html", "changes", title=title, mercator=plane.mercator, data=imagery | data
    )
    if result.units is not None:
        write_csv(staging / "units.csv", result.units.drop(columns="geometry").round(3))
    write_json(staging / "summary.json", result.summary)


def _write_layers(staging: Path, result: Changes) -> GeoDataFrame:
    """Returns a few of the rows."""
    parts = result.parts()
    first = next(parts)
    layers = {
        name: Styled(table, layer, _style(name))
        for name, layer in CHANGE_LAYERS.items()
        if (table := first if name == "changes" else getattr(result, name)) is not None
    }
    write_geopackage(path := staging / "changes.gpkg", layers)
    with gdal_folder(staging) as folder:
        for part in parts:
            write_layer(part, folder / path.name, layer="changes", append=True)
        if pyogrio.read_info(folder / path.name, "changes")["features"] != len(result.table):
            raise write_error(path, "rows of changes are missing")
    return first[:LINES_AT_ONCE].copy()


def _style(layer: str) -> Style:
    if layer == "units":
        changed = '"new_m" + "extended_m" + "widened_m" > 0'
        rules = [
            Rule(changed, Symbol("Worse", "#d55e00", "#52606d", 1)),
            Rule("ELSE", Symbol("No growth found", "", "#52606d", 1)),
        ]
        return Style(rules, label='"unit_id"', opacity=0.12)
    if layer == "stretches":  # a halo, which reads the same above the cracks as below them
        halos = {
            kind: Symbol(
                f"Where it {kind}", f"#90{CHANGE_SYMBOLS[kind].colour[1:]}", "#00000000", 14
            )
            for kind in _GROWN
        }
        return Style([Rule(f"\"change\" = '{kind}'", halo) for kind, halo in halos.items()])
    if layer == "changes":
        return Style(
            [Rule(f"\"change\" = '{kind}'", each) for kind, each in CHANGE_SYMBOLS.items()]
        )
    return Style()


def _drawn(result: Changes, plane: Plane, coverage: GeoDataFrame) -> dict[str, Any]:
    """A crack that grew is drawn as unchanged, under its stretches, whose pop-ups are its own."""
    changes, kinds = result.table, list(CHANGE_SYMBOLS)
    fields = pd.concat([changes, result.stretches.drop(columns="geometry").assign(sealed=False)])
    parts = chain(result.parts(), [result.stretches])
    kind = [changes["change"].replace(_GROWN, "unchanged"), result.stretches["change"]]
    symbol = pd.Index(kinds).get_indexer(pd.concat(kind))
    symbols = list(CHANGE_SYMBOLS.values())
    return {
        "summary": {key: result.summary[key] for key in ("name", "totals", "alignment", "notices")},
        "scaled": True,
        **drawing(plane, fields, parts, CHANGE_LAYERS["changes"], symbols, symbol, coverage),
        "widthClasses": 0,
        "kinds": kinds,
        "rows": len(changes),
        "parents": result.stretches["change_id"].to_numpy() - 1,
    }


def _backdrop(new: Findings, new_folder: Path, folder: Path) -> tuple[Plane, dict[str, Any]]:
    """The plane and imagery of the new result's map. Tiles beside that page stay there."""
    try:
        page = read_page(new_folder / "map.html")
        way = Path(os.path.relpath(new_folder.resolve(), folder.resolve())).as_posix()
        imagery = {key: page[key] for key in NO_IMAGERY} | {
            "tilesAt": quote(os.fsencode(way)) + "/"
        }
        return Plane(**page["plane"]), imagery
    except (OSError, ValueError, KeyError, TypeError):
        return plane_of(new, []), NO_IMAGERY
