"""report.html: what changed, written for the owner of the surface. It prints on A4 or Letter."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.change.highlights import ranked_changes
from geocrack.change.output import Changes
from geocrack.change.stored_results import ComparedResults
from geocrack.geo.frame import transformer
from geocrack.geo.plane import is_on_earth
from geocrack.geo.polylines import Geometries, Points, as_points, as_xy
from geocrack.results.files import template, write_text
from geocrack.results.legend import CHANGE_SYMBOLS
from geocrack.results.webmap.plane import WGS84

_MOST_PICTURED_AREAS, _MOST_PICTURED = 4, 10
_MOST_UNITS = 60
"""With more units, only those that changed most are listed. units.csv has them all."""
_MOST_PLAN_LINES = 3000
_PICTURE_PX = (600, 400)
_PICTURE_MARGIN_PX = 80
_PLAN_WIDTH_PX = 1200
_LARGEST_PLAN_PX = 20_000
"""A longer site is drawn without its imagery, in which nothing could be made out."""


@dataclass(frozen=True)
class _View:
    """A rectangle of the ground, as a picture."""

    centre: complex
    across: complex
    """The direction on the ground that runs to the right."""
    pixel_m: float
    width_px: int
    height_px: int

    @classmethod
    def around(
        cls, shape: shapely.Geometry, across: complex, size_px: tuple[int, int], least_m: float = 0
    ) -> "_View":
        """Return the view that holds a shape, with a margin of `least_m` in all."""
        local = as_xy(as_points(shapely.get_coordinates(shape)) / across)
        pixel_m = ((1.06 * np.ptp(local, axis=0) + least_m) / size_px).max()
        centre = complex(*(local.min(axis=0) + local.max(axis=0)) / 2) * across
        return cls(centre, across, pixel_m, *size_px)

    @classmethod
    def of_site(cls, coverage: Geometries) -> "_View":
        """Return the view of all the ground. A long site is turned to run across the page."""
        hull = shapely.convex_hull(shapely.geometrycollections(coverage))
        sides = np.diff(as_points(shapely.get_coordinates(shapely.oriented_envelope(hull))))[:2]
        short, long = sorted(sides, key=abs)
        across = np.sign(long) * (1 if long.real >= 0 else -1) if abs(long) > 2 * abs(short) else 1
        width_m, height_m = np.ptp(as_xy(as_points(shapely.get_coordinates(hull)) / across), axis=0)
        height_px = round(_PLAN_WIDTH_PX * np.clip(height_m / width_m + 0.06, 0.15, 0.55))
        return cls.around(hull, across, (_PLAN_WIDTH_PX, height_px))

    @property
    def corners(self) -> Points:
        """Its top left, top right and bottom left, on the ground."""
        halves = np.array([(-1, 1), (1, 1), (-1, -1)]) * (self.width_px, self.height_px) / 2
        return self.centre + as_points(halves) * self.pixel_m * self.across

    def pixels(self, shape: shapely.Geometry) -> np.ndarray:
        """Return the places in the picture of a shape's vertices."""
        points = as_points(shapely.get_coordinates(shape))
        return as_xy(((points - self.corners[0]) / self.across / self.pixel_m).conj()).round(1)

    def path(self, shapes: Geometries) -> str:
        """Return lines, or the outlines of polygons, as an SVG path."""
        parts = shapely.get_parts(shapely.simplify(shapes, self.pixel_m / 2))
        is_polygon = shapely.get_dimensions(parts) == 2
        lines = [*parts[~is_polygon], *shapely.get_rings(parts[is_polygon])]
        return "".join("M" + " ".join(f"{x},{y}" for x, y in self.pixels(line)) for line in lines)

    def scale_bar(self) -> tuple[float, float]:
        """Return a round length in metres, and in pixels."""
        longest_m = self.pixel_m * self.width_px / 4
        power = 10.0 ** np.floor(np.log10(longest_m))
        length_m = max(step * power for step in (1, 2, 5) if step * power <= longest_m)
        return length_m, length_m / self.pixel_m


