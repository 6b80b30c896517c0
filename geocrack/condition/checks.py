"""Field checks: the measured widths against those read with a gauge, and their correction.

With `LEAST_READINGS` or more, every measured width of the survey is corrected, and its bound is
the one that held for the readings. The result itself is not changed.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.condition.widths import Profiles
from geocrack.core.pixels import Floats
from geocrack.results.read import StoredResult

REACH_M = 0.5
"""A reading belongs to the nearest crack within this distance."""
_WINDOW_M = 0.1
"""It is compared with the stations within this distance along that crack."""
LEAST_READINGS = 10

# These were chosen by judgement.
_FOLDS = 10
_MOST_FITTED = 1000
"""The time and memory of a fit grow with the square of the readings, so more are thinned."""
_SLOPES = (0.3, 3)
"""A steeper or flatter line shows that the readings are of other cracks, and not a bias."""
_SLOPE_GAIN = 0.8
"""A slope is used only if it cuts the error of readings left out of the fit to this share."""
_GAUGE_STEP_MM = 0.05
"""No bound is tighter than a crack gauge can be read."""


class WidthCorrection(NamedTuple):
    """The true width is `offset_mm` plus `slope` times the measured one, within `bound_mm`."""

    offset_mm: float
    slope: float
    bound_mm: float = np.nan
    widest_mm: float = np.nan
    """The widest reading. Above it the bound grows in proportion to the width."""

    def corrected(self, width_mm: Floats) -> Floats:
        """Return corrected widths. A hairline keeps at least a tenth of what was measured."""
        return np.maximum(self.offset_mm + self.slope * width_mm, width_mm / 10)


def compare_with_gauges(gauges: GeoDataFrame, stored: StoredResult) -> pd.DataFrame:
    """Return for each reading of `read_gauges` its crack, and the measured width there.

    That is the mean of the stations close by, or else the crack's mean. It is null on a sealed
    crack, since the width of sealant is no crack's, and where a reviewer typed the width.
    """
    points = np.asarray(gauges.geometry.array)
    row = pd.Index(stored.cracks["crack_id"]).get_indexer(gauges["crack_id"])
    unnamed = np.flatnonzero(gauges["crack_id"].isna())
    gauge, nearest = shapely.STRtree(stored.lines).query_nearest(points[unnamed], REACH_M)
    row[unnamed[gauge]] = nearest
    cracks = stored.cracks.reindex(row).reset_index(drop=True)
    lines = np.r_[stored.lines, [None]][row]

    along_m = shapely.line_locate_point(lines, points)
    at = np.flatnonzero(np.isfinite(along_m))
    profiles = Profiles(stored.cracks, stored.stations)
    sum_mm, count = profiles.sums(row[at], along_m[at] - _WINDOW_M, along_m[at] + _WINDOW_M)
    width_mm = cracks["width_mean_mm"].to_numpy(copy=True)
    width_mm[at[count > 0]] = sum_mm[count > 0] / count[count > 0]
    width_mm[cracks[["sealed", "width_typed"]].eq(True).any(axis=1)] = np.nan
    return pd.DataFrame(
        {
            "line": gauges["line"].to_numpy(),
            "crack_id": cracks["crack_id"].astype("Int64"),
            "distance_m": shapely.distance(lines, points),
            "gauge_mm": gauges["gauge_mm"].to_numpy(),
            "width_mm": width_mm,
            "difference_mm": width_mm - gauges["gauge_mm"].to_numpy(),
            "width_error_mm": cracks["width_error_mm"].where(np.isfinite(width_mm)),
        }
    )


def unmatched_notices(checks: pd.DataFrame) -> list[str]:
    """Return a notice if some readings lie on no crack."""
    lines = checks["line"][checks["crack_id"].isna()]
    if lines.empty:
        return []
    return [
        f"{len(lines)} of {len(checks)} gauge readings, from line {lines.iloc[0]} on, have no "
        f"crack of their id or within {REACH_M} m. Check the positions, and their CRS or route."
    ]


def fit_correction(checks: pd.DataFrame) -> tuple[WidthCorrection | None, pd.DataFrame]:
    """Return the correction that the readings call for, if they are enough, and the readings.

    With a correction they gain `corrected_mm` and `corrected_difference_mm`. Each reading is then
    corrected by a fit that left it out, so that the agreement is not flattered. Fits use medians,
    so one mistyped reading does not shift the survey.
    """
    usable = checks.dropna(subset="width_mm").sort_values("width_mm")
    if len(usable) < LEAST_READINGS:
        return None, checks
    measured_mm = usable["width_mm"].to_numpy()
    gauge_mm = usable["gauge_mm"].to_numpy()
    left_out_mm = {slope: _left_out(measured_mm, gauge_mm, slope) for slope in (False, True)}
    error_mm = {slope: abs(mm - gauge_mm) for slope, mm in left_out_mm.items()}
    has_slope = error_mm[True].mean() < _SLOPE_GAIN * error_mm[False].mean()
    # This quantile of the errors holds a new one nine times in ten, whatever their distribution.
    bound_mm = np.quantile(error_mm[has_slope], 0.9, method="weibull")
    correction = _fit(measured_mm, gauge_mm, has_slope)._replace(
        bound_mm=max(float(bound_mm), _GAUGE_STEP_MM), widest_mm=gauge_mm.max()
    )
    corrected_mm = pd.Series(left_out_mm[has_slope], usable.index)
    return correction, checks.assign(
        corrected_mm=corrected_mm, corrected_difference_mm=corrected_mm - checks["gauge_mm"]
    )


def _fit(measured_mm: Floats, gauge_mm: Floats, has_slope: bool) -> WidthCorrection:
    slope = 1.0
    if has_slope and np.ptp(measured_mm) > 0:
        from scipy.stats import theilslopes  # it takes half a second to load

        step = len(gauge_mm) // _MOST_FITTED + 1
        fitted = float(theilslopes(gauge_mm[::step], measured_mm[::step]).slope)
        slope = fitted if _SLOPES[0] <= fitted <= _SLOPES[1] else 1.0
    return WidthCorrection(float(np.median(gauge_mm - slope * measured_mm)), slope)


def _left_out(measured_mm: Floats, gauge_mm: Floats, has_slope: bool) -> Floats:
    """Each measured width, corrected by a fit to the readings of the other folds."""
    fold = np.arange(len(gauge_mm)) % _FOLDS
    corrected_mm = np.empty(len(fold))
    for is_out in fold == np.arange(_FOLDS)[:, None]:
        fit = _fit(measured_mm[~is_out], gauge_mm[~is_out], has_slope)
        corrected_mm[is_out] = fit.corrected(measured_mm[is_out])
    return corrected_mm


def with_corrected_widths(stored: StoredResult, correction: WidthCorrection) -> StoredResult:
    """Return the result with its measured widths corrected. Typed and sealed ones stay.

    An unresolved width keeps its own bound if that is wider. `width_measured_mm` is the old mean.
    """
    cracks = stored.cracks
    stays = cracks["width_typed"] | cracks["sealed"]
    mean_mm, max_mm = (
        cracks[name].where(stays, correction.corrected(cracks[name].to_numpy()))
        for name in ("width_mean_mm", "width_max_mm")
    )
    bound_mm = correction.bound_mm * np.maximum(mean_mm / max(correction.widest_mm, 1e-3), 1)
    bound_mm = bound_mm.where(cracks["width_resolved"], np.fmax(bound_mm, cracks["width_error_mm"]))
    corrected = cracks.assign(
        width_measured_mm=cracks["width_mean_mm"],
        width_mean_mm=mean_mm,
        width_max_mm=max_mm,
        width_error_mm=cracks["width_error_mm"].where(stays | cracks["error_typed"], bound_mm),
    )
    station_mm = stored.stations["width_mm"]
    is_kept = stored.stations["crack_id"].isin(cracks["crack_id"][stays])
    station_mm = station_mm.where(is_kept, correction.corrected(station_mm.to_numpy()))
    return replace(stored, cracks=corrected, stations=stored.stations.assign(width_mm=station_mm))


def agreement(checks: pd.DataFrame, correction: WidthCorrection | None) -> dict[str, Any]:
    """Return how the measured widths agree with the gauge, and under `corrected` how those do.

    The bias is the mean of width less gauge, and the spread is its standard deviation.
    """

    def figures(difference_mm: pd.Series, bound_mm: pd.Series | float) -> dict[str, Any]:
        return {
            "bias_mm": difference_mm.mean(),
            "spread_mm": difference_mm.std(),
            "within_error": (difference_mm.abs() <= bound_mm).sum(),
        }

    after = None
    if correction:
        after = correction._asdict() | figures(
            checks["corrected_difference_mm"], correction.bound_mm
        )
    return {
        "readings": len(checks),
        "matched": checks["difference_mm"].count(),
        **figures(checks["difference_mm"], checks["width_error_mm"]),
        "corrected": after,
    }
