"""Opening a result as its reviewer left it, in true ground metres, for `survey` and `compare`."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.frame import UNPLACED
from geocrack.geo.plane import GroundPlane
from geocrack.geo.polygons import tiled
from geocrack.geo.polylines import Geometries
from geocrack.results.edits import GIVE_ONE, LayerParts, read_edits, read_summary
from geocrack.results.read_layers import (
    notices_of_copies,
)
from geocrack.results.spot_check import SpotCheck
from geocrack.results.typed_widths import WIDTH_FIELDS

if TYPE_CHECKING:
    from geocrack.results.result import Result

_KEPT_FIELDS = [
    *("crack_id", "stored_id", "source", *WIDTH_FIELDS, "width_reason", "confidence", "sealed"),
    *("review", "type", "severity", "note", "reviewer", "reviewed"),
    *("edited", "width_typed", "error_typed"),
]


@dataclass(frozen=True, kw_only=True)
class StoredResult:
    """A result's layers, with geometry in `plane` and no CRS. `plane.to_layer` is the way back."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)
    crs: CRS | None
    """Of `coverage` as it is stored. A reviewer may have saved `cracks` in another."""
    plane: GroundPlane
    lines: Geometries = field(repr=False)
    """A LineString for each row of `cracks`."""
    cracks: pd.DataFrame = field(repr=False)
    """The cracks that were not rejected, with their length and widths as the lines now lie.

    `crack_id` is unique: a row whose id was null or taken gets a new one, and `stored_id` keeps
    what it had. `edited` marks rows that were drawn, split, merged or reshaped. `width_typed` and
    `error_typed` mark a mean width and a bound that a reviewer typed. A missing width is null.
    """
    stations: pd.DataFrame = field(repr=False)
    """`crack_id`, `along_m` and `width_mm`, sorted. A crack whose width was typed has none."""
    coverage: GeoDataFrame = field(repr=False)
    """An image has several rows where its `smallest_width_mm` varies. They do not overlap."""
    areas: GeoDataFrame = field(repr=False)
    """Those not rejected, with a `type`, a unique `area_id` and a true `area_m2`."""
    rejected_areas: Geometries = field(repr=False)
    rejected: Geometries = field(repr=False)
    """The lines that a reviewer rejected."""
    spot_check: SpotCheck | None
    """What the squares that a reviewer corrected in full say of the rest, if there are enough."""
    notices: list[str]

    @property
    def is_unplaced(self) -> bool:
        """Whether its coordinates are a photo's columns and minus its rows."""
        return bool(self.summary["sources"][0].get("transform") == list(UNPLACED[:6]))

    @cached_property
    def seen(self) -> shapely.Geometry:
        """All of `coverage`, as one area."""
        return shapely.union_all(self.coverage.geometry.array)

    @cached_property
    def coverage_tiles(self) -> tuple[Geometries, Ints]:
        """`coverage` in parts of few vertices, and the row that each belongs to."""
        parts = [tiled(area) for area in self.coverage.geometry]
        return np.concatenate(parts), Runs(np.array([len(each) for each in parts])).owner

    @cached_property
    def corners(self) -> Floats:
        """The image's corners in the plane, or with several images the hull of the coverage."""
        source, *others = self.summary["sources"]
        if others:
            return shapely.get_coordinates(self.seen.convex_hull)
        size_px = source["width_px"], source["height_px"]
        pixels = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * size_px
        matrix = np.reshape(source["transform"], (2, 3))
        return self.plane.xy_to_metres(pixels @ matrix[:, :2].T + matrix[:, 2])


def read_result(result: "UserPath | Result", beside: GroundPlane | None = None) -> StoredResult:
    """Open a result folder, its GeoPackage, or what `segment` returned, and apply its review.

    Drawn and reshaped lines are measured as `update` would, but no file is changed. If the result
    and `beside` are both on Earth, it is read into that plane.
    """
    if isinstance(result, str | PathLike):
        path = user_path(result)
        if not path.is_dir():
            return _read(path, read_summary(path), beside, [])
        path /= "cracks.gpkg"
        return _read(path, read_summary(path), beside, notices_of_copies(path))
    if not hasattr(result, "cracks"):
        raise GeocrackError(getattr(result, "folder", "RESULT"), "it is not one result", GIVE_ONE)
    path = result.folder / "cracks.gpkg"
    if result.is_edited_on_disk():
        return _read(path, read_summary(path), beside, [])
    return _read(path, result.summary, beside, [], lambda name: [getattr(result, name)])


def _read(
    path: Path,
    summary: dict[str, Any],
    beside: GroundPlane | None,
    notices: list[str],
    parts_of: LayerParts | None = None,
) -> StoredResult:
    _require_scale(path.parent, summary)
    edits = read_edits(path, summary, parts_of, beside)
    lines = np.asarray(edits.cracks.geometry.array)
    is_rejected = (edits.cracks["review"] == "rejected").to_numpy()
    is_counted = ~edits.cracks["is_copy"].to_numpy()
    is_kept = is_counted & ~is_rejected
    cracks = pd.DataFrame(edits.cracks.loc[is_kept, _KEPT_FIELDS]).reset_index(drop=True)

    is_used = (is_kept & ~edits.cracks["width_typed"].to_numpy())[edits.stations["row"]]
    stations = edits.stations.loc[is_used, ["along_m", "width_mm"]]
    stations["crack_id"] = edits.cracks["crack_id"].to_numpy()[edits.stations["row"][is_used]]
    order = np.lexsort([stations["along_m"], stations["crack_id"]])

    areas = edits.areas[~edits.areas["is_copy"]].drop(columns=["fid", "is_stale", "is_copy"])
    is_kept_area = (areas["review"] != "rejected").to_numpy()
    return StoredResult(
        folder=path.parent,
        summary=summary,
        crs=edits.crs,
        plane=edits.plane,
        lines=lines[is_kept],
        cracks=cracks.assign(length_m=shapely.length(lines[is_kept])),
        stations=stations.take(order).reset_index(drop=True),
        coverage=edits.coverage.drop(columns=["fid", "is_stale"]),
        areas=areas[is_kept_area].reset_index(drop=True),
        rejected_areas=np.asarray(areas.geometry.array)[~is_kept_area],
        rejected=lines[is_counted & is_rejected],
        spot_check=edits.spot_check,
        notices=[*notices, *edits.notices],
    )


def _require_scale(folder: Path, summary: dict[str, Any]) -> None:
    if summary.get("pixel_mm") is not None:
        return
    remedy = "Run `geocrack segment` or `geocrack trace` again with --gsd, such as --gsd 2mm"
    notices = [text for source in summary.get("sources", []) for text in source.get("notices", [])]
    if any("oblique" in text for text in notices):
        remedy = "No one scale fits an oblique photo. Use an orthomosaic, or photograph square on"
    raise GeocrackError(folder, "it has no scale, so its cracks are in pixels", remedy)
