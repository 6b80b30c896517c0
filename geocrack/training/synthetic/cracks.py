"""How cracks look: open, lit by the sun, dusty, damp, leached or sealed.

Throughout, `gap` is the share of each pixel that lies inside a crack.
"""

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Floats
from geocrack.training.synthetic.canvas import Canvas
from geocrack.training.synthetic.fields import (
    Shape,
    blur,
    chance,
    clouds,
    cover,
    log_uniform,
    noise,
    ribbon,
    shifted,
    step,
    tint,
)
from geocrack.training.synthetic.paths import CrackPath


def rasterise(shape: Shape, paths: list[CrackPath]) -> Floats:
    """The share of each pixel that the paths cover."""
    return cover(shape, (ribbon(path.points, path.widths_px) for path in paths))


def carve(canvas: Canvas, gap: Floats, floor: Floats | float) -> None:
    """Draw a clean crack, whose floor reflects the share `floor` of the surface's light."""
    canvas.scale(1 - gap * (1 - floor))


def weathered(
    rng: Generator, canvas: Canvas, gap: Floats, width_px: float, grain_px: float
) -> None:
    """Draw a crack as it is found outdoors: open, a shallow groove, dusty or leached."""
    variation = noise(rng, canvas.shape, log_uniform(rng, 4, 40) + width_px)
    if width_px > 2.5 and chance(rng, 0.75):
        gap = _with_ragged_edges(rng, canvas, gap, width_px, grain_px)
    if width_px < 6 and chance(rng, 0.35):  # closed or choked here and there: a row of dashes
        dashes = noise(rng, gap.shape, log_uniform(rng, 2.5, 8) + width_px) + rng.uniform(-0.1, 0.9)
        gap = gap * (1 - step(-dashes, 0.8) * rng.uniform(0.6, 1))

    kind = rng.choice(["open", "groove", "dusty", "leached"], p=[0.55, 0.25, 0.15, 0.05])
    kind = "open" if width_px > 12 else kind
    if kind == "leached" or chance(rng, 0.25):
        _stain_beside(rng, canvas, gap, width_px, variation, is_leached=kind == "leached")
    if kind == "groove":  # it shows as a shadow beside a lit lip
        canvas.sun_slant = max(canvas.sun_slant, rng.uniform(0.5, 1))
    if kind == "groove" or chance(rng, 0.45):
        groove = canvas.groove_under(rng, gap, width_px)
        bevel = blur(groove, rng.uniform(0.5, 1.1) + width_px * rng.uniform(0.05, 0.3))
        depth = (width_px * 0.5 + 1.5) * rng.uniform(0.5, 1.6) * np.exp(0.35 * variation)
        canvas.scale(canvas.shading(-bevel * depth))
        sunlit = rng.random() * shifted(gap, canvas.downsun * width_px * 0.6)
        gap = gap * (1 - sunlit) if kind == "groove" else gap

    if kind == "dusty":
        _fill_with_dust(rng, canvas, gap, variation)
        return
    darkest, palest = {"open": (0.03, 0.6), "groove": (0.2, 0.8), "leached": (0.15, 1)}[kind]
    palest = min(palest, 0.35) if width_px > 8 and kind == "open" else palest
    debris = variation + noise(rng, canvas.shape, max(min(grain_px, width_px / 2), 1.5))
    floor = log_uniform(rng, darkest, palest) * np.exp(debris * rng.uniform(0.05, 0.6))
    carve(canvas, gap, np.minimum(floor, 1.05))
    if width_px > 4 and chance(rng, 0.25):  # soil or moss in it
        colour = np.array([0.9, 1.15, 0.45] if chance(rng, 0.3) else [1.3, 0.95, 0.6])
        canvas.paint(gap * step(debris - 0.5, 1), canvas.level * rng.uniform(0.3, 0.9) * colour)


def _with_ragged_edges(
    rng: Generator, canvas: Canvas, gap: Floats, width_px: float, grain_px: float
) -> Floats:
    """The gap with crumbled edges. In asphalt it takes the binder and goes round the stones."""
    size_px = min(max(grain_px, width_px / 4), width_px) * 0.8 + 1
    crumbs = noise(rng, canvas.shape, size_px) * rng.uniform(0.1, 0.55)
    near = blur(gap, width_px * 0.35)
    if chance(rng, 0.4):
        return step(near * (1 + crumbs) - 0.45, 0.25) * 0.85 + gap * 0.15
    light = np.log(canvas.light[..., 1] + 1e-3)
    binder = blur(light, size_px * 1.5) - blur(light, size_px / 12 + 0.5)
    binder /= binder[::4, ::4].std() + 0.02
    gap = step(near * (1 + crumbs * 0.6 + binder * rng.uniform(0.25, 0.7)) - 0.45, 0.25)
    if width_px > 6 and chance(rng, 0.6):  # loose stones fill it, with dark voids between them
        stones = np.abs(noise(rng, canvas.shape, size_px * rng.uniform(0.6, 1.3))) - binder * 0.25
        gap *= 1 - step(stones - rng.uniform(0.3, 1.1), 0.3) * rng.uniform(0.6, 0.95)
    return gap


