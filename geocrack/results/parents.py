"""Tracing each row of a reviewed result back to its parent, the crack that geocrack measured.

A GIS copies a crack's fields when it is split, keeps one parent's when two are merged, and never
touches the stations. So the stations still say what was measured, and where.
"""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.core.pixels import Flags, Ints
from geocrack.core.runs import Runs
from geocrack.results.typed_widths import differs, widths_from_stations

ON_LINE_PX = 0.25
"""Stations are written exactly on their lines. This allows for coordinates that were rounded."""
NEAR_LINE_PX = 3
"""How far a line may be reshaped away from a station, and still keep it. Chosen by judgement."""
_CRACKS_AT_ONCE = 50_000


class Parents:
    """The cracks as geocrack measured them, known by their stations. -1 stands for none."""

    def __init__(self, stations: pd.DataFrame) -> None:
        is_usable = (stations["width_mm"] > 0) & stations["crack_id"].notna()
        stations = stations if is_usable.all() else stations[is_usable]
        id_steps = np.diff(stations["crack_id"])
        if not ((id_steps > 0) | (id_steps == 0) & (np.diff(stations["along_m"]) >= 0)).all():
            stations = stations.sort_values(["crack_id", "along_m"])
        self.stations = stations
        first = np.flatnonzero(np.diff(stations["crack_id"], prepend=np.inf))
        self.runs = Runs(np.diff(first, append=len(stations)))
        self._ids = pd.Index(stations["crack_id"].to_numpy()[first])
        batches = np.array_split(np.arange(len(first)), len(first) // _CRACKS_AT_ONCE + 1)
        self._widths = pd.concat(
            [
                widths_from_stations(stations.iloc[items], runs)
                for items, runs in map(self.runs.gather, batches)
            ],
            ignore_index=True,
        )

    def find(self, cracks: pd.DataFrame) -> Ints:
        """Return each row's parent: by `crack_id`, or by `width_mean_px` if it has a new id."""
        by_id = self._ids.get_indexer(cracks["crack_id"])
        known_px = self._widths["width_mean_px"].astype(np.float32).dropna().drop_duplicates()
        mean_px = cracks["width_mean_px"].astype(np.float32)
        by_width = np.append(known_px.index, -1)[pd.Index(known_px).get_indexer(mean_px)]
        # This is how tracing marks a crack that never had a station.
        mean_mm = cracks["width_mean_mm"]
        is_rough = (cracks["width_max_mm"] == mean_mm) & (cracks["width_error_mm"] > mean_mm)
        has_new_id = (by_id < 0) | self._is_unlike(cracks, by_id)
        return np.where(has_new_id & (by_width >= 0) & ~is_rough, by_width, by_id)

    def measured(self, cracks: pd.DataFrame, parent: Ints) -> pd.DataFrame:
        """Return the widths that each row was written with, or null where they are unknown.

        They are unknown for a crack that was joined across a seam, which mixes its pieces' widths.
        """
        parent = np.where(self._is_unlike(cracks, parent), -1, parent)
        widths = self._widths.reindex(parent).reset_index(drop=True)
        of_scale_mm = widths["width_mean_mm"] * cracks["scale_error"]
        # A lone station's error depends on the crack's shape, which may have changed.
        has_several = np.append(self.runs.sizes, 0)[parent] > 1
        error_mm = np.hypot(widths["width_error_mm"], of_scale_mm).where(has_several)
        return widths.assign(width_error_mm=error_mm)

    def lie_along(self, cracks: GeoDataFrame, parent: Ints) -> Flags:
        """Return whether each parent's first and last stations lie where their `along_m` says."""
        rows = np.flatnonzero(parent >= 0)
        lines = np.asarray(cracks.geometry.array)[rows]
        pixel_m = cracks["pixel_mm"].to_numpy()[rows] / 1000
        fits = parent >= 0
        for ends in (self.runs.first, self.runs.last):
            station = self.stations.iloc[ends[parent[rows]]]
            along_m = station["along_m"].to_numpy()
            expected = shapely.line_interpolate_point(lines, np.nan_to_num(along_m))
            gap_m = np.hypot(*(shapely.get_coordinates(expected) - station[["x", "y"]].values).T)
            fits[rows] &= (gap_m <= NEAR_LINE_PX * pixel_m) & (along_m <= shapely.length(lines))
        return fits

    def _is_unlike(self, cracks: pd.DataFrame, parent: Ints) -> Flags:
        parent_px = np.append(self._widths["width_mean_px"], np.nan)[parent]
        return differs(cracks["width_mean_px"].to_numpy(), parent_px)


def place_stations(
    cracks: GeoDataFrame,
    parents: Parents,
    parent: Ints,
    is_intact: Flags,
    is_copy: Flags,
    tree: shapely.STRtree,
) -> pd.DataFrame:
    """Return the stations, with the `row` that each lies on or beside now, or -1.

    `along_m` is then the distance along that line, and `gap_px` the distance from it.
    """
    row_of_parent = np.full(len(parents.runs), -1)
    row_of_parent[parent[is_intact & ~is_copy]] = np.flatnonzero(is_intact & ~is_copy)
    row = row_of_parent[parents.runs.owner]
    along_m = parents.stations["along_m"].to_numpy(copy=True)

    loose = np.flatnonzero(row < 0)
    points = shapely.points(parents.stations[["x", "y"]].iloc[loose].to_numpy())
    pixel_m = cracks["pixel_mm"].to_numpy() / 1000
    point, line = tree.query(points, "dwithin", NEAR_LINE_PX * pixel_m.max(initial=0))
    geometries = tree.geometries[line]
    pairs = pd.DataFrame(
        {
            "station": loose[point],
            "parent": parents.runs.owner[loose[point]],
            "row": line,
            "along_m": shapely.line_locate_point(geometries, points[point]),
            "gap_px": shapely.distance(geometries, points[point]) / pixel_m[line],
            "is_rejected": (cracks["review"] == "rejected").to_numpy()[line],
        }
    )
    # A station past a line's end was trimmed off. One that a line only crosses has no company.
    is_beside = pairs["along_m"].between(0, shapely.length(geometries), inclusive="neither")
    is_beside &= (pairs["gap_px"] <= NEAR_LINE_PX) & ~is_intact[line]
    has_company = is_beside.groupby([pairs["parent"], pairs["row"]]).transform("sum") > 1
    is_beside &= has_company | (pairs["parent"] == parent[line])
    pairs = pairs[(is_beside | (pairs["gap_px"] <= ON_LINE_PX)) & ~is_copy[line]]
    nearest = pairs.round({"gap_px": 3}).sort_values(["gap_px", "is_rejected", "row"])
    nearest = nearest.drop_duplicates("station")
    row[nearest["station"]] = nearest["row"]
    along_m[nearest["station"]] = nearest["along_m"]
    gap_px = np.zeros(len(row), np.float32)
    gap_px[nearest["station"]] = nearest["gap_px"]
    return parents.stations.assign(row=row, along_m=along_m, gap_px=gap_px)
