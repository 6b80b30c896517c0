"""Lengths by kind of change, in all and by unit."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.change.classify import Rows
from geocrack.core.fields import CHANGES
from geocrack.geo.polylines import Geometries

_GROWN = ["extended", "widened"]


def totals(rows: Rows) -> dict[str, Any]:
    """For each kind, its rows and their whole length; and how much of that is itself changed."""
    by_kind = rows.changes.groupby("change")["length_m"].agg(["size", "sum"])
    by_kind = by_kind.reindex(CHANGES, fill_value=0)
    lengths = _lengths(by_kind[["sum"]].T, _by_kind(rows.stretches.assign(unit=0), 1)).iloc[0]
    changed_m = lengths[["new_m", "extended_m", "widened_m", "gone_m"]].sum()
    compared_m = changed_m + lengths["unchanged_m"]
    return {
        "changes": {
            kind: {"cracks": int(count), "length_m": float(length_m)}
            for kind, (count, length_m) in by_kind.iterrows()
        },
        "totals": lengths.to_dict()
        | {"changed_share": changed_m / compared_m if compared_m else 0},
    }


def totals_by_unit(
    changes: Iterable[pd.DataFrame], stretches: pd.DataFrame, units: Geometries
) -> pd.DataFrame:
    """A row for each polygon. A line along a shared border counts in the first."""
    pieces = pd.concat(_cut(part, units) for part in changes), _cut(stretches, units)
    return _lengths(*(_by_kind(table, len(units)) for table in pieces))


def _lengths(changes: pd.DataFrame, stretches: pd.DataFrame) -> pd.DataFrame:
    """Every metre once: of an extended or widened crack, the rest is unchanged."""
    lengths = changes.reset_index(drop=True)
    rest_m = lengths[_GROWN].sum(axis=1) - stretches[_GROWN].sum(axis=1)
    lengths["unchanged"] += rest_m.clip(lower=0)
    lengths[_GROWN] = stretches[_GROWN]
    net_m = lengths["new"] + lengths["extended"] - lengths["gone"]
    return lengths.add_suffix("_m").assign(length_change_m=net_m).rename_axis(columns=None)


def _by_kind(pieces: pd.DataFrame, units: int) -> pd.DataFrame:
    lengths = pieces.groupby(["unit", "change"])["length_m"].sum().unstack()
    return lengths.reindex(index=range(units), columns=CHANGES).astype(float).fillna(0)


def _cut(table: pd.DataFrame, units: Geometries) -> pd.DataFrame:
    lines = table["geometry"].to_numpy()
    unit, line = shapely.STRtree(lines).query(units, "intersects")
    shapely.prepare(units)
    pieces = lines[line]
    crossing = np.flatnonzero(~shapely.contains_properly(units[unit], pieces))
    left: dict[int, shapely.Geometry] = {}
    for pair in crossing:
        rest = left.get(line[pair], pieces[pair])
        pieces[pair], left[line[pair]] = rest & units[unit[pair]], rest - units[unit[pair]]
    change = table["change"].to_numpy()[line]
    return pd.DataFrame({"unit": unit, "change": change, "length_m": shapely.length(pieces)})
