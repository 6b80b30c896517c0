"""The table of `--prices`: the unit price of each item of the work list."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from geocrack.condition.distress_types import WorkRule
from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath
from geocrack.core.units import METRES
from geocrack.vector.table import field_name, numbers, read_typed_table

_EXAMPLE = "work,unit,price"
_HEADINGS = {
    "work": r"(?:work_)?item|work|name|description",
    "unit": r"units?|per",
    "price": r"(?:unit_)?(?:price|cost|rate)(?:_(?!per)(?P<currency>[a-z]{3}))?",
    "currency": r"currency",
}
_UNITS = {
    r"(?:lin(?:ear)?|l)?(?:m|met(?:er|re)s?)": ("m", 1.0),
    r"(?:lin(?:ear)?|l)?(?:ft|foot|feet)|lf": ("m", METRES["ft"]),
    r"m2|sq(?:uare)?(?:m|met(?:er|re)s?)": ("m2", 1.0),
    r"ft2|sf|sq(?:uare)?(?:ft|foot|feet)": ("m2", METRES["ft"] ** 2),
    r"yd2|sy|sq(?:uare)?(?:yd|yards?)": ("m2", METRES["yd"] ** 2),
    r"each|ea|count|no|nr": ("count", 1.0),
}
"""Spellings of each unit, with the metric unit of its kind and its size in that."""
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹]|\b[A-Z]{3}\b"


@dataclass(frozen=True)
class Prices:
    """Unit prices, by the key of each item of work."""

    per_metric_unit: dict[str, float]
    currency: str | None


def priced(work: pd.DataFrame, prices: Prices | None) -> pd.DataFrame:
    """Return rows that have `work` and `quantity` with a `unit_price` and a `cost`, or nulls."""
    unit_price = work["work"].map(prices.per_metric_unit if prices else {}).astype(float)
    return work.assign(unit_price=unit_price, cost=work["quantity"] * unit_price)


def read_prices(path: UserPath, work: Mapping[str, WorkRule]) -> Prices:
    """Read a CSV file with a row for each item of `work` that has a price, by its key or name."""
    name = str(path)
    cells = read_typed_table(path, lambda headings: _roles(headings) is not None, _EXAMPLE)
    roles = _roles(list(cells))
    assert roles is not None
    texts = cells[roles["price"].string]
    price = numbers(texts.str.replace(_CURRENCY, "", regex=True).str.strip(), name)
    keys = {field_name(text): key for key, rule in work.items() for text in (rule.name, key)}

    prices: dict[str, float] = {}
    for line, row in cells[price.notna()].iterrows():
        item, unit = row[roles["work"].string], row[roles["unit"].string]
        if not (key := keys.get(field_name(item))):
            cause = f"line {line} prices {item!r}, which is not in this standard's work list"
            raise GeocrackError(name, cause, f"Use one of {', '.join(work)}")
        if key in prices or price[line] < 0:
            cause = f"line {line} prices {item} a second time, or below zero"
            raise GeocrackError(name, cause, "Give each item one price")
        if not (size := _size(unit, work[key].unit)):
            cause = f"line {line} prices {item} by {unit!r}, but it is measured in {work[key].unit}"
            raise GeocrackError(name, cause, "Use m or ft; m2, ft2 or yd2; or each")
        prices[key] = float(price[line] / size)
    if not prices:
        raise GeocrackError(name, "it has no prices", f"Give a row for any of {', '.join(work)}")
    return Prices(prices, _currency(cells, texts, roles, name))


def _roles(headings: list[str]) -> dict[str, re.Match[str]] | None:
    """The first heading in each role, or None if these do not head a table of prices."""
    roles = {
        role: match
        for role, pattern in _HEADINGS.items()
        for heading in headings[::-1]
        if (match := re.fullmatch(pattern, heading))
    }
    return roles if roles.keys() >= {"work", "unit", "price"} else None


def _size(unit: str, wanted: str) -> float | None:
    plain = re.sub(r"[\W_]|^per\b", "", unicodedata.normalize("NFKC", unit).lower())
    sizes = (
        s
        for pattern, (kind, s) in _UNITS.items()
        if kind == wanted and re.fullmatch(pattern, plain)
    )
    return next(sizes, None)


def _currency(
    cells: pd.DataFrame, texts: pd.Series, roles: dict[str, re.Match[str]], name: str
) -> str | None:
    """From a column of its own, else from the prices, else from their heading."""
    found = set(cells.get("currency", [])) - {""} or set(re.findall(_CURRENCY, " ".join(texts)))
    if len(found) > 1:
        cause = f"its prices are in both {' and '.join(sorted(found))}"
        raise GeocrackError(name, cause, "Use one currency")
    return found.pop() if found else (roles["price"]["currency"] or "").upper() or None
