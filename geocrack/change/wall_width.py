"""Widening read from the two epochs' imagery, in the same way in both.

A station measures the dark part of a crack. A shallow crack is dark only along the wall that is in
shadow, and a filled one may be pale, so either can double and read the same. Its walls still move
apart. Each profile is fitted with a floor of any tone between two walls, one lit as much as the
other is shaded, in a halo of any tone.

Sizes are in pixels of the coarser image, or in quarters of a wider crack's width.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr

from geocrack.change.correlation import parabola_peak
from geocrack.change.samples import split_evenly
from geocrack.change.verify import Overlay
from geocrack.change.visibility import grain
from geocrack.core.pixels import Flags, Floats, Ints, to_linear
from geocrack.core.runs import Runs

_STEP = 0.5
_ACROSS = _STEP * np.arange(-18, 19)
_WIDTHS = _STEP * np.arange(2, 21)
_CENTRES = _STEP * np.arange(-5, 6)
_GROWTH_STEPS = np.arange(-8, 9)
_BLURS = (0.7, 0.85, 1.0, 1.15, 1.35)

_FEWEST_SAMPLES, _ENOUGH_SAMPLES, _USUAL_SAMPLES = 8, 15, 40
_LEAST_GROWTH = 0.7
_MOST_COMMON_GROWTH = 3
"""Growth that all cracks share is put down to the lens or the weather, up to this."""
_PLAINER, _MUCH_PLAINER = 1.25, 1.7
"""A stretch's gain in squared contrast, over the gain that all cracks share."""
_SURE, _NOT_BLUR = 2, 1.5
"""In standard errors: how much better growth must fit than none, and than a softer image."""
_PRIOR_ZEROS = 4
"""Zeros added before taking the median change, so that a lone crack is not its own control."""
_LINEAR_GAMMA = 2.2
_CONTROLS = 16
_PROFILES_AT_ONCE = 1024


def wall_growth(
    back: Overlay, forward: Overlay, partner: Ints, is_asked: Flags, hint_mm: Floats, share: float
) -> Floats:
    """Return the growth of the new samples and its bound, in mm, or NaN where none is shown.

    `partner` is each one's old sample, or -1. Only a `share` of the stretches that are asked about
    are read: those with the largest `hint_mm`.
    """
    found = np.full((2, len(is_asked)), np.nan)
    sample, stretches = split_evenly(back.own.crack, is_asked, _USUAL_SAMPLES, _FEWEST_SAMPLES)
    if not (back.imagery and len(sample)):
        return found
    chosen, is_control = choose_stretches(stretches.mean(hint_mm[sample]), share)
    item, stretches = stretches.gather(chosen)
    sample, is_control = sample[item], is_control[stretches.owner]
    unit_px = np.maximum(stretches.mean(back.own.width_px[sample]) / 4, 1)[stretches.owner]
    unit_m = unit_px * back.own.pixel_m
    after = back.profiles(0, sample, unit_m, _ACROSS)
    before = np.empty_like(after)
    paired = partner[sample] >= 0
    before[paired] = forward.profiles(0, partner[sample[paired]], unit_m[paired], _ACROSS)
    before[~paired] = back.profiles(1, sample[~paired], unit_m[~paired], _ACROSS)

    is_usable = np.isfinite((before + after).sum(axis=1))
    used, stretches = split_evenly(stretches.owner, is_usable, _USUAL_SAMPLES, _FEWEST_SAMPLES)
    if len(used):
        is_control = is_control[used][stretches.first]
        before = before[used]
        after = _with_tone_curve_of(before, after[used])
        growth, common = _growth(before, after, stretches, is_control)
        found[0, sample[used]] = 1000 * unit_m[used] * growth[stretches.owner]
        found[1, sample[used]] = 1000 * unit_m[used] * (common + _LEAST_GROWTH)
    return found


