"""What one training learns from, and what it is scored on."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from geocrack import training
from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes
from geocrack.raster import open_image, read_header
from geocrack.results.manifest import digest
from geocrack.segmentation.discover import find
from geocrack.training import Example, Mark, Recipe
from geocrack.training.labels.discover import Data, Labelled, find_labelled, masked, no_mask
from geocrack.training.labels.pairing import is_test, pair
from geocrack.training.samples import TruthBand
from geocrack.training.synthetic import SceneGenerator

MARGIN_PX = 288
"""How much of its surroundings a scored piece is shown with: all that fast-unet sees."""

_FEWEST_PICTURES = 5
"""With fewer, areas are held out instead of pictures."""
_FEWEST_AREAS = 12
_MOST_LEARNT_PX = 500_000_000
_MOST_HELD_PX = 24_000_000
_MOST_TEXTURES = 48
_MOST_SCENES = 5000
"""Each takes 1 MB. In a long run, a small pool is learnt by heart."""
_ON_REJECTED = 0.4
"""The share of crops that show a rejected line, where there are any."""

Piece = tuple[Labelled, Box]
Unit = TypeVar("Unit")


@dataclass(frozen=True, kw_only=True)
class Lessons:
    sources: list[tuple[training.Source, float]]
    held_out: list[Example]
    split_by: str
    pictures: int
    area_px: int
    files: list[Path]


def from_labels(
    data: Data,
    recipe: Recipe,
    seed: int,
    *,
    aoi: Any,
    crop_px: int,
    spool: Path,
    notices: list[str],
) -> Lessons:
    """A user's labels. What is learnt from waits in the folder `spool`."""
    pictures, rng = find_labelled(data, notices, test=False, aoi=aoi), np.random.default_rng(seed)
    by_picture = len(pictures) >= _FEWEST_PICTURES
    for side_px in [max(1024, 2 * crop_px)] if by_picture else [max(512, crop_px), 256]:
        holds = {(p, box): marks for p in pictures for box, marks in p.cores(side_px).items()}
        telling = {piece for piece, marks in holds.items() if max(marks) >= Mark.REJECTED}
        if len(telling) >= _FEWEST_AREAS:
            break
    if not telling:
        remedy = "Check that the labels are the right ones, and not empty"
        raise GeocrackError(pictures[0].files[-1], "no crack is labelled in any picture", remedy)

    # Copies of one file stay on one side of the split.
    keys = {p: digest(p.files[0]) if p.box.area_px < _MOST_LEARNT_PX else p for p in pictures}
    units: dict[Hashable, list[Piece]] = defaultdict(list)
    for picture, box in holds:
        units[keys[picture], by_picture or box].append((picture, box))
    strata = defaultdict(list)
    for unit in units.values():
        strata[frozenset().union(*map(holds.__getitem__, unit))].append(unit)
    learnt, held = [], []
    for stratum in strata.values():
        rest, aside = _split(stratum, recipe.validation, rng)
        learnt += [piece for unit in rest for piece in unit]
        held += [piece for unit in aside for piece in unit]

    # Where there is too much, labels go before bare ground.
    ranks = {piece: rng.random() - 0.8 * (piece in telling) for piece in holds}
    kept = _within(sorted(learnt, key=ranks.__getitem__), _MOST_LEARNT_PX)
    if len(kept) < len(learnt):
        notices.append(f"It learns from {_MOST_LEARNT_PX // 10**6} megapixels, chosen at random.")
    scored = _within([held[index] for index in rng.permutation(len(held))], _MOST_HELD_PX)
    pieces = [
        training.Spooled.write(example, spool / f"{number}.npy")
        for number, example in enumerate(_examples([p for p in holds if p in kept], 0))
    ]
    if not pieces:
        cause = "its labels lie where it has no ground, or outside --aoi"
        raise GeocrackError(pictures[0].files[0], cause, "Check that they belong together")
    return Lessons(
        sources=_sources(pieces, recipe, crop_px),
        held_out=list(_examples([piece for piece in holds if piece in scored], MARGIN_PX)),
        split_by="picture" if by_picture else "area",
        pictures=len({picture for picture, _ in kept}),
        area_px=sum(piece.area_px for piece in pieces),
        files=[file for picture in pictures for file in picture.files],
    )


