"""What must hold however the tiles are cut and run."""

import shutil
import subprocess
import sys

import cv2
import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from geopandas.testing import assert_geodataframe_equal
from support.slabs import UTM, draw, save

import geocrack
from geocrack.raster import Image
from geocrack.raster.base import outline
from geocrack.runner import pool
from geocrack.segmentation import merge, workers
from geocrack.segmentation.jobs import InputOptions
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import TileTask


def assert_same_layers(first, second):
    for layer in ("cracks", "stations", "coverage"):
        assert_geodataframe_equal(getattr(first, layer), getattr(second, layer))


@pytest.mark.parametrize("rows", [1024, 1100])
def test_several_tiles_give_the_result_of_one(tmp_path, rows, segment):
    path = save(tmp_path / "slab.tif", draw(0, [3, 6], shape=(rows, 1024))[0])
    assert_same_layers(segment(path, tile=768), segment(path, tile=2560))


def test_neither_the_number_of_workers_nor_their_kind_changes_anything(
    slab, segment, monkeypatch, assert_same
):
    alone = segment(slab, tile=512, mask=True, workers=1)
    assert_same(alone, segment(slab, tile=512, mask=True, workers=4))
    monkeypatch.setattr(workers, "_MOST_THREADS", 1)
    monkeypatch.setattr(workers, "_LEAST_PX_FOR_PROCESSES", 0)
    monkeypatch.setattr(workers, "thread_pool", None)
    assert_same(alone, segment(slab, tile=512, mask=True, workers=2))


@pytest.mark.parametrize(
    ("free_gb", "asked", "count"), [(64, None, 16), (1.5, None, 4), (0.1, 3, 3)]
)
def test_by_default_there_is_a_worker_for_each_core_that_memory_allows(
    monkeypatch, free_gb, asked, count
):
    monkeypatch.setattr(workers, "usable_cores", lambda: 16)
    monkeypatch.setattr(workers, "free_memory_bytes", lambda: free_gb * 1e9)
    settings = Settings(input_options=InputOptions(), segmenter=None, threshold=0.5, workers=asked)
    with workers.local_pool(settings) as made:
        assert made.worker_count() == count


def test_cracks_that_are_measured_while_tiles_still_run_are_the_same(tmp_path, monkeypatch):
    mask = np.zeros((6144, 2048), np.uint8)
    for band_top in range(0, 6144, 1024):  # the bands are far enough apart to finish one by one
        for top in range(band_top + 20, band_top + 800, 24):
            for left in range(20, 1800, 250):
                cv2.line(mask, (left, top), (left + 200, top + left // 100), 1, 3)
    path = save(tmp_path / "mask.tif", mask)
    at_once = geocrack.trace(path, tmp_path / "at_once", tile=8192)
    groups = []
    assemble = merge.assemble
    monkeypatch.setattr(merge, "assemble", lambda *given: groups.append(1) or assemble(*given))

    early = geocrack.trace(path, tmp_path / "early", tile=1024)

    assert len(groups) > 1
    for layer in ("cracks", "stations"):
        stored = geopandas.read_file(early.folder / "cracks.gpkg", layer=layer)
        for found in (getattr(early, layer), stored):
            expected = getattr(at_once, layer).dropna(axis=1, how="all")
            assert_geodataframe_equal(
                found[expected.columns], expected, check_dtype=False, check_less_precise=True
            )


def test_few_tiles_are_under_way_however_many_there_are(tmp_path, monkeypatch):
    mask = np.zeros((256, 256 * 40), np.uint8)
    mask[100:103] = 1
    begun = []
    work = TileTask.__call__
    monkeypatch.setattr(TileTask, "__call__", lambda task: begun.append(1) or work(task))
    ahead = []

    geocrack.trace(
        save(tmp_path / "mask.tif", mask),
        tmp_path / "out",
        tile=256,
        workers=1,
        on_progress=lambda share: ahead.append(len(begun) - round(share * 40)),
    )

    assert len(ahead) == 40
    assert max(ahead) <= pool.CALLS_AHEAD


def test_empty_tiles_are_not_read_and_the_result_is_the_same(tmp_path, segment, monkeypatch):
    rgb = np.zeros((3, 3072, 3072), np.uint8)
    slab = draw(0, [4], shape=(256, 512))[0].transpose(2, 0, 1)
    rgb[:, :256, :512] = slab
    rgb[:, 2200:2456, 2400:2912] = slab
    path = tmp_path / "patches.tif"
    grid = {"transform": UTM, "crs": "EPSG:32632", "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", 3072, 3072, 3, dtype="uint8", **grid) as file:
        file.write(rgb)
    boxes = []
    read_box = Image.read
    monkeypatch.setattr(Image, "read", lambda self, box: boxes.append(box) or read_box(self, box))

    skipping = segment(path, mask=True)
    read = shapely.union_all([outline(box) for box in boxes])
    monkeypatch.setattr(Image, "is_empty", lambda self, box: False)
    whole = segment(path, mask=True)

    assert read.area < 3072**2 / 2  # with the halos and the samples
    assert len(whole.cracks) == 2
    assert_same_layers(skipping, whole)
    assert (skipping.folder / "mask.tif").read_bytes() == (whole.folder / "mask.tif").read_bytes()


def test_a_run_begins_without_the_libraries_that_write():
    program = "import sys, geocrack.api.segment; print(*{'pandas', 'folium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="It asks torch")
def test_the_default_model_runs_on_a_cpu_without_torch(slab, tmp_path):
    program = "import sys, geocrack; geocrack.segment(*sys.argv[1:]); print('torch' in sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", program, slab, tmp_path / "out"])
    assert said.split() == [b"False"]
