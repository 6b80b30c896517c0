"""A user's labels as one plane of marks, and the pieces of picture that carry them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from skimage.morphology import skeletonize

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags
from geocrack.training.recipe import Group
from geocrack.training.samples import UNKNOWN, Sample, TruthBand
from geocrack.training.targets import teach

_THINNEST_OUTLINE_PX = 1.6
"""A thinner mask is a centre line."""
_STANDING_WEIGHT = 64
_MOST_SPOTS = 200


class Mark(IntEnum):
    BACKGROUND = 0
    UNKNOWN = 1
    """Neither learnt nor scored."""
    STANDING = 2
    """A stroke over a line that a reviewer left as it was. It is weakly learnt, and not scored."""
    REJECTED = 3
    """A stroke over a false alarm."""
    STROKE = 4
    """A stroke over a crack, whose width says nothing."""
    OUTLINE = 5
    """The crack's own pixels."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    name: str
    rgb: Bytes
    marks: Bytes
    valid: Flags | None = None
    core: Box | None = None
    """The part that is scored, where the rest is only there to be seen."""

    @property
    def crack(self) -> Flags:
        return self.marks >= Mark.STROKE


def sample_of(example: Example) -> Sample:
    """Labels say nothing of sealant, so that is left to what the network already knows."""
    rgb, marks = example.rgb, example.marks
    if example.valid is not None:
        marks = np.where(example.valid, marks, np.uint8(Mark.UNKNOWN))
    outline = marks == Mark.OUTLINE
    is_thin = outline.sum() < _THINNEST_OUTLINE_PX * skeletonize(outline).sum()
    group = Group(match=[], role="line" if is_thin else "outline", share=1)
    truth = teach(rgb, outline, group).truth
    strokes = (marks == Mark.STROKE) | (marks == Mark.STANDING)
    if strokes.any():
        stroked = teach(rgb, strokes, Group(match=[], role="brush", share=1)).truth
        changed = (stroked[..., TruthBand.CRACK] > 0) | (stroked[..., TruthBand.WEIGHT] < 255)
        truth[changed & ~outline] = stroked[changed & ~outline]
    weight = truth[..., TruthBand.WEIGHT]
    weight[(marks == Mark.STANDING) & (weight > 0)] = _STANDING_WEIGHT
    truth[marks == Mark.REJECTED, :2] = (0, 255)
    truth[marks == Mark.UNKNOWN, :2] = 0
    truth[..., TruthBand.SEALED] = UNKNOWN
    truth[marks == Mark.UNKNOWN, TruthBand.SURFACE] = UNKNOWN
    return Sample(rgb, truth)


@dataclass(frozen=True, slots=True)
class Spooled:
    """A piece that waits on disk, so that memory does not grow with the data."""

    path: Path
    area_px: int
    rejected: np.ndarray
    """Some (column, row) positions on false alarms."""

    @classmethod
    def write(cls, example: Example, path: Path) -> "Spooled":
        sample = sample_of(example)
        both = np.concatenate([sample.rgb.ravel(), sample.truth.ravel()])
        np.save(path, both.reshape(7, *example.marks.shape))
        spots = np.argwhere(example.marks == Mark.REJECTED)[:, ::-1]
        return cls(path, example.marks.size, spots[:: len(spots) // _MOST_SPOTS + 1].copy())

    def read(self) -> Sample:
        planes = np.asarray(np.load(self.path, mmap_mode="r"))
        shape = planes.shape[1:]
        return Sample(planes[:3].reshape(*shape, 3), planes[3:].reshape(*shape, 4))


class Anywhere:
    """Samples pieces by their area, shrunk a little now and then."""

    def __init__(self, pieces: Sequence[Spooled]) -> None:
        self._pieces = pieces
        self._ends = np.cumsum([piece.area_px for piece in pieces])

    def __call__(self, rng: Generator) -> Sample:
        index = int(self._ends.searchsorted(rng.random() * self._ends[-1]))
        sample = self._pieces[index].read()
        if rng.random() > 0.2 or min(sample.rgb.shape[:2]) < 256:
            return sample
        size = np.rint(np.multiply(sample.rgb.shape[1::-1], rng.uniform(0.65, 0.9))).astype(int)
        rgb = cv2.resize(sample.rgb, size.tolist(), interpolation=cv2.INTER_LINEAR)
        truth = cv2.resize(sample.truth, size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
        return Sample(np.asarray(rgb, np.uint8), np.asarray(truth, np.uint8))


@dataclass(frozen=True, slots=True)
class OnRejected:
    """Samples windows so small that a crop of them shows a false alarm."""

    pieces: Sequence[Spooled]
    crop_px: int

    def __call__(self, rng: Generator) -> Sample:
        piece = self.pieces[int(rng.integers(len(self.pieces)))]
        sample, (column, row) = piece.read(), rng.choice(piece.rejected)
        whole = Box(0, 0, *sample.rgb.shape[:2])
        window = Box(row, column, row, column).grown(self.crop_px * 3 // 4).clipped(whole)
        return Sample(sample.rgb[window.within(whole)], sample.truth[window.within(whole)])
