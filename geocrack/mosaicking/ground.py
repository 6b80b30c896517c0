"""The smooth surface that most of a block's points lie on, whatever stands on it.

Each view's points vote for a plane. Those that agree with the other views seed a stiff spline,
which then takes in all points near it. Trees, poles and cars are too far from it to bend it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from geocrack.core.pixels import Flags, Floats
from geocrack.mosaicking.reconstruction import Block
from geocrack.mosaicking.scene import Surface

# Lengths are shares of the distance from the cameras. All were chosen by judgement.
TOLERANCE = 0.006
"""How far a point of the surface may lie from it: 24 cm from 40 m, or 2 cm from 3 m."""
_NODE_SPACING = 0.08
_STIFFNESS = 2.0
_PLANE_TRIALS = 150
_PARALLEL_COSINE = np.cos(np.radians(20))


@dataclass(frozen=True, kw_only=True)
class MainPlane:
    """The direction in which the surface faces, and the points that are surely on it."""

    normal: Floats
    distances: Floats
    """From each camera to its own part of the surface, or NaN if it shows too little of it."""
    seeds: Flags

    @property
    def distance(self) -> float:
        return float(np.nanmedian(self.distances))


def main_plane(block: Block) -> MainPlane | None:
    """Return the plane that most views agree on, if any of them shows one."""
    rng = np.random.default_rng(0)
    planes = [
        _plane_of(block.points[seen] - view.centre, rng)
        for view, seen in zip(block.views, block.seen, strict=True)
    ]
    normals = np.array([normal for normal, _, _ in planes])
    weights = np.array(
        [inliers.sum() * inliers.sum() / (len(inliers) + 1) for *_, inliers in planes]
    )
    if not weights.any():
        return None
    leader = normals[((normals @ normals.T > _PARALLEL_COSINE) @ weights).argmax()]
    agrees = (normals @ leader > _PARALLEL_COSINE) & (weights > 0)
    agrees &= weights > 0.2 * np.median(weights[agrees])
    seeds = np.zeros(len(block.points), bool)
    for index in np.flatnonzero(agrees):
        seeds[block.seen[index][planes[index][2]]] = True
    normal = weights[agrees] @ normals[agrees]
    distances = np.where(agrees, [distance for _, distance, _ in planes], np.nan)
    return MainPlane(normal=normal / np.linalg.norm(normal), distances=distances, seeds=seeds)


def _plane_of(points: Floats, rng: np.random.Generator) -> tuple[Floats, float, Flags]:
    """By RANSAC, the normal, distance and points of the main plane that a camera at zero sees."""
    if len(points) < 10:
        return np.zeros(3), np.nan, np.zeros(len(points), bool)
    a, b, c = points[rng.integers(len(points), size=(3, _PLANE_TRIALS))]
    normals = np.cross(b - a, c - a)
    with np.errstate(invalid="ignore"):
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = (normals * a).sum(axis=1)
    is_near = np.abs(points @ normals.T - offsets) < TOLERANCE * np.abs(offsets)
    inliers = is_near[:, is_near.sum(axis=0).argmax()]
    if inliers.sum() < 8:
        return np.zeros(3), np.nan, np.zeros(len(points), bool)
    middle = points[inliers].mean(axis=0)
    normal = np.linalg.svd(points[inliers] - middle, full_matrices=False)[2][2]
    return -np.sign(normal @ middle) * normal, abs(normal @ middle), inliers


def fit_surface(points: Floats, seeds: Flags, distance: float) -> tuple[Surface, Flags]:
    """Return the surface through `points`, whose z is roughly its normal, and those that are on it.

    Only nodes near a seed are solved for, so a long diagonal road costs no more than a short one.
    """
    spacing = _NODE_SPACING * distance
    margin = round(0.5 / _NODE_SPACING)
    origin = points[seeds, :2].min(axis=0) - (margin + 1) * spacing
    places = (points[:, :2] - origin) / spacing
    shape = places[seeds].max(axis=0).astype(int) + margin + 3
    active = np.zeros(shape, bool)
    active[tuple(places[seeds].astype(int).T)] = True
    active = ndimage.maximum_filter(active, 2 * margin + 1)
    node = np.where(active, np.cumsum(active).reshape(shape) - 1, -1)

    sampling, is_covered = _bilinear(places, node)
    bending = _bending(node)
    level = np.median(points[seeds, 2])
    heights = points[:, 2] - level
    weights = seeds * 1.0
    # A limp spline would climb onto a roof that seeded it, so it starts stiff and relaxes.
    for stiffness, reach in (
        (300, 8),
        (100, 4),
        (30, 2),
        (10, 2),
        (3, 1.5),
        (1, 1),
        (1, 1),
        (1, 1),
    ):
        weighted = sampling.T.multiply(weights).tocsr()
        nodes = spsolve((weighted @ sampling + stiffness * bending).tocsc(), weighted @ heights)
        misfit = (sampling @ nodes - heights) / (TOLERANCE * distance)
        weights = is_covered * np.clip(1 - (misfit / reach) ** 2, 0, 1) ** 2
        if reach > 2:
            weights *= seeds
    nearest = ndimage.distance_transform_edt(~active, return_distances=False, return_indices=True)
    surface = Surface(nodes[node[tuple(nearest)]] + level, tuple(origin), spacing)
    return surface, weights > 0


def _bilinear(places: Floats, node: np.ndarray) -> tuple[sparse.csr_array, Flags]:
    """The matrix that samples the nodes at `places`, and which places lie among the nodes."""
    corner = np.clip(np.floor(places), 0, np.subtract(node.shape, 2)).astype(int)
    within = places - corner
    steps = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    columns = node[corner[:, :1] + steps[:, 0], corner[:, 1:] + steps[:, 1]]
    is_covered = (columns >= 0).all(axis=1) & (np.abs(within - 0.5) <= 0.5).all(axis=1)
    shares = np.where(steps, within[:, None], 1 - within[:, None]).prod(axis=2)
    return _rows(np.maximum(columns, 0), shares * is_covered[:, None], node), is_covered


def _bending(node: np.ndarray) -> sparse.csr_array:
    """The thin-plate energy, with a little tension to level the surface far from any point."""
    stencils: list[tuple[list[np.ndarray], list[float]]] = [
        ([node[:-2], node[1:-1], node[2:]], [1, -2, 1]),
        ([node[:, :-2], node[:, 1:-1], node[:, 2:]], [1, -2, 1]),
        ([node[:-1, :-1], node[1:, :-1], node[:-1, 1:], node[1:, 1:]], [1.4, -1.4, -1.4, 1.4]),
        ([node[:-1], node[1:]], [0.01, -0.01]),
        ([node[:, :-1], node[:, 1:]], [0.01, -0.01]),
        ([node], [1e-5]),
    ]
    parts = []
    for shifted, factors in stencils:
        is_whole = np.logical_and.reduce([each >= 0 for each in shifted])
        columns = np.column_stack([each[is_whole] for each in shifted])
        parts.append(_rows(columns, np.broadcast_to(factors, columns.shape), node))
    differences = sparse.vstack(parts)
    return _STIFFNESS * (differences.T @ differences)


def _rows(columns: np.ndarray, values: Floats, node: np.ndarray) -> sparse.csr_array:
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return sparse.csr_array(
        (values.ravel(), columns.ravel(), starts), (len(columns), node.max() + 1)
    )
