"""The published networks, measured beside their papers' figures.

    python benchmarks/papers.py DATA [ROW...] [--longer 1] [--work build/papers]

DATA holds research/deepcrack and research/cfd. A ROW is a pattern such as "shipped/*" or
"*/vs-unet"; with none, every row is run. Each finished row is stored in the work folder and is not
run again, and an interrupted training goes on, so the table can be made in parts. The weights that
are trained here have seen research data, and must not ship.
"""

import json
import platform
import time
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

import geocrack
from geocrack import networks
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow
from geocrack.inference import Segmenter, threads_each
from geocrack.training import Recipe, load_recipe
from geocrack.training.recipe import FrozenPhase
from geocrack.training.synthetic import SceneGenerator

PAPERS = ["vs-unet", "se-ru-net", "resnet-aspp-unet", "cascade-lite"]
MODELS = ["fast-unet", *PAPERS]
PUBLISHED = {
    "deepcrack/fast-unet": "best known: F1 0.883, at the best threshold",
    "deepcrack/cascade-lite": "precision 0.863, recall 0.792, IoU 0.713",
    "cfd/fast-unet": "best known: F1 0.953 at 2 px",
    "scratch/vs-unet": "F1 0.154 above U-Net",
    "scratch/se-ru-net": "F1 0.133 above U-Net, on tunnels",
}
COLUMNS = {
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "iou": "IoU",
    "f1_2px": "F1 at 2 px",
    "centre_line_iou": "centre-line IoU",
}
NARROW: dict[str, dict[str, Any]] = {
    "vs-unet": {"width": 8},
    "se-ru-net": {"width": 8},
    "resnet-aspp-unet": {"width": 16, "depth": 18},
    "cascade-lite": {"width": 16, "expansion": 1},
}
"""The sizes that a CPU can train from scratch."""
EPOCHS_FROM_SCRATCH = 1.5
"""A network and its U-Net see the same number of crops, however long each takes."""
Row = dict[str, Any]


def scored(data: Path, model: str | Path, work: Path, threshold: float | None = None) -> Row:
    return geocrack.evaluate(data / "test", work, model=model, threshold=threshold, overwrite=True)


def shipped(name: str, data: Path, work: Path, longer: float) -> Row:
    """On DeepCrack's test split, which it has never seen."""
    return scored(data / "deepcrack", name, work) | {"megapixels_per_second": speed(name)}


def speed(name: str) -> float:
    """Of the network alone, on one core, with the overlaps of its tiles."""
    rgb = np.tile(SceneGenerator()(np.random.default_rng(0)).rgb, (3, 3, 1))
    box, seconds = Box(0, 0, *rgb.shape[:2]), []
    with threads_each(1):
        segmenter = Segmenter.load(name, "cpu")
        for _ in range(4):
            started = time.thread_time()
            segmenter(ImageWindow(box=box, rgb=rgb), box)
            seconds.append(time.thread_time() - started)
    return box.area_px / 1e6 / float(np.median(seconds[1:]))


def trained(
    dataset: str,
    data: Path,
    work: Path,
    longer: float,
    *,
    recipe: Recipe,
    model: str | None = None,
    clean: bool = False,
) -> Row:
    """Trained on a set's training split, and scored on its test split at threshold 0.5.

    18 of DeepCrack's training pictures overlap test pictures. `clean` leaves them out.
    """
    files = sorted((data / dataset / "train").glob("*/*"))
    files = [file for file in files if not (clean and file.name.startswith("overlap_"))]
    path = work.with_suffix(".safetensors")
    minutes = recipe.minutes and recipe.minutes * longer
    recipe = replace(recipe, minutes=minutes, epochs=recipe.epochs * longer)
    summary = geocrack.train(files, path, model=model, recipe=recipe, overwrite=True)
    effort = {key: summary[key] for key in ("minutes", "crops", "crop_px")}
    return scored(data / dataset, path, work, 0.5) | effort


