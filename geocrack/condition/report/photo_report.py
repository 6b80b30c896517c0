"""The report on a folder of photos."""

from collections.abc import Iterator

import pandas as pd

from geocrack.condition.photos import Photos
from geocrack.condition.report import appendix, entries, first_page, quantities
from geocrack.condition.report.colours import NOT_RATED, severity_colour
from geocrack.condition.report.wording import Wording, sentence_case
from geocrack.results.document.blocks import (
    Block,
    Cards,
    Column,
    Document,
    Facts,
    Grid,
    Heading,
    Keyed,
    Paragraph,
    Text,
    Tile,
    Tiles,
)
from geocrack.results.document.front_matter import conclusions
from geocrack.results.files import Summary

_MOST_ROWS = 300


def photo_document(
    photos: Photos, register: pd.DataFrame, summary: Summary, count: int
) -> Document:
    """Return the report, which pictures at most `count` entries of the register."""
    say = Wording(summary)
    project = next(iter(photos.assessed.values())).project
    table = photos.table()
    blocks = [*_overview(table, register, say), *conclusions(project)]
    if summary["totals"]:
        blocks += [*quantities.quantities(say), *quantities.work_totals(say)]
    blocks += [*_photo_table(table, say), *appendix.signatures()]
    blocks += _register(photos, register, say, count)
    blocks += [*appendix.method(say), *appendix.limits(say), *appendix.sources(say)]
    return first_page.document(project, summary, blocks)


def _overview(table: pd.DataFrame, register: pd.DataFrame, say: Wording) -> Iterator[Block]:
    summary = say.summary
    worst = next((n for n in summary["severities"][::-1] if n in {*table["worst_severity"]}), None)
    worst_photos = table[table["worst_severity"] == worst].sort_values("uncertain", kind="stable")
    names = worst_photos["photo"].tolist()
    doubt = "Uncertain: it may be milder" if worst and worst_photos["uncertain"].all() else ""
    has_defects = table["photo"].isin(register["photo"])
    tiles = [
        Tile("Photos", f"{len(table):,}", f"{has_defects.sum():,} with defects"),
        Tile("Worst severity", _severity(worst, say) or "None", doubt),
    ]
    if totals := summary["totals"]:
        area = say.amount(totals["surveyed_m2"], "m2")
        tiles.append(Tile("Cracks", say.amount(totals["crack_length_m"]), f"On {area}"))
    unjudged = [
        f"{first_page.some_of(rows['photo'].tolist())}: {reason}."
        for reason, rows in table.groupby("not_rated")
    ]
    yield Heading("Summary")
    yield Tiles(tiles)
    yield Facts(
        {
            "Condition": summary["words"]["meanings"].get(worst),
            "Worst photos": worst and f"{first_page.some_of(names)}.",
            "Not rated": " ".join(unjudged) + (" More may be hidden there." if unjudged else ""),
            "Totals": "The photos are declared not to overlap, so their quantities are added up."
            if totals
            else "None is given, because a defect may appear in more than one photo.",
            "Scope": f"{first_page.scope(say)} Nothing is known of what was not photographed.",
            "Review": first_page.review(summary),
        }
    )


def _severity(name: str | None, say: Wording, is_uncertain: bool = False) -> Text:
    if name is None or pd.isna(name):
        return ""
    text = sentence_case(name) + (" (uncertain)" if is_uncertain else "")
    return Keyed(text, severity_colour(name, say.summary["severities"]))


def _photo_table(table: pd.DataFrame, say: Wording) -> Iterator[Block]:
    rows = table[:_MOST_ROWS].to_dict("records")
    severities = [
        _severity(row["worst_severity"], say, row["uncertain"])
        or ("None found" if pd.isna(row["not_rated"]) and not row["cracks"] else "")
        or Keyed("Not rated", NOT_RATED.colour)
        for row in rows
    ]
    places = [
        "" if pd.isna(row["latitude"]) else f"{row['latitude']:.5f}, {row['longitude']:.5f}"
        for row in rows
    ]
    yield Heading("Photos")
    yield Grid(
        [
            Column("Photo", [row["photo"] for row in rows], True),
            Column("Taken around", places, True),
            Column("Worst severity", severities, True),
            Column("Cracks", [say.figure(row["cracks"], "count") for row in rows]),
            Column(f"Length ({say.long})", [say.figure(row["crack_length_m"]) for row in rows]),
            Column("Widest", [say.width(row["width_max_mm"]) for row in rows]),
            Column("Shows cracks from", [say.width(row["smallest_width_mm"]) for row in rows]),
            Column("Remark", table["not_rated"][:_MOST_ROWS].fillna("").tolist(), True),
        ]
    )
    if len(table) > _MOST_ROWS:
        yield Paragraph("The other photos are in the workbook.", is_aside=True)


def _register(photos: Photos, register: pd.DataFrame, say: Wording, count: int) -> Iterator[Block]:
    """Every photo's worst entry is chosen before any photo's second."""
    candidates = [
        entry | {"photo": name, "turn": turn}
        for name, report in photos.assessed.items()
        for turn, entry in enumerate(report.pictured.to_dict("records"))
    ]
    if not candidates:
        return
    turns = pd.DataFrame(candidates).sort_values(["turn", "grade"], ascending=[True, False])
    cards = []
    for entry in (candidates[row] for row in sorted(turns.index[:count])):
        site = photos.assessed[entry["photo"]].site
        place = site.coordinates(entry["geometry"], with_pixels=True)
        cards.append(entries.card(entry, site, say, [entry["photo"], place]))
    yield Heading("Register of defects")
    yield Paragraph(entries.introduction(len(cards), register), is_aside=True)
    yield Cards(cards)
