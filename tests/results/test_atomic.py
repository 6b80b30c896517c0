import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import pyogrio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import scenes

from geocrack.core.errors import GeocrackError
from geocrack.results import manifest
from geocrack.results.atomic import atomic_folder
from geocrack.results.manifest import MANIFEST


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(output, files, overwrite=False):
    with atomic_folder(output, overwrite=overwrite) as staging:
        put(staging, files)


def tree(folder):
    """Every file's bytes and every folder, hidden ones too."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def texts(folder):
    files = tree(folder).items()
    return {name: content.decode() for name, content in files if content and name != MANIFEST}


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    output = tmp_path_factory.mktemp("pristine") / "out"
    with atomic_folder(output, overwrite=False) as staging:
        scenes.write(staging / "photo")
    return output


@pytest.fixture
def geopackage(pristine, tmp_path):
    """In a copy of a batch's result, under a name that needs quoting in a URI."""
    return shutil.copytree(pristine, tmp_path / "road #1 100% 路") / "photo" / "cracks.gpkg"


def connect(path):
    """With stand-ins for the functions that a GeoPackage's triggers name."""
    database = sqlite3.connect(path, isolation_level=None)
    for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
        database.create_function(f"ST_{name}", 1, lambda _: 0)
    return closing(database)


def test_new_result_appears_only_at_the_end(tmp_path):
    output = tmp_path / "a" / "out"
    with atomic_folder(output, overwrite=False) as staging:
        put(staging, {"x/y.txt": "1"})
        assert not output.exists()
    assert set(tree(tmp_path / "a")) == {"out", "out/x", "out/x/y.txt", f"out/{MANIFEST}"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError, FileNotFoundError])
def test_failure_leaves_nothing(tmp_path, failure):
    with (
        pytest.raises(failure),
        atomic_folder(tmp_path / "a" / "b" / "out", overwrite=False) as staging,
    ):
        put(staging, {"summary.json": "1"})
        raise failure
    assert tree(tmp_path) == {}


def test_current_folder_keeps_its_files(tmp_path, monkeypatch):
    put(tmp_path, {"index.html": "mine"})
    monkeypatch.chdir(tmp_path)
    run(Path(), {"summary.json": "1"})
    assert texts(Path()) == {"index.html": "mine", "summary.json": "1"}


def test_existing_result_needs_overwrite(tmp_path):
    run(tmp_path, {"summary.json": "1"})
    with (
        pytest.raises(GeocrackError, match="Add --overwrite"),
        atomic_folder(tmp_path, overwrite=False),
    ):
        pytest.fail("the run began")


NAMES = st.sets(st.sampled_from(["a", "b", "x/a", "x/b", "x/y/a", "z/a"]))


@given(old=NAMES, new=NAMES, mine=NAMES, failing_rename=st.integers(0, 16))
def test_overwrite_is_all_or_nothing_and_spares_users_files(old, new, mine, failing_rename):
    mine -= old
    renames, rename = iter(range(1000)), Path.rename

    def unreliable(source, target):
        if next(renames) == failing_rename:
            raise PermissionError(errno.EACCES, "in use")
        return rename(source, target)

    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch)
        run(output, dict.fromkeys(old, "old"))
        put(output, dict.fromkeys(mine, "mine"))
        before = tree(output)
        try:
            with mock.patch.object(Path, "rename", unreliable):
                run(output, dict.fromkeys(new, "new"), overwrite=True)
        except GeocrackError:
            assert tree(output) == before
            assert mine & new or next(renames) > failing_rename
        else:
            assert not mine & new
            assert texts(output) == dict.fromkeys(new, "new") | dict.fromkeys(mine, "mine")
            assert all(any(path.iterdir()) for path in output.rglob("*") if path.is_dir())


@pytest.mark.parametrize("is_replacement", [False, True])
def test_strangers_file_of_our_name_is_refused_before_the_run(tmp_path, is_replacement):
    if is_replacement:
        run(tmp_path, {"map.html": "ours"})
    put(tmp_path, {"map.html": "mine"})
    with pytest.raises(GeocrackError, match=r"map\.html"), atomic_folder(tmp_path, overwrite=True):
        pytest.fail("the run began")
    assert texts(tmp_path) == {"map.html": "mine"}


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE cracks SET review = 'accepted' WHERE crack_id = 2",
        "UPDATE cracks SET geom = (SELECT geom FROM cracks WHERE fid = 1) WHERE fid = 2",
        "DELETE FROM cracks WHERE crack_id = 2",
        "INSERT INTO cracks (geom) SELECT geom FROM cracks LIMIT 1",
        "DELETE FROM coverage",
        "ALTER TABLE cracks ADD COLUMN remark TEXT",
        "CREATE TABLE remarks (remark TEXT)",
        "UPDATE layer_styles SET styleQML = 'mine'",
    ],
)
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_review_work_is_refused_before_the_run(geopackage, edit, journal):
    with connect(geopackage) as database:
        database.executescript(f"PRAGMA journal_mode={journal}; {edit}")
        refusal = pytest.raises(GeocrackError, match="review work")
        with refusal, atomic_folder(geopackage.parents[1], overwrite=True):
            pytest.fail("the run began")


def test_review_work_done_during_the_run_is_refused_at_the_end(geopackage):
    output = geopackage.parents[1]
    with (
        pytest.raises(GeocrackError, match="review work"),
        atomic_folder(output, overwrite=True) as new,
    ):
        put(new, {"summary.json": "1"})
        with connect(geopackage) as database:
            database.execute("UPDATE cracks SET review = 'accepted'")
    assert set(pyogrio.read_dataframe(geopackage, "cracks").review) == {"accepted"}
    assert {path.name for path in output.iterdir()} == {"photo", MANIFEST}


