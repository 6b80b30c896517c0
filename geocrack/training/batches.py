"""Batches of augmented crops. Worker processes make them, so this module imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from geocrack.training.augmentation import random_crop, relight, with_pale_cracks
from geocrack.training.degradation import Degradation
from geocrack.training.probes import plant_probes
from geocrack.training.samples import SampleSource, TruthBand


@dataclass(frozen=True, kw_only=True)
class BatchMaker:
    """Makes numbered batches. Each has its own random numbers, so any worker can make any."""

    sources: Sequence[tuple[SampleSource, float]]
    """Each source, with its share of the crops."""
    crop_px: int
    size: int
    close_ups: float
    """The share of crops that are enlarged."""
    degraded: float = 0
    """The share of crops that get a `Degradation`."""
    pale: float = 0
    """The share of crops whose cracks are made pale."""
    with_probes: bool = False
    seed: int

    def __call__(self, number: int) -> dict[str, np.ndarray]:
        """Return a batch, as (N, H, W, ...) arrays by name.

        The network learns from `rgb` and `truth`. `clean` is `rgb` before it was made pale or
        degraded. `probed` and `clean_probed` are copies with probes of `probe_widths_px`, if any.
        """
        seeds = ([self.seed, number, place] for place in range(self.size))
        crops = [self._crop(np.random.default_rng(seed)) for seed in seeds]
        return {name: np.stack([crop[name] for crop in crops]) for name in crops[0]}

    def _crop(self, rng: Generator) -> dict[str, np.ndarray]:
        shares = np.array([share for _, share in self.sources])
        source, _ = self.sources[rng.choice(len(shares), p=shares / shares.sum())]
        is_close_up = rng.random() < self.close_ups
        crop = random_crop(rng, source(rng), self.crop_px, is_close_up)
        clean = relight(rng, crop.rgb)
        degrade = Degradation.random(rng) if rng.random() < self.degraded else np.asarray
        rgb = clean
        if rng.random() < self.pale:
            rgb = with_pale_cracks(rng, clean, crop.truth[..., TruthBand.CRACK].copy())
        arrays = {"rgb": degrade(rgb), "truth": crop.truth, "clean": clean}
        if not self.with_probes:
            return arrays
        probed, widths_px = plant_probes(rng, rgb)
        return arrays | {
            "probed": degrade(probed),
            "clean_probed": probed,
            # A probe is sharper than an enlarged crop, so it would be found too easily.
            "probe_widths_px": widths_px * (not is_close_up),
        }
