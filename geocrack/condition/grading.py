"""The register of cracks, and the severity of each crack and each area."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.layout import Layout
from geocrack.condition.lines import Lines, divided
from geocrack.condition.pieces import geometry_of
from geocrack.condition.standard import ALLIGATOR, BLOCK, EDGE, TRANSVERSE, Grading, Standard
from geocrack.condition.widths import Profiles, bounds_mm, may_be_a_stain
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import best_of_each, largest, turned, unit
from geocrack.geo.polygons import SLIVER_M2, polygonal

_LEAST_M = 0.5
"""A shorter part of a crack takes the width of the whole."""
_WIDTHS = {"severity": "graded_mm", "mildest": "narrowest_mm", "worst": "widest_mm"}


def entries_of(
    pieces: pd.DataFrame, cracks: pd.DataFrame, profiles: Profiles, standard: Standard
) -> pd.DataFrame:
    """A row for each crack in each unit and of each type. Gives `pieces` its `entry`.

    `graded_mm` is `width_mm`, or null where that could be a stain around a hairline.
    """
    keys = ["unit", "crack", "pattern", "type", "seen"]
    pieces["entry"] = entry = pieces.groupby(keys).ngroup().to_numpy(np.int32)
    crack, first_m, last_m = (pieces[name].to_numpy() for name in ("crack", "first_m", "last_m"))
    length_m = last_m - first_m
    longest = best_of_each(entry, -length_m)
    entries = pieces.loc[longest, [*keys, "either", "lane", "x", "y"]].reset_index(names="piece")

    def total(values: NDArray) -> Floats:
        return np.bincount(entry, values, len(entries)).astype(float)

    entries["length_m"] = total(length_m)
    entries["wheel_path_m"] = total(pieces["wheel_path_m"].to_numpy())
    entries["across_m"] = total(pieces["across_m2"].to_numpy()) / entries["length_m"]
    entries["start_m"] = pieces["start_m"].groupby(entry).min()
    entries["end_m"] = pieces["end_m"].groupby(entry).max()

    row = entries["crack"].to_numpy()
    whole_m, mean_mm = (cracks[name].to_numpy()[row] for name in ("length_m", "width_mean_mm"))
    sum_mm, count = map(total, profiles.sums(crack, first_m, last_m))
    has_own = (count >= 3) & entries["length_m"].between(_LEAST_M, whole_m - _LEAST_M / 10)
    entries["width_mm"] = np.where(has_own, sum_mm / np.maximum(count, 1), mean_mm)
    entries["sealed"] = cracks["sealed"].to_numpy()[row]
    entries["is_short"] = False
    if rule := standard.transverse:
        is_across = (entries["type"] == TRANSVERSE).to_numpy()
        entries["is_short"] = is_across & (whole_m < rule.shortest_m)
        if rule.worst_share:
            worst_mm = _worst_mm(profiles, row[is_across], whole_m[is_across], rule.worst_share)
            entries.loc[is_across, "width_mm"] = np.fmax(worst_mm, mean_mm[is_across])
    width_mm = entries["width_mm"].to_numpy()
    entries["narrowest_mm"], entries["widest_mm"] = bounds_mm(width_mm, cracks, row)
    is_unusable = may_be_a_stain(width_mm, cracks, row) & ~profiles.is_typed_over[row]
    is_unusable &= standard.linear.classes(width_mm, np.full(len(row), np.nan)) > 0
    entries["graded_mm"] = entries["width_mm"].mask(is_unusable)
    return entries


def _worst_mm(profiles: Profiles, crack: Ints, length_m: Floats, share: float) -> Floats:
    """The mean width of each crack's widest stretch."""
    owner, first_m, last_m = divided(0 * length_m, length_m, np.maximum(share * length_m, 0.3))
    sum_mm, count = profiles.sums(crack[owner], first_m, last_m)
    return largest(
        owner, np.where(count >= 2, sum_mm / np.maximum(count, 1), np.nan), len(crack), np.nan
    )


def grade_lines(
    entries: pd.DataFrame, pieces: pd.DataFrame, lines: NDArray, standard: Standard
) -> None:
    """Add `severity`, its range from `mildest` to `worst`, and `estimated`."""
    kind, is_line = entries["type"].to_numpy(), (entries["pattern"] < 0).to_numpy()
    own = {TRANSVERSE: standard.transverse, EDGE: standard.edge}
    rules = [(standard.linear, is_line)]
    rules += [(rule, is_line & (kind == code)) for code, rule in own.items() if rule]
    spacing_m = np.full(len(entries), np.nan)
    if reach_m := max((m for rule, _ in rules for m in rule.spacing_m), default=0):
        asked = entries["piece"].to_numpy()[is_line]
        spacing_m[is_line] = _spacing_m(geometry_of(lines, pieces), pieces, asked, reach_m)
    _grade(entries, spacing_m, rules, standard)


