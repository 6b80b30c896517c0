"""Make result.png, the example's map in Chromium: python docs/img/make_result.py"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import geocrack

HERE = Path(__file__).resolve().parent
DRAWN = """() => Object.values(leafletMap._layers).every((layer) => !layer.isLoading?.()) &&
    [...document.querySelectorAll('.leaflet-tile')]
    .every((each) => getComputedStyle(each).opacity >= 1)"""

with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
    result = geocrack.segment(HERE.parents[1] / "examples" / "road.tif", Path(scratch, "road"))
    longest = result.cracks.crack_id[result.cracks.length_m.idxmax()]

    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1340, "height": 640}, offline=True)
    page.goto((result.folder / "map.html").as_uri())
    page.wait_for_selector("body.ready")
    page.fill("#search", str(longest))
    page.press("#search", "Enter")
    page.wait_for_selector(".card")
    page.click("#whole-view")
    page.locator("h1").first.scroll_into_view_if_needed()
    page.wait_for_function(DRAWN)
    page.wait_for_timeout(1000)  # for the zoom to end
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")

picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(HERE / "result.png", optimize=True)
