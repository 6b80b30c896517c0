"""The way from the old epoch's frame to the new one's, once their cracks have been matched."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from geocrack.change.similarity import Similarity
from geocrack.geo.polygons import repaired
from geocrack.geo.polylines import Geometries, Points, as_xy, moved, tree_of
from geocrack.results.read import StoredResult

_NEIGHBOURS = 8
_SMOOTHING_M = 0.05


@dataclass(frozen=True)
class Alignment:
    """A similarity, and then a displacement that is known at some anchors. It is in metres."""

    frame: Similarity
    anchors: Points
    """In the frame that the similarity leads to."""
    displacements: Points

    def to_new(self, points: Points) -> Points:
        """Return where points of the old epoch lie in the new."""
        points = self.frame.apply(points)
        return points + self.displacement_at(points)

    def to_old(self, points: Points) -> Points:
        """Return where points of the new epoch lie in the old."""
        first_guess = points - self.displacement_at(points)
        return self.frame.undo(points - self.displacement_at(first_guess))

    def displacement_at(self, points: Points) -> Points:
        """Return the mean of the nearest anchors' displacements, weighted by inverse distance."""
        if not len(self.anchors):
            return np.zeros(len(points), complex)
        ranks = [*range(1, min(len(self.anchors), _NEIGHBOURS) + 1)]
        distance_m, anchor = self._tree.query(as_xy(points), ranks)
        weights = (distance_m + _SMOOTHING_M) ** -2
        return (self.displacements[anchor] * weights).sum(axis=1) / weights.sum(axis=1)

    def move(self, geometries: Geometries) -> Geometries:
        """Return geometries of the old epoch as they lie in the new."""
        return moved(geometries, self.to_new)

    def move_result(self, old: StoredResult, new: StoredResult) -> StoredResult:
        """Return the old result in the new one's plane, with its sizes by the new one's scale."""
        scale = self.frame.scale
        sizes = old.cracks[["length_m", "width_mean_mm", "width_max_mm", "width_error_mm"]]
        polygons = {
            name: table.set_geometry(repaired(self.move(table.geometry.to_numpy())))
            for name, table in {"coverage": old.coverage, "areas": old.areas}.items()
        }
        return replace(
            old,
            plane=new.plane,
            lines=self.move(old.lines),
            cracks=old.cracks.assign(**sizes * scale),
            stations=old.stations.assign(**old.stations[["along_m", "width_mm"]] * scale),
            **polygons,
        )

    @cached_property
    def _tree(self) -> KDTree:
        return tree_of(self.anchors)
