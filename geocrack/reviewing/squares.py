"""Dealing the squares of a spot check.

Squares belong to one fixed grid. Half of a square's chance follows from its surveyed area, so that
cracking is found where the detector saw none. The other half follows from its detected lines, so
that a few squares are enough to judge those, however rare they are.
"""

import numpy as np
import shapely

from geocrack.core.pixels import Floats
from geocrack.geo.polygons import repaired
from geocrack.geo.polylines import Geometries
from geocrack.reviewing.file import ReviewFile

SIDE_PX = 400
"""A square this large fits a laptop's screen at full size, with room around it."""

_TRIES = 300


class Deck:
    """The squares of a side that cover some ground, each with its chance of being dealt."""

    def __init__(self, coverage: Geometries, lines: Geometries, side_m: float) -> None:
        self._side_m = side_m
        self._lines = lines
        self._lengths_m = shapely.length(lines)
        self._ground = shapely.get_parts(repaired(coverage))
        self._areas_m2 = shapely.area(self._ground)

    def deal(
        self, dealt: Geometries, rng: np.random.Generator
    ) -> tuple[shapely.Polygon, float] | None:
        """Return a square that is not among `dealt`, and its chance, or None if none is left."""
        taken = {*map(tuple, self._cells(shapely.get_coordinates(shapely.centroid(dealt))))}
        for _ in range(_TRIES):
            on_line = len(self._lines) > 0 and rng.random() < 0.5
            point = self._point_on_lines(rng) if on_line else self._point_on_ground(rng)
            if tuple(cell := self._cells(point)) not in taken:
                square = shapely.box(*cell * self._side_m, *(cell + 1) * self._side_m)
                return square, self._chance(square)
        return None

    def _cells(self, xy: Floats) -> Floats:
        return np.floor(xy / self._side_m)

    def _chance(self, square: shapely.Polygon) -> float:
        near_ground, near_lines = (
            shapely.clip_by_rect(shapes[shapely.STRtree([square]).query(shapes)[0]], *square.bounds)
            for shapes in (self._ground, self._lines)
        )
        by_area = shapely.area(near_ground).sum() / self._areas_m2.sum()
        if not len(self._lines):
            return float(by_area)
        return float(by_area + shapely.length(near_lines).sum() / self._lengths_m.sum()) / 2

    def _point_on_lines(self, rng: np.random.Generator) -> Floats:
        line = self._lines[rng.choice(len(self._lines), p=self._lengths_m / self._lengths_m.sum())]
        return np.array(line.interpolate(rng.random(), normalized=True).coords[0])

    def _point_on_ground(self, rng: np.random.Generator) -> Floats:
        """A long road fills little of its bounds, so many points may be tried for one."""
        polygon = self._ground[
            rng.choice(len(self._ground), p=self._areas_m2 / self._areas_m2.sum())
        ]
        shapely.prepare(polygon)
        while True:
            xy = rng.uniform(polygon.bounds[:2], polygon.bounds[2:], (256, 2))
            if len(inside := xy[shapely.contains_xy(polygon, xy)]):
                return inside[0]


def deal_square(file: ReviewFile) -> tuple[shapely.Polygon, float] | None:
    """Return the next square of a result's spot check, in metres, and its chance.

    The draw depends only on the squares so far, so undoing it cannot fish for an easier one.
    """
    cracks = file.tables["cracks"]
    lines = cracks.loc[cracks["confidence"].notna(), "placed"].to_numpy()
    deck = Deck(file.tables["coverage"]["placed"].to_numpy(), lines, SIDE_PX * file.ground.pixel_m)
    dealt = file.tables["spot_checks"]["placed"].to_numpy()
    place = np.frombuffer(np.asarray(file.ground.plane.centre, float).tobytes(), np.uint32)
    return deck.deal(dealt, np.random.default_rng([*place, len(dealt)]))
