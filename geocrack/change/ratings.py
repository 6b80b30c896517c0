"""Each unit's rating then and now, and whether the changes that were found bear the difference out.

`geocrack.api.compare` has both results rated, since rating is another package's work.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Ratings:
    """Two results, rated on the same units. Each list holds the old one and then the new."""

    standard: str
    """Its title."""
    best_first: list[str]
    """The names of its ratings."""
    units: list[pd.DataFrame]
    """The `units` of each survey."""
    overall: list[dict[str, Any]]
    """The index of each survey as a whole. `field` names it, if it is a number."""

    @property
    def index_field(self) -> str | None:
        """The column of `units` that holds the index, such as `pci`."""
        return self.overall[1]["field"]


def with_ratings(totals: pd.DataFrame, ratings: Ratings) -> pd.DataFrame:
    """Return the units' `totals` with their ratings, and `trend`.

    Two surveys of the same ground never rate quite alike. So a unit is "worse" or "better" only
    if a change that was found in it points the same way, and otherwise a difference is "unproven".
    """
    fields = ["rating", *filter(None, [ratings.index_field]), "rating_best", "not_rated"]
    columns = {
        f"{epoch}_{name}": units[name].to_numpy()
        for epoch, units in zip(("old", "new"), ratings.units, strict=True)
        for name in fields
    }
    rank = {name: place for place, name in enumerate(ratings.best_first)}
    before, after = (units["rating"].map(rank).to_numpy(float) for units in ratings.units)
    has_grown = totals[["new_m", "extended_m", "widened_m", "new_area_m2"]].sum(axis=1) > 0
    is_repaired = totals[["gone_m", "gone_area_m2", "newly_sealed_m"]].sum(axis=1) > 0
    trends = {
        "not rated": np.isnan(before + after),
        "same": before == after,
        "worse": (after > before) & has_grown,
        "better": (after < before) & is_repaired,
    }
    trend = np.select(list(trends.values()), list(trends), "unproven").astype(object)
    return totals.assign(**columns, trend=trend)
