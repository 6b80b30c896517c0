"""The M values of lines, in which agencies keep chainage.

pyogrio drops them, and GDAL loses them when it turns arcs into short segments. So they are taken
from each feature's well-known binary (WKB), and matched to the vertices that pyogrio gives.
"""

import struct
from collections import defaultdict
from pathlib import Path

import nanoarrow as na
import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray

from geocrack.core.pixels import Floats

_LINE_STRING, _CIRCULAR_STRING, _COMPOUND_CURVE = 2, 8, 9
_MULTI_LINE_STRING, _MULTI_CURVE = 5, 11
_LINE_TYPES = (_LINE_STRING, _CIRCULAR_STRING, _COMPOUND_CURVE, _MULTI_LINE_STRING, _MULTI_CURVE)
_XYM, _XYZM = 2, 3
"""The thousands of an ISO WKB type code."""


def read_measures(path: Path, layer: int, lines: NDArray, **options: str) -> list[Floats | None]:
    """For each feature of a layer, the M value at each vertex of `lines`, or None if it has none.

    `lines` are the layer's geometries as pyogrio read them. A vertex within an arc gets NaN.
    """
    with pyogrio.raw.open_arrow(path, layer=layer, columns=[], **options) as (_, stream):
        wkbs = [
            wkb
            for batch in na.c_array_stream(stream)
            for wkb in na.Array(batch.child(batch.n_children - 1)).to_pylist()
        ]
    return [_measures(wkb, line) for wkb, line in zip(wkbs, lines, strict=True)]


def _measures(wkb: bytes | None, line: shapely.Geometry | None) -> Floats | None:
    if not wkb or line is None:
        return None
    dimensions, kind, _ = _header(wkb, 0)
    if dimensions not in (_XYM, _XYZM) or kind not in _LINE_TYPES:
        return None
    stored, _ = _vertices(wkb, 0)
    xy = shapely.get_coordinates(line)
    if np.array_equal(stored[:, :2], xy):
        return stored[:, 2]
    waiting = defaultdict(list)  # a ring passes its first point twice
    for x, y, measure in stored[::-1]:
        waiting[x, y].append(measure)
    return np.array([waiting[x, y].pop() if waiting[x, y] else np.nan for x, y in xy])


def _header(wkb: bytes, offset: int) -> tuple[int, int, int]:
    """A line's dimensions, its type and its count of vertices or parts. GDAL is little-endian."""
    code, count = struct.unpack_from("<xII", wkb, offset)
    return code // 1000, code % 1000, count


def _vertices(wkb: bytes, offset: int) -> tuple[Floats, int]:
    """The x, y and M of each vertex of the line at `offset`, and the offset of what follows it."""
    dimensions, kind, count = _header(wkb, offset)
    offset += struct.calcsize("<xII")
    if kind in (_LINE_STRING, _CIRCULAR_STRING):
        width = 4 if dimensions == _XYZM else 3
        values = np.frombuffer(wkb, "<f8", count * width, offset).reshape(-1, width)
        return values[:, [0, 1, -1]], offset + values.nbytes
    parts: list[Floats] = [np.empty((0, 3))]
    for index in range(count):
        part, offset = _vertices(wkb, offset)
        repeats_a_vertex = kind == _COMPOUND_CURVE and index > 0
        parts.append(part[1:] if repeats_a_vertex else part)
    return np.concatenate(parts), offset
