"""What `compare` returns, and the files that it writes."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from geocrack.change.comparison import Comparison
from geocrack.change.totals import GROWN, overall_totals, totals_by_unit
from geocrack.core.fields import CHANGES, Field, Layer
from geocrack.core.units import format_length
from geocrack.geo.plane import GroundPlane
from geocrack.results.disk import relative_path
from geocrack.results.files import Summary, asset, plain, write_csv, write_json
from geocrack.results.findings import LINES_AT_ONCE, ResultLayers, conform_to_layer
from geocrack.results.geopackage import StyledLayer, write_geopackage
from geocrack.results.imagery.opening import open_imagery
from geocrack.results.legend import CHANGE_SYMBOLS, Symbol
from geocrack.results.read import StoredResult
from geocrack.results.styles import Rule, Style
from geocrack.results.webmap.crack_map import MAP_SCRIPTS, field_data, geometry_data, imagery_data
from geocrack.results.webmap.page import write_page
from geocrack.results.webmap.plane import plane_of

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
"""The layers of changes.gpkg. `units` is there only if the user gave some."""

_UNIT_OUTLINE = "#52606d"


@dataclass(frozen=True, kw_only=True)
class Changes:
    """A comparison: its folder, its summary, and its layers in the new result's CRS."""

    folder: Path
    summary: Summary = field(repr=False)
    changes: GeoDataFrame = field(repr=False)
    """Every crack, with its kind of change."""
    stretches: GeoDataFrame = field(repr=False)
    """The parts of cracks that extended or widened."""
    matches: pd.DataFrame = field(repr=False)
    """Which old cracks are which new ones."""
    units: GeoDataFrame | None = field(repr=False)
    """The length of each kind of change in each of the user's units."""


def collect_changes(
    folder: Path,
    old: StoredResult,
    new: StoredResult,
    comparison: Comparison,
    *,
    units: GeoDataFrame | None,
    notices: list[str],
    settings: Summary,
) -> Changes:
    """Add up a comparison that will lie in `folder`, and move it into the new result's CRS."""
    tables = comparison.tables
    if units is not None:
        lengths = totals_by_unit(tables, np.asarray(units.geometry.array))
        inside_m = lengths.drop(columns="length_change_m").to_numpy().sum()
        if (outside_m := tables.changes["length_m"].sum() - inside_m) > 0.01:
            notices = [*notices, f"{format_length(outside_m)} of cracks lie outside every unit."]
        units = units.dropna(axis="columns", how="all").reset_index(drop=True)
        units = units.astype({"unit_id": str}).join(lengths)
    summary = {
        "format_version": 1,
        "name": " to ".join(_distinct_names(old, new)),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **overall_totals(tables),
        "alignment": comparison.alignment,
        "notices": notices,
        "old": _describe(old, folder),
        "new": _describe(new, folder),
        "settings": settings,
        "versions": {"geocrack": version("geocrack")},
    }
    return Changes(
        folder=folder,
        summary=plain(summary),
        changes=_layer("changes", tables.changes, new.plane),
        stretches=_layer("stretches", tables.stretches, new.plane),
        matches=conform_to_layer(CHANGE_LAYERS["matches"], tables.matches),
        units=None if units is None else _layer("units", units, new.plane),
    )


