"""The report's strip charts: the rating and the cracking of each unit, by chainage."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from geocrack.condition.report.colours import NOT_RATED, TYPE_COLOURS, rating_colours
from geocrack.condition.report.maps import WIDTH_PX, Drawing, round_below, round_ticks
from geocrack.condition.report.tables import Tables
from geocrack.core.positions import format_chainage

_LEFT_PX, _RIGHT_PX = 64, WIDTH_PX - 24
_MOST_UNITS = 300
"""In one strip, so that each is two pixels wide."""


def strips(tables: Tables) -> Iterator[Drawing]:
    """For each route and lane whose units follow one another. Heights are shares of a panel."""
    units = tables.units[tables.units["end_m"] > tables.units["start_m"]].sort_values("start_m")
    rows = tables.quantities(tables.distresses)
    density = rows.pivot_table("density", "unit_id", "type", "sum", fill_value=0)
    density = density.reindex(units["unit_id"], fill_value=0).set_axis(units.index)
    density = density.mul(units["rating"].notna() | (units["surveyed_fraction"] >= 0.5), axis=0)
    unit = "ft" if tables.imperial else "m"
    areas = density.filter(["block", "alligator"])
    stacks = {f"Cracks, {unit} in 100 {unit}²": density.drop(columns=areas.columns)}
    stacks["Areas, % of the surface"] = areas
    stacks = {title: stack for title, stack in stacks.items() if stack.to_numpy().any()}
    tops = {title: _round_above(stack.sum(axis=1).max()) for title, stack in stacks.items()}

    for (route, lane), group in units.groupby(["route", "lane"], dropna=False, sort=False):
        seen = np.flatnonzero(group["surveyed_m2"] > 0)
        overlap_m = group["end_m"].to_numpy()[:-1] - group["start_m"].to_numpy()[1:]
        if not len(seen) or (overlap_m > (group["end_m"] - group["start_m"]).median() / 2).any():
            continue
        rows_seen = np.arange(seen[0], seen[-1] + 1)
        for part in np.array_split(rows_seen, -(-len(rows_seen) // _MOST_UNITS)):
            if np.isin(part, seen).any():
                shown = group.iloc[part]
                names = [route] * pd.notna(route) + [f"lane {lane:.0f}"] * pd.notna(lane)
                panels = [_ratings(shown, tables)]
                panels += [_stacked(t, stacks[t].loc[shown.index], tops[t]) for t in stacks]
                yield {"title": ", ".join(names), "panels": panels, **_axis(shown, tables.imperial)}


def _round_above(value: float) -> float:
    step = round_below(value / 2)
    return float(np.ceil(value / step / 2) * step * 2)


def _axis(units: pd.DataFrame, imperial: bool) -> Drawing:
    ends_m = units["start_m"].min(), units["end_m"].max()
    ticks_m = round_ticks(*ends_m, (ends_m[1] - ends_m[0]) / 4, "ft" if imperial else "m")

    def across(along_m: pd.Series) -> list[float]:
        return np.interp(along_m, ends_m, (_LEFT_PX, _RIGHT_PX)).round(1).tolist()

    return {
        "left": _LEFT_PX,
        "right": _RIGHT_PX,
        "spans": list(zip(across(units["start_m"]), across(units["end_m"]), strict=True)),
        "ticks": list(
            zip(across(ticks_m), (format_chainage(m, imperial) for m in ticks_m), strict=True)
        ),
    }


def _ratings(units: pd.DataFrame, tables: Tables) -> Drawing:
    index = tables.summary["index"]
    colours = rating_colours(tables.summary["ratings"])
    if field := index["field"]:
        top = (
            100
            if field == "pci"
            else _round_above(np.fmax(tables.units[f"{field}_high"].max(), 10))
        )
        value, low, high = (units[field + end] / top for end in ("", "_low", "_high"))
        levels = {share: f"{share * top:g}" for share in (0, 0.5, 1)}
    else:
        shares = {name: rank / (len(colours) - 1) for rank, name in enumerate(colours)}
        value, low, high = (units["rating" + end].map(shares) for end in ("", "_best", "_worst"))
        levels = {share: name for name, share in shares.items() if share}
    bars = [
        (row, 0, 1, NOT_RATED.colour)
        if pd.isna(rating)
        else (row, 0, max(share, 0.03), colours[rating])
        for row, (rating, share) in enumerate(zip(units["rating"], value, strict=True))
    ]
    ranges = [
        (row, *ends) for row, ends in enumerate(zip(low, high, strict=True)) if ends[0] < ends[1]
    ]
    return {"title": index["name"], "height": 80, "levels": levels, "bars": bars, "ranges": ranges}


def _stacked(title: str, density: pd.DataFrame, top: float) -> Drawing:
    shares = density.to_numpy() / top
    reached = shares.cumsum(axis=1)
    bars = [
        (
            row,
            reached[row, kind] - shares[row, kind],
            reached[row, kind],
            TYPE_COLOURS[density.columns[kind]],
        )
        for row, kind in zip(*np.nonzero(shares), strict=True)
    ]
    return {
        "title": title,
        "height": 44,
        "levels": {0: "0", 1: f"{top:g}"},
        "bars": bars,
        "ranges": [],
    }
