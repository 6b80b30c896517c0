"""The page, the table and the summary that list a batch of results."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from geocrack.core.fields import FORMAT_VERSION
from geocrack.results.files import Summary, asset, plain, write_csv, write_json
from geocrack.results.webmap.page import write_page

_TOTALS = ("cracks", "length_m", "length_px", "area_m2")
_SCALE = ("pixel_mm", "smallest_width_mm")


@dataclass(frozen=True, slots=True)
class IndexEntry:
    """One input of a batch. One that failed has an error, and no folder or summary."""

    name: str
    folder: str | None = None
    """Its result's folder, relative to the index."""
    summary: Summary | None = None
    position: tuple[float, float] | None = None
    """Longitude and latitude."""
    error: str | None = None


def write_index(folder: Path, entries: list[IndexEntry]) -> Summary:
    """Write a batch's index.html, index.csv and summary.json, and return the summary.

    Photos may overlap, so nothing is added up.
    """
    import pandas as pd

    rows = plain([_row(entry) for entry in entries])
    summary = {
        "format_version": FORMAT_VERSION,
        "pictures": len(rows),
        "failed": sum(entry.error is not None for entry in entries),
        "results": rows,
    }
    write_json(folder / "summary.json", summary)

    table = pd.DataFrame(rows, columns=list(_row(IndexEntry(""))))
    table["cracks"] = table["cracks"].astype("Int64")
    table["notices"] = table["notices"].map(" ".join)
    write_csv(folder / "index.csv", table)

    links = [_link_to_map(entry.folder) for entry in entries]
    write_page(
        folder / "index.html",
        title="Cracks by picture",
        markup=asset("index.html"),
        scripts=[asset("index.js")],
        data={"rows": [row | {"link": link} for row, link in zip(rows, links, strict=True)]},
        is_mercator=True,
    )
    return summary


def _row(entry: IndexEntry) -> dict[str, Any]:
    summary = entry.summary or {}
    longitude, latitude = entry.position or (None, None)
    return {
        "name": entry.name,
        "status": "ok" if entry.error is None else "failed",
        **{key: summary.get("totals", {}).get(key) for key in _TOTALS},
        **{key: summary.get(key) for key in _SCALE},
        "longitude": longitude,
        "latitude": latitude,
        "folder": entry.folder,
        "notices": summary.get("notices", []),
        "error": entry.error,
    }


def _link_to_map(folder: str | None) -> str | None:
    if folder is None:
        return None
    return f"./{quote(PurePath(folder).as_posix(), errors='surrogateescape')}/map.html"


Entry = IndexEntry
INDEX_FILES = ("index.html", "index.csv", "summary.json")
