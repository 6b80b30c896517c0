"""Scores a model on labelled pictures."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.inference import Segmenter
from geocrack.results.atomic import atomic_folder
from geocrack.results.files import plain, write_csv, write_json
from geocrack.segmentation.settings import checked_threshold
from geocrack.training import plots
from geocrack.training.dataset import MARGIN_PX
from geocrack.training.evaluation import Judged, Score, judge
from geocrack.training.labels.discover import Data, Labelled, find_labelled

_FILES = ("pictures.csv", "summary.json", "worst.jpg")
_PIECE_PX = 2048
_WORST = 12


def evaluate(
    data: Data,
    output: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] = "fast-unet",
    threshold: float | None = None,
    aoi: Any = None,
    device: str = "auto",
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> dict[str, Any]:
    """Score `model` on the labels in `data`, which is read as `train` reads it.

    It writes a folder with the summary, each picture's scores and a sheet of the worst.
    """
    detector, notices = Segmenter.of(model, device), list[str]()
    threshold = detector.description.threshold if threshold is None else threshold
    checked_threshold(threshold)
    pictures = find_labelled(data, notices, test=True, aoi=aoi)
    folder = _unused_folder(overwrite) if output is None else Path(output).expanduser()
    with atomic_folder(folder, overwrite=overwrite, expected=_FILES) as staging:
        scores = dict.fromkeys(pictures, Score())
        worst: list[tuple[int, int, Any]] = []
        for place, (picture, name, judged, done) in enumerate(
            _judged(pictures, detector, threshold)
        ):
            scores[picture] += judged.score
            lines = judged.score.lines
            if len(worst) < _WORST or lines.errors > worst[0][0]:
                title = f"{name}: {lines.labelled - lines.recalled} px missed, {lines.false} false"
                panel = plots.panel(title, judged.rgb, judged.labelled, judged.found)
                worst = heapq.nlargest(_WORST, [*worst, (lines.errors, -place, panel)])[::-1]
            if on_progress:
                on_progress(done)
        total = sum(scores.values(), Score())
        summary = {
            "model": detector.description.name,
            "threshold": threshold,
            "pictures": len(pictures),
            "megapixels": total.area_px / 1e6,
            **total.figures(),
            "notices": list(dict.fromkeys(notices)),
            "folder": folder,
        }
        rows = [{"picture": plain(p.files[0])} | score.figures() for p, score in scores.items()]
        write_csv(staging / "pictures.csv", pd.DataFrame(rows).round(4))
        write_json(staging / "summary.json", summary)
        plots.write_sheet(staging / "worst.jpg", [panel for *_, panel in worst[::-1]], columns=3)
    if on_notice:
        for notice in dict.fromkeys(notices):
            on_notice(notice)
    return plain(summary)


def _judged(
    pictures: Sequence[Labelled], detector: Segmenter, threshold: float
) -> Iterator[tuple[Labelled, str, Judged, float]]:
    """Each piece with its name, and the share of the work that is done."""
    model = replace(detector.description, threshold=threshold)
    for place, picture in enumerate(pictures):
        cores = picture.cores(_PIECE_PX)
        for number, example in enumerate(picture.examples(cores, MARGIN_PX), 1):
            done = (place + number / len(cores)) / len(pictures)
            yield picture, example.name, judge(detector, example, model), done


def _unused_folder(overwrite: bool) -> Path:
    """Models are scored one after another, so by default each run gets a folder of its own."""
    names = (Path("evaluation" + f"_{number}" * (number > 1)) for number in count(1))
    return next(folder for folder in names if overwrite or not folder.exists())
