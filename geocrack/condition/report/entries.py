"""The report's register: the worst cracks and the drawn defects, each with its photo."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.condition.report.colours import severity_colour
from geocrack.condition.report.sources import Report, Site, clock_time
from geocrack.condition.report.wording import Wording, severity_name
from geocrack.condition.standard import UNCLASSED
from geocrack.results.document.blocks import Block, Card, Cards, Heading, Keyed, Paragraph
from geocrack.results.document.drawing import Drawing
from geocrack.results.read import StoredResult

PICTURED = {"pavement": 24, "structure": 120, "photos": 300}
"""How many cracks a report pictures by default. Twelve fill a page, and take about 0.3 MB."""
_MOST_DEFECTS = 120
"""Areas that are pictured besides, unless more cracks than this are."""
_MARK_COLOUR = "#ffe600"
_CARD_PX = (234, 150)
_MARGIN_PX = 45
"""Of the imagery, so that a short crack is not enlarged past recognition."""
_LONGEST_NOTE = 300


def pictured_entries(register: pd.DataFrame, stored: StoredResult, count: int) -> pd.DataFrame:
    """Return a row for each of the `count` worst cracks, and for each area, the worst first.

    A row is that of the entry's worst part, but has the `name`, `geometry`, `length_m`, `area_m2`,
    `start_m` and `end_m` of the whole.
    """
    is_area = register["area_id"].notna() if "area_id" in register else False
    is_listed = register["status"].isin(["counted", "in an area"]) & register["severity"].notna()
    cracks = _worst(register, is_listed & ~np.asarray(is_area), "crack_id", "length_m", count)
    row = pd.Index(stored.cracks["crack_id"]).get_indexer(cracks["crack_id"])
    lines = np.asarray(stored.lines)[row]
    names = [f"Crack {number}" for number in cracks["crack_id"]]
    cracks = cracks.assign(name=names, geometry=lines, length_m=shapely.length(lines))
    if not np.any(is_area):
        return cracks.reset_index(drop=True)
    areas = _worst(register, is_area, "area_id", "area_m2", count and max(count, _MOST_DEFECTS))
    drawn = stored.areas.set_index("area_id").loc[areas["area_id"]]
    names = [f"Area {number}" for number in areas["area_id"]]
    areas = areas.assign(name=names, geometry=drawn.geometry.to_numpy())
    return pd.concat([areas, cracks], ignore_index=True)


def _worst(
    register: pd.DataFrame, is_candidate: pd.Series, key: str, size: str, count: int
) -> pd.DataFrame:
    """What a reviewer described comes first, then the most severe, the surest and the largest.

    One crack stands for a unit's pattern, whose many others would crowd out the single cracks.
    """
    pattern = ["unit_id", "type", "severity"]
    rows = register.loc[is_candidate, [key, *pattern, "status", "uncertain", size, "note"]]
    rows = rows.sort_values(size, ascending=False, kind="stable")
    is_repeat = (rows["status"] == "in an area") & rows.duplicated(pattern)
    grade = rows["severity"].cat.codes.mask(rows["severity"] == UNCLASSED, 0)
    is_sure = ~rows["uncertain"].astype(bool)
    keys = [rows[size].fillna(0), is_sure, grade, ~is_repeat, rows["note"].notna()]
    ids = rows[key].iloc[np.lexsort(keys)[::-1]].drop_duplicates()[:count]
    parts = register[register[key].isin(ids)]
    sums = {"length_m": "sum", "area_m2": "sum", "start_m": "min", "end_m": "max"}
    whole = parts.groupby(key).agg({name: how for name, how in sums.items() if name in parts})
    worst = parts.loc[ids.index].drop(columns=whole.columns).join(whole, on=key)
    return worst.assign(grade=grade[ids.index]).sort_values("grade", ascending=False, kind="stable")


def register(report: Report) -> Iterator[Block]:
    """Yield the section that pictures the register's entries."""
    entries = report.pictured.to_dict("records")
    if not entries:
        return
    say = report.say
    cards = [card(entry, report.site, say, position_of(entry, report)) for entry in entries]
    yield Heading("Register of defects")
    yield Paragraph(introduction(len(cards), report.tables.register), is_aside=True)
    yield Cards(cards)


