"""The tile loop, which `segment` and `trace` share. The package's docstring gives its rules.

Workers run the tiles. All else happens in the calling thread, which alone writes to the disk and
calls the callbacks. A batch's tiles form one stream, so that the workers are already busy with
the next photos while one photo's result is being written.
"""

import os
import shutil
import uuid
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice, tee
from pathlib import Path

from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError
from geocrack.inference import AdjustedSegmenter
from geocrack.results.atomic import atomic_folder
from geocrack.results.disk import retry_while_locked
from geocrack.results.kinds import OutputKind
from geocrack.results.result import Batch, Result
from geocrack.results.webmap.index import IndexEntry, write_index
from geocrack.runner import Journal, Outcome, Pool
from geocrack.segmentation.adjustment import adjusted_to_image
from geocrack.segmentation.describe import notices_of
from geocrack.segmentation.jobs import Job
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import InputRaster, TileResult, TileTask

_GDAL_CACHE_BYTES = 48 << 20
"""By default GDAL would keep tiles, which are never read again, in 5% of the memory."""
_JOURNAL_SUFFIX = ".geocrack-resume"
_MAX_JOURNAL_STEM = 20
"""So the journal's paths are no longer than the result's, which Windows limits to 260."""
_RESUMING = (
    "An earlier run was interrupted. Its finished tiles are reused if the input and the options "
    "are the same."
)


@dataclass(frozen=True, kw_only=True)
class _OpenJob:
    """A job whose inputs are open and cut into tasks, or else the error of opening them."""

    name: str
    staging: Path
    """Where its files are written."""
    destination: Path
    """Where they will be once the run has succeeded."""
    inputs: Sequence[InputRaster] = ()
    adjusting: Sequence[Future[AdjustedSegmenter]] = ()
    """For each input, the segmenter that a worker is adjusting to it. Masks need none."""
    tasks: Sequence[TileTask] = ()
    error: GeocrackError | None = None


