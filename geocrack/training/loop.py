"""The training loop, which runs for a given time or number of crops, and can be resumed."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

from geocrack.inference import threads_each
from geocrack.inference.fusing import for_inference
from geocrack.networks import Network, Published
from geocrack.training.losses import total_loss
from geocrack.training.mining import HardNegatives
from geocrack.training.muon import Muon
from geocrack.training.recipe import Frozen, Recipe
from geocrack.training.sampling import Batches, Source

_WARM_UP_STEPS = 60
_CHECKPOINT_EVERY_S = 60
_CURVE_POINTS = 100
_SETTLING, _SETTLED = 0.8, 0.9
"""From these shares of a run, batch norms average over more batches, and then stay fixed."""


@dataclass(slots=True)
class Effort:
    steps: int = 0
    seconds: float = 0.0
    loss: float = 0.0
    """A running mean."""
    crops: int = 0
    done: float = 0.0
    """The share of the run."""
    curves: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """Values against `done`. What a caller adds is kept across an interruption too."""


def crop_px_of(network: Network, recipe: Recipe) -> int:
    return network.tile_px if isinstance(network, Published) else recipe.crop_px


def fit(
    network: Network,
    sources: Sequence[tuple[Source, float]],
    recipe: Recipe,
    *,
    device: torch.device,
    precision: torch.dtype,
    seed: int,
    checkpoint: Path,
    on_step: Callable[[Effort], None],
    teacher: Network | None = None,
    epoch_crops: float = 1,
) -> Effort:
    """Train `network` in place, going on from `checkpoint` if it exists.

    With `minutes`, the schedule follows the clock, so the run is complete on any hardware.
    """
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    if not recipe.from_scratch:  # one site's statistics would unsettle all else that it knows
        _fix_norms(network)
    teacher = teacher and for_inference(teacher, device, precision)
    optimisers = _optimisers(network, recipe, precision)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
    parts = [network, *optimisers, *[scaler] * scaler.is_enabled()]
    effort = Effort()
    if checkpoint.exists():
        states, counts = torch.load(checkpoint, map_location=device, weights_only=True)
        effort = Effort(*counts)
        for part, state in zip(parts, states, strict=False):
            part.load_state_dict(state)
    saved = time.monotonic()
    started = saved - effort.seconds
    hard = HardNegatives(int(recipe.hard_negatives * recipe.batch), seed)

    def step(rgb: torch.Tensor, truth: torch.Tensor, rate: float) -> float:
        hard.mix_into(rgb, truth)
        pictures = rgb.to(device).permute(0, 3, 1, 2)
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            logits = network(pictures)
        hard.note(rgb, truth, logits.crack)
        taught = teacher(pictures) if teacher else None
        loss = total_loss(recipe.loss, logits, truth.to(device), taught)
        scaler.scale(loss).backward()
        if recipe.optimiser == "muon":
            rate *= min((effort.steps + 1) / _WARM_UP_STEPS, (1 - effort.done) / 0.8, 1)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * _SHARES[group.get("kind", type(optimiser).__name__)]
            scaler.step(optimiser)
            optimiser.zero_grad()
        scaler.update()
        return loss.item()

    cores, crop_px = os.cpu_count() or 1, crop_px_of(network, recipe)
    workers = max(cores // 4, 1) if device.type == "cpu" else min(max(cores - 1, 1), 8)
    encoder = getattr(network, "encoder", None)
    phases: list[tuple[Frozen | Recipe, float]] = [(recipe, 1.0)]
    if recipe.frozen and encoder:
        phases.insert(0, (recipe.frozen, recipe.frozen.share))
    with threads_each(min(torch.get_num_threads(), max(cores - workers, 1))):
        for phase, end in phases:
            if effort.done >= end:
                continue
            if encoder:
                encoder.requires_grad_(phase is recipe)
            crops = Batches(sources, crop_px, phase.batch, (seed, effort.steps), recipe.close_ups)
            for rgb, truth in DataLoader(crops, None, num_workers=workers, prefetch_factor=8):
                loss = step(rgb, truth, phase.learning_rate)
                effort.steps, effort.crops = effort.steps + 1, effort.crops + phase.batch
                effort.seconds = time.monotonic() - started
                _record(effort, loss, recipe, epoch_crops)
                if effort.done > _SETTLED:
                    _fix_norms(network)
                elif effort.done > _SETTLING:
                    _steady_norms(network)
                on_step(effort)
                if time.monotonic() - saved > _CHECKPOINT_EVERY_S:
                    partial = checkpoint.with_suffix(".partial")
                    torch.save(([part.state_dict() for part in parts], astuple(effort)), partial)
                    partial.replace(checkpoint)
                    saved = time.monotonic()
                if effort.done >= end:
                    break
    network.cpu().eval().requires_grad_(True)
    return effort


def _fix_norms(network: Network) -> None:
    """Learn with the stored statistics, which for fast-unet's two scales are those of neither."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()


def _steady_norms(network: Network) -> None:
    """Average over more batches, so that the last few crops do not set the stored statistics."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.momentum:
            layer.momentum = max(layer.momentum / (1 + layer.momentum), 0.01)


def _record(effort: Effort, loss: float, recipe: Recipe, epoch_crops: float) -> None:
    effort.loss += (loss - effort.loss) / min(effort.steps // 10 + 1, 200)
    by_crops = effort.crops / (recipe.epochs * epoch_crops)
    effort.done = min(effort.seconds / 60 / recipe.minutes if recipe.minutes else by_crops, 1)
    curve = effort.curves.setdefault("loss", [])
    if effort.done * _CURVE_POINTS >= len(curve):
        curve.append((effort.done, effort.loss))


_SHARES = {"Muon": 1, "Adam": 1, "AdamW": 0.4, "imagenet": 0.06}
"""Of the recipe's learning rate."""


def _optimisers(
    network: Network, recipe: Recipe, precision: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Muon takes the kernels that mix many channels, but for a ResNet's, on which it is slow."""
    parameters, rate = list(network.parameters()), recipe.learning_rate
    if recipe.optimiser == "adam":
        return [torch.optim.Adam(parameters, rate)]
    is_published = isinstance(network, Published) and network.imagenet
    layers = network.imagenet_layers() if isinstance(network, Published) and is_published else ()
    published = [p for layer, _ in layers for p in layer.parameters() if p.ndim > 1]
    apart: set[torch.Tensor] = set(published)
    kernels = [
        layer.weight
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)
        and layer.groups == 1
        and layer.out_channels > 3
        and name != "crack"
        and layer.weight not in apart
    ]
    apart |= set(kernels)
    rest = torch.optim.AdamW([p for p in parameters if p not in apart], rate, weight_decay=0)
    muon = Muon(kernels, rate, precision)
    if not published:
        return [muon, rest]
    group = {"params": published, "kind": "imagenet"}
    return [muon, rest, torch.optim.AdamW([group], rate, weight_decay=0, fused=True)]
