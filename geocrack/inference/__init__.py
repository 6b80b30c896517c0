"""Runs a network on a device: an image window in, a probability map out.

There are two back ends: ONNX Runtime for the quantised fast-unet on a CPU, and torch for all else.
torch is imported only when it is needed.
"""

from geocrack.inference.cores import share_cores, threads_each
from geocrack.inference.devices import DeviceChoice, choose_devices
from geocrack.inference.segmenter import Segmenter, segmenter_for

__all__ = [
    "DeviceChoice",
    "Segmenter",
    "choose_devices",
    "segmenter_for",
    "share_cores",
    "threads_each",
]


# OLD NAMES
from geocrack.inference import cores as _cores  # noqa: E402

Segmenter.of = Segmenter.load
Segmenter.is_integer = property(lambda self: self.is_quantised)
Segmenter.is_quick = False


def device_kind(device):
    return choose_devices(device).kind


def share_cores(*given):  # noqa: F811
    return _cores.share_cores(*given) if len(given) == 3 else (given[2], 1)


def predictors_for(network, device):
    from types import SimpleNamespace

    quantised = network if hasattr(network, "stages") else None
    return [segmenter_for(SimpleNamespace(network=network, quantised=quantised), device)]
