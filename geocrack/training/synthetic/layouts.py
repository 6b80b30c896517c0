"""The random choice of a scene's kind of surface, and of the style and layout of its cracks."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from geocrack.training.synthetic import paths
from geocrack.training.synthetic.fields import Shape, chance, heading, log_uniform, somewhere
from geocrack.training.synthetic.paths import CrackPath, CrackStyle

_KINDS = {
    "weathered": 0.18,
    "distant": 0.17,  # a road from so far that its cracks are about a pixel wide
    "ravelled": 0.19,
    "stony": 0.05,  # asphalt from close by
    "clean": 0.12,
    "sealed": 0.08,
    "paved": 0.21,
}
"""The share of scenes of each kind."""
_PATTERNED = {"weathered": 0.45, "distant": 0.6, "ravelled": 0.35, "stony": 0.1, "clean": 0.7}
"""For each kind, the share of its scenes that have a crack pattern."""
_SEAMED = {"distant": 0.5, "ravelled": 0.2, "stony": 0.25, "weathered": 0.15}
"""For each kind, the share of its scenes that have a crack along a paving joint."""
_CELLS_PX = {"distant": (4, 32), "ravelled": (24, 140), "stony": (40, 140)}
"""The width of a pattern's cells. In a rough surface, finer ones cannot be told from its pits."""
_LAYOUTS = {"free": 0.58, "parallel": 0.21, "braid": 0.12, "short": 0.09}
"""The shares of the layouts of all other scenes."""


@dataclass(frozen=True, slots=True)
class SceneDesign:
    """What is chosen before a scene is drawn."""

    kind: str
    angle: float
    """The scene's main direction, such as that of the road."""
    grain_px: float
    """The size of the surface's aggregate."""
    style: CrackStyle


@dataclass(frozen=True, slots=True)
class CrackLayout:
    """A scene's cracks."""

    paths: list[CrackPath]
    cell_px: float | None = None
    """If they form a pattern, the size of its cells."""
    seam: CrackPath | None = None
    """The one of them that follows a paving joint, if any."""


def random_design(rng: Generator) -> SceneDesign:
    """Choose a kind of scene, and cracks whose size and course suit it."""
    angle = rng.uniform(0, 2 * np.pi) if chance(rng, 0.6) else rng.normal(0, 0.02)
    kind = str(rng.choice(list(_KINDS), p=list(_KINDS.values())))
    width = log_uniform(rng, 0.45, 6) if chance(rng, 0.7) else log_uniform(rng, 5, 60)
    grain = log_uniform(rng, 1.5, 6) * (1 + width / 7)
    if kind == "ravelled":
        grain = log_uniform(rng, 1.6, 8 if width < 8 else 14)
        width = grain * log_uniform(rng, 0.5, 1.4)
    elif kind == "stony":
        grain = log_uniform(rng, 6, 26)
        width = grain * log_uniform(rng, 0.55, 1.6)
    elif kind == "distant":
        grain = log_uniform(rng, 1.2, 2.5)
        width = log_uniform(rng, 0.6, 2.4)
    elif kind == "paved":
        width = log_uniform(rng, 1.2, 6)
        grain = log_uniform(rng, 1.5, 5)
    elif kind == "sealed":
        width = log_uniform(rng, 5, 50)
    elif kind == "clean" and chance(rng, 0.2):
        width = rng.uniform(20, 60)
    return SceneDesign(kind, angle, grain, _random_style(rng, kind, width, grain))


