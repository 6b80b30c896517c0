"""A model and a device by name, which any process can turn into a working network."""

import hashlib
import threading
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

import numpy as np

from geocrack import networks
from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Flags, Handover, ImageWindow, ProbabilityMap
from geocrack.inference.machine import device_kind, reuse_freed_memory
from geocrack.inference.onnx_backend import Sweeper

if TYPE_CHECKING:
    from geocrack.inference.torch_backend import Predictor

CALLERS = {"cpu": 64, "cuda": 4, "mps": 1}
"""How many threads may use a device at once. On CUDA some pin pixels while one computes."""

_LOADING = threading.Lock()


@dataclass(frozen=True, slots=True)
class Segmenter:
    """Small and picklable: each process loads the weights once, on its own devices."""

    model: str
    sha256: str
    device: str
    description: networks.Description
    halo_px: int
    is_integer: bool

    @classmethod
    def of(cls, model: str | PathLike[str], device: str) -> "Segmenter":
        reuse_freed_memory()  # before any worker thread has a heap of its own
        description, _, integers = networks.read(model)
        if integers:
            halo_px = integers.REACH_PX
        else:
            from geocrack.inference.torch_backend import halo_of

            halo_px = halo_of(networks.load(model).network)
        name = str(model) if str(model) in networks.shipped() else str(Path(model).resolve())
        return cls(name, _digest(name), device, description, halo_px, bool(integers))

    @property
    def is_quick(self) -> bool:
        return self.description.network == "fast-unet"

    @property
    def precision(self) -> str:
        """Of the network's numbers on this machine."""
        if self.is_integer:
            return "int8"
        from geocrack.inference.devices import choose_devices, fastest_precision

        return str(fastest_precision(choose_devices(self.device)[0])).removeprefix("torch.")

    def __call__(
        self,
        patch: ImageWindow,
        box: Box,
        wanted: Flags | None = None,
        handover: Handover | None = None,
    ) -> ProbabilityMap:
        with _LOADING:
            idle = _predictors(self.model, self.sha256, self.device)
        predictor = idle.get()
        try:
            return predictor(patch, box, wanted, handover)
        finally:
            idle.put(predictor)

    def warm_up(self) -> None:
        """Start the devices, which takes CUDA seconds."""
        box = Box(0, 0, 256, 256)
        with _LOADING:
            callers = _predictors(self.model, self.sha256, self.device).qsize()
        for _ in range(callers // CALLERS[device_kind(self.device)]):
            self(ImageWindow(box=box, rgb=np.zeros((*box.shape, 3), np.uint8)), box)


def _digest(model: str) -> str:
    return hashlib.sha256(networks.locate(model).read_bytes()).hexdigest()


def predictors_for(
    network: "networks.Network | networks.IntegerUNet", device: str
) -> "list[Sweeper | Predictor]":
    """One for each device of that name."""
    if isinstance(network, networks.QuantisedUNet) and device_kind(device) == "cpu":
        return [Sweeper(network)]
    from geocrack.inference.devices import choose_devices
    from geocrack.inference.torch_backend import Predictor

    return [Predictor(network, each) for each in choose_devices(device)]


@lru_cache(maxsize=2)
def _predictors(model: str, sha256: str, device: str) -> "SimpleQueue[Sweeper | Predictor]":
    reuse_freed_memory()
    network = networks.read(model).integers or networks.load(model).network
    if _digest(model) != sha256:
        remedy = "Give every worker the same model file and the same version of geocrack"
        raise GeocrackError(model, "the model differs from the one that the run began with", remedy)
    idle: SimpleQueue[Sweeper | Predictor] = SimpleQueue()
    for predictor in predictors_for(network, device) * CALLERS[device_kind(device)]:
        idle.put(predictor)
    return idle
