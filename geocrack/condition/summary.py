"""The content of survey.json: a survey's totals, and the rules and inputs that made them.

It names files, but never the folders that they lie in, since it is sent to clients.
"""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from geocrack.condition.assessment import Assessment
from geocrack.condition.indices import NumericIndex
from geocrack.condition.plan import SurveyPlan
from geocrack.condition.quantities import SUMMED
from geocrack.results.files import Summary, plain
from geocrack.results.read import StoredResult

FORMAT_VERSION = 1
"""Of survey.json."""

_SOURCE_KEYS = ("name", "pixel_mm", "smallest_width_mm", "scale_source", "scale_error", "date")


def summarise(
    found: Assessment, plan: SurveyPlan, stored: StoredResult, checks: dict[str, Any] | None
) -> Summary:
    """Return the summary of a survey, in JSON's own types. `checks` is from `checks.agreement`."""
    standard = plan.standard
    units = found.units
    summary = {
        "format_version": FORMAT_VERSION,
        "name": stored.summary.get("name", stored.folder.name),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "standard": plan.standard_name,
        "layout": plan.layout.kind,
        "title": standard.title,
        "index": {"name": standard.index.name, **found.overall},
        "ratings": {name: (units["rating"] == name).sum() for name in standard.ratings},
        "not_rated": _not_rated(units),
        "resolution": _resolution(units, standard.coarsest_mm),
        "severities": standard.severities,
        "totals": {"units": len(units), "rated_units": units["rating"].count(), **found.totals},
        "quantities": _quantities(found.distresses),
        "seal_mm": plan.seal_mm,
        "review": found.review,
        "checks": checks,
        "notices": [*stored.notices, *plan.notices],
        "method": _method(plan),
        "result": _result(stored),
        "settings": plan.options.given | {"imperial": plan.imperial},
        "geocrack": version("geocrack"),
    }
    return plain(summary)


def _not_rated(units: pd.DataFrame) -> list[dict[str, Any]]:
    """For each reason, the number and the area of the units that it leaves unrated."""
    groups = units.groupby(units["not_rated"].rename("reason"))["area_m2"]
    return groups.agg(units="size", area_m2="sum").reset_index().to_dict("records")


def _resolution(units: pd.DataFrame, coarsest_mm: float) -> dict[str, Any]:
    """`widened_units` are rated, but with a range that allows for cracks too fine to show."""
    is_widened = units["rating"].notna() & (units["missed_share"] >= 0.01)
    is_widened &= units["too_coarse_m2"] <= units["surveyed_m2"] / 2
    return {
        "coarsest_pixel_mm": coarsest_mm,
        "smallest_width_mm": units["smallest_width_mm"].max(),
        "widened_units": is_widened.sum(),
    }


def _quantities(distresses: pd.DataFrame) -> list[dict[str, Any]]:
    groups = distresses.groupby(["type", "severity", "quantity_unit"], observed=True)
    totals = groups[SUMMED].sum(min_count=1).assign(estimated=groups["estimated"].any())
    return totals.reset_index().to_dict("records")


def _method(plan: SurveyPlan) -> dict[str, Any]:
    standard = plan.standard
    index = standard.index
    layout = plan.layout
    road = layout.road
    samples = layout.sample_units
    return {
        "index": index.description,
        "rating_from": index.ratings if isinstance(index, NumericIndex) else None,
        "rate_rounded": index.rate_rounded if isinstance(index, NumericIndex) else True,
        "omits": standard.omits,
        "notes": standard.notes,
        "unconfirmed": standard.unconfirmed,
        "geometry": standard.geometry.model_dump(),
        "gradings": {key: dict(grading) for key, grading in standard.gradings.items()},
        "sealed": standard.sealed,
        "sealed_weight": getattr(index, "sealed_weight", None),
        "either_piece_m2": standard.block and standard.alligator and standard.alligator.either_m2,
        "usual_unit_m2": np.median(layout.units.area),
        "sample_units": None if samples is None else len(samples),
        "sample_unit_m2": None if samples is None else np.median(samples.area),
        "widths_m": road and sorted(set(road.width_m.tolist())),
        "lanes": road and sorted(set(road.lanes.tolist())),
    }


def _result(stored: StoredResult) -> dict[str, Any]:
    kept = ("created", "pixel_mm", "smallest_width_mm", "notices", "model")
    crs = stored.plane.crs
    return {
        "folder": stored.folder.absolute().name,
        "crs": crs and crs.name,
        **{key: stored.summary.get(key) for key in kept},
        "sources": [
            {key: source[key] for key in _SOURCE_KEYS if key in source}
            for source in stored.summary["sources"]
        ],
    }
