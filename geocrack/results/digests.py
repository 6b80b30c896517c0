"""Digests of files, by which an edit is noticed before it is overwritten.

A digest is the first 32 hexadecimal digits of a SHA-256. An ordinary file is hashed as it is. QGIS
rewrites a GeoPackage merely by opening it, so that is hashed by the content of its tables, and its
digest begins with "tables:". Stored manifests depend on the following form, which must not change.

Tables are taken in order of name. Each gives one row that holds its name and its columns' names,
and then its own rows in batches of 1,000. A batch is encoded column by column, and a column as:

1. one byte a row for the value's type: n (null), i (integer), f (real), t (text) or b (blob);
2. the integers, as little-endian int64;
3. the reals, as little-endian float64;
4. the byte lengths of the texts in UTF-8, as little-endian int64, and then those texts;
5. the same for the blobs.
"""

import hashlib
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

TABLES_PREFIX = "tables:"

TableEncoder = Callable[[str, sqlite3.Cursor], Iterator[bytes]]
"""Takes a table's name and a cursor over its rows, and yields the bytes to be hashed."""

_DIGITS = 32
_BATCH_ROWS = 1000
_TYPE_CODES = {type(None): b"n", int: b"i", float: b"f", str: b"t", bytes: b"b"}

# Left out are the indexes and cached extents, which GDAL may rebuild when it only reads.
_USER_TABLES = """
    SELECT name FROM sqlite_master WHERE type IN ('table', 'view')
    AND name NOT GLOB 'rtree_*' AND name NOT GLOB 'sqlite_*'
    AND name NOT IN ('gpkg_contents', 'gpkg_ogr_contents', 'gpkg_extensions') ORDER BY name
"""


def digest(path: Path) -> str:
    """Return the digest of a file's bytes, or of its tables if it is a GeoPackage."""
    if path.suffix == ".gpkg":
        return TABLES_PREFIX + digest_tables(path, _encode_table)
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


def digest_tables(path: Path, encode_table: TableEncoder) -> str:
    """Return the digest of a GeoPackage's tables in the given encoding, leaving its files alone."""
    content = hashlib.sha256()
    with _read_only(path) as database:
        for (table,) in database.execute(_USER_TABLES).fetchall():
            rows = database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
            for encoded in encode_table(table, rows):
                content.update(encoded)
    return content.hexdigest()[:_DIGITS]


def sqlite_logs(path: Path) -> list[Path]:
    """Return the files beside a database that hold changes which are not yet in it."""
    logs = (path.with_name(path.name + ending) for ending in ("-wal", "-journal"))
    return [log for log in logs if log.exists()]


@contextmanager
def _read_only(path: Path) -> Iterator[sqlite3.Connection]:
    if logs := sqlite_logs(path):  # reading a log changes the files, so read a copy
        with tempfile.TemporaryDirectory() as scratch:
            for file in (path, *logs):
                shutil.copyfile(file, Path(scratch, file.name))
            with closing(sqlite3.connect(Path(scratch, path.name))) as database:
                yield database
        return
    uri = path.absolute().as_uri()
    if path.drive.startswith("\\"):  # SQLite takes a Windows network path only with no authority
        uri = uri.replace("file://", "file:////", 1)
    with closing(sqlite3.connect(f"{uri}?immutable=1", uri=True)) as database:
        yield database


def _encode_table(table: str, rows: sqlite3.Cursor) -> Iterator[bytes]:
    batch = [(table, *(column[0] for column in rows.description))]
    while batch:
        for column in zip(*batch, strict=True):
            yield from _encode_column(column)
        batch = rows.fetchmany(_BATCH_ROWS)


def _encode_column(column: Sequence[Any]) -> Iterator[bytes]:
    kinds = set(map(type, column))
    values: dict[type, Sequence[Any]]
    if len(kinds) == 1:  # as in nearly every column, and much faster
        yield _TYPE_CODES[type(column[0])] * len(column)
        values = dict.fromkeys(kinds, column)
    else:
        yield b"".join([_TYPE_CODES[type(value)] for value in column])
        values = {kind: [value for value in column if type(value) is kind] for kind in kinds}
    yield _pack("q", values.get(int, ()))
    yield _pack("d", values.get(float, ()))
    for strings in (list(map(str.encode, values.get(str, ()))), values.get(bytes, ())):
        yield _pack("q", list(map(len, strings)))
        yield b"".join(strings)


def _pack(code: str, numbers: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(numbers)}{code}", *numbers)
