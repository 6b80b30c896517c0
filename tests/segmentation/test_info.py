"""What `info` says before a run."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support.scene import COLUMNS, ROWS, rgb, write
from support.slabs import command

import geocrack
from geocrack.segmentation import estimate


def test_each_image_gets_its_facts_or_its_fault(tmp_path):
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


def test_the_time_grows_with_the_tiles_that_are_not_empty(tmp_path, monkeypatch):
    """On a made-up machine that starts in 3 s, writes in 1 s and takes 1 s a megapixel."""
    values = np.zeros((256, 2048 * 24), np.uint8)
    values[:, : 2048 * 20] = 99
    place = {"tiled": True, "compress": "zstd", "crs": None, "transform": None}
    paths = [write(tmp_path / name, values, **place) for name in ("a.tif", "b.tif")]
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)

    class MadeUpLoop:
        def __init__(self, output, settings, pool, on_progress):
            self.on_progress = on_progress

        def run_job(self, name, inputs):
            clock.now = max(clock.now, 3) + inputs[0].raster.region.area / 1e6
            self.on_progress(1)
            clock.now += 1

    monkeypatch.setattr(estimate, "time", clock)
    monkeypatch.setattr(estimate, "TileLoop", MadeUpLoop)

    first, second = geocrack.info(paths)

    megapixels = 256 * 2048 * 20 / 1e6
    assert first["megapixels_to_read"] == pytest.approx(megapixels)
    # The corner that is timed for the fixed costs holds 3% of the trial's pixels.
    assert first["seconds"] == pytest.approx(3 + 1 + megapixels, rel=0.04)
    assert second["seconds"] == pytest.approx(1 + megapixels, rel=0.04)
