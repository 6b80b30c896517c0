"""From the states of samples to rows: one for each crack, cut only where a part is in doubt."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from geocrack.change.epoch import SampledEpoch
from geocrack.change.matching import Match, State
from geocrack.change.samples import Stretches, close_gaps
from geocrack.change.widening import WidthChanges
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import best_of_each


class ChangeTables(NamedTuple):
    """The layers of changes.gpkg, with their geometry in metres."""

    changes: pd.DataFrame
    stretches: pd.DataFrame
    """The parts of extended and widened cracks that grew. `change_id` counts `changes` from 1."""
    matches: pd.DataFrame


def classify_new(
    new: SampledEpoch, old: SampledEpoch, match: Match, widths: WidthChanges, is_wanted: Flags
) -> ChangeTables:
    """Return the rows of those cracks of the new epoch that `is_wanted` marks."""
    cracks = new.samples.cracks
    state = np.where(match.state == State.IN_BOTH_IMAGES, State.MATCHED, match.state)
    was_there = cracks.sum(state == State.MATCHED) > 0
    is_extension = (state == State.CHANGED) & was_there[new.crack]

    rows = Stretches(new.crack, np.where(state == State.CHANGED, State.MATCHED, state))
    is_paired = match.has_partner & (match.state == State.MATCHED)
    old_crack = old.crack[match.partner[is_paired]]
    by_row = _commonest(rows.owner[is_paired], old_crack, len(rows))
    by_crack = _commonest(new.crack[is_paired], old_crack, len(cracks))
    old_ids = _crack_ids(old, np.where(by_row < 0, by_crack[rows.crack], by_row))
    share_widened = rows.mean(widths.is_widened)
    share_new = np.where(rows.value == State.MATCHED, rows.mean(state == State.CHANGED), np.nan)
    kinds = {
        "not_surveyed": rows.value == State.NOT_SURVEYED,
        "uncertain": rows.value == State.UNCERTAIN,
        "new": ~was_there[rows.crack],
        "extended": rows.mean(is_extension) > 0,
        "widened": share_widened > 0,
    }
    is_newly_sealed = new.field("sealed") & is_paired
    is_newly_sealed[is_paired] &= ~old.field("sealed")[match.partner[is_paired]]
    is_measured = np.isfinite(widths.change_mm)
    is_averaged = is_measured & (widths.is_widened | rows.spread(share_widened == 0))
    changes = _table(new, rows, is_wanted[rows.crack]).assign(
        change=np.select(list(kinds.values()), list(kinds), "unchanged").astype(object),
        old_crack_id=old_ids,
        new_crack_id=_crack_ids(new, rows.crack),
        width_change_mm=rows.mean(widths.change_mm, is_averaged),
        width_error_mm=rows.mean(widths.error_mm, is_averaged),
        length_change_m=lambda table: table["length_m"] * share_new,
        widened_m=lambda table: table["length_m"] * share_widened,
        newly_sealed=rows.mean(is_newly_sealed) > 0.5,
    )

    parts = Stretches(new.crack, is_extension + 2 * widths.is_widened)
    is_growth = is_wanted[parts.crack] & (parts.value > 0)
    parent = rows.owner[parts.first]
    stretches = _table(new, parts, is_growth)[["length_m", "geometry"]].assign(
        change_id=np.cumsum(is_wanted[rows.crack])[parent],
        change=np.where(parts.value == 1, "extended", "widened").astype(object),
        old_crack_id=old_ids[parent],
        new_crack_id=_crack_ids(new, parts.crack),
        width_change_mm=parts.mean(widths.change_mm, is_measured),
    )
    matches = _shared_lengths(new, old, match, is_paired & is_wanted[new.crack])
    return ChangeTables(changes[is_wanted[rows.crack]], stretches[is_growth], matches)


def classify_old(old: SampledEpoch, match: Match, is_wanted: Flags) -> pd.DataFrame:
    """Return the parts of the wanted old cracks that the new epoch lacks, in the old frame."""
    # What both epochs traced outside their coverage already has a row, as a new crack.
    has_row = close_gaps(old.crack, match.has_partner, 4) & (match.state == State.NOT_SURVEYED)
    rows = Stretches(old.crack, np.where(has_row, State.MATCHED, match.state))
    is_lacking = is_wanted[rows.crack] & (rows.value != State.MATCHED)
    changes = _table(old, rows, is_lacking).assign(
        change=np.array(["", "gone", "uncertain", "not_surveyed", "unchanged"], object)[rows.value],
        old_crack_id=_crack_ids(old, rows.crack),
        length_change_m=lambda table: -table["length_m"].where(rows.value == State.CHANGED),
        widened_m=0.0,
        newly_sealed=False,
    )
    return changes[is_lacking]


def _table(epoch: SampledEpoch, stretches: Stretches, is_wanted: Flags) -> pd.DataFrame:
    """Return a row for each stretch. Only those that are wanted get their line and its length."""
    cracks = epoch.samples.cracks
    crack = stretches.crack[is_wanted]
    start = cracks.rank[stretches.first[is_wanted]] / cracks.sizes[crack]
    end = (cracks.rank[stretches.last[is_wanted]] + 1) / cracks.sizes[crack]
    lines = np.full(len(stretches), None)
    lines[is_wanted] = epoch.lines.cut(crack, start, end)
    columns = {
        "length_m": shapely.length(lines),
        "width_mm": stretches.mean(epoch.width_mm),
        "sealed": epoch.field("sealed")[stretches.first],
        "geometry": lines,
    }
    return pd.DataFrame(columns)


def _crack_ids(epoch: SampledEpoch, crack: Ints) -> Floats:
    """Return the `crack_id` of some rows of an epoch, with NaN for row -1."""
    return np.append(epoch.epoch.cracks["crack_id"], np.nan)[crack]


def _commonest(group: Ints, values: Ints, count: int) -> Ints:
    """Return the commonest value in each of `count` groups, or -1 for an empty group."""
    runs = Stretches(group, values)
    limit = values.max(initial=0) + 1
    pairs, pair = np.unique(runs.crack * limit + runs.value, return_inverse=True)
    best = pairs[best_of_each(pairs // limit, -np.bincount(pair, runs.sizes).astype(float))]
    commonest = np.full(count, -1)
    commonest[best // limit] = best % limit
    return commonest


def _shared_lengths(
    new: SampledEpoch, old: SampledEpoch, match: Match, is_paired: Flags
) -> pd.DataFrame:
    """Return the layer `matches`."""
    runs = Stretches(new.crack[is_paired], old.crack[match.partner[is_paired]])
    crack_size = new.samples.cracks.sizes[runs.crack]
    columns = {
        "old_crack_id": _crack_ids(old, runs.value),
        "new_crack_id": _crack_ids(new, runs.crack),
        "length_m": runs.sizes / crack_size * new.lines.lengths[runs.crack],
    }
    is_at_junction = (runs.sizes <= 2) & (2 * runs.sizes < crack_size)
    pairs = pd.DataFrame(columns)[~is_at_junction]
    return pairs.groupby(["old_crack_id", "new_crack_id"], as_index=False).sum()
