"""The parts of a patch that a network runs on, and the evidence that it leaves."""

import cv2
import numpy as np

from geocrack.core.grid import Box, hull
from geocrack.core.pixels import CELL_PX, Bytes, Flags, ImageWindow, ProbabilityMap

_SLICE_PX = 256
_BAND_COST_PX = 150_000
"""A band's many small steps take as long as this many pixels."""


def bands_in(box: Box, wanted: Flags, most_px: int) -> list[Box]:
    """Bands of whole cells that hold all that are `wanted`, and as few others as pays.

    They are counted from the bottom, since the rows at the top may have been handed over.
    """
    box, bands = box.snapped(CELL_PX), list[Box]()
    for bottom in range(box.shape[0], 0, -_SLICE_PX):
        top = max(bottom - _SLICE_PX, 0)
        columns = np.flatnonzero(wanted[top // CELL_PX : bottom // CELL_PX].any(axis=0))
        if len(columns):
            left, right = int(columns[0]) * CELL_PX, int(columns[-1] + 1) * CELL_PX
            piece = Box(top, left, bottom, right).shifted(*box[:2])
            joined = hull([*bands[-1:], piece])
            apart_px = sum(band.area_px for band in (*bands[-1:], piece))
            if joined.area_px <= min(most_px, apart_px + _BAND_COST_PX):
                bands[-1:] = [joined]
            else:
                bands.append(piece)
    return bands[::-1]


def pixels_in(patch: ImageWindow, box: Box) -> Bytes:
    """The last row and column of a raster go on to fill their cells."""
    if box.clipped(patch.box) == box:
        return patch.rgb[box.within(patch.box)]
    last = Box(patch.box.bottom - 1, patch.box.right - 1, *box[2:])
    grown = hull([box, last])  # the box may lie wholly past the last pixel
    inside = grown.clipped(patch.box)
    top, left, bottom, right = np.abs(np.subtract(grown, inside)).tolist()
    rgb = patch.rgb[inside.within(patch.box)]
    rgb = cv2.copyMakeBorder(rgb, top, bottom, left, right, cv2.BORDER_REPLICATE)
    return rgb[box.within(grown)]


def on_ground(patch: ImageWindow, box: Box, crack: Bytes, cells: Bytes) -> ProbabilityMap:
    """It clears `crack` where there is no ground. `cells` has a plane for each kind, or none."""
    if patch.valid is not None:
        crack *= patch.valid[box.within(patch.box)].view(np.uint8)
    sealed, surface = cells if len(cells) else (None, None)
    return ProbabilityMap(box=box, crack=crack, sealed=sealed, surface=surface)
