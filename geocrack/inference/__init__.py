"""Runs a network on a device: an image window in, a probability map out.

There are two back ends: ONNX Runtime for int8 networks on a CPU, and torch for all else.
torch is imported only when it is needed.
"""

from geocrack.inference.adjusted import AdjustedSegmenter
from geocrack.inference.devices import DeviceChoice, choose_devices
from geocrack.inference.segmenter import Segmenter, segmenter_for
from geocrack.inference.threads import threads_each

__all__ = [
    "AdjustedSegmenter",
    "DeviceChoice",
    "Segmenter",
    "choose_devices",
    "segmenter_for",
    "threads_each",
]
