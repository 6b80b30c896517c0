"""map.html and index.html in Chromium, opened from the disk."""

import io
import json
import shutil

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image, ImageColor
from pyproj import CRS
from results import scenes

from geocrack.geo.frame import Frame, transformer
from geocrack.results.imagery.write import ImagerySource
from geocrack.results.webmap import crack_map as webmap
from geocrack.results.webmap.index import IndexEntry, write_index
from geocrack.results.webmap.plane import WGS84
from geocrack.results.write import write_result

BACKGROUND = (228, 231, 235)
SETTLED = """() => Object.values(leafletMap._layers).every((layer) => !layer.isLoading?.())
    && [...document.querySelectorAll('.leaflet-tile')].every((tile) => tile.style.opacity >= 1)"""


@pytest.fixture
def page(browser):
    """A tab with no network. It notes what it was asked to fetch, and must see no script error."""
    tab = browser.new_page(viewport={"width": 1200, "height": 800}, offline=True)
    tab.set_default_timeout(15_000)
    errors, tab.fetched = [], []
    tab.on("pageerror", lambda error: errors.append(error.stack))
    tab.on("dialog", lambda dialog: errors.append(dialog.message))
    tab.route("http*://**", lambda route: (tab.fetched.append(route.request.url), route.abort()))
    yield tab
    tab.close()
    assert (errors, tab.fetched) == ([], [])