def _distinct_names(old: StoredResult, new: StoredResult) -> tuple[str, str]:
    """Return the results' names or, since two mosaics often have one name, their folders'."""
    folders = (reversed(result.folder.resolve().parts[1:]) for result in (old, new))
    pairs = [(old.summary["name"], new.summary["name"]), *zip(*folders, strict=False)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def _describe(result: StoredResult, output: Path) -> Summary:
    facts = ("name", "created", "pixel_mm", "smallest_width_mm", "model")
    return {name: result.summary.get(name) for name in facts} | {
        "folder": relative_path(result.folder.resolve(), output),
        "cracks": len(result.cracks),
        "length_m": result.cracks["length_m"].sum(),
        "rejected": len(result.rejected),
    }


def _layer(name: str, table: pd.DataFrame, plane: GroundPlane) -> GeoDataFrame:
    return _in_layer_crs(conform_to_layer(CHANGE_LAYERS[name], table), plane)


def _in_layer_crs(table: pd.DataFrame, plane: GroundPlane) -> GeoDataFrame:
    shapes = plane.to_layer(np.asarray(table["geometry"].array))
    return GeoDataFrame(table.drop(columns="geometry"), geometry=shapes, crs=plane.crs)


def write_changes(staging: Path, changes: Changes, new: StoredResult) -> None:
    """Write into `staging` the files that will lie in `changes.folder`."""
    tables = {name: getattr(changes, name) for name in ("changes", "stretches", "matches")}
    if changes.units is not None:
        tables["units"] = changes.units
        write_csv(staging / "units.csv", changes.units.drop(columns="geometry").round(3))
    styles = _styles()
    layers = {name: StyledLayer(tables[name], CHANGE_LAYERS[name], styles[name]) for name in tables}
    write_geopackage(staging / "changes.gpkg", layers)
    _write_map(staging / "map.html", changes, new)
    write_json(staging / "summary.json", changes.summary)


def _styles() -> dict[str, Style]:
    def by_change(symbols: dict[str, Symbol]) -> Style:
        return Style([Rule(f"\"change\" = '{kind}'", symbol) for kind, symbol in symbols.items()])

    # A wide, translucent line, which reads the same above the cracks as below them.
    highlights = {
        kind: Symbol(f"Where it {kind}", f"#90{CHANGE_SYMBOLS[kind].colour[1:]}", "#00000000", 14)
        for kind in GROWN
    }
    worse = Symbol("Worse", CHANGE_SYMBOLS["new"].colour, _UNIT_OUTLINE, 1)
    unit_rules = [
        Rule('"new_m" + "extended_m" + "widened_m" > 0', worse),
        Rule("ELSE", Symbol("No growth found", "", _UNIT_OUTLINE, 1)),
    ]
    return {
        "changes": by_change(CHANGE_SYMBOLS),
        "stretches": by_change(highlights),
        "matches": Style(),
        "units": Style(unit_rules, label='"unit_id"', opacity=0.12),
    }


def _write_map(path: Path, changes: Changes, new: StoredResult) -> None:
    """A crack that grew is drawn as unchanged, under its stretches, which share its pop-up."""
    store = open_imagery(new.folder, new.summary, new.crs)
    coverage = _in_layer_crs(new.coverage, new.plane)
    layers = ResultLayers(
        cracks=changes.changes[:LINES_AT_ONCE],
        stations=pd.DataFrame(),
        coverage=coverage,
        summary=new.summary,
    )
    plane = plane_of(layers, [source.frame for source in store.sources.values()])

    stretches = changes.stretches
    lines = [changes.changes.geometry, stretches.geometry]
    fields = pd.concat([changes.changes, stretches.assign(sealed=False)])
    drawn_as = pd.concat(
        [changes.changes["change"].replace(GROWN, "unchanged"), stretches["change"]]
    )
    symbol_indices = pd.Index(list(CHANGE_SYMBOLS)).get_indexer(drawn_as)
    data = {
        "summary": {
            key: changes.summary[key] for key in ("name", "totals", "alignment", "notices")
        },
        "scaled": True,
        **imagery_data(store, plane, changes.folder),
        **geometry_data(plane, lines, coverage),
        **field_data(fields, CHANGE_LAYERS["changes"], [*CHANGE_SYMBOLS.values()], symbol_indices),
        "widthClasses": 0,
        "kinds": list(CHANGE_SYMBOLS),
        "rows": len(changes.changes),
        "parents": stretches["change_id"].to_numpy() - 1,
    }
    write_page(
        path,
        title=f"Crack changes: {changes.summary['name']}",
        markup=asset("changes.html", "geocrack.change"),
        scripts=[*map(asset, MAP_SCRIPTS), asset("changes.js", "geocrack.change")],
        data=data,
        is_mercator=plane.mercator,
    )
