"""Carrying numbers and a review over from an earlier result of the same surface.

- A crack or an area keeps the number of the earlier one that it overlaps most.
- It keeps that one's review and overrides too, if it has neither grown nor changed its width.
- A drawn line is added again where it was missed again, if the imagery still shows a crack.
- A drawn area is added again if the imagery still looks as it did.

All else waits for review. The limits in this module were chosen by judgement.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy.spatial import KDTree

from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Geometries, Polylines
from geocrack.results.editing import editing, transaction
from geocrack.results.edits import EditedLayers, read_edits
from geocrack.results.imagery.sampling import ResultImagery
from geocrack.results.line_measurer import LineMeasurer
from geocrack.results.read import StoredResult

Move = Callable[[Geometries], Geometries]
"""Lays geometries of the earlier result on the new one."""

_REVIEW_FIELDS = ["review", "type", "severity", "note", "reviewer", "reviewed"]
_REACH_PX = 4
"""Lines that are this close are taken for the same crack."""
_MOST_GROWTH_PX, _MOST_GROWTH_SHARE = 12, 0.05
_SAME_AREA_SHARE, _RELATED_SHARE = 0.85, 0.3
_MISSED_PX = 16
"""Part of a drawn line was missed again if it is this long, and this far from any line found."""
_PICTURE_PX, _SEARCH_PX, _LEAST_LIKENESS = 64, 4, 0.5


def carry_over(
    old: StoredResult, old_edits: EditedLayers, new: StoredResult, move: Move
) -> list[str]:
    """Write the numbers and the review of `old` into the GeoPackage of `new`, and return notices.

    `old_edits` are all the rows of `old`. `new` has just been written,
    and its other files are still to be updated.
    """
    pixel_m = max(old.summary["pixel_mm"], new.summary["pixel_mm"]) / 1000
    new_edits = read_edits(new.folder / "cracks.gpkg", new.summary, beside=new.plane)
    old_cracks = _moved(_with_measured_widths(old_edits), move)
    old_areas = _moved(old_edits.areas, move)
    cracks = _crack_values(old_cracks, new_edits.cracks, pixel_m)
    areas = _area_values(old_areas[old_areas["confidence"].notna()], new_edits.areas)

    is_drawn = old_cracks["confidence"].isna() & (old_cracks["review"] != "rejected")
    missed = _missed_parts(old_cracks[is_drawn], new.lines, pixel_m)
    is_shown = _show_cracks(missed, new)
    drawn_areas = old_areas[old_areas["confidence"].isna() & (old_areas["review"] != "rejected")]
    is_alike = _look_alike(old_edits.areas.geometry[drawn_areas.index], old, new, move)

    cracks["crack_id"] = _completed(cracks["crack_id"], old_cracks["crack_id"])
    areas["area_id"] = _completed(areas["area_id"], old_areas["area_id"])
    added_lines = missed[is_shown][["crack_id", "sealed", *_REVIEW_FIELDS, "geometry"]]
    is_taken = (
        added_lines["crack_id"].isin(cracks["crack_id"]) | added_lines["crack_id"].duplicated()
    )
    all_ids = pd.concat([old_cracks["crack_id"], cracks["crack_id"]])
    added_lines["crack_id"] = _completed(added_lines["crack_id"].mask(is_taken), all_ids)
    added_areas = drawn_areas[is_alike][["area_id", *_REVIEW_FIELDS, "geometry"]]
    _save(
        new.folder / "cracks.gpkg",
        new_edits,
        {"cracks": (cracks, added_lines), "areas": (areas, added_areas)},
    )

    kept = cracks["crack_id"].isin(old_cracks["crack_id"]).sum()
    reviewed = cracks["review"].isin(["accepted", "rejected"]).sum()
    notices = [
        f"Of {len(cracks):,} cracks, {kept:,} keep their numbers from {old.folder.resolve().name}, "
        f"and {reviewed:,} their review. Drawn lines added again: {len(added_lines):,}. "
        f"Drawn areas: {len(added_areas):,}."
    ]
    left_out = [f"crack {each}" for each in missed.loc[~is_shown, "crack_id"].unique()]
    left_out += [f"area {row.area_id} ({row.type})" for row in drawn_areas[~is_alike].itertuples()]
    if left_out:
        notices.append(
            "The new imagery does not confirm these, which were drawn in the earlier result and "
            f"are left out. Look at each, and draw it again if it is there: {', '.join(left_out)}."
        )
    return notices


def _moved(table: GeoDataFrame, move: Move) -> GeoDataFrame:
    return table.set_geometry(move(np.asarray(table.geometry.array))) if len(table) else table


def _with_measured_widths(edits: EditedLayers) -> GeoDataFrame:
    """Return the cracks with what their stations read, whatever was typed over it."""
    means = edits.stations.groupby("row")[["width_mm", "width_error_mm"]].mean()
    cracks = edits.cracks.assign(measured_mm=means["width_mm"], bound_mm=means["width_error_mm"])
    is_reviewed = cracks["edited"] & (cracks["review"] == "unreviewed")
    cracks["review"] = cracks["review"].mask(is_reviewed, "accepted")
    return cracks[~cracks["is_copy"]].reset_index(drop=True)


def _samples(cracks: GeoDataFrame, spacing_m: float) -> tuple[Floats, Ints]:
    """Return evenly spaced points along lines, and the line of each."""
    lines = Polylines(np.asarray(cracks.geometry.array))
    runs = Runs(np.ceil(lines.lengths / spacing_m).astype(int))
    shares = (runs.rank + 0.5) / runs.sizes[runs.owner]
    return lines.points_at(lines.position(runs.owner, shares)), runs.owner


def _crack_values(old: GeoDataFrame, new: GeoDataFrame, pixel_m: float) -> pd.DataFrame:
    """Return the fields that each new crack takes over, with nulls where it takes none."""
    values = pd.DataFrame(index=new.index, columns=["crack_id", *_REVIEW_FIELDS], dtype=object)
    if old.empty or new.empty:
        return values
    spacing_m = pixel_m * _REACH_PX / 2
    old_xy, old_owner = _samples(old, spacing_m)
    new_xy, new_owner = _samples(new, spacing_m)
    _, nearest = KDTree(old_xy).query(new_xy, distance_upper_bound=_REACH_PX * pixel_m)
    points = pd.DataFrame({"new": new_owner, "old": np.append(old_owner, -1)[nearest]})
    pairs = (points[points["old"] >= 0].value_counts() * spacing_m).reset_index(name="shared_m")
    shorter_m = np.minimum(old.length.to_numpy()[pairs["old"]], new.length.to_numpy()[pairs["new"]])
    numbered = _one_to_one(pairs[pairs["shared_m"] >= _RELATED_SHARE * shorter_m])
    values["crack_id"] = numbered.map(old["crack_id"])

    # A crack may be strung through its junctions otherwise than before, so it may lie on several
    # earlier ones. They count as one if the reviewer treated them alike.
    main = pairs.drop_duplicates("new").set_index("new")["old"]
    parent = old.loc[main].set_axis(main.index).reindex(new.index)
    verdict = old.groupby(["review", "type", "severity"], dropna=False).ngroup().to_numpy()
    is_alike = verdict[pairs["old"]] == verdict[pairs["new"].map(main)]
    grown_m = new.length - pairs[is_alike].groupby("new")["shared_m"].sum()
    has_grown = ~(grown_m <= np.maximum(_MOST_GROWTH_PX * pixel_m, _MOST_GROWTH_SHARE * new.length))
    has_grown |= grown_m > new.length / 2
    bound_mm = np.hypot(new["width_error_mm"], parent["bound_mm"].fillna(0))
    has_widened = (new["width_mean_mm"] - parent["measured_mm"]).abs() > bound_mm
    is_same = ~has_grown & ~has_widened

    values[_REVIEW_FIELDS] = parent[_REVIEW_FIELDS].where(is_same)
    values["note"] = parent["note"].where(values["crack_id"].notna() | is_same)
    values["sealed"] = parent["sealed"].where(is_same & (parent["review"] == "accepted"))
    can_stand = is_same & parent["measured_mm"].notna()
    values["width_mean_mm"] = parent["width_mean_mm"].where(
        can_stand & parent["width_typed"].eq(True)
    )
    values["width_error_mm"] = parent["width_error_mm"].where(
        can_stand & parent["error_typed"].eq(True)
    )
    return values


def _area_values(old: GeoDataFrame, new: GeoDataFrame) -> pd.DataFrame:
    """Return the fields that each new area takes over, with nulls where it takes none."""
    new_row, old_row = old.sindex.query(new.geometry, "intersects")
    before, after = np.asarray(old.geometry.array)[old_row], np.asarray(new.geometry.array)[new_row]
    share = shapely.area(shapely.intersection(before, after)) / shapely.area(after)
    pairs = pd.DataFrame({"new": new_row, "old": old.index[old_row], "share": share})
    pairs = pairs.sort_values("share", ascending=False)
    numbered = _one_to_one(pairs[pairs["share"] >= _RELATED_SHARE])
    same = pairs[pairs["share"] >= _SAME_AREA_SHARE].drop_duplicates("new")
    values = old.loc[same["old"], _REVIEW_FIELDS].set_axis(same["new"]).reindex(range(len(new)))
    return pd.DataFrame(values).assign(area_id=numbered.map(old["area_id"])).set_axis(new.index)


def _one_to_one(pairs: pd.DataFrame) -> pd.Series:
    """Return the `old` of each `new`, from pairs that come best first. Neither is used twice."""
    chosen: dict[int, int] = {}
    taken = set()
    for new, old in zip(pairs["new"], pairs["old"], strict=True):
        if new not in chosen and old not in taken:
            chosen[new] = old
            taken.add(old)
    return pd.Series(chosen, dtype="int64")


def _completed(ids: pd.Series, used: pd.Series) -> pd.Series:
    """Return `ids` with numbers that follow all those `used` in place of nulls."""
    is_null = ids.isna()
    return (
        ids.astype(float)
        .mask(is_null, np.nan_to_num(used.max()) + is_null.cumsum())
        .astype("int64")
    )


def _missed_parts(drawn: GeoDataFrame, found: Geometries, pixel_m: float) -> GeoDataFrame:
    """Return a row for each part of a drawn line that the detector has not found this time."""
    reach_m = _MISSED_PX * pixel_m
    tree = shapely.STRtree(found)
    parts = []
    for line in drawn.geometry:
        near = shapely.union_all(found[tree.query(line, "dwithin", reach_m)])
        beside = shapely.get_parts(line & near.buffer(reach_m))
        # Where a line only crosses or meets another, it is not cut.
        along = shapely.union_all(beside[shapely.length(beside) > 3 * reach_m])
        parts.append(shapely.line_merge(line - along.buffer(pixel_m / 10, cap_style="flat")))
    missed = drawn.set_geometry(parts).explode(ignore_index=True) if parts else drawn
    return missed[missed.length > reach_m]


def _show_cracks(lines: GeoDataFrame, result: StoredResult) -> np.ndarray:
    """Return whether the result's imagery shows a crack along each line, which snapping tells."""
    if lines.empty:
        return np.zeros(0, bool)
    drawn = result.plane.to_layer(np.asarray(lines.geometry.array))
    with LineMeasurer(result.folder, result.summary, result.crs) as measurer:
        snapped = np.asarray(measurer.measure(drawn, snapped=True).cracks.geometry.array)
    return ~shapely.equals_exact(snapped, drawn, shapely.length(drawn) * 1e-6)


