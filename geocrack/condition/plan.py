"""A survey's plan: all that it takes besides the result, read and checked.

The plan is saved with the survey, inputs and all. So the survey can be made again after more
review, wherever its folder has been moved and whatever has become of the user's files.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.condition.chainage import Section
from geocrack.condition.distress_types import USUAL_WORK, WorkRule
from geocrack.condition.indices import WheelPaths
from geocrack.condition.inputs.field_checks import Gauges, read_gauges
from geocrack.condition.inputs.prices import Prices, read_prices
from geocrack.condition.inputs.units import LayoutOptions, lay_out
from geocrack.condition.layout import Layout
from geocrack.condition.overrides import inspected_types
from geocrack.condition.roads import Road
from geocrack.condition.standard import SHIPPED, Standard, load_standard, parse_standard
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.positions import parse_band
from geocrack.geo.plane import GroundPlane
from geocrack.results.document.project import Project
from geocrack.results.files import plain, write_text
from geocrack.results.read import StoredResult
from geocrack.vector.table import as_decimals

PLAN_FILE = ".geocrack-survey-plan.json"
_FORMAT_VERSION = 1
_MOST_PICTURED = 3000
"""That is 250 pages and about 100 MB."""
_SURVEY_AGAIN = "Run `geocrack survey` again, with --overwrite"


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """What a survey's report holds, besides its findings."""

    project: Project = field(default_factory=Project)
    project_file: str | None = None
    """Where that was read from, relative to the survey's folder."""
    pictured: int | None = None
    """How many cracks of the register to picture. None leaves it to the kind of survey."""
    word: bool = True
    """Whether to write a Word version too."""
    no_overlap: bool = False
    """Whether the photos of a batch may be added up."""

    def __post_init__(self) -> None:
        if self.pictured is not None and not 0 <= self.pictured <= _MOST_PICTURED:
            cause = f"a report cannot picture {self.pictured:,} cracks"
            raise UsageError("--pictured", cause, f"Give 0 to {_MOST_PICTURED:,}")


@dataclass(frozen=True, kw_only=True)
class SurveyPlan:
    """How a result is to be surveyed. Geometry is in that result's ground plane."""

    standard: Standard
    standard_name: str
    """A shipped name, or the name of the user's file."""
    options: LayoutOptions
    layout: Layout
    gauges: GeoDataFrame | None
    """The field checks, from `read_gauges`."""
    seal_mm: tuple[float, float] | None
    """The band of widths to seal, if the user gave one."""
    prices: Prices | None
    inspected: list[str]
    """The types besides cracking that the reviewer has declared inspected."""
    imperial: bool
    notices: list[str]
    report: ReportOptions = field(default_factory=ReportOptions)

    @property
    def work(self) -> dict[str, WorkRule]:
        """The rules of the work list."""
        return _work_list(self.standard, self.seal_mm)


def _work_list(standard: Standard, seal_mm: tuple[float, float] | None) -> dict[str, WorkRule]:
    """Giving widths to seal asks for that work, even if the standard's list has none."""
    rules = standard.work_list
    seals = any(rule.widths == "to seal" for rule in rules.values())
    return rules if seals or not seal_mm else rules | {"seal": USUAL_WORK["seal"]}


def plan_survey(
    stored: StoredResult,
    standard: UserPath,
    options: LayoutOptions,
    *,
    seal: str | None = None,
    checks: Gauges | None = None,
    prices: UserPath | None = None,
    inspected: str | Iterable[str] = (),
    imperial: bool = False,
) -> SurveyPlan:
    """Read the inputs of a survey of `stored`. The arguments are those of `geocrack.survey`."""
    rules = load_standard(standard)
    seal_mm = None
    if seal:
        low_m, high_m = parse_band(as_decimals(seal), "--seal")
        seal_mm = round(1000 * low_m, 6), round(1000 * high_m, 6)
    layout, notices = lay_out(stored, rules, options)
    gauges = None
    if checks is not None:
        gauges, more = read_gauges(checks, stored.plane, layout)
        notices = [*notices, *more]
    if isinstance(rules.index, WheelPaths) and not layout.road:
        notices = [*notices, f"{rules.index.name} needs the wheel paths that --road gives."]
    return SurveyPlan(
        standard=rules,
        standard_name=Path(standard).name,
        options=options,
        layout=layout,
        gauges=gauges,
        seal_mm=seal_mm,
        prices=None if prices is None else read_prices(prices, _work_list(rules, seal_mm)),
        inspected=inspected_types(inspected, rules),
        imperial=imperial,
        notices=[_without_folders(text, options.road, options.units, checks) for text in notices],
    )


def _without_folders(notice: str, *inputs: object) -> str:
    for path in inputs:
        if isinstance(path, str | os.PathLike):
            for spelling in (user_path(path), path):
                notice = notice.replace(str(spelling), Path(path).name)
    return notice


