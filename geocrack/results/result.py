"""What `segment` and `trace` return."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geocrack.results.manifest import MANIFEST, is_unchanged, read_manifest

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame
    from pyproj import CRS


@dataclass(frozen=True, kw_only=True)
class Result:
    """One result: its folder, its summary, and its layers as they were written."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)
    cracks: "GeoDataFrame" = field(repr=False)
    coverage: "GeoDataFrame" = field(repr=False)
    station_table: "DataFrame" = field(repr=False)
    """The stations with columns `x` and `y`, in a fifth of the memory that points take."""

    @cached_property
    def areas(self) -> "GeoDataFrame":
        """The areas of pattern cracking."""
        from geocrack.results.read_layers import read_layer

        return next(read_layer(self.folder / "cracks.gpkg", "areas"))

    @cached_property
    def stations(self) -> "GeoDataFrame":
        """The points along the cracks at which width was measured."""
        return station_points(self.station_table, self.coverage.crs)

    def is_edited_on_disk(self) -> bool:
        """Return whether cracks.gpkg has been edited, so that these layers are out of date."""
        path = self.folder / "cracks.gpkg"
        recorded = read_manifest(self.folder / MANIFEST).get(path.name)
        return recorded is not None and path.exists() and not is_unchanged(path, recorded)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """A folder of results with their index. `summary["results"]` has a row for each input."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)


def station_points(table: "DataFrame", crs: "CRS | None") -> "GeoDataFrame":
    """Return a table of stations with points in place of its columns `x` and `y`."""
    from geopandas import GeoDataFrame, points_from_xy

    points = points_from_xy(table["x"], table["y"], crs=crs)
    return GeoDataFrame(table.drop(columns=["x", "y"]), geometry=points)
