"""The report's first page: whom it is for, the verdict, and how far that can be trusted."""

from collections.abc import Iterable, Iterator

from geocrack.condition.rating import NO_WHEEL_PATHS, NOT_SURVEYED, PARTLY_SURVEYED, TOO_COARSE
from geocrack.condition.report.entries import position_of
from geocrack.condition.report.sources import Report
from geocrack.condition.report.wording import (
    LEAST_SHOWN,
    Wording,
    listed,
    percent,
    sentence_case,
    severity_name,
    span,
)
from geocrack.condition.work import GAUGE
from geocrack.core.dates import format_date
from geocrack.results.document.blocks import (
    Block,
    Document,
    Facts,
    Heading,
    Keyed,
    Tile,
    Tiles,
)
from geocrack.results.document.front_matter import conclusions, titled
from geocrack.results.document.project import Project
from geocrack.results.files import Summary

_WHY_NOT_RATED = {
    NOT_SURVEYED: "there is no usable imagery",
    PARTLY_SURVEYED: "less than half could be seen",
    TOO_COARSE: "the imagery is too coarse",
    NO_WHEEL_PATHS: "the wheel paths are not known",
}
_MOST_NAMED = 3


def document(project: Project, summary: Summary, blocks: Iterable[Block]) -> Document:
    """Return a report of `blocks`, under its title and its particulars."""
    particulars = {
        "Inspection date": imagery_dates(summary) or "Not recorded",
        "Based on": summary["title"],
    }
    return titled(
        blocks,
        project,
        summary,
        subject=f"{summary['words']['subject']} condition survey",
        particulars=particulars,
        is_draft=not summary["review"]["is_reviewed"],
    )


def imagery_dates(summary: Summary) -> str:
    """Return the day or the days on which the imagery was taken, if it records them."""
    days = sorted(filter(None, (each.get("acquired") for each in summary["result"]["sources"])))
    texts = [format_date(day) for day in days[:1] + days[-1:]]
    return (span(*texts) or texts[0]) if texts else ""


def overview(report: Report) -> Iterator[Block]:
    """Yield the headline figures, the findings that qualify them, and the conclusions."""
    say = report.say
    summary = say.summary
    totals = summary["totals"]
    area, whole = (say.amount(totals[key], "m2") for key in ("surveyed_m2", "area_m2"))
    notes = [
        f"of {whole}" if whole != area else "",
        f"{totals['rated_units']:,} of {say.units(totals['units'])} rated",
        f"{say.amount(totals['crack_length_m'])} of cracks",
    ]
    surveyed = Tile("Area surveyed", area, sentence_case("; ".join(filter(None, notes))))
    worst_label = "Worst stretch" if summary["layout"] in ("road", "tunnel") else "Worst part"
    yield Heading("Summary")
    yield Tiles([_index_tile(say), surveyed, *work_tiles(say)])
    yield Facts(
        {
            "Condition": summary["words"]["meanings"].get(summary["index"]["rating"]),
            worst_label: _worst(report),
            "Not rated": _not_rated(report),
            "Imagery": _limits_of_imagery(say),
            "Scope": scope(say),
            "Review": review(summary),
            "Spot check": _spot_check(say),
        }
    )
    yield from conclusions(report.project)


def _index_tile(say: Wording) -> Tile:
    index = say.summary["index"]
    rating = say.rating(index["rating"])
    value = Keyed(f"{say.index(index['value'])} {rating.text}".strip(), rating.colour)
    doubt = say.doubt(index)
    if index["not_rated"]:
        notes = [_WHY_NOT_RATED[index["not_rated"]], doubt]
    else:
        notes = [doubt and f"range {doubt}", _basis(say)]
    return Tile(index["name"], value, sentence_case("; ".join(filter(None, notes))))


def _basis(say: Wording) -> str:
    if not say.summary["index"]["field"]:
        return "set by the worst defect"
    if say.summary["method"]["sample_units"]:
        return "on units of the standard's own size"
    return "mean by area"


def work_tiles(say: Wording) -> list[Tile]:
    """Return two tiles at most: the main items of work, and the cost if there are prices.

    Those are the costliest or else the first, and no two have the same unit of quantity.
    """
    items = [i for i in say.summary["work"] if i["quantity"] >= LEAST_SHOWN and i["work"] != GAUGE]
    by_unit: dict[str, Tile] = {}
    for item in sorted(items, key=lambda item: -(item.get("cost") or 0)):
        unit = item["quantity_unit"]
        ends = span(*(say.figure(item[f"quantity_{end}"], unit) for end in ("low", "high")))
        tile = Tile(item["name"], say.amount(item["quantity"], unit), ends and f"Range {ends}")
        by_unit.setdefault(unit, tile)
    tiles = list(by_unit.values())
    if not (cost := say.summary["cost"]):
        return tiles[:2]
    ends = span(f"{cost['low']:,.0f}", f"{cost['high']:,.0f}")
    notes = [ends and f"range {ends}", cost["not_priced"] and "some work is not priced"]
    currency = cost["currency"] or ""
    total = f"{currency}{' ' * currency.isalpha()}{cost['total'] + 1e-6:,.0f}"
    return [
        *tiles[:1],
        Tile("Estimated cost", total, sentence_case("; ".join(filter(None, notes)))),
    ]


