"""QGIS styles, which set a layer's symbols, labels, field aliases and editing form."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from affine import Affine
from pyproj import CRS

from geocrack.core.fields import AREA_TYPES, CRACK_TYPES, REVIEW_STATES, Layer
from geocrack.geo.plane import is_on_earth
from geocrack.results.files import Summary, template
from geocrack.results.legend import (
    ACCEPTED,
    AREA_SYMBOLS,
    COVERAGE,
    MILLIMETRES,
    OTHER_AREA,
    PIXELS,
    POOR_COVERAGE,
    POOR_COVERAGE_PX,
    REJECTED,
    SEALED,
    UNMEASURED,
    UNRESOLVED_DASH,
    Legend,
    Symbol,
)
from geocrack.results.typed_widths import WIDTH_FIELDS

SCREEN_PIXEL_MM = 25.4 / 96

_SHAPES = {"Point": "marker", "LineString": "line", "Polygon": "fill"}
_STATION = Symbol("Station", "#ffffff", "", 2.65)
_IS_ACCEPTED = "review = 'accepted'"
_IS_KEPT = "review IS NOT 'rejected'"
_REVIEW_FORM = ("review", "type", "severity", "note")
_STAMPS = ("reviewer", "reviewed")
# What a line drawn by the reviewer starts with. Its measurements stay null.
_DRAWN_LINE_DEFAULTS = {
    "crack_id": 'coalesce(maximum("crack_id"), 0) + 1',
    "width_resolved": "false",
    "sealed": "false",
    "review": "'accepted'",
}


class Rule(NamedTuple):
    """One rule of a QGIS renderer: the rows that meet `condition` are drawn with `symbol`."""

    condition: str
    """A QGIS expression, or "ELSE". A lone rule with none draws every row."""
    symbol: Symbol
    shape: str = ""
    """One of line, fill and marker, in a layer that holds several kinds of geometry."""


@dataclass(frozen=True, slots=True)
class Style:
    """How QGIS shows one layer. With no rules, it picks the symbol itself."""

    rules: Sequence[Rule] = ()
    label: str = ""
    """A QGIS expression for the text on each feature."""
    label_scale: float = 0
    """Labels are hidden on maps smaller than 1 to this."""
    opacity: float = 0.6
    """Of a polygon's fill."""
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The fields that the form shows as drop-down lists."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """QGIS expressions that fill a new row."""
    farthest_scale: float = 0
    """The layer is hidden on maps smaller than 1 to this."""
    marker_size: float = 0
    """In the layer's units, for points that are to shrink with the map."""
    tabs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The fields on each tab of the form. With none, the form lists all the fields."""
    decimals: Mapping[str, int] = field(default_factory=dict)
    """The fields that are shown rounded. They cannot be edited, since QGIS would save them so."""
    computed: Mapping[str, str] = field(default_factory=dict)
    """Fields of text that QGIS works out by an expression, and that are in no file."""
    required: Sequence[str] = ()
    is_reviewed: bool = False
    """Whether the layer has actions that accept and reject, and records who edits it and when."""


def qml(layer: Layer, style: Style) -> str:
    """Return a layer's style in QML, the XML in which QGIS stores it."""
    text = template("layer.qml").render(
        shape=_SHAPES.get((layer.geometry_type or "").removeprefix("Multi")),
        fields=layer.fields,
        style=style,
        screen_pixel_mm=SCREEN_PIXEL_MM,
    )
    return re.sub(r">\s+<", "><", text)


def result_styles(summary: Summary, crs: CRS | None) -> dict[str, Style]:
    """Return the style of each layer of a result, by name.

    Stations would bury the cracks, so they show only from close by. On Earth, they are hidden
    until a screen pixel is as fine as the imagery's. Elsewhere QGIS has no true scale, so they are
    drawn one pixel of the input across.
    """
    is_scaled = summary["pixel_mm"] is not None
    has_true_scale = is_scaled and is_on_earth(crs)
    source = summary["sources"][0]
    finest_mm = source.get("pixel_mm", summary["pixel_mm"])
    pixel = abs(Affine(*source["transform"]).determinant) ** 0.5
    is_poor = f'"smallest_width_mm" > {POOR_COVERAGE_PX} * "pixel_mm"'
    return {
        "cracks": _cracks_style(MILLIMETRES if is_scaled else PIXELS),
        "areas": _areas_style(),
        "stations": Style(
            [Rule("", _STATION)],
            farthest_scale=finest_mm / SCREEN_PIXEL_MM if has_true_scale else 0,
            marker_size=0 if has_true_scale else float(f"{pixel:.1g}"),
        ),
        "coverage": Style([Rule(is_poor, POOR_COVERAGE), Rule("ELSE", COVERAGE)], opacity=0.25),
    }


