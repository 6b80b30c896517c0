"""Areas, dates and ratings, and the two pages that show them."""

import base64
import io
import re
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from change import sites
from change.sites import CORNER, SHIFT, SLAB
from geopandas import GeoDataFrame
from PIL import Image
from support.slabs import command, save

import geocrack
from geocrack.change.stored_results import align_results
from geocrack.results.read import read_result

DATES = {"old_date": "2023-05-01", "new_date": date(2025, 5, 1)}
OLD_COLOUR, NEW_COLOUR = (150, 110, 110), (110, 110, 150)


def with_areas(result, shift, *rows):
    """`rows` are a type, a box in the slab's own metres, and a confidence if it was detected."""
    origin = np.tile([(CORNER + shift).real, (CORNER + shift).imag], 2)
    records = [
        {"type": kind, "geometry": shapely.box(*(origin + box)), "confidence": confidence}
        for kind, box, confidence in rows
    ]
    areas = GeoDataFrame(records, crs=32632).assign(review="unreviewed", area_id=np.nan)
    pyogrio.write_dataframe(
        areas.astype({"confidence": float}), result.folder / "cracks.gpkg", "areas"
    )
    return result


def test_areas_are_new_extended_or_gone(visits, tmp_path):
    visits = [
        replace(each, folder=shutil.copytree(each.folder, tmp_path / each.folder.name))
        for each in visits
    ]
    old = with_areas(
        visits[0], 0, ("alligator", (1, 1, 2, 2), None), ("pothole", (3, 3, 3.5, 3.5), None),
        ("rutting", (0, 0, 1, 0.5), None),
    )  # fmt: skip
    new = with_areas(
        visits[1], SHIFT, ("alligator", (1, 1, 3, 2), None), ("patch", (3, 3, 4, 3.5), None),
        ("rutting", (0, 0, 1.02, 0.5), None), ("patch", (6, 1, 7, 2), None),
    )  # fmt: skip
    result = geocrack.compare(old, new, tmp_path / "out", **DATES)
    expected = {
        ("alligator", "unchanged"): 1,
        ("alligator", "extended"): 1,
        ("pothole", "gone"): 0.25,
        ("patch", "new"): 0.5,
        ("patch", "not_surveyed"): 1,
        ("rutting", "unchanged"): 0.51,  # no two outlines are drawn quite alike
    }
    found = result.areas.groupby(["type", "change"])["area_m2"].sum().to_dict()
    assert found == pytest.approx(expected, abs=0.01)
    assert result.summary["per_year"]["new_area_m2"] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("was_cracked", "version", "kind"),
    [(False, 2, "new"), (True, 2, "unchanged"), (False, 1, "uncertain")],
)
def test_a_detected_pattern_is_new_only_if_the_old_image_lacks_it(
    slab, tmp_path, was_cracked, version, kind
):
    size, lines = 3 + 2j, [slab["kept"], slab["crossing"]]
    pattern = sites.net(np.random.default_rng(0), 2.3 + 1.5j, 1 + 0.7j, 0.08, 5)

    def visit(number, shown):
        image = sites.photographed(
            tmp_path / f"{number}.rgb.tif", shown, size, 0, number, worn=False
        )
        result = sites.traced(tmp_path / str(number), lines, size, image=image)
        return replace(result, summary=result.summary | {"model": {"name": "fast-unet"}})

    old = visit(0, lines + pattern * was_cracked)
    old = replace(old, summary=old.summary | {"format_version": version})
    new = with_areas(visit(1, lines + pattern), 0, ("alligator", (1.9, 1.2, 2.7, 1.8), 0.9))
    assert geocrack.compare(old, new, tmp_path / "out").areas["change"].tolist() == [kind]


def test_growth_a_year_comes_from_the_imagerys_dates_or_given_ones(visits, planted, tmp_path):
    assert planted.summary["per_year"] is None and planted.changes["growth_m_per_year"].isna().all()

    def taken(result, when):
        sources = [result.summary["sources"][0] | {"acquired": when}]
        return replace(result, summary=result.summary | {"sources": sources})

    pair = taken(visits[0], "2020-03-01T10:00:00"), taken(visits[1], "2024-03-01T09:00:00")
    for years, given in {4: {}, 2: {"old_date": "1 March 2022"}}.items():
        result = geocrack.compare(*pair, tmp_path / str(years), **given)
        rate = result.summary["totals"]["length_change_m"] / years
        assert result.summary["per_year"]["length_change_m"] == pytest.approx(rate, rel=0.002)
        [widened] = result.changes["widening_mm_per_year"].dropna()
        assert widened == pytest.approx(16 / years, rel=0.1)
    backwards = geocrack.compare(*pair[::-1], tmp_path / "backwards").summary
    assert backwards["per_year"] is None and "is the later" in backwards["notices"][-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("03/04/2024", "more than one"), ("2024", "more than one"), ("soon", "not a date")],
)
def test_a_doubtful_date_is_refused(visits, tmp_path, text, cause):
    with pytest.raises(geocrack.GeocrackError, match=cause):
        geocrack.compare(*visits, tmp_path / "out", old_date=text)


