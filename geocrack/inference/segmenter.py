"""A model on a device, as a small value that any thread, process or machine can run."""

import hashlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle

from geocrack import networks
from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.paths import UserPath
from geocrack.core.pixels import CELL_PLANES, ImageWindow, ProbabilityMap
from geocrack.inference.adjusted import WindowSegmenter
from geocrack.inference.devices import DeviceChoice, checked_device_name, choose_devices
from geocrack.inference.onnx_backend import OnnxBackend

_DEFAULT_MODEL = "fast-unet"
_LOADING = threading.Lock()


@dataclass(frozen=True, slots=True, kw_only=True)
class Segmenter:
    """Turns image windows into probability maps. Make one with `Segmenter.load`.

    It holds no weights, so it pickles small. Each process loads them once, on its first call.
    """

    model: str
    """The name of a shipped model, or an absolute path."""
    sha256: str
    description: networks.Description
    halo_px: int
    """How far past a box the image can affect what is found in it."""
    is_quantised: bool
    """Whether a CPU runs it in int8."""
    device: str
    """`cpu`, `cuda` or `mps`. For remote workers, the name that each will choose its devices by."""
    choice: DeviceChoice | None
    """None for remote workers."""
    coverage_from: "Segmenter | None" = None
    """The default model, if this one cannot itself say where shade or blur would hide a crack."""

    @classmethod
    def load(cls, model: UserPath, device: str, *, remote: bool = False) -> "Segmenter":
        """Check a model, given by its name or its path, and choose the devices to run it on.

        With `remote`, it will run on other machines, and each chooses among its own devices.
        """
        device = checked_device_name(device)
        description, weights, quantised = networks.read(model)
        if quantised:
            halo_px = OnnxBackend.halo_px
        else:
            from geocrack.inference.torch_backend import halo_of

            halo_px = halo_of(networks.load(model).network)
        choice = None if remote else choose_devices(device)
        is_shipped = str(model) in networks.shipped()
        coverage_from = None
        if len(weights.get("cells.weight", ())) < len(CELL_PLANES) and model != _DEFAULT_MODEL:
            coverage_from = cls.load(_DEFAULT_MODEL, device, remote=remote)
            halo_px = max(halo_px, coverage_from.halo_px)
        return cls(
            model=str(model if is_shipped else networks.locate(model).resolve()),
            sha256=_digest(model),
            description=description,
            halo_px=halo_px,
            is_quantised=is_shipped or quantised is not None,
            device=choice.kind if choice else device,
            choice=choice,
            coverage_from=coverage_from,
        )

    @property
    def notices(self) -> tuple[str, ...]:
        """What the user should know of the devices, such as why the CPU was used."""
        return self.choice.notices if self.choice else ()

    @property
    def precision(self) -> str | None:
        """The type that the network computes in, such as `int8`. None for remote workers."""
        if self.choice is None:
            return None
        if self.is_quantised and self.device == "cpu":
            return "int8"
        import torch

        from geocrack.inference.torch_backend import fastest_precision

        return str(fastest_precision(torch.device(self.device))).removeprefix("torch.")

    def __call__(self, window: ImageWindow, box: Box) -> ProbabilityMap:
        """Return the probabilities in `box`, whose top and left are multiples of `CELL_PX`.

        `window` must reach `halo_px` past `box`, or to the raster's edge.
        """
        with _LOADING:
            backend = next(_backends(self.model, self.sha256, self.choice or self.device))
        found = backend(window, box)
        if self.coverage_from is None:
            return found
        cells = found.cells + self.coverage_from(window, box).cells[len(found.cells) :]
        return ProbabilityMap.of_valid_pixels(window, box, found.crack, cells)


def segmenter_for(model: "networks.Model", device: str) -> WindowSegmenter:
    """Return the back end for a model in memory, on one of the devices of a `DeviceChoice`."""
    if model.quantised and device == "cpu":
        return OnnxBackend(model.quantised)
    import torch

    from geocrack.inference.torch_backend import TorchBackend

    return TorchBackend(model.network, torch.device(device))


@lru_cache(maxsize=3)
def _backends(model: str, sha256: str, devices: DeviceChoice | str) -> Iterator[WindowSegmenter]:
    """Load a model on each device. The back ends are then handed out in turn, without end."""
    if _digest(model) != sha256:
        remedy = "Give every worker the same model file and the same version of geocrack"
        raise GeocrackError(model, "the model differs from the one that the run began with", remedy)
    choice = choose_devices(devices) if isinstance(devices, str) else devices
    quantised = networks.read(model).quantised
    if quantised and choice.kind == "cpu":  # `networks.load` would import torch
        return cycle([OnnxBackend(quantised)])
    loaded = networks.load(model)
    if choice.kind == "cpu" and model in networks.shipped():
        from geocrack.inference.onnx_published import PublishedBackend

        assert isinstance(loaded.network, networks.Published)
        return cycle([PublishedBackend(loaded.network)])
    return cycle([segmenter_for(loaded, device) for device in choice.names])


def _digest(model: UserPath) -> str:
    return hashlib.sha256(networks.locate(model).read_bytes()).hexdigest()
