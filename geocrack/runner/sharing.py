"""Sending a function that holds much data to worker processes once, and not with every call.

The function is pickled into a temporary folder. Its large numpy arrays go into files of their
own, which the workers map into memory, so that they all share one copy.
"""

import pickle
import tempfile
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

_SMALLEST_MAPPED_BYTES = 1 << 20
"""Each mapped array holds a file open, so small ones are copied. By judgement."""


def share_through_files(function: Callable[..., Any], folder: str) -> Callable[..., Any]:
    """Store `function` under `folder`, and return a small stand-in that loads and calls it."""
    import cloudpickle

    store = Path(tempfile.mkdtemp(dir=folder))
    array_files: list[Path] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _SMALLEST_MAPPED_BYTES:
            return True
        array_files.append(store / str(len(array_files)))
        array_files[-1].write_bytes(buffer.raw())
        return False

    function_file = store / "function"
    with function_file.open("wb") as file:
        cloudpickle.dump(function, file, protocol=5, buffer_callback=stays_in_pickle)
    return partial(_call_stored, function_file, tuple(array_files))


def _call_stored(function_file: Path, array_files: tuple[Path, ...], *arguments: Any) -> Any:
    return _load(function_file, array_files)(*arguments)


@lru_cache(maxsize=1)
def _load(function_file: Path, array_files: tuple[Path, ...]) -> Callable[..., Any]:
    arrays = [np.memmap(path, mode="c") for path in array_files]  # "c" is copy on write
    with function_file.open("rb") as file:
        return pickle.load(file, buffers=arrays)