def introduction(shown_count: int, register: pd.DataFrame) -> str:
    """Return which entries are shown, and how to read them."""
    keys = register.filter(["photo", "crack_id", "area_id"])
    count = len(keys) - keys.duplicated().sum()
    shown = (
        f"These are the {shown_count:,} most serious of {count:,} entries. "
        "The workbook that goes with this report lists them all. "
    )
    return (shown if shown_count < count else "") + (
        "Each is outlined in yellow, and has the number that it has on the map. Widths are means "
        "over the whole crack, with a 90% bound, and are estimated where the imagery is too coarse "
        "or unclear. The severity is that of the worst part, by the rules in the appendix."
    )


def card(entry: Mapping[str, Any], site: Site, say: Wording, position: list[str]) -> Card:
    """Return an entry of `pictured_entries` with its photo, and lines that give its position."""
    severity = entry["severity"]
    is_uncertain = entry["uncertain"] and severity != UNCLASSED
    grade = severity_name(severity) + (" (uncertain)" if is_uncertain else "")
    is_area = shapely.area(entry["geometry"]) > 0
    size = say.amount(entry["area_m2"], "m2") if is_area and entry["area_m2"] else ""
    size = size or f"{say.amount(entry['length_m'])} long"
    note = entry["note"] if isinstance(entry["note"], str) else ""
    lines = [
        f"{say.type_name(entry['type'])}, {size}",
        "" if is_area else _width(entry, say),
        *position,
        note if len(note) <= _LONGEST_NOTE else note[:_LONGEST_NOTE] + "…",
    ]
    title = Keyed(f"{entry['name']}: {grade}", severity_colour(severity, say.summary["severities"]))
    return Card(_thumbnail(entry, site, say), title, [*filter(None, lines)])


def _thumbnail(entry: Mapping[str, Any], site: Site, say: Wording) -> Drawing | None:
    """Return an entry's photo, with an outline that leaves it in plain sight, if there is one."""
    view = site.view_of(entry["geometry"], _CARD_PX, _MARGIN_PX)
    drawing = site.photo(view, entry["name"])
    if not drawing.has_photo:
        return None
    clearance_m = view.pixel_m * (1 if shapely.area(entry["geometry"]) else 9)
    outline = shapely.simplify(entry["geometry"], view.pixel_m).buffer(clearance_m, quad_segs=3)
    drawing.line(view.path([outline]), _MARK_COLOUR, 1.1, stroke_dasharray="4 3")
    drawing.scale_bar(view.pixel_m, say.imperial)
    return drawing


def _width(entry: Mapping[str, Any], say: Wording) -> str:
    """Return a crack's width as the map gives it and, if field checks corrected it, as they did."""
    if entry["sealed"]:
        return "Sealed"
    if pd.isna(entry["width_mean_mm"]):
        return ""
    error = say.width(entry["width_error_mm"]) if entry["width_error_mm"] > 0 else ""
    width = say.width(entry["width_mean_mm"])
    text = f"Width {width.split()[0]}\u00a0±\u00a0{error}" if error else f"Width {width}"
    measured = say.width(entry.get("width_measured_mm"))
    if measured and measured != width:
        text += f" (corrected from {measured})"
    if not entry["width_resolved"]:
        return f"{text}, estimated"
    widest = say.width(entry["width_max_mm"])
    return f"{text}, widest {widest}" if widest and widest != width else text


def position_of(entry: Mapping[str, Any], report: Report) -> list[str]:
    """Return where an entry lies along the survey's axis, and then its coordinates."""
    say = report.say
    parts = [say.stretch(entry.get("start_m", np.nan), entry.get("end_m", np.nan))]
    if pd.notna(offset_m := entry.get("offset_m", np.nan)):
        side = f"{say.measure(abs(offset_m))} {'left' if offset_m < 0 else 'right'}"
        parts.append(side if abs(offset_m) >= 0.005 else "on the centre line")
    if pd.notna(entry.get("elevation_m")):
        parts.append(f"elevation {say.measure(entry['elevation_m'])}")
    if pd.notna(entry.get("clock")):
        parts.append(f"clock {clock_time(entry['clock'])}")
    if len(report.tables.units) > 1 and pd.notna(entry["unit_id"]):
        parts.append(f"in {entry['unit_id']}")
    return [", ".join(filter(None, parts)), report.site.coordinates(entry["geometry"])]
