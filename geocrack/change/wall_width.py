"""Widening that the stations miss, read from the two images.

A station measures the dark part of a crack. A shallow crack is dark only along the wall that is
in shadow, and a filled one may be pale, so either can double and read the same. Its walls still
move apart. Each profile is fitted with a floor of any tone between two walls, one lit as much as
the other is shaded, in a halo of any tone. The distance between the walls is the breadth.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from geocrack.change.samples import Stretches
from geocrack.change.verify import Overlay
from geocrack.core.pixels import Flags, Floats, Ints, to_linear
from geocrack.core.runs import Runs

_STEP = 0.5
"""Sizes here are in pixels of the coarser image, or in quarters of a wider crack's width."""
_ACROSS = _STEP * np.arange(-18, 19)
_BREADTHS = _STEP * np.arange(2, 21)
_CENTRES = _STEP * np.arange(-5, 6)
_GROWTHS = np.arange(-8, 9)
"""In steps."""
_BLURS = (0.7, 0.85, 1.0, 1.15, 1.35)
_FEWEST, _ENOUGH, _USUAL = 8, 15, 40
"""The samples in a stretch. One with under enough must be the surer."""
_LEAST_GROWTH, _MOST_USUAL = 0.7, 3
_PLAINER, _MUCH_PLAINER = 1.25, 1.7
"""A stretch's gain in squared contrast, over the usual gain."""
_SURE, _NOT_BLUR = 2, 1.5
"""In standard errors: how much better growth must fit than none, and than a softer image.

Half of the first is enough for a stretch that is much plainer.
"""
_PRIOR_ZEROS = 4
"""Zeros added before taking the median, so that a lone crack is not its own control."""
_CONTROLS = 16
_BATCH = 1024


class Growth(NamedTuple):
    """For each sample. NaN where the images do not show that it has widened."""

    change_mm: Floats
    error_mm: Floats


def wall_growth(
    new: Overlay, old: Overlay, partner: Ints, asked: Flags, hint_mm: Floats, share: float
) -> Growth:
    """Of the new samples that are `asked` about. `partner` gives the old sample for each.

    Where there is no time for all, those whose stations grew by the most, `hint_mm`, are read.
    """
    growth = Growth(*np.full((2, len(asked)), np.nan))
    sample, stretches = _stretches(new.own.crack, np.flatnonzero(asked))
    if not (new.imagery and len(sample)):
        return growth
    chosen, is_control = _chosen(stretches.mean(hint_mm[sample]), share)
    item, stretches = stretches.gather(chosen)
    sample, is_control = sample[item], is_control[stretches.owner]
    width_m = stretches.mean(new.own.width_mm[sample]) / 1000
    unit_m = np.maximum(width_m / 4, new.own.pixel_m)[stretches.owner]
    after = new.own_profiles(sample, unit_m, _ACROSS)
    before = old.own_profiles(partner[sample], unit_m, _ACROSS)
    seen, stretches = _stretches(stretches.owner, np.flatnonzero(_is_seen(before + after)))
    if not len(seen):
        return growth
    sample, unit_mm = sample[seen], 1000 * unit_m[seen]
    grown, usual = _grown(before[seen], after[seen], stretches, is_control[seen][stretches.first])
    growth.change_mm[sample] = grown[stretches.owner] * unit_mm
    growth.error_mm[sample] = (usual + _LEAST_GROWTH) * unit_mm
    return growth


