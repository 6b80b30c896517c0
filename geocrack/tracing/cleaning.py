"""Turn a raw skeleton into the cracks that an inspector would draw."""

import numpy as np

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs, best_of_each, dot, largest, norm, unit
from geocrack.tracing import graph
from geocrack.tracing.branches import Branches, at_both_ends, at_either_end
from geocrack.tracing.bridges import bridges
from geocrack.tracing.fragments import VertexKind
from geocrack.tracing.loops import without_small_loops
from geocrack.tracing.settings import Cleaning

_PRUNING_ROUNDS = 64
"""Only a guard against an endless loop: pruning stops when nothing changes."""
_BRIDGING_ROUNDS = 2
"""Pieces that the first round joined have a surer direction, and may bridge longer gaps."""
_CLEAR_SHARE = 0.45
"""The share of a crack's usual depth at which the image shows it clearly."""
_MOST_FORKS = 4
"""More forks than this in a cluster are a patch of crazing, and not one crossing."""


def clean(branches: Branches, threshold: float, cleaning: Cleaning) -> Branches:
    """Prune spurs, open small loops, bridge gaps and drop faint or short lines.

    `threshold` is the probability that a crack must reach somewhere along it.
    """
    branches = _pruned(branches, threshold, cleaning)
    for _ in range(_BRIDGING_ROUNDS):
        links = bridges(branches, cleaning)
        if not len(links):
            break
        branches = branches.relinked(np.concatenate([branches.links, links]))
        branches = _pruned(branches, threshold, cleaning)
    branches = _without_unseen_tails(branches, threshold, cleaning)
    branches = _pruned(branches, threshold, cleaning, faint_spur_px=3 * cleaning.spur_px)
    if cleaning.calibration is not None:
        branches = _without_doubtful_ends(branches, threshold, cleaning)
    branches = branches.without(_is_faint_or_short(branches, threshold, cleaning))
    branches = branches.without(_is_in_hidden_ground(branches, cleaning))
    return _with_crossings_merged(branches)


def _pruned(
    branches: Branches, threshold: float, cleaning: Cleaning, faint_spur_px: float = 0
) -> Branches:
    """Open small loops and drop spurs until neither is left."""
    for _ in range(_PRUNING_ROUNDS):
        before = branches
        # Loops first: what looks like a spur on one may be the crack's true tip.
        branches = without_small_loops(branches, threshold, cleaning)
        if branches is not before:
            continue
        is_faint = branches.probability < threshold
        branches = _without_spurs(branches, np.maximum(cleaning.spur_px, faint_spur_px * is_faint))
        if branches is before:
            break
    return branches


def _without_spurs(branches: Branches, spur_px: Floats) -> Branches:
    """Drop short dead ends. Where a crack ends in a fan of them, they become one tip."""
    end = np.flatnonzero(branches.is_junction & branches.is_tip[np.arange(len(branches.node)) ^ 1])
    width = np.maximum(2 * branches.radius_px, branches.widest_px)[end]
    width = np.maximum(width, branches.outline_px[end >> 1])
    # What is left of an opened loop has no true tip, and lies alongside the crack.
    width *= np.where(branches.vertices["kind"][branches.node[end ^ 1]] == VertexKind.TIP, 1, 2.5)
    end = end[branches.length[end >> 1] < width + spur_px[end >> 1]]
    if not len(end):
        return branches
    node = branches.node[end]
    # A piece that is nothing but spurs keeps its longest as a trunk.
    alone = np.flatnonzero(np.bincount(node)[node] == branches.degree[node])
    end = np.delete(end, alone[best_of_each(node[alone], -branches.length[end[alone] >> 1])])
    kept = np.ones(len(branches), bool)
    kept[end >> 1] = False

    node = branches.node[end]
    end = end[np.bincount(node)[node] == branches.degree[node] - 1]
    end = end[np.argsort(branches.node[end], kind="stable")]
    node = branches.node[end]
    tip = branches.node[end ^ 1]
    length = branches.length[end >> 1]
    fans = Runs(np.unique(node, return_counts=True)[1])
    longest = best_of_each(node, -length)
    xy = branches.xy.copy()
    xy[tip[longest]] = np.column_stack([fans.mean(axis, length**2 + 1e-9) for axis in xy[tip].T])
    links = np.concatenate([branches.links_of(kept), np.column_stack([node, tip])[longest]])
    return Branches(branches.vertices, xy, graph.sorted_links(links))


def _without_unseen_tails(branches: Branches, threshold: float, cleaning: Cleaning) -> Branches:
    """Cut loose ends back through the stretch where the image is blank."""
    runs = branches.runs
    reading = branches.vertices.take(branches.vertex)["reading"]
    is_read = np.isfinite(reading["missing_px"])
    is_sure = branches.field("probability") >= round(255 * threshold)
    depth = np.where(is_read, np.abs(reading["depth"]), 0).astype(float)
    usual = runs.mean(depth, is_read & is_sure)
    is_seen = is_sure | (runs.running_median(depth, 2) > cleaning.tail_share * usual[runs.owner])
    # Where the image shows nearly all of a crack plainly, it also overrules a sure network.
    is_clear = is_read & (depth > _CLEAR_SHARE * usual[runs.owner])
    is_plain = (runs.mean(is_clear, is_read) > 0.8)[runs.owner]
    is_blank = is_read & ~is_clear | (branches.field("kind") == VertexKind.TIP)
    from_end_px = np.minimum(branches.along, branches.length[runs.owner] - branches.along)
    is_blank &= from_end_px < cleaning.tail_px
    is_seen &= ~(is_plain & is_blank & (branches.field("probability") < 255))
    seen = runs.owner[is_seen]
    rank = runs.rank[is_seen].astype(float)
    first = -largest(seen, -rank, len(runs), -np.inf)
    last = largest(seen, rank, len(runs))
    # The crack ends between its last seen vertex and the next, so the next is kept.
    start, stop = (branches.is_tip.reshape(-1, 2) & (usual > 0)[:, None]).T
    cut = start[runs.owner] & (runs.rank < first[runs.owner])
    cut |= stop[runs.owner] & (runs.rank > last[runs.owner] + 1)
    cut &= runs.rank > 0
    return branches.relinked(branches.links_to(~cut)) if cut.any() else branches


