"""The report's pictures of the ground: the rating map, and the worst units."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.condition.layout import course_at
from geocrack.condition.report.colours import TYPE_COLOURS, severity_colour, weight_of
from geocrack.condition.report.sources import Report, clock_time
from geocrack.condition.report.wording import Wording, sentence_case, severity_name
from geocrack.condition.standard import UNCLASSED
from geocrack.core.pixels import Floats
from geocrack.core.units import METRES
from geocrack.results.document.blocks import Block, Figure, Heading, Keyed
from geocrack.results.document.drawing import INK, PAGE_PX, Drawing, View, round_below

_MAP_HEIGHT_PX = 230
_MOST_VERTICES = 30_000
"""In one drawing. More could not be told apart on paper."""
_MOST_LABELS = 60
_MOST_NAMED = 6
_MOST_PICTURED = 4
_TICKS_APART_PX = 160
_UNIT_PX = (PAGE_PX, 300)
_PICTURED_M = 36
"""A longer unit is pictured only around its worst defect."""


def round_ticks(low_m: float, high_m: float, most_apart_m: float, say: Wording) -> Floats:
    """Return, in metres, the places between two that are round numbers of the reader's unit."""
    step_m = round_below(say.converted(most_apart_m, "m")) * METRES[say.long]
    return np.arange(np.ceil(low_m / step_m - 1e-6), high_m / step_m + 1e-6) * step_m


def tick(drawing: Drawing, foot: Floats, way: Floats, text: str, is_bold: bool = False) -> None:
    """Draw text, if it fits, at the end of a short line from `foot` in the direction `way`."""
    end_x, end_y = foot + way * (9 if is_bold else 4)
    anchor = "middle" if abs(way[0]) < 0.4 else "start" if way[0] > 0 else "end"
    if drawing.text(end_x + 3 * way[0], end_y + 7 * way[1], text, anchor, is_bold=is_bold):
        drawing.line(f"M{foot[0]:.1f} {foot[1]:.1f}L{end_x:.1f} {end_y:.1f}", INK, 0.8)


def across_ticks(low_m: float, high_m: float, pixel_m: float, report: Report) -> dict[float, str]:
    """Return labels for the elevations, offsets or clock positions between two, by their place."""
    say = report.say
    layout = report.site.layout
    if not layout.radius_m:
        return {m: say.measure(m) for m in round_ticks(low_m, high_m, 70 * pixel_m, say)}
    hour_m = np.pi * layout.radius_m / 6
    step = next((hours for hours in (0.25, 1, 3) if hours * hour_m / pixel_m > 24), 6)
    steps = np.arange(np.ceil(low_m / hour_m / step - 1e-3), high_m / hour_m / step + 1e-3)
    return {hours * hour_m: clock_time(hours) for hours in steps * step}


def draw_distresses(drawing: Drawing, view: View, rows: pd.DataFrame, say: Wording) -> list[Keyed]:
    """Draw rows of the distresses, and return their legend.

    Lines take the colour of their severity, and areas that of their type. Where there are too
    many, the mildest are left out, and the legend says so.
    """
    severities = say.summary["severities"]
    ranks = {name: rank for rank, name in enumerate([UNCLASSED, *severities])}
    rows = rows.assign(is_line=rows["quantity_unit"] == "m", rank=rows["severity"].map(ranks))
    shapes = shapely.simplify(
        rows["geometry"].to_numpy(), view.pixel_m / 3, preserve_topology=False
    )
    rows = rows.assign(shape=shapes, vertices=shapely.get_num_coordinates(shapes))
    rows = rows.sort_values(["is_line", "rank"], ascending=[True, False])
    shown = rows[rows["vertices"].cumsum() <= _MOST_VERTICES]
    legend = []
    for kind, areas in shown[~shown["is_line"]].groupby("type", sort=False):
        colour = TYPE_COLOURS[kind]
        drawing.line(
            view.path(areas["shape"].to_numpy()), colour, 1.2, fill=colour, fill_opacity=0.3
        )
        legend.append(Keyed(say.type_name(kind), colour))
    for (_, severity), lines in shown[shown["is_line"]].groupby(["rank", "severity"]):
        colour = severity_colour(severity, severities)
        weight_px = 0.55 * weight_of(severity, severities)
        drawing.line(view.path(lines["shape"].to_numpy()), colour, weight_px)
        legend.append(Keyed(f"Cracks, {severity_name(severity)}", colour))
    return legend + (
        [Keyed("Some milder cracks are left out", "#ffffff")] if len(shown) < len(rows) else []
    )


