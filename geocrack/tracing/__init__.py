"""Probability and picture in; centre lines and widths out, in pixels.

`trace_tile` reduces each block to `Fragments` while it is in memory. `assemble` joins them and
only then decides what is a crack, so that nothing depends on where the borders fell.
"""

from geocrack.tracing.assembly import Assembler, assemble
from geocrack.tracing.fragments import IMAGE_HALO_PX, MASK_HALO_PX, Fragments, trace_tile
from geocrack.tracing.settings import CLEANING, Cleaning
from geocrack.tracing.traced import Stations, Traced
from geocrack.tracing.widths import SMALLEST_WIDTH_PX

__all__ = [
    "CLEANING",
    "IMAGE_HALO_PX",
    "MASK_HALO_PX",
    "SMALLEST_WIDTH_PX",
    "Assembler",
    "Cleaning",
    "Fragments",
    "Stations",
    "Traced",
    "assemble",
    "trace_tile",
]
