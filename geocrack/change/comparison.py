"""Two epochs in; their changes out, or the reason that they cannot be compared."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.change.alignment import Alignment
from geocrack.change.classify import ChangeTables
from geocrack.change.epoch import Epoch
from geocrack.change.similarity import FITTED_PX, Similarity, find_similarity
from geocrack.change.tiles import (
    NEGLIGIBLE_PX,
    ComparisonSettings,
    TileComparison,
    compare_tile,
    split_into_tiles,
)
from geocrack.core.callbacks import OnProgress
from geocrack.runner.pool import process_pool, thread_pool, usable_cores

_MOST_UNALIGNED_SHARE = 0.5
_MOST_WORKERS = 4
"""Each worker takes about 300 MB."""
_FEWEST_TILES_FOR_PROCESSES = 64
"""Threads take turns in Python, which costs a comparison this long more than processes do."""


class AlignmentError(Exception):
    """The epochs cannot be laid on each other. Its text is the cause."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What changed, in the new epoch's frame."""

    tables: ChangeTables
    alignment: Alignment
    fit: dict[str, Any]
    """How well the epochs lie on each other: the `alignment` of summary.json."""


def compare_epochs(
    old: Epoch,
    new: Epoch,
    frame: Similarity | None,
    settings: ComparisonSettings,
    on_progress: OnProgress = lambda share: None,
) -> Comparison:
    """Find what changed. Raises `AlignmentError`.

    `frame` takes the old epoch to within `settings.max_offset_m` of the new. If it is None, it is
    found from the cracks.
    """
    is_fitted = frame is None
    frame = _fit_frame(old, new) if frame is None else frame
    old = old.moved(frame)
    if not shapely.STRtree(new.coverage).query(old.coverage, "intersects").size:
        raise AlignmentError("they cover no ground in common")
    pixel_m = max(old.pixel_mm.min(), new.pixel_mm.min()) / 1000
    tiles = list(split_into_tiles(old, new, pixel_m, settings.max_offset_m))
    workers = min(usable_cores(), _MOST_WORKERS)
    is_long = len(tiles) >= _FEWEST_TILES_FOR_PROCESSES and workers > 1
    results = []
    with (process_pool if is_long else thread_pool)(workers) as pool:
        for result in pool.map(partial(compare_tile, [old, new], settings), tiles):
            results.append(result)
            on_progress(len(results) / len(tiles))

    anchors = np.concatenate([result.anchors for result in results])
    alignment = Alignment(
        frame, anchors, np.concatenate([result.displacements for result in results])
    )
    fit = _describe_fit(results, alignment)
    shorter_m = min(epoch.cracks["length_m"].sum() for epoch in (old, new))
    if is_fitted and shorter_m > NEGLIGIBLE_PX * pixel_m and not len(anchors):
        raise AlignmentError("no shift, turn and scale lays their cracks on each other")
    return Comparison(
        tables=_joined([each.tables for each in results]), alignment=alignment, fit=fit
    )


def _fit_frame(old: Epoch, new: Epoch) -> Similarity:
    pixel_m = max(old.pixel_mm.max(), new.pixel_mm.max()) / 1000
    old_lines, new_lines = (epoch.longest(FITTED_PX * pixel_m) for epoch in (old, new))
    # A few straight cracks allow no fit, but their frames may be alike as they are.
    return find_similarity(old_lines, new_lines, pixel_m) or Similarity()


def _joined(parts: list[ChangeTables]) -> ChangeTables:
    """Join the tables of all tiles, and number their rows throughout."""
    changes = pd.concat([part.changes for part in parts], ignore_index=True)
    firsts = np.cumsum([0, *(len(part.changes) for part in parts)])
    stretches = [
        part.stretches.assign(change_id=part.stretches["change_id"] + first)
        for part, first in zip(parts, firsts, strict=False)
    ]
    return ChangeTables(
        changes.assign(change_id=changes.index + 1),
        pd.concat(stretches, ignore_index=True),
        pd.concat([part.matches for part in parts], ignore_index=True),
    )


def _describe_fit(tiles: list[TileComparison], alignment: Alignment) -> dict[str, Any]:
    """Return `Comparison.fit`. Raises `AlignmentError` if most of the cracks do not fit."""
    surveyed_m = np.sum([tile.surveyed_m for tile in tiles], axis=0)
    unaligned_m = sum(tile.surveyed_m.sum() for tile in tiles if not tile.is_aligned)
    if unaligned_m > _MOST_UNALIGNED_SHARE * surveyed_m.sum():
        old_share, new_share = sum(tile.matched_m for tile in tiles) / np.maximum(surveyed_m, 1e-9)
        raise AlignmentError(
            f"at best {old_share:.0%} of the old cracks and {new_share:.0%} of the new lie on "
            "each other, which chance could give"
        )
    aligned = [tile for tile in tiles if tile.is_aligned]
    matched_m = np.sum([tile.matched_m for tile in aligned], axis=0)
    paired_samples = sum(tile.paired_samples for tile in aligned)
    mean_square_m2 = sum(tile.squared_gaps_m2 for tile in aligned) / max(paired_samples, 1)
    frame, anchors, displacements = alignment.frame, alignment.anchors, alignment.displacements
    moves = anchors + displacements - frame.undo(anchors) if len(anchors) else np.r_[frame.shift]
    with np.errstate(invalid="ignore"):
        old_share, new_share = matched_m / surveyed_m
    return {
        "checked": any(tile.is_checked for tile in aligned),
        "offset_m": [float(np.median(moves.real)), float(np.median(moves.imag))],
        "drift_m": np.abs(displacements - displacements.mean()).max() if len(anchors) else None,
        "turn_deg": float(np.angle(frame.factor, deg=True)),
        "scale": frame.scale,
        "residual_mm": 1000 * np.sqrt(mean_square_m2) if paired_samples else None,
        "matched_share": matched_m.sum() / surveyed_m.sum() if surveyed_m.any() else None,
        "matched_share_old": old_share,
        "matched_share_new": new_share,
        "unaligned_length_m": float(unaligned_m),
    }
