"""From a result to an agency's condition survey."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
from geopandas import GeoDataFrame

from geocrack.condition.assessment import assess
from geocrack.condition.checks import (
    agreement,
    compare_with_gauges,
    fit_correction,
    unmatched_notices,
    with_corrected_widths,
)
from geocrack.condition.inputs.field_checks import Gauges
from geocrack.condition.inputs.units import LayoutOptions, with_recorded_road
from geocrack.condition.photos import Photos, why_left_out
from geocrack.condition.plan import ReportOptions, SurveyPlan, plan_survey, save_plan, saved_plan
from geocrack.condition.report.content import survey_document
from geocrack.condition.report.entries import PICTURED, pictured_entries
from geocrack.condition.report.geopackage import write_layers
from geocrack.condition.report.photo_report import photo_document
from geocrack.condition.report.sources import Report, Site
from geocrack.condition.report.spreadsheet import write_photo_sheets, write_sheets
from geocrack.condition.report.tables import Tables
from geocrack.condition.report.wording import Wording
from geocrack.condition.standard import load_standard
from geocrack.condition.summary import summarise
from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.memory import release_freed_memory
from geocrack.core.paths import UserPath, user_path
from geocrack.results.atomic import atomic_folder
from geocrack.results.disk import relative_path
from geocrack.results.document.output import write_report
from geocrack.results.document.project import read_project
from geocrack.results.files import write_json
from geocrack.results.kinds import OutputKind
from geocrack.results.read import StoredResult, read_result
from geocrack.results.update import batch_members
from geocrack.vector.overlays import Overlay

if TYPE_CHECKING:
    from geocrack.results.result import Batch, Result

_PlanFor = Callable[[StoredResult, Path], SurveyPlan]
"""From a result and the survey's folder to the plan."""


@dataclass(frozen=True, kw_only=True)
class Survey:
    """The folder that a survey wrote, and its tables, which are metric and in the result's CRS.

    For a batch of photos, `units` has a row for each photo, and the tables have a column `photo`
    and no geometry.
    """

    folder: Path
    summary: dict[str, Any] = field(repr=False)
    units: GeoDataFrame = field(repr=False)
    distresses: GeoDataFrame = field(repr=False)
    register: pd.DataFrame = field(repr=False)
    work: pd.DataFrame = field(repr=False)
    patches: GeoDataFrame | None = field(repr=False)
    checks: pd.DataFrame | None = field(repr=False)


