"""How many tiles this machine works on at once, and whether in threads or in processes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from geocrack.core.memory import free_memory_bytes
from geocrack.inference import threads_each
from geocrack.raster import Image
from geocrack.runner import Pool, process_pool, thread_pool, usable_cores
from geocrack.segmentation.settings import Settings

# Peak memory, as measured with benchmarks/speed.py and rounded up.
_RUN_BYTES = 600e6
"""The libraries, the decoded pixels that are kept, and the layers."""
_THREAD_BYTES = 100e6
_BYTES_A_TILE_PX = 20
_PROCESS_BYTES = 400e6

_MOST_THREADS = 4
"""About a fifth of a tile's work holds Python's lock, so more threads than this would wait."""
_LEAST_PX_FOR_PROCESSES = 100e6
"""Processes take about a second to start."""


@contextmanager
def local_pool(settings: Settings, images: Sequence[Image] = ()) -> Iterator[Pool]:
    """Provide a worker for each core that `settings` and the free memory allow.

    Threads share the libraries, the model, any GPU and decoded pixels, so they are the usual
    workers. Processes are used for large, tiled `images` on many cores.
    """
    cores = settings.workers or usable_cores()
    tile_bytes = _BYTES_A_TILE_PX * settings.tile_px**2
    processes = _that_fit(cores, _PROCESS_BYTES + tile_bytes, settings)
    if processes > _MOST_THREADS and _suit_processes(images, settings):
        with process_pool(processes) as pool:
            yield pool
    else:
        threads = _that_fit(cores, _THREAD_BYTES + tile_bytes, settings)
        with threads_each(cores // threads), thread_pool(threads) as pool:
            yield pool


def _that_fit(cores: int, worker_bytes: float, settings: Settings) -> int:
    """Limit the workers to the free memory, unless the user chose their number."""
    if settings.workers:
        return cores
    return min(max(int((free_memory_bytes() - _RUN_BYTES) / worker_bytes), 1), cores)


def _suit_processes(images: Sequence[Image], settings: Settings) -> bool:
    """Each process would decode the rows of an untiled file again, and load a GPU again."""
    return (
        sum(image.box.area_px for image in images) >= _LEAST_PX_FOR_PROCESSES
        and all(source.header.is_tiled for image in images for source in image.sources)
        and settings.segmenter is not None
        and settings.segmenter.device == "cpu"
    )