def test_units_are_rated_as_in_each_results_own_survey(visits, tmp_path):
    old, new = (shutil.copytree(visit.folder, tmp_path / visit.folder.name) for visit in visits)
    surveys = [geocrack.survey(each, standard="astm-d6433", grid="6m") for each in (old, new)]
    result = geocrack.compare(old, new, tmp_path / "out")
    [unit] = result.units.itertuples()
    assert [unit.old_pci, unit.new_pci] == pytest.approx(
        [s.units["pci"][0] for s in surveys], abs=0.5
    )
    assert unit.new_pci < unit.old_pci
    assert (
        pd.read_csv(result.folder / "units.csv")["new_rating"][0] == surveys[1].units["rating"][0]
    )

    by_old = command("compare", old, new, "-o", tmp_path / "b", "--units", old / "survey.gpkg")
    assert "Units: 1 " in by_old.stdout
    units = pyogrio.read_dataframe(tmp_path / "b" / "changes.gpkg", "units")
    assert units.symmetric_difference(surveys[0].units).area.sum() < 1e-3


def test_a_rating_is_worse_only_where_a_change_was_found(slab, tmp_path):
    site = list(slab.values())
    image = sites.photographed(tmp_path / "a.rgb.tif", site, SLAB, 0, 0, worn=False)
    later = sites.photographed(tmp_path / "b.rgb.tif", site, SLAB, 0, 1, worn=False)
    new = sites.traced(tmp_path / "new", site, SLAB, image=later)
    for trend, shown in {"worse": None, "unproven": image}.items():
        old = sites.traced(tmp_path / f"old_{trend}", site[:2], SLAB, image=shown)
        result = geocrack.compare(old, new, tmp_path / trend, standard="astm-d6433")
        assert result.units["trend"].tolist() == [trend]


def test_one_result_is_moved_onto_another(visits):
    new = read_result(visits[1])
    old = read_result(visits[0], beside=new.plane)
    moves = shapely.get_coordinates(align_results(old, new)(old.lines)) - shapely.get_coordinates(
        old.lines
    )
    assert np.abs(moves @ [1, 1j] - SHIFT).max() < 0.005


@pytest.fixture(scope="module")
def pages(slab, tmp_path_factory):
    """A comparison of a reddish image and a bluish one, which is 0.46 m off and has a new crack."""
    folder = tmp_path_factory.mktemp("pages")
    kept = [slab[name] for name in ("kept", "crossing", "widened")]
    results = []
    for name, site, colour, shift in [
        ("<i>old", kept, OLD_COLOUR, 0), ("new", [*kept, slab["new"]], NEW_COLOUR, SHIFT)
    ]:  # fmt: skip
        stem = folder / name.strip("<i>")
        grid = sites.grid(SLAB, 0.004, CORNER + shift)
        rgb = np.uint8((1 - 0.8 * sites.gap(site, SLAB, 0.004))[..., None] * colour)
        rgb[470:480, 1060:1070] = (0, 255, 0)  # a mark on the ground, beside the new crack
        image = save(stem.with_suffix(".rgb.tif"), rgb, grid)
        result = sites.traced(stem, site, SLAB, transform=grid, image=image)
        results.append(replace(result, summary=result.summary | {"name": name}))
    return geocrack.compare(*results, folder / "out", standard="astm-d6433", **DATES)


def test_the_report_pictures_the_same_ground_then_and_now(pages):
    report = (pages.folder / "report.html").read_text(encoding="utf-8")
    assert "1 May 2023 to 1 May 2025 (2.0 years)" in report and "&lt;i&gt;old to new" in report
    assert f"New crack, {pages.summary['totals']['new_m']:.2f} m long" in report
    assert not re.search(r"\s--[a-z]", report), "it names an option"
    _, *pictures = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(text))), int)
        for text in re.findall(r'base64,([^"]+)"', report)
    )
    marks = [np.argwhere(rgb[..., 1] - rgb[..., 0] > 150).mean(axis=0) for rgb in pictures]
    assert marks[0] == pytest.approx(marks[1], abs=1)
    for rgb, colour in zip(pictures, (OLD_COLOUR, NEW_COLOUR), strict=True):
        assert np.median(rgb, axis=(0, 1)) == pytest.approx(colour, abs=4)


def test_the_map_swipes_between_the_images_and_steps_through_the_changes(pages):
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    settled = """() => Object.values(leafletMap._layers).every((layer) => !layer.isLoading?.())
        && [...document.querySelectorAll('.leaflet-tile')].every((t) => t.style.opacity >= 1)"""
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 700}, offline=True)
        errors = []
        page.on("pageerror", errors.append)
        page.goto((pages.folder / "map.html").as_uri())
        page.wait_for_selector("body.ready")
        assert page.locator(".swipe span").all_inner_texts() == ["1 May 2023", "1 May 2025"]
        page.click("#next")
        assert page.inner_text(".card h2") == "New"
        page.keyboard.press("Escape")

        def swiped_to(x):
            page.hover(".swipe")
            page.mouse.down()
            page.mouse.move(x, 300)
            page.mouse.up()
            page.wait_for_function(settled)
            return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)[
                :, 300:
            ]

        shots = swiped_to(1190), swiped_to(310)
    assert not errors
    marks = [np.argwhere(rgb[..., 1] - rgb[..., 0] > 150).mean(axis=0) for rgb in shots]
    assert marks[0] == pytest.approx(marks[1], abs=2)
    for rgb, colour in zip(shots, (OLD_COLOUR, NEW_COLOUR), strict=True):
        assert np.median(rgb, axis=(0, 1)) == pytest.approx(colour, abs=4)
