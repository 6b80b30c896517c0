"""Finished blocks, kept on disk so that an interrupted run can go on."""

import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

Arrays = dict[str, np.ndarray]

_WORTH_KEEPING_S = 3.0


class Journal:
    """A folder with one file a block, named by a key that covers all that the block depends on.

    A changed input or setting has other keys, so it is never resumed into. A run writes nothing
    in its first seconds: small jobs are quicker to repeat than to record.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._opens = time.monotonic() + _WORTH_KEEPING_S

    @property
    def has_blocks(self) -> bool:
        return self._folder.exists()

    def get(self, key: str) -> Arrays | None:
        """None too for a file that a power cut left incomplete."""
        try:
            stored = (self._folder / key).read_bytes()
        except FileNotFoundError:
            return None
        content = stored[4:]
        return safetensors.numpy.load(content) if stored[:4] == _checksum(content) else None

    def put(self, key: str, arrays: Arrays) -> None:
        if time.monotonic() >= self._opens:
            content = safetensors.numpy.save(arrays)
            self._folder.mkdir(exist_ok=True)
            with (self._folder / key).open("wb") as file:
                file.writelines([_checksum(content), content])

    def discard(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._folder)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(4)
