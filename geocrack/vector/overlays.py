"""The user's centre lines and survey units, in a result's ground metres."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.core.errors import GeocrackError
from geocrack.geo.frame import transformer
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.geo.polygons import disjoint, dissolved, polygonal
from geocrack.vector.fields import as_labels, fields_like, find_field, refuse_undecoded
from geocrack.vector.layers import Overlay, choice_error, layers_of, name_of
from geocrack.vector.read import MEASURES, VectorLayer

__all__ = ["Overlay", "name_of", "read_lines", "read_unit_polygons", "to_ground_plane"]

_ID_FIELDS = (
    *("unit_?id", "id", "unit", "(?!gml_).*_id", "name", ".*id"),
    "code|label|ref|section|block|segment",
)
_LONGEST_SEGMENT_M = 50
"""A segment that is straight in its own CRS may curve in ours, so longer ones are divided."""
_MOST_DIVIDED_M = 1e8
"""A file with more length than this is in the wrong CRS, and dividing it would fill the memory."""
_NO_MEASURE = -1e38
"""A shapefile marks a missing M value by a number below this."""


def read_lines(road: Overlay, plane: GroundPlane) -> tuple[GeoDataFrame, list[str]]:
    """Read the lines of `--road` in ground metres, and return them with any notices.

    There is a row for each LineString, indexed by the feature that it is a part of. The third
    coordinate of each vertex is its M value, and is not finite where it has none.
    """
    table, notices = _one_layer(layers_of(road, "--road", "lines"), road, "--road", "lines")
    measured = _measures_as_z(table.geometry.to_numpy(), table.pop(MEASURES))
    table = table.set_geometry(measured, crs=table.crs).explode()
    table, crs_notices = to_ground_plane(table, plane, name_of(road, "--road"))
    return table[(table.geom_type == "LineString") & (table.length > 0)], notices + crs_notices


def read_unit_polygons(
    units: Overlay, plane: GroundPlane, id_field: str | None
) -> tuple[GeoDataFrame, list[str]]:
    """Read the polygons of `--units` in ground metres, and return them with any notices.

    The polygons do not overlap. They have `unit_id`, as text or integers, and `start_m` and
    `end_m`, which are null unless the file has those fields.
    """
    name = name_of(units, "--units")
    layers = layers_of(units, "--units", "polygons")
    table, notices = _one_layer(layers, units, "--units", "polygons")
    table, crs_notices = to_ground_plane(table, plane, name)
    labels, id_notices = _unit_ids(table, id_field, name)
    notices += crs_notices + id_notices

    unit, ids = pd.factorize(labels)
    if len(ids) < len(table):
        notices.append(f"Polygons of {name} that share an id were joined into one unit.")
    valid = polygonal(shapely.make_valid(table.geometry.array, method="structure"))
    drawn = dissolved(valid, unit, len(ids))
    polygons = disjoint(drawn, priority=np.round(shapely.area(drawn), 1))
    is_lost = shapely.is_empty(polygons)
    if is_lost.any():
        cause = f"unit {ids[is_lost.argmax()]} has no ground of its own"
        raise GeocrackError(name, cause, "Remove polygons that repeat or enclose the others")
    shared_m2 = (shapely.area(drawn) - shapely.area(polygons)).sum()
    if shared_m2 > 0.1:
        notices.append(
            f"Units overlap by {shared_m2:,.1f} m², which went to the smaller of each pair."
        )
    first_rows = table.iloc[np.unique(unit, return_index=True)[1]].rename(columns=str.lower)
    fields = first_rows.reindex(columns=["start_m", "end_m"]).apply(pd.to_numeric, errors="coerce")
    fields = fields.reset_index(drop=True).assign(unit_id=ids)
    return GeoDataFrame(fields, geometry=polygons), notices


def to_ground_plane(
    table: GeoDataFrame, plane: GroundPlane, name: str
) -> tuple[GeoDataFrame, list[str]]:
    """Reproject the table called `name` to ground metres, and return it with any notices.

    If either it or the result has no place on Earth, it is taken to be in the result's CRS.
    """
    is_placed = is_on_earth(table.crs) and is_on_earth(plane.crs)
    crs = table.crs if is_placed else plane.crs
    notices = []
    if not is_placed and table.crs != plane.crs:
        notices.append(f"{name} was taken to be in the result's own coordinates.")

    def to_metres(vertices: NDArray) -> NDArray:
        """A third coordinate may be an M value, which a change of datum must not shift."""
        xy = vertices[:, :2]
        if is_placed:
            xy = np.column_stack(transformer(crs, plane.crs).transform(*xy.T))
        return np.column_stack([plane.xy_to_metres(xy), vertices[:, 2:]])

    shapes = np.asarray(table.geometry.array)
    moved = shapely.transform(shapes, to_metres, include_z=True)
    if not np.isfinite(shapely.get_coordinates(moved)).all():
        cause = f"its coordinates do not fit {crs.name if crs else 'the result'}"
        remedy = "Save it with its true CRS, and only the part near the survey"
        raise GeocrackError(name, cause, remedy)
    length_m = shapely.length(moved)
    if plane.centre is not None and length_m.sum() < _MOST_DIVIDED_M:
        units_per_m = shapely.length(shapes) / np.maximum(length_m, 1e-9)
        with np.errstate(invalid="ignore"):  # between missing M values
            divided = shapely.segmentize(shapes, np.maximum(_LONGEST_SEGMENT_M * units_per_m, 1e-9))
        moved = shapely.transform(divided, to_metres, include_z=True)
    return GeoDataFrame(table.drop(columns=table.geometry.name), geometry=moved), notices


def _one_layer(
    layers: list[VectorLayer], overlay: Overlay, option: str, kind: str
) -> tuple[GeoDataFrame, list[str]]:
    """The only layer, the one named like the option, or all the folders of a KML file."""
    layers = [layer for layer in layers if f"--{layer.name}" == option] or layers
    file = layers[0].file
    is_kml = file.suffix.lower() == ".kml" and all(layer.file == file for layer in layers)
    if len(layers) > 1 and not is_kml:
        raise choice_error(name_of(overlay, option), layers, kind)
    notices = []
    if layers[0].is_encoding_in_doubt:
        notices.append(
            f"The encoding of the text in {file.name} is not certain. If names look wrong, write "
            f"the true one, such as GBK or 1251, in a text file {file.stem}.cpg beside it."
        )
    return pd.concat([layer.table for layer in layers], ignore_index=True), notices


def _measures_as_z(lines: NDArray, measures: pd.Series) -> NDArray:
    """As a third coordinate, M values stay with their vertices when lines are divided."""
    sizes = shapely.get_num_coordinates(lines)
    z = np.concatenate(
        [
            np.full(size, np.nan) if values is None else values
            for size, values in zip(sizes, measures, strict=True)
        ]
    )
    xy = shapely.get_coordinates(lines)
    # A chainage equation repeats a vertex with another M value, and GEOS would drop the repeat.
    is_equation = np.r_[False, ~np.diff(xy, axis=0).any(axis=1) & (abs(np.diff(z)) > 0)]
    xy[is_equation] = np.nextafter(xy[is_equation], np.inf)
    z[~(z > _NO_MEASURE)] = -np.inf  # GEOS takes a line that starts with NaN for two-dimensional
    return shapely.set_coordinates(shapely.force_3d(lines), np.column_stack([xy, z]))


def _unit_ids(table: pd.DataFrame, id_field: str | None, name: str) -> tuple[pd.Series, list[str]]:
    """Each polygon's id, from `id_field` or else from a field that looks like one."""
    numbers = pd.Series(np.arange(len(table)) + 1)
    field = find_field(table, id_field, name) if id_field else _likely_id_field(table)
    if field is None:
        notice = f"The units of {name} were numbered in order. Name their ids with --id-field."
        return numbers, [notice]
    ids = as_labels(table[field])
    refuse_undecoded(ids, name)
    if ids.notna().all():
        return ids, []
    if id_field:
        cause = f"its field {field} is empty for polygon {ids.isna().argmax() + 1}"
        raise GeocrackError(name, cause, "Fill it in, or choose another with --id-field")
    notice = f"Units of {name} whose {field} is blank were named by their place in the file."
    return ids.astype("string").fillna("Unnamed " + numbers.astype("string")), [notice]


def _likely_id_field(table: pd.DataFrame) -> str | None:
    for field in fields_like(table, _ID_FIELDS):
        if field.lower() == "unit_id" or as_labels(table[field]).dropna().is_unique:
            return field
    return None
