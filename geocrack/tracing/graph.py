"""Graphs as arrays.

`links` is an (n, 2) array of vertex numbers. Link i has ends 2i and 2i + 1, so `links.ravel()`
is the vertex at each end and `end ^ 1` is the other end of the same link.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs, best_of_each, distinct


def degrees(links: Ints, count: int) -> Ints:
    """Return the number of links at each of `count` vertices."""
    return np.bincount(links.ravel(), minlength=count)


def components(links: Ints, count: int) -> Ints:
    """Return the connected component of each vertex, numbered in order of their first vertices."""
    return csgraph.connected_components(_matrix(links, count), directed=False)[1]


def link_groups(links: Ints) -> Ints:
    """Return the connected component of each link."""
    vertices, number = np.unique(links, return_inverse=True)
    number = number.reshape(-1, 2)
    return components(number, len(vertices))[number[:, 0]]


def sorted_links(links: Ints) -> Ints:
    """Return the links in one standard order, without repeats or links from a vertex to itself."""
    a, b = links.astype(np.int64, copy=False).T
    keys = distinct((np.minimum(a, b) << 32 | np.maximum(a, b))[a != b])
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def partners(links: Ints, through: Flags) -> Ints:
    """For each end, return the other end at its vertex if that is marked `through`, or -1."""
    vertex = links.ravel()
    end = np.arange(len(vertex))
    at_both_ends = np.bincount(vertex, end).astype(int)
    return np.where(through.take(vertex), at_both_ends.take(vertex) - end, -1)


def successors(partner: Ints) -> Ints:
    """For the end by which a link is entered, return the end by which the next link is entered.

    The last link of a path is its own successor. `partner` comes from `partners`.
    """
    end = np.arange(len(partner))
    return np.where((following := partner[end ^ 1]) < 0, end, following)


def follow(partner: Ints) -> tuple[Ints, Runs]:
    """String links into paths, given each end's `partner`.

    Returns the end by which each link is entered, path after path, and the paths' layout.
    """
    count = len(partner)
    if not count:
        return partner, Runs(partner)
    paired = np.flatnonzero(partner > np.arange(count))
    path = components(np.column_stack([paired, partner[paired]]) >> 1, count // 2)
    # Each path starts at its first loose end, and a ring at its first end of all.
    start = np.full(path.max() + 1, 2 * count)
    np.minimum.at(start, np.repeat(path, 2), np.arange(count) + count * (partner >= 0))
    start %= count
    # With every path's exit led to the next one's start, a single walk lists them all.
    onward = partner[np.arange(count) ^ 1]
    is_start = np.zeros(count + 1, bool)
    is_start[start] = is_start[-1] = True
    exits = np.flatnonzero(is_start[onward])
    onward[exits] = np.roll(start, -1)[path[exits >> 1]]
    walk = csr_array((np.ones(count), onward, np.arange(count + 1)), shape=(count, count))
    order = csgraph.breadth_first_order(walk, start[0], return_predecessors=False)
    return order.astype(np.int64), Runs(np.bincount(path))


def chains(links: Ints, through: Flags) -> tuple[Ints, Runs]:
    """Return the vertices of each path that passes only `through` vertices, and their layout.

    A ring repeats its first vertex.
    """
    entries, paths = follow(partners(links, through))
    vertex = links.ravel()
    listed = np.insert(vertex[entries], paths.last + 1, vertex[entries[paths.last] ^ 1])
    return listed, Runs(paths.sizes + 1)


def bypass(links: Ints, through: Flags) -> Ints:
    """Return the same graph without the vertices marked `through`, each of which has two links."""
    partner = partners(links, through)
    vertex = links.ravel()
    onward = successors(partner)
    first = np.flatnonzero(partner < 0)
    while (partner[onward[first] ^ 1] >= 0).any():
        onward = onward[onward]
    return sorted_links(np.column_stack([vertex[first], vertex[onward[first] ^ 1]]))


def match(pairs: Ints, cost: Floats) -> Ints:
    """Return a greedy matching: `pairs` are taken cheapest first, and no number is used twice."""
    pairs = pairs[np.argsort(np.round(cost, 6), kind="stable")]
    chosen = [pairs[:0]]
    while len(pairs):
        first_choice = best_of_each(pairs.ravel(), np.zeros(pairs.size)) >> 1
        chosen.append(pairs[np.bincount(first_choice, minlength=len(pairs)) == 2])
        pairs = pairs[~np.isin(pairs, chosen[-1]).any(axis=1)]
    return np.concatenate(chosen)


def find(keys: Ints, wanted: Ints) -> Ints:
    """Return the place of each wanted value among sorted `keys`, or -1 where it is missing."""
    if not len(keys):
        return np.full(len(wanted), -1)
    place = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[place] == wanted, place, -1)


def _matrix(links: Ints, count: int) -> csr_array:
    starts = np.concatenate([[0], np.bincount(links[:, 0], minlength=count).cumsum()])
    others = links[:, 1].take(np.argsort(links[:, 0], kind="stable"))
    return csr_array((np.ones(len(links)), others, starts), shape=(count, count))
