"""The report, as its reader meets it: on page one, in Word, on a phone and with a calculator."""

import json
import re
import shutil
from html import unescape

import docx
import pytest
import shapely
from click.testing import CliRunner
from condition.sites import UTM, Course, crack, second_case, table
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import scene

import geocrack
from geocrack.api.survey import survey_again
from geocrack.cli import main
from geocrack.condition.standard import SHIPPED
from geocrack.results.document.rounding import apportioned

ROAD = Course(230 / 7)
PROJECT = """client = "Müller & <Söhne>"
logo = "art/logo.png"
inspector = "A. Okafor"
inspection_date = 2026-10-14
conclusions = "Patch before winter."
"""


def page_of(folder):
    return (folder / "report.html").read_text("utf-8")


def words(page):
    body = re.sub(r"<(style|svg).*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(unescape(re.sub("<.*?>", " ", body)).split())


def tables(page):
    """Each table with a total, as its columns of text by heading."""
    for grid in re.findall(r'<table class="[^"]*totalled.*?</table>', page, re.DOTALL):
        columns = {}
        for heading, cell in re.findall(r'data-label="(.*?)">(.*?)</td>', grid, re.DOTALL):
            columns.setdefault(heading, []).append(words(cell))
        yield columns


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A road whose last unit is mostly unseen, surveyed with a project file beside its result."""
    job = tmp_path_factory.mktemp("job")
    (job / "art").mkdir()
    Image.new("RGB", (300, 100), "navy").save(job / "art/logo.png")
    (job / "project.toml").write_text(PROJECT, "utf-8")
    (job / "prices.csv").write_text("work,unit,price\nseal,m,$2.40\npatch,m2,$55")
    pothole = {"type": "pothole", "severity": "low", "geometry": ROAD.area(3, 3.4, 0, 0.4)}
    folder = ROAD.result(job / "result", second_case(ROAD), ROAD.area(-1, 25), areas=[pothole])
    ROAD.survey(
        folder, interval="11m", project=job / "project.toml", prices=job / "prices.csv", word=True
    )
    return folder


def test_page_one_says_whose_it_is_and_how_far_to_trust_it(site):
    first = words(page_of(site).split("<h2>Ratings")[0])
    for text in ("Draft", "Müller & <Söhne>", "A. Okafor", "14 October 2026", "before winter."):
        assert text in first
    # The alligator cracking lies from 14 to 18.6 m, and the road starts at 40.7, -73.9.
    assert re.search(r"Worst stretch [^.]*R1-002 \(chainage 0\+011 to 0\+022, around 40\.7", first)
    assert re.search(r"Not rated [\d.]+ m² in 1 sample unit \(R1-003\)", first)
    assert "checked 0% of the cracks" in first and "Spot check None" in first
    assert 'alt="Logo"' in page_of(site)


def test_the_word_version_says_the_same(site):
    file = docx.Document(site / "report.docx")
    cells = [cell.text for table in file.tables for row in table.rows for cell in row.cells]
    texts = [*cells, *(paragraph.text for paragraph in file.paragraphs)]
    lines = [line.replace("■", "") for text in texts for line in text.split("\n")]
    in_html = words(page_of(site))
    assert [line for line in lines if " ".join(line.split()) not in in_html] == []
    assert {"Müller & <Söhne>", "Patch before winter.", "All cracks"} <= set(texts)
    assert len(file.inline_shapes) == page_of(site).count("<svg") + 1  # and the logo
    assert file.sections[0].header.paragraphs[0].text == "Draft"


def test_every_total_adds_up_and_all_cracks_are_accounted_for(site):
    totals = {}
    for columns in tables(page_of(site)):
        for heading, (*cells, total) in list(columns.items())[1:]:
            if re.fullmatch(r"[\d,.]+%?", total):
                figures = [float(re.sub(r"[^\d.]", "", cell) or 0) for cell in [*cells, total]]
                assert sum(figures[:-1]) == pytest.approx(figures[-1]), heading
                totals[heading] = total
    assert totals["Length (m)"] == totals["Cracks (m)"] and "Cost ($)" in totals
    assert f"{totals['Length (m)']} m of cracks" in words(page_of(site))


@given(st.lists(st.floats(0, 1000), max_size=30))
def test_rounded_figures_add_up_and_stay_near(values):
    *parts, total = (float(text.replace(",", "")) for text in apportioned(values, 1))
    assert sum(parts) == pytest.approx(total) == pytest.approx(sum(values), abs=0.0501)
    assert parts == pytest.approx(values, abs=0.1001)


def test_nothing_is_hidden_on_a_phone(site, browser):
    rightmost = "cells => Math.max(...cells.map(cell => cell.getBoundingClientRect().right))"
    page = browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
    page.goto((site / "report.html").as_uri())
    assert page.eval_on_selector_all("td, dd, svg", rightmost) <= 390
    assert page.locator('td[data-label="Cost ($)"]').first.is_visible()


def test_the_project_file_is_read_again_or_else_remembered(site, tmp_path):
    job = shutil.copytree(site.parent, tmp_path / "moved")
    (job / "project.toml").write_text(PROJECT.replace("winter", "spring"), "utf-8")
    notices = []
    survey_again(job / "result", on_notice=notices.append)
    assert "Patch before spring." in page_of(job / "result") and "project.toml" in notices[0]
    sent = shutil.move(job / "result", tmp_path / "sent")
    survey_again(sent)
    assert "Patch before spring." in page_of(sent) and 'alt="Logo"' in page_of(sent)


def test_the_date_is_the_imagerys_unless_one_is_given(tmp_path):
    path = ROAD.result(tmp_path, []) / "summary.json"
    summary = json.loads(path.read_text())
    summary["sources"][0]["acquired"] = "2025-05-31T10:00:00"
    path.write_text(json.dumps(summary))
    ROAD.survey(tmp_path, project={"client": "Acme"}, word=False)
    assert "Inspection date 31 May 2025" in words(page_of(tmp_path))


def test_a_lone_units_worst_defect_is_its_most_severe(tmp_path):
    spall = {"type": "spall", "severity": "CS2", "geometry": ROAD.area(3, 4, 0, 1)}
    ROAD.result(tmp_path, [crack(ROAD.line((8, 0), (9, 0)), 5)], areas=[spall], pixel_mm=0.1)
    geocrack.survey(tmp_path, standard="aashto-mbei", word=False)
    assert re.search(r"Worst part Crack 1: [a-z ]+, CS3 \(40.7", words(page_of(tmp_path)))


def test_page_one_gives_the_spot_check(tmp_path):
    """The one square covers all the ground. Of 8 m of cracks, the reviewer had to draw 2."""
    found = crack(ROAD.line((1, 0), (7, 0)), review="accepted", crack_id=1, confidence=0.9)
    drawn = crack(ROAD.line((9, 0), (11, 0)), None, review="accepted", crack_id=None)
    ROAD.result(tmp_path, [found, drawn])
    before = dict.fromkeys(("drawn_m", "rejected_m", "unreviewed_m"), 0.0)
    square = table([ROAD.area(-1, 34)], checked=[True], chance=1.0, **before).to_crs(UTM)
    square.to_file(tmp_path / "cracks.gpkg", layer="spot_checks")
    ROAD.survey(tmp_path, word=False)
    assert "The automatic search had missed 25%" in words(page_of(tmp_path))


def test_finding_nothing_is_no_review(tmp_path):
    ROAD.survey(ROAD.result(tmp_path, []), word=False)
    assert "Draft" in page_of(tmp_path)
    ROAD.survey(tmp_path, inspected="all", word=False)
    assert "Draft" not in page_of(tmp_path)


@pytest.mark.parametrize("standard", sorted(SHIPPED))
def test_each_report_is_in_its_readers_words(tmp_path, standard):
    wall = Course(6, width_m=4)
    lines = [*wall.net(1, -1, 4, 4, 0.2), wall.line((3, -1), (5, 1))]
    result = wall.result(tmp_path, [crack(each, 6, width_resolved=False) for each in lines])
    layout = {"radius": "1.3m"} if standard == "fhwa-tunnel" else {}
    found = geocrack.survey(result, standard=standard, word=False, **layout)
    text = words(page_of(tmp_path)).lower()
    assert not re.search(r"--[a-z]|gauge (them|first)|unclassed|\bnan\b|[a-z]_[a-z]", text)
    if found.summary["words"]["subject"] != "Pavement":
        assert not re.search("alligator|wheel|saw cut|carriageway|to seal", text)


def test_photos_give_one_register_and_no_total_unless_they_do_not_overlap(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("north", "south"):
        Image.fromarray(scene.rgb()).save(tmp_path / f"photos/{name}.png")
    batch = geocrack.segment(tmp_path / "photos", tmp_path / "batch", gsd="1mm").folder
    done = CliRunner().invoke(main, ["survey", str(batch), "--standard", "usace"])
    assert "Listed 6 cracks in 2 photos" in done.stdout
    assert json.loads((batch / "survey.json").read_text())["totals"] is None
    assert "All cracks" not in page_of(batch) and page_of(batch).count("<image") == 6

    found = geocrack.survey(batch, standard="usace", no_overlap=True, overwrite=True, word=False)
    south = found.register[found.register["photo"] == "south.png"]
    from_the_top = south.sort_values("y", ascending=False).drop_duplicates("crack_id")
    assert from_the_top["width_mean_mm"].tolist() == pytest.approx(scene.WIDTHS_PX, abs=1)
    true_m = 2 * shapely.length(scene.drawn()[1]).sum() / 1000
    assert found.summary["totals"]["crack_length_m"] == pytest.approx(true_m, rel=0.03)
    (batch / "report.html").unlink()
    geocrack.update(batch)
    assert "All cracks" in page_of(batch)
