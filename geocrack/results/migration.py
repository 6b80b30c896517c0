"""Reading what geocrack 0.5.0 stored, where it differs from what is stored today.

- Its manifests do not say which kind of output they list.
- It hashed a GeoPackage's rows as Python's `pickle` encoded them.
"""

import sqlite3
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from geocrack.results.digests import digest_tables
from geocrack.results.kinds import OutputKind

_BATCH_ROWS = 1000


def kind_of_0_5(files: Collection[str]) -> OutputKind | None:
    """Return the kind of output that a manifest of 0.5.0 lists, judged by its files' names."""
    return next((kind for kind in OutputKind if kind.usual_files[0] in files), None)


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