def _split(units: list[Unit], share: float, rng: Generator) -> tuple[list[Unit], list[Unit]]:
    """Those to learn from, of which there is at least one, and those held out."""
    count = min(math.ceil(len(units) * share), max(len(units) - 1, 0))
    aside = set(rng.permutation(len(units))[:count].tolist())
    learnt = [unit for place, unit in enumerate(units) if place not in aside]
    return learnt, [units[place] for place in sorted(aside)]


def _within(pieces: Sequence[Piece], most_px: int) -> set[Piece]:
    count = np.cumsum([box.area_px for _, box in pieces]).searchsorted(most_px, "right")
    return set(pieces[: int(count)])


def _examples(pieces: Sequence[Piece], margin_px: int) -> Iterator[Example]:
    for picture, own in groupby(pieces, key=lambda piece: piece[0]):
        yield from picture.examples([box for _, box in own], margin_px)


def _sources(
    pieces: list[training.Spooled], recipe: Recipe, crop_px: int
) -> list[tuple[training.Source, float]]:
    """Rejections teach only what to drop, so cracks are then also drawn on the same ground."""
    rejected = [piece for piece in pieces if len(piece.rejected)]
    samples = (piece.read() for piece in rejected[:_MOST_TEXTURES])
    ground = [np.array(each.rgb) for each in samples if not each.truth[..., TruthBand.CRACK].any()]
    drawn = recipe.drawn * (1.5 if rejected else 1)
    on_rejected = _ON_REJECTED * bool(rejected)
    return [
        (training.Reused(SceneGenerator(built=ground)), drawn),
        (training.OnRejected(rejected, crop_px), on_rejected),
        (training.Anywhere(pieces), max(1 - drawn - on_rejected, 0.05)),
    ]


def from_groups(data: Data, recipe: Recipe, seed: int, notices: list[str]) -> Lessons:
    """A known collection of small pictures, sorted into the recipe's groups and held in memory."""
    pairs, _ = pair([each for each in find(data) if not is_test(Path(each.location), each.folder)])
    membership = {path: recipe.group_of(path) for path in pairs}
    rng, held_out, files = np.random.default_rng(seed), [], []
    sources: list[tuple[training.Source, float]] = []
    textures: dict[str, list[Bytes]] = defaultdict(list)
    area_px = 0
    cracked_sources = []
    for group in recipe.groups:
        if group.role == "unlabelled" and not recipe.imitates_cracks:
            continue
        paths = [path for path in pairs if membership[path] is group and group.share]
        members: list[training.Labelled]
        if group.needs_masks:
            if bare := [path for path in paths if pairs[path] is None]:
                raise no_mask(bare[0])
            pictures = masked({path: pairs[path] or path for path in paths}, notices).values()
            examples = [example for each in pictures for example in each.examples([each.box])]
            cracked, aside = _split([e for e in examples if e.crack.any()], recipe.validation, rng)
            members = [
                (e.rgb, e.crack) for e in cracked + [e for e in examples if not e.crack.any()]
            ]
            held_out += aside
        else:
            members = [(_pixels(path), None) for path in paths]
        if members:
            sources.append((training.Pictures(members, group), group.share))
            cracked_sources += [sources[-1][0]] * group.needs_masks
            textures[group.role] += [rgb for rgb, _ in members if group.draw_on]
            area_px += sum(rgb.size // 3 for rgb, _ in members)
            files += paths
    if not held_out:
        cause = f"the recipe {recipe.name} finds fewer than two of the pictures that it is for"
        raise GeocrackError("DATA", cause, "For your own labels, leave --recipe out")
    scenes = SceneGenerator(built=textures["sound"], natural=textures["hidden"])
    drawn = training.Reused(scenes, capacity=min(round(50 * (recipe.minutes or 60)), _MOST_SCENES))
    if recipe.imitates_cracks:
        sources.append((training.Overlaid(cracked_sources, drawn), recipe.overlaid))
    return Lessons(
        sources=[(drawn, recipe.drawn), *sources],
        held_out=held_out,
        split_by="picture",
        pictures=len(files) - len(held_out),
        area_px=area_px,
        files=files,
    )


def _pixels(path: Path) -> Bytes:
    with open_image([read_header(path)]) as picture:
        return picture.read(picture.box).rgb
