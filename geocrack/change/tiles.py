"""Comparing the ground a block at a time, so that memory does not grow with the road."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from geocrack.change.classify import Rows, new_rows, old_rows
from geocrack.change.epoch import Epoch
from geocrack.change.matching import Match, Side, State, match
from geocrack.change.misregistration import doubt_misplaced
from geocrack.change.registration import STRIDE, Alignment
from geocrack.change.samples import STEP_PX
from geocrack.change.verify import Look
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.geo.polylines import Points, as_xy, moved, tree_of

BLOCK_PX = 1_000_000
"""The length of cracks in a block, in both flights together."""
TOO_LITTLE_PX = 200
"""A length of cracks that may be nothing but false alarms."""

_HALO_PX = 1000
_AGREED, _AGREED_IF_CERTAIN = 0.5, 0.15
"""The share of the less cracked flight that must lie closely on the other."""
_COVERAGE_STRIDE = 2
_HEALING = 2
"""Cracks seldom vanish a little at a time, so a loss needs this many times a gain's evidence."""


class Block(NamedTuple):
    """For the old flight and the new: the cracks in and around it, and which are its own."""

    rows: Sequence[Ints]
    own: list[Flags]
    bounds: Floats


@dataclass(frozen=True, kw_only=True)
class Outcome:
    rows: Rows
    is_aligned: bool
    is_checked: bool
    """False where a flight has too few cracks to align by."""
    seen_m: Floats
    """The old and the new length on ground that both flights saw."""
    matched_m: Floats
    misfit: tuple[float, int]
    """The sum of the squared distances between matched samples, and their number."""
    anchors: Points
    offsets: Points
    """At the anchors."""


def blocks_of(flights: list[Epoch], pixel_m: float, reach_m: float) -> Iterator[Block]:
    """Halve the cracks along their longer side until each part is small enough."""
    both, olds = np.concatenate([flight.lines.bounds for flight in flights]), len(flights[0].lines)
    length_px = np.concatenate([flight.cracks["length_m"] for flight in flights]) / pixel_m
    margin = np.array([-1, -1, 1, 1]) * (2 * reach_m + _HALO_PX * pixel_m)

    def around(rows: Ints) -> Floats:
        west, south, east, north = both[rows].T
        return np.array([west.min(), south.min(), east.max(), north.max()]) + margin

    pending = [(np.arange(len(both)),) * 2] if len(both) else []
    while pending:
        part, near = pending.pop()
        box, (west, south, east, north) = around(part), both[near].T
        near = near[(west <= box[2]) & (south <= box[3]) & (east >= box[0]) & (north >= box[1])]
        if len(part) > 1 and length_px[part].sum() > BLOCK_PX:
            middles = [both[part, axis] + both[part, axis + 2] for axis in (0, 1)]
            order = np.argsort(max(middles, key=np.ptp), kind="stable")
            pending += [(half, near) for half in np.array_split(part[order], 2)[::-1]]
        else:
            first_new = np.searchsorted(near, olds)
            rows = near[:first_new], near[first_new:] - olds
            yield Block(rows, np.split(np.isin(near, part), [first_new]), around(near))


