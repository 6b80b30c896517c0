"""What lies on a sound surface and might be taken for a crack.

Each public function draws one kind on the canvas. `angle` is the scene's main direction, such as
that of the road.
"""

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
    noise_along,
    ribbon,
    rounded_box,
    shifted,
    somewhere,
    step,
    tint,
)
from geocrack.training.synthetic.paths import CrackStyle, alligator_cracking, tree_limb

_YELLOW = np.array([1.25, 0.9, 0.2])


def _stripe(distance: Floats, width_px: float) -> Floats:
    """The share of each pixel in a stripe, from its distance to the stripe's middle."""
    return np.clip(width_px / 2 + 0.5 - np.abs(distance), 0, min(width_px, 1))


def _random_arc(
    rng: Generator, shape: Shape, angle: float, length_px: float, bend: float
) -> Floats:
    """The points of a smooth arc at a random place."""
    along = np.linspace(-0.5, 0.5, 40)
    aside = (along**2 * rng.normal(0, bend) + along**3 * rng.normal(0, bend)) * length_px
    course = np.outer(along * length_px, heading(angle))
    return somewhere(rng, shape, 0.1) + course + np.outer(aside, heading(angle + np.pi / 2))


def markings(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Road markings: white or yellow, single or repeated, solid or dashed, and worn."""
    shape = canvas.shape
    is_crazed = chance(rng, 0.25)
    width = log_uniform(rng, 40, 170) if is_crazed else log_uniform(rng, 3, 80)
    point = somewhere(rng, shape, 0.2 * is_crazed)
    distance = distance_to_curve(rng, shape, point, angle, 0.15)
    distance += noise(rng, shape, 3) * rng.uniform(0, 0.5)
    paint = _stripe(distance, width)
    for copy in range(1, rng.choice([1, 2, 4], p=[0.55, 0.35, 0.1])):
        paint += _stripe(distance - copy * width * log_uniform(rng, 1.06, 2), width)
    if chance(rng, 0.35):
        along = distance_to_line(shape, point, angle + np.pi / 2)
        paint *= step(np.sin(along / (width * 2 + 15)), 0.02)  # dashed
    paint = np.minimum(paint, 1) * step(clouds(rng, shape, 12, 0.9) + rng.uniform(0.7, 4), 1)
    if is_crazed:
        paint *= 1 - _crazing(rng, shape, width * rng.uniform(0.14, 0.3))
    colour = canvas.level * rng.uniform(1.6, 4) * (_YELLOW if chance(rng, 0.35) else 1)
    if chance(rng, 0.25):  # tyres do not reach the grit and dirt against its edge
        beside = blur(_stripe(distance - rng.uniform(1, 7), width), rng.uniform(0.7, 2.5))
        grit = step(beside + noise(rng, shape, log_uniform(rng, 2, 6)) * 0.25 - 0.75, 0.3)
        canvas.filter(grit * beside * (1 - _stripe(distance, width)), rng.uniform(0.3, 0.75))
    canvas.paint(paint * rng.uniform(0.5, 0.95), colour)


def _crazing(rng: Generator, shape: Shape, cell_px: float) -> Floats:
    """The gaps in old, thick paint. They are in the paint alone, and so no distress."""
    cell_px = max(cell_px, 12)
    width_px = cell_px * log_uniform(rng, 0.04, 0.14)
    style = CrackStyle(width_px=width_px, grain_px=cell_px / 4, jaggedness=0.2, unevenness=0.4)
    size_px = np.full(2, 1.6 * max(shape))
    centre = np.array(shape[::-1]) / 2
    return rasterise(shape, alligator_cracking(rng, centre, size_px, 0, np.full(2, cell_px), style))


def joints(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Sawn joints, formwork marks and kerbs: ruled lines, with a change of shade across them."""
    for direction in [angle, angle + np.pi / 2][: rng.integers(1, 3)]:
        point = somewhere(rng, canvas.shape)
        distance = distance_to_curve(rng, canvas.shape, point, direction, 0.05)
        if chance(rng, 0.5):
            canvas.filter(step(distance, 1), log_uniform(rng, 0.65, 1.5) * tint(rng, 0.04))
        if chance(rng, 0.4):
            spacing = log_uniform(rng, 25, 250)
            distance -= np.rint(distance / spacing) * spacing
        width = log_uniform(rng, 0.7, 10 if chance(rng, 0.8) else 45)
        groove = _stripe(distance, width)
        if chance(rng, 0.3):
            groove = np.maximum(groove, _stripe(distance - width * 2 - rng.uniform(2, 12), width))
        dirt = step(noise(rng, canvas.shape, log_uniform(rng, 15, 120)) + rng.uniform(0.5, 3), 3)
        canvas.filter(groove * dirt, log_uniform(rng, 0.05, 1.4))
        canvas.scale(canvas.shading(blur(groove, 0.7) * rng.uniform(-2, 1)))


def fittings(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Bolt pockets, tie holes, covers and patches: closed, regular and rimmed with dirt."""
    shape = canvas.shape
    size = log_uniform(rng, 7, 150)
    sides = size * np.array([1, log_uniform(rng, 0.3, 1.2)])
    squareness = log_uniform(rng, 1.6, 12)
    centres = [somewhere(rng, shape) for _ in range(rng.integers(1, 3 + int(60 / size)))]
    wedge = rng.uniform(0, 0.8) * chance(rng, 0.5)
    for share in [1, rng.uniform(0.6, 0.85), rng.uniform(0.2, 0.45)][: rng.integers(1, 4)]:
        centres = [centre + rng.normal(0, size * 0.03, 2) for centre in centres]
        outlines = [rounded_box(each, sides * share, angle, squareness, wedge) for each in centres]
        inside = cover(shape, outlines)
        soft = blur(inside, log_uniform(rng, 0.6, 3))
        canvas.filter(inside, log_uniform(rng, 0.2, 1.4) * tint(rng, 0.12))
        rim = 4 * soft * (1 - soft) * step(noise(rng, shape, size / 3 + 3) + 1.2, 2)
        canvas.filter(rim, rng.uniform(0.15, 0.9))
        overhang = inside * (1 - blur(shifted(inside, canvas.downsun * size * 0.08), 1 + size / 30))
        canvas.filter(overhang, log_uniform(rng, 0.12, 1))
        canvas.scale(canvas.shading(soft * rng.normal(0, 2.5)))


def bolt_pockets(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Bolt pockets and niches in a lining: rounded hollows, darkest where the walls are steep."""
    shape = canvas.shape
    size = log_uniform(rng, 35, 130)
    sides = size * np.array([1, rng.uniform(0.45, 1.1)])
    outlines = []
    for _ in range(rng.integers(3, 8)):
        centre = somewhere(rng, shape)
        own_sides = sides * rng.uniform(0.8, 1.2)
        turn = angle + rng.integers(4) * np.pi / 2
        squareness = rng.uniform(1.8, 5)
        outlines.append(rounded_box(centre, own_sides, turn, squareness, rng.uniform(0, 0.95)))
    inside = cover(shape, outlines)
    bowl = blur(inside, log_uniform(rng, 1.5, size / 9))
    grime = np.exp(clouds(rng, shape, log_uniform(rng, 5, 25), 0.7) * rng.uniform(0.05, 0.4))
    soft = blur(inside, log_uniform(rng, 0.5, 2))
    canvas.filter(np.minimum(soft * grime**0.3, 1.1), rng.uniform(0.3, 0.95) * tint(rng, 0.12))
    wall = np.clip(soft * (1 - shifted(bowl, canvas.downsun * rng.uniform(0, 4))) * 2 * grime, 0, 1)
    canvas.filter(wall, log_uniform(rng, 0.08, 0.7))
    canvas.scale(canvas.shading(-bowl * rng.uniform(0, 8)))
    for outline in outlines:  # a washer and a nut
        centre = outline.mean(axis=0) + rng.normal(0, size / 14, 2)
        for share in (1, 0.55):
            ring = rounded_box(
                centre, sides.min() * 0.55 * share * rng.uniform(0.7, 1, 2), angle, 2
            )
            cv2.polylines(inside, [ring.astype(np.int32)], True, 2, int(rng.integers(1, 4)))
    rings = blur(np.maximum(inside - 1, 0), 0.9)
    canvas.filter(np.minimum(rings * grime, 1), rng.uniform(0.2, 0.9))


def trails(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Trails of water or dirt, and scribbles of chalk: they bend smoothly and keep their width."""
    is_chalk = chance(rng, 0.4)
    width = log_uniform(rng, 1, 3) if is_chalk else log_uniform(rng, 2.5, 12)
    strokes = []
    for _ in range(rng.integers(3, 12)):
        count = int(rng.uniform(15, 60) if is_chalk else rng.uniform(30, 150))
        sway = noise_along(rng, count, 7 if is_chalk else 14)
        sway = sway.cumsum() * 0.25 if is_chalk else sway * 0.14
        course = heading(angle + sway).T.cumsum(axis=0) * 2
        strokes.append(ribbon(somewhere(rng, canvas.shape) + course, width))
    marks = blur(cover(canvas.shape, strokes), 0.4 if is_chalk else width * rng.uniform(0.15, 0.5))
    patchy = step(noise(rng, canvas.shape, 4 if is_chalk else 50) + 1.3, 2)
    canvas.filter(marks * patchy, rng.uniform(1.4, 4) if is_chalk else rng.uniform(0.55, 0.9))


def lettering(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Stamped numbers, stencils and chalk."""
    ink = np.zeros(canvas.shape, np.uint8)
    size = log_uniform(rng, 0.6, 3)
    x, y = somewhere(rng, canvas.shape, 0.15) * (0.5, 1)
    text = "".join(rng.choice(list("0123456789ABCKRSXZ-/+#()"), rng.integers(2, 9)))
    cv2.putText(ink, text, (int(x), int(y)), int(rng.integers(8)), size, 255, 1, cv2.LINE_AA)
    turn = cv2.getRotationMatrix2D((x, y), -np.degrees(angle), 1)
    marks = cv2.warpAffine(ink, turn, canvas.shape[::-1]) / np.float32(255)
    if chance(rng, 0.4):  # only the edges of a stamp hold dirt
        marks = cv2.morphologyEx(marks, cv2.MORPH_GRADIENT, np.ones((2, 2)))
    canvas.filter(marks, rng.choice([0.25, 0.5, 2.2]) * tint(rng, 0.3))


def scuffs(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Scratches and tyre marks."""
    spread = rng.choice([0.05, 1.5])
    width = log_uniform(rng, 0.6, 14)
    arcs = [
        _random_arc(rng, canvas.shape, rng.normal(angle, spread), log_uniform(rng, 25, 700), 0.15)
        for _ in range(rng.integers(1, 9))
    ]
    marks = blur(cover(canvas.shape, (ribbon(arc, width) for arc in arcs)), 0.4 + width / 5)
    canvas.filter(marks * step(noise(rng, canvas.shape, 40) + 1, 2), log_uniform(rng, 0.55, 1.7))


def scratches(rng: Generator, canvas: Canvas, angle: float) -> None:
    """A tool dragged to and fro: thin, even strokes that cross and turn back sharply."""
    strokes = []
    point = somewhere(rng, canvas.shape, 0.1)
    for turn in range(rng.integers(1, 12)):
        course = angle + turn * np.pi + rng.normal(0, 0.45)
        arc = _random_arc(rng, canvas.shape, course, log_uniform(rng, 30, 130), 0.2)
        strokes.append(arc - arc[0] + point)
        point = strokes[-1][-1 if chance(rng, 0.7) else 0]
    width = log_uniform(rng, 0.9, 3)
    marks = blur(cover(canvas.shape, (ribbon(each, width) for each in strokes)), 0.4 + width / 5)
    canvas.filter(marks * step(noise(rng, canvas.shape, 30) + 1.5, 2), rng.uniform(0.4, 0.85))


def cables(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Up to three cables side by side, with their shadows."""
    width = log_uniform(rng, 1, 12)
    arc = _random_arc(rng, canvas.shape, angle, 900, rng.uniform(0, 0.5))
    apart = heading(angle + np.pi / 2) * (width + log_uniform(rng, 1, 40))
    cable = cover(canvas.shape, (ribbon(arc + apart * n, width) for n in range(rng.integers(1, 4))))
    shadow = blur(shifted(cable, canvas.downsun * width * rng.uniform(0.4, 2)), 0.5 + width / 3)
    canvas.filter(shadow, rng.uniform(0.3, 0.85))
    canvas.paint(cable, canvas.level * log_uniform(rng, 0.06, 1.6) * tint(rng, 0.15))
    canvas.scale(1 + (canvas.shading(blur(cable, width / 3) * width) - 1) * cable)
    canvas.unlabelled = np.maximum(canvas.unlabelled, cable)


def power_lines(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Thin wires high above the ground, which an orthomosaic may show wavering."""
    shape = canvas.shape
    point = somewhere(rng, shape, 0.2)
    distance = distance_to_curve(rng, shape, point, rng.uniform(0, np.pi), 0.3)
    distance += noise(rng, shape, log_uniform(rng, 30, 120)) * log_uniform(rng, 0.02, 0.5)
    width = log_uniform(rng, 0.7, 5)
    places = np.cumsum(rng.uniform(0.5, 1.5, rng.integers(2, 6))) * log_uniform(rng, 8, 60)
    wires = sum(_stripe(distance - place, width) for place in places - places.mean())
    wires = blur(np.minimum(wires, 1), log_uniform(rng, 0.4, 1.5))
    canvas.paint(wires, canvas.level * (rng.uniform(0.05, 0.5) if chance(rng, 0.65) else 2.5))
    canvas.unlabelled = np.maximum(canvas.unlabelled, wires)


def shadows(rng: Generator, canvas: Canvas, angle: float) -> None:
    """The shadow of a wall, a pole or wire, a tree in leaf, or a bare one."""
    shape = canvas.shape
    point = somewhere(rng, shape)
    kind = rng.choice(["wall", "pole", "leaves", "twigs"], p=[0.2, 0.2, 0.4, 0.2])
    if kind == "wall":
        ragged = clouds(rng, shape, 60) * rng.uniform(0, 6)
        shade = step(distance_to_line(shape, point, angle) + ragged, 1)
    elif kind == "pole":
        distance = distance_to_line(shape, point, rng.uniform(0, np.pi))
        shade = _stripe(distance, log_uniform(rng, 1.5, 30))
    elif kind == "leaves":
        foliage = clouds(rng, shape, log_uniform(rng, 8, 50), rng.uniform(0.4, 0.9))
        shade = step(foliage + distance_to_line(shape, point, angle) / rng.uniform(30, 150), 0.2)
    else:
        root = point - heading(angle) * 250
        shade = rasterise(shape, tree_limb(rng, root, angle, 500, log_uniform(rng, 4, 18)))
    penumbra = log_uniform(rng, 1.2 if kind == "twigs" else 0.6, 4 if chance(rng, 0.6) else 14)
    sky = np.exp(np.array([-1, 0, 1.3]) * rng.uniform(0, 0.35))
    canvas.filter(blur(shade, penumbra), log_uniform(rng, 0.1, 0.6) * sky)


def litter(rng: Generator, canvas: Canvas, angle: float) -> None:
    """Stones, leaves and sticks, each with its shadow."""
    size = log_uniform(rng, 5, 80)
    outlines = []
    for _ in range(rng.integers(2, 12)):
        centre = somewhere(rng, canvas.shape)
        sides = size * np.array([rng.uniform(0.5, 1.3), log_uniform(rng, 0.12, 1)])
        corners = rounded_box(centre, sides, rng.normal(angle, 2), squareness=2)[::4]
        outlines.append(corners + rng.normal(0, size * 0.045, corners.shape))
    things = cover(canvas.shape, outlines)
    shadow = blur(shifted(things, canvas.downsun * size * rng.uniform(0.05, 0.3)), 0.7)
    canvas.filter(shadow, log_uniform(rng, 0.05, 0.4))
    canvas.paint(things, canvas.level * log_uniform(rng, 0.4, 3) * tint(rng, 0.3))
    facets = canvas.shading(noise(rng, canvas.shape, size / 4 + 1) * size * rng.uniform(0, 0.08))
    canvas.scale(1 + (facets - 1) * things)
    canvas.unlabelled = np.maximum(canvas.unlabelled, things)


UNDER_CRACKS = {
    markings: 0.27,
    joints: 0.3,
    fittings: 0.17,
    bolt_pockets: 0.12,
    trails: 0.1,
    lettering: 0.08,
    scuffs: 0.14,
    scratches: 0.06,
}
"""What is drawn before the cracks, each with the share of scenes that have it."""
OVER_CRACKS = {cables: 0.08, litter: 0.12, shadows: 0.18}
"""The same for what is drawn after the cracks."""