def _worst(report: Report) -> str:
    say = report.say
    if report.worst_first.empty:
        return "No defect was found on the surface that could be seen."
    if len(report.tables.units) == 1 and len(report.pictured):
        entry = report.pictured.loc[report.pictured["grade"].idxmax()]
        kind = f"{say.type_name(entry['type']).lower()}, {severity_name(entry['severity'])}"
        place = "; ".join(filter(None, position_of(entry, report)))
        return f"{entry['name']}: {kind}{place and f' ({place})'}."
    unit = report.worst_first.iloc[0]
    place = report.place_of(unit)
    name = f"{sentence_case(say.unit_name)} {unit['unit_id']}{place and f' ({place})'}"
    others = (report.tables.units["rating"] == unit["rating"]).sum() - 1
    alike = f" {others:,} more {'has' if others == 1 else 'have'} the same rating."
    return f"{name}: {say.named_verdict(unit)}." + (alike if others > 0 else "")


def some_of(names: list[object]) -> str:
    """Return a few names, and how many more there are."""
    more = [f"{len(names) - _MOST_NAMED:,} more"] if len(names) > _MOST_NAMED else []
    return listed([*map(str, names[:_MOST_NAMED]), *more])


def _not_rated(report: Report) -> str:
    """The units that have no rating, and the ground in the others that could not be seen."""
    say = report.say
    units = report.tables.units
    sentences = []
    for reason, rows in units.groupby("not_rated"):
        named = f" ({some_of(rows['unit_id'].tolist())})" if len(units) > 1 else ""
        area = say.amount(rows["area_m2"].sum(), "m2")
        sentences.append(f"{area} in {say.units(len(rows))}{named}: {_WHY_NOT_RATED[reason]}.")
    rated = units[units["rating"].notna()]
    hidden_m2 = (rated["area_m2"] - rated["surveyed_m2"]).sum()
    if hidden_m2 > 0.005 * rated["area_m2"].sum():
        area = say.amount(hidden_m2, "m2")
        sentences.append(f"Within the rated {say.unit_name}s, {area} could not be seen.")
    if not sentences:
        return "None."
    return " ".join([*sentences, "The condition there is unknown."])


def _limits_of_imagery(say: Wording) -> str:
    summary = say.summary
    resolution = summary["resolution"]
    finest = say.width(resolution["smallest_width_mm"])
    if (coarse_m2 := summary["totals"]["too_coarse_m2"]) >= LEAST_SHOWN:
        return (
            f"On {say.amount(coarse_m2, 'm2')} it is too coarse: it may miss cracks under "
            f"{finest} wide, and a rating needs {say.limit(resolution['coarsest_pixel_mm'])}. "
            "The true condition there may be much worse than the best case that is given."
        )
    if count := resolution["widened_units"]:
        return f"Fine cracks may have been missed in {say.units(count)}. The ranges allow for them."
    return ""


def scope(say: Wording) -> str:
    """Return which defects were looked for, in a sentence or two."""
    summary = say.summary
    if summary["scope"]["is_complete"]:
        return "Every type of defect in the standard was looked for."
    declared = [say.type_name(kind).lower() for kind in summary["settings"]["inspected"]]
    looked_for = sentence_case(listed(["cracking", *declared]))
    drawn = " Other defects are included where the reviewer marked them, but there may be more."
    return f"{looked_for} only, so the full condition may be worse." + (
        drawn if summary["scope"]["drawn_only"] else ""
    )


def review(summary: Summary) -> str:
    """Return how much a person has checked."""
    checked = summary["review"]
    share = f"{int(100 * checked['reviewed_share'] + 1e-6)}%"
    text = f"A reviewer has checked {share} of the cracks, by length."
    if not (checked["cracks"] or checked["rejected"]):
        text = f"{'A' if checked['is_reviewed'] else 'No'} reviewer has confirmed these findings."
    if checked["is_reviewed"]:
        return text
    return f"Not reviewed. {text} This report is a draft until the review is complete."


def _spot_check(say: Wording) -> str:
    if not (check := say.summary.get("spot_check")):
        return "None was made, so the share of cracking that was missed is not measured."
    missed, false = (
        "{} ({} to {})".format(*(percent(check[key][end]) for end in ("estimate", "low", "high")))
        for key in ("missed", "false")
    )
    return (
        f"{say.amount(check['area_m2'], 'm2')}, in squares that were chosen at random, was "
        f"checked in full. The automatic search had missed {missed} of the cracking, and {false} "
        "of what it found was not cracking. The ranges allow for both."
    )
