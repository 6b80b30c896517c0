"""Writing a Folium page that holds all its scripts and data, so that it needs no network."""

import html
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from geocrack.results.files import asset, plain, write_text

_GAP = "<!--gap-->"


def write_page(
    path: Path,
    *,
    title: str,
    markup: str,
    scripts: Sequence[str],
    data: dict[str, Any],
    is_mercator: bool,
) -> None:
    """Write a page with a Leaflet map, the HTML `markup`, and `scripts` that see `data`.

    Folium reads whatever it is given as a template, so users' text never passes through it. The
    title and the data go into gaps in the finished page, and the scripts show them only as text.
    """
    head, middle, tail = _page_with_gaps(markup, tuple(scripts), is_mercator).split(_GAP)
    payload = json.dumps(plain(data), separators=(",", ":")).replace("<", "\\u003c")
    write_text(path, "".join([head, html.escape(title), middle, payload, tail]))


@cache
def _page_with_gaps(markup: str, scripts: tuple[str, ...], is_mercator: bool) -> str:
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
    leaflet = asset("leaflet/leaflet.js").partition("//# sourceMappingURL")[0]
    head = (
        f'<link rel="icon" href="data:,">'
        f"<style>{asset('leaflet/leaflet.css')}{asset('page.css')}</style>"
        f"<script>/* {asset('leaflet/LICENSE')} */{leaflet}</script>"
    )
    program = "\n".join([asset("page.js"), *scripts])
    body = (
        f"{markup}"
        f'<script type="application/json" id="data">{_GAP}</script>'
        f"<script>addEventListener('DOMContentLoaded', async () => {{\n{program}\n}});</script>"
    )
    figure.header.add_child(Verbatim(head))
    figure.html.add_child(Verbatim(body))
    return figure.render()
