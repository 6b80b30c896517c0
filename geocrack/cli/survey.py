"""The command that turns a result into a condition survey."""

from typing import TYPE_CHECKING, Any

import click

import geocrack
from geocrack.cli import options
from geocrack.cli.console import counted, progress, report

if TYPE_CHECKING:
    from geocrack.api.survey import Survey
    from geocrack.condition.report.wording import Wording
    from geocrack.results.files import Summary

_LEFT_OUT = {
    "uncertain_m": "are too near a class limit for their severity to be sure",
    "outside_units_m": "lie outside every unit, and are not counted",
    "outside_coverage_m": "lie outside the coverage, and are not scored",
    "unclassed_m": "have no usable width, and are unclassed",
}
_FILES = (
    *("report.html", "report.docx", "survey.gpkg", "survey.xlsx", "survey.csv"),
    *("survey_pms.csv", "register.csv", "survey.json"),
)
_NEARLY_ALL = 0.95
_LEAST_SHOWN = 0.05
"""A smaller length or area is not worth a line."""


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
    help="astm-d6433, ltpp, jtg-5210, usace, aashto-mbei, fhwa-tunnel, bre-251, or a TOML file.",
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
@_option("--prices", "CSV", "Unit prices for the work list, as work,unit,price.")
@click.option(
    "--inspected",
    multiple=True,
    metavar="all|TYPE,...",
    help="Declare that every distress of these types has been drawn. Otherwise only cracking is.",
)
@options.document
@click.option(
    "--pictured",
    type=int,
    metavar="N",
    help="Cracks with a photo in the report.  [default: road 24, structure 120, photos 300]",
)
@click.option("--no-overlap", is_flag=True, help="The photos do not overlap, so add them up.")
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
    """Turn a result into quantities, ratings, a work list and a report.

    If RESULT is a folder of photo results, it gives one register of all their cracks.
    """
    with progress("Surveying", quiet) as callbacks:
        arguments.update(callbacks)
        done = geocrack.survey(**arguments)
    report(done.summary, _findings(done), as_json=as_json, quiet=quiet)


def _range(low: str, high: str) -> str:
    return "" if low == high else f" ({low} to {high})"


def _findings(done: "Survey") -> list[str]:
    from geocrack.condition.report.wording import Wording  # it brings pandas

    summary = done.summary
    say = Wording(summary)
    lines = _of_photos(done, say) if "photos" in summary else _of_units(summary, say)
    if not (review := summary["review"])["is_reviewed"]:
        percent = int(100 * review["reviewed_share"])
        lines.append(f"Not reviewed: {percent}% of the length of cracks has been checked.")
    files = ", ".join(name for name in _FILES if (done.folder / name).exists())
    wrote = f"Wrote {click.format_filename(done.folder)}: {files}"
    return [*(line.replace("\u00a0", " ") for line in lines), wrote]


def _of_photos(done: "Survey", say: "Wording") -> list[str]:
    photos = done.units
    cracks = counted(int(photos["cracks"].sum()), "crack")
    lines = [f"Listed {cracks} in {counted(len(photos), 'photo')}."]
    for reason, count in photos["not_rated"].value_counts().items():
        lines.append(f"Not rated: {counted(count, 'photo')}, {reason}.")
    if not (totals := done.summary["totals"]):
        return [*lines, "Nothing is added up. If the photos do not overlap, add --no-overlap."]
    length = say.amount(totals["crack_length_m"])
    return [*lines, f"{length} of cracks.", *_work(done.summary, say)]


def _of_units(summary: "Summary", say: "Wording") -> list[str]:
    totals = summary["totals"]
    lines = [
        f"Rated {totals['rated_units']:,} of {say.units(totals['units'])}. "
        f"{summary['index']['name']}: {say.verdict(summary['index'])}.",
        *_limits_of_imagery(summary, say),
        f"{say.amount(totals['crack_length_m'])} of cracks.",
        *_work(summary, say),
    ]
    if totals["either_m2"]:
        lines.append(f"{say.amount(totals['either_m2'], 'm2')} could be alligator or block.")
    for key, text in _LEFT_OUT.items():
        if totals[key] >= _LEAST_SHOWN:
            lines.append(f"{say.amount(totals[key])} of cracks {text}.")
    if count := totals["defects_outside_units"]:
        lines.append(f"Outside every unit, and not counted: {counted(count, 'drawn defect')}.")
    if (checks := summary["checks"]) and checks["matched"]:
        bias = say.width(checks["bias_mm"], "+")
        lines.append(
            f"Widths have a bias of {bias} against {counted(checks['matched'], 'reading')}."
        )
        if after := checks["corrected"]:
            lines.append(f"They were corrected, to within {say.width(after['bound_mm'])}.")
    return lines


def _limits_of_imagery(summary: "Summary", say: "Wording") -> list[str]:
    lines = [f"Not rated: {say.units(r['units'])}, {r['reason']}." for r in summary["not_rated"]]
    resolution = summary["resolution"]
    if (share := summary["totals"]["surveyed_m2"] / summary["totals"]["area_m2"]) < _NEARLY_ALL:
        lines.insert(0, f"The imagery shows {int(100 * share)}% of the area.")
    if summary["totals"]["too_coarse_m2"] >= _LEAST_SHOWN:
        lines.append(
            f"On {say.amount(summary['totals']['too_coarse_m2'], 'm2')} the imagery is too coarse "
            f"to show the {say.limit(resolution['coarsest_pixel_mm'])} cracks that a rating needs."
        )
    if count := resolution["widened_units"]:
        lines.append(
            f"In {counted(count, 'rated unit')}, fine cracks may be missed at this pixel size. The "
            "ranges allow for them."
        )
    return lines


def _work(summary: "Summary", say: "Wording") -> list[str]:
    lines = []
    for item in summary["work"]:
        if item["quantity_high"] >= _LEAST_SHOWN:
            amount, low, high = (
                say.amount(item[key], item["quantity_unit"])
                for key in ("quantity", "quantity_low", "quantity_high")
            )
            lines.append(f"{item['name']}: {amount}{_range(low, high)}.")
    if cost := summary["cost"]:
        total, low, high = (f"{cost[key]:,.0f}" for key in ("total", "low", "high"))
        currency = f" in {cost['currency']}" if cost["currency"] else ""
        left_out = f" No price for: {'; '.join(cost['not_priced'])}." if cost["not_priced"] else ""
        lines.append(f"Cost{currency}: {total}{_range(low, high)}.{left_out}")
    return lines
