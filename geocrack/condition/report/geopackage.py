"""A survey's tables, their fields and colours, and survey.gpkg."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from geocrack.core.fields import Field, Layer
from geocrack.core.units import METRES
from geocrack.geo.plane import GroundPlane
from geocrack.results.files import Summary
from geocrack.results.geopackage import Styled, write_geopackage
from geocrack.results.legend import Symbol
from geocrack.results.styles import Rule, Style

UNITS = {
    "unit_id": Field("str", "Unit"),
    "route": Field("str", "Route"),
    "lane": Field("Int64", "Lane, from the left"),
    "start_m": Field("float64", "From chainage or station (m)"),
    "end_m": Field("float64", "To chainage or station (m)"),
    "bottom_m": Field("float64", "Lowest elevation, or arc from the crown (m)"),
    "top_m": Field("float64", "Highest elevation, or arc from the crown (m)"),
    "area_m2": Field("float64", "Area (m²)"),
    "surveyed_m2": Field("float64", "Area seen (m²)"),
    "surveyed_fraction": Field("float64", "Share seen"),
    "pci": Field("float64", "Cracking-only PCI"),
    "pci_low": Field("float64", "PCI, at worst"),
    "pci_high": Field("float64", "PCI, at best"),
    "cracking_percent": Field("float64", "Cracking (%)"),
    "cracking_percent_low": Field("float64", "Cracking, at best (%)"),
    "cracking_percent_high": Field("float64", "Cracking, at worst (%)"),
    "rating": Field("str", "Rating"),
    "rating_worst": Field("str", "Rating, at worst"),
    "rating_best": Field("str", "Rating, at best"),
    "rank": Field("Int64", "Rank, worst first"),
    "crack_length_m": Field("float64", "All cracks (m)"),
    "sealed_m": Field("float64", "Already sealed (m)"),
    "unseen_m": Field("float64", "Cracks outside the coverage (m)"),
    "seal_m": Field("float64", "To seal (m)"),
    "too_wide_m": Field("float64", "Too wide to seal (m)"),
    "patch_m2": Field("float64", "To patch (m²)"),
}
DISTRESSES = {
    "unit_id": UNITS["unit_id"],
    "type": Field("str", "Type"),
    "severity": Field("str", "Severity"),
    "quantity": Field("float64", "Quantity"),
    "quantity_unit": Field("str", "Unit of quantity"),
    "count": Field("int64", "Cracks or areas"),
    "density": Field("float64", "Quantity in 100 square units of surface seen"),
    "deduct": Field("float64", "Deduct value"),
    "uncertain": Field("bool", "Severity or type uncertain"),
    "uncertain_quantity": Field("float64", "Quantity of uncertain severity or type"),
    "estimated": Field("bool", "Severity by an estimated rule"),
    "sealed_quantity": Field("float64", "Quantity already sealed"),
    "wheel_path_m": Field("float64", "In a wheel path (m)"),
}
TYPE_COLOURS = {  # Okabe and Ito's, for colour blindness
    "longitudinal": "#0072b2",
    "horizontal": "#0072b2",
    "transverse": "#e69f00",
    "vertical": "#e69f00",
    "diagonal": "#009e73",
    "edge": "#cc79a7",
    "block": "#56b4e9",
    "alligator": "#d55e00",
}
NOT_RATED = Symbol("Not rated", "#d9d9d9", "#6b6b6b", 1, (3, 3))
# Blue, and then ever darker from yellow to red: no step relies on telling red from green.
_RAMP = ("#5b9fd0", "#b5dcec", "#fff3a8", "#fdbf6f", "#f07f45", "#cf3527", "#7a0c1e")
_FEET = {"_m2": ("_ft2", METRES["ft"] ** 2), "_mm": ("_in", 25.4), "_m": ("_ft", METRES["ft"])}


@dataclass(kw_only=True)
class Tables:
    """They are metric, and in ground metres until `move_to_layer`."""

    units: GeoDataFrame
    distresses: GeoDataFrame
    register: pd.DataFrame
    checks: pd.DataFrame | None
    summary: Summary
    imperial: bool

    def __post_init__(self) -> None:
        self.units = self.units[[*(name for name in UNITS if name in self.units), "geometry"]]
        named = [name for name in DISTRESSES if name in self.distresses]
        self.distresses = self.distresses[[*named, "geometry"]].astype(
            {"type": str, "severity": str}
        )

    def move_to_layer(self, plane: GroundPlane) -> None:
        for table in (self.units, self.distresses):
            shapes = np.asarray(table.geometry.array)
            for start in range(0, len(table), 1000):  # so that no geometry is held twice
                shapes[start : start + 1000] = plane.to_layer(shapes[start : start + 1000])
            table.set_geometry(shapes, crs=plane.crs, inplace=True)
        self.register[["x", "y"]] = plane.xy_to_layer(self.register[["x", "y"]].to_numpy())

    @property
    def rating_colours(self) -> dict[str, str]:
        names = list(self.summary["ratings"])
        steps = np.linspace(0, len(_RAMP) - (1 if len(names) > 5 else 2), len(names))
        return {name: _RAMP[round(step)] for name, step in zip(names, steps, strict=True)}

    def quantities(self, table: pd.DataFrame) -> pd.DataFrame:
        """Rows of distresses, with their quantities in the units that were asked for."""
        if not self.imperial:
            return table
        is_area = table["quantity_unit"] == "m2"
        size = np.where(is_area, METRES["ft"] ** 2, METRES["ft"])
        changed = {name: table[name] / size for name in table if name.endswith("quantity")}
        if "density" in table:
            changed["density"] = table["density"] * np.where(is_area, 1, METRES["ft"])
        return table.assign(**changed, quantity_unit=np.where(is_area, "ft2", "ft"))

    def converted(self, table: pd.DataFrame) -> pd.DataFrame:
        """With each column whose name ends in a metric unit in the units that were asked for."""
        table, names = pd.DataFrame(table).drop(columns="geometry", errors="ignore"), {}
        for name in table if self.imperial else []:
            if match := re.search("_(m2|mm|m)$", name):
                ending, size = _FEET[match[0]]
                table[name], names[name] = table[name] / size, name[: match.start()] + ending
        return table.rename(columns=names)


def write_layers(path: Path, tables: Tables) -> None:
    def layer(table: GeoDataFrame, geometry_type: str, fields: dict[str, Field]) -> Layer:
        fields = {name: field for name, field in fields.items() if name in table}
        if pd.api.types.is_integer_dtype(tables.units["unit_id"]):
            fields["unit_id"] = fields["unit_id"]._replace(dtype="int64")
        return Layer(geometry_type, fields)

    units, distresses = tables.units, tables.quantities(tables.distresses)
    layers = {
        "units": Styled(units, layer(units, "MultiPolygon", UNITS), _unit_style(tables)),
        "distresses": Styled(
            distresses, layer(distresses, "Unknown", DISTRESSES), _distress_style(tables)
        ),
    }
    write_geopackage(path, layers)


def _equals(field: str, text: str) -> str:
    return "\"{}\" = '{}'".format(field, text.replace("\\", "\\\\").replace("'", "''"))


def _darker(colour: str) -> str:
    """For an outline, which is all that shows of a unit on a map of a whole network."""
    return "#" + bytes(round(0.85 * level) for level in bytes.fromhex(colour[1:])).hex()


def _unit_style(tables: Tables) -> Style:
    rules = [
        Rule(_equals("rating", name), Symbol(name, colour, _darker(colour), 2.5))
        for name, colour in tables.rating_colours.items()
    ]
    field = tables.summary["index"]["field"]
    value = f"coalesce(char(10) || round(\"{field}\"), '')" if field else "''"
    return Style(
        [*rules, Rule('"rating" IS NULL', NOT_RATED)], label=f'"unit_id" || {value}', opacity=0.5
    )


def weight_of(severity: str, severities: list[str]) -> float:
    """The thickness of a line, in screen pixels."""
    rank = severities.index(severity) if severity in severities else 0
    return 1.5 + 3 * rank / max(len(severities) - 1, 1)


def _distress_style(tables: Tables) -> Style:
    """The legend lists what the survey found: colour is type, and thickness is severity."""
    rules, severities = [], tables.summary["severities"]
    for row in tables.summary["quantities"]:
        kind, severity, is_area = row["type"], row["severity"], row["quantity_unit"] == "m2"
        colour, dash = TYPE_COLOURS[kind], () if severity in severities else (4.0, 3.0)
        label, weight = f"{kind.capitalize()}, {severity}", weight_of(severity, severities)
        symbol = Symbol(label, colour, colour if is_area else "#ffffff", weight, dash)
        condition = f"{_equals('type', kind)} AND {_equals('severity', severity)}"
        rules.append(Rule(condition, symbol, "fill" if is_area else "line"))
    return Style(rules)
