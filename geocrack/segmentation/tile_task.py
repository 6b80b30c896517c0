"""The one pass over a block: read it, find and trace its cracks, and keep only what is needed."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat, zip_longest
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import shapely

from geocrack import runner
from geocrack.core.cells import cells_of, per_cell, spread
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Flags, Handover, ImageWindow, ProbabilityMap
from geocrack.raster import Image
from geocrack.raster.base import Raster
from geocrack.raster.decoder import tiles_under
from geocrack.results.imagery.write import Backdrop, tile_imagery
from geocrack.results.manifest import Manifest, digest_of
from geocrack.runner import Arrays
from geocrack.segmentation.coverage import polygons, seen_in
from geocrack.segmentation.tiling import STEP_PX, covering, ground_in, widened
from geocrack.tracing import IMAGE_HALO_PX, MASK_HALO_PX, Fragments, trace_tile
from geocrack.tracing.fragments import HALO_CELLS, VERTEX

_IMAGERY = "imagery:"
_QUICK_TILES = (4, 2)
"""The height and width of a quick finder's blocks, whose parts hand on what they share."""


class Finder(Protocol):
    """A network, or a mask made elsewhere."""

    @property
    def halo_px(self) -> int:
        """How far past a box it looks at the picture."""

    @property
    def is_quick(self) -> bool:
        """Whether it gets through a block of several tiles in seconds."""

    def __call__(
        self, patch: ImageWindow | None, box: Box, wanted: Flags, handover: Handover, /
    ) -> ProbabilityMap:
        """It may skip the cells of `box` that are not `wanted`."""


def halo_for(finder_halo_px: int) -> int:
    """How far past its core a block is read."""
    return max(IMAGE_HALO_PX, MASK_HALO_PX + finder_halo_px)


