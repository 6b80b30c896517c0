"""The report's tables. A column with a total adds up to it, as it is printed."""

from collections.abc import Iterator

import pandas as pd

from geocrack.condition.distress_types import LINE_TYPES
from geocrack.condition.quantities import NOT_JUDGED
from geocrack.condition.report.colours import NOT_RATED
from geocrack.condition.report.sources import Report
from geocrack.condition.report.wording import (
    LEAST_SHOWN,
    Wording,
    sentence_case,
    severity_name,
    span,
)
from geocrack.condition.standard import NO_CRACKS, UNCLASSED
from geocrack.results.document.blocks import Block, Column, Grid, Heading, Keyed, Paragraph, Text
from geocrack.results.document.rounding import apportioned

_MOST_WORK_ROWS = 20
_MOST_ROWS = 150
_MOST_PATCHES = 30
_OTHER_STATES = {
    UNCLASSED: ("Not graded", "The width or the severity is not known."),
    NOT_JUDGED: ("Not judged", "Nothing was found, but a fine crack would not show."),
}


def _shares(areas_m2: pd.Series) -> Column:
    texts = apportioned(100 * areas_m2 / areas_m2.sum(), 1)
    return Column("Share", [f"{text}%" for text in texts])


def condition(report: Report) -> Iterator[Block]:
    """Yield the area in each condition state of a structure, or with each rating of a road."""
    say = report.say
    area_heading = f"Area ({say.symbol('m2')})"
    if not say.summary["states"]:
        units = report.tables.units
        groups = units.groupby(units["rating"].fillna(""))["area_m2"].agg(["size", "sum"])
        groups = groups.reindex([*say.summary["ratings"], ""]).dropna()
        if len(units) > 1:
            columns = [
                Column("Rating", [*(say.rating(n or None) for n in groups.index), "All"], True),
                Column(f"{sentence_case(say.unit_name)}s", say.column(groups["size"], "count")),
                Column(area_heading, say.column(groups["sum"], "m2")),
                _shares(groups["sum"]),
            ]
            yield Grid(columns, has_total=True)
        return
    states = pd.DataFrame(say.summary["states"]).query("area_m2 > 1e-9")
    meanings = say.summary["words"]["meanings"]
    names: list[Text] = []
    explained = []
    for state in states["state"]:
        name, meaning = _OTHER_STATES.get(state, ("", meanings.get(state, "")))
        names.append(Keyed(name, NOT_RATED.colour) if name else say.rating(state))
        explained.append("Clear of the defects below." if state == NO_CRACKS else meaning)
    columns = [
        Column("State", [*names, "All that was surveyed"], True),
        Column("Meaning", [*explained, ""], True),
        Column(area_heading, say.column(states["area_m2"], "m2")),
        _shares(states["area_m2"]),
    ]
    yield Heading("Area by condition")
    yield Grid(columns, has_total=True)
    yield Paragraph(f"A crack is taken to affect a strip {say.measure(0.3048)} wide.", True)


def quantities(say: Wording) -> Iterator[Block]:
    """Yield the length of cracks, accounted for in full, and then the areas and other defects."""
    rows = say.summary["quantities"]
    lines = [row for row in rows if row["type"] in LINE_TYPES]
    others = [row for row in rows if row["type"] not in LINE_TYPES]
    yield Heading("Quantities")
    if not (rows or say.summary["totals"]["crack_length_m"]):
        yield Paragraph("No cracks were found.")
    if lines or say.summary["totals"]["crack_length_m"] >= 3 * LEAST_SHOWN:
        yield from _lengths(lines, say)
    if others:
        yield Grid(
            [
                Column("Area or other defect", [say.type_name(r["type"]) for r in others], True),
                Column("Severity", [*map(_severity, others)], True),
                Column("Quantity", [say.amount(r["quantity"], r["quantity_unit"]) for r in others]),
                *(
                    Column(heading, [_part(row, key, say) for row in others])
                    for key, heading in list(_PARTS.items())[:2]
                ),
            ]
        )


_PARTS = {
    "uncertain_quantity": "Of uncertain class",
    "sealed_quantity": "Already sealed",
    "wheel_path_m": "In wheel paths",
}


def _severity(row: dict) -> str:
    return sentence_case(severity_name(row["severity"]))


def _part(row: dict, key: str, say: Wording) -> str:
    return say.amount(row[key], row["quantity_unit"]) if row[key] else ""


