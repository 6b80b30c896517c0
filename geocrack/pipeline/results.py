"""What a run is asked for, and what its caller gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geocrack.formats.manifest import MANIFEST, is_unchanged, read_manifest
from geocrack.pipeline.blocks import Subject
from geocrack.tracing import CLEANING, Cleaning

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True)
class Result:
    """One result folder, with its layers."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)
    cracks: "GeoDataFrame" = field(repr=False)
    coverage: "GeoDataFrame" = field(repr=False)
    station_table: "DataFrame" = field(repr=False)
    """The stations with columns `x` and `y`, in a fifth of the memory that points take."""

    @cached_property
    def stations(self) -> "GeoDataFrame":
        from geopandas import GeoDataFrame, points_from_xy

        table = self.station_table
        points = points_from_xy(table["x"], table["y"], crs=self.coverage.crs)
        return GeoDataFrame(table.drop(columns=["x", "y"]), geometry=points)

    def is_edited_on_disk(self) -> bool:
        """Whether cracks.gpkg has changed since it was written, and so outranks these layers."""
        path = self.folder / "cracks.gpkg"
        recorded = read_manifest(self.folder / MANIFEST).get(path.name)
        return recorded is not None and path.exists() and not is_unchanged(path, recorded)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """A folder of results with their index. `summary["results"]` has a row for each input."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Settings:
    threshold: float
    tile_px: int
    mask: bool
    formats: Sequence[str]
    record: dict[str, Any]
    """What the summary says of the model and of the options."""
    cleaning: Cleaning = CLEANING


@cache
def versions() -> dict[str, str]:
    names = "geocrack", "onnxruntime", "torch", "rasterio", "pyproj", "shapely"
    return {name: version(name) for name in names}


def notices_of(subjects: Sequence[Subject]) -> list[str]:
    return [
        f"{subject.view.name}: {notice}" if len(subjects) > 1 else notice
        for subject in subjects
        for notice in subject.view.notices
    ]
