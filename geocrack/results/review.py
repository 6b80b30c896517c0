"""Bringing a result's widths up to date with the lines that its reviewer left.

A GIS copies a crack's fields when it is split, keeps one parent's when two are merged, and never
touches the stations. So each row is traced back to its parent, the crack that geocrack measured.

- A line that lies wholly on another is a copy, and is dropped.
- A line that still has exactly its parent's stations keeps its widths.
- Any other line takes its widths from the stations that lie on it now, and has none without any.
- A value that was typed always stands.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Geometries
from geocrack.results.typed_widths import (
    WIDTH_FIELDS,
    differs,
    imaging_error_mm,
    typed_fields,
    widths_from_stations,
)

# These tolerances were chosen by judgement.
_SAME_LENGTH = {"rtol": 0.005, "atol": 0.005}
"""A line whose length is further from its `length_m` has been edited."""
_ON_LINE_PX = 0.25
"""Stations are written exactly on their lines. This allows for coordinates that were rounded."""
_NEAR_LINE_PX = 3
"""How far a line may be reshaped away from a station, and still keep it."""
_COPY_TEST_SHARES = np.linspace(0, 1, 9)
"""Where along a line it must lie on another, to be a copy."""
_UNKNOWN_ERROR_SHARE = 0.2
"""With no stored bound, a width is as doubtful as a mask's: by a pixel and this share of it."""
_CRACKS_AT_ONCE = 50_000


class ReviewedCracks(NamedTuple):
    """The cracks after their review, with the rejected ones still among them."""

    cracks: GeoDataFrame
    """With widths brought up to date, and the flags `edited`, `width_typed` and `error_typed`."""
    stations: pd.DataFrame
    """`row` of `cracks`, `along_m` and `width_mm`. A crack whose width was typed has none."""
    copies: int
    """How many lines were dropped as copies."""


def apply_review(cracks: GeoDataFrame, stations: pd.DataFrame, path: Path) -> ReviewedCracks:
    """Work out what each line of `cracks` measures now, by the rules of this module.

    Both tables have their layer's fields, in ground metres, and `stations` has columns `x` and `y`.
    `cracks` also has each row's `pixel_mm` and `scale_error`. `path` is named in errors.
    """
    lines = np.asarray(cracks.geometry.array)
    parents = _Parents(stations)
    parent = parents.find(cracks)
    is_shared = (parent >= 0) & pd.Series(parent).duplicated(keep=False).to_numpy()
    is_resized = ~np.isclose(shapely.length(lines), cracks["length_m"], **_SAME_LENGTH)
    cracks = cracks.assign(edited=is_resized | cracks["crack_id"].isna())
    typed = typed_fields(
        cracks.assign(edited=cracks["edited"] | is_shared), parents.measured(cracks, parent)
    )
    is_intact = ~is_shared & ~cracks["edited"].to_numpy() & parents.lie_along(cracks, parent)
    tree = shapely.STRtree(lines)
    is_copy = _find_copies(cracks, typed, np.flatnonzero(~is_intact), tree, path)
    row, along_m = _place_stations(cracks, parents, parent, is_intact, is_copy, tree)

    is_placed = row >= 0
    count = np.bincount(row[is_placed], minlength=len(cracks))
    is_own = is_placed & (np.append(parent, -1)[row] == parents.runs.owner)
    own_count = np.bincount(row[is_own], minlength=len(cracks))
    is_changed = (count != own_count) | (own_count != np.append(parents.runs.sizes, 0)[parent])
    is_changed |= cracks["edited"].to_numpy() & (count == 0)

    placed = parents.stations.assign(row=row, along_m=along_m)
    moved = placed[np.append(is_changed, False)[row]].sort_values(["row", "along_m"])
    cracks = cracks.assign(
        **_widths_now(cracks, typed, moved, is_changed),
        edited=cracks["edited"] | is_changed,
        width_typed=typed["width_mean_mm"],
        error_typed=typed["width_error_mm"] & cracks["width_error_mm"].notna(),
    )
    is_used = np.append(~typed["width_mean_mm"].to_numpy(), False)[row]
    used = placed.loc[is_used, ["row", "along_m", "width_mm"]]
    return ReviewedCracks(cracks[~is_copy], used, int(is_copy.sum()))


class _Parents:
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
            fits[rows] &= (gap_m <= _NEAR_LINE_PX * pixel_m) & (along_m <= shapely.length(lines))
        return fits

    def _is_unlike(self, cracks: pd.DataFrame, parent: Ints) -> Flags:
        parent_px = np.append(self._widths["width_mean_px"], np.nan)[parent]
        return differs(cracks["width_mean_px"].to_numpy(), parent_px)


