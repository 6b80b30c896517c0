"""Results with known cracks, drawn in ground metres and stored in any CRS."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyproj import CRS

import geocrack
from geocrack.core.fields import FORMAT_VERSION

GROUND = CRS("+proj=tmerc +lat_0=40.7 +lon_0=-73.9 +ellps=WGS84")
"""True metres, in which the scenes are drawn."""
UTM = "EPSG:32618"


class Course:
    """A road that leaves the origin on a heading, and turns left on a radius if it has one."""

    def __init__(self, length_m, heading_deg=0, radius_m=None, width_m=7):
        self.length_m, self.radius_m, self.width_m = length_m, radius_m, width_m
        self.turn = np.exp(1j * np.radians(heading_deg))

    def points(self, along_m, offset_m):
        along_m, offset_m = np.broadcast_arrays(along_m, offset_m)
        z = along_m - 1j * offset_m
        if radius := self.radius_m:
            z = 1j * radius - 1j * (radius + offset_m) * np.exp(1j * along_m / radius)
        return np.stack([(z * self.turn).real, (z * self.turn).imag], axis=-1)

    def line(self, *corners):
        """Through pairs of chainage and offset, following the curve."""
        dense = shapely.get_coordinates(shapely.LineString(corners).segmentize(0.5))
        return shapely.LineString(self.points(*dense.T))

    def area(self, start_m, end_m, left_m=-4, right_m=4):
        corners = (start_m, left_m), (end_m, left_m), (end_m, right_m), (start_m, right_m)
        return shapely.Polygon(self.line(*corners, corners[0]).coords)

    def net(self, start_m, left_m, columns, rows, side_m, overshoot_m=0):
        along, across = (
            m + side_m * np.arange(n + 1) for m, n in ((start_m, columns), (left_m, rows))
        )
        ends = np.array([-overshoot_m, overshoot_m])
        return [
            *(self.line(*((s, t) for t in across[[0, -1]] + ends)) for s in along),
            *(self.line(*((s, t) for s in along[[0, -1]] + ends)) for t in across),
        ]

    @property
    def centre(self):
        return table([self.line((0, 0), (self.length_m, 0))])

    def result(self, folder, cracks, seen=None, **options):
        return write(folder, cracks, seen or self.area(-1, self.length_m + 1), **options)

    def survey(self, result, standard="astm-d6433", word=False, **options):
        options = {"road": self.centre, "width": f"{self.width_m}m", "overwrite": True} | options
        return geocrack.survey(result, standard=standard, word=word, **options)


def table(geometries, **fields):
    return gpd.GeoDataFrame(fields, geometry=list(geometries), crs=GROUND)


def crack(line, width_mm=5, **fields):
    row = {"width_mean_mm": width_mm, "width_error_mm": 0.0, "width_resolved": True}
    row["review"] = "unreviewed"
    return row | {"length_m": line.length, "sealed": False, "geometry": line} | fields


def second_case(road):
    """On 230 m²: 4.6 m² of alligator, 30 m of medium cracks and 45 m of low ones. PCI 61.9."""
    return [
        *(crack(line) for line in road.net(14, -1.1, 23, 5, 0.2)),
        *(crack(road.line((s, -2.5), (s, 2.5)), 20) for s in (1, 6, 11, 22, 27, 32)),
        *(crack(road.line((1, t), (23.5, t))) for t in (-2.9, 2.9)),
    ]


def write(folder, cracks, seen, crs=UTM, stations=(), pixel_mm=1.0, areas=(), **summary):
    """A result of `cracks`, from `crack`. With no `crs`, its coordinates are in steps of 2 mm.

    `seen` is the coverage, or a dict from the smallest width that shows to where it does.
    """
    seen = seen if isinstance(seen, dict) else {pixel_mm: seen}
    coverage = {"source": "site", "smallest_width_mm": list(seen), "geometry": list(seen.values())}
    folder.mkdir(exist_ok=True)
    (folder / "cracks.gpkg").unlink(missing_ok=True)
    rows = pd.DataFrame(cracks or None, columns=None if cracks else ["geometry"])
    rows["crack_id"] = rows.get("crack_id", np.arange(len(rows)) + 1)
    points = pd.DataFrame(list(stations), columns=["crack_id", "along_m", "width_mm", "geometry"])
    layers = {
        "cracks": rows,
        "stations": points.astype({"crack_id": int, "along_m": float, "width_mm": float}),
        "coverage": pd.DataFrame(coverage),
    }
    if len(areas):
        layers = {"areas": pd.DataFrame(areas)} | layers
    for name, layer in layers.items():
        layer = gpd.GeoDataFrame(layer, crs=GROUND if crs else None)
        layer.geometry = layer.geometry.to_crs(crs) if crs else layer.scale(500, 500, origin=(0, 0))
        pyogrio.write_dataframe(layer, folder / "cracks.gpkg", layer=name)
    west, south, east, north = layer.total_bounds
    source = {"name": "site", "width_px": 1, "height_px": 1}
    source["transform"] = [east - west, 0, west, 0, south - north, north]
    if crs is None:
        source |= {"transform": [1, 0, 0, 0, -1, 0], "width_px": east, "height_px": -south}
        source["metres_per_unit"] = [[0.002, 0], [0, 0.002]]
    summary |= {"format_version": FORMAT_VERSION, "name": "site", "sources": [source]}
    summary |= {"pixel_mm": pixel_mm, "smallest_width_mm": pixel_mm, "notices": []}
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder


def quantities(survey, by=("type",)):
    found = survey.distresses.groupby(list(by) if len(by) > 1 else by[0])["quantity"].sum()
    return found.to_dict()