def compare_block(flights: list[Epoch], block: Block, reach_m: float, is_tied: bool) -> Outcome:
    """`is_tied` says that something besides this block's cracks vouches for the frames."""
    parts = [
        flight.part(rows, block.bounds) for flight, rows in zip(flights, block.rows, strict=True)
    ]
    pixels_mm = np.concatenate([part.pixel_mm for part in parts])
    pixel_m = (pixels_mm if len(pixels_mm) else flights[1].pixel_mm).max() / 1000
    unmoved, new = (Side.of(part, pixel_m) for part in parts)
    alignment = Alignment(unmoved.samples, new.samples, unmoved.width_px, reach_m / pixel_m)
    old = unmoved.shifted(alignment.sample_offsets())

    sides = old, new
    forward = Look(old, new, unmoved.samples.points, old.samples.points)
    back = Look(new, old, new.samples.points, _back(new, alignment))
    matches = _matched(forward, _HEALING), _matched(back, 1)
    doubt_misplaced(sides, matches, alignment, reach_m / pixel_m)
    is_aligned, is_checked = _verdict(matches, alignment, is_tied)
    kept = [own[side.row] for own, side in zip(block.own, sides, strict=True)]
    matched_m = _lengths_m(sides, kept, [each.state == State.MATCHED for each in matches])
    if not is_aligned:
        for each in matches:
            each.state[each.state != State.UNSEEN] = State.UNCERTAIN

    rows = new_rows(back, forward, matches[1], block.own[1])
    lost = old_rows(old, matches[0], block.own[0])
    if (drift := alignment.drift) is not None and is_aligned and len(lost):
        lines = lost["geometry"].to_numpy()
        lost = lost.assign(geometry=moved(lines, lambda z: z + drift.at(z / pixel_m) * pixel_m))
    gaps_m = matches[1].gap_px[matches[1].found & kept[1] & is_aligned] * pixel_m
    anchors = np.arange(0, alignment.locked.sum() * is_aligned, len(gaps_m) // 3000 + 1)
    return Outcome(
        rows=rows._replace(changes=pd.concat([rows.changes, lost])),
        is_aligned=is_aligned,
        is_checked=is_checked,
        seen_m=_lengths_m(sides, kept, [each.state != State.UNSEEN for each in matches]),
        matched_m=matched_m,
        misfit=(float(np.square(gaps_m).sum()), len(gaps_m)),
        anchors=alignment.anchors[anchors] * pixel_m,
        offsets=alignment.offsets[alignment.locked][anchors] * pixel_m,
    )


def _back(new: Side, alignment: Alignment) -> Points:
    """Where the new samples lie in the old flight's frame, by the nearest anchor."""
    points, rows = new.samples.points, new.samples.rows
    if not alignment.locked.any():
        return points
    offsets = alignment.offsets[alignment.locked]
    is_asked = rows.rank % 16 == 0
    nearest = tree_of(alignment.anchors + offsets).query(as_xy(points[is_asked]))[1]
    return points - offsets[nearest][np.cumsum(is_asked) - 1]


def _matched(look: Look, caution: float) -> Match:
    own, other = look.own, look.other
    is_asked = own.samples.rows.rank % _COVERAGE_STRIDE == 0
    answer = np.cumsum(is_asked) - 1
    seen = np.isfinite(own.flight.finest_at(look.here[is_asked] * own.pixel_m))[answer]
    finest_mm = other.flight.finest_at(look.there[is_asked] * own.pixel_m)[answer]
    found = match(own, other, seen, finest_mm, caution)
    look.settle(found, finest_mm)
    return found


def _verdict(
    matches: tuple[Match, Match], alignment: Alignment, is_tied: bool
) -> tuple[bool, bool]:
    """Whether the flights are aligned, and whether their cracks could show that."""
    comparable = min(np.count_nonzero(each.visible | each.found) for each in matches)
    needed = _AGREED_IF_CERTAIN if alignment.is_certain or is_tied else _AGREED
    if 0 < alignment.locked.sum() * STRIDE >= needed * comparable:
        return True, True
    fewer, more = sorted(np.count_nonzero(each.state != State.UNSEEN) for each in matches)
    # With a tenth as many, the other nine tenths are new or gone wherever they lie.
    has_nothing = bool(10 * fewer <= more or fewer * STEP_PX <= TOO_LITTLE_PX)
    return has_nothing, not has_nothing


def _lengths_m(sides: tuple[Side, Side], kept: list[Flags], which: list[Flags]) -> Floats:
    return np.array(
        [
            side.samples.rows.mean(own & flags) @ side.lines.lengths
            for side, own, flags in zip(sides, kept, which, strict=True)
        ]
    )
