"""A result's layers as its reviewer left them, brought up to date in memory.

`read_result` and `update` both start from here, so a survey is the same before and after an update.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import FORMAT_VERSION
from geocrack.core.pixels import Flags, Floats
from geocrack.geo.frame import IDENTITY, as_matrix
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.geo.polygons import repaired
from geocrack.geo.polylines import Geometries
from geocrack.results.files import Summary
from geocrack.results.read_layers import NOT_A_RESULT, read_layer, with_standard_fields
from geocrack.results.review import apply_review
from geocrack.results.spot_check import SpotCheck, read_spot_check
from geocrack.results.typed_widths import WIDTH_FIELDS

GIVE_ONE = "Give one of the results inside its folder"

_SAME_CRACK_PX, _LEAST_SHARED_PX = 2, 30
"""Two lines that stay this close for this long follow one crack. Chosen by judgement."""
_SAME_AREA = 2e-3
"""An area in the ground plane and one from the pixels differ by far less than this share."""

_VERDICT = ["review", "type", "severity", "note"]

LayerParts = Callable[[str], Iterable[GeoDataFrame]]
"""Gives the layer of a name, in one or more parts."""


@dataclass(frozen=True, kw_only=True)
class EditedLayers:
    """Every row of a result, rejected or not, with geometry in `plane` and with its `fid`.

    A result with no scale is read as if its pixels were 1 mm.
    """

    plane: GroundPlane
    crs: CRS | None
    """Of `coverage` as it is stored. A reviewer may have saved `cracks` in another."""
    cracks: GeoDataFrame
    """As `ReviewedCracks` has them, with a unique `crack_id` and the `stored_id` that it had."""
    stations: pd.DataFrame
    """Those that lie on a line, with its `row` in `cracks`. New ones have no `fid`."""
    station_fids: pd.Series
    """Of all that were read."""
    areas: GeoDataFrame
    """With `is_stale` true where the stored number or area no longer holds, as in `coverage`.

    `is_copy` marks one that was pasted twice.
    """
    coverage: GeoDataFrame
    spot_check: SpotCheck | None
    notices: list[str]


def read_edits(
    path: Path,
    summary: Summary,
    parts_of: LayerParts | None = None,
    beside: GroundPlane | None = None,
) -> EditedLayers:
    """Read the GeoPackage at `path`, or else `parts_of`, and apply its review.

    If the result and `beside` are both on Earth, it is read into that plane.
    """

    def layer(name: str) -> Iterable[GeoDataFrame]:
        for part in parts_of(name) if parts_of else read_layer(path, name):
            yield _with_pixels_as_mm(with_standard_fields(part, name, path), summary)

    crack_parts = iter(layer("cracks"))
    first_cracks = next(crack_parts)
    coverage = pd.concat(layer("coverage"))
    plane = _plane(path, summary, first_cracks, coverage)
    if beside and beside.centre and plane.centre:
        plane = beside
    parts = (_as_lines(_in_metres(part, plane)) for part in chain([first_cracks], crack_parts))
    cracks = _with_scale(pd.concat(parts, ignore_index=True), summary)
    stations = pd.concat((_located(part, plane) for part in layer("stations")), ignore_index=True)
    measure = partial(_measure_in_plane, path.parent, summary, plane, coverage.crs)
    station_fids = stations["fid"]
    cracks, stations = apply_review(cracks, stations, measure, path)

    priority = np.lexsort([cracks["review"] == "rejected", cracks["is_copy"]])
    crack_id = _unique_ids(cracks["crack_id"].take(priority))
    cracks = cracks.assign(crack_id=crack_id, stored_id=cracks["crack_id"])
    areas = _usable_areas(_in_metres(pd.concat(layer("areas")), plane), summary, path)
    counted = (table[~table["is_copy"]] for table in (cracks, areas))
    return EditedLayers(
        plane=plane,
        crs=coverage.crs,
        cracks=cracks,
        stations=stations,
        station_fids=station_fids,
        areas=areas,
        coverage=_usable_coverage(_in_metres(coverage, plane), summary),
        spot_check=None if parts_of else read_spot_check(path, plane, *counted),
        notices=[f"In {path.parent.name}, {text}" for text in _doubts(cracks)],
    )


def _doubts(cracks: GeoDataFrame) -> Iterator[str]:
    """Yield what a reviewer should know about the lines that were pasted, drawn or reshaped."""
    if copies := cracks["is_copy"].sum():
        lines = "1 line lies" if copies == 1 else f"{copies} lines lie"
        yield (
            f"{lines} exactly on others, as after pasting twice. Each crack is counted once, "
            "unless all its copies are rejected."
        )
    is_counted = ~cracks["is_copy"] & (cracks["review"] != "rejected")
    drawn = cracks[is_counted & cracks["edited"] & cracks["confidence"].isna()]
    if drawn.empty:
        return
    counted = cracks[is_counted]
    reach = drawn.buffer(drawn["pixel_mm"] / 1000 * _SAME_CRACK_PX, cap_style="flat")
    own, other = counted.sindex.query(reach, "intersects")
    shared_m = shapely.length(shapely.intersection(reach.array[own], counted.geometry.array[other]))
    first, second = drawn["crack_id"].to_numpy()[own], counted["crack_id"].to_numpy()[other]
    is_twice = (first != second) & (
        shared_m > drawn["pixel_mm"].to_numpy()[own] / 1000 * _LEAST_SHARED_PX
    )
    if pairs := [f"{a} along {b}" for a, b in zip(first[is_twice], second[is_twice], strict=True)]:
        yield (
            f"a drawn line runs along another crack ({', '.join(pairs[:5])}), so that stretch is "
            "counted twice. Reject or trim one of the two."
        )


def read_summary(geopackage: Path) -> Summary:
    """Return the summary of the result whose GeoPackage this is, or say why it is no result."""
    path = geopackage.with_name("summary.json")
    if geopackage.suffix.lower() != ".gpkg" and geopackage.exists():
        raise GeocrackError(geopackage, "it is not a result", NOT_A_RESULT)
    if not geopackage.exists():
        if geopackage.with_name("index.csv").exists():
            raise GeocrackError(geopackage.parent, "it holds a result for each picture", GIVE_ONE)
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


def _measure_in_plane(
    folder: Path,
    summary: Summary,
    plane: GroundPlane,
    crs: CRS | None,
    lines: Geometries,
    is_snapped: Flags,
) -> tuple[Geometries, pd.DataFrame]:
    """A `Measure` for lines in `plane`. `crs` is the one that the result was written in."""
    from geocrack.results.line_measurer import LineMeasurer  # most results have no need of it

    with LineMeasurer(folder, summary, crs, lines_crs=plane.crs) as measurer:
        cracks, stations = measurer.measure(plane.to_layer(lines), is_snapped)
    stations = _with_pixels_as_mm(stations, summary).assign(row=stations["crack_id"] - 1)
    stations[["x", "y"]] = plane.xy_to_metres(stations[["x", "y"]].to_numpy())
    return plane.to_metres(np.asarray(cracks.geometry.array)), stations


def _with_pixels_as_mm(table: pd.DataFrame, summary: Summary) -> pd.DataFrame:
    """Return a layer with its metric fields made from those in pixels, if it has no scale."""
    if summary["pixel_mm"] is not None:
        return table
    if "along_px" in table:
        return table.assign(along_m=table["along_px"] / 1000, width_mm=table["width_px"])
    if "length_px" in table:
        unknown = dict.fromkeys(["width_max_mm", "width_error_mm"], np.nan)
        length_m = table["length_px"] / 1000
        return table.assign(length_m=length_m, width_mean_mm=table["width_mean_px"], **unknown)
    return table


def _plane(path: Path, summary: Summary, *layers: GeoDataFrame) -> GroundPlane:
    """Return the plane of ground metres for the CRS of the first layer."""
    crs = layers[0].crs
    source = (summary.get("sources") or [{}])[0]
    if summary["pixel_mm"] is None:
        to_pixels = np.linalg.inv(np.reshape(source["transform"], (2, 3))[:, :2])
        return GroundPlane(crs=crs, matrix=as_matrix(to_pixels / 1000))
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
    return GeoDataFrame(table.drop(columns="geometry"), geometry=geometries).reset_index(
        names="fid"
    )


def _located(stations: GeoDataFrame, plane: GroundPlane) -> pd.DataFrame:
    """Return stations with columns `x` and `y` in the plane, which take less memory than points."""
    xy, row = shapely.get_coordinates(_in_crs(stations, plane.crs), return_index=True)
    x, y = plane.xy_to_metres(xy).T
    return (
        pd.DataFrame(stations.drop(columns="geometry").iloc[row])
        .assign(x=x, y=y)
        .reset_index(names="fid")
    )


def _as_lines(cracks: GeoDataFrame) -> GeoDataFrame:
    """Return a row for each LineString. The parts of a merged crack are joined where they meet."""
    cracks = cracks[cracks.length > 0]
    if (cracks.geom_type != "LineString").any():
        cracks = cracks.set_geometry(cracks.line_merge()).explode()
    widths = {name: cracks[name].where(cracks[name] >= 0) for name in WIDTH_FIELDS[:3]}
    return cracks.assign(**widths, crack_id=cracks["crack_id"].where(cracks["crack_id"] % 1 == 0))


def _with_scale(cracks: GeoDataFrame, summary: Summary) -> GeoDataFrame:
    """Return `cracks` with the `pixel_mm` and `scale_error` of each one's image."""
    sources = pd.DataFrame(summary.get("sources", []), columns=["name", "pixel_mm", "scale_error"])
    own = sources.drop_duplicates("name").set_index("name").reindex(cracks["source"]).astype(float)
    return cracks.assign(
        pixel_mm=own["pixel_mm"].fillna(summary["pixel_mm"] or 1).to_numpy(),
        scale_error=own["scale_error"].to_numpy(),
    )


