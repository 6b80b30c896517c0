"""Every file that a released version stored still opens, and gives what its README says."""

import shutil

import pandas as pd
import pyogrio
import pytest

import geocrack
from geocrack.core.errors import GeocrackError
from geocrack.core.fields import FORMAT_VERSION
from geocrack.results.imagery.sampling import ResultImagery
from geocrack.results.read import read_result


@pytest.fixture
def released(shared, tmp_path):
    """A copy that can be written to."""
    copy = shutil.copytree(shared / "released" / "0.5.0", tmp_path / "0.5.0")
    for path in [copy, *copy.rglob("*")]:
        path.chmod(0o755)
    return copy


def test_no_released_file_is_left_untested(shared):
    assert {path.name for path in (shared / "released").iterdir()} == {"0.5.0", "README.md"}
    names = {path.name for path in (shared / "released" / "0.5.0").iterdir()}
    assert names == {
        "ours.toml",
        "reviewed",
        "road.tif",
        "site.safetensors",
        "survey.gpkg",
        "untouched",
    }


def test_the_untouched_result_opens_and_is_replaced(released):
    stored = read_result(released / "untouched")
    assert len(stored.cracks) == 33
    assert stored.cracks["length_m"].sum() == pytest.approx(27.5, abs=0.05)
    imagery = ResultImagery(stored.folder, stored.summary, stored.plane, stored.crs)
    assert imagery.pixel_m == pytest.approx(0.004, rel=0.001)

    geocrack.segment(released / "road.tif", released / "untouched", overwrite=True)
    assert read_result(released / "untouched").summary["created"] != stored.summary["created"]


def test_the_reviewed_result_keeps_its_review(released):
    survey = geocrack.survey(released / "reviewed", standard=released / "ours.toml", grid="10m")
    assert survey.units["crack_length_m"].sum() == pytest.approx(27.1, abs=0.05)
    cracks = read_result(released / "reviewed").cracks.set_index("crack_id")
    assert 1 not in cracks.index
    assert cracks.loc[2, ["width_mean_mm", "width_error_mm"]].tolist() == [22, 0.5]

    with pytest.raises(GeocrackError, match="review work"):
        geocrack.segment(released / "road.tif", released / "reviewed", overwrite=True)


def test_the_survey_gives_units_to_a_comparison(released):
    results = released / "untouched", released / "reviewed"
    changes = geocrack.compare(*results, released / "changes", units=released / "survey.gpkg")
    assert changes.units["unchanged_m"].sum() > 20


def test_the_fine_tuned_model_runs(released):
    model = released / "site.safetensors"
    result = geocrack.segment(released / "road.tif", released / "new", model=model)
    assert result.cracks["length_m"].sum() == pytest.approx(27.2, abs=0.3)


def test_update_upgrades_both_results_and_loses_no_edit(released):
    (released / "road.tif").rename(released / "moved.tif")
    before = read_result(released / "reviewed").cracks
    for name in ("reviewed", "untouched"):
        assert geocrack.update(released / name).summary["format_version"] == FORMAT_VERSION
        assert pyogrio.read_info(released / name / "cracks.gpkg", "areas")["features"] == 0

    after = read_result(released / "reviewed")
    same = ["crack_id", "review", "length_m", "width_mean_mm", "width_error_mm", "width_typed"]
    pd.testing.assert_frame_equal(after.cracks[same], before[same])
    assert len(after.rejected) == 1
    assert not ResultImagery(after.folder, after.summary, after.plane, after.crs).is_missing
    geocrack.segment(released / "moved.tif", released / "untouched", overwrite=True)
    with pytest.raises(GeocrackError, match="review work"):
        geocrack.segment(released / "moved.tif", released / "reviewed", overwrite=True)
