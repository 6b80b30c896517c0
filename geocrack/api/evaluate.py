"""`geocrack.evaluate`: a model's scores on labelled images."""

from itertools import count
from pathlib import Path
from typing import Any

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.paths import UserPath, user_path
from geocrack.inference import Segmenter
from geocrack.results.atomic import atomic_folder
from geocrack.results.files import plain, write_json
from geocrack.results.kinds import OutputKind
from geocrack.segmentation.settings import checked_threshold
from geocrack.training.labels.discover import LabelledData, find_labelled
from geocrack.training.reports import write_evaluation


def evaluate(
    data: LabelledData,
    output: UserPath | None = None,
    *,
    model: UserPath = "fast-unet",
    threshold: float | None = None,
    aoi: Any = None,
    device: str = "auto",
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> dict[str, Any]:
    """Score a model on labelled images, write a folder of its scores, and return the summary.

    Args:
        data: Labels, as for `train`. If it has subfolders named `test`, only those are scored.
        output: The folder. By default it is `evaluation`, or the next free `evaluation_N`.
        model: A shipped model's name, or a model file.
        threshold: The probability that a crack must reach. By default it is the model's own.
        aoi: A file or GeoDataFrame of the polygons in which every crack is labelled.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        overwrite: Whether an evaluation at `output` may be replaced.
        on_progress: Is called with the share of the work that is done.
        on_notice: Is called with each notice.
    """
    segmenter = Segmenter.load(model, device)
    if threshold is None:
        threshold = segmenter.description.threshold
    checked_threshold(threshold)
    folder = _default_folder(overwrite) if output is None else user_path(output)
    with atomic_folder(folder, OutputKind.EVALUATION, overwrite=overwrite) as staging:
        images, notices = find_labelled(data, test=True, aoi=aoi)
        notices = [*segmenter.notices, *notices]
        if on_notice:
            for notice in notices:
                on_notice(notice)
        summary = write_evaluation(staging, images, segmenter, threshold, on_progress)
        summary["notices"] = notices
        write_json(staging / "summary.json", summary | {"folder": folder.resolve().name})
    return plain(summary | {"folder": folder})


def _default_folder(overwrite: bool) -> Path:
    """Models are scored one after another, so by default each run gets a folder of its own."""
    folder = Path("evaluation")
    numbers = count(2)
    while folder.exists() and not overwrite:
        folder = Path(f"evaluation_{next(numbers)}")
    return folder
