"""The project file: who a report is for, who made it, and what they conclude.

It is TOML, or plain lines such as `Client: Acme`. Plain lines need no quotes, so a Windows path or
several paragraphs can be typed as they are.
"""

import base64
import io
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from geocrack.core.dates import format_date, parse_date
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.text import read_text
from geocrack.vector.table import field_name

_OTHER_NAMES = {
    **dict.fromkeys(("date", "date_of_inspection", "survey_date"), "inspection_date"),
    **dict.fromkeys(("project_title", "project_name"), "title"),
    **dict.fromkeys(("job_number", "project_number", "ref"), "reference"),
    "inspected_by": "inspector",
    "customer": "client",
    "conclusion": "conclusions",
}
_LINE = re.compile(r"\s*(\w[\w -]{0,30}?)\s*[:=\t\uff1a]\s*(.*)")
_QUOTED = re.compile(r"(\"\"\"|'''|\"|')(.*)\1(\s+#.*)?|(\u201c)(.*)\u201d", re.DOTALL)
_MOST_CHARACTERS = 200_000
_LOGO_PX = (900, 330)
"""About 450 dots an inch at the size that it is printed."""


@dataclass(frozen=True, kw_only=True)
class Project:
    """What the head of a report says. Anything may be left out."""

    title: str = ""
    client: str = ""
    reference: str = ""
    inspector: str = ""
    inspection_date: str = ""
    """As the report prints it."""
    conclusions: str = ""
    logo: str = ""
    """A PNG in base64, so that a saved plan holds it."""


_KEYS = {field.name: field.name for field in fields(Project)} | _OTHER_NAMES
_USE_KNOWN_KEYS = f"Use {', '.join(field.name for field in fields(Project))}"


def read_project(project: UserPath | Mapping[str, Any] | None) -> Project:
    """Read a project file, or a mapping with the same keys. A logo's path starts at the file."""
    if project is None or isinstance(project, Mapping):
        return _project(list((project or {}).items()), Path("project"))
    path = user_path(project)
    text = "\n".join(read_text(path).splitlines())
    if len(text) > _MOST_CHARACTERS or "\0" in text:
        raise GeocrackError(path, "it is not a short text file", "Check that it is the right file")
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        table = {}
    if not table:
        return _project(_plain_lines(text, path), path)
    tables = [value if isinstance(value, dict) else {key: value} for key, value in table.items()]
    return _project([pair for each in tables for pair in each.items()], path)


def _plain_lines(text: str, path: Path) -> list[tuple[str, str]]:
    """Each key and its value. The conclusions run on until the next key."""
    pairs: list[tuple[str, list[str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        match = _LINE.fullmatch(line)
        name = field_name(match[1] if match else line)
        in_conclusions = bool(pairs) and _KEYS.get(pairs[-1][0]) == "conclusions"
        is_key = get_close_matches(name, _KEYS, cutoff=0.82) if in_conclusions else match
        if re.match(r"\s*(#(\s|$)|\[\w+\]\s*$)", line):
            continue
        if match and is_key:
            pairs.append((name, [match[2]]))
        elif name in _KEYS:  # a heading, with its text below
            pairs.append((name, []))
        elif in_conclusions or (name and pairs and not any(pairs[-1][1])):
            pairs[-1][1].append(line)
        elif name and not line.startswith("#") and (pairs or name.split("_")[0] in _KEYS):
            cause = f"line {number} is not a key and its value"
            raise GeocrackError(path, cause, "Write it as in: client: Acme")
    if not pairs:
        raise GeocrackError(path, "it has no line such as client: Acme", _USE_KNOWN_KEYS)
    return [(name, _unquoted("\n".join(lines).strip())) for name, lines in pairs]


def _unquoted(text: str) -> str:
    match = _QUOTED.fullmatch(text)
    inside = match and (match[2] if match[1] else match[5])
    return inside if match and inside is not None and (match[1] or "\u201d") not in inside else text


def _project(pairs: list[tuple[str, Any]], path: Path) -> Project:
    values: dict[str, str] = {}
    for name, value in pairs:
        key = _KEYS.get(field_name(name))
        if key is None:
            raise GeocrackError(path, f"there is no key {name}", _USE_KNOWN_KEYS)
        if key in values:
            raise GeocrackError(path, f"{key} is given twice", "Remove or reword one of them")
        parts = value if isinstance(value, list | tuple) else [value or ""]
        text = ("\n\n" if key == "conclusions" else ", ").join(map(str, parts))
        values[key] = "\n".join(line.strip() for line in text.strip().splitlines())
    if typed := values.get("inspection_date"):
        values["inspection_date"] = _date_text(typed, path)
    if typed := values.get("logo"):
        values["logo"] = _logo(path.parent / user_path(typed.replace("\\", "/")))
    return Project(**values)


def _date_text(typed: str, path: Path) -> str:
    """One day is written out. Words that cannot be misread, as in "3 to 5 May 2026", are kept."""
    has_words = re.search(r"[^\W\d_]{2}|[年月]", typed)
    if has_words and not re.search(r"\d{4}", typed):
        return typed
    try:
        return format_date(parse_date(typed, "inspection_date"))
    except UsageError as error:
        if has_words:
            return typed
        _, cause, remedy = error.args
        raise GeocrackError(path, f"inspection_date: {cause}", remedy) from error


def _logo(path: Path) -> str:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP")) as image:
            logo = ImageOps.exif_transpose(image).convert("RGBA")
    except FileNotFoundError as error:
        remedy = "Give its path from the project file's folder"
        raise GeocrackError(path, "the logo does not exist", remedy) from error
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise GeocrackError(path, "the logo cannot be read", "Save it as PNG or JPEG") from error
    logo.thumbnail(_LOGO_PX)
    png = io.BytesIO()
    logo.save(png, "PNG", icc_profile=None)
    return base64.b64encode(png.getvalue()).decode()
