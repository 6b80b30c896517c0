"""Pictures of cracks whose lengths and widths are known exactly.

Shapes are polygons, drawn in linear light on a finer grid, blurred as by a lens, averaged into
pixels, and given noise. Nothing here uses the product's own generator.
"""

import cv2
import numpy as np
import shapely

from geocrack import tracing
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow, ProbabilityMap, to_srgb

FINE = 3
THRESHOLD = 0.5
_LATTICE = (np.column_stack([np.arange(8), np.arange(8) * 5 % 8]) + 0.5) / 8

SURFACES = {
    # (size in px, contrast in log light) of each layer of grain
    "plain": (),
    "concrete": ((0.6, 0.06), (3, 0.04), (20, 0.06)),
    "asphalt": ((0.7, 0.22), (1.8, 0.25), (20, 0.08)),
}


def curve(rng, length=260, heading_deg=None, centre=(160, 160), bend=0.35):
    """A line that wanders about a heading, in waves 40 to 200 px long."""
    along = np.linspace(0, length, int(length) + 1)
    heading = np.radians(rng.uniform(0, 180) if heading_deg is None else heading_deg)
    for wave, share in ((200, 1), (90, 0.6), (40, 0.3)):
        heading = heading + bend * share * np.sin(2 * np.pi * (along / wave + rng.random()))
    xy = np.cumsum(np.column_stack([np.sin(heading), -np.cos(heading)]), axis=0)
    return shapely.LineString(xy - (xy.min(0) + xy.max(0)) / 2 + centre + rng.random(2))


def band(lines, width):
    """The ground that cracks take up. They end squarely at the ends of their lines."""
    return shapely.union_all(shapely.buffer(lines, np.divide(width, 2), cap_style="flat"))


def net(rng, size, cell):
    """The edges of an alligator net, with cells about `cell` across."""
    grid = np.stack(np.meshgrid(*[np.arange(-cell, size + cell, cell)] * 2), -1).reshape(-1, 2)
    grid = grid + np.column_stack([grid[:, 1] // cell % 2 * cell / 2, np.zeros(len(grid))])
    seeds = shapely.multipoints(grid + rng.uniform(-0.25, 0.25, grid.shape) * cell)
    edges = shapely.voronoi_polygons(seeds, only_edges=True)
    return shapely.get_parts(shapely.intersection(edges, shapely.box(12, 12, size - 12, size - 12)))


def cover(polygon, shape):
    """The share of each cell of the fine grid that a polygon covers."""
    polygon = shapely.transform(polygon, lambda xy: xy * FINE)
    rings = shapely.get_rings(shapely.get_parts(polygon))
    rings = [np.rint((shapely.get_coordinates(r) - 0.5) * 16).astype(np.int32) for r in rings]
    inside, rim = np.zeros((2, shape[0] * FINE, shape[1] * FINE), np.uint8)
    cv2.fillPoly(inside, rings, 1, shift=4)
    cv2.polylines(rim, rings, True, 1, 2, shift=4)
    row, column = np.nonzero(rim)
    shapely.prepare(polygon)
    hits = shapely.contains_xy(polygon, column + _LATTICE[:, :1], row + _LATTICE[:, 1:])
    share = inside.astype(np.float32)
    share[row, column] = hits.mean(axis=0)
    return share


def grain(rng, shape, size):
    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), size)
    return noise / noise.std()


def photograph(
    rng,
    layers,
    shape=(320, 320),
    *,
    blur=0.7,
    surface="concrete",
    sharpen=0.0,
    jpeg=None,
    exposure=1,
    is_linear=False,
):
    """sRGB bytes. Each layer is a polygon and the factor by which it changes the light."""
    texture = np.zeros(shape, np.float32)
    for size, contrast in SURFACES[surface]:
        texture += contrast * grain(rng, shape, size)
    light = cv2.resize(0.22 * np.exp(texture), None, fx=FINE, fy=FINE)
    for polygon, factor in layers:
        light *= 1 + (factor - 1) * cover(polygon, shape)
    light = _pixels(cv2.GaussianBlur(light, (0, 0), blur * FINE))
    light += np.sqrt(light) * 0.008 * rng.standard_normal(shape, np.float32)
    light = np.clip(light * exposure, 0, 1)
    grey = np.rint(255 * light).astype(np.uint8) if is_linear else to_srgb(light)
    if sharpen:
        grey = cv2.addWeighted(grey, 1 + sharpen, cv2.GaussianBlur(grey, (0, 0), 1), -sharpen, 0)
    if jpeg:
        grey = cv2.imdecode(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, jpeg])[1], 0)
    return np.dstack([grey] * 3)


def mask(polygon, shape=(320, 320)):
    """A binary mask, as a careful labeller would draw it."""
    return (_pixels(cover(polygon, shape)) >= 0.5) * np.uint8(255)


def probability(polygon, shape=(320, 320), rng=None):
    """A soft map, as a network would give. With `rng` it is ragged and has small holes."""
    soft = cv2.GaussianBlur(_pixels(cover(polygon, shape)), (0, 0), 0.6)
    if rng is not None:
        wide = cv2.GaussianBlur(soft, (0, 0), 1)
        soft = (soft + 0.4 * np.sqrt(wide * (1 - wide).clip(0)) * grain(rng, shape, 1.2)).clip(0, 1)
        holes = cv2.dilate((rng.random(shape) < 0.004).view(np.uint8), np.ones((2, 2), np.uint8))
        soft[(holes > 0) & (wide > 0.9)] = 0
    return (soft * 240).astype(np.uint8)


def blocks(crack, rgb=None, *, tile=2048, valid=None, sealed=None):
    """The arguments of `trace_tile` for each tile, cut to the halos that it asks for."""
    whole = Box(0, 0, *crack.shape)
    for core in whole.split(tile):
        near, far = (
            core.grown(halo).clipped(whole)
            for halo in (tracing.MASK_HALO_PX, tracing.IMAGE_HALO_PX)
        )
        cells = None if sealed is None else sealed[near.top // 16 :, near.left // 16 :]
        evidence = ProbabilityMap(box=near, crack=crack[near.within(whole)], sealed=cells)
        seen = None if valid is None else valid[far.within(whole)]
        picture = (
            None if rgb is None else ImageWindow(box=far, rgb=rgb[far.within(whole)], valid=seen)
        )
        yield core, evidence, picture, THRESHOLD


def trace(crack, rgb=None, **options):
    parts = [tracing.trace_tile(*block) for block in blocks(crack, rgb, **options)]
    return tracing.assemble(parts, THRESHOLD)


def _pixels(fine):
    return cv2.resize(fine, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA)
