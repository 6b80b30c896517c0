"""Chainage along a route: counted in ground metres, or read from its lines' M values.

The thresholds were chosen by judgement.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.chains import JOIN_M, chained
from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Floats
from geocrack.core.runs import norm
from geocrack.core.units import METRES

_JUMP_M = 1.0
"""Chainage begins again at a line whose own start is further than this from the count."""
_MEASURE_UNITS = {"metres": "m", "kilometres": "km", "miles": "mi", "feet": "ft"}
_WORST_FIT = 1.3
"""M values are no chainage if, in every unit, they are off the ground's length by this factor."""
_ROUNDING_M = 2.0
"""Agencies round M values to a thousandth of a mile, which is 1.6 m."""
_EQUATION_RATE = 10
"""M values that change this many times faster than the ground are a chainage equation: a jump."""


@dataclass(frozen=True, kw_only=True)
class Section:
    """An unbroken stretch of a route, of one width, drawn in the direction of its chainage."""

    route: str
    line: shapely.LineString
    chainage_m: Floats
    """At each vertex. It never falls, but with M values it need not keep step with the ground."""
    width_m: float
    lanes: int

    @property
    def start_m(self) -> float:
        """The chainage of the first vertex."""
        return float(self.chainage_m[0])

    @property
    def end_m(self) -> float:
        """The chainage of the last vertex."""
        return float(self.chainage_m[-1])

    def meets(self, following: "Section") -> bool:
        """Whether `following` starts on the ground where this section ends."""
        return math.dist(self.line.coords[-1], following.line.coords[0]) <= JOIN_M


def distances_along(line: shapely.LineString) -> Floats:
    """Return the distance of each vertex from the line's start."""
    return np.r_[0, np.cumsum(norm(np.diff(shapely.get_coordinates(line), axis=0)))]


def sections_of(route: str, parts: pd.DataFrame, start_m: float, reverse: bool) -> list[Section]:
    """Put a route's lines in order, give them chainage, and join those that run on unchanged.

    `parts` has `geometry`, `width_m`, `lanes`, a `start_m` that may be null, and a `chainage_m`
    that may be None. The line with the lowest start, or else the first, sets the direction. A line
    with no chainage of its own goes on from the one before, and the first from `start_m`.
    """
    parts = parts.sort_values("start_m", kind="stable")
    has_own_starts = parts["start_m"].nunique() > 1
    lines, order = chained(parts["geometry"].to_numpy())
    if reverse:
        lines = shapely.reverse(lines[::-1])
        order = order[::-1]
    parts = parts.iloc[order]
    first_measured = parts["chainage_m"].notna().argmax()
    start_m -= shapely.length(lines[:first_measured]).sum()

    sections: list[Section] = []
    former_start_m = np.nan
    for line, part in zip(lines, parts.itertuples(), strict=True):
        if part.chainage_m is not None:
            line = part.geometry
        elif has_own_starts and part.start_m != former_start_m:
            start_m = part.start_m if abs(part.start_m - start_m) > _JUMP_M else start_m
        former_start_m = part.start_m
        if sections and math.dist(sections[-1].line.coords[-1], line.coords[0]) <= JOIN_M:
            line = shapely.LineString([sections[-1].line.coords[-1], *line.coords[1:]])
        chainage_m = start_m + distances_along(line) if part.chainage_m is None else part.chainage_m
        sections.append(
            Section(
                route=route,
                line=line,
                chainage_m=chainage_m,
                width_m=part.width_m,
                lanes=int(part.lanes),
            )
        )
        start_m = chainage_m[-1]
    return list(_joined(sections))


def _joined(sections: list[Section]) -> Iterator[Section]:
    """One section for each run of them that meet, with one width and no jump in chainage."""
    runs = [[sections[0]]]
    for section in sections[1:]:
        last = runs[-1][-1]
        is_alike = (last.width_m, last.lanes) == (section.width_m, section.lanes)
        if is_alike and last.meets(section) and abs(section.start_m - last.end_m) <= _JUMP_M:
            runs[-1].append(section)
        else:
            runs.append([section])
    for first, *rest in runs:
        xy = np.concatenate([first.line.coords, *(each.line.coords[1:] for each in rest)])
        chainage_m = np.concatenate([first.chainage_m, *(each.chainage_m[1:] for each in rest)])
        rising_m = np.maximum.accumulate(chainage_m)
        yield replace(first, line=shapely.LineString(xy), chainage_m=rising_m)


def has_measures(line: shapely.LineString) -> bool:
    """Whether a line's third coordinate holds M values that change. Many files fill them with 0."""
    return len(_calibration(line)[0]) > 1


def measure_unit(lines: NDArray) -> str | None:
    """Return the unit in which the lines' M values best match their ground length, if any does.

    The lines' whole length suits M values that are uneven, and the median suits those that jump.
    """
    ground_m, change = np.hstack([np.diff(_calibration(line)) for line in lines])
    change = abs(change)
    is_stretch = ground_m > JOIN_M
    if not is_stretch.any():
        return None
    ground_m, change = ground_m[is_stretch], change[is_stretch]
    median = np.quantile(ground_m / change, 0.5, weights=ground_m, method="inverted_cdf")
    misfit, name = min(
        (abs(math.log(estimate / METRES[symbol])), name)
        for estimate in (ground_m.sum() / change.sum(), median)
        for name, symbol in _MEASURE_UNITS.items()
    )
    return name if misfit < math.log(_WORST_FIT) else None


def measured_parts(
    line: shapely.LineString, unit_name: str, file: str
) -> Iterator[tuple[shapely.LineString, Floats]]:
    """Cut a line where its M values jump, and yield each part with its chainage, which rises.

    Vertices that have no M value take one from their neighbours. `file` is for messages.
    """
    known_m, measures = _calibration(line)
    chainage_m = measures * METRES[_MEASURE_UNITS[unit_name]]
    change_m = np.diff(chainage_m)
    is_jump = abs(change_m) > _EQUATION_RATE * np.diff(known_m) + _ROUNDING_M
    along_m = distances_along(line)
    xy = shapely.get_coordinates(line)
    if change_m[~is_jump].sum() < 0:
        known_m, along_m = -known_m[::-1], -along_m[::-1]
        chainage_m, is_jump, xy = chainage_m[::-1], is_jump[::-1], xy[::-1]
    turns_back = (np.diff(chainage_m) < -_ROUNDING_M) & ~is_jump
    if turns_back.any():
        cause = (
            f"its M values both rise and fall, turning at {chainage_m[turns_back.argmax()]:,.0f} m"
        )
        raise GeocrackError(file, cause, "Correct them, or give --start to count chainage anew")

    runs = np.split(np.arange(len(known_m)), np.flatnonzero(is_jump) + 1)
    cuts_m = [along_m[0], *(known_m[run[0]] for run in runs[1:]), along_m[-1]]
    for run, first_m, last_m in zip(runs, cuts_m, cuts_m[1:], strict=False):
        if last_m - first_m > JOIN_M:
            is_in = (along_m >= first_m) & (along_m <= last_m)
            lead_m = np.interp(along_m[is_in], known_m[run], chainage_m[run] - known_m[run])
            yield shapely.LineString(xy[is_in]), along_m[is_in] + lead_m


def _calibration(line: shapely.LineString) -> tuple[Floats, Floats]:
    """The distance along a line, and the M value, of each vertex at which that changes."""
    measures = shapely.get_coordinates(line, include_z=True)[:, 2]
    known = np.flatnonzero(np.isfinite(measures))
    known = known[np.diff(measures[known], prepend=np.nan) != 0]
    return distances_along(line)[known], measures[known]
