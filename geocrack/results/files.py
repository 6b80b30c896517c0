"""What every writer shares: static files, templates, JSON, CSV and errors."""

import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from rasterio.errors import RasterioIOError

from geocrack.core.errors import GeocrackError

if TYPE_CHECKING:
    import pandas as pd

Summary = dict[str, Any]

FREE_SPACE = "Free some disk space, or choose another folder with --output"


@cache
def asset(name: str, package: str = "geocrack.results") -> str:
    return (files(package) / "assets" / name).read_text(encoding="utf-8")


@cache
def template(name: str, package: str = "geocrack.results") -> jinja2.Template:
    """An HTML or XML template that escapes every value."""
    return jinja2.Template(
        asset(name, package),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )


def write_text(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8", errors="replace", newline="")


def plain(value: Any) -> Any:
    """`value` in JSON's own types, with valid text, and None for numbers that are not finite."""
    if isinstance(value, np.generic | np.ndarray):
        if value.dtype.kind == "i":  # most of a large map's data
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
    write_text(path, json.dumps(plain(value), indent=2) + "\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write a table that a spreadsheet reads as UTF-8, and in which no text is a formula."""

    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{name: texts[name].map(as_text) for name in texts})
    table.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def write_error(path: Path, cause: object) -> GeocrackError:
    return GeocrackError(path.name, f"could not be written ({cause})", FREE_SPACE)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure of GDAL or SQLite, which give no error number for a full disk."""
    from pyogrio.errors import DataLayerError, DataSourceError  # it brings pandas

    try:
        yield
    except (DataLayerError, DataSourceError, RasterioIOError, sqlite3.DatabaseError) as error:
        reason = str(error.__cause__ or error)
        raise write_error(path, reason.rpartition("failed: ")[2].strip()) from error


@contextmanager
def gdal_folder(folder: Path) -> Iterator[Path]:
    """A folder that GDAL can write to, whose files end up in `folder`.

    pyogrio takes what precedes a "!" for an archive, and would write somewhere else.
    """
    if "!" not in str(folder) and str(folder).isprintable():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        for path in list(Path(scratch).iterdir()):
            shutil.move(path, folder / path.name)
