"""Short cracks of known width, photographed by simulated cameras and read as the tracer reads.

The ranges below were set so that the simulated troughs have the depth and shape of real ones of the
same width, on half of the gauge profiles.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from geocrack.core.crack_widths import WidthLimit
from geocrack.core.grid import Box
from geocrack.core.pixels import LINEAR, Bytes, Floats, ImageWindow, to_srgb
from geocrack.tracing import profiles
from geocrack.tracing.light import LinearLight
from geocrack.tracing.sampling import Rays
from geocrack.training.synthetic.camera import SimulatedCamera
from geocrack.training.synthetic.fields import chance, log_uniform

READINGS = 21
_SPACING_PX = 3
_PIXEL_BLUR = 0.29
"""A pixel's own area, as one standard deviation."""
_LOOKS = {
    WidthLimit.ROUGH_SURFACE: 0.75,  # a plain, open crack
    WidthLimit.FILLED: 0.07,
    WidthLimit.STAINED: 0.07,
    WidthLimit.WHITE: 0.03,
    WidthLimit.SUNLIT: 0.08,
}


class Strip(NamedTuple):
    """A strip along the crack that changes the light, with its edges in crack half-widths."""

    start: float
    stop: float
    factor: float


class Scene(NamedTuple):
    """The readings along one simulated crack, and the truth at each."""

    readings: NDArray[np.void]
    slant: Floats
    width_px: Floats
    limit: WidthLimit
    is_like_gauged: bool
    """Whether, like the gauged cracks, it has worn rims and was not shrunk afterwards."""


class _Line(NamedTuple):
    """A crack's wavy centre line through the middle of a square image, and its changing width."""

    heading: float
    width_px: float
    wave_px: float
    """The amplitude of its wandering."""
    swell: float
    """The relative amplitude of the changes in its width."""
    slope_px: float
    """How gradually its walls slope, as the standard deviation of a blur."""
    phases: Floats

    def offset(self, along: Floats) -> Floats:
        waves = np.sin(along / 9 + self.phases[0]) + 0.25 * np.sin(along / 3.1 + self.phases[1])
        return self.wave_px * waves

    def slope(self, along: Floats) -> Floats:
        return self.offset(along + 0.5) - self.offset(along - 0.5)

    def width(self, along: Floats) -> Floats:
        return self.width_px * (1 + self.swell * np.sin(along / 7 + self.phases[2]))


def simulate(rng: Generator) -> Scene:
    """Draw one crack, photograph it, and read it every few pixels."""
    camera, zoom = _random_camera(rng)
    width_px = log_uniform(rng, 0.25, 14) if chance(rng, 0.93) else rng.uniform(12, 50)
    width_px = min(width_px * max(zoom, 1) ** 0.5, 50)
    line = _Line(
        heading=0.0 if chance(rng, 0.1) else rng.uniform(0, np.pi / 4),
        width_px=width_px,
        wave_px=rng.uniform(0, 1.6),
        swell=rng.uniform(0, 0.45) / (1 + width_px / 20),
        slope_px=width_px * rng.exponential(0.06) * (camera.contrast > 1),
        phases=rng.uniform(0, 2 * np.pi, 3).astype(np.float32),
    )
    limit = WidthLimit(rng.choice(list(_LOOKS), p=list(_LOOKS.values())))
    is_toned = camera.contrast > 1
    is_painted = is_toned and limit == WidthLimit.ROUGH_SURFACE and chance(rng, 0.12)
    is_worn = chance(rng, 0.95 if is_toned else 0.1) and not is_painted
    floor = log_uniform(rng, 0.01, 0.12) if is_toned else rng.uniform(0.05, 0.22)
    # A crack that is many of the sensor's pixels wide, or shallow, shows debris on its floor.
    if zoom < 1 or chance(rng, 0.6 if zoom > 1 else 0.12 * (width_px > 3)):
        floor = rng.uniform(0.1, 0.45)
    strips = _cross_section(rng, limit, width_px, floor, camera.contrast) + _neighbours(
        rng, width_px
    )
    if is_worn and zoom >= 1 and limit not in (WidthLimit.WHITE, WidthLimit.SUNLIT):
        strips += _rims(rng, width_px)
    side_px = 4 * int((84 + 2.4 * width_px) / 4)
    light = _drawn(rng, line, strips, side_px, round(side_px / zoom), is_painted)
    rgb = _resized(rng, camera.shoot(rng, cv2.merge([light] * 3)), side_px)
    if limit == WidthLimit.ROUGH_SURFACE and np.median(light) * camera.exposure > 0.75:
        limit = WidthLimit.OVEREXPOSED
    elif limit == WidthLimit.ROUGH_SURFACE and zoom * np.hypot(camera.blur_px, 0.3) > 1.25:
        limit = WidthLimit.BLURRED
    return Scene(*_read(rng, rgb, line), limit, is_worn and zoom >= 1)


