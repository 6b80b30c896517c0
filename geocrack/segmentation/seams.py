"""One set of layers from several. A crack across two rasters on different grids becomes one row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from pyproj import CRS
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from shapely.ops import substring

from geocrack.core.pixels import Floats, Ints
from geocrack.geo import Frame
from geocrack.geo.frame import transformer

_REACH_PX = 8
"""Ends this close, in the coarser raster's pixels, are taken for one crack."""
_FACING_REACH_PX = 32
"""And so are ends this close that face each other, since no two flights line up exactly."""
_FACING = -np.cos(np.radians(50))
_HEADING_PX = 16
_TRIM_PX = 6
"""Lines hook sideways at a raster's edge, so a straight link replaces this much of each."""

Layers = tuple[GeoDataFrame, pd.DataFrame]
"""Cracks numbered from 1 in order, and their stations with columns `x` and `y`."""
Chain = list[tuple[int, bool]]
"""Rows in order along a crack, each with whether it is drawn the other way."""


def gathered(layers: Sequence[GeoDataFrame], frame: Frame) -> GeoDataFrame:
    """One table, in the frame's CRS."""
    if len(layers) == 1:
        return layers[0]
    moved = [layer if layer.crs == frame.crs else layer.to_crs(frame.crs) for layer in layers]
    return pd.concat(moved, ignore_index=True)


def in_order(parts: list[Layers], order: Ints) -> Layers:
    """Parts of one raster's layers as one, with the cracks in this order. Empties `parts`."""
    if len(parts) == 1:
        return parts.pop()
    cracks, stations = _concatenated(parts)
    parts.clear()
    cracks, stations = _renumbered(cracks, stations, order, np.argsort(order))
    return cracks, stations.sort_values("crack_id", kind="stable", ignore_index=True)


def _concatenated(parts: Sequence[Layers]) -> Layers:
    """In the first one's CRS. A station's `crack_id` becomes its crack's row."""
    crs, counts = parts[0][0].crs, [len(cracks) for cracks, _ in parts]
    starts = np.cumsum([0, *counts[:-1]])
    moved = [part if part[0].crs == crs else _reprojected(*part, crs) for part in parts]
    cracks, stations = (pd.concat(layers, ignore_index=True) for layers in zip(*moved, strict=True))
    cracks["network_id"] += np.repeat(starts, counts) - 1
    stations["crack_id"] += np.repeat(starts, [len(stations) for _, stations in parts]) - 1
    return cracks, stations


def _reprojected(cracks: GeoDataFrame, stations: pd.DataFrame, crs: CRS) -> Layers:
    x, y = transformer(cracks.crs, crs).transform(stations["x"], stations["y"])
    return cracks.to_crs(crs), stations.assign(x=x, y=y)


def _renumbered(cracks: GeoDataFrame, stations: pd.DataFrame, kept: Ints, number: Ints) -> Layers:
    """The `kept` rows of what `_concatenated` gave. `number` is each old row's new one."""
    cracks = cracks.iloc[kept].reset_index(drop=True)
    cracks["crack_id"] = np.arange(len(kept)) + 1
    cracks["network_id"] = pd.factorize(cracks["network_id"])[0] + 1
    stations["crack_id"] = number[stations["crack_id"]] + 1
    return cracks, stations


