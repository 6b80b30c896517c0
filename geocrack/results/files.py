"""What every writer shares: assets, templates, JSON, CSV and the errors of GDAL."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from rasterio.errors import RasterioIOError

from geocrack.results.disk import write_error

if TYPE_CHECKING:
    import pandas as pd

Summary = dict[str, Any]
"""The content of a summary.json."""


@cache
def asset(name: str, package: str = "geocrack.results") -> str:
    """Return the text of a file in a package's folder `assets`."""
    return (files(package) / "assets" / name).read_text(encoding="utf-8")


@cache
def template(name: str, package: str = "geocrack.results") -> jinja2.Template:
    """Return an asset as an HTML or XML template, which escapes every value."""
    return jinja2.Template(
        asset(name, package),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )


def write_text(path: Path, text: str) -> None:
    """Write text as UTF-8, with the same line ends on every system."""
    path.write_text(text, encoding="utf-8", errors="replace", newline="")


def plain(value: Any) -> Any:
    """Return `value` in JSON's own types, with valid text, and None for NaN and infinity."""
    if isinstance(value, np.generic | np.ndarray):
        if value.dtype.kind == "i":  # most of a large map's data, and always finite
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None
    if isinstance(value, str | Path):  # a file name may hold bytes of another encoding
        return str(value).encode(errors="replace").decode()
    return value


def write_json(path: Path, value: Any) -> None:
    """Write `value` as strict, indented JSON."""
    write_text(path, json.dumps(plain(value), indent=2) + "\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write a table that a spreadsheet reads as UTF-8, and in which no text is a formula."""

    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{name: texts[name].map(as_text) for name in texts})
    table.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


@contextmanager
def reporting_gdal_errors(path: Path) -> Iterator[None]:
    """Turn a failure of GDAL or SQLite to write `path` into a `GeocrackError`.

    Neither gives an error number, so a full disk cannot be told from other causes.
    """
    from pyogrio.errors import DataLayerError, DataSourceError  # it brings pandas

    try:
        yield
    except (DataLayerError, DataSourceError, RasterioIOError, sqlite3.DatabaseError) as error:
        reason = str(error.__cause__ or error)
        raise write_error(path, reason.rpartition("failed: ")[2].strip()) from error