def rating_map(report: Report) -> Iterator[Block]:
    """Yield the units by rating, with north or up at the top."""
    say = report.say
    units = report.tables.units
    if len(units) == 1:
        return
    west, south, east, north = units.total_bounds
    if units["surveyed_m2"].gt(0).mean() < 0.5:  # or a short survey would be lost in a network
        west, south, east, north = units[units["surveyed_m2"] > 0].total_bounds
    pixel_m = max((east - west) / (PAGE_PX - 130), (north - south) / _MAP_HEIGHT_PX)
    centre = np.array([west + east, south + north]) / 2 - (0, 10 * pixel_m)
    view = View(centre, np.array([1, 0]), pixel_m, (PAGE_PX, int((north - south) / pixel_m + 70)))
    units = units.cx[west:east, south:north]
    units = units.sort_values("rank", ascending=False, na_position="first")
    is_close = np.median(2 * units.area / units.length) / pixel_m > 10

    drawing = Drawing(view.size_px, "Units by rating", "#f4f5f7")
    if not is_close:
        drawing.line(view.path(units.geometry.to_numpy()), "#555", 6.5)
    for name, rows in units.groupby(units["rating"].fillna(""), sort=False):
        colour = say.rating(name or None).colour
        outline = ("#333", 0.8) if is_close else (colour, 5)
        drawing.line(view.path(rows.geometry.to_numpy()), *outline, fill=colour)
    shapes = report.tables.distresses.geometry.to_numpy()
    is_drawn = bool(is_close and 0 < shapely.get_num_coordinates(shapes).sum() <= _MOST_VERTICES)
    if is_drawn:
        drawing.line(view.path(shapes), INK, 0.6)
    drawing.scale_bar(pixel_m, say.imperial)
    kind = report.site.layout.kind
    is_on_earth = report.site.plane.centre is not None
    if is_on_earth and kind in ("road", "area"):
        drawing.line(f"M{PAGE_PX - 15} 8l5 16l-5 -4l-5 4Z", fill=INK)
        drawing.text(PAGE_PX - 15, 32, "N")
    if kind == "road":
        _label_road(drawing, view, units, report)
    else:
        if kind != "area" and not is_on_earth:  # on Earth, its axes are turned from the page's
            _label_axes(drawing, view, units, report)
        _label_units(drawing, view, units[::-1], say)

    least = say.summary["method"]["rating_from"] or {}
    legend = [
        Keyed(sentence_case(name) + (f", from {least[name]:g}" if least else ""), colour)
        for name, colour in say.rating_colours.items()
    ]
    enlarged = f"{sentence_case(say.unit_name)}s are drawn larger than they are, the worse on top."
    yield Heading("Ratings")
    legend += [say.rating(None), *([Keyed("Cracks and outlines of defects", INK)] * is_drawn)]
    yield Figure([drawing], "", legend, "" if is_close else enlarged)


def _label_units(drawing: Drawing, view: View, units: GeoDataFrame, say: Wording) -> None:
    units = units[: _MOST_NAMED if len(units) > _MOST_LABELS else None]
    spots = view.place(shapely.get_coordinates(units.representative_point().array))
    for (x, y), unit in zip(spots, units.to_dict("records"), strict=True):
        value = say.values(unit)[0]
        if drawing.text(x, y - 6 * bool(value), str(unit["unit_id"])) and value:
            drawing.text(x, y + 6, value, is_bold=True)


