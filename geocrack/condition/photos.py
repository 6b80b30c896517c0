"""A survey of separate photos: one register, and totals only if the photos do not overlap.

Each photo is assessed alone. None gets an index, since a photo is no sample unit of any standard.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geocrack.condition.inputs.prices import Prices, priced
from geocrack.condition.quantities import SUMMED
from geocrack.condition.report.sources import Report
from geocrack.condition.standard import UNCLASSED
from geocrack.condition.summary import total_cost
from geocrack.condition.work import QUANTITIES
from geocrack.results.document.places import degrees
from geocrack.results.files import Summary, plain

_PER_SURVEY = ("format_version", "created", "standard", "layout", "title", "words")
_PHOTO_COLUMNS = [
    *("photo", "worst_severity", "uncertain", "not_rated"),
    *("cracks", "crack_length_m", "width_max_mm"),
    *("surveyed_m2", "pixel_mm", "smallest_width_mm", "acquired", "longitude", "latitude"),
]
_NOT_IN_REGISTER = ["unit_id", "start_m", "end_m", "elevation_m", "seal_m"]
_REVIEW_COUNTS = ("cracks", "accepted", "drawn_or_reshaped", "rejected", "reviewed_m")


@dataclass(frozen=True, kw_only=True)
class Photos:
    """The photos of a batch, by name and in its order."""

    assessed: dict[str, Report]
    left_out: dict[str, str]
    """Why each of the others could not be measured."""

    def table(self) -> pd.DataFrame:
        """Return a row for each photo, with its worst severity and its own totals."""
        rows = [_row(name, report) for name, report in self.assessed.items()]
        rows += [{"photo": name, "not_rated": reason} for name, reason in self.left_out.items()]
        return pd.DataFrame(rows, columns=_PHOTO_COLUMNS).astype({"cracks": "Int64"})

    def joined(self, name: str) -> pd.DataFrame:
        """Return all the photos' rows of one of the `Tables`, with no geometry."""
        parts = {photo: getattr(report.tables, name) for photo, report in self.assessed.items()}
        rows = pd.DataFrame(pd.concat(parts, names=["photo"])).reset_index("photo")
        return rows.drop(columns=["unit_id", "geometry"], errors="ignore").reset_index(drop=True)

    def register(self) -> pd.DataFrame:
        """Return all their registers as one. `x` and `y` are in each photo's own coordinates."""
        parts = []
        for name, report in self.assessed.items():
            rows = report.tables.register.drop(columns=_NOT_IN_REGISTER, errors="ignore")
            xy = rows[["x", "y"]].to_numpy(float)
            rows[["longitude", "latitude"]] = degrees(xy, report.site.plane)
            rows[["x", "y"]] = report.site.plane.xy_to_layer(xy)
            rows.insert(0, "photo", name)
            parts.append(rows)
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)

    def summary(self, name: str, no_overlap: bool, prices: Prices | None) -> Summary:
        """Return the content of survey.json. Its sums are null unless `no_overlap`."""
        each = [report.tables.summary for report in self.assessed.values()]
        first = each[0]
        sums = _sums(each, prices)
        review = {key: sum(one["review"][key] for one in each) for key in _REVIEW_COUNTS}
        all_m = review["reviewed_m"] + sum(one["review"]["unreviewed_m"] for one in each)
        with_defects = [one for one in each if one["review"]["cracks"] or one["quantities"]]
        review["is_reviewed"] = all(one["review"]["is_reviewed"] for one in with_defects or each)
        review["reviewed_share"] = review["reviewed_m"] / all_m if all_m else +review["is_reviewed"]
        scope = dict(first["scope"])
        for key in ("drawn_only", "not_scored"):
            scope[key] = sorted({kind for one in each for kind in one["scope"][key]})
        scope["not_inspected"] = [k for k in scope["not_inspected"] if k not in scope["drawn_only"]]
        table = self.table()
        result = first["result"] | {
            **{"folder": name, "crs": None, "notices": []},
            **table[["pixel_mm", "smallest_width_mm"]].max(),
            "sources": [source for one in each for source in one["result"]["sources"]],
        }
        summary = {
            **{key: first[key] for key in (*_PER_SURVEY, "severities", "seal_mm", "geocrack")},
            "name": name,
            "ratings": dict.fromkeys(first["ratings"]),
            "photos": table.astype(object).where(table.notna(), None).to_dict("records"),
            "index": None,
            **(sums if no_overlap else dict.fromkeys(sums)),
            "scope": scope,
            "resolution": {
                "coarsest_pixel_mm": first["resolution"]["coarsest_pixel_mm"],
                "smallest_width_mm": result["smallest_width_mm"],
            },
            "review": review,
            "notices": [
                f"{photo}: {notice}"
                for photo, report in self.assessed.items()
                for notice in report.tables.summary["notices"]
            ],
            "method": first["method"] | {"usual_unit_m2": None},
            "result": result,
            "settings": first["settings"] | {"no_overlap": no_overlap},
        }
        return plain(summary)