def _stain_beside(
    rng: Generator, canvas: Canvas, gap: Floats, width: float, variation: Floats, is_leached: bool
) -> None:
    """Draw a white crust of calcite along a leached crack, and damp or dust along any other."""
    stain = blur(gap, width * 0.5 + log_uniform(rng, 1, 7))
    stain = np.clip(stain / (stain.max() + 1e-6) * (1.2 + 0.6 * variation), 0, 1)
    if is_leached:
        crust = step(stain * (1 + 0.25 * noise(rng, canvas.shape, 3, stretch=3)) - 0.55, 0.4)
        canvas.paint(crust * rng.uniform(0.5, 1), canvas.level * rng.uniform(1.7, 3))
    else:
        canvas.filter(stain, log_uniform(rng, 0.55, 1.4) * tint(rng, 0.05))


def _fill_with_dust(rng: Generator, canvas: Canvas, gap: Floats, variation: Floats) -> None:
    """Traffic pumps fines out onto the surface, so the crack is pale, and dark only in places."""
    spread_px = log_uniform(rng, 0.3, 2.2)
    dust = np.minimum(blur(gap, spread_px) * (1 + spread_px / 2), 1) * step(variation + 1.3, 1.5)
    canvas.filter(dust, rng.uniform(1.5, 2.8) * np.array([1.1, 1, 0.85]) ** rng.uniform(0, 2))
    carve(canvas, gap * step(-variation - rng.uniform(-0.5, 2), 1), 0.3)


def pumped(rng: Generator, canvas: Canvas, gap: Floats) -> None:
    """Draw cracks that show only by the pale or reddish soil that has come up through them."""
    spread_px = log_uniform(rng, 0.4, 1.4)
    dust = np.minimum(blur(gap, spread_px) * (1 + spread_px), 1)
    dust *= step(noise(rng, canvas.shape, log_uniform(rng, 10, 60)) + 1.2, 3)
    soil = np.array([1.15, 1, 0.85]) ** rng.uniform(0, 2.5)
    canvas.filter(np.minimum(blur(gap, 7) * rng.uniform(0, 3), 1), soil)
    canvas.filter(dust, rng.uniform(1.3, 2.2) * soil)


def fade(canvas: Canvas, sound: Floats, gap: Floats, width_px: float, ratio: float) -> None:
    """Weaken a crack until it stands out only `ratio` times more than the surface's texture.

    `sound` is the green light before the crack was drawn. Real road cracks are mostly this faint.
    """
    scale = 1 + width_px / 5
    change = (canvas.light[..., 1] + 1e-3) / sound
    strength = float((blur(np.abs(change - 1), scale) * gap).sum() / (gap.sum() + 1e-6))
    texture = np.log(sound[::2, ::2])
    clutter = float(np.median(np.abs(blur(texture, scale / 2) - blur(texture, scale * 1.5))))
    kept = min(ratio * (clutter * 1.2 + 0.016 + 0.005 * width_px) / (strength + 1e-6), 1)
    canvas.scale((1 + (change - 1) * kept) / change)


def damp(rng: Generator, canvas: Canvas, gap: Floats, width_px: float) -> None:
    """Draw a dark band with ragged edges along a crack, which dries last after rain."""
    reach_px = width_px * 0.5 + log_uniform(rng, 0.8, 3.5)
    wet = blur(gap, reach_px) * (2.5 * reach_px / width_px)
    wet *= np.exp(clouds(rng, canvas.shape, log_uniform(rng, 12, 70), 0.6) * rng.uniform(0.15, 0.5))
    canvas.filter(step(wet - 0.6, rng.uniform(0.3, 1.1)), rng.uniform(0.4, 0.8))


def two_tones(rng: Generator, canvas: Canvas, seam: CrackPath) -> None:
    """Give the surface another tone on one side of a crack, as two lanes or a patch have."""
    run = seam.points[-1] - seam.points[0]
    aside = run[::-1] * (-1, 1)
    outline = np.vstack([seam.points, seam.points[-1] + aside, seam.points[0] + aside])
    gain = np.exp(rng.normal(0, log_uniform(rng, 0.08, 0.6)))
    canvas.filter(cover(canvas.shape, [outline]), gain * tint(rng, 0.04))


def sealant(rng: Generator, canvas: Canvas, band: Floats) -> None:
    """Draw a band of bitumen: even, smooth and darker than the road."""
    sheen = np.exp(noise(rng, canvas.shape, log_uniform(rng, 3, 25)) * rng.uniform(0.03, 0.15))
    colour = canvas.level * rng.uniform(0.1, 0.55) * tint(rng, 0.04)
    canvas.paint(band * rng.uniform(0.8, 1), cv2.merge([sheen * each for each in colour]))
    canvas.scale(canvas.shading(blur(band, 1.0) * 0.5))
