"""From the photos of a flight or a wall to one scene for each group that hangs together."""

from collections.abc import Sequence

import numpy as np

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.mosaicking.features import Pair, find_pairs
from geocrack.mosaicking.flat import flat_blocks, groups_of
from geocrack.mosaicking.options import MosaicOptions
from geocrack.mosaicking.photos import Photo, PhotoSet
from geocrack.mosaicking.placement import NotFlatError, Positions, place
from geocrack.mosaicking.reconstruction import Block, reconstruct
from geocrack.mosaicking.scene import Scene
from geocrack.mosaicking.workspace import Workspace


def scenes_of_photos(
    photos: Sequence[Photo], positions: Positions, options: MosaicOptions, workspace: Workspace
) -> tuple[list[Scene], dict[int, str]]:
    """Return the scenes, the largest first, and why each of the other photos is in none."""
    _check_known_length(photos, options)
    pairs = find_pairs(photos, positions.places, workspace.step(0.45, 0.65))
    if not pairs:
        raise GeocrackError(
            photos[0].path.parent,
            f"none of the {len(photos)} pictures overlap, or they show too little detail",
            "Take sharp pictures that overlap by two thirds, or give these to `geocrack segment`",
        )
    reasons = dict.fromkeys(range(len(photos)), "it overlaps no other photo")
    for pair in pairs:
        reasons[pair.first] = reasons[pair.second] = "too little of it matches the other photos"
    blocks = []
    for group in groups_of(pairs):
        blocks += _blocks(photos, group, positions, workspace.step(0.65, 1))
    scenes = []
    for block in sorted(blocks, key=lambda block: -len(block.views)):
        try:
            scenes.append(place(block, PhotoSet(photos, workspace), positions, options))
        except NotFlatError:
            reasons |= {view.number: "it shows no flat surface" for view in block.views}
        else:
            for view in block.views:
                del reasons[view.number]
    if not scenes:
        raise NotFlatError.of(photos[0].path.parent)
    return scenes, reasons


def _blocks(
    photos: Sequence[Photo], pairs: Sequence[Pair], positions: Positions, workspace: Workspace
) -> list[Block]:
    """COLMAP's blocks, unless the photos are flat and it cannot be trusted or leaves most out."""
    numbers = {number for pair in pairs for number in (pair.first, pair.second)}
    is_flat = np.mean([pair.is_flat for pair in pairs]) > 0.8
    may_be_crops = not any(
        photos[n].tagged_focal_px or np.isfinite(positions.places[n, 0]) for n in numbers
    )
    blocks = []
    if len(numbers) > 2 and not (is_flat and may_be_crops):
        blocks = reconstruct(photos, pairs, workspace)
    if _largest(blocks) > len(numbers) / 2:
        return blocks
    return max(blocks, flat_blocks(photos, pairs, workspace), key=_largest)


def _largest(blocks: Sequence[Block]) -> int:
    return max((len(block.views) for block in blocks), default=0)


def _check_known_length(photos: Sequence[Photo], options: MosaicOptions) -> None:
    for end in options.known_length.ends if options.known_length else ():
        named = [photo for photo in photos if photo.path.name.casefold() == end.name.casefold()]
        if len(named) != 1:
            cause = f"{len(named) or 'none'} of the photos are named {end.name}"
            raise UsageError("--known-length", cause, "Give one photo's name, with its suffix")
        columns, rows = named[0].size
        if end.x >= columns or end.y >= rows:
            cause = f"{end.x:g},{end.y:g} lies outside {end.name}, which is {columns} x {rows} px"
            raise UsageError("--known-length", cause, "Count x from the left and y from the top")
