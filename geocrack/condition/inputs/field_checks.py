"""Widths that were read in the field, and where."""

import re
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.condition.axes import FlatAxis
from geocrack.condition.layout import Layout, placed
from geocrack.condition.roads import Road
from geocrack.core.errors import GeocrackError
from geocrack.core.positions import parse_position
from geocrack.core.units import METRES
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.vector.overlays import in_plane
from geocrack.vector.table import as_decimals, field_name, numbers, read_typed_table

Gauges: TypeAlias = str | PathLike[str] | pd.DataFrame

_UNIT = f"(?:_({'|'.join(METRES)}))?"
_COLUMNS = {
    "width": f"(?:(?:gauge|field|measured|crack)_)?(?:width|gauge|reading){_UNIT}",
    "x": "(?:x|e|east|easting)(?:_m|_ft)?",
    "y": "(?:y|n|north|northing)(?:_m|_ft)?",
    "lon": "(?:lon|long|lng|longitude)(?:_deg)?",
    "lat": "(?:lat|latitude)(?:_deg)?",
    "along": f"(?:chainage|station){_UNIT}",
    "across": f"(?:offset|elevation){_UNIT}",
    "route": "route",
    "crack_id": "crack(?:_?id)?",
}
_SIDE = r"(left|right|[lr]t?)(?!\.\d)\.?"
"""The point in L.5 could be the side's or the number's."""
_EXAMPLE = "x,y,width_mm or lon,lat,width_mm or chainage_m,offset_m,width_mm or crack_id,width_mm"


def _signed(offset: str) -> str:
    """An offset such as 2.5 L or RT 8ft, with a minus for the left."""
    pattern = rf"{_SIDE}\s*([\d.].*)|([\d.].*?)\s*(?<!mete){_SIDE}"  # the r of meter is no side
    match = re.fullmatch(pattern, offset.lower())
    return (
        "-" * (match[1] or match[4]).startswith("l") + (match[2] or match[3]) if match else offset
    )


_AS_NUMBERS = {"width": as_decimals, "across": _signed}


def _roles(names: list[str]) -> dict[str, list[re.Match[str]]]:
    found = {
        role: [re.fullmatch(pattern, name) for name in names] for role, pattern in _COLUMNS.items()
    }
    return {
        role: [match for match in matches if match]
        for role, matches in found.items()
        if any(matches)
    }


def _is_header(names: list[str]) -> bool:
    roles = _roles(names).keys()
    places = ({"x", "y"}, {"lon", "lat"}, {"along", "across"}, {"crack_id"}, {"geometry"})
    return "width" in roles and any(place <= {*roles, *names} for place in places)


def read_gauges(
    gauges: Gauges, plane: GroundPlane, layout: Layout, notices: list[str]
) -> GeoDataFrame:
    """Rows with `line`, `gauge_mm`, and a point in the plane, a `crack_id`, or both."""
    if isinstance(gauges, pd.DataFrame):
        name, table = "--checks", pd.DataFrame(gauges).rename(columns=field_name)
        table = table.astype(str).where(table.notna(), "").set_axis(np.arange(len(table)) + 1)
        if not _is_header(list(table)):
            raise GeocrackError(name, "it lacks the columns that are needed", f"Give {_EXAMPLE}")
    else:
        name, table = str(gauges), read_typed_table(Path(gauges), _is_header, _EXAMPLE)
    roles = _roles(list(table))
    for matches in roles.values():
        if len(matches) > 1:
            cause = f"its columns {matches[0][0]} and {matches[1][0]} give the same thing"
            raise GeocrackError(name, cause, "Remove or rename one")

    def plain(role: str) -> pd.Series:
        return (
            numbers(table[roles[role][0][0]], name)
            if role in roles
            else pd.Series(np.nan, table.index)
        )

    def metres(role: str) -> pd.Series:
        column, unit = roles[role][0].group(0, 1)
        scale = METRES[unit or "m"]
        cells = table[column].map(_AS_NUMBERS.get(role, str))
        if unit is None and cells.str.fullmatch(r"-?[\d.,]*[1-9][\d.,]*").any():
            cause = f"its column {column} has no unit"
            raise GeocrackError(
                name, cause, f"Name it {column}_{'mm' if role == 'width' else 'm'}, say"
            )
        return numbers(cells, name, lambda text: parse_position(text, name) / scale) * scale

    def located(x: pd.Series, y: pd.Series) -> np.ndarray:
        found = shapely.points(x.fillna(0), y.fillna(0))
        found[x.isna() | y.isna()] = None
        return found

    points, has_chainage = np.full(len(table), None), np.zeros(len(table), bool)
    if isinstance(gauges, GeoDataFrame):
        points = in_plane(gauges, plane, name, notices).centroid.to_numpy(copy=True)
    elif {"x", "y"} <= roles.keys():
        points = plane.to_metres(located(plain("x"), plain("y")))
    elif {"lon", "lat"} <= roles.keys() and is_on_earth(plane.crs):
        degrees = GeoDataFrame(geometry=located(plain("lon"), plain("lat")), crs=4326)
        points = plane.to_metres(degrees.to_crs(plane.crs).geometry.array)
    elif {"along", "across"} <= roles.keys() and layout.kind in ("road", "wall"):
        points = located(metres("along"), metres("across"))
        if isinstance(layout.axis, FlatAxis):
            points = placed(points, layout.axis)
        elif layout.road:
            has_chainage = ~shapely.is_missing(points)
            points = _on_road(points, table.get("route"), layout.road, name)
    elif "crack_id" not in roles:
        cause = "its positions cannot be placed on this survey"
        raise GeocrackError(name, cause, "Give x and y in the result's CRS, or crack_id")
    points[~np.isfinite(shapely.bounds(points)).all(axis=1)] = None

    gauge_mm, crack_id = (metres("width") * 1000).round(6), plain("crack_id")
    is_placed = crack_id.notna() | has_chainage | ~shapely.is_missing(points)
    is_bad = (gauge_mm < 0) | (gauge_mm.notna() & ~is_placed)
    if is_bad.any() or gauge_mm.isna().all():
        cause = (
            f"line {is_bad.idxmax()} has no position, or a width below zero"
            if is_bad.any()
            else "it has no readings"
        )
        raise GeocrackError(name, cause, "Give each reading a position and a width")
    readings = {"line": table.index, "gauge_mm": gauge_mm, "crack_id": crack_id}
    return GeoDataFrame(readings, geometry=points)[gauge_mm.notna()]


def _on_road(points: np.ndarray, routes: pd.Series | None, road: Road, name: str) -> np.ndarray:
    """From chainage and offset. A point that is off the survey's routes gets no position."""
    is_one = len({section.route for section in road.sections}) == 1
    if routes is None and not is_one:
        raise GeocrackError(name, "the survey has several routes", "Add a column named route")
    along_m, across_m, found = (
        shapely.get_x(points),
        shapely.get_y(points),
        np.full(len(points), None),
    )
    for index, section in enumerate(road.sections):
        on = (
            abs(along_m - section.start_m - section.line.length / 2)
            <= section.line.length / 2 + 0.01
        )
        if routes is not None:
            on &= routes.str.lower().isin([section.route.lower(), *[""] * is_one]).to_numpy()
        found[on] = shapely.points(
            road.points_at(along_m[on], across_m[on], np.full(on.sum(), index))
        )
    return found
