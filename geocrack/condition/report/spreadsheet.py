"""survey.xlsx, survey.csv and, for a pavement management system, survey_pms.csv."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from geocrack.condition.report.tables import (
    DISTRESSES,
    PATCHES,
    UNITS,
    Tables,
    converted,
    shown_quantities,
)
from geocrack.condition.report.workbook import write_workbook
from geocrack.results.files import Summary, write_csv

_WORK_LIST = [
    *("rank", "unit_id", "route", "lane", "start_m", "end_m", "bottom_m", "top_m"),
    *("pci", "pci_low", "pci_high"),
    *("cracking_percent", "cracking_percent_low", "cracking_percent_high"),
    *("rating", "rating_best", "not_rated", "crack_length_m", "cost"),
]
_MEANINGS = {name: field.label for name, field in (PATCHES | DISTRESSES | UNITS).items()} | {
    "crack_id": "The crack, as numbered in the result",
    "length_m": "Length of the patch, or of this part of the crack (m)",
    "sealed": "Already sealed",
    "review": "What a reviewer made of the crack",
    "offset_m": "Mean offset, positive to the right looking up-chainage (m)",
    "elevation_m": "Mean elevation (m)",
    "clock": "Mean clock position looking up-chainage; 12 is the crown",
    "width_mm": "The width that was graded; of a sealed crack, the sealant's (mm)",
    "width_error_mm": "90% bound on the error of the width (mm)",
    "width_mean_mm": "Mean width of the whole crack, as on the map (mm)",
    "width_max_mm": "Greatest width of the whole crack (mm)",
    "width_measured_mm": "That mean before the field checks corrected it (mm)",
    "width_resolved": "Whether the imagery resolves the width, or a reviewer typed it",
    "area_id": "The area, as numbered in the result",
    "note": "The reviewer's note",
    "name": "The work",
    "quantity_low": "The least that the quantity could be",
    "quantity_high": "The most that it could be",
    "unit_price": "The price of one unit of the quantity",
    "state": "The worst severity on this ground; a crack affects a strip one foot wide",
    "share": "Of the area surveyed",
    "corrected_mm": "The measured width, corrected by the other readings (mm)",
    "corrected_difference_mm": "That less the gauge's (mm)",
    "status": "Whether the length is in the quantities, and if not, why",
    "x": "A point on this part of the crack, in the result's CRS",
    "y": "With x",
    "line": "Line of the file of gauge readings",
    "distance_m": "From the reading to the crack (m)",
    "gauge_mm": "The width that was read in the field (mm)",
    "difference_mm": "The measured width less the gauge's (mm)",
    "index_value": "The mean by area, on units of the standard's own size",
    "index_low": "The least that it could be, given the uncertain quantities",
    "index_high": "The most that it could be",
    "index_rating_best": "The best rating that it could have",
    "index_not_rated": "Why it has no rating",
    "reviewed_share": "The share of the length of cracks that a reviewer has checked",
    "coarsest_pixel_mm": "The coarsest pixel that can support a rating (mm)",
    "too_coarse_m2": "Surveyed, but with coarser imagery than that (m²)",
    "counted_m": "Cracks that are counted by their length (m)",
    "in_areas_m": "Cracks inside an area, which is counted in their place (m)",
    "seal_low_m": "Surely within the widths to seal (m)",
    "seal_high_m": "Possibly within them (m)",
    "patch_low_m2": "Alligator cracking, if every doubtful pattern is block cracking (m²)",
    "patch_high_m2": "The same, if every one is alligator cracking (m²)",
    "uncertain_m": "Cracks whose width allows two severities (m)",
    "either_m2": "Patterns that could be alligator or block cracking (m²)",
    "unclassed_m": "Cracks with no usable width (m)",
    "outside_units_m": "Cracks outside every unit, which are not counted (m)",
    "outside_coverage_m": "Cracks outside the coverage, which are not scored (m)",
    "too_short_m": "Transverse cracks too short for the standard to record (m)",
    "checks_matched": "Gauge readings on an open crack that has a width",
    "checks_bias_mm": "The mean of the measured width less the gauge's (mm)",
    "checks_spread_mm": "Its standard deviation (mm)",
    "checks_within_error": "Readings within the stated error",
    "photo": "The photo",
    "worst_severity": "The worst severity in the photo",
    "cracks": "The number of cracks",
    "acquired": "When the photo was taken",
    "longitude": "In WGS 84. A photo is placed by its GPS, to a few metres",
    "latitude": "With longitude",
    "pixel_mm": "Size of a pixel (mm)",
    "smallest_width_mm": "The least width that the imagery measures (mm)",
    "seal_from_mm": "The narrowest crack to seal (mm)",
    "seal_to_mm": "The widest crack to seal (mm)",
}


_MOST_REGISTER_ROWS = 50_000
"""A longer register goes into register.csv, which is several times as quick to write."""


def write_sheets(folder: Path, tables: Tables) -> None:
    """Write the workbook and the CSV files, from tables that are in the result's CRS."""
    states = tables.summary["states"]
    metric = {
        "Units": _with_quantities(tables),
        "Distresses": tables.distresses,
        "States": states and pd.DataFrame(states),
        "Work list": _work_list(tables),
        "Work": tables.work.dropna(axis=1, how="all") if len(tables.work) else None,
        "Patches": tables.patches if tables.patches is not None and len(tables.patches) else None,
        "Register": tables.register,
        "Checks": tables.checks,
    }
    is_in_degrees = bool(tables.units.crs and tables.units.crs.is_geographic)
    sheets = {
        name: _shown(table, tables.imperial, is_in_degrees)
        for name, table in metric.items()
        if table is not None
    }
    write_csv(folder / "survey.csv", sheets["Units"])
    if tables.numbered is not None:
        write_csv(folder / "survey_pms.csv", _shown(tables.numbered, tables.imperial))
    if len(tables.register) > _MOST_REGISTER_ROWS:
        write_csv(folder / "register.csv", sheets["Register"])
        sheets["Register"] = sheets["Register"][:0].assign(note=["Its rows are in register.csv"])

    fields = _fields(tables.imperial)
    summary = _summary(tables)
    summary["meaning"] = summary["item"].map(fields)
    used = fields[fields.index.isin([name for sheet in sheets.values() for name in sheet])]
    sheets |= {"Summary": summary, "Fields": used.reset_index()}
    write_workbook(folder / "survey.xlsx", sheets)


