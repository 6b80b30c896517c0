"""The work that a survey's distresses call for."""

import pandas as pd

from geocrack.condition.inventory import Inventory
from geocrack.condition.standard import ALLIGATOR


def sealing_of(entries: pd.DataFrame, band_mm: tuple[float, float]) -> pd.DataFrame:
    """Return for each entry the length to seal, with its range, and the length too wide to seal.

    Alligator cracking is patched, so its cracks are not sealed.
    """
    low_mm, high_mm = band_mm
    open_m = entries["length_m"] * (entries["seen"] & ~entries["sealed"])
    is_patched = entries["type"] == ALLIGATOR
    due_m = open_m * ~is_patched
    is_sure = (entries["narrowest_mm"] >= low_mm) & (entries["widest_mm"] <= high_mm)
    is_ruled_out = (entries["widest_mm"] < low_mm) | (entries["narrowest_mm"] > high_mm)
    return pd.DataFrame(
        {
            "seal_m": due_m * entries["graded_mm"].between(low_mm, high_mm),
            "seal_low_m": due_m * (is_sure & ~entries["either"]),
            "seal_high_m": open_m * (~is_ruled_out & (~is_patched | entries["either"])),
            "too_wide_m": due_m * (entries["graded_mm"] > high_mm),
        }
    )


def patching_m2(areas: pd.DataFrame) -> pd.Series:
    """Return how much of each area is alligator cracking that has not been sealed."""
    return areas["quantity"] * ((areas["type"] == ALLIGATOR) & ~areas["sealed"])


def patching_range_m2(inventory: Inventory) -> tuple[float, float]:
    """Return the least and the most to patch, as doubtful patterns are block or alligator."""
    totals_m2 = [float(patching_m2(areas).sum()) for areas in inventory.area_readings]
    return min(totals_m2), max(totals_m2)
