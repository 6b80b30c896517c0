"""Hard negatives: crops on which the network raised a false alarm are shown to it again."""

from collections import deque

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geocrack.training.samples import TruthBand

# Chosen by judgement.
_MOST_CROPS, _FEWEST_CROPS = 400, 40
_SMALLEST_ALARM_PX = 48


class HardNegatives:
    """Remembers false alarms, and repeats them in the first `count` places of each batch."""

    def __init__(self, count: int, seed: int) -> None:
        self._count = count
        self._rng = np.random.default_rng(seed)
        self._crops: deque[dict[str, Tensor]] = deque(maxlen=_MOST_CROPS)

    def mix_into(self, batch: dict[str, Tensor]) -> None:
        """Overwrite the first crops of a batch with remembered ones, turned and mirrored."""
        if len(self._crops) <= _FEWEST_CROPS:
            return
        for place in range(self._count):
            turns = int(self._rng.integers(4))
            is_mirrored = self._rng.integers(2)
            crop = self._crops[self._rng.integers(len(self._crops))]
            for name, bands in crop.items():
                batch[name][place] = (bands.flip(0) if is_mirrored else bands).rot90(turns)

    @torch.no_grad()
    def remember(self, batch: dict[str, Tensor], logits: Tensor) -> None:
        """Keep the batch's worst new crop. Only false alarms away from any crack count."""
        if not self._count:
            return
        # For speed, every other pixel is sampled, in squares of 8 x 8 px.
        coarse = batch["truth"][:, ::2, ::2]
        unsure = (coarse[..., TruthBand.CRACK] > 0) | (coarse[..., TruthBand.WEIGHT] < 255)
        near = functional.max_pool2d(functional.max_pool2d(unsure.float(), 4), 3, 1, 1)
        alarms_px = functional.avg_pool2d((logits[:, 0, ::2, ::2] > 0).float().cpu(), 4) * 8 * 8
        false_px = (alarms_px * (1 - near)).sum((1, 2))[self._count :]
        if false_px.max() >= _SMALLEST_ALARM_PX:
            worst = self._count + int(false_px.argmax())
            self._crops.append({name: each[worst].clone() for name, each in batch.items()})
