"""What training minimises: the terms that a recipe's `loss` can name.

A crack term takes the network's logits, the true cracks and each pixel's weight, both from 0 to 1.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from geocrack.core.pixels import CELL_PX
from geocrack.networks import Logits
from geocrack.networks.topology import NARROWEST_UNIT_PX, CellPlane
from geocrack.training.recipe import LossTerm
from geocrack.training.samples import TruthBand

_PATCH = 2
"""The side of a patch of 4 px, in the pixels that `_sparse` keeps."""
_FOCAL_ALPHA, _FOCAL_GAMMA = 0.25, 2
"""From the paper of resnet-aspp-unet."""
_CELL_WEIGHTS = (0.2, 0.5, 0.35, 0.6)
"""The weights of sealant, surface, blocks and pattern beside the cracks. Chosen by judgement."""
_FALSE_ALARM_LOGIT = -2
"""Lines are followed down to about this, so a teacher is wrong to give more to sound ground."""
_FOUND_AT_NARROWEST = 0.8
"""The share of a crack's length that is found if it has the width `CellPlane.NARROWEST`."""
_FINDING_SLOPE = 2.5
"""The odds of finding a crack grow as this power of its width. Chosen by judgement."""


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
    density = functional.avg_pool2d(functional.avg_pool2d(either, _PATCH), 3, 1, 1)
    weight = weight * functional.interpolate((0.45 / density).clamp(max=1), scale_factor=_PATCH)
    return 6 * entropy(logits, crack, weight) + dice(logits, crack, weight)


_CRACK_TERMS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    term.__name__: term for term in (entropy, dice, mse, focal_dice, thin)
}


def _cell_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy for each cell, over the pixels whose truth is known."""
    truth = truth[..., 2::4, 2::4]
    yes = functional.avg_pool2d((truth == 255).float(), CELL_PX // 4)
    no = functional.avg_pool2d((truth == 0).float(), CELL_PX // 4)
    cross_entropy = yes * functional.softplus(-logits) + no * functional.softplus(logits)
    return cross_entropy.sum() / ((yes + no).sum() + 1)


def _imitation(
    logits: Tensor, teacher: Tensor, weight: Tensor | None = None, temperature: float = 1
) -> Tensor:
    """Cross-entropy against a teacher's probabilities, which a temperature over 1 softens."""
    target = (teacher.float() / temperature).sigmoid()
    softened = logits.float() / temperature
    return functional.binary_cross_entropy_with_logits(softened, target, weight) * temperature


def _thin_imitation(logits: Tensor, teacher: Tensor, weight: Tensor) -> Tensor:
    return thin(logits, teacher.float().sigmoid(), weight)


_TEACHER_TERMS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "teacher_crack": _imitation,
    "teacher_thin": _thin_imitation,
    "teacher_soft": partial(_imitation, temperature=2.5),
}


def _teacher_weight(teacher: Tensor, crack: Tensor, weight: Tensor, pattern: Tensor) -> Tensor:
    """1, but 0 in each patch where the teacher contradicts the labels.

    That is at its false alarms, beside the cracks that it misses, and in the patterns that it does.
    """
    strongest, labelled, sound = (
        functional.max_pool2d(each, _PATCH)
        for each in (teacher.float(), crack * weight, crack - weight)
    )
    missed = (labelled > 0.4) & (functional.max_pool2d(strongest, 3, 1, 1) < 0)
    missed = functional.max_pool2d(missed.float(), 5, 1, 2) > 0
    is_blind = functional.max_pool2d(strongest, (9, 1), 1, (4, 0))
    is_blind = functional.max_pool2d(is_blind, (1, 9), 1, (0, 4)) < 0
    missed |= is_blind & (pattern[..., ::_PATCH, ::_PATCH] == 255)
    false = (sound == -1) & (strongest > _FALSE_ALARM_LOGIT)
    return functional.interpolate((~(missed | false)).float(), scale_factor=_PATCH)


def _sparse(planes: Tensor, step: int) -> Tensor:
    """One pixel in each 2 x 2, which teaches as much in less time. Crops and steps take turns."""
    turns = range(step, step + len(planes))
    return torch.stack(
        [
            crop[:, turn // 2 % 2 :: 2, turn % 2 :: 2]
            for turn, crop in zip(turns, planes, strict=True)
        ]
    )


def probe_loss(cells: Tensor, widths_px: Tensor, probed: Tensor, clean_probed: Tensor) -> Tensor:
    """How badly the cell head foretold which probes would be found.

    Args:
        cells: Its logits for the crops without probes.
        widths_px: (N, H, W), the width of a probe on its centre line and 0 elsewhere.
        probed: The crack logits of the same crops with probes.
        clean_probed: Those of the crops with probes, before they were degraded.
    """
    crop, row, column = widths_px.nonzero(as_tuple=True)
    found, found_if_clean = (
        (functional.max_pool2d(each.float(), 4, 2, 1)[crop, 0, row // 2, column // 2] > 0).float()
        for each in (probed, clean_probed)
    )
    planes = cells.float()[crop, :, row // CELL_PX, column // CELL_PX]
    excess = (widths_px[crop, row, column] / NARROWEST_UNIT_PX).log() - planes[
        :, CellPlane.NARROWEST
    ]
    foretold = _FINDING_SLOPE * excess + math.log(_FOUND_AT_NARROWEST / (1 - _FOUND_AT_NARROWEST))
    cross_entropy = partial(functional.binary_cross_entropy_with_logits, reduction="sum")
    narrowest = cross_entropy(foretold, found) / (len(found) + 1)
    clear = cross_entropy(planes[:, CellPlane.CLEAR], found, found_if_clean)
    return narrowest + clear / (found_if_clean.sum() + 1)


def total_loss(
    terms: Mapping[LossTerm, float],
    logits: Logits,
    truth: Tensor,
    teacher: Logits | None = None,
    step: int = 0,
) -> Tensor:
    """The weighted sum of `terms`, but for "probes". `truth` is (N, H, W, bands), as in `Sample`.

    A term is left out where there is no teacher, or no cell head, for it.
    """
    bands = truth.permute(3, 0, 1, 2).unsqueeze(2)
    crack, weight, pattern = (
        _sparse(bands[band], step)
        for band in (TruthBand.CRACK, TruthBand.WEIGHT, TruthBand.PATTERN)
    )
    pixels = _sparse(logits.crack, step).float(), crack / 255, weight / 255
    parts = {name: _CRACK_TERMS[name](*pixels) for name in terms if name in _CRACK_TERMS}
    if "cells" in terms and logits.cells.numel():
        planes = logits.cells.float().split(1, dim=1)
        labelled = zip(planes, bands[TruthBand.SEALED :], _CELL_WEIGHTS, strict=False)
        losses = [share * _cell_loss(plane, band) for plane, band, share in labelled]
        parts["cells"] = torch.stack(losses).sum()
    if teacher and (imitated := terms.keys() & _TEACHER_TERMS):
        taught = _sparse(teacher.crack, step)
        trust = _teacher_weight(taught, *pixels[1:], pattern)
        for name in sorted(imitated):
            parts[name] = _TEACHER_TERMS[name](pixels[0], taught, trust)
    if teacher and "teacher_cells" in terms and logits.cells.numel() and teacher.cells.numel():
        shared = min(logits.cells.shape[1], teacher.cells.shape[1])
        parts["teacher_cells"] = _imitation(logits.cells[:, :shared], teacher.cells[:, :shared])
    return torch.stack([terms[name] * part for name, part in parts.items()]).sum()
