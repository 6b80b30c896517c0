"""Random scenes to learn from, with their truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Bytes, Flags, Floats, grown
from geocrack.core.samples import UNKNOWN, Sample
from geocrack.training.synthetic import cracks, lookalikes, occluders, paths, relief, surfaces
from geocrack.training.synthetic.camera import Camera
from geocrack.training.synthetic.canvas import Canvas, foreshortened
from geocrack.training.synthetic.fields import (
    Shape,
    blur,
    chance,
    heading,
    log_uniform,
    somewhere,
    tint,
)
from geocrack.training.synthetic.paths import Habit, Path

_LOOKS = {
    "weathered": 0.35,
    "crazed": 0.03,
    "ravelled": 0.35,
    "stony": 0.1,
    "clean": 0.12,
    "sealed": 0.05,
}
"""With the share of scenes that have each."""
_LAYOUTS = {"free": 0.52, "parallel": 0.19, "braid": 0.11, "seam": 0.1, "short": 0.08}
_FADED = {"weathered": 0.65, "ravelled": 0.3}
_NETS = {"weathered": 0.2, "crazed": 1, "ravelled": 0.35, "stony": 0.1, "clean": 0.1}
_CELLS_PX = {"crazed": (8, 24), "ravelled": (24, 140), "stony": (40, 140)}
"""Across. In a rough surface, finer cells cannot be told from its pits."""
_SLANTED = 0.14
"""The share of scenes that are seen as from a vehicle."""
_THINNEST_LABEL_PX = 2.8
_FRINGE_WEIGHT = 0.2
"""Of the 2 px beside a crack. In coarse texture its place is less sure than its presence."""
_CROWDED = 0.09
"""Where thin labels cover more of the ground than this, they weigh less, or nets would rule."""
_NARROWEST_SEALANT_PX = 7
"""A narrower band cannot be told from an open crack."""
_FAINTEST = 1.15
"""A crack must stand out this many times more than the texture around it to count in the loss."""


@dataclass(frozen=True, slots=True)
class Scenes:
    """Draws scenes on crack-free pictures. With none, every texture is made up."""

    built: Sequence[Bytes] = ()
    """Surfaces that can crack."""
    natural: Sequence[Bytes] = ()
    """Soil, gravel and plants."""
    shape: Shape = (384, 384)

    def __call__(self, rng: Generator) -> Sample:
        rows, columns = self.shape
        slant = log_uniform(rng, 1.4, 3) if chance(rng, _SLANTED) else 1
        return replace(self, shape=(round(rows * slant), columns))._seen(rng, self.shape)

    def _seen(self, rng: Generator, shape: Shape) -> Sample:
        """The scene foreshortened to `shape`."""
        angle = rng.uniform(0, 2 * np.pi) if chance(rng, 0.6) else rng.normal(0, 0.02)
        look = str(rng.choice(list(_LOOKS), p=list(_LOOKS.values())))
        habit, grain = _habit(rng, look)
        width, ravelled = habit.width_px, look in ("ravelled", "stony")
        canvas = self._surface(rng, grain, plain=ravelled or look == "crazed", bare=look == "stony")
        if look == "sealed":  # it is told from an open crack by hiding the road's grain
            stone_px, contrast = log_uniform(rng, 1.5, 6), log_uniform(rng, 0.1, 0.45)
            canvas.scale(surfaces.aggregate(rng, self.shape, stone_px, contrast))
        is_sound = chance(rng, 0.18)
        busy = 2.2 if is_sound else 0.6 if ravelled else 1
        for draw, share in lookalikes.BENEATH.items():
            if chance(rng, share * busy):
                draw(rng, canvas, angle)

        lines = [] if is_sound else _layout(rng, self.shape, habit, angle, look)
        gap = cracks.gap_of(self.shape, lines)
        sound = canvas.light[..., 1] + 1e-3
        if ravelled:
            lay = relief.stones if look == "stony" else relief.ravel
            pitted, cracked = lay(rng, canvas, gap, width, grain)
            sound *= pitted
            canvas.scale(cracked)
        elif look == "sealed":
            cracks.sealant(rng, canvas, gap)
        elif look == "clean":
            is_white = width < 10 and not habit.rounded and chance(rng, 0.35)  # with calcite
            floors = (1.6, 3.5) if is_white else (0.03, 0.3 if width < 10 else 0.2)
            cracks.carve(canvas, gap, log_uniform(rng, *floors))
        elif lines:
            cracks.weathered(rng, canvas, gap, width, grain)
        if lines and width < 7 and chance(rng, _FADED.get(look, 0)):
            cracks.fade(canvas, sound, gap, width, log_uniform(rng, 1.9, 5.5))
        if lines and width < 7 and look != "sealed" and chance(rng, 0.1):
            cracks.damp(rng, canvas, gap, width)
        signal = np.abs((canvas.light[..., 1] + 1e-3) / sound - 1)

        self._cover(rng, canvas, angle)
        canvas.foreshorten(shape)
        gap, signal = foreshortened(gap, shape), foreshortened(signal, shape)
        camera = Camera.random(rng)
        if width > 5 and chance(rng, 0.12):  # out of focus
            camera = replace(camera, blur_px=rng.uniform(1.5, 1.5 + min(width / 5, 3)))
        rgb = camera.shoot(rng, canvas.light)

        squash = np.divide(shape, self.shape)[::-1]
        thin = [Path(line.points * squash, np.array([_THINNEST_LABEL_PX])) for line in lines]
        crack = (np.maximum(gap, cracks.gap_of(shape, thin)) > 0.5) & (canvas.hidden < 0.5)
        doubtful = _too_faint(rgb, signal, crack, width) | (crack & (canvas.unlabelled > 0))
        weight = np.where(grown(crack, 2) & ~crack, np.float32(_FRINGE_WEIGHT), np.float32(1))
        weight[grown(doubtful, 2)] = 0
        crowding = blur(crack.astype(np.float32), 14) * min(_THINNEST_LABEL_PX / width, 1)
        weight *= np.sqrt(_CROWDED / np.maximum(crowding, _CROWDED))
        band = 0 if look != "sealed" else 255 if width >= _NARROWEST_SEALANT_PX else UNKNOWN
        sealant = np.where(crack, band, UNKNOWN).astype(np.uint8)
        return Sample.of(rgb, crack, weight, sealant, (canvas.hidden < 0.5) * np.uint8(255))

    def _texture(self, rng: Generator, pictures: Sequence[Bytes], zoom: float = 1) -> Floats:
        picture = pictures[int(rng.integers(len(pictures)))]
        return surfaces.photographed(rng, self.shape, picture, zoom * log_uniform(rng, 0.45, 1.8))

    def _surface(self, rng: Generator, grain_px: float, *, plain: bool, bare: bool) -> Canvas:
        level = log_uniform(rng, 0.07, 0.55)
        photographed = bool(self.built) and chance(rng, 0.5 if plain else 0.8)
        if photographed:
            zoom = 1 if plain else np.clip(grain_px / 7, 1, 2)
            light = surfaces.recoloured(rng, self._texture(rng, self.built, zoom), level)
        else:
            light = np.tile(level * tint(rng, 0.14), (*self.shape, 1))
        canvas = Canvas(light, rng.uniform(0, 2 * np.pi), rng.uniform(0.1, 1))
        if photographed and not plain and chance(rng, 0.3):
            surfaces.emboss(rng, canvas, grain_px)
        elif not bare and chance(rng, 0.8 if not photographed else 0.55 if grain_px > 7 else 0.3):
            stone = grain_px * rng.uniform(0.5, 1.6)
            canvas.scale(
                surfaces.aggregate(
                    rng, self.shape, stone, log_uniform(rng, 0.08, 0.3 if plain else 0.7)
                )
            )
        if not plain and chance(rng, 0.35):
            surfaces.roughen(rng, canvas, max(grain_px * 0.7, 1.3), log_uniform(rng, 0.08, 0.8))
        surfaces.weather(rng, canvas)
        return canvas

    def _cover(self, rng: Generator, canvas: Canvas, angle: float) -> None:
        if chance(rng, 0.12):
            if self.natural and chance(rng, 0.65):
                ground = self._texture(rng, self.natural) * log_uniform(rng, 0.8, 2.5)
            else:
                ground = occluders.foliage(
                    rng, self.shape, rng.uniform(1.2, 3), rng.uniform(0.15, 0.5)
                )
            occluders.verge(rng, canvas, angle, ground)
            if chance(rng, 0.5):
                lookalikes.litter(rng, canvas, angle)
        for draw, share in (lookalikes.ABOVE | occluders.SHARES).items():
            if chance(rng, share):
                draw(rng, canvas, angle)


def _layout(rng: Generator, shape: Shape, habit: Habit, angle: float, look: str) -> list[Path]:
    if chance(rng, _NETS.get(look, 0)) and not habit.rounded:
        return _net(rng, shape, habit, angle, log_uniform(rng, *_CELLS_PX.get(look, (14, 140))))
    kind = rng.choice(list(_LAYOUTS), p=list(_LAYOUTS.values()))
    if habit.rounded or habit.width_px > 20:
        kind = "short" if habit.width_px < 7 and chance(rng, 0.3) else "free"
    if kind == "short":
        return [paths.short(rng, shape, habit, angle) for _ in range(rng.integers(4, 14))]
    if kind == "braid":
        return paths.braid(rng, shape, habit, angle)
    if kind == "seam":  # along a paving joint or a lift line: straight, but ragged
        middle, reach = somewhere(rng, shape, 0.15), heading(angle) * max(shape)
        ragged = replace(habit, unevenness=max(habit.unevenness, 0.25), jaggedness=0.2)
        line = paths.wander(rng, middle - reach, middle + reach, ragged, habit.grain_px * 4)
        return [paths.opened(rng, line, ragged)]
    lines: list[Path] = []
    for count in range(rng.integers(2, 5) if kind == "parallel" else rng.integers(1, 3)):
        turn = rng.normal(0, 0.15) if kind == "parallel" else rng.uniform(0, np.pi)
        width = habit.width_px * (rng.uniform(0.4, 1) if count else 1)
        lines += paths.branching(rng, shape, replace(habit, width_px=width), angle + turn)
    return lines


def _net(rng: Generator, shape: Shape, habit: Habit, angle: float, cell_px: float) -> list[Path]:
    """A patch of cells, flattened if seen from a vehicle, or a braid along one crack."""
    across = cell_px + 5 * habit.width_px
    cell = across * np.array([log_uniform(rng, 1, 1.8 if chance(rng, 0.55) else 4.5), 1])
    size = np.array([rng.uniform(300, 700), rng.uniform(120, 450)]) + cell
    if chance(rng, 0.25):
        size = np.array([800, across * rng.uniform(2.5, 5)])
    size = np.minimum(size, 22 * cell)
    return paths.fatigue(rng, somewhere(rng, shape, 0.3), size, angle, cell, habit)


def _habit(rng: Generator, look: str) -> tuple[Habit, float]:
    """How a scene's cracks run, and the size of its surface's grain."""
    width = log_uniform(rng, 0.45, 6) if chance(rng, 0.7) else log_uniform(rng, 5, 60)
    grain = log_uniform(rng, 1.5, 6) * (1 + width / 7)
    if look == "ravelled":
        grain = log_uniform(rng, 1.6, 8 if width < 8 else 14)
        width = grain * log_uniform(rng, 0.5, 1.4)
    elif look == "stony":
        grain = log_uniform(rng, 6, 26)
        width = grain * log_uniform(rng, 0.55, 1.6)
    zigzag, jagged, uneven = grain * 1.2 + width * 0.5, (0.07, 0.36), (0.12, 0.55)
    if look == "sealed":
        width, zigzag = log_uniform(rng, 5, 50), log_uniform(rng, 15, 50)
        jagged, uneven = (0.06, 0.14), (0.03, 0.15)
    elif look == "crazed":  # a net from afar
        grain, width = log_uniform(rng, 1.2, 2.5), log_uniform(rng, 0.7, 2)
        zigzag, jagged, uneven = rng.uniform(2.5, 5), (0.2, 0.42), (0.35, 0.7)
    elif look == "clean":
        width = rng.uniform(20, 60) if chance(rng, 0.2) else width
        zigzag, jagged, uneven = log_uniform(rng, 4, 45), (0.05, 0.22), (0, 0.2)
    rounded = (look == "sealed" or (look == "clean" and width < 16)) and chance(rng, 0.65)
    if rounded:
        zigzag, jagged = log_uniform(rng, 18, 70) + 1.5 * width, (0.14, 0.32)
    habit = Habit(
        width_px=width,
        grain_px=zigzag,
        jaggedness=rng.uniform(*jagged),
        unevenness=rng.uniform(*uneven),
        rounded=rounded,
        blunt=look in ("clean", "sealed") and chance(rng, 0.7),
    )
    return habit, grain


def _too_faint(rgb: Bytes, signal: Floats, crack: Flags, width_px: float) -> Flags:
    """The parts of cracks that texture drowns or that the camera clipped."""
    scale = 1 + width_px / 5
    grey = rgb[..., 1].astype(np.float32)
    light = np.log(grey + 12) * 2.2
    texture = np.abs(blur(light, scale) - blur(light, scale * 3))
    inside = crack.astype(np.float32)
    beside = 1 - cv2.dilate(inside, np.ones((7, 7)))
    # A mean of roots, so that one strong edge, such as a shadow's, counts for little.
    roots = blur(np.sqrt(texture) * beside, 12 + width_px) / (blur(beside, 12 + width_px) + 1e-3)
    clutter = roots**2
    strength = blur(blur(signal, scale) * inside, 9) / (blur(inside, 9) + 1e-3)
    return crack & ((strength < _FAINTEST * clutter + 0.02) | (blur(grey, 2) > 250))
