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

from geocrack.condition.distress_types import TYPES
from geocrack.condition.indices import WorstSeverity
from geocrack.condition.layout import Layout
from geocrack.condition.pieces import geometry_of
from geocrack.condition.severity_rules import Grading
from geocrack.condition.standard import ALLIGATOR, BLOCK, EDGE, TRANSVERSE, Standard
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import largest, turned, unit
from geocrack.geo.polygons import SLIVER_M2, polygonal
from geocrack.geo.polylines import Polylines

GRADES = ["severity", "mildest", "worst"]
WIDTHS = ["graded_mm", "narrowest_mm", "widest_mm"]
"""The width from which each of `GRADES` follows."""

_KEYS = ["unit", "pattern"]
_UNKNOWN_BREAKUP = {"breakup": 1, "breakup_least": 0, "breakup_most": 2}
"""The stages that give `GRADES` to alligator cracking with too few traced cracks to tell."""

# These were chosen by judgement.
_LEAST_LENGTH_M = 0.5
"""With less crack than this in a unit, an area is graded by the cracks of its whole pattern."""
_TOUCHING_M = 0.02
"""Cracks this close are branches of one another, and have no spacing."""


def grade_lines(
    entries: pd.DataFrame, pieces: pd.DataFrame, lines: NDArray, layout: Layout, standard: Standard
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
    grades, estimated = _by_rules(entries, spacing_m, rules, standard)
    if standard.overhead and layout.radius_m:
        piece_is_overhead = layout.is_overhead(geometry_of(lines, pieces))
        is_overhead = np.bincount(pieces["entry"], piece_is_overhead) > 0
        overhead, _ = _by_rules(entries, spacing_m, [(standard.overhead, is_overhead)], standard)
        grades = np.maximum(grades, overhead)
    is_unclassed = entries["graded_mm"].isna().to_numpy()
    return _graded(entries, grades, is_unclassed, estimated, standard)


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


def patterns_by_unit(
    patterns: pd.DataFrame, entries: pd.DataFrame, layout: Layout, standard: Standard
) -> pd.DataFrame:
    """Return the part of each block or alligator pattern in each unit, ready for grading.

    Rows have the pattern's columns, `unit`, `pattern`, their area as `quantity`, and what their
    cracks tell: `length_m`, `WIDTHS`, `sealed`, `is_resolved`, `is_reviewed` and any
    `given_severity`. Only a reviewer's area counts outside the coverage.
    """
    patterns = patterns[patterns["type"].isin([BLOCK, ALLIGATOR])].reset_index(names="pattern")
    row, owner = layout.areas.tree.query(patterns["geometry"].to_numpy(), predicate="intersects")
    areas = patterns.iloc[row].assign(unit=owner)
    ground = np.where(areas["area"] >= 0, layout.areas.polygons[owner], layout.surveyed[owner])
    geometry = polygonal(shapely.intersection(areas["geometry"].to_numpy(), ground))
    areas = areas.assign(geometry=geometry, quantity=shapely.area(geometry))
    areas = areas[areas["quantity"] > SLIVER_M2].reset_index(drop=True)

    members = entries[(entries["pattern"] >= 0) & entries["seen"]]
    in_unit = areas[_KEYS].join(_of_cracks(members, _KEYS, standard), on=_KEYS)
    whole = areas[["pattern"]].join(_of_cracks(members, ["pattern"], standard), on="pattern")
    has_own = in_unit["length_m"] >= _LEAST_LENGTH_M
    used = pd.concat([in_unit[has_own], whole[~has_own]]).sort_index().astype(float)
    by_cracks = used["given_severity"].fillna(-1)
    return areas.join(used[WIDTHS]).assign(
        length_m=in_unit["length_m"].fillna(0),
        sealed=used["sealed_share"] > 0.5,
        is_resolved=used["resolved_share"] > 0.5,
        is_reviewed=(areas["area"] >= 0) | (used["reviewed_share"] > 0.5),
        given_severity=areas["given_severity"].where(areas["given_severity"] >= 0, by_cracks),
    )


def _of_cracks(members: pd.DataFrame, keys: list[str], standard: Standard) -> pd.DataFrame:
    """For each group of cracks, means by length. A severity is given if most of them have one."""
    groups = [members[key] for key in keys]

    def mean(values: pd.Series) -> pd.Series:
        length_m = members["length_m"] * values.notna()
        return (values * length_m).groupby(groups).sum() / length_m.groupby(groups).sum()

    widths_mm = members[WIDTHS].where(~members["sealed"] & members["graded_mm"].notna(), axis=0)
    table = pd.DataFrame({name: mean(widths_mm[name]) for name in WIDTHS})
    if isinstance(standard.index, WorstSeverity):  # fine cracks must not hide a wide one among them
        is_long = members["length_m"] >= _LEAST_LENGTH_M
        table = np.fmax(table, widths_mm.where(is_long, axis=0).groupby(groups).max())
    is_given = members["given_severity"] >= 0
    given = mean(members["given_severity"].where(is_given)).round()
    return table.assign(
        length_m=members["length_m"].groupby(groups).sum(),
        sealed_share=mean(members["sealed"]),
        resolved_share=mean(members["is_resolved"]),
        reviewed_share=mean(members["is_reviewed"]),
        given_severity=given.where(mean(is_given) > 0.5),
    )


def grade_patterns(areas: pd.DataFrame, layout: Layout, standard: Standard) -> pd.DataFrame:
    """Return the rows of `patterns_by_unit` with their grades."""
    is_alligator = (areas["type"] == ALLIGATOR).to_numpy()
    spacing_m = areas["piece_m"].to_numpy(float)
    rules = [
        (standard.linear, np.ones(len(areas), bool)),
        (standard.block, ~is_alligator),
        (standard.alligator, is_alligator),
        (standard.parallel, is_alligator & (areas["breakup"] == 0).to_numpy()),
    ]
    grades, estimated = _by_rules(areas, spacing_m, rules, standard)
    if standard.overhead and layout.radius_m:
        rows = layout.is_overhead(areas["geometry"].to_numpy())
        overhead, _ = _by_rules(areas, spacing_m, [(standard.overhead, rows)], standard)
        grades = np.maximum(grades, overhead)
    is_unclassed = areas["graded_mm"].isna().to_numpy()
    if (rule := standard.alligator) and rule.by_breakup:
        stages = areas[list(_UNKNOWN_BREAKUP)].fillna(_UNKNOWN_BREAKUP).to_numpy(int)
        by_breakup = np.take(standard.codes_of(rule.severities), stages, mode="clip")
        # The standards give no widths here. One stands in for spalling only if it is resolved.
        by_width = grades * (areas["is_resolved"].to_numpy() & ~is_unclassed)[:, None]
        grades = np.where(is_alligator[:, None], np.maximum(by_breakup, by_width), grades)
        is_unclassed = is_unclassed & ~is_alligator
    return _graded(areas, grades, is_unclassed, estimated, standard)


def _by_rules(
    table: pd.DataFrame,
    spacing_m: Floats,
    rules: Sequence[tuple[Grading | None, Flags]],
    standard: Standard,
) -> tuple[Ints, Flags]:
    """The `GRADES` of each row by the last rule that has it, and whether that rule is estimated."""
    unknown_mm = {"graded_mm": 0, "narrowest_mm": 0, "widest_mm": np.inf}
    widths_mm = table[WIDTHS].fillna(unknown_mm).to_numpy(float).T
    grades = np.zeros((len(table), len(GRADES)), np.int8)
    estimated = np.zeros(len(table), bool)
    for rule, rows in rules:
        if rule:
            classes = [rule.classes(mm[rows], spacing_m[rows]) for mm in widths_mm]
            grades[rows] = np.take(standard.codes_of(rule.severities), np.column_stack(classes))
            estimated[rows] = rule.estimated
    return grades, estimated


def _graded(
    table: pd.DataFrame, grades: Ints, is_unclassed: Flags, estimated: Flags, standard: Standard
) -> pd.DataFrame:
    """`table` with its grades, after sealing and the reviewer have had their say."""
    is_sealed = table["sealed"].to_numpy()
    mildest = standard.severities[0]
    once_sealed = standard.codes_of([standard.sealed.get(s, mildest) for s in standard.severities])
    grades = np.where(is_sealed[:, None], np.take(once_sealed, grades), grades).astype(np.int8)
    table = table.assign(
        **dict(zip(GRADES, grades.T, strict=True)),
        unclassed=is_unclassed & ~is_sealed,
        estimated=estimated,
    )
    return with_given_severities(table, standard)


def with_given_severities(table: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """Return a graded table in which each `given_severity` stands, with no range.

    A severity that the index cannot score for that type is taken as the next worse one that it can.
    """
    given = table["given_severity"].to_numpy(int)
    is_given = given >= 0
    every = np.arange(len(standard.severities))
    scorable = [standard.scorable_severities(name) for name in TYPES]
    nearest = np.array(
        [np.take(s, np.searchsorted(s, every), mode="clip") for s in scorable], np.int8
    )
    kind = table["type"].to_numpy(int)
    return table.assign(
        **{name: nearest[kind, np.where(is_given, given, table[name])] for name in GRADES},
        unclassed=table["unclassed"] & ~is_given,
        estimated=table["estimated"] & ~is_given,
    )
