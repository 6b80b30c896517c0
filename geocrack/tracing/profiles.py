"""Reads the profile of light across a crack, in which the crack is a trough.

A first, wide scan finds the trough and its edges, since a mask's width is only a guess. A second is
fitted around what the first found, so that the crack, the surface next to it and the surface
further off each fall in fixed rows. widths.py turns the readings into widths.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geocrack.core.pixels import Floats, Ints
from geocrack.tracing.light import DARKEST
from geocrack.tracing.sampling import Rays, Sampler, first_drop_below, pick, span, steps

READING = np.dtype(
    [
        ("missing_px", "f2"),  # the light that is missing, as a width of perfect black
        ("depth", "f2"),  # the share missing at the darkest point; below zero for a white crack
        ("stored_px", "f2"),  # as `missing_px`, but in the values that the camera stored
        ("floor_px", "f2"),  # the trough's width at each of `_DEPTH_SHARES` of its depth
        ("core_px", "f2"),
        ("skirt_px", "f2"),
        ("foot_px", "f2"),
        ("halo", "f2"),  # how much darker the surface is next to the crack than further off
        ("lip_px", "f2"),  # the light on one rim less that on the other
        ("wall_px", "f2"),  # the same just beyond the rims, where it is lighter than further off
        ("step", "f2"),  # how much the surface differs between the two sides, from 0 to 1
        ("level", "f2"),  # the surface's light, where 1 is clipped white
        ("fine_grain", "f2"),  # the surface's roughness from pixel to pixel, which blur removes
        ("coarse_grain", "f2"),  # and over two pixels
    ]
)

REACH_PX = 128
"""The furthest that the image is read from a pixel of the skeleton."""

_SCAN = steps(-16, 16, 33)
_SCAN_STEPS_PX = (1.0, 2.5, 5.0)
"""The first scan is repeated with these spacings, until the trough fits inside it."""
_CORE = steps(-1, 1, 21)
"""Where the second scan reads the trough, in radii from its centre."""
_BESIDE = np.array([0.4, 1.1, 1.8, 4, 6, 8], np.float32)[:, None]
"""Where it reads the surface on each side, in pixels past the trough, or more for a wide one."""
_CORE_ROWS = slice(len(_BESIDE), -len(_BESIDE))
_NEAR, _NEAR_PX = 3, 2.1
"""How many of `_BESIDE` lie next to the crack, and the breadth that they stand for."""
_GRAIN = steps(1, 9, 9)
"""Where it reads the surface's grain, in pixels past the trough."""
_DEPTH_SHARES = {"floor_px": 0.9, "core_px": 0.7, "skirt_px": 0.3, "foot_px": 0.12}
_GAMMA = 2.2
_EDGE_BLUR_PX = 0.85
_TIP_SCAN_PX = 14
_PLAIN_DEPTH = 0.3
"""The share of the light that a line must lack for the image alone to show where it stops."""


class _Surface(NamedTuple):
    near: Floats
    """(2, n): the light next to the crack, on each side."""
    far: Floats
    """(2, n): the light further off."""
    under_core: Floats
    """The light that each row of the trough would have without the crack."""
    step: Floats


