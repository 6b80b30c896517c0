"""This machine's devices, cores and memory. It imports torch only where there may be a GPU."""

import ctypes
import platform
import runpy
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import cv2

_GPU_ROOM_BYTES = {"mps": 1.4e9, "cuda": 3e9}
_CPU_ROOM_BYTES = {"int8": 702e6, "bfloat16": 351e6, "float32": 243e6}
"""For blocks. Libraries, results and gaps in the heap take the rest of 1.5 GB.

8-bit integers leave torch's memory free, and floats take more for the features.
"""
_BAND_BYTES_A_PX, _BAND_BYTES = 40, 58e6
_KEPT_BYTES = 256 << 20
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = 1, -1, -3, -8


def device_kind(device: str) -> str:
    """`cpu`, `cuda` or `mps`, for the name of a device."""
    wanted = device.strip().lower()
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    from geocrack.inference.devices import choose_devices

    return choose_devices(device)[0].type


def _may_have_gpu() -> bool:
    """Asking torch takes as long as the rest of a photo's run."""
    if "torch" in sys.modules or sys.platform == "darwin":
        return True
    spec = find_spec("torch")
    assert spec and spec.origin
    build = runpy.run_path(str(Path(spec.origin).with_name("version.py")))
    if not build["cuda"]:
        return bool(build["hip"])  # torch calls AMD's devices cuda too
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def share_cores(kind: str, precision: str, cores: int, side_px: int) -> tuple[int, int]:
    """How many blocks to work on at once, and how many threads each may use.

    `side_px` includes the halo. A block's pixels and evidence take 5 bytes each, and the network
    takes more for the band that it is on.
    """
    room = _CPU_ROOM_BYTES[precision] if kind == "cpu" else _GPU_ROOM_BYTES[kind]
    each = 5 * side_px**2 + min(_BAND_BYTES_A_PX * side_px**2, _BAND_BYTES)
    blocks = min(max(int(room / each), 1), cores)
    return blocks, round(cores / blocks)


@contextmanager
def threads_each(count: int) -> Iterator[None]:
    """Give `count` cores to each thread that starts meanwhile, in OpenCV and in a loaded torch."""
    with ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(count)
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        yield


def reuse_freed_memory() -> None:
    """Have glibc keep what one block frees for the next, whichever thread works on it.

    By default it hands each large array back to the system, and faulting new pages in can take
    as long as the network itself.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MXFAST, 0)  # or small freed pieces keep large ones from merging
        mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
