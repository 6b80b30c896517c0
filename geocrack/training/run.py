"""One training, from the user's labels to the model file and its report.

Beside the model `my.safetensors` it writes the report `my_training/`, a checkpoint while it runs,
and `my_teacher.safetensors` if the recipe trains a teacher first.
"""

import copy
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from geocrack import networks
from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.paths import UserPath
from geocrack.inference import choose_devices, threads_each
from geocrack.networks import Model, imagenet
from geocrack.networks.model import with_coverage_head
from geocrack.results.atomic import atomic_folder
from geocrack.results.disk import atomic_file
from geocrack.results.files import plain
from geocrack.results.kinds import OutputKind
from geocrack.runner import process_pool, usable_cores
from geocrack.training.batches import BatchMaker
from geocrack.training.dataset import DatasetSplit, split_groups, split_labels
from geocrack.training.labels.discover import LabelledData
from geocrack.training.loop import Trainer
from geocrack.training.model_files import Checkpoint, as_stored, check_model_output
from geocrack.training.plots import Curves
from geocrack.training.recipe import Recipe, load_recipe, shipped_recipes
from geocrack.training.reports import write_training_report
from geocrack.training.selection import ScoredModel, Validator, doubt_about, why_start_was_kept

_CHECKPOINT_EVERY_S = 60


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """What to train. The fields are the arguments of `geocrack.train`, once they are checked."""

    data: LabelledData
    output: Path
    model: UserPath | None
    recipe: Recipe
    seed: int
    aoi: Any
    device: str
    overwrite: bool
    on_progress: OnProgress
    on_notice: OnNotice

    @property
    def starts_untrained(self) -> bool:
        """Whether the network is built anew, and not loaded from a model."""
        return self.recipe.from_scratch and self.model is None


def run_training(job: TrainingJob) -> dict[str, Any]:
    """Train, write the best model and its report, and return the summary."""
    check_model_output(job.output, job.overwrite)
    report = job.output.with_name(f"{job.output.stem}_training")
    with (
        atomic_folder(report, OutputKind.TRAINING_REPORT, overwrite=True) as staging,
        tempfile.TemporaryDirectory(dir=staging, ignore_cleanup_errors=True) as scratch,
    ):
        torch.manual_seed(job.seed)
        start = (
            _build(job) if job.starts_untrained else networks.load(job.model or job.recipe.network)
        )
        job, teacher = _with_teacher(job, start)
        start = _ready_for(job.recipe, start)
        run = _Run(job, start, teacher, Path(scratch))
        run.train()
        trained = run.best_trained()
        kept, record = run.choose(trained)

        summary = record | {"notices": run.notices}
        names = {"model": job.output.name, "report": report.name}
        write_training_report(staging, names | summary, run.curves(), run.validator.start, trained)
        name = plain(job.output.stem)
        description = replace(kept.description, name=name, training=record, card={})
        check_model_output(job.output, job.overwrite)  # again, since much time has passed
        with atomic_file(job.output) as draft:
            replace(kept, description=description).save(draft)
    run.checkpoint.delete()
    return plain({"model": job.output, "report": report} | summary)


def _build(job: TrainingJob) -> Model:
    """An untrained model, with its encoder's ImageNet weights if the recipe asks for them."""
    recipe = job.recipe
    network = networks.build(recipe.network, **recipe.options)
    if recipe.imagenet:
        if not isinstance(network, networks.Published) or not network.imagenet:
            cause = "no ImageNet weights fit this network at this size"
            raise UsageError(f"--recipe {recipe.name}", cause, "Set imagenet = false")
        job.on_notice(
            f"The encoder starts from {network.imagenet}, which is fetched once and kept."
        )
        imagenet.load_encoder(network, imagenet.fetch(network.imagenet))
    name = f"an untrained {recipe.network}"
    description = networks.Description(name=name, network=recipe.network, options=recipe.options)
    return Model(network, description)


def _ready_for(recipe: Recipe, start: Model) -> Model:
    """The model to train, with the coverage head if the recipe adds it."""
    has_head = start.description.options.get("coverage_head")
    if recipe.add_coverage_head and not has_head:
        return with_coverage_head(start)
    if "probes" in recipe.loss and not has_head:
        cause = "probes teach the coverage head of a fast-unet, and this model has none"
        remedy = "Set add_coverage_head = true"
        raise UsageError(f"--recipe {recipe.name}", cause, remedy)
    return start


def _with_teacher(job: TrainingJob, start: Model) -> tuple[TrainingJob, Model | None]:
    """The job that is left to do, and the teacher that its loss imitates, if any.

    A teacher that is named by its recipe is trained first, in the first half of the progress.
    """
    recipe = job.recipe
    imitates_cells = "teacher_cells" in recipe.loss and start.network.cells is not None
    if not (recipe.imitates_cracks or imitates_cells):
        return job, None
    if not recipe.teacher:
        return job, None if job.starts_untrained else start
    if recipe.teacher not in shipped_recipes().keys() - networks.shipped().keys():
        return job, networks.load(recipe.teacher)
    path = job.output.with_name(f"{job.output.stem}_teacher.safetensors")
    if path.exists():
        job.on_notice(f"The teacher is {path}.")
        return job, networks.load(path)
    job.on_notice(f"The teacher is trained first, as {path}.")
    own = replace(load_recipe(recipe.teacher), teacher=None, minutes=recipe.minutes)
    own = replace(own, groups=recipe.groups, validation=recipe.validation)  # for the same split
    first_half = replace(job, on_progress=lambda done: job.on_progress(done / 2))
    second_half = replace(job, on_progress=lambda done: job.on_progress(0.5 + done / 2))
    run_training(replace(first_half, output=path, model=None, recipe=own, overwrite=False))
    return second_half, networks.load(path)


