"""Patches as a crew cuts them: rectangles along the road, with a margin of sound pavement.

The damaged ground is cut into short slices of chainage, and each slice is boxed. Boxes that follow
one another become one rectangle while that wastes little. The limits were chosen by judgement.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.layout import Layout
from geocrack.condition.lines import cross
from geocrack.condition.roads import Road
from geocrack.core.groups import connected_groups
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import dot, turned
from geocrack.geo.polygons import SLIVER_M2, disjoint, halved, polygonal, span

_STEP_M = 0.25
"""The spacing of the points by which an outline is placed on the road."""
_SLICE_M = 2.0
_LEAST_GAP_M = 0.3
"""Less sound pavement than this is not left standing between two patches."""
_WASTE = 0.25
_WASTE_M2 = 1.0
"""One rectangle may be larger than the boxes that it replaces by this share, and this area."""
_EXTENT = {"start_m": "min", "end_m": "max", "left_m": "min", "right_m": "max"}


@dataclass(frozen=True)
class _StraightRoads:
    """Stands in for a `Road` where there is no centre line. Each section is a straight line."""

    direction: Floats

    def locate(self, xy: Floats, section: Ints) -> tuple[Floats, Floats]:
        return dot(xy, self.direction[section]), cross(xy, self.direction[section])

    def points_at(self, along_m: Floats, across_m: Floats, section: Ints) -> Floats:
        forward = self.direction[section]
        return along_m[:, None] * forward - across_m[:, None] * turned(forward)


def patch_rectangles(outlines: NDArray, layout: Layout, margin_m: float = 0.3) -> pd.DataFrame:
    """Return rectangles that cover polygons with a margin, keep to the units and do not overlap.

    There is a row for each `patch` (numbered from 1) in each `unit`, with its `geometry`,
    `area_m2`, `length_m` and `width_m`. With a centre line it follows the bends, and has a chainage
    (`start_m`, `end_m`) and offsets (`left_m`, `right_m`). Otherwise those are NaN.
    """
    grown = shapely.buffer(outlines, margin_m, quad_segs=4)
    _, unit, parts = _by_unit(grown, layout)
    parts, part = halved(parts, 2 * _SLICE_M)
    road: Road | _StraightRoads
    if layout.road:
        road = layout.road
        section = layout.units["section"].to_numpy()[unit[part]]
    else:
        road, section = _straight_roads(parts, layout)
    rectangles = _joined(_boxes(parts, section, road))

    patch, unit, geometry = _by_unit(_on_the_ground(rectangles, road), layout)
    table = rectangles.iloc[patch].drop(columns="section").reset_index(drop=True)
    width_m = table["right_m"] - table["left_m"]
    if layout.road:
        table["start_m"] = np.fmax(table["start_m"], layout.units["start_m"].to_numpy(float)[unit])
        table["end_m"] = np.fmin(table["end_m"], layout.units["end_m"].to_numpy(float)[unit])
    else:
        table[list(_EXTENT)] = np.nan
    area_m2 = shapely.area(geometry)
    return table.assign(
        patch=patch + 1,
        unit=unit,
        geometry=geometry,
        area_m2=area_m2,
        width_m=width_m,
        length_m=area_m2 / width_m,
    )


def _by_unit(polygons: NDArray, layout: Layout) -> tuple[Ints, Ints, NDArray]:
    """The polygon, the unit and the geometry of each part of a polygon that lies in a unit."""
    row, unit = layout.areas.tree.query(polygons, predicate="intersects")
    parts = polygonal(shapely.intersection(polygons[row], layout.areas.polygons[unit]))
    has_area = shapely.area(parts) > SLIVER_M2
    return row[has_area], unit[has_area], parts[has_area]


def _straight_roads(parts: NDArray, layout: Layout) -> tuple[_StraightRoads, Ints]:
    """A section for each group of parts that lie together, along the survey's axis there."""
    one, other = shapely.STRtree(parts).query(parts, "dwithin", _SLICE_M)
    section = connected_groups(one, other, len(parts))
    middles = pd.DataFrame(shapely.get_coordinates(shapely.centroid(parts))).groupby(section).mean()
    place = layout.axis.locate(middles.to_numpy(), np.zeros(len(middles), int))
    return _StraightRoads(place.direction), section


