"""Bringing a result's widths up to date with the lines that its reviewer left.

- A line that lies wholly on another is a copy, and is dropped.
- A line that still has exactly its parent's stations keeps its widths.
- A drawn line is moved onto the crack under it, and measured in the imagery.
- Any other line keeps the stations that lie on it, and is measured where it has none.
- Without imagery, a line makes do with the stations near it, and has no width without any.
- A value that was typed always stands, and a typed mean width counts as resolved.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.core.crack_widths import SMALLEST_WIDTH_PX
from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Flags, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Geometries
from geocrack.results.parents import ON_LINE_PX, Parents, place_stations
from geocrack.results.typed_widths import (
    WIDTH_FIELDS,
    imaging_error_mm,
    typed_fields,
    widths_from_stations,
)

Measure = Callable[[Geometries, Flags], tuple[Geometries, pd.DataFrame]]
"""Takes lines and which of them to snap. Returns the lines, and stations with the `row` of each."""

# These tolerances were chosen by judgement.
_SAME_LENGTH = 0.005
"""A line has been edited if its length is off its `length_m` by this share and this many metres."""
_SAME_CRACK_PX = 1
"""A line that has moved further from a station is measured again there."""
_STATION_REACH_PX = 24
"""A station stands for this much of its line on either side, which is 1.5 usual spacings."""
_COPY_TEST_SHARES = np.linspace(0, 1, 9)
"""Where along a line it must lie on another, to be a copy."""
_UNKNOWN_ERROR_SHARE = 0.2
"""With no stored bound, a width is as doubtful as a mask's: by a pixel and this share of it."""
_OUTWARD = np.array([-1, -1, 1, 1])


class ReviewedCracks(NamedTuple):
    """The cracks after their review, with the rejected ones still among them."""

    cracks: GeoDataFrame
    """With lines and widths brought up to date, and with these flags.

    `width_typed` and `error_typed` mark what a reviewer typed. `is_drawn` marks a line that was
    never measured before, `is_copy` one that is not to be counted, and `is_changed` one whose
    stored widths or stations no longer hold.
    """
    stations: pd.DataFrame
    """Those that lie on a line, with its `row` in `cracks`."""


def apply_review(
    cracks: GeoDataFrame, stations: pd.DataFrame, measure: Measure, path: Path
) -> ReviewedCracks:
    """Work out what each line of `cracks` measures now, by the rules of this module.

    Both tables have their layer's fields, in ground metres, and `stations` has columns `x` and `y`.
    `cracks` also has each row's `pixel_mm` and `scale_error`. `path` is named in errors.
    """
    lines = np.asarray(cracks.geometry.array)
    parents = Parents(stations)
    parent = parents.find(cracks)
    is_shared = (parent >= 0) & pd.Series(parent).duplicated(keep=False).to_numpy()
    is_resized = ~np.isclose(shapely.length(lines), cracks["length_m"], _SAME_LENGTH, _SAME_LENGTH)
    is_resized |= cracks["crack_id"].isna().to_numpy()
    has_no_width = cracks["width_mean_mm"].isna().to_numpy()
    is_drawn = cracks["length_px"].isna().to_numpy() & (is_resized | has_no_width)
    edited = cracks["edited"].to_numpy() | is_resized | is_drawn
    typed = typed_fields(cracks.assign(edited=edited | is_shared), parents.measured(cracks, parent))

    is_intact = ~is_shared & ~is_resized & parents.lie_along(cracks, parent)
    tree = shapely.STRtree(lines)
    is_copy = _find_copies(cracks, typed, np.flatnonzero(~is_intact), tree, path)
    placed = place_stations(cracks, parents, parent, is_intact, is_copy, tree)
    row = placed["row"].to_numpy()
    count = np.bincount(row[row >= 0], minlength=len(cracks))
    is_own = (row >= 0) & (np.append(parent, -1)[row] == parents.runs.owner)
    own_count = np.bincount(row[is_own], minlength=len(cracks))
    is_changed = (count != own_count) | (own_count != np.append(parents.runs.sizes, 0)[parent])
    is_changed |= is_resized & (count == 0)
    is_changed[row[placed["gap_px"] > _SAME_CRACK_PX]] = True
    edited |= is_changed
    is_changed |= has_no_width & (edited | (count > 0))  # a typed width may have been cleared
    is_changed &= ~is_copy

    is_moved = np.append(is_changed, False)[row]
    lines, moved = _measure_gaps(
        cracks.assign(is_drawn=is_drawn, is_gauged=is_drawn & typed["width_mean_mm"])[is_changed],
        placed[is_moved],
        measure,
        tree,
    )
    moved = _with_errors(moved, cracks, typed)
    is_new = is_drawn & (cracks["review"] == "unreviewed").to_numpy()
    cracks = cracks.set_geometry(lines).assign(
        **_widths_now(cracks, typed, moved, is_changed),
        review=cracks["review"].mask(is_new, "accepted"),
        edited=edited,
        width_typed=typed["width_mean_mm"],
        error_typed=typed["width_error_mm"] & cracks["width_error_mm"].notna(),
        is_drawn=is_drawn,
        is_copy=is_copy,
        is_changed=is_changed | ~is_intact & (count > 0),
    )
    unmoved = placed if (row >= 0).all() and not is_moved.any() else placed[(row >= 0) & ~is_moved]
    return ReviewedCracks(cracks, pd.concat([unmoved, moved]) if len(moved) else unmoved)


