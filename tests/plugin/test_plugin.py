"""The plugin in QGIS itself, with the real command behind it. in_qgis.py is the user."""

import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pyogrio
import pytest
from geo.test_photos import NADIR, photo
from support import slabs

from geocrack.cli import main
from geocrack.condition.standard import SHIPPED
from geocrack.results.exports import EXPORTS

RESULT = "-slab 路_cracks"
# Long enough for any machine to be cancelled in.
LONG = """<VRTDataset rasterXSize="400000" rasterYSize="512"><SRS>EPSG:32632</SRS>
<GeoTransform>500000, 0.002, 0, 5300000, 0, -0.002</GeoTransform>
<VRTRasterBand dataType="Byte" band="1">{}</VRTRasterBand></VRTDataset>"""
PIECE = """<SimpleSource><SourceFilename relativeToVRT="1">-slab 路.tif</SourceFilename>
<SrcRect xOff="0" yOff="0" xSize="768" ySize="512"/>
<DstRect xOff="{}" yOff="0" xSize="768" ySize="512"/></SimpleSource>"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    assert slabs.command("qgis-plugin", "-o", folder).exit_code == 0
    return folder / "geocrack_qgis.zip"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A slab with two cracks, a long mosaic of it, and two photos."""
    site = tmp_path_factory.mktemp("plugin") / "Baustelle Süd & co"
    (site / "shadow").mkdir(parents=True)
    (site / "shadow" / "click.py").write_text("raise SystemExit('a package of QGIS was imported')")
    slabs.save(site / "-slab 路.tif", slabs.draw(3, (3, 6))[0])
    pieces = "".join(map(PIECE.format, range(0, 400_000, 2048)))
    (site / "long.vrt").write_text(LONG.format(pieces), encoding="utf-8")
    photo(site / "drone.jpg", NADIR)
    photo(site / "wall.jpg")
    return site


