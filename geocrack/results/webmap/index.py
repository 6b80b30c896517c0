"""The page, the table and the summary that list a batch of results."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from geocrack.core.fields import FORMAT_VERSION
from geocrack.results.files import Summary, asset, plain, write_csv, write_json
from geocrack.results.webmap.page import write_page, write_shared_code

_TOTALS = (
    "cracks",
    "length_m",
    "length_px",
    "widest_mm",
    "widest_px",
    "widest_resolved",
    "area_m2",
)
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

    Photos may overlap, so nothing is added up. The code that their maps share is written too.
    """
    return _write(folder, [_row(entry) for entry in entries])


def revise_index(folder: Path, batch: Summary, results: Mapping[str, Summary]) -> Summary:
    """Write the index of `batch` again, with new summaries of some results, by their folders."""
    figures = {name: _figures(summary) for name, summary in results.items()}
    blank = _row(IndexEntry(""))
    return _write(
        folder, [blank | row | figures.get(row["folder"], {}) for row in batch["results"]]
    )


def _write(folder: Path, rows: list[dict[str, Any]]) -> Summary:
    import pandas as pd  # these two are slow to import

    from geocrack.results.webmap.crack_map import RESULT_SCRIPTS

    rows = plain(rows)
    summary = {
        "format_version": FORMAT_VERSION,
        "pictures": len(rows),
        "failed": sum(row["error"] is not None for row in rows),
        "results": rows,
    }
    write_json(folder / "summary.json", summary)

    table = pd.DataFrame(rows, columns=list(_row(IndexEntry(""))))
    table["cracks"] = table["cracks"].astype("Int64")
    table["notices"] = table["notices"].map(" ".join)
    write_csv(folder / "index.csv", table)

    write_shared_code(folder, [*map(asset, RESULT_SCRIPTS)])
    write_page(
        folder / "index.html",
        title="Cracks by picture",
        markup=asset("index.html"),
        scripts=[asset("index.js")],
        data={"rows": [row | {"url": _url(row["folder"])} for row in rows]},
        is_mercator=True,
    )
    return summary


def _row(entry: IndexEntry) -> dict[str, Any]:
    longitude, latitude = entry.position or (None, None)
    return {
        "name": entry.name,
        "status": "ok" if entry.error is None else "failed",
        **_figures(entry.summary or {}),
        "longitude": longitude,
        "latitude": latitude,
        "folder": entry.folder,
        "notices": (entry.summary or {}).get("notices", []),
        "error": entry.error,
    }


def _figures(summary: Summary) -> dict[str, Any]:
    totals = {key: summary.get("totals", {}).get(key) for key in _TOTALS}
    return totals | {key: summary.get(key) for key in _SCALE}


def _url(folder: str | None) -> str | None:
    if folder is None:
        return None
    return f"./{quote(PurePath(folder).as_posix(), errors='surrogateescape')}/"
