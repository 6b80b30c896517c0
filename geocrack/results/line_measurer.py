"""Measuring any lines in a result's imagery, as `segment` measures the cracks that it finds."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import ArrayLike
from pyproj import CRS

from geocrack.core.crack_widths import WidthLimit
from geocrack.core.pixels import Flags, Ints
from geocrack.geo.frame import Frame
from geocrack.geo.polylines import Geometries
from geocrack.raster.base import outline
from geocrack.results.files import Summary
from geocrack.results.imagery.opening import open_imagery
from geocrack.results.imagery.pixels import SourcePixels
from geocrack.results.imagery.sampling import reproject
from geocrack.results.imagery.store import frame_from_summary
from geocrack.results.measure import measure
from geocrack.tracing import Traced
from geocrack.tracing.given_lines import measure_lines
from geocrack.tracing.snapping import DRAWING_ERROR_PX, snap

_OFF_THE_IMAGE = shapely.LineString([(-1000, -1000), (-999, -1000)])


class MeasuredLines(NamedTuple):
    """Rows for the layers `cracks` and `stations`. `crack_id` counts the given lines from 1."""

    cracks: GeoDataFrame
    """A row for each line, in order. One that is not in the imagery has null widths."""
    stations: pd.DataFrame
    """With columns `x` and `y` in place of a geometry."""


class LineMeasurer(ExitStack):
    """Measures lines in a result's input, if that is still there, or else in its stored imagery.

    `crs` is that of the result's layers. Lines are given and returned in it, unless `lines_crs`
    names another. Close the measurer after use.
    """

    def __init__(
        self, folder: Path, summary: Summary, crs: CRS | None, lines_crs: CRS | None = None
    ) -> None:
        super().__init__()
        store = open_imagery(folder, summary, crs)
        self._crs = lines_crs or crs
        self._sources = summary["sources"]
        self._frames = {index: source.frame for index, source in store.sources.items()}
        self._frames = self._frames or {0: frame_from_summary(summary, 0, crs)}
        self._pixels = {
            index: self.enter_context(SourcePixels(folder, summary, store, index))
            for index in self._frames
        }

    def measure(
        self,
        lines: Geometries,
        snapped: ArrayLike = False,
        reach_px: float = DRAWING_ERROR_PX,
        *,
        with_widths: bool = True,
    ) -> MeasuredLines:
        """Measure one or more LineStrings.

        Those marked in `snapped` are first moved onto any crack within `reach_px`. With a reach of
        up to 100 px, a straight line between a crack's two ends is enough. Any other line keeps
        its shape, and takes its widths from the crack beside it. Unless `with_widths`, no
        imagery is read, and the lines get only their lengths, directions and sources.
        """
        is_snapped = np.broadcast_to(snapped, len(lines))
        source = self._source_of(lines)
        cracks = []
        stations = []
        for index in np.unique(source).tolist():
            rows = np.flatnonzero(source == index)
            found = self._measure_in(index, lines[rows], is_snapped[rows], reach_px * with_widths)
            cracks.append(found.cracks.assign(crack_id=rows + 1))
            stations.append(
                found.stations.assign(crack_id=rows[found.stations["crack_id"] - 1] + 1)
            )
        return MeasuredLines(
            pd.concat(cracks).sort_values("crack_id", ignore_index=True),
            pd.concat(stations).sort_values("crack_id", kind="stable", ignore_index=True),
        )

    def _source_of(self, lines: Geometries) -> Ints:
        """Return for each line the input that shows most of it. Of equals, the finest is first."""
        if len(self._frames) == 1:
            return np.full(len(lines), next(iter(self._frames)))
        points = shapely.line_interpolate_point(lines[:, None], [0.1, 0.5, 0.9], normalized=True)
        shown = []
        for index, frame in self._frames.items():
            xy = shapely.get_coordinates(self._to_pixels(points, frame))
            shown.append(self._pixels[index].is_stored_at(xy).reshape(points.shape).sum(axis=1))
        return np.array(list(self._frames))[np.argmax(shown, axis=0)]

    def _measure_in(
        self, index: int, lines: Geometries, is_snapped: Flags, reach_px: float
    ) -> MeasuredLines:
        source = self._sources[index]
        frame = replace(self._frames[index], scale_error=source.get("scale_error") or 0)
        traced = _trace(self._to_pixels(lines, frame), self._pixels[index], is_snapped, reach_px)
        cracks, stations = measure(traced, frame, source["name"], source.get("resolution_px", 1))
        moved = shapely.transform(
            np.asarray(cracks.geometry.array), lambda xy: reproject(xy, frame.crs, self._crs)
        )
        x, y = reproject(stations[["x", "y"]].to_numpy(), frame.crs, self._crs).T
        return MeasuredLines(
            cracks.set_geometry(np.where(is_snapped, moved, lines), crs=self._crs),
            stations.assign(x=x, y=y),
        )

    def _to_pixels(self, geometries: Geometries, frame: Frame) -> Geometries:
        return shapely.transform(
            geometries, lambda xy: frame.to_pixels(reproject(xy, self._crs, frame.crs))
        )


def _trace(lines: Geometries, pixels: SourcePixels, is_snapped: Flags, reach_px: float) -> Traced:
    """Measure lines, in pixel coordinates, along the cracks beside them. With no reach, none is."""
    # A line that was drawn in the wrong place may be millions of pixels long.
    is_near = shapely.within(lines, outline(pixels.box.grown(max(pixels.box.shape))))
    is_near &= reach_px > 0
    on_cracks = np.full(len(lines), _OFF_THE_IMAGE)
    on_cracks[is_near] = [snap(line, pixels.read, reach_px) for line in lines[is_near]]
    traced = measure_lines(on_cracks, pixels.read)

    lines = np.where(is_snapped & is_near, on_cracks, lines)
    stations = traced.stations
    along_px = shapely.line_locate_point(lines[stations.crack], shapely.points(stations.xy))
    points = shapely.line_interpolate_point(lines[stations.crack], along_px)
    step = pixels.step_at(stations.xy)
    stations = stations._replace(
        along_px=along_px,
        xy=shapely.get_coordinates(points),
        error_px=stations.error_px + step - 1,
        limit=np.where(step == 1, stations.limit, WidthLimit.COARSE_COPY),
    )
    order = np.lexsort([along_px, stations.crack])
    return replace(traced, lines=lines, stations=stations.take(order))
