"""Where blocks are worked on: this machine's threads or processes, or a Dask cluster."""

import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from geocrack.core.errors import GeocrackError
from geocrack.runner.forking import Forked
from geocrack.runner.pool import _thread

_CONNECT_S = 10
_WORKERS_S = 60
_MOST_AWAITED = 4096
"""A thread waits for each block that is on a cluster."""

_inherited: dict[int, Callable[[Any], Any]] = {}


@dataclass(frozen=True)
class Workers:
    executor: Executor
    """It runs on this machine."""
    width: Callable[[], int]
    """How many blocks can be worked on at once. A cluster may grow or shrink."""
    interrupt: Callable[[], object]
    """Ends what is under way."""
    perform: Callable[[Callable[[], Any]], Any] = operator.call
    """Called in the executor, this runs a task there, or on the cluster."""

    @property
    def helpers(self) -> Executor | None:
        """For Python's own work, which threads do no sooner."""
        return self.executor if isinstance(self.executor, Forked) else None

    def close(self) -> None:
        """Drop all work. None goes on after this."""
        self.executor.shutdown(wait=False, cancel_futures=True)
        self.interrupt()
        self.executor.shutdown()


def threads(count: int) -> AbstractContextManager[Workers]:
    closed = threading.Event()
    executor = ThreadPoolExecutor(count, "geocrack", setattr, (_thread, "closed", closed))
    return closing(Workers(executor, lambda: count, closed.set))


def processes(count: int) -> AbstractContextManager[Workers]:
    """For Linux. They start with all that is imported, and take no turns at Python's lock."""
    executor = Forked(count)
    return closing(Workers(executor, lambda: count, executor.kill))


@contextmanager
def spreading(count: int, *, forked: bool) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` on several cores. Forked workers inherit its function, which so need not pickle."""
    with ExitStack() as stack:

        def spread(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            if not forked:
                return stack.enter_context(threads(count)).executor.map(function, items)
            _inherited[key := id(function)] = function
            stack.callback(_inherited.pop, key)
            executor = stack.enter_context(processes(count)).executor
            return executor.map(partial(_call_inherited, key), items)

        yield spread


def _call_inherited(key: int, item: Any) -> Any:
    return _inherited[key](item)


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    option = f"--scheduler {address}"
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError:
        remedy = "Install geocrack with its `cluster` extra"
        raise GeocrackError(option, "Dask is not installed", remedy) from None
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "Give the address that `dask scheduler` prints"
        raise GeocrackError(option, "no Dask scheduler answers there", remedy) from error

    def perform(task: Callable[[], Any]) -> Any:
        try:
            return client.submit(operator.call, task, pure=False).result()
        except (CancelledError, ClosedClientError, KilledWorker) as error:
            cause = "the scheduler went away, or a block ended every worker that took it"
            remedy = "Restart the cluster with enough memory, and run the same command again"
            raise GeocrackError(option, cause, remedy) from error

    def width() -> int:
        with suppress(OSError):  # `perform` says that the scheduler is gone
            if client.status == "running":
                return max(sum(client.nthreads().values()), 1)
        return 1

    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKERS_S)
        except TimeoutError:
            remedy = f"Start some with `dask worker {address}`"
            raise GeocrackError(option, "the scheduler has no workers", remedy) from None
        workers = Workers(
            ThreadPoolExecutor(_MOST_AWAITED, "geocrack"), width, client.close, perform
        )
        with closing(workers):
            yield workers
