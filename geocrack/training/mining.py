"""Hard negatives: crops on which the network raised a false alarm are shown to it again."""

from collections import deque

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geocrack.training.samples import TruthBand

_CAPACITY = 400
_LEAST_ALARM_PX = 48


class HardNegatives:
    """Fills the first `count` places of each batch, once a few false alarms have been seen."""

    def __init__(self, count: int, seed: int) -> None:
        self._count, self._rng = count, np.random.default_rng(seed)
        self._crops: deque[tuple[Tensor, Tensor]] = deque(maxlen=_CAPACITY)

    def mix_into(self, rgb: Tensor, truth: Tensor) -> None:
        for place in range(self._count * (len(self._crops) > _CAPACITY / 10)):
            turns, mirrored = self._rng.integers(4), self._rng.integers(2)
            crop = self._crops[self._rng.integers(len(self._crops))]
            for batch, planes in zip((rgb, truth), crop, strict=True):
                batch[place] = (planes.flip(0) if mirrored else planes).rot90(int(turns))

    @torch.no_grad()
    def note(self, rgb: Tensor, truth: Tensor, logits: Tensor) -> None:
        """Keep the worst new crop. Only ground that is surely sound counts, away from any crack."""
        if not self._count:
            return
        coarse = truth[:, ::2, ::2]
        unsure = (coarse[..., TruthBand.CRACK] > 0) | (coarse[..., TruthBand.WEIGHT] < 255)
        near = functional.max_pool2d(functional.max_pool2d(unsure.float(), 4), 3, 1, 1)
        alarms = functional.avg_pool2d((logits[:, 0, ::2, ::2] > 0).float().cpu(), 4) * 64
        false_px = (alarms * (1 - near)).sum((1, 2))[self._count :]
        if false_px.max() >= _LEAST_ALARM_PX:
            worst = self._count + int(false_px.argmax())
            self._crops.append((rgb[worst].clone(), truth[worst].clone()))
