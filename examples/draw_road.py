"""Draw road.tif, a synthetic orthomosaic, with its known cracks and its centre line.

Run it from anywhere: python examples/draw_road.py
"""

from dataclasses import replace
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine

from geocrack.training.synthetic import cracks, occluders, paths, surfaces
from geocrack.training.synthetic.camera import SimulatedCamera
from geocrack.training.synthetic.canvas import Canvas
from geocrack.training.synthetic.fields import blur, clouds, noise, shifted, step
from geocrack.training.synthetic.paths import CrackStyle

PIXEL_M = 0.004
SHAPE = (2048, 4096)  # 8.2 m by 16.4 m
ROAD_PX = 1750  # 7 m
CRS = "EPSG:32632"
TRANSFORM = Affine(PIXEL_M, 0, 500_000, 0, -PIXEL_M, 5_300_000)
STYLE = CrackStyle(width_px=2, grain_px=9, jaggedness=0.16, unevenness=0.15)
OFFSET_PX = np.broadcast_to(np.arange(SHAPE[0], dtype="f4")[:, None] - SHAPE[0] / 2, SHAPE)


def road(rng):
    canvas = Canvas(np.full((*SHAPE, 3), (0.175, 0.172, 0.17), np.float32), 0.9, 0.5)
    canvas.scale(surfaces.aggregate(rng, SHAPE, 2.5, 0.3))
    canvas.scale(np.exp(0.04 * clouds(rng, SHAPE, 300) + 0.025 * noise(rng, SHAPE, 400, 0.05)))
    for wheel_px in (-655, -220, 220, 655):
        canvas.filter(np.exp(-(((OFFSET_PX - wheel_px) / 90) ** 2)), 0.85)
    dashes = np.arange(SHAPE[1]) * PIXEL_M % 6 < 3
    paint = step(15 - abs(abs(OFFSET_PX) - 815), 1) + step(15 - abs(OFFSET_PX), 1) * dashes
    canvas.paint(paint * step(clouds(rng, SHAPE, 8, 0.9) + 2.4, 1) * 0.85, 0.68)
    return canvas


def verges(rng, canvas):
    beyond = abs(OFFSET_PX) - ROAD_PX / 2
    gravel = surfaces.aggregate(rng, SHAPE, 7, 0.7)
    soil = cv2.merge([gravel * share for share in (0.24, 0.2, 0.15)])
    canvas.paint(step(beyond + 3 * clouds(rng, SHAPE, 40), 2), soil)
    grass = step(beyond - 45 + 14 * clouds(rng, SHAPE, 50, 0.7), 4)
    canvas.filter(blur(shifted(grass, canvas.downsun * 4), 2), 0.6)
    blades = occluders.foliage(rng, SHAPE, 2, 0.5)
    canvas.paint(grass, blades * (np.float32([0.11, 0.16, 0.045]) / blades.mean(axis=(0, 1))))


def crack(rng, start, end, width_mm, style=STYLE, tips=(0, -1)):
    style = replace(style, width_px=width_mm / 1000 / PIXEL_M)
    points = paths.wander(rng, np.array(start, float), np.array(end, float), style)
    return paths.with_widths(rng, points, style, tips=tips)


def damage(rng):
    """Each kind with its cracks."""
    across = crack(rng, (760, 190), (850, 1860), 14)
    along = crack(rng, (1250, 690), (3900, 600), 9)
    net = paths.block_cracking(rng, np.array([2100, 1660]), np.array([1150, 330]), 0, 62, STYLE)
    smooth = replace(STYLE, grain_px=50, jaggedness=0.09, unevenness=0.07)
    return {
        "transverse": [across, crack(rng, (1500, 1080), (1440, 1420), 6)],
        "longitudinal": [along, crack(rng, (90, 1330), (620, 1290), 7)],
        "branch": [
            crack(rng, across.points[420], (380, 420), 7, tips=(-1,)),
            crack(rng, along.points[1100], (2650, 290), 6, tips=(-1,)),
        ],
        "alligator": net,
        "sealed": [crack(rng, (3420, 1080), (3520, 1820), 60, smooth, tips=())],
    }


def on_map(points):
    return shapely.LineString(np.column_stack(TRANSFORM @ tuple(np.transpose(points))))


def truth(kind, path):
    line = shapely.LineString(path.points).simplify(0.3)
    corner = np.floor(path.points.min(axis=0)) - 30
    columns, rows = (np.ptp(path.points, axis=0) + 60).astype(int)
    area_px = cracks.rasterise((rows, columns), [replace(path, points=path.points - corner)]).sum()
    return {
        "kind": kind,
        "length_m": round(line.length * PIXEL_M, 3),
        "width_mean_mm": round(float(area_px) / line.length * PIXEL_M * 1000, 1),
        "geometry": on_map(line.coords),
    }


def save_lines(rows, path):
    path.unlink(missing_ok=True)
    gpd.GeoDataFrame(rows, crs=CRS).to_file(path, RFC7946="YES", COORDINATE_PRECISION=9)


def main(folder: Path) -> None:
    rng = np.random.default_rng(3)
    canvas, drawn = road(rng), damage(rng)
    opened = [path for kind in drawn if kind != "sealed" for path in drawn[kind]]
    cracks.carve(canvas, cracks.rasterise(SHAPE, opened), floor=0.12)
    cracks.sealant(rng, canvas, cracks.rasterise(SHAPE, drawn["sealed"]))
    verges(rng, canvas)
    rgb = SimulatedCamera(blur_px=0.65).shoot(rng, canvas.light)

    grid = {"height": SHAPE[0], "width": SHAPE[1], "crs": CRS, "transform": TRANSFORM}
    storage = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 85}
    with rasterio.open(folder / "road.tif", "w", count=3, dtype="uint8", **grid, **storage) as file:
        file.write(rgb.transpose(2, 0, 1))
    rows = [truth(kind, path) for kind in drawn for path in drawn[kind]]
    save_lines(rows, folder / "road_truth.geojson")
    centre = on_map([(0, SHAPE[0] / 2), (SHAPE[1], SHAPE[0] / 2)])
    save_lines([{"route": "Example", "geometry": centre}], folder / "road_centre.geojson")


if __name__ == "__main__":
    main(Path(__file__).parent)
