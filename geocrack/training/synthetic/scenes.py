"""Whole synthetic scenes, with their ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Bytes, Flags, Floats, grown
from geocrack.training.samples import UNKNOWN, Sample
from geocrack.training.synthetic import cracks, lookalikes, occluders, paving, relief, surfaces
from geocrack.training.synthetic.camera import SimulatedCamera
from geocrack.training.synthetic.canvas import Canvas, foreshortened
from geocrack.training.synthetic.fields import Shape, blur, chance, log_uniform, tint
from geocrack.training.synthetic.layouts import (
    CrackLayout,
    SceneDesign,
    random_cracks,
    random_design,
)
from geocrack.training.synthetic.paths import CrackPath
from geocrack.training.targets import between_cracks

_RELIEFS = {"ravelled": relief.ravelled_asphalt, "stony": relief.stony_asphalt}
"""The kinds of scene whose surface and cracks are drawn together, as one relief."""
_FADED = {"weathered": 0.65, "ravelled": 0.3, "distant": 0.6}
"""For each kind of scene, the share whose cracks are made faint."""
_CLUTTER = {"ravelled": 0.6, "stony": 0.6, "distant": 0.5, "paved": 0.2}
"""For each kind of scene, how often it has look-alikes, against the usual."""
_NEVER_IN = dict.fromkeys(
    ("distant", "ravelled", "stony"), (lookalikes.joints, lookalikes.scratches, lookalikes.trails)
)
"""Look-alikes that asphalt does not have. A thin, straight line in it is a crack."""
_SLANTED = 0.14
"""The share of scenes that are seen as from a vehicle."""
_SHRUNK = 0.3
"""The share of the scenes of ravelled asphalt that are drawn large, and then shrunk."""
_TRACEABLE_CELLS_PX = 11
"""In a finer pattern, single cracks are left out of the loss."""
_WIDEST_PATTERN_CELLS_PX = 120
"""The network sees too little of a coarser pattern to know it for one."""
_FAINTEST_PATTERN = 0.05
"""A pattern whose cracks change the light by less than this share cannot be seen."""
_THINNEST_LABEL_PX = 2.8
_FRINGE_WEIGHT = 0.2
"""The weight of the 2 px beside a crack, whose place is less sure than its presence."""
_CROWDED = 0.09
"""Where thin labels cover more than this share they weigh less, or patterns would rule the loss."""
_NARROWEST_SEALANT_PX = 7
"""A narrower band of sealant cannot be told from an open crack."""
_FAINTEST = 1.15
"""A crack must stand out this many times more than the texture around it to count in the loss."""


@dataclass(frozen=True, slots=True)
class SceneGenerator:
    """A `SampleSource` of scenes, drawn on crack-free photos or else on made-up textures."""

    built: Sequence[Bytes] = ()
    """Photos of surfaces that can crack."""
    natural: Sequence[Bytes] = ()
    """Photos of soil, gravel and plants."""
    shape: Shape = (384, 384)

    def __call__(self, rng: Generator) -> Sample:
        slant = log_uniform(rng, 1.4, 3) if chance(rng, _SLANTED) else 1
        design = random_design(rng)
        is_shrunk = design.kind == "ravelled" and slant == 1 and chance(rng, _SHRUNK)
        zoom = rng.uniform(1.7, 3.2) if is_shrunk else 1
        shape = (round(self.shape[0] * slant * zoom), round(self.shape[1] * zoom))
        width = design.style.width_px / zoom
        canvas = self._surface(rng, shape, design)
        is_sound = chance(rng, 0.7 if design.kind == "paved" else 0.18)
        clutter = _CLUTTER.get(design.kind, 1) * (2.2 if is_sound else 1)
        for draw, share in lookalikes.UNDER_CRACKS.items():
            if chance(rng, share * clutter) and draw not in _NEVER_IN.get(design.kind, ()):
                draw(rng, canvas, design.angle)
        layout = CrackLayout([]) if is_sound else random_cracks(rng, shape, design)
        if layout.seam and chance(rng, 0.5):
            cracks.two_tones(rng, canvas, layout.seam)
        gap = cracks.rasterise(shape, layout.paths)
        contrast = _draw_cracks(rng, canvas, design, gap, is_cracked=bool(layout.paths))
        self._cover(rng, canvas, design.angle)

        canvas.foreshorten(self.shape)
        camera = SimulatedCamera.random(rng)
        if width > 5 and chance(rng, 0.12):  # out of focus
            camera = replace(camera, blur_px=rng.uniform(1.5, 1.5 + min(width / 5, 3)))
        elif design.kind == "paved" and chance(rng, 0.25):  # from a passing vehicle
            camera = replace(camera, blur_px=rng.uniform(0.9, 2), noise=0.003, sharpening=0)
        rgb = camera.shoot(rng, canvas.light)
        crack = _crack_label(gap, layout.paths, self.shape) & (canvas.hidden < 0.5)
        contrast = foreshortened(contrast, self.shape)
        faint = _too_faint(rgb, contrast, crack, width)
        cell_px = layout.cell_px and layout.cell_px / zoom / np.sqrt(slant)
        if cell_px and cell_px < _TRACEABLE_CELLS_PX:
            faint = crack
        return Sample.of(
            rgb,
            crack,
            _weight(crack, faint | (crack & (canvas.unlabelled > 0)), width),
            sealed=_sealed_band(crack, design),
            surface=(canvas.hidden < 0.5) * np.uint8(255),
            blocks=(canvas.blocks - canvas.hidden > 0.5) * np.uint8(255),
            pattern=_pattern_band(crack, contrast, cell_px),
        )

    def _surface(self, rng: Generator, shape: Shape, design: SceneDesign) -> Canvas:
        """The sound surface. It is kept plain where a relief or a fine pattern is to follow."""
        grain_px = design.grain_px
        is_plain = design.kind in (*_RELIEFS, "distant")
        level = log_uniform(rng, 0.07, 0.55)
        is_photo = bool(self.built) and chance(rng, 0.5 if is_plain else 0.8)
        if is_photo:
            zoom = 1 if is_plain else np.clip(grain_px / 7, 1, 2)
            light = surfaces.recoloured(rng, _texture(rng, shape, self.built, zoom), level)
        else:
            light = np.tile(level * tint(rng, 0.14), (*shape, 1))
        canvas = Canvas(light, rng.uniform(0, 2 * np.pi), rng.uniform(0.1, 1))
        with_aggregate = 0.8 if not is_photo else 0.55 if grain_px > 7 else 0.3
        if is_photo and not is_plain and chance(rng, 0.3):
            surfaces.emboss(rng, canvas, grain_px)
        elif design.kind != "stony" and chance(rng, with_aggregate):
            stone_px = grain_px * rng.uniform(0.5, 1.6)
            contrast = log_uniform(rng, 0.08, 0.3 if is_plain else 0.7)
            canvas.scale(surfaces.aggregate(rng, shape, stone_px, contrast))
        if not is_plain and chance(rng, 0.35):
            surfaces.roughen(rng, canvas, max(grain_px * 0.7, 1.3), log_uniform(rng, 0.08, 0.8))
        surfaces.weather(rng, canvas)
        if design.kind == "sealed":  # sealant is told from an open crack by hiding the road's grain
            stone_px = log_uniform(rng, 1.5, 6)
            canvas.scale(surfaces.aggregate(rng, shape, stone_px, log_uniform(rng, 0.1, 0.45)))
        if design.kind in ("paved", "distant") and chance(rng, 0.35):  # too far for grain to show
            canvas.paint(np.full(shape, rng.uniform(0.5, 0.9)), blur(canvas.light, 6))
        if design.kind == "paved":
            if chance(rng, 0.3):  # granite, or concrete with its stones exposed
                stone_px = rng.uniform(1.5, 4)
                canvas.scale(surfaces.aggregate(rng, shape, stone_px, rng.uniform(0.1, 0.4)))
            paving.pave(rng, canvas, design.angle)
        elif design.kind in ("weathered", "clean") and chance(rng, 0.12):
            relief.porous_asphalt(rng, canvas)
        return canvas

    def _cover(self, rng: Generator, canvas: Canvas, angle: float) -> None:
        """Draw what lies over the cracks: a verge, litter, shadows, trees, vehicles and wires."""
        if chance(rng, 0.13):
            if self.natural and chance(rng, 0.5):
                ground = _texture(rng, canvas.shape, self.natural) * log_uniform(rng, 0.8, 2.5)
            else:
                blade_px = rng.uniform(1.2, 3)
                ground = occluders.foliage(rng, canvas.shape, blade_px, rng.uniform(0.15, 0.5))
            occluders.verge(rng, canvas, angle, ground)
            if chance(rng, 0.5):
                lookalikes.litter(rng, canvas, angle)
        for draw, share in (lookalikes.OVER_CRACKS | occluders.SHARES).items():
            if chance(rng, share):
                draw(rng, canvas, angle)
        if chance(rng, 0.07):
            lookalikes.power_lines(rng, canvas, angle)


def _texture(rng: Generator, shape: Shape, photos: Sequence[Bytes], zoom: float = 1) -> Floats:
    photo = photos[int(rng.integers(len(photos)))]
    return surfaces.texture_from_photo(rng, shape, photo, zoom * log_uniform(rng, 0.45, 1.8))


def _draw_cracks(
    rng: Generator, canvas: Canvas, design: SceneDesign, gap: Floats, *, is_cracked: bool
) -> Floats:
    """Draw the cracks that `gap` covers, and return the relative change in each pixel's light."""
    kind, width = design.kind, design.style.width_px
    sound = canvas.light[..., 1] + 1e-3
    if kind in _RELIEFS:
        sound_gain, cracked_gain = _RELIEFS[kind](rng, canvas, gap, width, design.grain_px)
        sound *= sound_gain
        canvas.scale(cracked_gain)
    elif kind == "sealed":
        cracks.sealant(rng, canvas, gap)
    elif kind == "clean":
        has_calcite = width < 10 and not design.style.rounded and chance(rng, 0.35)
        floors = (1.6, 3.5) if has_calcite else (0.03, 0.3 if width < 10 else 0.2)
        cracks.carve(canvas, gap, log_uniform(rng, *floors))
    elif kind == "distant" and chance(rng, 0.28):
        cracks.pumped(rng, canvas, gap)
    elif kind == "distant" and chance(rng, 0.7):  # from afar, no relief shows
        cracks.carve(canvas, blur(gap, log_uniform(rng, 0.4, 1.2)), log_uniform(rng, 0.3, 0.8))
    elif is_cracked:
        cracks.weathered(rng, canvas, gap, width, design.grain_px)
    if is_cracked and width < 7:
        if chance(rng, _FADED.get(kind, 0)):
            cracks.fade(canvas, sound, gap, width, log_uniform(rng, 1.9, 5.5))
        if kind != "sealed" and chance(rng, 0.1):
            cracks.damp(rng, canvas, gap, width)
    return np.abs((canvas.light[..., 1] + 1e-3) / sound - 1)


