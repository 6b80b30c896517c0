"""Reduces one tile to fragments: its skeleton as a sparse graph, with a reading at each vertex."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Flags, Floats, ImageWindow, Ints, ProbabilityMap
from geocrack.core.runs import unit
from geocrack.tracing import graph, outline, profiles, thinning
from geocrack.tracing.light import LinearLight
from geocrack.tracing.sampling import Rays, Sampler
from geocrack.tracing.settings import CLEANING, Cleaning

MASK_HALO_PX = 48
"""How far past its core a tile needs probability: half a wide band, and a hole at its rim."""
HALO_CELLS = 2 * MASK_HALO_PX // CELL_PX + 1
"""The side of a square of cells that reaches that far from its middle one."""
IMAGE_HALO_PX = profiles.REACH_PX
"""How far past its core a tile needs the image."""
PITCH_PX = 3
"""A crack is read where it crosses every third row or column of the whole raster."""

_LARGEST_TILE_PX = 2304
"""Larger tiles are traced in parts, since tracing takes 8 bytes a pixel."""
_LARGEST_SIDE_PX = 32_000
"""OpenCV samples no image over 32,767 px."""
_BATCH = 4000
"""Eight rays from each must be fewer than OpenCV can sample at once."""


class VertexKind(IntEnum):
    """The part that a vertex plays in the skeleton."""

    SEAM = 0
    """Kept only to be joined to the next tile."""
    PLAIN = 1
    """A place along a branch where the crack is read across."""
    TIP = 2
    FORK = 3


VERTEX = np.dtype(
    [
        ("pixel", "i4", 2),  # column and row on the skeleton
        ("heading", "i1", 2),  # along the skeleton; outward at a tip
        ("kind", "u1"),
        ("probability", "u1"),
        ("sealed", "u1"),
        ("hidden", "u1"),  # the share of the ground around it that is no built surface
        ("goes_on", "u1"),  # at a tip, how clearly the map or the image shows the crack beyond it
        ("corner_deg", "u1"),  # at a tip, how blunt the band is
        ("shift", "f2", 2),  # from the pixel's centre to the band's middle, or to its tip
        ("outline_px", "f2"),  # the band's width
        ("reading", profiles.READING),
    ]
)


def positions(vertices: NDArray[np.void]) -> Floats:
    """Return the x and y of each vertex, to a fraction of a pixel."""
    return vertices["pixel"] + 0.5 + vertices["shift"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Fragments:
    """The skeleton in a tile's core, as a graph with a vertex every few pixels."""

    vertices: NDArray[np.void]
    """`VERTEX` records."""
    links: Ints
    """(n, 2) vertex numbers."""
    seams: Ints
    """(n, 3): a vertex, then the column and row of the pixel outside the core that it links to."""
    has_image: bool
    """Whether there was an image to read."""

    def take(self, kept: Flags) -> "Fragments":
        """Return the vertices marked `kept`, which must be whole connected pieces."""
        number = np.cumsum(kept, dtype=np.int32) - 1
        seams = self.seams[kept[self.seams[:, 0]]]
        seams[:, 0] = number[seams[:, 0]]
        links = number[self.links[kept[self.links[:, 0]]]]
        return replace(self, vertices=self.vertices.compress(kept), links=links, seams=seams)

    @classmethod
    def merge(cls, parts: Iterable["Fragments"]) -> "Fragments":
        """Return several tiles' fragments as one graph. Their seams are not joined yet."""
        parts = [_NO_FRAGMENTS, *(part for part in parts if len(part.vertices))]
        starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]]).tolist()
        placed = list(zip(parts, starts, strict=True))
        return cls(
            vertices=np.concatenate([part.vertices for part in parts]),
            links=np.concatenate([part.links + start for part, start in placed]),
            seams=np.concatenate([part.seams + np.array([start, 0, 0]) for part, start in placed]),
            has_image=any(part.has_image for part in parts),
        )


_NO_FRAGMENTS = Fragments(
    vertices=np.empty(0, VERTEX),
    links=np.empty((0, 2), np.int32),
    seams=np.empty((0, 3), np.int32),
    has_image=False,
)


