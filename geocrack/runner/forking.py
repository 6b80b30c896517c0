"""Worker processes that can call back into their parent, which alone holds any GPU.

They are forked, since a spawned one would import everything again, and would run a user's script
again too. Each has a thread in the parent that hands it work and answers its calls.
"""

import gc
import io
import math
import mmap
import multiprocessing
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

import cv2
import numpy as np
from numpy.typing import DTypeLike

from geocrack.core.errors import GeocrackError

Result = TypeVar("Result")

_SHARED_BYTES = 128 << 20
"""Half is for the arrays of one message, and any that do not fit go through the pipe."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: object) -> Any:
        """Only a contiguous array is offered as a buffer."""
        if isinstance(item, np.ndarray) and not item.flags.forc:
            return item.copy().__reduce_ex__(5)
        return NotImplemented


class _Line:
    """One end of a conversation, in which the two sides take turns."""

    def __init__(self, pipe: Connection, shared: mmap.mmap) -> None:
        self.pipe, self._shared = pipe, np.frombuffer(shared, np.uint8)
        self._half = len(shared) // 2
        self.room = self._shared[self._half :]
        """An array that is made here is sent without a copy."""

    def call(self, work: Callable[[], Result]) -> Result:
        """Have the other side do the work, and meanwhile do what it asks."""
        self._send("call", work)
        return self.serve()

    def serve(self) -> Any:
        while True:
            kind, pickled, extents = self.pipe.recv()
            buffers: list[Any] = [self._shared[start:end] for start, end in extents]
            if kind != "call" or self is _to_parent:  # it must outlast the next message
                buffers = [each.copy() for each in buffers]
            content = pickle.loads(pickled, buffers=buffers)
            if kind == "result":
                return content
            if kind == "error":
                raise content
            try:
                self._send("result", content())
            except Exception as error:
                error.add_note(traceback.format_exc())
                self._send("error", error)

    def _send(self, kind: str, content: object) -> None:
        extents: list[tuple[int, int]] = []
        used = 0

        def is_left_in(buffer: pickle.PickleBuffer) -> bool:
            nonlocal used
            raw = np.frombuffer(buffer.raw(), np.uint8)
            start = raw.ctypes.data - self._shared.ctypes.data
            if not self._half <= start < len(self._shared):
                start = used + -used % 64
                if start + len(raw) > self._half:
                    return True
                used = start + len(raw)
                self._shared[start:used] = raw  # without the GIL
            extents.append((start, start + len(raw)))
            return False

        _Pickler(pickled := io.BytesIO(), 5, buffer_callback=is_left_in).dump(content)
        self.pipe.send((kind, pickled.getvalue(), extents))


_to_parent: _Line | None = None


def in_parent(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it in the process that forked this one, if any. It must not keep its arguments."""
    return _to_parent.call(partial(function, *arguments)) if _to_parent else function(*arguments)


def empty_for_parent(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that `in_parent` need not copy. The next one overwrites it."""
    if _to_parent and math.prod(shape) * np.dtype(dtype).itemsize <= len(_to_parent.room):
        return np.ndarray(shape, dtype, _to_parent.room)
    return np.empty(shape, dtype)


class Forked(ThreadPoolExecutor):
    def __init__(self, count: int) -> None:
        super().__init__(count, "geocrack")
        self._children: list[int] = []
        self._idle: SimpleQueue[_Line] = SimpleQueue()
        lines: list[_Line] = []
        opencv_threads = cv2.getNumThreads()
        cv2.setNumThreads(1)  # a child would wait for threads that it does not have
        try:
            for _ in range(count):
                (ours, theirs), shared = multiprocessing.Pipe(), mmap.mmap(-1, _SHARED_BYTES)
                lines.append(_Line(ours, shared))
                if not (child := os.fork()):
                    _work(_Line(theirs, shared), lines)
                theirs.close()
                self._children.append(child)
                self._idle.put(lines[-1])
        except BaseException:
            self.kill()
            raise
        finally:
            cv2.setNumThreads(opencv_threads)

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return super().submit(self._hand_out, partial(fn, *args, **kwargs))

    def kill(self) -> None:
        children, self._children = self._children, []
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)

    def _hand_out(self, work: Callable[[], Result]) -> Result:
        line = self._idle.get()
        try:
            return line.call(work)
        except (EOFError, ConnectionError) as error:
            cause = "a worker process was killed, perhaps for lack of memory"
            remedy = "Free some memory, and run the same command again"
            raise GeocrackError("geocrack", cause, remedy) from error
        finally:
            self._idle.put(line)


def _work(line: _Line, inherited: list[_Line]) -> NoReturn:
    """A child's life, which ends when the parent's end of its pipe closes."""
    global _to_parent
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        gc.freeze()  # the parent's garbage may hold memory of the GPU
        for each in inherited:
            each.pipe.close()
        _to_parent = line
        line.serve()
    finally:
        os._exit(0)
