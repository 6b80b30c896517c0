"""Where cracks run: single lines, branches and crack patterns."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d, map_coordinates
from scipy.spatial import Voronoi

from geocrack.core.pixels import Floats
from geocrack.training.synthetic.fields import (
    Shape,
    chance,
    heading,
    log_uniform,
    noise_along,
    somewhere,
)


@dataclass(frozen=True, slots=True)
class CrackPath:
    """A crack's centre line as points about a pixel apart, and its width at each."""

    points: Floats
    widths_px: Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class CrackStyle:
    """The width and the kind of course that the cracks of one surface share."""

    width_px: float
    grain_px: float
    """The shortest zigzag: about the size of the aggregate."""
    jaggedness: float
    unevenness: float
    """The spread of the width's logarithm along a crack."""
    rounded: bool = False
    """Whether it meanders in curves, as through fine render, and has no kinks."""
    blunt: bool = False
    """Whether it ends at its full width."""


def wander(
    rng: Generator, start: Floats, end: Floats, style: CrackStyle, sway_px: float = 400
) -> Floats:
    """A line between two points that zigzags at every scale from the grain to `sway_px`."""
    length = float(np.hypot(*(end - start)))
    count = max(int(length), 3)
    along, aside = np.zeros((2, count))
    period = style.grain_px
    while period < min(length, sway_px):
        size = style.jaggedness * period * (period / style.grain_px) ** -0.17
        aside += size * noise_along(rng, count, period)
        along += size / 2 * noise_along(rng, count, period)
        period *= 2.3
    if style.rounded:
        along, aside = gaussian_filter1d([along, aside], style.grain_px * 0.35, mode="nearest")
        if chance(rng, 0.55):  # a regular wave, or any smooth curve is taken for a cable
            phase = np.arange(count) / style.grain_px + rng.uniform(0, 2 * np.pi)
            along = along * 0
            aside = np.sin(phase) * style.grain_px * log_uniform(rng, 0.25, 1.6)
    forward = (end - start) / max(length, 1e-9)
    offset = np.outer(along, forward) + np.outer(aside, forward[::-1] * (-1, 1))
    return np.linspace(start - offset[0], end - offset[-1], count) + offset


def with_widths(
    rng: Generator,
    points: Floats,
    style: CrackStyle,
    share: float = 1,
    tips: tuple[int, ...] = (0, -1),
) -> CrackPath:
    """Give a line uneven widths, around `share` of the style's.

    It narrows towards the ends that `tips` names: 0 is the first, and -1 the last.
    """
    count = len(points)
    width = style.width_px * share
    swell = noise_along(rng, count, 30 + 6 * width) + noise_along(rng, count, 2 + style.grain_px)
    widths = width * np.exp(np.clip(swell * 0.85, -2, 1.8) * style.unevenness)
    taper = np.minimum(0.3 + np.arange(count) / (15 + 6 * width), 1)
    for tip in () if style.blunt else tips:
        widths *= taper if tip == 0 else taper[::-1]
    return CrackPath(points, widths)


def branching(rng: Generator, shape: Shape, style: CrackStyle, angle: float) -> list[CrackPath]:
    """A crack that crosses the scene or ends in it, and its branches."""
    middle = somewhere(rng, shape, 0.15)
    reach = max(shape)

    def to_tip() -> Floats:
        leaves_scene = chance(rng, 0.4 if style.blunt else 0.7)
        return heading(angle) * (reach * (0.9 if leaves_scene else rng.uniform(0.1, 0.4)))

    trunk = wander(rng, middle - to_tip(), middle + to_tip(), style)
    paths = [with_widths(rng, trunk, style)]
    for _ in range(rng.poisson(1.3) if chance(rng, 0.65) else 0):
        parent = paths[rng.integers(len(paths))].points
        fork = int(rng.uniform(0.25, 0.75) * len(parent))
        if chance(rng, 0.25):  # it rejoins, around an island
            end = parent[min(fork + int(rng.uniform(20, 70) + 4 * style.width_px), len(parent) - 1)]
            points = wander(rng, parent[fork], end, style)
            bow = np.sin(np.linspace(0, np.pi, len(points))) * len(points) * rng.uniform(0.1, 0.3)
            points += np.outer(bow, heading(angle + rng.choice([-1, 1]) * np.pi / 2))
        else:
            turn = angle + rng.choice([-1, 1]) * rng.uniform(0.4, 2.6)
            end = parent[fork] + heading(turn) * log_uniform(rng, 30, reach)
            points = wander(rng, parent[fork], end, style)
        paths.append(with_widths(rng, points, style, rng.uniform(0.35, 0.9), tips=(-1,)))
    return paths


def braid(rng: Generator, shape: Shape, style: CrackStyle, angle: float) -> list[CrackPath]:
    """A crack that has broken into strands, which leave it and come back."""
    paths = branching(rng, shape, style, angle)
    spread_px = log_uniform(rng, 7, 25)
    trunk = paths[0].points
    for _ in range(int(len(trunk) / log_uniform(rng, 35, 120))):
        start = int(rng.integers(len(trunk) - 1))
        stretch = trunk[start : start + int(log_uniform(rng, 40, 200))]
        points = wander(rng, stretch[0], stretch[-1], style)
        bow = np.sin(np.linspace(0, np.pi if chance(rng, 0.7) else 2, len(points)))
        aside_px = (spread_px + 2 * style.width_px) * rng.uniform(0.6, 1.6) * rng.choice([-1, 1])
        points += np.outer(bow * aside_px, heading(angle + np.pi / 2))
        paths.append(with_widths(rng, points, style, rng.uniform(0.5, 1.1), tips=()))
    return paths