def stitch(parts: Sequence[Layers], frames: Sequence[Frame]) -> Layers:
    """The cracks and stations of each raster as those of one result, in the first one's CRS."""
    if len(parts) == 1:
        return parts[0]
    counts = [len(cracks) for cracks, _ in parts]
    cracks, stations = _concatenated(parts)
    if cracks.empty:
        return cracks, stations
    network = cracks["network_id"].to_numpy()

    raster = np.repeat(np.arange(len(parts)), counts)
    coarseness = np.array([(frame.pixel_mm or 1) / (frames[0].pixel_mm or 1) for frame in frames])
    lines = shapely.transform(cracks.geometry.to_numpy(), frames[0].to_pixels)
    partner = _partners(lines, raster, network, coarseness[raster])

    joined = np.flatnonzero(partner >= 0)
    links = (network[joined // 2], network[partner[joined] // 2])
    graph = coo_array((np.ones(len(joined)), links), shape=(len(cracks),) * 2)
    cracks["network_id"] = connected_components(graph)[1][network]
    owner = np.arange(len(cracks))
    for chain in _chains(partner):
        rows = [row for row, _ in chain]
        for field, value in _merged(cracks, stations, chain, frames[0]).items():
            cracks.at[rows[0], field] = value
        owner[rows] = rows[0]

    cracks, stations = _renumbered(cracks, stations, *np.unique(owner, return_inverse=True))
    return cracks, stations.sort_values(["crack_id", "along_m"], ignore_index=True)


def _partners(lines: NDArray, raster: Ints, network: Ints, coarseness: Floats) -> Ints:
    """For each end, the end that continues it across a seam, or -1. Closest pairs go first."""
    ends, inner = (
        shapely.get_coordinates(np.column_stack(points).ravel())
        for points in (
            [shapely.get_point(lines, end) for end in (0, -1)],
            [
                shapely.line_interpolate_point(lines, way * _HEADING_PX * coarseness)
                for way in (1, -1)
            ],
        )
    )
    heading = np.angle((ends - inner) @ (1, 1j))
    pairs = KDTree(ends).query_pairs(_FACING_REACH_PX * coarseness.max(), output_type="ndarray")
    rows = pairs // 2
    distance = np.linalg.norm(ends[pairs[:, 0]] - ends[pairs[:, 1]], axis=1)
    is_facing = np.cos(heading[pairs[:, 0]] - heading[pairs[:, 1]]) <= _FACING
    reach = np.where(is_facing, _FACING_REACH_PX, _REACH_PX) * coarseness[rows].max(axis=1)
    # A crack that only grazes a finer raster is cut in two, with no piece of that one between.
    was_cut = (np.ptp(pairs, axis=1) == 1) & (np.ptp(network[rows], axis=1) == 0) & (distance > 0)
    usable = (distance <= reach) & ((np.ptp(raster[rows], axis=1) > 0) | (was_cut & is_facing))
    partner = np.full(len(ends), -1)
    chains = scipy.cluster.hierarchy.DisjointSet(range(len(lines)))
    for first, second in pairs[usable][np.argsort(distance[usable])]:
        # A short piece has both its ends in reach, which must not close a loop.
        if partner[first] < 0 and partner[second] < 0 and chains.merge(first // 2, second // 2):
            partner[first], partner[second] = second, first
    return partner


def _chains(partner: Ints) -> list[Chain]:
    """End 2n is the start of row n, and end 2n + 1 is its finish."""
    joined = np.flatnonzero(partner >= 0)
    loose = (joined ^ 1)[partner[joined ^ 1] < 0]
    chains, used = [], set()
    for end in loose:
        chain: Chain = []
        while end >= 0 and end // 2 not in used:
            used.add(end // 2)
            chain.append((int(end // 2), bool(end % 2)))
            end = partner[end ^ 1]
        if chain:
            chains.append(chain)
    return chains


def _merged(
    cracks: GeoDataFrame, stations: pd.DataFrame, chain: Chain, frame: Frame
) -> dict[str, Any]:
    """The fields of a chain's one row. Its stations' distances are made to run on."""
    pieces = cracks.iloc[[row for row, _ in chain]]
    lines: list[Floats] = []
    covered = {"m": 0.0, "px": 0.0}
    for place, (row, backwards) in enumerate(chain):
        trim = min(_TRIM_PX / cracks.at[row, "length_px"], 1 / 3)
        start, end = trim * (place > 0), 1 - trim * (place < len(chain) - 1)
        line = cracks.geometry[row].reverse() if backwards else cracks.geometry[row]
        lines.append(shapely.get_coordinates(substring(line, start, end, normalized=True)))
        if place:
            gap_px = np.diff(frame.to_pixels([lines[-2][-1], lines[-1][0]]), axis=0)[0]
            covered["m"] += float(np.linalg.norm(frame.central_step_m @ gap_px))
            covered["px"] += float(np.linalg.norm(gap_px))
        own = slice(*np.searchsorted(stations["crack_id"], [row, row + 1]))
        for unit in covered:
            length = cracks.at[row, f"length_{unit}"]
            field = stations.columns.get_loc(f"along_{unit}")
            along = length - stations.iloc[own, field] if backwards else stations.iloc[own, field]
            stations.iloc[own, field] = covered[unit] + along - start * length
            covered[unit] += (end - start) * length

    share = pieces["length_m"] / pieces["length_m"].sum()
    means = ("width_mean_mm", "width_error_mm", "width_mean_px", "confidence")
    axis = share @ np.exp(2j * np.radians(pieces["orientation_deg"]))
    return {field: share @ pieces[field] for field in means} | {
        "geometry": shapely.LineString(np.concatenate(lines)),
        "source": ", ".join(pieces["source"].unique()),
        "length_m": covered["m"],
        "length_px": covered["px"],
        "width_max_mm": pieces["width_max_mm"].max(),
        "width_resolved": bool(share @ pieces["width_resolved"] >= 0.7),
        "sealed": bool(share @ pieces["sealed"] > 0.5),
        "orientation_deg": np.degrees(np.angle(axis)) / 2 % 180,
    }
