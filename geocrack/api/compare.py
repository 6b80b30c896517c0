"""What changed between two results."""

import sys
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from itertools import count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack import change, runner
from geocrack.change.output import CHANGE_FILES, CHANGE_LAYERS, Changes, write_changes
from geocrack.change.tie_points import TiePoints, tied_frames
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.memory import release_freed_memory
from geocrack.core.units import format_length, parse_length
from geocrack.geo.plane import GroundPlane
from geocrack.geo.shortcut import in_cells
from geocrack.results.atomic import atomic_folder
from geocrack.results.files import plain
from geocrack.results.findings import conform_to_layer
from geocrack.results.imagery.crops import Imagery
from geocrack.results.read import StoredResult, read_result
from geocrack.vector.overlays import read_units

if TYPE_CHECKING:
    from geocrack.core.callbacks import OnNotice, OnProgress
    from geocrack.results.result import Result

_FARTHEST_M = 10
_TIDY_BLOCKS = 64
"""Memory that is given back must be faulted in again, so that is done only now and then."""
_THOROUGH_PX, _CLOSE_SHARE = 20_000_000, 0.02
"""The length of cracks that is read at full size in about a minute, and the share read of more."""


def compare(
    old: "str | PathLike[str] | Result",
    new: "str | PathLike[str] | Result",
    output: str | PathLike[str] | None = None,
    *,
    tie_points: TiePoints | None = None,
    max_offset: str = "0.75m",
    units: str | PathLike[str] | GeoDataFrame | None = None,
    id_field: str | None = None,
    thorough: bool = False,
    overwrite: bool = False,
    on_progress: "OnProgress | None" = None,
    on_notice: "OnNotice | None" = None,
) -> Changes:
    """Align two results, class each crack's change, and write the comparison's folder.

    `old` and `new` are result folders, or what `segment` and `trace` returned. `tie_points` is a
    text file or a table with the columns old_x, old_y, new_x and new_y. `units` are polygons to
    total by, named by `id_field`. `thorough` fits the walls of every loosely measured crack, even
    in a long survey. Raises `GeocrackError` if the two cannot be aligned.
    """
    reach_m = parse_length(max_offset, "--max-offset")
    if reach_m > _FARTHEST_M:
        raise UsageError("--max-offset", f"it is over {_FARTHEST_M} m", "Give --tie-points instead")
    report = on_progress or (lambda _: None)
    blocks = count(1)

    def after_block(share: float) -> None:
        if next(blocks) % _TIDY_BLOCKS == 0:
            release_freed_memory()
        report(0.2 + 0.6 * share)

    after = read_result(new)
    folder = Path(f"{after.folder.resolve().name.removesuffix('_cracks')}_changes")
    folder = folder if output is None else Path(output)
    if (folder / "cracks.gpkg").exists():
        raise GeocrackError(folder, "it holds a result", "Choose another folder with --output")
    with atomic_folder(folder, overwrite=overwrite, expected=CHANGE_FILES) as staging:
        before = read_result(old, beside=after.plane)
        notices = [*before.notices, *after.notices]
        polygons = None if units is None else read_units(units, after.plane, id_field, notices)
        report(0.2)
        comparison = _compared(before, after, tie_points, reach_m, thorough, notices, after_block)
        notices += _cautions(comparison)
        rows, plane = comparison.rows, after.plane
        by_unit = None if polygons is None else _by_unit(polygons, comparison, notices)
        summary = {
            "format_version": 1,
            "name": " to ".join(_names(before, after)),
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            **change.totals(rows),
            "alignment": comparison.alignment,
            "notices": notices,
            "old": _described(before),
            "new": _described(after),
            "settings": {"max_offset_m": reach_m, "thorough": thorough},
            "versions": {"geocrack": version("geocrack")},
        }
        backdrop = after.folder, after.summary, _in_layer(after.coverage, plane)
        del before, after
        release_freed_memory()
        to_layer = partial(in_cells, plane.xy_to_layer)
        lines = change.PackedLines.joined(
            [
                change.PackedLines.of(shapely.transform(part["geometry"].to_numpy(), to_layer))
                for part in comparison.parts()
            ]
        )
        result = Changes(
            folder=folder,
            summary=plain(summary),
            table=conform_to_layer(
                CHANGE_LAYERS["changes"], rows.changes.drop(columns=["whole", "geometry"])
            ),
            lines_of=lines.__getitem__,
            stretches=_layer("stretches", rows.stretches, plane),
            matches=conform_to_layer(CHANGE_LAYERS["matches"], rows.matches),
            units=None if by_unit is None else _layer("units", by_unit, plane),
        )
        del rows, comparison
        release_freed_memory()
        write_changes(staging, result, *backdrop)
    report(1)
    if on_notice:
        for notice in notices:
            on_notice(notice)
    return result


