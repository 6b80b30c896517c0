"""Tie points: places that the user has found in both results."""

import re
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from geocrack.change.similarity import SCALES, Similarity
from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Floats
from geocrack.core.units import format_length
from geocrack.geo.frame import transformer
from geocrack.geo.polylines import Points, as_points
from geocrack.results.read import StoredResult
from geocrack.vector.table import field_name, numbers, read_typed_table

TiePoints: TypeAlias = str | PathLike[str] | pd.DataFrame

_EXAMPLE = "old_x,old_y,new_x,new_y"
# QGIS's Georeferencer saves sourceX, sourceY, mapX and mapY.
_SIDES = ("old|before|from|source|1", "new|after|to|map|2")
_AXES = ("x|e|east|easting|col|column|lon|longitude", "y|n|north|northing|row|lat|latitude")
_COLUMNS = [
    f"(?:(?:{side})_?(?:{axis})|(?:{axis})_?(?:{side}))(?:_m|_ft|_px)?"
    for side in _SIDES
    for axis in _AXES
]
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_ANY_SITE_M = 100
_LARGEST_MISFIT = 0.05
"""As a share of the distance that the points span."""


def tied_frames(
    ties: TiePoints, old: StoredResult, new: StoredResult, reach_m: float
) -> Similarity:
    """The similarity through the points, which are in each result's own coordinates."""
    name, cells = _read(ties)
    before, after = _placed(cells.iloc[:, :2], old, name), _placed(cells.iloc[:, 2:], new, name)
    frames = Similarity.through(before, after)
    misfits = np.abs(frames.apply(before) - after)
    if (
        misfits.max()
        > min(reach_m, _LARGEST_MISFIT * 2 * np.abs(after - after.mean()).max()) + 1e-3
    ):
        worst = f"line {cells.index[misfits.argmax()]} by {format_length(misfits.max())}"
        cause = f"its points miss any shift, turn and scale ({worst})"
        raise GeocrackError(name, cause, "Correct the point that is wrong")
    if not SCALES[0] / 5 < frames.scale < SCALES[1] * 5:
        cause = f"its points make the old result {frames.scale:.3g} times as large"
        raise GeocrackError(name, cause, "Give each result's own coordinates, as QGIS shows them")
    return frames


def _named(names: list[str]) -> list[list[str]]:
    return [[name for name in names if re.fullmatch(column, name)] for column in _COLUMNS]


def _read(ties: TiePoints) -> tuple[str, pd.DataFrame]:
    if isinstance(ties, pd.DataFrame):
        name, cells = "tie_points", ties.rename(columns=field_name).astype(str)
        cells = cells.set_axis(np.arange(len(cells)) + 1)
    else:
        name = str(ties)
        cells = read_typed_table(Path(ties), lambda names: all(_named(names)), _EXAMPLE)
    columns = _named(list(cells))
    if any(len(found) != 1 for found in columns):
        raise GeocrackError(name, "it needs each of four columns once", f"Name them {_EXAMPLE}")
    if "enable" in cells:
        cells = cells[cells["enable"] != "0"]
    cells = cells[[column for [column] in columns]]
    table = cells.apply(numbers, name=name)
    is_blank = table.isna().any(axis=1)
    if table.empty or is_blank.any():
        cause = "it has no points" if table.empty else f"line {is_blank.idxmax()} lacks a number"
        raise GeocrackError(name, cause, f"Give each point as {_EXAMPLE}")
    if len(table) > 2 and np.allclose(table[:-1].sum(), table.iloc[-1], rtol=1e-6):
        cause = f"line {table.index[-1]} is the sum of the lines above"
        raise GeocrackError(name, cause, "Remove it")
    return name, cells


def _placed(cells: pd.DataFrame, stored: StoredResult, name: str) -> Points:
    """One result's two columns. 1.250 is refused where 1250 would lie on the result too."""
    xy = cells.apply(numbers, name=name).to_numpy(float)
    may_be_grouped = cells.map(_THOUSANDS.fullmatch).notna().to_numpy()
    has_decimals = (cells.map(lambda text: "." in text) & (xy % 1 != 0)).to_numpy()
    if may_be_grouped.any() and not (has_decimals & ~may_be_grouped).any():
        _, apart = _in_metres(np.where(may_be_grouped, 1000 * xy, xy), stored)
        if (apart < 1).all():
            row, column = np.argwhere(may_be_grouped)[0]
            text = cells.iloc[row, column]
            cause = f"line {cells.index[row]}: the point in {text} could mark decimals or thousands"
            raise GeocrackError(name, cause, f"Write {text}0 or {text.replace('.', '')}")
    metres, apart = _in_metres(xy, stored)
    is_near = apart < 5 + _ANY_SITE_M / _size_m(stored)
    if not is_near.all():
        cause = f"line {cells.index[is_near.argmin()]} lies far from {stored.folder}"
        raise GeocrackError(name, cause, "Give each result's own coordinates, as QGIS shows them")
    return metres


def _in_metres(xy: Floats, stored: StoredResult) -> tuple[Points, Floats]:
    """The points, and how far each is from the middle of the coverage, in its diagonals."""
    if stored.is_unplaced:
        xy = np.c_[xy[:, 0], -abs(xy[:, 1])]  # a photo's rows, with or without QGIS's minus
    if stored.crs != stored.plane.crs:
        xy = np.column_stack(transformer(stored.crs, stored.plane.crs).transform(*xy.T))
    metres = as_points(stored.plane.xy_to_metres(xy))
    return metres, abs(metres - _corners(stored).mean()) / _size_m(stored)


def _corners(stored: StoredResult) -> Points:
    return as_points(stored.coverage.total_bounds.reshape(2, 2))


def _size_m(stored: StoredResult) -> float:
    return abs(np.diff(_corners(stored))[0])
