"""Sites with known cracks, and flights over them. A crack's points are x + iy, in metres."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from support.slabs import save

import geocrack
from geocrack.change.comparison import compare_epochs
from geocrack.change.epoch import Epoch
from geocrack.change.similarity import Similarity
from geocrack.change.tiles import ComparisonSettings
from geocrack.geo.polylines import as_points, as_xy
from geocrack.training.synthetic import cracks, fields, paths, surfaces
from geocrack.training.synthetic.camera import SimulatedCamera
from geocrack.training.synthetic.canvas import Canvas

CORNER = 500_000 + 5_300_000j
SLAB, SHIFT = 5 + 4j, 0.35 + 0.3j
CHANGED = ["new", "extended", "widened", "gone"]
_UNIT_M, _GROUND_M = 0.004, 0.003
_STYLE = paths.CrackStyle(width_px=1, grain_px=12, jaggedness=0.16, unevenness=0.1)


@dataclass(frozen=True)
class Crack:
    points: np.ndarray
    width_mm: float | np.ndarray = 12

    @property
    def length_m(self):
        return np.abs(np.diff(self.points)).sum()

    def part(self, start, end):
        first, last = (round(share * (len(self.points) - 1)) for share in (start, end))
        return replace(self, points=self.points[first : last + 1])


def straight(start, end, width_mm=12):
    return Crack(np.linspace(start, end, int(abs(end - start) / _UNIT_M) + 2) + 0j, width_mm)


def jagged(rng, start, end, width_mm=12):
    ends = as_xy(np.array([start, end])) / _UNIT_M
    return Crack(as_points(paths.wander(rng, *ends, _STYLE, 150)) * _UNIT_M, width_mm)


def net(rng, middle, size, cell_m=0.15, width_mm=8):
    middle, size = as_xy(np.array([middle, size])) / _UNIT_M
    edges = paths.block_cracking(rng, middle, size, 0, cell_m / _UNIT_M, _STYLE)
    return [Crack(as_points(edge.points) * _UNIT_M, width_mm) for edge in edges]


def scattered(rng, count, size, draw=jagged, lengths_m=(0.5, 2.5)):
    """Cracks that run every way."""
    middles = as_points(rng.uniform(0.12, 0.88, (count, 2)) * [size.real, size.imag])
    halves = rng.uniform(*lengths_m, count) / 2 * np.exp(1j * rng.uniform(0, np.pi, count))
    ends = zip(middles - halves, middles + halves, strict=True)
    return [draw(rng, *pair) if draw is jagged else draw(*pair) for pair in ends]


def warped(site, warp):
    return [replace(crack, points=warp(crack.points)) for crack in site]


def gap(site, size, pixel_m):
    """The share of each pixel that the cracks cover."""
    drawn = [
        paths.CrackPath(
            as_xy((crack.points - 1j * size.imag).conj()) / pixel_m,
            np.full(len(crack.points), crack.width_mm / 1000 / pixel_m),
        )
        for crack in site
    ]
    return cracks.rasterise((round(size.imag / pixel_m), round(size.real / pixel_m)), drawn)


def grid(size, pixel_m, corner=CORNER):
    return Affine(pixel_m, 0, corner.real, 0, -pixel_m, corner.imag + size.imag)


def traced(folder, site, size, pixel_m=0.004, crs="EPSG:32632", transform=None, **options):
    """The result of `geocrack trace` on the site's mask."""
    mask = (gap(site, size, pixel_m) > 0.5).astype(np.uint8) * 255
    path = save(folder.with_suffix(".tif"), mask, transform or grid(size, pixel_m), crs)
    return geocrack.trace(path, folder, **options)


