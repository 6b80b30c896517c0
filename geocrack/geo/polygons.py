"""Operations on arrays of polygons: cleaning, dissolving, removing overlaps and clipping."""

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from geocrack.core.groups import connected_groups
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import turned

SLIVER_M2 = 1e-4
"""An area under a square centimetre is left over from rounding, and is no ground."""
_TILE_VERTICES = 2000
"""The most vertices in a tile of `tiled`. Chosen by judgement."""


def repaired(polygons: ArrayLike) -> NDArray:
    """Return valid polygons. Only the invalid ones are rebuilt, which is slow with many holes."""
    valid = np.array(polygons, object)
    is_invalid = ~shapely.is_valid(valid)
    valid[is_invalid] = shapely.make_valid(
        valid[is_invalid], method="structure", keep_collapsed=False
    )
    return valid


def polygonal(geometries: NDArray) -> NDArray:
    """Return the parts of each geometry that have area, as a MultiPolygon that may be empty."""
    members, owner = shapely.get_parts(geometries, return_index=True)
    parts, member = shapely.get_parts(members, return_index=True)
    has_area = shapely.area(parts) > SLIVER_M2 / 100
    found = np.full(len(geometries), shapely.MultiPolygon())
    shapely.multipolygons(parts[has_area], indices=owner[member[has_area]], out=found)
    return found


def dissolved(polygons: NDArray, group: Ints, count: int) -> NDArray:
    """Return the union of the polygons in each of `count` groups."""
    order = np.argsort(group, kind="stable")
    bounds = np.searchsorted(group[order], np.arange(count + 1))
    unions = np.full(count, shapely.Polygon())
    sizes = np.diff(bounds)
    unions[sizes == 1] = polygons[order[bounds[:-1][sizes == 1]]]
    for index in np.flatnonzero(sizes > 1):
        unions[index] = shapely.union_all(polygons[order[bounds[index] : bounds[index + 1]]])
    return unions


def merged(polygons: NDArray) -> NDArray:
    """Return the union of each set of polygons that touch or overlap."""
    polygons = polygons[~shapely.is_empty(polygons)]
    pairs = shapely.STRtree(polygons).query(polygons)
    pairs = pairs[:, pairs[0] < pairs[1]]
    one, other = pairs[:, shapely.intersects(polygons[pairs[0]], polygons[pairs[1]])]
    group = connected_groups(one, other, len(polygons))
    return dissolved(polygons, group, group.max(initial=-1) + 1)


def without(geometries: NDArray, polygons: NDArray) -> NDArray:
    """Return the part of each geometry that lies outside all the polygons."""
    row, polygon = shapely.STRtree(polygons).query(geometries, predicate="intersects")
    rows, group = np.unique(row, return_inverse=True)
    rest = geometries.copy()
    rest[rows] = shapely.difference(rest[rows], dissolved(polygons[polygon], group, len(rows)))
    return rest


def span(geometries: NDArray) -> Floats:
    """Return the diagonal of each geometry's bounding box."""
    west, south, east, north = shapely.bounds(geometries).T
    return np.hypot(east - west, north - south)


def halved(polygons: NDArray, longest_m: float) -> tuple[NDArray, Ints]:
    """Cut polygons across until none is longer than `longest_m`. Also return each part's row."""
    parts = polygons.copy()
    owner = np.arange(len(polygons))
    rows = np.flatnonzero(span(parts) > longest_m)
    while len(rows):
        corners = shapely.get_coordinates(shapely.oriented_envelope(parts[rows])).reshape(-1, 5, 2)
        sides = corners[:, [1, 3]] - corners[:, :1]
        lengths_m = np.linalg.norm(sides, axis=2)
        is_long = lengths_m.max(axis=1) > longest_m
        along = sides[np.arange(len(rows)), lengths_m.argmax(axis=1)][is_long]
        middle = corners[is_long, :4].mean(axis=1)
        rows = rows[is_long]
        left = middle + turned(along)
        right = middle - turned(along)
        ahead = shapely.polygons(np.stack([left, right, right + along, left + along], axis=1))
        others = polygonal(shapely.difference(parts[rows], ahead))
        parts[rows] = polygonal(shapely.intersection(parts[rows], ahead))
        owner = np.r_[owner, owner[rows]]
        rows = np.r_[rows, len(parts) + np.arange(len(others))]
        parts = np.concatenate([parts, others])
        rows = rows[span(parts[rows]) > longest_m]
    return parts, owner


def disjoint(polygons: NDArray, priority: NDArray) -> NDArray:
    """Remove overlaps. Shared ground goes to the lowest `priority`, or else to the first."""
    rank = np.argsort(np.argsort(priority, kind="stable"))
    pairs = shapely.STRtree(polygons).query(polygons)
    loser, winner = pairs[:, rank[pairs[0]] > rank[pairs[1]]]
    overlap = shapely.relate_pattern(polygons[loser], polygons[winner], "2********")  # in area
    losers, group = np.unique(loser[overlap], return_inverse=True)
    result = polygons.copy()
    taken = dissolved(polygons[winner[overlap]], group, len(losers))
    result[losers] = shapely.difference(polygons[losers], taken)
    return polygonal(result)


def tiled(area: shapely.Geometry) -> NDArray:
    """Cut an area into tiles of few vertices, so that clipping to a long road stays quick."""
    done = []
    todo = polygonal(np.array([area]))
    while len(todo := shapely.get_parts(todo)):
        west, south, east, north = shapely.bounds(todo).T
        is_small = shapely.get_num_coordinates(todo) <= _TILE_VERTICES
        is_small |= np.maximum(east - west, north - south) < 1
        done.append(todo[is_small])
        is_wide = east - west > north - south
        x = (west + east) / 2
        y = (south + north) / 2
        halves = (
            shapely.box(west, south, np.where(is_wide, x, east), np.where(is_wide, north, y)),
            shapely.box(np.where(is_wide, x, west), np.where(is_wide, south, y), east, north),
        )
        cut = [shapely.intersection(todo[~is_small], half[~is_small]) for half in halves]
        todo = polygonal(np.concatenate(cut))
    return np.concatenate([np.empty(0, object), *done])


def clipped(polygons: NDArray, tiles: NDArray) -> NDArray:
    """Return the part of each polygon that lies on an area, which is given as its `tiled` form."""
    tile, polygon = shapely.STRtree(polygons).query(tiles, predicate="intersects")
    shapely.prepare(tiles)
    parts = polygons[polygon]
    is_cut = ~shapely.covers(tiles[tile], parts)
    parts[is_cut] = polygonal(shapely.intersection(parts[is_cut], tiles[tile[is_cut]]))
    shapely.destroy_prepared(tiles)
    return dissolved(parts, polygon, len(polygons))


def polygons_of(geometry: shapely.Geometry) -> shapely.Geometry:
    """Return the parts of one geometry that have area, as a valid Polygon or MultiPolygon."""
    parts = shapely.get_parts(shapely.get_parts(repaired([geometry])))
    polygons = parts[shapely.area(parts) > 0]
    return shapely.union_all(polygons) if len(polygons) else shapely.Polygon()
