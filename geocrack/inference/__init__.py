"""Runs a network on a device: an array in, probabilities out. These names need no torch."""

from geocrack.inference.detector import Detector, predictors_for
from geocrack.inference.machine import kind_of, share_cores, threads_each

__all__ = ["Detector", "kind_of", "predictors_for", "share_cores", "threads_each"]