def flight(rng, site, size, pixel_m=0.004, coverage=None):
    """What tracing would give, without a picture: lines that are a third of a pixel out."""
    lines = []
    for crack in site:
        count = len(crack.points)
        points = crack.points[np.linspace(0, count - 1, count // 4 + 2).astype(int)]
        lines.append(
            shapely.LineString(as_xy(points) + rng.normal(0, pixel_m / 3, (len(points), 2)))
        )
    widths = np.array([crack.width_mm for crack in site], float)
    table = pd.DataFrame(
        {
            "crack_id": np.arange(len(site)) + 1,
            "length_m": shapely.length(np.array(lines, object)),
            "width_mean_mm": widths,
            "width_error_mm": 400 * pixel_m + 0.1 * widths,
            "geometry": np.array(lines, object),
        }
    ).assign(
        sealed=False,
        edited=False,
        width_typed=False,
        width_resolved=True,
        confidence=1.0,
        review="unreviewed",
    )
    area = coverage or shapely.box(-2, -2, size.real + 2, size.imag + 2)
    seen = pd.DataFrame({"pixel_mm": [1000 * pixel_m], "geometry": [area]})
    stations = pd.DataFrame(columns=["crack_id", "along_m", "width_mm"], dtype=float)
    packed = table.pop("geometry").to_numpy()
    return Epoch.of(packed, table, stations, seen.assign(smallest_width_mm=1000 * pixel_m))


def compared(old, new, fit=False):
    frame = None if fit else Similarity()
    return compare_epochs(old, new, frame, ComparisonSettings(max_offset_m=0.75))


def share(changes, kinds=CHANGED):
    """Of all the rows' length."""
    return changes["length_m"][changes["change"].isin(kinds)].sum() / changes["length_m"].sum()


def photographed(path, site, size, seed, visit, pixel_m=0.004, shift=0j, texture=None, worn=True):
    """A picture of the site on one visit, which has its own sun, shade, exposure and camera.

    The surface comes from `seed`, and is drawn at 3 mm whatever the camera's pixel.
    """
    ground, day = np.random.default_rng(seed), np.random.default_rng([seed, visit])
    opening = gap(site, size, _GROUND_M)
    shape = opening.shape
    light = np.full((*shape, 3), 0.25, np.float32)
    if texture is not None:
        light = surfaces.recoloured(
            ground, surfaces.texture_from_photo(ground, shape, texture, 1), 0.25
        )
    canvas = Canvas(light, day.uniform(0, 2 * np.pi), day.uniform(0.2, 0.9))
    canvas.scale(surfaces.aggregate(ground, shape, 3, 0.2))
    surfaces.roughen(ground, canvas, 2.5, 0.15)
    if worn:
        cracks.weathered(ground, canvas, opening, 2.4, 3)
    else:
        cracks.carve(canvas, opening, 0.12)
    canvas.scale(np.exp(0.15 * fields.clouds(day, shape, 300)) * day.uniform(0.6, 1.4))
    light = fields.shifted(canvas.light, day.uniform(-2, 2, 2))
    columns, rows = round(size.real / pixel_m), round(size.imag / pixel_m)
    light = cv2.resize(light, (columns, rows), interpolation=cv2.INTER_AREA)
    lens = {"blur_px": day.uniform(0.5, 0.9), "noise": day.uniform(0.005, 0.03)}
    rgb = SimulatedCamera(**lens, jpeg_quality=int(day.integers(75, 96))).shoot(day, light)
    return save(path, rgb, grid(size, pixel_m, CORNER + shift))


def road(rng, size):
    """Cracks from 4 to 16 mm wide that taper to their tips, with branches and a net."""
    site = [
        replace(crack, width_mm=rng.uniform(4, 16) * _taper(crack))
        for crack in scattered(rng, round(size.real * size.imag / 2), size)
    ]
    for parent in site[::2]:
        root = rng.choice(parent.points)
        twig = jagged(rng, root, root + rng.uniform(0.1, 0.6) * np.exp(6.3j * rng.random()))
        site.append(replace(twig, width_mm=np.linspace(rng.uniform(3, 8), 1, len(twig.points))))
    return site + net(rng, size * rng.uniform(0.3, 0.7), 1.6 + 0.8j, 0.2, rng.uniform(5, 9))


def _taper(crack):
    from_tip = np.minimum(*(np.arange(len(crack.points))[::way] for way in (1, -1)))
    return np.minimum(0.15 + from_tip / 80, 1)
