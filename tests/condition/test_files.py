"""The command, and the files that it writes."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from click.testing import CliRunner
from condition.sites import GROUND, UTM, Course, crack, second_case, table
from PIL import Image, ImageColor

import geocrack
from geocrack.api.survey import survey_again
from geocrack.cli import main
from geocrack.condition.inputs.field_checks import read_gauges
from geocrack.condition.inputs.units import LayoutOptions, lay_out
from geocrack.condition.report import workbook
from geocrack.condition.report.colours import TYPE_COLOURS
from geocrack.condition.standard import load_standard
from geocrack.core.errors import GeocrackError
from geocrack.geo.frame import transformer
from geocrack.results.read import read_result
from geocrack.vector.table import as_decimals

ROAD = Course(230 / 7)
HOSTILE = '=1+1<script>alert("{{7*7}}")</script>'


def run(*arguments):
    return CliRunner().invoke(main, ["survey", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A result with its centre line, surveyed by the command."""
    folder = ROAD.result(tmp_path_factory.mktemp("site"), second_case(ROAD))
    ROAD.centre.assign(route=HOSTILE).to_crs(4326).to_file(folder / "centre.geojson")
    (folder / "gauges.csv").write_text("crack_id,width_mm\n31,18\n37,4\n38,5\n999,1\n")
    options = ["--road", folder / "centre.geojson", "--width", "7m", "--interval", "11m"]
    done = run(
        folder, "--standard", "ASTM-D6433", *options, "--checks", folder / "gauges.csv", "--json"
    )
    assert json.loads(done.stdout) == json.loads((folder / "survey.json").read_text())
    return folder


def test_layers_have_the_contracts_fields(site):
    units, distresses = (
        pyogrio.read_dataframe(site / "survey.gpkg", n) for n in ("units", "distresses")
    )
    fields = "unit_id start_m end_m area_m2 surveyed_fraction crack_length_m seal_m"
    fields += " pci pci_low pci_high rating"
    assert set(fields.split()) <= set(units) and units.crs == distresses.crs == UTM
    assert {"unit_id", "type", "severity", "quantity", "quantity_unit"} <= set(distresses)
    drawn = np.where(distresses["quantity_unit"] == "m2", distresses.area, distresses.length)
    assert drawn == pytest.approx(distresses["quantity"], rel=0.002)


def test_tables_agree_and_hold_no_formula(site):
    book = openpyxl.load_workbook(site / "survey.xlsx")
    assert not [c for sheet in book for row in sheet.rows for c in row if c.data_type == "f"]
    assert book["Units"]["A2"].value == f"{HOSTILE}-001"
    sheets, plain = pd.read_excel(site / "survey.xlsx", None), pd.read_csv(site / "survey.csv")
    assert plain["unit_id"][0] == f"'{HOSTILE}-001"
    assert plain["pci"].tolist() == sheets["Units"]["pci"].tolist()
    assert plain["transverse_medium_m"].sum() == pytest.approx(30, abs=0.01)
    assert set(sheets["Register"]["crack_id"]) == set(range(1, len(second_case(ROAD)) + 1))
    assert sheets["Register"]["length_m"].sum() == pytest.approx(
        plain["crack_length_m"].sum(), 1e-3
    )
    assert sheets["Work list"]["pci"].is_monotonic_increasing


def test_a_long_table_goes_on_in_further_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 2)
    rows = pd.DataFrame({"text": [" a&b", None, "{=1+1}"], "number": [1e-7, 2, np.nan]})
    workbook.write_workbook(tmp_path / "long.xlsx", {"Rows": rows})
    book = openpyxl.load_workbook(tmp_path / "long.xlsx", read_only=True)
    found = {sheet.title: list(sheet.values)[1:] for sheet in book}
    assert found == {"Rows": [(" a&b", 1e-7), (None, 2)], "Rows 2": [("{=1+1}", None)]}


def test_the_report_stands_alone_and_says_what_it_is(site):
    page = (site / "report.html").read_text("utf-8")
    assert "<script" not in page and "http" not in page and "{{7*7}}" in page
    for words in ("Cracking-only", "Strip chart", "Unconfirmed", "estimated", ">+1\xa0mm<"):
        assert words in page


