"""The tables that list what a survey found: the distresses of each unit, and the register."""

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from geocrack.condition.grading import GRADES
from geocrack.condition.indices import Deducts
from geocrack.condition.inventory import Inventory
from geocrack.condition.layout import Layout
from geocrack.condition.pieces import gathered
from geocrack.condition.scoring import scored_as
from geocrack.condition.standard import TYPES, UNCLASSED, Standard
from geocrack.core.pixels import Floats
from geocrack.geo.polygons import dissolved, polygonal

SUMMED = ["quantity", "uncertain_quantity", "sealed_quantity", "wheel_path_m", "count"]
"""The columns of the distresses that add up over units."""


def distresses_of(inventory: Inventory, units: pd.DataFrame) -> GeoDataFrame:
    """Return a row for each unit, type and severity, with its quantity and its geometry."""
    standard = inventory.standard
    items = inventory.items()
    is_uncertain = (items["mildest"] != items["worst"]) | items["either"]
    groups = items.assign(
        severity=_severity_codes(items, standard),
        uncertain_quantity=items["quantity"] * is_uncertain,
        sealed_quantity=items["quantity"] * items["sealed"],
        deduct=_deducts(items, units, standard),
        count=1,
    ).groupby(["unit", "type", "severity"])
    rows = groups[[*SUMMED, "deduct", "estimated"]].sum(min_count=1).reset_index()
    unit = rows.pop("unit").to_numpy(int)
    surveyed_m2 = units["surveyed_m2"].where(units["surveyed_m2"] > 0).to_numpy()
    table = rows.assign(
        unit_id=units["unit_id"].to_numpy()[unit],
        type=pd.Categorical.from_codes(rows["type"], TYPES),
        severity=pd.Categorical.from_codes(rows["severity"], [*standard.severities, UNCLASSED]),
        quantity_unit=np.take([standard.quantity_unit_of(name) for name in TYPES], rows["type"]),
        uncertain=rows["uncertain_quantity"] > 0,
        estimated=rows["estimated"] > 0,
        density=100 * rows["quantity"] / surveyed_m2[unit],
    )
    if not isinstance(standard.index, Deducts):
        del table["deduct"]
    return GeoDataFrame(table, geometry=_shapes(inventory, groups.ngroup().to_numpy(), len(table)))


def _severity_codes(table: pd.DataFrame, standard: Standard) -> np.ndarray:
    """Places among the standard's severities, after which comes `UNCLASSED`."""
    return np.where(table["unclassed"], len(standard.severities), table["severity"])


def _deducts(items: pd.DataFrame, units: pd.DataFrame, standard: Standard) -> Floats:
    """Each item's share, by quantity, of the deduct value of its curve. NaN in an unrated unit."""
    deducts = np.full(len(items), np.nan)
    if not isinstance(standard.index, Deducts):
        return deducts
    keys, key = scored_as(items, "severity", standard)
    quantity = items["quantity"].to_numpy(float)
    total = items["quantity"].groupby([items["unit"], key]).transform("sum").to_numpy(float)
    rated_m2 = units["effective_m2"].where(units["pci"].notna() & (units["effective_m2"] > 0))
    density = 100 * total / rated_m2.to_numpy()[items["unit"].to_numpy(int)]
    for place, scored in enumerate(keys):
        deducts[key == place] = standard.index.deduct(scored, density[key == place])
    return deducts * quantity / total


def _shapes(inventory: Inventory, row_of_item: np.ndarray, row_count: int) -> np.ndarray:
    """The lines or the areas of each row of the distresses."""
    line_rows, area_rows = np.split(row_of_item, [len(inventory.counted)])
    row_of_entry = np.full(len(inventory.entries), -1)
    row_of_entry[inventory.counted.index] = line_rows
    pieces = inventory.pieces
    shapes = gathered(inventory.cracks.lines, pieces, row_of_entry[pieces["entry"]], row_count)
    rows, group = np.unique(area_rows, return_inverse=True)
    shapes[rows] = polygonal(dissolved(inventory.areas["geometry"].to_numpy(), group, len(rows)))
    return shapes


def register_of(inventory: Inventory, seal_m: pd.Series) -> pd.DataFrame:
    """Return a row for each entry, in order of unit and position, given its length to seal.

    A crack in an area shows the area's severity. `width_uncertain` is true if the width allows two
    severities, and `uncertain` if that is so or the type is in doubt.
    """
    layout = inventory.layout
    entries = inventory.entries
    keys = ["unit", "pattern"]
    area_grades = inventory.areas.set_index(keys)[[*GRADES, "unclassed"]]
    inside = entries[keys].join(area_grades, on=keys, how="inner")
    grades = entries[area_grades.columns].copy()
    grades.loc[inside.index] = inside[area_grades.columns]
    is_graded = (entries["status"] == "counted") | entries.index.isin(inside.index)
    severity = np.where(
        is_graded | grades["unclassed"], _severity_codes(grades, inventory.standard), -1
    )
    is_vague = is_graded & (grades["mildest"] != grades["worst"])

    crack = entries["crack"].to_numpy()
    cracks = inventory.cracks.table
    unit = entries["unit"].to_numpy()
    columns = {
        "unit_id": pd.Categorical.from_codes(unit, layout.units["unit_id"]),
        "crack_id": cracks["crack_id"].to_numpy()[crack],
        "type": pd.Categorical.from_codes(entries["type"], TYPES),
        "severity": pd.Categorical.from_codes(
            severity, [*inventory.standard.severities, UNCLASSED]
        ),
        "uncertain": is_vague | (is_graded & entries["either"]),
        "width_uncertain": is_vague & ~grades["unclassed"],
        **_positions(entries, layout),
        "length_m": entries["length_m"],
        "width_mm": entries["width_mm"],
        "width_error_mm": cracks["width_error_mm"].to_numpy()[crack],
        "width_mean_mm": cracks["width_mean_mm"].to_numpy()[crack],
        "width_max_mm": cracks["width_max_mm"].to_numpy()[crack],
        "sealed": entries["sealed"],
        "seal_m": seal_m,
        "review": pd.Categorical(cracks["review"])[crack],
        **entries[["status", "x", "y"]],
    }
    order = np.lexsort((entries["start_m"], np.where(unit < 0, len(layout.units), unit)))
    return pd.DataFrame(columns, copy=False).take(order).reset_index(drop=True)


def _positions(entries: pd.DataFrame, layout: Layout) -> dict[str, pd.Series | Floats]:
    """The register's columns that say where on this kind of surface an entry lies."""
    along = dict(entries[["start_m", "end_m"]])
    across_m = entries["across_m"]
    if layout.kind == "road":
        lane = entries["lane"].astype("Int8").mask(entries["lane"] == 0)
        return along | {"offset_m": across_m, "wheel_path_m": entries["wheel_path_m"], "lane": lane}
    if layout.kind == "wall":
        return along | {"elevation_m": across_m}
    if layout.kind == "tunnel":
        return along | {"clock": layout.clock(across_m.to_numpy())}
    return {}