def write_photo_sheets(
    folder: Path, photos: pd.DataFrame, register: pd.DataFrame, summary: Summary
) -> None:
    """Write the workbook and register.csv for a batch of photos."""
    imperial = summary["settings"]["imperial"]
    sums = {name: pd.DataFrame(summary[name.lower()] or []) for name in ("Quantities", "Work")}
    metric = {"Register": register, "Photos": photos}
    metric |= {name: table.dropna(axis=1, how="all") for name, table in sums.items() if len(table)}
    sheets = {name: _shown(table, imperial) for name, table in metric.items()}
    write_csv(folder / "register.csv", sheets["Register"])
    fields = _fields(imperial)
    used = fields[fields.index.isin([name for sheet in sheets.values() for name in sheet])]
    write_workbook(folder / "survey.xlsx", sheets | {"Fields": used.reset_index()})


def _shown(table: pd.DataFrame, imperial: bool, is_in_degrees: bool = False) -> pd.DataFrame:
    """In the units that were asked for. Lengths are rounded to about a millimetre, widths finer."""
    table = shown_quantities(table, imperial) if "quantity_unit" in table else table
    table = converted(table, imperial)
    digits = {name: {"_in": 4, "_mm": 2}.get(name[-3:], 3) for name in table}
    in_degrees = ["longitude", "latitude", *["x", "y"] * is_in_degrees]
    return table.round(digits | dict.fromkeys(in_degrees, 8) | {"surveyed_fraction": 4, "cost": 2})


