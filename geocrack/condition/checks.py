"""Our widths against those read with a gauge in the field."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.condition.widths import Profiles

REACH_M = 0.5
"""A reading belongs to the nearest crack within this distance."""
_WINDOW_M = 0.1


def checked(
    gauges: GeoDataFrame, lines: NDArray, cracks: pd.DataFrame, profiles: Profiles
) -> pd.DataFrame:
    """For readings with `line`, `gauge_mm` and a point or a `crack_id`, our width at each.

    At a point that is the mean of the stations close by, or else the crack's mean.
    """
    points = np.asarray(gauges.geometry.array)
    row = pd.Index(cracks["crack_id"]).get_indexer(gauges["crack_id"])
    unnamed = np.flatnonzero(gauges["crack_id"].isna())
    gauge, nearest = shapely.STRtree(lines).query_nearest(points[unnamed], REACH_M)
    row[unnamed[gauge]] = nearest
    found = cracks.reindex(row).reset_index(drop=True)
    lines = np.r_[lines, [None]][row]

    along_m, width_mm = (
        shapely.line_locate_point(lines, points),
        found["width_mean_mm"].to_numpy(copy=True),
    )
    at = np.flatnonzero(np.isfinite(along_m))
    sum_mm, count = profiles.sums(row[at], along_m[at] - _WINDOW_M, along_m[at] + _WINDOW_M)
    width_mm[at[count > 0]] = sum_mm[count > 0] / count[count > 0]
    width_mm[found["sealed"].eq(True)] = np.nan  # the width of the sealant is no crack's
    return pd.DataFrame(
        {
            "line": gauges["line"].to_numpy(),
            "crack_id": found["crack_id"].astype("Int64"),
            "distance_m": shapely.distance(lines, points),
            "gauge_mm": gauges["gauge_mm"].to_numpy(),
            "width_mm": width_mm,
            "difference_mm": width_mm - gauges["gauge_mm"].to_numpy(),
            "width_error_mm": found["width_error_mm"].where(np.isfinite(width_mm)),
        }
    )


def agreement(checks: pd.DataFrame) -> dict[str, Any]:
    """Bias is ours minus the gauge's, and spread its standard deviation."""
    difference_mm = checks["difference_mm"].dropna()
    return {
        "readings": len(checks),
        "matched": len(difference_mm),
        "bias_mm": difference_mm.mean(),
        "spread_mm": difference_mm.std(),
        "within_error": int((checks["difference_mm"].abs() <= checks["width_error_mm"]).sum()),
    }