def _compared(
    before: StoredResult,
    after: StoredResult,
    tie_points: TiePoints | None,
    reach_m: float,
    thorough: bool,
    notices: list[str],
    report: "OnProgress",
) -> change.Comparison:
    pixel_m = max(stored.summary["pixel_mm"] for stored in (before, after)) / 1000
    is_long = after.cracks["length_m"].sum() > _THOROUGH_PX * pixel_m
    close_share = _CLOSE_SHARE if is_long and not thorough else 1
    old, new = _flights(before, after, close_share=close_share)
    release_freed_memory()
    if close_share < 1 and old.picture and new.picture:
        notices.append(
            "In so long a survey, all widths were compared at their stations, but only the "
            f"{close_share:.0%} of cracks that read most changed were also measured wall to "
            "wall. A shallow or filled crack may have widened unseen: --thorough measures them all."
        )
    for stored in (before, after):
        if stored.coverage.empty:
            raise GeocrackError(stored.folder, "it covers no ground", "Check its layer coverage")
    if _detector(before) != _detector(after):
        old, new = old.as_fine_as_it_found(), new.as_fine_as_it_found()
        notices.append(
            "The two were made with different models or thresholds, which may not see the same "
            "cracks. Run both with one model for the surest comparison."
        )
    sources = [*before.summary["sources"], *after.summary["sources"]]
    is_placed = before.plane is after.plane and not any(s.get("approximate") for s in sources)
    if tie_points is not None:
        method, frames = "tie points", tied_frames(tie_points, before, after, reach_m)
        remedy = "Check the tie points, and that both show the same surface"
    elif is_placed:
        method, frames = "georeference", change.Similarity()
        remedy = (
            "Check that both show the same surface. If they lie more than "
            f"{format_length(reach_m)} apart, raise --max-offset or give --tie-points"
        )
    else:
        method, frames = "fitted", None
        remedy = "Check that both show the same surface, and give --tie-points"
    try:
        cores = min(runner.usable_cores(), 4)
        forked = is_long and cores > 1 and sys.platform == "linux"  # threads take turns in Python
        with runner.spreading(cores, forked=forked) as spread:
            comparison = change.compare_epochs(
                old,
                new,
                frames=frames,
                is_tied=tie_points is not None,
                reach_m=reach_m,
                spread=spread,
                on_progress=report,
            )
    except change.Unaligned as error:
        subject = f"{before.folder} and {after.folder}"
        raise GeocrackError(subject, f"cannot be aligned: {error}", remedy) from None
    comparison.alignment["method"] = method
    return comparison


def _flights(*both: StoredResult, close_share: float) -> list[change.Epoch]:
    """With their imagery, unless that is one picture, which cannot show what changed."""
    views = [Imagery(s.folder, s.summary["sources"], s.plane, s.crs) for s in both]
    is_one = views[0].tiles.is_copy_of(views[1].tiles)
    pairs = zip(both, views, strict=True)
    return [_flight(stored, None if is_one else view, close_share) for stored, view in pairs]