def _fields(imperial: bool) -> pd.Series:
    """The meaning of each column, by the name that it has in the files."""
    names = converted(pd.DataFrame(columns=list(_MEANINGS)), imperial).columns
    meanings = [re.sub(r" \(m[m²]?\)$", "", text) for text in _MEANINGS.values()]
    return pd.Series(meanings, names.rename("field"), name="meaning")


def _by_unit(rows: pd.DataFrame, names: pd.Series, units: pd.DataFrame) -> pd.DataFrame:
    """The `quantity` of rows as a column for each name, in the order in which names first occur."""
    wide = rows.assign(name=names).pivot(index="unit_id", columns="name", values="quantity")
    wide = wide.reindex(index=units["unit_id"], columns=names.unique())
    return pd.DataFrame(np.nan_to_num(wide.to_numpy(float)), units.index, list(wide))


def _with_quantities(tables: Tables) -> pd.DataFrame:
    """The units, with a column for each type and severity that the survey found."""
    units = tables.units
    keys = ["type", "severity", "quantity_unit"]
    kinds = pd.DataFrame(tables.summary["quantities"], columns=keys)
    kinds["name"] = ["_".join(row).replace(" ", "_") for row in kinds.to_numpy()]
    rows = kinds.merge(tables.distresses[[*keys, "unit_id", "quantity"]], on=keys)
    return units.join(_by_unit(rows, rows["name"], units)[units["surveyed_m2"] > 0])


def _work_list(tables: Tables) -> pd.DataFrame:
    """The units with any distress, the worst first, with a column for each item of work."""
    units = tables.units
    work = _by_unit(tables.work, tables.work["work"] + "_" + tables.work["quantity_unit"], units)
    names = [f"{item['work']}_{item['quantity_unit']}" for item in tables.summary["work"]]
    listed = units.filter(_WORK_LIST).join(work.reindex(columns=names, fill_value=0.0))
    has_any = (units["crack_length_m"] > 0) | units["unit_id"].isin(tables.distresses["unit_id"])
    listed = listed[has_any].sort_values("rank")
    return listed.dropna(axis=1, how="all") if len(listed) else listed


def _summary(tables: Tables) -> pd.DataFrame:
    summary = tables.summary
    method = summary["method"]
    index = summary["index"]
    checks = dict(summary["checks"] or {})
    corrected = checks.pop("corrected", None) or {}
    figures = {
        **summary["totals"],
        **{f"checks_{key}": value for key, value in checks.items()},
        **{f"corrected_{key}": value for key, value in corrected.items()},
        **{key: summary["result"][key] for key in ("pixel_mm", "smallest_width_mm")},
        "coarsest_pixel_mm": summary["resolution"]["coarsest_pixel_mm"],
        "reviewed_share": summary["review"]["reviewed_share"],
        "seal_from_mm": summary["seal_mm"][0],
        "seal_to_mm": summary["seal_mm"][1],
    }
    scope = summary["scope"]
    index_keys = ("value", "low", "high", "rating", "rating_best", "not_rated")
    rows = [
        ("survey of", summary["name"]),
        ("based on", summary["title"]),
        ("created", summary["created"]),
        ("index", index["name"]),
        *((f"index_{key}", index[key]) for key in index_keys),
        *converted(pd.DataFrame([figures], dtype=float), tables.imperial).iloc[0].round(3).items(),
        *(
            (f"cost_{key}", summary["cost"][key])
            for key in ("total", "low", "high", "currency")
            if summary["cost"]
        ),
        ("inspected", ", ".join(scope["inspected"]) or "cracking"),
        ("not assessed", None if scope["is_complete"] else method["omits"]),
        *(("unconfirmed", text) for text in method["unconfirmed"]),
        *(("note", text) for text in [*summary["notices"], *method["notes"]]),
    ]
    return pd.DataFrame(rows, columns=["item", "value"], dtype=object)
