"""The text of a shapefile, whose .cpg file is often missing or wrong."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress

from geopandas import GeoDataFrame

_GARBLED = re.compile(r"[\x80-\xff]{3}|[a-z][^\x00-\u024f\W]|[^\x00-\u024f\W][a-z]|\ufffd")
"""The marks of a wrong encoding: a run of accented letters, or two scripts in one word."""


def read_shapefile(read: Callable[..., GeoDataFrame], has_cpg: bool) -> tuple[GeoDataFrame, bool]:
    """Read a shapefile with its text decoded, and say whether the encoding is in doubt.

    `read` is `pyogrio.read_dataframe`, bound to the file. Text that is valid UTF-8 is taken as
    such, whatever the file declares. Otherwise the declared encoding is used, or else Windows-1252.
    """
    table = read(encoding="ISO-8859-1")  # a character for each byte
    raw_texts = _texts(table)
    if all(text.isascii() for text in raw_texts):
        return table, False
    encoded = [text.encode("ISO-8859-1") for text in raw_texts]
    declared = None
    with suppress(UnicodeDecodeError):
        declared = _texts(read(read_geometry=False))
    utf8 = _as_utf8(encoded)
    readings = [texts for texts in (declared, utf8) if texts and texts != raw_texts]
    western = [text.decode("cp1252", "replace") for text in encoded]
    # UTF-8 that is misread grows longer. A tie goes to the declared encoding.
    texts = min(readings, key=lambda texts: sum(map(len, texts)), default=western)
    is_guessed = not readings and not (has_cpg and declared)
    is_in_doubt = texts != utf8 and (is_guessed or any(map(_GARBLED.search, texts)))

    decoded = dict(zip(raw_texts, texts, strict=False))
    for field in _text_fields(table):
        table[field] = table[field].map(decoded)
    return table.rename(columns=decoded), is_in_doubt


def _text_fields(table: GeoDataFrame) -> list[str]:
    return [field for field in table if table[field].dtype.name in ("object", "str")]


def _texts(table: GeoDataFrame) -> list[str]:
    """The names of the fields, and then every cell of text."""
    cells = [cell for field in _text_fields(table) for cell in table[field].fillna("")]
    return [field for field in table if field != "geometry"] + cells


def _as_utf8(encoded: list[bytes]) -> list[str] | None:
    """None if it is not UTF-8. A last character that the field's width cut in two is dropped."""
    try:
        texts = [codecs.utf_8_decode(text, "strict", False)[0] for text in encoded]
    except UnicodeDecodeError:
        return None
    return None if all(text.isascii() for text in texts) else texts
