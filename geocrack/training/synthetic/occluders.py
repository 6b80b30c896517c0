"""What hides a surface: verges, trees, vehicles, roofs, water, snow and an orthomosaic's collar."""

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Floats
from geocrack.training.synthetic.canvas import Canvas
from geocrack.training.synthetic.cracks import rasterise
from geocrack.training.synthetic.fields import (
    Shape,
    blur,
    chance,
    clouds,
    cover,
    distance_to_curve,
    distance_to_line,
    heading,
    log_uniform,
    noise,
    rounded_box,
    shifted,
    somewhere,
    step,
    tint,
)
from geocrack.training.synthetic.paths import tree_limb


def foliage(rng: Generator, shape: Shape, leaf_px: float, depth: float) -> Floats:
    """The light of grass (little `depth`) or of a crown with dark gaps between its leaves."""
    green = np.array([rng.uniform(0.45, 1.1), 1, rng.uniform(0.12, 0.65)])
    is_dry = chance(rng, 0.45)
    if is_dry:  # scrub: grey leaves over brown litter
        green = np.array([rng.uniform(0.85, 1.4), 1, rng.uniform(0.55, 0.95)])
    leaves = noise(rng, shape, leaf_px, rng.uniform(1, 2)) + noise(rng, shape, leaf_px * 2.5)
    clumps = clouds(rng, shape, leaf_px * rng.uniform(6, 16), 0.6)
    gloom = np.minimum(leaves * 0.6 + clumps * 0.7 + 0.4, 0)
    gain = np.exp(depth * (0.25 * leaves + gloom)) * log_uniform(rng, 0.06, 0.4)
    hue = np.exp(clouds(rng, shape, 50, 0.7) * (0.12 + 0.1 * is_dry) + leaves * 0.05)
    blue = np.exp(noise(rng, shape, leaf_px * 3) * 0.15 - np.minimum(clumps, 0) * 0.15)
    return cv2.merge([gain * hue * float(green[0]), gain, gain * blue * float(green[2])])


def _hide(canvas: Canvas, share: Floats, light: Floats) -> None:
    canvas.paint(share, light)
    canvas.hidden = np.maximum(canvas.hidden, share)


def _one_side(rng: Generator, shape: Shape, angle: float, ragged_px: float) -> Floats:
    """The share of each pixel on one side of a ragged line; now and then, the whole scene."""
    edge = distance_to_curve(rng, shape, somewhere(rng, shape, 0.1), angle, 0.4)
    if chance(rng, 0.5):
        edge = -edge
    if chance(rng, 0.33):
        edge += 1000
    return step(edge + clouds(rng, shape, log_uniform(rng, 10, 70), 0.6) * ragged_px, 1.5)


def verge(rng: Generator, canvas: Canvas, angle: float, ground: Floats) -> None:
    """Cover one side of the scene with the texture `ground`, often behind a kerb."""
    share = _one_side(rng, canvas.shape, angle, log_uniform(rng, 0.5, 20))
    rim = blur(shifted(share, canvas.downsun * rng.uniform(0, 4)), log_uniform(rng, 0.7, 3))
    if chance(rng, 0.5):  # a kerb, and dirt in the gutter
        near = blur(share, log_uniform(rng, 4, 16))
        dirt = np.clip(near * 5 + noise(rng, canvas.shape, 9) * near * 2, 0, 1)
        canvas.filter(dirt, rng.uniform(0.6, 1.1) * np.array([1.1, 1, 0.85]))
        canvas.filter(step(near - 0.16, 0.04), rng.uniform(0.25, 0.9))
        canvas.paint(step(near - rng.uniform(0.2, 0.3), 0.04), canvas.level * rng.uniform(0.9, 2))
    canvas.filter(rim, rng.uniform(0.2, 1))
    _hide(canvas, share, ground)