def _look_alike(shapes: pd.Series, old: StoredResult, new: StoredResult, move: Move) -> np.ndarray:
    """Return whether the two results' imagery correlates around each of the old one's shapes."""
    if shapes.empty or old.folder.resolve() == new.folder.resolve():  # its imagery was replaced
        return np.zeros(len(shapes), bool)
    before, after = (
        ResultImagery(each.folder, each.summary, each.plane, each.crs) for each in (old, new)
    )
    likeness = []
    for shape in shapes:
        frame = shapely.oriented_envelope(shape.buffer(np.sqrt(shape.area) / 8))
        corners = shapely.points(shapely.get_coordinates(frame)[[0, 1, 3]])
        first = _contrast(before, shapely.get_coordinates(corners))
        second = _contrast(after, shapely.get_coordinates(move(corners)))
        middle = first[_SEARCH_PX:-_SEARCH_PX, _SEARCH_PX:-_SEARCH_PX]
        is_blank = not (middle.any() and second.any())
        likeness.append(
            0 if is_blank else cv2.matchTemplate(second, middle, cv2.TM_CCOEFF_NORMED).max()
        )
    return np.array(likeness) >= _LEAST_LIKENESS


def _contrast(imagery: ResultImagery, corners: Floats) -> Floats:
    """Return a small picture of the surface, without its overall brightness."""
    rgb = imagery.picture(corners, (_PICTURE_PX, _PICTURE_PX))
    if rgb is None:
        return np.zeros((_PICTURE_PX, _PICTURE_PX), np.float32)
    light = np.log1p(rgb.mean(axis=2, dtype=np.float32))
    return cv2.GaussianBlur(light, (0, 0), 0.8) - cv2.GaussianBlur(light, (0, 0), _PICTURE_PX / 8)


def _save(
    path: Path, edits: EditedLayers, changes: dict[str, tuple[pd.DataFrame, GeoDataFrame]]
) -> None:
    """Write, for each layer, the values that its rows take over and the rows that it gains."""
    new_ids = dict(zip(edits.cracks["crack_id"], changes["cracks"][0]["crack_id"], strict=True))
    with transaction(path) as database:
        database.create_function("new_id", 1, new_ids.get)
        for table in ("cracks", "stations"):
            database.execute(f"UPDATE {table} SET crack_id = new_id(crack_id)")
    with editing(path, edits.plane.crs) as layers:
        for name, (values, added) in changes.items():
            values = values.drop(columns="crack_id", errors="ignore")
            for fid, row in zip(
                getattr(edits, name)["fid"], values.to_dict("records"), strict=True
            ):
                if known := _without_nulls(row):
                    layers[name].update(fid, known)
            for row in added.to_dict("records"):
                layers[name].insert(row | {"geometry": edits.plane.to_layer(row["geometry"])})


def _without_nulls(row: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in row.items() if pd.notna(value)}