def _random_style(rng: Generator, kind: str, width_px: float, grain_px: float) -> CrackStyle:
    if kind == "sealed":
        zigzag_px = log_uniform(rng, 15, 50)
        jaggedness, unevenness = (0.06, 0.14), (0.03, 0.15)
    elif kind == "distant":
        zigzag_px = rng.uniform(2.5, 5)
        jaggedness, unevenness = (0.12, 0.42), (0.3, 0.7)
    elif kind == "clean":
        zigzag_px = log_uniform(rng, 4, 45)
        jaggedness, unevenness = (0.05, 0.22), (0, 0.2)
    else:
        zigzag_px = grain_px * 1.2 + width_px * 0.5
        jaggedness, unevenness = (0.07, 0.36), (0.12, 0.55)
    rounded = (kind == "sealed" or (kind == "clean" and width_px < 16)) and chance(
        rng, 0.65 if kind == "sealed" else 0.3
    )
    if rounded:
        zigzag_px = log_uniform(rng, 18, 70) + 1.5 * width_px
        jaggedness = (0.14, 0.32)
    return CrackStyle(
        width_px=width_px,
        grain_px=zigzag_px,
        jaggedness=rng.uniform(*jaggedness),
        unevenness=rng.uniform(*unevenness),
        rounded=rounded,
        blunt=kind in ("clean", "sealed") and chance(rng, 0.7),
    )


def random_cracks(rng: Generator, shape: Shape, design: SceneDesign) -> CrackLayout:
    """Lay out a scene's cracks: a pattern, a braid, a seam, or lines with their branches."""
    if chance(rng, _PATTERNED.get(design.kind, 0)) and not design.style.rounded:
        layout = _random_pattern(rng, shape, design)
    else:
        layout = CrackLayout(_random_lines(rng, shape, design))
    if not chance(rng, _SEAMED.get(design.kind, 0)):
        return layout
    seam = _paving_joint(rng, shape, design)
    if layout.cell_px is None and chance(rng, 0.5):
        return CrackLayout([seam], seam=seam)
    return replace(layout, paths=[*layout.paths, seam], seam=seam)


def _paving_joint(rng: Generator, shape: Shape, design: SceneDesign) -> CrackPath:
    """The crack between two lanes of asphalt. It is ragged, but from afar all but straight."""
    middle = somewhere(rng, shape, 0.15)
    reach = heading(design.angle) * max(shape)
    is_distant = design.kind == "distant"
    jaggedness = log_uniform(rng, *((0.012, 0.07) if is_distant else (0.07, 0.2)))
    style = replace(design.style, jaggedness=jaggedness, unevenness=rng.uniform(0.15, 0.35))
    sway_px = log_uniform(rng, 30, 120) if is_distant else style.grain_px * 4
    points = paths.wander(rng, middle - reach, middle + reach, style, sway_px)
    return paths.with_widths(rng, points, style, rng.uniform(1, 2.2) if is_distant else 1)


def _random_lines(rng: Generator, shape: Shape, design: SceneDesign) -> list[CrackPath]:
    style, angle = design.style, design.angle
    layout = rng.choice(list(_LAYOUTS), p=list(_LAYOUTS.values()))
    if style.rounded or style.width_px > 20:
        layout = "short" if style.width_px < 7 and chance(rng, 0.3) else "free"
    if layout == "short":
        return [paths.short_crack(rng, shape, style, angle) for _ in range(rng.integers(4, 14))]
    if layout == "braid":
        return paths.braid(rng, shape, style, angle)
    lines: list[CrackPath] = []
    for number in range(rng.integers(2, 5) if layout == "parallel" else rng.integers(1, 3)):
        turn = rng.normal(0, 0.15) if layout == "parallel" else rng.uniform(0, np.pi)
        width = style.width_px * (rng.uniform(0.4, 1) if number else 1)
        lines += paths.branching(rng, shape, replace(style, width_px=width), angle + turn)
    return lines


def _random_pattern(rng: Generator, shape: Shape, design: SceneDesign) -> CrackLayout:
    """An area of alligator cracking, or a narrow band of it as in a wheel path."""
    across = log_uniform(rng, *_CELLS_PX.get(design.kind, (28, 130))) + 4 * design.style.width_px
    cell = across * np.array([log_uniform(rng, 1, 1.8 if chance(rng, 0.65) else 4.5), 1])
    size = np.array([rng.uniform(300, 800), rng.uniform(120, 550)]) + cell
    if chance(rng, 0.25):
        size = np.array([800, across * rng.uniform(2.5, 5)])
    size = np.minimum(size, 30 * cell)
    centre = somewhere(rng, shape, 0.3)
    lines = paths.alligator_cracking(rng, centre, size, design.angle, cell, design.style)
    return CrackLayout(lines, float(np.sqrt(cell.prod())))
