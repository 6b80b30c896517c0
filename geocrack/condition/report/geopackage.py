"""survey.gpkg: the units and the distresses, with their styles for QGIS."""

from pathlib import Path

import pandas as pd
from geopandas import GeoDataFrame

from geocrack.condition.report.colours import NOT_RATED, TYPE_COLOURS, rating_colours, weight_of
from geocrack.condition.report.tables import DISTRESSES, PATCHES, UNITS, Tables, shown_quantities
from geocrack.core.fields import Field, Layer
from geocrack.results.files import Summary
from geocrack.results.geopackage import StyledLayer, write_geopackage
from geocrack.results.legend import Symbol
from geocrack.results.styles import Rule, Style

_PATCH = Symbol("To cut out and patch", "#ffffff", "#1b1b1b", 1.5, (4.0, 2.0))


def write_layers(path: Path, tables: Tables) -> None:
    """Write the GeoPackage, from tables that are in the result's CRS."""
    distresses = shown_quantities(tables.distresses, tables.imperial)
    layers = {
        "units": _styled(tables.units, "MultiPolygon", UNITS, _unit_style(tables.summary)),
        "distresses": _styled(distresses, "Unknown", DISTRESSES, _distress_style(tables.summary)),
    }
    if tables.patches is not None and len(tables.patches):
        style = Style([Rule("TRUE", _PATCH)], opacity=0.25)
        layers["patches"] = _styled(tables.patches, "MultiPolygon", PATCHES, style)
    write_geopackage(path, layers)


def _styled(table: GeoDataFrame, shape: str, fields: dict[str, Field], style: Style) -> StyledLayer:
    fields = {name: field for name, field in fields.items() if name in table}
    if pd.api.types.is_integer_dtype(table["unit_id"]):
        fields["unit_id"] = fields["unit_id"]._replace(dtype="int64")
    return StyledLayer(table, Layer(shape, fields), style)


def _equals(field: str, text: str) -> str:
    return "\"{}\" = '{}'".format(field, text.replace("\\", "\\\\").replace("'", "''"))


def _darker(colour: str) -> str:
    """For an outline, which is all that shows of a unit on a map of a whole network."""
    return "#" + bytes(round(0.85 * level) for level in bytes.fromhex(colour[1:])).hex()


def _unit_style(summary: Summary) -> Style:
    rules = [
        Rule(_equals("rating", name), Symbol(name, colour, _darker(colour), 2.5))
        for name, colour in rating_colours(summary["ratings"]).items()
    ]
    rules.append(Rule('"rating" IS NULL', NOT_RATED))
    field = summary["index"]["field"]
    value = f"coalesce(char(10) || round(\"{field}\"), '')" if field else "''"
    return Style(rules, label=f'"unit_id" || {value}', opacity=0.5)


def _distress_style(summary: Summary) -> Style:
    """The legend lists what the survey found: colour is type, and thickness is severity."""
    severities = summary["severities"]
    rules = []
    for row in summary["quantities"]:
        kind, severity = row["type"], row["severity"]
        is_line = row["quantity_unit"] == "m"
        colour = TYPE_COLOURS[kind]
        symbol = Symbol(
            f"{summary['words']['types'][kind]}, {severity}",
            colour,
            "#ffffff" if is_line else colour,
            weight_of(severity, severities),
            () if severity in severities else (4.0, 3.0),
        )
        condition = f"{_equals('type', kind)} AND {_equals('severity', severity)}"
        rules.append(Rule(condition, symbol, "line" if is_line else "fill"))
    return Style(rules)
