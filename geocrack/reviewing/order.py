"""The order of a review: first what matters most, and is least sure."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.core.pixels import Floats, Ints
from geocrack.geo.polylines import Geometries
from geocrack.reviewing.file import ReviewFile

# These were chosen by judgement.
_LEAST_DOUBT = 0.1
"""However confident the detector is, a line may be too long, or of another kind."""
_AREA_DOUBT = 0.3
_MARGIN_M = 0.15
_LEAST_INSIDE = 0.7
"""A line belongs to a pattern if this share of it lies within `_MARGIN_M` of the outline."""
_PROBES = np.linspace(0.05, 0.95, 7)
_PATTERN_TYPES = ("alligator", "block")


def _no_patterns() -> pd.DataFrame:
    return pd.DataFrame(columns=["geometry", "type", "severity", "stake"])


@dataclass(frozen=True, kw_only=True)
class Stakes:
    """What a result's rating owes to each of its parts, in any one unit."""

    cracks: pd.Series | None = None
    """By `crack_id`. With None, a line counts by its length."""
    patterns: pd.DataFrame = field(default_factory=_no_patterns)
    """Each area of pattern cracking: `geometry` in the layers' CRS, `type`, `severity`, `stake`."""
    severities: dict[str, list[str]] = field(default_factory=dict)
    """The words for severity, by the name of each standard that the result may be rated under."""


@dataclass(frozen=True, kw_only=True)
class Items:
    """The steps of a review, numbered in order. A pattern is one, with its cracks and areas."""

    of_cracks: pd.Series
    """The item of each crack, by fid."""
    of_areas: pd.Series
    patterns: dict[int, dict[str, Any]]
    """For the items that are patterns: `placed`, the outline in metres, `type` and `severity`."""


def review_order(file: ReviewFile, stakes: Stakes) -> Items:
    """Group a result's cracks and areas into items, and order them by stake times doubt."""
    cracks = file.tables["cracks"]
    areas = file.tables["areas"]
    patterns, pattern_of_area = _patterns(file, stakes)
    lines = cracks["placed"].to_numpy()
    pattern_of_crack = _pattern_of_lines(lines, patterns["placed"].to_numpy())

    length_m = shapely.length(lines)
    doubt = _LEAST_DOUBT + 1 - cracks["confidence"].fillna(1).clip(0, 1).to_numpy()
    stake = length_m if stakes.cracks is None else cracks["crack_id"].map(stakes.cracks).fillna(0)
    priority = np.asarray(stake) * doubt

    def by_pattern(values: Floats) -> Floats:
        return np.bincount(pattern_of_crack + 1, values, len(patterns) + 1)[1:].astype(float)

    pattern_doubt = np.fmax(by_pattern(length_m * doubt) / np.fmax(by_pattern(length_m), 1e-9), 0)
    pattern_doubt[pattern_doubt == 0] = _AREA_DOUBT
    pattern_priority = patterns["stake"].to_numpy(float) * pattern_doubt + by_pattern(priority)
    priorities = np.concatenate([priority, pattern_priority, np.zeros(len(areas))])
    ties = np.concatenate([length_m * doubt, np.zeros(len(patterns) + len(areas))])
    rank = np.argsort(np.lexsort([-ties, -priorities]))
    own, of_patterns, of_areas = np.split(rank, [len(cracks), len(cracks) + len(patterns)])

    def items(pattern: Ints, alone: Ints, index: pd.Index) -> pd.Series:
        return pd.Series(np.where(pattern < 0, alone, np.append(of_patterns, 0)[pattern]), index)

    described = patterns[["placed", "type", "severity"]].to_dict("records")
    return Items(
        of_cracks=items(pattern_of_crack, own, cracks.index),
        of_areas=items(pattern_of_area, of_areas, areas.index),
        patterns=dict(zip(of_patterns.tolist(), described, strict=True)),
    )


def _patterns(file: ReviewFile, stakes: Stakes) -> tuple[pd.DataFrame, Ints]:
    """Return the patterns that stand, and the one that each row of `areas` belongs to, or -1.

    They are the survey's, and any area of pattern cracking that lies in none of those.
    """
    areas = file.tables["areas"]
    shapes = shapely.make_valid(areas["placed"].to_numpy())
    is_rejected = (areas["review"] == "rejected").to_numpy()
    outlines = file.ground.to_metres(stakes.patterns["geometry"].to_numpy(object))
    is_struck = _holder(shapely.point_on_surface(outlines), shapes[is_rejected]) >= 0
    found = stakes.patterns.assign(placed=outlines)[~is_struck]

    is_pattern = areas["type"].isin(_PATTERN_TYPES).to_numpy() & ~is_rejected
    holder = _holder(shapely.point_on_surface(shapes), outlines[~is_struck])
    holder[~is_pattern] = -1
    is_own = is_pattern & (holder < 0)
    holder[is_own] = len(found) + np.arange(is_own.sum())
    stake = shapely.area(shapes[is_own]) if stakes.cracks is None else 0
    own = areas[is_own].assign(placed=shapes[is_own], stake=stake)
    parts = [part[["placed", "type", "severity", "stake"]].astype(object) for part in (found, own)]
    return pd.concat(parts, ignore_index=True), holder


def _holder(points: Geometries, polygons: Geometries) -> Ints:
    """Return for each point a polygon that holds it, or -1."""
    polygon, point = shapely.STRtree(points).query(polygons, "intersects")
    holder = np.full(len(points), -1)
    holder[point] = polygon
    return holder


def _pattern_of_lines(lines: Geometries, outlines: Geometries) -> Ints:
    """Return for each line the pattern that holds its middle, if patterns hold most of it."""
    grown = shapely.buffer(outlines, _MARGIN_M, quad_segs=2)
    near = np.unique(shapely.STRtree(grown).query(lines)[0])
    probes = shapely.line_interpolate_point(lines[near, None], _PROBES, normalized=True)
    holders = _holder(probes.ravel(), grown).reshape(probes.shape)
    is_inside = (holders >= 0).mean(axis=1) >= _LEAST_INSIDE
    pattern = np.full(len(lines), -1)
    pattern[near[is_inside]] = holders[is_inside, len(_PROBES) // 2]
    return pattern
