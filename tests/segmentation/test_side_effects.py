"""What `segment`, `trace` and `info` say, and what they leave in the process and in files."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pytest
import shapely
from support.slabs import UTM, command, draw, save

import geocrack

RGB = draw(0, [4], shape=(128, 256))[0]

SETTINGS_SCRIPT = """
import gc, os, signal, sys, threading, warnings
import cv2, folium, geopandas, numpy, pyogrio, rasterio.env, scipy.sparse, scipy.special
import geocrack

def settings():
    return {
        "environment": dict(os.environ),
        "working folder": os.getcwd(),
        "garbage collector": (gc.get_threshold(), gc.get_freeze_count()),
        "switch interval": sys.getswitchinterval(),
        "Ctrl+C": signal.getsignal(signal.SIGINT),
        "threads": threading.active_count(),
        "OpenCV's threads": cv2.getNumThreads(),
        "numpy's errors": numpy.geterr(),
        "GDAL's cache": rasterio.env.get_gdal_config("GDAL_CACHEMAX"),
        "warning filters": list(warnings.filters),
    }

before = settings()
geocrack.info("slab.tif")
geocrack.segment("slab.tif", "segmented", mask=True)
geocrack.trace("segmented/mask.tif", "traced", image="slab.tif")
print([name for name, value in settings().items() if value != before[name]])
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The user's home folder, which is not the working folder."""
    home = tmp_path / "ann_smith"
    (tmp_path / "elsewhere").mkdir()
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.chdir(tmp_path / "elsewhere")
    return home


def test_the_terminal_lists_only_what_this_run_wrote(tmp_path):
    slab = save(tmp_path / "slab.tif", RGB)
    geocrack.segment(slab, tmp_path / "out", mask=True)
    (tmp_path / "out/my notes.txt").write_text("mine", encoding="utf-8")

    run = command("segment", slab, "-o", tmp_path / "out", "--overwrite")

    listed = run.stdout.splitlines()[-1].rpartition(": ")[2].split(", ")
    assert {"cracks.gpkg", "map.html", "summary.json"} <= set(listed)
    assert not {"my notes.txt", "mask.tif"} & set(listed)
    assert all((tmp_path / "out" / name).exists() for name in listed)


def test_a_tilde_is_the_home_folder_in_every_path(home):
    save(home / "slab.tif", RGB)
    (home / "model.safetensors").write_bytes(geocrack.networks.locate("fast-unet").read_bytes())
    area = shapely.box(*(UTM @ (0, 128)), *(UTM @ (200, 0)))
    geopandas.GeoSeries([area], crs=32632).to_file(home / "aoi.gpkg")
    options = {"model": "~/model.safetensors", "aoi": "~/aoi.gpkg"}

    [facts] = geocrack.info("~/slab.tif", **options)
    segmented = geocrack.segment(Path("~/slab.tif"), "~/one", mask=True, **options)
    traced = geocrack.trace("~/one/mask.tif", Path("~/two"), image="~/slab.tif", aoi="~/aoi.gpkg")

    assert facts["width_px"] == 256
    assert (segmented.folder, traced.folder) == (home / "one", home / "two")
    assert not list(Path().iterdir())
    for result in (segmented, traced):
        summary = (result.folder / "summary.json").read_text(encoding="utf-8")
        assert home.name not in summary
        [path] = json.loads(summary)["sources"][0]["paths"]
        assert (result.folder / path).is_file()


def test_a_batch_tells_namesakes_apart_and_names_no_folder_of_the_machine(home):
    for flight in ("north", "south", "broken"):
        (home / "photos" / flight).mkdir(parents=True)
        cv2.imwrite(str(home / "photos" / flight / "DJI_1.jpg"), RGB)
    cut = home / "photos/broken/DJI_1.jpg"
    cut.write_bytes(cut.read_bytes()[:2000])
    (home / "photos/empty.tif").touch()

    batch = geocrack.segment(home / "photos", "out")

    assert {row["name"]: row["status"] for row in batch.summary["results"]} == {
        "north/DJI_1.jpg": "ok",
        "south/DJI_1.jpg": "ok",
        "broken/DJI_1.jpg": "failed",
        "empty.tif": "failed",
    }
    for path in batch.folder.rglob("*.*"):
        assert home.parent.name.encode() not in path.read_bytes(), path


def test_a_batch_says_which_images_share_a_notice(tmp_path):
    for name in "abc":
        cv2.imwrite(str(tmp_path / f"{name}.png"), RGB)
    run = command("segment", tmp_path, "-o", tmp_path / "out")
    assert (run.stdout + run.stderr).count("has no scale") == 1
    assert "Every note about a.png also applies to 2 other images" in run.stdout


def test_a_library_call_leaves_no_setting_of_the_process_changed(tmp_path):
    rgb = np.pad(RGB, ((0, 128), (0, 0), (0, 0)))  # a collar, so that coverage is not the tile
    save(tmp_path / "slab.tif", rgb)
    changed = subprocess.check_output([sys.executable, "-c", SETTINGS_SCRIPT], cwd=tmp_path)
    assert changed.strip() == b"[]"


def test_one_format_given_without_a_list_is_explained(tmp_path):
    with pytest.raises(geocrack.UsageError, match=r'formats=\["dxf"\]'):
        geocrack.segment(save(tmp_path / "slab.tif", RGB), tmp_path / "out", formats="dxf")
