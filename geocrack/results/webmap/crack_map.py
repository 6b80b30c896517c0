"""map.html: the cracks over the imagery."""

import base64
import shutil
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import accumulate, tee
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import ArrayLike
from pyproj import CRS

from geocrack.core.fields import LAYERS, Layer
from geocrack.core.pixels import Ints
from geocrack.results.findings import LINES_AT_ONCE, Findings
from geocrack.results.imagery.write import FOLDER, Backdrop, Tile, build_pyramid
from geocrack.results.legend import UNRESOLVED_DASH, Symbol
from geocrack.results.webmap.page import write_page
from geocrack.results.webmap.plane import Plane, plane_of

EMBEDDED_BYTES = 8_000_000
"""The most imagery that the page itself carries."""
NO_IMAGERY: dict[str, Any] = {"folder": FOLDER, "tilesAt": "", "views": [], "embedded": {}}
_STEPS = 16
"""Vertices are rounded to this fraction of a pixel."""


def write_map(path: Path, findings: Findings, views: list[Backdrop]) -> None:
    plane = plane_of(findings, views)
    pyramids = [(view, build_pyramid(path.parent, view)) for view in views]
    legend, summary = findings.legend, findings.summary
    shown = ("name", "totals", "pixel_mm", "smallest_width_mm", "notices")
    imagery = NO_IMAGERY | {
        "views": [
            {
                "index": view.index,
                "box": view.box,
                "warp": plane.warp(view),
                "baseStep": view.base_step,
                "levels": [np.array([(t.step, *t.box, t.masked) for t in x]) for x in levels],
            }
            for view, levels in pyramids
        ],
        "embedded": _embed(path.parent, pyramids),
    }
    cracks, stations = findings.cracks, findings.stations
    symbol = legend.classify(cracks)
    along, width = ("along_m", "width_mm") if findings.scaled else ("along_px", "width_px")
    data = {
        "summary": {key: summary[key] for key in shown},
        "scaled": findings.scaled,
        **imagery,
        **drawing(
            plane, cracks, [cracks], LAYERS["cracks"], legend.symbols, symbol, findings.coverage
        ),
        "widthClasses": len(legend.widths),
        "unresolvedDash": UNRESOLVED_DASH,
        "stations": {
            "crack": _pack(stations["crack_id"], "i4"),
            "along": _pack(stations[along], "f4"),
            "width": _pack(stations[width], "f4"),
        },
    }
    title = f"Cracks in {summary['name']}"
    write_page(path, "map", title=title, mercator=plane.mercator, data=data)


def drawing(
    plane: Plane,
    table: pd.DataFrame,
    parts: Iterable[GeoDataFrame],
    layer: Layer,
    symbols: Sequence[Symbol],
    symbol: Ints,
    areas: GeoDataFrame,
) -> dict[str, Any]:
    """What cracks.js draws: rows with their fields and the index of each one's symbol.

    `parts` hold the rows' lines, in order.
    """
    columns, texts = {"symbol": _pack(symbol, "i4")}, {}
    for name, field in layer.fields.items():
        if field.dtype == "str":
            codes, values = pd.factorize(table[name].fillna(""))
            columns[name], texts[name] = _pack(codes, "i4"), list(values)
        else:
            dtype = {"float64": "f4", "Int64": "f8"}.get(field.dtype, "i4")
            columns[name] = _pack(table[name].astype(float), dtype)
    rings = shapely.get_rings(shapely.get_parts(areas.geometry.array))
    return {
        "plane": asdict(plane),
        "steps": _STEPS,
        "labels": {name: field.label for name, field in layer.fields.items()},
        "symbols": [asdict(each) for each in symbols],
        "lines": _lines(((np.asarray(part.geometry.array), part.crs) for part in parts), plane),
        "coverage": _lines([(rings, areas.crs)], plane),
        "columns": columns,
        "texts": texts,
    }


def _embed(folder: Path, pyramids: list[tuple[Backdrop, list[list[Tile]]]]) -> dict[str, str]:
    """All tiles if they fit in the page, so that it stands alone; else the coarsest."""
    for first_level in (0, -1):
        names, measured = tee(
            name
            for view, levels in pyramids
            for level in levels[first_level:]
            for tile in level
            for name in tile.names(view)
        )
        totals = accumulate((folder / name).stat().st_size for name in measured)
        if all(total <= EMBEDDED_BYTES for total in totals):
            files = {
                name: base64.b64encode((folder / name).read_bytes()).decode() for name in names
            }
            if files and first_level == 0:
                shutil.rmtree(folder / FOLDER)
            return files
    return {}


def _pack(values: ArrayLike, dtype: str) -> list[str]:
    """An array as its type and deflated bytes, which a browser reads far faster than JSON."""
    raw = np.asarray(values).astype(f"<{dtype}", copy=False).tobytes()
    return [dtype, base64.b64encode(zlib.compress(raw, 1)).decode()]


def _lines(parts: Iterable[tuple[np.ndarray, CRS | None]], plane: Plane) -> dict[str, list[str]]:
    """Each line's vertex count, its first vertex, and the steps from each vertex to the next.

    Vertices that are off the Earth, as beside a satellite's disc, are left out.
    """
    counts, firsts, moves = [], [], []
    batches = (
        (lines[start : start + LINES_AT_ONCE], crs)
        for lines, crs in parts
        for start in range(0, len(lines), LINES_AT_ONCE)
    )
    for lines, crs in batches:
        xy, owner = shapely.get_coordinates(lines, return_index=True)
        xy = np.round(plane.place(xy, crs) * _STEPS)
        is_placed = np.isfinite(xy).all(axis=1)
        xy, owner = xy[is_placed], owner[is_placed]
        counts.append(np.bincount(owner, minlength=len(lines)))
        is_first = np.diff(owner, prepend=-1) > 0
        steps = np.diff(xy, axis=0, prepend=xy[:1])
        steps[is_first] = 0
        firsts.append(np.zeros((len(lines), 2)))
        firsts[-1][owner[is_first]] = xy[is_first]
        moves.append(steps.astype(np.int32))
    return {
        "counts": _pack(np.concatenate(counts) if counts else [], "i4"),
        "firsts": _pack(np.concatenate(firsts) if firsts else [], "f8"),
        "moves": _pack(np.concatenate(moves) if moves else [], "i4"),
    }