def _find_copies(
    cracks: GeoDataFrame, typed: pd.DataFrame, suspects: Ints, tree: shapely.STRtree, path: Path
) -> Flags:
    """Return which lines lie wholly on another. One of each such pair is among `suspects`.

    A rejected copy does not strike out its twin. Of equal twins, the one most worked on is kept.
    """
    lines: Geometries = tree.geometries
    reach_m = _ON_LINE_PX * cracks["pixel_mm"].to_numpy() / 1000
    suspect, near = tree.query(lines[suspects], "dwithin", reach_m[suspects])
    pairs = np.column_stack([suspects[suspect], near])
    pairs = np.unique(np.vstack([pairs, pairs[:, ::-1]]), axis=0)
    is_rejected = (cracks["review"] == "rejected").to_numpy()
    copy, twin = pairs[(pairs[:, 0] != pairs[:, 1])].T
    for share in _COPY_TEST_SHARES:
        points = shapely.line_interpolate_point(lines[copy], share, normalized=True)
        lies_on = shapely.dwithin(points, lines[twin], reach_m[copy])
        copy, twin = copy[lies_on], twin[lies_on]

    is_typed = typed["width_mean_mm"].to_numpy()
    is_accepted = (cracks["review"] == "accepted").to_numpy()
    earlier = -np.arange(len(cracks))
    rank = np.argsort(np.lexsort([earlier, is_accepted, typed.any(axis=1), is_typed, ~is_rejected]))
    is_mutual = np.isin(twin * len(lines) + copy, copy * len(lines) + twin)
    yields = np.where(is_mutual, rank[copy] < rank[twin], is_rejected[copy] | ~is_rejected[twin])
    copy, twin, is_mutual = copy[yields], twin[yields], is_mutual[yields]

    sealed = cracks["sealed"].to_numpy()
    mean_mm = cracks["width_mean_mm"].to_numpy()
    conflicts = (sealed[copy] != sealed[twin]) | is_typed[copy] & (mean_mm[copy] != mean_mm[twin])
    if (conflicts := conflicts & ~is_rejected[copy]).any():
        crack_id = cracks["crack_id"].to_numpy()[[twin[conflicts][0], copy[conflicts][0]]]
        name = next((f"crack {each:.0f}" for each in crack_id if np.isfinite(each)), "a drawn line")
        cause = f"{name} lies on another line whose width or `sealed` differs"
        raise GeocrackError(path, cause, "Delete or reject one of the two")
    return np.isin(np.arange(len(cracks)), copy)


def _place_stations(
    cracks: GeoDataFrame,
    parents: _Parents,
    parent: Ints,
    is_intact: Flags,
    is_copy: Flags,
    tree: shapely.STRtree,
) -> tuple[Ints, Floats]:
    """Return the row that each station lies on now, or -1, and its distance along that line."""
    row_of_parent = np.full(len(parents.runs), -1)
    row_of_parent[parent[is_intact & ~is_copy]] = np.flatnonzero(is_intact & ~is_copy)
    row = row_of_parent[parents.runs.owner]
    along_m = parents.stations["along_m"].to_numpy(copy=True)

    loose = np.flatnonzero(row < 0)
    points = shapely.points(parents.stations[["x", "y"]].iloc[loose].to_numpy())
    pixel_m = cracks["pixel_mm"].to_numpy() / 1000
    point, line = tree.query(points, "dwithin", _NEAR_LINE_PX * pixel_m.max(initial=0))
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
    is_beside &= (pairs["gap_px"] <= _NEAR_LINE_PX) & ~is_intact[line]
    has_company = is_beside.groupby([pairs["parent"], pairs["row"]]).transform("sum") > 1
    is_beside &= has_company | (pairs["parent"] == parent[line])
    pairs = pairs[(is_beside | (pairs["gap_px"] <= _ON_LINE_PX)) & ~is_copy[line]]
    nearest = pairs.round({"gap_px": 3}).sort_values(["gap_px", "is_rejected", "row"])
    nearest = nearest.drop_duplicates("station")
    row[nearest["station"]] = nearest["row"]
    along_m[nearest["station"]] = nearest["along_m"]
    return row, along_m


def _widths_now(
    cracks: pd.DataFrame, typed: pd.DataFrame, stations: pd.DataFrame, is_changed: Flags
) -> dict[str, np.ndarray]:
    """Return `WIDTH_FIELDS` for all rows, given the sorted stations of those that changed."""
    row = stations["row"].to_numpy()
    # Format 1 stored a bound for each crack, but none for its stations. The bound is then taken
    # to grow with the width, and never to shrink.
    growth = np.fmax(stations["width_mm"] / cracks["width_mean_mm"].to_numpy()[row], 1)
    growth = growth.mask(typed["width_mean_mm"].to_numpy()[row], 1)
    inherited_mm = growth * imaging_error_mm(cracks).to_numpy()[row]
    unknown_mm = cracks["pixel_mm"].to_numpy()[row] + _UNKNOWN_ERROR_SHARE * stations["width_mm"]
    has_own = stations["width_error_mm"].notna()
    stations = stations.assign(
        width_error_mm=stations["width_error_mm"].fillna(inherited_mm).fillna(unknown_mm),
        width_trusted=np.where(
            has_own, stations["width_trusted"], cracks["width_resolved"].to_numpy()[row]
        ),
    )
    now = widths_from_stations(stations, Runs.of(row, len(cracks)))
    of_scale_mm = now["width_mean_mm"] * cracks["scale_error"].fillna(0)
    now["width_error_mm"] = np.hypot(now["width_error_mm"], of_scale_mm)

    # A typed width on a part with no stations keeps the bound that stands beside it.
    is_stale = is_changed & ~(typed["width_mean_mm"] & now["width_mean_mm"].isna())
    widths = {
        field: np.where(is_stale & ~typed[field], now[field], cracks[field])
        for field in WIDTH_FIELDS
    }
    is_exceeded = ~typed["width_max_mm"] & (widths["width_mean_mm"] > widths["width_max_mm"])
    widths["width_max_mm"] = np.where(is_exceeded, widths["width_mean_mm"], widths["width_max_mm"])
    return widths
