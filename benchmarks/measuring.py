"""Print the errors of lengths and widths, and what tracing costs.

    python benchmarks/measuring.py [lengths widths gauge real tiles speed million]

With no argument it runs every part. `gauge`, `real` and `tiles` need GEOCRACK_DATA.
"""

import os
import pickle
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from tracing import trials, truth  # noqa: E402

import geocrack  # noqa: E402
from geocrack import tracing  # noqa: E402
from geocrack.core.grid import Box  # noqa: E402
from geocrack.core.pixels import ImageWindow, to_srgb  # noqa: E402
from geocrack.inference import Segmenter  # noqa: E402
from geocrack.results.measure import measure  # noqa: E402

SEED = 2024
BLOCK_PX = 2048


def lengths():
    print("| system | one line | mean length error | worst | mean width error |")
    rng = np.random.default_rng(SEED)
    for system in trials.SYSTEMS:
        outcomes = list(trials.cracks_on_the_ground(rng, system, np.linspace(2, 14, 16)))
        found = trials.table(outcomes)
        error = np.abs(found.length_error)
        print(
            f"| {system} | {(found.rows == 1).sum()} of {len(outcomes)} | {error.mean():.2%} "
            f"| {error.max():.2%} | {np.abs(found.width_error).mean():.2f} px |"
        )


def widths():
    print("| scene | cracks | mean error | inside bound | median bound | resolved | misleading |")
    rng = np.random.default_rng(SEED)
    scenes = [("concrete", "concrete, evenly spaced widths", np.linspace(0.6, 12, 60))]
    scenes += [("concrete", "concrete, 16 to 50 px", np.linspace(16, 50, 12))]
    scenes += [
        (name, name, np.geomspace(0.6, 12, 120 if name == "concrete" else 40))
        for name in trials.CONDITIONS
    ]
    for condition, name, true_widths in scenes:
        found = trials.table(trials.pictured_crack(rng, w, condition) for w in true_widths)
        error = np.abs(found.width_error)
        inside = error <= found.bound
        print(
            f"| {name} | {len(error)} | {error.mean():.2f} px | {inside.mean():.0%} "
            f"| {np.median(found.bound):.2f} px | {found.resolved.mean():.0%} "
            f"| {(found.resolved & ~inside).sum()} |"
        )


def gauge():
    found = trials.table(trials.gauged_cracks(Path(os.environ["GEOCRACK_DATA"])))
    error = np.abs(found.width_error)
    print(
        f"{len(error)} profiles: mean error {error.mean():.2f} px, "
        f"bias {found.width_error.mean():+.2f} px; "
        f"{(error <= found.bound)[found.resolved].mean():.0%} of resolved inside bound; "
        f"{found.resolved[found.true_width >= 2].mean():.0%} resolved from 2 px"
    )


def real():
    detector = Segmenter.load("fast-unet", "cpu")

    def find(rgb):
        box = Box(0, 0, *rgb.shape[:2])
        return detector(ImageWindow(box=box, rgb=rgb), box).crack

    print("| split | line from | pictures | median error | bias | inside bound | median bound |")
    for split, finder in (("train", None), ("test", None), ("test", find)):
        rows = list(trials.shrunk_photographs(_deepcrack() / split, find=finder))
        _, error, bound, _ = np.transpose(rows)
        print(
            f"| {split} | {'fast-unet' if finder else 'the label'} | {len(rows)} "
            f"| {np.median(np.abs(error)):.2f} px | {np.median(error):+.2f} px "
            f"| {(np.abs(error) <= bound).mean():.0%} | {np.median(bound):.2f} px |"
        )


def tiles():
    """A sheet of real photographs, so that ragged and wide cracks cross the borders."""
    photos = [cv2.imread(str(path)) for path in sorted((_deepcrack() / "train/images").iterdir())]
    photos = [photo for photo in photos if photo.shape[:2] == (384, 544)][::8][:20]
    with tempfile.TemporaryDirectory() as folder:
        sheet = Path(folder, "sheet.png")
        cv2.imwrite(str(sheet), np.vstack([np.hstack(photos[row::5]) for row in range(5)]))
        for tile in (4096, 1024, 512, 256):
            cracks = geocrack.segment(sheet, Path(folder, str(tile)), tile=tile).cracks
            print(f"--tile {tile}: {len(cracks)} cracks, {cracks.length_px.sum():.2f} px")