def why_left_out(row: dict[str, Any], has_result: bool) -> str | None:
    """Return why a row of a batch's index cannot be measured, if it cannot."""
    reasons = {
        "could not be read": row["error"],
        "its result is missing": not has_result,
        "no scale": not row["pixel_mm"],
        "no surface could be seen": not row["area_m2"],
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _row(name: str, report: Report) -> dict[str, Any]:
    summary = report.tables.summary
    register = report.tables.register
    graded = register["severity"][register["severity"] != UNCLASSED].cat.codes
    worst = [*summary["severities"], None][np.max(graded.to_numpy(), initial=-1)]
    is_coarse = summary["totals"]["too_coarse_m2"] > summary["totals"]["surveyed_m2"] / 2
    is_measured = register["width_resolved"].eq(True) & ~register["sealed"]
    centre = report.tables.units.total_bounds.reshape(2, 2).mean(axis=0, keepdims=True)
    longitude, latitude = degrees(centre, report.site.plane)[0]
    return {
        "photo": name,
        "worst_severity": worst,
        "uncertain": worst and bool(register["uncertain"][register["severity"] == worst].all()),
        "not_rated": "imagery too coarse" if is_coarse else None,
        "cracks": register["crack_id"].nunique(),
        **{key: summary["totals"][key] for key in ("crack_length_m", "surveyed_m2")},
        "width_max_mm": register["width_max_mm"][is_measured].max(),
        "pixel_mm": summary["result"]["pixel_mm"],
        "smallest_width_mm": summary["resolution"]["smallest_width_mm"],
        "acquired": summary["result"]["sources"][0].get("acquired"),
        "longitude": longitude,
        "latitude": latitude,
    }


def _sums(each: list[Summary], prices: Prices | None) -> dict[str, Any]:
    keys = ["type", "severity", "quantity_unit"]
    rows = pd.DataFrame([row for one in each for row in one["quantities"]], columns=keys + SUMMED)
    ranks = {name: rank for rank, name in enumerate([*each[0]["severities"], UNCLASSED])}
    rows = rows.sort_values("severity", key=lambda names: names.map(ranks))
    quantities = rows.groupby(keys, sort=False).sum().reset_index()
    items = pd.DataFrame([item for one in each for item in one["work"]])
    work = items.groupby(["work", "name", "quantity_unit"], sort=False)[QUANTITIES].sum()
    work = priced(work.reset_index(), prices)
    totals = pd.DataFrame([one["totals"] for one in each]).drop(columns=["units", "rated_units"])
    return {
        "totals": totals.sum().to_dict(),
        "quantities": quantities.sort_values("type", kind="stable").to_dict("records"),
        "work": work.to_dict("records"),
        "cost": prices and total_cost(work, prices),
    }
