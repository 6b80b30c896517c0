"""map.html, which shows lines over a result's imagery, and the data that its scripts draw."""

import base64
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from numpy.typing import ArrayLike

from geocrack.core.fields import LAYERS, Layer
from geocrack.core.pixels import Ints
from geocrack.results.files import asset
from geocrack.results.findings import LINES_AT_ONCE, ResultLayers
from geocrack.results.imagery.store import ImageryStore
from geocrack.results.legend import (
    POOR_COVERAGE,
    POOR_COVERAGE_PX,
    UNRESOLVED_DASH,
    Symbol,
    area_symbol,
)
from geocrack.results.webmap.page import write_page
from geocrack.results.webmap.plane import MapPlane, plane_of

EMBEDDED_BYTES = 8_000_000
"""The most imagery that a page itself carries. By judgement, so that it can still be e-mailed."""
MAP_SCRIPTS = ("imagery.js", "cracks.js", "coverage.js", "panel.js")
"""The assets that every map of lines runs, before its own."""
RESULT_SCRIPTS = (*MAP_SCRIPTS, "areas.js", "details.js", "list.js", "map.js")
"""Those of a result's map. Only the last one starts anything."""

_STEPS_PER_PIXEL = 16
"""Vertices are rounded to this fraction of a pixel."""
_SUMMARY_KEYS = ("name", "totals", "pixel_mm", "smallest_width_mm", "notices", "spot_check")


def write_map(path: Path, result: ResultLayers, store: ImageryStore, *, in_batch: bool) -> None:
    """Write a result's map.html. In a batch it holds neither code nor imagery, to save space."""
    data = map_data(result, store, store.folder.parent, embed=not in_batch)
    write_page(
        path,
        title=f"Cracks in {result.summary['name']}",
        markup=asset("map.html"),
        scripts=None if in_batch else [*map(asset, RESULT_SCRIPTS)],
        data=data | {"inBatch": in_batch},
        is_mercator=data["plane"]["mercator"],
    )


def map_data(
    result: ResultLayers, store: ImageryStore, page_folder: Path, *, embed: bool = True
) -> dict[str, Any]:
    """Return all that `RESULT_SCRIPTS` need to show a result on a page in `page_folder`."""
    plane = plane_of(result, [source.frame for source in store.sources.values()])
    legend = result.legend
    classes = legend.classify(result.cracks)
    stations = result.stations[result.stations["crack_id"].isin(result.cracks["crack_id"])]
    return {
        "summary": {key: result.summary.get(key) for key in _SUMMARY_KEYS},
        "scaled": result.is_scaled,
        **imagery_data(store, plane, page_folder, embed=embed),
        **geometry_data(plane, [result.cracks.geometry], result.coverage),
        **field_data(result.cracks, LAYERS["cracks"], legend.symbols, classes),
        "areas": _area_data(result.areas, plane),
        "widthClasses": len(legend.widths),
        "unresolvedDash": UNRESOLVED_DASH,
        "stations": {
            "crack": _pack(stations["crack_id"], "i4"),
            "along": _pack(stations["along_m" if result.is_scaled else "along_px"], "f4"),
            "width": _pack(stations[f"width_{legend.unit}"], "f4"),
        },
    }


def imagery_data(
    store: ImageryStore, plane: MapPlane, page_folder: Path, *, embed: bool = True
) -> dict[str, Any]:
    """Return what imagery.js needs to show a store on a page that will lie in `page_folder`.

    The page carries all the tiles if they are few, so that it can be sent alone. Otherwise it
    carries the coarsest level as a preview, and loads the others from the store. Without `embed`,
    it loads them all.
    """
    embedded = _embed(store, np.arange(len(store.table))) if embed else None
    store_url = ""
    if embedded is None:
        coarsest = [levels[max(levels)] for levels in store.levels.values()]
        embedded = _embed(store, np.concatenate(coarsest)) if embed else None
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            way = Path(os.path.relpath(store.folder.resolve(), page_folder.resolve()))
            store_url = quote(os.fsencode(way.as_posix())) + "/"
    sources = [
        {
            "index": index,
            "box": store.sources[index].box,
            "warp": plane.warp(store.sources[index].frame),
            "baseStep": store.base_step(index),
            "levels": [store.table[rows, 1:] for rows in levels.values()],
        }
        for index, levels in store.levels.items()
    ]
    return {"sources": sources, "embedded": embedded or {}, "storeUrl": store_url}


