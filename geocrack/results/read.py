"""Opening a result as its reviewer left it, in true ground metres, for `survey` and `compare`."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import FORMAT_VERSION
from geocrack.core.paths import UserPath, user_path
from geocrack.core.pixels import Floats
from geocrack.geo.frame import IDENTITY, UNPLACED, as_matrix
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.geo.polylines import Geometries
from geocrack.results.read_layers import (
    NOT_A_RESULT,
    other_files_with_cracks,
    read_layer,
    with_standard_fields,
)
from geocrack.results.review import ReviewedCracks, apply_review
from geocrack.results.typed_widths import WIDTH_FIELDS

if TYPE_CHECKING:
    from geocrack.results.result import Result

_GIVE_ONE = "Give one of the results inside its folder"
_KEPT_FIELDS = ["source", *WIDTH_FIELDS, "width_reason", "confidence", "sealed"]
_KEPT_FIELDS += ["review", "type", "severity", "note", "reviewer", "reviewed"]
_REVIEW_FLAGS = ["edited", "width_typed", "error_typed"]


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
    def corners(self) -> Floats:
        """The image's corners in the plane, or with several images the hull of the coverage."""
        source, *others = self.summary["sources"]
        if others:
            return shapely.get_coordinates(self.seen.convex_hull)
        size_px = source["width_px"], source["height_px"]
        pixels = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * size_px
        matrix = np.reshape(source["transform"], (2, 3))
        return self.plane.xy_to_metres(pixels @ matrix[:, :2].T + matrix[:, 2])

    def widths(self) -> pd.DataFrame:
        """Return `stations`."""
        return self.stations


def read_result(result: "UserPath | Result", beside: GroundPlane | None = None) -> StoredResult:
    """Open a result folder, its GeoPackage, or what `segment` returned, and apply its review.

    If the result and `beside` are both on Earth, it is read into that plane.
    """
    if isinstance(result, str | PathLike):
        path = user_path(result)
        copies = []
        if path.is_dir():
            path /= "cracks.gpkg"
            copies = other_files_with_cracks(path)
        notices = [
            f"{name} also holds cracks, but only cracks.gpkg was read. If your review is in "
            f"{name}, give that file in place of the folder."
            for name in copies
        ]
        return _read(path, _read_summary(path), partial(read_layer, path), beside, notices)
    if not hasattr(result, "cracks"):
        raise GeocrackError(getattr(result, "folder", "RESULT"), "it is not one result", _GIVE_ONE)
    path = result.folder / "cracks.gpkg"
    if result.is_edited_on_disk():
        notice = (
            f"cracks.gpkg in {result.folder.name} has been edited, and was read in place of the "
            "layers in memory."
        )
        return _read(path, result.summary, partial(read_layer, path), beside, [notice])
    return _read(path, result.summary, lambda name: [getattr(result, name)], beside, [])


def _read(
    path: Path,
    summary: dict[str, Any],
    parts_of: Callable[[str], Iterable[GeoDataFrame]],
    beside: GroundPlane | None,
    notices: list[str],
) -> StoredResult:
    _require_scale(path.parent, summary)

    def layer(name: str) -> Iterable[GeoDataFrame]:
        return (with_standard_fields(part, name, path) for part in parts_of(name))

    crack_parts = iter(layer("cracks"))
    first_cracks = next(crack_parts)
    coverage = pd.concat(layer("coverage"), ignore_index=True)
    plane = _plane(path, summary, first_cracks, coverage)
    if beside and beside.centre and plane.centre:
        plane = beside
    parts = (_as_lines(_in_metres(part, plane)) for part in chain([first_cracks], crack_parts))
    cracks = _with_scale(pd.concat(parts, ignore_index=True), summary)
    stations = pd.concat((_located(part, plane) for part in layer("stations")), ignore_index=True)
    reviewed = apply_review(cracks, stations, path)
    if reviewed.copies:
        lines = "1 line lies" if reviewed.copies == 1 else f"{reviewed.copies} lines lie"
        notices = [
            *notices,
            f"In {path.parent.name}, {lines} exactly on others, as after pasting twice. Each crack "
            "is counted once, unless all its copies are rejected.",
        ]
    is_rejected = (reviewed.cracks["review"] == "rejected").to_numpy()
    geometries = np.asarray(reviewed.cracks.geometry.array)
    table = _numbered(reviewed.cracks[~is_rejected], reviewed.cracks["crack_id"].max())
    areas = _usable_areas(_in_metres(pd.concat(layer("areas"), ignore_index=True), plane), path)
    is_kept_area = areas["review"] != "rejected"
    return StoredResult(
        folder=path.parent,
        summary=summary,
        crs=coverage.crs,
        plane=plane,
        lines=geometries[~is_rejected],
        cracks=table.reset_index(drop=True),
        stations=_stations_of(table, reviewed),
        coverage=_usable_coverage(_in_metres(coverage, plane), summary),
        areas=areas[is_kept_area].reset_index(drop=True),
        rejected_areas=np.asarray(areas.geometry.array[~is_kept_area.to_numpy()]),
        rejected=geometries[is_rejected],
        notices=notices,
    )


