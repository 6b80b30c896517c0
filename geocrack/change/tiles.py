"""Comparing the ground a tile at a time, so that memory does not grow with the road."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from geocrack.change.classify import ChangeTables, classify_new, classify_old
from geocrack.change.correlation import find_in_other_image
from geocrack.change.epoch import Epoch, SampledEpoch
from geocrack.change.matching import Match, State, match_samples
from geocrack.change.misregistration import doubt_misregistered
from geocrack.change.registration import SAMPLES_PER_CONTROL, Registration
from geocrack.change.samples import SAMPLE_PX
from geocrack.change.verify import Overlay, check_in_imagery
from geocrack.change.widening import compare_widths
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.geo.polylines import Points, moved

TILE_CRACKS_PX = 1_000_000
"""The most length of cracks in a tile, in both epochs together."""
NEGLIGIBLE_PX = 200
"""A length of cracks that may be nothing but false alarms."""

_HALO_PX = 1000
_LEAST_LOCKED_SHARE = 0.5
"""The share of the less cracked epoch that must lie closely on the other."""
_LEAST_LOCKED_SHARE_IF_CERTAIN = 0.15
_IN_IMAGES_RATIO = 3
"""Or the imagery must show this many times as much of the other cracks as it does not."""
_CAUTION_FOR_GONE = 2
"""Cracks seldom vanish a little at a time, so a loss needs this many times a gain's evidence."""


@dataclass(frozen=True, kw_only=True)
class ComparisonSettings:
    """What a comparison may assume, and how closely it looks."""

    max_offset_m: float
    """How far apart the epochs may lie, once they are in one frame."""
    has_tie_points: bool = False
    wall_share: float = 1
    """The share of loosely measured cracks that there is time to measure wall to wall."""
    has_lost_imagery: bool = False
    """Whether imagery that might have disproved a change is missing, so that none is certain."""


class ComparisonTile(NamedTuple):
    """A part of the ground. Each list is for the old epoch and then the new."""

    rows: Sequence[Ints]
    """The cracks in the tile and its halo."""
    is_own: list[Flags]
    """Which of those this tile reports."""
    bounds: Floats


@dataclass(frozen=True, kw_only=True)
class TileComparison:
    """The changes in one tile, and how well the epochs fit there."""

    tables: ChangeTables
    is_aligned: bool
    is_checked: bool
    """False where an epoch has too few cracks to align by."""
    surveyed_m: Floats
    """The old and the new length of cracks on ground that both epochs surveyed."""
    matched_m: Floats
    squared_gaps_m2: float
    paired_samples: int
    anchors: Points
    """Some places in the old epoch at which the displacement is known."""
    displacements: Points


def split_into_tiles(
    old: Epoch, new: Epoch, pixel_m: float, reach_m: float
) -> Iterator[ComparisonTile]:
    """Halve the cracks along their longer side until each part is small enough."""
    bounds = np.concatenate([old.lines.bounds, new.lines.bounds])
    length_px = np.concatenate([old.cracks["length_m"], new.cracks["length_m"]]) / pixel_m
    halo = np.array([-1, -1, 1, 1]) * (2 * reach_m + _HALO_PX * pixel_m)

    def box_around(rows: Ints) -> Floats:
        if not len(rows):
            return halo
        return np.r_[bounds[rows, :2].min(axis=0), bounds[rows, 2:].max(axis=0)] + halo

    pending = [(np.arange(len(bounds)), np.arange(len(bounds)))]
    while pending:
        own, near = pending.pop()
        box = box_around(own)
        near = near[((bounds[near, :2] <= box[2:]) & (bounds[near, 2:] >= box[:2])).all(axis=1)]
        if len(own) > 1 and length_px[own].sum() > TILE_CRACKS_PX:
            centres = (bounds[own, :2] + bounds[own, 2:]).T
            order = np.argsort(max(centres, key=np.ptp), kind="stable")
            pending += [(half, near) for half in np.array_split(own[order], 2)[::-1]]
        else:
            first_new = np.searchsorted(near, len(old.lines))
            rows = [near[:first_new], near[first_new:] - len(old.lines)]
            yield ComparisonTile(rows, np.split(np.isin(near, own), [first_new]), box_around(near))