def _chosen(hints: Floats, share: float) -> tuple[Ints, Flags]:
    """Some stretches, and which of them were taken blindly, to show what is usual."""
    is_control = np.ones(len(hints), bool)
    if share < 1:
        is_control = np.arange(len(hints)) % (len(hints) // _CONTROLS + 1) == 0
    chosen = np.flatnonzero(is_control | (hints >= np.quantile(hints, 1 - share)))
    return chosen, is_control[chosen]


def _is_seen(profiles: Floats) -> Flags:
    return np.isfinite(profiles.sum(axis=1))


def _stretches(group: Ints, items: Ints) -> tuple[Ints, Runs]:
    """The items of each group that has enough, in even parts of about the usual size."""
    whole = Stretches(group[items], group[items])
    parts = whole.spread(np.maximum(np.rint(whole.sizes / _USUAL), 1).astype(int))
    part = whole.rank * parts // whole.spread(whole.sizes)
    kept = whole.spread(whole.sizes >= _FEWEST)
    return items[kept], Stretches(whole.owner[kept], part[kept])


def _grown(
    before: Floats, after: Floats, stretches: Runs, is_control: Flags
) -> tuple[Floats, float]:
    """Each stretch's growth, or NaN; and the usual growth, which is the lens's or the weather's."""
    fits, contrasts = _growth_fits(before, after, _BLURS[:1])
    growth = _STEP * _peak(np.add.reduceat(fits[:, 0], stretches.first))
    usual = float(np.clip(_usual(growth[is_control]), 0, _MOST_USUAL))
    earlier, later = (np.log(stretches.sum(each) + 1e-12) for each in contrasts)
    gain = np.exp(later - earlier - _usual((later - earlier)[is_control]))
    extra = _GROWTHS - round(usual / _STEP)
    is_wider = growth > usual + _LEAST_GROWTH
    lead = _lead(fits[..., extra > 0], fits[..., extra == 0], stretches)
    needed = np.where(gain > _MUCH_PLAINER, _SURE / 2, _SURE)
    is_wider &= lead > np.where(stretches.sizes < _ENOUGH, 2 * _SURE, needed)

    # A mosaic is sharp in one place and soft in the next. Blur too makes a line broader, but it
    # never makes it plainer.
    if (is_doubted := is_wider & (gain < _PLAINER)).any():
        item, runs = stretches.gather(np.flatnonzero(is_doubted))
        fits, _ = _growth_fits(before[item], after[item], _BLURS)
        is_wider[is_doubted] = _lead(fits[..., extra > 1], fits[..., extra <= 0], runs) > _NOT_BLUR
    return np.where(is_wider, growth, np.nan), usual


def _usual(changes: Floats) -> float:
    return float(np.median(np.append(changes, np.zeros(_PRIOR_ZEROS))))


def _lead(ours: Floats, theirs: Floats, runs: Runs) -> Floats:
    """By how many standard errors each run's best fit among ours beats its best among theirs."""

    def best(fits: Floats) -> Floats:
        fits = fits.reshape(len(fits), -1)
        column = np.add.reduceat(fits, runs.first).argmax(axis=1)
        return fits[np.arange(len(fits)), column[runs.owner]]

    lead = best(ours) - best(theirs)
    mean = runs.mean(lead)
    variance = runs.mean(np.square(lead - mean[runs.owner])) / (runs.sizes - 1)
    return mean / np.sqrt(variance + 1e-18)


def _peak(totals: Floats) -> Floats:
    """The growth at which each row is highest, between steps."""
    rows, top = np.arange(len(totals)), np.clip(totals.argmax(axis=1), 1, len(_GROWTHS) - 2)
    left, middle, right = (totals[rows, top + step] for step in (-1, 0, 1))
    bend = np.maximum(2 * middle - left - right, 1e-9)
    return _GROWTHS[top] + np.clip((right - left) / (2 * bend), -1, 1)


def _growth_fits(before: Floats, after: Floats, blurs: tuple[float, ...]) -> tuple[Floats, Floats]:
    """(pairs of profiles, blurs of the later, `_GROWTHS`): the fit at the best earlier breadth.

    With them come the squared contrasts of the earlier profiles and of the later.
    """
    contrasts = np.empty((2, len(before)))
    fits = np.empty((len(before), len(blurs), len(_GROWTHS)), np.float32)
    for start in range(0, len(before), _BATCH):
        rows = slice(start, start + _BATCH)
        old, new = _fits(before[rows], _BLURS[:1]), _fits(after[rows], blurs)
        contrasts[:, rows] = np.square([old[0].max(axis=0), new[0].max(axis=0)])
        for column, steps in enumerate(_GROWTHS.tolist()):
            was = slice(max(-steps, 0), len(_BREADTHS) - max(steps, 0))
            now = slice(was.start + steps, was.stop + steps)
            fits[rows, :, column] = (old[:, was] + new[:, now]).max(axis=1).T
    return fits, contrasts


def _fits(profiles: Floats, blurs: tuple[float, ...]) -> Floats:
    """(blurs, `_BREADTHS`, profiles): how much of each profile a crack of that breadth explains.

    A plain profile counts for more than a faint one, but not by the square of its depth.
    """
    light = to_linear(np.exp(profiles.T, dtype=np.float32) / 255)
    light /= light.mean(axis=0)
    parts = np.concatenate([_shapes(blur) for blur in blurs]) @ light
    parts = np.square(parts, out=parts).reshape(len(blurs), -1, len(_CENTRES), 3, len(profiles))
    explained = parts.sum(axis=3).max(axis=2)
    return explained / np.sqrt(explained[0].max(axis=0) + 1e-12)


@cache
def _shapes(blur: float) -> Floats:
    """Three rows for each breadth and centre, at right angles to each other and to any slope."""
    half, x = np.broadcast_arrays(_BREADTHS[:, None, None] / 2, _ACROSS - _CENTRES[:, None])

    def bell(distance: Floats, spread: Floats | float) -> Floats:
        return np.exp(-np.square(distance / spread) / 2)

    floor = ndtr((x + half) / blur) - ndtr((x - half) / blur)
    walls = bell(x + half, 1.2 * blur) - bell(x - half, 1.2 * blur)
    shapes = np.stack([np.ones_like(x), x, floor, walls, bell(x, half + 3)], axis=-1)
    basis = np.linalg.qr(shapes)[0][..., 2:]
    return basis.swapaxes(2, 3).reshape(-1, len(_ACROSS)).astype(np.float32)
