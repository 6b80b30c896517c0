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

    @property
    def finds_cracks_missed(self) -> bool:
        """Whether a spot check leaves it open that a unit with no cracks has some."""
        return not self.ends_with_review and self.spread_ratio + self.missed_density > 0

    def factors(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """Return the least and greatest multiplier for rows with a `type` and `is_reviewed`."""
        least = 1 - self.false_share * ~rows["is_reviewed"].to_numpy(bool)
        return least, 1 + self.missed_ratio * self._is_open(rows)

    def spread(self, rows: pd.DataFrame) -> Floats:
        """Return the share of each such row's quantity that may lie unfound all over the survey."""
        return self.spread_ratio * self._is_open(rows)

    def factors_for_totals(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """Return `factors` for quantities that are to be summed, wherever the missed ones lie."""
        least, most = self.factors(rows)
        return least, most + self.spread(rows)

    def _is_open(self, rows: pd.DataFrame) -> Floats:
        is_settled = rows["is_reviewed"].to_numpy(bool) & self.ends_with_review
        return ((rows["type"].to_numpy(int) < len(CRACK_TYPES)) & ~is_settled).astype(float)


_FOR_A_MODEL = Allowance(false_share=0.3, missed_ratio=0.3, spread_ratio=0.1)
"""Chosen so that the range holds the labels' PCI in benchmarks/rating.py, on the training split."""


def allowance_for(stored: StoredResult) -> Allowance:
    """Return what a result's spot check found, or else what is usual for the way it was made.

    A check does not say where the missed cracking lies. Half is taken to be beside what was found,
    and half anywhere. Where more was missed than found, the excess is taken as fine cracks.
    """
    check = stored.spot_check
    if check is None:
        return _FOR_A_MODEL if stored.summary.get("model") else Allowance()
    alike_m = min(check.missed_left_m.high, check.kept_m)
    half_ratio = alike_m / 2 / max(check.kept_m, 1e-9)
    return Allowance(
        false_share=min(check.false_left_m.high / max(check.unreviewed_m, 1e-9), 1),
        missed_ratio=half_ratio,
        spread_ratio=half_ratio,
        missed_density=100 * (check.missed_left_m.high - alike_m) / stored.seen.area,
        ends_with_review=False,
    )
