"""Telling the widths that a reviewer typed from those that geocrack measured.

The layer does not record who wrote a value. But a crack's widths follow from its stations, so they
are worked out again, and a value that differs was typed. Where that cannot be done, as for the
error in a result of format 1, the digits tell: a measurement has about 16 and a typed number few.
"""

import numpy as np
import pandas as pd

from geocrack.core.crack_widths import (
    REASONS,
    WidthLimit,
    crack_limits,
    is_resolved,
    reasons,
    summarise_widths,
)
from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import Runs

WIDTH_FIELDS = ["width_mean_mm", "width_max_mm", "width_error_mm", "width_resolved"]

_MOST_TYPED_DECIMALS = 6
_EXACT = 1e-6
"""The relative difference that single precision, or a number saved as text, may cause."""
_NEARLY = 1e-3
"""The relative difference from a pixel's size changing along a crack, which is not stored."""
_FEWEST_ROUNDED = 3
"""With fewer rounded values than this, a field may as well have been typed as exported."""


def widths_from_stations(stations: pd.DataFrame, cracks: Runs) -> pd.DataFrame:
    """Return a crack's width fields for each run of stations, as tracing gives them.

    The error leaves out that of the scale. It is null if the stations do not record theirs.
    """
    width_mm = stations["width_mm"].to_numpy()
    width_px = stations["width_px"].to_numpy()
    error_mm = stations["width_error_mm"].to_numpy()
    with np.errstate(invalid="ignore", divide="ignore"):
        pixel_mm = np.nan_to_num(width_mm / width_px, nan=1, posinf=1)
    # Stations are evenly spaced in pixels. Where pixels are oblong, a station that looks across
    # their short side stands for a longer stretch of ground.
    in_mm = summarise_widths(cracks, width_mm, error_mm, cracks.mean(pixel_mm), 1 / pixel_mm)
    in_px = summarise_widths(cracks, width_px, error_mm / pixel_mm, np.ones(len(cracks)))
    trusted_share = cracks.mean(stations["width_trusted"].to_numpy())
    resolved = is_resolved(in_px.mean, in_px.error, trusted_share)
    # A station of format 1 gives no reason.
    limit = stations["width_reason"].map({text: int(limit) for limit, text in REASONS.items()})
    limit = limit.to_numpy(float, na_value=WidthLimit.ROUGH_SURFACE).astype(int)
    return pd.DataFrame(
        {
            "width_mean_mm": in_mm.mean,
            "width_max_mm": in_mm.max,
            "width_error_mm": in_mm.error,
            "width_resolved": resolved,
            "width_reason": reasons(crack_limits(cracks, limit, in_px.mean), ~resolved),
            "width_mean_px": in_px.mean,
        }
    )


def typed_fields(cracks: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Return, for each row of `cracks` and each of `WIDTH_FIELDS`, whether its value was typed.

    `measured` has what each row held before the review, and is null where that is unknown.
    `cracks` has a result's fields, `edited`, `pixel_mm` and `scale_error`.
    """
    mean_px = cracks["width_mean_px"].to_numpy()
    is_drawn = cracks["edited"].to_numpy() & np.isnan(mean_px)
    # A mask can give round widths, so digits count only where the row's own have many.
    digits_tell = cracks["edited"].to_numpy() | (np.isfinite(mean_px) & ~_is_round(mean_px))
    # Errors may be too alike to show their own rounding, so the fields also count together.
    rows = (
        table[WIDTH_FIELDS[:3]].to_numpy(float)[~is_drawn].ravel() for table in (cracks, measured)
    )
    common_rounding = _rounding(*rows)
    typed = {}
    for field in WIDTH_FIELDS[:3]:
        values = cracks[field].to_numpy()
        expected = measured[field].to_numpy()
        rounding = _rounding(values[~is_drawn], expected[~is_drawn]) or common_rounding
        looks_typed = _is_round(values) & digits_tell & (rounding == 0)
        looks_typed |= is_drawn & np.isfinite(values)
        tolerance = np.where(_is_round(values), _EXACT, _NEARLY) * expected + rounding
        is_equal = np.abs(values - expected) <= tolerance
        typed[field] = np.where(np.isnan(expected), looks_typed, ~is_equal)
    has_mean = cracks["width_mean_mm"].notna().to_numpy()
    typed["width_mean_mm"] &= has_mean
    typed["width_error_mm"] &= has_mean | cracks["width_error_mm"].notna().to_numpy()

    # Without the stations' errors, a flag is known to be typed only if the row's numbers deny it.
    error_px = (imaging_error_mm(cracks) / cracks["pixel_mm"]).to_numpy()
    could_be = is_resolved(mean_px, error_px, np.ones(len(cracks)))
    is_known = measured["width_error_mm"].notna()
    resolved = cracks["width_resolved"].to_numpy()
    expected = np.where(is_known, measured["width_resolved"].eq(True), resolved & could_be)
    is_typed = (resolved != expected) & has_mean
    return pd.DataFrame(typed | {"width_resolved": is_typed})


def imaging_error_mm(cracks: pd.DataFrame) -> pd.Series:
    """Return each crack's `width_error_mm` without the part that is doubt about the scale."""
    of_scale_mm = (cracks["width_mean_mm"] * cracks["scale_error"]).fillna(0)
    return (cracks["width_error_mm"] ** 2 - of_scale_mm**2).clip(lower=0) ** 0.5


def differs(values: Floats, expected: Floats) -> Flags:
    """Return where two numbers are both known, and differ by more than saving could explain."""
    return np.abs(values - expected) > _EXACT * expected + _rounding(values, expected)


def _is_round(values: Floats) -> Flags:
    return np.round(values, _MOST_TYPED_DECIMALS) == values


def _rounding(values: Floats, expected: Floats) -> float:
    """Return half the last digit to which an export has rounded a whole field, or 0."""
    for decimals in range(_MOST_TYPED_DECIMALS + 1):
        is_rounded = np.round(np.where(np.isnan(expected), values, expected), decimals) == values
        lost_digits = is_rounded & ~np.isclose(values, expected, rtol=_EXACT, atol=0)
        is_usual = 2 * is_rounded.sum() > np.isfinite(values).sum()
        if is_usual and len(np.unique(values[lost_digits])) >= _FEWEST_ROUNDED:
            return 0.5 * 10.0**-decimals
    return 0
