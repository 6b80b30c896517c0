"""An interrupted run goes on from its finished tiles, and never from stale or damaged ones."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.slabs import draw, save

import geocrack
from geocrack.runner import journal
from geocrack.segmentation.tile_task import TileTask

TILES = 6
OPTIONS = {"tile": 512, "mask": True}


@pytest.fixture(autouse=True)
def record_at_once(monkeypatch):
    monkeypatch.setattr(journal, "RECORD_AFTER_S", 0)


@pytest.fixture
def worked(monkeypatch):
    """The tiles that were worked on, and not read from the journal."""
    tiles = []
    work = TileTask.__call__
    monkeypatch.setattr(TileTask, "__call__", lambda task: tiles.append(task.tile) or work(task))
    return tiles


def interrupt_halfway(slab, output):
    def stop(share):
        if share >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        geocrack.segment(slab, output, on_progress=stop, **OPTIONS)
    assert not output.exists()


def test_a_killed_run_goes_on_from_its_finished_tiles(slab, tmp_path, worked, assert_same):
    program = (
        "import os, sys, geocrack, geocrack.runner.journal as journal;"
        "journal.RECORD_AFTER_S = 0;"
        f"geocrack.segment(*sys.argv[1:], **{OPTIONS},"
        " on_progress=lambda share: share >= 0.5 and os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", program, slab, tmp_path / "out"]).returncode == 9

    resumed = geocrack.segment(slab, tmp_path / "out", **OPTIONS)

    assert len(worked) == TILES / 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "slab.tif"]
    assert_same(resumed, geocrack.segment(slab, tmp_path / "whole", **OPTIONS))


def test_tiles_that_a_power_cut_damaged_are_done_again(slab, tmp_path, worked):
    interrupt_halfway(slab, tmp_path / "out")
    first, second, _ = tmp_path.glob(".out.geocrack-resume/*")
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-100] + bytes(100 * [1]))
    worked.clear()

    assert len(geocrack.segment(slab, tmp_path / "out", **OPTIONS).cracks) == 2
    assert len(worked) == TILES - 1


@pytest.mark.parametrize("change", ["input", "threshold", "model"])
def test_a_change_is_never_resumed_into(slab, tmp_path, worked, change):
    interrupt_halfway(slab, tmp_path / "out")
    options = {"threshold": 0.77} if change == "threshold" else {}
    if change == "input":
        save(slab, draw(1, [3], shape=(512, 3072))[0])
    if change == "model":
        model = geocrack.networks.load("fast-unet")
        model.network.crack.bias.data += 0.1
        model.save(tmp_path / "other.safetensors")
        options["model"] = tmp_path / "other.safetensors"
    worked.clear()

    geocrack.segment(slab, tmp_path / "out", **OPTIONS, **options)

    assert len(worked) == TILES


def test_a_url_is_never_resumed_into(slab, tmp_path, worked):
    slab.rename(tmp_path / "ranged.tif")
    program = [sys.executable, Path(__file__).parents[1] / "support" / "server.py"]
    with subprocess.Popen(program, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/ranged.tif"
            interrupt_halfway(url, tmp_path / "out")
            worked.clear()
            geocrack.segment(url, tmp_path / "out", **OPTIONS)
        finally:
            server.kill()
    assert len(worked) == TILES


def test_an_error_keeps_the_finished_tiles(slab, tmp_path, worked, monkeypatch):
    def fail_late(task, work=TileTask.__call__):
        if task.tile.left >= 1536:
            raise geocrack.GeocrackError("--device cuda", "it is out of memory", "Close others")
        return work(task)

    with monkeypatch.context() as patch, pytest.raises(geocrack.GeocrackError, match="memory"):
        patch.setattr(TileTask, "__call__", fail_late)
        geocrack.segment(slab, tmp_path / "out", **OPTIONS)
    notices = []
    geocrack.segment(slab, tmp_path / "out", on_notice=notices.append, **OPTIONS)

    assert len(worked) == TILES
    assert "finished tiles are reused" in notices[0]


@pytest.mark.parametrize("name", ["a", "a" * 20, "a" * 100])
def test_the_journals_paths_are_short_whatever_the_outputs_name(slab, tmp_path, worked, name):
    """Windows limits a path to 260 characters."""
    interrupt_halfway(slab, tmp_path / name)
    longest = max(len(str(path)) for path in tmp_path.glob(".*.geocrack-resume/*"))
    worked.clear()

    geocrack.segment(slab, tmp_path / name, **OPTIONS)

    assert len(worked) == TILES / 2
    assert longest <= len(str(tmp_path)) + 55


def test_a_virus_scanner_that_holds_the_journal_does_not_fail_the_run(slab, tmp_path, monkeypatch):
    refusals = []

    def refusing_once(function):
        def refuse_or_call(path, *arguments, **options):
            if "geocrack-resume" in str(path) and function not in refusals:
                refusals.append(function)
                raise PermissionError(13, "The file is being used by another process", str(path))
            return function(path, *arguments, **options)

        return refuse_or_call

    monkeypatch.setattr(shutil, "rmtree", refusing_once(shutil.rmtree))
    monkeypatch.setattr(Path, "read_bytes", refusing_once(Path.read_bytes))
    monkeypatch.setattr(Path, "write_bytes", refusing_once(Path.write_bytes))

    assert len(geocrack.segment(slab, tmp_path / "out", **OPTIONS).cracks) == 2
    assert len(refusals) == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "slab.tif"]
