"""What changed between two results."""

from pathlib import Path
from typing import TYPE_CHECKING

from geocrack.change.output import Changes, collect_changes, write_changes
from geocrack.change.stored_results import compare_results
from geocrack.core.errors import UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.units import parse_length
from geocrack.results.atomic import atomic_folder
from geocrack.results.kinds import OutputKind
from geocrack.results.read import read_result
from geocrack.vector.overlays import read_unit_polygons

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from geocrack.change.tie_points import TiePoints
    from geocrack.core.callbacks import OnNotice, OnProgress
    from geocrack.results.result import Result

_LARGEST_OFFSET_M = 10
"""The search slows with the square of the offset, and a farther fit may be by chance."""


def compare(
    old: "UserPath | Result",
    new: "UserPath | Result",
    output: UserPath | None = None,
    *,
    tie_points: "TiePoints | None" = None,
    max_offset: str = "0.75m",
    units: "UserPath | GeoDataFrame | None" = None,
    id_field: str | None = None,
    thorough: bool = False,
    overwrite: bool = False,
    on_progress: "OnProgress | None" = None,
    on_notice: "OnNotice | None" = None,
) -> Changes:
    """Align two results, class each crack's change, and write the comparison's folder.

    `old` and `new` are result folders, or what `segment` and `trace` returned. `tie_points` is a
    text file or a table with the columns old_x, old_y, new_x and new_y. `units` are polygons to
    total by, named by `id_field`. `thorough` measures every loosely known width wall to wall, even
    in a long survey. Raises `GeocrackError` if the two cannot be aligned.
    """
    max_offset_m = parse_length(max_offset, "--max-offset")
    if max_offset_m > _LARGEST_OFFSET_M:
        cause = f"it is over {_LARGEST_OFFSET_M} m"
        raise UsageError("--max-offset", cause, "Give --tie-points instead")
    advance = on_progress or (lambda share: None)
    after = read_result(new)
    name = after.folder.resolve().name.removesuffix("_cracks")
    folder = Path(f"{name}_changes") if output is None else user_path(output)
    with atomic_folder(folder, OutputKind.CHANGES, overwrite=overwrite) as staging:
        before = read_result(old, beside=after.plane)
        polygons, unit_notices = (
            (None, []) if units is None else read_unit_polygons(units, after.plane, id_field)
        )
        advance(0.2)
        comparison, notices = compare_results(
            before,
            after,
            tie_points=tie_points,
            max_offset_m=max_offset_m,
            thorough=thorough,
            on_progress=lambda share: advance(0.2 + 0.6 * share),
        )
        changes = collect_changes(
            folder,
            before,
            after,
            comparison,
            units=polygons,
            notices=[*before.notices, *after.notices, *unit_notices, *notices],
            settings={"max_offset_m": max_offset_m, "thorough": thorough},
        )
        write_changes(staging, changes, after)
    advance(1)
    if on_notice:
        for notice in changes.summary["notices"]:
            on_notice(notice)
    return changes
