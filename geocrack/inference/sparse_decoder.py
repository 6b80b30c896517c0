"""Runs the last decoder of the int8 fast-unet only where its early exit says that a crack may be.

Most of even a cracked road is sound, and the decoder is a quarter of the network's work. Here each
layer asks the one before it for just the features that it needs, and those are the same bytes as
in the whole graph. On cracked asphalt this was measured to save a sixth of the network's time.
"""

from collections.abc import Callable
from functools import lru_cache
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
        logits[own_places[some]] = crack.at(places[some])
    return logits.reshape(*is_wanted.shape, -1)


class _Features(NamedTuple):
    """A grid of features that are computed when they are asked for."""

    stride_px: int
    at: Callable[[Ints], Bytes]
    """Gives the channels at each of an array of places, which are numbered in reading order."""


class _SparseLayers:
    """The `topology.Layers` of grids that cover `box`. Features outside `extent` are zero."""

    def __init__(self, network: QuantisedUNet, box: Box, extent: Box) -> None:
        self._network = network
        self._box = box
        self._extent = extent

    def given(self, values: Bytes, stride_px: int) -> _Features:
        """Wrap (rows, columns, channels) features that are known everywhere."""
        in_reading_order = values.reshape(-1, values.shape[2])
        return _Features(stride_px, lambda places: in_reading_order.take(places, axis=0))

    def stage(self, name: str, features: _Features) -> _Features:
        for index in range(len(self._network.stages[name])):
            features = self._convolved(features, name, index)
        return features

    def merge(self, coarse: _Features, skip: _Features, *projections: _Features) -> _Features:
        assert not projections
        columns = self._grid(skip.stride_px).shape[1]

        def total(places: Ints) -> Bytes:
            row, column = np.divmod(places, columns)
            added = coarse.at(row // 2 * (columns // 2) + column // 2).astype(np.int16)
            summed = (added - SIGNED_ZERO) * MERGE_SCALE + skip.at(places)
            return summed.clip(0, 255).astype(np.uint8)

        return self._computed_once(total, skip.stride_px)

    def _convolved(self, features: _Features, stage: str, index: int) -> _Features:
        reach = self._network.stages[stage][index].reach
        steps = np.arange(-reach, reach + 1)
        offsets = (steps[:, None] * self._grid(features.stride_px).shape[1] + steps).ravel()
        session = _product_session(self._network, stage, index)

        def product(places: Ints) -> Bytes:
            patches = features.at(places[:, None] + offsets).reshape(1, len(places), -1)
            return session({"patches": patches})["product"][0]

        return self._computed_once(product, features.stride_px)

    def _computed_once(self, compute: Callable[[Ints], Bytes], stride_px: int) -> _Features:
        """Call `compute` on each place once, although neighbouring patches share most of theirs."""
        grid = self._grid(stride_px)
        is_inside: Flags = np.zeros(grid.shape, bool)
        is_inside[self._extent.reduced(stride_px).clipped(grid).within(grid)] = True

        def at(places: Ints) -> Bytes:
            is_asked = np.zeros(grid.area_px, bool)
            is_asked[places] = True
            distinct = np.flatnonzero(is_asked & is_inside.ravel())
            row_of = np.zeros(grid.area_px, np.int32)
            row_of[distinct] = np.arange(1, len(distinct) + 1)
            values = compute(distinct)
            after_zeros = np.concatenate([np.zeros_like(values[:1]), values])
            return after_zeros.take(row_of.take(places), axis=0)

        return _Features(stride_px, at)

    def _grid(self, stride_px: int) -> Box:
        return self._box.reduced(stride_px)


@lru_cache(maxsize=32)
def _product_session(network: QuantisedUNet, stage: str, index: int) -> Session:
    return Session(build_product(network.stages[stage][index], zero_point_of(stage)))
