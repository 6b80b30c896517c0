"""A CSV file as a person typed it or a spreadsheet saved it."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.units import NUMBER, parse_number

UNDECODED = "\ufffd"
"""What a character becomes if its file is not in UTF-8 or UTF-16."""

_DELIMITERS = ",;\t|"
_THOUSANDS = re.compile(
    r"[+-]?\d{1,3}([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+|\1\d{3}|(?<=[' ]\d{3}))"
)
"""A number whose thousands separators cannot be taken for a decimal mark, as in 500,003.21."""
_FRACTION = re.compile(
    r"(?<![\d/])(?<!\d[.,])(?:(\d+)[ -])?(\d+)[/\u2044](2|4|8|16|32|64)(?![\d/]|\.\d)"
)
_TOTAL = re.compile(r"(?:grand_|sub_?)?totals?|sum|mean|average")


def field_name(heading: object) -> str:
    """Return a heading in lower case with underscores, so that "Width (mm)" is width_mm."""
    # An undecoded character stays, or a width in µm would pass for one in m.
    return re.sub(rf"(?:[^\w{UNDECODED}]|_)+", "_", str(heading).lower()).strip("_")


def as_decimals(text: str) -> str:
    """Write the fractions of an inch rule in `text`, such as 3/8, 1-1/2 or 1½, as decimals."""
    spaced = unicodedata.normalize("NFKC", re.sub(r"(?<=\d)(?=[¼-¾⅛-⅞])", " ", str(text)))
    return _FRACTION.sub(lambda m: str(int(m[1] or 0) + int(m[2]) / int(m[3])), spaced)


def read_typed_table(
    path: UserPath, is_header: Callable[[list[str]], bool], example: str, largest_mb: int = 20
) -> pd.DataFrame:
    """Read the cells of a CSV file as text, indexed by line number.

    The header is the first row whose `field_name`s satisfy `is_header`. Title rows, empty rows,
    comments and repeated headers are skipped. `example` is a good header, for error messages.
    """
    path = user_path(path)
    remedy = f"Save it as CSV, with a header such as {example}"
    try:
        names, rows = _split(_read_text(path, largest_mb), is_header)
    except (OSError, csv.Error) as error:
        cause = f"it cannot be read ({getattr(error, 'strerror', error)})"
        raise GeocrackError(path, cause, remedy) from error
    if not names:
        raise GeocrackError(path, "no row names the columns that are needed", remedy)
    cells = {}
    for line, row in rows:
        if not any(row) or row[0].startswith("# ") or list(map(field_name, row)) == names:
            continue
        label = next(filter(None, row))
        if _TOTAL.fullmatch(field_name(label)):
            raise GeocrackError(path, f"line {line} is a row of totals ({label})", "Remove it")
        if any(row[len(names) :]):
            cause = f"line {line} has more cells than the header"
            raise GeocrackError(path, cause, "Write decimals with a point, or quote them")
        cells[line] = (row + [""] * len(names))[: len(names)]
    table = pd.DataFrame(list(cells.values()), index=list(cells), columns=names, dtype=object)
    return table.loc[:, (table.columns != "")]


def _read_text(path: Path, largest_mb: int) -> str:
    """Excel's plain CSV is not UTF-8, which must not matter in a column that is never used."""
    with path.open("rb") as file:
        content = file.read(largest_mb * 10**6 + 1)
    if len(content) > largest_mb * 10**6:
        raise GeocrackError(path, f"it is over {largest_mb} MB", "Check that it is the right file")
    text = content.decode(json.detect_encoding(content), errors="replace")
    before, nul, _ = text.partition("\0")
    if nul:
        cause = f"line {len((before + nul).splitlines())} holds a NUL byte"
        raise GeocrackError(path, cause, "Save it again as CSV in UTF-8")
    return text


def _split(
    text: str, is_header: Callable[[list[str]], bool]
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header's field names and the numbered rows below it, by any delimiter that fits."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a cell may hold a long polygon
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        for header in reader:
            names = list(map(field_name, header))
            if is_header(names):
                return names, [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [], []


def numbers(cells: pd.Series, name: str, parse: Callable[[str], float] | None = None) -> pd.Series:
    """Parse a column of the table called `name` as numbers, with NaN for an empty cell.

    `parse` reads the cells that are not plain numbers, such as those with a unit.
    """
    values = []
    for line, text in cells.items():
        try:
            values.append(_number(text, parse))
        except GeocrackError as error:
            _, cause, remedy = error.args
            raise GeocrackError(name, f"line {line}, {cells.name}: {cause}", remedy) from error
    return pd.Series(values, cells.index, float)


def _number(text: str, parse: Callable[[str], float] | None) -> float:
    if not text:
        return float("nan")
    plain = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if grouped := _THOUSANDS.fullmatch(plain):
        plain = plain.replace(grouped[1], "")
    if re.fullmatch(f"[+-]?{NUMBER}", plain.lower()):
        sign = -1 if plain.startswith("-") else 1
        return sign * parse_number(plain.lstrip("+-"), text)
    if parse is None:
        raise GeocrackError(text, f"{text!r} is not a number", "Correct it")
    return parse(text)
