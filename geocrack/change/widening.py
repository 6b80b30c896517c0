"""Which cracks that both epochs show have widened by more than the error of that change.

The stations' widths are compared first, and the imagery must bear them out. Where they are too
loose to tell, or were not measured in the same way, `wall_width` measures both images itself.
"""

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
_FEWEST_SAMPLES = 8
_FEWEST_FOR_SCATTER = 150
_SCATTER_BOUND = 3.5
"""Times the median difference, which makes 2.4 standard deviations."""
_LEAST_BORNE_OUT = 0.3
"""The share of a crack's growth that its contrast must have gained too."""
_LOOSE_SHARE = 0.25
"""A width whose bound is over this share of it may be only a part of the crack's."""
_LEAST_GROWTH_SHARE = 0.2
"""However well widths repeat, a change must pass this share of the width, and a pixel more."""


class WidthChanges(NamedTuple):
    """For each new sample. The change is NaN where widths cannot be compared."""

    change_mm: Floats
    error_mm: Floats
    is_widened: Flags


def compare_widths(
    back: Overlay, forward: Overlay, match: Match, wall_share: float
) -> WidthChanges:
    """Compare the widths of the new samples, which `back` lays over the old epoch.

    `wall_share` is the share of cracks that there is time to measure wall to wall. A sealed
    crack's width is that of its sealant, and is not compared.
    """
    new, old = back.own, back.other
    is_paired = match.has_partner & (match.state == State.MATCHED)

    def of_partner(values: np.ndarray) -> np.ndarray:
        found = np.zeros(len(is_paired), values.dtype)
        found[is_paired] = values[match.partner[is_paired]]
        return found

    is_open = ~new.field("sealed") & ~of_partner(old.field("sealed"))
    is_typed = new.field("width_typed") & of_partner(old.field("width_typed"))
    is_alike = is_typed | (new.epoch.width_method == old.epoch.width_method)
    before_mm = np.where(is_paired & is_open & is_alike, of_partner(old.width_mm), np.nan)
    stated_mm = np.hypot(new.error_mm, of_partner(old.error_mm))
    least_mm = of_partner(old.error_mm * old.field("width_resolved"))
    by_stations = _by_stations(back, match.state == State.MATCHED, before_mm, stated_mm, least_mm)
    is_denied = _is_denied(back, by_stations) & ~new.field("width_typed")
    is_denied &= ~of_partner(old.field("width_typed"))
    is_widened = by_stations.is_widened & ~is_denied

    is_unsure = _is_loose(new) | of_partner(_is_loose(old)) | is_denied | np.isnan(before_mm)
    is_shown = is_paired | (match.state == State.IN_BOTH_IMAGES)
    is_edited = new.field("edited") | of_partner(old.field("edited"))
    is_asked = is_shown & is_open & is_unsure & ~(is_widened | is_edited | is_typed)
    partner = np.where(is_paired, match.partner, -1)
    hint_mm = np.nan_to_num(new.width_mm - of_partner(old.width_mm)) * is_paired
    wall_mm, wall_error_mm = wall_growth(back, forward, partner, is_asked, hint_mm, wall_share)
    has_grown = np.isfinite(wall_mm)
    is_in_both = np.isin(match.state, (State.MATCHED, State.IN_BOTH_IMAGES))
    return WidthChanges(
        np.select([has_grown, is_denied], [wall_mm, np.nan], by_stations.change_mm),
        np.where(has_grown, wall_error_mm, by_stations.error_mm),
        is_widened | close_gaps(new.crack, has_grown, 2) & is_in_both,
    )


