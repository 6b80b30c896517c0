"""Runs convolutions down a picture in bands of rows, and computes no feature twice.

Each layer works only where a later one needs it, and keeps only the rows that the next band shares.
So memory follows a band and not the picture, and a halo narrows from layer to layer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geocrack.core.grid import Box, hull
from geocrack.core.pixels import Bytes

Piece = tuple[Box, Bytes]
"""Pixels, and their (H, W, C) features."""
Known = dict["Layer", tuple[Box, list[Piece]]]
"""Where each layer need not be computed again, and those of its pieces there that are read."""


@dataclass(frozen=True, eq=False)
class Layer:
    compute: Callable[..., Bytes]
    """From its inputs' features over a box grown by `reach_px`, to its own over that box.

    A layer with no inputs takes pixels, pads them itself, and gives features for them all.
    """
    inputs: tuple["Layer", ...]
    step_px: int
    reach_px: int = 0
    zero: int = 0
    """The byte that stands for it."""

    @cached_property
    def grid_px(self) -> int:
        """It computes whole cells of this size."""
        return max(layer.step_px for layer in (self, *self.inputs))


def sweep(
    layers: Sequence[Layer],
    pixels: Callable[[Box], Bytes],
    bands: Sequence[Box],
    whole: Box,
    known: Known,
    next_box: Box | None,
) -> Iterator[list[Bytes]]:
    """For each band, the features of the layers that no other reads.

    Each layer comes after its inputs, and bands go from top to bottom. Outside `whole` there are no
    pixels, and all features are zero. It uses up what is `known`, and leaves there what a sweep
    of `next_box`, further down, will need.
    """
    readers = {layer: [each for each in layers if layer in each.inputs] for layer in layers}
    outputs = [layer for layer in layers if not readers[layer]]
    needs = [_needs(layers, band, whole) for band in bands]
    fresh = {layer: _fresh([need[layer] for need in needs]) for layer in layers}
    given = {layer: box for layer, (box, _) in known.items()}
    held = {layer: known.pop(layer)[1] if layer in known else [] for layer in layers}
    if not bands:
        return

    def read_from(layer: Layer, need: dict[Layer, Box]) -> int:
        """The first row that the band below reads."""
        tops = (need[each].bottom - each.reach_px for each in readers[layer])
        return min(tops, default=need[layer].bottom)

    handed = dict.fromkeys(layers, whole.bottom)
    if next_box:
        shared_px = next_box._replace(bottom=bands[-1].bottom).area_px
        is_beneath = 0 < shared_px == sum(band.clipped(next_box).area_px for band in bands)
        ahead = _needs(layers, next_box, whole)
        for layer, box in ahead.items():
            # Columns that are new must be computed from further up.
            is_inner = is_beneath and readers[layer]
            handed[layer] = read_from(layer, needs[-1]) if is_inner else box.top

    def computed(layer: Layer, box: Box) -> Bytes:
        read = box.grown(layer.reach_px)
        if layer.inputs:
            return layer.compute(*(_gathered(held[x], read, x) for x in layer.inputs))
        read = read.clipped(whole)
        return _part(layer.compute(pixels(read)), read, box, layer.step_px)

    def trim(layer: Layer, need: dict[Layer, Box]) -> None:
        top = handed[layer] if need is needs[-1] else min(handed[layer], read_from(layer, need))
        held[layer] = _below(held[layer], top, layer.step_px)

    for band, need in zip(bands, needs, strict=True):
        for layer in layers:
            for box in next(fresh[layer]).without(given.get(layer)):
                held[layer].append((box, computed(layer, box)))
            for each in layer.inputs:
                if readers[each][-1] is layer:
                    trim(each, need)
        yield [_gathered(held[layer], band, layer) for layer in outputs]
        for layer in outputs:
            trim(layer, need)
    for layer, box in needs[-1].items() if next_box else ():
        top = min((part.top for part, _ in held[layer]), default=box.bottom)
        top += -top % layer.grid_px
        box = box._replace(top=ahead[layer].top if is_beneath else max(box.top, top))
        known[layer] = box, _inside(held.pop(layer), box, layer.step_px)


def _needs(layers: Sequence[Layer], band: Box, whole: Box) -> dict[Layer, Box]:
    """The part of each layer on which a band depends."""
    reads: dict[Layer, list[Box]] = {layer: [] for layer in layers}
    needs = {}
    for layer in reversed(layers):
        needs[layer] = hull(reads[layer] or [band]).snapped(layer.grid_px).clipped(whole)
        for each in layer.inputs:
            reads[each].append(needs[layer].grown(layer.reach_px))
    return needs


def _fresh(needs: list[Box]) -> Iterator[Box]:
    """The rows of each need that the one before lacks, as wide as any need wants them."""
    for place, need in enumerate(needs):
        top = max(need.top, needs[place - 1].bottom) if place else need.top
        sharing = [later for later in needs[place:] if later.top < need.bottom]
        yield hull(sharing)._replace(top=top, bottom=need.bottom)


def _part(features: Bytes, held: Box, wanted: Box, step_px: int) -> Bytes:
    if wanted == held:
        return features
    return features[wanted.reduced(step_px).within(held.reduced(step_px))]


def _gathered(pieces: list[Piece], box: Box, layer: Layer) -> Bytes:
    """The features of a box, with zeros where no piece has them."""
    step_px = layer.step_px
    shared = [(held.clipped(box), held, features) for held, features in pieces]
    newest, held, like = shared[-1]
    if newest == box:
        return _part(like, held, box, step_px)
    gathered = np.empty((*box.reduced(step_px).shape, like.shape[2]), np.uint8)
    if sum(part.area_px for part, _, _ in shared) < box.area_px:
        gathered.fill(layer.zero)
    for part, held, features in shared:
        if part.area_px:
            _part(gathered, box, part, step_px)[:] = _part(features, held, part, step_px)
    return gathered


def _inside(pieces: list[Piece], box: Box, step_px: int) -> list[Piece]:
    kept = [(held.clipped(box), held, features) for held, features in pieces]
    return [(part, _part(each, held, part, step_px)) for part, held, each in kept if part.area_px]


def _below(pieces: list[Piece], top: int, step_px: int) -> list[Piece]:
    """The rows from `top` down. Where they are few they are copied, so that the rest is freed."""
    kept = []
    for box, features in pieces:
        if top <= box.top:
            kept.append((box, features))
        elif (rest := box._replace(top=top)).area_px:
            rows = _part(features, box, rest, step_px)
            is_few = 3 * rows.nbytes < np.asarray(rows.base).nbytes
            kept.append((rest, rows.copy() if is_few else rows))
    return kept
