"""The commands that take images: `segment`, `trace` and `info`."""

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import geocrack
from geocrack.cli import options
from geocrack.cli.console import counted, progress, report
from geocrack.core.units import format_length

if TYPE_CHECKING:
    from geocrack.results.result import Batch, Result

_MAX_BATCH_NOTES = 3
"""The index lists the rest."""

_POOR_FROM = 2.1
"""Coverage is poor where a crack must be over twice the narrowest width to be found."""

_inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
_THRESHOLD_HELP = "The probability that a crack must reach. Lower finds more, both true and false."


@click.command()
@_inputs
@options.output("<input>_cracks")
@options.model
@options.device
@click.option("--threshold", type=float, help=f"{_THRESHOLD_HELP}  [default: the model's]")
@click.option(
    "--downscale",
    type=int,
    metavar="N",
    help="Search the image shrunk 1, 2, 4 or 8 times.  [default: chosen for each image]",
)
@options.reading
@click.option("--mask", is_flag=True, help="Also write mask.tif, a raster of the crack pixels.")
@options.tracing
@click.option(
    "--previous",
    metavar="RESULT",
    help="An earlier result of the same surface, whose crack numbers and review are carried over.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@options.reporting
def segment(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Find and measure the cracks in orthomosaics or photos.

    INPUT is a file, a folder or a URL. The result is a folder with a GeoPackage and a map.
    Orthomosaics of one site give one result, and photos give one each, with an index.

    After an interruption, run the same command again to go on from where it stopped.
    """
    started = time.monotonic()
    with progress("Segmenting", quiet) as callbacks:
        result = geocrack.segment(**arguments, **callbacks)
    seconds = time.monotonic() - started
    if isinstance(result, geocrack.Result):
        report(result.summary, _result_lines(result, seconds), as_json=as_json, quiet=quiet)
        return
    report(result.summary, _batch_lines(result, seconds), as_json=as_json, quiet=quiet)
    for row in result.summary["results"]:
        if row["error"]:
            click.echo(f"Error: {row['error']}", err=True)
    if result.summary["failed"]:
        raise SystemExit(1)


@click.command()
@click.argument("mask")
@click.option(
    "--image", metavar="RASTER", help="The image that the mask was made from, to measure widths in."
)
@options.output("<mask>_cracks")
@click.option("--threshold", default=0.5, show_default=True, help=_THRESHOLD_HELP)
@options.reading
@options.tracing
@options.reporting
def trace(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Trace and measure the cracks of a mask that was made elsewhere.

    MASK is a raster that marks crack pixels, or gives their probability. The result is the same
    kind of folder as `geocrack segment` writes.
    """
    started = time.monotonic()
    with progress("Tracing", quiet) as callbacks:
        result = geocrack.trace(**arguments, **callbacks)
    seconds = time.monotonic() - started
    report(result.summary, _result_lines(result, seconds), as_json=as_json, quiet=quiet)


@click.command()
@_inputs
@options.reading
@options.model
@options.device
@options.as_json
def info(as_json: bool, **arguments: Any) -> None:
    """Show each image's size and scale, and how long it will take.

    Run this before `geocrack segment`, to check that the pixels are small enough for the cracks
    that you need to measure. The time comes from a short trial on this computer.
    """
    images = geocrack.info(**arguments)
    lines = [line for facts in images for line in _info_lines(facts)]
    if len(images) > 1:
        seconds = sum(facts.get("seconds", 0) for facts in images)
        lines.append(f"Segmenting all of them will take {_rough_time(seconds)}.")
    report(images, lines, as_json=as_json)
    if any("error" in facts for facts in images):
        raise SystemExit(1)


def _result_lines(result: "Result", seconds: float) -> list[str]:
    totals = result.summary["totals"]
    found = f"Found {counted(totals['cracks'], 'crack')}"
    if totals["length_m"] is None:
        found += f", {totals['length_px']:,.0f} px long in all."
    else:
        found += f", {totals['length_m']:,.2f} m long in all,"
        found += f" on {totals['area_m2']:,.1f} m² of visible surface."
    lines = [
        found,
        f"The narrowest width that this imagery can measure is {_smallest_width(result.summary)}.",
    ]
    if totals["areas"]:
        lines.insert(1, f"Found {counted(totals['areas'], 'area')} of distress.")
    if unresolved := totals["cracks"] - totals["widths_resolved"]:
        lines.append(
            f"The width of {counted(unresolved, 'crack')} is only an estimate, "
            "because the crack is too narrow or too faint to measure."
        )
    coverage = result.coverage
    is_poor = coverage["smallest_width_mm"] > _POOR_FROM * (
        result.summary["smallest_width_mm"] or 0
    )
    if poor_m2 := round(coverage["area_m2"][is_poor].sum(), 1):
        lines.append(f"On {poor_m2:,} m², texture, shade or blur would hide a fine crack.")
    folder = click.format_filename(result.folder)
    pace = f"{totals['megapixels']:,.1f} megapixels in {seconds:.1f} s"
    return [*lines, f"Wrote {folder} ({pace}): {_written_in(result.folder)}"]


def _written_in(folder: Path) -> str:
    """List what this run wrote, and not what else the user keeps in the folder."""
    from geocrack.results.manifest import written_names  # it would slow down --help

    names = written_names(folder)
    return ", ".join(f"{name}/" if (folder / name).is_dir() else name for name in names)


def _batch_lines(batch: "Batch", seconds: float) -> list[str]:
    rows = batch.summary["results"]
    done = [row for row in rows if not row["error"]]
    cracked = sum(row["cracks"] > 0 for row in done)
    lines = _batch_notes(rows)
    lines.append(f"Found cracks in {cracked:,} of {counted(len(done), 'image')}.")
    if failed := batch.summary["failed"]:
        lines.append(f"{counted(failed, 'other image')} failed, and may have cracks too.")
    written = "index.html, index.csv, summary.json and a folder for each finished image"
    return [*lines, f"Wrote {click.format_filename(batch.folder)} ({seconds:.1f} s): {written}"]


def _batch_notes(rows: list[dict[str, Any]]) -> list[str]:
    """Sum up the notices of all images but the first, whose own were shown as the run began."""
    first, *others = rows
    shown = set(first["notices"])
    alike = 0
    counts: Counter[str] = Counter()
    for row in others:
        if shown and shown <= set(row["notices"]):
            alike += 1
            counts.update(notice for notice in row["notices"] if notice not in shown)
        else:
            counts.update(row["notices"])

    lines = []
    if alike:
        more = counted(alike, "other image")
        lines.append(f"Note: Every note about {first['name']} also applies to {more}.")
    for notice, count in counts.most_common(_MAX_BATCH_NOTES):
        lines.append(f"Note on {counted(count, 'image')}: {notice}")
    if len(counts) > _MAX_BATCH_NOTES:
        lines.append("There are more notes. index.csv lists those of each image.")
    return lines


def _info_lines(facts: dict[str, Any]) -> list[str]:
    if "error" in facts:
        return [f"Error: {facts['error']}"]
    pixel = "unknown"
    if facts["pixel_mm"] is not None:
        pixel = f"{format_length(facts['pixel_mm'] / 1000)}, from {facts['scale_source']}"
    rows = {
        "Size": "{width_px:,} x {height_px:,} px ({megapixels:,.1f} megapixels)".format_map(facts),
        "Coordinate system": facts["crs"] or "none",
        "Pixel size": pixel,
        "Narrowest measurable width": _smallest_width(facts),
        "Time to segment": _rough_time(facts["seconds"]),
    }
    return [
        facts["name"],
        *(f"  {label:<28}{value}" for label, value in rows.items()),
        *(f"  Note: {notice}" for notice in facts["notices"]),
    ]


def _smallest_width(facts: dict[str, Any]) -> str:
    if facts["pixel_mm"] is None:
        return f"{facts['smallest_width_px']:g} px"
    return format_length(facts["smallest_width_mm"] / 1000)


def _rough_time(seconds: float) -> str:
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s"
    if seconds < 100 * 60:
        return f"about {seconds / 60:.0f} min"
    return f"about {seconds / 3600:.1f} h"