def survey(
    result: "UserPath | Result | Batch",
    output: UserPath | None = None,
    *,
    standard: UserPath,
    road: Overlay | None = None,
    width: str | None = None,
    width_field: str | None = None,
    route_field: str | None = None,
    start_field: str | None = None,
    lanes: int | None = None,
    by_lane: bool = False,
    interval: str | None = None,
    start: str | None = None,
    reverse: bool = False,
    units: Overlay | None = None,
    id_field: str | None = None,
    grid: str | None = None,
    origin: str | None = None,
    radius: str | None = None,
    crown: str | None = None,
    seal: str | None = None,
    checks: Gauges | None = None,
    prices: UserPath | None = None,
    inspected: str | Iterable[str] = (),
    imperial: bool = False,
    project: UserPath | Mapping[str, Any] | None = None,
    pictured: int | None = None,
    word: bool = True,
    no_overlap: bool = False,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> Survey:
    """Rate a reviewed result under a standard, and write the survey, by default beside it.

    Each keyword is the option of `geocrack survey` with that name. `standard` is a shipped name or
    a TOML file. Lengths are text with a unit, such as "7m". `road`, `units` and `checks` are paths
    or tables, and `project` is a path or a dict. A batch of photos gives one register.
    """
    typed: dict[str, Any] = {
        "road": road,
        "width": width,
        "width_field": width_field,
        "route_field": route_field,
        "start_field": start_field,
        "lanes": lanes,
        "by_lane": by_lane,
        "interval": interval,
        "start": start,
        "reverse": reverse,
        "units": units,
        "id_field": id_field,
        "grid": grid,
        "origin": origin,
        "radius": radius,
        "crown": crown,
    }
    is_pavement = load_standard(standard).surface == "pavement"

    report = ReportOptions(
        project=read_project(project), pictured=pictured, word=word, no_overlap=no_overlap
    )
    if batch := _batch_folder(result):
        _refuse_for_photos(standard, LayoutOptions(**typed), checks)
    elif no_overlap:
        raise UsageError("--no-overlap", "it is for a folder of photo results", "Leave it out")

    def plan_for(stored: StoredResult, folder: Path) -> SurveyPlan:
        options = LayoutOptions(**(with_recorded_road(typed, stored) if is_pavement else typed))
        plan = plan_survey(
            stored,
            standard,
            options,
            seal=seal,
            checks=checks,
            prices=prices,
            inspected=inspected,
            imperial=imperial,
        )
        source = None
        if isinstance(project, str | PathLike):
            source = relative_path(user_path(project).resolve(), folder)
        notices = [] if batch else plan.notices
        return replace(plan, report=replace(report, project_file=source), notices=notices)

    return _survey(result, output, plan_for, overwrite, on_progress, on_notice)


def survey_again(
    result: "UserPath | Result",
    folder: UserPath | None = None,
    *,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> Survey:
    """Rewrite the survey in `folder`, by default the result's own, from the result as it is now.

    The survey keeps its standard, its units and its other settings. Its project file is read again
    if it is still there, since conclusions are written last.
    """

    @cache  # once for all the photos of a batch
    def current(report: ReportOptions, folder: Path) -> ReportOptions:
        if not (report.project_file and (path := folder / report.project_file).is_file()):
            return report
        project = read_project(path)
        if on_notice and project != report.project:
            on_notice(f"The report takes the changes in {path.resolve()}.")
        return replace(report, project=project)

    def plan_for(stored: StoredResult, folder: Path) -> SurveyPlan:
        plan = saved_plan(stored, folder)
        return replace(plan, report=current(plan.report, folder))

    return _survey(result, folder, plan_for, True, on_progress, on_notice)


def _batch_folder(result: "UserPath | Result | Batch") -> Path | None:
    folder = user_path(result) if isinstance(result, str | PathLike) else result.folder
    return folder if batch_members(folder) else None


def _refuse_for_photos(standard: UserPath, options: LayoutOptions, checks: Gauges | None) -> None:
    for name in [*options.given, *["checks"] * (checks is not None)]:
        remedy = "Leave it out, or survey one of the folder's results"
        raise UsageError(f"--{name.replace('_', '-')}", "it cannot apply to many results", remedy)
    if load_standard(standard).surface == "tunnel":
        cause = "it grades a crack by its height in the tunnel, which separate photos do not give"
        raise UsageError("--standard", cause, "Use aashto-mbei or usace, or an unrolled image")


def _survey(
    result: "UserPath | Result | Batch",
    output: UserPath | None,
    plan_for: _PlanFor,
    overwrite: bool,
    on_progress: OnProgress | None,
    on_notice: OnNotice | None,
) -> Survey:
    advance = on_progress or (lambda share: None)
    if batch := _batch_folder(result):
        done = _survey_photos(batch, output, plan_for, overwrite, advance)
    else:
        done = _survey_one(cast("UserPath | Result", result), output, plan_for, overwrite, advance)
    advance(1)
    if on_notice:
        for notice in done.summary["notices"]:
            on_notice(notice)
    return done


def _survey_one(
    result: "UserPath | Result",
    output: UserPath | None,
    plan_for: _PlanFor,
    overwrite: bool,
    advance: OnProgress,
) -> Survey:
    stored = read_result(result)
    plane = stored.plane
    folder = stored.folder if output is None else user_path(output)
    kind = OutputKind.SURVEY
    with atomic_folder(folder, kind, overwrite=overwrite, beside=stored.folder) as staging:
        plan = plan_for(stored, folder)
        save_plan(plan, plane, staging)
        advance(0.25)
        count = _pictured(plan, "pavement" if plan.standard.surface == "pavement" else "structure")
        report = _report(stored, plan, count, lambda share: advance(0.25 + share / 2))
        del stored  # a million cracks are most of the memory
        release_freed_memory()
        write_report(staging, survey_document(report), plan.report.word)
        advance(0.8)
        tables = report.tables.in_layer(plane)
        del report
        write_layers(staging / "survey.gpkg", tables)
        write_sheets(staging, tables)
        write_json(staging / "survey.json", tables.summary)
    return Survey(
        folder=folder,
        summary=tables.summary,
        units=tables.units,
        distresses=tables.distresses,
        register=tables.register,
        work=tables.work,
        patches=tables.patches,
        checks=tables.checks,
    )


def _survey_photos(
    batch: Path, output: UserPath | None, plan_for: _PlanFor, overwrite: bool, advance: OnProgress
) -> Survey:
    folder = batch if output is None else user_path(output)
    rows = json.loads((batch / "summary.json").read_bytes())["results"]
    members = set(batch_members(batch))
    assessed: dict[str, Report] = {}
    left_out = {}
    with atomic_folder(folder, OutputKind.SURVEY, overwrite=overwrite, beside=batch) as staging:
        for number, row in enumerate(rows):
            if reason := why_left_out(row, batch / (row["folder"] or "") in members):
                left_out[row["name"]] = reason
                continue
            stored = read_result(batch / row["folder"])
            plan = plan_for(stored, folder)
            assessed[row["name"]] = _report(stored, plan, _pictured(plan, "photos"))
            advance(0.7 * (number + 1) / len(rows))
        if not assessed:
            remedy = "Run `geocrack segment` again with --gsd or --distance"
            raise GeocrackError(batch, "none of its photos has a scale and a surface", remedy)
        save_plan(plan, stored.plane, staging)
        photos = Photos(assessed=assessed, left_out=left_out)
        summary = photos.summary(
            batch.resolve().name.removesuffix("_cracks"), plan.report.no_overlap, plan.prices
        )
        register = photos.register()
        document = photo_document(photos, register, summary, _pictured(plan, "photos"))
        write_report(staging, document, plan.report.word)
        write_photo_sheets(staging, photos.table(), register, summary)
        write_json(staging / "survey.json", summary)
    return Survey(
        folder=folder,
        summary=summary,
        units=GeoDataFrame(photos.table()),
        distresses=GeoDataFrame(photos.joined("distresses")),
        register=register,
        work=photos.joined("work"),
        patches=None,
        checks=None,
    )


def _pictured(plan: SurveyPlan, kind: str) -> int:
    return PICTURED[kind] if plan.report.pictured is None else plan.report.pictured


def _report(
    stored: StoredResult,
    plan: SurveyPlan,
    pictured: int,
    on_progress: OnProgress = lambda share: None,
) -> Report:
    tables = _tables(stored, plan, on_progress)
    return Report(
        tables=tables,
        site=Site.of(stored, plan.layout),
        project=plan.report.project,
        say=Wording(tables.summary),
        pictured=pictured_entries(tables.register, stored, pictured),
    )


def _tables(stored: StoredResult, plan: SurveyPlan, on_progress: OnProgress) -> Tables:
    checks = checked = None
    if plan.gauges is not None:
        correction, checks = fit_correction(compare_with_gauges(plan.gauges, stored))
        checked = agreement(checks, correction)
        stored = with_corrected_widths(stored, correction) if correction else stored
        plan = replace(plan, notices=[*plan.notices, *unmatched_notices(checks)])
    found = assess(
        stored,
        plan.layout,
        plan.standard,
        work=plan.work,
        seal_mm=plan.seal_mm,
        on_progress=on_progress,
    )
    return Tables.of(found, plan.prices, checks, summarise(found, plan, stored, checked))
