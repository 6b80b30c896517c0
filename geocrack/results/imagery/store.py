"""The one store of a result's imagery: JPEG tiles in each input's own pixel grid.

The store is the result's folder `imagery`. It holds `index.json`, which places each input on the
map, and files named `<input>/<step>_<top>_<left>_<bottom>_<right>.jpg`. A tile has one pixel for
every `step` by `step` pixels of its input, and the tiles of one step form a level. The base level
covers all valid pixels. Full-size tiles lie only around cracks, unless the input is small, and
coarser levels serve the web map. JPEG has no transparency, so a tile with nodata has a one-bit PNG
of the same name beside it.
"""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, ImageWindow, Ints
from geocrack.geo.frame import IDENTITY, Frame, as_matrix, linear_part

INDEX = "index.json"
BASE_STEPS = (1, 2, 4)
"""The steps that a base level can have. A crack still shows at each of them."""

_FORMAT_VERSION = 1
_JPEG_NAME = re.compile(r"(\d+)/(\d+)_(\d+)_(\d+)_(\d+)_(\d+)\.jpg")
_MATRICES = ("step_m", "stretch", "upright")
_TILES_COMPARED = 20
"""How many tiles must be equal, byte for byte, for two stores to count as copies. By judgement."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ImagerySource:
    """One input raster whose pixels a result stores."""

    index: int
    """Its place among the `sources` of the result's summary."""
    frame: Frame
    region: shapely.Geometry | None = None
    """The area of interest, in pixel coordinates. Nothing outside it is stored."""

    @property
    def box(self) -> Box:
        """All of its pixels."""
        return Box(0, 0, *self.frame.shape)


