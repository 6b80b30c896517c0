"""What training minimises: the terms that a recipe's `loss` can name.

A crack term takes the network's logits, the true cracks and each pixel's weight, both from 0 to 1.
"""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from geocrack.core.pixels import CELL_PX
from geocrack.networks import Logits
from geocrack.training.recipe import LossTerm
from geocrack.training.samples import TruthBand

_FOCAL_ALPHA, _FOCAL_GAMMA = 0.25, 2
"""From the paper of resnet-aspp-unet."""
_CELL_WEIGHT = 0.2
"""The weight of each cell head beside the crack head. Chosen by judgement."""


def entropy(logits: Tensor, crack: Tensor, weight: Tensor) -> Tensor:
    """Binary cross-entropy."""
    return functional.binary_cross_entropy_with_logits(logits, crack, weight)


def dice(logits: Tensor, crack: Tensor, weight: Tensor) -> Tensor:
    """One minus the Dice coefficient, which rewards overlap however few the crack pixels are."""
    found = logits.sigmoid() * weight
    return 1 - (2 * (found * crack).sum() + 1) / (found.sum() + (crack * weight).sum() + 1)


def mse(logits: Tensor, crack: Tensor, weight: Tensor) -> Tensor:
    """The mean squared error of the probabilities."""
    return ((logits.sigmoid() - crack).square() * weight).mean()


def focal_dice(logits: Tensor, crack: Tensor, weight: Tensor) -> Tensor:
    """Focal loss, plus Dice scaled to the same size."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, crack, reduction="none")
    alpha = _FOCAL_ALPHA * crack + (1 - _FOCAL_ALPHA) * (1 - crack)
    focal = (alpha * (1 - (-cross_entropy).exp()) ** _FOCAL_GAMMA * cross_entropy * weight).mean()
    overlap = dice(logits, crack, weight)
    return focal + (focal / (overlap + 1e-6)).detach() * overlap


def thin(logits: Tensor, crack: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy plus Dice, weighted so that a wide crack counts little more than a thin one.

    A wide false alarm is weighted down alike, or the network would hold back on wide cracks. The
    coefficients were chosen by judgement.
    """
    either = torch.maximum(crack, logits.detach().sigmoid())
    density = functional.avg_pool2d(functional.avg_pool2d(either, 4), 3, 1, 1)
    weight = weight * functional.interpolate((0.45 / density).clamp(max=1), scale_factor=4.0)
    return 6 * entropy(logits, crack, weight) + dice(logits, crack, weight)


_CRACK_TERMS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    term.__name__: term for term in (entropy, dice, mse, focal_dice, thin)
}


def _cell_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy for each cell, over the pixels whose truth is known."""
    yes = functional.avg_pool2d((truth == 255).float(), CELL_PX)
    no = functional.avg_pool2d((truth == 0).float(), CELL_PX)
    cross_entropy = yes * functional.softplus(-logits) + no * functional.softplus(logits)
    return cross_entropy.sum() / ((yes + no).sum() + 1)


def _imitation(logits: Tensor, teacher: Tensor, temperature: float = 1) -> Tensor:
    """Cross-entropy against a teacher's probabilities, which a temperature over 1 softens."""
    target = (teacher.float() / temperature).sigmoid()
    softened = logits.float() / temperature
    return functional.binary_cross_entropy_with_logits(softened, target) * temperature


def _thin_imitation(logits: Tensor, teacher: Tensor) -> Tensor:
    return thin(logits.float(), teacher.float().sigmoid(), torch.ones_like(logits))


_TEACHER_TERMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "teacher_crack": _imitation,
    "teacher_thin": _thin_imitation,
    "teacher_soft": partial(_imitation, temperature=2.5),
}


def total_loss(
    terms: Mapping[LossTerm, float], logits: Logits, truth: Tensor, teacher: Logits | None = None
) -> Tensor:
    """The weighted sum of `terms`. `truth` is (N, H, W, 4), as in `Sample`.

    A term is left out where there is no teacher, or no cell head, for it.
    """
    bands = truth.permute(3, 0, 1, 2).unsqueeze(2).contiguous()
    pixels = logits.crack.float(), bands[TruthBand.CRACK] / 255, bands[TruthBand.WEIGHT] / 255
    parts = {name: _CRACK_TERMS[name](*pixels) for name in terms if name in _CRACK_TERMS}
    if "cells" in terms and logits.cells.numel():
        sealed, surface = torch.split(logits.cells.float(), 1, dim=1)
        parts["cells"] = _CELL_WEIGHT * _cell_loss(sealed, bands[TruthBand.SEALED])
        parts["cells"] += _CELL_WEIGHT * _cell_loss(surface, bands[TruthBand.SURFACE])
    for name in terms:
        if teacher and name in _TEACHER_TERMS:
            parts[name] = _TEACHER_TERMS[name](logits.crack, teacher.crack)
    if teacher and "teacher_cells" in terms and logits.cells.numel() and teacher.cells.numel():
        parts["teacher_cells"] = _imitation(logits.cells, teacher.cells)
    return torch.stack([terms[name] * part for name, part in parts.items()]).sum()
