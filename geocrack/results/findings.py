"""A result's layers and summary in memory, in the form that its writers take."""

from dataclasses import dataclass, field, replace

import pandas as pd
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.fields import LAYERS, Layer
from geocrack.geo.plane import is_on_earth
from geocrack.results.files import Summary, plain
from geocrack.results.legend import MILLIMETRES, PIXELS, Legend

LINES_AT_ONCE = 1000
"""Working on the vertices of all lines together would take several times their memory."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ResultLayers:
    """The layers of a result, and its summary."""

    cracks: GeoDataFrame
    stations: pd.DataFrame
    """With columns `x` and `y`, which take a fifth of the memory that points would."""
    coverage: GeoDataFrame
    summary: Summary
    areas: GeoDataFrame = field(default_factory=lambda: empty_layer("areas", None))

    @property
    def crs(self) -> CRS | None:
        """The CRS of all the layers."""
        return self.cracks.crs

    @property
    def is_scaled(self) -> bool:
        """Whether the size of a pixel is known, so that cracks are measured in metres."""
        return self.summary["pixel_mm"] is not None

    @property
    def finest_pixel_mm(self) -> float:
        """The smallest pixel among the inputs of a scaled result. The summary has the largest."""
        return float(min([self.summary["pixel_mm"], *self.coverage["pixel_mm"].dropna()]))

    @property
    def is_on_earth(self) -> bool:
        """Whether the layers can be given in longitude and latitude."""
        return self.is_scaled and is_on_earth(self.crs)

    @property
    def legend(self) -> Legend:
        """The classes of width by which the cracks are coloured."""
        return MILLIMETRES if self.is_scaled else PIXELS

    def without_rejected(self) -> "ResultLayers":
        """Return the layers without their rejected rows. Those rows' stations remain."""
        cracks, areas = (
            table[table["review"] != "rejected"] if (table["review"] == "rejected").any() else table
            for table in (self.cracks, self.areas)
        )
        return replace(self, cracks=cracks, areas=areas)

    def totals(self) -> Summary:
        """Return the summary's totals. Those in metres are None if there is no scale.

        Rejected rows count only in `rejected`, and towards the share that has been reviewed.
        """
        kept = self.without_rejected()
        cracks = kept.cracks
        widest = cracks[~cracks["sealed"]].nlargest(1, self.legend.field)
        length = self.cracks["length_m" if self.is_scaled else "length_px"]
        is_reviewed = (self.cracks["review"] != "unreviewed") | self.cracks["edited"]
        metric = {
            "length_m": cracks["length_m"].sum(),
            "sealed_length_m": cracks["length_m"][cracks["sealed"]].sum(),
            "widest_mm": widest["width_mean_mm"].max(),
            "area_m2": self.coverage["area_m2"].sum(),
        }
        totals = {
            "cracks": len(cracks),
            "networks": cracks["network_id"].nunique(),
            "areas": len(kept.areas),
            "rejected": len(self.cracks) - len(cracks),
            "length_px": cracks["length_px"].sum(),
            "widest_px": widest["width_mean_px"].max(),
            "widest_resolved": widest["width_resolved"].any(),
            "widths_resolved": cracks["width_resolved"].sum(),
            "reviewed_share": length[is_reviewed].sum() / length.sum() if length.sum() else None,
        }
        return plain(totals | (metric if self.is_scaled else dict.fromkeys(metric)))


def empty_layer(name: str, crs: CRS | None) -> GeoDataFrame:
    """Return one of a result's layers, with its fields and no rows."""
    fields = LAYERS[name].fields
    return conform_to_layer(LAYERS[name], GeoDataFrame(columns=[*fields], geometry=[], crs=crs))


def conform_to_layer(layer: Layer, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the layer's fields first, in their order and of their types.

    A field that the table lacks is null, or false. Its other columns follow the fields.
    """
    changed = {}
    for name, kind in layer.fields.items():
        dtype = "object" if kind.dtype == "str" else kind.dtype
        if name not in table:
            changed[name] = pd.Series(
                [False if dtype == "bool" else None] * len(table), table.index, dtype
            )
        elif table[name].dtype != dtype:
            changed[name] = table[name].astype(dtype)
    if changed:
        table = table.assign(**changed)
    order = [*layer.fields, *(name for name in table if name not in layer.fields)]
    return table if order == list(table) else table[order]