def geometry_data(
    plane: MapPlane, lines: Iterable[GeoSeries], coverage: GeoDataFrame
) -> dict[str, Any]:
    """Return the geometry that cracks.js draws: lines, given in parts, and the area surveyed."""
    is_poor = coverage["smallest_width_mm"] > POOR_COVERAGE_PX * coverage["pixel_mm"]
    return {
        "plane": asdict(plane),
        "steps": _STEPS_PER_PIXEL,
        "lines": _pack_lines(lines, plane),
        "coverage": {
            **pack_polygons(coverage, plane),
            "smallestWidths": coverage["smallest_width_mm"].tolist(),
            "isPoor": is_poor.tolist(),
            "poorSymbol": asdict(POOR_COVERAGE),
        },
    }


def field_data(
    table: pd.DataFrame, layer: Layer, symbols: Sequence[Symbol], symbol_indices: Ints
) -> dict[str, Any]:
    """Return the fields of the lines that cracks.js draws, and each line's place in `symbols`."""
    columns = {"symbol": _pack(symbol_indices, "i4")}
    texts = {}
    for name, field in layer.fields.items():
        if field.dtype == "str":
            codes, values = pd.factorize(table[name].fillna(""))
            columns[name] = _pack(codes, "i4")
            texts[name] = list(values)
        else:
            dtype = {"float64": "f4", "Int64": "f8"}.get(field.dtype, "i4")  # floats hold nulls
            columns[name] = _pack(table[name].astype(float), dtype)
    return {
        "labels": {name: field.label for name, field in layer.fields.items()},
        "symbols": [asdict(symbol) for symbol in symbols],
        "columns": columns,
        "texts": texts,
    }


def _area_data(areas: GeoDataFrame, plane: MapPlane) -> dict[str, Any]:
    fields = LAYERS["areas"].fields
    return {
        **pack_polygons(areas, plane),
        "rows": areas[list(fields)].to_dict("records"),
        "labels": {name: field.label for name, field in fields.items()},
        "symbols": {kind: asdict(area_symbol(kind)) for kind in areas["type"].dropna().unique()},
    }


def pack_polygons(table: GeoDataFrame, plane: MapPlane) -> dict[str, Any]:
    """Return the rings of a layer's polygons, and the row that each belongs to."""
    polygons, row = shapely.get_parts(table.geometry.array, return_index=True)
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    return {"rings": _pack_lines([GeoSeries(rings, crs=table.crs)], plane), "owners": row[polygon]}


def _embed(store: ImageryStore, rows: Ints) -> dict[str, str] | None:
    """Return the files of some tiles in Base64, by name, or None if they do not fit in a page."""
    files = {}
    total_bytes = 0
    for name in store.names(rows):
        files[name] = store.read_file(name)
        total_bytes += len(files[name])
        if total_bytes > EMBEDDED_BYTES:
            return None
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def _pack(values: ArrayLike, dtype: str) -> list[str]:
    """Return an array's type and deflated bytes, which a browser reads far faster than JSON."""
    raw = np.asarray(values).astype(f"<{dtype}", copy=False).tobytes()
    return [dtype, base64.b64encode(zlib.compress(raw, 1)).decode()]


def _pack_lines(parts: Iterable[GeoSeries], plane: MapPlane) -> dict[str, list[str]]:
    """Return each line's number of vertices, its first vertex, and the moves between vertices."""
    batches = [
        _line_moves(part.iloc[start : start + LINES_AT_ONCE], plane)
        for part in parts
        for start in range(0, max(len(part), 1), LINES_AT_ONCE)
    ]
    counts, firsts, moves = map(np.concatenate, zip(*batches, strict=True))
    return {
        "counts": _pack(counts, "i4"),
        "firsts": _pack(firsts, "f8"),
        "moves": _pack(moves, "i4"),
    }


def _line_moves(lines: GeoSeries, plane: MapPlane) -> tuple[Ints, np.ndarray, Ints]:
    xy, line_index = shapely.get_coordinates(lines.array, return_index=True)
    xy = np.round(plane.place(xy, lines.crs) * _STEPS_PER_PIXEL)
    is_placed = np.isfinite(xy).all(axis=1)  # not off the Earth, as beside a satellite's disc
    xy = xy[is_placed]
    line_index = line_index[is_placed]
    is_first = np.diff(line_index, prepend=-1) > 0
    firsts = np.zeros((len(lines), 2))
    firsts[line_index[is_first]] = xy[is_first]
    moves = np.diff(xy, axis=0, prepend=xy[:1])
    moves[is_first] = 0
    return np.bincount(line_index, minlength=len(lines)), firsts, moves.astype(np.int32)
