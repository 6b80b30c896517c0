"""From readings of the light to widths, each with a 90% bound.

Blur spreads a crack's darkness but keeps its sum, so a thin crack's width is the missing light
over the darkness of its floor, which has to be assumed. A wide crack shows its floor, and its
width is the distance between the points of half depth.

The coefficients were fitted together to drawn cracks and to DeepCrack's training photos, and
`python benchmarks/measuring.py widths real` scores them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import Runs
from geocrack.tracing.profiles import CORE_DEPTH

_DARKNESS = 0.89
"""The share of the surface's light that an open crack's floor is taken to lack."""
_BLUR_PX = 0.86
"""A usual lens (0.7 px), the pixel's own area and interpolation, as one standard deviation."""
_SHARPEST_PX, _SOFT_PX, _SOFTEST_PX = 0.7, 0.95, 1.2
_EDGES_PX = (1.8, 3.5, 10, 100), (1.55, 2.15, 2.4, 10)
"""The most that blur alone puts between a trough's core and its skirt, by the core's width."""
_CORE_WEIGHT, _RIM_WEIGHT, _LIP_WEIGHT = 0.4, 1.5, 6
"""How much the trough's core, worn rims and a sunlit lip correct a thin crack's width."""
_WALL_WEIGHT, _BROADEST_WALL, _GRAIN_GLARE_PX = 10, 1.5, 0.15
"""A lit wall's breadth for its surplus light, and in shadows; and the surplus that grain gives."""
_RAGGED_PX = 0.3
"""The least bound: a real crack's edges are never the clean steps that the method assumes."""
_PALEST_OPEN = 0.62
"""A floor that lacks less of the light than this is filled, or is a stain."""
_PALEST_SURE = 0.79
"""A floor that lacks less than this widens the bound."""
_DAMP = 0.12
"""A surface this much darker next to the crack than further off hides the crack's edges."""


class WidthEstimate(NamedTuple):
    """The width at each reading, with its 90% bound."""

    width_px: Floats
    error_px: Floats
    """The part of the bound that averaging along the crack does not shrink."""
    trusted: Flags
    """Whether the reading is plainly of an open, dry crack."""


def from_outline(outline_px: Floats) -> WidthEstimate:
    """Return the mask's own width, for want of an image. Its edges may be a pixel out."""
    return WidthEstimate(outline_px, 1 + 0.2 * outline_px, outline_px >= 4)


