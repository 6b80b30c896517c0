"""A document as a Word file, with real headings and tables, so that it can be edited."""

import io
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import docx
import numpy as np
from docx.document import Document as WordFile
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Mm, Pt, RGBColor
from docx.table import Table as WordTable
from docx.text.paragraph import Paragraph as WordParagraph
from PIL import Image
from resvg_py import svg_to_bytes

from geocrack.results.document import blocks
from geocrack.results.document.drawing import PAGE_MM, PAGE_PX, Drawing, printable

_A4_MM = (210, 297)
_LOGO_MM = (50, 18)
_CARDS_ACROSS = 3
_STYLES = {
    # name: size in points, colour, points of space before and after
    "Normal": (9.5, "1B1B1B", 0, 5),
    "Title": (18, "1B1B1B", 0, 2),
    "Subtitle": (10, "4D4D4D", 0, 6),
    "Heading 1": (12, "1F3A5A", 12, 4),
    "Heading 2": (9.5, "1B1B1B", 8, 3),
    "Aside": (8.5, "4D4D4D", 3, 6),
    "Table Text": (8.5, "1B1B1B", 1.5, 1.5),
    "Table Figure": (8.5, "1B1B1B", 1.5, 1.5),
    "Headline Figure": (14, "1B1B1B", 0, 0),
}


def write_word(path: Path, document: blocks.Document) -> None:
    """Write the file, for A4. Drawings become pictures, at the size that their scale needs."""
    file = _blank(document)
    if document.logo_png:
        size_px = Image.open(io.BytesIO(document.logo_png)).size
        width_mm = size_px[0] * np.divide(_LOGO_MM, size_px).min()
        file.add_picture(io.BytesIO(document.logo_png), Mm(width_mm))
    file.add_paragraph(printable(document.title), "Title")
    file.add_paragraph(printable(document.subtitle), "Subtitle")
    for block in document.blocks:
        _WRITERS[type(block)](file, block)
    file.save(str(path))


def _blank(document: blocks.Document) -> WordFile:
    file = docx.Document()
    properties = file.core_properties
    properties.title = printable(document.title)[:255]
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    for name, (size_pt, colour, before_pt, after_pt) in _STYLES.items():
        if name not in file.styles:
            style = file.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
            style.base_style = file.styles["Normal"]
        style = file.styles[name]
        style.font.size = Pt(size_pt)
        style.font.color.rgb = RGBColor.from_string(colour)
        style.font.italic = False
        style.paragraph_format.space_before = Pt(before_pt)
        style.paragraph_format.space_after = Pt(after_pt)
        style.paragraph_format.line_spacing = 1
    file.styles["Normal"].font.name = "Calibri"
    file.styles["Table Figure"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT

    section = file.sections[0]
    section.page_width, section.page_height = map(Mm, _A4_MM)
    section.left_margin = section.right_margin = Mm((_A4_MM[0] - PAGE_MM) / 2)
    section.top_margin = section.bottom_margin = Mm(17)
    section.header_distance = section.footer_distance = Mm(9)
    if document.is_draft:
        _write(section.header.paragraphs[0], "Draft", is_bold=True)
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    footer.add_run("Page ")
    footer._p.append(_element("fldSimple", instr="PAGE"))
    return file


def _element(tag: str, **attributes: str) -> Any:
    """An element of Word's XML, for what python-docx has no method for."""
    return OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})


def _write(
    paragraph: WordParagraph, text: blocks.Text, style: str = "", *, is_bold: bool = False
) -> WordParagraph:
    if style:  # python-docx's own setter searches all styles each time, which is most of the work
        paragraph._p.style = style.replace(" ", "")
    if isinstance(text, blocks.Keyed):
        paragraph.add_run("\u25a0\u00a0").font.color.rgb = RGBColor.from_string(text.colour[1:])
        text = text.text
    run = paragraph.add_run(printable(text))
    if is_bold:
        run.bold = True
    return paragraph


def _draw(paragraph: WordParagraph, drawing: Drawing, share: float = 1) -> None:
    """Add a drawing, at a `share` of its size."""
    svg = drawing.svg.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
    picture = io.BytesIO(svg_to_bytes(svg, zoom=1.5 if drawing.has_photo else 2))
    if drawing.has_photo:
        rgb = Image.open(picture).convert("RGB")
        picture = io.BytesIO()
        rgb.save(picture, "JPEG", quality=85)
    width = Mm(share * drawing.width_px * PAGE_MM / PAGE_PX)
    inline = paragraph.add_run().add_picture(picture, width)._inline
    inline.docPr.set("descr", printable(drawing.label))
    inline.attrib.update({"distL": "0", "distR": "0"})  # or LibreOffice adds a margin
    paragraph.paragraph_format.keep_with_next = True


