"""The commands that make, score, export and list models."""

from itertools import groupby
from typing import Any

import click

import geocrack
from geocrack.cli import options
from geocrack.cli.console import counted, progress, report

_data = click.argument("data", metavar="DATA...", nargs=-1, required=True)
_aoi = click.option(
    "--aoi", metavar="FILE", help="Polygons in which every crack has its line or polygon."
)
_FIGURES = {
    "share_found": ("Share of the cracks found", ".1%"),
    "share_false": ("Share of found line that is false", ".1%"),
    "share_unreviewed_found": ("Share of unreviewed lines found", ".1%"),
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "f1": ("F1", ".3f"),
    "iou": ("IoU", ".3f"),
    "pixel_accuracy": ("Pixel accuracy", ".4f"),
    "f1_2px": ("F1 at 2 px", ".3f"),
    "centre_line_iou": ("Centre-line IoU", ".3f"),
    "length_error": ("Length error, in all", "+.1%"),
    "length_error_by_picture": ("Length error, by picture", ".1%"),
    "false_px_per_mp": ("False line, px a megapixel", ",.0f"),
}
"""The rows of a table of scores: each figure's key in the summary, its label and its format."""


@click.command()
@_data
@options.output("model.safetensors")
@click.option("--model", metavar="NAME|FILE", help="The model to start from.  [default: fast-unet]")
@click.option(
    "--recipe",
    default="fine-tune",
    show_default=True,
    metavar="NAME|FILE",
    help="A paper's network by its name, to train it as published, or a TOML file.",
)
@click.option("--minutes", type=float, help="How long to train.  [default: 10, or the recipe's]")
@click.option("--seed", default=0, show_default=True, help="Fixes the split and the sampling.")
@_aoi
@options.device
@options.reporting
def train(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Fit a model to your own labels.

    DATA is images with masks, labelme files, or an orthomosaic with a file of lines or polygons
    or with its reviewed result. The model that scores best on held-out labels is kept, even if
    that is the one started from. After an interruption, the same command goes on.
    """
    with progress("Training", quiet) as callbacks:
        summary = geocrack.train(**arguments, **callbacks)
    images = counted(summary["pictures"], "image")
    lines = [f"Trained on {counted(summary['crops'], 'crop')} from {images}."]
    validation = summary["validation"]
    if validation["trained"]:
        held_out = "images" if validation["split_by"] == "picture" else "areas"
        lines.append(f"{'On the held-out ' + held_out:<36}{'start':>9}{'trained':>9}")
        lines += _table(validation["before"], validation["trained"])
    if summary["kept"] == "start":
        lines.append(f"Kept {summary['started_from']} unchanged, since it scored best.")
    elif summary["kept_at"] < 1:
        lines.append(f"Kept the model from {summary['kept_at']:.0%} of the run, which scored best.")
    lines.append(f"Wrote {summary['model']}, with its curves and samples in {summary['report']}")
    report(summary, lines, as_json=as_json, quiet=quiet)
    if summary["warning"]:
        click.echo(f"Warning: {summary['warning']}", err=True)


@click.command()
@_data
@options.output("evaluation")
@options.model
@click.option(
    "--threshold",
    type=float,
    help="The probability that a crack must reach.  [default: the model's]",
)
@_aoi
@options.device
@options.reporting
def evaluate(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Score a model on labelled images, given as for train."""
    with progress("Scoring", quiet) as callbacks:
        summary = geocrack.evaluate(**arguments, **callbacks)
    lines = [
        f"{summary['model']} on {counted(summary['pictures'], 'image')}, "
        f"at threshold {summary['threshold']:g}",
        *_table(summary),
        f"Wrote {summary['folder']}: pictures.csv, summary.json, worst.jpg",
    ]
    report(summary, lines, as_json=as_json, quiet=quiet)


@click.command()
@click.argument("model")
@options.output("<model>.onnx")
@click.option(
    "--gsd", default="2mm", show_default=True, metavar="LENGTH", help="Your imagery's pixel size."
)
@options.reporting
def export(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Write a model as ONNX, for the QGIS plugin Deepness."""
    summary = geocrack.export(**arguments)
    lines = [
        f"Wrote {summary['path']}, for tiles of {summary['metadata']['tile_size']} px. "
        f"Its probabilities are within {summary['largest_difference']:.0e} of torch's."
    ]
    report(summary, lines, as_json=as_json, quiet=quiet)


@click.command()
@options.as_json
def models(as_json: bool) -> None:
    """List the models that come with geocrack."""
    rows = geocrack.models()
    lines = [f"{'Model':<18}{'Parameters':>11}{'MB':>7}{'MP/s':>7}{'IoU':>6}  What it is for"]
    for row in rows:
        speed = f"{row['megapixels_per_second']:.1f}" if row["megapixels_per_second"] else "-"
        iou = f"{row['centre_line_iou']:.2f}" if row["centre_line_iou"] else "-"
        lines.append(
            f"{row['name']:<18}{row['parameters']:>11,}{row['megabytes']:>7.1f}"
            f"{speed:>7}{iou:>6}  {row['purpose']}"
        )
    for note, alike in groupby(rows, lambda row: row["measured_on"]):
        if note:
            lines.append(f"{', '.join(row['name'] for row in alike)}: {note}")
    lines += ["", "The networks for comparison are smaller versions of those in these papers:"]
    lines += [f"{row['name']:<18}{row['paper']}" for row in rows if row["paper"]]
    report(rows, lines, as_json=as_json)


def _table(*columns: dict[str, Any]) -> list[str]:
    """A line for each figure that the labels can give, with a column for each set of figures."""
    return [
        f"  {label:<34}" + "".join(f"{column[key]:{style}}".rjust(9) for column in columns)
        for key, (label, style) in _FIGURES.items()
        if columns[0][key] is not None
    ]


COMMANDS = [train, evaluate, export, models]
