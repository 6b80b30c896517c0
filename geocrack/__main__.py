"""The `geocrack` program. These settings suit a process of its own, so the library makes none."""

import gc
import os
import sys

_GC_THRESHOLDS = 20_000, 100
_SWITCH_S = 0.0005


def run() -> None:
    gc.set_threshold(*_GC_THRESHOLDS)  # imports make a million objects, and little garbage
    sys.setswitchinterval(_SWITCH_S)  # a network's thread needs the GIL between its short steps
    # Or OpenBLAS spins on every core for 0.1 s, on loading and after each use.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    from geocrack.cli import main

    try:
        main(prog_name="geocrack")
    finally:
        gc.freeze()  # or Python would search all of them once more as it exits


if __name__ == "__main__":
    run()
