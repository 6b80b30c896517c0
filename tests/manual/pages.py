"""The manual's pages, and the code and links in them."""

import re
import shlex
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md", "models/*.md")
    for path in ROOT.glob(pattern)
)
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return _FENCED.sub("", text(page))


def blocks(page):
    """The language and code of each block."""
    return [(language, textwrap.dedent(code)) for language, code in _FENCED.findall(text(page))]


def commands(code):
    """The arguments of each geocrack command, up to any redirection."""
    lines = re.findall(r"^(?:\$ )?geocrack (.*)", code.replace("\\\n", " "), re.M)
    return [shlex.split(line.partition(" > ")[0], comments=True) for line in lines]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