def test_the_report_prints_within_the_page(site):
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 688, "height": 1000}, offline=True)  # A4's text
        page.emulate_media(media="print")
        page.goto((site / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 688
        assert HOSTILE in page.inner_text("body")
        assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def test_qgis_draws_a_finished_map(site, tmp_path):
    if not shutil.which("qgis"):
        pytest.skip("QGIS is not installed")
    python = Path(shutil.which("qgis")).resolve().with_name("python3")
    done = subprocess.run(
        [
            python,
            Path(__file__).with_name("in_qgis.py"),
            site / "survey.gpkg",
            tmp_path / "map.png",
        ],
        env={"PATH": os.defpath, "HOME": str(tmp_path), "QT_QPA_PLATFORM": "offscreen"},
        capture_output=True,
        text=True,
    )
    layers = json.loads(done.stdout)
    [units] = [layer for layer in layers if "Very Poor" in layer["legend"]]
    legend = [label for layer in layers for label in layer["legend"]]
    assert units["aliases"]["seal_m"] == "To seal (m)"
    assert {"Alligator cracking, medium", "Transverse cracking, medium"} <= set(legend)
    picture = np.asarray(Image.open(tmp_path / "map.png").convert("RGB")).astype(int)
    for kind in ("longitudinal", "transverse", "alligator"):
        assert (abs(picture - ImageColor.getrgb(TYPE_COLOURS[kind])).max(axis=2) < 30).sum() > 100


def test_imperial(site, tmp_path):
    metric = pd.read_csv(site / "survey.csv")
    ROAD.survey(site, output=tmp_path, interval="11m", imperial=True)
    feet = pd.read_csv(tmp_path / "survey.csv")
    assert (feet["seal_ft"] * 0.3048).tolist() == pytest.approx(metric["seal_m"], abs=0.01)
    assert feet["pci"].tolist() == metric["pci"].tolist()
    sheets = pd.read_excel(tmp_path / "survey.xlsx", None)
    assert sheets["Register"]["width_in"].max() == pytest.approx(20 / 25.4, abs=1e-4)
    assert sheets["Distresses"].query("quantity_unit == 'ft2'")["quantity"].sum() == pytest.approx(
        49.5, abs=0.3
    )
    assert not re.search(r"\d\xa0m|\(m²?\)", (tmp_path / "report.html").read_text("utf-8"))


def test_an_edited_standard(site, tmp_path):
    ours = tmp_path / "ours.toml"
    printed = run("--print-standard", "astm-d6433").stdout
    ours.write_text(printed.replace('"< 10"', '"< 25"'), "utf-8")
    found = geocrack.survey(site, tmp_path, standard=ours)
    assert set(found.distresses.query("quantity_unit == 'm'")["severity"]) == {"low"}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--standard pci", 2, "astm-d6433"),
        ("--road centre.geojson", 2, "--width"),
        ("--road centre.geojson --width 7", 2, "no unit"),
        ("--road centre.geojson --width 7mm", 2, "no road is 7 mm wide"),
        ("--road centre.geojson --width-field w", 1, "no field w. Use one of route"),
        ("--width 7m", 2, "--road"),
        ("--interval 7m", 2, "--road"),
        ("--grid 5m --units centre.geojson", 2, "cannot go with"),
        ("--grid 5mm", 2, "limit"),
        ("--units centre.geojson", 1, "no polygons"),
        ("--units nothing.shp", 1, "nothing.shp"),
        ("--origin 5m", 2, "bottom left"),
        ("--checks survey.json", 1, "x,y,width_mm"),
        ("--seal 5mm", 2, "5mm..19mm"),
    ],
)
def test_wrong_calls_write_nothing(site, tmp_path, monkeypatch, arguments, status, words):
    monkeypatch.chdir(site)
    done = run(".", "--standard", "astm-d6433", "-o", tmp_path / "out", *arguments.split())
    assert (done.exit_code, words in done.stderr) == (status, True), done.stderr
    assert not list(tmp_path.iterdir())


def test_a_road_elsewhere_is_refused(site, tmp_path):
    with pytest.raises(GeocrackError, match="misses the ground"):
        ROAD.survey(site, output=tmp_path, road=ROAD.centre.translate(0, 500))
    with pytest.raises(GeocrackError, match="miss the ground"):
        geocrack.survey(site, tmp_path, standard="ltpp", units=table([shapely.box(0, 50, 9, 59)]))


