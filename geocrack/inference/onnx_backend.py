"""A picture in, probabilities out, by the 8-bit fast-unet on a CPU. It needs no torch."""

from functools import partial

import cv2
import numpy as np

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, Handover, ImageWindow, ProbabilityMap
from geocrack.inference.bands import bands_in, on_ground, pixels_in
from geocrack.inference.layering import layers_of
from geocrack.inference.sweeping import sweep
from geocrack.networks.integers import PROBABILITIES, QuantisedUNet

_BAND_PX = 1_500_000
"""Larger ones gain a few percent, but a long run then takes a third more memory than a short."""


class Sweeper:
    """Several threads may call it at once."""

    def __init__(self, network: QuantisedUNet) -> None:
        self.halo_px, self._stride_px = network.REACH_PX, network.STRIDE_PX
        self._layers = layers_of(network)

    def __call__(
        self,
        patch: ImageWindow,
        box: Box,
        wanted: Flags | None = None,
        handover: Handover | None = None,
    ) -> ProbabilityMap:
        """As `Predictor` is called."""
        snapped, grid, handover = box.snapped(CELL_PX), box.reduced(CELL_PX), handover or Handover()
        crack, cells = np.zeros(snapped.shape, np.uint8), np.zeros((2, *grid.shape), np.uint8)
        bands = bands_in(box, np.ones(grid.shape, bool) if wanted is None else wanted, _BAND_PX)
        known = handover.features.get(box, {})
        handover.features = {handover.next_box: known}
        pixels, whole = partial(pixels_in, patch), patch.box.snapped(self._stride_px)
        found = sweep(self._layers, pixels, bands, whole, known, handover.next_box)
        for band, (squares, kinds) in zip(bands, found, strict=True):
            _fill(crack[band.within(snapped)], squares)
            cells[:, *band.reduced(CELL_PX).within(grid)] = cv2.split(cv2.LUT(kinds, PROBABILITIES))
        return on_ground(patch, box, np.ascontiguousarray(crack[box.within(snapped)]), cells)


def _fill(crack: Bytes, logits: Bytes) -> None:
    """From (H/4, W/4, 16) logits, nearly all of which stand for a probability of zero."""
    rows, columns = logits.shape[:2]
    squares = logits.reshape(-1, 16)
    halves = squares.view(np.uint64)
    where = np.flatnonzero((halves[:, 0] | halves[:, 1]) != 0)
    fours = crack.view(np.uint32).reshape(rows, 4, columns)
    found = PROBABILITIES.take(squares.take(where, axis=0))
    fours[where // columns, :, where % columns] = found.view(np.uint32)
