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
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "f1": ("F1", ".3f"),
    "iou": ("IoU", ".3f"),
    "pixel_accuracy": ("Pixel accuracy", ".4f"),
    "f1_2px": ("F1 at 2 px", ".3f"),
    "centre_line_iou": ("Centre-line IoU at 4 px", ".3f"),
    "length_error": ("Length error, in all", "+.1%"),
    "length_error_by_picture": ("Length error, by picture", ".1%"),
    "false_px_per_mp": ("False line, px a megapixel", ",.0f"),
}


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
@click.option("--seed", default=0, show_default=True, help="Of the split and the sampling.")
@_aoi
@options.device
@options.reporting
def train(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Fit a model to your own labels.

    DATA is pictures with masks, labelme files, or an orthomosaic with a file of lines or polygons
    or with its reviewed result. After an interruption, the same command goes on.
    """
    with progress("Training", quiet) as callbacks:
        summary = geocrack.train(**arguments, **callbacks)
    validation = summary["validation"]
    crops, pictures = counted(summary["crops"], "crop"), counted(summary["pictures"], "picture")
    lines = [f"Trained on {crops} from {pictures}."]
    if validation["after"]:
        lines.append(f"{'Held out by ' + validation['split_by']:<30}{'before':>9}{'after':>9}")
        lines += _table(validation["before"], validation["after"])
    lines.append(f"Wrote {summary['model']}, with its curves and samples in {summary['report']}")
    report(summary, lines, as_json=as_json, quiet=quiet)
    if summary["warning"]:
        click.echo(f"Warning: {summary['warning']}", err=True)


@click.command()
@_data
@options.output("evaluation")
@options.model
@click.option("--threshold", type=float, help="The probability of a crack.  [default: the model's]")
@_aoi
@options.device
@options.reporting
def evaluate(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Score a model on labelled pictures, given as for train."""
    with progress("Scoring", quiet) as callbacks:
        summary = geocrack.evaluate(**arguments, **callbacks)
    lines = [
        f"{summary['model']} on {counted(summary['pictures'], 'picture')}, "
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
        speed, iou = row["megapixels_per_second"], row["centre_line_iou"]
        lines.append(
            f"{row['name']:<18}{row['parameters']:>11,}{row['megabytes']:>7.1f}"
            f"{f'{speed:.1f}' if speed else '-':>7}{f'{iou:.2f}' if iou else '-':>6}"
            f"  {row['purpose']}"
        )
    for note, alike in groupby(rows, lambda row: row["measured_on"]):
        if note:
            lines.append(f"{', '.join(row['name'] for row in alike)}: {note}")
    report(rows, lines, as_json=as_json)


def _table(*columns: dict[str, Any]) -> list[str]:
    return [
        f"  {label:<28}" + "".join(f"{column[key]:{style}}".rjust(9) for column in columns)
        for key, (label, style) in _FIGURES.items()
        if columns[0][key] is not None
    ]


COMMANDS = [train, evaluate, export, models]