def _by_stations(
    back: Overlay, is_matched: Flags, before_mm: Floats, stated_mm: Floats, least_mm: Floats
) -> WidthChanges:
    """Compare the new widths with `before_mm`.

    The bound on a change is `stated_mm`, but shrinks towards `least_mm` if widths repeat well.
    """
    new = back.own
    change_mm = new.width_mm - before_mm
    is_known = np.isfinite(change_mm)
    error_mm = np.minimum(stated_mm, np.maximum(least_mm, _scatter_mm(new, change_mm, before_mm)))
    error_mm[~is_known] = np.nan
    # A stretch runs as far as half the bound is passed. Its mean must pass all of it, and a short
    # one has few stations to average.
    cracks = new.samples.cracks
    is_rising = _running_sum(cracks, change_mm) > _running_sum(cracks, error_mm) / 2
    stretches = Stretches(new.crack, is_matched & is_rising)
    count = stretches.sum(is_known)
    bound_mm = stretches.mean(error_mm, is_known) * np.sqrt(_WINDOW / np.clip(count, 1, _WINDOW))
    if back.imagery:  # the sun moves loose widths, so within their own bounds the walls decide
        bound_mm = np.maximum(bound_mm, stretches.mean(stated_mm, is_known))
    is_wider = stretches.value & (count >= _FEWEST_SAMPLES)
    is_wider &= stretches.mean(change_mm, is_known) > bound_mm
    is_in_rise = stretches.spread(stretches.value) & is_known
    error_mm = np.where(is_in_rise, stretches.spread(bound_mm), error_mm)
    return WidthChanges(change_mm, error_mm, stretches.spread(is_wider))


def _is_denied(back: Overlay, widths: WidthChanges) -> Flags:
    """Return where a crack reads wider but is no plainer, as with a stain or another exposure."""
    stretches = Stretches(back.own.crack, widths.is_widened)
    is_denied = np.zeros(len(stretches), bool)
    if back.imagery and stretches.value.any():
        is_known = np.isfinite(widths.change_mm)
        growth = stretches.mean(widths.change_mm, is_known)
        growth /= np.maximum(stretches.mean(back.own.width_mm, is_known), 1e-9)
        sample, runs = stretches.gather(np.flatnonzero(stretches.value))
        contrast = back.contrast(sample, runs)
        # The grain of the ground corrects for another tone curve only roughly.
        doubt = np.maximum(1 - contrast.grain_ratio(runs), 0) / 2
        needed = _LEAST_BORNE_OUT * growth[stretches.value] + doubt
        is_denied[stretches.value] = 1 - contrast.share(runs) < needed
    return stretches.spread(is_denied)


def _scatter_mm(new: SampledEpoch, change_mm: Floats, before_mm: Floats) -> Floats:
    """Return a bound on a change, from how well the other widths repeat, or infinity.

    Much of a width's own bound is doubt about the floor and the rims, which both epochs share.
    """
    is_known = np.isfinite(change_mm)
    if is_known.sum() < _FEWEST_FOR_SCATTER:
        return np.full(len(is_known), np.inf)
    least_mm = np.where(is_known, 1000 * new.pixel_m + _LEAST_GROWTH_SHARE * before_mm, 0)
    changes = _running_sum(new.samples.cracks, change_mm)[is_known]
    scatter = np.median(np.abs(changes) / _running_sum(new.samples.cracks, least_mm)[is_known])
    return least_mm * max(_SCATTER_BOUND * scatter, 1)


def _is_loose(epoch: SampledEpoch) -> Flags:
    return epoch.field("error_mm") > _LOOSE_SHARE * epoch.field("width_mm")


def _running_sum(cracks: Runs, values: Floats) -> Floats:
    """Sum over a window that keeps its size at a crack's ends. NaN counts as 0."""
    first = cracks.first[cracks.owner]
    end = cracks.last[cracks.owner] + 1
    start = np.maximum(np.minimum(np.arange(len(end)) - _WINDOW, end - 2 * _WINDOW - 1), first)
    totals = np.concatenate([[0], np.cumsum(np.nan_to_num(values))])
    return totals[np.minimum(start + 2 * _WINDOW + 1, end)] - totals[start]
