"""Outlines of groups of cells, as coverage and areas of pattern cracking are made of."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import shapes

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.runner import Arrays


class Outlines(NamedTuple):
    """Polygons in pixel coordinates that do not overlap, with a number for each."""

    polygons: NDArray
    values: Floats

    @classmethod
    def joined(cls, parts: Sequence["Outlines"]) -> "Outlines":
        """List the polygons of several tiles together."""
        polygons = np.concatenate([np.empty(0, object), *(part.polygons for part in parts)])
        return cls(polygons, np.concatenate([np.empty(0), *(part.values for part in parts)]))

    def to_arrays(self, name: str) -> Arrays:
        """Return it as plain arrays, whose keys begin with `name`."""
        wkb = shapely.GeometryCollection(list(self.polygons)).wkb
        return {f"{name} polygons": np.frombuffer(wkb, np.uint8), f"{name} values": self.values}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> "Outlines":
        """Rebuild what `to_arrays` returned."""
        collection = shapely.from_wkb(arrays[f"{name} polygons"].tobytes())
        return cls(shapely.get_parts(collection), arrays[f"{name} values"])


def outlines_of(labels: Ints, values: np.ndarray, tile: Box) -> Outlines:
    """Outline the cells of `tile` that share a label. Label 1 has the first value, and 0 none."""
    if not labels.any():
        return Outlines.joined([])
    to_pixels = Affine(CELL_PX, 0, tile.left, 0, CELL_PX, tile.top)
    found = list(shapes(labels.astype(np.int32), labels > 0, transform=to_pixels))
    rings = [polygon["coordinates"] for polygon, _ in found]
    in_order = list(chain.from_iterable(rings))
    ring = Runs(np.array(list(map(len, in_order)))).owner
    polygons = shapely.polygons(
        shapely.linearrings(list(chain.from_iterable(in_order)), indices=ring),
        indices=Runs(np.array(list(map(len, rings)))).owner,
    )
    return Outlines(polygons, values[[int(label) - 1 for _, label in found]].astype(float))


def united(polygons: NDArray, limit: shapely.Geometry) -> NDArray:
    """Return the single polygons of the union of `polygons` inside `limit`.

    They lack the vertices that tiles left on straight sides. GEOS's `simplify` would remove those,
    but its time grows with the square of a staircase's length.
    """
    parts = shapely.get_parts(shapely.disjoint_subset_union_all(polygons))
    is_cut = ~shapely.covers(limit, parts)
    parts[is_cut] = shapely.intersection(parts[is_cut], limit)
    parts = shapely.get_parts(shapely.get_parts(parts))
    rings, polygon = shapely.get_rings(parts[shapely.area(parts) > 0], return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    if not len(xy):
        return rings
    is_closing = np.diff(ring, append=-1) != 0
    xy = xy[~is_closing]
    ring = ring[~is_closing]

    runs = Runs.of(ring, len(rings))
    before = np.arange(len(xy)) - 1
    before[runs.first] = runs.last
    after = np.arange(len(xy)) + 1
    after[runs.last] = runs.first
    is_straight = ((xy == xy[before]) & (xy == xy[after])).any(axis=1)
    # Rings that touch keep that vertex, so that they still touch in map coordinates.
    _, point, uses = np.unique(xy[:, 0] + 1j * xy[:, 1], return_inverse=True, return_counts=True)
    kept = ~is_straight | (uses[point] > 1)
    return shapely.polygons(shapely.linearrings(xy[kept], indices=ring[kept]), indices=polygon)
