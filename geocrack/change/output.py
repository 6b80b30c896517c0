"""What `compare` returns, and the layers of changes.gpkg."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from geocrack.core.fields import CHANGES, Field, Layer
from geocrack.geo.plane import GroundPlane
from geocrack.results.files import Summary, write_csv
from geocrack.results.findings import conform_to_layer
from geocrack.results.geopackage import StyledLayer, write_geopackage
from geocrack.results.legend import CHANGE_SYMBOLS, Symbol
from geocrack.results.styles import Rule, Style

_CHANGE = {"change": Field("str", "Change")}
_CHANGE_ID = {"change_id": Field("int64", "Row of changes")}
_IDS = {"old_crack_id": Field("Int64", "Old crack"), "new_crack_id": Field("Int64", "New crack")}
_ROW = {**_CHANGE, **_IDS, "length_m": Field("float64", "Length (m)")}
_LENGTH_CHANGE = {"length_change_m": Field("float64", "Change of length (m)")}
_WIDTH_CHANGE = {"width_change_mm": Field("float64", "Change of width (mm)")}
_GROWTH = {"growth_m_per_year": Field("float64", "Growth (m a year)")}
CHANGE_LAYERS = {
    "changes": Layer(
        "LineString",
        {
            **_CHANGE_ID,
            **_ROW,
            **_LENGTH_CHANGE,
            **_WIDTH_CHANGE,
            "width_error_mm": Field("float64", "Bound on its error (mm)"),
            "width_mm": Field("float64", "Mean width (mm)"),
            "widened_m": Field("float64", "Length widened (m)"),
            "sealed": Field("bool", "Sealed"),
            **_GROWTH,
            "widening_mm_per_year": Field("float64", "Widening (mm a year)"),
        },
    ),
    "stretches": Layer("LineString", _ROW | _WIDTH_CHANGE | _CHANGE_ID),
    "matches": Layer(None, _IDS | {"length_m": Field("float64", "Length in common (m)")}),
    "areas": Layer(
        "MultiPolygon",
        {
            **_CHANGE,
            "type": Field("str", "Type"),
            "area_m2": Field("float64", "Area (m²)"),
            "old_area_id": Field("Int64", "Old area"),
            "new_area_id": Field("Int64", "New area"),
            "old_severity": Field("str", "Old severity"),
            "new_severity": Field("str", "New severity"),
        },
    ),
    "units": Layer(
        "MultiPolygon",
        {
            "unit_id": Field("str", "Unit"),
            **{f"{k}_m": Field("float64", f"{CHANGE_SYMBOLS[k].label} (m)") for k in CHANGES},
            **_LENGTH_CHANGE,
            **_GROWTH,
            "new_area_m2": Field("float64", "Areas new or extended (m²)"),
            "gone_area_m2": Field("float64", "Areas gone (m²)"),
        },
    ),
}
"""The layers of changes.gpkg. `units` is there only if there are some, and may have ratings too."""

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
    areas: GeoDataFrame = field(repr=False)
    """The parts of the two results' areas, with their kind of change."""
    units: GeoDataFrame | None = field(repr=False)
    """What changed in each unit and, with a standard, its rating then and now."""


def as_layer(name: str, table: pd.DataFrame, plane: GroundPlane) -> pd.DataFrame:
    """Return a table that is in ground metres as one of `CHANGE_LAYERS`, in the plane's CRS."""
    table = conform_to_layer(CHANGE_LAYERS[name], table)
    return in_layer_crs(table, plane) if "geometry" in table else table


def in_layer_crs(table: pd.DataFrame, plane: GroundPlane) -> GeoDataFrame:
    """Return a table that is in ground metres in the plane's CRS."""
    shapes = plane.to_layer(np.asarray(table["geometry"].array))
    return GeoDataFrame(table.drop(columns="geometry"), geometry=shapes, crs=plane.crs)


def write_layers(folder: Path, changes: Changes) -> None:
    """Write changes.gpkg and, if there are units, units.csv."""
    layers = {
        name: StyledLayer(table, CHANGE_LAYERS[name], style)
        for name, style in _styles().items()
        if (table := getattr(changes, name)) is not None
    }
    write_geopackage(folder / "changes.gpkg", layers)
    if changes.units is not None:
        unused = ["geometry"] if changes.summary["years"] else ["geometry", *_GROWTH]
        write_csv(folder / "units.csv", changes.units.drop(columns=unused).round(3))


def _styles() -> dict[str, Style]:
    def rules(symbols: dict[str, Symbol]) -> list[Rule]:
        return [Rule(f"\"change\" = '{kind}'", symbol) for kind, symbol in symbols.items()]

    # A wide, translucent line, which reads the same above the cracks as below them.
    highlights = {
        kind: Symbol(f"Where it {kind}", f"#90{CHANGE_SYMBOLS[kind].colour[1:]}", "#00000000", 14)
        for kind in ("extended", "widened")
    }
    fills = {
        kind: Symbol(symbol.label, symbol.colour, _UNIT_OUTLINE, 1)
        for kind, symbol in CHANGE_SYMBOLS.items()
        if kind != "widened"
    }
    worse = Symbol("Worse", CHANGE_SYMBOLS["new"].colour, _UNIT_OUTLINE, 1)
    unit_rules = [
        Rule('"new_m" + "extended_m" + "widened_m" + "new_area_m2" > 0', worse),
        Rule("ELSE", Symbol("No growth found", "", _UNIT_OUTLINE, 1)),
    ]
    return {
        "changes": Style(rules(CHANGE_SYMBOLS)),
        "stretches": Style(rules(highlights)),
        "matches": Style(),
        "areas": Style(rules(fills), opacity=0.35),
        "units": Style(unit_rules, label='"unit_id"', opacity=0.12),
    }
