"""A document as one HTML file with no script, for the screen, a phone and print."""

import base64
from pathlib import Path

from geocrack.results.document.blocks import Document
from geocrack.results.document.drawing import PAGE_MM
from geocrack.results.files import asset, template, write_text


def write_html(path: Path, document: Document) -> None:
    """Write the page, with its pictures inside it."""
    page = template("document.html").render(
        document=document,
        style=asset("document.css"),
        page_mm=PAGE_MM,
        logo=document.logo_png and base64.b64encode(document.logo_png).decode(),
        kind=lambda block: type(block).__name__,
    )
    write_text(path, page)
