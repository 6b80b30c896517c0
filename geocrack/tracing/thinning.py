"""Thins a mask to its skeleton, touching only the mask's own pixels.

Cracks cover a small share of an image, so this is far faster than scikit-image's thinning, which
visits every pixel in every pass.
"""

import numpy as np

from geocrack.core.pixels import Bytes, Flags, Ints
from geocrack.core.runs import Runs, distinct, largest
from geocrack.tracing import graph

HOLE_PX = 7
"""Holes no wider and no taller than this are flaws of the mask, not islands between cracks."""
WIDE_HOLE_PX = 15
"""So are holes up to this size, where the mask lies thick all round them."""

_HELD_PASSES = 96
"""Enough to thin a band 64 px wide at any heading, which is the widest that a halo shows whole."""

_COMPASS = np.array([[[np.cos(turn)], [np.sin(turn)]] for turn in np.arange(12) * np.pi / 6])
"""Twelve directions in which the mask is probed around a hole."""


def _removable() -> Flags:
    """Guo and Hall (1989), algorithm A1: for each pass, the neighbourhoods whose pixel goes."""
    x = (np.arange(256) >> np.arange(8)[:, None] & 1) > 0  # anticlockwise from the east
    side = x[0::2]
    corner = x[1::2]
    next_side = np.roll(x[0::2], -1, axis=0)
    simple = (~side & (corner | next_side)).sum(axis=0) == 1
    crowd = np.minimum((side | corner).sum(axis=0), (corner | next_side).sum(axis=0))
    sheltered = [(x[1] | x[2] | ~x[7]) & x[0], (x[5] | x[6] | ~x[3]) & x[4]]
    return simple & (crowd >= 2) & (crowd <= 3) & ~np.array(sheltered)


_REMOVABLE = _removable()


def pixels_of(mask: Bytes) -> Ints:
    """Return the flat indices of a mask's pixels, as `np.flatnonzero` does but eight at a time."""
    eights = np.packbits(mask)
    held = np.flatnonzero(eights != 0)
    bits = np.flatnonzero(np.unpackbits(eights[held]).view(bool))
    return 8 * held[bits >> 3] + (bits & 7)


def small_holes(mask: Bytes, pixels: Ints) -> Ints:
    """Return the flat indices of the small holes in `mask`, whose outermost pixels are empty.

    `pixels` is `pixels_of(mask)`. Holes are found as short gaps in a row that are closed above and
    below, without labelling the background.
    """
    flat = mask.ravel()
    stride = mask.shape[1]
    gap = np.diff(pixels) - 1
    before = np.flatnonzero((gap > 0) & (gap <= WIDE_HOLE_PX))
    gaps = Runs(gap[before])
    inside = pixels[before][gaps.owner] + 1 + gaps.rank
    if not len(inside):
        return inside
    above = graph.find(inside, inside - stride)
    below = graph.find(inside, inside + stride)
    leaks = (above < 0) & (flat[inside - stride] == 0) | (below < 0) & (flat[inside + stride] == 0)
    stacked = np.column_stack([gaps.owner[below >= 0], gaps.owner[below[below >= 0]]])
    hole = graph.components(stacked, len(gaps))[gaps.owner]
    is_closed = np.bincount(hole, leaks)[hole] == 0
    inside = inside[is_closed]
    hole = np.unique(hole[is_closed], return_inverse=True)[1]
    if not len(inside):
        return inside
    return inside[_is_small(mask, inside, hole)[hole]]


def _is_small(mask: Bytes, inside: Ints, hole: Ints) -> Flags:
    """For each hole, whether it is a flaw, given its pixels and the hole that each belongs to."""
    count = hole.max() + 1
    place = np.divmod(inside, mask.shape[1])
    last, first = (
        way * np.array([largest(hole, way * axis, count, -np.inf) for axis in place])
        for way in (1, -1)
    )
    size = last - first + 1
    reach = size / 2 + size.min(axis=0) / 3 + 1
    probes = np.rint((first + last) / 2 + _COMPASS * reach + 1e-3).astype(int)
    row, column = (np.clip(probes[:, axis], 0, mask.shape[axis] - 1) for axis in (0, 1))
    is_deep = mask[row, column].sum(axis=0) >= len(_COMPASS) - 2
    return size.max(axis=0) <= np.where(is_deep, WIDE_HOLE_PX, HOLE_PX)


def thin(mask: Bytes, pixels: Ints, held: Ints) -> Ints:
    """Thin a mask of 0 and 1 in place, and give the sorted flat indices of its skeleton.

    The `held` pixels lie where a tile's halo cuts the mask. The crack goes on beyond them, so
    it must not wear away from that side. They are let go only if the rest is too wide to finish.
    """
    flat = mask.ravel()
    stride = mask.shape[1]
    around = np.array([1, 1 - stride, -stride, -1 - stride, -1, stride - 1, stride, stride + 1])
    around = around[:, None]
    solid = flat.view(bool)
    is_held = np.zeros(len(flat), bool)
    is_held[held] = True
    left = fresh = stale = pixels[~is_held[pixels]]
    count = len(left)
    passes = 0
    while len(fresh) or len(stale) or (passes <= _HELD_PASSES and _is_solid(flat, held, around)):
        if passes == _HELD_PASSES:
            is_held[held] = False
            left = distinct(np.concatenate([left, held]))
            fresh = np.concatenate([fresh, held])
        # Only pixels next to those that the last two passes took can go now. While they are many,
        # trying all that are left is quicker than listing them.
        if passes % _HELD_PASSES < 2 or 8 * (len(fresh) + len(stale)) > count:
            tried = left = left.compress(solid.take(left))
        else:
            near = (np.concatenate([fresh, stale]) + around).ravel()
            near = near.compress(solid.take(near))
            tried = distinct(near.compress(~is_held.take(near)))
        code = np.zeros(len(tried), np.uint8)
        corner = tried - stride - 1
        for step in around[::-1, 0] + stride + 1:
            code += code + flat[step:].take(corner)
        gone = tried.compress(_REMOVABLE[passes % 2].take(code))
        flat[gone] = 0
        fresh, stale = gone, fresh
        count -= len(gone)
        passes += 1
    return np.sort(pixels[flat[pixels] > 0])


def _is_solid(flat: Bytes, held: Ints, around: Ints) -> bool:
    """Whether the mask still lies thick against the cut, as where it fills the whole tile."""
    return bool((flat[held + around].sum(axis=0) >= 5).sum() > _HELD_PASSES)


def link_pixels(skeleton: Bytes, pixels: Ints) -> Ints:
    """Return the pairs of `pixels` that touch, without diagonals that two other links bypass."""
    flat = skeleton.ravel()
    stride = skeleton.shape[1]
    west, east, south = (flat[pixels + step] > 0 for step in (-1, 1, stride))
    linked = {
        1: east,
        stride: south,
        stride - 1: (flat[pixels + stride - 1] > 0) & ~south & ~west,
        stride + 1: (flat[pixels + stride + 1] > 0) & ~south & ~east,
    }
    return np.concatenate(
        [
            np.column_stack([np.flatnonzero(has), np.searchsorted(pixels, pixels[has] + step)])
            for step, has in linked.items()
        ]
    )