def compare_tile(
    epochs: list[Epoch], settings: ComparisonSettings, tile: ComparisonTile
) -> TileComparison:
    """Align, match and classify the cracks of the old and the new epoch in one tile."""
    parts = [epoch.part(rows, tile.bounds) for epoch, rows in zip(epochs, tile.rows, strict=True)]
    pixels_mm = np.concatenate([part.pixel_mm for part in parts])
    pixel_m = (pixels_mm if len(pixels_mm) else epochs[1].pixel_mm).max() / 1000
    reach_px = settings.max_offset_m / pixel_m
    unmoved, new = (SampledEpoch.of(part, pixel_m) for part in parts)
    registration = Registration(unmoved.samples, new.samples, unmoved.width_px, reach_px)
    forward, back, matches = _overlay_and_match(unmoved, new, registration)
    old = forward.own
    matches = doubt_misregistered([old, new], matches, registration, reach_px)
    is_aligned, is_checked = _judge_alignment(matches, registration, settings.has_tie_points)
    sides = list(zip([old, new], matches, tile.is_own, strict=True))
    surveyed_m = [_length_m(e, m.state != State.NOT_SURVEYED, is_own) for e, m, is_own in sides]
    matched_m = [_length_m(e, m.state == State.MATCHED, is_own) for e, m, is_own in sides]
    if not is_aligned:
        matches = [
            _doubted(match, State.MATCHED, State.IN_BOTH_IMAGES, State.CHANGED) for match in matches
        ]
    if settings.has_lost_imagery:
        matches = [_doubted(match, State.CHANGED) for match in matches]

    old_match, new_match = matches
    widths = compare_widths(back, forward, new_match, settings.wall_share)
    tables = classify_new(new, old, new_match, widths, tile.is_own[1])
    lost = classify_old(old, old_match, tile.is_own[0])
    if is_aligned and len(lost):
        lines = lost["geometry"].to_numpy()
        field = registration.field
        lost = lost.assign(geometry=moved(lines, lambda z: z + field.at(z / pixel_m) * pixel_m))
    gaps_px = new_match.gap_px[new_match.has_partner & tile.is_own[1][new.crack] & is_aligned]
    anchors = np.arange(0, len(registration.anchors) * is_aligned, len(gaps_px) // 3000 + 1)
    return TileComparison(
        tables=tables._replace(changes=pd.concat([tables.changes, lost])),
        is_aligned=is_aligned,
        is_checked=is_checked,
        surveyed_m=np.array(surveyed_m),
        matched_m=np.array(matched_m),
        squared_gaps_m2=float(np.square(gaps_px * pixel_m).sum()),
        paired_samples=len(gaps_px),
        anchors=registration.anchors[anchors] * pixel_m,
        displacements=registration.anchor_displacements[anchors] * pixel_m,
    )


def _overlay_and_match(
    old: SampledEpoch, new: SampledEpoch, registration: Registration
) -> tuple[Overlay, Overlay, list[Match]]:
    """Lay each epoch over the other, and match their samples: by their lines, then by imagery."""

    def old_over_new(there: Points) -> Overlay:
        shifted = replace(old, samples=replace(old.samples, points=there))
        return Overlay(shifted, new, old.samples.points, there)

    forward = old_over_new(registration.old_in_new_frame())
    old_match = _match_lines(forward, _CAUTION_FOR_GONE)
    if forward.imagery:
        forward = old_over_new(find_in_other_image(forward, old_match.is_unmatched))
        old_match = _match_lines(forward, _CAUTION_FOR_GONE)
    back = Overlay(new, forward.own, new.samples.points, registration.new_in_old_frame())
    new_match = _match_lines(back, 1)
    back = replace(back, there=find_in_other_image(back, new_match.is_unmatched))
    return forward, back, [check_in_imagery(forward, old_match), check_in_imagery(back, new_match)]


def _match_lines(overlay: Overlay, caution: float) -> Match:
    own, other = overlay.own, overlay.other
    is_asked = own.samples.cracks.rank % 2 == 0  # coverage is coarse, and slow to look up
    answer = np.cumsum(is_asked) - 1
    own_mm = own.epoch.smallest_width_at(overlay.here[is_asked] * own.pixel_m)[answer]
    other_mm = other.epoch.smallest_width_at(overlay.there[is_asked] * own.pixel_m)[answer]
    return match_samples(own, other, own_mm, other_mm, caution)


def _doubted(match: Match, *states: State) -> Match:
    is_doubted = np.isin(match.state, states)
    return replace(match, state=np.where(is_doubted, State.UNCERTAIN, match.state))


def _judge_alignment(
    matches: list[Match], registration: Registration, has_tie_points: bool
) -> tuple[bool, bool]:
    """Return whether the epochs are aligned, and whether their cracks were enough to tell."""
    comparable = min(np.count_nonzero(each.is_detectable | each.has_partner) for each in matches)
    is_certain = registration.is_certain or has_tie_points
    needed = _LEAST_LOCKED_SHARE_IF_CERTAIN if is_certain else _LEAST_LOCKED_SHARE
    if 0 < len(registration.anchors) * SAMPLES_PER_CONTROL >= needed * comparable:
        return True, True
    in_images = sum(np.count_nonzero(each.state == State.IN_BOTH_IMAGES) for each in matches)
    unmatched = sum(np.count_nonzero(each.is_unmatched) for each in matches)
    if in_images * SAMPLE_PX > NEGLIGIBLE_PX and in_images > _IN_IMAGES_RATIO * unmatched:
        return True, True
    fewer, more = sorted(np.count_nonzero(each.state != State.NOT_SURVEYED) for each in matches)
    # With a tenth as many, the other nine tenths are new or gone wherever they lie.
    has_too_few = bool(10 * fewer <= more or fewer * SAMPLE_PX <= NEGLIGIBLE_PX)
    return has_too_few, not has_too_few


def _length_m(epoch: SampledEpoch, which: Flags, is_own: Flags) -> float:
    """Return the length of some samples, on the cracks that the tile reports."""
    return float((epoch.samples.cracks.mean(which) * is_own) @ epoch.lines.lengths)