def _random_camera(rng: Generator) -> tuple[SimulatedCamera, float]:
    """A camera, and how much its image is enlarged afterwards."""
    plain = SimulatedCamera(
        blur_px=rng.uniform(0.35, 0.95) if chance(rng, 0.88) else rng.uniform(1, 2),
        exposure=log_uniform(rng, 3, 9) if chance(rng, 0.06) else 1,
        noise=log_uniform(rng, 0.004, 0.025),
    )
    kind = rng.choice(["maker", "plain", "linear", "shrunk"], p=[0.56, 0.22, 0.03, 0.19])
    zoom = log_uniform(rng, 1.3, 4) if chance(rng, 0.17) else 1.0
    if kind == "plain":
        is_edited = chance(rng, 0.25)
        return replace(plain, sharpening=0.6 * is_edited, jpeg_quality=85 * is_edited), zoom
    if kind == "linear":
        return replace(plain, is_linear=True), zoom
    maker = replace(
        plain,
        demosaiced=True,
        contrast=rng.uniform(1.25, 1.9),
        denoise=chance(rng, 0.08),
        sharpening=rng.uniform(0, 1.6),
        sharpening_px=rng.uniform(0.7, 1.5),
        bright_halo=rng.uniform(0.2, 1),
        resampled=chance(rng, 0.25),
        jpeg_quality=int(rng.integers(70, 98)),
    )
    return maker, 1 / rng.uniform(1.5, 4) if kind == "shrunk" else zoom


def _cross_section(
    rng: Generator, look: WidthLimit, width_px: float, floor: float, contrast: float
) -> list[Strip]:
    """The crack itself: its floor, and any stain or sunlit wall.

    Stains and dust are as pale after a tone curve of this `contrast` as they look in photos.
    """
    pixel = 2 / width_px
    if look == WidthLimit.WHITE:
        return [Strip(-1, 1, rng.uniform(1.5, 3))]
    if look == WidthLimit.SUNLIT:
        edge = rng.uniform(-0.3, 0.7)
        return [Strip(-1, edge, floor), Strip(edge, 1, rng.uniform(1.15, 2.1))]
    strips = [
        Strip(
            -1, 1, rng.uniform(0.35, 0.8) ** (1 / contrast) if look == WidthLimit.FILLED else floor
        )
    ]
    if look == WidthLimit.STAINED:
        reach = 1 + log_uniform(rng, 1.2, 12) * pixel
        factor = rng.uniform(0.42, 0.8) ** (1 / contrast)
        strips.append(Strip(-reach, reach * rng.uniform(0.9, 1.1), factor))
    elif chance(rng, 0.08):  # a lip in the sun
        strips.append(Strip(1, 1 + rng.uniform(0.5, 1.3) * pixel, rng.uniform(1.2, 1.8)))
    return strips


def _rims(rng: Generator, width_px: float) -> list[Strip]:
    """The chipped and dirty edges that make a real crack look wider than its opening."""
    pixel = min(2 / width_px, 1.5)
    reaches = 1 + rng.uniform(0, 0.65, 2) * pixel + rng.exponential(0.06, 2)
    factors = rng.uniform(0.2, 0.85, 2)
    rims = [Strip(-reaches[0], -1, factors[0]), Strip(1, reaches[1], factors[1])]
    if chance(rng, 0.35):  # one side slopes towards the light, less and less
        gain = rng.uniform(0.03, 0.2)
        ends = reaches[1] + log_uniform(rng, 1.5, 10) * np.array([0.4, 0.7, 1]) * 2 / width_px
        rims += [Strip(reaches[1], end, 1 + gain) for end in ends]
    if chance(rng, 0.2):  # the two sides differ in tone
        rims.append(Strip(reaches[1], 1e3, log_uniform(rng, 0.65, 1.6)))
    return rims


def _neighbours(rng: Generator, width_px: float) -> list[Strip]:
    """Now and then a shadow, a marking or a second crack beside it."""
    if chance(rng, 0.7):
        return []
    pixel = 2 / width_px
    start = 1 + rng.uniform(0, 8) * pixel
    breadth_px, factor = [(70, rng.uniform(0.25, 0.7)), (30, rng.uniform(1.4, 3)), (2, 0.2)][
        rng.integers(3)
    ]
    return [Strip(start + 2 * pixel * (breadth_px < 5), start + (breadth_px + 2) * pixel, factor)]


