"""QGIS styles, which set a layer's symbols, labels, field aliases and editing form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from geocrack.core.fields import REVIEW_STATES, Layer
from geocrack.results.files import template
from geocrack.results.legend import (
    COVERAGE,
    REJECTED,
    SEALED,
    UNMEASURED,
    UNRESOLVED_DASH,
    Legend,
    Symbol,
)

SCREEN_PIXEL_MM = 25.4 / 96

_SHAPES = {"Point": "marker", "LineString": "line", "Polygon": "fill"}
_STATION = Symbol("Station", "#ffffff", "", 2.65)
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


def qml(layer: Layer, style: Style) -> str:
    """Return a layer's style in QML, the XML in which QGIS stores it."""
    return template("layer.qml").render(
        shape=_SHAPES.get((layer.geometry_type or "").removeprefix("Multi")),
        fields=layer.fields,
        style=style,
        screen_pixel_mm=SCREEN_PIXEL_MM,
    )


def result_styles(legend: Legend, ground_pixel_mm: float | None, pixel: float) -> dict[str, Style]:
    """Return the style of each of a result's layers, by name.

    Stations would bury the cracks, so they show only from close by. On Earth, they are hidden
    until a screen pixel is as fine as `ground_pixel_mm`. Elsewhere QGIS has no true scale, so they
    are drawn `pixel` across, which is one pixel of the input in the layer's units.
    """
    return {
        "cracks": Style(
            _rules(legend), choices={"review": REVIEW_STATES}, defaults=_DRAWN_LINE_DEFAULTS
        ),
        "stations": Style(
            [Rule("", _STATION)],
            farthest_scale=(ground_pixel_mm or 0) / SCREEN_PIXEL_MM,
            marker_size=0 if ground_pixel_mm else pixel,
        ),
        "areas": Style(),
        "coverage": Style([Rule("", COVERAGE)]),
    }


def _rules(legend: Legend) -> list[Rule]:
    """Return the rules for cracks. Exactly one holds for any row, even with null fields."""
    width = f'"{legend.field}"'
    kept = "\"review\" IS NOT 'rejected'"
    is_open = f'{kept} AND NOT coalesce("sealed", false)'
    resolved = 'coalesce("width_resolved", false)'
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
        Rule(f'{kept} AND coalesce("sealed", false)', SEALED),
        Rule(f"{is_open} AND {width} IS NULL", UNMEASURED),
        Rule("\"review\" = 'rejected'", REJECTED),
    ]
