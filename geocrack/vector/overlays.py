"""The user's own lines and polygons, in a result's ground metres."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from geocrack.core.errors import GeocrackError
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.geo.polygons import disjoint, dissolved, polygonal
from geocrack.vector.read import closed, read_layers

Overlay: TypeAlias = str | PathLike[str] | GeoDataFrame | GeoSeries

_STEP_M = 50
"""A line that is straight in its own CRS may bend in ours, so long segments are divided."""
_IDS = ("unit_?id", "id", "unit", ".*_id", "name", ".*id", "code|label|ref|section|block|segment")


def name_of(overlay: Overlay, option: str) -> str:
    return option if hasattr(overlay, "geometry") else str(overlay)


def read_lines(lines: Overlay, plane: GroundPlane, notices: list[str]) -> GeoDataFrame:
    """A row for each LineString, indexed by the feature that it is a part of."""
    parts = _read(lines, "--road", 1, plane, notices).explode()
    return parts[parts.length > 0]


def read_units(
    units: Overlay, plane: GroundPlane, id_field: str | None, notices: list[str]
) -> GeoDataFrame:
    """Polygons that do not overlap, with `unit_id` as text or integers, `start_m` and `end_m`."""
    name, table = name_of(units, "--units"), _read(units, "--units", 2, plane, notices)
    id_field = find_field(table, id_field, name) if id_field else _likely_id(table)
    if id_field is None:
        notices.append(
            f"The units of {name} were numbered in order. Name their ids with --id-field."
        )
    ids = pd.Series(np.arange(len(table)) + 1) if id_field is None else as_labels(table[id_field])
    if ids.isna().any():
        cause = f"its field {id_field} is empty for polygon {ids.isna().argmax() + 1}"
        raise GeocrackError(name, cause, "Fill it in, or choose another with --id-field")
    group, ids = pd.factorize(ids)
    if len(ids) < len(table):
        notices.append(f"Polygons of {name} that share an id were joined into one unit.")
    drawn = polygonal(shapely.make_valid(table.geometry.array, method="structure"))
    drawn = dissolved(drawn, group, len(ids))
    polygons = disjoint(drawn, np.round(shapely.area(drawn), 1))
    if (is_lost := shapely.is_empty(polygons)).any():
        cause = f"unit {ids[is_lost.argmax()]} has no ground of its own"
        raise GeocrackError(name, cause, "Remove polygons that repeat or enclose the others")
    if (shared_m2 := (shapely.area(drawn) - shapely.area(polygons)).sum()) > 0.1:
        notices.append(
            f"Units overlap by {shared_m2:,.1f} m², which went to the smaller of each pair."
        )
    first = table.iloc[np.unique(group, return_index=True)[1]].rename(columns=str.lower)
    chainage = first.reindex(columns=["start_m", "end_m"]).apply(pd.to_numeric, errors="coerce")
    return GeoDataFrame(chainage.reset_index(drop=True).assign(unit_id=ids), geometry=polygons)


def as_labels(values: pd.Series) -> pd.Series:
    """Whole numbers stay so, and anything else is text. A blank is null."""
    if pd.api.types.is_numeric_dtype(values) and (values.dropna() % 1 == 0).all():
        return values.astype("Int64")
    return values.astype("string").str.strip().replace("", None)


def find_field(table: pd.DataFrame, wanted: str, name: str) -> str:
    """In any letter case."""
    fields = [field for field in table if field != "geometry"]
    for field in sorted(fields, key=lambda field: field != wanted):
        if field.lower() == wanted.strip().lower():
            return field
    remedy = f"Use one of {', '.join(fields)}" if fields else "Add one"
    raise GeocrackError(name, f"it has no field {wanted}", remedy)


def fields_like(table: pd.DataFrame, patterns: Sequence[str]) -> list[str]:
    """Those with no blanks whose names match, in the order of the patterns."""
    named = (field for p in patterns for field in table if re.fullmatch(p, field, re.IGNORECASE))
    return [field for field in named if as_labels(table[field]).notna().all()]


def _likely_id(table: pd.DataFrame) -> str | None:
    fields = fields_like(table, _IDS)
    return next((f for f in fields if table[f].is_unique or f.lower() == "unit_id"), None)


def _read(
    overlay: Overlay, option: str, dimension: int, plane: GroundPlane, notices: list[str]
) -> GeoDataFrame:
    name, kind = name_of(overlay, option), ("lines", "polygons")[dimension - 1]
    if isinstance(overlay, GeoDataFrame | GeoSeries):
        layers = {"": GeoDataFrame(geometry=overlay) if overlay.ndim == 1 else overlay}
    else:
        path, _, chosen = name.partition("|layername=")
        layers = read_layers(Path(path))
        if chosen and chosen not in layers:
            raise GeocrackError(path, f"it has no layer {chosen}", f"Use {', '.join(layers)}")
        layers = {chosen: layers[chosen]} if chosen else layers
    found = {key: _of_dimension(table, dimension) for key, table in layers.items()}
    found = {key: table for key, table in found.items() if len(table)}
    if not found:
        other = "--units" if dimension == 1 else "--road"
        raise GeocrackError(name, f"it holds no {kind}", f"Check the file, or give it as {other}")
    found = {option: found[option[2:]]} if option[2:] in found else found
    if len(found) > 1 and not name.lower().endswith((".kml", ".kmz")):  # whose layers are folders
        cause = f"it has several layers of {kind} ({', '.join(found)})"
        raise GeocrackError(name, cause, f'Choose one, as in "{name}|layername={min(found)}"')
    table = pd.concat(found.values(), ignore_index=True)
    return in_plane(table, plane, name, notices)


def _of_dimension(table: GeoDataFrame, dimension: int) -> GeoDataFrame:
    shapes = table.geometry.force_2d()
    shapes = (
        GeoSeries(list(map(closed, shapes)), shapes.index, shapes.crs) if dimension == 2 else shapes
    )
    fields = table.drop(columns=table.geometry.name).rename(columns=str)
    keep = (shapely.get_dimensions(shapes.array) == dimension) & ~shapes.is_empty.to_numpy()
    return GeoDataFrame(fields, geometry=shapes.array)[keep]


def in_plane(
    table: GeoDataFrame, plane: GroundPlane, name: str, notices: list[str]
) -> GeoDataFrame:
    crs = table.crs
    is_placed = crs is not None and is_on_earth(crs) and is_on_earth(plane.crs)
    if not is_placed and crs != plane.crs:
        notices.append(f"{name} was taken to be in the result's own coordinates.")

    def moved(shapes: GeoSeries) -> np.ndarray:
        return plane.to_metres((shapes.to_crs(plane.crs) if is_placed else shapes).array)

    rough = moved(table.geometry)
    if not np.isfinite(shapely.get_coordinates(rough)).all():
        cause = f"its coordinates do not fit {(crs if is_placed else plane.crs).name}"  # type: ignore[union-attr]
        raise GeocrackError(
            name, cause, "Save it with its true CRS, and only the part near the survey"
        )
    step = _STEP_M * shapely.length(table.geometry.array) / np.maximum(shapely.length(rough), 1e-9)
    is_curved = plane.centre is not None and shapely.length(rough).sum() < 1e8
    fine = moved(table.segmentize(np.maximum(step, 1e-9))) if is_curved else rough
    return GeoDataFrame(table.drop(columns=table.geometry.name), geometry=np.asarray(fine))


def read_unit_polygons(
    units: Overlay, plane: GroundPlane, id_field: str | None
) -> tuple[GeoDataFrame, list[str]]:
    """Read the polygons of `--units`, and return them with any notices."""
    notices: list[str] = []
    return read_units(units, plane, id_field, notices), notices


def to_ground_plane(
    table: GeoDataFrame, plane: GroundPlane, name: str
) -> tuple[GeoDataFrame, list[str]]:
    """Reproject a table to ground metres, and return it with any notices."""
    notices: list[str] = []
    return in_plane(table, plane, name, notices), notices
