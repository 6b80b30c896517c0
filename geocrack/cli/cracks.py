"""The commands that take pictures: segment, trace and info."""

import time
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

import geocrack
from geocrack.cli import options
from geocrack.cli.console import counted, progress, report
from geocrack.core.grid import TILE_PX
from geocrack.core.units import format_length

if TYPE_CHECKING:
    from geocrack.results.result import Batch, Result

_inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)


@click.command(context_settings={"default_map": {"tile": TILE_PX}})
@_inputs
@options.output("<input>_cracks")
@options.model
@options.device
@click.option(
    "--threshold",
    type=float,
    help="The probability that a crack must reach.  [default: the model's]",
)
@options.reading
@click.option("--mask", is_flag=True, help="Also write mask.tif.")
@options.tracing
@click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster.")
@options.reporting
def segment(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Find and measure the cracks in rasters, photos or folders of them."""
    started = time.monotonic()
    with progress("Segmenting", quiet) as callbacks:
        result = geocrack.segment(**arguments, **callbacks)
    seconds = time.monotonic() - started
    if isinstance(result, geocrack.Result):
        report(result.summary, _findings(result, seconds), as_json=as_json, quiet=quiet)
        return
    report(result.summary, _batch_findings(result, seconds), as_json=as_json, quiet=quiet)
    for row in result.summary["results"]:
        if row["error"]:
            click.echo(f"Error: {row['error']}", err=True)
    if result.summary["failed"]:
        raise SystemExit(1)


@click.command()
@click.argument("mask")
@click.option(
    "--image", metavar="RASTER", help="The mask's picture, from which widths are measured."
)
@options.output("<mask>_cracks")
@click.option(
    "--threshold", default=0.5, show_default=True, help="The probability that a crack must reach."
)
@options.reading
@options.tracing
@options.reporting
def trace(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Trace and measure a crack mask that was made elsewhere."""
    started = time.monotonic()
    with progress("Tracing", quiet) as callbacks:
        result = geocrack.trace(**arguments, **callbacks)
    lines = _findings(result, time.monotonic() - started)
    report(result.summary, lines, as_json=as_json, quiet=quiet)


@click.command()
@_inputs
@options.reading
@options.model
@options.device
@options.as_json
def info(as_json: bool, **arguments: Any) -> None:
    """Say what pictures can show, and how long they will take."""
    pictures = geocrack.info(**arguments)
    lines = [line for facts in pictures for line in _facts(facts)]
    if len(pictures) > 1:
        lines.append(f"All will take {_about(sum(facts.get('seconds', 0) for facts in pictures))}.")
    report(pictures, lines, as_json=as_json)
    if any("error" in facts for facts in pictures):
        raise SystemExit(1)


def _smallest_width(facts: dict[str, Any]) -> str:
    if facts["pixel_mm"] is None:
        return f"{facts['smallest_width_px']:g} px"
    return format_length(facts["smallest_width_mm"] / 1000)


def _about(seconds: float) -> str:
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s"
    return f"about {seconds / 60:.0f} min" if seconds < 6000 else f"about {seconds / 3600:.1f} h"


def _findings(result: "Result", seconds: float) -> list[str]:
    summary, totals = result.summary, result.summary["totals"]
    found = f"Found {counted(totals['cracks'], 'crack')}"
    if totals["length_m"] is None:
        found += f", {totals['length_px']:,.0f} px in all."
    else:
        found += f", {totals['length_m']:,.2f} m in all, on {totals['area_m2']:,.1f} m² of surface."
    widths = f"This imagery can measure widths from {_smallest_width(summary)}"
    if totals["cracks"]:
        widths += f"; it resolves {totals['widths_resolved']:,} of these"
    files = ", ".join(sorted(f.name for f in result.folder.glob("*.*") if f.name[0] != "."))
    pace = f"{totals['megapixels']:,.1f} MP in {seconds:.1f} s"
    return [found, f"{widths}.", f"Wrote {click.format_filename(result.folder)} ({pace}): {files}"]


def _batch_findings(batch: "Batch", seconds: float) -> list[str]:
    rows = [row for row in batch.summary["results"] if not row["error"]]
    cracked = f"{sum(row['cracks'] > 0 for row in rows):,} of {counted(len(rows), 'picture')}"
    failed = f" {batch.summary['failed']:,} failed." if batch.summary["failed"] else ""
    first, *others = batch.summary["results"]
    told = set(first["notices"])  # as the run began
    sharing = sum(not told.isdisjoint(row["notices"]) for row in others)
    shared = f"Note ({counted(sharing, 'more picture')}): as for {first['name']}, in all or part."
    commonest = Counter(n for row in others for n in row["notices"] if n not in told).most_common(3)
    return [
        *[shared] * bool(sharing),
        *(f"Note ({counted(count, 'picture')}): {notice}" for notice, count in commonest),
        f"Found cracks in {cracked} in {seconds:.1f} s.{failed}",
        f"Wrote {click.format_filename(batch.folder)}: index.html, index.csv and a folder for each",
    ]


def _facts(facts: dict[str, Any]) -> list[str]:
    if "error" in facts:
        return [f"Error: {facts['error']}"]
    pixel = "unknown"
    if facts["pixel_mm"] is not None:
        pixel = f"{format_length(facts['pixel_mm'] / 1000)}, from {facts['scale_source']}"
    rows = {
        "Size": "{width_px:,} x {height_px:,} px ({megapixels:,.1f} MP)".format_map(facts),
        "Coordinates": facts["crs"] or "none",
        "Pixel": pixel,
        "Smallest width": _smallest_width(facts),
        "Time to run": _about(facts["seconds"]),
    }
    return [
        facts["name"],
        *(f"  {label:<16}{value}" for label, value in rows.items()),
        *(f"  Note: {notice}" for notice in facts["notices"]),
    ]
