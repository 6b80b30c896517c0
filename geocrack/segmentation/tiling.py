"""The shapes of blocks: a corridor should cost little more than its area, and no core wait."""

from collections.abc import Callable, Iterator
from itertools import takewhile

from geocrack.core.grid import Box, hull

STEP_PX = 256
"""Blocks and their parts begin at multiples of this, as the map's tiles do."""
_SMALLEST_PX = 2_500_000
"""The halves of a smaller block would lose more to their halos than they save."""
_MOST_JOINED = 3
"""A block's mask takes a bit for each pixel, with or without ground."""
_WIDEST_ROW = 1.2
"""Of ground in a joined block, in blocks. The network's memory follows it."""


def widened(blocks: list[Box], is_empty: Callable[[Box], bool]) -> list[Box]:
    """The blocks that hold ground. Two side by side are joined if their ground stays narrow.

    So a slanting corridor, or a sliver at the raster's edge, is spared a cut and its halos.
    """
    kept: list[Box] = []
    width_px = blocks[0].shape[1]
    for block in blocks:
        if is_empty(block):
            continue
        joined = hull([*kept[-1:], block])
        is_beside = kept and (kept[-1].top, kept[-1].right) == (block.top, block.left)
        if (
            is_beside
            and joined.shape[1] <= _MOST_JOINED * width_px
            and all(row.shape[1] <= _WIDEST_ROW * width_px for row in ground_in(joined, is_empty))
        ):
            kept[-1] = joined
        else:
            kept.append(block)
    return kept


def tapered(
    blocks: list[Box], workers: int, later_px: int, is_empty: Callable[[Box], bool]
) -> list[Box]:
    """The blocks, with the last cut smaller so that all workers end together.

    `later_px` is the work that follows them.
    """
    waiting, kept = list(blocks), []
    while waiting:
        block = waiting.pop()
        if block.area_px > _SMALLEST_PX and block.area_px * (workers - 1) > later_px:
            waiting += [half for half in _halves(block) if not is_empty(half)]
        else:
            kept.append(block)
            later_px += block.area_px
    return kept[::-1]


def _halves(box: Box) -> list[Box]:
    rows, columns = box.shape
    half_px = -(-max(rows, columns) // (2 * STEP_PX)) * STEP_PX
    if rows > columns:
        return [box._replace(bottom=box.top + half_px), box._replace(top=box.top + half_px)]
    return [box._replace(right=box.left + half_px), box._replace(left=box.left + half_px)]


def ground_in(block: Box, is_empty: Callable[[Box], bool]) -> Iterator[Box]:
    """In each row of squares, those from the first that is not empty to the last, as one box."""
    left = right = 0
    for top in range(block.top, block.bottom, STEP_PX):
        row = block._replace(top=top, bottom=min(top + STEP_PX, block.bottom))
        if not is_empty(row):
            squares = row.split(STEP_PX)
            left = _empty_at_start(squares, is_empty, left - 1)
            right = _empty_at_start(squares[left:][::-1], is_empty, right - 1)
            if kept := squares[left : len(squares) - right]:
                yield hull(kept)


def _empty_at_start(squares: list[Box], is_empty: Callable[[Box], bool], guess: int) -> int:
    """Asking of many squares at once costs little more than asking of one."""
    first = squares[: max(guess, 0)]
    known = len(first) if first and is_empty(hull(first)) else 0
    return known + len(list(takewhile(is_empty, squares[known:])))


def covering(ground: list[Box], halo_px: int, most_px: int) -> list[Box]:
    """Parts from top to bottom that hold all the rows of ground, and are small with their halos."""
    parts: list[Box] = []
    for row in ground:
        joined = hull([*parts[-1:], row])
        apart_px = sum(each.grown(halo_px).area_px for each in (*parts[-1:], row))
        if joined.area_px <= most_px and joined.grown(halo_px).area_px <= apart_px:
            parts[-1:] = [joined]
        else:
            parts.append(row)
    return parts