def _spacing_m(geometry: NDArray, pieces: pd.DataFrame, asked: Ints, reach_m: float) -> Floats:
    """Straight across from a piece's middle to the next crack of its type that it does not meet."""
    lines = Lines(geometry[asked])
    middle = lines.points_at((lines.start + lines.end) / 2)
    across = turned(unit(lines.points_at(lines.end) - lines.points_at(lines.start))) * reach_m
    probes = shapely.linestrings(np.stack([middle - across, middle + across], axis=1))
    probe, other = shapely.STRtree(geometry).query(probes, predicate="intersects")
    kind, crack = pieces["type"].to_numpy(), pieces["crack"].to_numpy()
    alike = (kind[asked[probe]] == kind[other]) & (crack[asked[probe]] != crack[other])
    alike[alike] = ~shapely.dwithin(geometry[asked[probe[alike]]], geometry[other[alike]], 0.02)
    probe, other = probe[alike], other[alike]
    met = shapely.intersection(probes[probe], geometry[other])
    return -largest(
        probe, -shapely.distance(shapely.points(middle[probe]), met), len(asked), np.nan
    )


def graded_areas(
    patterns: pd.DataFrame, entries: pd.DataFrame, layout: Layout, standard: Standard
) -> pd.DataFrame:
    """The part of each pattern on the seen ground of each unit, graded by its cracks there."""
    outlines = patterns["geometry"].to_numpy()
    pattern, owner = layout.areas.tree.query(outlines, predicate="intersects")
    geometry = polygonal(shapely.intersection(outlines[pattern], layout.seen[owner]))
    areas = pd.DataFrame({"unit": owner, "pattern": pattern, "geometry": geometry})
    areas = areas.assign(quantity=shapely.area(geometry)).join(
        patterns[["type", "piece_m", "either"]], on="pattern"
    )
    areas = areas[areas["quantity"] > SLIVER_M2].reset_index(drop=True)

    members = entries[(entries["pattern"] >= 0) & entries["seen"]]
    open_m = members["length_m"] * ~members["sealed"]
    measured_m = open_m * members["graded_mm"].notna()
    sums = members[["unit", "pattern", "length_m"]].assign(
        open_m=open_m,
        measured_m=measured_m,
        **{name: members[name] * measured_m for name in _WIDTHS.values()},
    )
    here = areas[["unit", "pattern"]].join(
        sums.groupby(["unit", "pattern"]).sum(), on=["unit", "pattern"]
    )
    areas["length_m"] = here["length_m"].fillna(0)
    whole = areas[["pattern"]].join(sums.groupby("pattern").sum(), on="pattern")
    here = here.where(here["length_m"] >= _LEAST_M, whole, axis=0)
    for name in _WIDTHS.values():
        areas[name] = here[name] / here["measured_m"].where(here["measured_m"] > 0)
    areas["sealed"] = here["open_m"] < here["length_m"] / 2
    return _by_type(areas, standard)


def retyped(areas: pd.DataFrame, kind: int, standard: Standard) -> pd.DataFrame:
    """With every net that could be alligator or block taken as `kind`."""
    return _by_type(areas.assign(type=areas["type"].mask(areas["either"], kind)), standard)


def _by_type(areas: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    kind, is_net = areas["type"].to_numpy(), areas["piece_m"].notna().to_numpy()
    rules = [
        (standard.block, kind == BLOCK),
        (standard.alligator, (kind == ALLIGATOR) & is_net),
        (standard.parallel, ~is_net),
    ]
    _grade(areas, areas["piece_m"].to_numpy(), [(r, rows) for r, rows in rules if r], standard)
    return areas


def _grade(
    table: pd.DataFrame, spacing_m: Floats, rules: list[tuple[Grading, Flags]], standard: Standard
) -> None:
    """What has no usable width is `unclassed`: scored as the mildest, it may be the worst."""
    is_open = ~table["sealed"].to_numpy()
    table["unclassed"] = is_open & table["graded_mm"].isna()
    estimated = np.zeros(len(table), bool)
    for column, width in _WIDTHS.items():
        width_mm = np.nan_to_num(table[width].to_numpy(float), nan=1e6 * (column == "worst"))
        severity = np.zeros(len(table), np.int8)
        for rule, rows in rules:
            names = np.array([standard.severities.index(name) for name in rule.severities])
            severity[rows] = names[rule.classes(width_mm[rows], spacing_m[rows])]
            estimated[rows] = rule.estimated
        table[column] = severity * is_open
    table["estimated"] = estimated