class _Run:
    """The parts of one training. Its temporary files go in the folder `scratch`."""

    def __init__(
        self, job: TrainingJob, start: Model, teacher: Model | None, scratch: Path
    ) -> None:
        self.job = job
        self.start = start
        self.scratch = scratch
        recipe = job.recipe
        devices = choose_devices(job.device)
        device = torch.device(devices.names[0])
        # A CPU needs most of its cores to learn, and a GPU needs most of them to feed it.
        cores = usable_cores()
        self.workers = max(cores // 4 if device.type == "cpu" else min(cores - 1, 8), 1)
        network = start.network
        crop_px = network.tile_px if isinstance(network, networks.Published) else recipe.crop_px

        self.dataset = self._split_dataset(crop_px)
        self.notices = list(dict.fromkeys([*devices.notices, *self.dataset.notices]))
        for notice in self.notices:
            job.on_notice(notice)
        self.batches = BatchMaker(
            sources=self.dataset.sources,
            crop_px=crop_px,
            size=recipe.batch,
            close_ups=recipe.close_ups,
            degraded=recipe.degraded,
            pale=recipe.pale,
            with_probes="probes" in recipe.loss,
            seed=job.seed,
        )
        self.validator = Validator(start, self.dataset.held_out, str(device))
        self.trainer = Trainer(
            copy.deepcopy(network),
            recipe,
            device=device,
            teacher=teacher.network if teacher else None,
            epoch_crops=self.dataset.area_px / crop_px**2,
        )
        settings = recipe, job.seed, job.aoi, start.description
        self.checkpoint = Checkpoint(job.output, self.dataset, settings)

    def _split_dataset(self, crop_px: int) -> DatasetSplit:
        job = self.job
        if job.recipe.groups:
            return split_groups(job.data, job.recipe, seed=job.seed, workers=self.workers)
        return split_labels(
            job.data,
            job.recipe,
            seed=job.seed,
            aoi=job.aoi,
            crop_px=crop_px,
            scratch=self.scratch,
            workers=self.workers,
        )

    def train(self) -> None:
        """Run to the end, from the checkpoint if there is one, and score the model on the way."""
        trainer, validator, recipe = self.trainer, self.validator, self.job.recipe
        if self.checkpoint.path.exists():
            self.job.on_notice(f"Going on from {self.checkpoint.path}.")
            self.checkpoint.restore(trainer, validator)
        threads = max(min(torch.get_num_threads(), usable_cores() - self.workers), 1)
        saved = time.monotonic()
        with process_pool(self.workers) as pool, threads_each(threads):
            for done in trainer.steps(self.batches, pool):
                is_checked = recipe.keep == "best" and validator.is_due(done, recipe.minutes)
                if is_checked:
                    validator.check(trainer.network, done)
                if is_checked or done == 1 or time.monotonic() - saved > _CHECKPOINT_EVERY_S:
                    self.checkpoint.save(trainer, validator)
                    saved = time.monotonic()
                self.job.on_progress(done)

    def best_trained(self) -> ScoredModel:
        """The better, as stored, of the last model and the best one from mid-training."""
        validator = self.validator
        last = self._stored_and_scored(self.trainer.network, 1)
        if last:
            validator.plot(last)
        earlier = validator.best_check(validator.merit(last) if last else -float("inf"))
        candidates = [last, self._stored_and_scored(*earlier) if earlier else None]
        if usable := [each for each in candidates if each]:
            return max(usable, key=validator.merit)
        self.checkpoint.delete()
        remedy = "Use a recipe with a lower learning_rate"
        raise GeocrackError(self.job.output, "the training diverged", remedy)

    def _stored_and_scored(self, network: networks.Network, done: float) -> ScoredModel | None:
        model = Model(network, self.start.description)
        stored = as_stored(model, self.batches, self.scratch / "draft.safetensors")
        return self.validator.score(stored, done) if stored else None

    def curves(self) -> Curves:
        """The loss and, if anything was held out, its score, over the run."""
        curves = {"Loss": self.trainer.progress.loss_curve}
        if self.dataset.held_out:
            has_cracks = self.validator.start.score.lines.labelled
            title = "Held-out centre-line IoU" if has_cracks else "Held-out false line (px)"
            curves[title] = self.validator.curve
        return curves

    def choose(self, trained: ScoredModel) -> tuple[Model, dict[str, Any]]:
        """The model to write, which is the start if that scored better, and the run's record."""
        job, start = self.job, self.validator.start
        start_name = None if job.starts_untrained else start.model.description.name
        may_keep_start = start_name is not None and job.recipe.keep == "best"
        if may_keep_start and self.validator.merit(trained) < self.validator.merit(start):
            kept = start
            warning: str | None = why_start_was_kept(start.score, trained.score, str(start_name))
        else:
            kept = trained
            warning = doubt_about(trained.score)
        scores = {"before": start, "trained": trained, "after": kept}
        return kept.model, {
            "recipe": job.recipe.name,
            "started_from": start_name,
            "seed": job.seed,
            "minutes": self.trainer.progress.seconds / 60,
            "pictures": self.dataset.image_count,
            "crops": self.trainer.progress.crops,
            "crop_px": self.batches.crop_px,
            "kept": "start" if kept is start else "trained",
            "kept_at": kept.done,
            "validation": {
                "split_by": self.dataset.split_by,
                "pieces": len(kept.tiles),
                **{key: x.score.figures() if x.tiles else None for key, x in scores.items()},
            },
            "warning": warning,
        }
