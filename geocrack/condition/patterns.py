"""Block and alligator areas, from the closed cells of the crack network."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.cells import Cells, groups
from geocrack.condition.lines import run_starts
from geocrack.condition.standard import ALLIGATOR, BLOCK, Standard
from geocrack.core.pixels import Floats, Ints
from geocrack.geo.polygons import polygonal

_BATCH_VERTICES = 30_000
_TILE_M, _HALO_M = 200, 16
"""A network that is larger than a batch is taken a tile at a time, so that memory stays level."""
_LONGEST_PIECE_M = 10
_DETAIL_M = 0.01
_CRUMB_M2 = 0.0009
"""A smaller cell is a stone that one crack passes on both sides."""
_LEAP = 0.6
"""The widest gap in the side of an alligator piece, as a share of the largest piece's side."""
_FRINGE_M, _MOUTH = 1.0, 2.5
"""A net ends in open cells. They belong to it up to this depth, and this many pieces wide."""
_CHUNK = 50_000

Batch = tuple[shapely.Polygon | None, NDArray]
"""Lines, and the tile that they are to be judged for, unless they are whole networks."""


class _Rule(NamedTuple):
    kind: int
    largest_m2: float
    fewest: int
    fringed_m2: float
    """A net of smaller pieces may be alligator, and takes in the open cells around it."""
    longest_m: float = np.inf


