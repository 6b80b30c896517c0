"""The record of which files in a folder are geocrack's, and of what they held."""

import hashlib
import io
import json
import os
import pickle
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from pathlib import Path, PurePath

from geocrack.core.errors import GeocrackError

MANIFEST = ".geocrack-manifest.json"

Manifest = dict[str, str]
"""Each file's name, relative and with forward slashes, and the digest of its content."""

_MAY_LEAD_OUT = re.compile(r"^[/\\]|:|\.\.")
_BATCH_ROWS = 1000
"""Stored digests depend on it."""
_PIECE_ROWS = 40 * _BATCH_ROWS

# Indexes and cached extents, which GDAL may rebuild when it only reads.
_USER_TABLES = """
    SELECT name FROM sqlite_master WHERE type IN ('table', 'view')
    AND name NOT GLOB 'rtree_*' AND name NOT GLOB 'sqlite_*'
    AND name NOT IN ('gpkg_contents', 'gpkg_ogr_contents', 'gpkg_extensions') ORDER BY name
"""


def files_in(folder: Path) -> list[str]:
    files = []
    for parent, _, names in os.walk(folder):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        files += [prefix + name for name in names]
    return sorted(files)


def read_manifest(path: Path) -> Manifest:
    """The record at `path`, which is empty where there is none."""
    if not path.exists():
        return {}
    try:
        manifest = dict(json.loads(path.read_bytes())["files"])
        odd = (PurePath(name) for name in manifest if _MAY_LEAD_OUT.search(name))
        if any(name.anchor or ".." in name.parts for name in odd):
            raise ValueError("a name leads out of the folder")
    except (ValueError, KeyError, TypeError) as error:
        raise GeocrackError(
            path,
            "the list of this result's files is damaged",
            "Move the result away, or choose another folder with --output",
        ) from error
    return manifest


def digest(path: Path, helpers: Executor | None = None) -> str:
    """Of a GeoPackage's tables, since QGIS rewrites its header on opening; else of the bytes."""
    if path.suffix == ".gpkg":
        return _digest_database(path, helpers)
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def is_unchanged(path: Path, recorded: str) -> bool:
    try:
        return path.is_file() and digest(path) == recorded
    except sqlite3.DatabaseError:
        return False


def is_open_elsewhere(path: Path) -> bool:
    """Whether a program holds this GeoPackage open for writing. Clears a log that none holds."""
    if not _logs(path):
        return False
    with closing(sqlite3.connect(path, timeout=0)) as database:
        try:
            database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.OperationalError:
            return True
    return False


def _logs(path: Path) -> list[Path]:
    """The files beside a database that hold changes not yet in it."""
    logs = (path.with_name(path.name + ending) for ending in ("-wal", "-journal"))
    return [log for log in logs if log.exists()]


def _digest_database(path: Path, helpers: Executor | None) -> str:
    logs = _logs(path)
    if not logs:
        # With an empty authority, SQLite also takes Windows network paths.
        uri = path.absolute().as_uri().replace("file://", "file:////", path.drive.startswith("\\"))
        return _digest_tables(partial(sqlite3.connect, f"{uri}?immutable=1", uri=True), helpers)
    # Reading a log changes the files, so read a copy.
    with tempfile.TemporaryDirectory() as scratch:
        for part in (path, *logs):
            shutil.copyfile(part, Path(scratch, part.name))
        return _digest_tables(partial(sqlite3.connect, Path(scratch, path.name)), None)


def _digest_tables(connect: Callable[[], sqlite3.Connection], helpers: Executor | None) -> str:
    content = hashlib.sha256()
    with closing(connect()) as database:
        for (table,) in database.execute(_USER_TABLES).fetchall():
            query = 'SELECT * FROM "{}"'.format(table.replace('"', '""'))
            rows = database.execute(query)
            content.update(_as_bytes((table, rows.description)))
            pieces = _in_batches(rows)
            if helpers:
                extent = query.replace("*", "min(rowid), max(rowid), count(*)", 1)
                first, last, count = database.execute(extent).fetchone()
                if (first, last) == (1, count):
                    starts = range(0, count, _PIECE_ROWS)
                    pieces = helpers.map(partial(_piece, connect, query), starts)
            for piece in pieces:
                content.update(piece)
    return content.hexdigest()[:32]


def _piece(connect: Callable[[], sqlite3.Connection], query: str, start: int) -> bytes:
    with closing(connect()) as database:
        rows = database.execute(f"{query} WHERE rowid > {start} LIMIT {_PIECE_ROWS}")
        return b"".join(_in_batches(rows))


def _in_batches(rows: sqlite3.Cursor) -> Iterator[bytes]:
    while batch := rows.fetchmany(_BATCH_ROWS):
        yield _as_bytes(batch)


def _as_bytes(rows: object) -> bytes:
    """Only a quick way from rows to bytes. With no memo, equal rows give equal bytes."""
    encoder = pickle.Pickler(content := io.BytesIO(), protocol=3)
    encoder.fast = True
    encoder.dump(rows)
    return content.getvalue()
