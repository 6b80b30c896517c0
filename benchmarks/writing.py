"""Print the CPU time of writing and viewing results: python benchmarks/writing.py"""

import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import shapely
from playwright.sync_api import sync_playwright

from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow
from geocrack.results.atomic import atomic_folder
from geocrack.results.imagery.write import ImagerySource, tile_imagery
from geocrack.results.kinds import OutputKind
from geocrack.results.write import write_result

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from results import scenes

FRAME = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
DRAWN = "() => Object.values(leafletMap._layers).every((layer) => !layer.isLoading?.())"

random = np.random.default_rng(0)


@contextmanager
def timed(label, count=1):
    """Print the CPU time of the block, divided by `count`."""
    start = time.process_time()
    yield
    print(f"{label}: {1000 * (time.process_time() - start) / count:,.1f} ms")


def imagery(rgb):
    """Time the cutting of a large mosaic's tiles."""
    core = Box(0, 0, *rgb.shape[:2])
    source = ImagerySource(index=0, frame=scenes.frame_of("utm", (10**5, 10**5)))
    for label, columns in [
        ("no cracks", 0),
        ("a crack through every block", 1),
        ("all cracks", 128),
    ]:
        detail = np.zeros((128, 128), bool)
        detail[:, :columns] = True
        with timed(f"imagery, a megapixel, {label}", 5 * core.area_px / 1e6):
            for _ in range(5):
                tile_imagery(source, core, ImageWindow(box=core, rgb=rgb), np.roll(detail, 48))


def photos(output, rgb, count=20):
    """Time a batch of small photos."""
    frame = scenes.frame_of("unscaled")
    source = ImagerySource(index=0, frame=frame)
    layers = scenes.layers(frame)
    with (
        timed("all files of a small photo", count),
        atomic_folder(output, OutputKind.BATCH, overwrite=False) as staging,
    ):
        for number in range(count):
            scenes.cut(
                staging / str(number), source, rgb[source.box.within(source.box)], tile_px=2048
            )
            write_result(staging / str(number), **layers, imagery=[source])


def many_cracks(output, count=100_000):
    """Time a result with many cracks of five stations each, and no imagery."""
    frame = scenes.frame_of("utm", (50_000, 50_000))
    xy = random.uniform(0, 50_000, (count, 1, 2)) + random.normal(4, 4, (count, 20, 2)).cumsum(1)
    xy = frame.to_map(xy).reshape(xy.shape)
    layers = scenes.layers(frame)
    ids = 1 + np.arange(count)
    cracks = layers["cracks"].sample(count, replace=True, random_state=0, ignore_index=True)
    layers["cracks"] = cracks.assign(crack_id=ids).set_geometry(
        shapely.linestrings(xy), crs=frame.crs
    )
    x, y = xy[:, ::4].reshape(-1, 2).T
    stations = layers["stations"].sample(len(x), replace=True, random_state=0, ignore_index=True)
    layers["stations"] = stations.assign(crack_id=ids.repeat(5), x=x, y=y)
    with (
        timed(f"all files of {count:,} cracks"),
        atomic_folder(output, OutputKind.RESULT, overwrite=False) as staging,
    ):
        write_result(staging, **layers)


def browsing(path):
    """Time a map in Chromium with no GPU: all its processes, and the page's own thread."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
        whole, tab = browser.new_browser_cdp_session(), page.context.new_cdp_session(page)
        tab.send("Performance.enable", {"timeDomain": "threadTicks"})

        def spent():
            processes = whole.send("SystemInfo.getProcessInfo")["processInfo"]
            metrics = {m["name"]: m["value"] for m in tab.send("Performance.getMetrics")["metrics"]}
            return np.array([sum(each["cpuTime"] for each in processes), metrics["TaskDuration"]])

        @contextmanager
        def browser_timed(label, count=1):
            start = spent()
            yield
            page.wait_for_function(DRAWN, polling=200)
            page.evaluate(FRAME)
            all_ms, page_ms = 1000 * (spent() - start) / count
            print(f"{label}: {all_ms:,.0f} ms, of which the page {page_ms:,.0f} ms")

        with browser_timed("opening the map"):
            page.goto(path.as_uri(), timeout=0)
            page.wait_for_selector("body.ready", timeout=0)
        for _ in range(3):
            with browser_timed("zooming in"):
                page.evaluate("void leafletMap.zoomIn(1, {animate: false})")
            with browser_timed("a 30 px step of a pan", 20):
                for _ in range(20):
                    page.evaluate(f"leafletMap.panBy([30, 0], {{animate: false}}), {FRAME}")


if __name__ == "__main__":
    texture = random.normal(110, 12, (2048, 2048, 1)).astype(np.uint8).repeat(3, axis=2)
    with tempfile.TemporaryDirectory() as scratch:
        scenes.write(Path(scratch, "warm-up"), "unscaled")
        imagery(texture)
        photos(Path(scratch, "photos"), texture)
        many_cracks(Path(scratch, "many"))
        browsing(Path(scratch, "many", "map.html"))
