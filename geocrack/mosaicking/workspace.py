"""What all steps of one run share: workers, a cache on disk, and the report of progress."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from geocrack.core.callbacks import OnProgress
from geocrack.runner import Arrays, Pool

Item = TypeVar("Item")


@dataclass(frozen=True)
class Workspace:
    """The cache keeps features and poses out of memory, and lets an interrupted run go on."""

    folder: Path
    pool: Pool
    on_progress: OnProgress

    def step(self, start: float, end: float) -> "Workspace":
        """Return the workspace of a step that takes this part of the whole, from 0 to 1."""
        report = self.on_progress
        return replace(self, on_progress=lambda share: report(start + share * (end - start)))

    def map(
        self, function: Callable[..., Item], count: int, *iterables: Iterable[Any]
    ) -> Iterator[Item]:
        """Make `count` calls on the workers, as the built-in `map` would, and report progress."""
        for done, result in enumerate(self.pool.map(function, *iterables), 1):
            self.on_progress(min(done / count, 1))
            yield result

    def cached(self, key: object, compute: Callable[[], Arrays]) -> Arrays:
        """Return the arrays stored under `key`, after computing and storing them if need be."""
        try:
            return self.load(key)
        except (OSError, safetensors.SafetensorError):
            return self.save(key, compute())

    def load(self, key: object) -> Arrays:
        return safetensors.numpy.load(self._path(key).read_bytes())

    def save(self, key: object, arrays: Arrays) -> Arrays:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        draft = self.folder / f"draft-{threading.get_ident()}"
        draft.write_bytes(safetensors.numpy.save(contiguous))
        draft.replace(self._path(key))
        return contiguous

    def forget(self, key: object) -> None:
        self._path(key).unlink()

    def _path(self, key: object) -> Path:
        return self.folder / hashlib.sha256(repr(key).encode()).hexdigest()[:16]
