"""The report's drawings of the ground: the rating map, and the pictures of the worst units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.condition.report.colours import NOT_RATED, TYPE_COLOURS, rating_colours, weight_of
from geocrack.condition.report.tables import Tables
from geocrack.core.pixels import Floats
from geocrack.core.positions import format_chainage
from geocrack.core.units import METRES
from geocrack.results.imagery.sampling import ResultImagery

Drawing = dict[str, Any]
CourseAt = Callable[[Floats], Floats]
"""From a point to the direction that is to run across a picture of it."""

WIDTH_PX = 720
_MOST_VERTICES = 200_000
_MOST_LABELS, _NAMED = 60, 6
_TICKS_PX, _NEAR_PX = 160, 20
_CLOSE_PX = 232


@dataclass(frozen=True)
class _Window:
    """A part of the plane on the page."""

    centre: Floats
    right: Floats
    pixel_m: float
    size_px: tuple[int, int]

    @property
    def _axes(self) -> Floats:
        return np.array([self.right, (self.right[1], -self.right[0])])

    def place(self, xy: Floats) -> Floats:
        return (xy - self.centre) @ self._axes.T / self.pixel_m + np.divide(self.size_px, 2)

    @property
    def corners(self) -> Floats:
        shares = np.array([(-1, -1), (1, -1), (-1, 1)]) / 2
        return self.centre + (shares * self.size_px * self.pixel_m) @ self._axes

    def path(self, geometry: shapely.Geometry) -> str:
        """As SVG path data."""
        drawn = shapely.simplify(
            shapely.transform(geometry, self.place), 0.3, preserve_topology=False
        )
        drawn = shapely.transform(geometry.convex_hull, self.place) if drawn.is_empty else drawn
        parts = shapely.get_parts(drawn)
        parts = shapely.get_rings(parts) if drawn.area else parts
        low, high = np.hsplit(shapely.bounds(parts), 2)
        shown = parts[((high >= 0) & (low <= self.size_px)).all(axis=1)]
        xy, part = shapely.get_coordinates(shown, return_index=True)
        moves = np.where(np.diff(part, prepend=-1), "M", "L")
        return "".join(f"{m}{x:.1f} {y:.1f}" for m, (x, y) in zip(moves, xy.tolist(), strict=True))

    def frame(self, imperial: bool) -> Drawing:
        """Its size, and a scale bar of a round length."""
        unit = "ft" if imperial else "m"
        most = self.size_px[0] / 4 * self.pixel_m / METRES[unit]
        length = round_below(most)
        bar = {"px": length * METRES[unit] / self.pixel_m, "label": f"{length:,g} {unit}"}
        return {"width": self.size_px[0], "height": self.size_px[1], "bar": bar}


def round_below(value: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10 ** np.floor(np.log10(value))
    return float(max(step for step in (1, 2, 5) if step * power <= value * 1.0001) * power)


def _round_step_m(most_m: float, unit: str) -> float:
    return round_below(most_m / METRES[unit]) * METRES[unit]


def round_ticks(low_m: float, high_m: float, most_apart_m: float, unit: str) -> Floats:
    """In metres, the places between two that are round numbers of a unit."""
    step_m = _round_step_m(most_apart_m, unit)
    return np.arange(np.ceil(low_m / step_m - 1e-6), high_m / step_m + 1e-6) * step_m


def _distresses(rows: GeoDataFrame, window: _Window, tables: Tables) -> list[Drawing]:
    if shapely.get_num_coordinates(rows.geometry.array).sum() > _MOST_VERTICES:
        return []
    return [
        {
            "path": window.path(row.geometry),
            "colour": TYPE_COLOURS[row.type],
            "weight": 0.7 * weight_of(row.severity, tables.summary["severities"]),
            "is_area": row.quantity_unit == "m2",
        }
        for row in rows.sort_values("quantity_unit", ascending=False).itertuples()
    ]


def rating_map(tables: Tables, course_at: CourseAt, on_earth: bool) -> Drawing:
    """North or up is up. It shows the units of which anything was seen, and those among them."""
    west, south, east, north = tables.units[tables.units["surveyed_m2"] > 0].total_bounds
    pixel_m = max((east - west) / (WIDTH_PX - 120), (north - south) / 330)
    size_px = WIDTH_PX, int((north - south) / pixel_m + 100)
    centre = np.array([west + east, south + north]) / 2 - (0, 10 * pixel_m)
    window = _Window(centre, np.array([1, 0]), pixel_m, size_px)
    units = tables.units.cx[west:east, south:north].sort_values(
        "rank", ascending=False, na_position="first"
    )
    is_close = np.median(2 * units.area / units.length) / pixel_m > 12
    colours = rating_colours(tables.summary["ratings"])
    layout = tables.summary["layout"]
    shapes = [
        {"path": window.path(shape), "colour": colours.get(rating, NOT_RATED.colour)}
        for shape, rating in zip(units.geometry, units["rating"], strict=True)
    ]
    is_ribbon = layout == "road" and not is_close
    marks = _beside_road(units, window, tables, course_at) if is_ribbon else []
    if layout == "wall" and not on_earth:  # on Earth, its axes are turned from the page's
        marks = _around_wall(units, window, tables)
    return window.frame(tables.imperial) | {
        "units": shapes,
        "is_close": is_close,
        "labels": [] if is_ribbon else _labels(units[::-1], window, tables),
        "marks": marks,
        "has_north": on_earth and layout in ("road", "area"),
        "distresses": _distresses(tables.distresses, window, tables) if is_close else [],
    }


def _value(unit: pd.Series, tables: Tables) -> str:
    field = tables.summary["index"]["field"]
    return "" if not field or pd.isna(unit[field]) else str(int(unit[field] + 0.5))


def _labels(units: GeoDataFrame, window: _Window, tables: Tables) -> list[Drawing]:
    """On the units that have room, from the first."""
    spots = window.place(shapely.get_coordinates(units[:_MOST_LABELS].representative_point().array))
    labels: list[Drawing] = []
    for (x, y), (_, unit) in zip(spots, units.iterrows(), strict=False):
        reach = 7 * len(str(unit["unit_id"])) + 6
        if all(abs(x - other["x"]) > reach or abs(y - other["y"]) > 28 for other in labels):
            labels.append({"x": x, "y": y, "id": unit["unit_id"], "value": _value(unit, tables)})
    return labels if len(units) <= _MOST_LABELS else labels[:_NAMED]


def _mark(foot: Floats, way: Floats, text: str, length_px: float, is_bold: bool = False) -> Drawing:
    """Text at the end of a tick, which leaves a place on the page in a direction."""
    (x, y), (end_x, end_y) = foot, foot + way * length_px
    anchor = "middle" if abs(way[0]) < 0.4 else "start" if way[0] > 0 else "end"
    text_x, text_y = end_x + 3 * way[0], end_y + 7 * way[1]
    width = 6.5 * len(text)
    before = width * {"start": 0, "middle": 0.5, "end": 1}[anchor]
    left = float(np.clip(text_x - before, 3, max(WIDTH_PX - 3 - width, 3)))
    return {
        "path": f"M{x:.1f} {y:.1f}L{end_x:.1f} {end_y:.1f}",
        "x": left + before,
        "y": text_y,
        "box": shapely.box(left - 3, text_y - 7, left + width + 3, text_y + 7),
        "anchor": anchor,
        "text": text,
        "is_bold": is_bold,
    }


def _beside_road(
    units: GeoDataFrame, window: _Window, tables: Tables, course_at: CourseAt
) -> list[Drawing]:
    """The worst units' names on the left of the road, and some chainages on its right."""
    marks: list[Drawing] = []

    def add(unit: pd.Series, text: str, side: int, along_m: float = 0) -> None:
        middle = shapely.get_coordinates(shapely.point_on_surface(unit["geometry"]))[0]
        east, north = course = course_at(middle)
        way = side * np.array([north, east])
        foot = window.place(middle + course * along_m) + 3 * way
        mark = _mark(foot, way, text, 9 if side < 0 else 5, is_bold=side < 0)
        if not any(mark["box"].intersects(other["box"]) for other in marks):
            marks.append(mark)

    for _, unit in units[units["rank"].notna()][::-1][:_NAMED].iterrows():
        add(unit, f"{unit['unit_id']}: {_value(unit, tables)}".removesuffix(": "), -1)
    step_m = _round_step_m(_TICKS_PX * window.pixel_m, "ft" if tables.imperial else "m")
    ticks_m = np.ceil(units["start_m"] / step_m - 1e-6) * step_m
    for row, unit in units[ticks_m < units["end_m"]][:_MOST_LABELS].iterrows():
        along_m = ticks_m[row] - (unit["start_m"] + unit["end_m"]) / 2
        if abs(along_m) < _NEAR_PX * window.pixel_m:  # further off, a bend would misplace it
            add(unit, format_chainage(ticks_m[row], tables.imperial), 1, along_m)
    return marks


