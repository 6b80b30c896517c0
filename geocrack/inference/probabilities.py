"""From logits on a device to bytes of probability here. Few are above zero, and only those cost."""

import numpy as np
import torch
from torch import Tensor

from geocrack.core.pixels import Bytes

Found = tuple[Bytes, Bytes]
"""For a box's pixels, and for each kind of its cells."""

_ZERO_BELOW = -6.5
"""Any lower logit rounds to a byte of 0."""
_BITS = {2: torch.uint16, 4: torch.uint32}


def as_bytes(probability: Tensor) -> Tensor:
    return probability.mul_(255).add_(0.5).to(torch.uint8)


def from_logits(logits: Tensor) -> Tensor:
    return as_bytes(logits.float().sigmoid_())


def from_squares(logits: Tensor) -> Bytes:
    """The picture that (16, H, W) logits give, which are in the order of `FastUNet.crack`."""
    _, rows, columns = logits.shape
    squares = logits.permute(1, 2, 0).reshape(-1, 16).cpu()
    # Torch compares 20 times slower. Read as unsigned, a float that is less negative is smaller.
    bits, least = (
        each.view(_BITS[each.itemsize]).numpy()
        for each in (squares, squares.new_tensor([_ZERO_BELOW]))
    )
    where = np.flatnonzero(np.packbits(bits < least).view(np.uint16) != 0)
    found = from_logits(squares.index_select(0, torch.from_numpy(where))).numpy()
    fours = np.zeros((rows, 4, columns), np.uint32)
    fours[where // columns, :, where % columns] = found.view(np.uint32)
    return fours.view(np.uint8).reshape(4 * rows, 4 * columns)


def download_sparse(values: Tensor) -> Bytes:
    """Copy a tensor that is mostly zero from its device, sending only the rest."""
    flat = values.flatten()
    where = flat.nonzero()[:, 0]
    dense = np.zeros(len(flat), np.uint8)
    dense[where.int().cpu().numpy()] = flat[where].cpu().numpy()
    return dense.reshape(values.shape)


def downloaded(crack: Tensor, cells: Tensor) -> Found:
    return crack.numpy() if crack.is_cpu else download_sparse(crack), cells.cpu().numpy()
