"""How a machine's cores are shared among tiles, so that a run on a CPU stays under 1.5 GB."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2

from geocrack.inference.segmenter import Segmenter

_CPU_BUDGET_BYTES = {"int8": 1000e6, "bfloat16": 500e6, "float32": 350e6}
"""The memory for tiles, by precision. Libraries, results and gaps in the heap take the rest.

The float networks get less, since they load torch and their features are larger.
"""
_GPU_BUDGET_BYTES = {"cuda": 3e9, "mps": 1.4e9}
"""Chosen by judgement. A Mac's GPU shares its memory with the CPU."""
_TILE_BYTES_A_PX = 6
"""A tile's pixels, validity mask and probability map."""
_NETWORK_BYTES_A_PX = 12
_MOST_NETWORK_BYTES = 110e6
"""The back ends split a large tile, so their features stop growing with it."""


def share_cores(segmenter: Segmenter, cores: int, tile_px: int) -> tuple[int, int]:
    """Return how many tiles to work on at once, and how many threads each may use."""
    if segmenter.device == "cpu":
        budget_bytes = _CPU_BUDGET_BYTES[str(segmenter.precision)]
    else:
        budget_bytes = _GPU_BUDGET_BYTES[segmenter.device]
    window_px = (tile_px + 2 * segmenter.halo_px) ** 2
    network_bytes = min(_NETWORK_BYTES_A_PX * window_px, _MOST_NETWORK_BYTES)
    tiles_that_fit = int(budget_bytes / (_TILE_BYTES_A_PX * window_px + network_bytes))
    tiles_at_once = min(max(tiles_that_fit, 1), cores)
    return tiles_at_once, round(cores / tiles_at_once)


@contextmanager
def threads_each(count: int) -> Iterator[None]:
    """Limit each call of OpenCV, and of torch if it is loaded, to `count` threads meanwhile."""
    with ExitStack() as restore:
        restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(count)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        yield