def _lengths(lines: list[dict], say: Wording) -> Iterator[Block]:
    totals = say.summary["totals"]
    rest = {
        "Inside the cracked areas below": totals["in_areas_m"],
        "Too short for the standard to record": totals["too_short_m"],
        "Outside the surveyed area": totals["outside_coverage_m"],
    }
    marked_m = sum(row["quantity"] for row in lines) - totals["counted_m"]
    rest["Less those marked as a zone, and not traced"] = -marked_m
    rest = {name: length_m for name, length_m in rest.items() if abs(length_m) >= LEAST_SHOWN}
    blanks = [""] * len(rest)
    lengths_m = [*(row["quantity"] for row in lines), *rest.values()]
    lengths_m[0] += totals["crack_length_m"] - sum(lengths_m)  # what is too small for a row
    columns = [
        Column("Cracks", [*(say.type_name(r["type"]) for r in lines), *rest, "All cracks"], True),
        Column("Severity", [*map(_severity, lines), *blanks, ""], True),
        Column(f"Length ({say.long})", lengths := say.column(lengths_m)),
    ]
    digits = len(lengths[-1].partition(".")[2])
    for key, heading in _PARTS.items():
        parts = [
            # A part that is the whole must not be rounded another way.
            length
            if (row[key] or 0) > row["quantity"] - 1e-6
            else say.figure(row[key], "m", digits)
            for row, length in zip(lines, lengths, strict=False)
        ]
        parts = ["" if part == "0" else part for part in parts]
        columns.append(Column(f"{heading} ({say.long})", [*parts, *blanks, ""]))
    yield Grid(columns, has_total=True)


def work_totals(say: Wording) -> Iterator[Block]:
    """Yield each item of work with its quantity, its range and any cost."""
    items = [item for item in say.summary["work"] if item["quantity_high"] >= LEAST_SHOWN]
    yield Heading("Work")
    if not items:
        yield Paragraph("Nothing that was found calls for work.")
        return
    cost = say.summary["cost"]
    digits = 2 if cost else None  # or a quantity times its price would not give its cost
    likely, low, high = (
        [say.figure(item[key], item["quantity_unit"], digits and more) for item in items]
        for key, more in (("quantity", 2), ("quantity_low", None), ("quantity_high", None))
    )
    columns = [
        Column("Work", [item["name"] for item in items], True),
        Column("Quantity", likely),
        Column("Unit", [say.symbol(item["quantity_unit"]) for item in items], True),
        Column("Range", [*map(span, low, high)]),
    ]
    if cost:
        currency = f" ({cost['currency']})" if cost["currency"] else ""
        is_priced = [item["unit_price"] is not None for item in items]
        prices = [
            f"{item['unit_price'] / say.converted(1, item['quantity_unit']):,.2f}" if has else ""
            for item, has in zip(items, is_priced, strict=True)
        ]
        *costs, total = apportioned((item["cost"] or 0 for item in items), 0)
        costs = [text if has else "no price" for text, has in zip(costs, is_priced, strict=True)]
        columns += [Column(f"Price{currency}", prices), Column(f"Cost{currency}", costs)]
        last = ["Total", *[""] * (len(columns) - 2), total]
        columns = [c._replace(cells=[*c.cells, end]) for c, end in zip(columns, last, strict=True)]
    yield Grid(columns, has_total=bool(cost))
    if any(map(span, low, high)):
        yield Paragraph(f"The ranges allow for {say.allowed_for}.", is_aside=True)


def work(report: Report) -> Iterator[Block]:
    """Yield the work in all, and then by unit with the worst first."""
    say = report.say
    tables = report.tables
    yield from work_totals(say)
    if tables.patches is not None and len(tables.patches):
        yield Paragraph(
            "Patches are rectangles with a margin round the damage, so they are larger than the "
            "areas under Quantities. The cracks in those areas are not also sealed.",
            is_aside=True,
        )
    items = [item for item in say.summary["work"] if item["quantity"] >= LEAST_SHOWN]
    if not items or len(tables.units) == 1:
        return
    by_unit = tables.work.pivot(index="unit_id", columns="work", values="quantity")
    unrated = by_unit.reindex(tables.units["unit_id"][tables.units["rating"].isna()]).sum()
    if parts := [
        f"{item['name'].lower()}, {say.amount(unrated[item['work']], item['quantity_unit'])}"
        for item in items
        if unrated[item["work"]] >= LEAST_SHOWN
    ]:
        text = f"This includes work in {say.unit_name}s that are not rated ({'; '.join(parts)})."
        yield Paragraph(f"{text} They may need more.", is_aside=True)
    units = report.worst_first[:_MOST_WORK_ROWS]
    shown = by_unit.reindex(units["unit_id"]).fillna(0)
    rest = by_unit.drop(units["unit_id"], errors="ignore")
    rest = rest[rest.sum(axis=1) > 0]
    last = ([f"{len(rest):,} others"] if len(rest) else []) + ["All"]
    columns = _with_rows(_unit_columns(units, report), last)
    for item in items:
        unit = item["quantity_unit"]
        values = [*shown[item["work"]], *([rest[item["work"]].sum()] if len(rest) else [])]
        columns.append(Column(f"{item['name']} ({say.symbol(unit)})", say.column(values, unit)))
    yield Heading(f"By {say.unit_name}, the worst first", 2)
    yield Grid(columns, has_total=True)


