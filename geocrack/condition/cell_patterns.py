"""Alligator and block cracking, found from the traced cracks a tile at a time.

A cell that is small enough is a piece of pavement, in the standards' sense. The standard sets the
sizes of the pieces. The other thresholds were chosen by judgement.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.alligator import LARGEST_ENCLOSED, alligator_outlines
from geocrack.condition.cells import find_cells
from geocrack.condition.lines import Areas
from geocrack.condition.severity_rules import Pattern
from geocrack.condition.standard import ALLIGATOR, BLOCK, Standard
from geocrack.core.groups import connected_groups
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.geo.polygons import dissolved, polygonal, span
from geocrack.runner import Pool

_LONGEST_PIECE_M = 10
_LARGEST_OUTLIER = 3
"""A piece among small ones may have this many times the standard's largest area."""
_LEAP = 0.6
"""The widest gap in the side of a piece, as a share of the largest alligator piece's side."""
_MOST_OPEN = 0.2
"""A cell with a larger share of its perimeter missing is no proof of alligator cracking."""
_TOUCHING_M = 0.03
TILE_CRACKS_M = 12_000
"""A tile with more length of crack than this is halved, which keeps memory level."""
_HALO_M = 16
_HALO = _HALO_M * np.array([-1, -1, 1, 1])


def find_cell_patterns(
    cracks: NDArray, standard: Standard, pool: Pool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `type` and `geometry` of areas of pattern cracking, and the closed cells.

    The areas may overlap, and one pattern may be in several parts. The cells have the columns of
    `find_cells`, but for `geometry`.
    """
    tiles: list[tuple[NDArray, Floats]] = [(cracks[:0], np.zeros(4))]  # for the columns
    if len(cracks) and (standard.alligator or standard.block):
        bounds = shapely.total_bounds(cracks) + _HALO
        tiles += _tiles(shapely.STRtree(cracks), shapely.length(cracks), bounds)
    patterns, cells = zip(*pool.map(partial(_patterns_in, standard), tiles), strict=True)
    return pd.concat(patterns, ignore_index=True), pd.concat(cells, ignore_index=True)


def _tiles(
    tree: shapely.STRtree, length_m: Floats, bounds: Floats
) -> Iterator[tuple[NDArray, Floats]]:
    """The cracks in and around each tile, and the tile's bounds."""
    near = np.sort(tree.query(shapely.box(*bounds + _HALO)))
    size_m = bounds[2:] - bounds[:2]
    if length_m[near].sum() <= TILE_CRACKS_M or size_m.max() <= 4 * _HALO_M:
        yield tree.geometries[near], bounds
        return
    axis = size_m.argmax()
    for moved_side in (axis + 2, axis):
        half = bounds.copy()
        half[moved_side] = bounds[axis] + size_m[axis] / 2
        yield from _tiles(tree, length_m, half)


def _patterns_in(
    standard: Standard, tile: tuple[NDArray, Floats]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    cracks, bounds = tile
    is_long = span(cracks) > _HALO_M
    parts = shapely.get_parts(shapely.clip_by_rect(cracks[is_long], *bounds + _HALO))
    cracks = np.concatenate([cracks[~is_long], parts])
    cracks = cracks[shapely.length(cracks) > 0]
    side_m = standard.alligator.largest_piece_m2**0.5 if standard.alligator else 0
    cells = find_cells(cracks, standard.geometry.gap_m, _LEAP * side_m)
    cells = cells[span(cells["geometry"].to_numpy()) < _LONGEST_PIECE_M]
    alligator, is_taken = _alligator(cracks, cells, standard)
    block = _block(cells[~is_taken], standard)

    outlines = np.concatenate([alligator, block])
    box = shapely.box(*bounds)
    is_cut = ~shapely.covers(box, shapely.envelope(outlines))
    outlines[is_cut] = polygonal(shapely.intersection(outlines[is_cut], box))
    types = np.repeat([ALLIGATOR, BLOCK], [len(alligator), len(block)])
    xy = cells[["x", "y"]].to_numpy()
    is_ours = ((xy >= bounds[:2]) & (xy < bounds[2:])).all(axis=1)
    return (
        pd.DataFrame({"type": types, "geometry": outlines}),
        cells[is_ours].drop(columns="geometry"),
    )


def _alligator(cracks: NDArray, cells: pd.DataFrame, standard: Standard) -> tuple[NDArray, Flags]:
    """The areas of alligator cracking, and which cells they take."""
    rule = standard.alligator
    if not (rule and len(cracks)):
        return np.empty(0, object), np.zeros(len(cells), bool)
    polygons = cells["geometry"].to_numpy()
    neighbours = shapely.STRtree(polygons).query(polygons)  # small cells nearly fill their boxes
    is_taken = _nets(polygons, neighbours, cells["open_share"].to_numpy() <= _MOST_OPEN, rule) >= 0
    # On a structure, cracks side by side are graded by their spacing, and are no pattern.
    by_density = standard.surface == "pavement"
    side_m = rule.largest_piece_m2**0.5
    outlines = alligator_outlines(cracks, polygons[is_taken], side_m, by_density)

    rest = np.flatnonzero(~is_taken)
    areas = Areas(outlines)
    is_taken[rest] = areas.holding(cells[["x", "y"]].to_numpy()[rest]) >= 0
    small = rest[shapely.area(polygons[rest]) <= LARGEST_ENCLOSED * rule.largest_piece_m2]
    fringe = np.unique(small[areas.tree.query(polygons[small], "dwithin", _TOUCHING_M)[0]])
    is_taken[fringe] = True
    shapely.destroy_prepared(outlines)
    return np.concatenate([outlines, polygons[fringe]]), is_taken


def _block(cells: pd.DataFrame, standard: Standard) -> NDArray:
    if not (rule := standard.block):
        return np.empty(0, object)
    polygons = cells["geometry"].to_numpy()
    neighbours = shapely.STRtree(polygons).query(polygons, "intersects")
    smallest_m2 = standard.alligator.either_m2[0] if standard.alligator else 0
    net = _nets(polygons, neighbours, shapely.area(polygons) >= smallest_m2, rule)
    nets, index = np.unique(net[net >= 0], return_inverse=True)
    return dissolved(polygons[net >= 0], index, len(nets))


def _nets(cells: NDArray, neighbours: Ints, is_proof: Flags, rule: Pattern) -> Ints:
    """For each cell, its group of adjoining pieces, or -1 if too few of them are proof."""
    largest_m2 = rule.largest_piece_m2
    cell, neighbour = neighbours
    area_m2 = shapely.area(cells).round(4)
    # Pieces vary, so each is judged by the median of itself and its neighbours.
    around_m2 = pd.Series(area_m2[neighbour]).groupby(cell).median().to_numpy()
    fits = (around_m2 <= largest_m2) & (area_m2 <= _LARGEST_OUTLIER * largest_m2)
    linked = fits[cell] & fits[neighbour]
    group = connected_groups(cell[linked], neighbour[linked], len(cells))
    return np.where(fits & (np.bincount(group, is_proof)[group] >= rule.fewest_pieces), group, -1)
