"""What every report takes from the project file: its title, its particulars and its conclusions."""

import base64
from collections.abc import Iterable, Iterator, Mapping

from geocrack.core.dates import format_date
from geocrack.results.document.blocks import Block, Document, Facts, Heading, Paragraph
from geocrack.results.document.project import Project
from geocrack.results.files import Summary


def titled(
    blocks: Iterable[Block],
    project: Project,
    summary: Summary,
    *,
    subject: str,
    particulars: Mapping[str, str],
    is_draft: bool,
) -> Document:
    """Return a report of `blocks`. `subject` says what it is, such as "Change in cracking".

    What the project file gives takes the place of any of the `particulars` with the same label.
    """
    given = {
        "Client": project.client,
        "Reference": project.reference,
        "Inspected by": project.inspector,
        "Inspection date": project.inspection_date,
    }
    facts = {label: given.get(label) or text for label, text in {**given, **particulars}.items()}
    day = format_date(summary["created"])
    return Document(
        title=project.title or f"{subject}: {summary['name']}",
        subtitle=f"{subject}, prepared on {day}" if project.title else f"Prepared on {day}",
        is_draft=is_draft,
        logo_png=base64.b64decode(project.logo) or None,
        blocks=[Facts(facts), *blocks],
    )


def conclusions(project: Project) -> Iterator[Block]:
    """Yield the inspector's conclusions, if there are any."""
    if project.conclusions:
        yield Heading("Conclusions")
        yield from map(Paragraph, filter(str.strip, project.conclusions.split("\n\n")))
