"""A report's files. The HTML one has no script, and suits the screen, a phone and print."""

import base64
from pathlib import Path

from geocrack.results.document.blocks import Document
from geocrack.results.document.drawing import PAGE_MM
from geocrack.results.files import asset, template, write_text


def write_report(folder: Path, document: Document, with_word: bool) -> None:
    """Write report.html, with its pictures inside it, and report.docx if that is asked for."""
    page = template("document.html").render(
        document=document,
        style=asset("document.css"),
        page_mm=PAGE_MM,
        logo=document.logo_png and base64.b64encode(document.logo_png).decode(),
        kind=lambda block: type(block).__name__,
    )
    write_text(folder / "report.html", page)
    if with_word:
        from geocrack.results.document.word import write_word  # slow to import

        write_word(folder / "report.docx", document)
