"""Where samples come from. Each class that can be called here is a `SampleSource`.

Sources are pickled to the processes that make batches, and each process keeps its own caches.
Sizes and shares here were chosen by judgement.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags
from geocrack.networks.input_transform import DARK
from geocrack.training.augmentation import random_crop, with_asphalt_grain
from geocrack.training.label_mask import Label, LabelledTile
from geocrack.training.recipe import ImageGroup
from geocrack.training.samples import NOTHING_KNOWN, Sample, SampleSource, TruthBand
from geocrack.training.targets import (
    pattern_of_mask,
    pattern_of_speckle,
    sample_from_mask,
    sample_from_tile,
)

_VARIANTS = ((1.0, False), (1.0, False), (0.66, False), (0.42, False), (0.28, False))
"""The forms in which a group's image is shown: each a zoom, and whether to add asphalt's grain."""
_BRUSH_VARIANTS = (*_VARIANTS, (0.8, True), (0.5, True))
_SMALLEST_SIDE_PX = 160
_MOST_REJECTED_POINTS = 200
_USES_OF_A_SCENE = 13


@dataclass(frozen=True, slots=True)
class StoredTile:
    """A sample in a temporary file, so that memory does not grow with the data."""

    path: Path
    area_px: int
    rejected: np.ndarray
    """Some (row, column) points on rejected lines."""

    @classmethod
    def write(cls, tile: LabelledTile, path: Path) -> Self:
        """Make a sample of `tile`, and store it at `path`."""
        sample = sample_from_tile(tile)
        both = np.concatenate([sample.rgb.ravel(), sample.truth.ravel()])
        np.save(path, both.reshape(-1, *tile.label_mask.shape))
        points = np.argwhere(tile.label_mask == Label.REJECTED)
        stride = len(points) // _MOST_REJECTED_POINTS + 1
        return cls(path, tile.label_mask.size, points[::stride].copy())

    def read(self) -> Sample:
        """The sample, mapped from its file, so that a crop reads only its own pixels."""
        both = np.asarray(np.load(self.path, mmap_mode="r"))
        shape = both.shape[1:]
        return Sample(both[:3].reshape(*shape, 3), both[3:].reshape(*shape, -1))


class TileSource:
    """Picks a user's tiles in proportion to their area, and shrinks one now and then."""

    def __init__(self, tiles: Sequence[StoredTile]) -> None:
        self._tiles = tiles
        self._ends_px = np.cumsum([tile.area_px for tile in tiles])

    def __call__(self, rng: Generator) -> Sample:
        index = int(self._ends_px.searchsorted(rng.random() * self._ends_px[-1]))
        sample = self._tiles[index].read()
        if rng.random() > 0.2 or min(sample.rgb.shape[:2]) < 256:
            return sample
        size = np.rint(np.multiply(sample.rgb.shape[1::-1], rng.uniform(0.65, 0.9))).astype(int)
        rgb = cv2.resize(sample.rgb, size.tolist(), interpolation=cv2.INTER_LINEAR)
        truth = cv2.resize(sample.truth, size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
        return Sample(rgb, truth)


@dataclass(frozen=True, slots=True)
class RejectedLineSource:
    """Picks a window on a rejected line, so small that any crop of it shows the line."""

    tiles: Sequence[StoredTile]
    crop_px: int

    def __call__(self, rng: Generator) -> Sample:
        tile = self.tiles[int(rng.integers(len(self.tiles)))]
        row, column = rng.choice(tile.rejected)
        sample = tile.read()
        whole = Box(0, 0, *sample.rgb.shape[:2])
        window = Box(row, column, row, column).grown(self.crop_px * 3 // 4).clipped(whole)
        return Sample(sample.rgb[window.within(whole)], sample.truth[window.within(whole)])


@dataclass(slots=True)
class GroupSource:
    """Picks one of a group's images with its mask, if it has one, at full size or shrunk."""

    images: Sequence[tuple[Bytes, Flags | None]]
    group: ImageGroup
    _cache: dict[tuple[int, float, bool], tuple[Bytes, bytes]] = field(default_factory=dict)
    """Images with their truth, which is compressed because it would take gigabytes."""

    def __call__(self, rng: Generator) -> Sample:
        role = self.group.role
        index = int(rng.integers(len(self.images)))
        variants = _BRUSH_VARIANTS if role == "brush" else _VARIANTS
        zoom, is_grainy = variants[rng.integers(len(variants))]
        rgb, mask = self.images[index]
        if min(rgb.shape[:2]) * zoom < _SMALLEST_SIDE_PX or role == "outline":
            zoom = 1.0
        key = index, zoom, is_grainy
        if key not in self._cache:
            sample = self._sample(rgb, mask, zoom)
            sample = with_asphalt_grain(rng, sample) if is_grainy else sample
            self._cache[key] = sample.rgb, zlib.compress(sample.truth.tobytes(), 1)
        rgb, truth = self._cache[key]
        bands = np.frombuffer(zlib.decompress(truth), np.uint8)
        return Sample(rgb, bands.reshape(*rgb.shape[:2], -1))

    def _sample(self, rgb: Bytes, mask: Flags | None, zoom: float) -> Sample:
        group = self.group
        sample = sample_from_mask(*_shrunk(rgb, mask, zoom), group.role, group.background_weight)
        if mask is not None:  # from the full size, at which the cracks of a pattern are still apart
            size = sample.rgb.shape[1::-1]
            pattern_of = pattern_of_speckle if group.role == "speckle" else pattern_of_mask
            pattern = cv2.resize(pattern_of(mask), size, interpolation=cv2.INTER_NEAREST)
            sample.truth[..., TruthBand.PATTERN] = pattern
        if group.all_surface:
            sample.truth[..., TruthBand.SURFACE] = 255
        if group.blocks is not None:
            sample.truth[..., TruthBand.BLOCKS] = 255 * group.blocks
        return sample


def _shrunk(rgb: Bytes, mask: Flags | None, zoom: float) -> tuple[Bytes, Flags | None]:
    if zoom == 1:
        return rgb, mask
    rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    if mask is None:
        return rgb, None
    covered = cv2.resize(mask * np.uint8(255), rgb.shape[1::-1], interpolation=cv2.INTER_AREA)
    return rgb, covered > 100 * zoom  # a low threshold, so that thin lines stay unbroken


@dataclass(slots=True)
class CachedScenes:
    """Keeps up to `capacity` synthetic scenes and uses each many times, as drawing one is slow."""

    scenes: SampleSource
    capacity: int
    _cache: list[Sample] = field(default_factory=list)

    def __call__(self, rng: Generator) -> Sample:
        if len(self._cache) < self.capacity / 10 or rng.random() < 1 / _USES_OF_A_SCENE:
            self._cache.append(self.scenes(rng))
            del self._cache[: -self.capacity]
            return self._cache[-1]
        return self._cache[rng.integers(len(self._cache))]


@dataclass(frozen=True, slots=True)
class OverlaySource:
    """Lays the detail of a real cracked image over a scene. Only a teacher can label the result."""

    cracked: Sequence[SampleSource]
    scenes: SampleSource

    def __call__(self, rng: Generator) -> Sample:
        under = self.scenes(rng).rgb
        rows, columns = under.shape[:2]
        source = self.cracked[int(rng.integers(len(self.cracked)))]
        over = random_crop(rng, source(rng), max(rows, columns)).rgb[:rows, :columns]
        light = np.log(over.mean(axis=2, dtype=np.float32) + DARK)
        gain = np.exp((light - cv2.blur(light, (81, 81))) * rng.uniform(0.4, 1.3))
        lit = (under + np.float32(DARK)) * gain[..., None] - (DARK - 0.5)
        truth = np.full((rows, columns, len(TruthBand)), NOTHING_KNOWN, np.uint8)
        return Sample(lit.clip(0, 255).astype(np.uint8), truth)
