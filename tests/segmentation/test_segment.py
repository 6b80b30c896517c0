import json
import subprocess
import sys

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from support.slabs import PIXEL_M, UTM, command, draw, in_pixels, length_near, save

import geocrack
from geocrack.core.fields import LAYERS


def found_and_true(tmp_path, textures):
    recalled = drawn = true = found = 0
    for seed, texture in enumerate(textures):
        rgb, lines = draw(seed, [2, 4, 6, 8] if seed % 2 else [2, 3, 5], texture=texture)
        result = geocrack.segment(save(tmp_path / f"{seed}.tif", rgb), tmp_path / str(seed))
        traced = in_pixels(result.cracks)
        recalled += length_near(lines, traced, 3)
        true += length_near(traced, lines, 3)
        drawn += shapely.length(lines).sum()
        found += shapely.length(traced).sum()
    return recalled / drawn, true / found


def test_drawn_cracks_on_made_up_concrete(tmp_path):
    assert min(found_and_true(tmp_path, [None] * 2)) >= 0.9


def test_drawn_cracks_on_photographed_concrete(tmp_path, shared):
    files = sorted((shared / "data/surfaces/concrete").glob("*.jpg"))
    scores = found_and_true(tmp_path, [cv2.imread(str(f), cv2.IMREAD_COLOR_RGB) for f in files])
    print("found {:.3f}, true {:.3f}".format(*scores))
    assert min(scores) >= 0.9


def test_lengths_and_widths_are_in_metres(tmp_path):
    rgb, lines = draw(5, [2, 4, 8])
    with rasterio.open(save(tmp_path / "slab.tif", rgb)) as dataset:
        cracks = geocrack.segment(dataset, tmp_path / "out").cracks
    assert cracks.length_m.to_list() == pytest.approx(shapely.length(lines) * PIXEL_M, rel=0.02)
    errors_mm = abs(cracks.width_mean_mm - [4, 8, 16])
    assert errors_mm.mean() <= 0.45 * 1000 * PIXEL_M
    assert (errors_mm <= cracks.width_error_mm).all()
    assert cracks.width_resolved.all()


def test_no_cracks_gives_empty_layers(tmp_path):
    run = command("segment", save(tmp_path / "sound.tif", draw(0, [])[0]), "-o", tmp_path / "out")
    assert run.exit_code == 0 and "Found 0 cracks" in run.stdout
    for name in ("cracks", "stations"):
        layer = gpd.read_file(tmp_path / "out/cracks.gpkg", layer=name)
        assert layer.empty and list(layer.columns[:-1]) == list(LAYERS[name].fields)
    assert json.loads((tmp_path / "out/cracks.geojson").read_text("utf-8"))["features"] == []


def test_a_photo_with_no_scale_stays_in_pixels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rgb, [line] = draw(1, [4])
    cv2.imwrite("wall.png", rgb)
    run = command("segment", "wall.png", "--json")
    assert "--gsd" in run.stderr
    assert json.loads(run.stdout)["totals"]["length_m"] is None
    [crack] = gpd.read_file("wall_cracks/cracks.gpkg", layer="cracks").itertuples()
    assert np.isnan([crack.length_m, crack.width_mean_mm]).all()
    assert crack.geometry.hausdorff_distance(shapely.transform(line, lambda xy: xy * (1, -1))) < 5
    assert not (tmp_path / "wall_cracks/cracks.geojson").exists()


@pytest.mark.parametrize("content", [None, b"", b"<!DOCTYPE html><title>404</title>"])
def test_a_bad_file_gives_one_error_and_leaves_nothing(tmp_path, content):
    path = tmp_path / "ortho.tif"
    if content is not None:
        path.write_bytes(content)
    before = list(tmp_path.iterdir())
    run = command("segment", path, "-o", tmp_path / "new/out")
    assert run.exit_code == 1
    [message] = run.stderr.splitlines()
    assert "ortho.tif" in message
    assert list(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("option", "value", "status"),
    [
        ("--device", "cuda:99", 1),
        ("--device", "gpu", 2),
        ("--model", "missing", 1),
        ("--threshold", "50", 2),
        ("--tile", "0", 2),
        ("--gsd", "2", 2),
    ],
)
def test_a_bad_option_is_named(tmp_path, examples, option, value, status):
    run = command("segment", examples / "road.tif", "-o", tmp_path / "out", option, value)
    assert run.exit_code == status
    [message] = run.stderr.splitlines()
    assert value in message
    assert not list(tmp_path.iterdir())