@pytest.fixture(scope="module")
def report(archive, site):
    if not shutil.which("qgis"):
        pytest.skip("QGIS is not installed")
    prefix = Path(shutil.which("qgis")).parents[1]
    command = Path(sys.executable).with_name("geocrack")
    run = subprocess.run(
        [prefix / "bin/python3", Path(__file__).with_name("in_qgis.py"), archive, command, site],
        env={
            "PATH": os.defpath,
            "HOME": str(site.parent),
            "TMPDIR": str(site.parent),
            "LANG": "C.UTF-8",
            "QT_QPA_PLATFORM": "offscreen",
            "QGIS_PREFIX_PATH": str(prefix),
            "PYTHONPATH": str(prefix / "share/qgis/python"),
        },
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0 and "Traceback" not in run.stderr, run.stderr
    return json.loads((site / "report.json").read_text())


def names(outcome):
    return [name.partition(" (")[0] for name, _ in outcome["layers"]]


def test_the_zip_has_what_the_plugin_repository_requires(archive):
    metadata = configparser.ConfigParser()
    with zipfile.ZipFile(archive) as files:
        metadata.read_string(files.read("geocrack_qgis/metadata.txt").decode())
        assert b"MIT" in files.read("geocrack_qgis/LICENSE")
    required = ["name", "qgisMinimumVersion", "description", "about", "author", "email"]
    assert all(metadata["general"][key] for key in [*required, "repository", "tracker"])
    assert metadata["general"]["version"] == version("geocrack")


def test_the_tools_offer_the_commands_options(report):
    left_out = {"--output", "--json", "--quiet", "--tile", "--scheduler", "--print-standard"}
    left_out |= {"--known-length", "--no-word", "--no-overlap"}
    assert set(report["labels"]) == {"mosaic", "segment", "update", "survey", "compare"}
    for name, labels in report["labels"].items():
        flags = {flag for option in main.commands[name].params for flag in option.opts}
        offered = set(re.findall(r"\((--[a-z-]+)\)", " ".join(labels)))
        assert offered == {flag for flag in flags if flag.startswith("--")} - left_out
    assert set(report["standards"]) == set(SHIPPED)
    assert set(report["formats"]) == set(EXPORTS)


def test_segment_keeps_to_the_selection_and_loads_styled_layers(report, site):
    outcome = report["segment"]
    assert outcome["ok"], outcome["errors"]
    assert outcome["OUTPUT"] == str(site / RESULT)
    assert outcome["PAGE"] == str(site / RESULT / "map.html")
    assert names(outcome) == ["stations", "cracks", "areas", "coverage"]
    assert "6 to 19 mm" in outcome["layers"][1][1]
    assert outcome["progress"] == sorted(outcome["progress"]) and outcome["progress"][-1] == 100
    assert (site / RESULT / "cracks.csv").exists() and (site / RESULT / "cracks.kml").exists()
    summary = json.loads((site / RESULT / "summary.json").read_text())
    assert summary["totals"]["area_m2"] == pytest.approx(1 * 1.024, rel=0.02)


def test_photos_get_a_result_each_and_a_placed_one_is_shown_under_it(report):
    outcome, layers = report["photos"], ["stations", "cracks", "areas", "coverage"]
    assert outcome["ok"], outcome["errors"]
    assert outcome["PAGE"].endswith("index.html")
    assert names(outcome) == [*layers, *layers, "photo"]
    assert "2 to 4 px" in outcome["layers"][1][1]
    assert report["project CRS"] == "EPSG:32719"


def test_survey_honours_a_review_made_in_qgis(report, site):
    outcome = report["survey"]
    assert outcome["ok"], outcome["errors"]
    folder = site / "-slab 路_survey"
    assert outcome["PAGE"] == str(folder / "report.html")
    assert names(outcome) == ["distresses", "units"]
    assert all(legend for _, legend in outcome["layers"])

    found = pyogrio.read_dataframe(site / RESULT / "cracks.gpkg", "cracks")
    assert sorted(found.review) == ["accepted", "rejected", "unreviewed"]
    [kept_m] = found.length_m[found.review == "unreviewed"]
    [unit] = pyogrio.read_dataframe(folder / "survey.gpkg", "units").itertuples()
    assert unit.crack_length_m == pytest.approx(kept_m + 0.5, abs=0.005)
    assert unit.start_m == pytest.approx(-5, abs=0.01)
    assert outcome["warnings"] == json.loads((folder / "survey.json").read_text())["notices"] != []


def test_update_measures_a_drawn_line_while_qgis_has_the_layer_open(report, site):
    assert report["update"]["ok"], report["update"]["errors"]
    assert report["drawn length"] == pytest.approx(0.5, abs=0.005)
    assert len(pyogrio.read_dataframe(site / RESULT / "cracks.geojson")) == 2
    assert report["saved after update"]


def test_compare_takes_whole_results_and_warns_of_a_temporary_folder(report):
    outcome = report["compare"]
    assert outcome["ok"], outcome["errors"]
    assert names(outcome) == ["changes", "stretches", "areas"]
    assert "Gone" in outcome["layers"][0][1]
    assert "deletes this folder" in outcome["warnings"][0]
    summary = json.loads(Path(outcome["OUTPUT"], "summary.json").read_text())
    assert (summary["old"]["cracks"], summary["new"]["rejected"]) == (2, 1)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("missing", "pipx install"),
        ("misplaced", "There is no geocrack command at"),
        ("loaded", "is in this project"),
        ("other CRS", "another in its file"),
        ("unsaved", "Save Layer Edits"),
        ("placed photo", "the photo's own file"),
        ("no photos", "either a folder of photos or a video"),
        ("no result", "is not a result"),
    ],
)
def test_refusals_come_before_the_run(report, case, words):
    assert words in report[case]["refusal"]


def test_the_command_s_error_is_shown_alone(report):
    outcome = report["bad length"]
    assert not outcome["ok"] and not outcome["layers"]
    assert outcome["errors"][0].startswith("--grid: 5 has no unit.")
    assert "路_survey_2" in outcome["command"][0]  # the first survey is not in its way


def test_cancel_stops_the_run_and_lets_it_tidy_up(report, site):
    outcome = report["cancel"]
    assert not (outcome["ok"] or outcome["layers"] or outcome["errors"])
    assert 0 < outcome["progress"][-1] < 100
    assert {path.name for path in site.glob("*long_cracks*")} <= {".long_cracks.geocrack-resume"}


def test_the_plugin_unloads(report):
    assert report["unloaded"] and not report["provider left"]
