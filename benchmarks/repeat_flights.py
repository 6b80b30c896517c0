"""How much `geocrack compare` calls changed on surfaces that did not change, and what it finds.

python benchmarks/repeat_flights.py [--roads 32] [--data FOLDER] [--as-large] [--keep FOLDER]

Each drawn road is photographed twice, with another sun, exposure, lens, noise and offset, and some
with another pixel size. Every second road's cracks are weathered: dusty, damp or shallow. Beside
the road lie a crack that is new, one extended by 0.55 m, one twice as wide and one gone.

With --data, sheets of real pictures are photographed twice as well. Nothing is planted on them.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np
import pandas as pd
import shapely

import geocrack
from geocrack.core.pixels import LINEAR
from geocrack.results.imagery import write as imagery
from geocrack.training.synthetic import fields
from geocrack.training.synthetic.camera import SimulatedCamera

sys.path[0] = str(Path(__file__).parents[1] / "tests")
from change import sites  # noqa: E402

SIZE = 4.2 + 3.6j
FIRST_SEED = 6000
"""The thresholds were chosen on seeds under 20000."""
REAL = ["open/uav_dam", "open/uav75", "open/masonry", "open/ceramic_facade"]
REAL += ["research/cfd", "research/deepcrack", "research/paveseg", "research/tunnel_lining"]
SIDE_PX = 256
NEAR_M = 0.04
"""A row that lies mostly this near to a planted crack is that crack."""


def compared(folder, name, photograph):
    """The comparison of two visits. `photograph` takes a path and the visit's number."""
    results = [folder / f"{name}_{visit}" for visit in (0, 1)]
    for visit, result in enumerate(results):
        if not result.exists():
            geocrack.segment(photograph(result.with_suffix(".tif"), visit), result)
    return geocrack.compare(*results, folder / str(name), overwrite=True).changes


def lengths(changes):
    return {
        "length_m": changes["length_m"].sum(),
        "changed_m": changes["length_m"][changes["change"].isin(sites.CHANGED)].sum(),
        "uncertain_m": changes["length_m"][changes["change"] == "uncertain"].sum(),
    }


def drawn_trial(folder, seed):
    rng, worn = np.random.default_rng(seed), seed % 2 == 1
    road = [c for c in sites.road(rng, SIZE - 0.8j) if c.points.imag.max() < 3]
    starts = np.array([3.2j, 1 + 3.45j, 2 + 3.2j, 3 + 3.45j])  # apart, or tracing would join them
    row = {
        kind: sites.jagged(rng, start, start + 0.9, 10)
        for kind, start in zip(sites.CHANGED, starts, strict=True)
    }
    planted = [
        [row["extended"].part(0, 0.4), row["widened"], row["gone"]],
        [row["new"], row["extended"], replace(row["widened"], width_mm=20)],
    ]
    shifts = [0, 0.5 * np.exp(1j * seed)]
    pixels_m = [0.004, [0.004, 0.003, 0.004, 0.005][seed // 2 % 4]]

    def photograph(path, visit):
        camera = {"pixel_m": pixels_m[visit], "shift": shifts[visit], "worn": worn}
        return sites.photographed(path, road + planted[visit], SIZE, seed, visit, **camera)

    changes = compared(folder, seed, photograph)
    meant = np.full(len(changes), "", object)
    for kind, crack in row.items():
        line = shapely.LineString(sites.as_xy(crack.points + sites.CORNER + shifts[1]))
        meant[changes.intersection(line.buffer(NEAR_M)).length > changes.length / 2] = kind
    found = changes["change"] == meant
    return {
        "cracks": "weathered" if worn else "clean",
        **lengths(changes[meant == ""]),
        "planted": len(row),
    } | {kind: int(found[meant == kind].any()) for kind in row}


def real_trial(folder, seed, data):
    """Sixteen pictures of one data set, side by side."""
    name, rng = REAL[seed % len(REAL)], np.random.default_rng(seed)
    paths = rng.choice(sorted((data / name / "train" / "images").iterdir()), 16)

    def photograph(path, visit):
        pictures = [cv2.imread(str(each))[:SIDE_PX, :SIDE_PX, ::-1] for each in paths]
        squares = np.reshape([cv2.resize(p, (SIDE_PX, SIDE_PX)) for p in pictures], (4, 4, -1))
        sheet = np.vstack([np.hstack(row.reshape(4, SIDE_PX, SIDE_PX, 3)) for row in squares])
        day, light = np.random.default_rng([seed, visit]), LINEAR[sheet]
        shade = np.exp(0.15 * fields.clouds(day, light.shape[:2], 300)) * day.uniform(0.5, 1.1)
        light = fields.shifted(light * np.float32(shade[..., None]), day.uniform(-2, 2, 2))
        lens = {"blur_px": day.uniform(0.3, 0.7), "noise": day.uniform(0.005, 0.03)}
        rgb = SimulatedCamera(**lens, jpeg_quality=int(day.integers(75, 96))).shoot(day, light)
        corner = sites.CORNER + 0.3 * visit * np.exp(1j * seed)
        return sites.save(path, rgb, sites.grid(4j * SIDE_PX * 0.002, 0.002, corner))

    return {"cracks": "real", **lengths(compared(folder, f"real{seed}", photograph))}


@click.command()
@click.option("--roads", default=32)
@click.option("--data", type=Path, help="The folder that holds open/ and research/.")
@click.option("--keep", type=Path, help="Write the flights here, or use those that are here.")
@click.option("--first-seed", default=FIRST_SEED)
@click.option("--as-large", is_flag=True, help="Keep only the imagery that a large mosaic would.")
def main(roads, data, keep, first_seed, as_large):
    if as_large:
        imagery.SCREEN_PX = 50_000
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        trials = [drawn_trial(folder, first_seed + n) for n in range(roads)]
        trials += [real_trial(folder, first_seed + n, data) for n in range(2 * len(REAL)) if data]
    table = pd.DataFrame(trials)
    for shown in (table, table.groupby("cracks").sum()):
        print(shown.round(2).to_string())


if __name__ == "__main__":
    main()
