"""The digests that manifests store, which must be the same on every system and for ever."""

import hashlib
import sqlite3
import struct
import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from geocrack.results.digests import digest
from geocrack.results.migration import geopackage_digest_of_0_5

VALUES = st.none() | st.integers(-2, 2) | st.floats(1, 2) | st.text("ab") | st.binary(max_size=2)
ROWS = st.lists(st.tuples(VALUES, VALUES), max_size=3)


def database(path, rows):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE rows (number, text)")
        connection.executemany("INSERT INTO rows VALUES (?, ?)", rows)
    return path


def test_a_geopackage_is_hashed_in_the_documented_form(tmp_path):
    path = database(tmp_path / "a.gpkg", [(0.5, "é"), (None, "b"), (7, b"\0")])
    header = b"".join(b"t" + struct.pack("<q", len(x)) + x for x in (b"rows", b"number", b"text"))
    numbers = b"fni" + struct.pack("<qd", 7, 0.5)
    texts = b"ttb" + struct.pack("<2q", 2, 1) + "éb".encode() + struct.pack("<q", 1) + b"\0"
    assert digest(path) == "tables:" + hashlib.sha256(header + numbers + texts).hexdigest()[:32]


@given(ROWS, ROWS)
def test_only_the_same_rows_give_the_same_digest(first, second):
    with tempfile.TemporaryDirectory() as scratch:
        one = digest(database(Path(scratch, "one.gpkg"), first))
        other = digest(database(Path(scratch, "other.gpkg"), second))
    assert (one == other) == (repr(first) == repr(second))


def test_the_former_digest_is_the_one_that_0_5_computed(tmp_path):
    """Both were recorded with 0.5.0. The second table has every kind of value, and a lone row."""
    plain = database(tmp_path / "a.gpkg", [(n / 8, str(n)) for n in range(4500)])
    assert geopackage_digest_of_0_5(plain) == "300919432ce5975edec39aeab2deb6b4"

    integers = [sign * 2**bits + d for sign in (1, -1) for bits in range(63) for d in (-1, 0)]
    values = [*integers, -(2**63), 2**63 - 1, None, "", "裂缝" * 200, b"", b"x" * 255, b"x" * 256]
    varied = database(tmp_path / "b.gpkg", [(values[n % len(values)], None) for n in range(1001)])
    assert geopackage_digest_of_0_5(varied) == "5d820d1ab68a0800b8e76c9606e2c60d"
