"""`--scheduler`, on a Dask cluster of two processes on this machine."""

import ctypes
import os
import signal

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from support.slabs import draw, save

import geocrack


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    if os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version"):
        pytest.skip("Dask waits for ever for the coarse clock of Windows, which Wine lacks")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_the_same_result(
    slab, tmp_path, cluster, monkeypatch, assert_same
):
    victims = [next(iter(cluster.workers.values())).pid]

    def kill_one(share):
        if share > 0.2 and victims:
            os.kill(victims.pop(), signal.SIGTERM)

    monkeypatch.chdir(tmp_path)  # the workers stay where they are
    options = {"scheduler": cluster.scheduler_address, "on_progress": kill_one}
    shared = geocrack.segment(slab.name, "shared", tile=256, **options)

    assert not victims
    assert_same(shared, geocrack.segment(slab, tmp_path / "alone", tile=256))


def test_a_damaged_file_and_a_lost_scheduler_are_clear_errors(slab, tmp_path, cluster, monkeypatch):
    monkeypatch.setattr("geocrack.runner.pool.CONNECT_TIMEOUT_S", 3)
    options = {"tile": 256, "scheduler": cluster.scheduler_address}
    cut = tmp_path / "cut.tif"
    rasterio.shutil.copy(slab, cut, tiled=True, compress="deflate")
    with rasterio.open(cut) as file:
        offset = int(file.get_tag_item("BLOCK_OFFSET_7_1", "TIFF", 1))
    with cut.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(1000))
    with pytest.raises(geocrack.GeocrackError, match=r"cut\.tif: .*damaged"):
        geocrack.segment(cut, tmp_path / "out", **options)

    long = save(tmp_path / "long.tif", np.tile(draw(0, [3], shape=(256, 512))[0], (1, 30, 1)))
    with pytest.raises(geocrack.GeocrackError, match="the scheduler went away"):
        geocrack.segment(long, tmp_path / "out", **options, on_progress=lambda _: cluster.close())
