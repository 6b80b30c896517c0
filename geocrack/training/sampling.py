"""An endless stream of augmented crops from labelled pictures and drawn scenes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch.utils.data import IterableDataset, get_worker_info

from geocrack.core.pixels import Bytes, Flags
from geocrack.networks.integers import DARK
from geocrack.training.recipe import Group
from geocrack.training.samples import UNKNOWN, Sample, TruthBand
from geocrack.training.targets import teach

Source = Callable[[Generator], Sample]
Labelled = tuple[Bytes, Flags | None]

_LOOKS = ((1.0, False), (1.0, False), (0.66, False), (0.42, False), (0.8, True), (0.5, True))
"""Each a zoom, and whether to add grain."""
_SMALLEST_SIDE_PX = 160


@dataclass(slots=True)
class Pictures:
    """Samples a group's pictures, at full size or shrunk."""

    pictures: Sequence[Labelled]
    group: Group
    _taught: dict[tuple[int, float, bool], Sample] = field(default_factory=dict)

    def __call__(self, rng: Generator) -> Sample:
        index, looks = int(rng.integers(len(self.pictures))), 6 if self.group.role == "brush" else 4
        zoom, grainy = _LOOKS[rng.integers(looks)]
        rgb, mask = self.pictures[index]
        if min(rgb.shape[:2]) * zoom < _SMALLEST_SIDE_PX or self.group.role == "outline":
            zoom = 1.0
        key = index, zoom, grainy
        if key not in self._taught:
            sample = teach(rgb, mask, self.group, zoom)
            self._taught[key] = _with_grain(rng, sample) if grainy else sample
        return self._taught[key]


def _with_grain(rng: Generator, sample: Sample) -> Sample:
    """A crack from a smooth wall as it would look in asphalt, whose grain is nearly as strong."""
    crack, grey = sample.truth[..., TruthBand.CRACK] > 0, sample.rgb[..., 1].copy()
    if not crack.any():
        return sample
    around = cv2.medianBlur(grey, 21) + np.float32(1)
    contrast = float(np.mean(1 - grey[crack] / around[crack]).clip(0, 0.4))
    white = rng.standard_normal(grey.shape, dtype=np.float32)
    grain = cv2.GaussianBlur(white, (0, 0), rng.uniform(0.5, 1.4))
    gain = np.exp(grain / grain.std() * np.float32(contrast * rng.uniform(0.25, 0.7)))
    rgb = (sample.rgb * (gain * rng.uniform(0.6, 0.9))[..., None]).clip(0, 255)
    return Sample(rgb.astype(np.uint8), sample.truth)


