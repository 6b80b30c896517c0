"""Field checks: the measured widths against those read with a gauge."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.condition.widths import Profiles
from geocrack.results.read import StoredResult

REACH_M = 0.5
"""A reading belongs to the nearest crack within this distance."""
_WINDOW_M = 0.1
"""It is compared with the stations within this distance along that crack."""


def compare_with_gauges(gauges: GeoDataFrame, stored: StoredResult) -> pd.DataFrame:
    """Return for each reading of `read_gauges` its crack, and the measured width there.

    That is the mean of the stations close by, or else the crack's mean. It is null on a sealed
    crack, since the width of sealant is no crack's.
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
    width_mm[cracks["sealed"].eq(True)] = np.nan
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


def agreement(checks: pd.DataFrame) -> dict[str, Any]:
    """Return the bias, which is the mean of measured less gauged, and its standard deviation."""
    difference_mm = checks["difference_mm"].dropna()
    return {
        "readings": len(checks),
        "matched": len(difference_mm),
        "bias_mm": difference_mm.mean(),
        "spread_mm": difference_mm.std(),
        "within_error": int((checks["difference_mm"].abs() <= checks["width_error_mm"]).sum()),
    }
