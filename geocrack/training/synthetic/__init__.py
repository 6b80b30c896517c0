"""Draws cracks of known size, and their look-alikes, on pictures of sound surfaces."""

from geocrack.training.synthetic.scenes import Scenes

__all__ = ["Scenes"]
