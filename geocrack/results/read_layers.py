"""Reading a result's layers back from its GeoPackage."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nanoarrow as na
import numpy as np
import pandas as pd
import pyogrio
from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError, DataSourceError

from geocrack.core.errors import GeocrackError

NOT_A_RESULT = "Give a folder that `geocrack segment` or `geocrack trace` wrote"
_NUMBERS = ("float", "double", "int16", "int32", "int64")


def read_layer(path: Path, name: str, **options: Any) -> GeoDataFrame:
    with _source(path, name) as source:
        return pyogrio.read_dataframe(source, name, force_2d=True, on_invalid="fix", **options)


def read_numbers(
    path: Path, name: str, columns: Sequence[str], rows: int
) -> Iterator[pd.DataFrame]:
    """Some columns as floats with NaN for null, indexed by feature id, so many rows at a time.

    Through Arrow, that is eight times as fast as `read_layer`.
    """
    yield pd.DataFrame(columns=columns, index=pd.RangeIndex(0), dtype=float)  # for an empty layer
    options = {"read_geometry": False, "return_fids": True, "batch_size": rows}
    with (
        _source(path, name) as source,
        pyogrio.raw.open_arrow(source, layer=name, columns=columns, **options) as (_, stream),
    ):
        for batch in na.c_array_stream(stream):
            fids, *fields = (_floats(child) for child in batch.children)
            names = [child.name for child in batch.schema.children][1:]
            yield pd.DataFrame(dict(zip(names, fields, strict=True)), index=fids.astype(int))


@contextmanager
def _source(path: Path, name: str) -> Iterator[Path | bytes]:
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            # pyogrio takes what precedes a "!" for an archive.
            yield path.read_bytes() if "!" in str(path.absolute()) else path.absolute()
    except (DataLayerError, DataSourceError) as error:
        cause = f"its layer {name} cannot be read ({str(error).split(';')[0]})"
        raise GeocrackError(path, cause, NOT_A_RESULT) from error


def _floats(array: Any) -> np.ndarray:
    if (view := array.view()).storage_type not in _NUMBERS:  # another program saved them as text
        return np.array(na.Array(array).to_pylist(), float)
    values = np.array(view.buffer(1), float)[: len(array)]
    if view.null_count:
        is_known = np.unpackbits(np.frombuffer(view.buffer(0), np.uint8), bitorder="little")
        values[is_known[: len(array)] == 0] = np.nan
    return values