def _read_summary(geopackage: Path) -> dict[str, Any]:
    path = geopackage.with_name("summary.json")
    if geopackage.suffix.lower() != ".gpkg" and geopackage.exists():
        raise GeocrackError(geopackage, "it is not a result", NOT_A_RESULT)
    if not geopackage.exists():
        if geopackage.with_name("index.csv").exists():
            raise GeocrackError(geopackage.parent, "it holds a result for each picture", _GIVE_ONE)
        raise GeocrackError(geopackage, "it does not exist", NOT_A_RESULT)
    try:
        summary = json.loads(path.read_bytes())
        version = summary["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = "it is damaged" if path.exists() else "it does not exist"
        raise GeocrackError(path, cause, "Keep a result's files together, as written") from error
    if version not in range(1, FORMAT_VERSION + 1):
        cause = f"its format is version {version}, and this geocrack reads up to {FORMAT_VERSION}"
        raise GeocrackError(path, cause, "Upgrade geocrack")
    return summary


def _require_scale(folder: Path, summary: dict[str, Any]) -> None:
    if summary.get("pixel_mm") is not None:
        return
    remedy = "Run `geocrack segment` or `geocrack trace` again with --gsd, such as --gsd 2mm"
    notices = [text for source in summary.get("sources", []) for text in source.get("notices", [])]
    if any("oblique" in text for text in notices):
        remedy = "No one scale fits an oblique photo. Use an orthomosaic, or photograph square on"
    raise GeocrackError(folder, "it has no scale, so its cracks are in pixels", remedy)


def _plane(path: Path, summary: dict[str, Any], *layers: GeoDataFrame) -> GroundPlane:
    """Return the plane of ground metres for the CRS of the first layer."""
    crs = layers[0].crs
    source = (summary.get("sources") or [{}])[0]
    if source.get("metres_per_unit"):
        return GroundPlane(crs=crs, matrix=as_matrix(source["metres_per_unit"]))
    if not is_on_earth(crs):
        cause = "nothing says how long a unit of its coordinates is"
        raise GeocrackError(path, cause, "Make the result again, with --gsd if it asks for one")
    samples = [layer.geometry.array[:: len(layer) // 1000 + 1] for layer in layers]
    samples = [sample.to_crs(crs) if sample.crs else sample for sample in samples]
    xy: Floats = np.concatenate([shapely.get_coordinates(sample) for sample in samples])
    if not len(xy):
        raise GeocrackError(path, "it covers no ground", "Check the picture, and any --aoi")
    return GroundPlane.around(xy, crs, as_matrix(source.get("stretch", IDENTITY)))


def _in_crs(table: GeoDataFrame, crs: CRS | None) -> Geometries:
    geometries = table.geometry.array
    return np.asarray(geometries.to_crs(crs) if table.crs and crs else geometries)


def _in_metres(table: GeoDataFrame, plane: GroundPlane) -> GeoDataFrame:
    geometries = plane.to_metres(_in_crs(table, plane.crs))
    return GeoDataFrame(table.drop(columns="geometry"), geometry=geometries)


def _located(stations: GeoDataFrame, plane: GroundPlane) -> pd.DataFrame:
    """Return stations with columns `x` and `y` in the plane, which take less memory than points."""
    xy, row = shapely.get_coordinates(_in_crs(stations, plane.crs), return_index=True)
    x, y = plane.xy_to_metres(xy).T
    return pd.DataFrame(
        stations.drop(columns=["geometry", "along_px", "width_reason"]).iloc[row]
    ).assign(x=x, y=y)


def _as_lines(cracks: GeoDataFrame) -> GeoDataFrame:
    """Return a row for each LineString. The parts of a merged crack are joined where they meet."""
    cracks = cracks[cracks.length > 0]
    if (cracks.geom_type != "LineString").any():
        cracks = cracks.set_geometry(cracks.line_merge()).explode()
    widths = {name: cracks[name].where(cracks[name] >= 0) for name in WIDTH_FIELDS[:3]}
    return cracks.assign(**widths, crack_id=cracks["crack_id"].where(cracks["crack_id"] % 1 == 0))


def _with_scale(cracks: GeoDataFrame, summary: dict[str, Any]) -> GeoDataFrame:
    """Return `cracks` with the `pixel_mm` and `scale_error` of each one's image."""
    sources = pd.DataFrame(summary.get("sources", []), columns=["name", "pixel_mm", "scale_error"])
    own = sources.drop_duplicates("name").set_index("name").reindex(cracks["source"]).astype(float)
    return cracks.assign(
        pixel_mm=own["pixel_mm"].fillna(summary["pixel_mm"]).to_numpy(),
        scale_error=own["scale_error"].to_numpy(),
    )


def _usable_coverage(coverage: GeoDataFrame, summary: dict[str, Any]) -> GeoDataFrame:
    coverage = coverage.set_geometry(coverage.make_valid(method="structure", keep_collapsed=False))
    coverage["area_m2"] = coverage.area
    for name in ("pixel_mm", "smallest_width_mm"):  # a polygon drawn in QGIS has neither
        coverage[name] = coverage[name].where(coverage[name] > 0, summary[name])
    return coverage[coverage["area_m2"] > 0].reset_index(drop=True)


def _usable_areas(areas: GeoDataFrame, path: Path) -> GeoDataFrame:
    """Return the areas with valid outlines, true areas and unique ids."""
    areas = areas.set_geometry(areas.make_valid(method="structure", keep_collapsed=False))
    areas = areas[areas.area > 0]
    ids = _unique_ids(areas["area_id"], areas["area_id"].max())
    has_no_type = areas["type"].isna() & (areas["review"] != "rejected")
    if has_no_type.any():
        cause = f"area {ids[has_no_type].iloc[0]} of its layer areas has no type"
        raise GeocrackError(path, cause, "Give it one, such as pothole or patch, or reject it")
    return areas.assign(area_id=ids, area_m2=areas.area)


def _unique_ids(ids: pd.Series, last_id: float) -> pd.Series:
    """Return `ids`, with new ones that follow `last_id` in place of null and repeated ones."""
    needs_id = ids.isna() | ids.duplicated()
    return ids.mask(needs_id, np.nan_to_num(last_id) + needs_id.cumsum()).astype("int64")


def _numbered(cracks: GeoDataFrame, last_id: float) -> pd.DataFrame:
    """Return the table `StoredResult.cracks`. New ids follow `last_id`."""
    return pd.DataFrame(cracks[_KEPT_FIELDS + _REVIEW_FLAGS]).assign(
        crack_id=_unique_ids(cracks["crack_id"], last_id),
        stored_id=cracks["crack_id"],
        width_reason=cracks["width_reason"].mask(cracks["width_resolved"], None),
        length_m=cracks.length,
    )


def _stations_of(cracks: pd.DataFrame, reviewed: ReviewedCracks) -> pd.DataFrame:
    """Return the table `StoredResult.stations`, for `cracks` that are indexed as in `reviewed`."""
    row = cracks.index.get_indexer(reviewed.stations["row"])
    crack_id = cracks["crack_id"].to_numpy()[row[row >= 0]]
    stations = reviewed.stations.loc[row >= 0, ["along_m", "width_mm"]].assign(crack_id=crack_id)
    return stations.take(np.lexsort([stations["along_m"], crack_id])).reset_index(drop=True)
