"""From reviewed cracks and a layout to the tables of a survey."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.condition.grading import entries_of, grade_lines, graded_areas, retyped
from geocrack.condition.indices import Deducts
from geocrack.condition.layout import Layout
from geocrack.condition.pieces import cut, find_patterns, gathered
from geocrack.condition.rating import densities, rate
from geocrack.condition.standard import ALLIGATOR, BLOCK, TYPES, UNCLASSED, Standard
from geocrack.condition.widths import Profiles
from geocrack.core.pixels import Floats
from geocrack.geo.polygons import dissolved, polygonal

STATUSES = ("outside units", "outside coverage", "in an area", "too short", "counted")
_ITEM = ["unit", "type", "severity", "mildest", "worst", "unclassed", "estimated", "sealed"]
_ITEM += ["either", "length_m"]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """Geometry and the register's `x` and `y` are in ground metres."""

    units: GeoDataFrame
    distresses: GeoDataFrame
    register: pd.DataFrame
    seal_range_m: tuple[float, float]
    """The length that is surely within the sealing band, and that which may be."""
    patch_range_m2: tuple[float, float]
    either_m2: float
    """The area that could be alligator or block."""
    uncertain_m: float
    """The length whose width allows two severities."""


def assess(
    lines: NDArray,
    cracks: pd.DataFrame,
    profiles: Profiles,
    layout: Layout,
    standard: Standard,
    seal_mm: tuple[float, float],
    executor: Executor,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Assessment:
    """`cracks` has a result's fields, `stored_id`, `edited` and `smallest_width_mm`.

    `lines` are theirs, and are emptied.
    """
    patterns = find_patterns(lines, layout, standard, executor)
    on_progress(0.4)
    is_drawn = cracks["stored_id"].isna() | cracks["width_mean_mm"].isna()
    vouched = (cracks["review"] == "accepted") | is_drawn
    pieces = cut(lines, vouched.to_numpy(), layout, patterns, standard, executor)
    on_progress(0.8)
    entries = entries_of(pieces, cracks, profiles, standard)
    grade_lines(entries, pieces, lines, standard)
    areas = graded_areas(patterns, entries, layout, standard)
    reasons = [entries["unit"] < 0, ~entries["seen"], entries["pattern"] >= 0, entries["is_short"]]
    status = np.select(reasons, range(4), 4).astype(np.int8)
    entries["status"] = pd.Categorical.from_codes(status, STATUSES)

    is_counted = (entries["status"] == "counted").to_numpy()
    counted = entries.loc[is_counted, [*_ITEM, "wheel_path_m"]]
    counted["quantity"] = counted["length_m"]
    items = pd.concat([counted, areas[[*_ITEM, "quantity"]]])
    is_open, is_patched = entries["seen"] & ~entries["sealed"], entries["type"] == ALLIGATOR
    open_m = entries["length_m"] * is_open
    due_m = open_m * ~is_patched
    narrowest_mm, widest_mm = entries["narrowest_mm"], entries["widest_mm"]
    surely = (narrowest_mm >= seal_mm[0]) & (widest_mm <= seal_mm[1]) & ~entries["either"]
    maybe = ~((widest_mm < seal_mm[0]) | (narrowest_mm > seal_mm[1]))
    maybe &= ~is_patched | entries["either"]
    entries["seal_m"] = due_m * entries["graded_mm"].between(*seal_mm)
    entries["too_wide_m"] = due_m * (entries["graded_mm"] > seal_mm[1])

    units = _units(layout, entries, areas)
    readings = [
        areas,
        *(retyped(areas, kind, standard) for kind in (BLOCK, ALLIGATOR) if areas["either"].any()),
    ]
    patch_m2 = [_to_patch_m2(reading).sum() for reading in readings]
    others = (pd.concat([counted, reading[[*_ITEM, "quantity"]]]) for reading in readings[1:])
    units = units.join(rate(units, items, others, pieces, layout, standard))
    distresses, row = _distresses(items, units, standard)
    row_of_entry = np.full(len(entries), -1)
    row_of_entry[is_counted] = row[: len(counted)]
    shapes = gathered(lines, pieces, row_of_entry[pieces["entry"]], len(distresses))
    rows, part = np.unique(row[len(counted) :], return_inverse=True)
    shapes[rows] = polygonal(dissolved(areas["geometry"].to_numpy(), part, len(rows)))
    del pieces, items, counted
    register = _register(entries, areas, cracks, layout, standard)
    is_vague = register["uncertain"] & (register["severity"] != UNCLASSED)
    uncertain_m = register["length_m"][is_vague].sum()
    register["uncertain"] |= register.pop("either")
    return Assessment(
        units=units,
        distresses=GeoDataFrame(distresses, geometry=shapes),
        register=register,
        seal_range_m=(float(due_m[surely].sum()), float(open_m[maybe].sum())),
        patch_range_m2=(min(patch_m2), max(patch_m2)),
        either_m2=areas["quantity"][areas["either"]].sum(),
        uncertain_m=uncertain_m,
    )


def _to_patch_m2(areas: pd.DataFrame) -> pd.Series:
    return areas["quantity"] * ((areas["type"] == ALLIGATOR) & ~areas["sealed"])


def _units(layout: Layout, entries: pd.DataFrame, areas: pd.DataFrame) -> GeoDataFrame:
    units = layout.units.drop(columns="section")

    def total(table: pd.DataFrame, values: pd.Series) -> Floats:
        return np.bincount(table["unit"] + 1, values, len(units) + 1)[1:].astype(float)

    length_m, seen_m2 = entries["length_m"], shapely.area(layout.seen)
    return units.assign(
        area_m2=units.area,
        surveyed_m2=seen_m2,
        surveyed_fraction=np.round(seen_m2 / units.area, 4),
        crack_length_m=total(entries, length_m),
        sealed_m=total(entries, length_m * entries["sealed"]),
        unseen_m=total(entries, length_m * ~entries["seen"]),
        seal_m=total(entries, entries["seal_m"]),
        too_wide_m=total(entries, entries["too_wide_m"]),
        patch_m2=total(areas, _to_patch_m2(areas)),
    )


def _severities(table: pd.DataFrame, standard: Standard) -> pd.Categorical:
    codes = np.where(table["unclassed"], len(standard.severities), table["severity"])
    return pd.Categorical.from_codes(codes, [*standard.severities, UNCLASSED])


def _distresses(
    items: pd.DataFrame, units: pd.DataFrame, standard: Standard
) -> tuple[pd.DataFrame, NDArray]:
    """A row for each unit, type and severity, and the row of each item."""
    groups = items.assign(
        severity=items["severity"] * ~items["unclassed"],
        uncertain_quantity=items["quantity"]
        * ((items["mildest"] != items["worst"]) | items["either"]),
        sealed_quantity=items["quantity"] * items["sealed"],
        count=1,
    ).groupby(["unit", "type", "unclassed", "severity"])
    summed = ["quantity", "uncertain_quantity", "sealed_quantity", "wheel_path_m", "count"]
    rows = groups[[*summed, "estimated"]].sum(min_count=1).reset_index()
    unit, seen_m2 = rows["unit"].to_numpy(), units["surveyed_m2"].to_numpy()
    table = rows[summed].assign(
        unit_id=units["unit_id"].to_numpy()[unit],
        type=pd.Categorical.from_codes(rows["type"], TYPES),
        severity=_severities(rows, standard),
        quantity_unit=np.where(rows["type"].isin([BLOCK, ALLIGATOR]), "m2", "m"),
        uncertain=rows["uncertain_quantity"] > 0,
        estimated=rows["estimated"] > 0,
        density=100 * rows["quantity"] / np.where(seen_m2 > 0, seen_m2, np.nan)[unit],
    )
    if isinstance(index := standard.index, Deducts):
        table["deduct"] = np.nan
        group = np.array([standard.group_of(name) for name in TYPES])[rows["type"]]
        name = np.array(standard.severities)[rows["severity"]]
        for key, density in densities(items, "severity", seen_m2, standard).items():
            alike = (group == key[0]) & (name == key[1]) & units["pci"].notna().to_numpy()[unit]
            share = table["density"][alike] / density[unit[alike]]
            table.loc[alike, "deduct"] = index.deduct(*key, density[unit[alike]]) * share
    return table, groups.ngroup().to_numpy()


def _register(
    entries: pd.DataFrame,
    areas: pd.DataFrame,
    cracks: pd.DataFrame,
    layout: Layout,
    standard: Standard,
) -> pd.DataFrame:
    """In order of unit and position. A crack in an area shows the area's severity."""
    graded = ["severity", "mildest", "worst", "unclassed"]
    inside = entries[["unit", "pattern"]].join(
        areas.set_index(["unit", "pattern"])[graded], on=["unit", "pattern"], how="inner"
    )
    entries.loc[inside.index, graded] = inside[graded]
    is_graded = (entries["status"] == "counted").to_numpy(copy=True)
    is_graded[inside.index] = True
    severity = _severities(entries, standard)
    severity[~is_graded & ~entries["unclassed"].to_numpy()] = None

    row, unit = entries["crack"].to_numpy(), entries["unit"].to_numpy()
    position = {name: entries[name] for name in ("start_m", "end_m")}
    if layout.kind == "road":
        position |= {"offset_m": entries["across_m"], "wheel_path_m": entries["wheel_path_m"]}
        position["lane"] = entries["lane"].astype("Int8").mask(entries["lane"] == 0)
    elif layout.kind == "wall":
        position["elevation_m"] = entries["across_m"]
    elif layout.kind == "tunnel":
        position["clock"] = layout.clock(entries["across_m"].to_numpy())
    register = pd.DataFrame(
        {
            "unit_id": pd.Categorical.from_codes(unit, layout.units["unit_id"]),
            "crack_id": cracks["crack_id"].to_numpy()[row],
            "type": pd.Categorical.from_codes(entries["type"], TYPES),
            "severity": severity,
            "uncertain": is_graded & (entries["mildest"] != entries["worst"]),
            "either": is_graded & entries["either"],
            **({} if layout.kind == "area" else position),
            "length_m": entries["length_m"],
            "width_mm": entries["width_mm"],
            "width_error_mm": cracks["width_error_mm"].to_numpy()[row],
            "width_max_mm": cracks["width_max_mm"].to_numpy()[row],
            "sealed": entries["sealed"],
            "seal_m": entries["seal_m"],
            "review": pd.Categorical(cracks["review"])[row],
            "status": entries["status"],
            "x": entries["x"],
            "y": entries["y"],
        },
        copy=False,
    )
    order = np.lexsort((entries["start_m"], np.where(unit < 0, len(layout.units), unit)))
    return register.take(order).reset_index(drop=True)
