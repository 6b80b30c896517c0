"""Worn asphalt in the sun, where a crack is only a longer and deeper pit than the others."""

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Floats, Ints
from geocrack.training.synthetic.canvas import Canvas
from geocrack.training.synthetic.fields import (
    Shape,
    blur,
    chance,
    log_uniform,
    noise,
    shifted,
    step,
    voronoi_cells,
)


def _lit(canvas: Canvas, height_px: Floats, reach_px: float, sky: float, gloom: float) -> Floats:
    """The gain from slopes, cast shadows and the sky that a hollow cannot see."""
    horizon = np.full_like(height_px, -np.inf)
    for distance in np.linspace(0.7, reach_px, 4):
        fall = np.float32(distance / canvas.sun_slant)
        horizon = np.maximum(horizon, shifted(height_px, canvas.downsun * distance) - fall)
    sun = canvas.shading(height_px) * step(height_px - horizon, 0.8)
    return (sky + (1 - sky) * sun) * np.exp(np.minimum(height_px, 0) * np.float32(gloom))


def ravelled_asphalt(
    rng: Generator, canvas: Canvas, gap: Floats, width_px: float, grain_px: float
) -> tuple[Floats, Floats]:
    """The gains in light of a pitted surface, without and with the crack that `gap` covers."""
    shape = canvas.shape
    canvas.sun_slant = rng.uniform(0.5, 1.3)
    stones = noise(rng, shape, grain_px, rng.uniform(1, 1.6))
    stones += 0.5 * noise(rng, shape, grain_px * 2.2)
    stones += 0.4 * noise(rng, shape, max(grain_px / 2.2, 1))
    wear = noise(rng, shape, log_uniform(rng, 25, 150)) * rng.uniform(0, 0.5)
    if chance(rng, 0.5):  # stones come loose beside a crack
        wear += np.minimum(blur(gap, 2 + width_px) * rng.uniform(1, 5), 1)
    pits = np.clip(stones + rng.uniform(0.1, 1.6) - wear, -1.2, 0)
    depth = grain_px * log_uniform(rng, 0.25, 1.0)
    height = (pits + stones * rng.uniform(0.03, 0.25)) * depth

    edges = blur(canvas.groove_under(rng, gap, width_px), 0.5 + width_px * rng.uniform(0.1, 0.35))
    edges = np.clip(edges * (1.3 - stones * rng.uniform(0.15, 0.5)), 0, 1)
    crack_depth = depth * rng.uniform(0.75, 1.45) + width_px * rng.uniform(0.3, 0.8) + 0.7
    sunk = crack_depth * np.exp(noise(rng, shape, log_uniform(rng, 6, 40)) * rng.uniform(0.15, 0.5))
    cracked = height * (1 - edges * 0.6) - edges * sunk
    sky = rng.uniform(0.15, 0.5)
    gloom = rng.uniform(-0.15, 0.7) / sunk.mean()  # below zero, dust brightens the hollows
    gains = [_lit(canvas, each, 2 + grain_px + width_px, sky, gloom) for each in (height, cracked)]
    glare = rng.uniform(0, 1.5)  # bare stone at a lip is paler than the binder
    pitted, cracked = (gain + np.maximum(gain - 1, 0) * glare for gain in gains)
    if chance(rng, 0.18):  # stretches are level with dust, and show as a smooth, pale band
        silt = step(blur(gap, 0.5 + width_px / 4) * 1.7 - 0.5, 0.6)
        silt *= step(noise(rng, shape, 25 + 3 * width_px) + 0.3, 1)
        cracked += (float(pitted[::4, ::4].mean()) * rng.uniform(1.2, 1.9) - cracked) * silt
    return pitted, cracked


def stony_asphalt(
    rng: Generator, canvas: Canvas, gap: Floats, width_px: float, stone_px: float
) -> tuple[Floats, Floats]:
    """As `ravelled_asphalt`, from so close that the crack opens the binder between stones."""
    shape = canvas.shape
    sand = noise(rng, shape, log_uniform(rng, 1.2, 2.5)) + noise(rng, shape, stone_px / 4 + 1)
    proud, gone = np.zeros((2, *shape), np.float32)
    shade = sand * np.float32(rng.uniform(0.08, 0.35))
    pale = rng.uniform(0, 0.8)
    near = blur(gap, 0.5 + width_px * rng.uniform(0.15, 0.35))
    for size_px in (stone_px / 2.4, stone_px):
        inside_px, stone = _pebbles(rng, shape, size_px)
        count = stone.max() + 1
        share = np.bincount(stone.ravel(), near.ravel()) / np.bincount(stone.ravel()).clip(1)
        is_lost = (share > rng.uniform(0.3, 0.6)) & (rng.random(count) < rng.uniform(0.5, 1))
        on = step(inside_px, 1.2)
        tones = rng.normal(pale, rng.uniform(0.15, 0.5), count).astype(np.float32)[stone]
        shade += (tones + sand * 0.09 - shade) * on
        proud += (np.sqrt(np.maximum(inside_px, 0) * size_px) * 0.6 - proud) * on
        gone += (is_lost[stone] - 1 - gone) * on
    binder = np.clip(1 + gone, 0, 1)
    voids = step(noise(rng, shape, stone_px * 0.45) - rng.uniform(0.4, 2.2), 0.6) * (proud < 0.5)
    height = proud * rng.uniform(0.15, 0.8) + sand * 0.25 - voids * stone_px * rng.uniform(0.1, 0.4)
    opened = step(near * (1 + sand * 0.12) - rng.uniform(0.3, 0.5), 0.3) * binder
    opened *= step(noise(rng, shape, stone_px * rng.uniform(0.7, 2)) + rng.uniform(0.7, 2.5), 1.2)
    depth = stone_px * rng.uniform(0.25, 0.7) + width_px * 0.2
    cracked = height - (blur(opened, 0.8) + near * rng.uniform(0, 0.5)) * depth
    sky = rng.uniform(0.3, 1)
    gloom = rng.uniform(0.7, 2.6) / depth
    albedo = np.exp(shade - shade.mean())
    gains = [albedo * _lit(canvas, each, stone_px * 0.6, sky, gloom) for each in (height, cracked)]
    return gains[0], gains[1]


def porous_asphalt(rng: Generator, canvas: Canvas) -> None:
    """Draw packed stones with dark voids between them, which are not a pattern of cracks."""
    stone_px = log_uniform(rng, 5, 22)
    inside_px, stone = _pebbles(rng, canvas.shape, stone_px)
    tones = rng.normal(0, rng.uniform(0.05, 0.35), stone.max() + 1).astype(np.float32)[stone]
    packed = noise(rng, canvas.shape, stone_px) * stone_px * rng.uniform(0.03, 0.12)
    canvas.scale(np.exp(tones))
    canvas.filter(step(-inside_px - packed, 1.5), log_uniform(rng, 0.1, 0.6))


def _pebbles(rng: Generator, shape: Shape, size_px: float) -> tuple[Floats, Ints]:
    """How far each pixel lies inside its stone, and that stone's number."""
    away, stone = voronoi_cells(rng, shape, size_px)
    borders = cv2.morphologyEx(stone.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2)))
    inside = cv2.distanceTransform((borders == 0).view(np.uint8), cv2.DIST_L2, 3)
    radii = rng.uniform(0.1, 1, stone.max() + 1).astype(np.float32) * size_px
    inside = blur(inside, 0.8) - size_px * rng.uniform(0.04, 0.16)
    return np.minimum(inside, radii[stone] - away), stone
