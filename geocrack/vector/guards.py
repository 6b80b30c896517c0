"""Recognising vector files that would make GDAL fetch data from a server or from other files."""

import json
import re
from pathlib import Path
from typing import Any

_HEADER_BYTES = 8192
"""More than GDAL reads to tell a file's format."""
_SERVICE_FORMATS = re.compile(
    rb"<(OGRVRT|OGRWFS)DataSource|WFS_Capabilities|<GDAL_W|gdal_streamed_alg|Capabilities\b", re.I
)
_REMOTE_INCLUDE = re.compile(rb"""include\s[^>]*schemaLocation\s*=\s*["'](\w+://|/vsi)""", re.I)
_JSON_START = re.compile(rb"[\xef\xbb\xbf\s\x1e]*(\w+\()?\s*\{")
_JSON_TYPE = re.compile(r'"type"\s*:\s*("(?:[^"\\]|\\.)*")', re.I)


def read_header(path: Path) -> bytes:
    """Return the first bytes of a file, by which its format is known. A folder has none."""
    if path.is_dir():
        return b""
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def refers_elsewhere(path: Path) -> bool:
    """Whether a file is a VRT or a web service's description, or links to its CRS or schema."""
    header = read_header(path)
    if _SERVICE_FORMATS.search(header.partition(b"\0")[0]):
        return True
    if _JSON_START.match(header):
        return _has_linked_crs(path.read_text("utf-8-sig", errors="replace"))
    schema = path.with_suffix(".xsd")
    return schema.is_file() and bool(_REMOTE_INCLUDE.search(schema.read_bytes()))


def _has_linked_crs(text: str) -> bool:
    """GeoJSON of 2008 may have `"crs": {"type": "link", ...}`, whose address GDAL would fetch.

    The same `type` among a feature's properties, as in "Link Road", is only data.
    """
    if not any(_is_link(json.loads(value)) for value in set(_JSON_TYPE.findall(text))):
        return False
    linked_crs_count = 0
    link = object()

    def summarise(members: list[tuple[str, Any]]) -> object:
        """Reduce each JSON object to `link` or None, so that no geometry is kept."""
        nonlocal linked_crs_count
        named = [(key.lower(), value) for key, value in members]
        linked_crs_count += ("crs", link) in named
        return link if any(key == "type" and _is_link(value) for key, value in named) else None

    decoder = json.JSONDecoder(object_pairs_hook=summarise, strict=False)
    start = text.find("{")
    while start >= 0:  # a GeoJSON sequence has one object after another
        _, end = decoder.raw_decode(text, start)
        start = text.find("{", end)
    return linked_crs_count > 0


def _is_link(value: object) -> bool:
    return isinstance(value, str) and value.lower().startswith(("link", "url"))