@pytest.fixture(scope="module")
def gauges(site):
    stored = read_result(site)
    options = LayoutOptions(road=ROAD.centre, width="7m", start="1km")
    layout, _ = lay_out(stored, load_standard("ltpp"), options)

    def read(text, encoding="utf-8"):
        xy = [
            *transformer(GROUND, UTM).transform(6, -1),
            *transformer(GROUND, 4326).transform(6, -1),
        ]
        (site / "typed.csv").write_text(text.format(*xy), encoding)
        found, _ = read_gauges(site / "typed.csv", stored.plane, layout)
        place = layout.axis.locate(shapely.get_coordinates(found.geometry.array), np.zeros(1, int))
        return *place.along_m, *place.across_m, *found["gauge_mm"]

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("x,y,width_mm\n{0},{1},12.7", "utf-8"),
        ("Gauges, May\n\nEasting;Northing;Width (mm);Note\r\n{0};{1};12,7;é\r\n;;;\r\n", "cp1252"),
        ('x,y,width_mm\n"{0:,.4f}","{1:,.4f}",12.7', "utf-8"),
        ("LAT\tLon\twidth_in\n{3}\t{2}\t0.5\n", "utf-16"),
        ("chainage, offset_m, width\n1+006, 1, 1.27 cm\n", "utf-8-sig"),
        ("chainage,offset,width_mm\n1+006,1 meter,12.7\n", "utf-8"),
        ("Station,Offset (m),Width (in)\n1+006,1 RT,1/2\n", "utf-8"),
        ('chainage_m,offset,width\n1006,R 100cm,"½"""\n', "utf-8"),
    ],
)
def test_gauges_as_people_type_them(gauges, text, encoding):
    assert gauges(text, encoding) == pytest.approx((1006, 1, 12.7), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,width\n{0},{1},12", "no unit"),
        ("x,y,width_mm\n{0},{1},12,7", "line 2 has more cells"),
        ("x,y,width_mm\n{0},{1},wide", "line 2, width_mm"),
        ("x,y,width_mm\n#N/A,{1},3", "line 2, x"),
        ("x,y,width_mm\n{0},,3", "line 2 has no position"),
        ("chainage,offset_m,width_mm\n1+006,L.5,3", "line 2, offset_m"),
    ],
)
def test_ambiguous_gauges_are_refused(gauges, text, cause):
    with pytest.raises(GeocrackError, match=cause):
        gauges(text)


def test_a_gauge_off_the_surveys_routes_is_only_unmatched(site, tmp_path):
    rows = {"route": ["R1", "", "B7", "R1"], "chainage_m": [6, 6, 6, 900], "offset_m": 0}
    found = ROAD.survey(site, output=tmp_path, checks=pd.DataFrame(rows).assign(width_mm=18))
    assert found.checks["crack_id"].notna().tolist() == [True, True, False, False]
    assert "2 of 4 gauge readings, from line 3 on" in found.summary["notices"][0]


def test_an_offset_to_the_left_is_negative(gauges):
    assert gauges("chainage,offset_m,width_mm\n1+006,2.5 L,3") == pytest.approx((1006, -2.5, 3))


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("1/4in..3/4in", "0.25in..0.75in"),
        ("1/8-1 1/2 in", "0.125-1.5 in"),
        ('1-3/16"', '1.1875"'),
        ("1½", "1.5"),
        *((text, text) for text in ("1/2/2027", "1/3", "0.1/2", "1/25", "5mm..19mm")),
    ],
)
def test_fractions_of_an_inch(typed, read):
    assert as_decimals(typed) == read


def test_the_map_of_a_long_road_names_its_worst_unit_and_gives_chainage(tmp_path):
    road = Course(3000)
    lines = [crack(road.line((s, -3), (s, 3)), 20) for s in (1201, 1205, 1209)]
    road.survey(road.result(tmp_path, lines), interval="100m")
    page = (tmp_path / "report.html").read_text("utf-8")
    [drawn] = re.findall(r"Units by rating.*?</svg>", page, re.DOTALL)
    places = {text: float(x) for x, text in re.findall(r'<text x="(.*?)".*>(.*)<', drawn)}
    [worst] = [text for text in places if text.startswith("R1-013: ")]
    along_m = np.interp(places[worst], [places["1+000"], places["1+500"]], [1000, 1500])
    assert along_m == pytest.approx(1250, abs=5)
    assert "comparable only with" in page


