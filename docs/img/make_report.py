"""Make report.png, page one of the example's report: python docs/img/make_report.py"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import geocrack

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"

with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
    result = geocrack.segment(EXAMPLES / "road.tif", Path(scratch, "road"))
    road = {"road": EXAMPLES / "road_centre.geojson", "width": "7m", "interval": "4m"}
    geocrack.survey(result, standard="astm-d6433", **road)

    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 740, "height": 1200}, device_scale_factor=1.4)
    page.emulate_media(media="print")
    page.goto((result.folder / "report.html").as_uri())
    page.add_style_tag(content="html { padding-top: 28px; }")
    table = page.locator("table").first.bounding_box()
    page_one = {"x": 0, "y": 0, "width": 740, "height": table["y"] + table["height"] + 14}
    picture = Image.open(io.BytesIO(page.screenshot(clip=page_one))).convert("RGB")

picture.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=3).save(HERE / "report.png", optimize=True)
