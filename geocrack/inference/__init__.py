"""Runs a network on a device: an array in, probabilities out. These names need no torch."""

from geocrack.inference.machine import device_kind, share_cores, threads_each
from geocrack.inference.segmenter import Segmenter, predictors_for

__all__ = ["Segmenter", "device_kind", "predictors_for", "share_cores", "threads_each"]