def speed():
    rng = np.random.default_rng(SEED)
    few = [truth.curve(rng, 1500, centre=rng.uniform(700, 1300, 2)) for _ in range(4)]
    nets = [
        shapely.affinity.translate(edge, corner, corner)
        for corner, cell in ((100, 40), (800, 60), (1500, 100))
        for edge in truth.net(rng, 398, cell)
    ]
    print("| scene | crack px a MP | tracing | assembling | measuring | ms a MP | bytes a px |")
    for name, lines in (("a few cracks", few), ("a tenth alligator", nets)):
        crack, rgb = (np.tile(image, (2, 2, 1)[: image.ndim]) for image in _block(rng, lines))
        spent = []
        for _ in range(7):
            marks = [time.process_time()]
            parts = [tracing.trace_tile(*block) for block in truth.blocks(crack, rgb)]
            marks.append(time.process_time())
            traced = tracing.assemble(parts, truth.THRESHOLD)
            marks.append(time.process_time())
            measure(traced, trials.SYSTEMS["UTM"], name)
            spent.append(np.diff([*marks, time.process_time()]) * 1e9 / crack.size)
        stages, length = np.min(spent, axis=0), traced.length_px.sum()
        print(
            f"| {name} | {length * 1e6 / crack.size:,.0f} |",
            *(f"{ms:.1f} |" for ms in (*stages, stages.sum())),
            f"{len(pickle.dumps(parts)) / length:.0f} |",
        )


def million():
    rng = np.random.default_rng(SEED)
    places = np.mgrid[:25, :25].reshape(2, -1).T * 80 + 64
    crack, rgb = _block(rng, [truth.curve(rng, 30, centre=place) for place in places])
    [one] = [tracing.trace_tile(*block) for block in truth.blocks(crack, rgb)]
    parts = [replace(one, vertices=one.vertices.copy()) for _ in range(1600)]
    for number, part in enumerate(parts):
        part.vertices["pixel"] += np.multiply(divmod(number, 40), BLOCK_PX, dtype=np.int32)
    held = sum(part.vertices.nbytes + part.links.nbytes for part in parts)
    tracemalloc.start()
    started = time.process_time()
    traced = tracing.assemble(parts, truth.THRESHOLD)
    seconds, (kept, peak) = time.process_time() - started, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(
        f"{len(traced):,} cracks in {seconds:.0f} s from {held / 1e6:.0f} MB of fragments; "
        f"arrays peak at {peak / 1e6:.0f} MB, of which the result keeps {kept / 1e6:.0f} MB"
    )


def _deepcrack():
    return Path(os.environ["GEOCRACK_DATA"], "data/research/deepcrack")


def _block(rng, lines):
    """Evidence and picture of jagged cracks 3 to 5 px wide, drawn quickly."""
    crack = np.zeros((BLOCK_PX, BLOCK_PX), np.uint8)
    for line in lines:
        xy = shapely.get_coordinates(line.simplify(0.5).segmentize(6))
        xy[1:-1] += rng.normal(0, 0.7, xy[1:-1].shape)
        points = [np.rint(xy * 16).astype(np.int32)]
        cv2.polylines(crack, points, False, 255, int(rng.integers(2, 5)), cv2.LINE_AA, 4)
    crack = cv2.GaussianBlur(crack, (0, 0), 0.7)
    light = 0.22 * np.exp(0.2 * truth.grain(rng, crack.shape, 1)) * (1 - crack / np.float32(290))
    return crack, np.dstack([to_srgb(light)] * 3)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    PARTS = {part.__name__: part for part in (lengths, widths, gauge, real, tiles, speed, million)}
    for chosen in sys.argv[1:] or PARTS:
        print(f"\n## {chosen}")
        PARTS[chosen]()
