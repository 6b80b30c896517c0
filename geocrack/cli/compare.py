"""The command that sets two results side by side."""

import math
from typing import TYPE_CHECKING, Any

import click

import geocrack
from geocrack.cli import options
from geocrack.cli.console import counted, progress, report
from geocrack.core.units import format_length

if TYPE_CHECKING:
    from geocrack.change.output import Changes

_FILES = ("report.html", "report.docx", "map.html", "changes.gpkg", "summary.json", "units.csv")


@click.command()
@click.argument("old")
@click.argument("new")
@options.output("<new>_changes")
@click.option(
    "--max-offset",
    default="0.75m",
    show_default=True,
    metavar="LENGTH",
    help="How far apart the two may lie.",
)
@click.option(
    "--tie-points", metavar="FILE", help="Lines of old_x, old_y, new_x, new_y, to align by."
)
@click.option("--units", metavar="POLYGONS", help="Blocks, or a survey.gpkg, to total by.")
@click.option("--id-field", metavar="NAME", help="The field that names each unit.")
@click.option(
    "--standard", metavar="NAME|FILE", help="Rate both by this.  [default: as in their survey]"
)
@click.option(
    "--old-date", metavar="DATE", help="When OLD's imagery was taken, such as 2024-05-31."
)
@click.option("--new-date", metavar="DATE", help="When NEW's imagery was taken.")
@click.option(
    "--thorough", is_flag=True, help="Look for widening in all the imagery, even of a long road."
)
@options.document
@options.reporting
def compare(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Find the cracks that are new, longer, wider or gone between two results."""
    with progress("Comparing", quiet) as callbacks:
        result = geocrack.compare(**arguments, **callbacks)
    report(result.summary, _findings(result), as_json=as_json, quiet=quiet)


def _findings(result: "Changes") -> list[str]:
    summary = result.summary
    totals = summary["totals"]
    lines = _alignment(summary["alignment"])
    for kind, rows in summary["changes"].items():
        cracks = counted(rows["cracks"], "crack")
        lines.append(f"  {kind.replace('_', ' '):<14}{totals[f'{kind}_m']:>12,.2f} m  {cracks}")
    if summary["areas"]:
        new_m2, gone_m2 = totals["new_area_m2"], totals["gone_area_m2"]
        lines.append(f"Areas: {new_m2:,.2f} m² new or extended, and {gone_m2:,.2f} m² gone.")
    if summary["per_year"]:
        lines.append(f"Net growth: {summary['per_year']['length_change_m']:,.2f} m a year.")
    elif not (summary["old"]["date"] and summary["new"]["date"]):
        lines.append("For growth a year, give --old-date and --new-date.")
    if summary["ratings"]:
        trends = summary["ratings"]["trends"]
        lines.append(
            "Units: " + ", ".join(f"{count:,} {trend}" for trend, count in trends.items()) + "."
        )
    files = ", ".join(name for name in _FILES if (result.folder / name).exists())
    return [*lines, f"Wrote {click.format_filename(result.folder)}: {files}"]


def _alignment(fit: dict[str, Any]) -> list[str]:
    if fit["residual_mm"] is None:
        return []
    move = f"moved {format_length(math.hypot(*fit['offset_m']))}"
    if fit["method"] != "georeference":
        move += f", turned {fit['turn_deg']:.1f}° and scaled by {fit['scale']:.3f}"
    return [
        f"Aligned with a residual of {fit['residual_mm']:.1f} mm: {move}.",
        f"Matched {fit['matched_share_old']:.0%} of the old cracks' length "
        f"and {fit['matched_share_new']:.0%} of the new.",
    ]