def from_scratch(paper: str, plain: bool) -> Recipe:
    """Muon with the paper's own loss, for its network at a narrow width or for U-Net."""
    options, is_resnet = NARROW[paper] | {"tile_px": 96, "contrast": True}, "depth" in NARROW[paper]
    recipe = Recipe(
        name=paper,
        from_scratch=True,
        network=paper,
        options=options,
        imagenet=is_resnet,
        epochs=EPOCHS_FROM_SCRATCH,
        learning_rate=0.01,
        frozen=FrozenPhase(share=0.6, learning_rate=0.01, batch=6) if is_resnet else None,
        batch=12 if is_resnet else 6,
        loss=load_recipe(paper).loss,
        validation=0.04,
        close_ups=0.32,
        hard_negatives=0.1,
    )
    if not plain:
        return recipe
    with torch.device("meta"):
        width = networks.build(paper, **options).crack.in_channels  # that at full size
    options = {"width": width, "tile_px": options["tile_px"], "contrast": options["contrast"]}
    batch = (recipe.frozen or recipe).batch
    return replace(
        recipe, network="unet", options=options, imagenet=False, frozen=None, batch=batch
    )


def rows() -> dict[str, Callable[[Path, Path, float], Row]]:
    table: dict[str, Callable[[Path, Path, float], Row]] = {}
    table |= {f"shipped/{name}": partial(shipped, name) for name in MODELS}
    usual = load_recipe("fine-tune")
    # On a CPU, the published networks take few steps, and so get small batches.
    brief = replace(usual, minutes=3, batch=3, learning_rate=0.002, close_ups=0)
    tuned = partial(trained, "deepcrack", model="fast-unet")
    table["deepcrack/fast-unet"] = partial(tuned, recipe=usual)
    table |= {f"deepcrack/{name}": partial(tuned, recipe=brief, model=name) for name in PAPERS}
    table["clean/fast-unet"] = partial(tuned, recipe=usual, clean=True)
    table["cfd/fast-unet"] = partial(
        trained, "cfd", recipe=replace(usual, minutes=4), model="fast-unet"
    )
    for paper in PAPERS:
        for suffix in ("", "-against-unet"):
            recipe = from_scratch(paper, plain=bool(suffix))
            table[f"scratch/{paper}{suffix}"] = partial(trained, "deepcrack", recipe=recipe)
    return table


def write_card(name: str, row: Row) -> None:
    """Store the figures in the model's file, where `geocrack models` reads them."""
    model = networks.load(name)
    precision = Segmenter.load(name, "cpu").precision
    card = {key: round(row[key], 3) for key in ("centre_line_iou", "megapixels_per_second")}
    card["measured_on"] = (
        f"MP/s is of the network on one {platform.machine()} core in {precision}. "
        "IoU is of centre lines on DeepCrack's test split, which no model has seen."
    )
    description = replace(model.description, card=card)
    replace(model, description=description).save(networks.locate(name))


def markdown(results: dict[str, Row]) -> str:
    lines = [["row", "minutes", "crops", *COLUMNS.values(), "published"]]
    lines.append(["---"] * len(lines[0]))
    for name, row in results.items():
        effort = [f"{row['minutes']:.1f}", f"{row['crops']:,}"] if "crops" in row else ["", ""]
        figures = [f"{row[key]:.3f}" for key in COLUMNS]
        lines.append([name, *effort, *figures, PUBLISHED.get(name, "")])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("patterns", metavar="[ROW...]", nargs=-1)
@click.option("--longer", default=1.0, help="Train this many times as long as the docs did.")
@click.option("--work", default="build/papers", show_default=True, type=click.Path(path_type=Path))
@click.option("--again", is_flag=True, help="Run the rows even if they are stored.")
@click.option("--cards", is_flag=True, help="Write the shipped rows that run into their models.")
@click.option("--table", "only_table", is_flag=True, help="Only print what is stored.")
def main(
    data: Path,
    patterns: tuple[str, ...],
    longer: float,
    work: Path,
    again: bool,
    cards: bool,
    only_table: bool,
) -> None:
    table, results = rows(), {}
    if unknown := [each for each in patterns if not any(fnmatch(name, each) for name in table)]:
        raise click.UsageError(f"No row matches {unknown[0]}. The rows: {', '.join(table)}")
    work.mkdir(parents=True, exist_ok=True)
    for name, run in table.items():
        kind, model = name.split("/")
        folder = work / f"{kind}_{model}"
        stored = folder.with_suffix(".json")
        is_chosen = not only_table and any(fnmatch(name, each) for each in patterns or ["*"])
        if is_chosen and (again or not stored.exists()):
            click.echo(name, err=True)
            row = run(data / "research", folder, longer)
            stored.write_text(json.dumps(row, indent=2))
            if cards and kind == "shipped":
                write_card(model, row)
        if stored.exists():
            results[name] = json.loads(stored.read_text())
    click.echo(markdown(results))


if __name__ == "__main__":
    main()