def short_crack(rng: Generator, shape: Shape, style: CrackStyle, angle: float) -> CrackPath:
    """One of the first cracks in a wheel path, which lie roughly along it."""
    start = somewhere(rng, shape)
    length = log_uniform(rng, 35, 140) + 6 * style.width_px
    end = start + heading(rng.normal(angle, 0.35)) * length
    return with_widths(rng, wander(rng, start, end, style), style, rng.uniform(0.6, 1.2))


def block_cracking(
    rng: Generator, centre: Floats, size_px: Floats, angle: float, cell_px: float, style: CrackStyle
) -> list[CrackPath]:
    """Cells of about `cell_px` with cracks of one width, in an ellipse (along, across)."""
    stretch = np.array([rng.uniform(1, 1.8), 1])
    reach = np.ceil(size_px / stretch / cell_px / 2).astype(int) + 2
    seeds = np.mgrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1].reshape(2, -1).T
    cells = Voronoi(seeds + rng.normal(0, rng.uniform(0.15, 0.45), seeds.shape))
    corners = cells.vertices * stretch * cell_px
    inside = np.hypot(*(corners / size_px * 2).T) < 1
    corners = centre + corners @ np.array([heading(angle), heading(angle + np.pi / 2)])
    kept = rng.uniform(0.6, 0.97)
    paths = []
    for start, end in cells.ridge_vertices:
        if min(start, end) >= 0 and inside[start] and inside[end] and chance(rng, kept):
            points = wander(rng, corners[start], corners[end], style)
            paths.append(with_widths(rng, points, style, rng.uniform(0.5, 1.2), tips=()))
    return paths


def alligator_cracking(
    rng: Generator,
    centre: Floats,
    size_px: Floats,
    angle: float,
    cell_px: Floats,
    style: CrackStyle,
) -> list[CrackPath]:
    """Fatigue cracking in an ellipse of `size_px`. That and `cell_px` are (along, across).

    Its cracks are widest in the middle and in one direction, and die out towards the rim.
    """
    reach = np.ceil(size_px / cell_px / 2).astype(int) + 2
    seeds = np.mgrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1].astype(float)
    seeds[0] += rng.random(seeds.shape[2]) * chance(rng, 0.6)  # staggered, like bricks
    seeds = seeds.reshape(2, -1).T
    cells = Voronoi(seeds + rng.normal(0, rng.uniform(0.12, 0.45), seeds.shape))
    ridges = np.array(cells.ridge_vertices)
    ends = cells.vertices[ridges[ridges.min(axis=1) >= 0]] * cell_px
    rim = np.hypot(*(ends / size_px * 2).T).max(axis=0)
    kept = rng.random(len(ends)) < np.minimum(rng.uniform(0.5, 1), (1 - rim) * 4)
    ends, rim = ends[kept], rim[kept]
    run = ends[:, 1] - ends[:, 0]
    slant = np.abs(run[:, 1]) / (np.hypot(*run.T) + 1e-9) - 0.5
    shares = np.exp(slant * rng.normal(0, 0.5) - rim**2 * 0.4 + rng.normal(0, 0.2, len(rim)))

    points = np.linspace(ends[:, 0], ends[:, 1], min(int(cell_px.max()), 150), axis=1)
    period = min(style.grain_px, cell_px.min() / 2)
    places = points.copy()
    swell = _noise_at(rng, places, 2 + period)[..., 0] + _noise_at(rng, places, 60)[..., 0]
    while period < cell_px.max() * 4:
        size = style.jaggedness * period * (period / style.grain_px) ** -0.25
        points += size * _noise_at(rng, places, period) * np.sqrt(cell_px / cell_px.max())
        period *= 2.3
    points = centre + points @ np.array([heading(angle), heading(angle + np.pi / 2)])
    widths = style.width_px * shares[:, None] * np.exp(swell.clip(-2, 1.8) * style.unevenness)
    return list(map(CrackPath, points, widths))


def _noise_at(rng: Generator, places: Floats, period: float) -> Floats:
    """Two values of kinked noise at each place. Lines that it moves stay joined."""
    at = np.moveaxis(places / period, -1, 0)
    lattices = rng.standard_normal((2, 64, 64))
    return np.stack([map_coordinates(each, at, order=1, mode="grid-wrap") for each in lattices], -1)


def tree_limb(
    rng: Generator, root: Floats, angle: float, length_px: float, width_px: float
) -> list[CrackPath]:
    """A tree's limb. Unlike a crack it bends smoothly, forks at sharp angles and thins steadily."""
    count = max(int(length_px / 3), 3)
    angles = angle + np.cumsum(noise_along(rng, count, 8)) * 0.025
    points = root + 3 * np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0)
    limbs = [CrackPath(points, np.linspace(width_px, width_px * 0.35, count))]
    for fork in rng.integers(count // 5, count, 3 if length_px > 60 else 0):
        turn = angles[fork] + rng.choice([-1, 1]) * rng.uniform(0.3, 0.8)
        limbs += tree_limb(
            rng, points[fork], turn, length_px * 0.45, limbs[0].widths_px[fork] * 0.65
        )
    return limbs