def test_open_geopackage_is_replaced_only_once_closed(geopackage):
    """A program that held the old file would save its edits into a deleted one."""
    output = geopackage.parents[1]
    with connect(geopackage) as database:
        database.executescript("VACUUM; PRAGMA journal_mode=WAL; SELECT * FROM cracks")
        with pytest.raises(GeocrackError, match="open in another program"):
            run(output, {}, overwrite=True)
    run(output, {"summary.json": "1"}, overwrite=True)
    assert set(tree(output)) == {"summary.json", MANIFEST}


@pytest.mark.parametrize("content", ["{", '{"files": {"../mine.txt": "0"}}', "[]"])
def test_damaged_manifest_deletes_nothing(tmp_path, content):
    put(tmp_path, {"mine.txt": "mine", f"out/{MANIFEST}": content})
    before = tree(tmp_path)
    with pytest.raises(GeocrackError, match="damaged"):
        run(tmp_path / "out", {}, overwrite=True)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("name", ["", "new/out"])
def test_second_run_is_refused_and_the_first_finishes(tmp_path, name):
    with atomic_folder(tmp_path / name, overwrite=True) as staging:
        put(staging, {"summary.json": "first"})
        with pytest.raises(GeocrackError, match="another geocrack run"):
            run(tmp_path / name, {"summary.json": "second"}, overwrite=True)
    assert texts(tmp_path / name) == {"summary.json": "first"}


def test_folder_made_during_the_run_is_merged_into(tmp_path):
    with atomic_folder(tmp_path / "out", overwrite=False) as staging:
        put(staging, {"summary.json": "1"})
        put(tmp_path, {"out/notes.txt": "mine"})
    assert set(tree(tmp_path)) == {"out", "out/notes.txt", "out/summary.json", f"out/{MANIFEST}"}


KILLED = """
import os, sys
from pathlib import Path
from geocrack.formats import staged
rename = Path.rename
Path.rename = lambda old, new: os._exit(9) if new == Path(sys.argv[1], "b") else rename(old, new)
with staged(Path(sys.argv[1]), overwrite=True) as staging:
    for name in "ab":
        (staging / name).write_text("new")
"""


def test_run_killed_in_mid_swap_is_undone_by_the_next(tmp_path):
    run(tmp_path, {"a": "old", "b": "old"})
    before = tree(tmp_path)
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == 9
    assert (tmp_path / "a").read_text() == "new"
    with suppress(GeocrackError):
        run(tmp_path, {})
    assert tree(tmp_path) == before


@pytest.mark.parametrize("change", ["edited", "added"])
def test_a_folder_of_tiles_that_changes_during_the_run_loses_nothing(tmp_path, change):
    run(tmp_path, {"tiles/0/a.jpg": "old", "tiles/0/b.jpg": "old"})
    mine = tmp_path / "tiles/0" / {"edited": "b.jpg", "added": "mine.jpg"}[change]
    with suppress(GeocrackError), atomic_folder(tmp_path, overwrite=True) as staging:
        put(staging, {"tiles/0/a.jpg": "new"})
        mine.write_text("mine")
    assert mine.read_text() == "mine"
    assert (tmp_path / "tiles/0/a.jpg").read_text() == {"edited": "old", "added": "new"}[change]


def test_leftovers_of_a_killed_first_run_are_cleared(tmp_path):
    put(tmp_path / ".out.geocrack-partial", {"lock": "", "new/half.txt": "half"})
    run(tmp_path / "out", {"a": "1"})
    assert set(tree(tmp_path)) == {"out", "out/a", f"out/{MANIFEST}"}


@pytest.mark.parametrize("name", ["file", "file/out"])
def test_file_in_place_of_a_folder(tmp_path, name):
    put(tmp_path, {"file": "mine"})
    with pytest.raises(GeocrackError, match="--output"):
        run(tmp_path / name, {})
    assert tree(tmp_path) == {"file": b"mine"}


def test_no_permission(tmp_path):
    denied = PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    refusal = pytest.raises(GeocrackError, match="check your permission")
    with mock.patch.object(Path, "mkdir", side_effect=denied), refusal:
        run(tmp_path / "out", {})


@pytest.mark.parametrize("limit_kb", [0, 20, 60, 90, 100, 110, 120, 140, 160, 190])
def test_full_disk_at_any_stage_keeps_the_earlier_result(tmp_path, limit_kb):
    run(tmp_path, {"summary.json": "old"})
    before = tree(tmp_path)
    refusal = pytest.raises(GeocrackError, match="Free some disk space")
    with (
        refusal,
        scenes.small_disk(limit_kb * 1000),
        atomic_folder(tmp_path, overwrite=True) as staging,
    ):
        scenes.write(staging)
    assert tree(tmp_path) == before


def test_a_digest_is_the_one_that_earlier_results_recorded(tmp_path, monkeypatch):
    with closing(sqlite3.connect(path := tmp_path / "a.gpkg")) as database, database:
        database.execute("CREATE TABLE rows (number, text)")
        database.executemany(
            "INSERT INTO rows VALUES (?, ?)", ((n / 8, str(n)) for n in range(4500))
        )
    monkeypatch.setattr(manifest, "_PIECE_ROWS", 2000)
    with ThreadPoolExecutor(2) as helpers:
        digests = {manifest.digest(path), manifest.digest(path, helpers)}
    assert digests == {"300919432ce5975edec39aeab2deb6b4"}
