"""What changed in the layer `areas`: patterns of cracking, and whatever reviewers drew.

Areas are compared type by type. Ground that only one epoch has in an area has changed if the other
epoch surveyed it, could have had such an area there, and does not look the same in its imagery.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocrack.change.alignment import Alignment
from geocrack.change.correlation import compare_textures
from geocrack.change.epoch import Epoch
from geocrack.change.verify import COARSEST_RATIO
from geocrack.geo.polygons import clipped, polygonal, tiled, without
from geocrack.geo.polylines import Geometries, Points, as_points
from geocrack.results.read import StoredResult

AREA_CHANGES = ("new", "extended", "unchanged", "gone", "uncertain", "not_surveyed")

_OUTLINE_SLACK_PX = 32
"""An outline may move by this without any change: two of the cells that a detector's follows."""
_MOST_PLACES = 5
_ALIKE_CORRELATION = 0.6
_SMOOTHER_RATIO = 0.8
"""Ground had no pattern of cracks if it had under this share of the detail. By judgement."""


@dataclass(frozen=True)
class _Side:
    """One epoch. Its result is in the new frame, and its imagery lacks only the displacement."""

    result: StoredResult
    epoch: Epoch

    @cached_property
    def surveyed(self) -> Geometries:
        return tiled(self.result.seen)

    def areas_of(self, kind: str) -> pd.DataFrame:
        return self.result.areas[self.result.areas["type"] == kind]


def compare_areas(
    results: list[StoredResult], epochs: list[Epoch], alignment: Alignment, has_lost_imagery: bool
) -> pd.DataFrame:
    """Return a row for each part of an area that has one kind of change.

    The lists hold the old epoch and then the new. The old result is in the new one's frame.
    """
    old, new = (_Side(result, epoch) for result, epoch in zip(results, epochs, strict=True))
    slack_m = _OUTLINE_SLACK_PX * max(each.summary["pixel_mm"] for each in results) / 1000
    rows = []
    for kind in pd.concat([each.areas["type"] for each in results]).dropna().unique():
        for own, other in [(new, old), (old, new)]:
            counterparts = other.areas_of(kind)
            tree = shapely.STRtree(counterparts["geometry"].to_numpy())
            for area in own.areas_of(kind).itertuples():
                overlapping = counterparts.iloc[tree.query(area.geometry, "intersects")]
                parts = _split(area.geometry, overlapping, other, slack_m, _is_drawn(area))
                for change, part in parts:
                    if change == "lone":
                        change = _judge(part, area, own is new, old, new, alignment)
                        change = "uncertain" if has_lost_imagery else change
                    elif change == "unchanged" and own is old:
                        continue  # the new area has that row
                    rows.append(_row(change, part, area, overlapping, own is new))
    return pd.DataFrame(rows, columns=[*_COLUMNS, "geometry"])


_COLUMNS = (
    "change",
    "type",
    "old_area_id",
    "new_area_id",
    "old_severity",
    "new_severity",
    "area_m2",
)


def has_drawn_areas(result: StoredResult) -> bool:
    """Return whether a reviewer drew any of a result's areas."""
    return bool(result.areas["confidence"].isna().any())


def _is_drawn(area: Any) -> bool:
    return bool(pd.isna(area.confidence))


def _split(
    polygon: shapely.Geometry,
    overlapping: pd.DataFrame,
    other: _Side,
    slack_m: float,
    is_drawn: bool,
) -> list[tuple[str, shapely.Geometry]]:
    """Return the parts of an area that are unchanged, not surveyed, and its own epoch's alone."""
    rest = polygon
    if len(overlapping):
        # What is left after opening is more than a fringe of the counterparts.
        slack_m = min(slack_m, polygon.area**0.5 / 10) if is_drawn else slack_m
        beyond = without(np.array([polygon]), overlapping["geometry"].to_numpy())[0]
        rest = beyond.buffer(-slack_m / 2).buffer(slack_m * 0.501, join_style="mitre") & beyond
    [rest] = polygonal(np.array([rest]))
    [lone] = clipped(np.array([rest]), other.surveyed)
    if (
        lone.area > (0.5 if is_drawn else 0.9) * rest.area
    ):  # a pothole, or a wide crack, leaves a hole in the coverage
        lone = rest
    shapes = polygonal(np.array([polygon - rest, rest - lone, lone]))
    parts = zip(("unchanged", "not_surveyed", "lone"), shapes, strict=True)
    return [(change, part) for change, part in parts if part.area > 1e-3 * polygon.area]


def _judge(
    part: shapely.Geometry, area: Any, is_new: bool, old: _Side, new: _Side, alignment: Alignment
) -> str:
    """Return the change of ground that only one epoch has in an area."""
    changed = "new" if is_new else "gone"
    if _is_drawn(area) and all(has_drawn_areas(side.result) for side in (old, new)):
        return changed  # reviewers have the last word
    there = _places_in(part)
    places = [there - alignment.displacement_at(there), there]
    sides = list(zip((old, new), places, strict=True))
    (own, here), (other, there) = sides[::-1] if is_new else sides
    detail_ratio = 0.0
    if own.epoch.imagery and other.epoch.imagery:
        likeness, detail_ratio = compare_textures(
            own.epoch.imagery, other.epoch.imagery, here, there
        )
        if likeness > _ALIKE_CORRELATION:
            return "uncertain" if _is_drawn(area) else "unchanged"  # a rut does not show
    if other.result.summary["format_version"] == 1:  # it has no layer of areas
        return "uncertain"
    if _is_drawn(area) or area.review == "accepted":
        return changed
    own_mm = np.median(own.epoch.smallest_width_at(here))
    could_show = np.median(other.epoch.smallest_width_at(there)) <= COARSEST_RATIO * own_mm
    has_detector = bool(other.result.summary.get("model"))
    return (
        changed if has_detector and could_show and detail_ratio < _SMOOTHER_RATIO else "uncertain"
    )


def _places_in(polygon: shapely.Geometry) -> Points:
    """Return a few points that are spread through a polygon."""
    west, south, east, north = polygon.bounds
    x, y = np.meshgrid(np.linspace(west, east, 9)[1:-1], np.linspace(south, north, 9)[1:-1])
    is_inside = shapely.contains_xy(polygon, x, y)
    middle = as_points(shapely.get_coordinates(polygon.point_on_surface()))
    places = np.r_[middle, (x + 1j * y)[is_inside]]
    return places[:: len(places) // _MOST_PLACES + 1]


def _row(
    change: str, part: shapely.Geometry, area: Any, overlapping: pd.DataFrame, is_new: bool
) -> dict[str, Any]:
    own, other = ("new", "old") if is_new else ("old", "new")
    row = {f"{own}_area_id": area.area_id, f"{own}_severity": area.severity}
    if len(overlapping):
        shared_m2 = shapely.area(
            shapely.intersection(overlapping["geometry"].to_numpy(), area.geometry)
        )
        counterpart = overlapping.iloc[shared_m2.argmax()]
        row |= {
            f"{other}_area_id": counterpart["area_id"],
            f"{other}_severity": counterpart["severity"],
        }
        change = "extended" if change == "new" else change
    return row | {"change": change, "type": area.type, "area_m2": part.area, "geometry": part}
