"""The training loop, which runs for a given time or number of crops, and can be resumed."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from geocrack.inference.fusing import for_inference
from geocrack.inference.torch_backend import fastest_precision
from geocrack.networks import Logits, Network
from geocrack.runner import Pool
from geocrack.training.batches import BatchMaker
from geocrack.training.losses import probe_loss, total_loss
from geocrack.training.mining import HardNegatives
from geocrack.training.optimisers import optimisers_for
from geocrack.training.recipe import FrozenPhase, Recipe

# The schedule, chosen by judgement. All but the first are shares of the run.
_WARM_UP_STEPS = 60
_RATE_FALLS_FOR = 0.8
_NORMS_STEADY_FROM = 0.8
_NORMS_FIXED_FROM = 0.9

_CURVE_POINTS = 100
_MIRRORINGS = ((), (2,), (3,), (2, 3))


@dataclass(slots=True)
class TrainingProgress:
    """How far a training has come."""

    steps: int = 0
    crops: int = 0
    seconds: float = 0.0
    done: float = 0.0
    """The share of the run."""
    loss: float = 0.0
    """A running mean."""
    loss_curve: list[tuple[float, float]] = field(default_factory=list)
    """Pairs of `done` and `loss`."""


class Trainer:
    """Trains `network` in place. An epoch is `epoch_crops` crops.

    With the recipe's `minutes`, the schedule follows the clock, so a run is complete on any device.
    """

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        *,
        device: torch.device,
        teacher: Network | None,
        epoch_crops: float,
    ) -> None:
        self.network = network
        self.progress = TrainingProgress()
        self._recipe = recipe
        self._device = device
        self._epoch_crops = epoch_crops
        self._precision = fastest_precision(device)
        network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._teacher = for_inference(teacher, device, self._precision) if teacher else None
        has_probes = "probes" in recipe.loss
        self._prober = for_inference(network, device, self._precision) if has_probes else None
        self._optimisers = optimisers_for(network, recipe, self._precision)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._precision == torch.float16)

    def steps(self, batches: BatchMaker, pool: Pool) -> Iterator[float]:
        """Train on batches that `pool` makes, and yield the share that is done after each."""
        recipe, progress = self._recipe, self.progress
        started = time.monotonic() - progress.seconds
        negatives = HardNegatives(int(recipe.hard_negatives * recipe.batch), batches.seed)
        encoder = getattr(self.network, "encoder", None)
        phases: list[tuple[FrozenPhase | Recipe, float]] = [(recipe, 1.0)]
        if recipe.frozen and encoder:
            phases.insert(0, (recipe.frozen, recipe.frozen.share))
        for phase, end in phases:
            if encoder:
                encoder.requires_grad_(phase is recipe)
            stream = pool.map(replace(batches, size=phase.batch), itertools.count(progress.steps))
            while progress.done < end:
                batch = {name: torch.from_numpy(each) for name, each in next(stream).items()}
                self._settle_norms()
                loss = self._learn(batch, negatives, phase.learning_rate)
                self._record(loss, phase.batch, time.monotonic() - started)
                yield progress.done

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint must hold for the training to go on."""
        parts = [part.state_dict() for part in self._stateful_parts()]
        return {"progress": asdict(self.progress), "parts": parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint. It may lack the gradient scaler, if a CPU wrote it."""
        self.progress = TrainingProgress(**state["progress"])
        for part, own in zip(self._stateful_parts(), state["parts"], strict=False):
            part.load_state_dict(own)

    def _stateful_parts(self) -> list[Any]:
        parts = [self.network, *(optimiser for optimiser, _ in self._optimisers)]
        return [*parts, self._scaler] if self._scaler.is_enabled() else parts

    def _images(self, rgb: Tensor) -> Tensor:
        return rgb.to(self._device).permute(0, 3, 1, 2).contiguous()

    def _teachers_answer(self, clean: Tensor) -> Logits | None:
        """It sees each batch mirrored in another way, so that its pupil learns their mean."""
        if not self._teacher:
            return None
        axes = _MIRRORINGS[self.progress.steps % len(_MIRRORINGS)]
        return Logits(*(each.flip(axes) for each in self._teacher(self._images(clean).flip(axes))))

    def _loss(self, batch: dict[str, Tensor], logits: Logits) -> Tensor:
        terms = self._recipe.loss
        truth = batch["truth"].to(self._device)
        taught = self._teachers_answer(batch["clean"])
        loss = total_loss(terms, logits, truth, taught, self.progress.steps)
        if not self._prober:
            return loss
        found = (self._prober(self._images(batch[key])).crack for key in ("probed", "clean_probed"))
        widths_px = batch["probe_widths_px"].to(self._device)
        return loss + terms["probes"] * probe_loss(logits.cells, widths_px, *found)

    def _learn(self, batch: dict[str, Tensor], negatives: HardNegatives, rate: float) -> float:
        """Take one step, and return its loss."""
        negatives.mix_into(batch)
        is_mixed = self._precision != torch.float32
        with torch.autocast(self._device.type, self._precision, enabled=is_mixed):
            logits = self.network(self._images(batch["rgb"]))
        negatives.remember(batch, logits.crack)
        loss = self._loss(batch, logits)
        self._scaler.scale(loss).backward()
        if self._recipe.optimiser == "muon":
            warming_up = (self.progress.steps + 1) / _WARM_UP_STEPS
            rate *= min(warming_up, (1 - self.progress.done) / _RATE_FALLS_FOR, 1)
        for optimiser, share in self._optimisers:
            optimiser.param_groups[0]["lr"] = rate * share
            self._scaler.step(optimiser)
            optimiser.zero_grad()
        self._scaler.update()
        return loss.item()

    def _settle_norms(self) -> None:
        """Average batch norm over more batches near the end, and then fix its statistics.

        Otherwise the last few crops would set them. In fine-tuning they are fixed throughout,
        since one site's statistics would unsettle all else that the network knows.
        """
        done = self.progress.done
        for layer in self.network.modules():
            if not isinstance(layer, nn.BatchNorm2d):
                continue
            if done > _NORMS_FIXED_FROM or not self._recipe.from_scratch:
                layer.eval()
            elif done > _NORMS_STEADY_FROM and layer.momentum:
                layer.momentum = max(layer.momentum / (1 + layer.momentum), 0.01)

    def _record(self, loss: float, crops: int, seconds: float) -> None:
        recipe, progress = self._recipe, self.progress
        progress.steps += 1
        progress.crops += crops
        progress.seconds = seconds
        progress.loss += (loss - progress.loss) / min(progress.steps // 10 + 1, 200)
        if recipe.minutes:
            progress.done = min(seconds / 60 / recipe.minutes, 1)
        else:
            progress.done = min(progress.crops / (recipe.epochs * self._epoch_crops), 1)
        if progress.done * _CURVE_POINTS >= len(progress.loss_curve):
            progress.loss_curve.append((progress.done, progress.loss))