def _without_doubtful_ends(branches: Branches, threshold: float, cleaning: Cleaning) -> Branches:
    """Drop dead ends of low confidence. Other branches stay, so that no crack is cut in two."""
    for _ in range(_PRUNING_ROUNDS):
        confidence = cleaning.confidence(branches.probability, branches.length)
        doubtful = at_either_end(branches.is_tip) & (confidence < cleaning.doubt_ratio * threshold)
        if not doubtful.any():
            break
        branches = branches.without(doubtful)
    return branches


def _is_faint_or_short(branches: Branches, threshold: float, cleaning: Cleaning) -> Flags:
    """For each branch, whether its connected cracks are too faint or too short as a whole."""
    network = branches.network
    count = len(branches)
    peak = largest(network[branches.runs.owner], branches.field("probability"), count)
    length = np.bincount(network, branches.length, count).astype(float)
    # A blot is no longer than it is wide.
    width = np.bincount(network, branches.length * branches.outline_px, count) / (length + 1e-9)
    short = length < np.maximum(cleaning.shortest_px, 1.5 * width)
    faint = peak < round(255 * threshold)
    if cleaning.calibration is not None:
        mean = np.bincount(network, branches.length * branches.probability, count) / (length + 1e-9)
        odds = cleaning.alone_odds * threshold / (1 - threshold)
        faint |= cleaning.confidence(mean, length) < odds / (1 + odds)
    return (faint | short)[network]


def _is_in_hidden_ground(branches: Branches, cleaning: Cleaning) -> Flags:
    """For each branch, whether it lies off the surface, as a gap in a tree's crown does."""
    owner = branches.network[branches.runs.owner]
    excess = branches.field("hidden") / 255 - cleaning.most_hidden
    return (np.bincount(owner, excess, len(branches)) > 0)[branches.network]


def _with_crossings_merged(branches: Branches) -> Branches:
    """Thinning splits a crossing into two forks and a stub between them. Make it one junction."""
    between = at_both_ends(branches.is_junction) & (branches.node[::2] != branches.node[1::2])
    width = branches.radius_px[::2] + branches.radius_px[1::2]
    stub = between & (branches.length < width + 2)
    stub |= between & (branches.length < 4 * width + 4) & _joins_straight_pairs(branches, stub)
    cluster = graph.link_groups(branches.node.reshape(-1, 2)[stub])
    stub[stub] = np.bincount(cluster)[cluster] < _MOST_FORKS
    if not stub.any():
        return branches
    nodes, number = np.unique(branches.node[np.repeat(stub, 2)], return_inverse=True)
    group = graph.components(number.reshape(-1, 2), len(nodes))
    _, first, size = np.unique(group, return_index=True, return_counts=True)
    centre = np.column_stack([np.bincount(group, axis) / size for axis in branches.xy[nodes].T])
    spread = 2 * norm(branches.xy[nodes] - centre[group]) + branches.vertices["outline_px"][nodes]

    vertices = branches.vertices.copy()
    xy = branches.xy.copy()
    leader = np.arange(len(branches.xy))
    xy[nodes[first]] = centre
    vertices["outline_px"][nodes[first]] = largest(group, spread, len(first))
    leader[nodes] = nodes[first][group]
    merged = Branches(vertices, xy, graph.sorted_links(leader[branches.links_of(~stub)]))
    is_ring = merged.node[::2] == merged.node[1::2]
    return merged.without(is_ring & (merged.length < 3 * merged.outline_px + 16))


def _joins_straight_pairs(branches: Branches, taken: Flags) -> Flags:
    """Whether each branch is the shared stretch of two cracks that cross at a shallow angle."""
    crowded = np.zeros(len(branches.xy), bool)
    crowded[branches.node[np.repeat(taken, 2)]] = True
    three = (branches.degree[branches.node] == 3) & ~crowded[branches.node]
    end = np.flatnonzero(three)
    trios = end[np.argsort(branches.node[end], kind="stable")].reshape(-1, 3)
    others = np.zeros((len(three), 2), int)
    others[trios] = np.stack([np.roll(trios, 1, axis=1), np.roll(trios, 2, axis=1)], axis=2)
    point, heading = branches.approach(2 * branches.radius_px)

    def in_line(a: Ints, b: Ints) -> Flags:
        across = unit(point[b] - point[a])
        return np.minimum(dot(heading[a], across), -dot(heading[b], across)) > np.cos(0.3)

    (a, b), (c, d) = others[::2].T, others[1::2].T
    crossing = in_line(a, c) & in_line(b, d) | in_line(a, d) & in_line(b, c)
    return crossing & ~at_either_end(~three)
