"""From a result to an agency's condition survey."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from geocrack import runner
from geocrack.condition.assessment import assess
from geocrack.condition.checks import REACH_M, agreement, checked
from geocrack.condition.indices import WheelPaths
from geocrack.condition.inputs.field_checks import Gauges, read_gauges
from geocrack.condition.inputs.units import LayoutOptions, lay_out
from geocrack.condition.layout import course_at
from geocrack.condition.rating import LEAST_SEEN
from geocrack.condition.report.geopackage import Tables, write_layers
from geocrack.condition.report.html import write_report
from geocrack.condition.report.spreadsheet import write_sheets
from geocrack.condition.standard import SHIPPED, Standard, parse_standard
from geocrack.condition.summary import method_of, summarise
from geocrack.condition.widths import Profiles
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.fields import FORMAT_VERSION
from geocrack.core.memory import release_freed_memory
from geocrack.core.positions import parse_band
from geocrack.results.atomic import atomic_folder
from geocrack.results.files import plain, write_json
from geocrack.results.read import StoredResult, read_result
from geocrack.vector.table import as_decimals

if TYPE_CHECKING:
    from geocrack.core.callbacks import OnNotice, OnProgress
    from geocrack.results.result import Result

FILES = ("report.html", "survey.gpkg", "survey.xlsx", "survey.csv", "survey.json")
_RECORD = ".geocrack-survey.json"


@dataclass(frozen=True, kw_only=True)
class Survey:
    """The folder that was written, and its tables: metric, and in the result's CRS."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)
    units: GeoDataFrame = field(repr=False)
    distresses: GeoDataFrame = field(repr=False)
    register: pd.DataFrame = field(repr=False)
    checks: pd.DataFrame | None = field(repr=False)


def survey(
    result: "str | PathLike[str] | Result",
    output: str | PathLike[str] | None = None,
    *,
    standard: str | PathLike[str],
    seal: str | None = None,
    checks: Gauges | None = None,
    imperial: bool = False,
    overwrite: bool = False,
    on_progress: "OnProgress | None" = None,
    on_notice: "OnNotice | None" = None,
    **layout_options: Any,
) -> Survey:
    """Survey a reviewed result after a standard, and write the files, by default beside it.

    `standard` is a shipped name or a TOML file. The other keywords are the fields of
    `LayoutOptions`: lengths are text with a unit, and `road` and `units` are paths or tables.
    """
    options, rules = LayoutOptions(**layout_options), load_standard(standard)
    low_mm, high_mm = (
        np.round(np.multiply(parse_band(as_decimals(seal), "--seal"), 1000), 6)
        if seal
        else rules.seal_mm
    )
    advance = on_progress or (lambda share: None)
    stored = read_result(result)
    folder, notices = Path(stored.folder if output is None else output), list(stored.notices)
    with atomic_folder(folder, overwrite=overwrite, expected=FILES, record=_RECORD) as staging:
        layout = lay_out(stored, rules, options, notices)
        gauges = None if checks is None else read_gauges(checks, stored.plane, layout, notices)
        if isinstance(rules.index, WheelPaths) and not layout.road:
            notices.append(f"No unit is rated: {rules.index.name} needs the wheel paths of --road.")
        cracks = stored.cracks.assign(smallest_width_mm=_smallest_width_mm(stored))
        lines = np.asarray(stored.lines)
        profiles = Profiles(cracks, stored.widths())
        compared = None if gauges is None else checked(gauges, lines, cracks, profiles)
        if compared is not None and len(lost := compared["line"][compared["crack_id"].isna()]):
            notices.append(
                f"{len(lost)} of {len(compared)} gauge readings, from line {lost.iloc[0]} on, have "
                f"no crack of their id or within {REACH_M} m. Check the positions, and their CRS "
                "or route."
            )

        def between_steps(share: float) -> None:
            release_freed_memory()
            advance(0.25 + share / 2)

        between_steps(0)
        with runner.threads(min(runner.usable_cores(), 4)) as workers:
            found = assess(
                lines,
                cracks,
                profiles,
                layout,
                rules,
                (low_mm, high_mm),
                workers.executor,
                between_steps,
            )
        if (found.units["surveyed_fraction"] < LEAST_SEEN).all():
            notices.append(
                "No unit is rated, because the imagery shows less than half of each. Check the "
                "units' size and place, or make smaller ones."
            )
        summary = {
            "format_version": FORMAT_VERSION,
            "name": stored.summary.get("name", stored.folder.name),
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "standard": Path(standard).name,
            "layout": layout.kind,
            **summarise(found, rules),
            "seal_mm": [low_mm, high_mm],
            "review": _review(stored),
            "checks": None if compared is None else agreement(compared),
            "notices": notices,
            "method": method_of(rules, layout),
            "result": _record(stored),
            "settings": options.given | {"imperial": imperial},
            "geocrack": version("geocrack"),
        }
        summary, plane, axis = plain(summary), stored.plane, layout.axis
        del stored, lines, cracks, profiles, layout  # a million cracks are most of the memory
        tables = Tables(
            units=found.units,
            distresses=found.distresses,
            register=found.register,
            checks=compared,
            summary=summary,
            imperial=imperial,
        )
        del found
        write_report(staging / "report.html", tables, plane, partial(course_at, axis))
        advance(0.8)
        tables.move_to_layer(plane)
        write_layers(staging / "survey.gpkg", tables)
        write_sheets(staging, tables)
        write_json(staging / "survey.json", summary)
    advance(1)
    if on_notice:
        for notice in notices:
            on_notice(notice)
    return Survey(
        folder=folder,
        summary=summary,
        units=tables.units,
        distresses=tables.distresses,
        register=tables.register,
        checks=compared,
    )


def load_standard(standard: str | PathLike[str]) -> Standard:
    source = SHIPPED.get(str(standard).strip().lower(), Path(standard))
    if not source.is_file():
        cause = f"{str(standard)!r} is neither a shipped standard nor a file"
        raise UsageError("--standard", cause, f"Use {', '.join(SHIPPED)}, or a TOML file")
    try:
        return parse_standard(source.read_bytes(), str(standard))
    except OSError as error:
        raise GeocrackError(
            standard, f"it cannot be read ({error.strerror})", "Check it"
        ) from error


def _smallest_width_mm(stored: StoredResult) -> np.ndarray:
    """For each crack, that of the picture that shows it."""
    coverage = stored.coverage.reindex(columns=["source", "smallest_width_mm"])
    by_source = coverage.groupby("source")["smallest_width_mm"].max()
    found_mm = stored.cracks["source"].map(by_source).astype(float)
    return found_mm.fillna(stored.summary["smallest_width_mm"]).to_numpy()


def _review(stored: StoredResult) -> dict[str, int]:
    cracks = stored.cracks
    return {
        "cracks": len(cracks),
        "accepted": (cracks["review"] == "accepted").sum(),
        "drawn_or_reshaped": cracks["edited"].sum(),
        "rejected": len(stored.rejected),
    }


def _record(stored: StoredResult) -> dict[str, Any]:
    kept = ("created", "pixel_mm", "smallest_width_mm", "notices", "model", "sources")
    crs = stored.plane.crs
    return {
        "folder": stored.folder.absolute(),
        "crs": crs and crs.name,
        **{key: stored.summary.get(key) for key in kept},
    }
