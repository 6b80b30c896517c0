"""Time `geocrack compare` on two surveys of a long, winding road, and check what it finds.

python benchmarks/compare.py [--km 10] [--bare] [--keep FOLDER]

There are 10,000 cracks a kilometre. The second survey drifts by up to 0.5 m, and one crack in a
hundred is new, one extended, one widened and one gone. Each kilometre is a picture of its own,
with the imagery that `segment` would write. All kilometres are alike, so that their
tiles can be links to the same files, which the disk then reads only once.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import cv2
import numpy as np
import pandas as pd
import pyogrio
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.fields import FORMAT_VERSION
from geocrack.core.pixels import CELL_PX, ImageWindow
from geocrack.geo import Frame
from geocrack.geo.polylines import as_xy, moved
from geocrack.results.imagery.write import ImagerySource, tile_imagery
from geocrack.results.kinds import IMAGERY_FOLDER
from geocrack.results.write import write_result

PIXEL_M = 0.004
STEP_M = 8 * PIXEL_M
UTM, CORNER = CRS("EPSG:32632"), 450_000 + 5_300_000j
COURSE = 800 + 600j
"""From each kilometre to the next."""
COUNT = 10_000
PLANTED = {"new": 10, "extended": 30, "widened": 50, "gone": 70}
SIDE_PX, BLOCK_PX = 256_000, 2048
TO_MAP = Affine(PIXEL_M, 0, CORNER.real - 100, 0, -PIXEL_M, CORNER.imag + 900)


def on_road(places):
    """From chainage + i * offset to the map."""
    return CORNER + (places + 30j * np.sin(2 * np.pi * places.real / 1000)) * COURSE / 1000


def drifted(places):
    turn = 2 * np.pi * places.real / 1000
    return places + 0.5 * np.sin(turn) * np.exp(1j * turn)


def kilometre(is_new):
    """Cracks 0.25 to 1 m long, with a vertex each 8 px and a station each 16, and the ground.

    As in real results, four widths in five are loose enough for their walls to be fitted.
    """
    rng, noise = np.random.default_rng(0), np.random.default_rng([0, is_new])
    ids = np.arange(COUNT)
    kind = {name: ids % 100 == rank for name, rank in PLANTED.items()}
    steps, width_mm = 2 * rng.integers(4, 16, COUNT), rng.uniform(10, 20, COUNT)
    turns = rng.uniform(0, 2 * np.pi, (COUNT, 1)) + rng.normal(0, 0.35, (COUNT, 43))
    places = 2 + ids[:, None] * 996 / COUNT + 1j * rng.uniform(-3, 3, (COUNT, 1))
    places = places + STEP_M * np.cumsum(np.exp(1j * turns), axis=1)
    looseness = rng.uniform(0.2, 0.45, COUNT)
    if is_new:
        places = drifted(places)
        steps, width_mm = steps + 12 * kind["extended"], width_mm + 10 * kind["widened"]
    xy = on_road(places + noise.normal(0, PIXEL_M / 4, (*places.shape, 2)) @ [1, 1j])

    line, vertex = np.nonzero(np.arange(43) <= steps[:, None])
    lines = shapely.linestrings(as_xy(xy[line, vertex]), indices=line)
    cracks = GeoDataFrame({"crack_id": ids + 1}, geometry=lines, crs=UTM).assign(
        **dict.fromkeys(("network_id", "length_px", "width_mean_px", "orientation_deg"), 1),
        **dict.fromkeys(("width_mean_mm", "width_max_mm"), width_mm),
        length_m=shapely.length(lines),
        width_error_mm=looseness * width_mm,
        width_resolved=looseness < 0.3,
        confidence=0.95,
        sealed=False,
        review="unreviewed",
    )[~kind["gone" if is_new else "new"]]
    line, vertex = line[vertex % 2 == 1], vertex[vertex % 2 == 1]
    stations = pd.DataFrame(as_xy(xy[line, vertex]), columns=["x", "y"]).assign(
        **dict.fromkeys(("along_px", "width_px"), 1),
        crack_id=line + 1,
        along_m=vertex * STEP_M,
        width_mm=width_mm[line],
    )
    chainage = np.arange(1001)
    ground = shapely.Polygon(as_xy(on_road(np.r_[chainage - 5j, chainage[::-1] + 5j])))
    return cracks, stations[stations["crack_id"].isin(cracks["crack_id"])], ground


def write_tiles(folder, view, cracks, ground, rng):
    grain = cv2.GaussianBlur(rng.normal(0, 30, (BLOCK_PX, BLOCK_PX)), (0, 0), 0.9)
    surface = np.clip(rng.uniform(110, 150) + grain, 0, 255).astype(np.uint8)
    in_pixels = shapely.transform(
        [ground, *cracks.geometry], lambda xy: np.column_stack(~TO_MAP @ xy.T)
    )
    tree, thickness = shapely.STRtree(in_pixels[1:]), cracks["width_mean_mm"].to_numpy() // 4
    for box in view.box.split(BLOCK_PX):
        square = shapely.box(box.left, box.top, box.right, box.bottom)
        if not square.intersects(in_pixels[0]):
            continue

        def points(shape, box=box):
            return [np.int32(16 * (shapely.get_coordinates(shape) - (box.left, box.top) - 0.5))]

        gap, valid = np.zeros((2, *box.shape), np.uint8)
        cv2.fillPoly(valid, points(in_pixels[0]), 1, shift=4)
        for row in tree.query(square):
            line = points(tree.geometries[row])
            cv2.polylines(gap, line, False, 160, int(thickness[row]), cv2.LINE_AA, 4)
        grey = cv2.multiply(surface, 255 - gap, scale=1 / 255)
        patch = ImageWindow(box=box, rgb=cv2.merge([grey] * 3), valid=valid > 0)
        detail = gap[:: CELL_PX // 4, :: CELL_PX // 4].reshape(-1, 4, BLOCK_PX // CELL_PX, 4)
        for name, content in tile_imagery(view, box, patch, detail.any(axis=(1, 3))).items():
            (folder / name).write_bytes(content)


def write_survey(folder, km, is_new, is_bare):
    cracks, stations, ground = kilometre(is_new)
    sizes = {"pixel_mm": 1000 * PIXEL_M, "smallest_width_mm": 1000 * PIXEL_M}
    layers, views, sources = [], [], []
    for index in range(km):
        name, shift = f"km{index}.tif", index * COURSE
        *lines, area = moved([*cracks.geometry, ground], lambda z, shift=shift: z + shift)
        tables = [
            table.assign(crack_id=table["crack_id"] + index * COUNT) for table in (cracks, stations)
        ]
        tables[1][["x", "y"]] += as_xy(np.array(shift))
        seen = GeoDataFrame(
            [sizes | {"source": name, "area_m2": area.area}], geometry=[area], crs=UTM
        )
        layers.append((tables[0].set_geometry(lines, crs=UTM).assign(source=name), tables[1], seen))
        transform = Affine.translation(shift.real, shift.imag) @ TO_MAP
        frame = Frame(shape=(SIDE_PX, SIDE_PX), transform=transform, crs=UTM)
        views.append(ImagerySource(index=index, frame=frame))
        sources.append(
            sizes
            | {
                "name": name,
                "width_px": SIDE_PX,
                "height_px": SIDE_PX,
                "crs": UTM.to_string(),
                "transform": transform[:6],
            }
        )
    if not is_bare:
        (first := folder / IMAGERY_FOLDER / "0").mkdir(parents=True)
        write_tiles(folder, views[0], cracks, ground, np.random.default_rng([1, is_new]))
        for index in range(1, km):
            shutil.copytree(first, first.with_name(str(index)), copy_function=os.link)
    cracks, stations, coverage = (
        pd.concat(t, ignore_index=True) for t in zip(*layers, strict=True)
    )
    summary = {"format_version": FORMAT_VERSION, "name": folder.name, "sources": sources, **sizes}
    write_result(
        folder,
        cracks=cracks,
        stations=stations,
        coverage=coverage,
        summary=summary | {"totals": {}, "notices": []},
        imagery=[] if is_bare else views,
    )


@click.command()
@click.option("--km", default=10)
@click.option("--bare", "is_bare", is_flag=True, help="With no imagery, as when traced from masks.")
@click.option("--keep", type=Path, help="Write the surveys here, or use those that are here.")
def main(km, is_bare, keep):
    with tempfile.TemporaryDirectory() as scratch:
        old, new, output = (Path(keep or scratch, name) for name in ("old", "new", "changes"))
        with ProcessPoolExecutor(1) as pool:  # or the comparison would inherit its peak memory
            for folder in (old, new):
                if not folder.exists():
                    pool.submit(write_survey, folder, km, folder == new, is_bare).result()
        command = [sys.executable, "-m", "geocrack", "compare", old, new, "-o", output]
        started = time.monotonic()
        _, status, used = os.wait4(subprocess.Popen([*command, "--overwrite"]).pid, 0)
        wall_s = time.monotonic() - started
        if status:
            raise SystemExit("The comparison failed.")
        rows = pyogrio.read_dataframe(output / "changes.gpkg", "changes", read_geometry=False)
    print(f"{km} km: {used.ru_utime + used.ru_stime:.0f} s of CPU, {wall_s:.0f} s in all,")
    print(f"{used.ru_maxrss / 1e6:.2f} GB at most")
    ranks = (rows["new_crack_id"].fillna(rows["old_crack_id"]) - 1) % 100
    for kind, rank in PLANTED.items():
        called = rows["change"] == kind
        found, false = (called & (ranks == rank)).sum(), (called & (ranks != rank)).sum()
        print(f"{kind}: {found:,} of {km * COUNT // 100:,} found, and {false:,} false")


if __name__ == "__main__":
    main()
