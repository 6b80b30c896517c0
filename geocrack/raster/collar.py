"""Telling the fill around an orthomosaic from imagery that happens to have the same colour.

A crack can be pure black, and so equal to nodata. Fill counts as invalid only where it is
thicker than a crack. The rule looks a fixed distance around each pixel, so its answer is the
same in whichever window the pixel is read.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from geocrack.core.cells import boxes_over, per_cell, spread
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Flags
from geocrack.raster.bands import Values

THICK_PX = 33
"""Fill that holds a square of this side is no crack."""
_CORNER_PX = 8
"""How far fill is followed from there, into corners where the square does not fit."""
_FRINGE_PX = {False: 0, True: 2}
"""The rim that lossy compression has mixed with fill."""
MARGIN_PX = THICK_PX + _CORNER_PX + _FRINGE_PX[True]
"""How far around a box `thick_part` must see."""

_PART_CELLS = 16
_FEW_PX = 300

BLACK, WHITE = 0, 255
NOISE = 2
"""How far from pure a collar may be, after an earlier compression."""
RINGING = 12
"""How far lossy compression moves the fill's value near an edge."""


def matching(values: Values, colour: Sequence[float], tolerance: float) -> Flags:
    """Where every band is within `tolerance` of `colour`."""
    if values.dtype == np.uint8 and list(colour) == [BLACK] * 3:  # in under half the time
        above = cv2.threshold(values, tolerance, 255, cv2.THRESH_BINARY)[1]
        return np.asarray(cv2.cvtColor(above, cv2.COLOR_RGB2GRAY) == 0)
    if values.dtype in (np.uint8, np.uint16, np.float32):
        low, high = (tuple(float(c + sign * tolerance) for c in colour) for sign in (-1, 1))
        return cv2.inRange(values, low, high) > 0
    return np.asarray((np.abs(values - np.array(colour, float)) <= tolerance).all(axis=2))


def suspect_parts(samples: Flags, window: Box, box: Box) -> list[Box]:
    """The parts of `window` whose fill may bear on `thick_part`, from the first pixel of each cell.

    A thick square holds four such pixels, unless it hangs over the raster's edge.
    """
    fours = cv2.erode(samples.view(np.uint8), _square(2)) > 0
    fours[-1] |= window.bottom < box.bottom + MARGIN_PX
    fours[:, -1] |= window.right < box.right + MARGIN_PX
    return boxes_over(spread(fours, 3), window, _PART_CELLS)


def thick_part(fill: Flags, window: Box, box: Box, lossy: bool) -> Flags:
    """Return the fill in `box` that is too thick to be a crack.

    `fill` covers `window`, which is `box` grown by `MARGIN_PX` as far as the raster goes. What lies
    past the raster counts as fill, so a thin collar along the border is thick too.
    """
    grown = box.grown(3 * CELL_PX)
    plane = np.zeros(grown.shape, np.uint8)
    for past in box.grown(MARGIN_PX).without(window):
        plane[past.within(grown)] = 1
    plane[window.within(grown)] = fill
    # A thick square holds at least one whole cell, and nine of them hold a thick square.
    is_full = per_cell(plane, np.minimum)
    is_sure = spread(cv2.erode(is_full, _square(3)), 1)[3:-3, 3:-3]
    is_near = spread(is_full, 2)[3:-3, 3:-3]
    thick = is_sure.repeat(CELL_PX, axis=1).repeat(CELL_PX, axis=0)[box.within(box)]
    for part in boxes_over(is_near & ~is_sure, box, _PART_CELLS):
        around = part.grown(MARGIN_PX)
        found = _thick(plane[around.within(grown)], window.clipped(around).within(around), lossy)
        thick[part.within(box)] = found[part.within(around)]
    return thick


def _thick(plane: np.ndarray, inside: tuple[slice, slice], lossy: bool) -> np.ndarray:
    """The rule itself: an opening by a square, followed a little way into corners."""
    cores = cv2.erode(plane, _square(THICK_PX), borderValue=(0,))
    thick, rest = np.zeros((2, *plane.shape), np.uint8)
    thick[inside] = cv2.dilate(cores, _square(THICK_PX))[inside]
    if not thick.any():
        return thick
    np.greater(plane[inside], thick[inside], out=rest.view(bool)[inside])
    _follow(thick, rest)
    return cv2.dilate(thick, _square(2 * _FRINGE_PX[lossy] + 1))


def _follow(thick: np.ndarray, rest: np.ndarray) -> None:
    """Let `thick` creep into `rest`, which is seldom more than a few pixels."""
    if np.count_nonzero(rest) > _FEW_PX:
        rest &= cv2.dilate(thick, _square(2 * _CORNER_PX + 1))
    rest[[0, -1]] = rest[:, [0, -1]] = 0
    places = np.flatnonzero(rest.view(bool))
    steps = (np.arange(-1, 2)[:, None] * thick.shape[1] + np.arange(-1, 2)).reshape(-1, 1)
    for _ in range(_CORNER_PX):
        reached = thick.view(bool).take(places + steps).any(axis=0)
        if not reached.any():
            return
        thick.put(places[reached], 1)
        places = places[~reached]


def has_body(flags: Flags, side_px: int) -> bool:
    """Whether a square of this side fits inside `flags`."""
    return bool(cv2.erode(flags.astype(np.uint8), _square(side_px)).any())


def border_probes(box: Box, is_tiled: bool) -> list[Box]:
    """Stretches of the outermost pixels: all of a photo's border, and samples of a long one."""
    rows, columns = box.shape
    probes = []
    for row in {0, rows - 1}:
        probes += [Box(row, start, row + 1, end) for start, end in _stretches(columns)]
    # In strips, each pixel down the side costs a whole row.
    down = _stretches(rows) if is_tiled or rows <= 4096 else _stretches(rows, 64, 17)
    for column in {0, columns - 1}:
        probes += [Box(start, column, end, column + 1) for start, end in down]
    return sorted(probes)


def is_collar(colour: int, probes: Sequence[Box], matches: Sequence[Flags]) -> bool:
    """Whether `colour`, which the border's probes have where `matches` says, is fill."""
    lines = [match.ravel() for match in matches]
    run = np.ones(THICK_PX)
    if not any((np.convolve(line, run) == THICK_PX).any() for line in lines):
        return False
    if colour == BLACK:
        return True
    # Overexposed paint reaches the border too, but takes little of it, and seldom a corner.
    corners = {probes[0][:2], (probes[-1].bottom - 1, 0)}
    ends = {(1, max(probe.right for probe in probes)), probes[-1][2:]}
    in_corner = any(
        (line[0] and probe[:2] in corners) or (line[-1] and probe[2:] in ends)
        for probe, line in zip(probes, lines, strict=True)
    )
    return in_corner or bool(np.concatenate(lines).mean() > 0.1)


def _stretches(length_px: int, stretch_px: int = 512, most: int = 9) -> list[tuple[int, int]]:
    count = min(-(-length_px // stretch_px), most)
    starts = np.linspace(0, max(length_px - stretch_px, 0), count).astype(int).tolist()
    return [(start, min(start + stretch_px, length_px)) for start in starts]


def _square(side_px: int) -> np.ndarray:
    return np.ones((side_px, side_px), np.uint8)
