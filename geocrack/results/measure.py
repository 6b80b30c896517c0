"""Turning cracks that were traced in pixels into a result's layers, in ground units."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geocrack.core.crack_widths import WidthLimit, reasons
from geocrack.core.fields import LAYERS, REVIEW_STATES
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs, norm
from geocrack.geo import Frame
from geocrack.results.findings import conform_to_layer
from geocrack.tracing import Traced

_BATCH_VERTICES = 100_000
"""Vertices that are measured at once, in about 25 MB of working memory."""

Columns = dict[str, Any]


def measure(
    traced: Traced, frame: Frame, source: str, resolution_px: float = 1
) -> tuple[gpd.GeoDataFrame, pd.DataFrame]:
    """Return the layers `cracks` and `stations` of the image `source`, in the frame's CRS.

    With no scale, the fields in metres and millimetres are null. Stations have columns `x` and
    `y` in place of a geometry, which take a fifth of the memory. `resolution_px` is the size of
    the finest detail in an image that is known to be enlarged.
    """
    traced = traced.at_resolution(resolution_px)
    batch = np.cumsum(shapely.get_num_coordinates(traced.lines)) // _BATCH_VERTICES
    batches = np.split(np.arange(len(traced)), np.flatnonzero(np.diff(batch)) + 1)
    parts = [_measure_batch(traced.take(rows), rows + 1, frame) for rows in batches]
    cracks = _joined([part[0] for part in parts])
    stations = _joined([part[1] for part in parts])
    labels = {"network_id": traced.network + 1, "source": source, "review": REVIEW_STATES[0]}
    lines = gpd.array.from_shapely(cracks["geometry"], frame.crs)
    return (
        conform_to_layer(LAYERS["cracks"], gpd.GeoDataFrame(cracks | labels | {"geometry": lines})),
        conform_to_layer(LAYERS["stations"], pd.DataFrame(stations)),
    )


def _measure_batch(traced: Traced, crack_id: Ints, frame: Frame) -> tuple[Columns, Columns]:
    xy, owner = shapely.get_coordinates(traced.lines, return_index=True)
    lines = Runs.of(owner, len(traced))
    previous = xy[lines.shifted(-1)]
    stations = traced.stations
    station_x, station_y = frame.to_map(stations.xy).T
    crack_fields: Columns = {
        "crack_id": crack_id,
        "width_resolved": traced.resolved,
        "width_reason": reasons(traced.width_limit, ~traced.resolved),
        "length_px": traced.length_px,
        "width_mean_px": traced.width_px.mean,
        "confidence": traced.confidence,
        "sealed": traced.sealed,
        "edited": np.zeros(len(traced), bool),
        # Shared vertices go through the same arithmetic, so branches still touch their parents.
        "geometry": shapely.linestrings(frame.to_map(xy), indices=owner),
    }
    station_fields: Columns = {
        "crack_id": crack_id[stations.crack],
        "along_px": stations.along_px,
        "width_px": stations.width_px,
        "width_trusted": stations.trusted,
        "width_reason": reasons(stations.limit, stations.limit != WidthLimit.ROUGH_SURFACE),
        "x": station_x,
        "y": station_y,
    }

    if frame.scaled and len(traced):
        jacobian = frame.jacobian_m((xy + previous) / 2)
        steps = _apply(jacobian, xy - previous)
        length_m = lines.sum(norm(steps))
        segment, share = lines.locate(lines.along(xy), stations.crack, stations.along_px)
        along_m = lines.along(np.cumsum(steps, axis=0))[segment] + share * norm(steps[segment + 1])

        # A strip keeps its area: its width grows by the pixel's area over the growth of its length.
        pixel_m2 = np.abs(np.linalg.det(jacobian))
        stretch = norm(_apply(jacobian[segment + 1], stations.tangent))
        across_mm = 1000 * pixel_m2[segment + 1] / stretch
        usual_mm = 1000 * lines.mean(pixel_m2) * traced.length_px / length_m
        width = traced.widths(across_mm, usual_mm, weights=stretch)
        crack_fields |= {
            "length_m": length_m,
            "width_mean_mm": width.mean,
            "width_max_mm": width.max,
            "width_error_mm": np.hypot(width.error, width.mean * frame.scale_error),
        }
        station_fields |= {
            "along_m": along_m,
            "width_mm": stations.width_px * across_mm,
            "width_error_mm": stations.error_px * across_mm,
        }
    else:
        steps = (xy - previous) @ np.asarray(frame.to_upright).T
    crack_fields["orientation_deg"] = _orientation_deg(np.cumsum(steps, axis=0), lines)
    return crack_fields, station_fields


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("nij,nj->ni", matrices, vectors)


def _orientation_deg(points: Floats, lines: Runs) -> Floats:
    """Return the bearing of each line's principal axis, from points that are (east, north)."""
    points = points - points[lines.first[lines.owner]]
    previous = points[lines.shifted(-1)]
    middle = (points + previous) / 2
    step = points - previous
    weight = norm(step)
    centre = np.column_stack([lines.mean(axis, weight) for axis in middle.T])
    middle -= centre[lines.owner]

    def moment(i: int, j: int) -> Floats:
        """Return a second moment of each line, whose segments are uniform rods."""
        return lines.sum(weight * (middle[:, i] * middle[:, j] + step[:, i] * step[:, j] / 12))

    bearing = np.degrees(np.arctan2(2 * moment(0, 1), moment(1, 1) - moment(0, 0))) / 2
    return np.round(bearing, 6) % 180


def _joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
