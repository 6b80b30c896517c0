"""A survey's tables as its files show them: their fields, and their units of measurement."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from geocrack.condition.assessment import Assessment
from geocrack.condition.inputs.prices import Prices, priced
from geocrack.condition.work import QUANTITIES
from geocrack.core.fields import Field
from geocrack.core.units import METRES
from geocrack.geo.plane import GroundPlane
from geocrack.results.files import Summary

UNITS = {
    "unit_id": Field("str", "Unit"),
    "route": Field("str", "Route"),
    "lane": Field("Int64", "Lane, from the left"),
    "start_m": Field("float64", "From chainage or station (m)"),
    "end_m": Field("float64", "To chainage or station (m)"),
    "bottom_m": Field("float64", "Lowest elevation, or arc from the crown (m)"),
    "top_m": Field("float64", "Highest elevation, or arc from the crown (m)"),
    "area_m2": Field("float64", "Area (m²)"),
    "surveyed_m2": Field("float64", "Area surveyed (m²)"),
    "surveyed_fraction": Field("float64", "Share surveyed"),
    "pci": Field("float64", "PCI"),
    "pci_low": Field("float64", "PCI, at worst"),
    "pci_high": Field("float64", "PCI, at best"),
    "cracking_percent": Field("float64", "Cracking (%)"),
    "cracking_percent_low": Field("float64", "Cracking, at best (%)"),
    "cracking_percent_high": Field("float64", "Cracking, at worst (%)"),
    "rating": Field("str", "Rating"),
    "rating_worst": Field("str", "Rating, at worst"),
    "rating_best": Field("str", "Rating, at best"),
    "not_rated": Field("str", "Why it is not rated"),
    "smallest_width_mm": Field("float64", "Finest crack that the imagery shows (mm)"),
    "missed_share": Field("float64", "Share of cracking that may be too fine to show"),
    "rank": Field("Int64", "Rank, worst first"),
    "crack_length_m": Field("float64", "All cracks (m)"),
    "sealed_m": Field("float64", "Already sealed (m)"),
    "unseen_m": Field("float64", "Cracks outside the coverage (m)"),
    "seal_m": Field("float64", "To seal (m)"),
    "too_wide_m": Field("float64", "Too wide to seal (m)"),
    "patch_m2": Field("float64", "Alligator cracking to patch, with no margin (m²)"),
    "cost": Field("float64", "Cost of the work that has a price"),
}
DISTRESSES = {
    "unit_id": UNITS["unit_id"],
    "type": Field("str", "Type"),
    "severity": Field("str", "Severity"),
    "quantity": Field("float64", "Quantity"),
    "quantity_unit": Field("str", "Unit of quantity"),
    "count": Field("int64", "Cracks or areas"),
    "density": Field("float64", "Quantity in 100 square units of surveyed surface"),
    "deduct": Field("float64", "Deduct value"),
    "uncertain": Field("bool", "Severity or type uncertain"),
    "uncertain_quantity": Field("float64", "Quantity of uncertain severity or type"),
    "estimated": Field("bool", "Severity by an estimated rule"),
    "scored": Field("bool", "Bears on the index"),
    "sealed_quantity": Field("float64", "Quantity already sealed"),
    "wheel_path_m": Field("float64", "In a wheel path (m)"),
}
PATCHES = {
    "patch": Field("int64", "Patch"),
    "unit_id": UNITS["unit_id"],
    "work": Field("str", "Item of the work list"),
    "start_m": UNITS["start_m"],
    "end_m": UNITS["end_m"],
    "left_m": Field("float64", "Offset of its left side (m)"),
    "right_m": Field("float64", "Offset of its right side (m)"),
    "length_m": Field("float64", "Length (m)"),
    "width_m": Field("float64", "Width (m)"),
    "area_m2": UNITS["area_m2"],
}

_IMPERIAL = {"m2": ("ft2", METRES["ft"] ** 2), "mm": ("in", 25.4), "m": ("ft", METRES["ft"])}
"""For each metric unit, the imperial one and its size in the metric one."""
_QUANTITIES = {*QUANTITIES, "uncertain_quantity", "sealed_quantity"}
_SHAPES_AT_ONCE = 1000
"""Moving all geometry together would take several times its memory."""


@dataclass(frozen=True, kw_only=True)
class Tables:
    """All that a survey's files are written from. It is metric, and at first in ground metres."""

    units: GeoDataFrame
    distresses: GeoDataFrame
    register: pd.DataFrame
    work: pd.DataFrame
    """A row for each item of work in each unit that may need it."""
    patches: GeoDataFrame | None
    numbered: pd.DataFrame | None
    """For a pavement management system."""
    checks: pd.DataFrame | None
    summary: Summary

    @classmethod
    def of(
        cls, found: Assessment, prices: Prices | None, checks: pd.DataFrame | None, summary: Summary
    ) -> "Tables":
        """Keep the published fields of an assessment, in their order."""
        distresses = found.distresses.filter([*DISTRESSES, "geometry"])
        work = priced(found.work[found.work["quantity_high"] > 0], prices)
        units = found.units
        if prices:
            cost = work["cost"].groupby(work["unit_id"]).sum()
            units = units.assign(cost=units["unit_id"].map(cost).fillna(0))
        return cls(
            units=units.filter([*UNITS, "geometry"]),
            distresses=distresses.astype({"type": str, "severity": str}),
            register=found.register,
            work=work.reset_index(drop=True),
            patches=None if found.patches is None else found.patches[[*PATCHES, "geometry"]],
            numbered=found.numbered,
            checks=checks,
            summary=summary,
        )

    @property
    def imperial(self) -> bool:
        """Whether the files are to be in feet and inches."""
        return bool(self.summary["settings"]["imperial"])

    def in_layer(self, plane: GroundPlane) -> "Tables":
        """Return the tables with their geometry, `x` and `y` in the result's CRS."""

        def moved(table: GeoDataFrame) -> GeoDataFrame:
            parts = np.array_split(table.geometry.to_numpy(), len(table) // _SHAPES_AT_ONCE + 1)
            shapes = np.concatenate([plane.to_layer(part) for part in parts])
            return table.set_geometry(shapes, crs=plane.crs)

        x, y = plane.xy_to_layer(self.register[["x", "y"]].to_numpy()).T
        return replace(
            self,
            units=moved(self.units),
            distresses=moved(self.distresses),
            patches=None if self.patches is None else moved(self.patches),
            register=self.register.assign(x=x, y=y),
        )


def shown_quantities(table: pd.DataFrame, imperial: bool) -> pd.DataFrame:
    """Return rows that have a `quantity_unit`, with their quantities as they are shown."""
    if not imperial:
        return table
    unit = table["quantity_unit"]
    size = (
        unit.map({metric: size for metric, (_, size) in _IMPERIAL.items()}).astype(float).fillna(1)
    )
    changed = {name: table[name] / size for name in table if name in _QUANTITIES}
    if "unit_price" in table:
        changed["unit_price"] = table["unit_price"] * size
    if "density" in table:
        changed["density"] = table["density"] / size * METRES["ft"] ** 2
    names = {metric: name for metric, (name, _) in _IMPERIAL.items()}
    return table.assign(**changed, quantity_unit=unit.replace(names))


def converted(table: pd.DataFrame, imperial: bool) -> pd.DataFrame:
    """Return `table` with no geometry, in the units that the files are to have."""
    table = pd.DataFrame(table).drop(columns="geometry", errors="ignore")
    names = {}
    for name in table if imperial else []:
        if match := re.fullmatch("(.*_)(m2|mm|m)", name):
            unit, size = _IMPERIAL[match[2]]
            table[name] = table[name] / size
            names[name] = match[1] + unit
    return table.rename(columns=names)
