"""The user's centre lines (`--road`), as routes with widths, lanes and chainage."""

import math
import re
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.condition.chainage import (
    Section,
    has_measures,
    measure_unit,
    measured_parts,
    sections_of,
)
from geocrack.condition.chains import JOIN_M, straight_joints
from geocrack.condition.roads import Road
from geocrack.condition.standard import Standard
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.groups import connected_groups
from geocrack.core.positions import parse_position
from geocrack.core.units import METRES, NUMBER, format_length, parse_length
from geocrack.results.read import StoredResult
from geocrack.vector.fields import as_labels, fields_like, find_field, refuse_undecoded
from geocrack.vector.overlays import Overlay, name_of, read_lines

if TYPE_CHECKING:
    from geocrack.condition.inputs.units import LayoutOptions

_ROUTE_FIELDS = ("route(_?(id|name))?", "road(_?(id|name))?", "name", "ref")
_NARROWEST_M = 0.3
_WIDEST_M = 200
"""A width outside these limits has the wrong unit. They were chosen by judgement."""


def read_centrelines(
    road: Overlay, stored: StoredResult, standard: Standard, options: "LayoutOptions"
) -> tuple[Road, list[str]]:
    """Read the lines of `--road` as routes with chainage, and return them with any notices.

    Routes that come nowhere near the surveyed ground are left out.
    """
    name = name_of(road, "--road")
    lines, notices = read_lines(road, stored.plane)
    routes = _route_names(lines, options, name)
    lines = lines.reset_index(drop=True)
    is_near = _is_near(lines, routes, stored.seen, options, name)
    if left_out := routes[~is_near].nunique():
        notices.append(f"Routes left out, because the imagery shows none of them: {left_out:,}.")
    lines = lines[is_near]
    routes = routes[is_near]
    refuse_undecoded(routes, name)

    width_m, width_notices = _widths_m(lines, routes, options, name)
    start_m, start_notices = _lengths_m(lines, options.start_field, parse_position, name)
    lanes = options.lanes or np.maximum(np.floor(width_m / standard.geometry.lane_m + 0.5), 1)
    parts = pd.DataFrame(
        {"geometry": lines.geometry.astype(object), "route": routes, "width_m": width_m}
    ).assign(lanes=lanes, start_m=start_m, chainage_m=None)
    parts, measure_notices = _with_measured_chainage(parts, options, name)
    sections = []
    for route, rows in parts.groupby("route", sort=False):
        first_m = np.nan_to_num(rows["start_m"].min(), nan=options.start_m)
        sections += sections_of(str(route), rows, first_m, options.reverse)
    notices += width_notices + start_notices + measure_notices + _gap_notices(sections)
    return Road(sections, standard.geometry), notices


def _route_names(lines: GeoDataFrame, options: "LayoutOptions", name: str) -> pd.Series:
    """Each line's route. Unnamed lines that run on into each other are R1, R2 and so on.

    One that lies between two lines of a named route is a part of that route.
    """
    if options.route_field:
        fields = [find_field(lines, options.route_field, name)]
    else:
        fields = fields_like(lines, _ROUTE_FIELDS)
    routes = pd.Series(pd.NA, range(len(lines)), "string")
    for field in fields:
        routes = routes.fillna(as_labels(lines[field]).astype("string").reset_index(drop=True))
    is_blank = routes.isna().to_numpy()
    if not is_blank.any():
        return routes

    feature = lines.index.to_numpy()
    joints, is_alone = straight_joints(lines.geometry.to_numpy())
    if not options.start_field:
        one, other = feature[joints[is_alone & is_blank[joints].all(axis=1)]].T
        group = connected_groups(one, other, feature.max() + 1)
        feature = np.unique(group, return_index=True)[1][group[feature]]
    line, neighbour = np.vstack([joints, joints[:, ::-1]]).T
    ends = pd.DataFrame({"feature": feature[line], "route": routes.array[neighbour]})
    ends = ends[is_blank[line]].dropna()
    enclosing = dict(ends[ends.duplicated()].to_numpy())
    numbered = pd.Series([f"R{number + 1}" for number in feature])
    numbered[numbered.isin(routes)] += " unnamed"
    return routes.fillna(pd.Series(feature).map(enclosing).astype("string")).fillna(numbered)