def _cracks_style(legend: Legend) -> Style:
    length = "length_m" if legend == MILLIMETRES else "length_px"
    width = f"round({legend.field}, 1)"
    if legend == MILLIMETRES:
        width += " || coalesce(' ± ' || round(width_error_mm, 1), '')"
    return Style(
        [Rule(_IS_ACCEPTED, ACCEPTED), *_rules(legend)],
        choices={"review": REVIEW_STATES, "type": ("", *CRACK_TYPES)},
        defaults=_DRAWN_LINE_DEFAULTS,
        tabs={
            "Review": [*_REVIEW_FORM, "sealed", "crack_id", length, "width", "width_reason"],
            "Gauged width": WIDTH_FIELDS,
            "More": ["confidence", "orientation_deg", "network_id", "source", *_STAMPS],
        },
        decimals={"length_m": 2, "length_px": 0, "orientation_deg": 0, "confidence": 2},
        computed={"width": f"{width} || ' {legend.unit}'"},
        is_reviewed=True,
    )


def _areas_style() -> Style:
    patterns = ", ".join(f"'{kind}'" for kind in AREA_SYMBOLS)
    return Style(
        [
            Rule(_IS_ACCEPTED, replace(ACCEPTED, colour="", casing=ACCEPTED.colour)),
            *(
                Rule(f"{_IS_KEPT} AND \"type\" = '{kind}'", each)
                for kind, each in AREA_SYMBOLS.items()
            ),
            Rule(f"{_IS_KEPT} AND coalesce(\"type\", '') NOT IN ({patterns})", OTHER_AREA),
            Rule(f"NOT ({_IS_KEPT})", replace(REJECTED, colour="", casing=REJECTED.colour)),
        ],
        label=f"if({_IS_KEPT}, replace(\"type\", '_', ' '), NULL)",
        opacity=0.2,
        choices={"review": REVIEW_STATES, "type": AREA_TYPES},
        defaults={"area_id": 'coalesce(maximum("area_id"), 0) + 1', "review": "'accepted'"},
        required=["type"],
        tabs={"Review": [*_REVIEW_FORM, "area_id", "area_m2", "confidence", *_STAMPS]},
        decimals={"area_m2": 2, "confidence": 2},
        is_reviewed=True,
    )


def _rules(legend: Legend) -> list[Rule]:
    """Return the rules for cracks. Exactly one holds for any row, even with null fields."""
    width = legend.field
    is_open = f"{_IS_KEPT} AND NOT coalesce(sealed, 0)"
    resolved = "coalesce(width_resolved, 0)"
    above = [f"{width} IS NOT NULL", *(f"{width} > {edge}" for edge in legend.edges)]
    below = [*(f"{width} <= {edge}" for edge in legend.edges), "true"]
    classes = [
        Rule(f"{is_open} AND {low} AND {high}", symbol)
        for low, high, symbol in zip(above, below, legend.widths, strict=True)
    ]
    return [
        *(Rule(f"{condition} AND {resolved}", symbol) for condition, symbol, _ in classes),
        *(
            Rule(
                f"{condition} AND NOT {resolved}",
                replace(symbol, label=f"{symbol.label}, unresolved", dash=UNRESOLVED_DASH),
            )
            for condition, symbol, _ in classes
        ),
        Rule(f"{_IS_KEPT} AND coalesce(sealed, 0)", SEALED),
        Rule(f"{is_open} AND {width} IS NULL", UNMEASURED),
        Rule("review = 'rejected'", REJECTED),
    ]
