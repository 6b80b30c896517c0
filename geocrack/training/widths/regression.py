"""Fits the quantile regression of tracing/widths.py to simulated cracks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from geocrack.core.crack_widths import WidthLimit
from geocrack.core.runs import Runs
from geocrack.tracing import widths
from geocrack.training.widths.scenes import READINGS, Scene

_HIDDEN = 48
_BATCH = 256
_KEPT = slice(0, READINGS, 4)
"""Neighbouring readings are nearly alike, so only these are learnt from."""
_QUANTILE = 0.9
"""The share of errors that the bound must hold."""
_RARE_WEIGHT = 2
"""How much more an unusual crack or camera counts, so that the bound holds for them too."""
_UNTRUSTED_WEIGHT = 0.3
"""The same for the kinds of crack whose width is unresolved, whatever its bound."""


class _Regression(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, _HIDDEN)
        self.second = nn.Linear(_HIDDEN, _HIDDEN)
        self.last = nn.Linear(_HIDDEN, widths.LIMITS_FROM + widths.LEARNT_LIMITS)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.last(self.second(self.first(inputs).relu()).relu())


def fit(scenes: Sequence[Scene], steps: int = 24_000) -> widths.Weights:
    """Return the regression's weights, not yet calibrated against a gauge.

    It learns each reading's median width, a bound on the error of a crack's mean width, and
    what limits it.
    """
    scenes = [scene for scene in scenes if np.isfinite(scene.readings["missing_px"]).all()]
    readings, slant, true_px, limit, is_like_gauged = map(np.array, zip(*scenes, strict=True))
    runs = Runs(np.full(len(scenes), READINGS))
    features, trough_px = widths.features(readings.ravel(), slant.ravel(), runs)
    correction = (true_px.ravel() - trough_px) / widths.output_unit_px(trough_px)
    inputs, targets = (
        torch.tensor(each.reshape(len(scenes), READINGS, -1)[:, _KEPT], dtype=torch.float32)
        for each in (features, correction)
    )
    limits = torch.tensor(limit)
    likeness = torch.tensor(is_like_gauged, dtype=torch.float32)
    mean, spread = inputs.mean((0, 1)), inputs.std((0, 1))
    inputs = (inputs - mean) / spread

    torch.manual_seed(0)
    model = _Regression(inputs.shape[-1])
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(scenes), (_BATCH,))
        optimiser.zero_grad()
        _loss(model(inputs[batch]), targets[batch], limits[batch], likeness[batch]).backward()
        optimiser.step()
        schedule.step()

    with torch.no_grad():  # fold the standardisation into the first layer
        model.first.weight /= spread
        model.first.bias.sub_(model.first.weight @ mean)
    weights = {name: values.numpy() for name, values in model.state_dict().items()}
    uncalibrated = {"gauge_scale": 1, "gauge_bias_px": 0, "gauge_error_px": 0}
    return weights | {name: np.array([value], float) for name, value in uncalibrated.items()}


def _loss(
    outputs: torch.Tensor, targets: torch.Tensor, limits: torch.Tensor, likeness: torch.Tensor
) -> torch.Tensor:
    if_gauged, if_other, log_bound, gauged_logit = outputs[..., : widths.LIMITS_FROM].unbind(-1)
    errors = torch.lerp(if_other, if_gauged, likeness[:, None]) - targets[..., 0]
    # The bound must hold for what is reported, when the kind of image is only a guess.
    guessed = torch.lerp(if_other, if_gauged, gauged_logit.sigmoid()) - targets[..., 0]
    excess = guessed.mean(1).abs().detach() - log_bound.clamp(-3, 3).exp().mean(1)
    pinball = torch.maximum(_QUANTILE * excess, (_QUANTILE - 1) * excess)
    is_usual = (limits == WidthLimit.ROUGH_SURFACE) & (likeness > 0)
    weight = torch.where(is_usual, 1, _RARE_WEIGHT)
    pinball = pinball * torch.where(limits < WidthLimit.FILLED, weight, _UNTRUSTED_WEIGHT)
    naming = nn.functional.cross_entropy(outputs[..., widths.LIMITS_FROM :].mean(1), limits)
    naming += nn.functional.binary_cross_entropy_with_logits(gauged_logit.mean(1), likeness)
    return errors.abs().mean() + errors.mean(1).abs().mean() + 3 * pinball.mean() + 0.4 * naming
