"""The review's page in Chromium, worked by keyboard and mouse."""

import io
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image
from results.scenes import HOSTILE
from reviewing import slab
from reviewing.driver import on_screen, press, served, visit
from reviewing.slab import along, change_elsewhere, layer, on_page

from geocrack.reviewing.order import Stakes

TO_REVIEW = (255, 212, 0)


@pytest.fixture
def page(browser, folder):
    """A tab on the review of the slab. It may ask no other server, and must see no script error."""
    with ExitStack() as stack:
        stakes = Stakes(severities={"astm-d6433": ["low", "medium", "high"]})
        url, session = stack.enter_context(served(folder, stakes))
        tab = stack.enter_context(browser.new_page(viewport={"width": 1500, "height": 800}))
        tab.set_default_timeout(20_000)
        faults = []
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("dialog", lambda dialog: faults.append(dialog.message))
        tab.route(lambda asked: not asked.startswith(url), lambda route: faults.append(route))
        tab.place = lambda pixel: on_screen(tab, *on_page(session, [pixel]))
        visit(tab, url)
        yield tab
    assert faults == []


def click(page, *pixels):
    for pixel in pixels:
        page.mouse.click(*page.place(pixel))
    press(page)


def reviews(folder):
    return layer(folder)["review"].tolist()


def test_the_keyboard_leads_through_every_crack_and_undoes(page, folder):
    press(page, "n", "a", "r", "a")
    cracks = layer(folder).sort_values("length_m", ascending=False)
    assert cracks["review"].tolist() == ["accepted", "rejected", "accepted"]
    assert "Nothing is left" in page.inner_text("#message")
    assert "100%" in page.inner_text("#facts")

    press(page, "z", "z")
    assert page.inner_text(".card h2") == f"Crack {cracks['crack_id'].iloc[1]}"
    share = cracks["length_m"].iloc[0] / cracks["length_m"].sum()
    assert f"{int(100 * share)}%" in page.inner_text("#facts")

    press(page, "Escape", "Home", "Shift+R")
    assert sorted(reviews(folder)) == ["accepted", "rejected", "rejected"]


def test_a_lasso_takes_what_it_encloses_and_space_shows_the_bare_imagery(page, folder):
    def coloured():
        shot = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))[:, 300:]
        return (np.abs(shot.astype(int) - TO_REVIEW).max(axis=2) < 40).sum()

    press(page, "l")
    page.mouse.move(*page.place((760, 5)))
    page.mouse.down()
    for corner in [(760, 256), (5, 256), (5, 5)]:
        page.mouse.move(*page.place(corner))
    page.mouse.up()
    page.wait_for_selector(".card h2")
    press(page, "r")
    cracks = layer(folder)
    is_above = cracks.centroid.y > cracks.centroid.y.min()
    assert cracks["review"].eq("rejected").equals(is_above)

    page.keyboard.down("Space")
    assert coloured() == 0
    page.keyboard.up("Space")
    assert coloured() > 100


def test_drawing_cutting_and_describing(page, folder):
    press(page, "d")
    click(page, np.add(along(slab.MISSED, 0), (0, 2)), np.add(along(slab.MISSED, 1), (0, 2)))
    assert layer(folder)["width_mean_px"][4] == pytest.approx(slab.WIDTHS_PX[slab.MISSED], abs=0.5)
    for key, typed in [("g", "0,5 +- 0,1 mm"), ("c", HOSTILE), ("v", "h"), ("t", "ed")]:
        press(page, key)
        page.keyboard.type(typed)
        press(page, "Enter")
    fields = ["width_mean_mm", "width_error_mm", "note", "severity", "type"]
    assert layer(folder).loc[4, fields].tolist() == [0.5, 0.1, HOSTILE, "high", "edge"]

    press(page, "Escape", "x")
    click(page, along(0, 0.2))
    assert reviews(folder)[4:] == ["rejected"]
    assert "Measured again" in page.inner_text(".card")

    press(page, "Escape", "e")
    click(page, (210, 10), (310, 10), (310, 60), (210, 60))
    press(page, "Enter")
    page.keyboard.type("pa")
    press(page, "Enter")
    [area] = layer(folder, "areas").itertuples()
    assert (area.type, area.area_m2) == ("patch", pytest.approx(0.02, rel=0.04))

    page.reload()
    page.wait_for_selector("body.ordered")
    click(page, along(slab.MISSED, 0.3))
    assert page.input_value("#field-note") == HOSTILE


def test_a_change_made_elsewhere_shows_without_a_key(page, folder):
    change_elsewhere(folder, "UPDATE cracks SET review = 'accepted'")
    page.wait_for_selector("#message:has-text('made elsewhere')")
    assert "100%" in page.inner_text("#facts")


def test_sweeping_and_a_spot_check_cover_the_ground_and_are_remembered(page, folder):
    press(page, *"w" * 6)
    assert "All the surveyed ground" in page.inner_text("#message")
    assert layer(folder, "viewed").union_all().covers(layer(folder, "coverage").centroid.iloc[0])

    press(page, *"q" * 10)
    assert layer(folder, "spot_checks")["checked"].sum() >= 4
    assert "Missed" in page.inner_text("#spot-figures")
