"""How much memory is free, and advice to glibc's allocator, which other systems do without."""

import ctypes
import platform
from contextlib import suppress
from pathlib import Path

_KEPT_BYTES = 256 << 20
"""More than the largest array of a tile. Chosen by judgement."""

# The options of `mallopt`, from glibc's malloc.h.
_M_MXFAST = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def free_memory_bytes() -> int:
    """Return how much memory can be taken without swapping, or passing a container's limit."""
    import psutil

    free_bytes = psutil.virtual_memory().available
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroups 2 and 1
        with suppress(OSError, ValueError):  # no limit is written as "max"
            free_bytes = min(free_bytes, int(Path("/sys/fs/cgroup", limit).read_bytes()))
    return free_bytes


def reuse_freed_memory() -> None:
    """Keep the memory that one tile frees for the next, whichever thread works on it.

    By default, each large array is handed back to the system, and getting new pages is slow.
    This lasts for the life of the process, so only `__main__` and worker processes call it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MXFAST, 0)  # or small freed pieces keep large ones from merging
        mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def release_freed_memory() -> None:
    """Hand freed memory back to the system, before a step that could not reuse it.

    It changes no setting, so the library may call it.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
