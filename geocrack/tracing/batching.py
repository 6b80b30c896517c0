"""Split a large job into batches of cracks that cannot affect each other."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import scipy

from geocrack.core.grid import Box
from geocrack.core.pixels import Flags, Ints
from geocrack.core.runs import distinct
from geocrack.tracing import graph
from geocrack.tracing.fragments import Fragments, VertexKind, positions
from geocrack.tracing.joining import NEAR_MISS_PX

BATCH_VERTICES = 100_000
"""About 45 MB of working memory. One set of connected cracks is never split."""


def batches(tiles: Iterable[Fragments], reach_px: float) -> Iterator[Fragments]:
    """Yield the tiles' fragments merged into batches of bounded size.

    No loose end lies within `reach_px` of a crack in another batch, so each batch can be traced
    alone.
    """
    parts = [part for part in tiles if len(part.vertices)]
    if sum(len(part.vertices) for part in parts) <= BATCH_VERTICES:
        yield Fragments.merge(parts)
        return
    clusters = _clusters(parts, reach_px)
    size = np.bincount(np.concatenate(clusters))
    batch = (np.cumsum(size) - size) // BATCH_VERTICES

    members = defaultdict(list)
    for part, cluster in zip(parts, clusters, strict=True):
        for number in distinct(batch[cluster]).tolist():
            members[number].append((part, cluster))
    for number, held in members.items():
        yield Fragments.merge(part.take(batch[cluster] == number) for part, cluster in held)


def split_finished(
    parts: list[Fragments], awaited: Collection[Box], reach_px: float
) -> tuple[list[Fragments], list[Fragments]]:
    """Split fragments into those that no tile still `awaited` can affect, and the rest."""
    boxes = np.reshape(list(awaited), (-1, 2, 2))[..., ::-1]
    margin_px = NEAR_MISS_PX + reach_px
    low = boxes[:, 0] - margin_px
    high = boxes[:, 1] + margin_px

    def is_exposed(pixel: Ints) -> Flags:
        near = ((low <= pixel.max(axis=0)) & (high >= pixel.min(axis=0))).all(axis=1)
        exposed = np.zeros(len(pixel), bool)
        for first, last in zip(low[near], high[near], strict=True):
            exposed |= ((pixel >= first) & (pixel <= last)).all(axis=1)
        return exposed

    pairs = list(zip(parts, _clusters(parts, reach_px), strict=True))
    is_open = np.zeros(max(cluster.max() for _, cluster in pairs) + 1, bool)
    for part, cluster in pairs:
        is_open[cluster[is_exposed(part.vertices["pixel"])]] = True
    done, rest = (
        [part.take(kept) for part, cluster in pairs if (kept := flags[cluster]).any()]
        for flags in (~is_open, is_open)
    )
    return done, rest


def _clusters(parts: list[Fragments], reach_px: float) -> list[Ints]:
    """For each vertex of each part, the number of the cluster of cracks that it is traced with."""
    pieces = []
    count = 0
    for part in parts:
        pieces.append(graph.components(part.links, len(part.vertices)) + count)
        count = pieces[-1].max() + 1
    cluster = graph.components(_neighbours(parts, pieces, reach_px), count)
    return [cluster[piece] for piece in pieces]


def _neighbours(parts: list[Fragments], pieces: list[Ints], reach_px: float) -> Ints:
    """Pairs of pieces, one of which has a loose end near the other. A pruned fork becomes one."""
    ends_xy, ends_piece = [], []
    for part, piece in zip(parts, pieces, strict=True):
        is_end = part.vertices["kind"] >= VertexKind.TIP
        is_end[part.seams[:, 0]] = True
        ends_xy.append(positions(part.vertices[is_end]))
        ends_piece.append(piece[is_end])
    ends = scipy.spatial.KDTree(np.concatenate(ends_xy))
    end_piece = np.concatenate(ends_piece)
    seams = [(part.seams, piece) for part, piece in zip(parts, pieces, strict=True)]
    seam_piece = np.concatenate([piece[seam[:, 0]] for seam, piece in seams])
    beyond = scipy.spatial.KDTree(np.concatenate([seam[:, 1:] for seam, _ in seams]))
    pairs = [seam_piece[beyond.query_pairs(NEAR_MISS_PX + 3, output_type="ndarray")]]
    for part, piece in zip(parts, pieces, strict=True):
        tree = scipy.spatial.KDTree(
            positions(part.vertices), leafsize=64, balanced_tree=False, compact_nodes=False
        )
        near = tree.sparse_distance_matrix(ends, reach_px, output_type="ndarray")
        pairs.append(graph.sorted_links(np.column_stack([piece[near["i"]], end_piece[near["j"]]])))
    return np.concatenate(pairs)
