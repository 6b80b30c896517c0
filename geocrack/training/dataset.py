"""The dataset split: what a training learns from, and what is held out to score it."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags
from geocrack.raster import open_image, read_header
from geocrack.segmentation.discover import find
from geocrack.training.label_mask import Label, LabelledTile
from geocrack.training.labels.discover import LabelledData, find_labelled, no_mask_error
from geocrack.training.labels.images import SCORING_HALO_PX, LabelledImage
from geocrack.training.labels.masks import read_masks
from geocrack.training.labels.pairing import is_in_test_split, pair_masks
from geocrack.training.recipe import Recipe
from geocrack.training.samples import SampleSource, TruthBand
from geocrack.training.sources import (
    CachedScenes,
    GroupSource,
    OverlaySource,
    RejectedLineSource,
    StoredTile,
    TileSource,
)
from geocrack.training.synthetic import SceneGenerator

# All chosen by judgement.
_FEWEST_IMAGES = 5
"""With fewer images than this, tiles are held out instead of whole images."""
_FEWEST_TILES = 12
_MOST_TRAINING_PX = 500_000_000
_MOST_HELD_OUT_PX = 24_000_000
_MOST_TEXTURES = 48
_REJECTED_SHARE = 0.4
"""The share of crops that show a rejected line, where there are any."""
_SCENES, _SCENES_A_MINUTE, _MOST_SCENES = 400, 50, 600
"""How many synthetic scenes are cached, at 1 MB each. A long run would learn a few by heart."""

_Item = TypeVar("_Item")


@dataclass(frozen=True, kw_only=True)
class DatasetSplit:
    """The training data as sources of samples, and the held-out data as tiles in memory."""

    sources: list[tuple[SampleSource, float]]
    """Each source, with its share of the crops."""
    held_out: list[LabelledTile]
    split_by: str
    """Whether whole images were held out ("picture") or parts of them ("area")."""
    image_count: int
    """How many images are learnt from."""
    area_px: int
    """How many pixels are learnt from."""
    files: list[Path]
    notices: list[str]


class _Tile(NamedTuple):
    image: LabelledImage
    box: Box


def split_labels(
    data: LabelledData,
    recipe: Recipe,
    *,
    seed: int,
    aoi: Any,
    crop_px: int,
    scratch: Path,
    workers: int,
) -> DatasetSplit:
    """Split a user's labels. Training tiles are stored in the folder `scratch`.

    `workers` processes will make the batches, and share the memory for synthetic scenes.
    """
    images, notices = find_labelled(data, test=False, aoi=aoi)
    rng = np.random.default_rng(seed)
    by_image = len(images) >= _FEWEST_IMAGES
    sides_px = [max(1024, 2 * crop_px)] if by_image else [max(512, crop_px), 256]
    labels = _cut_into_tiles(images, sides_px)
    training, held_out = _split_tiles(labels, by_image, recipe.validation, rng)

    # Where there is too much, tiles with labels go before bare background.
    ranks = {tile: rng.random() - 0.8 * _is_annotated(labels[tile]) for tile in labels}
    learnt = _first_pixels(sorted(training, key=ranks.__getitem__), _MOST_TRAINING_PX)
    if len(learnt) < len(training):
        notices.append(f"It learns from {_MOST_TRAINING_PX // 10**6} megapixels, chosen at random.")
    shuffled = [held_out[index] for index in rng.permutation(len(held_out))]
    scored = _first_pixels(shuffled, _MOST_HELD_OUT_PX)
    stored = [
        StoredTile.write(tile, scratch / f"{number}.npy")
        for number, tile in enumerate(_read([tile for tile in labels if tile in learnt], 0))
    ]
    if not stored:
        cause = "its labels lie on nodata, or outside --aoi"
        raise GeocrackError(images[0].files[0], cause, "Check that they belong together")
    return DatasetSplit(
        sources=_sources(stored, recipe, crop_px, workers),
        held_out=list(_read([tile for tile in labels if tile in scored], SCORING_HALO_PX)),
        split_by="picture" if by_image else "area",
        image_count=len({tile.image for tile in learnt}),
        area_px=sum(tile.area_px for tile in stored),
        files=[file for image in images for file in image.files],
        notices=notices,
    )


def _is_annotated(labels: set[Label]) -> bool:
    return max(labels) >= Label.REJECTED


def _cut_into_tiles(images: list[LabelledImage], sides_px: list[int]) -> dict[_Tile, set[Label]]:
    """Tiles with the labels in each, at the first of the sizes that gives enough to split."""
    for side_px in sides_px:
        tiles = {
            _Tile(image, box): labels
            for image in images
            for box, labels in image.labelled_boxes(side_px).items()
        }
        annotated = sum(map(_is_annotated, tiles.values()))
        if annotated >= _FEWEST_TILES:
            break
    if not annotated:
        remedy = "Check that the labels are the right ones, and are not empty or only boxes"
        raise GeocrackError(images[0].files[-1], "no crack is labelled in any image", remedy)
    return tiles


def _split_tiles(
    labels: dict[_Tile, set[Label]], by_image: bool, share: float, rng: Generator
) -> tuple[list[_Tile], list[_Tile]]:
    """The tiles to learn from and those to hold out, with each kind of label on both sides."""
    contents = {image: _content_key(image) for image in {tile.image for tile in labels}}
    inseparable: dict[Hashable, list[_Tile]] = defaultdict(list)
    for tile in labels:
        inseparable[contents[tile.image], None if by_image else tile.box].append(tile)
    strata = defaultdict(list)
    for tiles in inseparable.values():
        strata[frozenset(label for tile in tiles for label in labels[tile])].append(tiles)
    training, held_out = [], []
    for stratum in strata.values():
        rest, aside = _hold_out(stratum, share, rng)
        training += [tile for tiles in rest for tile in tiles]
        held_out += [tile for tiles in aside for tile in tiles]
    return training, held_out


def _content_key(image: LabelledImage) -> Hashable:
    """Equal for copies of one file, which must stay on one side. A huge file is not read for it."""
    if image.box.area_px >= _MOST_TRAINING_PX:
        return image
    with image.files[0].open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _hold_out(items: list[_Item], share: float, rng: Generator) -> tuple[list[_Item], list[_Item]]:
    """The items to learn from, of which there is at least one, and those held out."""
    count = min(math.ceil(len(items) * share), max(len(items) - 1, 0))
    aside = set(rng.permutation(len(items))[:count].tolist())
    rest = [item for place, item in enumerate(items) if place not in aside]
    return rest, [items[place] for place in sorted(aside)]


def _first_pixels(tiles: Sequence[_Tile], most_px: int) -> set[_Tile]:
    count = np.cumsum([tile.box.area_px for tile in tiles]).searchsorted(most_px, "right")
    return set(tiles[: int(count)])


def _read(tiles: Sequence[_Tile], halo_px: int) -> Iterator[LabelledTile]:
    for image, own in groupby(tiles, key=lambda tile: tile.image):
        yield from image.read_tiles([tile.box for tile in own], halo_px)


def _sources(
    tiles: list[StoredTile], recipe: Recipe, crop_px: int, workers: int
) -> list[tuple[SampleSource, float]]:
    """Rejections teach only what to drop, so more cracks are then drawn, on the same surface."""
    rejected = [tile for tile in tiles if len(tile.rejected)]
    samples = (tile.read() for tile in rejected[:_MOST_TEXTURES])
    sound = [np.array(each.rgb) for each in samples if not each.truth[..., TruthBand.CRACK].any()]
    drawn_share = recipe.drawn * (1.5 if rejected else 1)
    rejected_share = _REJECTED_SHARE if rejected else 0
    return [
        (CachedScenes(SceneGenerator(built=sound), _SCENES // workers + 1), drawn_share),
        (RejectedLineSource(rejected, crop_px), rejected_share),
        (TileSource(tiles), max(1 - drawn_share - rejected_share, 0.05)),
    ]


def split_groups(data: LabelledData, recipe: Recipe, *, seed: int, workers: int) -> DatasetSplit:
    """Split a known collection of small images by the recipe's groups, and hold it in memory."""
    masks, _ = pair_masks([entry for entry in find(data) if not is_in_test_split(entry)])
    groups = {path: recipe.group_of(path) for path in masks}
    rng = np.random.default_rng(seed)
    sources, held_out, files, notices = [], [], [], []
    for group in recipe.groups:
        paths = [path for path in masks if groups[path] is group and group.share]
        if not paths or (group.role == "unlabelled" and not recipe.imitates_cracks):
            continue
        images: list[tuple[Bytes, Flags | None]]
        if group.needs_masks:
            tiles, own_notices = _read_masked({path: masks[path] for path in paths})
            cracked, aside = _hold_out([x for x in tiles if x.crack.any()], recipe.validation, rng)
            sound = [tile for tile in tiles if not tile.crack.any()]
            images = [(tile.rgb, tile.crack) for tile in cracked + sound]
            held_out += aside
            notices += own_notices
        else:
            images = [(_read_whole(path), None) for path in paths]
        sources.append(GroupSource(images, group))
        files += paths
    if not held_out:
        cause = f"the recipe {recipe.name} finds fewer than two of the images that it is for"
        raise GeocrackError("DATA", cause, "For your own labels, leave --recipe out")
    return DatasetSplit(
        sources=_with_scenes(sources, recipe, workers),
        held_out=held_out,
        split_by="picture",
        image_count=len(files) - len(held_out),
        area_px=sum(rgb.size // 3 for source in sources for rgb, _ in source.images),
        files=files,
        notices=notices,
    )


def _read_masked(masks: dict[Path, Path | None]) -> tuple[list[LabelledTile], list[str]]:
    """Whole images with their masks, which all must have, and the notices about those."""
    if bare := [path for path, mask in masks.items() if mask is None]:
        raise no_mask_error(bare[0])
    images, notices = read_masks({path: mask for path, mask in masks.items() if mask})
    return [tile for image in images for tile in image.read_tiles([image.box])], notices


def _read_whole(path: Path) -> Bytes:
    with open_image([read_header(path)]) as image:
        return image.read(image.box).rgb


def _with_scenes(
    groups: list[GroupSource], recipe: Recipe, workers: int
) -> list[tuple[SampleSource, float]]:
    """The groups with their shares, and the synthetic scenes that are drawn on their images."""
    textures: dict[str, list[Bytes]] = defaultdict(list)
    for source in groups:
        if source.group.draw_on:
            textures[source.group.role] += [rgb for rgb, _ in source.images]
    capacity = min(round(_SCENES_A_MINUTE * (recipe.minutes or 60)), _MOST_SCENES)
    generator = SceneGenerator(built=textures["sound"], natural=textures["hidden"])
    scenes = CachedScenes(generator, capacity // workers + 1)
    sources: list[tuple[SampleSource, float]] = [(scenes, recipe.drawn)]
    sources += [(source, source.group.share) for source in groups]
    if recipe.imitates_cracks:
        cracked = [source for source in groups if source.group.needs_masks]
        sources.append((OverlaySource(cracked, scenes), recipe.overlaid))
    return sources
