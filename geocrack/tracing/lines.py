"""Smooth centre lines, strung through junctions into whole cracks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs, best_of_each, dot, largest, norm, turned, unit
from geocrack.tracing import graph
from geocrack.tracing.branches import Branches, at_both_ends, at_either_end, pairs_at_nodes
from geocrack.tracing.fragments import VertexKind
from geocrack.tracing.settings import Cleaning

_BLUNTING_DEG = 8
"""How much blunter a band's corner looks from a pixel inside it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Centrelines:
    """Whole cracks as smooth lines, and the vertices on them at which a width can be read.

    Those vertices lie clear of tips and junctions. The last four fields have an entry for each.
    """

    lines: NDArray[np.object_]
    branch: Ints
    """The branches, crack after crack."""
    cracks: Runs
    """The layout of `branch`."""
    vertex: Ints
    crack: Ints
    """An index into `lines`."""
    along_px: Floats
    tangent: Floats


class _Polylines(NamedTuple):
    """One line for each branch, end to end."""

    points: Floats
    runs: Runs


def centrelines_of(branches: Branches, cleaning: Cleaning) -> Centrelines:
    """Smooth the branches, and string them through their junctions into whole cracks."""
    # Thinning bends a line within about one width of a tip or a junction.
    bent_px = 2 * branches.radius_px + 1
    bent_px[~branches.is_tip & ~branches.is_junction] = 0
    point, heading = branches.approach(bent_px, np.where(branches.is_tip, 8, 12))
    end_xy = _end_points(branches, bent_px, point, heading)
    is_clear = branches.is_plain & _is_clear(branches, bent_px, end_xy, heading)
    kept, rough = _without_bent_ends(branches, is_clear, end_xy)

    rough_along = rough.runs.along(rough.points)
    sigma_px = np.maximum(cleaning.smoothing_px, 0.3 * branches.outline_px)
    smooth = _smoothed(rough.points, rough.runs, rough_along, sigma_px)
    tolerance_px = cleaning.tolerance_px * sigma_px / cleaning.smoothing_px
    pieces = shapely.simplify(
        shapely.linestrings(smooth.points, indices=smooth.runs.owner),
        np.minimum(tolerance_px, _loop_limit(branches)),
        preserve_topology=False,
    )

    entries, cracks = graph.follow(_through_pairs(branches, heading, cleaning))
    branch = entries >> 1
    backwards = (entries & 1) == 1
    length_px = shapely.length(pieces)[branch]
    start_px = np.cumsum(length_px) - length_px
    start_px -= start_px[cracks.first][cracks.owner]

    # The clear vertices in the order of their cracks. `place` is their branch's place in `branch`.
    item, strung = rough.runs.gather(branch, backwards)
    is_read = is_clear[kept][item]
    item = item[is_read]
    place = strung.owner[is_read]
    share = rough_along / np.maximum(rough_along[rough.runs.last], 1e-9)[rough.runs.owner]
    tangent = _tangents(smooth, rough.runs.owner[item], share[item])
    share = np.where(backwards[place], 1 - share[item], share[item])
    return Centrelines(
        lines=_strung_together(pieces, branch, backwards, cracks),
        branch=branch,
        cracks=cracks,
        vertex=branches.vertex[kept][item],
        crack=cracks.owner[place],
        along_px=start_px[place] + share * length_px[place],
        tangent=np.where(backwards[place, None], -tangent, tangent),
    )


def _without_bent_ends(
    branches: Branches, is_clear: Flags, end_xy: Floats
) -> tuple[Flags, _Polylines]:
    """The items that are kept, and the lines through them, with their ends moved to `end_xy`."""
    runs = branches.runs
    kept = is_clear.copy()
    kept[runs.ends] = True
    # A loop that lies wholly within its junction keeps what shape it has.
    kept |= ((runs.sum(kept) < 4) & (branches.node[::2] == branches.node[1::2]))[runs.owner]
    points = branches.points.copy()
    points[runs.ends] = end_xy
    return kept, _Polylines(points[kept], Runs.of(runs.owner[kept], len(runs)))


def _tangents(lines: _Polylines, line: Ints, share: Floats) -> Floats:
    """The direction of evenly sampled lines, at a share of their length."""
    points, runs = lines
    nearest = runs.first[line] + np.rint(share * (runs.sizes - 1)[line]).astype(int)
    return unit(points[runs.shifted(1)[nearest]] - points[runs.shifted(-1)[nearest]])


def _strung_together(
    pieces: NDArray[np.object_], branch: Ints, backwards: Flags, cracks: Runs
) -> NDArray[np.object_]:
    """One LineString for each crack, from its branches' `pieces` in order."""
    xy, owner = shapely.get_coordinates(pieces, return_index=True)
    item, strung = Runs.of(owner, len(pieces)).gather(branch, backwards)
    is_new = (strung.rank > 0) | (cracks.rank == 0)[strung.owner]  # two pieces share a junction
    crack = cracks.owner[strung.owner[is_new]]
    return np.asarray(shapely.linestrings(xy[item[is_new]], indices=crack))


