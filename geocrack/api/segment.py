"""From pictures to measured cracks."""

import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from geocrack import runner
from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError
from geocrack.core.grid import TILE_PX
from geocrack.inference import Segmenter, device_kind, share_cores, threads_each
from geocrack.raster.header import read_header
from geocrack.results.result import Batch, Result
from geocrack.segmentation.discover import Input, anchored
from geocrack.segmentation.jobs import InputOptions, Job, plan
from geocrack.segmentation.run import (
    Order,
    carry_out,
    checked_formats,
    checked_threshold,
    checked_tile,
    typed_options,
)
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import Subject, halo_for
from geocrack.tracing import Cleaning

_PROCESSES_FROM_PX = 300_000_000
"""Threads finish a smaller job in about the time that processes take to start."""


def segment(
    inputs: Input | Iterable[Input],
    output: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] = "fast-unet",
    device: str = "auto",
    threshold: float | None = None,
    tile: int = TILE_PX,
    mask: bool = False,
    formats: Sequence[str] = (),
    scheduler: str | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
    **input_options: Any,
) -> Result | Batch:
    """Find and measure the cracks in rasters, photos or folders, and write the result folder.

    Arguments are the options of `geocrack segment`; `gsd`, `distance`, `aoi`, `bands`, `linear`
    and `face_slope` say how to read the inputs. Inputs that make one result give a `Result`.
    Others give a `Batch`, in which a picture that cannot be read is listed and raises nothing.
    """
    options, tile_px = InputOptions(**input_options), checked_tile(tile)
    exports = checked_formats(formats)
    # A cluster's workers choose among their own devices.
    local = None if scheduler else device_kind(device)
    detector = Segmenter.of(model, device)
    threshold = checked_threshold(
        detector.description.threshold if threshold is None else threshold
    )
    jobs = plan(anchored(inputs) if scheduler else inputs, options)
    settings = Settings(
        threshold=threshold,
        tile_px=tile_px,
        mask=mask,
        formats=exports,
        cleaning=Cleaning(calibration=detector.description.calibration),
        record={
            "model": {"name": detector.description.name, "sha256": detector.sha256},
            "settings": {
                "device": local or device,
                "precision": local and detector.precision,
                **typed_options(options, threshold, tile_px, mask),
            },
        },
    )
    if on_notice and local == "cpu" and detector.is_quick and not detector.is_integer:
        on_notice(
            f"{model} has no 8-bit weights, with which it would run several times as fast. "
            "`geocrack train --recipe round` adds them."
        )
    with ExitStack() as stack:
        if local:
            side_px = tile_px + 2 * halo_for(detector.halo_px)
            blocks, threads = share_cores(local, detector.precision, runner.usable_cores(), side_px)
            stack.enter_context(threads_each(threads))
            is_forked = _needs_processes(local, jobs)
            pool = _processes(detector, blocks) if is_forked else runner.threads(blocks)
            workers = stack.enter_context(pool)
        else:
            workers = stack.enter_context(runner.cluster(str(scheduler)))
        return carry_out(
            [Order(job.name, _title(job), partial(_subjects, job, detector)) for job in jobs],
            Path(f"{_common_name(jobs)}_cracks" if output is None else output),
            settings,
            overwrite=overwrite,
            workers=workers,
            on_progress=on_progress,
            on_notice=on_notice,
        )


def _needs_processes(device: str, jobs: Sequence[Job]) -> bool:
    """Without tiles, each would decode all that it crosses. For a URL, all share one socket."""
    paths = [path for job in jobs for path in job.paths]
    if device != "cuda" or sys.platform != "linux" or not all(isinstance(x, Path) for x in paths):
        return False
    area_px = 0
    for path in paths:
        with suppress(GeocrackError):  # it is reported in its turn
            if not (header := read_header(path)).is_tiled:
                return False
            area_px += header.box.area_px
    return area_px >= _PROCESSES_FROM_PX


def _processes(detector: Segmenter, count: int) -> AbstractContextManager[runner.Workers]:
    """Threads that take turns in Python cannot keep a GPU fed."""
    with ThreadPoolExecutor(1) as spare_core:
        started = spare_core.submit(detector.warm_up)
        import_module("geocrack.segmentation.merge")  # or each process would
        started.result()
    return runner.processes(count)


def _subjects(job: Job, detector: Segmenter) -> list[Subject]:
    return [
        Subject(view=picture, picture=picture, finder=detector, index=index)  # type: ignore[arg-type]
        for index, picture in enumerate(job.open())
    ]


def _title(job: Job) -> str:
    return Path(job.paths[0]).name if len(job.paths) == 1 else job.name


def _common_name(jobs: Sequence[Job]) -> str:
    """That of the one result, or else of the first input."""
    folder = jobs[0].grids[0][0].folder
    return folder.resolve().name if folder and len(jobs) > 1 else jobs[0].name
