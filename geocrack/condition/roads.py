"""A road: chainage and offset along its centre line, its lanes, and its survey units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geocrack.condition.axes import APART_M, Place
from geocrack.condition.chainage import Section
from geocrack.condition.lines import cross, divided
from geocrack.condition.standard import Geometry
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import dot, turned, unit
from geocrack.geo.polygons import disjoint, dissolved
from geocrack.geo.polylines import Polylines

_SAMPLE_M = 1.0
"""The spacing of the points by which a centre line is searched and its direction is taken."""
_SHORTEST_UNIT = 0.2
"""A last unit that is shorter than this share of the interval joins the one before."""


def breaks(length_m: float, interval_m: float) -> Floats:
    """Return the borders of units from 0 to `length_m`. A short last unit joins the one before."""
    count = max(int(length_m / interval_m + 1 - _SHORTEST_UNIT + 1e-9), 1)
    return np.append(np.arange(count) * interval_m, length_m)


class Road:
    """The axis of a road survey: the sections of all its routes.

    Looking up-chainage, offsets are positive to the right, and lanes count from the left. Methods
    take arrays, in which `section` is the index of the section that each point belongs to. A
    position is one of `Polylines`, on which the sections lie end to end.
    """

    def __init__(self, sections: Sequence[Section], geometry: Geometry) -> None:
        self.sections = sections
        self.width_m = np.array([section.width_m for section in sections])
        self.lanes = np.array([section.lanes for section in sections])
        self._geometry = geometry
        self._lines = lines = Polylines(np.array([section.line for section in sections]))
        self._chainage_m = np.concatenate([section.chainage_m for section in sections])

        vertex = np.delete(np.arange(len(lines.xy)), lines.runs.last)
        vertex = vertex[np.diff(lines.positions)[vertex] > 1e-6]
        _, start, end = divided(lines.positions[vertex], lines.positions[vertex + 1], _SAMPLE_M)
        self._sample_position = (start + end) / 2
        self._sample_reach_m = (end - start) / 2 + _SAMPLE_M
        self._sample_forward = unit(lines.points_at(end) - lines.points_at(start))
        section = lines.line_at(self._sample_position)
        self._sample_direction = self._direction(self._sample_position, section)
        samples = np.column_stack([lines.points_at(self._sample_position), section * APART_M])
        self._samples = KDTree(samples, balanced_tree=False)

    def locate(self, xy: Floats, section: Ints) -> Place:
        """Return the chainage, offset and road direction at (n, 2) points."""
        _, sample = self._samples.query(np.column_stack([xy, section * APART_M]))
        away = xy - self._samples.data[sample, :2]
        forward = self._sample_forward[sample]
        reach_m = self._sample_reach_m[sample]
        position = self._sample_position[sample] + np.clip(dot(away, forward), -reach_m, reach_m)
        within = self._on_section(position, section)
        along_m = np.interp(within, self._lines.positions, self._chainage_m) + (position - within)
        return Place(along_m, cross(away, forward), self._sample_direction[sample])

    def points_at(self, along_m: Floats, across_m: Floats, section: Ints) -> Floats:
        """Return the (n, 2) points at chainages and offsets: the inverse of `locate`."""
        position = np.empty(len(section))
        for index, rows in pd.Series(section).groupby(section).indices.items():
            position[rows] = self._position(along_m[rows], index)
        right = -turned(self._direction(position, section))
        return self._lines.points_at(position) + right * across_m[:, None]

    def nearest_section(self, xy: Floats) -> Ints:
        """Return the section whose centre line is nearest to each point."""
        return shapely.STRtree(self._lines.geometries).nearest(shapely.points(xy))

    def lane_at(self, across_m: Floats, section: Ints) -> tuple[Ints, Ints]:
        """Return the lane from 1, and the wheel path: -1 for a lane's left, 1 its right, or 0."""
        lanes = self.lanes[section]
        width_m = self.width_m[section]
        lanes_from_left = (across_m / width_m + 0.5) * lanes
        lane = np.clip(np.floor(lanes_from_left), 0, lanes - 1)
        off_centre_m = (lanes_from_left - lane - 0.5) * width_m / lanes
        off_path_m = abs(abs(off_centre_m) - self._geometry.wheel_path_offset_m)
        is_on_path = off_path_m <= self._geometry.wheel_path_width_m / 2
        is_on_path &= abs(across_m) <= width_m / 2
        return (lane + 1).astype(np.int8), (np.sign(off_centre_m) * is_on_path).astype(np.int8)

    def wheel_path_share(self, across_m: Floats, reach_m: Floats, section: Ints) -> Floats:
        """Return the share of the offsets within `reach_m` of `across_m` that is in wheel paths."""
        width_m = self.width_m[section]
        lane_m = width_m / self.lanes[section]
        half_m = self._geometry.wheel_path_width_m / 2
        inner_m = np.clip(self._geometry.wheel_path_offset_m - half_m, 0, lane_m / 2)
        outer_m = np.clip(self._geometry.wheel_path_offset_m + half_m, 0, lane_m / 2)

        def path_left_of(offset_m: Floats) -> Floats:
            """The width of wheel path to the left of an offset, less a constant."""
            whole_lanes, rest_m = np.divmod(np.clip(offset_m + width_m / 2, 0, width_m), lane_m)
            off_centre_m = rest_m - lane_m / 2
            in_path_m = np.clip(abs(off_centre_m), inner_m, outer_m) - inner_m
            return 2 * whole_lanes * (outer_m - inner_m) + np.sign(off_centre_m) * in_path_m

        reach_m = np.maximum(reach_m, 1e-4)
        path_m = path_left_of(across_m + reach_m) - path_left_of(across_m - reach_m)
        return np.round(path_m / (2 * reach_m), 6)

    def units(self, intervals_m: Sequence[float], by_lane: bool) -> GeoDataFrame:
        """Tile the carriageway with units, each section's at its own interval of chainage.

        They have `route`, `section`, `lane`, `start_m` and `end_m`. Where routes cross, the
        junction belongs to the first.
        """
        tables = [self._units(index, length, by_lane) for index, length in enumerate(intervals_m)]
        table = pd.concat(tables, ignore_index=True)
        polygons = table.pop("geometry").to_numpy()
        if len(self.sections) > 1:
            polygons = disjoint(polygons, table["section"].to_numpy())
        return GeoDataFrame(table, geometry=polygons)[~shapely.is_empty(polygons)]

    def _units(self, index: int, interval_m: float, by_lane: bool) -> pd.DataFrame:
        section = self.sections[index]
        lanes = section.lanes if by_lane else 1
        borders_m = section.start_m + breaks(section.end_m - section.start_m, interval_m)
        faces = self._split_carriageway(index, borders_m, lanes)
        here = np.full(len(faces), index)
        place = self.locate(shapely.get_coordinates(shapely.point_on_surface(faces)), here)
        stretch = np.searchsorted(borders_m[1:-1], place.along_m)
        lane = self.lane_at(place.across_m, here)[0] - 1 if by_lane else 0
        count = len(borders_m) - 1
        return pd.DataFrame(
            {
                "route": section.route,
                "section": index,
                "lane": np.tile(np.arange(lanes) + 1.0, count) if by_lane else np.nan,
                "start_m": np.repeat(borders_m[:-1], lanes),
                "end_m": np.repeat(borders_m[1:], lanes),
                "geometry": dissolved(faces, stretch * lanes + lane, count * lanes),
            }
        )

    def _split_carriageway(self, index: int, borders_m: Floats, lanes: int) -> NDArray:
        """Cut one buffer of the whole section, since buffers of its stretches gape at bends."""
        line = self.sections[index].line
        width_m = self.sections[index].width_m
        position = self._position(borders_m, index)
        forward = self._direction(position, np.full(len(position), index)) * width_m
        centre = self._lines.points_at(position)
        left = turned(forward)
        cuts = shapely.linestrings(np.stack([centre - left, centre + left], axis=1))
        cuts = cuts[:-1] if line.is_closed else cuts[1:-1]
        xy = shapely.get_coordinates(line)
        extended = shapely.LineString(np.vstack([xy[0] - forward[0], xy, xy[-1] + forward[-1]]))
        offsets_m = width_m * (np.arange(1, lanes) / lanes - 0.5)
        lane_lines = shapely.offset_curve(line if line.is_closed else extended, offsets_m)

        carriageway = line.buffer(width_m / 2, cap_style="flat")
        noded = shapely.union_all([carriageway.boundary, *cuts, *lane_lines])
        faces = shapely.get_parts(shapely.polygonize([noded]))
        shapely.prepare(carriageway)
        return faces[shapely.contains(carriageway, shapely.point_on_surface(faces))]

    def _position(self, along_m: Floats, index: int) -> Floats:
        vertices = slice(self._lines.runs.first[index], self._lines.runs.last[index] + 1)
        return np.interp(along_m, self._chainage_m[vertices], self._lines.positions[vertices])

    def _on_section(self, position: Floats, section: Ints) -> Floats:
        return np.clip(position, self._lines.start[section], self._lines.end[section])

    def _direction(self, position: Floats, section: Ints) -> Floats:
        """That of a short chord, which a wobble in the digitised line does not turn."""
        behind = self._lines.points_at(self._on_section(position - _SAMPLE_M, section))
        ahead = self._lines.points_at(self._on_section(position + _SAMPLE_M, section))
        return unit(ahead - behind)
