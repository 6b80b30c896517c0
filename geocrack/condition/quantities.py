"""The quantities of a survey: by type and severity, by condition state, and by distress number."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.condition.defects import LINE_WIDTH_M
from geocrack.condition.distress_types import TYPES
from geocrack.condition.indices import Deducts
from geocrack.condition.inventory import Inventory
from geocrack.condition.pieces import gathered
from geocrack.condition.scoring import scored_as
from geocrack.condition.standard import NO_CRACKS, UNCLASSED, Standard
from geocrack.core.pixels import Ints
from geocrack.geo.polygons import dissolved, polygonal

SUMMED = ["quantity", "uncertain_quantity", "sealed_quantity", "wheel_path_m", "count"]
"""The columns of the distresses that add up over units."""
NOT_JUDGED = "too coarse to judge"
"""The state of ground on which nothing was found, but a fine crack would not show."""


def distresses_of(inventory: Inventory, units: pd.DataFrame) -> GeoDataFrame:
    """Return a row for each unit, type and severity, with its quantity and its geometry."""
    standard = inventory.standard
    items = inventory.items()
    is_uncertain = (items["mildest"] != items["worst"]) | items["either"]
    groups = items.assign(
        severity=severity_names(items, standard).codes,
        uncertain_quantity=items["quantity"] * is_uncertain,
        sealed_quantity=items["quantity"] * items["sealed"],
        deduct=_deducts(items, units, standard),
        count=1,
    ).groupby(["unit", "type", "severity"])
    rows = groups[[*SUMMED, "deduct", "estimated", "scored"]].sum(min_count=1).reset_index()
    unit = rows.pop("unit").to_numpy(int)
    surveyed_m2 = units["surveyed_m2"].where(units["surveyed_m2"] > 0).to_numpy()
    table = rows.assign(
        unit_id=units["unit_id"].to_numpy()[unit],
        type=pd.Categorical.from_codes(rows["type"], TYPES),
        severity=pd.Categorical.from_codes(rows["severity"], [*standard.severities, UNCLASSED]),
        quantity_unit=np.take([standard.quantity_unit_of(name) for name in TYPES], rows["type"]),
        uncertain=rows["uncertain_quantity"] > 0,
        estimated=rows["estimated"] > 0,
        scored=rows["scored"] > 0,
        density=100 * rows["quantity"] / surveyed_m2[unit],
    )
    if not isinstance(standard.index, Deducts):
        del table["deduct"]
    return GeoDataFrame(table, geometry=_shapes(inventory, groups.ngroup().to_numpy(), len(table)))


def severity_names(table: pd.DataFrame, standard: Standard) -> pd.Categorical:
    """Return each row's severity by name, or `UNCLASSED`."""
    codes = np.where(table["unclassed"], len(standard.severities), table["severity"])
    return pd.Categorical.from_codes(codes.astype(int), [*standard.severities, UNCLASSED])


def _deducts(items: pd.DataFrame, units: pd.DataFrame, standard: Standard) -> pd.Series:
    """Each item's share, by quantity, of the deduct value of its curve. NaN in an unrated unit."""
    items = items[items["scored"]]
    deducts = np.full(len(items), np.nan)
    if not isinstance(standard.index, Deducts):
        return pd.Series(deducts, items.index)
    keys, key = scored_as(items, "severity", standard)
    quantity = items["quantity"].to_numpy(float)
    total = items["quantity"].groupby([items["unit"], key]).transform("sum").to_numpy(float)
    rated_m2 = units["effective_m2"].where(units["pci"].notna() & (units["effective_m2"] > 0))
    density = 100 * total / rated_m2.to_numpy()[items["unit"].to_numpy(int)]
    for place, scored in enumerate(keys):
        deducts[key == place] = standard.index.deduct(scored, density[key == place])
    return pd.Series(deducts * quantity / total, items.index)


def _shapes(inventory: Inventory, row_of_item: Ints, row_count: int) -> NDArray:
    """The lines or the areas of each row of the distresses."""
    entry_rows, shape_rows = np.split(row_of_item, [len(inventory.counted)])
    row_of_entry = np.full(len(inventory.entries), -1)
    row_of_entry[inventory.counted.index] = entry_rows
    pieces = inventory.pieces
    found = gathered(inventory.observed.lines, pieces, row_of_entry[pieces["entry"]], row_count)
    rows, group = np.unique(shape_rows, return_inverse=True)
    shapes = dissolved(inventory.shapes()["geometry"].to_numpy(), group, len(rows))
    is_area = shapely.area(shapes) > 0
    found[rows[is_area]] = polygonal(shapes[is_area])
    for row, lines in zip(rows[~is_area], shapes[~is_area], strict=True):
        parts = shapely.get_parts([found[row], lines])
        found[row] = shapely.multilinestrings(parts[shapely.length(parts) > 0])
    return found


