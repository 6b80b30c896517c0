"""Which matched stretches have widened by more than the error of that change."""

from typing import NamedTuple

import numpy as np

from geocrack.change.epoch import SampledEpoch
from geocrack.change.matching import Match, State
from geocrack.change.samples import Stretches, close_gaps
from geocrack.change.verify import Overlay
from geocrack.change.wall_width import wall_growth
from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import Runs

_WINDOW = 24
"""Widths are averaged over this many samples on either side: about 18 stations in all."""
_FEWEST = 8
"""The samples, about three stations, without which no widening is called."""
_FEWEST_REPEATS = 150
_SCATTERS = 3.5
"""Times the median difference, which is 2.4 standard deviations."""
_LEAST_SHOWN = 0.3
_LOOSE = 0.25
"""A width whose bound is over this share of it may be only a part of the crack's."""
_LEAST_SHARE = 0.2
"""However well widths repeat, a change must pass this share of the width, and a pixel more."""


class Widths(NamedTuple):
    """For each new sample. The change is NaN where widths cannot be compared."""

    change_mm: Floats
    error_mm: Floats
    widened: Flags


def compare_widths(
    look: Overlay, old_look: Overlay, match: Match, paired: Flags, wall_share: float
) -> Widths:
    """By the stations and then, where a width is loosely known, by the pictures.

    A sealed crack's width is that of its sealant, and is not compared.
    """
    new, old = look.own, look.other
    widths, is_doubted = _by_stations(look, match, paired)
    asked = np.isfinite(widths.change_mm) & ~widths.widened
    own, theirs = np.flatnonzero(asked), match.partner[asked]
    is_edited = new.field("edited")[own] | old.field("edited")[theirs]
    asked[asked] = (_is_loose(new)[own] | _is_loose(old)[theirs]) & ~is_edited
    growth = wall_growth(look, old_look, match.partner, asked, widths.change_mm, wall_share)
    has_grown = np.isfinite(growth.change_mm)
    return Widths(
        np.select([has_grown, is_doubted], [growth.change_mm, np.nan], widths.change_mm),
        np.where(has_grown, growth.error_mm, widths.error_mm),
        widths.widened | close_gaps(new.crack, has_grown, 2) & (match.state == State.MATCHED),
    )


def _by_stations(look: Overlay, match: Match, paired: Flags) -> tuple[Widths, Flags]:
    """And where the stations read wider, but the pictures do not bear them out."""
    new, old, partner = look.own, look.other, match.partner[paired]
    change_mm, error_mm = np.full((2, len(paired)), np.nan)
    change_mm[paired] = _open_mm(new)[paired] - _open_mm(old)[partner]
    error_mm[paired] = np.hypot(new.error_mm[paired], old.error_mm[partner])
    known = np.isfinite(change_mm)
    before_mm, least_mm = np.zeros((2, len(paired)))
    before_mm[paired] = old.width_mm[partner]
    least_mm[paired] = (old.error_mm * old.field("width_resolved"))[partner]
    stated_mm = error_mm
    error_mm = np.minimum(stated_mm, np.maximum(least_mm, _scatter_mm(new, change_mm, before_mm)))
    change, error = _running_sums(new.samples.cracks, change_mm, np.where(known, error_mm, 0))
    # A stretch runs as far as half the bound is passed. Its mean must pass all of it, and a
    # short one has few stations to average.
    spans = Stretches(new.crack, (match.state == State.MATCHED) & (change > error / 2))
    count = spans.sum(known)
    bound_mm = spans.mean(error_mm, known) * np.sqrt(_WINDOW / np.clip(count, 1, _WINDOW))
    growth_mm = spans.mean(change_mm, known)
    if look.imagery:  # the sun moves loose widths, so within their own bounds the walls decide
        bound_mm = np.maximum(bound_mm, spans.mean(stated_mm, known))
    is_wider = spans.value & (count >= _FEWEST) & (growth_mm > bound_mm)
    # The pictures must not deny it, since a width may jump from a crack's to a stain's.
    growth = growth_mm / np.maximum(spans.mean(new.width_mm, known), 1e-9)
    shown = np.full(len(spans), np.nan)
    if look.imagery and is_wider.any():
        sample, runs = spans.gather(np.flatnonzero(is_wider))
        shown[is_wider] = look.contrast(sample, runs).share(runs)
    is_denied = 1 - shown < _LEAST_SHOWN * growth
    error_mm = np.where(spans.spread(spans.value) & known, spans.spread(bound_mm), error_mm)
    return Widths(change_mm, error_mm, spans.spread(is_wider & ~is_denied)), spans.spread(is_denied)


def _scatter_mm(new: SampledEpoch, change_mm: Floats, before_mm: Floats) -> Floats:
    """A bound on a change from how well the other widths repeat. Infinite where few are known.

    Much of a width's own bound is doubt about the floor and the rims, which both flights share.
    """
    known = np.isfinite(change_mm)
    if known.sum() < _FEWEST_REPEATS:
        return np.full(len(known), np.inf)
    least_mm = np.where(known, 1000 * new.pixel_m + _LEAST_SHARE * before_mm, 0)
    change, least = _running_sums(new.samples.cracks, change_mm, least_mm)
    return least_mm * max(_SCATTERS * np.median(np.abs(change[known]) / least[known]), 1)


def _is_loose(side: SampledEpoch) -> Flags:
    return side.field("error_mm") > _LOOSE * side.field("width_mm")


def _open_mm(side: SampledEpoch) -> Floats:
    return np.where(side.field("sealed"), np.nan, side.width_mm)


def _running_sums(rows: Runs, *values: Floats) -> list[Floats]:
    """Over a window that keeps its size at a crack's ends."""
    first, end = rows.first[rows.owner], rows.last[rows.owner] + 1
    start = np.maximum(np.minimum(np.arange(len(end)) - _WINDOW, end - 2 * _WINDOW - 1), first)
    end = np.minimum(start + 2 * _WINDOW + 1, end)
    totals = (np.concatenate([[0], np.cumsum(np.nan_to_num(each))]) for each in values)
    return [total[end] - total[start] for total in totals]
