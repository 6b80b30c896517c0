"""survey.xlsx and survey.csv."""

from pathlib import Path

import numpy as np
import pandas as pd

from geocrack.condition.report.tables import DISTRESSES, UNITS, Tables
from geocrack.condition.report.workbook import write_workbook
from geocrack.results.files import write_csv

_WORK = ["rank", "unit_id", "route", "lane", "start_m", "end_m", "bottom_m", "top_m"]
_WORK += [name + end for name in ("pci", "cracking_percent") for end in ("", "_low", "_high")]
_WORK += [
    "rating",
    "rating_best",
    "not_rated",
    "crack_length_m",
    "seal_m",
    "too_wide_m",
    "patch_m2",
]
_MEANINGS = {name: field.label for name, field in (DISTRESSES | UNITS).items()} | {
    "crack_id": "The crack, as numbered in the result",
    "length_m": "Length of this part of the crack (m)",
    "sealed": "Already sealed",
    "review": "What a reviewer made of the crack",
    "offset_m": "Mean offset, positive to the right looking up-chainage (m)",
    "elevation_m": "Mean elevation (m)",
    "clock": "Mean clock position looking up-chainage; 12 is the crown",
    "width_mm": "The width that was graded; of a sealed crack, the sealant's (mm)",
    "width_error_mm": "90% bound on the error of the width (mm)",
    "width_mean_mm": "Mean width of the whole crack, as on the map (mm)",
    "width_max_mm": "Greatest width of the whole crack (mm)",
    "status": "Whether the length is in the quantities, and if not, why",
    "x": "A point on this part of the crack, in the result's CRS",
    "y": "With x",
    "line": "Line of the file of gauge readings",
    "distance_m": "From the reading to the crack (m)",
    "gauge_mm": "The width that was read in the field (mm)",
    "difference_mm": "Our width less the gauge's (mm)",
    "index_value": "The mean of the rated units, by area",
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
    "patch_low_m2": "To patch, if every doubtful net is block cracking (m²)",
    "patch_high_m2": "To patch, if every one is alligator cracking (m²)",
    "uncertain_m": "Cracks whose width allows two severities (m)",
    "either_m2": "Nets that could be alligator or block cracking (m²)",
    "unclassed_m": "Cracks with no usable width (m)",
    "outside_units_m": "Cracks outside every unit, which are not counted (m)",
    "outside_coverage_m": "Cracks outside the coverage, which are not scored (m)",
    "too_short_m": "Transverse cracks too short for the standard to record (m)",
    "checks_matched": "Gauge readings on an open crack that has a width",
    "checks_bias_mm": "The mean of our width less the gauge's (mm)",
    "checks_spread_mm": "Its standard deviation (mm)",
    "checks_within_error": "Readings within our stated error",
    "pixel_mm": "Size of a pixel (mm)",
    "smallest_width_mm": "The least width that the imagery measures (mm)",
    "seal_from_mm": "The narrowest crack to seal (mm)",
    "seal_to_mm": "The widest crack to seal (mm)",
}


_MOST_REGISTER_ROWS = 100_000
"""A longer register goes into register.csv, which is written about ten times as fast."""


def write_sheets(folder: Path, tables: Tables) -> None:
    """Write the workbook and the CSV files, from tables that are in the result's CRS."""

    def shown(table: pd.DataFrame) -> pd.DataFrame:
        table = tables.converted(table)
        # Both are a millimetre.
        place = 8 if tables.units.crs and tables.units.crs.is_geographic else 3
        digits = {
            name: 4 if name.endswith("_in") else 2 if name.endswith("_mm") else 3 for name in table
        }
        return table.round(digits | {"x": place, "y": place, "surveyed_fraction": 4})

    units = shown(_with_quantities(tables))
    write_csv(folder / "survey.csv", units)
    work = tables.units[tables.units["crack_length_m"] > 0]
    sheets = {
        "Units": units,
        "Distresses": shown(tables.quantities(tables.distresses)),
        "Work list": shown(
            work.sort_values("rank").filter(_WORK).dropna(axis=1, how="all" if len(work) else "any")
        ),
        "Register": shown(tables.register),
        **({} if tables.checks is None else {"Checks": shown(tables.checks)}),
    }
    if len(tables.register) > _MOST_REGISTER_ROWS:
        write_csv(folder / "register.csv", sheets["Register"])
        sheets["Register"] = sheets["Register"][:0].assign(note=["Its rows are in register.csv"])
    names = tables.converted(pd.DataFrame(columns=list(_MEANINGS))).columns
    meanings = pd.DataFrame({"field": names, "meaning": list(_MEANINGS.values())})
    meanings["meaning"] = meanings["meaning"].str.replace(r" \(m[m²]?\)$", "", regex=True)
    is_used = names.isin([name for sheet in sheets.values() for name in sheet])
    summary = _summary(tables)
    summary.insert(2, "meaning", summary["item"].map(meanings.set_index("field")["meaning"]))
    sheets |= {"Summary": summary, "Fields": meanings[is_used]}
    write_workbook(folder / "survey.xlsx", sheets)


def _with_quantities(tables: Tables) -> pd.DataFrame:
    """The units, with a column for each type and severity that the survey found."""
    units, keys = tables.units, ["type", "severity"]
    found = tables.distresses.pivot(index="unit_id", columns=keys, values="quantity")
    rows = tables.summary["quantities"]
    found = found.reindex(units["unit_id"])[[(row["type"], row["severity"]) for row in rows]]
    names = ["{type}_{severity}_{quantity_unit}".format_map(row).replace(" ", "_") for row in rows]
    columns = pd.DataFrame(np.nan_to_num(found.to_numpy(float)), units.index, names)
    return units.join(columns[units["surveyed_m2"] > 0])


def _summary(tables: Tables) -> pd.DataFrame:
    summary, method = tables.summary, tables.summary["method"]
    index = summary["index"]
    figures = summary["totals"] | {f"checks_{k}": v for k, v in (summary["checks"] or {}).items()}
    figures |= {key: summary["result"][key] for key in ("pixel_mm", "smallest_width_mm")}
    figures |= {"seal_from_mm": summary["seal_mm"][0], "seal_to_mm": summary["seal_mm"][1]}
    figures["coarsest_pixel_mm"] = summary["resolution"]["coarsest_pixel_mm"]
    figures["reviewed_share"] = summary["review"]["reviewed_share"]
    converted = tables.converted(pd.DataFrame([figures], dtype=float)).iloc[0].round(3)
    rows = [
        ("survey of", summary["name"]),
        ("based on", summary["title"]),
        ("created", summary["created"]),
        ("index", index["name"]),
        *((f"index_{key}", index[key]) for key in ("value", "low", "high", "rating")),
        *((f"index_{key}", index[key]) for key in ("rating_best", "not_rated")),
        *converted.items(),
        ("not assessed", method["omits"]),
        *(("unconfirmed", text) for text in method["unconfirmed"]),
        *(("note", text) for text in [*summary["notices"], *method["notes"]]),
    ]
    return pd.DataFrame(rows, columns=["item", "value"], dtype=object)