def _drawn(
    rng: Generator, line: _Line, strips: list[Strip], side_px: int, count: int, is_painted: bool
) -> Floats:
    """Linear light on a sensor of `count` pixels a side, which spans `side_px` final pixels."""
    step_px = side_px / count
    x = ((np.arange(count) + 0.5) * step_px - side_px / 2).astype(np.float32)
    cos, sin = np.float32(np.cos(line.heading)), np.float32(np.sin(line.heading))
    along = x[:, None] * cos + x * sin
    across = x * cos - x[:, None] * sin
    distance = (across - line.offset(along)) / np.sqrt(1 + line.slope(along) ** 2)
    half_width = line.width(along) / 2
    sharpness = np.float32(1.7 / np.hypot(_PIXEL_BLUR * step_px, line.slope_px))

    def beyond(edge: float) -> Floats:
        return expit((distance - np.float32(edge) * half_width) * sharpness)

    # Strips that meet add up, and those that overlap multiply.
    change = np.ones_like(distance)
    overlay = np.ones_like(distance)
    for start, stop, factor in strips:
        share = (beyond(start) - beyond(stop)) * np.float32(factor - 1)
        if start < -1 and stop > 1:
            overlay += share
        else:
            change += share
    texture = _texture(rng, count, step_px)
    if chance(rng, 0.2):  # formwork or a brush left its marks along the crack
        texture = np.interp(distance, x, texture[0]).astype(np.float32)
    if is_painted:
        surface = rng.uniform(0.3, 0.65) * np.exp(texture / 8)
    else:
        surface = log_uniform(rng, 0.07, 0.45) * np.exp(texture)
    return surface * np.maximum(change, 0.01) * overlay


def _texture(rng: Generator, count: int, step_px: float) -> Floats:
    """The log reflectance of anything from smooth render to coarse asphalt."""
    roughness = log_uniform(rng, 0.02, 0.45)
    total = np.zeros((count, count), np.float32)
    # In a shrunk photo, the finest grain is the strongest.
    strengths = roughness * (rng.random(3) if step_px >= 1 else np.r_[1, rng.uniform(0, 0.45, 2)])
    for size_px, strength in zip(np.array([0.5, 1.6, 4]) * max(step_px, 1), strengths, strict=True):
        cells = max(int(count * step_px / size_px / 2), 2)
        grain = rng.standard_normal((cells, cells), np.float32)
        how = cv2.INTER_AREA if cells > count else cv2.INTER_CUBIC
        total += cv2.resize(grain, total.shape, interpolation=how) * float(strength)
    return total


def _resized(rng: Generator, rgb: Bytes, side_px: int) -> Bytes:
    if len(rgb) <= side_px:
        how = int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4]))
        return cv2.resize(rgb, (side_px, side_px), interpolation=how)
    if chance(rng, 0.4):
        return cv2.resize(rgb, (side_px, side_px), interpolation=cv2.INTER_AREA)
    return to_srgb(cv2.resize(LINEAR[rgb], (side_px, side_px), interpolation=cv2.INTER_AREA))


def _read(rng: Generator, rgb: Bytes, line: _Line) -> tuple[NDArray[np.void], Floats, Floats]:
    """Readings from a skeleton that is a little off in place and heading, and the true widths."""
    along = (np.arange(READINGS) - READINGS // 2) * float(_SPACING_PX)
    tangent = np.array([np.sin(line.heading), np.cos(line.heading)])
    normal = np.array([tangent[1], -tangent[0]])
    stray_px = rng.normal(0, 0.3 + line.width_px / 20, READINGS)
    xy = len(rgb) / 2 + np.outer(along, tangent) + np.outer(line.offset(along) + stray_px, normal)
    miss = rng.normal(0, 0.1, READINGS)
    angle = line.heading + np.arctan(line.slope(along)) + miss
    across = Rays(xy.astype(int), np.column_stack([np.cos(angle), -np.sin(angle)]))
    middle_px = ((xy - across.pixel - 0.5) * across.direction).sum(axis=1).astype(np.float32)
    outline_px = max(line.width_px * rng.uniform(0.6, 1.4), rng.uniform(2.5, 5))
    return read_across(rgb, across, middle_px, outline_px), np.cos(miss), line.width(along)


def read_across(rgb: Bytes, across: Rays, middle_px: Floats, outline_px: float) -> NDArray[np.void]:
    """Return `profiles.read` of a whole image, for a band that is `outline_px` wide."""
    window = ImageWindow(box=Box(0, 0, *rgb.shape[:2]), rgb=rgb)
    light = LinearLight.around(window, across.pixel, profiles.REACH_PX)
    return profiles.read(light, across, middle_px, np.full(len(across), outline_px, np.float32))
