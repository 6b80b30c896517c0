"""The command that turns a result into a condition survey."""

from typing import TYPE_CHECKING, Any

import click

import geocrack
from geocrack.cli import options
from geocrack.cli.console import counted, progress, report
from geocrack.core.units import METRES

if TYPE_CHECKING:
    from geocrack.api.survey import Survey


def _print_standard(context: click.Context, _: click.Parameter, name: str | None) -> None:
    if name is not None:
        from geocrack.condition.standard import SHIPPED

        name = click.Choice(SHIPPED, case_sensitive=False).convert(name, _, context)
        click.echo(SHIPPED[name].read_bytes(), nl=False)
        context.exit()


def _option(flag: str, metavar: str, text: str) -> options.Decorator:
    return click.option(flag, metavar=metavar, help=text)


@click.command()
@click.argument("result")
@click.option(
    "--standard",
    required=True,
    metavar="NAME|FILE",
    help="astm-d6433, ltpp, jtg-5210, usace, aashto-mbei, bre-251, or your own TOML file.",
)
@_option("--road", "LINES", "Centre lines, in any vector format and CRS.")
@_option("--width", "LENGTH", "Of the carriageway, such as 7m.")
@_option("--interval", "LENGTH", "Of a unit, such as 100m.  [default: the standard's]")
@_option("--start", "CHAINAGE", "At the start of a road or tunnel, such as 1200m or 1+200.")
@click.option("--reverse", is_flag=True, help="Chainage starts at the other end.")
@click.option("--lanes", type=int, metavar="N", help="For wheel paths.  [default: from the width]")
@click.option("--by-lane", is_flag=True, help="Make a unit of each lane.")
@_option("--width-field", "FIELD", "Each line's width.")
@_option("--route-field", "FIELD", "Each line's route.  [default: route, road, name or ref]")
@_option("--start-field", "FIELD", "Each route's start chainage.")
@_option("--units", "POLYGONS", "Your own units, in any vector format and CRS.")
@_option("--id-field", "FIELD", "Their ids.  [default: unit_id, id, name or the like]")
@_option("--grid", "LENGTH", "Square units, such as 5m.")
@_option(
    "--origin",
    "STATION,ELEVATION",
    "Of a wall's bottom left corner, such as 120m,85m. Or X,Y where both are zero.",
)
@_option("--radius", "LENGTH", "Of a tunnel that is unrolled with its chainage across the picture.")
@_option("--crown", "PLACE", "top, middle, bottom, or a length below the top.  [default: middle]")
@_option("--seal", "LOW..HIGH", "The widths to seal.  [default: the standard's, 5mm..19mm]")
@_option("--checks", "CSV", "Widths read in the field, such as x,y,width_mm.")
@click.option("--imperial", is_flag=True, help="Report in feet and inches.")
@click.option(
    "--print-standard",
    metavar="NAME",
    is_eager=True,
    expose_value=False,
    callback=_print_standard,
    help="Print a standard's file, to copy and edit, and exit.",
)
@options.output("RESULT")
@options.reporting
def survey(as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Turn a result into quantities, ratings, a work list and a report."""
    with progress("Surveying", quiet) as callbacks:
        arguments.update(callbacks)
        done = geocrack.survey(**arguments)
    report(done.summary, _findings(done, arguments["imperial"]), as_json=as_json, quiet=quiet)


def _findings(done: "Survey", imperial: bool) -> list[str]:
    index, totals = done.summary["index"], done.summary["totals"]
    unit = "ft" if imperial else "m"

    def amount(key: str, power: int = 1) -> str:
        return f"{totals[key] / METRES[unit] ** power:,.1f} {unit}{'²' * (power - 1)}"

    verdict = index["rating"] or "none"
    if index["value"] is not None:
        digits = 0 if done.summary["method"]["rate_rounded"] else 1
        value, low, high = (f"{index[key] + 1e-9:.{digits}f}" for key in ("value", "low", "high"))
        verdict = f"{value}{f' ({low} to {high})' * (low != high)}, {verdict}"
    elif index["rating_best"] != index["rating_worst"]:
        verdict += f" ({index['rating_best']} to {index['rating_worst']})"

    def spread(key: str, power: int = 1) -> str:
        least, most = (amount(key.replace("_", end), power) for end in ("_low_", "_high_"))
        return f" ({least} to {most})" * (least != most)

    patching = f", and {amount('patch_m2', 2)} to patch{spread('patch_m2', 2)}"
    patching *= "alligator" in done.summary["method"]["gradings"]
    checked = []
    if (checks := done.summary["checks"]) and checks["matched"]:
        bias = f"{checks['bias_mm'] / 25.4:+.3f} in" if imperial else f"{checks['bias_mm']:+.2f} mm"
        checked = [f"Widths have a bias of {bias} against {counted(checks['matched'], 'reading')}."]
    apart = {
        "uncertain_m": "are of uncertain severity at this pixel size",
        "outside_units_m": "lie outside every unit, and are not counted",
        "outside_coverage_m": "lie outside the coverage, and are not scored",
        "unclassed_m": "have no usable width, and are unclassed",
    }
    return [
        f"Rated {totals['rated_units']:,} of {counted(totals['units'], 'unit')}. "
        f"{index['name']}: {verdict}.",
        f"{amount('crack_length_m')} of cracks: {amount('seal_m')} to seal{spread('seal_m')}"
        f"{patching}.",
        *[f"{amount('either_m2', 2)} could be alligator or block."] * bool(totals["either_m2"]),
        *(f"{amount(key)} of cracks {text}." for key, text in apart.items() if totals[key] >= 0.05),
        *checked,
        f"Wrote {click.format_filename(done.folder)}: report.html, survey.gpkg, survey.xlsx, "
        "survey.csv, survey.json",
    ]
