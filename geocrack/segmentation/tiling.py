"""Cuts a raster into square tiles, each cropped to the part that holds valid pixels."""

from collections.abc import Callable
from functools import cache

from geocrack.core.grid import Box, hull

STEP_PX = 256
"""Tiles begin at multiples of this, as the tiles of the stored imagery do."""

IsEmpty = Callable[[Box], bool]


def tiles_of(extent: Box, tile_px: int, halo_px: int, is_empty: IsEmpty) -> list[Box]:
    """Return tiles of at most `tile_px` that cover, once, all of `extent` that is not empty.

    A tile is quartered if its cropped quarters hold fewer pixels, halos included, as where a road
    crosses it at a slant.
    """
    tiles = []
    for square in extent.split(tile_px):
        if not is_empty(square):
            tiles += _covering(square, halo_px, cache(is_empty))
    return tiles


def cropped(box: Box, is_empty: IsEmpty) -> Box | None:
    """Return `box` without its empty margins, in steps of `STEP_PX`. None if it is all empty.

    It looks inwards from each side, so a box with no empty margin takes few calls of `is_empty`.
    """
    by_row = box.split(STEP_PX)
    by_column = sorted(by_row, key=lambda square: square.left)
    outermost = []
    for squares in (by_row, by_row[::-1], by_column, by_column[::-1]):
        first = next((square for square in squares if not is_empty(square)), None)
        if first is None:
            return None
        outermost.append(first)
    return hull(outermost)


def _covering(box: Box, halo_px: int, is_empty: IsEmpty) -> list[Box]:
    tile = cropped(box, is_empty)
    if tile is None:
        return []
    half_px = -(-max(tile.shape) // (2 * STEP_PX)) * STEP_PX
    quarters = [part for each in tile.split(half_px) if (part := cropped(each, is_empty))]
    if sum(part.grown(halo_px).area_px for part in quarters) >= tile.grown(halo_px).area_px:
        return [tile]
    return [each for part in quarters for each in _covering(part, halo_px, is_empty)]
