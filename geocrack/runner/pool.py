"""One pool of workers for every command: threads, processes or a Dask cluster.

    with thread_pool(usable_cores()) as pool:
        for result in pool.map(function, items):
            ...

Threads suit work that numpy, OpenCV, GEOS or a network does, since those release Python's lock.
Processes suit work in Python itself, and cost about a second and 150 MB each to start. For
processes and clusters, functions, arguments and results must pickle; lambdas and closures do.

Leaving the `with` block, by an error or Ctrl+C too, drops unfinished work and ends the workers.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from geocrack.core.errors import GeocrackError
from geocrack.core.memory import reuse_freed_memory
from geocrack.runner.sharing import share_through_files

Item = TypeVar("Item")

CALLS_AHEAD = 8
"""Calls submitted ahead for each worker, so that none idles behind a slow call. By judgement."""

CONNECT_TIMEOUT_S = 10
_FIRST_WORKER_TIMEOUT_S = 60

_WORKER_ENVIRONMENT = {
    # There is a process for each core, so no library should start threads of its own.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "GDAL_CACHEMAX": "48",  # in megabytes
    # loky restarts a worker that has grown by 300 MB, which ours do as their caches fill.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",
}

_thread = threading.local()


@dataclass(frozen=True)
class Pool:
    """Workers that run functions. Get one from `thread_pool`, `process_pool` or `cluster_pool`."""

    submit: Callable[..., Future[Any]]
    """`submit(function, *arguments)` starts one call, and returns its future."""
    worker_count: Callable[[], int]
    """How many calls can run at once just now. A cluster may grow or shrink."""
    share: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda function: function
    """Returns a stand-in for a function that holds much data, which is cheap to submit often."""

    def map(self, function: Callable[..., Item], *iterables: Iterable[Any]) -> Iterator[Item]:
        """Work as the built-in `map` does, lazily and in order, but on the workers.

        Only a few calls are under way at a time, so the iterables may be endless. `function` is
        sent to each process once: bind large data to it with `functools.partial`.
        """
        shared = self.share(function)
        futures = (self.submit(shared, *arguments) for arguments in zip(*iterables, strict=False))
        for future in self.run_ahead(futures):
            yield future.result()

    def run_ahead(self, submissions: Iterable[Item], each: int = CALLS_AHEAD) -> Iterator[Item]:
        """Iterate over a generator that submits a call for each item, `each` ahead for a worker.

        The first calls start at once. Every worker stays busy, while memory does not grow with
        the number of items.
        """
        waiting = iter(submissions)
        under_way: deque[Item] = deque()

        def top_up() -> None:
            room = each * self.worker_count() - len(under_way)
            under_way.extend(islice(waiting, max(room, 0)))

        def in_order() -> Iterator[Item]:
            while under_way:
                yield under_way.popleft()
                top_up()

        top_up()
        return in_order()


def usable_cores() -> int:
    """Return how many cores this process may use, within a container's quota."""
    from loky import cpu_count

    return cpu_count()


@contextmanager
def thread_pool(count: int) -> Iterator[Pool]:
    """Provide `count` threads. Closing waits for the calls that have begun: keep those short."""
    closed = threading.Event()
    executor = ThreadPoolExecutor(count, "geocrack", partial(setattr, _thread, "closed", closed))
    try:
        yield Pool(executor.submit, lambda: count)
    finally:
        closed.set()
        executor.shutdown(cancel_futures=True)


def stop_if_closed() -> None:
    """End a long call in a thread whose pool has closed, so that Ctrl+C need not wait for it."""
    if hasattr(_thread, "closed") and _thread.closed.is_set():
        raise CancelledError


@contextmanager
def process_pool(count: int) -> Iterator[Pool]:
    """Provide `count` new processes, which start with the first call.

    loky starts them afresh on every system. So they inherit no GPU or lock from this process,
    and a user's script needs no `if __name__ == "__main__"` guard.
    """
    from loky import ProcessPoolExecutor
    from loky.process_executor import TerminatedWorkerError

    workers_end, parents_end = multiprocessing.Pipe(duplex=False)
    executor = ProcessPoolExecutor(
        count, initializer=_start_worker, initargs=(workers_end,), env=_WORKER_ENVIRONMENT
    )
    scratch = tempfile.TemporaryDirectory(prefix="geocrack-", ignore_cleanup_errors=True)
    with workers_end, parents_end, scratch as folder:
        try:
            yield Pool(executor.submit, lambda: count, partial(share_through_files, folder=folder))
        except TerminatedWorkerError as error:
            cause = "a worker process was killed, perhaps for lack of memory"
            remedy = "Free some memory, and run the same command again"
            raise GeocrackError("geocrack", cause, remedy) from error
        finally:
            executor.shutdown(kill_workers=True)


def _start_worker(pipe_from_parent: Connection) -> None:
    """Leave Ctrl+C to the parent, and exit when the parent does, even if it is killed."""

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            pipe_from_parent.recv()  # nothing is ever sent, so this waits until the pipe closes
        os._exit(1)

    reuse_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def cluster_pool(address: str) -> Iterator[Pool]:
    """Provide the workers of the Dask scheduler at `address`, which repeats any lost call."""
    option = f"--scheduler {address}"
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError:
        remedy = "Install geocrack with its `cluster` extra"
        raise GeocrackError(option, "Dask is not installed", remedy) from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "Give the address that `dask scheduler` prints"
        raise GeocrackError(option, "no Dask scheduler answers there", remedy) from error

    def submit(function: Callable[..., Any], *arguments: Any) -> Any:
        # Dask would search bare arguments for tasks of its own, and rebuild lists and tuples.
        return client.submit(partial(function, *arguments), pure=False)

    def worker_count() -> int:
        with suppress(OSError):  # the next result raises the error of a lost scheduler
            if client.status == "running":
                return max(sum(client.nthreads().values()), 1)
        return 1

    with client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_S)
        except TimeoutError:
            remedy = f"Start some with `dask worker {address}`"
            raise GeocrackError(option, "the scheduler has no workers", remedy) from None
        try:
            yield Pool(submit, worker_count)
        except (CancelledError, ClosedClientError, KilledWorker) as error:
            cause = "the scheduler went away, or a tile crashed every worker that took it"
            remedy = "Restart the cluster with enough memory, and run the same command again"
            raise GeocrackError(option, cause, remedy) from error
