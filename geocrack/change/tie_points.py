"""Tie points: places that the user has found in both results."""

import re
from typing import TypeAlias

import numpy as np
import pandas as pd

from geocrack.change.similarity import Similarity
from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath
from geocrack.core.pixels import Floats
from geocrack.core.units import format_length
from geocrack.geo.frame import transformer
from geocrack.geo.polylines import Points, as_points
from geocrack.results.read import StoredResult
from geocrack.vector.table import field_name, numbers, read_typed_table

TiePoints: TypeAlias = UserPath | pd.DataFrame

_EXAMPLE = "old_x,old_y,new_x,new_y"
_USE_OWN_COORDINATES = "Give each result's own coordinates, as QGIS shows them"
# QGIS's Georeferencer saves sourceX, sourceY, mapX and mapY.
_SIDES = ("old|before|from|source|1", "new|after|to|map|2")
_AXES = ("x|e|east|easting|col|column|lon|longitude", "y|n|north|northing|row|lat|latitude")
_COLUMNS = [
    f"(?:(?:{side})_?(?:{axis})|(?:{axis})_?(?:{side}))(?:_m|_ft|_px)?"
    for side in _SIDES
    for axis in _AXES
]
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_LARGEST_MISFIT_SHARE = 0.05
"""How far a point may miss the fit, as a share of the distance that the points span."""


def frame_from_tie_points(
    tie_points: TiePoints, old: StoredResult, new: StoredResult, max_offset_m: float
) -> Similarity:
    """Return the similarity through tie points, which are in each result's own coordinates."""
    name = "tie_points" if isinstance(tie_points, pd.DataFrame) else str(tie_points)
    cells = _read_cells(tie_points, name)
    before = _locate(cells.iloc[:, :2], old, name)
    after = _locate(cells.iloc[:, 2:], new, name)
    frame = Similarity.through(before, after)
    misfits_m = np.abs(frame.apply(before) - after)
    span_m = 2 * np.abs(after - after.mean()).max()
    if misfits_m.max() > min(max_offset_m, _LARGEST_MISFIT_SHARE * span_m) + 1e-3:
        worst = f"line {cells.index[misfits_m.argmax()]} by {format_length(misfits_m.max())}"
        cause = f"its points miss any shift, turn and scale ({worst})"
        raise GeocrackError(name, cause, "Correct the point that is wrong")
    if not 0.1 < frame.scale < 10:
        cause = f"its points make the old result {frame.scale:.3g} times as large"
        raise GeocrackError(name, cause, _USE_OWN_COORDINATES)
    return frame


def _columns_among(names: list[str]) -> list[list[str]]:
    return [[name for name in names if re.fullmatch(column, name)] for column in _COLUMNS]


def _read_cells(tie_points: TiePoints, name: str) -> pd.DataFrame:
    """Return the four coordinates of each point as text, indexed by line number."""
    if isinstance(tie_points, pd.DataFrame):
        cells = tie_points.rename(columns=field_name).astype(str)
        cells = cells.set_axis(np.arange(len(cells)) + 1)
    else:
        cells = read_typed_table(tie_points, lambda names: all(_columns_among(names)), _EXAMPLE)
    columns = _columns_among(list(cells))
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
    if _ends_with_totals(table.to_numpy()):
        cause = f"line {table.index[-1]} is the sum of the lines above"
        raise GeocrackError(name, cause, "Remove it")
    return cells


def _ends_with_totals(rows: Floats) -> bool:
    """Return whether the last row is the sum of the others, and is no tie point.

    A rectangle's last corner can be the sum of other corners too, but it fits them.
    """
    if len(rows) < 3 or not np.allclose(rows[:-1].sum(axis=0), rows[-1], rtol=1e-6):
        return False
    before, after = as_points(rows[:, :2]), as_points(rows[:, 2:])
    predicted = Similarity.through(before[:-1], after[:-1]).apply(before)
    misfits = np.abs(predicted - after)
    return bool(misfits[-1] > 3 * misfits[:-1].max() + 1e-3 * after[:-1].std())


def _locate(cells: pd.DataFrame, result: StoredResult, name: str) -> Points:
    """Return one result's two columns in metres. 1.250 is refused where 1250 would fit too."""
    corners = as_points(result.coverage.total_bounds.reshape(2, 2))
    diagonal_m = abs(corners[1] - corners[0])
    xy = cells.apply(numbers, name=name).to_numpy(float)
    may_be_grouped = cells.map(_THOUSANDS.fullmatch).notna().to_numpy()
    has_decimals = (cells.map(lambda text: "." in text) & (xy % 1 != 0)).to_numpy()
    if may_be_grouped.any() and not (has_decimals & ~may_be_grouped).any():
        if_grouped = _in_metres(np.where(may_be_grouped, 1000 * xy, xy), result)
        if (abs(if_grouped - corners.mean()) < diagonal_m).all():
            row, column = np.argwhere(may_be_grouped)[0]
            text = cells.iloc[row, column]
            cause = f"line {cells.index[row]}: the point in {text} could mark decimals or thousands"
            raise GeocrackError(name, cause, f"Write {text}0 or {text.replace('.', '')}")
    points = _in_metres(xy, result)
    is_near = abs(points - corners.mean()) < 5 * diagonal_m + 100  # a benchmark may lie outside
    if not is_near.all():
        cause = f"line {cells.index[is_near.argmin()]} lies far from {result.folder}"
        raise GeocrackError(name, cause, _USE_OWN_COORDINATES)
    return points


def _in_metres(xy: Floats, result: StoredResult) -> Points:
    if result.is_unplaced:
        xy = np.c_[xy[:, 0], -abs(xy[:, 1])]  # a photo's rows, with or without QGIS's minus
    if result.crs != result.plane.crs:
        xy = np.column_stack(transformer(result.crs, result.plane.crs).transform(*xy.T))
    return as_points(result.plane.xy_to_metres(xy))
