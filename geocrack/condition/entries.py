"""Entries of the register: the part of one crack that is in one unit and of one type."""

import numpy as np
import pandas as pd

from geocrack.condition.lines import divided
from geocrack.condition.standard import TRANSVERSE, Standard
from geocrack.condition.widths import Profiles, bounds_mm, may_be_a_stain
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import best_of_each, largest

_KEYS = ["unit", "crack", "pattern", "type", "seen"]

# These were chosen by judgement.
_LEAST_LENGTH_M = 0.5
_LEAST_STATIONS = 3
"""A part of a crack that is shorter, or has fewer stations, takes the width of the whole."""
_LEAST_STRETCH_M = 0.3
"""The shortest stretch of a crack that can count as its widest."""


def entry_of_each(pieces: pd.DataFrame) -> Ints:
    """Return the number of the entry that each piece from `cut` belongs to."""
    return pieces.groupby(_KEYS).ngroup().to_numpy(np.int32)


def entries_of(
    pieces: pd.DataFrame, cracks: pd.DataFrame, profiles: Profiles, standard: Standard
) -> pd.DataFrame:
    """Return a row for each `entry` of `pieces`, with its length, position and width.

    `cracks` is `Observations.cracks`. `piece` is an entry's longest piece, and `is_short` marks a
    crack that the standard does not record. `width_mm` lies between `narrowest_mm` and `widest_mm`.
    `graded_mm` is the same width, or null where it could be that of a stain around a hairline.
    """
    entry = pieces["entry"].to_numpy()
    length_m = (pieces["last_m"] - pieces["first_m"]).to_numpy()
    longest = best_of_each(entry, -length_m)
    entries = pieces.loc[longest, [*_KEYS, "either", "lane", "x", "y"]].reset_index(names="piece")
    by_entry = pieces.groupby("entry")
    entries["length_m"] = np.bincount(entry, length_m).astype(float)
    entries["wheel_path_m"] = by_entry["wheel_path_m"].sum().astype(float)
    entries["across_m"] = np.bincount(entry, pieces["across_m2"]) / entries["length_m"]
    entries["start_m"] = by_entry["start_m"].min()
    entries["end_m"] = by_entry["end_m"].max()

    crack = entries["crack"].to_numpy()
    whole_m = cracks["length_m"].to_numpy()[crack]
    shortest_m = standard.transverse.shortest_m if standard.transverse else 0
    entries["is_short"] = (entries["type"] == TRANSVERSE) & (whole_m < shortest_m)
    for name in ("sealed", "given_severity", "is_reviewed"):
        entries[name] = cracks[name].to_numpy()[crack]
    entries["is_resolved"] = (cracks["width_resolved"] | cracks["width_typed"]).to_numpy()[crack]

    width_mm = _width_mm(entries, pieces, cracks, profiles, standard)
    narrowest_mm, widest_mm = bounds_mm(width_mm, cracks, crack)
    is_sealant = entries["sealed"] & ~cracks["width_typed"].to_numpy()[crack]
    is_unusable = may_be_a_stain(width_mm, cracks, crack) & (standard.linear.classes(width_mm) > 0)
    return entries.assign(
        width_mm=width_mm,
        graded_mm=np.where(is_unusable, np.nan, width_mm),
        narrowest_mm=np.where(is_sealant, 0, narrowest_mm),  # any finer crack may lie under it
        widest_mm=widest_mm,
    )


def _width_mm(
    entries: pd.DataFrame,
    pieces: pd.DataFrame,
    cracks: pd.DataFrame,
    profiles: Profiles,
    standard: Standard,
) -> Floats:
    """The mean of each entry's own stations, if it has enough, or else its crack's mean."""
    crack = entries["crack"].to_numpy()
    whole_m = cracks["length_m"].to_numpy()[crack]
    mean_mm = cracks["width_mean_mm"].to_numpy()[crack]
    sums = profiles.sums(*(pieces[name].to_numpy() for name in ("crack", "first_m", "last_m")))
    sum_mm, count = (np.bincount(pieces["entry"], values) for values in sums)
    is_part = entries["length_m"].between(_LEAST_LENGTH_M, whole_m - _LEAST_LENGTH_M / 10)
    width_mm = np.where(is_part & (count >= _LEAST_STATIONS), sum_mm / np.fmax(count, 1), mean_mm)
    if standard.transverse and (share := standard.transverse.worst_share):
        rows = (entries["type"] == TRANSVERSE).to_numpy()
        widest_mm = _widest_stretch_mm(profiles, crack[rows], whole_m[rows], share)
        width_mm[rows] = np.fmax(widest_mm, mean_mm[rows])
    return width_mm


def _widest_stretch_mm(profiles: Profiles, crack: Ints, length_m: Floats, share: float) -> Floats:
    """The mean width of the widest `share` of each crack."""
    stretch_m = np.maximum(share * length_m, _LEAST_STRETCH_M)
    owner, first_m, last_m = divided(np.zeros(len(crack)), length_m, stretch_m)
    sum_mm, count = profiles.sums(crack[owner], first_m, last_m)
    return largest(owner, sum_mm / np.where(count >= 2, count, np.nan), len(crack), np.nan)
