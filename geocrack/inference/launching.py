"""Keeping a CUDA device fed. It runs a network's 200 steps sooner than Python can launch them."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from geocrack.inference.probabilities import Found, downloaded

Outputs = tuple[Tensor, ...]
Result = TypeVar("Result")

_PLAIN_RUNS = 2
"""Before a shape is recorded. Most shapes that come so often come many times more."""
_MOST_RECORDED = 16
_RECORDING = threading.Lock()
"""A process may record only one graph at a time, however many devices it has."""


class Launcher:
    """Any thread may call it. One thread queues all the work, since cuDNN plans anew for each."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._thread = ThreadPoolExecutor(1, "geocrack")
        self._downloads = torch.cuda.Stream(device)

    def __call__(self, work: Callable[[], Outputs]) -> Found:
        """The caller waits for the device and downloads, so that more can be queued meanwhile."""
        done = torch.cuda.Event(blocking=True)  # it sleeps, where others spin

        def queued() -> Outputs:
            outputs = tuple(each.clone() for each in work())
            done.record()
            return outputs

        outputs = self.in_turn(queued)
        done.synchronize()
        with torch.cuda.stream(self._downloads):
            return downloaded(*outputs)

    def in_turn(self, work: Callable[[], Result]) -> Result:
        def on_device() -> Result:
            with torch.inference_mode(), torch.cuda.device(self._device):
                return work()

        return self._thread.submit(on_device).result()


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    input: Tensor
    outputs: Outputs


class Replayer:
    """Runs a function of one tensor as CUDA graphs, for one thread. A call overwrites the last."""

    def __init__(self, function: Callable[[Tensor], Outputs], device: torch.device) -> None:
        self._function, self._device = function, device
        self._runs: Counter[torch.Size] = Counter()
        self._recordings: dict[torch.Size, _Recording] = {}

    def __call__(self, given: Tensor) -> Outputs:
        shape = given.shape
        self._runs[shape] += 1
        if self._runs[shape] <= _PLAIN_RUNS:
            return self._function(given)
        recording = self._recordings.pop(shape, None) or self._recorded(given)
        self._recordings[shape] = recording
        if len(self._recordings) > _MOST_RECORDED:
            stalest = next(iter(self._recordings))
            del self._recordings[stalest], self._runs[stalest]
        recording.input.copy_(given)
        recording.graph.replay()
        return recording.outputs

    def forget(self) -> None:
        """Free the recordings' memory."""
        self._runs.clear()
        self._recordings.clear()

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        """Only recordings on one stream share their memory."""
        return torch.cuda.Stream(self._device, priority=-1)  # a pool apart from that of downloads

    def _recorded(self, given: Tensor) -> _Recording:
        graph, held = torch.cuda.CUDAGraph(), torch.empty_like(given)
        pool = next((each.graph.pool() for each in self._recordings.values()), None)
        with (
            _RECORDING,
            torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"),
        ):
            outputs = self._function(held)
        return _Recording(graph, held, outputs)
