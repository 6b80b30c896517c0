"""GeoPackages in QGIS itself."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyogrio
import pytest
from PIL import Image, ImageColor
from results import scenes

from geocrack.core.errors import GeocrackError
from geocrack.results.atomic import atomic_folder
from geocrack.results.kinds import OutputKind

RESULTS = {
    "utm": ("utm", scenes.CRACKS),
    "drawn": ("utm", scenes.CRACKS),
    "local": ("local", scenes.CRACKS),
    "unscaled": ("unscaled", scenes.CRACKS),
    "empty": ("utm", []),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("qgis")


@pytest.fixture(scope="module")
def report(folder):
    if not shutil.which("qgis"):
        pytest.skip("QGIS is not installed")
    for name, (kind, cracks) in RESULTS.items():
        with atomic_folder(folder / name, OutputKind.RESULT, overwrite=False) as staging:
            areas = scenes.areas(scenes.frame_of(kind)) if cracks else None
            scenes.write(staging, kind, cracks, areas=areas)
    scenes.write_comparison(folder)
    folders = [folder / name for name in [*RESULTS, "changes"]]
    python = Path(shutil.which("qgis")).resolve().with_name("python3")
    run = subprocess.run(
        [python, Path(__file__).with_name("in_qgis.py"), *folders],
        env={"PATH": os.defpath, "HOME": str(folder), "QT_QPA_PLATFORM": "offscreen"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout) | {"stderr": run.stderr}


def test_opens_with_no_warning(report):
    assert all(report[name]["valid"] for name in RESULTS)
    assert report["utm"]["messages"] == report["empty"]["messages"] == []
    # QGIS logs this of any layer in a local grid.
    logged = report["local"]["messages"] + report["unscaled"]["messages"]
    assert all(message.startswith("Cannot create transform") for message in logged)
    assert "Warning" not in report["stderr"] and "ERROR" not in report["stderr"]
    assert [report[name]["crs"] for name in ("utm", "unscaled")] == ["EPSG:32633", ""]


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("utm", ["6 to 19 mm", "0.3 to 1 mm, unresolved", "Over 19 mm"]),
        ("unscaled", ["2 to 4 px", "Up to 1 px, unresolved", "8 to 16 px"]),
    ],
)
def test_each_crack_has_one_symbol(report, name, widths):
    assert report[name]["labels"] == [[label] for label in [*widths, "Sealed", "Rejected"]]


@pytest.mark.parametrize("name", ["utm", "local"])
def test_rendered_colours(report, folder, name):
    picture = np.asarray(Image.open(folder / f"{name}.png").convert("RGB")).astype(int)
    # The picture's pixels are drawn at full size, inside a margin of 40 by 30.
    for (x, y), colour in [
        ((200, 175), "#9c179e"),
        ((700, 150), "#4903a0"),
        ((400, 60), "#56b4e9"),
    ]:
        near = picture[y + 28 : y + 33, x + 38 : x + 43]
        assert np.abs(near - ImageColor.getrgb(colour)).max(axis=2).min() < 10


def test_changes_are_drawn_by_kind(report):
    kinds = ["New", "Unchanged", "Extended", "Unchanged", "Gone"]
    assert report["changes"]["labels"] == [[[kind] for kind in kinds], [["Where it extended"]]]
    assert report["changes"]["alias"] == "Length in common (m)"


def test_form_has_units_and_a_drop_down(report):
    states = [{state: state} for state in ("unreviewed", "accepted", "rejected")]
    assert report["utm"]["alias"] == "Mean width (mm)"
    assert report["utm"]["review"] == ["ValueMap", {"map": states}]


def test_drawn_crack_is_saved_shown_and_protected(report, folder):
    assert report["drawn"]["saved"]
    assert report["drawn"]["labels"][-1] == ["Accepted", "No width"]
    drawn = pyogrio.read_dataframe(folder / "drawn" / "cracks.gpkg", "cracks").iloc[-1]
    assert (drawn.crack_id, drawn.review) == (6, "accepted")
    assert np.isnan(drawn.width_mean_mm)
    with (
        pytest.raises(GeocrackError, match="review work"),
        atomic_folder(folder / "drawn", OutputKind.RESULT, overwrite=True),
    ):
        pytest.fail("the run began")


def test_the_form_rounds_only_what_it_shows_and_an_action_rejects(report, folder):
    assert {"1.00", "8 ± 0.6 mm"} <= set(report["drawn"]["shown"])
    before, after = (
        pyogrio.read_dataframe(folder / name / "cracks.gpkg", "cracks") for name in ("utm", "drawn")
    )
    numbers = before.select_dtypes("float").columns
    assert after[numbers][:5].to_numpy() == pytest.approx(before[numbers].to_numpy(), rel=1e-12)
    assert after["review"][:2].tolist() == ["accepted", "rejected"]
    assert after["reviewed"].notna().tolist() == [True, True, False, False, False, True]


def test_areas_are_drawn_by_type_and_review(report):
    expected = [["Alligator cracking"], ["Accepted", "Other distress"], ["Rejected"]]
    assert report["utm"]["area labels"] == expected


def test_merely_opening_is_no_edit(report, folder):
    with atomic_folder(folder / "utm", OutputKind.RESULT, overwrite=True) as staging:
        scenes.write(staging, cracks=[])
    assert pyogrio.read_info(folder / "utm" / "cracks.gpkg", layer="cracks")["features"] == 0
