"""Two flights in, their changes out, or the reason that they cannot be compared."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.change.classify import Rows
from geocrack.change.epoch import Epoch
from geocrack.change.similarity import FITTED_PX, Similarity, find_similarity
from geocrack.change.tiles import TOO_LITTLE_PX, Block, Outcome, blocks_of, compare_block
from geocrack.geo.polylines import PackedLines

_MOST_UNALIGNED = 0.5
_CHUNK = 50_000


class Unaligned(Exception):
    """Its text is the cause."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Lines are in the new flight's frame."""

    rows: Rows
    """A whole crack of the new flight has no geometry yet, but its row of `lines` as `whole`."""
    lines: PackedLines
    alignment: dict[str, Any]
    """How the flights were laid over each other, and how well they fit."""

    def parts(self) -> Iterator[pd.DataFrame]:
        """`rows.changes` with all its geometry, in at least one part."""
        changes = self.rows.changes
        for start in range(0, len(changes) or 1, _CHUNK):
            part = changes[start : start + _CHUNK]
            lines, whole = part["geometry"].to_numpy(copy=True), part["whole"].to_numpy()
            lines[whole >= 0] = self.lines[whole[whole >= 0]]
            yield part.assign(geometry=lines)


def compare_epochs(
    old: Epoch,
    new: Epoch,
    *,
    frames: Similarity | None,
    is_tied: bool,
    reach_m: float,
    spread: Callable[[Callable[[Block], Outcome], list[Block]], Iterator[Outcome]],
    on_progress: Callable[[float], None],
) -> Comparison:
    """`frames` takes the old frame to within `reach_m` of the new. With None, it is fitted.

    `is_tied` says that it came from tie points. `spread` works as `map`. Raises `Unaligned`.
    """
    is_guess = frames is None
    if frames is None:
        pixel_m = max(old.pixel_mm.max(), new.pixel_mm.max()) / 1000
        old_lines, new_lines = (flight.longest(FITTED_PX * pixel_m) for flight in (old, new))
        # A few straight cracks allow no fit, but their frames may be alike as they are.
        frames = find_similarity(old_lines, new_lines, pixel_m) or Similarity()
    flights = [old if frames == Similarity() else old.moved(frames), new]
    if not len(shapely.STRtree(new.areas).query(flights[0].areas, "intersects")[0]):
        raise Unaligned("they cover no ground in common")
    pixel_m = max(flight.pixel_mm.min() for flight in flights) / 1000
    nothing = Block([np.zeros(0, int)] * 2, [np.zeros(0, bool)] * 2, np.array([0, 0, 1, 1]))
    blocks = list(blocks_of(flights, pixel_m, reach_m)) or [nothing]
    outcomes: list[Outcome] = []
    work = partial(compare_block, flights, reach_m=reach_m, is_tied=is_tied)
    for outcome in spread(work, blocks):
        outcomes.append(outcome)
        on_progress(len(outcomes) / len(blocks))

    seen_m = np.sum([outcome.seen_m for outcome in outcomes], axis=0)
    unaligned_m = sum(outcome.seen_m.sum() for outcome in outcomes if not outcome.is_aligned)
    if unaligned_m > _MOST_UNALIGNED * seen_m.sum():
        matched_m = np.sum([outcome.matched_m for outcome in outcomes], axis=0)
        old_share, new_share = matched_m / np.maximum(seen_m, 1e-9)
        raise Unaligned(
            f"at best {old_share:.0%} of the old cracks and {new_share:.0%} of the new lie on "
            "each other, which chance could give"
        )
    is_cracked = all(f.cracks["length_m"].sum() > TOO_LITTLE_PX * pixel_m for f in flights)
    if is_guess and is_cracked and not any(len(outcome.anchors) for outcome in outcomes):
        raise Unaligned("no shift, turn and scale lays their cracks on each other")
    rows = _joined([outcome.rows for outcome in outcomes])
    facts = _fit(outcomes, frames, seen_m) | {"unaligned_length_m": float(unaligned_m)}
    return Comparison(rows=rows, lines=new.lines, alignment=facts)


def _joined(parts: list[Rows]) -> Rows:
    earlier = 0
    for changes, stretches, _ in parts:
        changes["change_id"] = earlier + 1 + np.arange(len(changes))
        stretches["change_id"] += earlier
        earlier += len(changes)
    return Rows(*(pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)))


def _fit(outcomes: list[Outcome], frames: Similarity, seen_m: np.ndarray) -> dict[str, Any]:
    aligned = [outcome for outcome in outcomes if outcome.is_aligned]
    matched_m = np.sum([outcome.matched_m for outcome in aligned], axis=0)
    squares, count = np.sum([outcome.misfit for outcome in aligned], axis=0)
    anchors = np.concatenate([outcome.anchors for outcome in outcomes])
    offsets = np.concatenate([outcome.offsets for outcome in outcomes])
    # From where the anchors lie in the old flight's own frame.
    moves = anchors + offsets - (anchors - frames.shift) / frames.factor
    usual = complex(np.median(moves.real), np.median(moves.imag)) if len(moves) else frames.shift
    drift_m = np.abs(offsets - offsets.mean()).max() if len(offsets) else None
    with np.errstate(invalid="ignore"):
        old_share, new_share = matched_m / seen_m
    return {
        "checked": any(outcome.is_checked for outcome in aligned),
        "offset_m": [usual.real, usual.imag],
        "drift_m": drift_m,
        "turn_deg": frames.turn_deg,
        "scale": frames.scale,
        "residual_mm": 1000 * np.sqrt(squares / count) if count else None,
        "matched_share": matched_m.sum() / seen_m.sum() if seen_m.any() else None,
        "matched_share_old": old_share,
        "matched_share_new": new_share,
    }