def _crack_label(gap: Floats, paths: list[CrackPath], shape: Shape) -> Flags:
    """The cracks foreshortened to `shape`, with hairlines widened so that they stay unbroken."""
    squeeze = np.divide(shape, gap.shape)[::-1]
    thinnest = [CrackPath(path.points * squeeze, np.array([_THINNEST_LABEL_PX])) for path in paths]
    return np.maximum(foreshortened(gap, shape), cracks.rasterise(shape, thinnest)) > 0.5


def _too_faint(rgb: Bytes, contrast: Floats, crack: Flags, width_px: float) -> Flags:
    """The parts of cracks that texture drowns or that the camera clipped."""
    scale = 1 + width_px / 5
    grey = rgb[..., 1].astype(np.float32)
    light = np.log(grey + 12) * 2.2
    texture = np.abs(blur(light, scale) - blur(light, scale * 3))
    inside = crack.astype(np.float32)
    beside = 1 - cv2.dilate(inside, np.ones((7, 7)))
    # A mean of roots, so that one strong edge, such as a shadow's, counts for little.
    roots = blur(np.sqrt(texture) * beside, 12 + width_px) / (blur(beside, 12 + width_px) + 1e-3)
    strength = blur(blur(contrast, scale) * inside, 9) / (blur(inside, 9) + 1e-3)
    return crack & ((strength < _FAINTEST * roots**2 + 0.02) | (blur(grey, 2) > 250))


