"""A result's imagery store."""

import json
import pickle
import shutil

import numpy as np
import pytest
import shapely
from geopandas import GeoDataFrame
from PIL import Image
from results import scenes
from support import scene

import geocrack
from geocrack.core.grid import Box
from geocrack.geo.plane import GroundPlane
from geocrack.results.imagery.opening import open_imagery
from geocrack.results.imagery.sampling import ResultImagery
from geocrack.results.imagery.write import ImagerySource, finish_imagery

RED = np.array([200, 0, 0])
BLUE = np.array([0, 0, 200])


def stored(folder):
    return open_imagery(folder, json.loads((folder / "summary.json").read_bytes()), None)


@pytest.mark.parametrize("tile_px", [768, 2048])
def test_levels_show_the_input_without_its_collar(tmp_path, tile_px):
    source = ImagerySource(index=0, frame=scenes.frame_of("utm", (5001, 9003)))
    rgb = np.zeros((*source.box.shape, 3), np.uint8)
    rgb[1000:, :4096] = RED
    rgb[1000:, 4096:] = BLUE
    valid = np.zeros(source.box.shape, bool)
    valid[1000:] = True
    scenes.cut(tmp_path, source, rgb, valid, [([(3000, 2940), (3100, 2940)], 4, {})], tile_px)

    store = finish_imagery(tmp_path, [source])

    boxes = {step: [store.tile(row).box for row in rows] for step, rows in store.levels[0].items()}
    squares = [square for box in boxes[1] for square in box.split(256)]
    assert squares == Box(2816, 2816, 3072, 3328).split(256)
    assert store.base_step(0) == 4
    assert boxes.get(64) == ([source.box] if len(boxes[16]) > 64 else None)
    coarse = store.read_window(0, source.box, 16)
    assert coarse.valid.all(axis=1).tolist() == [row >= 1000 // 16 for row in range(313)]
    # JPEG's error on flat colour. A black collar bleeding in would halve row 62.
    assert np.abs(coarse.rgb[68:, :240] - RED).max() < 20
    assert np.abs(coarse.rgb[68:, 272:] - BLUE).max() < 20
    assert coarse.rgb[62, 100].sum() > 170


def test_a_window_is_read_across_tiles_and_past_the_edge(tmp_path):
    rows, columns = np.indices(scenes.SHAPE)
    rgb = np.dstack([rows // 3, columns // 4, np.full(scenes.SHAPE, 90)]).astype(np.uint8)
    scenes.write(tmp_path, rgb=rgb)
    window = stored(tmp_path).read_window(0, Box(500, 490, 620, 530))
    assert window.valid[:100].all() and not window.valid[100:].any()
    assert np.abs(window.rgb[:100] - rgb[500:, 490:530].astype(int)).max() < 8  # JPEG's error


@pytest.mark.parametrize("loss", ["map.html", "imagery", "imagery/index.json", "one tile"])
def test_lost_imagery_is_known_to_be_missing(tmp_path, loss):
    scenes.write(tmp_path, rgb=np.full((*scenes.SHAPE, 3), 120, np.uint8))
    assert not stored(tmp_path).is_missing
    path = next(tmp_path.rglob("*.jpg")) if loss == "one tile" else tmp_path / loss
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert stored(tmp_path).is_missing == (loss != "map.html")


def test_a_mask_traced_alone_has_lost_nothing(tmp_path):
    scenes.write(tmp_path)
    assert not stored(tmp_path).is_missing
    assert not (tmp_path / "imagery").exists()


def test_profiles_need_no_page_and_are_unknown_on_nodata_and_damaged_tiles(tmp_path):
    rgb = np.full((*scenes.SHAPE, 3), 150, np.uint8)
    rgb[:, 510:514] = 30  # a dark line along the seam between two tiles
    valid = np.ones(scenes.SHAPE, bool)
    valid[:50] = False
    frame = scenes.write(tmp_path, "local", rgb=rgb, valid=valid)
    (tmp_path / "map.html").unlink()
    next(tmp_path.glob("imagery/0/1_512_512_*.jpg")).write_bytes(b"damaged")
    plane = GroundPlane(crs=frame.crs, matrix=((0.001, 0), (0, 0.001)))
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    imagery = ResultImagery(tmp_path, summary, plane, frame.crs)

    points = plane.xy_to_metres(frame.to_map([(512, 200), (512, 20), (512, 550)]))
    across = points, np.tile([0.002, 0], (3, 1)), np.array([-6.5, -0.5, 0.5, 6.5])
    expected = np.array([[150, 30, 30, 150], [np.nan] * 4, [150, 30, np.nan, np.nan]])
    for _ in range(2):
        assert imagery.profiles(*across, False) == pytest.approx(expected, abs=8, nan_ok=True)
        imagery = pickle.loads(pickle.dumps(imagery))


@pytest.mark.parametrize("shape", [(600, 800), (3000, 4000)])
def test_nothing_outside_the_region_is_stored_at_any_level(tmp_path, shape):
    region = shapely.Polygon([(70, 30), (760, 90), (300, 580)]) - shapely.box(300, 200, 350, 260)
    rgb = np.full((*shape, 3), RED, np.uint8)
    rows, columns = np.indices(scenes.SHAPE) + 0.5
    rgb[:600, :800][shapely.contains_xy(region, columns, rows)] = BLUE
    source = ImagerySource(index=0, frame=scenes.frame_of("utm", shape), region=region)
    scenes.cut(tmp_path, source, rgb)

    store = finish_imagery(tmp_path, [source])

    for path in tmp_path.rglob("*.jpg"):  # under the masks too
        assert np.asarray(Image.open(path))[..., 0].max() < 20
    step = store.base_step(0)
    shown_px = store.read_window(0, source.box, step).valid.sum() * step**2
    assert shown_px == pytest.approx(region.area, abs=step * region.length / 2)


def test_segment_stores_only_the_area_of_interest(tmp_path):
    path = scene.write(tmp_path / "a.tif", scene.rgb())
    whole = geocrack.segment(path, tmp_path / "whole").coverage
    west, south, east, north = whole.total_bounds
    half = GeoDataFrame(
        geometry=[shapely.box(west, south, (west + east) / 2, north)], crs=whole.crs
    )
    result = geocrack.segment(path, tmp_path / "half", aoi=half, formats=["png"])
    valid = stored(result.folder).read_window(0, Box(0, 0, *scene.SHAPE)).valid
    assert valid[:, : scene.COLUMNS // 2].all() and not valid[:, scene.COLUMNS // 2 :].any()
    picture = np.asarray(Image.open(result.folder / "cracks.png"))
    assert (picture[:, scene.COLUMNS // 2 + 4 :] == 255).all()  # but for the lines' ends
