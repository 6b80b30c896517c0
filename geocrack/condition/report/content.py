"""The sections of a survey's report, in order. Each yields blocks, which become HTML and Word."""

from collections.abc import Callable, Iterable

from geocrack.condition.report import appendix, entries, first_page, maps, quantities
from geocrack.condition.report.crack_drawing import crack_drawing
from geocrack.condition.report.sources import Report
from geocrack.condition.report.strip_charts import strip_charts
from geocrack.results.document.blocks import Block, Document

SECTIONS: list[Callable[[Report], Iterable[Block]]] = [
    first_page.overview,
    maps.rating_map,
    quantities.condition,
    strip_charts,
    lambda report: quantities.quantities(report.say),
    quantities.work,
    quantities.patches,
    appendix.signatures,
    maps.worst_units,
    crack_drawing,
    entries.register,
    quantities.all_units,
    appendix.field_checks,
    lambda report: appendix.method(report.say),
    lambda report: appendix.limits(report.say),
    lambda report: appendix.sources(report.say),
]


def survey_document(report: Report) -> Document:
    """Return the report of a survey."""
    blocks = (block for section in SECTIONS for block in section(report))
    return first_page.document(report.project, report.say.summary, blocks)
