"""Gathering blocks into a result folder. A run imports this once its first blocks are under way."""

import io
import pickle
import tempfile
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import folium  # noqa: F401  The map would otherwise import it last, with the other cores idle.
import numpy as np
import shapely
from geopandas import GeoDataFrame
from geopandas.array import from_shapely

from geocrack import runner
from geocrack.core.fields import FORMAT_VERSION
from geocrack.core.grid import Box
from geocrack.core.memory import release_freed_memory
from geocrack.core.pixels import Floats
from geocrack.geo.polygons import polygons_of
from geocrack.raster.base import Raster, outline
from geocrack.results.mask import MaskWriter
from geocrack.results.result import Result
from geocrack.results.write import write_result
from geocrack.segmentation.coverage import polygons, with_corners_only
from geocrack.segmentation.describe import describe
from geocrack.segmentation.measure import measure
from geocrack.segmentation.seams import Layers, gathered, in_order, stitch
from geocrack.segmentation.settings import Settings, notices_of, versions
from geocrack.segmentation.tile_task import Block, Subject
from geocrack.tracing import SMALLEST_WIDTH_PX, Assembler, Fragments, assemble

_MOST_WAITING = 64
"""Batches of fragments, should a cluster send them faster than this machine can join them."""


def _finished(parts: list[Fragments], view: Raster, settings: Settings) -> tuple[Layers, Floats]:
    """The layers of whole cracks, and their sort keys."""
    traced = assemble(parts, settings.threshold, settings.cleaning)
    if view.region is not None:
        # A copy, since the workers are using the region, and clipping prepares it.
        traced = traced.clipped(shapely.from_wkb(view.region.wkb))
    return measure(traced, view.frame, view.name), traced.sort_keys


class _Gatherer:
    """The layers of one subject. A worker measures each crack soon after its last block.

    It then waits in `shelf`, until the blocks' memory is free.
    """

    def __init__(
        self,
        view: Raster,
        cores: Sequence[Box],
        settings: Settings,
        workers: runner.Workers,
        shelf: IO[bytes],
    ) -> None:
        self._view, self._settings, self._workers, self._shelf = view, settings, workers, shelf
        self._places: list[int] = []
        self._assembler = Assembler(cores, settings.cleaning)
        self._seen: list[shapely.Geometry] = []
        self._batches: deque[Future[tuple[Layers, Floats]]] = deque()

    def add(self, core: Box, block: Block | None) -> None:
        if block:
            self._seen.append(block.seen)
        if parts := self._assembler.add(core, block.fragments if block else None):
            submit = self._workers.executor.submit
            self._batches.append(submit(_finished, parts, self._view, self._settings))
        while self._batches and (self._batches[0].done() or len(self._batches) > _MOST_WAITING):
            self._places.append(self._shelf.seek(0, io.SEEK_END))
            pickle.dump(self._batches.popleft().result(), self._shelf)

    def layers(self) -> Layers:
        last = _finished(self._assembler.finish(), self._view, self._settings)
        if self._places:
            release_freed_memory()  # Python's objects cannot use the gaps that the blocks left
        batches = [*map(self._shelved, self._places), *(x.result() for x in self._batches), last]
        self._batches.clear()
        measured, keys = map(list, zip(*batches, strict=True))
        del batches, last
        return in_order(measured, np.lexsort(np.concatenate(keys).T))

    def _shelved(self, place: int) -> tuple[Layers, Floats]:
        self._shelf.seek(place)
        return pickle.load(self._shelf)

    def coverage(self) -> GeoDataFrame:
        """The picture's row of the layer `coverage`, or no row if nothing was seen."""
        view, frame = self._view, self._view.frame
        limit = outline(view.box) if view.region is None else view.region & outline(view.box)
        parts = with_corners_only(polygons_of(shapely.union_all(polygons(self._seen)) & limit))
        centres = shapely.get_coordinates(shapely.centroid(parts))
        with np.errstate(invalid="ignore"):  # NaN with no scale
            pixel_m2 = np.abs(np.linalg.det(frame.jacobian_m(centres)))
        pixel_mm = frame.pixel_mm or np.nan
        row = {
            "source": [view.name],
            "area_m2": [shapely.area(parts) @ pixel_m2],
            "pixel_mm": [pixel_mm],
            "smallest_width_mm": [pixel_mm * SMALLEST_WIDTH_PX],
        }
        geometry = shapely.transform(shapely.MultiPolygon(list(parts)), frame.to_map)
        layer = GeoDataFrame(row | {"geometry": from_shapely([geometry], frame.crs)})
        return layer if len(parts) else layer.iloc[:0]