def _label_road(drawing: Drawing, view: View, units: GeoDataFrame, report: Report) -> None:
    """The worst units' names go on the left of the road, and some chainages on its right."""
    say = report.say
    road = report.site.layout.road
    assert road
    sections = report.site.layout.units["section"]

    def add(row: int, along_m: float, text: str, side: int) -> None:
        section = sections[[row]].to_numpy()
        xy = road.points_at(np.array([along_m]), side * road.width_m[section] / 2, section)[0]
        east, north = course_at(road, xy)
        way = side * np.array([north, east])
        tick(drawing, view.place(xy) + 3 * way, way, text, is_bold=side < 0)

    for row, unit in units[units["rank"].notna()][::-1][:_MOST_NAMED].iterrows():
        name = f"{unit['unit_id']}: {say.values(unit)[0]}".removesuffix(": ")
        add(row, (unit["start_m"] + unit["end_m"]) / 2, name, -1)
    step_m = round_below(say.converted(_TICKS_APART_PX * view.pixel_m, "m")) * METRES[say.long]
    ticks_m = np.ceil(units["start_m"] / step_m - 1e-6) * step_m
    for row, unit in units[ticks_m < units["end_m"]][:_MOST_LABELS].iterrows():
        for along_m in np.arange(ticks_m[row], unit["end_m"], step_m):
            add(row, along_m, say.chainage(along_m), 1)


def _label_axes(drawing: Drawing, view: View, units: GeoDataFrame, report: Report) -> None:
    """Stations go below a wall or a lining, and elevations or clock positions to its left."""
    corners = units.total_bounds.reshape(2, 2)
    place = report.site.layout.axis.locate(corners, np.zeros(2, int))
    near, far = view.place(corners)
    start_m, end_m = sorted(place.along_m)
    low_m, high_m = sorted(place.across_m)
    along_m = round_ticks(start_m, end_m, _TICKS_APART_PX * view.pixel_m, report.say)
    labels = [
        {m: report.say.chainage(m) for m in along_m},
        across_ticks(low_m, high_m, view.pixel_m, report),
    ]
    for axis, (first_m, last_m) in enumerate([place.along_m, place.across_m]):
        for tick_m, text in labels[axis].items():
            foot = near.copy()
            foot[axis] += (far - near)[axis] * (tick_m - first_m) / (last_m - first_m)
            tick(drawing, foot, np.array([-axis, 1 - axis]), text)


def worst_units(report: Report) -> Iterator[Block]:
    """Yield the worst units' imagery, with their distresses drawn on it."""
    figures = [_picture(unit, report) for _, unit in report.worst_first[:_MOST_PICTURED].iterrows()]
    if figures := [figure for figure in figures if figure.drawings[0].has_photo]:
        is_one = len(report.tables.units) == 1
        yield Heading("Overview" if is_one else f"The worst {report.say.unit_name}s")
        yield from figures


def _picture(unit: pd.Series, report: Report) -> Figure:
    say = report.say
    distresses = report.tables.distresses
    rows = distresses[distresses["unit_id"] == unit["unit_id"]]
    seen = report.site.layout.surveyed[unit.name]
    shape = unit["geometry"] if seen.is_empty else seen
    if len(rows) and shapely.minimum_bounding_radius(shape) > _PICTURED_M / 2:
        rank = rows["severity"].map({name: n for n, name in enumerate(say.summary["severities"])})
        parts = shapely.get_parts(rows.geometry.iloc[rank.fillna(-1).argmax()])
        focus = shapely.point_on_surface(parts[shapely.length(parts).argmax()])
        near = shape & focus.buffer(_PICTURED_M / 2)
        shape = shape if near.is_empty or len(report.tables.units) == 1 else near
    view = report.site.view_of(shape, _UNIT_PX, 0)
    low, high = np.array(shapely.transform(shape, view.place).bounds).reshape(2, 2)
    view = View(view.centre, view.right, view.pixel_m, (PAGE_PX, int((high - low)[1] * 1.08 + 8)))
    drawing = report.site.photo(view, f"{unit['unit_id']}, with its defects")
    drawing.line(view.path([unit["geometry"]]), "#fff", stroke_dasharray="5 4")
    legend = draw_distresses(drawing, view, rows, say)
    drawing.scale_bar(view.pixel_m, say.imperial)
    found = [
        f"{say.type_name(row['type']).lower()}, {severity_name(row['severity'])}: "
        + say.amount(row["quantity"], row["quantity_unit"])
        + (f" (deduct {row['deduct']:.1f})" if pd.notna(row.get("deduct")) else "")
        for row in rows.to_dict("records")
    ]
    sentences = [report.place_of(unit), "; ".join(found)]
    caption = " ".join(f"{sentence_case(text)}." for text in sentences if text)
    title = f"{sentence_case(say.unit_name)} {unit['unit_id']}: {say.named_verdict(unit)}"
    return Figure([drawing], (title if len(report.tables.units) > 1 else ""), legend, caption)