class ImageryTile(NamedTuple):
    """One JPEG of the store, which shows `box` of an input, reduced by `step`."""

    source: int
    step: int
    box: Box
    is_masked: bool

    @property
    def names(self) -> list[str]:
        """Its JPEG and any mask, relative to the store. imagery.js builds the same names."""
        stem = f"{self.source}/{self.step}_" + "_".join(map(str, self.box))
        return [f"{stem}.jpg", f"{stem}.png"] if self.is_masked else [f"{stem}.jpg"]


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageryStore:
    """A result's stored tiles, for reading. `open_imagery` gives the store of any result."""

    folder: Path
    sources: Mapping[int, ImagerySource] = field(default_factory=dict)
    table: Ints = field(default_factory=lambda: tile_table([]))
    """A row for each tile: source, step, top, left, bottom, right, and 1 if it is masked."""
    is_missing: bool = False
    """Whether the result had imagery of which some, or all, is no longer there."""
    in_memory: Mapping[str, bytes] = field(default_factory=dict)
    """Files that are read from here, and not from `folder`."""

    @cached_property
    def levels(self) -> dict[int, dict[int, Ints]]:
        """For each source, and each of its steps from fine to coarse, the rows of `table`."""
        keys, starts = np.unique(self.table[:, :2], axis=0, return_index=True)
        groups = np.split(np.arange(len(self.table)), starts[1:])
        levels: dict[int, dict[int, Ints]] = {index: {} for index in self.sources}
        for (source, step), rows in zip(keys.tolist(), groups, strict=False):
            if source in levels:
                levels[source][step] = rows
        return {source: steps for source, steps in levels.items() if steps}

    def base_step(self, source: int) -> int:
        """Return the step of the finest level that covers all of a source's valid pixels."""
        levels = self.levels[source]
        return max(BASE_STEPS, key=lambda step: self.area_px(levels.get(step, [])))

    def area_px(self, rows: Ints | list[int]) -> float:
        """Return how many pixels of their input some tiles cover."""
        top, left, bottom, right = self.table[rows, 2:6].T.astype(float)
        return float((bottom - top) @ (right - left))

    def tile(self, row: int) -> ImageryTile:
        """Return the tile in a row of `table`."""
        source, step, *edges, is_masked = self.table[row].tolist()
        return ImageryTile(source, step, Box(*edges), bool(is_masked))

    def meeting(self, rows: Ints, box: Box) -> Ints:
        """Return those of some rows whose tiles overlap `box`."""
        top, left, bottom, right = self.table[rows, 2:6].T
        is_near = (top < box.bottom) & (bottom > box.top) & (left < box.right) & (right > box.left)
        return rows[is_near]

    def names(self, rows: Ints) -> Iterator[str]:
        """Yield the names of the files of some tiles."""
        for row in rows:
            yield from self.tile(row).names

    def read_file(self, name: str) -> bytes:
        """Return the content of one of the store's files."""
        return self.in_memory.get(name) or (self.folder / name).read_bytes()

    def read_tile(self, row: int, *, grey: bool = False) -> tuple[Bytes, Bytes | None] | None:
        """Return a tile's RGB or grey pixels and any mask, or None if its files are damaged.

        The mask is 255 on valid pixels and 0 on nodata.
        """
        jpeg, *png = self.tile(row).names
        image = self._decode(jpeg, cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR)
        mask = self._decode(png[0], cv2.IMREAD_GRAYSCALE) if png else None
        if image is None or (png and mask is None):
            return None
        return image if grey else cv2.cvtColor(image, cv2.COLOR_BGR2RGB), mask

    def read_window(self, source: int, box: Box, step: int = 1) -> ImageWindow:
        """Return `box` of an input from the level of `step`, in that level's own pixels.

        Pixels that the level does not hold are not valid.
        """
        window = box.reduced(step)
        rgb = np.zeros((*window.shape, 3), np.uint8)
        valid = np.zeros(window.shape, bool)
        level = self.levels.get(source, {}).get(step, np.arange(0))
        for row in self.meeting(level, box):
            if decoded := self.read_tile(row):
                image, mask = decoded
                tile = self.tile(row).box.reduced(step)
                shared = tile.clipped(window)
                in_tile = shared.within(tile)
                rgb[shared.within(window)] = image[in_tile]
                valid[shared.within(window)] = True if mask is None else mask[in_tile] > 0
        return ImageWindow(box=window, rgb=rgb, valid=valid)

    def is_copy_of(self, other: "ImageryStore") -> bool:
        """Return whether both hold the same image, judged by a sample of their tiles."""
        if self.is_missing or other.is_missing or not np.array_equal(self.table, other.table):
            return False
        sample = np.arange(0, len(self.table), len(self.table) // _TILES_COMPARED + 1)
        return all(self.read_file(name) == other.read_file(name) for name in self.names(sample))

    def _decode(self, name: str, mode: int) -> Bytes | None:
        content = np.frombuffer(self.read_file(name), np.uint8)
        return cv2.imdecode(content, mode) if content.size else None


def tile_files(folder: Path) -> list[str]:
    """Return the names of the files in a store's numbered subfolders."""
    subfolders = [each for each in folder.glob("*/") if each.name.isdigit() and each.is_dir()]
    return [f"{each.name}/{entry.name}" for each in subfolders for entry in os.scandir(each)]


def tile_table(names: Collection[str]) -> Ints:
    """Return the sorted `ImageryStore.table` of the tiles among some files."""
    masked = {name.removesuffix("png") + "jpg" for name in names if name.endswith(".png")}
    matches = filter(None, map(_JPEG_NAME.fullmatch, names))
    rows = ((*map(int, match.groups()), match[0] in masked) for match in matches)
    table = np.array(list(rows), np.int32).reshape(-1, 7)
    return table[np.lexsort(table.T[::-1])]


def file_count(table: Ints) -> int:
    """Return how many files the tiles of a table have, with their masks."""
    return len(table) + int(table[:, -1].sum())


def write_index(folder: Path, store: ImageryStore) -> None:
    """Write into `folder` the index of a store: where its sources lie, and its number of files."""
    index = {
        "format_version": _FORMAT_VERSION,
        "files": file_count(store.table) + store.is_missing,
        "sources": [_source_to_json(source) for source in store.sources.values()],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / INDEX).write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")


def read_store(folder: Path) -> ImageryStore:
    """Return the store in `folder`. With no readable index, it is empty and `is_missing`."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        sources = {each["index"]: _source_from_json(each) for each in index["sources"]}
        table = tile_table(tile_files(folder))
        is_missing = file_count(table) < index["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return ImageryStore(folder=folder, is_missing=True)
    return ImageryStore(folder=folder, sources=sources, table=table, is_missing=is_missing)


def frame_from_summary(summary: dict[str, Any], index: int, layer_crs: CRS | None) -> Frame:
    """Rebuild an input's frame from the summary, which names a CRS but does not define it."""
    source = summary["sources"][index]
    transform = Affine(*source["transform"])
    is_layer_crs = index == 0 or source["crs"] == summary["sources"][0]["crs"]
    metres_per_unit = source.get("metres_per_unit")
    return Frame(
        shape=(source["height_px"], source["width_px"]),
        transform=transform,
        crs=layer_crs if is_layer_crs else CRS(source["crs"]),
        step_m=metres_per_unit and as_matrix(metres_per_unit @ linear_part(transform)),
        stretch=IDENTITY if metres_per_unit else as_matrix(source.get("stretch", IDENTITY)),
    )


def _source_to_json(source: ImagerySource) -> dict[str, Any]:
    frame = source.frame
    return {
        "index": source.index,
        "shape": [int(side) for side in frame.shape],
        "transform": frame.transform[:6],
        "crs": frame.crs and frame.crs.to_wkt(),
        **{name: getattr(frame, name) for name in _MATRICES},
    }


def _source_from_json(source: dict[str, Any]) -> ImagerySource:
    matrices: dict[str, Any] = {name: as_matrix(source[name]) for name in _MATRICES if source[name]}
    frame = Frame(
        shape=tuple(source["shape"]),
        transform=Affine(*source["transform"]),
        crs=source["crs"] and CRS(source["crs"]),
        **matrices,
    )
    return ImagerySource(index=source["index"], frame=frame)
