"""The units of a survey, the axis that they lie on, and the part of each that was surveyed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.condition.axes import Axis, FlatAxis
from geocrack.condition.lines import Areas
from geocrack.condition.roads import Road
from geocrack.core.pixels import Flags, Floats
from geocrack.geo.polygons import SLIVER_M2, clipped, polygonal, tiled
from geocrack.results.read import StoredResult

Kind = Literal["road", "area", "wall", "tunnel"]

LEAST_SURVEYED = 0.5
"""A unit is rated only if the imagery shows this share of it. Chosen by judgement."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a survey's units lie, in ground metres."""

    kind: Kind
    axis: Axis
    units: GeoDataFrame
    """With `unit_id`, `route`, `section`, `lane`, `start_m` and `end_m`. They do not overlap."""
    coverage: NDArray
    """The surveyed ground, in the parts that `geo.polygons.tiled` gives."""
    radius_m: float | None = None
    """That of a tunnel."""
    sample_units: GeoDataFrame | None = None
    """Units of the standard's own size, for the overall index. None if `units` serve for that."""

    @property
    def road(self) -> Road | None:
        """The axis, if it is a road."""
        return self.axis if isinstance(self.axis, Road) else None

    @cached_property
    def areas(self) -> Areas:
        """The units' polygons."""
        return Areas(np.asarray(self.units.geometry.array))

    @cached_property
    def surveyed(self) -> NDArray:
        """The part of each unit that is inside the coverage."""
        return clipped(self.areas.polygons, self.coverage)

    @cached_property
    def surveyed_m2(self) -> Floats:
        """The area of that part."""
        return shapely.area(self.surveyed)

    @cached_property
    def surveyed_fraction(self) -> Floats:
        """Its share of the unit."""
        return np.round(self.surveyed_m2 / shapely.area(self.areas.polygons), 4)

    @cached_property
    def hidden(self) -> Areas:
        """The parts of the units that are outside the coverage."""
        whole = self.areas.polygons
        is_partial = shapely.area(whole) - self.surveyed_m2 > SLIVER_M2
        return Areas(polygonal(shapely.difference(whole[is_partial], self.surveyed[is_partial])))

    def on(self, stored: StoredResult) -> "Layout":
        """Return the same units over the coverage of another result, in the same plane."""
        return replace(self, coverage=tiled(stored.seen))

    def is_overhead(self, shapes: NDArray) -> Flags:
        """Return whether any of each shape lies above a tunnel's springlines."""
        assert self.radius_m
        dense = shapely.segmentize(shapes, self.radius_m)
        xy, shape = shapely.get_coordinates(dense, return_index=True)
        arc_m = self.axis.locate(xy, np.zeros(len(xy), int)).across_m
        return np.bincount(shape, np.cos(arc_m / self.radius_m) > 0, len(shapes)) > 0

    def clock(self, arc_m: Floats) -> Floats:
        """Return clock positions in a tunnel. Looking up-chainage, 3 is the right springline."""
        assert self.radius_m
        return 12 - np.round(-6 * arc_m / (np.pi * self.radius_m), 2) % 12


def course_at(axis: Axis, point: Floats) -> Floats:
    """Return the way that is to run across a picture of `point`: up-chainage on a road, else x."""
    if not isinstance(axis, Road):
        return np.array([1.0, 0])
    return axis.locate(point[None], axis.nearest_section(point[None])).direction[0]


def placed(geometries: NDArray, frame: FlatAxis) -> NDArray:
    """Return geometries that are given as along and across a flat axis, in the ground plane."""
    inverse = np.linalg.inv(frame.matrix)
    return shapely.transform(geometries, lambda xy: (xy - frame.shift_m) @ inverse.T)
