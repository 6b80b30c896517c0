"""From a comparison to its totals, its rates a year and its layers."""

from datetime import UTC, date, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from geocrack.change.areas import AREA_CHANGES
from geocrack.change.dates import EpochDates
from geocrack.change.output import Changes, as_layer
from geocrack.change.ratings import Ratings, with_ratings
from geocrack.change.stored_results import ComparedResults
from geocrack.change.totals import areas_by_unit, overall_totals, totals_by_unit
from geocrack.core.units import format_length
from geocrack.results.disk import relative_path
from geocrack.results.files import Summary, plain
from geocrack.results.read import StoredResult

_RATES = ("new_m", "extended_m", "widened_m", "gone_m", "length_change_m", "new_area_m2")


def collect_changes(
    folder: Path,
    compared: ComparedResults,
    dates: EpochDates,
    *,
    units: GeoDataFrame | None,
    ratings: Ratings | None,
    notices: list[str],
    settings: Summary,
) -> Changes:
    """Add up a comparison that will lie in `folder`, and move it into the new result's CRS."""
    old, new, tables = compared.old, compared.new, compared.comparison.tables
    years = dates.years or np.nan
    notices = [*old.notices, *new.notices, *notices, *map(str, compared.cautions)]
    if dates.is_reversed:
        notices.append("The old result's imagery is the later. Give the earlier result first.")
    by_unit = None
    if units is not None:
        by_unit = _by_unit(compared, units, ratings)
        by_unit["growth_m_per_year"] = by_unit["length_change_m"] / years
        inside_m = by_unit.loc[:, "new_m":"not_surveyed_m"].to_numpy().sum()
        if (outside_m := tables.changes["length_m"].sum() - inside_m) > 0.01 + 1e-3 * inside_m:
            notices.append(f"{format_length(outside_m)} of cracks lie outside every unit.")
    totals = overall_totals(tables, compared.areas)
    summary = {
        "format_version": 1,
        "name": " to ".join(_distinct_names(old, new)),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **totals,
        "areas": _areas_by_type(compared.areas),
        "years": dates.years,
        "per_year": dates.years and {name: totals["totals"][name] / years for name in _RATES},
        "ratings": ratings and _describe_ratings(ratings, by_unit),
        "alignment": compared.comparison.fit,
        "notices": notices,
        "old": _describe(old, dates.old, folder),
        "new": _describe(new, dates.new, folder),
        "settings": settings,
        "versions": {"geocrack": version("geocrack")},
    }
    rows = tables.changes
    rows = rows.assign(
        growth_m_per_year=rows["length_change_m"] / years,
        widening_mm_per_year=rows["width_change_mm"].where(rows["widened_m"] > 0) / years,
    )
    return Changes(
        folder=folder,
        summary=plain(summary),
        changes=as_layer("changes", rows.drop(columns="newly_sealed"), new.plane),
        stretches=as_layer("stretches", tables.stretches, new.plane),
        matches=as_layer("matches", tables.matches, new.plane),
        areas=as_layer("areas", compared.areas, new.plane),
        units=None if by_unit is None else as_layer("units", by_unit, new.plane),
    )


def _by_unit(
    compared: ComparedResults, units: GeoDataFrame, ratings: Ratings | None
) -> pd.DataFrame:
    polygons = np.asarray(units.geometry.array)
    totals = totals_by_unit(compared.comparison.tables, polygons)
    totals = totals.join(areas_by_unit(compared.areas, polygons))
    totals = with_ratings(totals, ratings) if ratings else totals
    units = units.dropna(axis="columns", how="all").reset_index(drop=True)
    return units.astype({"unit_id": str}).join(totals.drop(columns="newly_sealed_m"))


def _areas_by_type(areas: pd.DataFrame) -> Summary:
    sums = areas.groupby(["type", "change"])["area_m2"].sum().unstack()
    return (
        sums.reindex(columns=AREA_CHANGES)
        .astype(float)
        .fillna(0)
        .add_suffix("_m2")
        .to_dict("index")
    )


def _describe_ratings(ratings: Ratings, units: pd.DataFrame) -> Summary:
    return {
        "standard": ratings.standard,
        "old": ratings.overall[0],
        "new": ratings.overall[1],
        "trends": units["trend"].value_counts().to_dict(),
    }


def _distinct_names(old: StoredResult, new: StoredResult) -> tuple[str, str]:
    """Return the results' names or, since two mosaics often have one name, their folders'."""
    folders = (reversed(result.folder.resolve().parts[1:]) for result in (old, new))
    pairs = [(old.summary["name"], new.summary["name"]), *zip(*folders, strict=False)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def _describe(result: StoredResult, taken: date | None, output: Path) -> Summary:
    facts = ("name", "created", "pixel_mm", "smallest_width_mm", "model")
    length_m = result.cracks["length_m"]
    accepted_m = length_m[result.cracks["review"] == "accepted"].sum()
    return {name: result.summary.get(name) for name in facts} | {
        "folder": relative_path(result.folder.resolve(), output),
        "date": taken and taken.isoformat(),
        "cracks": len(result.cracks),
        "length_m": length_m.sum(),
        "area_m2": result.coverage["area_m2"].sum(),
        "accepted_share": accepted_m / length_m.sum() if len(length_m) else 1,
        "rejected": len(result.rejected),
    }