def _table(file: WordFile, shares: Sequence[float], row_count: int, *lines: str) -> WordTable:
    """Add a table across the page, whose rows stay whole. `lines` names the borders to draw."""
    table = file.add_table(0, len(shares))
    table.autofit = False
    for column, share in zip(table.columns, shares, strict=True):
        column.width = Mm(PAGE_MM * share / sum(shares))
    borders = _element("tblBorders")
    borders.extend(_element(side, val="single", sz="4", color="C9CED6") for side in lines)
    table._tbl.tblPr.find(qn("w:tblLayout")).addprevious(borders)
    for _ in range(row_count):
        table.add_row()._tr.get_or_add_trPr().append(_element("cantSplit"))
    file.add_paragraph().paragraph_format.line_spacing = Pt(2)  # or Word joins it to the next
    return table


def _heading(file: WordFile, block: blocks.Heading) -> None:
    heading = file.add_heading(printable(block.text), block.level)
    heading.paragraph_format.page_break_before = block.starts_page


def _paragraph(file: WordFile, block: blocks.Paragraph) -> None:
    _write(file.add_paragraph(), block.text, "Aside" if block.is_aside else "")


def _bullets(file: WordFile, block: blocks.Bullets) -> None:
    for item in block.items:
        _write(file.add_paragraph(), item, "List Bullet")


def _facts(file: WordFile, block: blocks.Facts) -> None:
    facts = [(label, text) for label, text in block.by_label.items() if text]
    for row, (label, text) in zip(_table(file, [1, 4.5], len(facts)).rows, facts, strict=True):
        _write(row.cells[0].paragraphs[0], label, "Table Text", is_bold=True)
        _write(row.cells[1].paragraphs[0], text, "Table Text")


def _tiles(file: WordFile, block: blocks.Tiles) -> None:
    table = _table(file, [1] * len(block.items), 1, "top", "left", "bottom", "right", "insideV")
    for cell, tile in zip(table.rows[0].cells, block.items, strict=True):
        _write(cell.paragraphs[0], tile.label, "Table Text")
        _write(cell.add_paragraph(), tile.value, "Headline Figure", is_bold=True)
        _write(cell.add_paragraph(), tile.note, "Aside")


def _grid(file: WordFile, block: blocks.Grid) -> None:
    columns = block.shown
    rows = [[column.heading for column in columns], *block.rows]
    table = _table(file, [*map(_characters, columns)], len(rows), "bottom", "insideH")
    table.rows[0]._tr.get_or_add_trPr().append(_element("tblHeader"))
    for number, (row, texts) in enumerate(zip(table.rows, rows, strict=True)):
        is_bold = number == 0 or (block.has_total and number == len(rows) - 1)
        for cell, text, column in zip(row.cells, texts, columns, strict=True):
            style = "Table Text" if column.is_words else "Table Figure"
            paragraph = _write(cell.paragraphs[0], text, style, is_bold=is_bold)
            if number == 0:
                paragraph.paragraph_format.keep_with_next = True
                cell._tc.get_or_add_tcPr().append(_element("shd", val="clear", fill="EEF1F5"))


def _characters(column: blocks.Column) -> float:
    """How wide a column should be. Long text wraps, so it gets less than its length."""
    texts = [f"   {cell.text}" if isinstance(cell, blocks.Keyed) else cell for cell in column.cells]
    longest = max(map(len, [*texts, *column.heading.split()]))
    return 3 + min(longest, 12) + np.clip(longest - 12, 0, 60) / 2


def _figure(file: WordFile, block: blocks.Figure) -> None:
    if block.title:
        _heading(file, blocks.Heading(block.title, 2))
    paragraph = file.add_paragraph()
    for number, drawing in enumerate(block.drawings):
        paragraph.add_run(" " if number else "")
        _draw(paragraph, drawing)
    under = file.add_paragraph(style="Aside")
    for key in block.legend:
        _write(under, key).add_run("   ")
    _write(under, ("\n" if block.legend and block.caption else "") + block.caption)


def _cards(file: WordFile, block: blocks.Cards) -> None:
    table = _table(file, [1] * _CARDS_ACROSS, -(-len(block.items) // _CARDS_ACROSS))
    cells = (cell for row in table.rows for cell in row.cells)
    for card, cell in zip(block.items, cells, strict=False):
        if card.drawing:
            _draw(cell.paragraphs[0], card.drawing, 0.96)
            cell.paragraphs[0].paragraph_format.keep_with_next = None
        _write(cell.add_paragraph(), card.title, "Table Text", is_bold=True)
        _write(cell.add_paragraph(), "\n".join(card.lines), "Aside")


def _signatures(file: WordFile, block: blocks.Signatures) -> None:
    file.add_paragraph("\n\n").paragraph_format.keep_with_next = True
    table = _table(file, [1] * len(block.labels), 1, "top")
    for cell, label in zip(table.rows[0].cells, block.labels, strict=True):
        _write(cell.paragraphs[0], label, "Aside")


_WRITERS: dict[type, Callable[[WordFile, Any], None]] = {
    blocks.Heading: _heading,
    blocks.Paragraph: _paragraph,
    blocks.Bullets: _bullets,
    blocks.Facts: _facts,
    blocks.Tiles: _tiles,
    blocks.Grid: _grid,
    blocks.Figure: _figure,
    blocks.Cards: _cards,
    blocks.Signatures: _signatures,
}
