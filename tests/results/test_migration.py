"""Results that geocrack 0.5.0 wrote.

data/0.5.0.zip holds what 0.5.0 itself made of road.tif, a crop of 512 by 384 px of the example.
`embedded` is that result with a survey. `tiled` was written with the limit on a page's imagery set
to 0, so that its tile lies in map_tiles, as a large result's do.
"""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import rasterio

import geocrack
from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.results.imagery.sampling import ResultImagery
from geocrack.results.manifest import MANIFEST, files_in, read_manifest
from geocrack.results.read import read_result


@pytest.fixture
def site(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("data") / "0.5.0.zip", tmp_path)
    return tmp_path


@pytest.fixture(params=["embedded", "tiled"])
def result(request, site):
    return site / request.param


def imagery_of(folder):
    stored = read_result(folder)
    return ResultImagery(stored.folder, stored.summary, stored.plane, stored.crs)


def assert_shows_the_road(folder):
    imagery = imagery_of(folder)
    with rasterio.open(folder.parent / "road.tif") as road:
        expected = np.moveaxis(road.read(), 0, -1).astype(int)
        assert imagery.store.sources[0].frame.transform == road.transform
    window = imagery.store.read_window(0, Box(0, 0, 384, 512))
    assert not imagery.is_missing and window.valid.all()
    assert np.abs(window.rgb - expected).mean() < 4  # JPEG's error


def lose_the_page(folder):
    (folder / "map.html").unlink()
    shutil.rmtree(folder / "map_tiles", ignore_errors=True)


def test_once_opened_it_needs_its_page_no_more(result):
    before = {name: (result / name).read_bytes() for name in files_in(result)}
    assert_shows_the_road(result)
    assert {name: (result / name).read_bytes() for name in before} == before
    lose_the_page(result)
    assert_shows_the_road(result)


@pytest.mark.parametrize("obstacle", ["read-only", "a file of that name"])
def test_where_no_store_can_be_saved_it_is_read_in_place(result, obstacle):
    if obstacle == "read-only":
        if os.name == "nt":
            pytest.skip("Windows lets anyone write in a folder that is marked read-only")
        result.chmod(0o555)
    else:
        (result / "imagery").write_bytes(b"mine")
    before = files_in(result)
    assert_shows_the_road(result)
    assert files_in(result) == before
    result.chmod(0o755)


def test_imagery_that_was_lost_before_is_missing(result):
    if result.name == "tiled":
        shutil.rmtree(result / "map_tiles")
        assert imagery_of(result).is_missing
    lose_the_page(result)
    assert imagery_of(result).is_missing


@pytest.mark.parametrize("was_opened", [False, True])
def test_overwrite_leaves_nothing_of_it(result, was_opened):
    if was_opened:
        imagery_of(result)
    geocrack.segment(result.parent / "road.tif", result, overwrite=True)
    assert set(files_in(result)) == {MANIFEST, *read_manifest(result / MANIFEST)}


def test_an_edit_is_still_guarded_after_the_migration(result):
    with closing(sqlite3.connect(result / "cracks.gpkg")) as database, database:
        database.execute("DELETE FROM cracks WHERE crack_id = 1")
    imagery_of(result)
    with pytest.raises(GeocrackError, match="review work"):
        geocrack.segment(result.parent / "road.tif", result, overwrite=True)


def test_it_is_surveyed_and_compared_with_pictures(site):
    survey = geocrack.survey(site / "embedded", standard="usace", grid="2m", overwrite=True)
    assert b"data:image/jpeg" in (survey.folder / "report.html").read_bytes()

    changes = geocrack.compare(site / "embedded", site / "tiled", site / "changes")
    assert changes.changes["change"].tolist() == ["unchanged"] * 19
    assert b"0/1_0_0_384_512.jpg" in (changes.folder / "map.html").read_bytes()
