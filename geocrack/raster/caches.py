"""What a process keeps between reads: open files and decoded pixels, each within a fixed budget.

They belong to the process and not to an image, so a worker that is sent the same image with each
tile still finds them, and thousands of images hold no more than one does.
"""

import pickle
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from rasterio.io import DatasetReader

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Flags
from geocrack.raster.bands import Values

Key = tuple[str, Box]
"""An opened file's token, and a part of the file."""


class Pixels(NamedTuple):
    """A window of a file, as it is stored."""

    values: Values
    hidden: Flags | None
    """Where the file says outright that it has no data. None means nowhere."""

    @property
    def size_bytes(self) -> int:
        return self.values.nbytes + (0 if self.hidden is None else self.hidden.nbytes)

    def copy(self, index: tuple[slice, slice]) -> "Pixels":
        hidden = None if self.hidden is None else self.hidden[index].copy()
        return Pixels(self.values[index].copy(), hidden)


class Handles:
    """Open datasets, each lent to one thread at a time."""

    def __init__(self, most_idle: int) -> None:
        self._most_idle = most_idle
        self._idle: list[tuple[str, DatasetReader]] = []
        self._lock = threading.Lock()

    @contextmanager
    def lend(self, token: str, open_new: Callable[[], DatasetReader]) -> Iterator[DatasetReader]:
        with self._lock:
            entry = next((entry for entry in reversed(self._idle) if entry[0] == token), None)
            if entry:
                self._idle.remove(entry)
        dataset = entry[1] if entry else open_new()
        try:
            yield dataset
        except BaseException:
            dataset.close()  # after an error, GDAL may hand out the broken block in silence
            raise
        with self._lock:
            self._idle.append((token, dataset))
            if len(self._idle) > self._most_idle:
                self._idle.pop(0)[1].close()

    def forget(self, token: str) -> None:
        with self._lock:
            for entry in [entry for entry in self._idle if entry[0].startswith(token)]:
                self._idle.remove(entry)
                entry[1].close()


class MemoryCache:
    """Decoded pixels. The least recently used go first."""

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self._held_bytes = 0
        self._entries: OrderedDict[Key, Pixels] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Key) -> Pixels | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: Key, pixels: Pixels) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = pixels
                self._held_bytes += pixels.size_bytes
            while self._held_bytes > self.budget_bytes:
                self._held_bytes -= self._entries.popitem(last=False)[1].size_bytes

    def forget(self, token: str) -> None:
        with self._lock:
            for key in [key for key in self._entries if key[0] == token]:
                self._held_bytes -= self._entries.pop(key).size_bytes


class Spool:
    """Decoded pixels in a nameless temporary file, written as a ring. The oldest go first."""

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self._file: IO[bytes] | None = None
        self._written = 0
        """Counted on through every turn of the ring."""
        self._starts: OrderedDict[Key, int] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Key) -> Pixels | None:
        with self._lock:
            if self._file is None or key not in self._starts:
                return None
            self._file.seek(self._starts[key] % self.budget_bytes)
            return pickle.load(self._file)

    def put(self, key: Key, pixels: Pixels) -> None:
        data = pickle.dumps(pixels, protocol=5)
        with self._lock:
            room = self.budget_bytes - self._written % self.budget_bytes
            start = self._written + (room if len(data) > room else 0)
            self._written = start + len(data)
            self._starts.pop(key, None)
            lost = self._written - self.budget_bytes
            while self._starts and next(iter(self._starts.values())) < lost:
                self._starts.popitem(last=False)
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.seek(start % self.budget_bytes)
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise GeocrackError(
                    tempfile.gettempdir(),
                    f"decoded rows cannot be kept there ({error.strerror})",
                    "Free 2 GB there, set TMPDIR to another drive, or use a tiled GeoTIFF",
                ) from error
            self._starts[key] = start

    def forget(self, token: str) -> None:
        with self._lock:
            for key in [key for key in self._starts if key[0] == token]:
                del self._starts[key]
            if self._file and not self._starts:
                self._file.close()
                self._file, self._written = None, 0


class Caches:
    """All that is kept, by the token of the `Decoder` that it belongs to."""

    def __init__(self) -> None:
        self.handles = Handles(most_idle=48)
        self.memory = MemoryCache(budget_bytes=160 << 20)
        self.spool = Spool(budget_bytes=2 << 30)
        self._locks = [threading.Lock() for _ in range(64)]

    def lock(self, key: Key) -> threading.Lock:
        """Held while a part is decoded, so that other threads wait and do not decode it too."""
        return self._locks[hash(key) % len(self._locks)]

    def forget(self, token: str) -> None:
        for cache in (self.handles, self.memory, self.spool):
            cache.forget(token)


CACHES = Caches()