@dataclass(slots=True)
class Reused:
    """Serves each of a slow source's samples about `times` times, spread over many batches."""

    source: Source
    times: int = 28
    capacity: int = 400
    """Shared among a loader's workers."""
    _pool: list[Sample] = field(default_factory=list)

    def __call__(self, rng: Generator) -> Sample:
        worker = get_worker_info()
        capacity = max(self.capacity // (worker.num_workers if worker else 1), 2)
        if len(self._pool) < capacity / 10 or rng.random() < 1 / self.times:
            self._pool = [*self._pool[1 - capacity :], self.source(rng)]
            return self._pool[-1]
        return self._pool[rng.integers(len(self._pool))]


@dataclass(frozen=True, slots=True)
class Overlaid:
    """The detail of a real cracked picture on another scene. Only a teacher can label it."""

    cracked: Sequence[Source]
    scenes: Source

    def __call__(self, rng: Generator) -> Sample:
        under, source = self.scenes(rng).rgb, self.cracked[int(rng.integers(len(self.cracked)))]
        over = crop(rng, source(rng), max(under.shape)).rgb[: under.shape[0], : under.shape[1]]
        light = np.log(over.mean(axis=2, dtype=np.float32) + DARK)
        gain = np.exp((light - cv2.blur(light, (81, 81))) * rng.uniform(0.4, 1.3))
        lit = (under + np.float32(DARK)) * gain[..., None] - (DARK - 0.5)
        rgb = lit.clip(0, 255).astype(np.uint8)
        return Sample(rgb, np.full((*gain.shape, 4), (0, 0, UNKNOWN, UNKNOWN), np.uint8))


def crop(rng: Generator, sample: Sample, side_px: int, close_up: bool = False) -> Sample:
    """A square, mostly on a crack, mirrored and turned. Most keep their pixels as shot."""
    size = np.array(sample.rgb.shape[1::-1])
    centre = rng.random(2) * size
    coarse = np.ascontiguousarray(sample.truth[::4, ::4, TruthBand.CRACK])
    cracks = cv2.findNonZero(coarse)
    close_up = close_up and not cv2.erode(coarse, np.ones((4, 4))).any()  # not if wide already
    angle, zoom = int(rng.integers(4)) * np.pi / 2, np.ones(2)
    if close_up or rng.random() < 0.35:
        nearer = 1.5 * 3 ** rng.random() if close_up else rng.uniform(0.9, 1.5)
        angle, zoom = rng.uniform(0, 2 * np.pi), nearer * rng.uniform(0.8, 1.25, 2)
    elif rng.random() < 0.12:  # seen at a slant
        angle, zoom = rng.uniform(0, 2 * np.pi), rng.uniform([1, 0.55], [1.6, 0.8])
    if cracks is not None and rng.random() < 0.65:
        aside = rng.uniform(-0.4, 0.4, 2) * side_px / zoom
        centre = cracks[rng.integers(len(cracks))].ravel() * 4 + aside
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turn = turn / zoom * (rng.choice([-1, 1]), 1)
    reach = np.minimum(np.abs(turn).sum(axis=1) * side_px / 2, size / 2)
    corner = np.clip(centre, reach, size - reach) - 0.5 - turn.sum(axis=1) * (side_px - 1) / 2
    warp = np.column_stack([turn, np.rint(corner)])

    def moved(array: Bytes, interpolation: int) -> Bytes:
        flags, border = interpolation | cv2.WARP_INVERSE_MAP, cv2.BORDER_REFLECT_101
        return cv2.warpAffine(array, warp, (side_px, side_px), flags=flags, borderMode=border)

    smooth = cv2.INTER_NEAREST if (zoom == 1).all() else cv2.INTER_CUBIC
    rgb, truth = moved(sample.rgb, smooth), moved(sample.truth, cv2.INTER_NEAREST)
    if close_up and rng.random() < 0.4:  # a real close-up is sharp, with a finer grain of its own
        rgb = _sanded(rng, rgb)
    if rng.random() < 0.04:  # a margin of black or white, as scanners leave
        side, depth = int(rng.integers(4)), int(2 * 20 ** rng.random())
        np.rot90(rgb, side)[:depth] = 255 * (rng.random() < 0.15)
        np.rot90(truth, side)[:depth] = (0, 255, UNKNOWN, 0)
    return Sample(rgb, truth)


def _sanded(rng: Generator, rgb: Bytes) -> Bytes:
    grey, (rows, columns) = rgb[..., 1], rgb.shape[:2]
    roughness = cv2.mean(cv2.absdiff(grey[4:], grey[:-4]))[0] / (cv2.mean(grey)[0] + 1)
    size_px = rng.uniform(1.1, 2.2)
    white = rng.standard_normal((int(rows / size_px), int(columns / size_px)), dtype=np.float32)
    gain = 1 + cv2.resize(white * float(roughness * rng.uniform(0.2, 0.9)), (columns, rows))
    return np.asarray(cv2.multiply(rgb, cv2.merge([gain] * 3), dtype=cv2.CV_8U), np.uint8)


def relight(rng: Generator, rgb: Bytes) -> Bytes:
    """Another exposure, tone curve, white balance and saturation; now and then grey."""
    saturation = 0 if rng.random() < 0.1 else rng.uniform(0.6, 1.3)
    rgb = cv2.transform(rgb, np.eye(3) * saturation + (1 - saturation) / 3)
    warm, green = rng.normal(0, [0.04, 0.012]) * (saturation > 0)
    gain = np.exp(rng.normal(0, 0.18) + np.array([warm, green, -warm]))
    pivot = float(rgb[::8, ::8].mean()) + 1
    curve = pivot * (np.arange(256)[:, None] / pivot) ** np.exp(rng.normal(0, 0.22)) * gain
    if rng.random() < 0.12:  # haze, or the light that a lens scatters into shade
        curve = (curve + (pivot - curve) * rng.uniform(0.2, 0.6)) * rng.uniform(0.4, 1.1)
    return cv2.LUT(rgb, np.clip(curve + 0.5, 0, 255).astype(np.uint8)[None])


@dataclass
class Batches(IterableDataset):
    """Pairs of (N, H, W, 3) pictures and (N, H, W, 4) truth."""

    sources: Sequence[tuple[Source, float]]
    """Each with its share."""
    crop_px: int
    batch: int
    seed: Sequence[int]
    close_ups: float = 0

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        worker = get_worker_info()
        if worker:
            cv2.setNumThreads(0)
        rng = np.random.default_rng([*self.seed, worker.id if worker else 0])
        shares = np.array([share for _, share in self.sources])
        while True:
            chosen = rng.choice(len(shares), self.batch, p=shares / shares.sum())
            crops = [
                crop(rng, self.sources[index][0](rng), self.crop_px, rng.random() < self.close_ups)
                for index in chosen
            ]
            rgb = np.stack([relight(rng, each.rgb) for each in crops])
            yield torch.from_numpy(rgb), torch.from_numpy(np.stack([each.truth for each in crops]))