class Collector(ExitStack):
    """Takes the blocks of one result as they come. Closing it closes the subjects' files."""

    def __init__(
        self,
        folder: Path,
        subjects: Sequence[Subject],
        cores: Sequence[tuple[int, Box]],
        settings: Settings,
        workers: runner.Workers,
    ) -> None:
        super().__init__()
        self._folder, self._subjects, self._settings = folder, subjects, settings
        self._helpers = workers.helpers
        self._gatherers: list[_Gatherer] = []
        self._masks = []
        folder.mkdir(exist_ok=True)
        shelf = self.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        for subject in subjects:
            own = [box for at, box in cores if at == subject.index]
            self._gatherers.append(_Gatherer(subject.view, own, settings, workers, shelf))
            self.callback(subject.close)
            if settings.mask:
                name = f"mask_{subject.index + 1}.tif" if subject.index else "mask.tif"
                writer = MaskWriter(folder / name, subject.view.box, subject.view.frame)
                self._masks.append(self.enter_context(writer))

    def add(self, index: int, core: Box, block: Block | None) -> None:
        """`block` is None if it held no ground."""
        self._gatherers[index].add(core, block)
        if block and self._masks:
            for rows, mask in block.masks(core):
                self._masks[index].write(rows, mask)

    def write(self, name: str) -> Result:
        for subject in self._subjects:
            subject.close()  # the memory of its decoded pixels then serves for the layers
        backdrops = [subject.imagery for subject in self._subjects if subject.picture]
        frames = [subject.view.frame for subject in self._subjects]
        coverage = gathered([each.coverage() for each in self._gatherers], frames[0])
        cracks, stations = stitch([self._gatherers.pop(0).layers() for _ in frames], frames)
        summary = write_result(
            self._folder,
            cracks=cracks,
            stations=stations,
            coverage=coverage,
            summary=self._summary(name, cracks, coverage),
            views=backdrops,
            formats=self._settings.formats,
            helpers=self._helpers,
        )
        return Result(
            folder=self._folder,
            summary=summary,
            cracks=cracks,
            coverage=coverage,
            station_table=stations,
        )

    def _summary(self, name: str, cracks: GeoDataFrame, coverage: GeoDataFrame) -> dict[str, Any]:
        views = [subject.view for subject in self._subjects]
        scaled = views[0].frame.scaled
        pixel_mm = max(view.frame.pixel_mm or 0 for view in views) or None

        length_m, is_sealed = (cracks[name].to_numpy() for name in ("length_m", "sealed"))
        return {
            "format_version": FORMAT_VERSION,
            "name": name,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "totals": {
                "cracks": len(cracks),
                "networks": int(cracks["network_id"].nunique()),
                "length_m": float(np.nansum(length_m)) if scaled else None,
                "length_px": float(cracks["length_px"].sum()),
                "sealed_length_m": float(np.nansum(length_m[is_sealed])) if scaled else None,
                "widths_resolved": int(cracks["width_resolved"].sum()),
                "area_m2": float(coverage["area_m2"].sum()) if scaled else None,
                "megapixels": sum(view.box.area_px for view in views) / 1e6,
            },
            "pixel_mm": pixel_mm,
            "smallest_width_mm": pixel_mm and pixel_mm * SMALLEST_WIDTH_PX,
            "smallest_width_px": SMALLEST_WIDTH_PX,
            "notices": notices_of(self._subjects),
            "sources": [describe(view) for view in views],
            **self._settings.record,
            "versions": versions(),
        }
