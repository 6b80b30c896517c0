"""The report on a comparison: what changed, written for the owner of the surface."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from geocrack.change.areas import AREA_CHANGES
from geocrack.change.output import Changes
from geocrack.change.report_figures import ChangeFigures
from geocrack.change.stored_results import ComparedResults
from geocrack.core.dates import format_date
from geocrack.results.document.blocks import (
    Block,
    Bullets,
    Column,
    Document,
    Facts,
    Grid,
    Heading,
    Paragraph,
    Tile,
    Tiles,
)
from geocrack.results.document.front_matter import conclusions, titled
from geocrack.results.document.project import Project
from geocrack.results.document.rounding import apportioned
from geocrack.results.files import Summary
from geocrack.results.legend import CHANGE_SYMBOLS

_REVIEWED_SHARE = 0.95
_MOST_UNITS = 60
"""With more units, only those that changed most are listed. units.csv has them all."""
_HAVE_RATES = ("new", "extended", "widened", "gone", "net")
_MEANINGS = {
    "new": "Not there before",
    "extended": "Growth of an existing crack",
    "widened": "Wider, by more than the error of measurement",
    "unchanged": "In both surveys",
    "gone": "No longer there, as under a repair",
    "uncertain": "The imagery does not settle it",
    "not_surveyed": "Outside one of the surveys",
}


def change_document(changes: Changes, compared: ComparedResults, project: Project) -> Document:
    """Return the report."""
    summary = changes.summary
    traced_m = summary["new"]["length_m"]
    digits = 2 if traced_m < 20 else 1 if traced_m < 2000 else 0
    # Sums are made of the rounded lengths, so that they hold as they are printed.
    lengths_m = {kind: round(summary["totals"][f"{kind}_m"], digits) for kind in _MEANINGS}
    figures = ChangeFigures(changes, compared)
    blocks = [
        *_overview(summary, lengths_m, digits, has_changed=len(figures.ranked) > 0),
        *conclusions(project),
        Heading("Where the changes are"),
        figures.plan(),
        *_cracks(lengths_m, summary["years"], digits),
        *_areas(summary),
        *_units(changes.units, summary, digits),
        *figures.largest(),
        *_appendix(summary, compared, digits),
    ]
    return titled(
        blocks,
        project,
        summary,
        subject="Change in cracking",
        particulars={"Period": _period(summary)},
        is_draft=min(summary[epoch]["accepted_share"] for epoch in ("old", "new"))
        < _REVIEWED_SHARE,
    )


def _figure(value: float, digits: int) -> str:
    return f"{value:,.{digits}f}" if round(value, digits) else "0"


def _period(summary: Summary) -> str:
    days = summary["old"]["date"], summary["new"]["date"]
    if not all(days):
        return ""
    period = " to ".join(map(format_date, days))
    if not (years := summary["years"]):
        return period
    months = round(12 * years)
    length = f"{years:.1f} years" if months > 12 else f"{months} month{'s' * (months > 1)}"
    return f"{period} ({length})"


def _overview(
    summary: Summary, lengths_m: dict[str, float], digits: int, *, has_changed: bool
) -> Iterator[Block]:
    years, ratings = summary["years"], summary["ratings"]

    def tile(label: str, value: float, unit: str = "m", digits: int = digits) -> Tile:
        rate = f"{_figure(value / years, digits)} {unit} a year" if years and value else ""
        return Tile(label, f"{_figure(value, digits)} {unit}", rate)

    tiles = [
        tile("New cracking", lengths_m["new"] + lengths_m["extended"]),
        tile("Cracks widened", lengths_m["widened"]),
    ]
    if summary["areas"]:
        tiles.append(tile("New damaged area", summary["totals"]["new_area_m2"], "m²", 2))
    if ratings:
        trends = ratings["trends"]
        tiles.append(
            Tile("Units that rate worse", f"{trends.get('worse', 0):,} of {sum(trends.values()):,}")
        )
    else:
        tiles.append(tile("Cracks gone", lengths_m["gone"]))
    old_share, new_share = (summary[epoch]["accepted_share"] for epoch in ("old", "new"))
    doubts = {
        "uncertain": "For {} m of cracks, the imagery does not show whether anything changed.",
        "not_surveyed": "{} m of cracks lie where only one survey shows the surface.",
    }
    yield Heading("Summary")
    yield Tiles(tiles)
    yield Facts(
        {
            "Change": "" if has_changed else "None was found where the surveys can be compared.",
            "Rating then": ratings and _overall(ratings["old"]),
            "Rating now": ratings and _overall(ratings["new"]),
            "Not compared": " ".join(
                text.format(_figure(lengths_m[kind], digits))
                for kind, text in doubts.items()
                if lengths_m[kind]
            ),
            "Review": f"A reviewer has confirmed {int(100 * old_share)}% of the cracks, by length, "
            f"in the earlier survey, and {int(100 * new_share)}% in the later.",
        }
    )


def _rating(name: str | None, best: str | None) -> str:
    if pd.notna(name):
        return str(name)
    return f"Not rated (at best {best})" if pd.notna(best) else "Not rated"


def _index(value: float | None, field: str) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.0f}" if field == "pci" else f"{value:.1f}%"


def _overall(rated: dict[str, Any]) -> str:
    rating = _rating(rated["rating"], rated["rating_best"])
    if rated["value"] is None:
        return rating
    value, low, high = (_index(rated[key], rated["field"]) for key in ("value", "low", "high"))
    value = f"PCI {value}" if rated["field"] == "pci" else f"{value} cracked"
    return f"{rating}: {value}" + (f" (range {low} to {high})" if low != high else "")


def _cracks(lengths_m: dict[str, float], years: float | None, digits: int) -> Iterator[Block]:
    rows = lengths_m | {"net": lengths_m["new"] + lengths_m["extended"] - lengths_m["gone"]}
    rates = [
        _figure(length_m / years, digits) if years and kind in _HAVE_RATES else ""
        for kind, length_m in rows.items()
    ]
    columns = [
        Column("Change", [*(CHANGE_SYMBOLS[kind].label for kind in _MEANINGS), "Net growth"], True),
        Column("Meaning", [*_MEANINGS.values(), "New and extended, less gone"], True),
        Column("Length (m)", [_figure(length_m, digits) for length_m in rows.values()]),
        Column("A year (m)", rates),
    ]
    yield Heading("Cracks")
    yield Grid(columns, has_total=True)


def _areas(summary: Summary) -> Iterator[Block]:
    if not (by_type := summary["areas"]):
        return
    columns = [
        Column(
            f"{CHANGE_SYMBOLS[kind].label} (m²)",
            [_figure(sums[f"{kind}_m2"], 2) for sums in by_type.values()],
        )
        for kind in AREA_CHANGES
    ]
    names = [kind.replace("_", " ").capitalize() for kind in by_type]
    yield Heading("Damaged areas")
    yield Grid([Column("Type", names, True), *columns])
    yield Paragraph("Cracks inside these areas are among the lengths above as well.", is_aside=True)


def _units(units: pd.DataFrame | None, summary: Summary, digits: int) -> Iterator[Block]:
    if units is None:
        return
    growth = units[["new_m", "extended_m", "widened_m", "new_area_m2"]].sum(axis=1)
    is_worse = units.get("trend", pd.Series("", units.index)) == "worse"
    shown = units.iloc[np.sort(np.lexsort([-growth, ~is_worse])[:_MOST_UNITS])]
    ratings = summary["ratings"]
    columns = [Column("Unit", shown["unit_id"].tolist(), True)]
    columns += _rating_columns(shown, ratings["new"]["field"]) if ratings else []
    grown_m = shown["new_m"] + shown["extended_m"]
    amounts = {
        "New cracking (m)": grown_m,
        "A year (m)": grown_m / summary["years"] if summary["years"] else None,
        "Widened (m)": shown["widened_m"],
        "Gone (m)": shown["gone_m"],
        "New area (m²)": shown["new_area_m2"] if summary["areas"] else None,
    }
    for heading, values in amounts.items():
        if values is not None:
            *texts, _ = apportioned(values, 2 if "²" in heading else digits)
            columns.append(Column(heading, [text if text.strip("0.") else "0" for text in texts]))
    yield Heading("Units")
    if len(shown) < len(units):
        yield Paragraph(f"These are the {len(shown)} of {len(units):,} that changed most.", True)
    yield Grid(columns)
    if ratings:
        unproven = " “Unproven” means that the rating differs, but no change explains it."
        yield Paragraph(
            f"Both surveys are rated on the same units, based on {ratings['standard']}. The trend "
            "is that of the rating. Two surveys of the same surface never score quite alike."
            + (unproven if "unproven" in ratings["trends"] else ""),
            is_aside=True,
        )


def _rating_columns(units: pd.DataFrame, field: str | None) -> list[Column]:
    columns = []
    for epoch, when in (("old", "then"), ("new", "now")):
        names = map(_rating, units[f"{epoch}_rating"], units[f"{epoch}_rating_best"])
        if field:
            values = [_index(value, field) for value in units[f"{epoch}_{field}"]]
            columns.append(Column(f"{'PCI' if field == 'pci' else 'Cracking'} {when}", values))
        columns.append(Column(f"Rating {when}", list(names), True))
    trends = units["trend"].replace("not rated", "").str.capitalize()
    return [*columns, Column("Trend", trends.tolist(), True)]


def _appendix(summary: Summary, compared: ComparedResults, digits: int) -> Iterator[Block]:
    labels = ["Imagery", "Taken on", "Pixel size (mm)", "Area surveyed (m²)", "Cracks traced (m)"]
    columns = [Column("Source", labels, True)]
    for epoch, heading in ((summary["old"], "Earlier survey"), (summary["new"], "Later survey")):
        day = format_date(epoch["date"]) if epoch["date"] else "Not recorded"
        sizes = _figure(epoch["area_m2"], 1), _figure(epoch["length_m"], digits)
        columns.append(Column(heading, [epoch["name"], day, f"{epoch['pixel_mm']:.3g}", *sizes]))
    residual_mm = summary["alignment"]["residual_mm"]
    fit = "" if residual_mm is None else f", to within {residual_mm:.1f} mm on average"
    limits = [
        f"The surveys were aligned by their cracks{fit}. A crack is new or gone only where the "
        "other survey could have shown it.",
        "The difference between the lengths traced is not the net growth, because each survey "
        "misses some faint cracks that the other finds. Cracks narrower than about a pixel are "
        "not seen at all.",
        "Cracks open and close with temperature and moisture, so surveys in different seasons can "
        "show widening that will not last.",
    ]
    if not summary["years"]:
        limits.append(
            "Growth a year is given only for imagery that is dated a month or more apart."
        )
    yield Heading("Appendix: sources and limits")
    yield Grid(columns)
    yield Bullets([*limits, *(caution.finding for caution in compared.cautions)])
    yield Paragraph(f"Prepared with geocrack {summary['versions']['geocrack']}.", is_aside=True)
