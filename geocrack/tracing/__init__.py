"""From a probability map and an image to centre lines and widths, in pixels.

`trace_tile` (fragments.py) runs on each tile while it is in memory. It thins the probability map to
a skeleton (thinning.py), and reads the image across it every few pixels (outline.py, profiles.py).
Only those vertices are kept.

`assemble` (assembly.py) joins the tiles' fragments (joining.py), removes spurs and bridges gaps
(cleaning.py), smooths the lines (lines.py) and turns the readings into widths (widths.py,
marks.py). It decides what is a crack only after joining, so nothing depends on where the tiles'
borders fell.

A "band" is the strip of high probability that a crack makes in the map. Unless their docstrings say
otherwise, the constants in this package were chosen by judgement, on the drawn cracks of
benchmarks/measuring.py and on training photographs.
"""

from geocrack.core.crack_widths import SMALLEST_WIDTH_PX
from geocrack.tracing.assembly import Assembler, assemble
from geocrack.tracing.fragments import IMAGE_HALO_PX, MASK_HALO_PX, Fragments, trace_tile
from geocrack.tracing.settings import CLEANING, Cleaning
from geocrack.tracing.traced import Stations, Traced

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
