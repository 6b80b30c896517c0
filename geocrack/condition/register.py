"""The register: every crack and every drawn defect, with its place, size and severity."""

import numpy as np
import pandas as pd
import shapely

from geocrack.condition.distress_types import TYPES
from geocrack.condition.inventory import STATUSES, Inventory
from geocrack.condition.layout import Layout
from geocrack.condition.quantities import severity_names
from geocrack.core.pixels import Floats


def register_of(inventory: Inventory, seal_m: pd.Series) -> pd.DataFrame:
    """Return a row for each entry and each part of a reviewer's area, by unit and position.

    `seal_m` is each entry's length to seal. A crack in an area shows the area's severity. A row is
    `uncertain` if its severity or its type is.
    """
    layout = inventory.layout
    register = _cracks(inventory, seal_m)
    if len(drawn := _drawn(inventory)):
        register = pd.concat([register, drawn], ignore_index=True)
        register = register.astype({"crack_id": "Int64", "area_id": "Int64", "sealed": bool})
    unit = register["unit_id"].to_numpy(int)
    along_m = register.get("start_m", np.zeros(len(register)))
    order = np.lexsort((along_m, np.where(unit < 0, len(layout.units), unit)))
    register["unit_id"] = pd.Categorical.from_codes(unit, layout.units["unit_id"])
    return register.take(order).reset_index(drop=True)


def _cracks(inventory: Inventory, seal_m: pd.Series) -> pd.DataFrame:
    entries = inventory.entries
    cracks = inventory.observed.cracks
    crack = entries["crack"].to_numpy()
    is_graded = (entries["status"] == "counted") | entries["in_graded_area"]
    severity = severity_names(entries, inventory.standard)
    severity[(~is_graded & ~entries["unclassed"]).to_numpy()] = None
    road = {}
    if inventory.layout.road:
        lane = entries["lane"].astype("Int8").mask(entries["lane"] == 0)
        road = {"wheel_path_m": entries["wheel_path_m"], "lane": lane}
    columns = {
        "unit_id": entries["unit"],
        "crack_id": cracks["crack_id"].to_numpy()[crack],
        "type": pd.Categorical.from_codes(entries["type"], TYPES),
        "severity": severity,
        "uncertain": is_graded & ((entries["mildest"] != entries["worst"]) | entries["either"]),
        **_positions(entries, inventory.layout),
        **road,
        **entries[["length_m", "width_mm"]],
        **{
            name: cracks[name].to_numpy()[crack]
            for name in ("width_error_mm", "width_mean_mm", "width_measured_mm", "width_max_mm")
            if name in cracks
        },
        "width_resolved": entries["is_resolved"],
        "sealed": entries["sealed"],
        "seal_m": seal_m,
        "review": pd.Categorical(cracks["review"])[crack],
        **entries[["status", "x", "y"]],
        "note": cracks["note"].to_numpy()[crack],
    }
    return pd.DataFrame(columns, copy=False)


def _drawn(inventory: Inventory) -> pd.DataFrame:
    """The defects, and the areas of cracking that a reviewer drew or accepted."""
    layout = inventory.layout
    patterns = inventory.areas[inventory.areas["area"] >= 0].assign(status="counted")
    rows = pd.concat([inventory.defects, patterns], ignore_index=True)
    shapes = rows["geometry"].to_numpy()
    xy, row = shapely.get_coordinates(shapes, return_index=True)
    unit = rows["unit"].to_numpy(int)
    place = layout.axis.locate(xy, layout.units["section"].to_numpy()[unit[row]])
    along_m = pd.Series(place.along_m).groupby(row)
    across_m = pd.Series(place.across_m).groupby(row)
    extent = {"start_m": along_m.min(), "end_m": along_m.max()}
    extent["across_m"] = (across_m.min() + across_m.max()) / 2
    x, y = shapely.get_coordinates(shapely.point_on_surface(shapes)).T
    is_area = shapely.area(shapes) > 0
    return pd.DataFrame(
        {
            "unit_id": unit,
            **rows[["crack_id", "area_id", "review", "note"]],
            "type": pd.Categorical.from_codes(rows["type"].astype(int), TYPES),
            "severity": severity_names(rows, inventory.standard),
            "uncertain": rows["mildest"] != rows["worst"],
            **_positions(pd.DataFrame(extent).where(pd.Series(unit >= 0), axis=0), layout),
            "length_m": np.where(is_area, np.nan, shapely.length(shapes)),
            "area_m2": np.where(is_area, shapely.area(shapes), np.nan),
            "sealed": rows["sealed"],
            "status": pd.Categorical(rows["status"], STATUSES),
            "x": x,
            "y": y,
        }
    )


def _positions(rows: pd.DataFrame, layout: Layout) -> dict[str, pd.Series | Floats]:
    """The columns that say where on this kind of surface each row lies."""
    along = dict(rows[["start_m", "end_m"]])
    across_m = rows["across_m"]
    if layout.kind == "tunnel":
        return along | {"clock": layout.clock(across_m.to_numpy(float))}
    if layout.kind == "area":
        return {}
    return along | {"offset_m" if layout.road else "elevation_m": across_m}
