"""What `info` says before a run."""

import json

import numpy as np
import pytest
from PIL import Image
from support.scene import COLUMNS, ROWS, rgb, write
from support.slabs import command

from geocrack.segmentation import estimate as trial
from geocrack.segmentation.jobs import plan


def test_each_picture_gets_its_facts_or_its_fault(tmp_path):
    write(tmp_path / "a.tif", rgb())
    Image.fromarray(rgb()[:99]).save(tmp_path / "b.png")
    (tmp_path / "c.jpg").touch()
    run = command("info", tmp_path, "--json")
    ortho, photo, empty = json.loads(run.stdout)
    assert run.exit_code == 1 and "empty" in empty["error"]
    assert ortho["pixel_mm"] == pytest.approx(2 / 0.9996) and photo["pixel_mm"] is None
    assert ortho["megapixels_to_read"] == ROWS * COLUMNS / 1e6
    assert ortho["seconds"] > photo["seconds"] > 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tif", "b.png", "c.jpg"]


def test_the_time_grows_with_the_blocks_that_hold_ground(tmp_path, monkeypatch):
    """On a made-up machine that starts in 3 s, writes in 1 s and needs 2 s for a block."""
    values = np.zeros((2048, 2048 * 24), np.uint8)
    values[:256, : 2048 * 20] = 99
    with plan(write(tmp_path / "a.tif", values, tiled=True, compress="zstd"))[0].open()[0] as view:
        load = trial.Load.of(view)

    def run_part(load, boxes, options):
        return trial._Timing(1 + 2 * sum(box.area_px for box in boxes) / 2048**2, 1)

    monkeypatch.setattr(trial, "_start_up", lambda options: 3)
    monkeypatch.setattr(trial, "_run_part", run_part)
    assert trial.seconds_for([load, load], {}) == pytest.approx([44, 41], rel=0.01)
