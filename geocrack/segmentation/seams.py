"""Joining cracks across the seams between rasters that lie on different grids.

Such rasters, say two flights of one road, are traced separately, so a crack that crosses from one
to the other comes in pieces. Ends that meet at a seam are paired, and each chain of paired pieces
becomes one row. Ends are numbered: 2n is the start of row n, and 2n + 1 is its finish.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from shapely.ops import substring

from geocrack.core.pixels import Floats, Ints
from geocrack.geo import Frame
from geocrack.segmentation.crack_tables import CrackTables, concatenate, reorder

# All these were chosen by judgement. Distances are in the coarser raster's pixels.
_MAX_GAP_PX = 8
"""Ends this close are taken for one crack, whichever way they point."""
_MAX_FACING_GAP_PX = 32
"""So are ends this close that face each other, since no two flights line up exactly."""
_MAX_BEND_DEG = 50
"""Ends face each other if the crack would bend by no more than this between them."""
_HEADING_LENGTH_PX = 16
"""The length of line over which an end's heading is taken."""
_TRIM_PX = 6
"""Lines hook sideways at a raster's edge, so a straight link replaces this much of each."""
_MIN_RESOLVED_SHARE = 0.7
"""The share of a joined crack's length that must have a resolved width, for the whole to."""

_AVERAGED_FIELDS = ("width_mean_mm", "width_error_mm", "width_mean_px", "confidence")
_UNPAIRED = -1


class _Piece(NamedTuple):
    """A row of the cracks, as one link of a chain."""

    row: int
    is_reversed: bool


def stitch(parts: Sequence[CrackTables], frames: Sequence[Frame]) -> CrackTables:
    """Join the cracks of several rasters, one for each of `frames`, in the first one's CRS."""
    cracks, stations = concatenate(parts)
    if len(parts) == 1 or cracks.empty:
        return CrackTables(cracks, stations)
    raster = np.repeat(np.arange(len(parts)), [len(part.cracks) for part in parts])
    network = cracks["network_id"].to_numpy() - 1
    pixel_mm = np.array([frame.pixel_mm or 1 for frame in frames])
    lines = shapely.transform(cracks.geometry.to_numpy(), frames[0].to_pixels)
    partner = _pair_ends(lines, raster, network, pixel_mm[raster] / pixel_mm[0])

    cracks["network_id"] = _connect_networks(network, partner)
    joined_into = np.arange(len(cracks))
    along_columns = stations.columns.get_indexer(["along_m", "along_px"])
    for chain in _chains(partner):
        rows = [piece.row for piece in chain]
        geometry, along = _join_lines(CrackTables(cracks, stations), chain, frames[0])
        stations.iloc[along.index, along_columns] = along.to_numpy()
        for field, value in (_combine_fields(cracks.iloc[rows]) | geometry).items():
            cracks.at[rows[0], field] = value
        joined_into[rows] = rows[0]

    stations["crack_id"] = joined_into[stations["crack_id"] - 1] + 1
    stations = stations.sort_values(["crack_id", "along_m"])
    return reorder(CrackTables(cracks, stations), np.unique(joined_into))


def _pair_ends(lines: NDArray, raster: Ints, network: Ints, pixel_ratio: Floats) -> Ints:
    """Return for each end the end that continues it, or `_UNPAIRED`. Closest pairs go first.

    `lines` are in the first raster's pixels. The other arguments give each line's raster, its set
    of connected cracks, and the size of its own pixels in those of the first raster.
    """
    ends, heading = _ends_and_headings(lines, _HEADING_LENGTH_PX * pixel_ratio)
    search_px = _MAX_FACING_GAP_PX * pixel_ratio.max()
    first, second = scipy.spatial.KDTree(ends).query_pairs(search_px, output_type="ndarray").T
    first_row = first // 2
    second_row = second // 2

    gap_px = np.linalg.norm(ends[first] - ends[second], axis=1)
    is_facing = -np.cos(heading[first] - heading[second]) >= np.cos(np.radians(_MAX_BEND_DEG))
    coarser = np.maximum(pixel_ratio[first_row], pixel_ratio[second_row])
    is_close = gap_px <= np.where(is_facing, _MAX_FACING_GAP_PX, _MAX_GAP_PX) * coarser
    is_across_seam = raster[first_row] != raster[second_row]
    # A crack that only grazes a finer raster is cut in two, with no piece of that one between.
    was_cut = (second == first + 1) & (network[first_row] == network[second_row]) & (gap_px > 0)
    candidates = np.flatnonzero(is_close & (is_across_seam | (was_cut & is_facing)))

    partner = np.full(len(ends), _UNPAIRED)
    chains = scipy.cluster.hierarchy.DisjointSet(range(len(lines)))
    for pair in candidates[np.argsort(gap_px[candidates])]:
        both_free = partner[first[pair]] == partner[second[pair]] == _UNPAIRED
        # Both ends of a short piece are within reach, and must not close a loop.
        if both_free and chains.merge(first_row[pair], second_row[pair]):
            partner[first[pair]] = second[pair]
            partner[second[pair]] = first[pair]
    return partner


