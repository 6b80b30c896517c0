"""What the probability map says of a crack's middle, its breadth and its tips."""

import numpy as np

from geocrack.core.pixels import Floats
from geocrack.tracing.sampling import Rays, Sampler, first_drop_below, span, steps

REACH_PX = 30
"""The furthest that probability is read from a pixel of the skeleton."""

_MOST_OFFSET_PX = 1.5


def cross_section(probability: Sampler, across: Rays, reach_px: int = 6) -> tuple[Floats, Floats]:
    """Return the offset of the band's middle along each ray, and the band's width there.

    The width is the area under the probability profile over its peak.
    """
    distance = steps(-reach_px, reach_px, 2 * reach_px + 1)
    values = probability.along(across, distance, (-0.9, 0, 0.9))
    middle = np.full(len(across), reach_px)
    low, high = span(values, values[reach_px] / 2, middle)
    row = distance + reach_px
    values *= (row > low.astype(np.float32) - 1.5) & (row < high.astype(np.float32) + 1.5)
    area = np.maximum(values.sum(axis=0), 1)
    offset = (values * distance).sum(axis=0) / area
    breadth = area / np.maximum(values.max(axis=0), probability.at(across.pixel))
    cut_short = (low < 1) | (high > 2 * reach_px - 1)
    if reach_px < REACH_PX and cut_short.any():
        offset[cut_short], breadth[cut_short] = cross_section(
            probability, across[cut_short], REACH_PX
        )
    # A middle far from the skeleton means that the ray ran off along a branch.
    return np.where(np.abs(offset) <= _MOST_OFFSET_PX, offset, 0), breadth


def distance_to_edge(probability: Sampler, rays: Rays, low: int) -> Floats:
    """Return how far each ray goes before it falls under half its start, or under `low`."""
    values = probability.along(rays, steps(0, REACH_PX, REACH_PX + 1), (0,))
    return first_drop_below(values, np.maximum(values[0] / 2, low))


def continuation(probability: Sampler, outward: Rays, tip_px: Floats, low: int) -> Floats:
    """Return, from 0 to 1, how much more probability lies just past each tip than beside it."""
    distance = np.minimum(tip_px + steps(3, 10, 8), REACH_PX - 1)
    lines = probability.lines(outward, distance, (-6, -2, 0, 2, 6))
    left = lines[1:4].max(axis=0) - np.minimum(lines[0], lines[4])
    return np.sqrt(np.clip(left / low, 0, 1)).mean(axis=0)


def corner_deg(probability: Sampler, outward: Rays, low: int) -> Floats:
    """Return the angle that the band takes up around each tip. A blunt tip's is wider."""
    values = np.vstack(
        [probability.along(_spokes(outward, turn / 3), steps(5, 5, 1), (0,)) for turn in range(3)]
    ).reshape(24, -1)
    return np.rint(15 * values.sum(axis=0, dtype=float) / np.maximum(values.max(axis=0), low))


def clearance(probability: Sampler, rays: Rays, low: int) -> Floats:
    """Return the radius of the largest disc about each ray's pixel that fits in the band."""
    runs = distance_to_edge(probability, _spokes(rays), low).reshape(8, -1)
    return np.sort(runs, axis=0)[:2].mean(axis=0)


def _spokes(rays: Rays, turn: float = 0) -> Rays:
    """Eight rays from each pixel, direction after direction, turned by a share of their spacing."""
    angles = (np.arange(8) + turn) * np.pi / 4
    headings = np.column_stack([np.cos(angles), np.sin(angles)])
    return Rays(np.tile(rays.pixel, (8, 1)), np.repeat(headings, len(rays), axis=0))