def from_light(
    readings: NDArray[np.void], outline_px: Floats, slant: Floats, runs: Runs
) -> WidthEstimate:
    """Widths from the readings along each crack.

    `slant` is the cosine of the angle by which a profile missed the crack's true normal. Its sign
    says which side of the crack the profile began on.
    """
    around = np.array([runs.shifted(step) for step in (-10, -5, 0, 5, 10)])

    def median_filtered(values: Floats) -> Floats:
        return runs.running_median(values.astype(np.float32), 2)

    def smoothed(values: Floats) -> Floats:
        """Steadier still, for signs that the grain of a surface can mimic."""
        return median_filtered(values).take(around).mean(axis=0)

    missing, core, skirt = (
        median_filtered(readings[name] * np.abs(slant))
        for name in ("missing_px", "core_px", "skirt_px")
    )
    missing = np.maximum(missing, 0.05)
    depth = median_filtered(np.abs(readings["depth"]))
    is_white = readings["depth"] < 0
    # Edges softer than any lens makes them are worn or stained rims, which are not the opening.
    softness = skirt - core - np.interp(core, *_EDGES_PX)
    rims = np.maximum(softness, 0)
    half = (core + skirt - rims) / 2
    usual_half, usual_depth = smoothed(half), smoothed(depth)

    # A floor is at least as dark as the sharpest lens would need to give the depth that was seen.
    darkness = np.clip(smoothed(depth / _peak(missing, _SHARPEST_PX)), _DARKNESS, 1)
    by_light = missing / darkness
    by_edges = _unblurred(half, _BLUR_PX)
    usual_step = smoothed(readings["step"])
    grain = smoothed(np.abs(readings["halo"])) + usual_step / 2
    stands_out = np.clip(usual_depth / np.minimum(0.02 + 2.5 * grain, 0.35) - 1, 0, 1)
    # Real floors vary. Once a trough is wider than the blur, its core is a second opinion.
    core_weight = np.interp(
        smoothed(by_light), (0.8, 1.3, 2.6, 4.5), (0, _CORE_WEIGHT, _CORE_WEIGHT, 0)
    )
    core_correction = core_weight * stands_out * (core + 0.1 - by_light)
    usual_rims = smoothed(rims)
    by_light = by_light + core_correction - np.minimum(_RIM_WEIGHT * usual_rims, 0.4)
    shows_floor = np.clip((usual_half - 3.0) / 1.5, 0, 1) * stands_out
    shows_floor[is_white] = 1
    # Blur mixes a sunlit lip into the crack, and leaves only a little of it to be seen.
    lip = _LIP_WEIGHT * np.abs(smoothed(readings["lip_px"] * np.sign(slant)))
    width = by_light + shows_floor * (by_edges - by_light) + np.minimum(lip, 0.5) * ~is_white
    width = np.maximum(width, 0.1)
    # A pit or a dark stone that touches the crack for a few pixels is not its width.
    width = np.minimum(width, 1.3 * runs.running_median(width, 7) + 0.3)
    usual_width = smoothed(width)

    # Through the sharpest lens, the same trough would be a wider crack with a paler floor.
    paler = np.maximum(_unblurred(usual_half, _SHARPEST_PX) - usual_width, 0)
    step = np.maximum(usual_step - 0.15, 0)
    # A floor that is rather pale may be a damp rim with a thinner crack down its middle.
    floor = usual_depth / _peak(usual_width, _SOFT_PX)
    pallor = np.clip((_PALEST_SURE - floor) / (_PALEST_SURE - _PALEST_OPEN), 0, 1)
    errors_px = {
        "ragged edges": np.full(len(width), _RAGGED_PX),
        "unknown floor": width * (0.11 - 0.07 * shows_floor),
        # A deep trough has no pale floor.
        "wider and paler": paler * np.clip(1.5 - 1.3 * usual_depth, 0.6, 1),
        "core correction": smoothed(core_correction) * (1 - shows_floor) / 2,
        "worn rims": 3 * usual_rims,
        "soft lens or damp rim": (
            6 * np.clip(smoothed(softness) + 0.15, 0, 0.25) * np.clip(usual_width - 2, 0, 1)
        ),
        "sunlit lip": lip,
        "uneven light": step * np.maximum(1.8, smoothed(outline_px - width) + 0.8),
        "pale floor": np.minimum(2 * pallor, 1) * np.maximum(width - 1, 0),
    }
    # A broad, bright band beside the shadow is a groove's sunlit wall, or only the ground past
    # its rim. The width is put halfway between the two.
    glare = np.abs(smoothed(readings["wall_px"] * np.sign(slant)))
    glare -= _GRAIN_GLARE_PX * np.maximum(usual_width / 8, 1)
    wall = np.clip(_WALL_WEIGHT * glare, 0, _BROADEST_WALL * usual_width + 0.5) * ~is_white
    error = np.sqrt(np.sum(np.square([*errors_px.values(), 0.6 * wall]), axis=0))

    is_open = smoothed(missing) >= _PALEST_OPEN * _unblurred(usual_half, _SOFTEST_PX)
    is_open &= usual_depth >= _PALEST_OPEN * _peak(usual_width, _BLUR_PX)
    is_dry = (smoothed(readings["halo"]) < _DAMP) & (usual_rims < 0.3 + 0.1 * usual_half)
    trusted = is_open & is_dry & ~is_white
    # What is not plainly an open crack may be a stain or a deposit around a hairline.
    doubt = np.where(trusted, 0, width - np.minimum(width, outline_px) / 2)
    trusted &= wall < 0.3 + 0.15 * usual_width
    return WidthEstimate(width + wall / 2, np.maximum(error, doubt), trusted)


def _peak(width_px: Floats, blur_px: float) -> Floats:
    """The share of a crack's darkness that is left at its middle after blur."""
    return 2 * ndtr(width_px / (2 * blur_px)) - 1


def _half_widths() -> tuple[Floats, Floats]:
    """A table of troughs' widths at half depth and of true widths, for a blur of 1."""
    width = np.linspace(0.05, 8, 60)[:, None]
    t = np.linspace(0, 6, 601)
    trough = ndtr(t + width / 2) - ndtr(t - width / 2)
    levels = np.array([CORE_DEPTH, 1 - CORE_DEPTH])
    half = [np.interp(-row[0] * levels, -row, t).sum() for row in trough]
    return np.array([*half, 1e4]), np.array([*width[:, 0], 1e4])


_HALF_WIDTHS = _half_widths()


def _unblurred(half_px: Floats, blur_px: float) -> Floats:
    return blur_px * np.interp(half_px / blur_px, *_HALF_WIDTHS)
