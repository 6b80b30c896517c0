"""The user's centre lines as routes with chainage."""

import math
import re
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely

from geocrack.condition.chains import JOIN_M, first_features
from geocrack.condition.roads import Road, sections_of
from geocrack.condition.standard import Standard
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.positions import parse_position
from geocrack.core.units import METRES, NUMBER, format_length, parse_length
from geocrack.results.read import StoredResult
from geocrack.vector.overlays import (
    Overlay,
    as_labels,
    fields_like,
    find_field,
    name_of,
    read_lines,
)

if TYPE_CHECKING:
    from geocrack.condition.inputs.units import LayoutOptions

_NAMES = ("route(_?(id|name))?", "road(_?(id|name))?", "name", "ref")
_WIDEST_M = 200


def read_road(
    road: Overlay,
    stored: StoredResult,
    standard: Standard,
    options: "LayoutOptions",
    notices: list[str],
) -> Road:
    """Routes that come nowhere near the ground seen are left out."""
    name, lines = name_of(road, "--road"), read_lines(road, stored.plane, notices)
    named = [find_field(lines, options.route_field, name)] if options.route_field else []
    named = named or fields_like(lines, _NAMES)
    features = lines.index.to_numpy()
    if not (named or options.start_field):
        features = first_features(np.asarray(lines.geometry.array), features)
    routes = pd.Series([f"R{feature + 1}" for feature in features])
    if named:
        routes = as_labels(lines[named[0]]).reset_index(drop=True).astype("string").fillna(routes)
    lines = lines.reset_index(drop=True)
    shapely.prepare(stored.seen)
    reach_m = (options.metres("width") or 0) / 2 + (_WIDEST_M / 2 if options.width_field else 0)
    is_near = routes.isin(routes[shapely.dwithin(stored.seen, lines.geometry.array, reach_m)])
    if not is_near.any():
        away = format_length(lines.distance(stored.seen.convex_hull).min())
        cause = f"it misses the ground that the result covers, by {away}"
        raise GeocrackError(name, cause, "Check that it is the right file, in the right CRS")
    if left_out := routes[~is_near].nunique():
        notices.append(f"Routes left out, because the imagery shows none of them: {left_out:,}.")
    lines, routes = lines[is_near], routes[is_near]

    width_m = _lengths_m(lines, options.width_field, parse_length, name, notices)
    width_m = width_m.fillna(options.metres("width") or np.nan)
    if width_m.isna().any():
        cause = (
            f"its field {options.width_field} is empty on route {routes[width_m.isna()].iloc[0]}"
        )
        raise GeocrackError(name, cause, "Fill it in, or add --width for the lines that have none")
    if not width_m.between(0.3, _WIDEST_M).all():
        odd = format_length(width_m[~width_m.between(0.3, _WIDEST_M)].iloc[0])
        raise UsageError("--width", f"no road is {odd} wide", "Check its unit")
    start_m = _lengths_m(lines, options.start_field, parse_position, name, notices)
    lanes = options.lanes or np.maximum(np.floor(width_m / standard.geometry.lane_m + 0.5), 1)
    parts = lines[["geometry"]].assign(start_m=start_m, width_m=width_m, lanes=lanes)
    sections = []
    for route, rows in parts.groupby(routes, sort=False):
        first_m = np.nan_to_num(start_m[rows.index].min(), nan=options.start_m)
        sections += sections_of(str(route), rows, first_m, options.reverse)
    broken = [
        after
        for before, after in pairwise(sections)
        if before.route == after.route
        and math.dist(before.line.coords[-1], after.line.coords[0]) > JOIN_M
        and math.isclose(before.start_m + before.line.length, after.start_m, abs_tol=JOIN_M)
    ]
    if broken:
        notices.append(
            f"The line of route {broken[0].route} is broken at {broken[0].start_m:,.1f} m. "
            "Chainage leaves out such gaps, and units begin again after them."
        )
    return Road(sections, standard.geometry)


def _lengths_m(
    lines: pd.DataFrame,
    field: str | None,
    parse: Callable[[str, str], float],
    name: str,
    notices: list[str],
) -> pd.Series:
    """A bare number is in metres, unless the field's name ends in a unit, as width_ft does."""
    if field is None:
        return pd.Series(np.nan, lines.index)
    field = find_field(lines, field, name)
    ending = re.split(r"[\W_]+", field.lower().rstrip(")]"))[-1]
    unit = {"feet": "ft"}.get(ending, ending if ending in METRES else "m")

    def metres(text: str) -> float:
        try:
            return parse(text + unit if re.fullmatch(f"-?{NUMBER}", text) else text, field)
        except UsageError as error:
            raise GeocrackError(
                name, f"in its field {field}, {error.args[1]}", error.args[2]
            ) from error

    texts = as_labels(lines[field]).astype("string")
    if ending not in (*METRES, "feet") and texts.str.fullmatch(f"-?{NUMBER}").any():
        notices.append(
            f"The field {field} was read as metres. If it is not, end its name in its unit, "
            f"as in {field}_ft."
        )
    return texts.map(metres, na_action="ignore").astype(float)


def read_centrelines(
    road: Overlay, stored: StoredResult, standard: Standard, options: "LayoutOptions"
) -> tuple[Road, list[str]]:
    """Read the lines of `--road` as routes with chainage, and return them with any notices."""
    notices: list[str] = []
    return read_road(road, stored, standard, options, notices), notices