def visit(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("body.ready")


def screen(page):
    page.wait_for_function(SETTLED)
    return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB")).astype(int)


def spot(shot, colour):
    """The middle (x, y) of a colour on the map, which lies right of the 300 px panel."""
    rows, columns = np.nonzero(np.abs(shot[:, 300:] - colour).max(axis=2) < 25)
    assert len(rows), f"{colour} is not shown"
    return np.array([columns.mean() + 300.5, rows.mean() + 0.5])


def marked_picture(shape=scenes.SHAPE):
    """Grey, with a red disc on the first crack's middle and a green one 200 px to its right."""
    rgb = np.full((*shape, 3), 120, np.uint8)
    for centre, colour in [((300, 250), (255, 0, 0)), ((500, 250), (0, 255, 0))]:
        cv2.circle(rgb, centre, 20, colour, -1)
    return rgb


@pytest.mark.parametrize(
    ("kind", "rightwards"),
    [
        ("rotated", (0.8, -0.6)),
        ("degrees", (1, 0)),
        ("local", (1, 0)),
        ("unscaled", (1, 0)),
        ("turned", (0, 1)),
    ],
)
def test_cracks_imagery_and_scale_bar_agree(page, tmp_path, kind, rightwards):
    frame = scenes.write(tmp_path, kind, rgb=marked_picture())
    shutil.rmtree(tmp_path / "imagery")  # the page of a small result can be sent alone
    visit(page, tmp_path / "map.html")

    shot = screen(page)
    red, green = spot(shot, (255, 0, 0)), spot(shot, (0, 255, 0))
    apart = np.linalg.norm(green - red)
    assert (green - red) / apart == pytest.approx(rightwards, abs=0.01)
    # The disc and the line share a centre. Smoothed edges blur where the line seems to end.
    line = spot(shot, ImageColor.getrgb("#9c179e" if frame.scaled else "#ed7953"))
    assert line == pytest.approx(red, abs=3)

    bar = page.locator(".scale-bar")
    number, unit = bar.inner_text().split()
    bar_px = float(number) * ({"mm": 0.5, "m": 500} if frame.scaled else {"px": 1})[unit]
    assert apart / bar.bounding_box()["width"] * bar_px == pytest.approx(200, rel=0.01)

    page.mouse.click(*red)
    values = page.wait_for_selector(".crack").inner_text().split("\n")
    length = ["Length (m)", "1.00"] if frame.scaled else ["Length (px)", "500"]
    assert values[:3] == ["Crack 1", *length]
    assert values[4] == ("8.0" if frame.scaled else "4.0")
    assert page.locator(".profile").get_attribute("d").count("L") == 2  # three stations


def test_filter_text_and_basemap(page, tmp_path):
    scenes.write(tmp_path, name=scenes.HOSTILE)
    visit(page, tmp_path / "map.html")
    assert page.title() == f"Cracks in {scenes.HOSTILE}"
    assert page.inner_text("#name") == page.inner_text("#notices") == scenes.HOSTILE
    middle = spot(screen(page), ImageColor.getrgb("#9c179e"))
    page.mouse.click(*middle)
    assert scenes.HOSTILE in page.inner_text(".crack")

    page.fill("#width-min", "10")
    assert page.inner_text("#showing") == "Showing 1 of 4: 0.40 m"  # not the 40 mm of sealant
    assert page.locator("#legend .count").all_inner_texts() == list("00000100")
    page.fill("#width-min", "")
    page.fill("#length-max", "0,5")
    assert page.inner_text("#showing") == "Showing 2 of 4: 0.60 m"
    page.wait_for_selector(".crack", state="detached")
    with pytest.raises(AssertionError, match="not shown"):
        spot(screen(page), ImageColor.getrgb("#9c179e"))

    assert page.fetched == []
    tile = cv2.imencode(".png", np.full((256, 256, 3), (0, 0, 255), np.uint8))[1].tobytes()
    page.route("https://tile.openstreetmap.org/19/**", lambda route: route.fulfill(body=tile))
    page.select_option("#basemap", index=1)
    assert tuple(screen(page)[20, 1100]) == (255, 0, 0)


def test_the_keyboard_finds_and_opens_any_crack(page, tmp_path):
    reason = {"width_resolved": False, "width_reason": "too fine"}
    cracks = [*scenes.CRACKS[:1], (scenes.CRACKS[1][0], 0.4, reason), *scenes.CRACKS[2:]]
    scenes.write(tmp_path, cracks=cracks, rgb=marked_picture())
    visit(page, tmp_path / "map.html")
    whole = page.evaluate("leafletMap.getBounds().toBBoxString()")
    assert page.inner_text("#widest") == "24.0 mm"

    page.focus("#search")
    for number in (3, 1, 2):  # widest first
        page.keyboard.press("ArrowDown")
        page.wait_for_selector(f".crack h2:text-is('Crack {number}')")
    assert page.inner_text(".crack .notice").startswith("Unresolved: too fine.")
    page.fill("#search", "#4")
    page.keyboard.press("Enter")
    page.wait_for_selector(".crack h2:text-is('Crack 4')")

    page.uncheck("#show-cracks")  # which leaves nothing over the selected crack
    assert np.ptp(screen(page)[380:420, 500:700]) < 10
    page.click("#whole-view")
    assert page.evaluate("leafletMap.getBounds().toBBoxString()") == whole


def test_areas_and_poor_coverage_show_by_default(page, tmp_path):
    frame = scenes.frame_of("utm")
    source = ImagerySource(index=0, frame=frame)
    scenes.cut(tmp_path, source, marked_picture())
    layers = scenes.layers(frame, [])
    strips = shapely.transform(shapely.box([0, 680], 0, [680, 740], 600), frame.to_map)
    coverage = layers["coverage"].iloc[[0, 0]].set_geometry(strips, crs=frame.crs)
    layers["coverage"] = coverage.assign(smallest_width_mm=[2, 9])
    write_result(tmp_path, **layers, areas=scenes.areas(frame), imagery=[source])
    visit(page, tmp_path / "map.html")
    shot = screen(page)
    red, green = spot(shot, (255, 0, 0)), spot(shot, (0, 255, 0))

    def at(x, y):
        return (red + (np.array([x, y]) - (300, 250)) * (green - red)[0] / 200).astype(int)

    def is_marked(x, y):
        column, row = at(x, y)
        return np.abs(shot[row, column : column + 8] - 120).max() > 12

    marked = {"alligator": (80, 400), "pothole": (600, 430), "poor": (700, 50), "unseen": (770, 50)}
    plain = {"hole": (135, 400), "rejected": (40, 40), "well seen": (400, 100)}
    assert [name for name, xy in (marked | plain).items() if is_marked(*xy)] == list(marked)
    page.mouse.click(*at(700, 550).tolist())
    assert "under 9.0 mm wide would be missed" in page.inner_text(".crack")
    page.mouse.click(*at(600, 430).tolist())
    assert scenes.HOSTILE in page.inner_text(".crack")


def test_on_a_phone_nothing_covers_the_crack_and_paper_has_the_whole_map(page, tmp_path):
    scenes.write(tmp_path, rgb=marked_picture())
    visit(page, tmp_path / "map.html")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    printed = page.locator("#leafletMap").bounding_box()
    assert printed["x"] + printed["width"] <= 700 and printed["height"] > 500
    page.emulate_media(media="screen")

    page.set_viewport_size({"width": 390, "height": 800})
    page.click("#widest")
    card, view = (page.wait_for_selector(name).bounding_box() for name in (".card", "#leafletMap"))
    assert card["y"] >= view["y"] + view["height"] - 1


def test_large_picture_is_sharp_at_cracks_and_survives_losing_its_tiles(
    page, tmp_path, monkeypatch
):
    monkeypatch.setattr(webmap, "EMBEDDED_BYTES", 50_000)  # only the coarsest level fits
    rgb, valid = marked_picture((3000, 4000)), np.ones((3000, 4000), bool)
    rgb[240:260, 290:310] = 0
    rgb[240:260, 290:310:2] = 255  # stripes that any reduction turns grey
    valid[:, :280] = False
    frame = scenes.write(tmp_path, rgb=rgb, valid=valid)
    lon, lat = transformer(frame.crs, WGS84).transform(*frame.to_map([300, 250])[0])

    def close_up():
        visit(page, tmp_path / "map.html")
        page.uncheck("#show-cracks")
        page.uncheck("#show-poor-coverage")
        page.evaluate(f"void leafletMap.setView([{lat}, {lon}], 28, {{animate: false}})")
        return screen(page)[400]  # 6.9 screen pixels for each, around column 750

    row = close_up()
    assert np.ptp(row[720:780]) > 200
    assert tuple(row[600]) == BACKGROUND
    assert row[950] == pytest.approx([120] * 3, abs=5)
    assert page.is_hidden("#tiles-missing")

    shutil.rmtree(tmp_path / "imagery")
    assert close_up()[1100] == pytest.approx([120] * 3, abs=10)
    assert page.is_visible("#tiles-missing")


def test_imagery_meets_its_cracks_at_the_end_of_a_long_road(page, tmp_path):
    """10 km at 2 mm, far from the zone's meridian, with only its first block filled."""
    transform = Affine(0.002, 0, 3e5, 0, -0.002, 6.65e6)
    frame = Frame(shape=(5_000_000, 5_000_000), crs=CRS.from_epsg(32633), transform=transform)
    start = ImagerySource(index=0, frame=scenes.frame_of("utm"))
    road = ImagerySource(index=0, frame=frame)
    scenes.cut(tmp_path, start, marked_picture())
    write_result(tmp_path, **scenes.layers(frame), imagery=[road])
    lon, lat = transformer(frame.crs, WGS84).transform(*frame.to_map([300, 250])[0])
    visit(page, tmp_path / "map.html")
    page.evaluate(f"void leafletMap.setView([{lat}, {lon}], 25, {{animate: false}})")
    shot = screen(page)
    assert spot(shot, (255, 0, 0)) == pytest.approx([750, 400], abs=2)
    assert spot(shot, ImageColor.getrgb("#9c179e")) == pytest.approx([750, 400], abs=2)


def test_finer_picture_lies_over_a_coarser_one(page, tmp_path):
    fine = scenes.frame_of("utm")
    transform = Affine(0.01, 0, 5e5 - 0.7, 0, -0.01, 6.65e6 + 0.4)  # around the same centre
    coarse = Frame(shape=(200, 300), crs=fine.crs, transform=transform)
    sources = [ImagerySource(index=0, frame=fine), ImagerySource(index=1, frame=coarse)]
    for source, colour in zip(sources, [(255, 0, 0), (0, 255, 0)], strict=True):
        scenes.cut(tmp_path, source, np.full((*source.box.shape, 3), colour, np.uint8))
    write_result(tmp_path, **scenes.layers(fine, []), imagery=sources)
    visit(page, tmp_path / "map.html")
    page.uncheck("#show-poor-coverage")
    shot = screen(page)
    red, green = ((np.abs(shot - c).max(axis=2) < 25).sum() for c in [(255, 0, 0), (0, 255, 0)])
    assert red / (red + green) == pytest.approx(1.6 * 1.2 / (3 * 2), rel=0.02)


@pytest.mark.parametrize("kind", ["utm", "unscaled"])
def test_no_cracks_and_no_imagery(page, tmp_path, kind):
    scenes.write(tmp_path, kind, cracks=[])
    visit(page, tmp_path / "map.html")
    assert page.inner_text("#showing") == "No cracks were found."
    assert tuple(screen(page)[400, 750]) != BACKGROUND  # the ground surveyed


@pytest.mark.parametrize("kind", ["utm", "local"])
def test_changes_lie_on_the_new_imagery(page, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(webmap, "EMBEDDED_BYTES", 0)  # the tiles stay in the new result's folder
    scenes.write_comparison(tmp_path, kind, scenes.HOSTILE, marked_picture())
    visit(page, tmp_path / "changes" / "map.html")
    assert page.inner_text("#name") == f"old {scenes.HOSTILE} to {scenes.HOSTILE}"
    shot, new = screen(page), ImageColor.getrgb("#d55e00")
    assert spot(shot, new) == pytest.approx(spot(shot, (255, 0, 0)), abs=3)

    page.mouse.click(*spot(shot, ImageColor.getrgb("#f0e442")))
    values = page.wait_for_selector(".crack").inner_text().split("\n")
    assert values[:7] == ["Extended", "Old crack", "2", "New crack", "3", "Length (m)", "0.40"]
    assert float(values[8]) == pytest.approx(0.2, abs=0.025)  # less half its width and 3 px
    page.uncheck("[aria-label=New]")
    page.wait_for_selector(".crack", state="detached")
    with pytest.raises(AssertionError, match="not shown"):
        spot(screen(page), new)


def test_index_links_to_maps_and_shows_failures(page, tmp_path):
    folder = "a #1 100% 路"
    scenes.write(tmp_path / folder, rgb=marked_picture(), in_batch=True)
    summary = json.loads((tmp_path / folder / "summary.json").read_bytes())
    entries = [
        IndexEntry(scenes.HOSTILE, folder, summary, (15.0, 60.0), None),
        IndexEntry("bad.jpg", None, None, None, scenes.HOSTILE),
    ]
    write_index(tmp_path, entries)
    visit(page, tmp_path / "index.html")

    assert page.inner_text("h1") == "2 pictures, of which 1 failed"
    assert page.inner_text(".failed .notes") == f"Failed: {scenes.HOSTILE}"
    area = page.locator("#leafletMap").bounding_box()
    page.mouse.click(area["x"] + area["width"] / 2, area["height"] / 2)
    assert page.inner_text(".leaflet-popup h2") == scenes.HOSTILE
    assert "24.0" in page.inner_text("tr.ok")
    page.wait_for_function("document.querySelector('tr.ok img').naturalWidth > 100")
    page.click("#widest_mm button")
    page.click("tr.ok a")
    page.wait_for_selector("body.ready #to-index")
    assert page.inner_text("#name") == "road.tif"
    spot(screen(page), (255, 0, 0))
    assert (tmp_path / folder / "map.html").stat().st_size < 20_000

    page.click("#to-index")
    page.wait_for_selector("body.ready tr.ok:first-child")  # not the failed one, as at first
