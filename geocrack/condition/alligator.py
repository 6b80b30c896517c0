"""The outlines of alligator cracking, drawn round cracks that lie close together.

Early alligator cracking has closed few pieces, and a picture never shows every crack. So the
pattern is found by how much crack there is around each point, as well as by its closed pieces.
All sizes are multiples of `side_m`, the side of the standard's largest alligator piece. They were
chosen by eye, on the labelled drone pictures of UAV-CrackX.
"""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.spatial import Delaunay, KDTree

from geocrack.condition.lines import collected, cross, run_starts
from geocrack.core.groups import connected_groups
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import distinct, dot, norm
from geocrack.geo.polygons import polygonal, span
from geocrack.geo.polylines import as_points, tree_of

_DENSE = 2.1
"""Metres of crack a square metre, times the side. A net of the largest pieces has 2."""
_LEAST_CORE = 4
"""A pattern with no closed pieces has at least this many sides' length of dense cracking."""
_WIDEST_OPENING = 1.5
"""The outline spans openings between cracks of up to this many sides."""
LARGEST_ENCLOSED = 4
"""Uncracked ground of up to this many pieces' area belongs to the pattern around or beside it."""
_LEAST_REACH_M = 0.5
"""On a pavement, loose ends reach this far, however small the standard's pieces are."""
_TOLERANCE_M = 0.02
"""Finer zigzags do not add to the amount of crack."""
_BATCH_POINTS = 2000
"""Qhull takes a third of the time a point on batches of this size that it takes on 100,000."""


def alligator_outlines(
    cracks: NDArray, pieces: NDArray, side_m: float, by_density: bool
) -> NDArray:
    """Return the polygons of alligator cracking among LineStrings.

    A pattern's core is its closed `pieces` and, with `by_density`, any dense cracking. Its outline
    also takes in the cracks within one side of the core, which are its loose ends.
    """
    reach_m = max(side_m, _LEAST_REACH_M) if by_density else side_m
    xy, length_m = _sample(cracks, side_m / 2)
    pairs = KDTree(xy, balanced_tree=False).query_pairs(reach_m, output_type="ndarray").T
    is_core = (_density(xy, length_m, pairs, side_m) * side_m >= _DENSE) & by_density
    core_m = length_m * is_core
    core_m[~is_core] = _LEAST_CORE * reach_m * _is_at_a_piece(xy[~is_core], pieces, side_m)
    is_core = core_m > 0
    is_member = is_core.copy()
    is_member[pairs[:, is_core[pairs].any(axis=0)]] = True
    if not is_member.any():
        return np.empty(0, object)
    xy, core_m = _thinned(xy[is_member], core_m[is_member], reach_m / 2)
    batches = _batches(xy, _WIDEST_OPENING * reach_m)
    return np.concatenate([_outlines(xy[rows], core_m[rows], reach_m) for rows in batches])


def _sample(cracks: NDArray, step_m: float) -> tuple[Floats, Floats]:
    """Points at the corners of cracks and between them, and the length that each stands for."""
    simple = shapely.simplify(cracks, _TOLERANCE_M, preserve_topology=False)
    xy, crack = shapely.get_coordinates(shapely.segmentize(simple, step_m), return_index=True)
    steps_m = norm(np.diff(xy, axis=0)) * (np.diff(crack) == 0)
    return xy, (np.r_[0, steps_m] + np.r_[steps_m, 0]) / 2


def _density(xy: Floats, length_m: Floats, pairs: Ints, radius_m: float) -> Floats:
    """Metres of crack a square metre around each point, by an Epanechnikov kernel."""
    one, other = pairs
    apart = xy.take(one, axis=0) - xy.take(other, axis=0)
    weight = np.maximum(1 - dot(apart, apart) / radius_m**2, 0)
    nearby_m = length_m + np.bincount(one, weight * length_m[other], len(xy))
    nearby_m += np.bincount(other, weight * length_m[one], len(xy))
    return nearby_m / (np.pi * radius_m**2 / 2)


