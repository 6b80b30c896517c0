"""The report's appendix: the field checks, the method, the doubts and the sources."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from geocrack.condition.checks import LEAST_READINGS
from geocrack.condition.report.first_page import imagery_dates, some_of
from geocrack.condition.report.sources import Report
from geocrack.condition.report.wording import Wording, listed, percent, sentence_case
from geocrack.results.document.blocks import (
    Block,
    Bullets,
    Column,
    Facts,
    Grid,
    Heading,
    Paragraph,
    Signatures,
)

_MOST_READINGS = 60
_MOST_NOTES = 12
_LEAST_DOUBT = 0.05
"""A smaller length or area that is in doubt is not worth a line."""
_FOR_THE_OPERATOR = re.compile(r"--\w|`|\bGPU\b|\bCUDA\b")


def signatures(_: object = None) -> Iterator[Block]:
    """Yield the lines on which the report is signed."""
    yield Signatures(["Approved by", "Signature", "Date"])


def field_checks(report: Report) -> Iterator[Block]:
    """Yield how the widths agree with a gauge, before and after any correction."""
    say = report.say
    if not (checks := say.summary["checks"]) or report.tables.checks is None:
        return
    after = checks["corrected"]
    yield Heading("Appendix: field checks of width")
    yield Paragraph(
        f"{checks['readings']:,} widths were read on site with a gauge, and {checks['matched']:,} "
        f"of them lie on an open crack that was measured in the imagery. {_correction(after, say)}"
    )
    stages = {"As measured": checks} | ({"After correction": after} if after else {})
    if checks["matched"]:
        figures = list(stages.values())
        within = [f"{each['within_error']:,} of {checks['matched']:,}" for each in figures]
        yield Grid(
            [
                Column("Imagery less gauge", list(stages), True),
                Column("Mean", [say.width(each["bias_mm"], "+") for each in figures]),
                Column("Standard deviation", [say.width(each["spread_mm"]) for each in figures]),
                Column("Within the stated bound", within),
            ]
        )
    rows = report.tables.checks[:_MOST_READINGS]
    headings = {
        "gauge_mm": "Gauge",
        "width_mm": "Imagery",
        "difference_mm": "Difference",
        "corrected_mm": "Corrected",
        "corrected_difference_mm": "Difference after",
    }
    widths = [
        Column(heading, [say.width(mm, ("+" if "difference" in name else "")) for mm in rows[name]])
        for name, heading in headings.items()
        if name in rows
    ]
    cracks = ["No crack there" if pd.isna(each) else f"Crack {each}" for each in rows["crack_id"]]
    yield Grid([Column("Reading on", cracks, True), *widths])
    if len(rows) < checks["readings"]:
        yield Paragraph("The other readings are in the workbook.", is_aside=True)


def _correction(after: dict[str, Any] | None, say: Wording) -> str:
    if not after:
        return f"No width was corrected, which takes {LEAST_READINGS} such readings."
    scaled = f"multiplied by {after['slope']:.2f} and " if after["slope"] != 1 else ""
    return (
        f"All measured widths in this report were {scaled}shifted by "
        f"{say.width(after['offset_mm'], '+')} to agree with them, and have a bound of "
        f"±{say.width(after['bound_mm'])}. Below, each reading is corrected using only the others."
    )


def method(say: Wording) -> Iterator[Block]:
    """Yield what was looked for, and how it was classified, graded and rated."""
    summary = say.summary
    rules = summary["method"]
    scope = summary["scope"]
    names = {
        key: sentence_case("; ".join(say.type_name(kind).lower() for kind in scope[key]))
        for key in ("inspected", "drawn_only", "not_inspected", "not_scored")
    }
    unlisted = not (scope["inspected"] or scope["is_complete"])
    yield Heading("Appendix: method")
    yield Paragraph(" ".join(filter(None, _how_rated(say))))
    yield Facts(
        {
            "Looked for": names["inspected"] or "Cracking",
            "Only where marked": names["drawn_only"],
            "Not looked for": names["not_inspected"]
            or (sentence_case(rules["omits"]) if unlisted else ""),
            "Listed, not scored": names["not_scored"],
        }
    )
    gradings = rules["gradings"]
    yield Grid(
        [
            Column("Defect", [_graded(key, rule, say) for key, rule in gradings.items()], True),
            Column("Severity", [_grading(rule, say) for rule in gradings.values()], True),
        ]
    )


def _how_rated(say: Wording) -> Iterator[str]:
    summary = say.summary
    rules = summary["method"]
    geometry = rules["geometry"]
    along, across = {
        "wall": ("horizontal", "vertical"),
        "tunnel": ("longitudinal", "circumferential"),
    }.get(summary["layout"], ("longitudinal", "transverse"))
    axis = {
        "road": "the centre line",
        "wall": "level",
        "tunnel": "the tunnel's axis",
        "area": "the long side of the ground surveyed",
    }[summary["layout"]]
    angle_deg = geometry["angle_deg"]
    yield "Cracks were traced and measured in the imagery."
    yield f"One that runs within {angle_deg:g}° of {axis} is {along},"
    if angle_deg < 45:
        yield f"one within {angle_deg:g}° of square to it is {across}, and the rest are diagonal."
    else:
        yield f"and the rest are {across}."
    if summary["layout"] == "road":
        widths = listed(
            map(say.measure, sorted({rules["widths_m"][0], rules["widths_m"][-1]})), "to"
        )
        lanes = f"{listed(map(str, rules['lanes']), 'or')} lane{'s' * (rules['lanes'] != [1])}"
        yield f"The carriageway is taken as {widths} wide, in {lanes}."
        yield "Left and right are as seen looking up-chainage."
        if geometry["edge_m"]:
            yield f"Edge cracks run within {say.measure(geometry['edge_m'])} of its edge."
    if summary["layout"] == "tunnel":
        yield "Clock positions are as seen looking up-chainage, with 12:00 at the crown."
    if {"alligator", "block"} & rules["gradings"].keys():
        yield "Cracks that form a pattern are counted by its area, and not again by length."
    if "photos" in summary:
        return
    yield rules["index"].replace("A unit", f"A {say.unit_name}")
    needed = say.limit(summary["resolution"]["coarsest_pixel_mm"])
    yield f"A {say.unit_name} is rated only if cracks {needed} wide would show on at least half."
    yield "Otherwise it has a best case, which takes all that could not be seen as sound."
    if rules["sample_units"] and summary["index"]["field"]:
        size = say.amount(rules["sample_unit_m2"], "m2")
        yield f"The overall index is worked out on parts of about {size}, to suit the standard."
        yield f"It can therefore differ from the mean of the {say.unit_name}s that are listed."
    if rules["sealed_weight"]:
        yield f"Sealed cracks have a weight of {rules['sealed_weight']}."
    else:
        mildest = summary["severities"][0]
        others = [
            f"one that would be {was} counts as {now}"
            for was, now in rules["sealed"].items()
            if now != mildest
        ]
        yield f"A sealed crack counts as {mildest}" + (
            f", but {listed(others)}." if others else "."
        )


def _graded(key: str, rule: dict[str, Any], say: Wording) -> str:
    if key in ("block", "alligator"):
        side = say.measure(rule["largest_piece_m2"] ** 0.5)
        return f"{say.type_name(key)}: pieces up to {side} across"
    if key == "parallel":
        return f"{say.type_name('alligator')}: parallel cracks in a wheel path"
    names = {"linear": "Single cracks", "overhead": "Cracks above the springline"}
    return names.get(key) or say.type_name(key)


def _grading(rule: dict[str, Any], say: Wording) -> str:
    severities = rule["severities"]
    limits = [
        f"{name} {'up to' if is_included else 'under'} {say.limit(mm)}"
        for name, (mm, is_included) in zip(severities, rule["width_mm"], strict=False)
    ]
    by_width = f"by mean width: {', '.join(limits)}, otherwise {severities[-1]}"
    parts = [by_width if limits else severities[-1]]
    for name, spacing_m in zip(severities[1:], rule.get("spacing_m") or [], strict=False):
        parts.append(f"at least {name} if spaced under {say.measure(spacing_m)}")
    if rule.get("by_breakup"):
        parts.append("or by how closed and broken up the pattern is, if that is worse")
    if rule.get("worst_share"):
        parts.append(f"the widest {percent(rule['worst_share'])} of a crack decides")
    estimated = (
        " This rule is an estimated equivalent of the standard's." if rule["estimated"] else ""
    )
    return sentence_case("; ".join(parts)) + "." + estimated


def limits(say: Wording) -> Iterator[Block]:
    """Yield what is in doubt."""
    yield Heading("Appendix: limits")
    yield Bullets([*_doubts(say), *say.summary["method"]["notes"]])


def _doubts(say: Wording) -> Iterator[str]:
    summary = say.summary
    rules = summary["method"]
    yield (
        "This survey is based on the standard, but is not a certified inspection. It shows the "
        "surface alone, and says nothing of the depth, movement or cause of a crack."
    )
    finest = say.width(summary["resolution"]["smallest_width_mm"])
    yield f"Cracks narrower than {finest} may have been missed."
    yield f"The ranges allow for {say.allowed_for}."
    totals = summary["totals"] or {}
    doubts = {
        "uncertain_m": "of cracks are of uncertain severity"
        + (", counting those inside cracked areas" if totals.get("in_areas_m") else ""),
        "either_m2": f"could be {say.type_name('alligator').lower()} or "
        f"{say.type_name('block').lower()}, by the size of the pieces",
        "unclassed_m": "of cracks have no usable width, and are scored as the mildest class",
        "outside_units_m": "of cracks lie outside the limits of the survey, and are not counted",
    }
    for key, text in doubts.items():
        if (value := totals.get(key, 0)) >= _LEAST_DOUBT:
            yield f"{say.amount(value, key.rpartition('_')[2])} {text}."
    if count := totals.get("defects_outside_units"):
        yield f"Marked defects that lie outside the limits of the survey: {count:,}."
    usual_m2 = rules["geometry"]["unit_area_m2"]
    if usual_m2 and rules["usual_unit_m2"] and not 0.6 <= rules["usual_unit_m2"] / usual_m2 <= 1.4:
        yield (
            f"These {say.unit_name}s are about {say.amount(rules['usual_unit_m2'], 'm2')}, and the "
            f"standard's are about {say.amount(usual_m2, 'm2')}. The index of one depends on its "
            "size, so it is comparable only with that of others like it."
        )
    if rules["unconfirmed"]:
        yield f"Unconfirmed against the text of the standard: {'; '.join(rules['unconfirmed'])}."


def sources(say: Wording) -> Iterator[Block]:
    """Yield the record of the imagery, the software and the review."""
    summary = say.summary
    result = summary["result"]
    review = summary["review"]
    names = some_of([each["name"] for each in result["sources"]])
    taken = imagery_dates(summary)
    scale_error = max(each.get("scale_error") or 0 for each in result["sources"])
    model = result["model"]
    yield Heading("Appendix: sources")
    yield Facts(
        {
            "Imagery": f"{names}{taken and ', taken on ' + taken}.",
            "Pixel size": f"{say.width(result['pixel_mm'])} on the surface."
            + (f" The scale is good to ±{percent(scale_error)}." if scale_error >= 0.005 else ""),
            "Coordinates": result["crs"]
            and f"The data are in {result['crs']}. Any latitude and longitude are in WGS 84.",
            "Cracks": f"{'Found by the model ' + model['name'] if model else 'Traced from a mask'}"
            f", with geocrack {summary['geocrack']}.",
            "Review": f"Of {review['cracks']:,} cracks, {review['accepted']:,} were accepted and "
            f"{review['drawn_or_reshaped']:,} drawn or reshaped. {review['rejected']:,} more were "
            "rejected, and are left out.",
            "Notes on the imagery": _findings(result["notices"] or [], say),
            "Other notes": _findings(summary["notices"], say),
        }
    )


def _findings(notices: list[str], say: Wording) -> str:
    """A notice gives its finding first, and then advice that is meant for the operator."""

    def converted(match: re.Match[str]) -> str:
        metric = float(match[1].replace(",", ""))
        return say.amount(metric, "m2" if match[2] else "m")

    firsts = dict.fromkeys(re.split(r"(?<=\.) (?=[A-Z-])", text)[0] for text in notices)
    text = " ".join([each for each in firsts if not _FOR_THE_OPERATOR.search(each)][:_MOST_NOTES])
    return re.sub(r"(\d[\d,]*\.\d+) m(²)?(?!\w)", converted, text) if say.imperial else text