def test_a_damaged_photo_fails_alone(tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    for name, widths in {"a": [4], "b": [4], "c": []}.items():
        cv2.imwrite(str(photos / f"{name}.jpg"), draw(2, widths)[0])
    whole = (photos / "b.jpg").read_bytes()
    (photos / "b.jpg").write_bytes(whole[: len(whole) // 2])
    run = command("segment", photos, "-o", tmp_path / "out", "--gsd", "2,5mm", "--json")
    assert run.exit_code == 1 and "b.jpg" in run.stderr
    rows = json.loads(run.stdout)["results"]
    assert [(row["status"], row["cracks"]) for row in rows] == [
        ("ok", 1),
        ("failed", None),
        ("ok", 0),
    ]
    assert sorted(p.name for p in (tmp_path / "out").iterdir() if p.is_dir()) == ["a", "c"]


def test_a_crack_across_two_flights_is_one_row(tmp_path):
    rgb, [line] = draw(3, [6], shape=(384, 1200))
    fine = save(tmp_path / "fine.tif", rgb[:, :650].copy())
    shrunk = cv2.resize(rgb[:, 540:], None, fx=2 / 3, fy=2 / 3, interpolation=cv2.INTER_AREA)
    place = UTM @ Affine.translation(540, 0) @ Affine.scale(1.5)
    result = geocrack.segment(
        [save(tmp_path / "coarse.tif", shrunk, place), fine], tmp_path / "out"
    )
    [crack] = result.cracks.itertuples()
    assert crack.length_m == pytest.approx(line.length * PIXEL_M, rel=0.02)
    assert crack.length_m == pytest.approx(crack.geometry.length, rel=0.002)
    assert crack.width_mean_mm == pytest.approx(12, rel=0.1)
    along = shapely.line_locate_point(crack.geometry, result.stations.geometry.array)
    assert result.stations.along_m.to_list() == pytest.approx(along, abs=0.004)
    assert result.coverage.area_m2.sum() == pytest.approx(384 * 1200 * PIXEL_M**2, rel=0.02)


def test_trace_gives_the_same_result_from_segment_s_mask(tmp_path):
    slab = save(tmp_path / "slab.tif", draw(4, [3, 7])[0])
    segmented = geocrack.segment(slab, tmp_path / "segmented", mask=True)
    run = command("trace", segmented.folder / "mask.tif", "--image", slab, "-o", tmp_path / "out")
    assert run.exit_code == 0
    traced = gpd.read_file(tmp_path / "out/cracks.gpkg", layer="cracks")
    # A mask's ends are kept, and a network's band runs a few pixels past each tip.
    assert traced.length_px.to_list() == pytest.approx(list(segmented.cracks.length_px), abs=10)
    assert traced.width_mean_mm.to_list() == pytest.approx(segmented.cracks.width_mean_mm, rel=0.05)


def test_trace_measures_a_bare_mask_across_tiles(tmp_path):
    mask = np.zeros((600, 700), np.uint8)
    cv2.line(mask, (100, 100), (400, 500), 1, 5)
    result = geocrack.trace(save(tmp_path / "mask.tif", mask), tmp_path / "out", tile=256)
    [crack] = result.cracks.itertuples()
    # A 3-4-5 triangle, and the round ends of the stroke.
    assert crack.length_m == pytest.approx(503 * PIXEL_M, abs=3 * PIXEL_M)
    assert crack.width_mean_px == pytest.approx(mask.sum() / 505, abs=0.3)


def test_help_imports_nothing_heavy():
    program = "import sys, geocrack.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "numpy", "rasterio", "pandas"} & set(modules)