def read(light: Sampler, across: Rays, middle_px: Floats, outline_px: Floats) -> NDArray[np.void]:
    """Return one `READING` for each ray, with NaN where the crack or a side of it is nodata.

    `middle_px` and `outline_px` are the band's offset along each ray and its width.
    """
    centre, half, sign = _locate(light, across, middle_px, outline_px)
    radius = half + np.clip(0.9 * half, 0.9, np.maximum(1.4, 0.3 * half))
    spread = np.maximum(1, half / 4)
    beside = radius + _BESIDE * spread
    distance = np.concatenate([-beside[::-1], _CORE * radius, beside])
    reached = np.clip(centre + distance, 4 - REACH_PX, REACH_PX - 4)
    values = light.along(across, reached, (-spread, 0, spread))
    surface = _surface(values, distance, half)
    missing = sign * (1 - values[_CORE_ROWS] / surface.under_core)
    pitch = radius * 2 / (len(_CORE) - 1)
    peak, depth = _deepest(missing, pitch)

    readings = np.empty(len(across), READING)
    total = (missing.sum(axis=0) - (missing[0] + missing[-1]) / 2) * pitch
    readings["missing_px"] = np.clip(total, -1e3, 1e3)
    stored = sign * (1 - (values[_CORE_ROWS] / surface.under_core) ** np.float32(1 / _GAMMA))
    readings["stored_px"] = np.clip(stored.sum(axis=0) * pitch, -1e3, 1e3)
    readings["depth"] = sign * np.minimum(depth, 1e3)
    for name, share in _DEPTH_SHARES.items():
        low, high = span(missing, depth * share, peak)
        readings[name] = (high - low) * pitch
    near, far, _, step = surface
    readings["halo"] = np.clip(_median(1 - near[0] / far[0], 1 - near[1] / far[1], 0 * step), -1, 1)
    rims = np.minimum(missing[:5], 0).sum(axis=0), np.minimum(missing[-5:], 0).sum(axis=0)
    readings["lip_px"] = np.clip((rims[0] - rims[1]) * pitch, -1e3, 1e3)
    walls = np.maximum(near / far.max(axis=0) - 1, 0) * _NEAR_PX * spread
    readings["wall_px"] = np.clip(walls[1] - walls[0], -1e3, 1e3)
    readings["step"] = step
    readings["level"] = far.max(axis=0)
    readings["fine_grain"], readings["coarse_grain"] = _grain(light, across, centre, radius)
    return readings


def _grain(light: Sampler, across: Rays, centre: Floats, radius: Floats) -> tuple[Floats, Floats]:
    """The mean second difference of log light beside the crack, at lags of one and two pixels."""
    beside = radius + _GRAIN
    distance = np.clip(centre + np.concatenate([-beside, beside]), 4 - REACH_PX, REACH_PX - 4)
    values = np.log(light.along(across, distance, (-1, 0, 1))).reshape(2, len(_GRAIN), -1)
    fine, coarse = (
        np.abs(values[:, 2 * lag :] - 2 * values[:, lag:-lag] + values[:, : -2 * lag])
        for lag in (1, 2)
    )
    return np.nan_to_num(fine.mean(axis=(0, 1))), np.nan_to_num(coarse.mean(axis=(0, 1)))


def _surface(values: Floats, distance: Floats, half: Floats) -> _Surface:
    """The light of the sound surface, from the two sides of each profile."""
    sides = np.stack([values[: _CORE_ROWS.start][::-1], values[_CORE_ROWS.stop :]])
    near = sides[:, :_NEAR].mean(axis=1)
    far = _median(*sides[:, _NEAR:].swapaxes(0, 1))
    far = np.where(np.isnan(far), near, far)
    # A second crack, a stone or a lit rim on one side is outvoted.
    level = _median(near, far, near[::-1])
    surface = np.broadcast_to(level.mean(axis=0), values[_CORE_ROWS].shape).copy()
    step = np.abs(level[0] - level[1]) / level.max(axis=0)
    split = np.flatnonzero(
        (step > 0.25) | (step > 0.04) & (far.min(axis=0) < 0.5 * far.max(axis=0))
    )
    surface[:, split] = _stepped_surface(
        values[:, split], distance[:, split], half[split], far[:, split]
    )[_CORE_ROWS]
    return _Surface(near, far, surface, step)


def _deepest(missing: Floats, pitch: Floats) -> tuple[Ints, Floats]:
    """The row of each trough's deepest point, and its depth, averaged over a floor that shows."""
    middle = len(_CORE) // 2
    peak = middle - 3 + missing[middle - 3 : middle + 4].argmax(axis=0)
    depth = np.maximum(pick(missing, peak), 0.01)
    low, high = span(missing, depth / 2, peak)
    row = np.arange(len(_CORE))[:, None]
    floor = (np.abs(row - (low + high) / 2) <= (high - low) / 4) & (pitch > 0.45) | (row == peak)
    return peak, np.maximum((missing * floor).sum(axis=0) / floor.sum(axis=0), 0.01)


