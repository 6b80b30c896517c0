"""A result's layers and summary, as the writers take them."""

from dataclasses import dataclass

import pandas as pd
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.fields import Layer
from geocrack.geo.plane import is_on_earth
from geocrack.results.files import Summary
from geocrack.results.legend import MILLIMETRES, PIXELS, Legend

LINES_AT_ONCE = 1000
"""Working on the vertices of all lines together would take several times their memory."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    cracks: GeoDataFrame
    stations: pd.DataFrame
    """With a geometry, or with columns `x` and `y`, which take a fifth of the memory."""
    coverage: GeoDataFrame
    summary: Summary

    @property
    def crs(self) -> CRS | None:
        return self.cracks.crs

    @property
    def scaled(self) -> bool:
        return self.summary["pixel_mm"] is not None

    @property
    def finest_pixel_mm(self) -> float:
        """Of a scaled result. The summary gives one size, but its pictures may differ."""
        return float(min([self.summary["pixel_mm"], *self.coverage["pixel_mm"].dropna()]))

    @property
    def on_earth(self) -> bool:
        return self.scaled and is_on_earth(self.crs)

    @property
    def legend(self) -> Legend:
        return MILLIMETRES if self.scaled else PIXELS


def conform_to_layer(layer: Layer, table: pd.DataFrame) -> pd.DataFrame:
    """`table` with the layer's fields first, in order and of their types, even with no rows."""
    wanted = {name: "object" if f.dtype == "str" else f.dtype for name, f in layer.fields.items()}
    held = table.dtypes.to_dict()
    fields = {name: table[name].astype(kind) for name, kind in wanted.items() if held[name] != kind}
    order = [*wanted, *(name for name in held if name not in wanted)]
    table = table.assign(**fields) if fields else table
    return table if order == list(held) else table[order]
