"""The crack drawing: every distress to a stated scale, on sheets that run by chainage.

A road is drawn straightened, a wall in elevation, a tunnel unrolled, and open ground in plan.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.report.colours import NOT_RATED
from geocrack.condition.report.maps import across_ticks, draw_distresses, round_ticks, tick
from geocrack.condition.report.sources import Report
from geocrack.core.pixels import Floats, Ints
from geocrack.results.document.blocks import Block, Figure, Heading, Keyed, Paragraph
from geocrack.results.document.drawing import INK, PAGE_MM, PAGE_PX, Drawing, View

_MARGIN_PX = np.array([56, 8, 8, 40])
"""Left, top, right and bottom."""
_LENGTH_PX = PAGE_PX - _MARGIN_PX[0] - _MARGIN_PX[2]
_OVERRUN = 0.01
"""The last sheet may be this much longer, so that no sliver needs a sheet of its own."""
_PAGE_HEIGHT_PX = 800
_MOST_PAGES = 3
_SMALLEST_SCALE = 200
"""Beyond 1:200, cracks merge on paper. A long survey then has more sheets instead."""
_CAPTION_PX = 50
_STEP_M = 1
"""Outlines get a vertex this often, so that they follow a road as it is straightened."""
_VIEWS = {
    "road": "The road is drawn straight, with offsets to the left at the top.",
    "wall": "The surface is drawn in elevation.",
    "tunnel": "The lining is drawn unrolled, as seen from inside.",
    "area": "The surface is drawn in plan.",
}


class _Sheet(NamedTuple):
    route: str
    start_m: float
    units: Ints
    """The rows of the units that reach into it."""


def crack_drawing(report: Report) -> Iterator[Block]:
    """Yield the sheets. If they would fill too many pages, those with the worst units are kept."""
    layout = report.site.layout
    if report.worst_first.empty or not layout.surveyed_m2.any():
        return
    units = layout.units[layout.surveyed_m2 > 0]
    outlines = _flattened(units.geometry.to_numpy(), units["section"].to_numpy(), report)
    boxes = pd.DataFrame(shapely.bounds(outlines), units.index, ["left", "low", "right", "high"])
    boxes["route"] = units["route"].astype(object).fillna("") if layout.road else ""
    low_m, high_m = boxes["low"].min(), boxes["high"].max()
    if not layout.road:  # imagery of a tunnel's crown alone should not be lost in its rings
        shapes = np.r_[layout.surveyed, report.tables.distresses.geometry.to_numpy()]
        flat = _flattened(shapely.convex_hull(shapes), np.zeros(len(shapes), int), report)
        _, low_m, _, high_m = shapely.total_bounds(flat)
    routes = boxes.groupby("route")
    scale = _scale((routes["right"].max() - routes["left"].min()).to_numpy(), high_m - low_m)
    pixel_m = scale * PAGE_MM / 1000 / PAGE_PX
    sheet_px = (high_m - low_m) / pixel_m + _MARGIN_PX[1] + _MARGIN_PX[3] + _CAPTION_PX
    most = _MOST_PAGES * max(int(_PAGE_HEIGHT_PX / sheet_px), 1)
    sheets, is_whole = _sheets(boxes, _LENGTH_PX * pixel_m, report.worst_first.index, most)

    finest = report.say.width(report.say.summary["resolution"]["smallest_width_mm"])
    yield Heading("Crack drawing")
    yield Paragraph(
        f"Scale 1:{scale:,} when printed at full size. {_VIEWS[layout.kind]} Numbers are those of "
        f"the register. Cracks under {finest} wide may be missing."
        + (
            " Only the worst parts are drawn here. The map data hold the rest."
            if not is_whole
            else ""
        ),
        is_aside=True,
    )
    for sheet in sheets:
        yield _draw(sheet, low_m, high_m, pixel_m, report)


def _flattened(shapes: NDArray, sections: Ints, report: Report) -> NDArray:
    """Shapes as the drawing lays them out, in metres: x is along the axis, and y is up the page."""
    layout = report.site.layout
    if layout.kind == "area":
        return shapes
    shapes = shapely.segmentize(shapes, _STEP_M) if layout.road else shapes.copy()
    xy, owner = shapely.get_coordinates(shapes, return_index=True)
    place = layout.axis.locate(xy, sections[owner])
    up_m = -place.across_m if layout.road else place.across_m
    return shapely.set_coordinates(shapes, np.column_stack([place.along_m, up_m]))


def _scale(lengths_m: Floats, height_m: float) -> int:
    """The largest usual scale at which the survey fills a page, or failing that, is legible."""
    for scale in (round(step * 10**power) for power in count() for step in (1, 2, 2.5, 5)):
        pixel_m = scale * PAGE_MM / 1000 / PAGE_PX
        sheets = np.ceil(lengths_m / pixel_m / _LENGTH_PX).sum()
        sheet_px = height_m / pixel_m + _MARGIN_PX[1] + _MARGIN_PX[3] + _CAPTION_PX
        if sheet_px * (1 if scale >= _SMALLEST_SCALE else sheets) <= _PAGE_HEIGHT_PX:
            break
    return scale


def _sheets(
    boxes: pd.DataFrame, length_m: float, worst_first: pd.Index, most: int
) -> tuple[list[_Sheet], bool]:
    """At most `most` sheets, in order, and whether they show all that was surveyed."""
    origin_m = boxes.groupby("route")["left"].transform("min")
    final = (boxes.groupby("route")["right"].transform("max") - origin_m) / length_m - _OVERRUN
    spans = boxes.assign(
        origin_m=origin_m,
        first=np.minimum((boxes["left"] - origin_m) / length_m + 1e-6, final).astype(int),
        last=np.minimum((boxes["right"] - origin_m) / length_m - 1e-6, final).astype(int),
    )
    ranked = worst_first[worst_first.isin(spans.index)].append(spans.index).drop_duplicates()
    keys = dict.fromkeys(
        (unit.route, unit.origin_m, number)
        for unit in spans.loc[ranked].itertuples()
        for number in range(unit.first, unit.last + 1)
    )
    sheets = []
    for route, start_m, number in sorted(list(keys)[:most]):
        meets = (spans["route"] == route) & (spans["first"] <= number) & (spans["last"] >= number)
        sheets.append(_Sheet(route, start_m + number * length_m, spans.index[meets].to_numpy()))
    return sheets, len(keys) <= most


def _draw(sheet: _Sheet, low_m: float, high_m: float, pixel_m: float, report: Report) -> Figure:
    say = report.say
    layout = report.site.layout
    units = layout.units.loc[sheet.units]
    sections = units.set_index("unit_id")["section"]
    outlines = _flattened(units.geometry.to_numpy(), sections.to_numpy(), report)
    end_m = shapely.total_bounds(outlines)[2]
    if end_m > sheet.start_m + (1 + _OVERRUN) * _LENGTH_PX * pixel_m:
        end_m = sheet.start_m + _LENGTH_PX * pixel_m
    window = sheet.start_m, low_m - 1e-3, end_m, high_m + 1e-3

    def in_sheet(shapes: NDArray, unit_ids: pd.Series) -> NDArray:
        flat = _flattened(shapes, sections[unit_ids].to_numpy(), report)
        return shapely.intersection(shapely.make_valid(flat), shapely.box(*window))

    left, top, _, bottom = _MARGIN_PX
    height_px = round((high_m - low_m) / pixel_m + top + bottom)
    centre = np.array([sheet.start_m, high_m]) + pixel_m * np.array(
        [PAGE_PX / 2 - left, top - height_px / 2]
    )
    view = View(centre, np.array([1, 0]), pixel_m, (PAGE_PX, height_px))
    drawing = Drawing(view.size_px, "Crack drawing")
    outline_path = view.path(in_sheet(units.geometry.to_numpy(), units["unit_id"]))
    drawing.line(outline_path, "none", fill=NOT_RATED.colour)
    seen_path = view.path(in_sheet(layout.surveyed[sheet.units], units["unit_id"]))
    drawing.line(seen_path, "none", fill="#fff")
    drawing.line(outline_path, "#8a8f98", 0.6)
    rows = report.tables.distresses
    rows = pd.DataFrame(rows[rows["unit_id"].isin(sections.index)])
    rows["geometry"] = in_sheet(rows["geometry"].to_numpy(), rows["unit_id"])
    legend = draw_distresses(drawing, view, rows[~shapely.is_empty(rows["geometry"])], say)
    if layout.kind != "area":
        _label_axes(drawing, view, window, report)
    drawing.scale_bar(pixel_m, say.imperial)

    entries = report.pictured[report.pictured["unit_id"].isin(sections.index)]
    points = in_sheet(shapely.points(entries[["x", "y"]].to_numpy(float)), entries["unit_id"])
    xy, row = shapely.get_coordinates(points, return_index=True)
    for (x, y), name in zip(view.place(xy), entries["name"].iloc[row], strict=True):
        if drawing.text(x + 4, y - 6, name.replace("Crack ", "").replace("Area ", "A"), "start"):
            drawing.add("circle", cx=x, cy=y, r=1.3, fill=INK)
    if (layout.surveyed_fraction[sheet.units] < 0.999).any():
        legend.append(Keyed("Not seen", NOT_RATED.colour))
    stretch = "" if layout.kind == "area" else say.stretch(sheet.start_m, end_m)
    return Figure([drawing], ", ".join(filter(None, [sheet.route, stretch])), legend)


def _label_axes(drawing: Drawing, view: View, window: tuple[float, ...], report: Report) -> None:
    start_m, low_m, end_m, high_m = window
    for along_m in round_ticks(start_m, end_m, 150 * view.pixel_m, report.say):
        foot = view.place(np.array([along_m, low_m]))
        tick(drawing, foot, np.array([0, 1]), report.say.chainage(along_m))
    for up_m, text in across_ticks(low_m, high_m, view.pixel_m, report).items():
        if report.site.layout.road:
            side = "" if abs(up_m) < 1e-6 else " L" if up_m > 0 else " R"
            text = text.lstrip("-") + side
        tick(drawing, view.place(np.array([start_m, up_m])), np.array([-1, 0]), text)
