"""Making units: squares, stretches of road, rings and bays, or parts of equal area."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from scipy.optimize import brentq

from geocrack.condition.axes import Axis, FlatAxis
from geocrack.condition.layout import placed
from geocrack.condition.roads import Road, breaks
from geocrack.condition.standard import Standard
from geocrack.core.errors import UsageError
from geocrack.core.pixels import Floats
from geocrack.geo.polygons import SLIVER_M2, clipped, polygonal

MOST_UNITS = 200_000

_OVERSHOOT = 0.02
"""A grid's outer squares stretch by up to this share, so as to leave no row of slivers."""
_QUARTERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


def squares(coverage: NDArray, size_m: float, frame: FlatAxis) -> GeoDataFrame:
    """Return the squares of a grid on `frame` that hold any coverage, named by column and row."""
    _refuse_too_many("--grid", shapely.area(coverage).sum() / size_m**2)
    hull = shapely.get_coordinates(shapely.convex_hull(coverage))
    extent = np.column_stack(frame.locate(hull, np.empty(0, int))[:2]) / size_m
    first = np.floor(extent.min(axis=0) + _OVERSHOOT)
    last = np.maximum(np.ceil(extent.max(axis=0) - _OVERSHOOT), first + 1)

    def polygons_of(corners: Floats, side: int) -> NDArray:
        start = np.where(corners == first, np.minimum(first, extent.min(axis=0)), corners)
        end = np.where(corners + side >= last, np.maximum(last, extent.max(axis=0)), corners + side)
        return placed(shapely.box(*(start * size_m).T, *(end * size_m).T), frame)

    # Halving finds the squares of a long diagonal strip without visiting its whole box.
    corners = first[None]
    side = 1 << int((last - first).max() - 1).bit_length()
    while side > 1:
        side //= 2
        corners = (corners[:, None] + side * _QUARTERS).reshape(-1, 2)
        corners = corners[(corners < last).all(axis=1)]
        _, touched = shapely.STRtree(polygons_of(corners, side)).query(coverage, "intersects")
        corners = corners[np.unique(touched)]
    corners = corners[np.lexsort(corners.T[::-1])]
    polygons = polygons_of(corners, 1)
    is_covered = shapely.area(clipped(polygons, coverage)) > SLIVER_M2
    column, row = (corners[is_covered] - corners[is_covered].min(axis=0) + 1).astype(int).T
    ids = "C" + _padded(column, 2) + "R" + _padded(row, 2)
    return GeoDataFrame({"unit_id": ids}, geometry=polygons[is_covered])


def stretches(
    road: Road, standard: Standard, interval_m: float | None = None, by_lane: bool = False
) -> GeoDataFrame:
    """Return a road's units, named by route and number. By default they are the standard's size."""
    widths_m = road.width_m / (road.lanes if by_lane else 1)
    intervals_m = [interval_m or standard.geometry.interval_for(width_m) for width_m in widths_m]
    lengths_m = np.array([section.line.length for section in road.sections])
    _refuse_too_many("--interval", (lengths_m / intervals_m).sum())
    units = road.units(intervals_m, by_lane).reset_index(drop=True)
    stretch = units.groupby(["section", "start_m"]).ngroup()
    number = stretch.groupby(units["route"]).rank(method="dense").to_numpy(int)
    lane = "-L" + units["lane"].astype(int).astype(str) if by_lane else ""
    return units.assign(unit_id=units["route"] + "-" + _padded(number, 3) + lane)


def bands(
    corners: Floats, frame: FlatAxis, interval_m: float, radius_m: float | None
) -> GeoDataFrame:
    """Return the bays of a wall or the rings of a tunnel, over an image with these corners.

    A ring goes all the way round, however little of the circumference the image shows.
    """
    along_m, across_m, _ = frame.locate(corners, np.empty(0, int))
    length_m = float(np.ptp(along_m))
    _refuse_too_many("--interval", length_m / interval_m)
    edges_m = along_m.min() + breaks(length_m, interval_m)
    beyond_m = max(2 * np.pi * (radius_m or 0) - float(np.ptp(across_m)), 0) / 2
    bottom_m = across_m.min() - beyond_m
    top_m = across_m.max() + beyond_m
    polygons = placed(shapely.box(edges_m[:-1], bottom_m, edges_m[1:], top_m), frame)
    ids = "U" + _padded(np.arange(len(polygons)) + 1, 3)
    return GeoDataFrame({"unit_id": ids}, geometry=polygons)


def equal_parts(ground: shapely.Geometry, usual_m2: float) -> list[shapely.Geometry]:
    """Cut `ground` into compact parts of one area, which is as near as can be to `usual_m2`."""
    return _halved(ground, max(round(ground.area / usual_m2), 1))


def _halved(ground: shapely.Geometry, count: int) -> list[shapely.Geometry]:
    """Cut across the longer side of its box, and then each half again, into `count` parts."""
    if count == 1:
        return [ground]
    west, south, east, north = np.add(ground.bounds, [-1, -1, 1, 1])
    is_wide = east - west > north - south

    def first_box(share: float) -> tuple[float, float, float, float]:
        if is_wide:
            return west, south, west + share * (east - west), north
        return west, south, east, south + share * (north - south)

    wanted_m2 = ground.area * (count // 2) / count
    share = brentq(lambda s: shapely.clip_by_rect(ground, *first_box(s)).area - wanted_m2, 1e-9, 1)
    box = shapely.box(*first_box(share))
    first, rest = polygonal(np.array([ground & box, ground - box]))
    return _halved(first, count // 2) + _halved(rest, count - count // 2)


def positioned(units: GeoDataFrame, axis: Axis) -> GeoDataFrame:
    """Return units with all the fields that a `Layout` needs. The axis gives missing chainage."""
    polygons = np.asarray(units.geometry.array)
    columns = ["unit_id", "route", "section", "lane", "start_m", "end_m"]
    table = pd.DataFrame(units).reindex(columns=columns).reset_index(drop=True)
    if isinstance(axis, Road) and "section" not in units:
        inside = shapely.get_coordinates(shapely.point_on_surface(polygons))
        table["section"] = axis.nearest_section(inside)
        table["route"] = [axis.sections[section].route for section in table["section"]]
    table["section"] = table["section"].fillna(0).astype(int)
    xy, owner = shapely.get_coordinates(polygons, return_index=True)
    place = axis.locate(xy, table["section"].to_numpy()[owner])
    along_m = pd.Series(place.along_m).groupby(owner)
    table["start_m"] = table["start_m"].fillna(along_m.min()).astype(float).round(6)
    table["end_m"] = table["end_m"].fillna(along_m.max()).astype(float).round(6)
    if isinstance(axis, FlatAxis):
        across_m = pd.Series(place.across_m).groupby(owner)
        table["bottom_m"] = across_m.min().round(6)
        table["top_m"] = across_m.max().round(6)
    return GeoDataFrame(table, geometry=polygons)


def _refuse_too_many(option: str, count: float) -> None:
    if count > MOST_UNITS:
        cause = f"it makes about {count:,.0f} units, and the limit is {MOST_UNITS:,}"
        raise UsageError(option, cause, "Give a larger size")


def _padded(numbers: NDArray, least_digits: int) -> pd.Series:
    """Numbers as text with leading zeros, so that ids sort in order."""
    return pd.Series(numbers).astype(str).str.zfill(max(len(str(numbers.max())), least_digits))
