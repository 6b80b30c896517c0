"""The `geocrack` program. All settings of the process are made here, and none in the library."""

import gc
import os
import sys

from geocrack.core.memory import reuse_freed_memory

_GC_THRESHOLDS = (20_000, 100)
"""Imports make about a million objects and little garbage, so look for it less often."""
_COMMANDS_WITH_TILES = ("segment", "info", "evaluate", "train")


def run() -> None:
    """Set up the process, and run the command that its arguments name."""
    gc.set_threshold(*_GC_THRESHOLDS)
    # Or OpenBLAS spins on every core for 0.1 s, on loading and after each use.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # In megabytes. Tiles are read once, and GDAL would keep them in up to 5% of the memory.
    os.environ.setdefault("GDAL_CACHEMAX", "48")
    if len(sys.argv) > 1 and sys.argv[1] in _COMMANDS_WITH_TILES:
        reuse_freed_memory()
    from geocrack.cli import main

    try:
        main(prog_name="geocrack")
    finally:
        gc.freeze()  # or Python would search every object for garbage once more as it exits


if __name__ == "__main__":
    run()
