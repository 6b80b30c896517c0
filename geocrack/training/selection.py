"""Which model a training hands back: the best on the held-out labels, its start included."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from geocrack.core.errors import GeocrackError
from geocrack.inference import segmenter_for
from geocrack.networks import Model, Network
from geocrack.training.evaluation import Score, ScoredTile, score_tile
from geocrack.training.label_mask import LabelledTile

# All chosen by judgement.
_CHECKS = 5
"""The run is scored after each fifth of it."""
_CHECKS_TIME = 0.04
"""The largest share of a run's time that may go to that. Past it, only the end is scored."""
_UNREVIEWED_KEPT = 0.85
"""A model that keeps less than this share of a review's unrejected lines has unlearnt cracks."""
_USELESS_IOU = 0.1


@dataclass(frozen=True)
class ScoredModel:
    """A model as it was when the share `done` of the run was over, with its held-out tiles."""

    model: Model
    done: float
    tiles: Sequence[ScoredTile]

    @property
    def score(self) -> Score:
        """The sum of its tiles' scores."""
        return sum((tile.score for tile in self.tiles), Score())


def merit(score: Score, start: Score) -> float:
    """The number by which the models of a run are ranked, given the score of its start.

    It is centre-line IoU or, where no crack is labelled, minus the false line. A model could win
    on false line by finding nothing, so one that loses the unrejected lines ranks last.
    """
    if _has_unlearnt_cracks(score, start):
        return -math.inf
    return score.lines.iou if score.lines.labelled else -score.lines.false


def _has_unlearnt_cracks(score: Score, start: Score) -> bool:
    return score.unreviewed.recall < _UNREVIEWED_KEPT * start.unreviewed.recall


class Validator:
    """Scores a run's models on the held-out tiles, and remembers the best weights so far."""

    def __init__(self, start: Model, tiles: Sequence[LabelledTile], device: str) -> None:
        self._tiles = tiles
        self._device = device
        began = time.monotonic()
        self.start = self.score(start, 0)
        self._seconds_a_check = time.monotonic() - began
        self.curve: list[tuple[float, float]] = []
        """For each check, the share of the run, and centre-line IoU or else the false line."""
        self._best: dict[str, Any] = {"merit": -math.inf}
        self.plot(self.start)

    def score(self, model: Model, done: float) -> ScoredModel:
        """Score a model, in 8-bit integers if it has been quantised."""
        segmenter = segmenter_for(model, self._device)
        tiles = [score_tile(segmenter, tile, model.description) for tile in self._tiles]
        return ScoredModel(model, done, tiles)

    def merit(self, scored: ScoredModel) -> float:
        """The `merit` of a model of this run."""
        return merit(scored.score, self.start.score)

    def plot(self, scored: ScoredModel) -> None:
        """Add a model's score to `curve`."""
        lines = scored.score.lines
        self.curve.append((scored.done, lines.iou if lines.labelled else lines.false))

    def is_due(self, done: float, minutes: float | None) -> bool:
        """Whether to call `check` now, in a run of `minutes` of which the share `done` is over."""
        if minutes and self._seconds_a_check * _CHECKS > _CHECKS_TIME * minutes * 60:
            return False
        return bool(self._tiles) and len(self.curve) <= done * _CHECKS < _CHECKS

    def check(self, network: Network, done: float) -> None:
        """Score the network in mid-training, and copy its weights if they are the best yet."""
        try:
            scored = self.score(Model(network, self.start.model.description), done)
        except GeocrackError:  # it has diverged, and gives no numbers
            self.curve.append((done, math.nan))
            return
        self.plot(scored)
        if self.merit(scored) >= self._best["merit"]:
            weights = copy.deepcopy(network.state_dict())
            self._best = {"merit": self.merit(scored), "done": done, "weights": weights}

    def best_check(self, to_beat: float) -> tuple[Network, float] | None:
        """The best network in mid-training and its share of the run, if it beat that merit."""
        if self._best["merit"] <= to_beat:
            return None
        network = copy.deepcopy(self.start.model.network)
        network.load_state_dict(self._best["weights"])
        return network, self._best["done"]

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint must hold, so that an interruption does not lose the best weights."""
        return {"curve": self.curve, "best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        self.curve = state["curve"]
        self._best = state["best"]


def why_start_was_kept(start: Score, trained: Score, name: str) -> str:
    """The warning for a training that did worse than its start, which is called `name`."""
    remedy = "Label more, or train for longer."
    if _has_unlearnt_cracks(trained, start):
        change = f"it found {trained.unreviewed.recall:.0%} of the lines that were not rejected"
        remedy = "Accept some of those if they are cracks, or else reject them, and train again."
    elif start.lines.labelled:
        change = f"centre-line IoU fell from {start.lines.iou:.3f} to {trained.lines.iou:.3f}"
    else:
        change = f"false lines grew from {start.lines.false:,} to {trained.lines.false:,} px"
    return (
        f"Training made the model worse on the held-out labels: {change}. "
        f"So the starting model was kept, and the file holds {name} unchanged. {remedy}"
    )


def doubt_about(score: Score) -> str | None:
    """The warning, if one is due, for a trained model that was kept with this held-out score."""
    if not score.area_px:
        return "There were too few labels to hold any out, so the new model is unchecked."
    if not score.lines.labelled and not score.unreviewed.labelled:
        return (
            "The held-out labels hold no crack, so the new model was checked only for false lines."
        )
    if score.lines.labelled and score.lines.iou < _USELESS_IOU:
        return "The new model finds almost none of the held-out cracks. Train it for longer."
    return None
