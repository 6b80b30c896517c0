"""Folium pages that need no network, since they hold or lie beside all their scripts and data."""

import html
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from geocrack.results.files import asset, plain, write_text

_GAP = "<!--gap-->"
_CODE_IS_MISSING = "This map needs the files map.js and map.css, in the folder above its own."


def write_page(path: Path, **page: Any) -> None:
    """Write the page that `render_page` gives for the same keywords."""
    write_text(path, render_page(**page))


def render_page(
    *,
    title: str,
    markup: str,
    scripts: Sequence[str] | None,
    data: dict[str, Any],
    is_mercator: bool,
) -> str:
    """Return a page with a Leaflet map, the HTML `markup`, and `scripts` that see `data`.

    With `scripts` None, it loads what `write_shared_code` wrote in the folder above its own.

    Folium reads whatever it is given as a template, so users' text never passes through it. The
    title and the data go into gaps in the finished page, and the scripts show them only as text.
    """
    if scripts is None:
        code = (
            '<link rel="stylesheet" href="../map.css">'
            f"""<script src="../map.js" onerror="document.write('{_CODE_IS_MISSING}')"></script>"""
        )
    else:
        code = f"<style>{_styles()}</style><script>{_program(scripts)}</script>"
    head, after_title, after_code, tail = _page_with_gaps(markup, is_mercator).split(_GAP)
    payload = json.dumps(plain(data), separators=(",", ":")).replace("<", "\\u003c")
    return "".join([head, html.escape(title), after_title, code, after_code, payload, tail])


def write_shared_code(folder: Path, scripts: Sequence[str]) -> None:
    """Write the code that the pages in the subfolders of `folder` share."""
    write_text(folder / "map.css", _styles())
    write_text(folder / "map.js", _program(scripts))


def _styles() -> str:
    return asset("leaflet/leaflet.css") + asset("page.css")


def _program(scripts: Sequence[str]) -> str:
    leaflet = asset("leaflet/leaflet.js").partition("//# sourceMappingURL")[0]
    own = "\n".join([asset("page.js"), *scripts])
    return (
        f"/* {asset('leaflet/LICENSE')} */{leaflet};\n"
        f"addEventListener('DOMContentLoaded', async () => {{\n{own}\n}});"
    )


@cache
def _page_with_gaps(markup: str, is_mercator: bool) -> str:
    """Return a page with gaps for its title, its code and its data."""
    import folium  # it takes a quarter of a second

    class Verbatim(folium.Element):
        """Text that Folium does not read as a template."""

        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

        def render(self, **_: Any) -> str:
            return self.text

    class OfflineMap(folium.Map):
        """A map that links to no remote file, under the name that page.js knows it by."""

        default_js = default_css = []  # noqa: RUF012
        glyphicons_css = ""

        def get_name(self) -> str:
            return "leafletMap"

    crs = "EPSG3857" if is_mercator else "Simple"
    figure = folium.Figure(title=_GAP)
    figure.add_child(OfflineMap(tiles=None, crs=crs, prefer_canvas=True, font_size="13px"))
    figure.header.add_child(Verbatim(f'<link rel="icon" href="data:,">{_GAP}'))
    figure.html.add_child(
        Verbatim(f'{markup}<script type="application/json" id="data">{_GAP}</script>')
    )
    return figure.render()
