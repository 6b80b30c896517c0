"""A survey's figures and names as text, in the units and the words of its reader."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from geocrack.condition.report.colours import NOT_RATED, rating_colours
from geocrack.condition.standard import UNCLASSED
from geocrack.core.positions import format_chainage
from geocrack.core.units import METRES
from geocrack.results.document.blocks import Keyed
from geocrack.results.document.rounding import apportioned
from geocrack.results.files import Summary

LEAST_SHOWN = 0.005
"""A smaller length or area is not worth a mention."""
_POWERS = {"m": 1, "m2": 2, "count": 0}


def listed(words: Iterable[str], last_joint: str = "and") -> str:
    """Return words as in "a, b and c"."""
    *others, last = words
    return f"{', '.join(others)} {last_joint} {last}" if others else last


def sentence_case(text: str) -> str:
    """Return text with a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def severity_name(severity: str) -> str:
    """Return a severity in the client's words."""
    return "not graded" if severity == UNCLASSED else severity


def span(low: str, high: str) -> str:
    """Return "low to high", or nothing if both read the same."""
    return "" if low == high else f"{low} to {high}"


def percent(share: float) -> str:
    """Return a share as a whole percentage. Only none is 0%, and only all is 100%."""
    if 1e-6 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 0.9999 else f"{share:.0%}"


def _digits(value: float) -> int:
    return 2 if abs(value) < 10 else 1 if abs(value) < 10_000 else 0


class Wording:
    """Words for the metric figures of one survey. A missing figure is an empty string."""

    def __init__(self, summary: Summary) -> None:
        """Take the units of measurement and the standard's words from a survey's summary."""
        self.summary = summary
        self.imperial = bool(summary["settings"]["imperial"])
        self.long, self.short = ("ft", "in") if self.imperial else ("m", "mm")
        self.unit_name = summary["words"]["unit"]
        self.along_name = "Station" if summary["layout"] == "wall" else "Chainage"
        self.rating_colours = rating_colours(summary["ratings"])

    def symbol(self, unit: str) -> str:
        """Return what a `quantity_unit` is called, such as m²."""
        return {"m": self.long, "m2": f"{self.long}²", "count": "no."}[unit]

    def converted(self, value: Any, unit: str) -> Any:
        """Return a metric quantity in the reader's units."""
        return value / METRES[self.long] ** _POWERS[unit]

    def figure(self, value: float, unit: str = "m", digits: int | None = None) -> str:
        """Return a quantity without its unit."""
        if pd.isna(value):
            return ""
        shown = self.converted(value, unit)
        if unit == "count":
            return f"{round(shown, 1):,g}"
        if 1e-6 < shown < 0.005:
            return "<0.01"
        digits = _digits(shown) if digits is None else digits
        return f"{shown + 1e-9:,.{digits}f}" if shown else "0"

    def amount(self, value: float, unit: str = "m") -> str:
        """Return a quantity with its unit."""
        figure = self.figure(value, unit)
        return figure if unit == "count" else f"{figure}\u00a0{self.symbol(unit)}"

    def measure(self, metres: float) -> str:
        """Return a position or a limit, with no trailing zeros."""
        return f"{round(self.converted(metres, 'm'), 2) + 0:g}\u00a0{self.long}"

    def column(self, values: Iterable[float], unit: str = "m") -> list[str]:
        """Return quantities and then their total, which they add up to. Nothing is a blank."""
        shown = self.converted(np.nan_to_num(np.array(list(values), float)), unit)
        is_whole = unit == "count" and (shown % 1 == 0).all()
        *texts, total = apportioned(shown, 0 if is_whole else _digits(shown.sum()))
        return [*(text if size else "" for text, size in zip(texts, shown, strict=True)), total]

    def width(self, mm: float | None, sign: str = "") -> str:
        """Return a width, or a difference of widths."""
        if mm is None or pd.isna(mm):
            return ""
        shown = round(mm / 25.4, 3) if self.imperial else round(mm, 2 if abs(mm) < 1 else 1)
        return f"{shown + 0:{sign if shown else ''}g}\u00a0{self.short}"

    def limit(self, mm: float) -> str:
        """Return one of a standard's limits of width, which rounding must not shift."""
        return self.width(mm) if self.imperial else f"{mm:.3g}\u00a0mm"

    def chainage(self, metres: float) -> str:
        """Return a chainage or a station."""
        return "" if pd.isna(metres) else format_chainage(metres, self.imperial)

    def stretch(self, start_m: float, end_m: float) -> str:
        """Return two chainages, or one if they read the same."""
        return span(self.chainage(start_m), self.chainage(end_m)) or self.chainage(start_m)

    def units(self, count: int) -> str:
        """Return a number of units, such as "3 rings"."""
        return f"{count:,} {self.unit_name}{'' if count == 1 else 's'}"

    def type_name(self, kind: str) -> str:
        """Return the standard's name for a type of distress."""
        return self.summary["words"]["types"][kind]

    def index(self, value: float | None) -> str:
        """Return an index to the digits that its rating goes by, or 89.6 would read as 90."""
        if value is None or pd.isna(value):
            return ""
        figure = f"{value + 1e-9:.{0 if self.summary['method']['rate_rounded'] else 1}f}"
        return figure if self.summary["index"]["field"] == "pci" else f"{figure}%"

    def rating(self, name: str | None) -> Keyed:
        """Return a rating with its colour."""
        if name is None or pd.isna(name):
            return Keyed(NOT_RATED.label, NOT_RATED.colour)
        return Keyed(sentence_case(name), self.rating_colours[name])

    def values(self, rated: Mapping[str, Any]) -> list[str]:
        """Return the index and its low and high ends, of a unit or of the summary's `index`."""
        field = self.summary["index"]["field"]
        keys = ["value", "low", "high"]
        keys = keys if "value" in rated else [field, f"{field}_low", f"{field}_high"]
        return [self.index(rated.get(key)) for key in keys]

    def doubt(self, rated: Mapping[str, Any]) -> str:
        """Return the range of a rating, such as "55 to 64" or "at best 91, Good", if it has one."""
        _, low, high = self.values(rated)
        if pd.isna(rated["rating_best"]):
            return ""
        if pd.isna(rated["rating"]):
            return "at best " + ", ".join(filter(None, [low or high, rated["rating_best"]]))
        return span(low, high) if low else span(rated["rating_best"], rated["rating_worst"])

    def verdict(self, rated: Mapping[str, Any]) -> str:
        """Return such as "62 (55 to 64), Fair", "wide", or "not rated, at best 91, Good"."""
        doubt = self.doubt(rated)
        if pd.isna(rated["rating"]):
            return f"not rated, {doubt}" if doubt else "not rated"
        doubt = doubt and f" ({doubt})"
        value = self.values(rated)[0]
        return f"{value}{doubt}, {rated['rating']}" if value else rated["rating"] + doubt

    def named_verdict(self, rated: Mapping[str, Any]) -> str:
        """Return the `verdict`, after the short name of its index if it starts with a figure."""
        return (f"{self.index_name} " if self.values(rated)[0] else "") + self.verdict(rated)

    @property
    def allowed_for(self) -> str:
        """The doubts that ranges allow for."""
        allowance = self.summary["method"]["allowance"]
        errs = any(allowance[key] for key in ("false_share", "missed_ratio", "missed_density"))
        search = ", and for cracks that the automatic search missed or mistook" if errs else ""
        return f"widths that lie near the limit of a class{search}"

    @property
    def index_name(self) -> str:
        """The heading of a column of indices."""
        return "PCI" if self.summary["index"]["field"] == "pci" else "Cracking"
