"""Reduce one block to the little that later steps need of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from geocrack.core.grid import TILE_PX, Box
from geocrack.core.pixels import CELL_PX, Flags, Floats, ImageWindow, Ints, ProbabilityMap
from geocrack.core.runs import unit
from geocrack.tracing import graph, outline, profiles, thinning
from geocrack.tracing.light import Light
from geocrack.tracing.sampling import Rays, Sampler
from geocrack.tracing.settings import CLEANING, Cleaning

MASK_HALO_PX = 48
"""How far past its core a block needs evidence: half a wide band, and a hole at its rim."""
HALO_CELLS = 2 * MASK_HALO_PX // CELL_PX + 1
"""The side of a square of cells that reaches that far from its middle one."""
IMAGE_HALO_PX = profiles.REACH_PX
"""How far past its core a block needs the picture."""
PITCH_PX = 3
"""A crack is read where it crosses every third row or column of the whole raster."""

_LARGEST_SIDE_PX = 32_000
"""OpenCV samples no image over 32,767 px."""
_BATCH = 4000
"""Eight rays from each must be fewer than OpenCV can sample at once."""


class Kind(IntEnum):
    SEAM = 0
    """Kept only to be joined to the next block."""
    PLAIN = 1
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
        ("goes_on", "u1"),  # at a tip, how clearly evidence or picture shows the crack beyond it
        ("corner_deg", "u1"),  # at a tip, how blunt the band is
        ("shift", "f2", 2),  # from the pixel's centre to the band's middle, or to its tip
        ("outline_px", "f2"),  # the band's width
        ("reading", profiles.READING),
    ]
)


def positions(vertices: NDArray[np.void]) -> Floats:
    """Where each vertex lies, finer than a pixel."""
    return vertices["pixel"] + 0.5 + vertices["shift"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Fragments:
    """The skeleton in a block's core, as a graph with a vertex every few pixels."""

    vertices: NDArray[np.void]
    """`VERTEX` records."""
    links: Ints
    """(n, 2) vertex numbers."""
    seams: Ints
    """(n, 3): a vertex, then the column and row of the pixel outside the core that it links to."""
    pictured: bool
    """Whether there was a picture to read."""

    def take(self, kept: Flags) -> "Fragments":
        """Some whole connected pieces."""
        number = np.cumsum(kept, dtype=np.int32) - 1
        seams = self.seams[kept[self.seams[:, 0]]]
        seams[:, 0] = number[seams[:, 0]]
        links = number[self.links[kept[self.links[:, 0]]]]
        return replace(self, vertices=self.vertices.compress(kept), links=links, seams=seams)

    @classmethod
    def merge(cls, parts: Iterable["Fragments"]) -> "Fragments":
        parts = [_NOTHING, *(part for part in parts if len(part.vertices))]
        starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]]).tolist()
        placed = list(zip(parts, starts, strict=True))
        return cls(
            vertices=np.concatenate([part.vertices for part in parts]),
            links=np.concatenate([part.links + start for part, start in placed]),
            seams=np.concatenate([part.seams + np.array([start, 0, 0]) for part, start in placed]),
            pictured=any(part.pictured for part in parts),
        )


_NOTHING = Fragments(
    vertices=np.empty(0, VERTEX),
    links=np.empty((0, 2), np.int32),
    seams=np.empty((0, 3), np.int32),
    pictured=False,
)