def _ends_and_headings(lines: NDArray, length_px: Floats) -> tuple[Floats, Floats]:
    """Return each end's coordinates, and the angle in radians at which its line runs out."""
    ends = np.column_stack([shapely.get_point(lines, 0), shapely.get_point(lines, -1)])
    inner = shapely.line_interpolate_point(lines[:, None], length_px[:, None] * [1, -1])
    ends_xy = shapely.get_coordinates(ends)
    outward = ends_xy - shapely.get_coordinates(inner)
    return ends_xy, np.arctan2(outward[:, 1], outward[:, 0])


def _connect_networks(network: Ints, partner: Ints) -> Ints:
    """Relabel each row's set of connected cracks, so that sets which meet at a seam are one."""
    paired = np.flatnonzero(partner != _UNPAIRED)
    links = (network[paired // 2], network[partner[paired] // 2])
    graph = scipy.sparse.coo_array((np.ones(len(paired)), links), shape=(len(network),) * 2)
    _, labels = scipy.sparse.csgraph.connected_components(graph)
    return labels[network]


def _chains(partner: Ints) -> list[list[_Piece]]:
    """Follow the pairs from each free end, to list the pieces of each crack in order."""
    far_ends = np.flatnonzero(partner != _UNPAIRED) ^ 1  # `^ 1` gives a row's other end
    chains = []
    visited = set()
    for end in far_ends[partner[far_ends] == _UNPAIRED]:
        chain = []
        while end != _UNPAIRED and end // 2 not in visited:
            visited.add(end // 2)
            chain.append(_Piece(int(end // 2), is_reversed=bool(end % 2)))
            end = partner[end ^ 1]
        if chain:
            chains.append(chain)
    return chains


def _join_lines(
    tables: CrackTables, chain: list[_Piece], frame: Frame
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return a chain's geometry and lengths, and its stations' distances along that geometry."""
    cracks, stations = tables
    vertices: list[Floats] = []
    distances = []
    so_far = np.zeros(2)  # like every length here, in metres and in pixels
    for piece in chain:
        crack = cracks.iloc[piece.row]
        length = np.array([crack["length_m"], crack["length_px"]])
        trimmed_share = min(_TRIM_PX / crack["length_px"], 1 / 3)
        start = 0 if piece is chain[0] else trimmed_share
        end = 1 if piece is chain[-1] else 1 - trimmed_share
        line = crack.geometry.reverse() if piece.is_reversed else crack.geometry
        kept = shapely.get_coordinates(substring(line, start, end, normalized=True))
        if vertices:
            link_start, link_end = frame.to_pixels([vertices[-1][-1], kept[0]])
            link_px = link_end - link_start
            so_far += [np.linalg.norm(frame.central_step_m @ link_px), np.linalg.norm(link_px)]
        vertices.append(kept)

        first, stop = np.searchsorted(stations["crack_id"], [piece.row + 1, piece.row + 2])
        along = stations.iloc[first:stop][["along_m", "along_px"]]
        if piece.is_reversed:
            along = length - along
        distances.append(so_far + along - start * length)
        so_far += (end - start) * length
    line = shapely.LineString(np.concatenate(vertices))
    return {"geometry": line, "length_m": so_far[0], "length_px": so_far[1]}, pd.concat(distances)


def _combine_fields(pieces: GeoDataFrame) -> dict[str, Any]:
    """Return a joined crack's other fields, in which each piece counts by its length."""
    share = pieces["length_m"] / pieces["length_m"].sum()
    # Angles are doubled to be averaged, since a bearing of 0 degrees equals one of 180.
    axis = share @ np.exp(2j * np.radians(pieces["orientation_deg"]))
    return {field: share @ pieces[field] for field in _AVERAGED_FIELDS} | {
        "source": ", ".join(pieces["source"].unique()),
        "width_max_mm": pieces["width_max_mm"].max(),
        "width_resolved": bool(share @ pieces["width_resolved"] >= _MIN_RESOLVED_SHARE),
        "sealed": bool(share @ pieces["sealed"] > 0.5),
        "orientation_deg": np.degrees(np.angle(axis)) / 2 % 180,
    }
