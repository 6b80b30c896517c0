"""Reading back the tiles of a result's map, which may number a million."""

import base64
import os
import re
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from geocrack.core.pixels import Bytes, Ints
from geocrack.results.imagery.write import FOLDER
from geocrack.results.webmap.page import read_page

_NAME = re.compile(r"(\d+)/(\d+)_(\d+)_(\d+)_(\d+)_(\d+)\.jpg")


class Tiles:
    """They lie in a folder, or in the page itself. A result may also be sent with neither."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._embedded: dict[str, str] = {}
        parts = [
            _listed([f"{view.name}/{entry.name}" for entry in os.scandir(view)])
            for view in folder.glob(f"{FOLDER}/*/")
        ]
        if not any(map(len, parts)):
            with suppress(OSError, ValueError):
                self._embedded = read_page(folder / "map.html")["embedded"]
            parts = [_listed([name.removeprefix(f"{FOLDER}/") for name in self._embedded])]
        rows = np.concatenate(parts)
        rows = rows[np.lexsort(rows.T[::-1])]
        self.table, self.is_masked = rows[:, :-1], rows[:, -1] > 0
        """For each tile: its picture, its step, and its top, left, bottom and right."""

    def is_copy_of(self, other: "Tiles") -> bool:
        sampled = range(0, len(self.table), len(self.table) // 20 + 1)
        is_alike = np.array_equal(self.table, other.table)
        return is_alike and all(self._read(t, "jpg") == other._read(t, "jpg") for t in sampled)

    def colour(self, tile: int) -> Bytes | None:
        """None if it is damaged."""
        return self._decoded(tile, "jpg", cv2.IMREAD_COLOR)

    def grey(self, tile: int) -> Bytes | None:
        """Zero where there is no ground, and only there."""
        if (image := self._decoded(tile, "jpg", cv2.IMREAD_GRAYSCALE)) is None:
            return None
        cv2.max(image, 1, image)
        return image if (ground := self.ground(tile)) is None else image & ground

    def ground(self, tile: int) -> Bytes | None:
        """Zero on a tile's collar, where another picture may show the ground. None with none."""
        return self._decoded(tile, "png", cv2.IMREAD_GRAYSCALE) if self.is_masked[tile] else None

    def _decoded(self, tile: int, suffix: str, mode: int) -> Bytes | None:
        content = np.frombuffer(self._read(tile, suffix), np.uint8)
        return cv2.imdecode(content, mode) if content.size else None

    def _read(self, tile: int, suffix: str) -> bytes:
        view, *numbers = self.table[tile].tolist()
        name = f"{FOLDER}/{view}/{'_'.join(map(str, numbers))}.{suffix}"
        if self._embedded:
            return base64.b64decode(self._embedded[name])
        return (self._folder / name).read_bytes()


def _listed(names: list[str]) -> Ints:
    """The numbers in each JPEG's name, and whether it has a mask."""
    masked = {name[:-3] + "jpg" for name in names if name.endswith(".png")}
    found = filter(None, map(_NAME.fullmatch, names))
    rows = ((*map(int, match.groups()), match[0] in masked) for match in found)
    return np.fromiter(rows, np.dtype((np.int32, 7)))
