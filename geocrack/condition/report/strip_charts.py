"""The report's strip charts: the rating and the cracking of each unit, by chainage."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from geocrack.condition.report.colours import NOT_RATED, TYPE_COLOURS
from geocrack.condition.report.maps import round_ticks
from geocrack.condition.report.sources import Report
from geocrack.condition.report.tables import shown_quantities
from geocrack.condition.report.wording import Wording, sentence_case
from geocrack.results.document.blocks import Block, Figure, Heading, Keyed, Paragraph
from geocrack.results.document.drawing import INK, PAGE_PX, Drawing, round_below

_LEFT_PX, _RIGHT_PX = 70, PAGE_PX - 24
_TITLE_PX = 24
_MOST_STRIPS = 12
_FEWEST_UNITS = 3
_MOST_UNITS = 300
"""In one strip, so that each is two pixels wide."""


class _Panel(NamedTuple):
    """One chart of a strip. Heights are shares of the panel's, with a row for each unit."""

    title: str
    height_px: int
    levels: dict[float, str]
    tops: pd.DataFrame
    """The top of each bar in a stack, with a column for each colour."""
    ranges: pd.DataFrame | None = None


def strip_charts(report: Report) -> Iterator[Block]:
    """Yield a strip for each route and lane whose units follow one another."""
    strips = list(islice(_strips(report), _MOST_STRIPS + 1))
    if not strips:
        return
    say = report.say
    panels, legend = _densities(report)
    panels = [_ratings(report), *panels]
    caption = "Whiskers show the range. Grey is not rated."
    yield Heading(f"Condition by {say.along_name.lower()}")
    for title, units in strips[:_MOST_STRIPS]:
        yield Figure(
            [_draw(units, panels, say)], (title if len(strips) > 1 else ""), legend, caption
        )
    if len(strips) > _MOST_STRIPS:
        yield Paragraph("The rest of the survey is in the workbook.", is_aside=True)


def _strips(report: Report) -> Iterator[tuple[str, pd.DataFrame]]:
    units = report.tables.units
    units = units[units["end_m"] > units["start_m"]].sort_values("start_m")
    for (route, lane), group in units.groupby(["route", "lane"], dropna=False, sort=False):
        seen = np.flatnonzero(group["surveyed_m2"] > 0)
        overlap_m = group["end_m"].to_numpy()[:-1] - group["start_m"].to_numpy()[1:]
        half_m = (group["end_m"] - group["start_m"]).median() / 2
        if len(seen) < _FEWEST_UNITS or (overlap_m > half_m).any():
            continue
        rows = np.arange(seen[0], seen[-1] + 1)
        title = ", ".join(
            ([str(route)] if pd.notna(route) else [])
            + ([f"lane {lane:.0f}"] if pd.notna(lane) else [])
        )
        for part in np.array_split(rows, -(-len(rows) // _MOST_UNITS)):
            if np.isin(part, seen).any():
                yield title, group.iloc[part]


def _round_above(value: float) -> float:
    step = round_below(value / 2)
    return float(np.ceil(value / step / 2) * step * 2)


def _ratings(report: Report) -> _Panel:
    units = report.tables.units
    index = report.say.summary["index"]
    colours = report.say.rating_colours
    if field := index["field"]:
        top = 100 if field == "pci" else _round_above(np.fmax(units[f"{field}_high"].max(), 10))
        value, low, high = (units[field + end] / top for end in ("", "_low", "_high"))
        levels = {share: f"{share * top:g}" for share in (0, 0.5, 1)}
    else:
        shares = {name: rank / (len(colours) - 1) for rank, name in enumerate(colours)}
        value, low, high = (units["rating" + end].map(shares) for end in ("", "_best", "_worst"))
        levels = {share: sentence_case(name) for name, share in shares.items() if share}
    colour = units["rating"].map(colours).fillna(NOT_RATED.colour)
    tops = pd.get_dummies(colour).mul(value.astype(float).fillna(1).clip(lower=0.03), axis=0)
    return _Panel(index["name"], 80, levels, tops, pd.DataFrame({"low": low, "high": high}))


def _densities(report: Report) -> tuple[list[_Panel], list[Keyed]]:
    """A panel for what is measured by length, one for what is measured by area, and a legend."""
    say = report.say
    units = report.tables.units
    rows = report.tables.distresses
    rows = rows.assign(density=shown_quantities(rows, say.imperial)["density"])
    is_shown = units["rating"].notna() | (units["surveyed_fraction"] >= 0.5)
    titles = {"m": f"Cracks, {say.long} in 100 {say.long}²", "m2": "Areas, % of the surface"}
    panels, legend = [], []
    for unit, title in titles.items():
        stack = rows[rows["quantity_unit"] == unit].pivot_table("density", "unit_id", "type", "sum")
        stack = stack.reindex(units["unit_id"]).set_axis(units.index).fillna(0)
        stack = stack.mul(is_shown, axis=0)
        if stack.to_numpy().any():
            top = _round_above(stack.sum(axis=1).max())
            tops = (stack.cumsum(axis=1) / top).rename(columns=TYPE_COLOURS)
            panels.append(_Panel(title, 44, {0: "0", 1: f"{top:g}"}, tops))
            legend += [Keyed(say.type_name(kind), TYPE_COLOURS[kind]) for kind in stack]
    return panels, legend


def _draw(units: pd.DataFrame, panels: list[_Panel], say: Wording) -> Drawing:
    height_px = sum(_TITLE_PX + panel.height_px for panel in panels) + 22
    drawing = Drawing((PAGE_PX, height_px), "Strip chart")
    ends_m = units["start_m"].min(), units["end_m"].max()
    ticks_m = round_ticks(*ends_m, (ends_m[1] - ends_m[0]) / 3, say)
    lefts, rights, ticks = (
        np.interp(along_m, ends_m, (_LEFT_PX, _RIGHT_PX)).round(1)
        for along_m in (units["start_m"], units["end_m"], ticks_m)
    )
    is_roomy = np.median(rights - lefts) > 6
    base = 0
    for panel in panels:
        drawing.text(_LEFT_PX, base + _TITLE_PX - 9, panel.title, "start", is_bold=True)
        base += _TITLE_PX + panel.height_px
        for share, label in panel.levels.items():
            y = base - share * panel.height_px
            drawing.line(f"M{_LEFT_PX} {y:.1f}H{_RIGHT_PX}", "#c9ced6")
            drawing.text(_LEFT_PX - 5, y, label, "end")
        for colour, shares in reversed(list(panel.tops.loc[units.index].items())):
            bars = zip(lefts, rights, shares * panel.height_px, strict=True)
            path = "".join(f"M{a} {base}H{b}v{-tall:.1f}H{a}Z" for a, b, tall in bars if tall)
            drawing.line(path, "#555" if is_roomy else "none", 0.4, fill=colour)
        if panel.ranges is not None:
            ends = base - panel.ranges.loc[units.index].to_numpy(float) * panel.height_px
            whiskers = zip((lefts + rights) / 2, *ends.T, strict=True)
            cap = "m-3 0h6m-3 0" if is_roomy else ""
            path = "".join(f"M{x:.1f} {a:.1f}{cap}V{b:.1f}{cap}" for x, a, b in whiskers if a > b)
            drawing.line(path, INK, 1 if is_roomy else 0.3)
        drawing.line(f"M{_LEFT_PX} {base}H{_RIGHT_PX}" + "".join(f"M{x} {base}v4" for x in ticks))
    for x, along_m in zip(ticks, ticks_m, strict=True):
        drawing.text(x, base + 13, say.chainage(along_m))
    return drawing