def condition_states(
    distresses: GeoDataFrame, units: pd.DataFrame, inventory: Inventory
) -> list[dict[str, Any]]:
    """Return the surveyed area in each `state`, its `share` of all, and its `crack_length_m`.

    The states are the standard's ratings, then `UNCLASSED` and `NOT_JUDGED`. A crack affects a
    strip of `LINE_WIDTH_M`, and ground takes the worst state on it. The rest of a unit is sound,
    unless the imagery is too coarse to tell.
    """
    standard = inventory.standard
    rows = distresses[distresses["scored"]]
    unit = pd.Index(units["unit_id"]).get_indexer(rows["unit_id"])
    shapes = np.array(rows.geometry.to_numpy())
    is_line = (rows["quantity_unit"] == "m").to_numpy()
    simple = shapely.simplify(shapes[is_line], LINE_WIDTH_M / 20, preserve_topology=False)
    shapes[is_line] = shapely.buffer(simple, LINE_WIDTH_M / 2, cap_style="flat", quad_segs=2)

    area_m2 = {}
    reached_m2 = np.zeros(len(units))
    is_as_bad = np.zeros(len(rows), bool)
    for state in [*standard.severities[::-1], UNCLASSED]:
        is_as_bad |= (rows["severity"] == state).to_numpy()
        affected = dissolved(shapes[is_as_bad], unit[is_as_bad], len(units))
        affected_m2 = shapely.area(shapely.intersection(affected, inventory.layout.surveyed))
        area_m2[state] = (affected_m2 - reached_m2).sum()
        reached_m2 = affected_m2
    rest_share = 1 - reached_m2 / np.maximum(units["surveyed_m2"], 1e-9)
    area_m2[NOT_JUDGED] = (rest_share * units["too_coarse_m2"]).sum()
    area_m2[NO_CRACKS] = (rest_share * (units["surveyed_m2"] - units["too_coarse_m2"])).sum()

    items = inventory.items()
    length_m = items["length_m"].groupby(severity_names(items, standard), observed=False).sum()
    return [
        {
            "state": state,
            "area_m2": area_m2[state],
            "share": area_m2[state] / units["surveyed_m2"].sum(),
            "crack_length_m": length_m.get(state, 0.0),
        }
        for state in [*standard.ratings, UNCLASSED, NOT_JUDGED]
    ]


def numbered_distresses(
    inventory: Inventory, units: pd.DataFrame, name: str
) -> pd.DataFrame | None:
    """Return the flat table for a pavement management system, if the standard numbers its types.

    It has a row for each rated unit, distress number and severity, and one with no distress for a
    sound unit. The `branch` of a unit on no route is `name`. Severities are as they were scored.
    """
    standard = inventory.standard
    numbers = pd.array([standard.distress(kind).number for kind in TYPES], "Int64")
    if numbers.isna().all():
        return None
    items = inventory.items()
    items["distress_number"] = numbers[items["type"].to_numpy(int)]
    groups = items.groupby(["unit", "distress_number", "severity"], as_index=False)
    rows = groups.agg({"type": "first", "quantity": "sum"})
    names = pd.Series([standard.distress(kind).name for kind in TYPES]).groupby(numbers)
    rows = rows.assign(
        distress=rows["distress_number"].map(names.agg(" / ".join)),
        severity=[standard.severities[code][0].upper() for code in rows["severity"]],
        quantity_unit=[standard.quantity_unit_of(TYPES[code]) for code in rows["type"]],
    )
    branch = units["route"].astype(object).fillna(name)
    samples = pd.DataFrame(
        {
            "branch": branch,
            "section": inventory.layout.units["section"].groupby(branch).rank("dense").astype(int),
            "sample_unit": units["unit_id"],
            **units[["start_m", "end_m"]],
            "sample_area_m2": units["surveyed_m2"],
            "pci": units["pci"],
        }
    )
    columns = ["distress_number", "distress", "severity", "quantity", "quantity_unit"]
    table = samples[units["rating"].notna()].join(rows.set_index("unit")[columns])
    return table.reset_index(drop=True)
