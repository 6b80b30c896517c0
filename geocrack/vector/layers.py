"""Choosing the layers of lines or polygons that the user means."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Literal, TypeAlias

import numpy as np
import shapely
from geopandas import GeoDataFrame, GeoSeries

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.vector.read import MEASURES, VectorLayer, read_vector

Overlay: TypeAlias = str | PathLike[str] | GeoDataFrame | GeoSeries
"""A table, or a path that may name a layer as QGIS does: "roads.gpkg|layername=centre"."""

_CAD_FIELDS = ["Layer", "EntityHandle", "EntityHand"]
"""GDAL reads a drawing as one layer with these fields. A shapefile shortens the second."""


def name_of(overlay: Overlay, option: str) -> str:
    """Return what a message calls an overlay: its path, or the `option` that gave the table."""
    return option if hasattr(overlay, "geometry") else str(overlay)


def layers_of(
    overlay: Overlay, option: str, kind: Literal["lines", "polygons"], *, fields: bool = True
) -> list[VectorLayer]:
    """Read the layers that hold `kind`, with only those features, in two dimensions.

    Lines come with their M values. If a CAD drawing has several such layers the user must choose
    one, since most of them are kerbs, frames and labels. Without `fields`, few or none are read.
    """
    name = name_of(overlay, option)
    chosen = ""
    if isinstance(overlay, GeoDataFrame | GeoSeries):
        layers = [VectorLayer(name=option, table=_with_measures(overlay))]
    elif isinstance(overlay, str | PathLike):
        path, _, chosen = name.partition("|layername=")
        layers = read_vector(path, None if fields else _CAD_FIELDS, measures=kind == "lines")
    else:
        cause = f"{type(overlay).__name__} has no CRS"
        raise UsageError(option, cause, "Give a file, a GeoDataFrame or a GeoSeries")
    layers = [replace(layer, table=_features_of(layer.table, kind)) for layer in layers]
    layers = [layer for layer in layers if len(layer.table)]
    if not layers:
        remedy = (
            "Draw polygons, or buffer your lines" if kind == "polygons" else "Draw centre lines"
        )
        raise GeocrackError(
            name, f"it holds no {kind}", f"Check that it is the right file. {remedy}"
        )
    cad_layers = [part for layer in layers for part in _cad_layers(layer)]
    if chosen:
        return _named(chosen, layers, cad_layers, path, kind)
    if len(cad_layers) > 1:
        raise choice_error(name, cad_layers, kind)
    return layers


def choice_error(name: str, layers: list[VectorLayer], kind: str) -> GeocrackError:
    """The error that asks the user to choose one of several layers."""
    names = [layer.name for layer in layers]
    cause = f"it has several layers of {kind} ({', '.join(names)})"
    return GeocrackError(name, cause, f'Choose one, as in "{name}|layername={min(names)}"')


def _named(
    chosen: str, layers: list[VectorLayer], cad_layers: list[VectorLayer], path: str, kind: str
) -> list[VectorLayer]:
    """The layer of that name in any letter case, or else the layers of the file of that name."""
    for candidates in (cad_layers, layers):
        if found := [layer for layer in candidates if layer.name.lower() == chosen.lower()]:
            return found
    if found := [layer for layer in layers if layer.file.as_posix().endswith(f"/{chosen}")]:
        return found
    names = ", ".join(layer.name for layer in cad_layers or layers)
    raise GeocrackError(path, f"it has no layer {chosen} that holds {kind}", f"Use one of {names}")


def _cad_layers(layer: VectorLayer) -> Iterator[VectorLayer]:
    """The layers of a CAD drawing. Any other layer gives none."""
    layer_field, *handle_fields = _CAD_FIELDS
    if layer_field in layer.table and layer.table.columns.isin(handle_fields).any():
        for name, table in layer.table.groupby(layer_field):
            yield replace(layer, name=str(name), table=table)


def _with_measures(given: GeoDataFrame | GeoSeries) -> GeoDataFrame:
    table = GeoDataFrame(geometry=given) if isinstance(given, GeoSeries) else given.copy()
    table[MEASURES] = [
        shapely.get_coordinates(shape, include_m=True)[:, 2] if has_m else None
        for shape, has_m in zip(table.geometry, shapely.has_m(table.geometry.array), strict=True)
    ]
    return table


def _features_of(table: GeoDataFrame, kind: str) -> GeoDataFrame:
    shapes = shapely.force_2d(np.asarray(table.geometry.array))
    if kind == "polygons":  # CAD draws an area as a closed line
        is_outline = shapely.is_ring(shapes)
        shapes[is_outline] = [shapely.Polygon(ring.coords) for ring in shapes[is_outline]]
    dimension = 2 if kind == "polygons" else 1
    is_wanted = (shapely.get_dimensions(shapes) == dimension) & ~shapely.is_empty(shapes)
    fields = table.drop(columns=table.geometry.name).rename(columns=str)
    return GeoDataFrame(fields, geometry=shapes, crs=table.crs)[is_wanted]
