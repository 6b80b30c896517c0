"""From labelled pictures to a model file."""

import copy
import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from geocrack import networks, training
from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.inference import predictors_for
from geocrack.inference.devices import choose_devices, fastest_precision
from geocrack.networks import Model, imagenet
from geocrack.results.atomic import atomic_folder
from geocrack.results.files import plain, write_json
from geocrack.training import plots
from geocrack.training.dataset import Lessons, from_groups, from_labels
from geocrack.training.evaluation import Judged, Score, judge
from geocrack.training.labels.discover import Data

Location = str | PathLike[str]

_REPORT = ("curves.png", "samples.jpg", "summary.json")
_CHECKS = 5
_CHECKS_SHARE = 0.04
"""The most of a run's time that may go to scoring it on the way."""
_SAMPLES = 6
_USELESS_IOU = 0.1
_STILL_FOUND = 0.85
_ROUNDING_IOU = 0.01


def train(
    data: Data,
    output: Location | None = None,
    *,
    model: Location | None = None,
    recipe: Location | training.Recipe = "fine-tune",
    minutes: float | None = None,
    seed: int = 0,
    aoi: Any = None,
    device: str = "auto",
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> dict[str, Any]:
    """Fit a model to the labels in `data`, write it to `output`, and return a summary.

    It starts from `model`, or else from what the recipe says, which by default is fast-unet. The
    summary's `warning` is set if the result is worse than the start, or could not be checked. An
    interrupted run leaves a checkpoint beside `output`, from which the same call goes on.
    """
    path = Path(output or "model.safetensors").expanduser()
    plan = recipe if isinstance(recipe, training.Recipe) else training.load_recipe(recipe)
    if minutes is not None and not 0 < minutes < float("inf"):
        raise UsageError("--minutes", f"{minutes:g} is not a time above zero", "Try 10")
    if not 0 <= seed < 2**63:
        raise UsageError("--seed", "it is out of range", "Give a small number from 0 up")
    plan = replace(plan, minutes=minutes or plan.minutes)
    _check_output(path, overwrite)
    processor, notices = choose_devices(device)[0], list[str]()
    tell = on_notice or (lambda _: None)
    torch.manual_seed(seed)
    is_new = plan.from_scratch and model is None
    start = _built(plan, tell) if is_new else networks.load(model or plan.network)
    crop_px = training.crop_px_of(start.network, plan)
    if not _imitates(plan, start):
        plan = replace(plan, teacher=None)
    elif plan.teacher in training.shipped_recipes().keys() - networks.shipped().keys():
        tutor = path.with_name(f"{path.stem}_teacher.safetensors")
        tell(f"The teacher {'is' if tutor.exists() else 'is trained first, as'} {tutor}.")
        if not tutor.exists():
            data = list(data) if isinstance(data, Iterator) else data  # it is read twice
            shared: dict[str, Any] = {"seed": seed, "aoi": aoi, "device": device, "on_notice": tell}
            train(data, tutor, recipe=_lesson(plan), on_progress=_half(on_progress, 0), **shared)
            on_progress = _half(on_progress, 1)
        plan = replace(plan, teacher=str(tutor))

    report = path.with_name(f"{path.stem}_training")
    with (
        atomic_folder(report, overwrite=True, expected=_REPORT) as staging,
        tempfile.TemporaryDirectory(dir=staging, ignore_cleanup_errors=True) as scratch,
    ):
        spool = Path(scratch)
        if plan.groups:
            lessons = from_groups(data, plan, seed, notices)
        else:
            lessons = from_labels(
                data, plan, seed, aoi=aoi, crop_px=crop_px, spool=spool, notices=notices
            )
        checkpoint = _checkpoint(path, lessons, plan, seed, start, aoi)
        notices = list(dict.fromkeys(notices))
        for notice in notices + [f"Going on from {checkpoint}."] * checkpoint.exists():
            tell(notice)

        began = time.monotonic()
        before = _judged(start, lessons, processor)
        can_check = (time.monotonic() - began) * _CHECKS < _CHECKS_SHARE * 60 * (
            plan.minutes or 1e9
        )
        learner = Model(copy.deepcopy(start.network), start.description)

        def on_step(effort: training.Effort) -> None:
            curve = effort.curves.setdefault("held out", [(0, _height(before))])
            if can_check and len(curve) <= effort.done * _CHECKS < _CHECKS:
                curve.append((effort.done, _height(_judged(learner, lessons, processor))))
            if on_progress:
                on_progress(effort.done)

        teacher = networks.load(plan.teacher) if plan.teacher else None if is_new else start
        effort = training.fit(
            learner.network,
            lessons.sources,
            plan,
            device=processor,
            precision=fastest_precision(processor),
            seed=seed,
            checkpoint=checkpoint,
            on_step=on_step,
            teacher=teacher.network if teacher and _imitates(plan, start) else None,
            epoch_crops=lessons.area_px / crop_px**2,
        )
        draft = spool / "model.safetensors"
        is_rounded = isinstance(learner.network, networks.FastUNet)
        crops = training.sample_crops(lessons.sources, plan, seed) if is_rounded else []
        try:
            trained = _as_stored(learner, crops, draft)
        except (GeocrackError, torch.linalg.LinAlgError) as error:
            checkpoint.unlink(missing_ok=True)
            remedy = "Use a recipe with a lower learning_rate"
            raise GeocrackError(path, "the training diverged", remedy) from error
        after = _judged(trained, lessons, processor)
        warn = _warning if plan.learns else _spoilt
        record = {
            "recipe": plan.name,
            "started_from": None if is_new else start.description.name,
            "seed": seed,
            "minutes": effort.seconds / 60,
            "pictures": lessons.pictures,
            "crops": effort.crops,
            "crop_px": crop_px,
            "validation": {
                "split_by": lessons.split_by,
                "pieces": len(after),
                "before": _total(before).figures() if before else None,
                "after": _total(after).figures() if after else None,
            },
            "warning": warn(_total(before), _total(after), start.description.name),
        }
        history = record if plan.learns else start.description.training
        description = replace(start.description, name=plain(path.stem), training=history, card={})
        replace(trained, description=description).save(draft)
        summary = plain({"model": path, "report": report} | record | {"notices": notices})
        _write_report(staging, summary, effort, lessons, before, after)
        draft.replace(path)
    checkpoint.unlink(missing_ok=True)
    return summary


def _check_output(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise GeocrackError(path, "it is a folder", "Name a file, such as my.safetensors")
    if not os.access(path.parent, os.W_OK):
        cause = "its folder does not exist or cannot be written"
        raise GeocrackError(path, cause, "Choose another with --output")
    if path.exists():
        if not overwrite:
            raise GeocrackError(path, "it exists", "Add --overwrite, or choose another --output")
        networks.load(path.absolute())  # only a model is replaced


def _built(plan: training.Recipe, tell: Callable[[str], None]) -> Model:
    network = networks.build(plan.network, **plan.options)
    if plan.imagenet:
        if not isinstance(network, networks.Published) or not network.imagenet:
            cause = "no ImageNet weights fit this network at this size"
            raise UsageError(f"--recipe {plan.name}", cause, "Set imagenet = false")
        tell(f"The encoder starts from {network.imagenet}, which is fetched once and kept.")
        imagenet.load_encoder(network, imagenet.fetch(network.imagenet))
    name = f"an untrained {plan.network}"
    return Model(
        network, networks.Description(name=name, network=plan.network, options=plan.options)
    )


def _lesson(plan: training.Recipe) -> training.Recipe:
    """Its teacher's recipe. Both learn from the same pictures, and hold out the same ones."""
    own = training.load_recipe(str(plan.teacher))
    return replace(
        own, teacher=None, minutes=plan.minutes, groups=plan.groups, validation=plan.validation
    )


def _half(on_progress: OnProgress | None, which: int) -> OnProgress | None:
    return on_progress and (lambda share: on_progress((which + share) / 2))


def _imitates(plan: training.Recipe, learner: Model) -> bool:
    has_cells = learner.network.cells is not None
    return plan.imitates_cracks or ("teacher_cells" in plan.loss and has_cells)


def _checkpoint(path: Path, lessons: Lessons, *settings: object) -> Path:
    """Its name changes with the files and the settings, so that only the same run resumes."""
    # Labels that were given as a table have no file.
    stamps = [(file.name, file.stat().st_size) for file in lessons.files if file.exists()]
    marks = [hashlib.sha256(example.marks.tobytes()).hexdigest() for example in lessons.held_out]
    facts = [each.description if isinstance(each, Model) else each for each in settings]
    key = hashlib.sha256(repr((stamps, marks, lessons.area_px, facts)).encode()).hexdigest()
    return path.with_name(f"{path.stem}.{key[:8]}.checkpoint")


def _as_stored(model: Model, crops: list[torch.Tensor], path: Path) -> Model:
    """What is scored is what the file holds, rounded as it is."""
    model.save(path)
    model = networks.load(path)
    if isinstance(model.network, networks.FastUNet):
        replace(model, integers=training.quantised(model.network, crops)).save(path)
        return networks.load(path)
    return model


def _judged(model: Model, lessons: Lessons, device: torch.device) -> list[Judged]:
    [predictor] = predictors_for(model.integers or model.network, str(device))
    return [judge(predictor, each, model.description) for each in lessons.held_out]


def _total(judged: list[Judged]) -> Score:
    return sum((each.score for each in judged), Score())


def _height(judged: list[Judged]) -> float:
    """Centre-line IoU, or the false line where no crack is labelled."""
    lines = _total(judged).lines
    return lines.iou if lines.labelled else lines.false


def _warning(before: Score, after: Score, start: str) -> str | None:
    if not after.area_px:
        return "There were too few labels to hold any out, so the new model is unchecked."
    remedy = f"Keep using {start}, or label more and train for longer."
    if after.lines.labelled and after.lines.iou < before.lines.iou:
        change = f"centre-line IoU fell from {before.lines.iou:.3f} to {after.lines.iou:.3f}"
    elif not after.lines.labelled and after.lines.false > before.lines.false:
        change = f"false lines grew from {before.lines.false:,} to {after.lines.false:,} px"
    elif after.standing.recall < _STILL_FOUND * before.standing.recall:
        change = f"it finds {after.standing.recall:.0%} of the lines that were not rejected"
        remedy = "If those are cracks, accept some of them and train again."
    elif after.lines.labelled and after.lines.iou < _USELESS_IOU:
        return "The new model finds almost none of the held-out cracks. Train it for longer."
    else:
        return None
    return f"The new model is worse than its start on the held-out labels: {change}. {remedy}"


def _spoilt(before: Score, after: Score, start: str) -> str | None:
    """The warning for a model that was only rounded, which moves its scores a little either way."""
    has_fallen = after.lines.labelled and after.lines.iou < before.lines.iou - _ROUNDING_IOU
    return _warning(before, after, start) if has_fallen else None


def _write_report(
    folder: Path,
    summary: dict[str, Any],
    effort: training.Effort,
    lessons: Lessons,
    before: list[Judged],
    after: list[Judged],
) -> None:
    curves = {"Loss": effort.curves["loss"]}
    if after:
        title = "centre-line IoU" if _total(after).lines.labelled else "false line (px)"
        curves[f"Held-out {title}"] = [*effort.curves["held out"], (1, _height(after))]
        errors = [
            -max(b.score.lines.errors, a.score.lines.errors)
            for b, a in zip(before, after, strict=True)
        ]
        panels = [
            plots.panel(f"{when}: {lessons.held_out[place].name}", j.rgb, j.labelled, j.found)
            for place in sorted(range(len(after)), key=errors.__getitem__)[:_SAMPLES]
            for when, j in (("Before", before[place]), ("After", after[place]))
        ]
        plots.write_sheet(folder / "samples.jpg", panels, columns=2)
    plots.write_curves(folder / "curves.png", curves)
    write_json(folder / "summary.json", summary)
