"""A small table as a person typed it, or a spreadsheet saved it."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from geocrack.core.errors import GeocrackError
from geocrack.core.units import NUMBER, parse_number

_MOST_BYTES = 20_000_000
_GROUPED = re.compile(
    r"[+-]?\d{1,3}([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+|\1\d{3}|(?<=[' ]\d{3}))"
)
"""Thousands that cannot be taken for decimals, as in 500,003.21."""
_FRACTION = re.compile(
    r"(?<![\d/])(?<!\d[.,])(?:(\d+)[ -])?(\d+)[/\u2044](2|4|8|16|32|64)(?![\d/]|\.\d)"
)
_TOTAL = re.compile(r"(?:grand_|sub_?)?totals?|sum|mean|average")


def field_name(heading: object) -> str:
    """ "Width (mm)" as width_mm."""
    return re.sub(r"[\W_]+", "_", str(heading).lower()).strip("_")


def as_decimals(text: str) -> str:
    """With the fractions on an inch rule, such as 3/8, 1-1/2 or 1½, as decimals."""
    spaced = unicodedata.normalize("NFKC", re.sub(r"(?<=\d)(?=[¼-¾⅛-⅞])", " ", str(text)))
    return _FRACTION.sub(lambda m: str(int(m[1] or 0) + int(m[2]) / int(m[3])), spaced)


def read_typed_table(
    path: Path, is_header: Callable[[list[str]], bool], example: str
) -> pd.DataFrame:
    """The cells as text, under the first row that `is_header`, and indexed by line number."""
    remedy = f"Save it as CSV, with a header such as {example}"
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise GeocrackError(path, "it is over 20 MB", "Check that it is the right file")
        text = content.decode(json.detect_encoding(content), errors="replace")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
            names = next((n for row in reader if is_header(n := list(map(field_name, row)))), None)
            if names:
                found = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                break
        else:
            raise GeocrackError(path, "no row names the columns that are needed", remedy)
    except (OSError, csv.Error) as error:
        cause = f"it cannot be read ({getattr(error, 'strerror', error)})"
        raise GeocrackError(path, cause, remedy) from error
    rows = {
        line: row
        for line, row in found
        if any(row) and not row[0].startswith("# ") and list(map(field_name, row)) != names
    }
    for line, row in rows.items():
        if _TOTAL.fullmatch(field_name(label := next(filter(None, row)))):
            cause = f"line {line} is a row of totals ({label})"
            raise GeocrackError(path, cause, "Remove it")
        if any(row[len(names) :]):
            cause = f"line {line} has more cells than the header"
            raise GeocrackError(path, cause, "Write decimals with a point, or quote them")
    cells = [(row + [""] * len(names))[: len(names)] for row in rows.values()]
    table = pd.DataFrame(cells, index=list(rows), columns=names, dtype=object)
    return table.loc[:, (table.columns != "")]


def numbers(cells: pd.Series, name: str, parse: Callable[[str], float] | None = None) -> pd.Series:
    """A column's values, NaN where blank. `parse` takes the cells that are not plain numbers."""

    def value(line: int, text: str) -> float:
        where = f"line {line}, {cells.name}"
        plain = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
        if grouped := _GROUPED.fullmatch(plain):
            plain = plain.replace(grouped[1], "")
        try:
            if re.fullmatch(f"[+-]?{NUMBER}", plain.lower()):
                return parse_number(plain.lstrip("+-"), where) * (-1 if plain[0] == "-" else 1)
            if text and not parse:
                raise GeocrackError(where, f"{text!r} is not a number", "Correct it")
            return parse(text) if text and parse else float("nan")
        except GeocrackError as error:
            raise GeocrackError(name, f"{where}: {error.args[1]}", error.args[2]) from error

    return pd.Series([value(*cell) for cell in cells.items()], cells.index, float)