def _weight(crack: Flags, unseen: Flags, width_px: float) -> Floats:
    """Each pixel's weight in the loss. Cracks that cannot be seen are left out."""
    weight = np.where(grown(crack, 2) & ~crack, np.float32(_FRINGE_WEIGHT), np.float32(1))
    weight[grown(unseen, 2)] = 0
    crowding = blur(crack.astype(np.float32), 14) * min(_THINNEST_LABEL_PX / width_px, 1)
    return weight * np.sqrt(_CROWDED / np.maximum(crowding, _CROWDED))


def _sealed_band(crack: Flags, design: SceneDesign) -> Bytes:
    sealed = np.full(crack.shape, UNKNOWN, np.uint8)
    if design.kind != "sealed":
        sealed[crack] = 0
    elif design.style.width_px >= _NARROWEST_SEALANT_PX:
        sealed[crack] = 255
    return sealed


def _pattern_band(crack: Flags, contrast: Floats, cell_px: float | None) -> Bytes:
    """Yes between the cracks of a pattern, unknown along its loose ends, and no elsewhere."""
    pattern = np.zeros(crack.shape, np.uint8)
    if cell_px and crack.any():
        pattern[grown(crack, 8)] = UNKNOWN
        is_known = cell_px < _WIDEST_PATTERN_CELLS_PX and contrast[crack].mean() > _FAINTEST_PATTERN
        pattern[between_cracks(crack, 1.3 * cell_px)] = 255 if is_known else UNKNOWN
    return pattern
