"""Lengths and areas by kind of change, in all and by unit."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.change.classify import ChangeTables
from geocrack.core.fields import CHANGES
from geocrack.geo.polylines import Geometries

GROWN = ["extended", "widened"]
"""The kinds of row of which only a part, which is in the layer `stretches`, has changed."""
_AREA_TOTALS = {"new_area_m2": ["new", "extended"], "gone_area_m2": ["gone"]}


def overall_totals(tables: ChangeTables, areas: pd.DataFrame) -> dict[str, Any]:
    """Return the summary's `changes`, which counts whole rows, and its `totals`, by the metre."""
    by_kind = tables.changes.groupby("change")["length_m"].agg(["size", "sum"])
    by_kind = by_kind.reindex(CHANGES, fill_value=0)
    lengths = _lengths(tables.changes.assign(unit=0), tables.stretches.assign(unit=0), 1).iloc[0]
    changed_m = lengths[["new_m", "extended_m", "widened_m", "gone_m"]].sum()
    compared_m = changed_m + lengths["unchanged_m"]
    return {
        "changes": {
            kind: {"cracks": int(count), "length_m": float(length_m)}
            for kind, (count, length_m) in by_kind.iterrows()
        },
        "totals": {
            **lengths,
            **{
                name: areas["area_m2"][areas["change"].isin(kinds)].sum()
                for name, kinds in _AREA_TOTALS.items()
            },
            "changed_share": changed_m / compared_m if compared_m else 0,
        },
    }


def totals_by_unit(tables: ChangeTables, units: Geometries) -> pd.DataFrame:
    """Return a row of lengths for each polygon. A line on a shared border counts in the first."""
    lengths = _lengths(_cut(tables.changes, units), _cut(tables.stretches, units), len(units))
    sealed = _cut(tables.changes[tables.changes["newly_sealed"]], units)
    return lengths.assign(
        newly_sealed_m=np.bincount(sealed["unit"], sealed["length_m"], len(units))
    )


def areas_by_unit(areas: pd.DataFrame, units: Geometries) -> pd.DataFrame:
    """Return the area that is new, and that which is gone, in each polygon."""
    totals = {}
    for name, kinds in _AREA_TOTALS.items():
        shapes = areas["geometry"][areas["change"].isin(kinds)].to_numpy()
        unit, shape = shapely.STRtree(shapes).query(units, "intersects")
        shared_m2 = shapely.area(shapely.intersection(units[unit], shapes[shape]))
        totals[name] = np.bincount(unit, shared_m2, len(units))
    return pd.DataFrame(totals)


def _lengths(changes: pd.DataFrame, stretches: pd.DataFrame, unit_count: int) -> pd.DataFrame:
    """Count every metre once: the rest of an extended or widened crack is unchanged."""

    def by_kind(pieces: pd.DataFrame) -> pd.DataFrame:
        lengths = pieces.groupby(["unit", "change"])["length_m"].sum().unstack()
        return lengths.reindex(index=range(unit_count), columns=CHANGES).astype(float).fillna(0)

    lengths = by_kind(changes).rename_axis(index=None, columns=None)
    grown = by_kind(stretches)[GROWN]
    lengths["unchanged"] += (lengths[GROWN].sum(axis=1) - grown.sum(axis=1)).clip(lower=0)
    lengths[GROWN] = grown
    net_m = lengths["new"] + lengths["extended"] - lengths["gone"]
    return lengths.add_suffix("_m").assign(length_change_m=net_m)


def _cut(table: pd.DataFrame, units: Geometries) -> pd.DataFrame:
    """Return the `unit`, `change` and `length_m` of each piece of a line in a unit."""
    lines = table["geometry"].to_numpy()
    unit, line = shapely.STRtree(lines).query(units, "intersects")
    shapely.prepare(units)
    pieces = lines[line]
    remainders: dict[int, shapely.Geometry] = {}
    for pair in np.flatnonzero(~shapely.contains_properly(units[unit], pieces)):
        remainder = remainders.get(line[pair], pieces[pair])
        pieces[pair] = remainder & units[unit[pair]]
        remainders[line[pair]] = remainder - units[unit[pair]]
    change = table["change"].to_numpy()[line]
    return pd.DataFrame({"unit": unit, "change": change, "length_m": shapely.length(pieces)})