def trace_tile(
    core: Box,
    evidence: ProbabilityMap,
    picture: ImageWindow | None,
    threshold: float,
    cleaning: Cleaning = CLEANING,
) -> Fragments:
    """Thin the evidence in `core`, and read the picture across what is left.

    Evidence and picture reach past the core by their halos, except at the raster's edge.
    """
    if core.area_px > TILE_PX**2 or max(core.shape) > _LARGEST_SIDE_PX:  # it takes 8 bytes a pixel
        parts = core.split(TILE_PX)
        return Fragments.merge(trace_tile(p, evidence, picture, threshold, cleaning) for p in parts)
    low = cleaning.low_level(threshold)
    box = core.grown(MASK_HALO_PX).clipped(evidence.box)
    if not box.area_px or evidence.crack[box.within(evidence.box)].max() < low:
        return _NOTHING
    band, pixel, links = _skeleton(core, box, evidence, low)
    kind, heading = _classify(pixel, links)

    x, y = pixel.T
    inside = (x >= core.left) & (x < core.right) & (y >= core.top) & (y < core.bottom)
    inside &= graph.degrees(links, len(pixel)) > 0
    ends_inside = inside[links]
    crossing = links[ends_inside[:, 0] != ends_inside[:, 1]]
    crossing = np.where(inside[crossing[:, :1]], crossing, crossing[:, ::-1])
    kept = inside & (kind != Kind.SEAM)
    kept[crossing[:, 0]] = True
    if not kept.any():
        return _NOTHING
    links = graph.bypass(links.compress(ends_inside[:, 0] & ends_inside[:, 1], 0), inside & ~kept)

    vertices, own = np.zeros(kept.sum(), VERTEX), pixel.compress(kept, axis=0)
    vertices["pixel"] = own
    vertices["heading"] = heading.compress(kept, axis=0)
    vertices["kind"] = kind[kept]
    vertices["probability"] = band.at(own)
    column, row = ((own - (evidence.box.left, evidence.box.top)) // CELL_PX).T
    if evidence.sealed is not None:
        vertices["sealed"] = evidence.sealed[row, column]
    if evidence.surface is not None:
        vertices["hidden"] = cv2.blur(255 - evidence.surface, (HALO_CELLS,) * 2)[row, column]
    light = Light.around(picture, own, IMAGE_HALO_PX) if picture else None
    for start in range(0, len(vertices), _BATCH):
        _describe(vertices[start : start + _BATCH], band, light, low)

    number = np.cumsum(kept, dtype=np.int32) - 1
    seams = np.column_stack([number[crossing[:, 0]], pixel[crossing[:, 1]]]).astype(np.int32)
    return Fragments(vertices=vertices, links=number[links], seams=seams, pictured=bool(picture))


def _skeleton(
    core: Box, box: Box, evidence: ProbabilityMap, low: int
) -> tuple[Sampler, Ints, Ints]:
    """The evidence with its small holes filled, its skeleton's pixels and their links."""
    padded = box.grown(1)
    crack = cv2.copyMakeBorder(
        evidence.crack[box.within(evidence.box)], 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,)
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
    rows, columns = np.arange(1, len(mask) - 1) * stride, np.arange(1, stride - 1)
    edges = rows[0] + columns, rows + 1, rows[-1] + columns, rows + columns[-1]
    cut = [edge for edge, here, full in zip(edges, box, halo, strict=True) if here == full]
    held = np.concatenate([pixels[:0], *cut])
    thin = thinning.thin(mask, np.concatenate([pixels, holes]), held[mask.ravel()[held] > 0])
    row, column = np.divmod(thin, stride)
    pixel = np.column_stack([column + padded.left, row + padded.top])
    return Sampler(crack, padded, 0), pixel, thinning.link_pixels(mask, thin)


def _classify(pixel: Ints, links: Ints) -> tuple[Ints, Ints]:
    """Each pixel's `Kind` and heading, from its own neighbourhood alone."""
    degree = graph.degrees(links, len(pixel))
    vertex, end = links.ravel(), np.arange(links.size)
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
    kind = np.select([degree > 2, degree == 1, on_grid], [Kind.FORK, Kind.TIP, Kind.PLAIN])
    return kind, heading


def _describe(vertices: NDArray[np.void], band: Sampler, light: Sampler | None, low: int) -> None:
    """Fill in what the evidence and the picture show at each vertex."""
    rays = Rays(vertices["pixel"], unit(vertices["heading"].astype(np.float32)))
    is_fork: Flags = vertices["kind"] == Kind.FORK
    is_tip: Flags = vertices["kind"] == Kind.TIP
    plain = np.flatnonzero(vertices["kind"] == Kind.PLAIN)
    vertices["reading"]["missing_px"] = np.nan
    if is_fork.any():
        vertices["outline_px"][is_fork] = 2 * outline.clearance(band, rays[is_fork], low)

    across = rays[plain].crosswise()
    middle, breadth = outline.cross_section(band, across)
    vertices["shift"][plain] = middle[:, None] * across.direction
    vertices["outline_px"][plain] = breadth
    if light and len(plain):
        vertices["reading"][plain] = profiles.read(light, across, middle, breadth)

    if is_tip.any():
        outward = rays[is_tip]
        reach = outline.run_out(band, outward, low)
        _, breadth = outline.cross_section(band, outward.crosswise())
        tip_px = reach
        if light:  # a network's band fades out a little past the crack; a binary mask is kept
            is_soft = band.along(outward, reach[None] - 1.5, (0,))[0] < 250
            tip_px = reach - is_soft * profiles.overrun_px(light, outward, reach, breadth)
        vertices["shift"][is_tip] = tip_px[:, None] * outward.direction
        vertices["outline_px"][is_tip] = breadth
        vertices["corner_deg"][is_tip] = np.minimum(outline.corner_deg(band, outward, low), 255)
        goes_on = outline.lingers(band, outward, reach, low)
        if light:
            goes_on = np.maximum(goes_on, profiles.goes_on(light, outward, reach, breadth))
        vertices["goes_on"][is_tip] = 255 * goes_on
