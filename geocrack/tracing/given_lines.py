"""Measures the widths along lines that were not traced here, such as a reviewer's."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.core.grid import Box
from geocrack.core.pixels import Floats
from geocrack.core.runs import Runs, unit
from geocrack.tracing import profiles
from geocrack.tracing.assembly import stations_of
from geocrack.tracing.fragments import IMAGE_HALO_PX, PITCH_PX, VERTEX
from geocrack.tracing.light import LinearLight
from geocrack.tracing.lines import Centrelines
from geocrack.tracing.sampling import Rays
from geocrack.tracing.snapping import ReadWindow
from geocrack.tracing.traced import Traced

_TILE_PX = 512
_BAND_MARGIN_PX = 2
"""How much wider than its crack a network's band usually is."""
_FIRST_GUESS_PX = 3


def measure_lines(lines: NDArray[np.object_], read: ReadWindow) -> Traced:
    """Read the image across LineStrings, in pixels, that follow cracks to within a pixel or two.

    A line that lies off the image gets no station, and NaN widths.
    """
    length_px = shapely.length(lines)
    readings = Runs(np.maximum(length_px // PITCH_PX, 1).astype(int))
    crack = readings.owner
    along_px = (readings.rank + 0.5) * (length_px / readings.sizes)[crack]
    vertices, owner = shapely.get_coordinates(lines, return_index=True)
    runs = Runs.of(owner, len(lines))
    behind, xy, ahead = (
        runs.points_at(vertices, runs.along(vertices), crack, along_px + shift_px)
        for shift_px in (-PITCH_PX, 0, PITCH_PX)
    )
    each = np.arange(len(lines))
    centrelines = Centrelines(
        lines=lines,
        branch=each,
        cracks=Runs(np.ones_like(each)),
        vertex=np.arange(len(crack)),
        crack=crack,
        along_px=along_px,
        tangent=unit(ahead - behind),
    )
    # With no probability map to hint at the widths, a first reading gives the hint for a second.
    width_px = np.full(len(lines), np.nan)
    for _ in range(2):
        outline_px = np.nan_to_num(width_px, nan=_FIRST_GUESS_PX)[crack] + _BAND_MARGIN_PX
        read_vertices = _read_across(xy, centrelines.tangent, outline_px, read)
        stations = stations_of(centrelines, read_vertices, True)
        width_px = Runs.of(stations.crack, len(lines)).mean(stations.width_px)
    return Traced(
        lines=lines,
        network=each,
        confidence=np.full(len(lines), np.nan),
        sealed=np.zeros(len(lines), bool),
        rough_width_px=width_px,
        sort_keys=shapely.bounds(lines),
        stations=stations,
    )


def _read_across(
    xy: Floats, tangent: Floats, outline_px: Floats, read: ReadWindow
) -> NDArray[np.void]:
    """A `VERTEX` with its reading at each point. The image is read a tile at a time."""
    pixel = np.floor(xy).astype(np.int32)
    vertices = np.zeros(len(xy), VERTEX)
    vertices["heading"] = np.rint(100 * tangent)
    vertices["outline_px"] = outline_px
    across = Rays(pixel, tangent.astype(np.float32)).perpendicular()
    middle_px = ((xy - pixel - 0.5) * across.direction).sum(axis=1).astype(np.float32)
    for rows in pd.DataFrame(pixel // _TILE_PX).groupby([0, 1]).indices.values():
        left, top = pixel[rows].min(axis=0).tolist()
        right, bottom = pixel[rows].max(axis=0).tolist()
        window = read(Box(top, left, bottom + 1, right + 1).grown(IMAGE_HALO_PX + 1))
        light = LinearLight.around(window, pixel[rows], IMAGE_HALO_PX)
        vertices["reading"][rows] = profiles.read(
            light, across[rows], middle_px[rows], outline_px[rows].astype(np.float32)
        )
    return vertices
