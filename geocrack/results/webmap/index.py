"""The page and the table that list a batch of results."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from geocrack.core.fields import FORMAT_VERSION
from geocrack.results.files import Summary, plain, write_csv, write_json
from geocrack.results.webmap.page import write_page

INDEX_FILES = ("index.html", "index.csv", "summary.json")
_TOTALS = ("cracks", "length_m", "length_px", "area_m2")
_SCALE = ("pixel_mm", "smallest_width_mm")


@dataclass(frozen=True, slots=True)
class Entry:
    """One picture of a batch. A failed one has an error, and no folder or summary."""

    name: str
    folder: str | None = None
    """Relative to the index."""
    summary: Summary | None = None
    position: tuple[float, float] | None = None
    """Longitude and latitude."""
    error: str | None = None


def write_index(folder: Path, entries: list[Entry]) -> Summary:
    """Write `INDEX_FILES` and return the summary. Photos overlap, so nothing is added up."""
    import pandas as pd

    rows = plain([_row(entry) for entry in entries])
    summary = {
        "format_version": FORMAT_VERSION,
        "pictures": len(rows),
        "failed": sum(entry.error is not None for entry in entries),
        "results": rows,
    }
    write_json(folder / "summary.json", summary)

    table = pd.DataFrame(rows, columns=list(_row(Entry(""))))
    table["cracks"] = table["cracks"].astype("Int64")
    table["notices"] = table["notices"].map(" ".join)
    write_csv(folder / "index.csv", table)

    linked = [row | {"link": _link(e.folder)} for row, e in zip(rows, entries, strict=True)]
    write_page(
        folder / "index.html",
        "index",
        title="Cracks by picture",
        mercator=True,
        data={"rows": linked},
    )
    return summary


def _row(entry: Entry) -> dict[str, Any]:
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


def _link(folder: str | None) -> str | None:
    if folder is None:
        return None
    return f"./{quote(PurePath(folder).as_posix(), errors='surrogateescape')}/map.html"


IndexEntry = Entry
