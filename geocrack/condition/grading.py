"""The severity of each crack and of each area of pattern cracking.

Grading adds these columns to a table. Severities are places in the standard's `severities`.

- `severity`: the best estimate.
- `mildest`, `worst`: what it could be, given the 90% bound on the width.
- `unclassed`: true where nothing usable grades it. It is still scored as its `severity`.
- `estimated`: true where the rule is geocrack's, and not the standard's.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.layout import Layout
from geocrack.condition.pieces import geometry_of
from geocrack.condition.severity_rules import Grading
from geocrack.condition.standard import ALLIGATOR, BLOCK, EDGE, TRANSVERSE, Standard
from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import largest, turned, unit
from geocrack.geo.polygons import SLIVER_M2, polygonal
from geocrack.geo.polylines import Polylines

GRADES = ["severity", "mildest", "worst"]
WIDTHS = ["graded_mm", "narrowest_mm", "widest_mm"]
"""The width from which each of `GRADES` follows."""

# These were chosen by judgement.
_LEAST_LENGTH_M = 0.5
"""With less crack than this in a unit, an area is graded by the cracks of its whole pattern."""
_TOUCHING_M = 0.02
"""Cracks this close are branches of one another, and have no spacing."""


def grade_lines(
    entries: pd.DataFrame, pieces: pd.DataFrame, lines: NDArray, standard: Standard
) -> pd.DataFrame:
    """Return `entries` with the grades of the cracks that lie outside every pattern."""
    kind = entries["type"].to_numpy()
    is_line = (entries["pattern"] < 0).to_numpy()
    rules = [
        (standard.linear, is_line),
        (standard.transverse, is_line & (kind == TRANSVERSE)),
        (standard.edge, is_line & (kind == EDGE)),
    ]
    spacing_m = np.full(len(entries), np.nan)
    if reach_m := max((m for rule, _ in rules if rule for m in rule.spacing_m), default=0):
        asked = entries["piece"].to_numpy()[is_line]
        spacing_m[is_line] = _spacing_m(geometry_of(lines, pieces), pieces, asked, reach_m)
    return _graded(entries, spacing_m, rules, standard)


def _spacing_m(geometry: NDArray, pieces: pd.DataFrame, asked: NDArray, reach_m: float) -> Floats:
    """Straight across from a piece's middle to the next crack of its type that it does not meet."""
    lines = Polylines(geometry[asked])
    middle = lines.points_at((lines.start + lines.end) / 2)
    across = turned(unit(lines.points_at(lines.end) - lines.points_at(lines.start))) * reach_m
    probes = shapely.linestrings(np.stack([middle - across, middle + across], axis=1))
    probe, other = shapely.STRtree(geometry).query(probes, predicate="intersects")

    own = asked[probe]
    kind = pieces["type"].to_numpy()
    crack = pieces["crack"].to_numpy()
    counts = (kind[own] == kind[other]) & (crack[own] != crack[other])
    counts[counts] = ~shapely.dwithin(geometry[own[counts]], geometry[other[counts]], _TOUCHING_M)
    crossings = shapely.intersection(probes[probe[counts]], geometry[other[counts]])
    distance_m = shapely.distance(shapely.points(middle[probe[counts]]), crossings)
    return -largest(probe[counts], -distance_m, len(asked), np.nan)


def patterns_by_unit(patterns: pd.DataFrame, entries: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return the part of each pattern on the surveyed ground of each unit, ready for grading.

    Rows have the pattern's columns, `unit`, `pattern`, their area as `quantity`, and the `length_m`
    and the mean `WIDTHS` of their open cracks. An area is `sealed` if most of its cracks are.
    """
    outlines = patterns["geometry"].to_numpy()
    pattern, owner = layout.areas.tree.query(outlines, predicate="intersects")
    geometry = polygonal(shapely.intersection(outlines[pattern], layout.surveyed[owner]))
    areas = patterns.iloc[pattern].assign(
        unit=owner, pattern=pattern, geometry=geometry, quantity=shapely.area(geometry)
    )
    areas = areas[areas["quantity"] > SLIVER_M2].reset_index(drop=True)

    keys = ["unit", "pattern"]
    members = entries[(entries["pattern"] >= 0) & entries["seen"]]
    open_m = members["length_m"] * ~members["sealed"]
    measured_m = open_m * members["graded_mm"].notna()
    sums = members[WIDTHS].mul(measured_m, axis=0).join(members[[*keys, "length_m"]])
    sums = sums.assign(open_m=open_m, measured_m=measured_m)
    in_unit = areas[keys].join(sums.groupby(keys).sum(), on=keys)
    in_pattern = areas[["pattern"]].join(sums.groupby("pattern").sum(), on="pattern")
    used = in_unit.where(in_unit["length_m"] >= _LEAST_LENGTH_M, in_pattern, axis=0)
    widths = used[WIDTHS].div(used["measured_m"].where(used["measured_m"] > 0), axis=0)
    return areas.join(widths).assign(
        length_m=in_unit["length_m"].fillna(0), sealed=used["open_m"] < used["length_m"] / 2
    )


def grade_patterns(areas: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """Return the rows of `patterns_by_unit` with their grades."""
    kind = areas["type"].to_numpy()
    rules = [
        (standard.block, kind == BLOCK),
        (standard.alligator, kind == ALLIGATOR),
        (standard.parallel, (kind == ALLIGATOR) & (areas["breakup"] == 0).to_numpy()),
    ]
    return _graded(areas, areas["piece_m"].to_numpy(), rules, standard)


def _graded(
    table: pd.DataFrame,
    spacing_m: Floats,
    rules: Sequence[tuple[Grading | None, Flags]],
    standard: Standard,
) -> pd.DataFrame:
    """Each rule grades some rows, and the last one wins. An unknown width may be of any class."""
    widths_mm = table[WIDTHS].fillna({"graded_mm": 0, "narrowest_mm": 0, "widest_mm": np.inf})
    grades = np.zeros((len(table), len(GRADES)), np.int8)
    estimated = np.zeros(len(table), bool)
    for rule, rows in rules:
        if rule:
            classes = [rule.classes(mm[rows], spacing_m[rows]) for mm in widths_mm.to_numpy().T]
            grades[rows] = np.take(standard.codes_of(rule.severities), np.column_stack(classes))
            estimated[rows] = rule.estimated

    is_sealed = table["sealed"].to_numpy()
    mildest = standard.severities[0]
    once_sealed = [standard.sealed.get(name, mildest) for name in standard.severities]
    grades[is_sealed] = np.take(standard.codes_of(once_sealed), grades[is_sealed])
    return table.assign(
        **dict(zip(GRADES, grades.T, strict=True)),
        unclassed=table["graded_mm"].isna() & ~is_sealed,
        estimated=estimated,
    )
