"""Outputs are sent to clients, so they say nothing of the machine that wrote them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from geo.test_photos import NADIR, photo
from support import scene

import geocrack
from geocrack.results.disk import relative_path
from geocrack.results.input_folders import possible_inputs


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "ann").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "ann"))
    return tmp_path / "ann"


def files_naming(text, folder):
    forms = {text, json.dumps(text)[1:-1]}
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if any(form.encode() in path.read_bytes() for form in forms)]


def test_a_path_is_relative_unless_that_would_describe_the_machine(tmp_path, home):
    assert relative_path(home / "in" / "a.tif", home / "out") == "../in/a.tif"
    assert relative_path(home / "a.tif", home) == "a.tif"
    assert relative_path(tmp_path / "in" / "a.tif", home / "out") == "../../in/a.tif"
    assert relative_path(home / "in" / "a.tif", tmp_path / "out") == "a.tif"
    assert relative_path(Path(tmp_path.anchor, "clients", "acme", "a.tif"), home) == "a.tif"


def test_an_input_that_is_only_named_is_still_found_by_the_same_user(tmp_path, home):
    path = scene.write(home / "a.tif", scene.rgb())
    result = geocrack.segment(path, tmp_path / "out")
    assert result.summary["sources"][0]["paths"] == ["a.tif"]
    assert next(possible_inputs(["a.tif"], result.folder)) == [path]
    moved = path.rename(tmp_path / "a.tif")
    assert next(possible_inputs(["../../far/a.tif"], result.folder)) == [moved]


def test_a_batch_names_no_absolute_path_and_tells_its_photos_apart(tmp_path):
    for name in ("north", "south"):
        (tmp_path / "in" / name).mkdir(parents=True)
        photo(tmp_path / "in" / name / "a.jpg", NADIR)
    (tmp_path / "in" / "damaged.jpg").write_bytes(b"no picture")
    batch = geocrack.segment(tmp_path / "in", tmp_path / "out")

    assert files_naming(tmp_path.name, batch.folder) == []
    rows = {row["name"]: row for row in batch.summary["results"]}
    assert set(rows) == {"north/a.jpg", "south/a.jpg", "damaged.jpg"}
    result = batch.folder / rows["south/a.jpg"]["folder"]
    [source] = json.loads((result / "summary.json").read_bytes())["sources"]
    assert (result / source["paths"][0]).samefile(tmp_path / "in" / "south" / "a.jpg")


def test_a_survey_and_a_comparison_name_no_absolute_path(tmp_path):
    path = scene.write(tmp_path / "a.tif", scene.rgb())
    old = geocrack.segment(path, tmp_path / "old", formats=["csv", "kml", "shp"])
    new = geocrack.segment(path, tmp_path / "new")
    geocrack.survey(old, standard="usace")
    geocrack.compare(old, new, tmp_path / "changes")
    assert files_naming(tmp_path.name, tmp_path) == []


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("is_reachable", [True, False])
def test_a_placed_photo_shows_wherever_its_folder_moves(tmp_path, home, is_reachable):
    (tmp_path / "job").mkdir()
    path = photo((tmp_path / "job" if is_reachable else home) / "a.jpg", NADIR)
    with rasterio.open(path) as original:
        expected = original.read().astype(int)
    geocrack.segment(path, tmp_path / "job" / "result")
    moved = Path(shutil.move(tmp_path / "job", tmp_path / "sent"))
    shutil.rmtree(home)

    with rasterio.open(moved / "result" / "photo.vrt") as placed:
        *rgb, alpha = placed.read()
    assert (alpha == 255).all()
    # The stored imagery has been compressed once more.
    assert np.abs(rgb - expected).mean() <= (0 if is_reachable else 4)
