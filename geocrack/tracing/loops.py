"""Tell a flaw of the mask, which thinning turns into a loop, from an island between cracks."""

import numpy as np

from geocrack.core.pixels import Flags, Ints
from geocrack.core.runs import Runs, best_of_each, dot, largest, turned
from geocrack.tracing import graph
from geocrack.tracing.branches import Branches, at_either_end
from geocrack.tracing.settings import Cleaning


def without_small_loops(branches: Branches, threshold: float, cleaning: Cleaning) -> Branches:
    """Open each loop that is small for the width of its band, at its weakest side.

    Cracks that were connected stay so.
    """
    if at_either_end(branches.is_tip).all():
        return branches
    weak = _weakest_sides(branches, threshold, cleaning)
    if not weak.any():
        return branches
    # A loop with a single side keeps half of it, which may be the end of the crack.
    runs = branches.runs
    is_ring = branches.node[::2] == branches.node[1::2]
    is_first_half = is_ring[runs.owner] & (branches.along <= branches.length[runs.owner] / 2)
    return branches.relinked(branches.links_to(~weak[runs.owner] | is_first_half))


def _weakest_sides(branches: Branches, threshold: float, cleaning: Cleaning) -> Flags:
    """For each branch, whether it is the weakest side of a loop that is too small to be real."""
    face = _faces(branches)
    count = face.max() + 1
    end = np.flatnonzero(face != face[np.arange(len(face)) ^ 1])
    branch = end >> 1
    face = face[end]

    # The shoelace formula gives each face's area.
    runs, points = branches.runs, branches.points
    start = points[runs.first]
    points = points - start.take(runs.owner, axis=0)
    swept = runs.sum(dot(points.take(runs.shifted(-1), axis=0), turned(points)))
    swept += dot(start, turned(points[runs.last]))
    area = np.bincount(face, np.where(end & 1, -swept[branch], swept[branch]), count) / 2
    length = branches.length[branch]
    perimeter = np.bincount(face, length, count) + 1e-9
    own_width = np.bincount(face, length * branches.outline_px[branch], count) / perimeter
    # A hole splits a wide band into thin strands, so the bands that lead up to it count too.
    widest = largest(face, np.maximum(branches.widest_px, 2 * branches.radius_px)[end], count)
    limit = np.maximum(0.7 * own_width, 0.45 * widest) + cleaning.loop_px

    weakest = best_of_each(face, branches.strength[branch])
    branch, face = branch[weakest], face[weakest]
    limit = limit[face] * np.where(branches.probability[branch] < threshold, 2, 1)
    is_small = (area[face] >= 0) & (2 * area[face] / perimeter[face] < limit)
    return np.bincount(branch[is_small], minlength=len(branches)) > 0


def _faces(branches: Branches) -> Ints:
    """For each end, the number of the region on one hand as one enters the branch there."""
    runs, node = branches.runs, branches.node
    second = np.column_stack([runs.first + 1, runs.last - 1]).ravel()
    pixel = branches.vertices["pixel"]
    x, y = (pixel[branches.vertex[second]] - pixel[node]).T
    order = np.lexsort((np.arctan2(y, x), node))
    fans = Runs(np.unique(node, return_counts=True)[1])
    following = np.roll(order, -1)
    following[fans.last] = order[fans.first]
    return graph.components(np.column_stack([order ^ 1, following]), len(node))
