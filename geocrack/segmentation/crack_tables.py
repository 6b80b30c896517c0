"""The layers `cracks` and `stations` as a pair, whose ids stay consistent as rows are moved."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.pixels import Ints
from geocrack.geo.frame import transformer


class CrackTables(NamedTuple):
    """Cracks and their stations. `crack_id` counts the rows from 1, and sorts the stations."""

    cracks: GeoDataFrame
    stations: pd.DataFrame
    """With columns `x` and `y` in place of a geometry."""


def concatenate(parts: Sequence[CrackTables]) -> CrackTables:
    """Join tables end to end, in the first one's CRS, keeping the ids of different parts apart."""
    if len(parts) == 1:
        return parts[0]
    parts = [_to_crs(part, parts[0].cracks.crs) for part in parts]
    cracks = pd.concat([part.cracks for part in parts], ignore_index=True)
    stations = pd.concat([part.stations for part in parts], ignore_index=True)
    crack_counts = [len(part.cracks) for part in parts]
    station_counts = [len(part.stations) for part in parts]
    offsets = np.cumsum([0, *crack_counts[:-1]])
    cracks["crack_id"] += np.repeat(offsets, crack_counts)
    cracks["network_id"] += np.repeat(offsets, crack_counts)
    stations["crack_id"] += np.repeat(offsets, station_counts)
    return CrackTables(cracks, stations)


def reorder(tables: CrackTables, rows: Ints) -> CrackTables:
    """Return the cracks at `rows`, in that order and numbered afresh, with their stations.

    No station may belong to a crack that is left out.
    """
    new_ids = np.zeros(len(tables.cracks), np.int64)
    new_ids[rows] = np.arange(len(rows)) + 1
    cracks = tables.cracks.iloc[rows].reset_index(drop=True)
    cracks["crack_id"] = new_ids[rows]
    cracks["network_id"] = pd.factorize(cracks["network_id"])[0] + 1
    station_ids = new_ids[tables.stations["crack_id"] - 1]
    order = np.argsort(station_ids, kind="stable")
    stations = tables.stations.iloc[order].reset_index(drop=True)
    stations["crack_id"] = station_ids[order]
    return CrackTables(cracks, stations)


def _to_crs(tables: CrackTables, crs: CRS) -> CrackTables:
    cracks, stations = tables
    if cracks.crs == crs:
        return tables
    x, y = transformer(cracks.crs, crs).transform(stations["x"], stations["y"])
    return CrackTables(cracks.to_crs(crs), stations.assign(x=x, y=y))
