"""From a result to an agency's condition survey."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from geocrack.condition.plan import SurveyPlan, plan_survey, save_plan, saved_plan
from geocrack.condition.report.geopackage import write_layers
from geocrack.condition.report.html import write_report
from geocrack.condition.report.spreadsheet import write_sheets
from geocrack.condition.report.tables import Tables
from geocrack.condition.standard import load_standard
from geocrack.condition.summary import summarise
from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.memory import release_freed_memory
from geocrack.core.paths import UserPath, user_path
from geocrack.results.atomic import atomic_folder
from geocrack.results.files import write_json
from geocrack.results.imagery.sampling import ResultImagery
from geocrack.results.kinds import OutputKind
from geocrack.results.read import StoredResult, read_result
from geocrack.vector.overlays import Overlay

if TYPE_CHECKING:
    from geocrack.results.result import Result


@dataclass(frozen=True, kw_only=True)
class Survey:
    """The folder that a survey wrote, and its tables, which are metric and in the result's CRS."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)
    units: GeoDataFrame = field(repr=False)
    distresses: GeoDataFrame = field(repr=False)
    register: pd.DataFrame = field(repr=False)
    work: pd.DataFrame = field(repr=False)
    patches: GeoDataFrame | None = field(repr=False)
    checks: pd.DataFrame | None = field(repr=False)


def survey(
    result: "UserPath | Result",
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
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> Survey:
    """Rate a reviewed result under a standard, and write the survey, by default beside it.

    Each keyword is the option of `geocrack survey` with that name. `standard` is a shipped name or
    a TOML file. Lengths are text with a unit, such as "7m". `road`, `units` and `checks` are paths
    or tables.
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

    def plan_for(stored: StoredResult, folder: Path) -> SurveyPlan:
        options = LayoutOptions(**(with_recorded_road(typed, stored) if is_pavement else typed))
        return plan_survey(
            stored,
            standard,
            options,
            seal=seal,
            checks=checks,
            prices=prices,
            inspected=inspected,
            imperial=imperial,
        )

    return _survey(result, output, plan_for, overwrite, on_progress, on_notice)


def survey_again(
    result: "UserPath | Result",
    folder: UserPath | None = None,
    *,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> Survey:
    """Rewrite the survey in `folder`, by default the result's own, from the result as it is now.

    The survey keeps its standard, its units and its other settings.
    """
    return _survey(result, folder, saved_plan, True, on_progress, on_notice)


def _survey(
    result: "UserPath | Result",
    output: UserPath | None,
    plan_for: Callable[[StoredResult, Path], SurveyPlan],
    overwrite: bool,
    on_progress: OnProgress | None,
    on_notice: OnNotice | None,
) -> Survey:
    advance = on_progress or (lambda share: None)
    stored = read_result(result)
    plane = stored.plane
    folder = stored.folder if output is None else user_path(output)
    kind = OutputKind.SURVEY
    with atomic_folder(folder, kind, overwrite=overwrite, beside=stored.folder) as staging:
        plan = plan_for(stored, folder)
        save_plan(plan, plane, staging)
        advance(0.25)
        tables = _tables(stored, plan, lambda share: advance(0.25 + share / 2))
        imagery = ResultImagery(stored.folder, stored.summary, plane, stored.crs)
        del stored  # a million cracks are most of the memory
        release_freed_memory()
        write_report(staging / "report.html", tables, imagery, plan.layout.axis, plane)
        advance(0.8)
        tables = tables.in_layer(plane)
        write_layers(staging / "survey.gpkg", tables)
        write_sheets(staging, tables)
        write_json(staging / "survey.json", tables.summary)
    advance(1)
    if on_notice:
        for notice in tables.summary["notices"]:
            on_notice(notice)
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