def _around_wall(units: GeoDataFrame, window: _Window, tables: Tables) -> list[Drawing]:
    """Stations below it, and elevations to its left."""
    name = "ft" if tables.imperial else "m"
    corner, far = window.place(units.total_bounds.reshape(2, 2))
    marks = []
    for axis, (low, high) in enumerate([("start_m", "end_m"), ("bottom_m", "top_m")]):
        ends_m = units[low].min(), units[high].max()
        for tick_m in round_ticks(*ends_m, _TICKS_PX / (1 + axis) * window.pixel_m, name):
            foot = corner.copy()
            foot[axis] = np.interp(tick_m, ends_m, (corner[axis], far[axis]))
            height = f"{round(tick_m / METRES[name], 3) + 0:g} {name}"
            text = height if axis else format_chainage(tick_m, tables.imperial)
            marks.append(_mark(foot, np.array([-axis, 1 - axis]), text, 4))
    return marks


def pictures(
    unit: pd.Series, tables: Tables, imagery: ResultImagery, course_at: CourseAt
) -> Drawing:
    """The unit around its worst crack with the distresses drawn, and that crack bare and close."""
    cracks = tables.register[tables.register["unit_id"] == unit["unit_id"]]
    cracks = cracks.assign(
        grade=cracks["severity"].cat.codes.where(cracks["severity"] != "unclassed", -1),
        is_net=cracks["type"] == "alligator",
        is_sure=~cracks["uncertain"],
    )
    worst = cracks.sort_values(["grade", "is_net", "is_sure", "length_m"]).iloc[-1]
    focus = worst[["x", "y"]].to_numpy(float)
    near, right = unit["geometry"] & shapely.Point(focus).buffer(12), course_at(focus)
    axes = np.array([right, (-right[1], right[0])])
    turned = (shapely.get_coordinates(near) - focus) @ axes.T
    size_px = WIDTH_PX - _CLOSE_PX - 8, _CLOSE_PX
    pixel_m = 1.06 * float((np.ptp(turned, axis=0) / size_px).max())
    wide = _Window(
        focus + (turned.min(axis=0) + turned.max(axis=0)) / 2 @ axes, right, pixel_m, size_px
    )
    close_m = min(tables.summary["result"]["pixel_mm"] / 1000 * 1.25, pixel_m / 2)
    close = _Window(focus, right, close_m, (_CLOSE_PX, _CLOSE_PX))
    rows = tables.distresses[tables.distresses["unit_id"] == unit["unit_id"]]

    def picture(window: _Window) -> Drawing:
        sharp_px = 2 * window.size_px[0], 2 * window.size_px[1]  # for print
        return window.frame(tables.imperial) | {"image": imagery.crop(window.corners, sharp_px)}

    return {
        "wide": picture(wide),
        "close": picture(close),
        "outline": wide.path(unit["geometry"]),
        "distresses": _distresses(rows, wide, tables),
        "inset": [*wide.place(close.corners)[0], _CLOSE_PX * close_m / pixel_m],
        "crack": worst.to_dict(),
        "rows": rows.to_dict("records"),
    }
