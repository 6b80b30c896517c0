"""A road: chainage and offset along its centre line, its lanes, and its units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy.spatial import KDTree

from geocrack.condition.axes import APART_M, Place
from geocrack.condition.chains import JOIN_M, chained
from geocrack.condition.lines import Lines, cross, divided
from geocrack.condition.standard import Geometry
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import dot, turned, unit
from geocrack.geo.polygons import disjoint, dissolved

_SAMPLE_M = 1.0
_JUMP_M = 1.0
"""Chainage begins again at a line whose own start is further than this from the count."""
_SHORTEST_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Section:
    """An unbroken stretch of a route, of one width, drawn in the direction of its chainage."""

    route: str
    line: shapely.LineString
    start_m: float
    width_m: float
    lanes: int


def sections_of(route: str, parts: GeoDataFrame, start_m: float, reverse: bool) -> list[Section]:
    """Chain a route's lines, which have `width_m`, `lanes` and a `start_m` that may be null.

    The one with the lowest start, or else the first, sets the direction.
    """
    parts = parts.sort_values("start_m", kind="stable")
    lines, has_own_starts = np.asarray(parts.geometry.array), parts["start_m"].nunique() > 1
    if len(lines) > 1:
        lines, order = chained(lines)
        parts = parts.iloc[order]
    rows = list(zip(lines, parts["start_m"], parts["width_m"], parts["lanes"], strict=True))
    if reverse:
        rows = [(line.reverse(), *rest) for line, *rest in rows[::-1]]
    groups: list[tuple[list[Floats], float, float, int]] = []
    given_m = np.nan
    for line, own_m, width_m, lanes in rows:
        xy = shapely.get_coordinates(line)
        jumps = has_own_starts and own_m != given_m and abs(own_m - start_m) > _JUMP_M
        start_m, given_m = own_m if jumps else start_m, own_m
        goes_on = groups and not jumps and np.hypot(*(groups[-1][0][-1][-1] - xy[0])) <= JOIN_M
        if goes_on and groups[-1][2:] == (width_m, lanes):
            groups[-1][0].append(xy[1:])
        else:
            groups.append(([xy], start_m, width_m, lanes))
        start_m += line.length
    return [
        Section(
            route=route,
            line=shapely.LineString(np.concatenate(points)),
            start_m=first_m,
            width_m=width_m,
            lanes=int(lanes),
        )
        for points, first_m, width_m, lanes in groups
    ]


def breaks(length_m: float, interval_m: float) -> Floats:
    """The borders of units from 0 to the end. A short last piece joins the one before."""
    count = max(int(length_m / interval_m + 1 - _SHORTEST_SHARE + 1e-9), 1)
    return np.append(np.arange(count) * interval_m, length_m)


class Road:
    """All routes. Offsets are to the right, and lanes count from the left, looking up-chainage."""

    def __init__(self, sections: Sequence[Section], geometry: Geometry) -> None:
        self.sections, self._geometry = sections, geometry
        self.width_m = np.array([section.width_m for section in sections])
        self.lanes = np.array([section.lanes for section in sections])
        self._lines = lines = Lines(np.array([section.line for section in sections]))
        self._zero = lines.start - [section.start_m for section in sections]

        vertex = np.delete(np.arange(len(lines.xy)), lines.runs.last)
        vertex = vertex[np.diff(lines.positions)[vertex] > 1e-6]
        _, start, end = divided(lines.positions[vertex], lines.positions[vertex + 1], _SAMPLE_M)
        self._middle, self._half = (start + end) / 2, (end - start) / 2
        self._forward = unit(lines.points_at(end) - lines.points_at(start))
        section = lines.line_at(self._middle)
        self._direction = self._course(self._middle, section, _SAMPLE_M)
        samples = np.column_stack([lines.points_at(self._middle), section * APART_M])
        self._tree = KDTree(samples, balanced_tree=False)

    def locate(self, xy: Floats, section: Ints) -> Place:
        sample = self._tree.query(np.column_stack([xy, section * APART_M]))[1]
        away, forward = xy - self._tree.data[sample, :2], self._forward[sample]
        reach = self._half[sample] + _SAMPLE_M
        position = self._middle[sample] + np.clip(dot(away, forward), -reach, reach)
        return Place(position - self._zero[section], cross(away, forward), self._direction[sample])

    def nearest_section(self, xy: Floats) -> Ints:
        return shapely.STRtree(self._lines.geometries).nearest(shapely.points(xy))

    def points_at(self, along_m: Floats, across_m: Floats, section: Ints) -> Floats:
        position = self._on_section(along_m + self._zero[section], section)
        course = self._course(position, section, _SAMPLE_M)
        return self._lines.points_at(position) - turned(course) * across_m[:, None]

    def lane_at(self, across_m: Floats, section: Ints) -> tuple[Ints, Ints]:
        """The lane from 1, and the wheel path: -1 for a lane's left one, 1 for its right, or 0."""
        lanes, width_m = self.lanes[section], self.width_m[section]
        in_lanes = (across_m / width_m + 0.5) * lanes
        lane = np.clip(np.floor(in_lanes), 0, lanes - 1)
        off_centre_m = (in_lanes - lane - 0.5) * width_m / lanes
        off_path_m = abs(abs(off_centre_m) - self._geometry.wheel_path_offset_m)
        is_on_path = off_path_m <= self._geometry.wheel_path_width_m / 2
        is_on_path &= abs(across_m) <= width_m / 2
        return (lane + 1).astype(np.int8), (np.sign(off_centre_m) * is_on_path).astype(np.int8)

    def wheel_path_share(self, across_m: Floats, reach_m: Floats, section: Ints) -> Floats:
        """Of the offsets within `reach_m` of each, the share that are in a wheel path."""
        width_m, lane_m = self.width_m[section], (self.width_m / self.lanes)[section]
        half_m, offset_m = self._geometry.wheel_path_width_m / 2, self._geometry.wheel_path_offset_m
        inner_m, outer_m = (np.clip(offset_m + m, 0, lane_m / 2) for m in (-half_m, half_m))

        def path_up_to(offset_m: Floats) -> Floats:
            lanes, rest_m = np.divmod(np.clip(offset_m + width_m / 2, 0, width_m), lane_m)
            off_centre_m = rest_m - lane_m / 2
            beyond_m = np.clip(abs(off_centre_m), inner_m, outer_m) - inner_m
            return 2 * lanes * (outer_m - inner_m) + np.sign(off_centre_m) * beyond_m

        reach_m = np.maximum(reach_m, 1e-4)
        return np.round(
            (path_up_to(across_m + reach_m) - path_up_to(across_m - reach_m)) / (2 * reach_m), 6
        )

    def units(self, intervals_m: Sequence[float], by_lane: bool) -> GeoDataFrame:
        """They tile the carriageway. Where routes cross, the ground is the first one's."""
        tables = [self._units(*pair, by_lane) for pair in enumerate(intervals_m)]
        table = pd.concat(tables, ignore_index=True)
        polygons = table.pop("geometry").to_numpy()
        if len(self.sections) > 1:
            polygons = disjoint(polygons, table["section"].to_numpy())
        return GeoDataFrame(table, geometry=polygons)[~shapely.is_empty(polygons)]

    def _units(self, index: int, interval_m: float, by_lane: bool) -> pd.DataFrame:
        """One carriageway is split by cuts, since buffers of stretches would gape at bends."""
        section = self.sections[index]
        width_m, lanes = section.width_m, section.lanes if by_lane else 1
        along_m = breaks(section.line.length, interval_m)
        position = self._lines.start[index] + along_m
        here = np.full(len(along_m), index)
        across = turned(self._course(position, here, _SAMPLE_M)) * width_m
        centre = self._lines.points_at(position)
        cuts = shapely.linestrings(np.stack([centre - across, centre + across], axis=1))
        borders = list(cuts[0 if section.line.is_closed else 1 : -1])
        if lanes > 1:
            xy, run_on = shapely.get_coordinates(section.line), turned(across)
            longer = shapely.LineString(np.vstack([xy[0] + run_on[0], xy, xy[-1] - run_on[-1]]))
            longer = section.line if section.line.is_closed else longer
            borders += list(
                shapely.offset_curve(longer, width_m * (np.arange(1, lanes) / lanes - 0.5))
            )

        carriageway = section.line.buffer(width_m / 2, cap_style="flat")
        noded = shapely.union_all([carriageway.boundary, *borders])
        faces = shapely.get_parts(shapely.polygonize([noded]))
        xy = shapely.get_coordinates(shapely.point_on_surface(faces))
        shapely.prepare(carriageway)
        is_road = shapely.contains_xy(carriageway, *xy.T)
        here = np.full(is_road.sum(), index)
        place = self.locate(xy[is_road], here)
        along_m += section.start_m
        stretch = np.searchsorted(along_m[1:-1], place.along_m)
        lane = self.lane_at(place.across_m, here)[0] - 1 if by_lane else 0
        count = len(along_m) - 1
        return pd.DataFrame(
            {
                "route": section.route,
                "section": index,
                "lane": np.tile(np.arange(lanes) + 1.0, count) if by_lane else np.nan,
                "start_m": np.repeat(along_m[:-1], lanes),
                "end_m": np.repeat(along_m[1:], lanes),
                "geometry": dissolved(faces[is_road], stretch * lanes + lane, count * lanes),
            }
        )

    def _on_section(self, position: Floats, section: Ints) -> Floats:
        return np.clip(position, self._lines.start[section], self._lines.end[section])

    def _course(self, position: Floats, section: Ints, reach_m: float) -> Floats:
        """The direction of a short chord, which a wobble in the digitised line does not turn."""
        before, after = (
            self._lines.points_at(self._on_section(position + step, section))
            for step in (-reach_m, reach_m)
        )
        return unit(after - before)