def save_plan(plan: SurveyPlan, plane: GroundPlane, folder: Path) -> None:
    """Write `plan` into a survey's folder. `plane` is that of its result."""
    layout = plan.layout
    sections = None
    if layout.road:
        rows = [vars(section) for section in layout.road.sections]
        sections = GeoDataFrame(rows).rename(columns={"line": "geometry"})
    polygons = layout.units[["unit_id", "start_m", "end_m", "geometry"]]
    tables = {
        "sections": sections,
        "polygons": None if plan.options.units is None else polygons,
        "gauges": plan.gauges,
    }
    saved = {
        "format_version": _FORMAT_VERSION,
        "standard_name": plan.standard_name,
        "standard": None if plan.standard_name.lower() in SHIPPED else plan.standard.text,
        "options": plan.options.given,
        "seal_mm": plan.seal_mm,
        "prices": plan.prices and asdict(plan.prices),
        "inspected": plan.inspected,
        "imperial": plan.imperial,
        "notices": plan.notices,
        "report": asdict(plan.report),
        **{name: _to_columns(table, plane) for name, table in tables.items() if table is not None},
    }
    write_text(folder / PLAN_FILE, json.dumps(plain(saved)))


def saved_plan(stored: StoredResult, folder: Path) -> SurveyPlan:
    """Return the plan of the survey in `folder`, laid out anew on `stored`.

    A survey that 0.5.0 made has no saved plan, and needs its input files where they were.
    """
    path = folder / PLAN_FILE
    if not path.exists():
        return _plan_of_0_5(stored, folder)
    saved = _read_json(path)
    if saved.get("format_version") != _FORMAT_VERSION:
        raise GeocrackError(path, "a later geocrack wrote it", "Upgrade geocrack")
    name = saved["standard_name"]
    standard = parse_standard(saved["standard"], name) if saved["standard"] else load_standard(name)
    sections, polygons, gauges = (
        _from_columns(saved[key], stored.plane) if key in saved else None
        for key in ("sections", "polygons", "gauges")
    )
    options = LayoutOptions(**saved["options"])
    road = None if sections is None else Road(_sections(sections), standard.geometry)
    return SurveyPlan(
        standard=standard,
        standard_name=name,
        options=options,
        layout=lay_out(stored, standard, options, road, polygons)[0],
        gauges=gauges,
        seal_mm=saved["seal_mm"] and tuple(saved["seal_mm"]),
        prices=saved["prices"] and Prices(**saved["prices"]),
        inspected=saved["inspected"],
        imperial=saved["imperial"],
        notices=saved["notices"],
        report=ReportOptions(
            **saved["report"] | {"project": Project(**saved["report"]["project"])}
        ),
    )


def _plan_of_0_5(stored: StoredResult, folder: Path) -> SurveyPlan:
    path = folder / "survey.json"
    summary = _read_json(path)
    settings = summary["settings"]
    if summary["checks"]:
        raise GeocrackError(path, "it does not record its field checks", _SURVEY_AGAIN)
    if summary["standard"].lower() not in SHIPPED:
        raise GeocrackError(
            path, f"it does not record where {summary['standard']} is", _SURVEY_AGAIN
        )
    if "a table in memory" in settings.values():
        raise GeocrackError(path, "its road or its units were a table in memory", _SURVEY_AGAIN)
    names = {each.name for each in fields(LayoutOptions)}
    return plan_survey(
        stored,
        summary["standard"],
        LayoutOptions(**{name: settings[name] for name in names & settings.keys()}),
        seal="{}mm..{}mm".format(*seal_mm) if (seal_mm := summary["seal_mm"]) != [5, 19] else None,
        imperial=settings["imperial"],
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        cause = "it is damaged" if path.exists() else "it does not exist"
        raise GeocrackError(path, cause, _SURVEY_AGAIN) from error


def _to_columns(table: pd.DataFrame, plane: GroundPlane) -> dict[str, list[Any]]:
    """Geometry is saved in the result's CRS, since its plane shifts as the result is edited."""
    shapes = shapely.to_wkt(plane.to_layer(table["geometry"].to_numpy()), rounding_precision=-1)
    return pd.DataFrame(table).assign(geometry=shapes).to_dict("list")


def _from_columns(columns: dict[str, list[Any]], plane: GroundPlane) -> GeoDataFrame:
    table = pd.DataFrame(columns).fillna(np.nan)
    shapes = plane.to_metres(shapely.from_wkt(columns["geometry"]))
    return GeoDataFrame(table.drop(columns="geometry").infer_objects(), geometry=shapes)


def _sections(table: pd.DataFrame) -> list[Section]:
    rows = pd.DataFrame(table).rename(columns={"geometry": "line"}).to_dict("records")
    return [Section(**row | {"chainage_m": np.array(row["chainage_m"])}) for row in rows]
