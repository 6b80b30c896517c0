"""Time `update` after ten edits beside `segment`, and then the review's page in Chromium.

    python benchmarks/review_speed.py [--copies 3300] [--keep FOLDER]

The image is the example road or, with --copies, its alligator cracking repeated that many times.
Each copy has about 30 cracks.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
import psutil
import pyogrio
import shapely
from playwright.sync_api import sync_playwright
from shapely.ops import substring

from geocrack.results.editing import editing

ROAD = Path(__file__).resolve().parents[1] / "examples" / "road.tif"
LEFT, TOP, WIDTH, HEIGHT = 1536, 1472, 1152, 384
ACROSS = 32
COMMAND = [sys.executable, "-m", "geocrack"]
TIMED_KEY = """async (key) => {
    const start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    while (document.body.getAttribute("aria-busy") === "true") {
        await new Promise((go) => setTimeout(go, 3));
    }
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


def repeated(path, copies):
    """Write a VRT with copies of the example's alligator cracking, in rows."""
    size = f'xSize="{WIDTH}" ySize="{HEIGHT}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{ROAD}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="{LEFT}" yOff="{TOP}" {size}/>'
            f'<DstRect xOff="{n % ACROSS * WIDTH}" yOff="{n // ACROSS * HEIGHT}" {size}/>'
            "</SimpleSource>"
            for n in range(copies)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    rows = -(-copies // ACROSS)
    path.write_text(
        f'<VRTDataset rasterXSize="{ACROSS * WIDTH}" rasterYSize="{rows * HEIGHT}">'
        "<SRS>EPSG:32632</SRS><GeoTransform>5e5, 0.004, 0, 5.3e6, 0, -0.004</GeoTransform>"
        f"{bands}</VRTDataset>"
    )
    return path


def edit(path):
    """Reject three cracks, trim three, and draw four again 2 px off. Return the count of cracks."""
    cracks = pyogrio.read_dataframe(path, "cracks", fid_as_index=True)
    lines = cracks.nlargest(10, "length_m").geometry
    with editing(path, cracks.crs) as layers:
        for fid in lines.index[:3]:
            layers["cracks"].update(fid, {"review": "rejected"})
        for fid, line in lines.iloc[3:6].items():
            layers["cracks"].update(fid, {"geometry": substring(line, 0, 0.6, normalized=True)})
        layers["cracks"].delete(lines.index[6:])
        for line in lines.iloc[6:]:
            beside = shapely.affinity.translate(line.simplify(0.008), 0.006, 0.006)
            layers["cracks"].insert({"geometry": beside})
    return len(cracks)


@contextmanager
def timed(name):
    """Print the time that passes, and the CPU time of all the processes that this one started."""

    def cpu_s():
        own = psutil.Process()
        return sum(own.cpu_times()[2:4]) + sum(
            sum(child.cpu_times()[:4]) for child in own.children(recursive=True)
        )

    start_s, before_s = time.perf_counter(), cpu_s()
    yield
    print(f"{name}: {time.perf_counter() - start_s:.2f} s, {cpu_s() - before_s:.2f} s of CPU")


def time_review(result):
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)
        words = [*COMMAND, "review", result, "--no-browser", "-q"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            try:
                with timed("review, until it prints its address"):
                    url = server.stdout.readline().strip()
                with timed("opening the page, while the order is worked out"):
                    page.goto(url)
                    page.wait_for_selector("body.ready")
                with timed("the rest of ordering"):
                    page.wait_for_selector("body.ordered")
                with timed("opening the page again"):
                    page.reload()
                    page.wait_for_selector("body.ready")
                page.wait_for_selector("body.ordered")
                for name, key in {"next": "n", "accept": "a", "undo": "z", "square": "q"}.items():
                    with timed(f"20 times {name}, in all"):
                        waits_ms = [page.evaluate(TIMED_KEY, key) for _ in range(20)]
                    print(f"  each waited a median of {np.median(waits_ms):.0f} ms")
                page.click("#finish")
                server.wait()
            finally:
                server.terminate()


@click.command()
@click.option("--copies", default=0)
@click.option("--keep", type=Path, help="Segment into here, or use the result that is here.")
def main(copies, keep):
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        image = repeated(folder / "site.vrt", copies) if copies else ROAD
        if not (folder / "found").exists():
            with timed("segment"):
                subprocess.run(
                    [*COMMAND, "segment", image, "-o", folder / "found", "-q"], check=True
                )
        result = shutil.copytree(folder / "found", Path(scratch, "reviewed"))
        count = edit(result / "cracks.gpkg")
        with timed(f"update of {count:,} cracks"):
            subprocess.run([*COMMAND, "update", result, "-q"], check=True)
        time_review(result)


if __name__ == "__main__":
    main()
