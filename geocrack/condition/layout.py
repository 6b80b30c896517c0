"""The units of a survey, the axis that they lie on, and how much of each was seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.condition.axes import Axis, FlatAxis
from geocrack.condition.lines import Areas
from geocrack.condition.roads import Road
from geocrack.core.pixels import Floats
from geocrack.geo.polygons import SLIVER_M2, clipped, polygonal

Kind = Literal["road", "area", "wall", "tunnel"]
_OVERSHOOT = 0.02
"""A grid's last cells stretch by up to this share, and leave no row of slivers."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    kind: Kind
    axis: Axis
    units: GeoDataFrame
    """With `unit_id`, `route`, `section`, `lane`, `start_m` and `end_m`. They do not overlap."""
    coverage: NDArray
    """From `areas.tiled`."""
    radius_m: float | None = None

    @property
    def road(self) -> Road | None:
        return self.axis if isinstance(self.axis, Road) else None

    @cached_property
    def areas(self) -> Areas:
        return Areas(np.asarray(self.units.geometry.array))

    @cached_property
    def seen(self) -> NDArray:
        """The part of each unit that is inside the coverage."""
        return clipped(self.areas.polygons, self.coverage)

    @cached_property
    def hidden(self) -> Areas:
        """The rest of the units that were not wholly seen."""
        whole = self.areas.polygons
        partial = shapely.area(whole) - shapely.area(self.seen) > SLIVER_M2
        return Areas(polygonal(shapely.difference(whole[partial], self.seen[partial])))

    def clock(self, arc_m: Floats) -> Floats:
        """In a tunnel, looking up-chainage: 12 is the crown, and 3 the right springline."""
        assert self.radius_m
        return 12 - np.round(-6 * arc_m / (np.pi * self.radius_m), 2) % 12


def course_at(axis: Axis, point: Floats) -> Floats:
    """Up-chainage on a road. Any other surface stays the way up that it is."""
    if not isinstance(axis, Road):
        return np.array([1.0, 0])
    return axis.locate(point[None], axis.nearest_section(point[None])).direction[0]


def grid_units(coverage: NDArray, size_m: float, frame: FlatAxis) -> GeoDataFrame:
    """The cells that hold any coverage, with `column` and `row` counted from the frame's zero."""
    corners = frame.locate(shapely.get_coordinates(shapely.convex_hull(coverage)), np.empty(0, int))
    extent = np.column_stack([corners.along_m, corners.across_m]) / size_m
    first = np.floor(extent.min(axis=0) + _OVERSHOOT)
    last = np.maximum(np.ceil(extent.max(axis=0) - _OVERSHOOT), first + 1)
    low, high = np.minimum(first, extent.min(axis=0)), np.maximum(last, extent.max(axis=0))

    def squares(corner: Floats, side: int) -> NDArray:
        start, end = np.where(corner == first, low, corner), corner + side
        end = np.where(end >= last, high, end)
        return placed(shapely.box(*(start * size_m).T, *(end * size_m).T), frame)

    # Halving finds the cells of a long diagonal strip without visiting its whole box.
    cells, side = first[None], 1 << int((last - first).max() - 1).bit_length()
    while side > 1:
        side //= 2
        cells = (cells[:, None] + side * np.array([(0, 0), (0, 1), (1, 0), (1, 1)])).reshape(-1, 2)
        cells = cells[(cells < last).all(axis=1)]
        touched = shapely.STRtree(squares(cells, side)).query(coverage, predicate="intersects")[1]
        cells = cells[np.unique(touched)]
    cells = cells[np.lexsort(cells.T[::-1])]
    polygons = squares(cells, 1)
    table = GeoDataFrame(cells.astype(int), columns=["column", "row"], geometry=polygons)
    return table[shapely.area(clipped(polygons, coverage)) > SLIVER_M2]


def placed(geometries: NDArray, frame: FlatAxis) -> NDArray:
    """From along and across to the plane."""
    inverse = np.linalg.inv(frame.matrix)
    return shapely.transform(geometries, lambda xy: (xy - frame.shift_m) @ inverse.T)
