"""What changed between two results."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geopandas import GeoDataFrame

from geocrack.change.dates import EpochDates, date_of
from geocrack.change.output import Changes, write_layers
from geocrack.change.ratings import Ratings
from geocrack.change.report import change_document
from geocrack.change.stored_results import ComparedResults, compare_results
from geocrack.change.summary import collect_changes
from geocrack.change.webmap import write_map
from geocrack.condition.assessment import assess
from geocrack.condition.inputs.units import LayoutOptions, lay_out
from geocrack.condition.plan import SurveyPlan, plan_survey, saved_plan
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.units import parse_length
from geocrack.results.atomic import atomic_folder
from geocrack.results.document.output import write_report
from geocrack.results.document.project import read_project
from geocrack.results.files import write_json
from geocrack.results.kinds import OutputKind
from geocrack.results.read import StoredResult, read_result
from geocrack.vector.overlays import Overlay, read_unit_polygons

if TYPE_CHECKING:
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
    units: Overlay | None = None,
    id_field: str | None = None,
    standard: UserPath | None = None,
    old_date: str | date | None = None,
    new_date: str | date | None = None,
    thorough: bool = False,
    project: UserPath | Mapping[str, Any] | None = None,
    word: bool = True,
    overwrite: bool = False,
    on_progress: "OnProgress | None" = None,
    on_notice: "OnNotice | None" = None,
) -> Changes:
    """Align two results, class each crack's change, and write the comparison's folder.

    `old` and `new` are result folders, or what `segment` and `trace` returned. `tie_points` is a
    text file or a table with the columns old_x, old_y, new_x and new_y. `units` are polygons to
    total by, named by `id_field`. Both results are rated by `standard` or, without one, as a
    survey that either already has. The dates replace those of the imagery. `thorough` measures
    widths wall to wall even in a long survey. `project` and `word` are as for `survey`.
    Raises `GeocrackError` if the two cannot be aligned.
    """
    max_offset_m = parse_length(max_offset, "--max-offset")
    if max_offset_m > _LARGEST_OFFSET_M:
        cause = f"it is over {_LARGEST_OFFSET_M} m"
        raise UsageError("--max-offset", cause, "Give --tie-points instead")
    particulars = read_project(project)
    advance = on_progress or (lambda share: None)
    after = read_result(new)
    name = after.folder.resolve().name.removesuffix("_cracks")
    folder = Path(f"{name}_changes") if output is None else user_path(output)
    with atomic_folder(folder, OutputKind.CHANGES, overwrite=overwrite) as staging:
        before = read_result(old, beside=after.plane)
        dates = EpochDates(
            date_of(before.summary, old_date, "--old-date"),
            date_of(after.summary, new_date, "--new-date"),
        )
        polygons, notices = (
            (None, []) if units is None else read_unit_polygons(units, after.plane, id_field)
        )
        plan, more = _plan_ratings(before, after, standard, units, polygons)
        if plan is not None and polygons is None:
            polygons = plan.layout.units[["unit_id", "start_m", "end_m", "geometry"]]
        advance(0.2)
        compared = compare_results(
            before,
            after,
            tie_points=tie_points,
            max_offset_m=max_offset_m,
            thorough=thorough,
            on_progress=lambda share: advance(0.2 + 0.6 * share),
        )
        changes = collect_changes(
            folder,
            compared,
            dates,
            units=polygons,
            ratings=None if plan is None else _rate(compared, plan),
            notices=[*notices, *more],
            settings={"max_offset_m": max_offset_m, "thorough": thorough},
        )
        write_layers(staging, changes)
        write_map(staging / "map.html", changes, compared)
        write_report(staging, change_document(changes, compared, particulars), word)
        write_json(staging / "summary.json", changes.summary)
    advance(1)
    if on_notice:
        for notice in changes.summary["notices"]:
            on_notice(notice)
    return changes


def _plan_ratings(
    old: StoredResult,
    new: StoredResult,
    standard: UserPath | None,
    units: Overlay | None,
    polygons: GeoDataFrame | None,
) -> tuple[SurveyPlan | None, list[str]]:
    """Return how to rate both results, if a standard or an earlier survey says so, and notices.

    `polygons` are those of `units`, and replace the survey's own.
    """
    # A survey's plan is in its own result's coordinates, which must serve for the new result.
    surveys = [(new, new.folder)]
    if old.plane is new.plane and old.crs == new.crs:
        surveys.append((old, old.folder))
        if isinstance(units, str | PathLike) and Path(units).name == "survey.gpkg":
            surveys.insert(0, (new, user_path(units).parent))
    surveys = [(result, folder) for result, folder in surveys if (folder / "survey.json").exists()]
    if standard is not None:
        plan = plan_survey(new, standard, LayoutOptions())
    elif not surveys:
        return None, []
    else:
        try:
            plan = saved_plan(*surveys[0])
        except GeocrackError as error:
            cause = f"the earlier survey cannot be repeated ({error.args[1]})"
            return None, [f"No ratings are given, because {cause}. Give --standard."]
    if polygons is not None:
        layout, _ = lay_out(new, plan.standard, plan.options, plan.layout.road, polygons)
        plan = replace(plan, layout=layout)
    return plan, plan.notices if standard else []


def _rate(compared: ComparedResults, plan: SurveyPlan) -> Ratings:
    results = compared.old_on_new, compared.new
    surveys = [assess(result, plan.layout.on(result), plan.standard) for result in results]
    return Ratings(
        standard=plan.standard.title,
        best_first=plan.standard.ratings,
        units=[survey.units for survey in surveys],
        overall=[survey.overall for survey in surveys],
    )
