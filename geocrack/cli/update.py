"""The commands that follow a review in QGIS."""

from typing import TYPE_CHECKING

import click

import geocrack
from geocrack.cli import options
from geocrack.cli.console import counted, progress, report

if TYPE_CHECKING:
    from geocrack.results.result import Batch, Result


@click.command()
@click.argument("result")
@click.option(
    "--format",
    "formats",
    multiple=True,
    metavar="NAME",
    help="Add shp, dxf, csv, kml, parquet or png. May be repeated.",
)
@options.reporting
def update(result: str, formats: tuple[str, ...], as_json: bool, quiet: bool) -> None:
    """Measure edited and drawn lines, and rewrite every file of a result from its cracks.gpkg."""
    with progress("Updating", quiet) as callbacks:
        updated = geocrack.update(result, formats=formats, **callbacks)
    report(updated.summary, findings(updated), as_json=as_json, quiet=quiet)


@click.command("qgis-plugin")
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    default="geocrack_qgis.zip",
    show_default=True,
    help="Where to write.",
)
def qgis_plugin(output: str) -> None:
    """Write the QGIS plugin as a ZIP, for QGIS's Install from ZIP."""
    from geocrack.results.qgis_plugin import write_plugin

    path = click.format_filename(write_plugin(output))
    click.echo(f"Wrote {path}. In QGIS: Plugins > Manage and Install Plugins > Install from ZIP.")


def findings(updated: "Result | Batch") -> list[str]:
    """Return what the terminal says of an updated result or batch."""
    folder = click.format_filename(updated.folder)
    if "results" in updated.summary:
        count = updated.summary["pictures"] - updated.summary["failed"]
        return [f"Updated {counted(count, 'result')} and the index in {folder}."]
    totals = updated.summary["totals"]
    is_scaled = totals["length_m"] is not None
    length = f"{totals['length_m']:,.1f} m" if is_scaled else f"{totals['length_px']:,.0f} px"
    reviewed = int(100 * (totals["reviewed_share"] or 0) + 1e-6)
    survey = ", with its survey" if (updated.folder / "survey.json").exists() else ""
    return [
        f"{counted(totals['cracks'], 'crack')} ({length}) and {counted(totals['areas'], 'area')}. "
        f"Left out as rejected: {totals['rejected']:,}. Reviewed, by length: {reviewed}%.",
        f"Updated {folder}{survey}.",
    ]
