"""What the sections of a report draw on: the survey's tables, and the site that they describe."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.condition.layout import Layout, course_at
from geocrack.condition.report.tables import Tables
from geocrack.condition.report.wording import Wording, span
from geocrack.geo.plane import GroundPlane
from geocrack.results.document.drawing import Drawing, View
from geocrack.results.document.places import coordinates
from geocrack.results.document.project import Project
from geocrack.results.imagery.sampling import ResultImagery
from geocrack.results.read import StoredResult


@dataclass(frozen=True, kw_only=True)
class Site:
    """The ground that was surveyed: where things lie on it, and what they look like."""

    layout: Layout
    plane: GroundPlane
    imagery: ResultImagery
    pixel_m: float
    is_unplaced: bool
    """Whether it is a photo, with no coordinates but its pixels."""

    @classmethod
    def of(cls, stored: StoredResult, layout: Layout) -> "Site":
        """Return the site of a result. It does not keep the result's cracks in memory."""
        return cls(
            layout=layout,
            plane=stored.plane,
            imagery=ResultImagery(stored.folder, stored.summary, stored.plane, stored.crs),
            pixel_m=stored.summary["pixel_mm"] / 1000,
            is_unplaced=stored.is_unplaced,
        )

    def coordinates(self, shape: shapely.Geometry, with_pixels: bool = False) -> str:
        """Return where a shape is. A photo's pixels are given only if asked, or if all there is."""
        if self.is_unplaced and not with_pixels and self.layout.kind != "area":
            return ""
        return coordinates(shape, self.plane, self.is_unplaced)

    def view_of(self, shape: shapely.Geometry, size_px: tuple[int, int], margin_px: int) -> View:
        """Return the view of a shape, with a margin in the imagery's pixels. Roads run across."""
        right = course_at(self.layout.axis, shapely.get_coordinates(shape.centroid)[0])
        return View.around(shape, right, size_px, margin_px * self.pixel_m)

    def photo(self, view: View, label: str) -> Drawing:
        """Return a drawing of a view, with the imagery in it if the result holds any there."""
        drawing = Drawing(view.size_px, label, "#f4f5f7")
        drawing.photo(self.imagery, view.corners)
        return drawing

    def across(self, unit: Mapping[str, Any], say: Wording) -> str:
        """Return the elevations or the clock positions that a unit spans, unless it is a ring."""
        if self.layout.kind == "wall":
            return f"{say.measure(unit['bottom_m']).split()[0]} to {say.measure(unit['top_m'])}"
        if self.layout.kind != "tunnel":
            return ""
        hours = self.layout.clock(np.array([unit["bottom_m"], unit["top_m"]]))
        is_ring = say.unit_name == "ring"
        return "" if is_ring else span(*map(clock_time, hours))


def clock_time(hours: float) -> str:
    """Return a clock position to the nearest quarter of an hour, such as 10:30."""
    whole, quarters = divmod(round(4 * hours), 4)
    return f"{whole % 12 or 12}:{15 * quarters:02}"


@dataclass(frozen=True, kw_only=True)
class Report:
    """All that a survey's report is written from. Geometry is in the site's ground plane."""

    tables: Tables
    site: Site
    project: Project
    say: Wording
    pictured: pd.DataFrame
    """The entries of the register that the report shows, from `entries.pictured_entries`."""

    @cached_property
    def worst_first(self) -> pd.DataFrame:
        """The units with any distress, by rank. One that is not rated goes by its best case."""
        units = self.tables.units
        has_any = units["crack_length_m"] > units["unseen_m"]
        units = units[has_any | units["unit_id"].isin(self.tables.distresses["unit_id"])]
        ratings = list(self.say.summary["ratings"])
        band = units["rating"].fillna(units["rating_best"]).map(ratings.index, na_action="ignore")
        keys = {"band": False, "rank": True, "crack_length_m": False}
        ranked = units.assign(band=band.astype(float))
        return ranked.sort_values(list(keys), ascending=list(keys.values()))

    def place_of(self, unit: Mapping[str, Any]) -> str:
        """Return where a unit lies, such as "chainage 1+200 to 1+230, at 48.1, 9.2"."""
        say = self.say
        along = say.stretch(unit["start_m"], unit["end_m"])
        across = self.site.across(unit, say)
        coordinates = self.site.coordinates(unit["geometry"])
        across_name = "elevation" if self.site.layout.kind == "wall" else "clock position"
        parts = {say.along_name.lower(): along, across_name: across, "around": coordinates}
        return ", ".join(f"{name} {text}" for name, text in parts.items() if text)