@dataclass(frozen=True, kw_only=True)
class Subject:
    """One grid of pixels to be surveyed."""

    view: Raster
    picture: Image | None
    finder: Finder
    index: int = 0
    """Its place among the subjects of its result."""

    @property
    def imagery(self) -> Backdrop:
        return Backdrop(self.index, self.view.name, self.view.box, self.view.frame)

    def blocks(self, tile_px: int) -> list[Box]:
        """Those that hold ground."""
        down, across = _QUICK_TILES if self.finder.is_quick else (1, 1)
        down = max(min(down, self.view.rows_kept // tile_px), 1)
        grid = tiles_under(self.view.box, (down * tile_px, across * tile_px), self.view.box)
        return widened(list(grid), self.is_empty)

    def is_empty(self, core: Box) -> bool:
        return (self.picture or self.view).is_empty(core)

    def close(self) -> None:
        self.view.close()
        if self.picture:
            self.picture.close()


@dataclass(frozen=True, kw_only=True)
class Block:
    """What is left of a block after the pass."""

    fragments: Fragments
    seen: shapely.Geometry
    files: Manifest
    """Of the map's imagery, which is already in the result's folder."""
    mask_bits: Bytes

    def masks(self, core: Box) -> Iterator[tuple[Box, Bytes]]:
        """A few rows at a time."""
        for rows in tiles_under(core, (STEP_PX, core.right), core):
            bits = self.mask_bits[rows.within(core)[0]]
            yield rows, np.unpackbits(bits, axis=1, count=core.shape[1]) * np.uint8(255)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Block":
        return cls(
            fragments=Fragments(
                vertices=np.frombuffer(arrays["vertices"].tobytes(), VERTEX),
                links=arrays["links"],
                seams=arrays["seams"],
                pictured=bool(arrays["pictured"][0]),
            ),
            seen=shapely.from_wkb(arrays["seen"].tobytes()),
            files=json.loads(arrays["files"].tobytes()),
            mask_bits=arrays["mask"],
        )


class _Part(NamedTuple):
    fragments: Fragments
    seen: shapely.Geometry
    imagery: dict[str, bytes]


@dataclass(frozen=True, kw_only=True)
class TileTask:
    subject: Subject
    core: Box
    tile_px: int
    """A part of the block has at most the pixels of a square of this side."""
    threshold: float
    with_mask: bool
    fingerprint: str
    """Of the subject's files and of every setting."""
    folder: Path

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.fingerprint}{self.core}".encode()).hexdigest()

    def __call__(self) -> Arrays:
        rows, columns = self.core.shape if self.with_mask else (0, 0)
        mask_bits = np.zeros((rows, -(-columns // 8)), np.uint8)
        picture, halo_px = self.subject.picture, halo_for(self.subject.finder.halo_px)
        ground = list(ground_in(self.core, self.subject.is_empty))
        cores = covering(ground, halo_px, self.tile_px**2)
        boxes = (core.grown(halo_px).clipped(self.subject.view.box) for core in cores)
        patches = picture.read_each(boxes, runner.empty_for_parent) if picture else repeat(None)
        handover, parts = Handover(), []
        for core, below in zip_longest(cores, cores[1:]):
            runner.stop_if_closed()
            handover.next_box = below and self._evidence_box(below)
            if part := self._part(core, next(patches), ground, handover, mask_bits):
                parts.append(part)
        if not parts:
            return {}
        fragments = Fragments.merge(part.fragments for part in parts)
        seen = shapely.MultiPolygon(list(polygons([part.seen for part in parts])))
        blobs = {_IMAGERY + name: file for part in parts for name, file in part.imagery.items()}
        blobs |= {"vertices": fragments.vertices.tobytes(), "seen": seen.wkb}
        return {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()} | {
            "links": np.ascontiguousarray(fragments.links),
            "seams": np.ascontiguousarray(fragments.seams),
            "pictured": np.array([fragments.pictured]),
            "mask": mask_bits,
        }

    def unload(self, arrays: Arrays) -> Arrays:
        """Write the imagery, and give what `Block` is made from."""
        if not arrays:
            return arrays
        names = [name for name in arrays if name.startswith(_IMAGERY)]
        imagery = {name.removeprefix(_IMAGERY): arrays.pop(name).tobytes() for name in names}
        for folder in {name.rpartition("/")[0] for name in imagery}:
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
        for name, content in imagery.items():
            (self.folder / name).write_bytes(content)
        files = json.dumps({name: digest_of(content) for name, content in imagery.items()})
        return arrays | {"files": np.frombuffer(files.encode(), np.uint8)}

    def _evidence_box(self, core: Box) -> Box:
        return core.grown(MASK_HALO_PX).clipped(self.subject.view.box)

    def _part(
        self,
        core: Box,
        patch: ImageWindow | None,
        ground: list[Box],
        handover: Handover,
        mask_bits: Bytes,
    ) -> _Part | None:
        subject = self.subject
        if patch and patch.valid is not None and not patch.valid[core.within(patch.box)].any():
            return None
        box = self._evidence_box(core)
        wanted = _wanted(box, [row for row in ground if row.clipped(core).area_px], patch)
        evidence = runner.in_parent(subject.finder, patch, box, wanted, handover)
        peaks = replace(evidence, crack=per_cell(evidence.crack, np.maximum))
        cracked = peaks.is_crack(self.threshold)
        if self.with_mask:
            mask = evidence.is_crack(self.threshold)[core.within(box)]
            subject.view.clip(mask, core)
            (rows, columns), bits = core.within(self.core), np.packbits(mask, axis=1)
            mask_bits[rows, columns.start // 8 :][:, : bits.shape[1]] = bits
        fragments, imagery = trace_tile(core, evidence, patch, self.threshold), {}
        if patch and subject.picture:
            detail, jpegs_of = cracked[cells_of(core, box)], subject.picture.jpegs_of
            imagery = tile_imagery(subject.imagery, core, patch, detail, jpegs_of)
        return _Part(fragments, seen_in(core, evidence, patch, cracked), imagery)


def _wanted(box: Box, ground: list[Box], patch: ImageWindow | None) -> Flags:
    """The cells of `box` whose evidence bears on the cracks or the coverage of `ground`."""
    wanted = np.zeros(box.reduced(CELL_PX).shape, bool)
    for row in ground:
        wanted[cells_of(row.grown(MASK_HALO_PX).clipped(box), box)] = True
    if patch and patch.valid is not None:
        has_ground = per_cell(patch.valid[box.within(patch.box)], np.maximum)
        wanted &= spread(has_ground, HALO_CELLS // 2)
    return wanted