def _find_copies(
    cracks: GeoDataFrame, typed: pd.DataFrame, suspects: Ints, tree: shapely.STRtree, path: Path
) -> Flags:
    """Return which lines lie wholly on another. One of each such pair is among `suspects`.

    A rejected copy does not strike out its twin. Of equal twins, the one most worked on is kept.
    """
    lines: Geometries = tree.geometries
    reach_m = ON_LINE_PX * cracks["pixel_mm"].to_numpy() / 1000
    outward_m = shapely.bounds(lines) * _OUTWARD
    grown_m = (outward_m[suspects] + reach_m[suspects, None]) * _OUTWARD
    suspect, near = tree.query(shapely.box(*grown_m.T))
    copy, twin = np.hstack([[suspects[suspect], near], [near, suspects[suspect]]])
    fits_inside = (outward_m[copy] - outward_m[twin]).max(axis=1, initial=0) <= reach_m[copy]
    copy, twin = np.unique(np.array([copy, twin])[:, fits_inside & (copy != twin)], axis=1)
    is_rejected = (cracks["review"] == "rejected").to_numpy()
    for share in _COPY_TEST_SHARES:
        points = shapely.line_interpolate_point(lines[copy], share, normalized=True)
        lies_on = shapely.dwithin(points, lines[twin], reach_m[copy])
        copy, twin = copy[lies_on], twin[lies_on]

    is_typed = typed["width_mean_mm"].to_numpy()
    is_accepted = (cracks["review"] == "accepted").to_numpy()
    earlier = -np.arange(len(cracks))
    entries = typed.sum(axis=1) + cracks[["type", "severity", "note"]].count(axis=1)
    rank = np.argsort(np.lexsort([earlier, is_accepted, entries, is_typed, ~is_rejected]))
    is_mutual = np.isin(twin * len(lines) + copy, copy * len(lines) + twin)
    yields = np.where(is_mutual, rank[copy] < rank[twin], is_rejected[copy] | ~is_rejected[twin])
    copy, twin, is_mutual = copy[yields], twin[yields], is_mutual[yields]

    sealed = cracks["sealed"].to_numpy()
    mean_mm = cracks["width_mean_mm"].to_numpy()
    conflicts = (sealed[copy] != sealed[twin]) | is_typed[copy] & (mean_mm[copy] != mean_mm[twin])
    if (conflicts := conflicts & ~is_rejected[copy]).any():
        crack_id = cracks["crack_id"].to_numpy()[[twin[conflicts][0], copy[conflicts][0]]]
        name = next((f"crack {each:.0f}" for each in crack_id if np.isfinite(each)), "a drawn line")
        cause = f"{name} lies on another line whose width or `sealed` differs"
        raise GeocrackError(path, cause, "Delete or reject one of the two")
    return np.isin(np.arange(len(cracks)), copy)


def _measure_gaps(
    changed: GeoDataFrame, stations: pd.DataFrame, measure: Measure, tree: shapely.STRtree
) -> tuple[Geometries, pd.DataFrame]:
    """Return all the lines of `tree` with the drawn ones snapped, and the stations of `changed`."""
    lines = tree.geometries.copy()
    is_drawn = stations["row"].map(changed["is_drawn"]).astype(bool)
    standing = stations[(stations["gap_px"] <= _SAME_CRACK_PX) & ~is_drawn]
    reach_m = changed["pixel_mm"] / 1000 * _STATION_REACH_PX
    shares = np.linspace(0, 1, 33)
    probes = pd.DataFrame({"row": changed.index.repeat(len(shares))})
    probes["along_m"] = np.outer(changed.length, shares).ravel()
    rows = probes.loc[_is_in_a_gap(probes, standing, reach_m), "row"].unique()
    if not len(rows):
        return lines, standing

    is_snapped = changed.loc[rows, "is_drawn"].to_numpy()
    snapped, fresh = measure(lines[rows], is_snapped)
    for row, line in zip(rows[is_snapped], snapped[is_snapped], strict=True):
        lines[row] = _with_joined_ends(line, row, tree, reach_m[row] / _STATION_REACH_PX)
    fresh = fresh.assign(row=rows[fresh["row"]])
    points = shapely.points(fresh[["x", "y"]].to_numpy())
    fresh["along_m"] = shapely.line_locate_point(lines[fresh["row"]], points)
    unmeasured = stations[stations["row"].isin(np.setdiff1d(rows, fresh["row"]))]
    # Where a line was extended over sound surface, that must not make its crack narrower.
    shows_nothing = (fresh["width_px"] < SMALLEST_WIDTH_PX) & fresh["row"].isin(standing["row"])
    fresh = fresh[_is_in_a_gap(fresh, standing, reach_m / 2) & ~shows_nothing]
    parts = [standing[~standing.index.isin(unmeasured.index)], unmeasured, fresh]
    stations = pd.concat([part for part in parts if len(part)] or [standing], ignore_index=True)
    return lines, stations[~stations["row"].map(changed["is_gauged"]).astype(bool)]


