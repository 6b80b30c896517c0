"""Flights and walls, rendered over a known surface."""

import json
import shutil
import sys

import cv2
import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from mosaicking import rendered
from PIL import Image

import geocrack
from geocrack.cli import main

CAMERA = rendered.Camera((400, 300), 320, distortion=0.16)
ROW = [(x, 5, 5) for x in np.linspace(4, 12.4, 7)]
"""The middle of the first photo shows (4, 5), and that of the last (12.4, 5)."""


def site(height=rendered.level, seed=0):
    return rendered.Site(rendered.stained(seed, (700, 1200)), 0.015, [], height)


def stretch(matrix):
    """The largest error of a length in any direction."""
    return np.abs(np.linalg.svd(matrix, compute_uv=False) - 1).max()


def measured(mosaic):
    return site().offset_m(*rendered.read(mosaic.path)[:3])


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wall")
    return rendered.fly(folder, site(), CAMERA, ROW[:4], gps_error_m=None, has_gimbal=False)


@pytest.mark.parametrize("pitch_deg", [90, 60])
def test_single_strip_over_a_slope_is_placed_and_true_to_scale(tmp_path, pitch_deg):
    sloping = site(lambda x, y: 0.05 * (y - 5) + 0.05 * np.sin(x / 2))
    centres = np.add(ROW, (0, (pitch_deg - 90) / 10, 0))
    photos = rendered.fly(
        tmp_path / "in", sloping, CAMERA, centres, gps_error_m=0.03, pitch_deg=pitch_deg
    )
    shares = []

    [mosaic] = geocrack.mosaic(photos, tmp_path / "ortho.tif", on_progress=shares.append).mosaics

    offset_m, matrix = measured(mosaic)
    assert (mosaic.kind, mosaic.crs, mosaic.pictures) == ("ground", rendered.CRS, 7)
    assert np.abs(offset_m).max() < 0.15
    assert stretch(matrix) < min(0.025, mosaic.scale_error)  # the lens alone distorts by 16%
    assert mosaic.masked_share < 0.03
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)
    [source] = geocrack.info(mosaic.path)
    assert source["scale_error"] == pytest.approx(mosaic.scale_error, abs=1e-4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "ortho.tif"]


def test_exposure_is_evened_and_a_passing_car_is_not_drawn(tmp_path, wall):
    photos = shutil.copytree(wall, tmp_path / "in")
    rgb = np.array(Image.open(photos / "IMG_1.JPG")) // 4 * 3
    rgb[110:190, 170:230] = (250, 0, 0)
    CAMERA.save(photos / "IMG_1.JPG", rgb)

    rgb, valid, _, _ = rendered.read(geocrack.mosaic(photos, tmp_path / "ortho.tif"))

    assert (rgb[..., 0] > 2 * rgb[..., 1].astype(int)).sum() < 0.02 * 80 * 60
    is_full = valid.mean(axis=0) > 150
    brightness = rgb[:, is_full, 1].sum(axis=0) / (valid[:, is_full] > 0).sum(axis=0)
    assert np.ptp(np.convolve(brightness, np.ones(60) / 60, "valid")) < 12  # it was over 30


@pytest.mark.parametrize(
    "scale",
    [{"distance": "5m"}, {"known_length": ("img_0.jpg:200,150", "IMG_3.JPG:200,150", "4.2m")}],
)
def test_wall_is_upright_in_a_local_grid(tmp_path, wall, scale):
    [mosaic] = geocrack.mosaic(wall, tmp_path / "wall.tif", **scale).mosaics

    _, matrix = measured(mosaic)
    assert (mosaic.kind, mosaic.crs) == ("face", None)
    assert np.abs(matrix - np.eye(2)).max() < 0.04  # the camera wobbles by 2 degrees
    assert stretch(matrix) < mosaic.scale_error < 0.12
    assert geocrack.info(mosaic.path)[0]["pixel_mm"] == pytest.approx(mosaic.pixel_mm)


def test_scales_that_contradict_each_other_are_refused(tmp_path, wall):
    known = ("IMG_0.JPG:200,150", "IMG_3.JPG:200,150", "4.2m")
    with pytest.raises(geocrack.GeocrackError, match="differ by"):
        geocrack.mosaic(wall, tmp_path / "wall.tif", distance="5ft", known_length=known)