def test_a_survey_shares_the_results_folder_and_shows_its_imagery(tmp_path):
    mask = np.zeros((1, 400, 600), np.uint8)
    mask[0, 98:102, 200:500] = 255
    grid = {
        "crs": UTM,
        "transform": Affine(0.005, 0, 593_000, 0, -0.005, 4_506_000),
        "dtype": "uint8",
    }
    for name, bands in {"mask.tif": mask, "photo.tif": np.repeat(170 - mask // 2, 3, 0)}.items():
        with rasterio.open(tmp_path / name, "w", "GTiff", 600, 400, len(bands), **grid) as file:
            file.write(bands)
    folder, again = tmp_path / "done!", {"image": tmp_path / "photo.tif", "overwrite": True}
    geocrack.survey(geocrack.trace(tmp_path / "mask.tif", folder, **again), standard="astm-d6433")
    assert "--overwrite" in run(folder, "--standard", "usace").stderr
    (tmp_path / "photo.tif").unlink()
    assert run(folder, "--standard", "usace", "--overwrite").exit_code == 0
    assert (folder / "cracks.gpkg").exists()

    _, close = re.findall('base64,([^"]+)', (folder / "report.html").read_text("utf-8"))
    rows = np.asarray(Image.open(io.BytesIO(base64.b64decode(close))).convert("L")).mean(axis=1)
    dark = np.flatnonzero(rows < 100)
    assert dark.mean() == pytest.approx((len(rows) - 1) / 2, abs=1)


def test_no_file_names_a_folder(site):
    for name in ("survey.json", "report.html", ".geocrack-survey-plan.json"):
        assert site.parent.name not in (site / name).read_text("utf-8")


def test_a_survey_is_made_again_without_its_inputs(site, tmp_path):
    moved = Path(shutil.copytree(site, tmp_path / "moved"))
    (moved / "centre.geojson").unlink()
    (moved / "gauges.csv").unlink()
    before = json.loads((moved / "survey.json").read_text())
    again = survey_again(moved)
    assert again.summary["settings"] == before["settings"]
    for key in ("index", "totals", "checks"):
        assert again.summary[key] == pytest.approx(before[key], abs=1e-6)
    assert (moved / "survey.csv").read_bytes() == (site / "survey.csv").read_bytes()


def test_own_units_and_a_standard_that_powershell_saved(site, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "ours.toml").write_text(run("--print-standard", "jtg-5210").stdout, "utf-16")
    units = table([ROAD.area(0, 10), ROAD.area(10, 30)], id=[7, 9])
    first = geocrack.survey(site, "~/out", standard="~/ours.toml", units=units)
    (tmp_path / "ours.toml").unlink()
    again = survey_again(site, tmp_path / "out")
    assert again.units["unit_id"].tolist() == [7, 9]
    assert again.units["pci"].tolist() == first.units["pci"].tolist()


def test_a_standard_written_for_0_5_still_serves(shared, tmp_path):
    released = shared / "released/0.5.0"
    result = shutil.copytree(released / "reviewed", tmp_path / "result")
    found = geocrack.survey(result, standard=released / "ours.toml")
    assert found.summary["totals"]["crack_length_m"] == pytest.approx(27.1, abs=0.1)
    assert found.summary["index"]["rating"]


def test_a_vehicles_path_is_the_road_of_its_mosaic(tmp_path):
    path = ROAD.result(tmp_path, second_case(ROAD)) / "summary.json"
    summary = json.loads(path.read_text())
    summary["sources"][0] |= {"centre_line": ROAD.centre.to_crs(UTM).geometry[0].wkt}
    summary["sources"][0] |= {"strip_width_m": 7}
    path.write_text(json.dumps(summary))
    found = geocrack.survey(tmp_path, standard="astm-d6433")
    assert found.units["end_m"].tolist() == pytest.approx([ROAD.length_m])
    assert found.units["area_m2"].tolist() == pytest.approx([230])
