"""What `compare` returns, and the files that it writes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.core.fields import CHANGES, Field, Layer
from geocrack.core.pixels import Ints
from geocrack.results.files import Summary, asset, write_csv, write_json
from geocrack.results.findings import LINES_AT_ONCE, ResultLayers
from geocrack.results.geopackage import StyledLayer, write_geopackage
from geocrack.results.imagery.opening import open_imagery
from geocrack.results.legend import CHANGE_SYMBOLS, Symbol
from geocrack.results.styles import Rule, Style
from geocrack.results.webmap.crack_map import MAP_SCRIPTS, field_data, geometry_data, imagery_data
from geocrack.results.webmap.page import write_page
from geocrack.results.webmap.plane import plane_of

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
"""The layers of changes.gpkg. `units` is there only if the user gave some."""

ROWS_AT_ONCE = 100_000
"""How many rows have their geometry in memory together. A million lines take most of a gigabyte."""

_GROWN = ("extended", "widened")
_UNIT_OUTLINE = "#52606d"


@dataclass(frozen=True, kw_only=True)
class Changes:
    """A comparison: its folder, its summary, and its layers in the new result's CRS."""

    folder: Path
    summary: Summary = field(repr=False)
    table: pd.DataFrame = field(repr=False)
    """The layer `changes` without its geometry."""
    lines_of: Callable[[Ints], NDArray] = field(repr=False)
    """Returns the lines of some rows of `table`."""
    stretches: GeoDataFrame = field(repr=False)
    """The parts of cracks that extended or widened."""
    matches: pd.DataFrame = field(repr=False)
    """Which old cracks are which new ones."""
    units: GeoDataFrame | None = field(repr=False)
    """The length of each kind of change in each of the user's units."""

    @cached_property
    def changes(self) -> GeoDataFrame:
        """Every crack, with its kind of change."""
        return pd.concat(self.parts())

    def parts(self) -> Iterator[GeoDataFrame]:
        """Yield `changes` in one or more parts, which take less memory than the whole."""
        count = len(self.table)
        for rows in np.array_split(np.arange(count), count // ROWS_AT_ONCE + 1):
            lines = self.lines_of(rows)
            yield GeoDataFrame(self.table.iloc[rows], geometry=lines, crs=self.stretches.crs)


def write_changes(
    staging: Path, changes: Changes, new_folder: Path, new_summary: Summary, coverage: GeoDataFrame
) -> None:
    """Write into `staging` the files that will lie in `changes.folder`.

    The other arguments describe the new result, over whose imagery the map shows the changes.
    """
    tables = {
        "changes": changes.parts(),
        "stretches": changes.stretches,
        "matches": changes.matches,
    }
    if changes.units is not None:
        tables["units"] = changes.units
        write_csv(staging / "units.csv", changes.units.drop(columns="geometry").round(3))
    styles = _styles()
    layers = {name: StyledLayer(tables[name], CHANGE_LAYERS[name], styles[name]) for name in tables}
    write_geopackage(staging / "changes.gpkg", layers)
    _write_map(staging / "map.html", changes, new_folder, new_summary, coverage)
    write_json(staging / "summary.json", changes.summary)


def _styles() -> dict[str, Style]:
    def by_change(symbols: dict[str, Symbol]) -> Style:
        return Style([Rule(f"\"change\" = '{kind}'", symbol) for kind, symbol in symbols.items()])

    # A wide, translucent line, which reads the same above the cracks as below them.
    highlights = {
        kind: Symbol(f"Where it {kind}", f"#90{CHANGE_SYMBOLS[kind].colour[1:]}", "#00000000", 14)
        for kind in _GROWN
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


def _write_map(
    path: Path, changes: Changes, new_folder: Path, new_summary: Summary, coverage: GeoDataFrame
) -> None:
    """A crack that grew is drawn as unchanged, under its stretches, which share its pop-up."""
    store = open_imagery(new_folder, new_summary, coverage.crs)
    sample = next(changes.parts())[:LINES_AT_ONCE].copy()
    new = ResultLayers(
        cracks=sample, stations=pd.DataFrame(), coverage=coverage, summary=new_summary
    )
    plane = plane_of(new, [source.frame for source in store.sources.values()])

    stretches = changes.stretches
    lines = (part.geometry for part in chain(changes.parts(), [stretches]))
    fields = pd.concat([changes.table, stretches.drop(columns="geometry").assign(sealed=False)])
    drawn_as = pd.concat(
        [changes.table["change"].replace(_GROWN, "unchanged"), stretches["change"]]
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
        "rows": len(changes.table),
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