class TileLoop:
    """Runs the tiles of one job, or of a batch, on `pool`, and writes the folder `output`."""

    def __init__(
        self,
        output: Path,
        settings: Settings,
        pool: Pool,
        *,
        overwrite: bool = False,
        on_progress: OnProgress | None = None,
        on_notice: OnNotice | None = None,
    ) -> None:
        self._output = output.resolve()
        self._settings = settings
        self._pool = pool
        self._overwrite = overwrite
        self._on_progress = on_progress or (lambda share: None)
        self._on_notice = on_notice or (lambda text: None)
        self._journal = Journal(_journal_folder(self._output))

    def run_job(self, name: str, inputs: Sequence[InputRaster]) -> Result:
        """Write the result of one job's `inputs`, which the caller opens and closes."""
        with self._staging(OutputKind.RESULT) as staging:
            job = _OpenJob(name=name, staging=staging, destination=self._output)
            job = self._with_tasks(self._with_inputs(job, inputs))
            if job.error:
                raise job.error
            early_notices = [*self._settings.notices, *notices_of(job.inputs)]
            for notice in early_notices:
                self._on_notice(notice)
            result = self._merge(job, self._journal.run(job.tasks, self._pool))
            if isinstance(result, GeocrackError):
                raise result
        for notice in result.summary["notices"]:
            if notice not in early_notices:
                self._on_notice(notice)
        return replace(result, folder=self._output)

    def run_batch(
        self, jobs: Sequence[Job], open_inputs: Callable[[Job], Sequence[InputRaster]]
    ) -> Batch:
        """Write a subfolder for each job, and an index, which also lists the jobs that failed."""
        with self._staging(OutputKind.BATCH) as staging:
            for notice in self._settings.notices:
                self._on_notice(notice)
            # Jobs are opened as the workers need their tasks, a little ahead of the loop below.
            opening = (self._open(job, open_inputs, staging) for job in jobs)
            to_run, to_merge = tee(map(self._with_tasks, self._pool.run_ahead(opening, each=1)))
            outcomes = self._journal.run((task for job in to_run for task in job.tasks), self._pool)
            entries = []
            for place, (job, opened) in enumerate(zip(jobs, to_merge, strict=True)):
                if place == 0:  # a missing scale, say, should not wait for the batch's end
                    for notice in notices_of(opened.inputs):
                        self._on_notice(f"{job.title}: {notice}")
                own_outcomes = islice(outcomes, len(opened.tasks))
                result = opened.error or self._merge(opened, own_outcomes, place, len(jobs))
                if isinstance(result, GeocrackError):
                    for _ in own_outcomes:  # or the next job would take them for its own
                        pass
                    shutil.rmtree(opened.staging, ignore_errors=True)
                    entries.append(IndexEntry(job.title, error=_without_folders(result, job)))
                else:
                    position = opened.inputs[0].raster.position
                    entries.append(IndexEntry(job.title, job.name, result.summary, position))
            summary = write_index(staging, entries)
        return Batch(folder=self._output, summary=summary)

    @contextmanager
    def _staging(self, kind: OutputKind) -> Iterator[Path]:
        """Yield the folder to write in. On success it becomes the output, and the journal goes."""
        with atomic_folder(
            self._output, kind, overwrite=self._overwrite, on_notice=self._on_notice
        ) as staging:
            if self._journal.exists():
                self._on_notice(_RESUMING)
            yield staging
        with suppress(OSError):  # the result is complete, and a leftover journal harms nothing
            retry_while_locked(self._journal.discard)

    def _open(
        self, job: Job, open_inputs: Callable[[Job], Sequence[InputRaster]], staging: Path
    ) -> _OpenJob:
        opened = _OpenJob(
            name=job.name, staging=staging / job.name, destination=self._output / job.name
        )
        try:
            return self._with_inputs(opened, open_inputs(job))
        except GeocrackError as error:
            return replace(opened, error=error)

    def _with_inputs(self, job: _OpenJob, inputs: Sequence[InputRaster]) -> _OpenJob:
        options = self._settings.segmenter, self._settings.downscale
        images = [each.image for each in inputs] if self._settings.segmenter else []
        adjusting = [self._pool.submit(adjusted_to_image, image, *options) for image in images]
        return replace(job, inputs=inputs, adjusting=adjusting)

    def _with_tasks(self, job: _OpenJob) -> _OpenJob:
        inputs = list(job.inputs)
        try:
            for index, adjusted in enumerate(job.adjusting):
                inputs[index] = replace(inputs[index], segmenter=adjusted.result())
            tasks = [task for each in inputs for task in self._tasks_of(each, job.staging)]
        except GeocrackError as error:
            return replace(job, error=error)
        return replace(job, inputs=inputs, tasks=tasks)

    def _tasks_of(self, source: InputRaster, staging: Path) -> list[TileTask]:
        fingerprint = _fingerprint(source, self._settings)
        return [
            TileTask(
                input=source,
                tile=tile,
                threshold=self._settings.threshold,
                with_mask=self._settings.mask,
                fingerprint=fingerprint,
                folder=staging,
            )
            for tile in source.tiles(self._settings.tile_px)
        ]

    def _merge(
        self, job: _OpenJob, outcomes: Iterator[Outcome], place: int = 0, job_count: int = 1
    ) -> Result | GeocrackError:
        """Merge the outcomes of the job's tasks into its result, or return the first error."""
        # This imports pandas and more, for about a second. By now the workers are busy.
        from geocrack.segmentation.merge import ResultBuilder

        with ResultBuilder(
            job.staging, job.inputs, job.tasks, self._settings, self._pool
        ) as merged:
            for done, (task, outcome) in enumerate(zip(job.tasks, outcomes, strict=True), 1):
                if isinstance(outcome, GeocrackError):
                    return outcome
                arrays = task.unload(outcome)
                merged.add(task, TileResult.from_arrays(arrays) if arrays else None)
                self._on_progress((place + done / len(job.tasks)) / job_count)
            return merged.write(job.name, job.destination, in_batch=job_count > 1)


@contextmanager
def run_environment() -> Iterator[None]:
    """Limit GDAL's cache and silence the warnings that any photo causes, only for the run.

    Put it around a pool. Readers and writers change the filters briefly, and when two threads do
    so at once, one can undo the other's change, or make it last.
    """
    callers_cache_bytes = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", min(callers_cache_bytes, _GDAL_CACHE_BYTES))
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            warnings.filterwarnings("ignore", "'crs' was not provided")
            yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", callers_cache_bytes)


def _journal_folder(output: Path) -> Path:
    """Keep the journal inside an output that exists, since its parent may not be writable."""
    name = output.name
    if len(name) > _MAX_JOURNAL_STEM:
        name = f"{zlib.crc32(os.fsencode(name)):08x}"
    beside = output.parent / f".{name}{_JOURNAL_SUFFIX}"
    return output / _JOURNAL_SUFFIX if output.is_dir() and not beside.exists() else beside


def _fingerprint(source: InputRaster, settings: Settings) -> str:
    """Return text that changes with the input's files, any setting, the model or a library."""
    rasters = [raster for raster in (source.raster, source.image) if raster]
    if not all(isinstance(path, Path) for raster in rasters for path in raster.paths):
        return uuid.uuid4().hex  # nothing shows whether a file at a URL has changed
    files = [raster.fingerprint for raster in rasters]
    return repr((files, source.index, source.adjustment, settings.record()))


def _without_folders(error: GeocrackError, job: Job) -> str:
    """Word an error for the index, which may be sent to others, with no path of this machine."""
    text = str(error)
    paths = [path for path in job.paths if isinstance(path, Path)]
    for path in paths:
        for spelling in (path.absolute(), path.resolve()):
            if len(paths) == 1:
                text = text.replace(str(spelling), job.title)
            if spelling.parent.name:
                text = text.replace(f"{spelling.parent}{os.sep}", "")
    return text