def choose_stretches(hints: Floats, share: float) -> tuple[Ints, Flags]:
    """Return the stretches to read, and which of them are controls, taken without the hints."""
    is_control = np.ones(len(hints), bool)
    if share < 1:
        is_control = np.arange(len(hints)) % (len(hints) // _CONTROLS + 1) == 0
    chosen = np.flatnonzero(is_control | (hints >= np.quantile(hints, 1 - share)))
    return chosen, is_control[chosen]


def _with_tone_curve_of(before: Floats, after: Floats) -> Floats:
    """Return `after`, with its contrast cut to that of `before` if the ground shows it is higher.

    A steeper tone curve, as of linear data, darkens a crack's blurred edges and so widens it.
    """
    old_grain, new_grain = (float(np.median(grain(each, _ACROSS))) for each in (before, after))
    gamma = np.clip(new_grain / max(old_grain, 1e-9), 1, _LINEAR_GAMMA)
    ground = np.median(after, axis=1, keepdims=True)
    return ground + (after - ground) / gamma


def _growth(before: Floats, after: Floats, runs: Runs, is_control: Flags) -> tuple[Floats, float]:
    """Return each run's growth, or NaN if that is not sure, and the growth that all share."""
    fits, contrasts = _fits_by_growth(before, after, _BLURS[:1])
    totals = np.add.reduceat(fits[:, 0], runs.first)
    top = np.clip(totals.argmax(axis=1), 1, len(_GROWTH_STEPS) - 2)
    around_top = np.take_along_axis(totals, top[:, None] + [-1, 0, 1], axis=1)
    growth = _STEP * (_GROWTH_STEPS[top] + parabola_peak(*around_top.T))
    common = float(np.clip(_shrunk_median(growth[is_control]), 0, _MOST_COMMON_GROWTH))
    log_gain = np.log((runs.sum(contrasts[1]) + 1e-12) / (runs.sum(contrasts[0]) + 1e-12))
    gain = np.exp(log_gain - _shrunk_median(log_gain[is_control]))

    extra = _GROWTH_STEPS - round(common / _STEP)
    cases = [runs.sizes < _ENOUGH_SAMPLES, gain > _MUCH_PLAINER]
    needed = _SURE * np.select(cases, [2, 0.5], 1)
    is_wider = growth > common + _LEAST_GROWTH
    is_wider &= _advantage(fits[..., extra > 0], fits[..., extra == 0], runs) > needed

    # A mosaic is sharp in one place and soft in the next. Blur too makes a line broader, but it
    # never makes it plainer.
    if (is_doubted := is_wider & (gain < _PLAINER)).any():
        item, doubted = runs.gather(np.flatnonzero(is_doubted))
        fits, _ = _fits_by_growth(before[item], after[item], _BLURS)
        advantage = _advantage(fits[..., extra > 1], fits[..., extra <= 0], doubted)
        is_wider[is_doubted] = advantage > _NOT_BLUR
    return np.where(is_wider, growth, np.nan), common


def _shrunk_median(changes: Floats) -> float:
    return float(np.median(np.append(changes, np.zeros(_PRIOR_ZEROS))))


def _advantage(fits: Floats, rivals: Floats, runs: Runs) -> Floats:
    """Return by how many standard errors each run's best fit beats its best among the rivals."""

    def best(candidates: Floats) -> Floats:
        candidates = candidates.reshape(len(candidates), -1)
        column = np.add.reduceat(candidates, runs.first).argmax(axis=1)
        return candidates[np.arange(len(candidates)), column[runs.owner]]

    lead = best(fits) - best(rivals)
    mean = runs.mean(lead)
    variance = runs.mean(np.square(lead - mean[runs.owner])) / (runs.sizes - 1)
    return mean / np.sqrt(variance + 1e-18)


def _fits_by_growth(
    before: Floats, after: Floats, blurs: tuple[float, ...]
) -> tuple[Floats, Floats]:
    """Return how well each pair of profiles fits, by the later one's blur and by growth.

    With that come the squared contrasts of the earlier profiles and of the later.
    """
    contrasts = np.empty((2, len(before)))
    fits = np.empty((len(before), len(blurs), len(_GROWTH_STEPS)), np.float32)
    for start in range(0, len(before), _PROFILES_AT_ONCE):
        rows = slice(start, start + _PROFILES_AT_ONCE)
        old = _fits_by_width(before[rows], _BLURS[:1])
        new = _fits_by_width(after[rows], blurs)
        contrasts[:, rows] = np.square([old[0].max(axis=0), new[0].max(axis=0)])
        for column, steps in enumerate(_GROWTH_STEPS.tolist()):
            was = slice(max(-steps, 0), len(_WIDTHS) - max(steps, 0))
            now = slice(was.start + steps, was.stop + steps)
            fits[rows, :, column] = (old[:, was] + new[:, now]).max(axis=1).T
    return fits, contrasts


def _fits_by_width(profiles: Floats, blurs: tuple[float, ...]) -> Floats:
    """Return (blurs, `_WIDTHS`, profiles): how much of each profile such a crack explains.

    A plain profile counts for more than a faint one, but not by the square of its contrast.
    """
    light = to_linear(np.exp(profiles.T, dtype=np.float32) / 255)
    light /= light.mean(axis=0)
    parts = np.concatenate([_crack_shapes(blur) for blur in blurs]) @ light
    parts = np.square(parts, out=parts).reshape(len(blurs), -1, len(_CENTRES), 3, len(profiles))
    explained = parts.sum(axis=3).max(axis=2)
    return explained / np.sqrt(explained[0].max(axis=0) + 1e-12)


@cache
def _crack_shapes(blur: float) -> Floats:
    """Return three rows for each width and centre, orthogonal to each other and to any slope."""
    half, x = np.broadcast_arrays(_WIDTHS[:, None, None] / 2, _ACROSS - _CENTRES[:, None])

    def bell(distance: Floats, spread: Floats | float) -> Floats:
        return np.exp(-np.square(distance / spread) / 2)

    floor = ndtr((x + half) / blur) - ndtr((x - half) / blur)
    walls = bell(x + half, 1.2 * blur) - bell(x - half, 1.2 * blur)
    shapes = np.stack([np.ones_like(x), x, floor, walls, bell(x, half + 3)], axis=-1)
    basis = np.linalg.qr(shapes)[0][..., 2:]
    return basis.swapaxes(2, 3).reshape(-1, len(_ACROSS)).astype(np.float32)
