"""Block and alligator cracking, found where cracks close many adjoining cells.

A cell that is small enough is a piece of pavement, in the standards' sense. The standard sets the
sizes of the pieces. The other thresholds were chosen by judgement.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.cells import Cells
from geocrack.condition.lines import connected_groups, run_starts
from geocrack.condition.standard import ALLIGATOR, BLOCK, Standard
from geocrack.core.pixels import Floats, Ints
from geocrack.geo.polygons import polygonal
from geocrack.runner import Pool

_LONGEST_PIECE_M = 10
_SMALLEST_PIECE_M2 = 0.0009
"""A smaller cell is a stone that one crack passes on both sides."""
_LARGEST_OUTLIER = 3
"""A piece among small ones may have this many times the standard's largest area."""
_LEAP = 0.6
"""The widest gap in the side of an alligator piece, as a share of the largest piece's side."""
_FRINGE_M = 1.0
_OPENING = 2.5
"""A pattern takes in the open cells at its fringe, this deep and this many pieces wide."""
_TOLERANCE_M = 0.005
"""Cracks and outlines are simplified by this much."""
_BATCH_VERTICES = 30_000
_TILE_M = 200
_HALO_M = 16
"""Connected cracks with more vertices than a batch are taken a tile at a time, with this halo."""
_CHUNK_CRACKS = 50_000
_GROW = np.array([-1, -1, 1, 1])


class _Batch(NamedTuple):
    cracks: NDArray
    tile: shapely.Polygon | None = None
    """What to clip the patterns to, if the cracks are only a part of those that are connected."""


class _Rule(NamedTuple):
    type: int
    largest_piece_m2: float
    fewest_pieces: int
    fringed_piece_m2: float
    """A block pattern of pieces up to this size may be alligator, and so takes in open cells."""
    longest_m: float = np.inf