def tree(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Cover one side of the scene with a tree's crown, which casts a shadow."""
    shape = canvas.shape
    crown = Canvas(foliage(rng, shape, log_uniform(rng, 1.5, 7), rng.uniform(0.6, 1.7)), 0, 0)
    for _ in range(rng.integers(0, 4)):
        length = rng.uniform(100, 400)
        width = log_uniform(rng, 1.5, 8)
        limbs = rasterise(
            shape, tree_limb(rng, somewhere(rng, shape), rng.uniform(0, 7), length, width)
        )
        crown.filter(shifted(limbs, canvas.downsun * 2), 0.4)
        bark = log_uniform(rng, 0.02, 0.6) * tint(rng, 0.15)
        crown.paint(limbs * step(noise(rng, shape, 12) + 0.8, 0.5), bark)
    if chance(rng, 0.5):  # the shadows of taller trees
        gaps = step(clouds(rng, shape, log_uniform(rng, 25, 90), 0.7) - rng.uniform(0, 1), 0.5)
        crown.filter(gaps, log_uniform(rng, 0.08, 0.4) * np.array([0.85, 1, 1.4]))
    share = _one_side(rng, shape, angle, rng.uniform(10, 40))
    shadow = blur(shifted(share, canvas.downsun * rng.uniform(5, 80)), 1.5)
    canvas.filter(shadow, rng.uniform(0.15, 0.6) * np.array([0.8, 1, 1.3]))
    _hide(canvas, share, crown.light)


def _paintwork(rng: Generator) -> Floats:
    """The colour of a vehicle or a steel roof: mostly white, silver, grey or black."""
    level = rng.uniform(0.25, 0.9) if chance(rng, 0.55) else log_uniform(rng, 0.015, 0.3)
    return level * tint(rng, 0.04 if chance(rng, 0.65) else 0.8)


def _ribs(rng: Generator, across: Floats, pitch_px: float) -> Floats:
    """The height of corrugations, or of narrow ribs, in sheet metal."""
    waves = np.sin(across * np.float32(2 * np.pi / pitch_px))
    return step(waves - rng.uniform(0, 0.9), log_uniform(rng, 0.2, 2)) * pitch_px * 0.1


def vehicle(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Draw a car or a van from above, with its shadow."""
    shape = canvas.shape
    length = log_uniform(rng, 130, 1400)
    centre = somewhere(rng, shape, 0.1)
    size = length * np.array([1, rng.uniform(0.33, 0.45)])
    squareness = log_uniform(rng, 4, 30)

    def panel(forward: float, scale: tuple[float, float]) -> Floats:
        middle = centre + heading(angle) * forward * length
        return cover(shape, [rounded_box(middle, size * scale, angle, squareness)])

    body = panel(0, (1, 1))
    gloss = np.exp(noise(rng, shape, length / 5) * log_uniform(rng, 0.005, 0.2))
    car = Canvas(cv2.merge([gloss * each for each in _paintwork(rng)]), canvas.sun_angle, 0.7)
    glass = log_uniform(rng, 0.01, 0.1) * tint(rng, 0.2)
    if chance(rng, 0.5):
        bonnet = panel(0.33, (0.28, 0.78))
        roof = panel(-0.1, (0.36, 0.7))
        car.filter(4 * bonnet * (1 - bonnet), 0.2)
        car.paint(np.maximum(panel(-0.07, (0.62, 0.86)) - roof, 0), glass)
    else:
        roof = panel(-0.13, (0.66, 0.8))
        car.paint(panel(0.29, (0.11, 0.85)), glass)
        across = distance_to_line(shape, centre, angle + np.pi / 2 * chance(rng, 0.4))
        ribs = _ribs(rng, across, length * rng.uniform(0.03, 0.1))
        car.scale(car.shading(ribs * roof * rng.uniform(0, 0.6) * chance(rng, 0.6)))
    car.scale(car.shading(blur(body + roof, length / 40) * length / 20 * rng.random()))
    shadow = blur(shifted(body, canvas.downsun * length * rng.uniform(0.01, 0.15)), 2)
    canvas.filter(shadow, rng.uniform(0.15, 0.5) if chance(rng, 0.75) else 1)
    _hide(canvas, body, car.light)


def steel_roof(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Cover one side of the scene with ribbed sheets, which may be rusty."""
    shape = canvas.shape
    across = distance_to_line(shape, somewhere(rng, shape), angle + np.pi / 2)
    pitch_px = log_uniform(rng, 5, 70)
    sheets = np.sin(np.floor(across / (pitch_px * 4)) * 7) * rng.uniform(0, 0.1)
    gain = np.exp(sheets + clouds(rng, shape, 90) * rng.uniform(0, 0.06))
    roof = Canvas(cv2.merge([gain * each for each in _paintwork(rng)]), angle + 0.5, 1)
    roof.scale(roof.shading(_ribs(rng, across, pitch_px) * log_uniform(rng, 0.3, 3)))
    if chance(rng, 0.25):
        roof.filter(step(clouds(rng, shape, 40, 0.7) - 1, 1), np.array([0.7, 0.4, 0.25]))
    share = _one_side(rng, shape, angle, 0)
    canvas.filter(blur(shifted(share, canvas.downsun * rng.uniform(3, 60)), 1.5), 0.25)
    _hide(canvas, share, roof.light)


def _pools(rng: Generator, shape: Shape, angle: float, ragged_px: float) -> Floats:
    """The share of each pixel that water or snow covers: in patches, or on one side of a line."""
    if chance(rng, 0.6):
        return _one_side(rng, shape, angle, ragged_px)
    patches = clouds(rng, shape, log_uniform(rng, 120, 300), rng.uniform(0.1, 0.4))
    return step(patches + rng.uniform(-0.3, 0.8), log_uniform(rng, 0.03, 0.3))


def water(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Draw water that is rippled or calm, and green, muddy or blue with the sky."""
    shape = canvas.shape
    waves = noise(rng, shape, log_uniform(rng, 3, 25), stretch=rng.uniform(2, 6))
    gain = np.exp(waves * log_uniform(rng, 0.01, 0.3) + noise(rng, shape, 130) * 0.1)
    gain *= log_uniform(rng, 0.02, 0.3)
    colours = np.array([[0.5, 1, 0.8], [1.3, 1, 0.55], [0.65, 1, 1.6]], np.float32)
    colour = rng.choice(colours) * tint(rng, 0.12)
    _hide(canvas, _pools(rng, shape, angle, 3), cv2.merge([gain * each for each in colour]))


def snow(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Draw snow: bright and softly heaped, and blue where it faces away from the sun."""
    shape = canvas.shape
    size_px = log_uniform(rng, 12, 90)
    lit = canvas.shading(clouds(rng, shape, size_px, 0.2) * size_px * log_uniform(rng, 0.01, 0.12))
    lit *= np.exp(noise(rng, shape, rng.uniform(1, 3)) * log_uniform(rng, 0.005, 0.05))
    colour = rng.uniform(0.6, 0.95) * np.exp(np.array([-1, 0, 1.5]) * rng.uniform(0, 0.08))
    powers = (1, 0.85, 0.6)
    light = cv2.merge(
        [lit**power * float(each) for power, each in zip(powers, colour, strict=True)]
    )
    _hide(canvas, _pools(rng, shape, angle, log_uniform(rng, 3, 25)), light)


def collar(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Draw the black or white that fills an orthomosaic outside its imagery."""
    for turn in (0, np.pi / 2)[: rng.integers(1, 3)]:
        inward = heading(angle + turn + np.pi / 2)
        point = np.array(canvas.shape[::-1]) * (0.5 + inward * rng.uniform(0.2, 0.49))
        edge = distance_to_line(canvas.shape, point, angle + turn)
        edge += noise(rng, canvas.shape, log_uniform(rng, 10, 200)) * log_uniform(rng, 0.1, 8)
        _hide(canvas, step(edge, 1), np.full(3, 0.0 if chance(rng, 0.8) else 1.0))


SHARES = {snow: 0.035, water: 0.035, vehicle: 0.09, steel_roof: 0.035, tree: 0.07, collar: 0.03}
"""The share of scenes that have each."""