def trace_tile(
    core: Box,
    probabilities: ProbabilityMap,
    image: ImageWindow | None,
    threshold: float,
    cleaning: Cleaning = CLEANING,
) -> Fragments:
    """Thin the probability map in `core`, and read the image across the skeleton.

    `probabilities` must reach `MASK_HALO_PX` past the core, and `image` `IMAGE_HALO_PX`, except at
    the raster's edge. Without an image, widths come from the probability map alone.
    """
    if core.area_px > _LARGEST_TILE_PX**2 or max(core.shape) > _LARGEST_SIDE_PX:
        parts = core.split(_LARGEST_TILE_PX)
        return Fragments.merge(
            trace_tile(p, probabilities, image, threshold, cleaning) for p in parts
        )
    low = cleaning.low_level(threshold)
    box = core.grown(MASK_HALO_PX).clipped(probabilities.box)
    if not box.area_px or probabilities.crack[box.within(probabilities.box)].max() < low:
        return _NO_FRAGMENTS
    band, pixel, links = _skeleton(core, box, probabilities, low)
    kind, heading = _classify(pixel, links)
    kept, links, crossing = _sparse_graph(core, pixel, links, kind)
    if not kept.any():
        return _NO_FRAGMENTS

    vertices = np.zeros(kept.sum(), VERTEX)
    own = pixel.compress(kept, axis=0)
    vertices["pixel"] = own
    vertices["heading"] = heading.compress(kept, axis=0)
    vertices["kind"] = kind[kept]
    vertices["probability"] = band.at(own)
    column, row = ((own - (probabilities.box.left, probabilities.box.top)) // CELL_PX).T
    if probabilities.sealed is not None:
        vertices["sealed"] = probabilities.sealed[row, column]
    if probabilities.surface is not None:
        vertices["hidden"] = cv2.blur(255 - probabilities.surface, (HALO_CELLS,) * 2)[row, column]
    light = LinearLight.around(image, own, IMAGE_HALO_PX) if image else None
    for start in range(0, len(vertices), _BATCH):
        batch = slice(start, start + _BATCH)
        vertices[batch] = _measure_vertices(vertices[batch], band, light, low)

    number = np.cumsum(kept, dtype=np.int32) - 1
    seams = np.column_stack([number[crossing[:, 0]], pixel[crossing[:, 1]]]).astype(np.int32)
    return Fragments(vertices=vertices, links=number[links], seams=seams, has_image=bool(image))


def _sparse_graph(core: Box, pixel: Ints, links: Ints, kind: Ints) -> tuple[Flags, Ints, Ints]:
    """The pixels in `core` that become vertices, their links, and the links that leave the core."""
    x, y = pixel.T
    inside = (x >= core.left) & (x < core.right) & (y >= core.top) & (y < core.bottom)
    inside &= graph.degrees(links, len(pixel)) > 0
    ends_inside = inside[links]
    crossing = links[ends_inside[:, 0] != ends_inside[:, 1]]
    crossing = np.where(inside[crossing[:, :1]], crossing, crossing[:, ::-1])  # inner end first
    kept = inside & (kind != VertexKind.SEAM)
    kept[crossing[:, 0]] = True
    inner_links = links.compress(ends_inside[:, 0] & ends_inside[:, 1], 0)
    return kept, graph.bypass(inner_links, inside & ~kept), crossing


def _skeleton(
    core: Box, box: Box, probabilities: ProbabilityMap, low: int
) -> tuple[Sampler, Ints, Ints]:
    """The probability map with small holes filled, its skeleton's pixels, and their links."""
    padded = box.grown(1)
    crack = cv2.copyMakeBorder(
        probabilities.crack[box.within(probabilities.box)],
        1,
        1,
        1,
        1,
        cv2.BORDER_CONSTANT,
        value=(0,),
    ).astype(np.uint8, copy=False)
    mask = (crack >= low).view(np.uint8)
    pixels = thinning.pixels_of(mask)
    holes = thinning.small_holes(mask, pixels)
    mask.ravel()[holes] = 1
    # A hole takes the value of the band to its left.
    rim = pixels[np.searchsorted(pixels, holes) - 1]
    crack.ravel()[holes] = crack.ravel()[rim]

    halo = core.grown(MASK_HALO_PX)
    stride = mask.shape[1]
    rows = np.arange(1, len(mask) - 1) * stride
    columns = np.arange(1, stride - 1)
    edges = rows[0] + columns, rows + 1, rows[-1] + columns, rows + columns[-1]
    cut = [edge for edge, here, full in zip(edges, box, halo, strict=True) if here == full]
    # Where the halo cuts a band, the crack goes on beyond it, and must not be thinned from there.
    held = np.concatenate([pixels[:0], *cut])
    thin = thinning.thin(mask, np.concatenate([pixels, holes]), held[mask.ravel()[held] > 0])
    row, column = np.divmod(thin, stride)
    pixel = np.column_stack([column + padded.left, row + padded.top])
    return Sampler(crack, padded, 0), pixel, thinning.link_pixels(mask, thin)


def _classify(pixel: Ints, links: Ints) -> tuple[Ints, Ints]:
    """Each pixel's `VertexKind` and heading, from its own neighbourhood alone."""
    degree = graph.degrees(links, len(pixel))
    vertex = links.ravel()
    end = np.arange(links.size)
    partner = graph.partners(links, degree == 2)
    onward = graph.successors(partner)
    onward = onward[onward]
    onward = onward[onward]  # five links on, or the next tip or fork

    ahead = pixel.take(vertex[onward ^ 1], axis=0)
    heading = np.zeros_like(pixel)
    one = np.flatnonzero(partner > end)
    x, y = (ahead.take(one, axis=0) - ahead.take(partner[one], axis=0)).T
    way = np.where((x < 0) | (x == 0) & (y < 0), -1, 1)
    heading[vertex[one], 0], heading[vertex[one], 1] = way * x, way * y
    tip = np.flatnonzero(degree[vertex] == 1)
    heading[vertex[tip]] = pixel[vertex[tip]] - ahead[onward[tip]]

    x, y = np.abs(heading).T
    on_grid = (np.where(x >= y, pixel[:, 0], pixel[:, 1]) % PITCH_PX == 0) & (x + y > 0)
    kind = np.select(
        [degree > 2, degree == 1, on_grid], [VertexKind.FORK, VertexKind.TIP, VertexKind.PLAIN]
    )
    return kind, heading


def _measure_vertices(
    vertices: NDArray[np.void], band: Sampler, light: Sampler | None, low: int
) -> NDArray[np.void]:
    """A copy of `vertices`, with what the probability map and the image show at each."""
    vertices = vertices.copy()
    rays = Rays(vertices["pixel"], unit(vertices["heading"].astype(np.float32)))
    is_fork: Flags = vertices["kind"] == VertexKind.FORK
    is_tip: Flags = vertices["kind"] == VertexKind.TIP
    plain = np.flatnonzero(vertices["kind"] == VertexKind.PLAIN)
    vertices["reading"]["missing_px"] = np.nan
    if is_fork.any():
        vertices["outline_px"][is_fork] = 2 * outline.clearance(band, rays[is_fork], low)

    across = rays[plain].perpendicular()
    middle, breadth = outline.cross_section(band, across)
    vertices["shift"][plain] = middle[:, None] * across.direction
    vertices["outline_px"][plain] = breadth
    if light and len(plain):
        vertices["reading"][plain] = profiles.read(light, across, middle, breadth)

    if is_tip.any():
        for name, values in _tip_fields(rays[is_tip], band, light, low).items():
            vertices[name][is_tip] = values
    return vertices


def _tip_fields(outward: Rays, band: Sampler, light: Sampler | None, low: int) -> dict[str, Floats]:
    """Where each tip lies, how blunt it is, and whether the crack goes on past it."""
    reach = outline.distance_to_edge(band, outward, low)
    _, breadth = outline.cross_section(band, outward.perpendicular())
    tip_px = reach
    goes_on = outline.continuation(band, outward, reach, low)
    if light:
        # A network's band fades out a little past the crack. A binary mask's end is kept.
        is_soft = band.along(outward, reach[None] - 1.5, (0,))[0] < 250
        tip_px = reach - is_soft * profiles.overrun_px(light, outward, reach, breadth)
        goes_on = np.maximum(goes_on, profiles.goes_on(light, outward, reach, breadth))
    return {
        "shift": tip_px[:, None] * outward.direction,
        "outline_px": breadth,
        "corner_deg": np.minimum(outline.corner_deg(band, outward, low), 255),
        "goes_on": 255 * goes_on,
    }
