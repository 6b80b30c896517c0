"""The folders that report on a training and on an evaluation. They name no absolute path."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from PIL.Image import Image

from geocrack.core.callbacks import OnProgress
from geocrack.inference import Segmenter
from geocrack.results.files import plain, write_csv, write_json
from geocrack.training import plots
from geocrack.training.evaluation import Score, ScoredTile, score_tile
from geocrack.training.labels.images import SCORING_HALO_PX, LabelledImage
from geocrack.training.plots import Curves

if TYPE_CHECKING:  # `evaluate` runs without torch
    from geocrack.training.selection import ScoredModel

_TILE_PX = 2048
_WORST_SHOWN = 12
_SAMPLES_SHOWN = 6


def write_training_report(
    folder: Path,
    summary: dict[str, Any],
    curves: Curves,
    start: "ScoredModel",
    trained: "ScoredModel",
) -> None:
    """Write the summary, the curves, and the hardest held-out tiles before and after training."""
    write_json(folder / "summary.json", summary)
    plots.write_curves(folder / "curves.png", curves)
    pairs = sorted(
        zip(start.tiles, trained.tiles, strict=True),
        key=lambda pair: -max(tile.score.lines.errors for tile in pair),
    )
    panels = []
    for before, after in pairs[:_SAMPLES_SHOWN]:
        panels.append(plots.panel(f"Start: {before.name}", before))
        panels.append(plots.panel(f"Trained: {after.name}", after))
    if panels:
        plots.write_sheet(folder / "samples.jpg", panels, columns=2)


def write_evaluation(
    folder: Path,
    images: Sequence[LabelledImage],
    segmenter: Segmenter,
    threshold: float,
    on_progress: OnProgress | None,
) -> dict[str, Any]:
    """Score the images, write each one's figures and the worst tiles, and return the totals."""
    model = replace(segmenter.description, threshold=threshold)
    scores = [Score()] * len(images)
    worst: list[tuple[int, Image]] = []
    for place, image in enumerate(images):
        boxes = image.labelled_boxes(_TILE_PX)
        for number, tile in enumerate(image.read_tiles(boxes, SCORING_HALO_PX), 1):
            scored = score_tile(segmenter, tile, model)
            scores[place] += scored.score
            worst = _worst_with(worst, scored)
            if on_progress:
                on_progress((place + number / len(boxes)) / len(images))
    table = pd.DataFrame([score.figures() for score in scores]).round(4)
    table.insert(0, "picture", plain(_distinct_names([image.files[0] for image in images])))
    write_csv(folder / "pictures.csv", table)
    plots.write_sheet(folder / "worst.jpg", [panel for _, panel in worst], columns=3)
    total = sum(scores, Score())
    return {
        "model": model.name,
        "threshold": threshold,
        "pictures": len(images),
        "megapixels": total.area_px / 1e6,
        **total.figures(),
    }


def _worst_with(worst: list[tuple[int, Image]], tile: ScoredTile) -> list[tuple[int, Image]]:
    """The errors and panels of the worst tiles, the worst first, now that `tile` is scored too."""
    lines = tile.score.lines
    if len(worst) == _WORST_SHOWN and lines.errors <= worst[-1][0]:
        return worst
    title = f"{tile.name}: {lines.labelled - lines.recalled} px missed, {lines.false} false"
    entries = [*worst, (lines.errors, plots.panel(title, tile))]
    return sorted(entries, key=lambda entry: -entry[0])[:_WORST_SHOWN]


def _distinct_names(paths: list[Path]) -> list[str]:
    """The files' names, with only as many of their folders as it takes to tell them apart."""
    parts = [path.absolute().parts[1:] for path in paths]
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    return ["/".join(each[-depth:]) for each in parts]
