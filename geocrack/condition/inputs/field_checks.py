"""The table of `--checks`: widths that were read with a gauge in the field, and where."""

import re
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.condition.axes import FlatAxis
from geocrack.condition.layout import Layout, placed
from geocrack.condition.roads import Road
from geocrack.core.errors import GeocrackError
from geocrack.core.positions import parse_position
from geocrack.core.units import METRES
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.vector.overlays import to_ground_plane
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
"""For each role that a column can have, the headings that give it."""
_PLACES = ({"x", "y"}, {"lon", "lat"}, {"along", "across"}, {"crack_id"}, {"geometry"})
_SIDE = r"(left|right|[lr]t?)(?!\.\d)\.?"
"""The point in L.5 could be the side's or the number's."""
_EXAMPLE = "x,y,width_mm or lon,lat,width_mm or chainage_m,offset_m,width_mm or crack_id,width_mm"


def read_gauges(
    gauges: Gauges, plane: GroundPlane, layout: Layout
) -> tuple[GeoDataFrame, list[str]]:
    """Read gauge readings from a CSV file or a table, and return them with any notices.

    Rows have their `line` in the file, `gauge_mm`, and a point in the plane, a `crack_id`, or both.
    """
    table = _GaugeTable(gauges)
    notices: list[str] = []
    if isinstance(gauges, GeoDataFrame):
        in_plane, notices = to_ground_plane(gauges, plane, table.name)
        points = in_plane.centroid.to_numpy(copy=True)
    else:
        points = _points(table, plane, layout)
    points[~np.isfinite(shapely.bounds(points)).all(axis=1)] = None

    gauge_mm = (table.metres("width") * 1000).round(6)
    crack_id = table.numbers("crack_id")
    is_placed = crack_id.notna() | ~shapely.is_missing(points)
    if layout.road and table.has("along", "across"):  # a place off the road is only unmatched
        is_placed |= table.metres("along").notna() & table.metres("across").notna()
    is_bad = (gauge_mm < 0) | (gauge_mm.notna() & ~is_placed)
    remedy = "Give each reading a position and a width"
    if is_bad.any():
        cause = f"line {is_bad.idxmax()} has no position, or a width below zero"
        raise GeocrackError(table.name, cause, remedy)
    if gauge_mm.isna().all():
        raise GeocrackError(table.name, "it has no readings", remedy)
    readings = {"line": gauge_mm.index, "gauge_mm": gauge_mm, "crack_id": crack_id}
    return GeoDataFrame(readings, geometry=points)[gauge_mm.notna()], notices


class _GaugeTable:
    """The cells as text, indexed by line, with each column known by its role."""

    def __init__(self, gauges: Gauges) -> None:
        if isinstance(gauges, pd.DataFrame):
            self.name = "--checks"
            table = pd.DataFrame(gauges).rename(columns=field_name)
            if not _is_header(list(table)):
                cause = "it lacks the columns that are needed"
                raise GeocrackError(self.name, cause, f"Give {_EXAMPLE}")
            texts = table.astype(str).where(table.notna(), "")
            self.cells = texts.set_axis(np.arange(len(table)) + 1)
        else:
            self.name = str(gauges)
            self.cells = read_typed_table(gauges, _is_header, _EXAMPLE)
        self._headings = {}
        for role, (first, *others) in _roles(list(self.cells)).items():
            if others:
                cause = f"its columns {first[0]} and {others[0][0]} give the same thing"
                raise GeocrackError(self.name, cause, "Remove or rename one")
            self._headings[role] = first

    def has(self, *roles: str) -> bool:
        return set(roles) <= self._headings.keys()

    def numbers(self, role: str) -> pd.Series:
        if not self.has(role):
            return pd.Series(np.nan, self.cells.index)
        return numbers(self.cells[self._headings[role][0]], self.name)

    def metres(self, role: str) -> pd.Series:
        """The unit is in the heading, or in each cell."""
        column, unit = self._headings[role].group(0, 1)
        cells = self.cells[column].map({"width": as_decimals, "across": _signed}.get(role, str))
        if unit is None and cells.str.fullmatch(r"-?[\d.,]*[1-9][\d.,]*").any():
            remedy = f"Name it {column}_{'mm' if role == 'width' else 'm'}, say"
            raise GeocrackError(self.name, f"its column {column} has no unit", remedy)
        unit_m = METRES[unit or "m"]
        in_unit = numbers(cells, self.name, lambda text: parse_position(text, self.name) / unit_m)
        return in_unit * unit_m


def _roles(names: list[str]) -> dict[str, list[re.Match[str]]]:
    """The headings that have each role, for the roles that occur."""
    found = {
        role: [match for name in names if (match := re.fullmatch(pattern, name))]
        for role, pattern in _COLUMNS.items()
    }
    return {role: matches for role, matches in found.items() if matches}


def _is_header(names: list[str]) -> bool:
    roles = _roles(names).keys()
    return "width" in roles and any(place <= {*roles, *names} for place in _PLACES)


def _signed(offset: str) -> str:
    """An offset such as 2.5 L or RT 8ft, with a minus for the left."""
    pattern = rf"{_SIDE}\s*([\d.].*)|([\d.].*?)\s*(?<!mete){_SIDE}"  # the r of meter is no side
    if not (match := re.fullmatch(pattern, offset.lower())):
        return offset
    side = match[1] or match[4]
    return ("-" if side.startswith("l") else "") + (match[2] or match[3])


def _points(table: _GaugeTable, plane: GroundPlane, layout: Layout) -> NDArray:
    """Each reading's point in the plane, or None."""
    if table.has("x", "y"):
        return plane.to_metres(_located(table.numbers("x"), table.numbers("y")))
    if table.has("lon", "lat") and is_on_earth(plane.crs):
        degrees = _located(table.numbers("lon"), table.numbers("lat"))
        in_layer = GeoDataFrame(geometry=degrees, crs=4326).to_crs(plane.crs)
        return plane.to_metres(in_layer.geometry.array)
    if table.has("along", "across") and layout.road:
        return _on_road(table, layout.road)
    if table.has("along", "across") and layout.kind == "wall":
        assert isinstance(layout.axis, FlatAxis)
        return placed(_located(table.metres("along"), table.metres("across")), layout.axis)
    if not table.has("crack_id"):
        cause = "its positions cannot be placed on this survey"
        raise GeocrackError(table.name, cause, "Give x and y in the result's CRS, or crack_id")
    return np.full(len(table.cells), None)


def _located(x: pd.Series, y: pd.Series) -> NDArray:
    points = shapely.points(x.fillna(0), y.fillna(0))
    points[x.isna() | y.isna()] = None
    return points


def _on_road(table: _GaugeTable, road: Road) -> NDArray:
    """From chainage and offset. A reading that is off the survey's routes gets no point."""
    has_one_route = len({section.route for section in road.sections}) == 1
    if not (has_one_route or table.has("route")):
        raise GeocrackError(table.name, "the survey has several routes", "Add a column named route")
    routes = table.cells.get("route", pd.Series("", table.cells.index)).str.lower()
    along_m = table.metres("along")
    across_m = table.metres("across")
    points = np.full(len(routes), None)
    for index, section in enumerate(road.sections):
        is_on = (routes == section.route.lower()) | ((routes == "") & has_one_route)
        is_on &= along_m.between(section.start_m - 0.01, section.end_m + 0.01) & across_m.notna()
        here = np.full(is_on.sum(), index)
        xy = road.points_at(along_m[is_on].to_numpy(), across_m[is_on].to_numpy(), here)
        points[is_on] = shapely.points(xy)
    return points