def _usable_coverage(coverage: GeoDataFrame, summary: Summary) -> GeoDataFrame:
    coverage = coverage.set_geometry(repaired(coverage.geometry))
    coverage["is_stale"] = _has_new_area(coverage, summary)
    coverage["area_m2"] = coverage.area
    for name in ("pixel_mm", "smallest_width_mm"):  # a polygon drawn in QGIS has neither
        coverage[name] = coverage[name].where(coverage[name] > 0, summary[name] or np.nan)
    return coverage[coverage["area_m2"] > 0].reset_index(drop=True)


def _usable_areas(areas: GeoDataFrame, summary: Summary, path: Path) -> GeoDataFrame:
    """Return the areas with valid outlines, true areas and unique ids."""
    areas = areas.set_geometry(repaired(areas.geometry))
    areas = areas[areas.area > 0]
    ids = _unique_ids(areas["area_id"])
    has_no_type = areas["type"].isna() & (areas["review"] != "rejected")
    if has_no_type.any():
        cause = f"area {ids[has_no_type].iloc[0]} of its layer areas has no type"
        raise GeocrackError(path, cause, "Give it one, such as pothole or patch, or reject it")
    return areas.assign(
        area_id=ids,
        area_m2=areas.area,
        is_copy=areas.assign(geometry=areas.normalize())
        .to_wkb()
        .duplicated(["geometry", *_VERDICT]),
        is_stale=(ids != areas["area_id"]) | _has_new_area(areas, summary),
    )


def _has_new_area(table: GeoDataFrame, summary: Summary) -> Flags:
    is_same = np.isclose(table.area, table["area_m2"], rtol=_SAME_AREA, atol=0)
    return ~is_same & (summary["pixel_mm"] is not None)


def _unique_ids(ids: pd.Series) -> pd.Series:
    """Return `ids`, with new ones in place of those that are null or repeated."""
    needs_id = ids.isna() | ids.duplicated()
    return ids.mask(needs_id, np.nan_to_num(ids.max()) + needs_id.cumsum()).astype("int64")
