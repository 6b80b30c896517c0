"""Graphs as arrays.

`links` is an (n, 2) array of vertex numbers. Link i has ends 2i and 2i + 1, so `links.ravel()`
is the vertex at each end and `end ^ 1` is the other end of the same link.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs, best_of_each, distinct


def degrees(links: Ints, count: int) -> Ints:
    return np.bincount(links.ravel(), minlength=count)


def components(links: Ints, count: int) -> Ints:
    """The number of the connected part that each vertex lies in, by order of first vertex."""
    return csgraph.connected_components(_matrix(links, count), directed=False)[1]


def link_groups(links: Ints) -> Ints:
    """The number of the connected part that each link lies in."""
    vertices, number = np.unique(links, return_inverse=True)
    number = number.reshape(-1, 2)
    return components(number, len(vertices))[number[:, 0]]


def tidy(links: Ints) -> Ints:
    """Links in one standard order, with no repeats and none from a vertex to itself."""
    a, b = links.astype(np.int64, copy=False).T
    keys = distinct((np.minimum(a, b) << 32 | np.maximum(a, b))[a != b])
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def partners(links: Ints, through: Flags) -> Ints:
    """For each end, the other end at its vertex if that is marked `through`, or else -1."""
    vertex = links.ravel()
    end = np.arange(len(vertex))
    both = np.bincount(vertex, end).astype(int)
    return np.where(through.take(vertex), both.take(vertex) - end, -1)


def successors(partner: Ints) -> Ints:
    """For the end by which a link is entered, that of the next link, or itself if there is none."""
    end = np.arange(len(partner))
    return np.where((following := partner[end ^ 1]) < 0, end, following)


def follow(partner: Ints) -> tuple[Ints, Runs]:
    """String links into paths. Gives the end by which each link is entered, path after path."""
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
    """The vertices of each path that passes only `through` vertices. A ring repeats its first."""
    entries, paths = follow(partners(links, through))
    vertex = links.ravel()
    listed = np.insert(vertex[entries], paths.last + 1, vertex[entries[paths.last] ^ 1])
    return listed, Runs(paths.sizes + 1)


def bypass(links: Ints, through: Flags) -> Ints:
    """The same graph without the vertices marked `through`, each of which has two links."""
    partner, vertex = partners(links, through), links.ravel()
    onward, first = successors(partner), np.flatnonzero(partner < 0)
    while (partner[onward[first] ^ 1] >= 0).any():
        onward = onward[onward]
    return tidy(np.column_stack([vertex[first], vertex[onward[first] ^ 1]]))


def match(pairs: Ints, cost: Floats) -> Ints:
    """Choose among `pairs`, cheapest first, so that no number is used twice."""
    pairs = pairs[np.argsort(np.round(cost, 6), kind="stable")]
    chosen = [pairs[:0]]
    while len(pairs):
        first_choice = best_of_each(pairs.ravel(), np.zeros(pairs.size)) >> 1
        chosen.append(pairs[np.bincount(first_choice, minlength=len(pairs)) == 2])
        pairs = pairs[~np.isin(pairs, chosen[-1]).any(axis=1)]
    return np.concatenate(chosen)


def find(keys: Ints, wanted: Ints) -> Ints:
    """The place of each wanted value among sorted `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    place = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[place] == wanted, place, -1)


def _matrix(links: Ints, count: int) -> csr_array:
    starts = np.concatenate([[0], np.bincount(links[:, 0], minlength=count).cumsum()])
    others = links[:, 1].take(np.argsort(links[:, 0], kind="stable"))
    return csr_array((np.ones(len(links)), others, starts), shape=(count, count))
