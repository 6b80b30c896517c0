"""A Folium page that needs no network."""

import html
import json
from functools import cache
from pathlib import Path
from typing import Any

from geocrack.results.files import asset, plain, write_text

_GAP = "<!--gap-->"
_DATA = '<script type="application/json" id="data">'
_SCRIPTS = {
    "map": ("imagery", "cracks", "panel", "popup", "map"),
    "changes": ("imagery", "cracks", "panel", "changes"),
    "index": ("index",),
}


def write_page(path: Path, name: str, *, title: str, mercator: bool, data: dict[str, Any]) -> None:
    """Write the page whose markup and script are the assets `name`.html and `name`.js.

    Folium reads whatever it is given as a template, so users' text never passes through it: it
    goes into gaps in the finished page, and the scripts show it only as text.
    """
    head, middle, tail = _shell(name, mercator)
    payload = json.dumps(plain(data), separators=(",", ":")).replace("<", "\\u003c")
    write_text(path, "".join([head, html.escape(title), middle, payload, tail]))


def read_page(path: Path) -> dict[str, Any]:
    """The `data` that a page was written with."""
    page = path.read_text(encoding="utf-8")
    return json.JSONDecoder().raw_decode(page, page.index(_DATA) + len(_DATA))[0]


@cache
def _shell(name: str, mercator: bool) -> list[str]:
    import folium  # a quarter of a second, which workers that only cut tiles need not pay

    class Verbatim(folium.Element):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

        def render(self, **_: Any) -> str:
            return self.text

    class OfflineMap(folium.Map):
        default_js = default_css = []  # noqa: RUF012
        glyphicons_css = ""

        def get_name(self) -> str:
            return "leafletMap"

    leaflet_map = OfflineMap(
        tiles=None, crs="EPSG3857" if mercator else "Simple", prefer_canvas=True, font_size="13px"
    )
    figure = folium.Figure(title=_GAP)
    figure.add_child(leaflet_map)
    library = asset("leaflet/leaflet.js").partition("//# sourceMappingURL")[0]
    head = (
        f'<link rel="icon" href="data:,">'
        f"<style>{asset('leaflet/leaflet.css')}{asset('page.css')}</style>"
        f"<script>/* {asset('leaflet/LICENSE')} */{library}</script>"
    )
    scripts = "\n".join(asset(f"{script}.js") for script in ("page", *_SCRIPTS[name]))
    body = (
        f"{asset(f'{name}.html')}"
        f"{_DATA}{_GAP}</script>"
        f"<script>addEventListener('DOMContentLoaded', async () => {{\n{scripts}\n}});</script>"
    )
    figure.header.add_child(Verbatim(head))
    figure.html.add_child(Verbatim(body))
    return figure.render().split(_GAP)