def _unit_columns(units: pd.DataFrame, report: Report) -> list[Column]:
    """Which unit, where it is, and its rating."""
    say = report.say
    rows = units.to_dict("records")
    ratings = [say.rating(row["rating"]) for row in rows]
    values = [say.values(row)[0] for row in rows]
    across_name = "Elevation" if report.site.layout.kind == "wall" else "Clock"
    stretches = [say.stretch(row["start_m"], row["end_m"]) for row in rows]
    return [
        Column(sentence_case(say.unit_name), [*map(_unbroken, units["unit_id"])], True),
        Column(say.along_name, [*map(_unbroken, stretches)], True),
        Column(across_name, [_unbroken(report.site.across(row, say)) for row in rows], True),
        Column(say.index_name, values),
        Column("Rating", [each._replace(text=_unbroken(each.text)) for each in ratings], True),
    ]


def _unbroken(text: object) -> str:
    return str(text).replace(" ", "\u00a0") if len(str(text)) < 24 else str(text)


def _with_rows(columns: list[Column], names: list[str]) -> list[Column]:
    """The columns with further rows, which are named in the first and blank in the rest."""
    return [
        column._replace(cells=[*column.cells, *((name if number == 0 else "") for name in names)])
        for number, column in enumerate(columns)
    ]


def patches(report: Report) -> Iterator[Block]:
    """Yield the largest rectangles to cut out, for setting out on site."""
    say = report.say
    table = report.tables.patches
    if table is None or table.empty:
        return
    table = _whole_patches(table)
    shown = table.nlargest(_MOST_PATCHES, "area_m2").sort_index()
    rest_m2 = [table["area_m2"].drop(shown.index).sum()] if len(shown) < len(table) else []
    rows = shown.to_dict("records")
    offsets = [
        ""
        if pd.isna(row["left_m"])
        else span(*(_offset(row[k], say) for k in ("left_m", "right_m")))
        for row in rows
    ]
    columns = [
        Column("Patch", [*map(str, shown.index)], True),
        Column("Starts in", [_unbroken(row["unit_id"]) for row in rows], True),
        Column(say.along_name, [say.stretch(row["start_m"], row["end_m"]) for row in rows], True),
        Column(f"Offset ({say.long})", offsets, True),
        Column("Coordinates", [report.site.coordinates(row["geometry"]) for row in rows], True),
        Column(f"Length ({say.long})", [say.figure(row["length_m"], digits=2) for row in rows]),
        Column(f"Width ({say.long})", [say.figure(row["width_m"], digits=2) for row in rows]),
    ]
    columns = _with_rows(columns, [f"{len(table) - len(shown):,} others"] * len(rest_m2) + ["All"])
    areas = Column(f"Area ({say.symbol('m2')})", say.column([*shown["area_m2"], *rest_m2], "m2"))
    yield Heading("Patches to set out", 2)
    yield Grid([*columns, areas], has_total=True)


def _whole_patches(parts: pd.DataFrame) -> pd.DataFrame:
    """A row for each rectangle, which may reach from one unit into the next."""
    parts = pd.DataFrame(parts).sort_values("start_m", kind="stable")
    alike = dict.fromkeys(["unit_id", "left_m", "right_m", "width_m", "geometry"], "first")
    summed = {"start_m": "min", "end_m": "max", "length_m": "sum", "area_m2": "sum"}
    return parts.groupby("patch").agg(alike | summed)


def _offset(offset_m: float, say: Wording) -> str:
    return f"{say.figure(abs(offset_m), digits=2)}\u00a0{'L' if offset_m < 0 else 'R'}"


def all_units(report: Report) -> Iterator[Block]:
    """Yield every unit in order, with its place, its rating and its cracking."""
    say = report.say
    units = report.tables.units
    if len(units) == 1:
        return
    is_all = len(units) <= _MOST_ROWS
    shown = units if is_all else units.loc[report.worst_first.index[:_MOST_ROWS]].sort_index()
    rest = units.drop(shown.index)
    rows = shown.to_dict("records")
    *where, index, rating = _unit_columns(shown, report)
    doubts = [
        "; ".join(filter(None, [row["not_rated"], say.doubt(row)]))
        if pd.notna(row["not_rated"])
        else _unbroken(say.doubt(row))
        for row in rows
    ]
    coordinates = Column("Coordinates", [*map(report.site.coordinates, shown.geometry)], True)
    columns = [*where, coordinates, index, rating, Column("Range", doubts, True)]
    columns = _with_rows(columns, ([f"{len(rest):,} others"] if not is_all else []) + ["All"])
    for name, heading, unit in (
        ("surveyed_m2", "Surveyed", "m2"),
        ("crack_length_m", "Cracks", "m"),
    ):
        values = [*shown[name], *([rest[name].sum()] if not is_all else [])]
        columns.append(Column(f"{heading} ({say.symbol(unit)})", say.column(values, unit)))
    yield Heading(f"All {say.unit_name}s" if is_all else f"The worst {say.units(len(shown))}")
    yield Grid(columns, has_total=True)
