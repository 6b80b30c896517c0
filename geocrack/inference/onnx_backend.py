"""Runs the quantised fast-unet on a CPU, with ONNX Runtime. It needs no torch."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from geocrack.core.grid import TILE_PX, Box
from geocrack.core.pixels import CELL_PX, Bytes, ImageWindow, ProbabilityMap
from geocrack.inference.onnx_graph import Graph, build_encoder, build_graph
from geocrack.inference.onnx_session import Session
from geocrack.inference.preprocess import image_pyramid, padded_pixels, quantised_input
from geocrack.inference.sparse_decoder import sparse_logits
from geocrack.networks.input_transform import INPUT_STRIDE_PX
from geocrack.networks.int8 import PROBABILITIES, QuantisedUNet
from geocrack.networks.topology import REACH_PX, STRIDE_PX

_LARGEST_PASS_PX = TILE_PX + 256
"""A default tile and its halo go through the network at once. Larger ones are split, for memory."""
_SESSIONS_KEPT = 32
"""Enough for the margins of one raster's tiles. Another costs about 10 ms."""

BuildGraph = Callable[[QuantisedUNet, Box, Box], Graph]


class OnnxBackend:
    """A quantised fast-unet, which runs on the thread that calls it. Several may do so at once."""

    halo_px = REACH_PX

    def __init__(self, network: QuantisedUNet) -> None:
        self._network = network

    def __call__(self, window: ImageWindow, box: Box) -> ProbabilityMap:
        """Return the probabilities in `box`, whose top and left are multiples of `CELL_PX`.

        They do not depend on how a raster is tiled, provided that `window` reaches `halo_px` past
        `box` or to the raster's edge.
        """
        snapped = box.snapped(CELL_PX)
        grid = box.reduced(CELL_PX)
        crack = np.zeros(snapped.shape, np.uint8)
        plane_count = len(self._network.stages["cells"][0].weight)
        cells = np.empty((plane_count, *grid.shape), np.uint8)
        for part in snapped.split(_LARGEST_PASS_PX):
            logits = self._logits(window, part)
            crack[part.within(snapped)] = _pixel_probabilities(logits["crack"])
            planes = logits["cells"].transpose(2, 0, 1)
            cells[:, *part.reduced(CELL_PX).within(grid)] = PROBABILITIES[planes]
        crack = np.ascontiguousarray(crack[box.within(snapped)])
        return ProbabilityMap.of_valid_pixels(window, box, crack, cells)

    def _logits(self, window: ImageWindow, box: Box) -> dict[str, Bytes]:
        """Return each head's (rows, columns, channels) output."""
        if "candidates" not in self._network.stages:
            return run_graph(build_graph, self._network, window, box)
        encoded = run_graph(build_encoder, self._network, window, box)
        crack = sparse_logits(self._network, encoded, box, _extent(window, box))
        return {"crack": crack, "cells": encoded["cells"]}


def run_graph(
    build: BuildGraph, network: QuantisedUNet, window: ImageWindow, box: Box
) -> dict[str, Bytes]:
    """Return the outputs, for `box` of an image, of the graph that `build` makes."""
    extent = _extent(window, box)
    # Boxes with the same margins share the graph of the smallest of them.
    rows, columns = ((side_px - 1) // STRIDE_PX * STRIDE_PX for side_px in box.shape)
    smallest = (
        _extended(each.shifted(-extent.top, -extent.left), -rows, -columns)
        for each in (box, extent)
    )
    session = _session(build, network, *smallest)
    pyramid = image_pyramid(padded_pixels(window, extent))
    feeds = {
        each.name: quantised_input(pyramid, _extended(each.box, rows, columns), each.downscale)
        for each in session.inputs
    }
    del pyramid  # the graph needs the memory
    return session(feeds)


def _extent(window: ImageWindow, box: Box) -> Box:
    """The part of the raster that can affect `box`, rounded up to the network's grid."""
    return box.grown(REACH_PX).clipped(window.box).snapped(STRIDE_PX)


def _extended(box: Box, rows: int, columns: int) -> Box:
    return box._replace(bottom=box.bottom + rows, right=box.right + columns)


@lru_cache(maxsize=_SESSIONS_KEPT)
def _session(build: BuildGraph, network: QuantisedUNet, box: Box, extent: Box) -> Session:
    return Session(build(network, box, extent))


def _pixel_probabilities(logits: Bytes) -> Bytes:
    """Turn (H/4, W/4, 16) logits into (H, W) probabilities.

    Nearly all patches hold only the lowest logit, whose probability is 0, and these are skipped.
    """
    rows, columns, _ = logits.shape
    side = INPUT_STRIDE_PX
    halves = logits.view(np.uint64)
    patch = np.flatnonzero((halves[..., 0] | halves[..., 1]) != 0)
    found = PROBABILITIES.take(logits.reshape(rows * columns, -1).take(patch, axis=0))
    row, column = np.divmod(patch, columns)
    pixels = np.zeros((rows, side, columns), np.uint32)  # each holds one row of a patch
    pixels[row, :, column] = found.view(np.uint32)
    return pixels.view(np.uint8).reshape(rows * side, columns * side)
