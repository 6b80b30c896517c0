"""Saving in a GeoPackage what reading it worked out: lines, measurements, numbers and stations."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import LAYERS
from geocrack.results.digests import sqlite_logs
from geocrack.results.editing import editing
from geocrack.results.edits import EditedLayers
from geocrack.results.files import Summary
from geocrack.results.line_measurer import LineMeasurer
from geocrack.results.typed_widths import WIDTH_FIELDS

_SAME_LENGTH = 1e-3
"""A length in the ground plane and one from the pixels differ by far less than this share."""
_SHAPE_FIELDS = ["length_m", "length_px", "orientation_deg"]
_SAVED_FIELDS = {
    "cracks": [
        *("crack_id", "network_id", "source", *_SHAPE_FIELDS, *WIDTH_FIELDS, "width_mean_px"),
        *("width_reason", "sealed", "review", "edited"),
    ],
    "stations": [*LAYERS["stations"].fields, "geometry"],
    "areas": ["area_id", "area_m2", "type", "review"],
    "coverage": ["area_m2", "pixel_mm", "smallest_width_mm"],
}


def file_state(path: Path) -> list[tuple[int, int]]:
    """Return something that changes whenever any program saves a change in a GeoPackage."""
    states = [file.stat() for file in (path, *sqlite_logs(path)) if file.suffix != ".gpkg-journal"]
    return [(state.st_mtime_ns, state.st_size) for state in states if state.st_size]


def save_edits(path: Path, edits: EditedLayers, summary: Summary, state: object) -> pd.DataFrame:
    """Bring a GeoPackage up to date with `edits`, which were read when it had `file_state` `state`.

    Copies are deleted, and each part of a line in several parts gets a row of its own. Returns the
    stations as saved, with columns `x` and `y`, since they are too many to read again.
    """
    cracks = edits.cracks[~edits.cracks["is_copy"]]
    is_in_parts = edits.cracks["fid"].duplicated(keep=False)[cracks.index]
    has_new_stations = cracks["is_changed"] | (cracks["crack_id"] != cracks["stored_id"])
    is_stale = has_new_stations | is_in_parts | cracks["edited"] | cracks["width_typed"]
    is_stale |= cracks["network_id"].isna()
    is_stale |= ~np.isclose(cracks.length, cracks["length_m"], rtol=_SAME_LENGTH, atol=0)
    stale = _described(cracks[is_stale], edits, path.parent, summary)
    is_standing = edits.stations["row"].isin(cracks.index[~has_new_stations])
    stations = _as_rows(edits.stations[~is_standing], stale, edits)

    # With no scale, the fields in metres are left as they are.
    left_out = ("_m", "_mm", "_m2") if summary["pixel_mm"] is None else ()
    fields = {
        layer: [name for name in names if not name.endswith(left_out)]
        for layer, names in _SAVED_FIELDS.items()
    }
    is_further_part = cracks["fid"].duplicated()
    with editing(path, edits.plane.crs) as layers:
        if file_state(path) != state:
            raise GeocrackError(path, "another program changed it meanwhile", "Run update again")
        for row, crack in stale.iterrows():
            has_new_line = crack["is_drawn"] or is_in_parts[row]
            values = crack[fields["cracks"] + ["geometry"] * bool(has_new_line)]
            if is_further_part[row]:
                layers["cracks"].insert(values, like=crack["fid"])
            else:
                layers["cracks"].update(crack["fid"], values)
        layers["cracks"].delete(np.setdiff1d(edits.cracks["fid"], cracks["fid"]))
        standing_fids = edits.stations.loc[is_standing, "fid"]
        layers["stations"].delete(edits.station_fids[~edits.station_fids.isin(standing_fids)])
        points = shapely.points(stations[["x", "y"]].to_numpy())
        for values in stations.assign(geometry=points)[fields["stations"]].to_dict("records"):
            layers["stations"].insert(values)
        for name, table in (("areas", edits.areas), ("coverage", edits.coverage)):
            for _, values in table[table["is_stale"]].iterrows():
                layers[name].update(values["fid"], values[fields[name]])
        if edits.areas["is_copy"].any():
            layers["areas"].delete(edits.areas.loc[edits.areas["is_copy"], "fid"])
    saved = pd.concat([_in_layer(edits.stations[is_standing], edits), stations], ignore_index=True)
    return saved[[*fields["stations"][:-1], "x", "y"]]


def _described(
    cracks: GeoDataFrame, edits: EditedLayers, folder: Path, summary: Summary
) -> pd.DataFrame:
    """Return some of the cracks in the layer's coordinates, with the fields of their shapes."""
    if cracks.empty:
        return cracks
    lines = edits.plane.to_layer(np.asarray(cracks.geometry.array))
    with LineMeasurer(folder, summary, edits.crs, lines_crs=edits.plane.crs) as measurer:
        shapes = measurer.measure(lines, with_widths=False).cracks.set_axis(cracks.index)
    return pd.DataFrame(cracks).assign(
        **shapes[_SHAPE_FIELDS],
        source=cracks["source"].fillna(shapes["source"]),
        network_id=_network_ids(edits.cracks)[cracks.index],
        geometry=lines,
    )


def _network_ids(cracks: GeoDataFrame) -> pd.Series:
    """Return each crack's network. A drawn line joins one that it touches, or starts its own."""
    ids = cracks["network_id"].copy()
    for row in ids.index[ids.isna()]:
        reach_m = cracks["pixel_mm"][row] / 1000
        touched = ids.iloc[cracks.sindex.query(cracks.geometry[row], "dwithin", distance=reach_m)]
        ids[row] = touched.min() if touched.count() else np.nan_to_num(ids.max()) + 1
    return ids.astype("int64")


def _as_rows(stations: pd.DataFrame, cracks: pd.DataFrame, edits: EditedLayers) -> pd.DataFrame:
    """Return stations as rows of their layer. `cracks` are those that they lie on."""
    stations = stations.sort_values(["row", "along_m"])
    crack = cracks.loc[stations["row"]].set_axis(stations.index)
    length_m = edits.cracks.geometry[stations["row"]].length.to_numpy()
    return _in_layer(stations, edits).assign(
        crack_id=crack["crack_id"],
        along_px=stations["along_m"] * crack["length_px"] / length_m,
    )


def _in_layer(stations: pd.DataFrame, edits: EditedLayers) -> pd.DataFrame:
    x, y = edits.plane.xy_to_layer(stations[["x", "y"]].to_numpy()).T
    return stations.assign(x=x, y=y)