def _is_in_a_gap(places: pd.DataFrame, stations: pd.DataFrame, reach_m: pd.Series) -> Flags:
    """Return which places, given by `row` and `along_m`, have no station within a row's reach."""
    columns = {"row": "int64", "along_m": "float64"}
    places, stations = (
        table[[*columns]].astype(columns).reset_index(drop=True).sort_values("along_m")
        for table in (places, stations)
    )
    stations["station_m"] = stations["along_m"]
    nearest = pd.merge_asof(places, stations, "along_m", by="row", direction="nearest")
    is_near = (nearest["along_m"] - nearest["station_m"]).abs() <= nearest["row"].map(reach_m)
    return ~is_near.set_axis(places.index).sort_index().to_numpy()


def _with_joined_ends(
    snapped: shapely.LineString, row: int, tree: shapely.STRtree, pixel_m: float
) -> shapely.LineString:
    """Put back each end that the reviewer had placed on another line, so that they still meet."""
    xy = shapely.get_coordinates(snapped)
    for end in (0, -1):
        drawn_end = shapely.get_point(tree.geometries[row], end)
        if (tree.query(drawn_end, "dwithin", ON_LINE_PX * pixel_m) != row).any():
            xy[end] = drawn_end.coords[0]
    return shapely.LineString(xy)


def _with_errors(stations: pd.DataFrame, cracks: pd.DataFrame, typed: pd.DataFrame) -> pd.DataFrame:
    """Return stations in order, with the error and the trust that format 1 did not store for them.

    A crack's own bound is taken to grow with the width, and never to shrink.
    """
    stations = stations.sort_values(["row", "along_m"])
    row = stations["row"].to_numpy()
    growth = np.fmax(stations["width_mm"] / cracks["width_mean_mm"].to_numpy()[row], 1)
    growth = growth.mask(typed["width_mean_mm"].to_numpy()[row], 1)
    inherited_mm = growth * imaging_error_mm(cracks).to_numpy()[row]
    unknown_mm = cracks["pixel_mm"].to_numpy()[row] + _UNKNOWN_ERROR_SHARE * stations["width_mm"]
    has_own = stations["width_error_mm"].notna() | stations["width_trusted"]
    return stations.assign(
        width_error_mm=stations["width_error_mm"].fillna(inherited_mm).fillna(unknown_mm),
        width_trusted=np.where(
            has_own, stations["width_trusted"], cracks["width_resolved"].to_numpy()[row]
        ),
    )


def _widths_now(
    cracks: pd.DataFrame, typed: pd.DataFrame, stations: pd.DataFrame, is_changed: Flags
) -> dict[str, np.ndarray]:
    """Return the fields of width for all rows, given the sorted stations of those that changed."""
    now = widths_from_stations(stations, Runs.of(stations["row"].to_numpy(), len(cracks)))
    of_scale_mm = now["width_mean_mm"] * cracks["scale_error"].fillna(0)
    now["width_error_mm"] = np.hypot(now["width_error_mm"], of_scale_mm)

    # A typed width on a part with no stations keeps the bound that stands beside it.
    is_stale = is_changed & ~(typed["width_mean_mm"] & now["width_mean_mm"].isna())
    widths = {
        field: np.where(is_stale & ~typed[field], now[field], cracks[field])
        for field in WIDTH_FIELDS
    }
    is_exceeded = ~typed["width_max_mm"] & (widths["width_mean_mm"] > widths["width_max_mm"])
    widths["width_max_mm"] = np.where(is_exceeded, widths["width_mean_mm"], widths["width_max_mm"])
    widths["width_resolved"] |= (typed["width_mean_mm"] & ~typed["width_resolved"]).to_numpy()
    widths["width_mean_px"] = np.where(is_changed, now["width_mean_px"], cracks["width_mean_px"])
    reason = cracks["width_reason"].mask(is_changed, now["width_reason"].to_numpy())
    widths["width_reason"] = np.where(widths["width_resolved"] | reason.isna(), None, reason)
    return widths
