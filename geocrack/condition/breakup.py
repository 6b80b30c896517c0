"""How closed and how broken up each area of alligator cracking is.

ASTM D6433 and LTPP describe three stages, and give no figures: cracks with few connections, a
network, and small, well-defined pieces. The limits below are geocrack's reading of those words.
Those for a network were chosen by eye, on the labelled drone pictures of UAV-CrackX, and the others
by judgement. Spalling is not measured.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from geocrack.condition.alligator import LARGEST_ENCLOSED
from geocrack.condition.standard import Standard
from geocrack.core.pixels import Floats


class _Reading(NamedTuple):
    open_share: float
    """A piece is closed if no more than this share of its perimeter is missing."""
    closed_share: float
    """A pattern is a network if closed pieces make up this share of its area."""
    small_share: float
    """It has broken up if closed pieces that are small make up this share."""


READINGS = {
    "breakup": _Reading(0.2, 0.2, 1 / 3),
    "breakup_least": _Reading(0.05, 0.25, 0.45),
    "breakup_most": _Reading(0.4, 0.15, 0.25),
}
"""The best estimate, and a lenient and a strict inspector's."""
_SMALL_PIECE_M2 = 0.15**2


def measure_pieces(cells: pd.DataFrame, traced_m2: Floats, standard: Standard) -> pd.DataFrame:
    """Return the size of each pattern's pieces, and its stage with the least and most it could be.

    `cells` are those of `find_cells`, each with the `pattern` that it lies in. `traced_m2` is the
    area of each pattern in which cracks were traced, or NaN if that is too little to judge it by.

    `piece_m` is the side of the median piece, or NaN if few have closed. `breakup` is 0 for an open
    pattern, 1 for a closed network, and 2 for one that has broken into small pieces.
    """
    rule = standard.alligator or standard.block
    fewest = rule.fewest_pieces if rule else 0
    largest_m2 = LARGEST_ENCLOSED * rule.largest_piece_m2 if rule else 0
    by_pattern = cells.groupby("pattern")["area_m2"]
    median_m2 = by_pattern.median().round(4)[by_pattern.size() >= fewest]
    table = pd.DataFrame({"piece_m": np.sqrt(median_m2)}, index=range(len(traced_m2)))

    def share(is_counted: pd.Series) -> Floats:
        return np.bincount(cells["pattern"], cells["area_m2"] * is_counted, len(table)) / traced_m2

    for name, reading in READINGS.items():
        is_closed = (cells["open_share"] <= reading.open_share) & (cells["area_m2"] <= largest_m2)
        is_small = is_closed & (cells["area_m2"] <= _SMALL_PIECE_M2)
        stages = [share(is_small) >= reading.small_share, share(is_closed) >= reading.closed_share]
        table[name] = np.select([np.isnan(traced_m2), *stages], [np.nan, 2, 1], 0)
    return table