def overrun_px(light: Sampler, outward: Rays, tip_px: Floats, outline_px: Floats) -> Floats:
    """Return how far each tip lies past the place where a plain, dark line stops in the image."""
    distance = tip_px + steps(-_TIP_SCAN_PX, 2, _TIP_SCAN_PX + 3)
    flank = outline_px / 2 + 2.5
    left, right, *middles = light.lines(outward, distance, (-flank, flank, -1.5, 0, 1.5))
    middle = np.min(middles, axis=0)
    dark = np.nan_to_num(1 - middle / np.minimum(left, right), nan=1)[::-1]
    usual = dark[-4:].mean(axis=0)
    overrun = first_drop_below(-dark, -usual / 2) - 2
    stops = (usual > _PLAIN_DEPTH) & (dark[:2].max(axis=0) < usual / 2)
    return np.where(stops, np.clip(overrun, 0, tip_px + 3), 0)


def goes_on(light: Sampler, outward: Rays, tip_px: Floats, outline_px: Floats) -> Floats:
    """Return how strong a line is just past each tip, as a share of its strength just before."""
    flank = outline_px / 2 + 2.5

    def strengths(distance: Floats, drifts: tuple[float, ...]) -> Floats:
        aside = [drift + side * flank for side in (-1, 0, 1) for drift in drifts]
        means = light.lines(outward, tip_px + distance, aside).mean(axis=1)
        left, middle, right = means.reshape(3, len(drifts), -1)
        return 1 - middle / _median(left, middle, right)

    before = strengths(steps(-7, -2, 6), (0,))
    before = np.where(np.abs(before) > 0.03, before, np.nan)
    past = strengths(steps(2, 9, 8), (-1.2, 0, 1.2)) / before
    return np.clip(np.nan_to_num(past.max(axis=0)), 0, 1)


def _locate(
    light: Sampler, across: Rays, middle_px: Floats, outline_px: Floats
) -> tuple[Floats, Floats, Floats]:
    """The trough's centre and half-width along each ray, and its sign: -1 for a white crack."""
    found = _scan(light, across, middle_px, outline_px, _SCAN_STEPS_PX[0])
    for finer, step_px in pairwise(_SCAN_STEPS_PX):
        _, half, contrast, _ = found
        # A faint trough may be only the grain of a wide crack's floor.
        doubt = np.flatnonzero((half > 4 * finer) | (contrast < 0.5) | (outline_px > 12 * finer))
        wider = _scan(light, across[doubt], middle_px[doubt], outline_px[doubt], step_px)
        faint = contrast[doubt]
        fits = (wider[1] > 4 * finer) & (wider[1] < 12 * step_px)
        fits &= np.abs(wider[0] - middle_px[doubt]) < 0.6 * wider[1]
        deeper = wider[2] > np.clip(4 * faint, 0.4, np.maximum(0.68, faint + 0.25))
        same = (half[doubt] > 4 * finer) & (wider[2] > faint + 0.03)
        outlined = (outline_px[doubt] > wider[1]) & (wider[2] > faint)
        better = fits & (deeper & (wider[3] > 0) | same | outlined)
        found[:, doubt[better]] = wider[:, better]
    centre, half, _, sign = found
    # A trough that has the line on its very edge is a shadow, or runs off into one.
    astray = np.abs(centre - middle_px) > np.maximum(0.6 * half, outline_px / 2 + 0.5)
    astray &= half > np.maximum(outline_px / 2, 2)
    centre = np.where(astray, middle_px, centre)
    half = np.where(astray, outline_px / 3, half)
    return centre.astype(np.float32), np.clip(half, 0.8, 50).astype(np.float32), sign


