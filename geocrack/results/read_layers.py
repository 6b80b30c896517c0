"""A result's layers as tables with the usual field names and types, however they were saved."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyogrio
from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import LAYERS, REVIEW_STATES, Field
from geocrack.core.units import parse_length
from geocrack.results.findings import empty_layer
from geocrack.vector.paths import pyogrio_path
from geocrack.vector.table import as_decimals, field_name

NOT_A_RESULT = "Give a folder that `geocrack segment` or `geocrack trace` wrote"

ROWS_AT_ONCE = 100_000
"""A layer is read and projected in parts, so that it is never held twice."""

_REQUIRED_FIELDS = {
    "cracks": ["crack_id", "review", "sealed", "width_mean_mm", "width_error_mm", "width_resolved"],
    "stations": ["crack_id", "along_m", "width_mm"],
    "coverage": [],
    "areas": ["type"],
}
_SIGNS_OF_A_COPY = {
    "cracks": ({"crack_id", "width_mean_mm"}, ("Line", "Curve", "Unknown")),
    "areas": ({"area_id", "type"}, ("Polygon", "Surface", "Unknown")),
    "coverage": ({"smallest_width_mm"}, ("Polygon", "Surface", "Unknown")),
}
"""For each layer that reviewers edit, the fields and kinds of geometry that mark a copy of it."""
_BLANK = ("", "null", "none", "nan")
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n", *_BLANK), False),
}
_REVIEWS = {state: state for state in REVIEW_STATES} | dict.fromkeys(_BLANK, REVIEW_STATES[0])


class StoredLayer(NamedTuple):
    """Where a GeoPackage keeps one of a result's layers, which its reviewer may have changed."""

    table: str
    crs: CRS | None


def read_layer(path: Path, name: str) -> Iterator[GeoDataFrame]:
    """Yield one of a result's layers from its GeoPackage, in one or more parts indexed by fid.

    A layer that was renamed is still found. Raises `GeocrackError` if there are two versions.
    """
    with _opened(path, name) as source:
        if name == "areas" and not _versions(source, name):  # as in format 1
            yield empty_layer(name, None)
            return
        layer = _only_version(source, path, name)
        for start in count(0, ROWS_AT_ONCE):
            # Arrow reads stations several times as fast, but cannot read a reviewer's arcs.
            part = _read(
                source,
                layer,
                skip_features=start,
                max_features=ROWS_AT_ONCE,
                fid_as_index=True,
                use_arrow=name == "stations" and find_spec("pyarrow") is not None,
            )
            yield part
            if len(part) < ROWS_AT_ONCE:
                return


def stored_layers(path: Path) -> dict[str, StoredLayer]:
    """Return those of a result's layers that its GeoPackage has, by their usual names."""
    with _opened(path, "cracks") as source, warnings.catch_warnings(action="ignore"):
        tables = {name: versions[0] for name in LAYERS if (versions := _versions(source, name))}
        systems = {name: pyogrio.read_info(source, tables[name])["crs"] for name in tables}
    return {name: StoredLayer(tables[name], crs and CRS(crs)) for name, crs in systems.items()}


def columns_for(field: str, kind: Field, columns: Iterable[str]) -> list[str]:
    """Return the columns that have a field's name or else its label, in any letter case."""
    names = {column: field_name(column) for column in columns}
    wanted = field if field in names.values() else field_name(kind.label)
    return [column for column, name in names.items() if name == wanted]


def notices_of_copies(path: Path) -> list[str]:
    """Return a notice for each GeoPackage beside `path` that holds a copy of the layer `cracks`."""
    names = []
    for other in sorted(path.parent.glob("*.gpkg")):
        with suppress(GeocrackError), _opened(other, "cracks") as source:
            if other.name != path.name and _versions(source, "cracks"):
                names.append(other.name)
    return [
        f"{name} also holds cracks, but only cracks.gpkg was read. If your review is in {name}, "
        "give that file in place of the folder."
        for name in names
    ]


