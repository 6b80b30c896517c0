"""Measuring and grading what a reviewer has drawn besides cracks: potholes, rutting, spalls.

Defects of different types may overlap, and each is recorded in full. Ground that two of one type
share counts once, at the worse severity.
"""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.distress_types import TYPES
from geocrack.condition.grading import GRADES, with_given_severities
from geocrack.condition.layout import Layout
from geocrack.condition.standard import Standard
from geocrack.core.pixels import Floats
from geocrack.geo.polygons import SLIVER_M2, disjoint, polygonal, without

LINE_WIDTH_M = 0.3048
"""The strip that a line stands for as an area: by custom, a square foot to the foot."""


def defects_by_unit(defects: pd.DataFrame, layout: Layout, standard: Standard) -> pd.DataFrame:
    """Return the part of each defect in each `unit`, with grades and `quantity`.

    A defect that is in no unit has one row, with unit -1. One that lies wholly inside a defect that
    hides it has one row, with no quantity.
    """
    kind = defects["type"].to_numpy()
    unit_of = np.array([standard.quantity_unit_of(name) for name in TYPES])[kind]
    shapes = _shaped(defects["geometry"].to_numpy(), unit_of)
    recorded = _recorded(shapes, defects, unit_of == "m2", standard)

    is_hidden = shapely.is_empty(recorded)
    is_whole = (unit_of == "count") | is_hidden
    row, unit = layout.areas.tree.query(recorded[~is_whole], "intersects")
    row = np.flatnonzero(~is_whole)[row]
    parts = shapely.intersection(recorded[row], layout.areas.polygons[unit])
    is_area = unit_of[row] == "m2"
    parts[is_area] = polygonal(parts[is_area])
    quantity = np.where(is_area, shapely.area(parts), shapely.length(parts))
    split = pd.DataFrame({"row": row, "unit": unit, "geometry": parts, "quantity": quantity})
    split = split[quantity > SLIVER_M2]

    rest = np.setdiff1d(np.arange(len(defects)), split["row"])
    inside = shapely.get_coordinates(shapely.point_on_surface(shapes[rest]))
    whole = pd.DataFrame(
        {"row": rest, "unit": layout.areas.holding(inside), "geometry": shapes[rest]}
    )
    whole["quantity"] = (_quantities(shapes, kind, unit_of, standard) * ~is_hidden)[rest]
    rows = pd.concat([split, whole], ignore_index=True)
    rows = rows.join(_graded(defects.drop(columns="geometry"), standard), on="row")
    return rows.assign(length_m=0.0, sealed=False, either=False, estimated=False, is_reviewed=True)


def _shaped(shapes: NDArray, unit_of: NDArray) -> NDArray:
    """Lines for what is measured by length, and polygons for the rest, however each was drawn."""
    shapes = shapes.copy()
    is_line = shapely.get_dimensions(shapes) == 1
    widened = is_line & (unit_of != "m")
    shapes[widened] = shapely.buffer(shapes[widened], LINE_WIDTH_M / 2, cap_style="flat")
    for row in np.flatnonzero(~is_line & (unit_of == "m")):
        corners = shapely.get_coordinates(shapely.oriented_envelope(shapes[row]))
        middles = (corners[:-1] + corners[1:]) / 2
        axes = shapely.linestrings([middles[::2], middles[1::2]])
        shapes[row] = axes[shapely.length(axes).argmax()]
    return shapes


def _recorded(
    shapes: NDArray, defects: pd.DataFrame, is_area: NDArray, standard: Standard
) -> NDArray:
    """The shapes less what is counted under another defect."""
    kind = defects["type"].to_numpy()
    shapes = shapes.copy()
    for code in np.unique(kind[is_area]):
        rows = kind == code
        shapes[rows] = disjoint(shapes[rows], -defects["given_severity"].to_numpy()[rows])
    hides_all = np.array([standard.distress(name).hides == "everything" for name in TYPES])[kind]
    shapes[~hides_all] = without(shapes[~hides_all], shapes[hides_all])
    return shapes


def _quantities(shapes: NDArray, kind: NDArray, unit_of: NDArray, standard: Standard) -> Floats:
    area_m2 = shapely.area(shapes)
    each_m2 = np.array([standard.distress(name).each_m2 or np.inf for name in TYPES])[kind]
    count = np.maximum(np.round(area_m2 / each_m2, 1), 1)
    return np.select([unit_of == "m2", unit_of == "m"], [area_m2, shapely.length(shapes)], count)


def _graded(defects: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """With no severity from the reviewer, a defect is scored at the middle of those it may have."""
    usual = []
    for name in TYPES:
        codes = standard.codes_of(standard.distress(name).severities or [])
        codes = codes or standard.scorable_severities(name)
        usual.append((codes[(len(codes) - 1) // 2], codes[0], codes[-1]))
    grades = pd.DataFrame(np.array(usual, np.int8)[defects["type"]], columns=GRADES)
    grades["unclassed"] = grades["mildest"] != grades["worst"]
    return with_given_severities(defects.join(grades).assign(estimated=False), standard)