def _boxes(parts: NDArray, section: Ints, road: Road | _StraightRoads) -> pd.DataFrame:
    """The extent of each stretch of damage across each slice, in order along each section."""
    xy, part = shapely.get_coordinates(shapely.segmentize(parts, _STEP_M), return_index=True)
    along_m, across_m = road.locate(xy, section[part])[:2]
    # On a ring road, a point at the start may be given the chainage of the end.
    middle_m = pd.Series(along_m).groupby(part).transform("quantile", interpolation="lower")
    points = pd.DataFrame({"part": part, "along_m": along_m, "across_m": across_m})
    points = points[abs(along_m - middle_m) <= 2 * span(parts)[part]]
    by_part = points.groupby("part")["along_m"]
    index = np.floor(points["along_m"] / _SLICE_M)
    boxes = points[["part"]].assign(
        section=section[points["part"]],
        slice=index,
        start_m=np.maximum(by_part.transform("min"), index * _SLICE_M),
        end_m=np.minimum(by_part.transform("max"), (index + 1) * _SLICE_M),
        left_m=points["across_m"],
        right_m=points["across_m"],
    )
    boxes = boxes.groupby(["section", "slice", "part"], as_index=False).agg(_EXTENT)
    boxes = boxes.sort_values(["section", "slice", "left_m"])
    keys = [boxes["section"], boxes["slice"]]
    reached_m = boxes["right_m"].groupby(keys).cummax().groupby(keys).shift()
    stretch = (~(boxes["left_m"] - reached_m < _LEAST_GAP_M)).cumsum()
    return boxes.groupby(stretch).agg({"section": "first", **_EXTENT})


def _joined(boxes: pd.DataFrame) -> pd.DataFrame:
    """Add each box to a rectangle that it follows on from, or else start one with it."""
    rectangles: list[_Rectangle] = []
    recent: list[_Rectangle] = []
    for section, start_m, end_m, left_m, right_m in boxes.itertuples(index=False):
        box = _Rectangle(section, start_m, end_m, left_m, right_m)
        box.needed_m2 = box.area_m2
        recent = [r for r in recent if r.section == section and r.end_m > start_m - 2 * _SLICE_M]
        if not any(rectangle.take_in(box) for rectangle in recent):
            rectangles.append(box)
            recent.append(box)
    table = pd.DataFrame(map(vars, rectangles), columns=boxes.columns).astype(boxes.dtypes)
    return table.sort_values(["section", "start_m"], ignore_index=True)


@dataclass
class _Rectangle:
    section: int
    start_m: float
    end_m: float
    left_m: float
    right_m: float
    needed_m2: float = 0
    """The area of the boxes that it was made from."""

    @property
    def area_m2(self) -> float:
        return (self.end_m - self.start_m) * (self.right_m - self.left_m)

    def take_in(self, box: "_Rectangle") -> bool:
        """Grow to cover a box if it adjoins and little is wasted, and say whether it did."""
        gap_m = max(box.start_m - self.end_m, box.left_m - self.right_m, self.left_m - box.right_m)
        end_m = max(self.end_m, box.end_m)
        left_m = min(self.left_m, box.left_m)
        right_m = max(self.right_m, box.right_m)
        needed_m2 = self.needed_m2 + box.needed_m2
        grown_m2 = (end_m - self.start_m) * (right_m - left_m)
        if gap_m >= _LEAST_GAP_M or grown_m2 > (1 + _WASTE) * needed_m2 + _WASTE_M2:
            return False
        self.end_m, self.left_m, self.right_m, self.needed_m2 = end_m, left_m, right_m, needed_m2
        return True


def _on_the_ground(rectangles: pd.DataFrame, road: Road | _StraightRoads) -> NDArray:
    corners = rectangles[["start_m", "left_m", "end_m", "right_m"]].to_numpy().T
    flat = shapely.segmentize(shapely.box(*corners), 4 * _STEP_M)
    places, row = shapely.get_coordinates(flat, return_index=True)
    xy = road.points_at(places[:, 0], places[:, 1], rectangles["section"].to_numpy()[row])
    polygons = shapely.make_valid(shapely.set_coordinates(flat, xy), method="structure")
    return disjoint(polygons, -shapely.area(polygons))
