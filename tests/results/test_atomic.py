"""An output appears whole or not at all, and harms nothing that was there."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import scenes
from results.outputs import RESULT, put, run, texts, tree

from geocrack.core.errors import GeocrackError
from geocrack.results.atomic import atomic_folder
from geocrack.results.disk import atomic_file
from geocrack.results.manifest import MANIFEST


def test_new_result_appears_only_at_the_end(tmp_path):
    output = tmp_path / "a" / "out"
    with atomic_folder(output, RESULT, overwrite=False) as staging:
        put(staging, {"x/y.txt": "1"})
        assert not output.exists()
    assert set(tree(tmp_path / "a")) == {"out", "out/x", "out/x/y.txt", f"out/{MANIFEST}"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError, FileNotFoundError])
def test_failure_leaves_nothing(tmp_path, failure):
    with (
        pytest.raises(failure),
        atomic_folder(tmp_path / "a" / "b" / "out", RESULT, overwrite=False) as staging,
    ):
        put(staging, {"summary.json": "1"})
        raise failure
    assert tree(tmp_path) == {}


def test_current_folder_keeps_its_files(tmp_path, monkeypatch):
    put(tmp_path, {"index.html": "mine"})
    monkeypatch.chdir(tmp_path)
    run(Path(), {"summary.json": "1"})
    assert texts(Path()) == {"index.html": "mine", "summary.json": "1"}


NAMES = st.sets(st.sampled_from(["a", "b", "x/a", "x/b", "x/y/a", "z/a"]))


@given(old=NAMES, new=NAMES, mine=NAMES, failing_rename=st.integers(0, 16))
def test_overwrite_is_all_or_nothing_and_spares_users_files(old, new, mine, failing_rename):
    mine -= old
    renames, rename = iter(range(1000)), Path.rename

    def unreliable(source, target):
        if next(renames) == failing_rename:
            raise OSError(errno.EIO, "failed")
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
            if not mine & new:
                assert next(renames) > failing_rename
                assert texts(output / ".geocrack-partial" / "new") == dict.fromkeys(new, "new")
                shutil.rmtree(output / ".geocrack-partial")
            assert tree(output) == before
        else:
            assert not mine & new
            assert texts(output) == dict.fromkeys(new, "new") | dict.fromkeys(mine, "mine")
            assert all(any(path.iterdir()) for path in output.rglob("*") if path.is_dir())


@pytest.mark.parametrize("name", ["", "new/out"])
def test_second_run_is_refused_and_the_first_finishes(tmp_path, name):
    with atomic_folder(tmp_path / name, RESULT, overwrite=True) as staging:
        put(staging, {"summary.json": "first"})
        with pytest.raises(GeocrackError, match="another geocrack run"):
            run(tmp_path / name, {"summary.json": "second"}, overwrite=True)
    assert texts(tmp_path / name) == {"summary.json": "first"}


def test_folder_made_during_the_run_is_merged_into(tmp_path):
    with atomic_folder(tmp_path / "out", RESULT, overwrite=False) as staging:
        put(staging, {"summary.json": "1"})
        put(tmp_path, {"out/notes.txt": "mine"})
    assert set(tree(tmp_path)) == {"out", "out/notes.txt", "out/summary.json", f"out/{MANIFEST}"}


KILLED = """
import os, sys
from pathlib import Path
from geocrack.results.atomic import OutputKind, atomic_folder
rename = Path.rename
Path.rename = lambda old, new: os._exit(9) if new == Path(sys.argv[1], "b") else rename(old, new)
with atomic_folder(Path(sys.argv[1]), OutputKind.RESULT, overwrite=True) as staging:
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
    with suppress(GeocrackError), atomic_folder(tmp_path, RESULT, overwrite=True) as staging:
        put(staging, {"tiles/0/a.jpg": "new"})
        mine.write_text("mine")
    assert mine.read_text() == "mine"
    assert (tmp_path / "tiles/0/a.jpg").read_text() == {"edited": "old", "added": "new"}[change]


def test_leftovers_of_a_killed_first_run_are_cleared(tmp_path):
    with (
        suppress(KeyboardInterrupt),
        atomic_folder(tmp_path / "out", RESULT, overwrite=False) as new,
    ):
        raise KeyboardInterrupt
    put(new.parent, {"lock": "", "new/half.txt": "half"})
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
        atomic_folder(tmp_path, RESULT, overwrite=True) as staging,
    ):
        scenes.write(staging)
    assert tree(tmp_path) == before


@pytest.fixture
def lock_renames(monkeypatch):
    """Makes the next so many renames fail, as under a virus scanner."""
    monkeypatch.setattr("time.sleep", lambda _: None)

    def lock(count):
        refusals = iter(range(count))
        for name in ("rename", "replace"):

            def locked(source, target, allowed=getattr(Path, name)):  # noqa: B008
                if next(refusals, None) is not None:
                    raise PermissionError(errno.EACCES, "in use by another process")
                return allowed(source, target)

            monkeypatch.setattr(Path, name, locked)

    return lock


@pytest.mark.parametrize("is_replacement", [False, True])
def test_a_brief_lock_is_waited_out(tmp_path, lock_renames, is_replacement):
    if is_replacement:
        run(tmp_path / "out", {"a": "old"})
    lock_renames(3)
    run(tmp_path / "out", {"a": "new"}, overwrite=True)
    assert set(tree(tmp_path)) == {"out", "out/a", f"out/{MANIFEST}"}
    assert texts(tmp_path / "out") == {"a": "new"}


@pytest.mark.parametrize("is_replacement", [False, True])
def test_a_lasting_lock_keeps_the_finished_files(tmp_path, lock_renames, is_replacement):
    if is_replacement:
        run(tmp_path / "out", {"a": "old"})
    lock_renames(1000)
    with (
        pytest.raises(GeocrackError, match="finished, but could not be moved") as refusal,
        atomic_folder(tmp_path / "out", RESULT, overwrite=True) as staging,
    ):
        put(staging, {"a": "new"})
    assert f"kept in {staging}" in str(refusal.value)
    assert texts(staging) == {"a": "new"}
    assert not is_replacement or (tmp_path / "out" / "a").read_bytes() == b"old"


def test_one_file_appears_whole_or_is_kept(tmp_path, lock_renames):
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "model.onnx") as draft:
        draft.write_bytes(b"half")
        raise KeyboardInterrupt
    lock_renames(2)
    with atomic_file(tmp_path / "model.onnx") as draft:
        draft.write_bytes(b"first")
    assert tree(tmp_path) == {"model.onnx": b"first"}
    lock_renames(1000)
    with (
        pytest.raises(GeocrackError, match="kept in"),
        atomic_file(tmp_path / "model.onnx") as draft,
    ):
        draft.write_bytes(b"second")
    assert tree(tmp_path) == {"model.onnx": b"first", draft.name: b"second"}


def test_working_names_do_not_grow_with_the_output_s_name(tmp_path):
    with atomic_folder(tmp_path / ("x" * 100), RESULT, overwrite=False) as staging:
        assert len(str(staging.relative_to(tmp_path))) <= 30
