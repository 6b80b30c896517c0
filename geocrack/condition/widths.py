"""How wide a part of a crack is, and how wide it could be."""

import numpy as np
import pandas as pd

from geocrack.core.pixels import Flags, Floats, Ints

_STAIN_WIDTHS = 4
"""Times the smallest measurable width. No lens spreads a hairline so far, but a stain or a shadow
may. Chosen by judgement."""
_GAP_M = 2
"""Between cracks on the axis of `Profiles`, so that a stretch past a crack's end meets no other."""


class Profiles:
    """The stations' widths along all cracks, ready for summing over any stretch."""

    def __init__(self, cracks: pd.DataFrame, stations: pd.DataFrame) -> None:
        """Take the tables of a `StoredResult`, and lay the cracks end to end on one axis."""
        room_m = cracks["length_m"].to_numpy() + _GAP_M
        self._start = np.cumsum(room_m) - room_m
        row = pd.Index(cracks["crack_id"]).get_indexer(stations["crack_id"])
        positions = self._start[row] + stations["along_m"].to_numpy()
        order = np.argsort(positions, kind="stable")
        self._positions = positions[order]
        self._sums_mm = np.r_[0, np.cumsum(stations["width_mm"].to_numpy()[order])]
        self.is_typed_over = cracks["width_typed"].to_numpy()

    def sums(self, crack: Ints, first_m: Floats, last_m: Floats) -> tuple[Floats, Ints]:
        """Return the sum and the count of the widths between two distances along each crack."""
        first = np.searchsorted(self._positions, self._start[crack] + first_m)
        last = np.searchsorted(self._positions, self._start[crack] + last_m)
        return self._sums_mm[last] - self._sums_mm[first], last - first


def may_be_a_stain(width_mm: Floats, cracks: pd.DataFrame, row: Ints) -> Flags:
    """Return whether each broad reading is so doubtful that its crack could be a hairline.

    `width_mm` is that of some part of the crack in `row`. A typed width is never doubted.
    """
    is_vague = ~cracks["width_resolved"] & (cracks["width_error_mm"] >= cracks["width_mean_mm"])
    is_broad = width_mm > _STAIN_WIDTHS * cracks["smallest_width_mm"].to_numpy()[row]
    return is_broad & (is_vague & ~cracks["width_typed"]).to_numpy()[row]


def bounds_mm(width_mm: Floats, cracks: pd.DataFrame, row: Ints) -> tuple[Floats, Floats]:
    """Return the narrowest and widest that each part of the crack in `row` could be.

    A crack that reads finer than `smallest_width_mm` may be anything up to that, unless a reviewer
    typed its width or its bound. A typed width with no bound is taken as exact.
    """
    error_mm = cracks["width_error_mm"].to_numpy()[row]
    smallest_mm = cracks["smallest_width_mm"].to_numpy()[row]
    is_known = cracks[["width_resolved", "width_typed", "error_typed"]].any(axis=1).to_numpy()[row]
    is_too_fine = ~is_known & (width_mm < smallest_mm)
    error_mm = np.where(np.isnan(error_mm), smallest_mm * ~is_known, error_mm)
    narrowest_mm = np.where(is_too_fine, 0, np.maximum(width_mm - error_mm, 0))
    return narrowest_mm, np.maximum(width_mm + error_mm, smallest_mm * is_too_fine)
