"""How much cracking a survey's ranges allow to have been missed, or to be false."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geocrack.condition.distress_types import CRACK_TYPES
from geocrack.core.pixels import Floats
from geocrack.results.read import StoredResult


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """The ends of a 90% interval. The default allows for nothing, as for a traced mask."""

    false_share: float = 0
    """Of each unreviewed quantity."""
    unreviewed_missed_ratio: float = 0
    """What may have been missed, for each unit of unreviewed quantity."""
    missed_ratio: float = 0
    """The same for all cracking, reviewed or not."""
    missed_density: float = 0
    """Metres of crack in 100 m² that may have been missed anywhere, even where none was found."""

    def factors(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """Return the least and greatest multiplier for rows with a `type` and `is_reviewed`."""
        is_unreviewed = ~rows["is_reviewed"].to_numpy(bool)
        is_cracking = rows["type"].to_numpy(int) < len(CRACK_TYPES)
        missed = self.unreviewed_missed_ratio * is_unreviewed + self.missed_ratio * is_cracking
        return np.asarray(1 - self.false_share * is_unreviewed), 1 + missed


_FOR_A_MODEL = Allowance(false_share=0.3, unreviewed_missed_ratio=0.5)
"""Chosen so that the range holds the labels' PCI in benchmarks/rating.py, on the training split."""


def allowance_for(stored: StoredResult) -> Allowance:
    """Return what is usual for a model's cracks, or nothing for those of a mask."""
    return _FOR_A_MODEL if stored.summary.get("model") else Allowance()
