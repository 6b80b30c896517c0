"""Reading what geocrack 0.5.0 stored, where it differs from what is stored today.

- Its manifests do not say which kind of output they list.
- It hashed a GeoPackage's rows as Python's `pickle` encoded them.
- Its results have no imagery store. Their tiles lie inside map.html or, if they are many, in the
  folder map_tiles. This is the only module that reads a web page.
"""

import base64
import json
import sqlite3
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from geocrack.core.pixels import Floats
from geocrack.geo.frame import as_matrix, linear_part
from geocrack.results.digests import digest_tables
from geocrack.results.imagery.store import (
    ImagerySource,
    ImageryStore,
    file_count,
    frame_from_summary,
    tile_files,
    tile_table,
)
from geocrack.results.kinds import OutputKind

_BATCH_ROWS = 1000
_TILE_FOLDER = "map_tiles"
_PAGE_DATA = '<script type="application/json" id="data">'
_MASK_ONLY_NOTICE = "Widths are those of the mask."
"""The only sign in a summary that a mask was traced without its image."""


def kind_of_0_5(files: Collection[str]) -> OutputKind | None:
    """Return the kind of output that a manifest of 0.5.0 lists, judged by its files' names."""
    return next((kind for kind in OutputKind if kind.usual_files[0] in files), None)


def imagery_of_0_5(folder: Path, summary: dict[str, Any], crs: CRS | None) -> ImageryStore:
    """Return the imagery of a 0.5.0 result as a store that reads the tiles where they lie."""
    tile_folder = folder / _TILE_FOLDER
    embedded, expected_files, to_screen = _read_page(folder / "map.html")
    if expected_files is None:
        is_mask_only = any(_MASK_ONLY_NOTICE in notice for notice in summary.get("notices", []))
        expected_files = 0 if is_mask_only else 1
    table = tile_table({*tile_files(tile_folder), *embedded})
    indices = np.unique(table[:, 0]).tolist()
    sources = {}
    for index in indices:
        with suppress(CRSError):  # one of several inputs, in a CRS that has only a name
            frame = frame_from_summary(summary, index, crs)
            if frame.crs is None:  # only the page records which way up a photo was taken
                upright = np.diag([1, -1]) @ to_screen @ linear_part(frame.transform)
                frame = replace(frame, upright=as_matrix(np.sign(upright.round(12))))
            sources[index] = ImagerySource(index=index, frame=frame)
    return ImageryStore(
        folder=tile_folder,
        sources=sources,
        table=table,
        is_missing=file_count(table) < expected_files or len(sources) < len(indices),
        in_memory=embedded,
    )


def _read_page(path: Path) -> tuple[dict[str, bytes], int | None, Floats]:
    """Return the files inside a map.html, and how many it shows in all, or None if it is lost.

    The third value is the page's matrix from the layers' coordinates to right and down.
    """
    try:
        page = path.read_text(encoding="utf-8")
        data, _ = json.JSONDecoder().raw_decode(page, page.index(_PAGE_DATA) + len(_PAGE_DATA))
        embedded = {
            name.removeprefix(f"{_TILE_FOLDER}/"): base64.b64decode(text)
            for name, text in data["embedded"].items()
        }
        levels = [level for view in data["views"] for level in view["levels"]]
        return (
            embedded,
            sum(file_count(np.array(level)) for level in levels),
            np.array(data["plane"]["matrix"]),
        )
    except (OSError, ValueError, KeyError, TypeError):
        return {}, None, np.diag([1.0, -1.0])


def geopackage_digest_of_0_5(path: Path) -> str:
    """Return the digest that 0.5.0 would record for a GeoPackage."""
    return digest_tables(path, _encode_table)


def _encode_table(table: str, rows: sqlite3.Cursor) -> Iterator[bytes]:
    batch: Any = (table, rows.description)
    while batch:
        yield b"\x80\x03" + _encode(batch) + b"."
        batch = rows.fetchmany(_BATCH_ROWS)


def _encode(value: Any) -> bytes:
    """Encode a value as CPython 3.11 pickled it, with protocol 3 and no memo.

    It is spelt out because another Python is free to choose other opcodes for the same value.
    """
    match value:
        case float():
            return b"G" + struct.pack(">d", value)
        case int():
            return _encode_integer(value)
        case None:
            return b"N"
        case str():
            text = value.encode()
            return b"X" + struct.pack("<I", len(text)) + text
        case bytes() if len(value) < 256:
            return b"C" + struct.pack("<B", len(value)) + value
        case bytes():
            return b"B" + struct.pack("<I", len(value)) + value
    items = b"".join(map(_encode, value))
    if isinstance(value, list):
        return b"]" + items + b"a" if len(value) == 1 else b"](" + items + b"e"
    return items + bytes([0x84 + len(value)]) if len(value) <= 3 else b"(" + items + b"t"


def _encode_integer(value: int) -> bytes:
    if 0 <= value < 2**8:
        return b"K" + struct.pack("<B", value)
    if 0 <= value < 2**16:
        return b"M" + struct.pack("<H", value)
    if -(2**31) <= value < 2**31:
        return b"J" + struct.pack("<i", value)
    size = max(value, ~value).bit_length() // 8 + 1
    return b"\x8a" + bytes([size]) + value.to_bytes(size, "little", signed=True)