def _scan(
    light: Sampler, across: Rays, middle_px: Floats, outline_px: Floats, step_px: float
) -> Floats:
    """Rows of centre, half-width, contrast and sign, from samples `step_px` apart."""
    values = light.along(across, middle_px + _SCAN * step_px, (-step_px, 0, step_px))
    unseen = np.isnan(values)
    if unseen.any():
        seen_mean = np.nansum(values, axis=0) / np.maximum((~unseen).sum(axis=0), 1)
        values = np.where(unseen, np.maximum(seen_mean, DARKEST), values).astype(np.float32)
    if step_px > 1:  # a thin crack must not lend its darkness to the stain that it lies in
        values[1:-1] = _median(values[:-2], values[1:-1], values[2:])
    middle = len(_SCAN) // 2
    sides = np.sort(np.stack([values[:middle].T, values[middle + 1 :].T]), axis=2)
    inner = slice(middle - 4, middle + 5)
    outside = np.abs(_SCAN[inner]) * step_px > np.maximum(outline_px / 2, 1.2 * step_px)
    darkest = inner.start + np.where(outside, np.inf, values[inner]).argmin(axis=0)
    lightest = inner.start + np.where(outside, 0, values[inner]).argmax(axis=0)

    # The lower of the two banks sets the level, so that paint on one side cannot widen the trough.
    banks = [np.maximum(pick(values, darkest + 2 * way), pick(values, darkest + 3 * way))
             for way in (-1, 1)]  # fmt: skip
    close = np.min(banks, axis=0)
    bank = np.maximum(sides[:, :, 10], banks).min(axis=0)
    if step_px == 1:  # a thin crack in a damp halo has banks of its own
        trough = pick(values, darkest)
        in_halo = (outline_px < 5) & (trough < 0.82 * close) & (close > 0.35 * bank)
        bank = np.where(in_halo & (trough > 0.22 * bank), close, bank)
    plain = sides[:, :, 5].max(axis=0)
    dark = 1 - pick(values, darkest) / bank
    white = 1 - plain / pick(values, lightest)
    shade = 1 - pick(values, darkest) / sides[:, :, 5:9].mean(axis=2).min(axis=0)
    is_white = (white > 2 * np.maximum(shade, 0) + 0.1) & (white > dark)
    sign = np.where(is_white, np.float32(-1), np.float32(1))
    peak = np.where(is_white, lightest, darkest)
    level = (np.where(is_white, plain, bank) + pick(values, peak)) / 2
    low, high = span(-sign * values, -sign * level, peak)
    centre = middle_px + ((low + high) / 2 - middle) * step_px
    contrast = np.where(is_white, white, dark)
    return np.array([centre, (high - low) / 2 * step_px, contrast, sign], np.float32)


def _stepped_surface(values: Floats, distance: Floats, half: Floats, far: Floats) -> Floats:
    """The surface where a shadow or paint begins near the crack: the edge that fits it best."""
    values = np.nan_to_num(values)
    reach = distance[-len(_BESIDE) + _NEAR - 1] + 1.5
    clear = np.abs(distance) > half + 0.7
    floor = np.abs(distance) < half - 1
    best = np.empty_like(values)
    lowest = np.full(len(half), np.inf)
    best[:] = far.mean(axis=0)
    for place in steps(-1, 1, 17)[:, 0]:
        rise = 0.5 + 0.5 * np.tanh((distance - place * reach) * np.float32(0.85 / _EDGE_BLUR_PX))
        surface = far[0] + (far[1] - far[0]) * rise
        excess = (values - surface) / (values + surface)
        # The surface should come out level, and the floor of a wide crack dark.
        excess += floor * np.float32(0.75)
        counted = clear | floor | (excess > 0)
        misfit = (excess * excess * counted).sum(axis=0) + 0.002 * abs(place)
        np.copyto(best, surface, where=misfit < lowest)
        lowest = np.minimum(lowest, misfit)
    return best


def _median(a: Floats, b: Floats, c: Floats) -> Floats:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