def with_standard_fields(table: GeoDataFrame, name: str, path: Path) -> GeoDataFrame:
    """Return the layer `name` with exactly its own fields, and with numbers and flags as such.

    A field is found in any letter case, or by its label. Numbers may be text with a decimal comma
    or a unit. A missing field is null, or an error if the answer depends on it.
    """
    columns = {}
    for field, kind in LAYERS[name].fields.items():
        found = columns_for(field, kind, table)
        if len(found) > 1:
            cause = f"its layer {name} has both the fields {found[0]} and {found[1]}"
            raise GeocrackError(path, cause, "Delete the one that is not to be used")
        if not found and len(table) and field in _REQUIRED_FIELDS[name]:
            remedy = f"If that field was renamed, name it {field} again"
            raise GeocrackError(path, f"its layer {name} has no field {field}", remedy)
        values = table[found[0]] if found else pd.Series(np.nan, table.index)
        columns[field] = _converted(values.rename(field), kind.dtype, path)
    return GeoDataFrame(columns, geometry=table.geometry.array)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Path]:
    try:
        with pyogrio_path(path) as source:
            yield source
    except (DataLayerError, DataSourceError) as error:
        cause = f"its layer {name} cannot be read ({str(error).split(';')[0]})"
        raise GeocrackError(path, cause, NOT_A_RESULT) from error


def _read(source: Path, layer: str, **options: Any) -> GeoDataFrame:
    with warnings.catch_warnings(action="ignore"):  # of geometry types that GDAL converts
        return pyogrio.read_dataframe(source, layer, force_2d=True, on_invalid="fix", **options)


def _versions(source: Path, name: str) -> list[str]:
    """Return the layers of a GeoPackage that are the layer `name`, or a copy of it."""
    fields, geometries = _SIGNS_OF_A_COPY.get(name, (set(), ()))
    with warnings.catch_warnings(action="ignore"):
        layers = [
            layer
            for layer, geometry in pyogrio.list_layers(source)
            if layer.lower() == name
            or (
                any(kind in str(geometry) for kind in geometries)
                and fields <= set(map(field_name, pyogrio.read_info(source, layer)["fields"]))
            )
        ]
    return sorted(layers, key=lambda layer: layer.lower() != name)


def _only_version(source: Path, path: Path, name: str) -> str:
    first, *others = _versions(source, name) or [name]
    for other in others:
        if not _read(source, other).equals(_read(source, first)):
            cause = f"its layers {first} and {other} are different versions of the {name}"
            remedy = f"Keep the one that holds your review as {name}, and delete the other"
            raise GeocrackError(path, cause, remedy)
    return first


def _converted(values: pd.Series, dtype: str, path: Path) -> pd.Series:
    if values.name == "review":
        return _looked_up(values, _REVIEWS, path, f"Use {', '.join(REVIEW_STATES)}")
    if dtype == "str":
        return _tidied(values)
    if dtype == "bool" and pd.api.types.is_numeric_dtype(values):
        return values.astype(float).fillna(0) != 0
    if dtype == "bool":
        return _looked_up(values, _FLAGS, path, "Use true or false").astype(bool)
    if pd.api.types.is_numeric_dtype(values):
        return values.astype(float)
    text = _as_text(values)
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    if str(values.name).endswith("_mm"):
        has_unit = numbers.isna() & ~text.isin(_BLANK)
        numbers[has_unit] = text[has_unit].map(lambda cell: _mm(cell, values.name, path))
    return numbers


def _tidied(values: pd.Series) -> pd.Series:
    """Return text without its outer spaces, None for a blank, and "Spall " as the type spall."""
    codes, distinct = pd.factorize(values)
    texts = [str(value).strip() for value in distinct]
    if values.name == "type":
        texts = [field_name(text) for text in texts]
    tidy = [None if text.lower() in _BLANK else text for text in texts]
    return pd.Series(np.array([*tidy, None], object)[codes], values.index, object)


def _as_text(values: pd.Series) -> pd.Series:
    return values.astype("string").fillna("").str.strip().str.lower()


def _looked_up(values: pd.Series, meanings: dict[str, Any], path: Path, remedy: str) -> pd.Series:
    text = _as_text(values)
    if unknown := set(text.unique()) - set(meanings):
        raise GeocrackError(path, f"its field {values.name} holds {min(unknown)!r}", remedy)
    return text.map(meanings).astype(object)


def _mm(text: str, field: object, path: Path) -> float:
    """Return a length that has a unit in millimetres, rounded so that 10.2 mm is just 10.2."""
    try:
        return float(f"{1000 * parse_length(as_decimals(text.lstrip('± ')), str(field)):.15g}")
    except GeocrackError as error:
        cause = f"its field {field} holds {text!r}, which is not a width"
        raise GeocrackError(path, cause, "Type one number, in millimetres") from error
