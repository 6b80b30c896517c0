"""Join the fragments of many tiles into the graph that one huge tile would have given."""

import numpy as np
import scipy
from numpy.typing import NDArray

from geocrack.core.pixels import Flags, Ints
from geocrack.core.runs import distinct, norm
from geocrack.tracing import graph
from geocrack.tracing.fragments import MASK_HALO_PX, Fragments, VertexKind

NEAR_MISS_PX = 2 * MASK_HALO_PX
"""How far apart two tiles may put the skeleton of a band that is wider than their halos."""


def join(fragments: Fragments) -> tuple[NDArray[np.void], Ints]:
    """Link the fragments across their seams, and return the vertices and their links.

    Vertices are in reading order, and those that only marked a seam are gone.
    """
    keys = _keys(fragments.vertices["pixel"])
    order = np.argsort(keys, kind="stable")
    number = np.empty_like(order)
    number[order] = np.arange(len(order))
    vertices = fragments.vertices.take(order)

    here = number[fragments.seams[:, 0]]
    there = graph.find(keys[order], _keys(fragments.seams[:, 1:]))
    met = there >= 0
    links = np.concatenate([number[fragments.links], np.column_stack([here, there])[met]])
    loose = distinct(here[~met])
    links = graph.sorted_links(np.concatenate([links, _near_misses(vertices, loose, links)]))

    through: Flags = (vertices["kind"] == VertexKind.SEAM) & (
        graph.degrees(links, len(vertices)) == 2
    )
    renumbered = np.cumsum(~through) - 1
    return vertices.compress(~through), renumbered[graph.bypass(links, through)]


def _near_misses(vertices: NDArray[np.void], loose: Ints, links: Ints) -> Ints:
    """Links across borders where two tiles thinned a very wide band differently."""
    if len(loose) < 2:
        return links[:0]
    xy = vertices["pixel"][loose].astype(float)
    pairs = graph.sorted_links(
        scipy.spatial.KDTree(xy).query_pairs(NEAR_MISS_PX, output_type="ndarray")
    )
    return loose[graph.match(pairs, norm(xy[pairs[:, 0]] - xy[pairs[:, 1]]))]


def _keys(pixel: Ints) -> Ints:
    return (pixel[:, 1].astype(np.int64) << 32) + pixel[:, 0]
