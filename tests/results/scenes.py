"""Small results whose every number is known."""

from contextlib import contextmanager

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from pyproj import CRS

import geocrack
from geocrack.core.fields import FORMAT_VERSION, LAYERS
from geocrack.core.pixels import CELL_PX, ImageWindow
from geocrack.geo import Frame
from geocrack.results.imagery.write import ImagerySource, tile_imagery
from geocrack.results.write import write_result

HOSTILE = "{{7*7}} {% x `a` ${b} </script><img src=x onerror=alert(1)> <!--gap--> 裂缝"
SHAPE = (600, 800)
LOCAL_MM = CRS.from_wkt('LOCAL_CS["wall",UNIT["millimetre",0.001]]')

# Pixels are 2 mm on the ground in each scaled frame.
FRAMES = {
    "utm": {"crs": CRS.from_epsg(32633), "transform": Affine(0.002, 0, 5e5, 0, -0.002, 6.65e6)},
    "rotated": {
        "crs": CRS.from_epsg(32633),
        "transform": Affine(0.0016, 0.0012, 5e5, 0.0012, -0.0016, 6.65e6),
    },
    "degrees": {"crs": CRS.from_epsg(4326), "transform": Affine(3.584e-8, 0, 15, 0, -1.795e-8, 60)},
    "local": {
        "crs": LOCAL_MM,
        "transform": Affine(2, 0, 1000, 0, -2, 9000),
        "step_m": ((0.002, 0), (0, -0.002)),
    },
    "unscaled": {},
    "turned": {"upright": ((0, -1), (-1, 0))},  # EXIF orientation 6
}

# Line in pixels, width in pixels, and other fields. The first is a 3-4-5 triangle.
CRACKS = [
    ([(100, 100), (500, 400)], 4.0, {}),
    ([(100, 500), (200, 500)], 0.4, {"width_resolved": False}),
    ([(700, 100), (700, 300)], 12.0, {}),
    ([(300, 60), (600, 60)], 20.0, {"sealed": True}),
    ([(400, 540), (700, 540)], 2.0, {"review": "rejected"}),
]


def areas(frame):
    """Alligator cracking with a hole in it, a pothole, and a rejected patch."""
    ring = shapely.box(40, 330, 240, 470) - shapely.box(120, 380, 160, 420)
    shapes = [ring, shapely.box(560, 380, 660, 480), shapely.box(0, 0, 50, 50)]
    fields = {
        "type": ["alligator", "pothole", "patch"],
        "area_m2": shapely.area(shapes) * ((frame.pixel_mm or np.nan) / 1000) ** 2,
        "review": ["unreviewed", "accepted", "rejected"],
        "note": [None, HOSTILE, None],
    }
    return GeoDataFrame(fields, geometry=shapely.transform(shapes, frame.to_map), crs=frame.crs)


def frame_of(kind, shape=SHAPE):
    return Frame(shape=shape, **FRAMES[kind])


def layers(frame, cracks=CRACKS, name="road.tif"):
    """The arguments of `write_result`, but for the imagery."""
    pixel_mm = frame.pixel_mm or np.nan
    rows, stations = [], []
    for number, (points, width_px, extra) in enumerate(cracks, 1):
        line = shapely.LineString(points)
        rows.append(
            {
                "crack_id": number,
                "network_id": number,
                "source": name,
                "length_m": line.length * pixel_mm / 1000,
                "width_mean_mm": width_px * pixel_mm,
                "width_max_mm": 1.5 * width_px * pixel_mm,
                "width_error_mm": 0.3 * pixel_mm,
                "width_resolved": True,
                "length_px": line.length,
                "width_mean_px": width_px,
                "orientation_deg": 37.0,
                "confidence": 0.9,
                "sealed": False,
                "edited": False,
                "review": "unreviewed",
                "geometry": line,
            }
            | extra
        )
        for share, factor in [(0.1, 0.5), (0.5, 1.5), (0.9, 1)]:
            along, width = share * line.length, factor * width_px
            metric = along * pixel_mm / 1000, width * pixel_mm
            stations.append((number, *metric, along, width, *line.interpolate(along).coords[0]))
    ground = shapely.box(0, 0, *frame.shape[::-1])
    area_m2 = ground.area * (pixel_mm / 1000) ** 2
    records = {"cracks": rows, "coverage": [(name, area_m2, pixel_mm, pixel_mm, ground)]}
    columns = ["crack_id", "along_m", "width_mm", "along_px", "width_px", "x", "y"]
    stations = pd.DataFrame(stations, columns=columns)
    stations[["x", "y"]] = frame.to_map(stations[["x", "y"]])
    tables = {"stations": stations}
    for layer, values in records.items():
        columns = [*LAYERS[layer].fields, "geometry"]
        table = GeoDataFrame(
            pd.DataFrame(values, columns=columns), geometry="geometry", crs=frame.crs
        )
        tables[layer] = table.set_geometry(table.geometry.transform(frame.to_map))
    scale = dict.fromkeys(["pixel_mm", "smallest_width_mm"], frame.pixel_mm)
    source = {"name": name, "height_px": frame.shape[0], "width_px": frame.shape[1]}
    source["transform"] = list(frame.transform[:6])
    source["metres_per_unit"] = [[0.001, 0], [0, 0.001]] if frame.crs == LOCAL_MM else None
    summary = {"format_version": FORMAT_VERSION, "name": name, "sources": [source], **scale}
    return tables | {"summary": summary | {"notices": [name]}}


def cut(folder, source, rgb, valid=None, cracks=CRACKS, tile_px=512):
    """Write an input's tiles as `segment` does, with a halo around each part."""
    detail = np.zeros([-(-side // CELL_PX) for side in source.box.shape], np.uint8)
    cv2.polylines(detail, [np.int32(points) // CELL_PX for points, *_ in cracks], False, 1)
    for core in source.box.split(tile_px):
        box = core.grown(32).clipped(source.box)
        part = box.within(source.box)
        patch = ImageWindow(box=box, rgb=rgb[part], valid=None if valid is None else valid[part])
        top, left, bottom, right = (edge // CELL_PX for edge in core.snapped(CELL_PX))
        files = tile_imagery(source, core, patch, detail[top:bottom, left:right] > 0)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def write(folder, kind="utm", cracks=CRACKS, name="road.tif", rgb=None, valid=None, **options):
    """Write a result, over `rgb` if given, and return its frame."""
    frame = frame_of(kind, SHAPE if rgb is None else rgb.shape[:2])
    imagery = [] if rgb is None else [ImagerySource(index=0, frame=frame)]
    for source in imagery:
        cut(folder, source, rgb, valid, cracks)
    write_result(folder, **layers(frame, cracks, name), imagery=imagery, **options)
    return frame


def write_comparison(folder, kind="utm", name="road.tif", rgb=None, output="changes"):
    """The first crack is new, the second as it was, the third twice as long, and a sixth gone."""
    half, gone = ([(700, 100), (700, 200)], 12.0, {}), ([(50, 300), (150, 420)], 6.0, {})
    write(folder / "old", kind, [CRACKS[1], half, CRACKS[3], gone], f"old {name}")
    write(folder / "new #1", kind, name=name, rgb=rgb)
    ties = pd.DataFrame([frame_of(kind).to_map([0, 0])[0].tolist() * 2])
    ties.columns = ["old_x", "old_y", "new_x", "new_y"]
    return geocrack.compare(folder / "old", folder / "new #1", folder / output, tie_points=ties)


@contextmanager
def small_disk(limit_bytes):
    """No file can grow past the limit, in GDAL and SQLite as in Python."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
