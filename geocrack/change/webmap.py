"""map.html: the changes over both epochs' imagery, with a swipe between the two."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS

from geocrack.change.highlights import ranked_changes
from geocrack.change.output import CHANGE_LAYERS, Changes, in_layer_crs
from geocrack.change.stored_results import ComparedResults
from geocrack.change.totals import GROWN
from geocrack.core.pixels import Floats
from geocrack.geo.frame import transformer
from geocrack.geo.plane import is_on_earth
from geocrack.geo.polylines import Points, as_points, as_xy
from geocrack.results.files import asset
from geocrack.results.findings import LINES_AT_ONCE, ResultLayers
from geocrack.results.legend import CHANGE_SYMBOLS
from geocrack.results.webmap.crack_map import (
    MAP_SCRIPTS,
    field_data,
    geometry_data,
    imagery_data,
    pack_polygons,
)
from geocrack.results.webmap.page import write_page
from geocrack.results.webmap.plane import MapPlane, plane_of

_MOST_ANCHORS = 20_000
"""The page shifts the old imagery by the nearest of these. They are 5 m apart on 100 km."""


@dataclass(frozen=True, kw_only=True)
class _OldOnMap(MapPlane):
    """The map's plane, for points in the old result's own coordinates."""

    compared: ComparedResults

    def place(self, xy: Floats, crs: CRS | None) -> Floats:
        old_plane, new_plane = self.compared.old.plane, self.compared.new.plane
        if is_on_earth(crs) and is_on_earth(old_plane.crs):
            xy = np.column_stack(transformer(crs, old_plane.crs).transform(*xy.T))
        points = self.compared.comparison.alignment.frame.apply(
            as_points(old_plane.xy_to_metres(xy))
        )
        return super().place(new_plane.xy_to_layer(as_xy(points)), new_plane.crs)


def write_map(path: Path, changes: Changes, compared: ComparedResults) -> None:
    """Write the page. A crack that grew is drawn as unchanged, under its stretches."""
    new = compared.new
    old_store, new_store = (imagery.store for imagery in compared.imagery)
    coverage = in_layer_crs(new.coverage, new.plane)
    sample = changes.changes[:LINES_AT_ONCE]
    layers = ResultLayers(
        cracks=sample, stations=pd.DataFrame(), coverage=coverage, summary=new.summary
    )
    plane = plane_of(layers, [source.frame for source in new_store.sources.values()])
    settings = {field.name: getattr(plane, field.name) for field in fields(plane)}
    old_plane = _OldOnMap(**settings, compared=compared)

    rows, stretches = changes.changes, changes.stretches
    drawn_as = pd.concat([rows["change"].replace(GROWN, "unchanged"), stretches["change"]])
    symbols = pd.Index(list(CHANGE_SYMBOLS)).get_indexer(drawn_as)
    table = pd.concat([rows, stretches.assign(sealed=False)])
    ranked = ranked_changes(changes)
    shown = ("name", "totals", "per_year", "alignment", "notices")
    data = {
        "summary": {key: changes.summary[key] for key in shown},
        "dates": [changes.summary[epoch]["date"] for epoch in ("old", "new")],
        "scaled": True,
        **imagery_data(new_store, plane, changes.folder),
        "old": imagery_data(old_store, old_plane, changes.folder),
        "anchors": _anchors(compared, plane),
        **geometry_data(plane, [rows.geometry, stretches.geometry], coverage),
        **field_data(table, CHANGE_LAYERS["changes"], [*CHANGE_SYMBOLS.values()], symbols),
        "areas": _area_data(changes, plane),
        "widthClasses": 0,
        "kinds": list(CHANGE_SYMBOLS),
        "rows": len(rows),
        "parents": stretches["change_id"].to_numpy() - 1,
        "rankedAreas": ranked["row"][ranked["is_area"]].to_numpy(),
        "rankedLines": ranked["row"][~ranked["is_area"]].to_numpy(),
    }
    own_scripts = (asset(name, "geocrack.change") for name in ("swipe.js", "changes.js"))
    write_page(
        path,
        title=f"Crack changes: {changes.summary['name']}",
        markup=asset("changes.html", "geocrack.change"),
        scripts=[*map(asset, MAP_SCRIPTS), *own_scripts],
        data=data,
        is_mercator=plane.mercator,
    )


def _anchors(compared: ComparedResults, plane: MapPlane) -> Floats:
    """Return rows of a place on the map, and the displacement of the old imagery there."""
    ground = compared.new.plane
    alignment = compared.comparison.alignment

    def on_map(points: Points) -> Floats:
        return plane.place(ground.xy_to_layer(as_xy(points)), ground.crs)

    anchors = alignment.anchors[:: len(alignment.anchors) // _MOST_ANCHORS + 1]
    places = on_map(anchors + alignment.displacement_at(anchors))
    return np.hstack([places, places - on_map(anchors)]).round(1)


def _area_data(changes: Changes, plane: MapPlane) -> dict[str, Any]:
    labels = {name: field.label for name, field in CHANGE_LAYERS["areas"].fields.items()}
    rows = changes.areas[list(labels)].astype(object)
    return {
        **pack_polygons(changes.areas, plane),
        "rows": rows.where(rows.notna(), None).to_dict("records"),
        "labels": labels,
    }
