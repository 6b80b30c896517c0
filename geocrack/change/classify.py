"""From matched pieces to rows: a crack each, cut only where a part cannot be compared."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from geocrack.change.matching import Match, Side, State
from geocrack.change.samples import Spans, without_blips
from geocrack.change.verify import Look
from geocrack.change.widening import compare_widths
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import best_of_each
from geocrack.geo.polylines import Geometries


class Rows(NamedTuple):
    changes: pd.DataFrame
    stretches: pd.DataFrame
    """The parts of extended and widened cracks that grew. `change_id` counts `changes` from 1."""
    matches: pd.DataFrame


def new_rows(look: Look, old_look: Look, match: Match, kept: Flags) -> Rows:
    """For the cracks of the new flight that `kept` marks."""
    new, old, state, row = look.own, look.other, match.state, look.own.row
    paired = match.found & (state == State.MATCHED)
    old_row = old.row[match.partner[paired]]
    widths = compare_widths(look, old_look, match, paired)
    has_grown = new.samples.rows.sum(state == State.LONE) > 0
    state = np.where(match.pictured & has_grown[row], State.MATCHED, state)
    is_known = new.samples.rows.sum(state == State.MATCHED) > 0
    grown = (state == State.LONE) & is_known[row]

    spans = Spans(row, np.where(state == State.LONE, State.MATCHED, state))
    share_grown, share_widened = spans.mean(grown), spans.mean(widths.widened)
    classes = {
        "not_surveyed": spans.value == State.UNSEEN,
        "uncertain": spans.value == State.UNCERTAIN,
        "new": ~is_known[spans.row],
        "extended": share_grown > 0,
        "widened": share_widened > 0,
    }
    names = np.array([*classes, "unchanged"], object)
    change = names[np.select(list(classes.values()), range(len(classes)), len(classes))]
    partner = _commonest(spans.owner[paired], old_row, len(spans))
    partner = np.where(partner < 0, _commonest(row[paired], old_row, len(kept))[spans.row], partner)
    compared = np.where(spans.spread(share_widened > 0), widths.widened, True)
    compared &= np.isfinite(widths.change_mm)
    changes = _table(new, spans, kept[spans.row]).assign(
        change=change,
        old_crack_id=_ids(old, partner),
        new_crack_id=_ids(new, spans.row),
        width_change_mm=spans.mean(widths.change_mm, compared),
        width_error_mm=spans.mean(widths.error_mm, compared),
    )
    share_new = np.where(spans.value == State.MATCHED, spans.mean(state == State.LONE), np.nan)
    changes["length_change_m"] = changes["length_m"] * share_new
    changes["widened_m"] = changes["length_m"] * share_widened
    is_whole = spans.sizes == new.samples.rows.sizes[spans.row]
    changes["whole"] = np.where(is_whole, new.column("row")[spans.row], -1)
    changes.loc[is_whole, "geometry"] = None

    parts = Spans(row, grown + 2 * widths.widened)
    is_change = kept[parts.row] & (parts.value > 0)
    stretches = _table(new, parts, is_change)[["length_m", "geometry"]].assign(
        change_id=np.cumsum(kept[spans.row])[spans.owner[parts.first]],
        change=np.where(parts.value == 1, "extended", "widened").astype(object),
        old_crack_id=_ids(old, partner[spans.owner[parts.first]]),
        new_crack_id=_ids(new, parts.row),
        width_change_mm=parts.mean(widths.change_mm, np.isfinite(widths.change_mm)),
    )
    matches = _matches(new, old, match, paired & kept[row])
    return Rows(changes[kept[spans.row]], stretches[is_change], matches)


def old_rows(old: Side, match: Match, kept: Flags) -> pd.DataFrame:
    """The parts of the old cracks in `kept` that the new flight lacks, in the old frame."""
    # What both flights drew outside their coverage already has a row.
    is_drawn_again = without_blips(old.row, match.found, 4) & (match.state == State.UNSEEN)
    spans = Spans(old.row, np.where(is_drawn_again, State.MATCHED, match.state))
    wanted = kept[spans.row] & (spans.value != State.MATCHED)
    names = np.array(["", "gone", "uncertain", "not_surveyed"], object)
    rows = _table(old, spans, wanted).assign(
        change=names[spans.value], old_crack_id=_ids(old, spans.row), widened_m=0.0, whole=-1
    )
    rows["length_change_m"] = -rows["length_m"].where(spans.value == State.LONE)
    return rows[wanted]


def _table(side: Side, spans: Spans, wanted: Flags) -> pd.DataFrame:
    """A row for each span. Only those that are `wanted` get their line and its length."""
    rows, row = side.samples.rows, spans.row[wanted]
    start, end = rows.rank[spans.first[wanted]], rows.rank[spans.last[wanted]] + 1
    lines: Geometries = np.full(len(spans), None)
    lines[wanted] = side.lines.cut(row, start / rows.sizes[row], end / rows.sizes[row])
    return pd.DataFrame(
        {
            "length_m": shapely.length(lines),
            "width_mm": spans.mean(side.width_mm),
            "sealed": side.column("sealed")[spans.row],
            "geometry": lines,
        }
    )


def _ids(side: Side, row: Ints) -> Floats:
    """NaN for row -1."""
    return np.append(side.column("crack_id"), np.nan)[row]


def _commonest(group: Ints, values: Ints, count: int) -> Ints:
    """The commonest value in each of `count` groups, or -1."""
    spans = Spans(group, values)
    limit = values.max(initial=0) + 1
    pairs, pair = np.unique(spans.row * limit + spans.value, return_inverse=True)
    best = pairs[best_of_each(pairs // limit, -np.bincount(pair, spans.sizes).astype(float))]
    commonest = np.full(count, -1)
    commonest[best // limit] = best % limit
    return commonest


def _matches(new: Side, old: Side, match: Match, paired: Flags) -> pd.DataFrame:
    spans = Spans(new.row[paired], old.row[match.partner[paired]])
    sizes = new.samples.rows.sizes[spans.row]
    pairs = pd.DataFrame(
        {
            "old_crack_id": _ids(old, spans.value),
            "new_crack_id": _ids(new, spans.row),
            "length_m": spans.sizes / sizes * new.lines.lengths[spans.row],
        }
    )
    at_junction = (spans.sizes <= 2) & (2 * spans.sizes < sizes)
    return pairs[~at_junction].groupby(["old_crack_id", "new_crack_id"], as_index=False).sum()
