"""Lengths by kind of change, in all and by unit."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.change.classify import ChangeTables
from geocrack.core.fields import CHANGES
from geocrack.geo.polylines import Geometries

GROWN = ["extended", "widened"]
"""The kinds of row of which only a part, which is in the layer `stretches`, has changed."""


def overall_totals(tables: ChangeTables) -> dict[str, Any]:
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
        "totals": {**lengths, "changed_share": changed_m / compared_m if compared_m else 0},
    }


def totals_by_unit(tables: ChangeTables, units: Geometries) -> pd.DataFrame:
    """Return a row of lengths for each polygon. A line on a shared border counts in the first."""
    return _lengths(_cut(tables.changes, units), _cut(tables.stretches, units), len(units))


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
