"""From logits on a device to bytes of probability here. Few are above zero, and only those cost."""

import numpy as np
import torch
from torch import Tensor

from geocrack.core.pixels import Bytes

Found = tuple[Bytes, Bytes]
"""For a box's pixels, and for each kind of its cells."""


def as_bytes(probability: Tensor) -> Tensor:
    return probability.mul_(255).add_(0.5).to(torch.uint8)


def from_logits(logits: Tensor) -> Tensor:
    return as_bytes(logits.float().sigmoid_())


def download_sparse(values: Tensor) -> Bytes:
    """Copy a tensor that is mostly zero from its device, sending only the rest."""
    flat = values.flatten()
    where = flat.nonzero()[:, 0]
    dense = np.zeros(len(flat), np.uint8)
    dense[where.int().cpu().numpy()] = flat[where].cpu().numpy()
    return dense.reshape(values.shape)


def downloaded(crack: Tensor, cells: Tensor) -> Found:
    return crack.numpy() if crack.is_cpu else download_sparse(crack), cells.cpu().numpy()