def find_cell_patterns(cracks: NDArray, standard: Standard, pool: Pool) -> pd.DataFrame:
    """Return the areas of block and alligator cracking, the alligator ones first.

    Each has its `type`, its `geometry`, and `piece_m`, the side of its median piece.
    """
    rules = _rules(standard)
    gap_m = standard.geometry.gap_m
    fewest = min((rule.fewest_pieces for rule in rules), default=0)
    # Two cracks that meet twice close a cell too, but make no loop of the graph of cracks.
    rows, group = _with_loops(cracks if rules else cracks[:0], gap_m, fewest // 2, pool)
    found = pool.map(partial(_patterns_in, rules, gap_m), _batches(cracks[rows], group))
    patterns = pd.DataFrame(
        [row for batch in found for row in batch], columns=["type", "piece_m", "geometry"]
    )
    return patterns.sort_values("type", ascending=False, kind="stable", ignore_index=True)


def _rules(standard: Standard) -> list[_Rule]:
    """The standard's rules, in the order in which they take cells."""
    alligator, block = standard.alligator, standard.block
    either_m2 = alligator.either_m2[1] if alligator else 0
    rules = []
    if alligator and block and block.shortest_m:  # too short to be block, so alligator if it may be
        rules.append(
            _Rule(ALLIGATOR, either_m2, alligator.fewest_pieces, either_m2, block.shortest_m)
        )
    for kind, grading in ((ALLIGATOR, alligator), (BLOCK, block)):
        if grading:
            rules.append(_Rule(kind, grading.largest_piece_m2, grading.fewest_pieces, either_m2))
    return rules


def _patterns_in(
    rules: list[_Rule], gap_m: float, batch: _Batch
) -> list[tuple[int, float, shapely.Geometry]]:
    cracks = shapely.simplify(batch.cracks, _TOLERANCE_M, preserve_topology=False)
    if batch.tile:
        cracks = shapely.clip_by_rect(cracks, *(batch.tile.bounds + _HALO_M * _GROW))
        cracks = shapely.get_parts(cracks)
    cracks = cracks[shapely.length(cracks) > 0]
    if not len(cracks):
        return []
    alligator_m2 = [rule.largest_piece_m2 for rule in rules if rule.type == ALLIGATOR]
    cells = Cells(cracks, gap_m, leap_m=_LEAP * max(alligator_m2, default=0) ** 0.5)
    found = []
    for kind, piece_m, areas in _classify(cells, rules):
        areas = shapely.simplify(areas, _TOLERANCE_M, preserve_topology=False)
        if batch.tile:
            is_cut = ~shapely.covers(batch.tile, areas)
            areas[is_cut] = polygonal(shapely.intersection(areas[is_cut], batch.tile))
        found += [(kind, *pattern) for pattern in zip(piece_m, areas, strict=True)]
    return found


def _classify(cells: Cells, rules: list[_Rule]) -> Iterator[tuple[int, Floats, NDArray]]:
    """For each rule that finds any: its type, and each pattern's median piece side and outline."""
    cell, neighbour, area_m2 = cells.cell, cells.neighbour, cells.area_m2
    is_free = (area_m2 > -1e-9) & (area_m2 <= max(rule.largest_piece_m2 for rule in rules))
    is_free &= cells.span_m(np.arange(len(area_m2))) < _LONGEST_PIECE_M
    is_piece = is_free & (area_m2 > _SMALLEST_PIECE_M2)
    piece_m2 = np.where(is_piece, np.round(area_m2, 4), np.nan)
    # Pieces vary, so each is judged by the median of itself and its neighbours.
    around_m2 = pd.Series(piece_m2[neighbour]).groupby(cell).median().fillna(0).to_numpy()
    for rule in rules:
        fits = is_free & (around_m2 <= rule.largest_piece_m2)
        fits &= area_m2 <= _LARGEST_OUTLIER * rule.largest_piece_m2
        linked = fits[cell] & fits[neighbour]
        group = connected_groups(cell[linked], neighbour[linked], len(area_m2))
        fits &= np.bincount(group, fits & is_piece)[group] >= rule.fewest_pieces
        fits &= cells.span_m(group) < rule.longest_m
        if not fits.any():
            continue
        is_free &= ~fits
        pattern = np.full(len(area_m2), -1)
        _, pattern[fits] = np.unique(group[fits], return_inverse=True)
        piece_m = np.sqrt(pd.Series(piece_m2[fits]).groupby(pattern[fits]).median().to_numpy())
        has_fringe = (rule.type == ALLIGATOR) | (piece_m**2 <= rule.fringed_piece_m2)
        yield (
            rule.type,
            piece_m,
            cells.outlines(pattern, _OPENING * piece_m * has_fringe, _FRINGE_M),
        )


def _with_loops(cracks: NDArray, gap_m: float, fewest: int, pool: Pool) -> tuple[Ints, Ints]:
    """The rows and the sorted groups of the connected cracks that make at least `fewest` loops."""
    tree = shapely.STRtree(cracks)

    def touching(start: int) -> Ints:
        boxes = shapely.bounds(cracks[start : start + _CHUNK_CRACKS]) + gap_m * _GROW
        first, second = tree.query(shapely.box(*boxes.T))
        pairs = np.array([first + start, second], np.int32)[:, first + start < second]
        return pairs[:, shapely.dwithin(*cracks[pairs], gap_m)]

    first, second = np.hstack([*pool.map(touching, range(0, len(cracks) + 1, _CHUNK_CRACKS))])
    group = connected_groups(first, second, len(cracks))
    link_count = np.bincount(group[first], minlength=len(cracks))
    loop_count = link_count - np.bincount(group, minlength=len(cracks)) + 1
    rows = np.flatnonzero(loop_count[group] >= fewest)
    rows = rows[np.argsort(group[rows], kind="stable")]
    return rows, group[rows]


def _batches(cracks: NDArray, group: Ints) -> Iterator[_Batch]:
    """Small groups of connected cracks several at a time, and large ones a tile at a time."""
    vertices = np.bincount(group, shapely.get_num_coordinates(cracks))
    is_small = vertices <= _BATCH_VERTICES
    batch = (np.cumsum(vertices * is_small) // _BATCH_VERTICES)[group]
    in_small = is_small[group]
    if in_small.any():
        yield from map(_Batch, np.split(cracks[in_small], run_starts(batch[in_small])[1:]))
    if not in_small.all():
        yield from _tiles(cracks[~in_small])


def _tiles(cracks: NDArray) -> Iterator[_Batch]:
    """Each tile that a piece could reach, with the cracks in it and in its halo."""
    tree = shapely.STRtree(cracks)
    corner = shapely.total_bounds(cracks)[:2] - _HALO_M
    shifts = _LONGEST_PIECE_M * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
    tiles = []  # as column + row * 1j
    for chunk in np.array_split(cracks, len(cracks) // _CHUNK_CRACKS + 1):
        xy = shapely.get_coordinates(shapely.segmentize(chunk, _LONGEST_PIECE_M / 2)) - corner
        tiles += [pd.unique(np.floor((xy + shift) / _TILE_M) @ [1, 1j]) for shift in shifts]
    for tile in np.unique(np.concatenate(tiles)):
        low = corner + np.array([tile.real, tile.imag]) * _TILE_M
        bounds = np.r_[low, low + _TILE_M]
        near = tree.query(shapely.box(*(bounds + _HALO_M * _GROW)))
        yield _Batch(cracks[np.sort(near)], shapely.box(*bounds))
