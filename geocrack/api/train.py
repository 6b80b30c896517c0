"""`geocrack.train`: from labelled images to a model file."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.training.labels.discover import LabelledData
from geocrack.training.recipe import Recipe, load_recipe
from geocrack.training.run import TrainingJob, run_training


def train(
    data: LabelledData,
    output: UserPath | None = None,
    *,
    model: UserPath | None = None,
    recipe: UserPath | Recipe = "fine-tune",
    minutes: float | None = None,
    seed: int = 0,
    aoi: Any = None,
    device: str = "auto",
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> dict[str, Any]:
    """Fit a model to your own labels, write the one that scores best, and return a summary.

    Some labels are held out to score it. If the starting model scores best, that is written, and
    the summary's `kept` and `warning` say so. After an interruption, the same call goes on.

    Args:
        data: Images with masks, labelme files, or an orthomosaic with its lines or reviewed result.
        output: The model file, by default `model.safetensors`. A report folder goes beside it.
        model: The model to start from, by name or file. By default the recipe says.
        recipe: How to train: the name of a shipped recipe, or a TOML file.
        minutes: How long to train. By default the recipe says.
        seed: Fixes which labels are held out, and the sampling of crops.
        aoi: A file or GeoDataFrame of the polygons in which every crack is labelled.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        overwrite: Whether a model at `output` may be replaced.
        on_progress: Is called with the share of the work that is done.
        on_notice: Is called with each notice.
    """
    if minutes is not None and not 0 < minutes < math.inf:
        raise UsageError("--minutes", f"{minutes:g} is not a time above zero", "Try 10")
    if not 0 <= seed < 2**63:
        raise UsageError("--seed", "it is out of range", "Give a small number from 0 up")
    if not isinstance(recipe, Recipe):
        recipe = load_recipe(recipe)
    job = TrainingJob(
        data=list(data) if isinstance(data, Iterator) else data,  # a teacher reads it too
        output=user_path(output or "model.safetensors"),
        model=model,
        recipe=replace(recipe, minutes=minutes or recipe.minutes),
        seed=seed,
        aoi=aoi,
        device=device,
        overwrite=overwrite,
        on_progress=on_progress or (lambda _: None),
        on_notice=on_notice or (lambda _: None),
    )
    return run_training(job)