def write_report(path: Path, changes: Changes, compared: ComparedResults) -> None:
    """Write the report, as one page that holds its own pictures."""
    ranked = ranked_changes(changes)
    ranked["shape"] = compared.new.plane.to_metres(ranked.geometry.to_numpy())
    areas = ranked[ranked["is_area"]][:_MOST_PICTURED_AREAS]
    pictured = pd.concat([areas, ranked[~ranked["is_area"]]])[:_MOST_PICTURED]
    plan = _plan(compared, ranked, pictured)
    page = template("report.html", "geocrack.change").render(
        summary=changes.summary,
        symbols=CHANGE_SYMBOLS,
        cautions=[caution.finding for caution in compared.cautions],
        plan=plan,
        largest=[
            _before_and_after(row, plan["view"].across, changes, compared)
            for row in _records(pictured)
        ],
        change_count=len(ranked),
        units=None if changes.units is None else _records(_listed(changes.units)),
        unit_count=0 if changes.units is None else len(changes.units),
        day=lambda text: "{0.day} {0:%B %Y}".format(date.fromisoformat(text[:10])),
    )
    write_text(path, page)


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    table = pd.DataFrame(table).astype(object)
    return table.where(table.notna(), None).to_dict("records")


def _listed(units: pd.DataFrame) -> pd.DataFrame:
    """Return the units that the report lists, in their own order."""
    growth = units[["new_m", "extended_m", "widened_m", "new_area_m2"]].sum(axis=1)
    is_worse = units.get("trend", pd.Series("", units.index)) == "worse"
    return units.iloc[np.sort(np.lexsort([-growth, ~is_worse])[:_MOST_UNITS])]


def _plan(
    compared: ComparedResults, ranked: pd.DataFrame, pictured: pd.DataFrame
) -> dict[str, Any]:
    coverage = compared.new.coverage.geometry.to_numpy()
    view = _View.of_site(coverage)
    is_small = (
        view.pixel_m * view.width_px < _LARGEST_PLAN_PX * compared.new.summary["pixel_mm"] / 1000
    )
    size_px = view.width_px, view.height_px
    drawn = ranked[:_MOST_PLAN_LINES].groupby(["change", "is_area"])["shape"]
    return {
        "view": view,
        "picture": compared.imagery[1].crop(as_xy(view.corners), size_px) if is_small else None,
        "outline": view.path(coverage),
        "paths": [(*key, view.path(shapes.to_numpy())) for key, shapes in drawn],
        "labels": [
            (number, *view.pixels(shape.point_on_surface())[0])
            for number, shape in zip(pictured["number"], pictured["shape"], strict=True)
        ],
    }


def _before_and_after(
    row: dict[str, Any], across: complex, changes: Changes, compared: ComparedResults
) -> dict[str, Any]:
    """Return one change with its pictures, and an outline that leaves the crack in plain sight."""
    pixel_m = compared.new.summary["pixel_mm"] / 1000
    view = _View.around(row["shape"], across, _PICTURE_PX, _PICTURE_MARGIN_PX * pixel_m)
    alignment = compared.comparison.alignment
    shift = alignment.frame.apply(alignment.to_old(np.array([view.centre]))) - view.centre
    corners = alignment.frame.undo(view.corners + shift), view.corners
    middle = row["geometry"].point_on_surface()
    unit = None
    if changes.units is not None:
        unit = next(iter(changes.units["unit_id"][changes.units.intersects(middle)]), None)
    return row | {
        "view": view,
        "pictures": [
            imagery.crop(as_xy(places), _PICTURE_PX)
            for imagery, places in zip(compared.imagery, corners, strict=True)
        ],
        "outline": view.path(
            shapely.buffer([row["shape"]], (4 if row["is_area"] else 24) * view.pixel_m)
        ),
        "unit": unit,
        "position": _position(middle, compared),
    }


def _position(point: shapely.Point, compared: ComparedResults) -> str:
    crs = compared.new.plane.crs
    if is_on_earth(crs):
        longitude, latitude = transformer(crs, WGS84).transform(point.x, point.y)
        north, east = "NS"[latitude < 0], "EW"[longitude < 0]
        return f"{abs(latitude):.6f}° {north}, {abs(longitude):.6f}° {east}"
    if compared.new.is_unplaced:
        return f"column {point.x:.0f}, row {-point.y:.0f} of the later photo"
    return f"x {point.x:.2f}, y {point.y:.2f}"
