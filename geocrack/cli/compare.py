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
    "--thorough", is_flag=True, help="Look for widening in all the imagery, even of a long road."
)
@options.reporting
def compare(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Find the cracks that are new, longer, wider or gone between two results."""
    with progress("Comparing", quiet) as callbacks:
        arguments.update(callbacks)
        result = geocrack.compare(**arguments)
    report(result.summary, _findings(result), as_json=as_json, quiet=quiet)


def _findings(result: "Changes") -> list[str]:
    summary, fit = result.summary, result.summary["alignment"]
    lines = []
    if fit["residual_mm"] is not None:
        turned = f", turned {fit['turn_deg']:.1f}° and scaled by {fit['scale']:.3f}"
        lines += [
            f"Aligned with a residual of {fit['residual_mm']:.1f} mm: moved "
            f"{format_length(math.hypot(*fit['offset_m']))}"
            f"{'' if fit['method'] == 'georeference' else turned}.",
            f"Matched {fit['matched_share_old']:.0%} of the old cracks' length "
            f"and {fit['matched_share_new']:.0%} of the new.",
        ]
    for kind, rows in summary["changes"].items():
        length_m, cracks = summary["totals"][f"{kind}_m"], counted(rows["cracks"], "crack")
        lines.append(f"  {kind.replace('_', ' '):<14}{length_m:>12,.2f} m  {cracks}")
    files = "changes.gpkg, map.html, summary.json" + (", units.csv" * (result.units is not None))
    return [*lines, f"Wrote {click.format_filename(result.folder)}: {files}"]
