"""An Excel workbook of plain tables."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

MOST_ROWS = 1_048_575
"""Excel's limit, below the heading. A longer table goes on in further sheets."""


def write_workbook(path: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write each table to a sheet of its name. Text stays text, and never becomes a formula."""
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as book:
            for name, table in tables.items():
                for number, start in enumerate(range(0, max(len(table), 1), MOST_ROWS), 1):
                    title = name if number == 1 else f"{name} {number}"
                    _add_sheet(book, title, table.iloc[start : start + MOST_ROWS])
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError, which callers report


def _add_sheet(book: xlsxwriter.Workbook, title: str, table: pd.DataFrame) -> None:
    sheet = book.add_worksheet(title)
    # XlsxWriter's own handler takes "{=...}" for a formula, whatever the workbook's options say.
    sheet.add_write_handler(str, type(sheet).write_string)
    sheet.freeze_panes(1, 0)
    sheet.repeat_rows(0)
    sheet.set_landscape()
    sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
    for column, name in enumerate(table):
        longest = max([len(name) + 2, *(len(str(value)) for value in table[name].iloc[:50])])
        sheet.set_column(column, column, min(longest + 2, 100))
    sheet.write_row(0, 0, table.columns, book.add_format({"bold": True, "bg_color": "#DDE5EE"}))
    for row, cells in enumerate(table.astype(object).where(table.notna(), None).to_numpy(), 1):
        sheet.write_row(row, 0, cells)