def crops(folder, seed, names):
    folder.mkdir(exist_ok=True)
    for number, name in enumerate(names):
        cv2.imwrite(str(folder / name), site(seed=seed).rgb[:240, 120 * number :][:, :240])
    return folder


def test_groups_get_a_file_each_and_stay_in_pixels(tmp_path):
    folder = crops(tmp_path / "in", 1, ["a1.png", "a2.png", "a3.png"])
    crops(folder, 2, ["b1.png", "b2.png"])
    crops(folder, 3, ["stray.png"])
    (folder / "broken.jpg").write_bytes(b"\xff\xd8 not a photo")
    output = tmp_path / "wall.tif"

    result = CliRunner().invoke(main, ["mosaic", str(folder), "-o", str(output), "--json", "-q"])

    summary = json.loads(result.stdout)
    assert [(x["pictures"], x["pixel_mm"]) for x in summary["mosaics"]] == [(3, None), (2, None)]
    assert [x["path"] for x in summary["left_out"]] == [
        str(folder / "broken.jpg"),
        str(folder / "stray.png"),
    ]
    assert geocrack.info(output)[0]["pixel_mm"] is None
    rgb, valid, transform, _ = rendered.read(output)
    _, matrix = rendered.Site(site(seed=1).rgb, 1, []).offset_m(rgb, valid, transform)
    assert stretch(matrix) < 0.01

    with pytest.raises(geocrack.GeocrackError, match="--overwrite"):
        geocrack.mosaic(folder, output)
    geocrack.mosaic(folder.glob("b?.png"), output, overwrite=True)
    assert not (tmp_path / "wall_2.tif").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance": "3m"}, "focal length"),
        ({"gsd": "2mm"}, "nothing gives these pictures a scale"),
        ({"surface": "ground"}, "no GPS"),
        ({"known_length": ("x.png:1,1", "a.png:9,9", "1m")}, "named x.png"),
        ({"known_length": ("a.png:1,1", "a.png:900,9", "1m")}, "outside"),
        ({"known_length": ("a.png:1,1", "a.png:3,3", "1m")}, "nearly the same"),
        ({"camera_height": "2mm"}, "unit"),
    ],
)
def test_no_scale_is_made_up(tmp_path, options, message):
    folder = crops(tmp_path / "in", 1, ["a.png", "b.png"])
    with pytest.raises(geocrack.GeocrackError, match=message):
        geocrack.mosaic(folder, tmp_path / "wall.tif", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_pictures_that_do_not_overlap_are_refused(tmp_path):
    for seed in range(3):
        crops(tmp_path, seed, [f"{seed}.png"])
    with pytest.raises(geocrack.GeocrackError, match="none of the 3 pictures overlap"):
        geocrack.mosaic(tmp_path, tmp_path / "ortho.tif")


def test_rough_ground_is_refused(tmp_path):
    rough = site(lambda x, y: 0.3 * np.sin(2.6 * x) * np.sin(2.6 * y))
    photos = rendered.fly(tmp_path / "in", rough, CAMERA, [(4 + n / 2, 5, 5) for n in range(4)])
    with pytest.raises(geocrack.GeocrackError, match="not flat enough"):
        geocrack.mosaic(photos, tmp_path / "ortho.tif")


def test_another_programs_file_is_never_replaced(tmp_path, wall):
    output = tmp_path / "ortho.tif"
    Image.new("RGB", (8, 8)).save(output)
    with pytest.raises(geocrack.GeocrackError, match="not a mosaic that geocrack wrote"):
        geocrack.mosaic(wall, output, overwrite=True)


def test_interrupted_run_goes_on_without_finding_features_again(tmp_path, wall, monkeypatch):
    def interrupt(share):
        if share > 0.9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        geocrack.mosaic(wall, tmp_path / "wall.tif", on_progress=interrupt)
    assert not (tmp_path / "wall.tif").exists()
    monkeypatch.delattr(cv2, "SIFT_create")
    monkeypatch.delattr("pycolmap.incremental_mapping")

    with rasterio.open(geocrack.mosaic(wall, tmp_path / "wall.tif", distance="5m")) as file:
        assert file.profile["tiled"]


def test_missing_extra_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(geocrack.GeocrackError, match=r"pip install \"geocrack\[mosaic\]\""):
        geocrack.mosaic(tmp_path)
