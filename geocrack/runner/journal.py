"""Finished tiles, kept on disk so that an interrupted run can go on."""

import hashlib
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.numpy

from geocrack.core.errors import GeocrackError
from geocrack.runner.pool import Pool

Arrays = dict[str, np.ndarray]
Outcome = Arrays | GeocrackError
"""A user's error is returned and not raised, so that one damaged photo does not stop the rest."""

RECORD_AFTER_S = 3.0
"""A run records nothing at first, since a small job is quicker to repeat. Chosen by judgement."""

_NAME_DIGITS = 16
"""Shorter than a result's own file names, which Windows limits to 260 characters with the path."""
_CHECKSUM_BYTES = 4


class Task(Protocol):
    """The work on one tile."""

    @property
    def key(self) -> str:
        """Text that changes with anything that the task's result depends on."""

    def __call__(self) -> Arrays: ...


class Journal:
    """A folder with a file for each finished task, named after the task's key.

    A changed input or setting gives other keys, so stale tiles are never reused. A file that is
    damaged, or that another program has locked, only means that its tile is done again.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records_from = time.monotonic() + RECORD_AFTER_S

    def exists(self) -> bool:
        """Return whether this run or an earlier one has recorded anything."""
        return self._folder.exists()

    def run(self, tasks: Iterable[Task], pool: Pool) -> Iterator[Outcome]:
        """Give each task's outcome in order: from the journal, or else from a worker of `pool`.

        The first tasks start at once, and later ones as outcomes are taken.
        """
        started = pool.run_ahead(
            (task, self._read(task) or pool.submit(_attempt, task)) for task in tasks
        )
        return (self._finish(task, pending) for task, pending in started)

    def discard(self) -> None:
        """Delete the journal."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self._folder)

    def _finish(self, task: Task, pending: Arrays | Future[Outcome]) -> Outcome:
        if isinstance(pending, dict):
            return pending
        outcome = pending.result()
        if not isinstance(outcome, GeocrackError) and time.monotonic() >= self._records_from:
            self._write(task, outcome)
        return outcome

    def _path(self, task: Task) -> Path:
        return self._folder / hashlib.sha256(task.key.encode()).hexdigest()[:_NAME_DIGITS]

    def _read(self, task: Task) -> Arrays | None:
        try:
            stored = self._path(task).read_bytes()
        except OSError:
            return None
        content = stored[_CHECKSUM_BYTES:]
        is_whole = stored[:_CHECKSUM_BYTES] == _checksum(content)
        return safetensors.numpy.load(content) if is_whole else None

    def _write(self, task: Task, arrays: Arrays) -> None:
        content = safetensors.numpy.save(arrays)
        with suppress(PermissionError):
            self._folder.mkdir(exist_ok=True)
            self._path(task).write_bytes(_checksum(content) + content)


def _attempt(task: Task) -> Outcome:
    try:
        return task()
    except GeocrackError as error:
        # A bare copy, since Dask would send the error's cause too, and GDAL's do not unpickle.
        return type(error)(*error.args)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(_CHECKSUM_BYTES)  # from 1, so that four zeros fail
