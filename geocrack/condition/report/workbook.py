"""An Excel workbook of plain tables, which may have millions of rows.

openpyxl makes the package and the headings. It would take minutes over the rows, so their XML is
put in here, with all text as inline strings, which a spreadsheet never evaluates.
"""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
from openpyxl import Workbook
from openpyxl.styles import Font, PatternFill
from openpyxl.utils import get_column_letter

MOST_ROWS = 1_048_575
"""Excel's limit, below the heading. A longer table goes on in further sheets."""
_CHUNK = 20_000
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_workbook(path: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    book, parts = Workbook(), {}
    book.remove(book.worksheets[0])
    for name, table in tables.items():
        for number, start in enumerate(range(0, max(len(table), 1), MOST_ROWS), 1):
            rows = table.iloc[start : start + MOST_ROWS]
            _add_heading(book, name if number == 1 else f"{name} {number}", rows)
            parts[f"xl/worksheets/sheet{len(book.worksheets)}.xml"] = rows
    book.save(shell := io.BytesIO())

    with (
        zipfile.ZipFile(shell) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            if name not in parts:
                target.writestr(name, source.read(name))
                continue
            head, end, tail = source.read(name).decode().partition("</sheetData>")
            head = re.sub(
                '<dimension ref="[^"]*"', f'<dimension ref="{_extent(parts[name])}"', head
            )
            with target.open(name, "w") as file:
                file.write(head.encode())
                file.writelines(_rows(parts[name]))
                file.write((end + tail).encode())


def _extent(table: pd.DataFrame) -> str:
    return f"A1:{get_column_letter(table.shape[1])}{len(table) + 1}"


def _add_heading(book: Workbook, name: str, table: pd.DataFrame) -> None:
    sheet = book.create_sheet(name)
    sheet.freeze_panes, sheet.auto_filter.ref, sheet.print_title_rows = "A2", _extent(table), "1:1"
    sheet.page_setup.orientation = "landscape"
    for index, column in enumerate(table, 1):
        cell = sheet.cell(1, index, _NOT_XML.sub("", column))
        cell.data_type, cell.font, cell.fill = "s", Font(bold=True), PatternFill("solid", "DDE5EE")
        longest = max(
            [len(column) + 2, *(len(str(value)) for value in table[column].iloc[:50].tolist())]
        )
        sheet.column_dimensions[cell.column_letter].width = min(longest + 2, 100)


def _rows(table: pd.DataFrame) -> Iterator[bytes]:
    for start in range(0, len(table), _CHUNK):
        part = table.iloc[start : start + _CHUNK]
        numbers = range(start + 2, start + 2 + len(part))
        rows = zip(
            [f'<row r="{n}">' for n in numbers], *(_cells(part[c]) for c in part), strict=True
        )
        yield ("</row>".join(map("".join, rows)) + "</row>").encode()


def _cells(column: pd.Series) -> list[str]:
    """Each distinct value is formatted once."""
    codes, values = pd.factorize(column)
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        cells = [f"<c><v>{value}</v></c>" for value in values.tolist()]
    else:
        cells = list(map(_cell, values.tolist()))
    return np.array([*cells, "<c/>"], object)[codes].tolist()


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return f'<c t="b"><v>{value:d}</v></c>'
    if isinstance(value, int | float):
        return f"<c><v>{value}</v></c>"
    text = escape(_NOT_XML.sub("", str(value))[:32_000])
    space = ' xml:space="preserve"' if text != text.strip() else ""
    return f'<c t="inlineStr"><is><t{space}>{text}</t></is></c>'
