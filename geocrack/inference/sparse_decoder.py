"""Runs the last decoder of the int8 fast-unet only where its early exit says that a crack may be.

Most of even a cracked road is sound, and the decoder is a quarter of the network's work. Here each
layer asks the one before it for just the features that it needs, and those are the same bytes as
in the whole graph. On cracked asphalt this was measured to save a sixth of the network's time.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Ints
from geocrack.inference.onnx_graph import build_product
from geocrack.inference.onnx_session import Session
from geocrack.networks import topology
from geocrack.networks.input_transform import INPUT_STRIDE_PX
from geocrack.networks.int8 import (
    MERGE_SCALE,
    PROBABILITIES,
    SIGNED_ZERO,
    QuantisedUNet,
    zero_point_of,
)

_LEAST_CHANCE = 35
"""The early exit's probabilities, out of 255, must add up to this over 3x3 features.

Chosen on the research sets' validation pictures, where it keeps 99.7% of the crack pixels or more.
"""
_PATCHES_AT_ONCE = 20_000
"""So that the gathered features take a few megabytes, however much of a tile is cracked."""
_CANDIDATE_PX = 2 * INPUT_STRIDE_PX


def sparse_logits(
    network: QuantisedUNet, encoded: dict[str, Bytes], box: Box, extent: Box
) -> Bytes:
    """Return the crack logits of `box`, which are the lowest where there is no candidate.

    `encoded` is the output of the graph that `build_encoder` gives for `box` and `extent`.
    """
    with_halo = box.grown(topology.DECODER_REACH_PX)
    layers = _SparseLayers(network, with_halo, extent)
    merged8 = layers.given(encoded["merged8"], _CANDIDATE_PX)
    crack = topology.crack_logits(layers, merged8, layers.given(encoded["at4"], INPUT_STRIDE_PX))

    chances = cv2.LUT(encoded["candidates"][..., 0], PROBABILITIES)
    is_candidate = cv2.boxFilter(chances, cv2.CV_16S, (3, 3), normalize=False) >= _LEAST_CHANCE
    own = is_candidate[box.reduced(_CANDIDATE_PX).within(with_halo.reduced(_CANDIDATE_PX))]
    is_wanted = own.repeat(2, axis=0).repeat(2, axis=1)
    places = np.flatnonzero(np.pad(is_wanted, topology.DECODER_REACH_PX // INPUT_STRIDE_PX))
    own_places = np.flatnonzero(is_wanted)
    logits = np.zeros((is_wanted.size, INPUT_STRIDE_PX**2), np.uint8)
    for first in range(0, len(places), _PATCHES_AT_ONCE):
        some = slice(first, first + _PATCHES_AT_ONCE)
        logits[own_places[some]] = crack.at(places[some], 1)
    return logits.reshape(*is_wanted.shape, -1)


class _Features(NamedTuple):
    """A grid of features that are computed when they are asked for."""

    stride_px: int
    at: Callable[[Ints, int], Bytes]
    """`at(places, count)` gives a row for each place, with the channels of the `count` features
    from there to the right. Places are numbered in reading order."""


class _SparseLayers:
    """The `topology.Layers` of grids that cover `box`. Features outside `extent` are zero."""

    def __init__(self, network: QuantisedUNet, box: Box, extent: Box) -> None:
        self._network = network
        self._box = box
        self._extent = extent

    def given(self, values: Bytes, stride_px: int) -> _Features:
        """Wrap (rows, columns, channels) features that are known everywhere."""
        return _Features(stride_px, partial(_consecutive_rows, values.reshape(-1, values.shape[2])))

    def stage(self, name: str, features: _Features) -> _Features:
        for index in range(len(self._network.stages[name])):
            features = self._convolved(features, name, index)
        return features

    def merge(self, coarse: _Features, skip: _Features, *projections: _Features) -> _Features:
        assert not projections
        columns = self._grid(skip.stride_px).shape[1]

        def total(places: Ints) -> Bytes:
            row, column = np.divmod(places, columns)
            added = coarse.at(row // 2 * (columns // 2) + column // 2, 1)
            offset = -SIGNED_ZERO * MERGE_SCALE
            return cv2.addWeighted(added, MERGE_SCALE, skip.at(places, 1), 1, offset)

        return self._computed_once(total, skip.stride_px)

    def _convolved(self, features: _Features, stage: str, index: int) -> _Features:
        reach = self._network.stages[stage][index].reach
        row_starts = np.arange(-reach, reach + 1) * self._grid(features.stride_px).shape[1] - reach
        session = _product_session(self._network, stage, index)

        def product(places: Ints) -> Bytes:
            rows = features.at((places[:, None] + row_starts).ravel(), len(row_starts))
            return session({"patches": rows.reshape(1, len(places), -1)})["product"][0]

        return self._computed_once(product, features.stride_px)

    def _computed_once(self, compute: Callable[[Ints], Bytes], stride_px: int) -> _Features:
        """Call `compute` on each place once, although neighbouring patches share most of theirs."""
        grid = self._grid(stride_px)
        is_outside: Flags = np.ones(grid.shape, bool)
        is_outside[self._extent.reduced(stride_px).clipped(grid).within(grid)] = False

        def at(places: Ints, count: int) -> Bytes:
            is_asked = np.zeros(grid.area_px, bool)
            for step in range(count):
                is_asked[step:][places] = True
            distinct = np.flatnonzero(is_asked)
            row_of = np.empty(grid.area_px, np.int32)
            row_of[distinct] = np.arange(len(distinct))
            values = compute(distinct)
            values[np.flatnonzero(is_outside.take(distinct))] = 0
            return _consecutive_rows(values, row_of.take(places), count)

        return _Features(stride_px, at)

    def _grid(self, stride_px: int) -> Box:
        return self._box.reduced(stride_px)


def _consecutive_rows(values: Bytes, first: Ints, count: int) -> Bytes:
    """Return `count` rows of `values` from each `first`, end to end. They are copied as one."""
    row_bytes = values.shape[1]
    record = np.dtype((np.void, count * row_bytes))
    records = np.ndarray(len(values) - count + 1, record, values, strides=[row_bytes])
    return records[first].view(np.uint8).reshape(len(first), -1)


@lru_cache(maxsize=32)
def _product_session(network: QuantisedUNet, stage: str, index: int) -> Session:
    return Session(build_product(network.stages[stage][index], zero_point_of(stage)))
