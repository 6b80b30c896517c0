"""Chooses the devices that a network runs on.

torch lists every GPU that the driver sees, even one that it cannot use, and some GPUs compute wrong
answers in half precision. So a GPU is used only once it has given the CPU's answer on a trial tile.
"""

import ctypes
import re
import runpy
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geocrack import networks
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow

_TRIAL_PX = 256
_TRIAL_TOLERANCE = 0.05
"""The share by which a device's probabilities may differ from the CPU's. Chosen by judgement."""


class DeviceChoice(NamedTuple):
    """Devices that work, all of one kind, with a notice for each that was passed over."""

    names: tuple[str, ...]
    """As torch takes them, such as `cuda:0` or `cpu`."""
    notices: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """`cpu`, `cuda` or `mps`."""
        return self.names[0].partition(":")[0]


def checked_device_name(name: str) -> str:
    """Return the value of `--device` in its usual spelling, or raise if it names no device."""
    spelling = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", spelling):
        raise UsageError(f"--device {name}", "not a device", "Use auto, cpu, cuda, cuda:N or mps")
    return spelling


def choose_devices(name: str = "auto") -> DeviceChoice:
    """Return the working devices that the value of `--device` stands for.

    `auto` means every CUDA device that passes the trial, or else the CPU. It never means Apple's
    MPS, which has not been measured. Any other name is an error unless such a device passes.
    """
    wanted = checked_device_name(name)
    if wanted == "cpu" or (wanted == "auto" and not _may_have_cuda()):
        return DeviceChoice(("cpu",))

    with warnings.catch_warnings(action="ignore"):  # torch warns of the same faults
        faults = {device: fault_of(device) for device in _listed_devices(wanted)}
    working = tuple(device for device, fault in faults.items() if fault is None)
    if not working and wanted != "auto":
        cause = next(iter(faults.values()), None) or "torch finds no such device on this machine"
        remedy = "Use --device cpu, or install a driver and a build of torch that suit your GPU"
        raise GeocrackError(f"--device {name}", cause, remedy)
    outcome = "It was left out" if working else "The CPU was used instead"
    notices = tuple(
        f"The GPU {device} cannot be used: {fault}. {outcome}."
        for device, fault in faults.items()
        if fault
    )
    return DeviceChoice(working or ("cpu",), notices)


def fault_of(device: str) -> str | None:
    """Run the default model on one tile, and say how `device` fails to give the CPU's answer.

    Returns None if it does give it.
    """
    import torch

    from geocrack.inference.torch_backend import TorchBackend, first_line

    network = networks.load("fast-unet").network
    tile = _trial_tile()
    expected = TorchBackend(network, torch.device("cpu"), torch.float32).run_once(tile, tile.box)
    try:
        found = TorchBackend(network, torch.device(device)).run_once(tile, tile.box)
    except Exception as error:  # torch raises several kinds, even AssertionError
        return f"it failed on a trial tile ({first_line(error)})"
    for ours, theirs in zip(expected, found, strict=True):
        if np.abs(theirs.astype(int) - ours).sum() > _TRIAL_TOLERANCE * ours.sum():
            return "its answer on a trial tile differs from the CPU's"
    return None


def _trial_tile() -> ImageWindow:
    """Draw a dark, winding crack on a grainy grey surface."""
    rows, columns = np.indices((_TRIAL_PX, _TRIAL_PX))
    centre_row = _TRIAL_PX / 2 + 20 * np.sin(columns / 30) + 2 * np.sin(columns / 3)
    surface = np.random.default_rng(0).normal(130, 6, rows.shape)
    grey = np.where(np.abs(rows - centre_row) < 2, surface / 3, surface).astype(np.uint8)
    return ImageWindow(box=Box(0, 0, *grey.shape), rgb=np.dstack([grey] * 3))


def _listed_devices(wanted: str) -> list[str]:
    """Return the GPUs that torch lists under a name, whether or not they work."""
    import torch

    if wanted == "mps":
        return ["mps"] if torch.backends.mps.is_available() else []
    devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [device for device in devices if wanted in ("auto", "cuda", device)]


def _may_have_cuda() -> bool:
    """Rule CUDA out without importing torch, which takes as long as the whole run on a photo."""
    if "torch" in sys.modules:
        return True
    package = find_spec("torch")
    if not (package and package.origin):
        return False
    build = runpy.run_path(str(Path(package.origin).with_name("version.py")))
    if not build["cuda"]:
        return bool(build["hip"])  # torch calls AMD's devices cuda too
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
