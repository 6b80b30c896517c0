import importlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
import torch
from geopandas.testing import assert_geodataframe_equal
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.slabs import UTM, draw, save

import geocrack
from geocrack import runner
from geocrack.core.grid import Box
from geocrack.inference import onnx_backend as sweeper
from geocrack.raster import Image
from geocrack.raster import nodata_fill as backdrop
from geocrack.raster.decoder import tiles_under
from geocrack.results.manifest import files_in
from geocrack.runner import forking, journal
from geocrack.segmentation import measure
from geocrack.segmentation import merge as collecting
from geocrack.segmentation.coverage import with_corners_only
from geocrack.segmentation.tile_task import TileTask
from geocrack.segmentation.tiling import STEP_PX, covering, ground_in, tapered, widened
from geocrack.tracing import assembly

BLOCKS = 6


@pytest.fixture
def slab(tmp_path):
    return save(tmp_path / "slab.tif", draw(0, [3, 6], shape=(512, 3072))[0])


@pytest.fixture
def worked(monkeypatch):
    """The blocks that were worked on, with every one recorded however short the run."""
    monkeypatch.setattr(journal, "_WORTH_KEEPING_S", 0)
    cores, work = [], TileTask.__call__
    monkeypatch.setattr(TileTask, "__call__", lambda task: cores.append(task.core) or work(task))
    return cores


def kept(folder):
    """The blocks that an interrupted run recorded. Workers may be ahead of its progress."""
    blocks = list(folder.glob(".out.geocrack-resume/*"))
    assert len(blocks) >= BLOCKS / 2
    return blocks


def interrupt(slab, output):
    def stop_halfway(share):
        if share >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        geocrack.segment(slab, output, tile=256, mask=True, on_progress=stop_halfway)
    assert not output.exists()


def assert_same(first, second):
    for layer in ("cracks", "stations", "coverage"):
        assert_geodataframe_equal(getattr(first, layer), getattr(second, layer))
    files = [
        {
            p.relative_to(r.folder): p.read_bytes()
            for p in r.folder.rglob("*")
            if p.suffix in (".jpg", ".tif")
        }
        for r in (first, second)
    ]
    assert files[0] == files[1] and len(first.cracks) == 2


def test_a_killed_run_goes_on_from_its_finished_blocks(slab, tmp_path, worked):
    program = (
        "import os, sys, geocrack, geocrack.runner.journal as journal;"
        "journal._WORTH_KEEPING_S = 0;"
        "geocrack.segment(*sys.argv[1:], tile=256, mask=True,"
        " on_progress=lambda share: share >= 0.5 and os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", program, slab, tmp_path / "out"]).returncode == 9
    stored = runner.Journal(tmp_path / ".out.geocrack-resume")
    finished = sum(stored.get(block.name) is not None for block in kept(tmp_path))
    resumed = geocrack.segment(slab, tmp_path / "out", tile=256, mask=True)
    assert len(worked) == BLOCKS - finished <= BLOCKS / 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "slab.tif"]
    assert_same(resumed, geocrack.segment(slab, tmp_path / "whole", tile=256, mask=True))


def test_blocks_that_a_power_cut_damaged_are_done_again(slab, tmp_path, worked):
    interrupt(slab, tmp_path / "out")
    first, second, *sound = kept(tmp_path)
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-100] + bytes(100 * [1]))
    worked.clear()
    assert len(geocrack.segment(slab, tmp_path / "out", tile=256, mask=True).cracks) == 2
    assert len(worked) == BLOCKS - len(sound)


@pytest.mark.parametrize("change", ["input", "threshold", "model"])
def test_a_change_is_never_resumed_into(slab, tmp_path, worked, change):
    interrupt(slab, tmp_path / "out")
    options = {"threshold": 0.77} if change == "threshold" else {}
    if change == "input":
        save(slab, draw(1, [3], shape=(512, 3072))[0])
    if change == "model":
        model = geocrack.networks.load("fast-unet")
        model.network.crack.bias.data += 0.1
        model.save(tmp_path / "other.safetensors")
        options["model"] = tmp_path / "other.safetensors"
    worked.clear()
    geocrack.segment(slab, tmp_path / "out", tile=256, mask=True, **options)
    assert len(worked) == BLOCKS


