"""The review's page, and the data that keeps it in step with the file."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from geocrack.core.fields import AREA_TYPES, CRACK_TYPES, LAYERS, REVIEW_STATES, Field, Layer
from geocrack.results.files import Summary, asset
from geocrack.results.legend import REJECTED, Symbol
from geocrack.results.spot_check import FEWEST_SQUARES
from geocrack.results.webmap.crack_map import MAP_SCRIPTS, field_data, geometry_data, imagery_data
from geocrack.results.webmap.page import render_page
from geocrack.reviewing.file import Change, ReviewFile
from geocrack.reviewing.ground import Ground
from geocrack.reviewing.imagery import ReviewImagery
from geocrack.reviewing.order import Items

_SCRIPTS = ("rows.js", "server.js", "card.js", "queue.js", "tools.js", "sweep.js", "keys.js")
_SYMBOLS = (
    Symbol("To review", "#ffd400", "#1b1b1b", 1.5),
    Symbol("Accepted", "#00d26a", "#1b1b1b", 1.5),
    REJECTED,
)
"""For each of `REVIEW_STATES`."""
_CRACK_FIELDS = (
    *("crack_id", "width_mean_mm", "width_mean_px", "width_resolved", "width_reason"),
    *("confidence", "sealed", "review", "type", "severity", "note", "reviewer", "reviewed"),
)
_SHOWN = {name: LAYERS["cracks"].fields[name] for name in _CRACK_FIELDS} | {
    "crack_id": Field("Int64", "Crack"),
    "fid": Field("Int64", "Row"),
    "length": Field("float64", "Length"),
    "length_m": Field("float64", "Length when measured"),
    "length_px": Field("float64", "Length when measured"),
}


def render(file: ReviewFile, imagery: ReviewImagery, summary: Summary, **state: Any) -> str:
    """Return the page for the file as it is now. The scripts see `state` among their data."""
    ground = file.ground
    cracks = file.tables["cracks"]
    lines = cracks["placed"].to_numpy()
    table = cracks.assign(fid=cracks.index, length=shapely.length(lines))
    symbols = pd.Index(REVIEW_STATES).get_indexer(cracks["review"])
    coverage = GeoDataFrame(file.placed("coverage"))
    data = {
        **imagery_data(imagery.store, ground.plane, imagery.store.folder, embed=False),
        **geometry_data(ground.to_page, [GeoSeries(lines)], coverage),
        **field_data(table, Layer(None, _SHOWN), _SYMBOLS, symbols),
        **{name: _rows(file.tables[name], ground) for name in ("areas", "spot_checks", "viewed")},
        "plane": asdict(ground.plane),
        "storeUrl": "imagery/",
        "summary": {"name": summary["name"], "notices": []},
        "scaled": summary["pixel_mm"] is not None,
        "pixelM": ground.pixel_m,
        "widthClasses": 0,
        "reviewStates": REVIEW_STATES,
        "types": {"cracks": CRACK_TYPES, "areas": AREA_TYPES},
        "isSharp": imagery.is_sharp,
        "fewestSquares": FEWEST_SQUARES,
        **state,
    }
    own = __package__
    return render_page(
        title=f"Review of {summary['name']}",
        markup=f"<style>{asset('review.css', own)}</style>{asset('review.html', own)}",
        scripts=[*map(asset, MAP_SCRIPTS), *(asset(name, own) for name in _SCRIPTS)],
        data=data,
        is_mercator=ground.plane.mercator,
    )


def change_data(change: Change, file: ReviewFile) -> dict[str, Any]:
    """Return a saved change as rows.js applies it."""
    table = file.tables[change.layer]
    fids = change.rows.index
    data = {"layer": change.layer, "fids": fids.to_numpy()}
    if change.kind == "delete":
        return data | {"rows": None}
    rows = table.loc[fids] if "geometry" in change.rows else table.loc[fids, change.rows.columns]
    return data | {"rows": _rows(rows, file.ground)}


def items_data(items: Items, ground: Ground) -> dict[str, Any]:
    """Return the order of a review as queue.js reads it."""
    patterns = pd.DataFrame(items.patterns.values(), list(items.patterns))
    return {
        "cracks": [items.of_cracks.index.to_numpy(), items.of_cracks.to_numpy()],
        "areas": [items.of_areas.index.to_numpy(), items.of_areas.to_numpy()],
        "patterns": _rows(patterns, ground) if len(patterns) else [],
    }


def _rows(table: pd.DataFrame, ground: Ground) -> list[dict[str, Any]]:
    """Return rows with their `fid` and, if they have a shape, its `paths`, `length` and `area`."""
    rows = table.drop(columns=["geometry", "placed"], errors="ignore").assign(fid=table.index)
    if "placed" in table:
        shapes = table["placed"].to_numpy()
        paths = pd.Series([_paths(shape, ground) for shape in shapes], table.index, object)
        rows = rows.assign(paths=paths, length=shapely.length(shapes), area=shapely.area(shapes))
    return rows.to_dict("records")


def _paths(shape: shapely.Geometry, ground: Ground) -> list[list[float]]:
    """Return a line, or each ring of some polygons, as x, y, x, y... on the page."""
    rings = shapely.get_rings(shapely.get_parts(shape))
    paths = map(shapely.get_coordinates, rings if len(rings) else [shape])
    return [np.round(xy.ravel() / ground.pixel_m, 3).tolist() for xy in paths]
