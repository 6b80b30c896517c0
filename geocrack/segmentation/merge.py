"""Merging the results of a job's tiles into its layers, and writing them."""

import os
import pickle
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import folium  # noqa: F401  (for the map: it loads now, while the workers are busy)
import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.grid import Box
from geocrack.core.memory import release_freed_memory
from geocrack.core.pixels import Floats
from geocrack.raster.base import Raster
from geocrack.results.mask import MaskWriter
from geocrack.results.measure import measure
from geocrack.results.result import Result
from geocrack.results.write import write_result
from geocrack.runner import Pool
from geocrack.segmentation.crack_tables import CrackTables, concatenate, reorder
from geocrack.segmentation.describe import summarise
from geocrack.segmentation.outlines import Outlines
from geocrack.segmentation.polygon_layers import areas_layer, coverage_layer
from geocrack.segmentation.seams import stitch
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import InputRaster, TileResult, TileTask
from geocrack.tracing import Assembler, Cleaning, Fragments, assemble

_MAX_GROUPS_UNDER_WAY = 64
"""Bounds the memory of fragments that wait for a worker. Chosen by judgement."""


class ResultBuilder(ExitStack):
    """Takes the result of each of a job's `tasks`, in order, and then writes the job's result."""

    def __init__(
        self,
        folder: Path,
        inputs: Sequence[InputRaster],
        tasks: Sequence[TileTask],
        settings: Settings,
        pool: Pool,
    ) -> None:
        super().__init__()
        self._folder = folder
        self._inputs = inputs
        self._settings = settings
        self._mergers: list[_RasterMerger] = []
        self._mask_writers: list[MaskWriter] = []
        folder.mkdir(exist_ok=True)
        spool = self.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        for each in inputs:
            self.callback(each.close)
            tiles = [task.tile for task in tasks if task.input is each]
            self._mergers.append(_RasterMerger(each, tiles, settings, pool, spool))
            if settings.mask:
                name = f"mask_{each.index + 1}.tif" if each.index else "mask.tif"
                writer = MaskWriter(folder / name, each.raster.box, each.raster.frame)
                self._mask_writers.append(self.enter_context(writer))

    def add(self, task: TileTask, result: TileResult | None) -> None:
        """Take the result of the next task, which is None if its tile had no valid pixel."""
        self._mergers[task.input.index].add(task.tile, result)
        if result and self._settings.mask:
            for strip, mask in result.mask_strips(task.tile):
                self._mask_writers[task.input.index].write(strip, mask)

    def write(self, name: str, destination: Path, *, in_batch: bool) -> Result:
        """Write the result called `name`, whose folder will later be moved to `destination`."""
        for each in self._inputs:
            each.close()  # which frees its decoded pixels before the layers take memory
        frames = [each.raster.frame for each in self._inputs]
        covering = [merger.start_coverage() for merger in self._mergers]
        areas = _one_layer([merger.areas() for merger in self._mergers], frames[0].crs)
        cracks, stations = stitch([merger.finish() for merger in self._mergers], frames)
        coverage = _one_layer([each.result() for each in covering], frames[0].crs)
        summary = write_result(
            self._folder,
            cracks=cracks,
            stations=stations,
            coverage=coverage,
            areas=areas,
            summary=summarise(name, self._inputs, self._settings, coverage),
            imagery=[each.imagery for each in self._inputs if each.image],
            destination=destination,
            formats=self._settings.formats,
            in_batch=in_batch,
        )
        return Result(
            folder=self._folder,
            summary=summary,
            cracks=cracks,
            coverage=coverage,
            station_table=stations,
        )


class _MeasuredGroup(NamedTuple):
    """Cracks that were measured together, and the keys that sort them among all others."""

    tables: CrackTables
    sort_keys: Floats


class _RasterMerger:
    """Merges the tiles of one raster.

    Once no tile to come can touch a group of cracks, a worker joins and measures it. The group
    then waits in the file `spool`, so that cracks and tiles do not take memory at the same time.
    """

    def __init__(
        self,
        source: InputRaster,
        tiles: list[Box],
        settings: Settings,
        pool: Pool,
        spool: IO[bytes],
    ) -> None:
        self._source = source
        self._pool = pool
        self._spool = spool
        cleaning = settings.cleaning_at(source.downscale)
        self._measure = partial(_measure_group, source.raster, settings.threshold, cleaning)
        self._assembler = Assembler(tiles, cleaning)
        self._surveyed: list[Outlines] = []
        self._patterns: list[Outlines] = []
        self._under_way: deque[Future[_MeasuredGroup]] = deque()
        self._spool_offsets: list[int] = []

    def add(self, tile: Box, result: TileResult | None) -> None:
        if result:
            self._surveyed.append(result.surveyed)
            self._patterns.append(result.patterns)
        if finished := self._assembler.add(tile, result.fragments if result else None):
            self._under_way.append(self._pool.submit(self._measure, finished))
        while self._under_way and (
            self._under_way[0].done() or len(self._under_way) > _MAX_GROUPS_UNDER_WAY
        ):
            self._spool_offsets.append(self._spool.seek(0, os.SEEK_END))
            pickle.dump(self._under_way.popleft().result(), self._spool)

    def finish(self) -> CrackTables:
        """Return all the raster's cracks, from top to bottom. Call it once, after the last tile."""
        tables, sort_keys = self._all_groups()
        return reorder(tables, np.lexsort(sort_keys.T))

    def start_coverage(self) -> Future[GeoDataFrame]:
        return self._pool.submit(coverage_layer, self._source, Outlines.joined(self._surveyed))

    def areas(self) -> GeoDataFrame:
        return areas_layer(self._source, Outlines.joined(self._patterns))

    def _all_groups(self) -> _MeasuredGroup:
        """Join the groups into one. They are freed on return, before sorting makes a copy."""
        last = self._measure(self._assembler.finish())
        if self._spool_offsets:
            release_freed_memory()  # Python's small objects cannot use the gaps that tiles left
        groups = [*self._earlier_groups(), last]
        tables = concatenate([group.tables for group in groups])
        return _MeasuredGroup(tables, np.concatenate([group.sort_keys for group in groups]))

    def _earlier_groups(self) -> Iterator[_MeasuredGroup]:
        for offset in self._spool_offsets:
            self._spool.seek(offset)
            yield pickle.load(self._spool)
        while self._under_way:
            yield self._under_way.popleft().result()


def _measure_group(
    raster: Raster, threshold: float, cleaning: Cleaning, fragments: list[Fragments]
) -> _MeasuredGroup:
    traced = assemble(fragments, threshold, cleaning)
    if raster.region is not None:
        # Clipping prepares the region, which is unsafe while other threads use it. So copy it.
        traced = traced.clipped(shapely.from_wkb(raster.region.wkb))
    cracks, stations = measure(traced, raster.frame, raster.name, raster.resolution_px)
    return _MeasuredGroup(CrackTables(cracks, stations), traced.sort_keys)


def _one_layer(parts: list[GeoDataFrame], crs: CRS | None) -> GeoDataFrame:
    in_crs = [part if part.crs == crs else part.to_crs(crs) for part in parts]
    return pd.concat(in_crs, ignore_index=True)