def _flight(stored: StoredResult, view: Imagery | None, close_share: float) -> change.Epoch:
    picture = None
    if view and view.pixel_m:
        rejected = shapely.STRtree(stored.rejected)
        picture = change.EpochImagery(
            read=view.profiles, pixel_m=view.pixel_m, rejected=rejected, close_share=close_share
        )
    release_freed_memory()
    return change.Epoch.of(change.PackedLines.of(stored.lines), stored.cracks, stored.widths(), stored.coverage, picture)


def _names(*both: StoredResult) -> list[str]:
    """Two flights' mosaics often have one name, and then their folders tell them apart."""
    paths = (reversed(stored.folder.resolve().parts) for stored in both)
    pairs = [tuple(stored.summary["name"] for stored in both), *zip(*paths, strict=False)]
    return list(next((pair for pair in pairs if pair[0] != pair[1]), pairs[0]))


def _detector(stored: StoredResult) -> tuple[Any, Any]:
    return stored.summary.get("model"), stored.summary.get("settings", {}).get("threshold")


def _cautions(comparison: change.Comparison) -> list[str]:
    alignment, changes = comparison.alignment, comparison.rows.changes
    cautions = []
    if not alignment["checked"]:
        basis = {"fitted": "to share one frame"}.get(alignment["method"], "to lie as placed")
        cautions.append(f"There are too few cracks to align by, so the two are taken {basis}.")
    if length_m := alignment["unaligned_length_m"]:
        cautions.append(
            f"{format_length(length_m)} of cracks lie where the two could not be aligned, "
            "and are classed as uncertain."
        )
    if abs(alignment["scale"] - 1) > 0.03:
        cautions.append(
            f"The old result was scaled by {alignment['scale']:.3f} to fit, so one of the two has "
            "a wrong pixel size. Lengths and widths are by the new one's."
        )
    shifts = changes["width_change_mm"].dropna() / changes["width_error_mm"].dropna()
    if len(shifts) >= 10 and abs(usual := shifts.median()) > 0.5:
        cautions.append(
            f"Most cracks read {'wider' if usual > 0 else 'narrower'} than before, by "
            f"{abs(changes['width_change_mm'].median()):.2g} mm at the median. Temperature, damp "
            "and light can do that."
        )
    return cautions


def _by_unit(
    units: GeoDataFrame, comparison: change.Comparison, notices: list[str]
) -> pd.DataFrame:
    rows, polygons = comparison.rows, np.asarray(units.geometry.array)
    lengths = change.totals_by_unit(comparison.parts(), rows.stretches, polygons)
    outside_m = rows.changes["length_m"].sum() - lengths.drop(columns="length_change_m").sum().sum()
    if outside_m > 0.01:
        notices.append(f"{format_length(outside_m)} of cracks lie outside every unit.")
    units = units.dropna(axis="columns", how="all").reset_index(drop=True)
    return units.astype({"unit_id": str}).join(lengths)


def _described(stored: StoredResult) -> dict[str, Any]:
    facts = ("name", "created", "pixel_mm", "smallest_width_mm", "model")
    return {name: stored.summary.get(name) for name in facts} | {
        "folder": stored.folder,
        "cracks": len(stored.cracks),
        "length_m": stored.cracks["length_m"].sum(),
        "rejected": len(stored.rejected),
    }


def _layer(name: str, table: pd.DataFrame, plane: GroundPlane) -> GeoDataFrame:
    return _in_layer(conform_to_layer(CHANGE_LAYERS[name], table), plane)


def _in_layer(table: pd.DataFrame, plane: GroundPlane) -> GeoDataFrame:
    """From ground metres."""
    shapes = plane.to_layer(np.asarray(table["geometry"].array))
    return GeoDataFrame(table.drop(columns="geometry"), geometry=shapes, crs=plane.crs)
