"""What a report is made of. All text is plain: the renderers escape it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from geocrack.results.document.drawing import Drawing


class Keyed(NamedTuple):
    """Text after a small square of colour."""

    text: str
    colour: str


Text = str | Keyed


class Heading(NamedTuple):
    """The title of a section or, at level 2, of a part of one."""

    text: str
    level: int = 1
    starts_page: bool = False


class Paragraph(NamedTuple):
    """Running text, which keeps its line breaks. An aside is small and grey."""

    text: str
    is_aside: bool = False


class Bullets(NamedTuple):
    """A list of points."""

    items: Sequence[str]


class Facts(NamedTuple):
    """Short statements, each beside its label. Those that are empty are left out."""

    by_label: Mapping[str, str | None]


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: Text
    note: str = ""


class Tiles(NamedTuple):
    """Headline figures, side by side."""

    items: Sequence[Tile]


class Column(NamedTuple):
    """A column of a table. Figures are set to the right, and words to the left."""

    heading: str
    cells: Sequence[Text]
    is_words: bool = False


class Grid(NamedTuple):
    """A table. With `has_total`, its last row is set in bold."""

    columns: Sequence[Column]
    has_total: bool = False

    @property
    def shown(self) -> list[Column]:
        """The columns that hold anything."""
        return [column for column in self.columns if any(column.cells)]

    @property
    def rows(self) -> list[tuple[Text, ...]]:
        """The cells of those columns, row by row."""
        return list(zip(*(column.cells for column in self.shown), strict=True))


class Figure(NamedTuple):
    """Drawings side by side, which stay on one page with their title, legend and caption."""

    drawings: Sequence[Drawing]
    title: str = ""
    legend: Sequence[Keyed] = ()
    caption: str = ""


class Card(NamedTuple):
    """A small picture, if there is one, over a title and a few lines."""

    drawing: Drawing | None
    title: Text
    lines: Sequence[str]


class Cards(NamedTuple):
    """Cards, three to a row."""

    items: Sequence[Card]


class Signatures(NamedTuple):
    """Lines to sign on, each with its label."""

    labels: Sequence[str]


Block = Heading | Paragraph | Bullets | Facts | Tiles | Grid | Figure | Cards | Signatures


@dataclass(frozen=True, kw_only=True)
class Document:
    """A whole report. A draft says so on every page."""

    title: str
    subtitle: str
    is_draft: bool
    logo_png: bytes | None
    blocks: Sequence[Block]