def test_a_url_is_never_resumed_into(slab, tmp_path, worked):
    slab.rename(tmp_path / "ranged.tif")
    program = [sys.executable, Path(__file__).parents[1] / "support" / "server.py"]
    with subprocess.Popen(program, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/ranged.tif"
            interrupt(url, tmp_path / "out")
            worked.clear()
            geocrack.segment(url, tmp_path / "out", tile=256, mask=True)
        finally:
            server.kill()
    assert len(worked) == BLOCKS


def test_an_error_keeps_the_finished_blocks(slab, tmp_path, worked, monkeypatch):
    def fail_late(task, work=TileTask.__call__):
        if task.core.left >= 1536:
            raise geocrack.GeocrackError("--device cuda", "it is out of memory", "Close others")
        return work(task)

    with monkeypatch.context() as patch, pytest.raises(geocrack.GeocrackError, match="memory"):
        patch.setattr(TileTask, "__call__", fail_late)
        geocrack.segment(slab, tmp_path / "out", tile=256)
    notices = []
    geocrack.segment(slab, tmp_path / "out", tile=256, on_notice=notices.append)
    assert len(worked) == BLOCKS and "An earlier run's blocks are reused" in notices[0]


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_the_same_result(slab, tmp_path, cluster, monkeypatch):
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
    monkeypatch.setattr(runner.executors, "_CONNECT_S", 3)
    options = {"tile": 256, "scheduler": cluster.scheduler_address}
    rasterio.shutil.copy(slab, cut := tmp_path / "cut.tif", tiled=True, compress="deflate")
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


def joined_in_place(values):
    held = runner.empty_for_parent(values.shape, values.dtype)
    held[:] = values
    return np.append(runner.in_parent(np.append, held, values), held)


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
class TestProcesses:
    """As with a GPU, but with the parent's network on the CPU."""

    @pytest.fixture(autouse=True)
    def forked(self, monkeypatch):
        module = importlib.import_module("geocrack.api.segment")
        monkeypatch.setattr(module, "_needs_processes", lambda *_: True)
        monkeypatch.setattr(assembly, "_SETTLING_VERTICES", 1)

    def test_they_give_the_same_result(self, slab, tmp_path, monkeypatch):
        forked = geocrack.segment(slab, tmp_path / "forked", tile=256, mask=True)
        monkeypatch.undo()
        assert_same(forked, geocrack.segment(slab, tmp_path / "alone", tile=256, mask=True))
        assert files_in(forked.folder) == files_in(tmp_path / "alone")

    def test_an_interrupted_run_leaves_none_behind(self, slab, tmp_path):
        before = children()
        interrupt(slab, tmp_path / "out")
        assert children() == before and not list(tmp_path.glob("*partial"))

    def test_one_that_is_killed_is_a_clear_error(self, slab, tmp_path, monkeypatch):
        monkeypatch.setattr(TileTask, "__call__", lambda _: os._exit(9))
        with pytest.raises(geocrack.GeocrackError, match="a worker process was killed"):
            geocrack.segment(slab, tmp_path / "out")

    @pytest.mark.parametrize("room_bytes", [1000, 1 << 20])
    def test_arrays_and_errors_pass_both_ways(self, room_bytes, monkeypatch):
        monkeypatch.setattr(forking, "_SHARED_BYTES", room_bytes)
        small, large = np.arange(20)[::2], np.arange(5000.0)
        with runner.processes(2) as workers:
            submit = workers.executor.submit
            assert submit(os.getpid).result() != os.getpid()
            assert submit(runner.in_parent, os.getpid).result() == os.getpid()
            joined = [submit(runner.in_parent, np.append, large * n, small) for n in range(4)]
            for n, each in enumerate(joined):
                assert np.array_equal(each.result(), np.append(large * n, small))
            assert np.array_equal(submit(joined_in_place, large).result(), np.tile(large, 3))
            with pytest.raises(ValueError, match="invalid literal"):
                submit(runner.in_parent, int, "x").result()


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_only_large_local_files_with_tiles_get_processes(slab, tmp_path, monkeypatch):
    module, tiled = importlib.import_module("geocrack.api.segment"), tmp_path / "tiled.tif"
    rasterio.shutil.copy(slab, tiled, tiled=True)
    rasterio.shutil.copy(slab, striped := tmp_path / "striped.tif", tiled=False)

    def needs(*paths, device="cuda"):
        return module._needs_processes(device, [SimpleNamespace(paths=paths)])

    url = str(tiled)  # any location that is no Path
    assert not needs(tiled)
    monkeypatch.setattr(module, "_PROCESSES_FROM_PX", 1000)
    assert needs(tiled) and needs(tmp_path / "missing.tif", tiled)
    assert not (needs(tiled, device="cpu") or needs(tiled, striped) or needs(tiled, url))


def children():
    return {
        pid for x in Path("/proc/self/task").glob("*/children") for pid in x.read_text().split()
    }


def test_few_blocks_are_in_flight_however_many_there_are(tmp_path):
    class Task:
        key = "unrecorded"

        def __call__(self):
            return {}

        def unload(self, arrays):
            return arrays

    drawn = []
    tasks = ((drawn.append(number) or number, Task()) for number in range(200))
    with runner.threads(2) as workers:
        outcomes = runner.run(tasks, workers, runner.Journal(tmp_path / "journal"))
        ahead = [len(drawn) - number for number, _ in outcomes]
    assert len(ahead) == 200 and max(ahead) <= 7


@settings(max_examples=60, derandomize=True)
@given(
    rows=st.integers(1, 2048),
    columns=st.integers(1, 2048),
    marks=st.sets(st.integers(0, 63)),
    halo_px=st.integers(0, 300),
    most_px=st.integers(2048 * STEP_PX, 2048**2),
)
def test_a_trimmed_block_keeps_each_bit_of_ground_once(rows, columns, marks, halo_px, most_px):
    block = Box(512, 256, 512 + rows, 256 + columns)
    ground = [cell for number, cell in enumerate(block.split(STEP_PX)) if number in marks]
    found = list(ground_in(block, lambda box: not any(box.clipped(x).area_px for x in ground)))
    parts = covering(found, halo_px, most_px)
    for cell in block.split(STEP_PX):
        covered_px = sum(part.clipped(cell).area_px for part in parts)
        assert covered_px == cell.area_px or (covered_px == 0 and cell not in ground)
    assert all(part.area_px <= most_px for part in parts)


@given(slope=st.floats(-2, 2), half_px=st.integers(1, 900))
@example(slope=1.0, half_px=1)
def test_blocks_are_joined_only_along_a_narrow_corridor(slope, half_px):
    whole = Box(0, 0, 4096, 4096)
    road = shapely.LineString([(2048 - 2048 * slope, 0), (2048 + 2048 * slope, 4096)])
    road = road.buffer(half_px)

    def is_empty(box):
        return not road.intersects(shapely.box(box.left, box.top, box.right, box.bottom))

    blocks = widened(list(tiles_under(whole, (2048, 1024), whole)), is_empty)
    for cell in whole.split(STEP_PX):
        assert is_empty(cell) or sum(block.clipped(cell) == cell for block in blocks) == 1
    assert all(row.shape[1] <= 1024 for block in blocks for row in ground_in(block, is_empty))
    assert len(blocks) == 2 or (slope, half_px) != (1, 1)


def test_a_sliver_joins_its_neighbour():
    grid = Box(0, 0, 512, 5472).split(2560)
    assert widened(grid, lambda _: False) == [grid[0], Box(0, 2560, 512, 5472)]


@given(rows=st.integers(1, 9000), columns=st.integers(1, 9000), workers=st.integers(1, 16))
def test_the_last_blocks_are_small_and_all_cover_the_raster_once(rows, columns, workers):
    whole = Box(0, 0, rows, columns)
    blocks = tapered(whole.split(2560), workers, 0, lambda block: False)
    assert sum(a.clipped(b).area_px for a in blocks for b in blocks) == whole.area_px
    assert sum(block.clipped(whole).area_px for block in blocks) == whole.area_px
    assert not any(block.top % STEP_PX or block.left % STEP_PX for block in blocks)
    assert blocks[-1].area_px <= 2_500_000 if workers > 1 else blocks == whole.split(2560)


@given(st.sets(st.integers(0, 35)))
def test_coverage_keeps_its_area_and_only_its_corners(cells):
    squares = [shapely.box(n % 6, n // 6, n % 6 + 1, n // 6 + 1) for n in cells]
    area = shapely.union_all([shapely.Polygon(), *squares])
    kept = shapely.MultiPolygon(list(with_corners_only(area)))
    assert kept.is_valid and kept.symmetric_difference(area).is_empty
    if len(rings := shapely.get_rings(shapely.get_parts(kept))) == 1:
        steps = np.diff(rings[0].coords, axis=0) != 0
        assert (steps != np.roll(steps, 1, axis=0)).all()


def test_cracks_finished_along_the_way_give_the_same_layers(tmp_path, monkeypatch):
    tiles = [draw(seed, [3, 6], shape=(320, 320))[0] for seed in range(4)]
    spaced = np.hstack(
        [
            np.pad(tile, [(0, 0), (0, 192), (0, 0)], "constant", constant_values=128)
            for tile in tiles
        ]
    )
    path = save(tmp_path / "slabs.tif", spaced)
    at_once = geocrack.segment(path, tmp_path / "at_once")
    batches, measured = [], collecting.measure
    monkeypatch.setattr(collecting, "measure", lambda *args: batches.append(1) or measured(*args))
    monkeypatch.setattr(assembly, "_SETTLING_VERTICES", 1)
    result = geocrack.segment(path, tmp_path / "early", tile=256)
    assert len(batches) > 2
    for layer in ("cracks", "stations"):
        stored = geopandas.read_file(result.folder / "cracks.gpkg", layer=layer)
        for found in (getattr(result, layer), stored):
            assert_geodataframe_equal(found, getattr(at_once, layer), check_less_precise=True)


@pytest.mark.parametrize("rows", [1024, 1100])
def test_the_parts_of_a_tall_block_give_the_result_of_one(tmp_path, rows, monkeypatch):
    monkeypatch.setattr(sweeper, "_BAND_PX", 0)  # as low as a wide block's
    path = save(tmp_path / "slab.tif", draw(0, [3, 6], shape=(rows, 1024))[0])
    in_parts, at_once = (
        geocrack.segment(path, tmp_path / str(tile), tile=tile) for tile in (768, 2560)
    )
    for layer in ("cracks", "stations", "coverage"):
        assert_geodataframe_equal(getattr(in_parts, layer), getattr(at_once, layer))


def test_a_run_begins_without_the_libraries_that_write():
    program = "import sys, geocrack.api.segment; print(*{'pandas', 'folium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""


def test_only_the_ground_of_a_block_is_read_and_the_result_is_the_same(tmp_path, monkeypatch):
    rgb = np.zeros((3, 1536, 2048), np.uint8)
    ground = draw(0, [4], shape=(256, 512))[0].transpose(2, 0, 1)
    rgb[:, :256, :512] = rgb[:, 1200:1456, 1400:1912] = ground
    grid = {"transform": UTM, "crs": "EPSG:32632", "tiled": True, "compress": "deflate"}
    with rasterio.open(
        path := tmp_path / "patches.tif", "w", "GTiff", 2048, 1536, 3, dtype="uint8", **grid
    ) as file:
        file.write(rgb)
    boxes, read = [], Image.read
    monkeypatch.setattr(Image, "read", lambda self, box, *_: boxes.append(box) or read(self, box))
    trimmed = geocrack.segment(path, tmp_path / "trimmed", mask=True)
    squares = [Box(0, 0, 256, 512), Box(1024, 1280, 1536, 2048)]
    halo_px = geocrack.networks.load("fast-unet").network.REACH_PX + 48 + backdrop.REACH_PX
    assert sorted(boxes) == [box.grown(halo_px).clipped(Box(0, 0, 1536, 2048)) for box in squares]

    monkeypatch.setattr(Image, "is_empty", lambda self, box: False)
    monkeypatch.setattr(measure, "_BATCH_VERTICES", 10)  # and measuring in batches changes nothing
    whole = geocrack.segment(path, tmp_path / "whole", mask=True)
    assert len(whole.cracks) == 2
    for layer in ("cracks", "stations", "coverage"):
        assert_geodataframe_equal(getattr(trimmed, layer), getattr(whole, layer))
    masks = [(result.folder / "mask.tif").read_bytes() for result in (trimmed, whole)]
    assert masks[0] == masks[1]


@pytest.mark.skipif(torch.cuda.is_available() or sys.platform == "darwin", reason="It asks torch")
def test_the_default_model_runs_on_a_cpu_without_torch(slab, tmp_path):
    program = "import sys, geocrack; geocrack.segment(*sys.argv[1:]); print('torch' in sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", program, slab, tmp_path / "out"])
    assert said.split() == [b"False"]