def _is_at_a_piece(xy: Floats, pieces: NDArray, side_m: float) -> Flags:
    """Whether each point is within the circle round the nearest piece's bounding box."""
    middles = shapely.bounds(pieces).reshape(-1, 2, 2).mean(axis=1)
    tree = KDTree(middles, balanced_tree=False)
    distance_m, nearest = tree.query(xy, distance_upper_bound=side_m)
    return distance_m <= np.append(span(pieces) / 2, 0)[nearest] + _TOLERANCE_M


def _thinned(xy: Floats, core_m: Floats, step_m: float) -> tuple[Floats, Floats]:
    """Keep one point of each square that has points all round it, with the `core_m` of them all.

    The others cannot lie on an outline, and would be most of the work of finding it.
    """
    column, row = np.floor((xy - xy.min(axis=0)) / step_m).astype(np.int64).T
    stride = row.max() + 2
    squares, first, square = np.unique(
        column * stride + row, return_index=True, return_inverse=True
    )
    around = squares + np.add.outer([-stride, 0, stride], [-1, 0, 1]).reshape(-1, 1)
    is_inner = (squares.take(np.searchsorted(squares, around), mode="clip") == around).all(axis=0)
    stand_in = np.where(is_inner[square], first[square], np.arange(len(xy)))
    is_kept = stand_in == np.arange(len(xy))
    return xy[is_kept], np.bincount(stand_in, core_m, len(xy))[is_kept]


def _batches(xy: Floats, apart_m: float) -> list[Ints]:
    """The rows of sets of points that lie more than `apart_m` from each other."""
    square, squares = pd.factorize(as_points(np.floor(xy / apart_m)))
    one, other = tree_of(squares).query_pairs(1.5, output_type="ndarray").T
    cluster = connected_groups(one, other, len(squares))[square]
    batch = (np.cumsum(np.bincount(cluster)) // _BATCH_POINTS)[cluster]
    order = np.argsort(batch, kind="stable")
    return np.split(order, run_starts(batch[order])[1:])


def _outlines(xy: Floats, core_m: Floats, side_m: float) -> NDArray:
    """The ground between points that lie close together, as the union of Delaunay triangles."""
    far = shapely.box(*xy.min(axis=0) - 10 * side_m, *xy.max(axis=0) + 10 * side_m)
    xy = np.vstack([xy, shapely.get_coordinates(far)[:4]])  # so that no pattern reaches the hull
    mesh = Delaunay(xy - xy[0])
    count = len(mesh.simplices)
    triangle = np.repeat(np.arange(count), 3)
    beyond = mesh.neighbors.ravel()
    edges = mesh.simplices[:, [[1, 2], [2, 0], [0, 1]]].reshape(-1, 2)  # in the order of `beyond`
    steps = xy.take(edges[:, 1], axis=0) - xy.take(edges[:, 0], axis=0)
    area_m2 = abs(cross(steps[::3], steps[1::3])) / 2

    # Triangles that share a wide opening are one stretch of ground, which is in or out as a whole.
    is_open = (norm(steps) > _WIDEST_OPENING * side_m) & (beyond >= 0)
    ground = connected_groups(triangle[is_open], beyond[is_open], count)
    is_inside = np.bincount(ground, area_m2)[ground] <= LARGEST_ENCLOSED * side_m**2
    is_within = is_inside[triangle] & is_inside[beyond]
    pattern = connected_groups(triangle[is_within], beyond[is_within], count)

    rows = np.flatnonzero(is_inside[triangle])
    pattern_point = distinct(pattern[triangle[rows]].astype(np.int64) * len(xy) + edges[rows, 0])
    owner, point = np.divmod(pattern_point, len(xy))
    is_large = np.bincount(owner, core_m[point], count) >= _LEAST_CORE * side_m
    rim = np.flatnonzero(is_large[pattern[triangle]] & ~is_within)
    rims = collected(shapely.linestrings(xy[edges[rim]]), pattern[triangle[rim]])
    return polygonal(shapely.build_area(rims))
