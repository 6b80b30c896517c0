"""The pictures in a comparison's report: a plan of the changes, and the largest then and now."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.change.highlights import ranked_changes
from geocrack.change.output import Changes
from geocrack.change.stored_results import ComparedResults
from geocrack.core.dates import format_date
from geocrack.geo.polylines import Geometries, as_points, as_xy
from geocrack.results.document.blocks import Block, Figure, Heading, Keyed
from geocrack.results.document.drawing import PAGE_PX, Drawing, View
from geocrack.results.document.places import coordinates
from geocrack.results.legend import CHANGE_SYMBOLS

_MOST_PICTURED_AREAS, _MOST_PICTURED = 4, 10
_MOST_PLAN_LINES = 3000
_PICTURE_PX = (356, 230)
_MARGIN_PX = 40
"""Of the imagery, round a change."""
_LARGEST_PLAN_PX = 20_000
"""A longer site is drawn without its imagery, in which nothing could be made out."""


class ChangeFigures:
    """The figures of one comparison, which number its changes as the map does."""

    def __init__(self, changes: Changes, compared: ComparedResults) -> None:
        """Rank the changes, and choose those to picture."""
        self.changes = changes
        self.compared = compared
        self.ranked = ranked = ranked_changes(changes)
        ranked["shape"] = compared.new.plane.to_metres(ranked.geometry.to_numpy())
        areas = ranked[ranked["is_area"]][:_MOST_PICTURED_AREAS]
        self.pictured = pd.concat([areas, ranked[~ranked["is_area"]]])[:_MOST_PICTURED]
        self.pixel_m = compared.new.summary["pixel_mm"] / 1000
        self.coverage = compared.new.coverage.geometry.to_numpy()
        self.site = _view_of_site(self.coverage)

    def plan(self) -> Figure:
        """Return the plan of the whole site."""
        view = self.site
        drawing = Drawing(view.size_px, "Plan of the changes", "#f4f5f7")
        if view.pixel_m * PAGE_PX < _LARGEST_PLAN_PX * self.pixel_m:
            drawing.photo(self.compared.imagery[1], view.corners)
        if not drawing.has_photo:
            drawing.line(view.path(self.coverage), "#8a8f98", fill="#fff")
        for (kind, is_area), rows in self.ranked[:_MOST_PLAN_LINES].groupby(["change", "is_area"]):
            symbol = CHANGE_SYMBOLS[kind]
            path = view.path(rows["shape"].to_numpy())
            drawing.line(path, symbol.casing, 3.5)
            fill = symbol.colour if is_area else "none"
            drawing.line(path, symbol.colour, 2, fill=fill, fill_opacity=0.3)
        drawing.scale_bar(view.pixel_m)
        spots = shapely.get_coordinates(shapely.point_on_surface(self.pictured["shape"].to_numpy()))
        for number, (x, y) in zip(self.pictured["number"], view.place(spots), strict=True):
            drawing.text(x, max(y - 10, 8), str(number), is_bold=True)
        symbols = (CHANGE_SYMBOLS[kind] for kind in ("new", "extended", "widened", "gone"))
        legend = [Keyed(symbol.label, symbol.colour) for symbol in symbols]
        caption = "The numbered changes are pictured below." if len(self.pictured) else ""
        return Figure([drawing], legend=legend, caption=caption)

    def largest(self) -> Iterator[Block]:
        """Yield the largest changes, each with its pictures before and after."""
        if count := len(self.ranked):
            is_all = count == len(self.pictured)
            yield Heading("The changes" if is_all else f"The largest of {count:,} changes")
            yield from map(self._before_and_after, self.pictured.to_dict("records"))

    def _before_and_after(self, change: dict[str, Any]) -> Figure:
        """The outline leaves the crack in plain sight."""
        summary = self.changes.summary
        view = View.around(change["shape"], self.site.right, _PICTURE_PX, _MARGIN_PX * self.pixel_m)
        alignment = self.compared.comparison.alignment
        centre = as_points(view.centre[None])
        shift = alignment.frame.apply(alignment.to_old(centre)) - centre
        old_corners = as_xy(alignment.frame.undo(as_points(view.corners) + shift))
        outline = change["shape"].buffer((2 if change["is_area"] else 14) * view.pixel_m)
        epochs = {"old": ("Earlier survey", old_corners), "new": ("Later survey", view.corners)}
        drawings = []
        for imagery, (epoch, (name, corners)) in zip(
            self.compared.imagery, epochs.items(), strict=True
        ):
            label = format_date(summary[epoch]["date"]) if summary[epoch]["date"] else name
            drawing = Drawing(view.size_px, label, "#e4e4e4")
            drawing.photo(imagery, corners)
            colour = CHANGE_SYMBOLS[change["change"]].colour
            drawing.line(view.path([outline]), colour, 1.5, stroke_dasharray="5 4")
            note = "" if drawing.has_photo else ": no imagery"
            drawing.text(6, 11, label + note, "start", is_bold=True)
            drawing.scale_bar(view.pixel_m)
            drawings.append(drawing)
        title = f"{change['number']}. {_described(change, summary['years'])}"
        has_photo = any(drawing.has_photo for drawing in drawings)
        return Figure(drawings if has_photo else [], title, caption=self._place(change))

    def _place(self, change: dict[str, Any]) -> str:
        new = self.compared.new
        text = f"At {coordinates(change['shape'], new.plane, new.is_unplaced)}"
        text += " of the later photo" if new.is_unplaced else ""
        if (units := self.changes.units) is not None:
            around = units["unit_id"][units.intersects(change["geometry"].point_on_surface())]
            text += f", in unit {around.iloc[0]}" if len(around) else ""
        for epoch, name in (("new", "later"), ("old", "earlier")):
            if pd.notna(number := change.get(f"{epoch}_crack_id")):
                return f"{text}. Crack {number:.0f} of the {name} survey."
        return f"{text}."


def _view_of_site(coverage: Geometries) -> View:
    """A long site is turned to run across the page."""
    hull = shapely.convex_hull(shapely.geometrycollections(coverage))
    sides = np.diff(as_points(shapely.get_coordinates(shapely.oriented_envelope(hull))))[:2]
    short, long = sorted(sides, key=abs)
    right = np.sign(long) * (1 if long.real >= 0 else -1) if abs(long) > 2 * abs(short) else 1 + 0j
    width_m, height_m = np.ptp(as_xy(as_points(shapely.get_coordinates(hull)) / right), axis=0)
    height_px = round(PAGE_PX * np.clip(height_m / width_m + 0.06, 0.15, 0.5))
    return View.around(hull, np.array([right.real, right.imag]), (PAGE_PX, height_px))


def _described(change: dict[str, Any], years: float | None) -> str:
    kind = change["change"]
    if change["is_area"]:
        name = change["type"].replace("_", " ").capitalize()
        return f"{name}: {change['area_m2']:,.2f} m² {'more' if kind == 'extended' else kind}"
    length_m, wider_mm = change["length_m"], change["width_change_mm"]
    if kind == "widened":
        rate = f", or {wider_mm / years:.1f} mm a year" if years else ""
        return f"Crack widened by {wider_mm:.1f} mm over {length_m:,.2f} m{rate}"
    if kind == "extended":
        rate = f", or {length_m / years:,.2f} m a year" if years else ""
        return f"Crack extended by {length_m:,.2f} m{rate}"
    return f"{'New crack' if kind == 'new' else 'Crack gone'}, {length_m:,.2f} m long"
