"""The content of survey.json: a survey's totals, and the rules and inputs that made them.

It names files, but never the folders that they lie in, since it is sent to clients.
"""

from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from geocrack.condition.assessment import Assessment
from geocrack.condition.distress_types import FOUND_TYPES, TYPES
from geocrack.condition.indices import Deducts, NumericIndex, Weighted
from geocrack.condition.inputs.prices import Prices, priced
from geocrack.condition.plan import SurveyPlan
from geocrack.condition.quantities import SUMMED
from geocrack.condition.work import QUANTITIES
from geocrack.results.files import Summary, plain
from geocrack.results.read import StoredResult

FORMAT_VERSION = 1
"""Of survey.json."""

_SOURCE_KEYS = ("name", "pixel_mm", "smallest_width_mm", "scale_source", "scale_error", "acquired")


def summarise(
    found: Assessment, plan: SurveyPlan, stored: StoredResult, checks: dict[str, Any] | None
) -> Summary:
    """Return the summary of a survey, in JSON's own types. `checks` is from `checks.agreement`."""
    standard = plan.standard
    units = found.units
    quantities = _quantities(found.distresses)
    scope = _scope(plan, quantities)
    index_name = (scope["is_complete"] and standard.index.full_name) or standard.index.name
    work = _work(found.work, plan)
    summary = {
        "format_version": FORMAT_VERSION,
        "name": stored.summary.get("name", stored.folder.name),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "standard": plan.standard_name,
        "layout": plan.layout.kind,
        "title": standard.title,
        "words": _words(plan),
        "scope": scope,
        "index": {"name": index_name, **found.overall},
        "ratings": {name: (units["rating"] == name).sum() for name in standard.ratings},
        "not_rated": _not_rated(units),
        "resolution": _resolution(units, standard.coarsest_mm),
        "severities": standard.severities,
        "totals": {"units": len(units), "rated_units": units["rating"].count(), **found.totals},
        "quantities": quantities.to_dict("records"),
        "states": found.states,
        "work": work.to_dict("records"),
        "cost": plan.prices and total_cost(work, plan.prices),
        "seal_mm": plan.seal_mm or standard.seal_mm,
        "review": _review(found, plan, stored),
        "spot_check": stored.spot_check and stored.spot_check.summary(),
        "checks": checks,
        "notices": [*stored.notices, *plan.notices, *_unscored_notices(quantities, plan)],
        "method": _method(found, plan),
        "result": _result(stored),
        "settings": plan.options.given | {"inspected": plan.inspected, "imperial": plan.imperial},
        "geocrack": version("geocrack"),
    }
    return plain(summary)


def _review(found: Assessment, plan: SurveyPlan, stored: StoredResult) -> dict[str, Any]:
    """Where nothing was found, a declared inspection is the review."""
    if plan.inspected and not (len(stored.cracks) or len(stored.areas)):
        return found.review | {"reviewed_share": 1.0, "is_reviewed": True}
    return found.review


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


def _quantities(distresses: pd.DataFrame) -> pd.DataFrame:
    groups = distresses.groupby(["type", "severity", "quantity_unit"], observed=True)
    return groups[SUMMED].sum(min_count=1).join(groups[["estimated", "scored"]].any()).reset_index()


def _words(plan: SurveyPlan) -> dict[str, Any]:
    """The standard's own words. Any standard that is applied to a tunnel speaks of a tunnel."""
    standard = plan.standard
    words = {
        "subject": standard.subject or ("Structure" if standard.surface == "wall" else "Pavement"),
        "unit": standard.unit_name,
        "types": {kind: standard.distress(kind).name for kind in TYPES},
        "meanings": standard.meanings,
    }
    if plan.layout.kind != "tunnel":
        return words
    types = words["types"] | {"transverse": "Circumferential cracking"}  # type: ignore[operator]
    is_ring = plan.options.grid is None and plan.options.units is None
    return words | {
        "subject": "Tunnel lining",
        "unit": "ring" if is_ring else "unit",
        "types": types,
    }


def _scope(plan: SurveyPlan, quantities: pd.DataFrame) -> dict[str, Any]:
    """Which of the standard's types were looked for.

    `drawn_only` were recorded where a reviewer drew them, but may be elsewhere too. `not_scored`
    were recorded, and do not bear on the index.
    """
    listed = plan.standard.distresses
    inspected = [kind for kind in listed if kind in FOUND_TYPES or kind in plan.inspected]
    recorded = quantities["type"].astype(str).unique()
    rest = [kind for kind in listed if kind not in inspected]
    return {
        "is_complete": bool(plan.inspected) and not rest,
        "inspected": inspected,
        "drawn_only": [kind for kind in recorded if kind not in (*inspected, *FOUND_TYPES)],
        "not_inspected": [kind for kind in rest if kind not in recorded],
        "not_scored": quantities["type"][~quantities["scored"]].astype(str).unique().tolist(),
    }


def _unscored_notices(quantities: pd.DataFrame, plan: SurveyPlan) -> list[str]:
    kinds = quantities["type"][~quantities["scored"]].astype(str).unique()
    if not (len(kinds) and isinstance(plan.standard.index, Deducts | Weighted)):
        return []
    return [
        f"Listed but not scored, since the standard's file has no rule for it: {', '.join(kinds)}."
    ]


def _work(by_unit: pd.DataFrame, plan: SurveyPlan) -> pd.DataFrame:
    totals = by_unit.groupby(["work", "name", "quantity_unit"], sort=False)[QUANTITIES].sum()
    return priced(totals.reset_index(), plan.prices)


def total_cost(work: pd.DataFrame, prices: Prices) -> dict[str, Any]:
    """Return the cost of priced work. `not_priced` names the work that the total leaves out."""
    total, low, high = work[QUANTITIES].mul(work["unit_price"], axis=0).sum()
    is_left_out = work["unit_price"].isna() & (work["quantity"] > 0)
    return {
        "total": total,
        "low": low,
        "high": high,
        "currency": prices.currency,
        "not_priced": work["name"][is_left_out].tolist(),
    }


def _method(found: Assessment, plan: SurveyPlan) -> dict[str, Any]:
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
        "allowance": asdict(found.allowance),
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
