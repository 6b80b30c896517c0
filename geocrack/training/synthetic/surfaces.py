"""The sound surface: its texture, its relief and its dirt."""

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import LINEAR, Bytes, Floats
from geocrack.training.synthetic.canvas import Canvas
from geocrack.training.synthetic.fields import (
    Shape,
    blur,
    chance,
    clouds,
    log_uniform,
    noise,
    somewhere,
    step,
    tint,
    voronoi_cells,
)


def texture_from_photo(rng: Generator, shape: Shape, photo: Bytes, zoom: float) -> Floats:
    """The linear light of a random part of a photo, turned and enlarged `zoom` times."""
    while zoom < 0.62:
        photo = cv2.pyrDown(photo)
        zoom *= 2
    angle = rng.uniform(0, 360) if chance(rng, 0.5) else 90 * rng.integers(4) + rng.normal(0, 1)
    centre = somewhere(rng, photo.shape[:2], 0.25)
    turn = cv2.getRotationMatrix2D(centre.tolist(), float(angle), zoom)
    turn[:, 2] += np.array(shape[::-1]) / 2 - centre
    part = cv2.warpAffine(photo, turn, shape[::-1], borderMode=cv2.BORDER_REFLECT_101)
    return cv2.LUT(part, LINEAR)


def recoloured(rng: Generator, light: Floats, level: float) -> Floats:
    """A texture brought to the mean light `level`, often with another colour cast."""
    mean = light[::8, ::8].mean(axis=(0, 1)) + 1e-4
    kept = 1.0 if chance(rng, 0.25) else rng.uniform(0, 0.6)
    gain = level / mean * (mean / mean.mean()) ** kept * tint(rng, 0.14)
    return cv2.transform(light, np.diag(gain))


def aggregate(rng: Generator, shape: Shape, stone_px: float, contrast: float) -> Floats:
    """The texture of stones in a binder, as a gain around 1 for `Canvas.scale`."""
    if stone_px < 5:
        stones = noise(rng, shape, max(stone_px * 0.7, 1))
        stones += np.maximum(stones - 1, 0) * rng.uniform(0, 1.5)  # a few glint
        return np.exp(contrast * (0.55 * stones + 0.3 * noise(rng, shape, 1.2)))
    distance, stone = voronoi_cells(rng, shape, stone_px)
    shades = rng.normal(0.2, 0.7, stone.max() + 1).astype(np.float32)
    sizes = rng.uniform(0.25, 0.8, len(shades)).astype(np.float32) * stone_px
    sand = noise(rng, shape, max(stone_px / 5, 1.2))
    inside = step(sizes[stone] - distance + sand * stone_px / 10, 1.5)
    voids = step(noise(rng, shape, stone_px * 0.6) - rng.uniform(0.3, 2), 0.8) * (1 - inside)
    shade = inside * (shades[stone] + 0.6) - 0.5 + sand * (0.6 - 0.25 * inside) - 2 * voids
    return np.exp(contrast * shade)


def roughen(rng: Generator, canvas: Canvas, grain_px: float, depth: float) -> None:
    """Add bumps or pits, lit by the sun."""
    height = noise(rng, canvas.shape, grain_px) + 0.7 * noise(rng, canvas.shape, grain_px * 2.3)
    if chance(rng, 0.6):
        height = np.minimum(height + rng.uniform(-0.3, 1.2), 0) * np.float32(1.5)
    if chance(rng, 0.5):  # worn in places only
        height *= step(noise(rng, canvas.shape, log_uniform(rng, 30, 200)) + 0.5, 2.5)
    gloom = np.exp(np.minimum(height, 0) * depth * rng.uniform(0.1, 0.6))
    canvas.scale(canvas.shading(height * (depth * grain_px * 0.6)) * gloom)


def emboss(rng: Generator, canvas: Canvas, grain_px: float) -> None:
    """Give a flat texture its relief back: pale stones stand proud of the dark binder."""
    light = np.log(canvas.light[..., 1] + 1e-3)
    detail = light - blur(light, 2 + 2 * grain_px)
    detail = np.clip(detail / (detail[::3, ::3].std() + 0.01), -3, 3)
    height = blur(detail, log_uniform(rng, 0.5, 1.6)) * rng.uniform(0, 1.6)
    canvas.scale(np.exp(detail * rng.uniform(0.05, 0.45)) * canvas.shading(height))


def weather(rng: Generator, canvas: Canvas) -> None:
    """Add uneven light, stains, run-off streaks and specks."""
    shape = canvas.shape
    canvas.scale(np.exp(clouds(rng, shape, log_uniform(rng, 40, 300)) * rng.uniform(0.02, 0.18)))
    if chance(rng, 0.35):
        stain = clouds(rng, shape, log_uniform(rng, 20, 160), rng.uniform(0.2, 0.6))
        stain -= rng.uniform(0.3, 1.5)
        gain = log_uniform(rng, 0.35, 1.7) * tint(rng, 0.12)
        canvas.filter(step(stain, log_uniform(rng, 0.1, 2.5)), gain)
    if chance(rng, 0.25):
        streaks = noise(rng, shape, log_uniform(rng, 2, 12), stretch=log_uniform(rng, 8, 60))
        streaks = np.maximum(streaks - rng.uniform(-0.5, 1), 0) * step(noise(rng, shape, 90), 2)
        canvas.scale(np.exp(streaks * rng.uniform(-0.55, 0.2)))
    if chance(rng, 0.4):
        specks = noise(rng, shape, log_uniform(rng, 2, 9), stretch=rng.uniform(1, 2))
        canvas.filter(step(specks - rng.uniform(1.8, 2.7), 0.4), log_uniform(rng, 0.12, 2.2))