def _end_points(branches: Branches, bent_px: Floats, point: Floats, heading: Floats) -> Floats:
    """Tips straight ahead of their branches, and junctions where their branches' lines meet."""
    xy = branches.xy[branches.node]
    ahead = dot(xy - point, heading) - _overshoot_px(branches, xy - point, heading)
    tips = point + heading * np.maximum(ahead, 0)[:, None]

    # Least squares on the distances to the lines, with a weak pull to where thinning put it.
    _, node = np.unique(branches.node, return_inverse=True)
    normal = turned(heading)
    weight = np.minimum(np.repeat(branches.length, 2) / (3 * bent_px + 6), 1) ** 2
    pull = weight * dot(point - xy, normal)
    x, y = normal.T
    xx, yy = (np.bincount(node, weight * axis * axis)[node] + 0.02 for axis in (x, y))
    cross, px, py = (np.bincount(node, term)[node] for term in (weight * x * y, pull * x, pull * y))
    move = np.column_stack([yy * px - cross * py, xx * py - cross * px])
    move /= (xx * yy - cross**2)[:, None]
    room = -largest(node, -np.repeat(branches.length, 2) / 2.5, len(node), -np.inf)[node]
    move = unit(move) * np.minimum(norm(move), np.minimum(2 * bent_px, room))[:, None]
    return np.select(
        [branches.is_tip[:, None], branches.is_junction[:, None]], [tips, xy + move], xy
    )


def _overshoot_px(branches: Branches, last_leg: Floats, heading: Floats) -> Floats:
    """How far a band's sharp corner lies beyond its middle, where the band ends on a slant.

    Thinning runs into that corner. Seen from a pixel inside it, it looks a little blunter.
    """
    aside = np.minimum(np.abs(dot(last_leg, turned(heading))), branches.radius_px)
    corner_deg = branches.vertices["corner_deg"][branches.node]
    slant = np.radians(np.clip(90 + _BLUNTING_DEG - corner_deg.astype(float), 0, 40))
    aside *= np.clip(branches.radius_px / 1.5 - 1.5, 0, 1)  # any narrow band looks sharp
    return aside * np.tan(slant) * (branches.vertices["kind"][branches.node] == VertexKind.TIP)


def _is_clear(branches: Branches, bent_px: Floats, end_xy: Floats, heading: Floats) -> Flags:
    """The items that lie beyond the bent stretch at both ends, wherever those ends have moved."""
    retreat = np.maximum(dot(branches.xy[branches.node] - end_xy, heading), 0)
    margin = (bent_px + retreat * branches.is_junction).reshape(-1, 2)[branches.runs.owner]
    left = branches.length[branches.runs.owner] - branches.along
    return (branches.along > margin[:, 0]) & (left > margin[:, 1])


def _smoothed(points: Floats, runs: Runs, along: Floats, sigma_px: Floats) -> _Polylines:
    """Lines resampled evenly and smoothed, with their ends held still.

    Smoothing alone shrinks every bend. Smoothing what it removed and adding that back (Tukey's
    twicing) restores the bends but not the staircase.
    """
    length = along[runs.last]
    even = Runs(np.maximum(np.ceil(np.round(length / sigma_px, 6)).astype(int), 3) + 1)
    distance = even.rank * (length / (even.sizes - 1))[even.owner]
    points_even = runs.points_at(points, along, even.owner, distance)
    points_even[even.ends] = points[runs.ends]
    ends = even.ends

    def blurred(values: Floats) -> Floats:
        for _ in range(3):
            mixed = values.copy()
            mixed[1:-1] = (values[:-2] + values[2:]) / 4 + values[1:-1] / 2
            mixed[ends] = values[ends]
            values = mixed
        return values

    once = blurred(points_even)
    return _Polylines(once + blurred(points_even - once), even)


def _loop_limit(branches: Branches) -> Floats:
    """A tolerance that cannot collapse a branch, even one that ends where it began."""
    return branches.length / 50


def _through_pairs(branches: Branches, heading: Floats, cleaning: Cleaning) -> Ints:
    """For each end, the end that carries the same crack on through its junction, or -1."""
    pairs = pairs_at_nodes(branches.node, np.flatnonzero(branches.is_junction))
    a, b = pairs.T
    # The longer view keeps a jagged crack from turning off into a branch.
    course = unit(heading + branches.approach(branches.radius_px, 30)[1])
    turn = np.degrees(np.arccos(np.clip(-dot(course[a], course[b]), -1, 1)))
    unlike = np.abs(np.log(branches.outline_px[a >> 1] / branches.outline_px[b >> 1]))
    aside = _side_branch_cost_deg(branches)
    # Where three branches meet, one of them always ends on the crack that the other two make.
    good = (turn <= cleaning.junction_turn_deg) | (branches.degree[branches.node[a]] == 3)
    a, b = graph.match(pairs[good], (turn + 30 * unlike + aside[a] + aside[b])[good]).T
    partner = np.full(len(branches.node), -1)
    partner[a], partner[b] = b, a
    return partner


def _side_branch_cost_deg(branches: Branches) -> Floats:
    """For each end, how unlikely its branch is to be the main crack, in degrees of turn."""
    twig = np.maximum(1 - branches.length / (40 + 4 * branches.outline_px), 0)
    cost = 60 * twig * at_either_end(branches.is_tip) + 60 * (1 - branches.probability)
    # A crack that parts round an island must take the same side at both of its ends.
    a, b = np.sort(branches.node.reshape(-1, 2), axis=1).T
    is_detour = at_both_ends(branches.degree[branches.node] == 3)
    is_detour[best_of_each(a << 32 | b, -branches.strength)] = False
    is_detour &= branches.length < 40 * branches.outline_px
    return np.repeat(cost + 180 * is_detour, 2)
