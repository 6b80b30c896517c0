"""Batches of augmented crops. Worker processes make them, so this module imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geocrack.core.pixels import Bytes
from geocrack.training.augmentation import random_crop, relight
from geocrack.training.samples import SampleSource


@dataclass(frozen=True, kw_only=True)
class BatchMaker:
    """Makes numbered batches. Each has its own random numbers, so any worker can make any."""

    sources: Sequence[tuple[SampleSource, float]]
    """Each source, with its share of the crops."""
    crop_px: int
    size: int
    close_ups: float
    """The share of crops that are enlarged."""
    seed: int

    def __call__(self, number: int) -> tuple[Bytes, Bytes]:
        """Return a batch's (N, H, W, 3) images and its (N, H, W, 4) ground truth."""
        shares = np.array([share for _, share in self.sources])
        images, truths = [], []
        for place in range(self.size):
            rng = np.random.default_rng([self.seed, number, place])
            source, _ = self.sources[rng.choice(len(shares), p=shares / shares.sum())]
            crop = random_crop(rng, source(rng), self.crop_px, rng.random() < self.close_ups)
            images.append(relight(rng, crop.rgb))
            truths.append(crop.truth)
        return np.stack(images), np.stack(truths)
