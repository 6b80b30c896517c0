"""What `segment` and `trace` share: every block of every input in one stream, then the results."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from geocrack import runner
from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.grid import Box
from geocrack.results.atomic import atomic_folder
from geocrack.results.manifest import digest
from geocrack.results.result import Batch, Result
from geocrack.results.webmap.index import INDEX_FILES, Entry, write_index
from geocrack.segmentation.jobs import InputOptions
from geocrack.segmentation.settings import Settings, notices_of, versions
from geocrack.segmentation.tile_task import Block, Subject, TileTask
from geocrack.segmentation.tiling import STEP_PX, tapered

_LARGEST_TILE_PX = 8192


class Order(NamedTuple):
    """One result to be made."""

    name: str
    """Of its folder."""
    title: str
    """Its file's name, or else `name`."""
    open: Callable[[], Sequence[Subject]]


@dataclass(eq=False)
class _Work:
    place: int
    name: str
    title: str
    folder: Path
    subjects: Sequence[Subject] = ()
    cores: list[tuple[int, Box]] = field(default_factory=list)
    error: GeocrackError | None = None


def checked_threshold(threshold: float) -> float:
    if not 0 < threshold < 1:
        raise UsageError("--threshold", f"{threshold:g} is not between 0 and 1", "Try 0.5")
    return threshold


def checked_tile(tile_px: int) -> int:
    """Rounded up to the map's tiles. On a CPU, no crack depends on it."""
    if not 0 < tile_px <= _LARGEST_TILE_PX:
        remedy = f"Give {STEP_PX} to {_LARGEST_TILE_PX} pixels, or leave it out"
        raise UsageError("--tile", f"{tile_px} is out of range", remedy)
    return tile_px + -tile_px % STEP_PX


def checked_formats(names: Sequence[str]) -> tuple[str, ...]:
    if not names:
        return ()
    from geocrack.results.exports import check_formats  # it brings pandas

    return check_formats(names)


def typed_options(
    options: InputOptions, threshold: float, tile_px: int, mask: bool
) -> dict[str, Any]:
    """The options as the summary records them."""
    aoi = options.aoi
    if aoi is not None:
        aoi = Path(aoi).name if isinstance(aoi, str | PathLike) else type(aoi).__name__
    return {"threshold": threshold, "tile": tile_px, "mask": mask} | vars(options) | {"aoi": aoi}


def carry_out(
    orders: Sequence[Order],
    output: Path,
    settings: Settings,
    *,
    overwrite: bool,
    workers: runner.Workers,
    on_progress: OnProgress | None,
    on_notice: OnNotice | None,
) -> Result | Batch:
    """One order gives a result in `output`. Several give a folder each, and fail one by one."""
    is_batch = len(orders) > 1
    output = output.expanduser().resolve()
    # Beside the result, unless that is a folder of the user's: its parent may not be writable.
    inside, beside = output / ".geocrack-resume", output.parent / f".{output.name}.geocrack-resume"
    journal = runner.Journal(inside if output.is_dir() else beside)
    expected: dict[str, Any] = {"expected": INDEX_FILES} if is_batch else {}
    entries: list[Entry] = []
    files: dict[str, str] = {}
    with (
        atomic_folder(output, overwrite=overwrite, known=files, **expected) as staging,
        closing(workers),  # they write there
    ):
        if on_notice and journal.has_blocks:
            on_notice("An earlier run's blocks are reused where input and settings are the same.")
        outcomes = runner.run(_tasks(orders, staging, settings, workers), workers, journal)
        for work, group in groupby(outcomes, key=lambda outcome: outcome[0]):
            prefix = f"{work.name}/" if is_batch else ""
            next(group)
            if on_notice and not entries:  # the first picture speaks for a batch, ahead of its run
                for notice in notices_of(work.subjects):
                    on_notice(f"{work.title}: {notice}" if is_batch else notice)
            from geocrack.segmentation.merge import Collector  # the workers are busy meanwhile

            with Collector(work.folder, work.subjects, work.cores, settings, workers) as collector:
                for done, (_, outcome) in enumerate(group):
                    if isinstance(outcome, GeocrackError):
                        work.error = work.error or outcome
                    else:
                        block = Block.from_arrays(outcome) if outcome else None
                        index, core = work.cores[done]
                        collector.add(index, core, block)
                        if block:
                            files |= {prefix + name: each for name, each in block.files.items()}
                    if on_progress:
                        on_progress((work.place + (done + 1) / len(work.cores)) / len(orders))
                    if work.error and not is_batch:
                        break
                result = None if work.error else collector.write(work.name)
            if result:
                gpkg = work.folder / "cracks.gpkg"
                files[prefix + gpkg.name] = digest(gpkg, workers.helpers)
                position = work.subjects[0].view.position
                entries.append(Entry(work.title, work.name, result.summary, position))
            elif is_batch:
                shutil.rmtree(work.folder)
                entries.append(Entry(work.title, error=str(work.error)))
            else:
                assert work.error
                raise work.error
        summary = write_index(staging, entries) if is_batch else {}
    journal.discard()
    if is_batch:
        return Batch(folder=output, summary=summary)
    assert result
    return replace(result, folder=output)


def _tasks(
    orders: Sequence[Order], staging: Path, settings: Settings, workers: runner.Workers
) -> Iterator[tuple[_Work, TileTask | None]]:
    """For each order, a mark that it has begun, and then its blocks."""
    for place, order in enumerate(orders):
        folder = staging / order.name if len(orders) > 1 else staging
        work = _Work(place, order.name, order.title, folder)
        try:
            work.subjects = order.open()
            prints = [_fingerprint(subject, settings) for subject in work.subjects]
            # Later orders are not open yet, and are taken to be as large as this one.
            later_px = (len(orders) - place - 1) * sum(s.view.box.area_px for s in work.subjects)
            for subject in reversed(work.subjects):
                blocks = subject.blocks(settings.tile_px)
                cores = tapered(blocks, workers.width(), later_px, subject.is_empty)
                work.cores[:0] = [(subject.index, core) for core in cores]
                later_px += sum(core.area_px for core in cores)
        except GeocrackError as error:
            work.error = error
        yield work, None
        for index, core in work.cores:
            if work.error:
                break
            task = TileTask(
                subject=work.subjects[index],
                core=core,
                tile_px=settings.tile_px,
                threshold=settings.threshold,
                with_mask=settings.mask,
                fingerprint=prints[index],
                folder=folder,
            )
            yield work, task


def _fingerprint(subject: Subject, settings: Settings) -> str:
    views = [view for view in (subject.view, subject.picture) if view]
    if not all(isinstance(path, Path) for view in views for path in view.paths):
        return uuid.uuid4().hex  # nothing shows whether a file at a URL has changed
    files = [view.fingerprint for view in views]
    return repr((files, subject.index, settings.record, versions()))