def find_nets(cracks: NDArray, standard: Standard, executor: Executor) -> pd.DataFrame:
    """Areas with their `type`, their `piece_m` and their `geometry`, the alligator ones first."""
    rules, gap_m = _rules(standard), standard.geometry.gap_m
    fewest = min((rule.fewest for rule in rules), default=0)
    # Two lines that meet twice close a cell too, and count there as one link.
    rows, network = _in_loops(cracks if rules else cracks[:0], gap_m, fewest // 2, executor)
    found = executor.map(partial(_in_batch, rules, gap_m), _batches(cracks[rows], network))
    nets = pd.DataFrame(
        [net for batch in found for net in batch], columns=["type", "piece_m", "geometry"]
    )
    return nets.sort_values("type", ascending=False, kind="stable", ignore_index=True)


def _rules(standard: Standard) -> list[_Rule]:
    """In the order in which they take cells."""
    alligator, block = standard.alligator, standard.block
    kinds = (ALLIGATOR, alligator), (BLOCK, block)
    fringed_m2 = alligator.either_m2[1] if alligator else 0
    rules = [
        _Rule(kind, rule.largest_piece_m2, rule.fewest_pieces, fringed_m2)
        for kind, rule in kinds
        if rule
    ]
    if alligator and block and block.shortest_m:
        rules.insert(0, rules[0]._replace(largest_m2=fringed_m2, longest_m=block.shortest_m))
    return rules


def _in_batch(
    rules: list[_Rule], gap_m: float, batch: Batch
) -> list[tuple[int, float, shapely.Geometry]]:
    tile, lines = batch
    lines = shapely.simplify(lines, _DETAIL_M / 2, preserve_topology=False)
    if tile:
        window = np.add(tile.bounds, _HALO_M * np.array([-1, -1, 1, 1]))
        lines = shapely.get_parts(shapely.clip_by_rect(lines, *window))
    leap_m = _LEAP * max((r.largest_m2 for r in rules if r.kind == ALLIGATOR), default=0) ** 0.5
    lines, found = lines[shapely.length(lines) > 0], []
    for kind, piece_m, areas in _nets(Cells(lines, gap_m, leap_m), rules) if len(lines) else ():
        areas = shapely.simplify(areas, _DETAIL_M / 2, preserve_topology=False)
        if tile:
            is_cut = ~shapely.covers(tile, areas)
            areas[is_cut] = polygonal(shapely.intersection(areas[is_cut], tile))
        found += [(kind, *net) for net in zip(piece_m, areas, strict=True)]
    return found


def _nets(cells: Cells, rules: list[_Rule]) -> Iterator[tuple[int, Floats, NDArray]]:
    """Of each type, the usual side of each net's pieces, and its outline."""
    cell, neighbour, area_m2 = cells.cell, cells.neighbour, cells.area_m2
    free = (area_m2 > -1e-9) & (cells.span_m(np.arange(len(area_m2))) < _LONGEST_PIECE_M)
    free &= area_m2 <= max(rule.largest_m2 for rule in rules)
    is_piece = free & (area_m2 > _CRUMB_M2)
    piece_m2 = np.where(is_piece, np.round(area_m2, 4), np.nan)
    # Pieces vary, so each is judged with those around it.
    around_m2 = pd.Series(piece_m2[neighbour]).groupby(cell).median().fillna(0).to_numpy()
    for kind, largest_m2, fewest, fringed_m2, longest_m in rules:
        fits = free & (around_m2 <= largest_m2) & (area_m2 <= 3 * largest_m2)
        linked = fits[cell] & fits[neighbour]
        group = groups(cell[linked], neighbour[linked], len(area_m2))
        fits &= np.bincount(group, fits & is_piece)[group] >= fewest
        fits &= cells.span_m(group) < longest_m
        if fits.any():
            free &= ~fits
            net = np.full(len(area_m2), -1)
            net[fits] = np.unique(group[fits], return_inverse=True)[1]
            piece_m = np.sqrt(pd.Series(piece_m2[fits]).groupby(net[fits]).median().to_numpy())
            mouth_m = _MOUTH * piece_m * ((kind == ALLIGATOR) | (piece_m**2 <= fringed_m2))
            yield kind, piece_m, cells.outlines(net, mouth_m, _FRINGE_M)


def _in_loops(cracks: NDArray, gap_m: float, least: int, executor: Executor) -> tuple[Ints, Ints]:
    """The rows of those networks that have at least so many loops, and the network of each."""
    tree = shapely.STRtree(cracks)

    def touching(start: int) -> Ints:
        boxes = shapely.bounds(cracks[start : start + _CHUNK]) + gap_m * np.array([-1, -1, 1, 1])
        first, second = tree.query(shapely.box(*boxes.T))
        pairs = np.array([first + start, second], np.int32)[:, first + start < second]
        return pairs[:, shapely.dwithin(*cracks[pairs], gap_m)]

    first, second = np.hstack([*executor.map(touching, range(0, len(cracks) + 1, _CHUNK))])
    network = groups(first, second, len(cracks))
    links, lines = (np.bincount(of, minlength=len(cracks)) for of in (network[first], network))
    rows = np.flatnonzero((links - lines + 1 >= least)[network])
    rows = rows[np.argsort(network[rows], kind="stable")]
    return rows, network[rows]


def _batches(lines: NDArray, network: Ints) -> Iterator[Batch]:
    """`network` is sorted."""
    vertices = np.bincount(network, shapely.get_num_coordinates(lines))
    is_large = vertices > _BATCH_VERTICES
    batch = (np.cumsum(vertices * ~is_large) // _BATCH_VERTICES)[network[~is_large[network]]]
    if len(batch):
        yield from (
            (None, part) for part in np.split(lines[~is_large[network]], run_starts(batch)[1:])
        )
    if is_large.any():
        yield from _tiles(lines[is_large[network]])


def _tiles(lines: NDArray) -> Iterator[Batch]:
    """Each square near the lines, with the lines in and around it."""
    tree, corner = shapely.STRtree(lines), shapely.total_bounds(lines)[:2] - _HALO_M
    shifts = _LONGEST_PIECE_M * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
    tiles = []
    for part in np.array_split(lines, len(lines) // _CHUNK + 1):
        xy = shapely.get_coordinates(shapely.segmentize(part, _LONGEST_PIECE_M / 2)) - corner
        tiles += [pd.unique(np.floor((xy + shift) / _TILE_M) @ [1, 1j]) for shift in shifts]
    for tile in np.unique(np.concatenate(tiles)):
        low = corner + np.array([tile.real, tile.imag]) * _TILE_M
        near = tree.query(shapely.box(*(low - _HALO_M), *(low + _TILE_M + _HALO_M)))
        yield shapely.box(*low, *(low + _TILE_M)), lines[np.sort(near)]
