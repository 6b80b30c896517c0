"""The changes that a reader is led through, in the same order on the map and in the report."""

import pandas as pd

from geocrack.change.output import Changes

_CHANGED = ["new", "extended", "widened", "gone"]


def ranked_changes(changes: Changes) -> pd.DataFrame:
    """Return each area, and then each stretch of crack, that changed: the largest first.

    `row` is its place in the layer `areas`, or else in `changes` followed by `stretches`.
    """
    areas = changes.areas.assign(row=range(len(changes.areas)), is_area=True)
    areas = areas[areas["change"].isin(_CHANGED)].sort_values("area_m2", ascending=False)
    whole = changes.changes.assign(row=range(len(changes.changes)))
    parts = changes.stretches.assign(row=range(len(whole), len(whole) + len(changes.stretches)))
    lines = pd.concat([whole[whole["change"].isin(["new", "gone"])], parts]).assign(is_area=False)
    lines = lines.sort_values("length_m", ascending=False, kind="stable")
    ranked = pd.concat([areas, lines], ignore_index=True)
    return ranked.assign(number=ranked.index + 1)
