"""One function over many blocks, with few of them in flight."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Protocol, TypeVar

from geocrack.core.errors import GeocrackError
from geocrack.runner.journal import Arrays, Journal
from geocrack.runner.workers import Workers

Tag = TypeVar("Tag")
Outcome = Arrays | GeocrackError

_AHEAD = 3
"""Blocks in flight for each worker, so that none idles behind a slow block."""


class Task(Protocol):
    """The work on one block. It must pickle, to run on a cluster."""

    @property
    def key(self) -> str: ...

    def __call__(self) -> Arrays: ...

    def unload(self, arrays: Arrays) -> Arrays:
        """On this machine, store what need not wait for its turn, and give the rest."""


def run(
    tasks: Iterable[tuple[Tag, Task | None]], workers: Workers, journal: Journal
) -> Iterator[tuple[Tag, Outcome | None]]:
    """Yield each tag with its task's outcome, in order. A tag with no task just keeps its place.

    Nothing is yielded until the workers have all that they can take.
    """
    flight: deque[tuple[Tag, Future[Outcome] | None]] = deque()

    def landed() -> tuple[Tag, Outcome | None]:
        tag, pending = flight.popleft()
        return tag, pending.result() if pending else None

    working, submit = 0, workers.executor.submit
    for tag, task in tasks:
        flight.append((tag, submit(_attempt, task, workers.perform, journal) if task else None))
        working += task is not None
        while task and working > _AHEAD * workers.width():
            working -= flight[0][1] is not None
            yield landed()
    while flight:
        yield landed()


def _attempt(
    task: Task, perform: Callable[[Callable[[], Outcome]], Outcome], journal: Journal
) -> Outcome:
    if (arrays := journal.get(task.key)) is None:
        if isinstance(outcome := perform(partial(_outcome, task)), GeocrackError):
            return outcome
        journal.put(task.key, arrays := outcome)
    return task.unload(arrays)


def _outcome(task: Task) -> Outcome:
    """A user's error is an outcome, so that one damaged photo does not stop the others."""
    try:
        return task()
    except GeocrackError as error:
        return type(error)(*error.args)  # Dask would send its cause too, and GDAL's do not unpickle
