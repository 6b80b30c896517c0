"""How wide a part of a crack is, and how wide it could be."""

import numpy as np
import pandas as pd

from geocrack.core.pixels import Flags, Floats, Ints

_AGREEMENT = 0.05
_BAND = 4
"""Times the smallest width. No lens spreads a hairline so far, but a stain or a shadow may."""


class Profiles:
    """Widths along the cracks.

    Stations that do not average to their crack's width are not used: a reviewer has typed over it.
    """

    def __init__(self, cracks: pd.DataFrame, stations: pd.DataFrame) -> None:
        room_m = cracks["length_m"].to_numpy() + 2
        self._zero = np.cumsum(room_m) - room_m
        row = pd.Index(cracks["crack_id"]).get_indexer(stations["crack_id"])
        along_m, width_mm = (stations[name].to_numpy(float) for name in ("along_m", "width_mm"))
        used = (row >= 0) & (width_mm >= 0) & (along_m >= 0)
        count = np.bincount(row[used], minlength=len(cracks))
        mean_mm = np.bincount(row[used], width_mm[used], len(cracks)) / np.maximum(count, 1)
        agrees = np.isclose(mean_mm, cracks["width_mean_mm"], rtol=_AGREEMENT)
        self.is_typed_over = (count > 0) & ~agrees & ~cracks["edited"].to_numpy()
        used[used] = agrees[row[used]] & (along_m[used] < room_m[row[used]] - 1)
        positions = self._zero[row[used]] + along_m[used]
        order = np.argsort(positions, kind="stable")
        self._positions, self._sums = positions[order], np.r_[0, np.cumsum(width_mm[used][order])]

    def sums(self, crack: Ints, first_m: Floats, last_m: Floats) -> tuple[Floats, Ints]:
        """Of the widths between two distances along each crack, and how many there are."""
        first, last = (
            np.searchsorted(self._positions, self._zero[crack] + m) for m in (first_m, last_m)
        )
        return self._sums[last] - self._sums[first], last - first


def may_be_a_stain(width_mm: Floats, cracks: pd.DataFrame, row: Ints) -> Flags:
    """Whether a broad reading is so doubtful that its crack could as well be a hairline."""
    is_vague = ~cracks["width_resolved"] & (cracks["width_error_mm"] >= cracks["width_mean_mm"])
    is_broad = width_mm > _BAND * cracks["smallest_width_mm"].to_numpy()[row]
    return is_broad & is_vague.to_numpy()[row]


def bounds_mm(width_mm: Floats, cracks: pd.DataFrame, row: Ints) -> tuple[Floats, Floats]:
    """The narrowest and widest that the imagery allows.

    A crack finer than `smallest_width_mm` may be anything up to that. A width that a reviewer
    typed, with no error, is taken as it stands.
    """
    error_mm, smallest_mm, resolved, edited = (
        cracks[name].to_numpy()[row]
        for name in ("width_error_mm", "smallest_width_mm", "width_resolved", "edited")
    )
    is_typed = edited & np.isnan(error_mm)
    too_fine = ~resolved & ~is_typed & (width_mm < smallest_mm)
    error_mm = np.where(np.isnan(error_mm), smallest_mm * ~(resolved | is_typed), error_mm)
    narrowest_mm = np.where(too_fine, 0, np.maximum(width_mm - error_mm, 0))
    return narrowest_mm, np.maximum(width_mm + error_mm, smallest_mm * too_fine)
