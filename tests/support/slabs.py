"""Concrete slabs with cracks of known size, and the ways of saving and scoring them."""

import numpy as np
import rasterio
import shapely
from affine import Affine
from click.testing import CliRunner

from geocrack.cli import main
from geocrack.training.synthetic import cracks, paths, surfaces
from geocrack.training.synthetic.camera import SimulatedCamera
from geocrack.training.synthetic.canvas import Canvas

PIXEL_M = 0.002
UTM = Affine(PIXEL_M, 0, 500_000, 0, -PIXEL_M, 5_300_000)


def draw(seed, widths_px, shape=(512, 768), texture=None):
    """A picture with one crack a width, running left to right, and their lines in pixels."""
    rng = np.random.default_rng(seed)
    if texture is None:
        canvas = Canvas(np.full((*shape, 3), 0.35, np.float32), 0, 0)
        canvas.scale(surfaces.aggregate(rng, shape, 3, 0.15))
    else:
        light = surfaces.recoloured(rng, surfaces.texture_from_photo(rng, shape, texture, 1), 0.3)
        canvas = Canvas(light, 0, 0)
    drawn = []
    for place, width in enumerate(widths_px):
        habit = paths.CrackStyle(width_px=width, grain_px=14, jaggedness=0.15, unevenness=0.1)
        rows = (place + 0.5 + rng.uniform(-0.2, 0.2, 2)) * shape[0] / len(widths_px)
        ends = np.column_stack([(40, shape[1] - 40), rows])
        drawn.append(paths.with_widths(rng, paths.wander(rng, *ends, habit, 100), habit, tips=()))
    cracks.carve(canvas, cracks.rasterise(shape, drawn), 0.12)
    rgb = SimulatedCamera(blur_px=0.7).shoot(rng, canvas.light)
    return rgb, [shapely.LineString(path.points) for path in drawn]


def save(path, rgb, transform=UTM, crs="EPSG:32632"):
    rows, columns, bands = np.atleast_3d(rgb).shape
    grid = {"height": rows, "width": columns, "transform": transform, "crs": crs}
    with rasterio.open(path, "w", count=bands, dtype=rgb.dtype, tiled=True, **grid) as file:
        file.write(np.atleast_3d(rgb).transpose(2, 0, 1))
    return path


def in_pixels(layer, transform=UTM):
    return layer.geometry.affine_transform((~transform).to_shapely()).to_list()


def length_near(lines, others, distance):
    """The length of `lines` within `distance` of `others`."""
    near = shapely.union_all(shapely.buffer(others, distance))
    return shapely.length(shapely.intersection(lines, near)).sum()


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