def _is_near(
    lines: GeoDataFrame,
    routes: pd.Series,
    surveyed: shapely.Geometry,
    options: "LayoutOptions",
    name: str,
) -> pd.Series:
    """Whether any part of each line's route may lie on the surveyed ground."""
    widest_m = (options.metres("width") or 0) + (_WIDEST_M if options.width_field else 0)
    shapely.prepare(surveyed)
    is_near = routes.isin(routes[shapely.dwithin(surveyed, lines.geometry.array, widest_m / 2)])
    if not is_near.any():
        away = format_length(lines.distance(surveyed.convex_hull).min())
        cause = f"it misses the ground that the result covers, by {away}"
        raise GeocrackError(name, cause, "Check that it is the right file, in the right CRS")
    return is_near


def _widths_m(
    lines: GeoDataFrame, routes: pd.Series, options: "LayoutOptions", name: str
) -> tuple[pd.Series, list[str]]:
    width_m, notices = _lengths_m(lines, options.width_field, parse_length, name)
    width_m = width_m.fillna(options.metres("width") or np.nan)
    if width_m.isna().any():
        route = routes[width_m.isna()].iloc[0]
        cause = f"its field {options.width_field} is empty on route {route}"
        raise GeocrackError(name, cause, "Fill it in, or add --width for the lines that have none")
    odd_m = width_m[~width_m.between(_NARROWEST_M, _WIDEST_M)]
    if len(odd_m):
        cause = f"no road is {format_length(odd_m.iloc[0])} wide"
        raise UsageError("--width", cause, "Check its unit")
    return width_m, notices


def _lengths_m(
    lines: pd.DataFrame, field: str | None, parse: Callable[[str, str], float], name: str
) -> tuple[pd.Series, list[str]]:
    """A bare number is in metres, unless the field's name ends in a unit, as width_ft does."""
    if field is None:
        return pd.Series(np.nan, lines.index), []
    field = find_field(lines, field, name)
    ending = re.split(r"[\W_]+", field.lower().rstrip(")]"))[-1].replace("feet", "ft")
    texts = as_labels(lines[field]).astype("string")
    is_bare = texts.str.fullmatch(f"-?{NUMBER}", case=False).fillna(False)
    texts = texts.mask(is_bare, texts + (ending if ending in METRES else "m"))
    try:
        lengths_m = texts.map(lambda text: parse(text, field), na_action="ignore").astype(float)
    except UsageError as error:
        _, cause, remedy = error.args
        raise GeocrackError(name, f"in its field {field}, {cause}", remedy) from error
    if ending in METRES or not is_bare.any():
        return lengths_m, []
    notice = (
        f"The field {field} was read as metres. If it is not, end its name in its unit, "
        f"as in {field}_ft."
    )
    return lengths_m, [notice]


def _with_measured_chainage(
    parts: pd.DataFrame, options: "LayoutOptions", name: str
) -> tuple[pd.DataFrame, list[str]]:
    """Turn M values into `chainage_m` and `start_m`, unless the options say where to start."""
    lines = parts["geometry"].to_numpy()
    parts = parts.assign(geometry=shapely.force_2d(lines))
    is_measured = np.array([has_measures(line) for line in lines])
    if not is_measured.any():
        return parts, []
    if options.start is not None or options.start_field or options.reverse:
        return parts, [
            f"The M values of {name} were not used for chainage, because --start, --start-field "
            "or --reverse was given."
        ]
    unit = measure_unit(lines[is_measured])
    if unit is None:
        return parts, [
            f"The M values of {name} were not used for chainage, because they do not match the "
            "lines' length in metres, kilometres, miles or feet. Chainage starts at 0 (--start)."
        ]
    rows = []
    for row, line, measured in zip(parts.to_dict("records"), lines, is_measured, strict=True):
        if not measured:
            rows.append(row)
            continue
        for part, chainage_m in measured_parts(line, unit, name):
            rows.append(
                row | {"geometry": part, "chainage_m": chainage_m, "start_m": chainage_m[0]}
            )
    return pd.DataFrame(rows), [f"Chainage is from the M values of {name}, read as {unit}."]


def _gap_notices(sections: list[Section]) -> list[str]:
    for before, after in pairwise(sections):
        runs_on = math.isclose(before.end_m, after.start_m, abs_tol=JOIN_M)
        if before.route == after.route and runs_on and not before.meets(after):
            return [
                f"The line of route {after.route} is broken at {after.start_m:,.1f} m. "
                "Chainage leaves out such gaps, and units begin again after them."
            ]
    return []
