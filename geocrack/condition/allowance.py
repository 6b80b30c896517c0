"""How much cracking a survey's ranges allow to have been missed, or to be false."""

from dataclasses import dataclass

import pandas as pd

from geocrack.condition.distress_types import CRACK_TYPES
from geocrack.core.pixels import Floats
from geocrack.results.read import StoredResult


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """The ends of a 90% interval. The default allows for nothing, as for a traced mask."""

    false_share: float = 0
    """Of each unreviewed quantity."""
    missed_ratio: float = 0
    """What may have been missed in a unit, as a share of what was found there."""
    spread_ratio: float = 0
    """What may have been missed anywhere, as a share of all that was found, and of the same mix."""
    missed_density: float = 0
    """Metres of fine crack in 100 m² that may have been missed anywhere."""
    ends_with_review: bool = True
    """Whether nothing counts as missed beside cracks that have been reviewed."""

    def factors(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """Return the least and greatest multiplier for rows with a `type` and `is_reviewed`."""
        least = 1 - self.false_share * ~rows["is_reviewed"].to_numpy(bool)
        return least, 1 + self.missed_ratio * self._is_open(rows)

    def spread(self, rows: pd.DataFrame) -> Floats:
        """Return the share of each such row's quantity that may lie unfound all over the survey."""
        return self.spread_ratio * self._is_open(rows)

    def _is_open(self, rows: pd.DataFrame) -> Floats:
        is_settled = rows["is_reviewed"].to_numpy(bool) & self.ends_with_review
        return ((rows["type"].to_numpy(int) < len(CRACK_TYPES)) & ~is_settled).astype(float)


_FOR_A_MODEL = Allowance(false_share=0.3, missed_ratio=0.3, spread_ratio=0.1)
"""Chosen so that the range holds the labels' PCI in benchmarks/rating.py, on the training split."""


def allowance_for(stored: StoredResult) -> Allowance:
    """Return what is usual for a model's cracks, or nothing for those of a mask."""
    return _FOR_A_MODEL if stored.summary.get("model") else Allowance()
