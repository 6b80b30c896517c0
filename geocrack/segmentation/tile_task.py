"""The one pass over a tile: read it, segment it, trace it, and keep only what the result needs."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from geocrack.core.cells import cells_of, per_cell
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, ImageWindow, ProbabilityMap
from geocrack.geo.frame import IDENTITY
from geocrack.inference import AdjustedSegmenter
from geocrack.raster import Image
from geocrack.raster.base import Raster
from geocrack.results.imagery.write import ImagerySource, tile_imagery
from geocrack.runner import Arrays
from geocrack.segmentation.coverage import surveyed_in
from geocrack.segmentation.outlines import Outlines
from geocrack.segmentation.pattern_areas import least_probability, pattern_cells, pieces_in
from geocrack.segmentation.tiling import STEP_PX, cropped, tiles_of
from geocrack.tracing import IMAGE_HALO_PX, MASK_HALO_PX, SMALLEST_WIDTH_PX, Fragments, trace_tile
from geocrack.tracing.fragments import VERTEX

_IMAGERY_PREFIX = "imagery:"


class TileSegmenter(Protocol):
    """Whatever says where the cracks are: a network, or a mask that was made elsewhere."""

    @property
    def halo_px(self) -> int:
        """How far past a box it needs to see the image."""

    def __call__(self, window: Any, box: Box, /) -> ProbabilityMap:
        """Return the probabilities in `box` of an `ImageWindow`. A mask may be given None."""


@dataclass(frozen=True, kw_only=True)
class InputRaster:
    """One grid of pixels whose cracks are to be found."""

    raster: Raster
    """What gives the grid: the image when segmenting, and the mask when tracing."""
    image: Image | None
    segmenter: TileSegmenter
    index: int = 0
    """Its place among the inputs of its result."""

    @property
    def halo_px(self) -> int:
        """How far past a tile the image is read, for the segmenter and for measuring widths."""
        return max(IMAGE_HALO_PX, MASK_HALO_PX + self.segmenter.halo_px)

    @property
    def adjustment(self) -> dict[str, float | None]:
        """How the image is shrunk and brightened for a network, as the summary records it."""
        names = ("downscale", "wide_downscale", "gain")
        is_adjusted = isinstance(self.segmenter, AdjustedSegmenter)
        return {name: getattr(self.segmenter, name) for name in names} if is_adjusted else {}

    @property
    def downscale(self) -> int:
        """How many times smaller the segmenter sees it."""
        return self.segmenter.downscale if isinstance(self.segmenter, AdjustedSegmenter) else 1

    @property
    def smallest_width_px(self) -> float:
        """The narrowest crack that can be found where the imagery is at its best."""
        return SMALLEST_WIDTH_PX * max(self.raster.resolution_px, self.downscale)

    @property
    def least_pattern(self) -> float:
        """The probability from which a cell is part of an area of pattern cracking."""
        return least_probability(self.raster.frame.pixel_mm)

    @property
    def is_ground(self) -> bool:
        """Whether it is known to look down on level ground, and not at a wall or a slope."""
        frame = self.raster.frame
        return frame.stretch == IDENTITY and (frame.on_earth or bool(self.raster.centre_line))

    @property
    def imagery(self) -> ImagerySource:
        """Its entry in the result's stored imagery."""
        return ImagerySource(index=self.index, frame=self.raster.frame, region=self.raster.region)

    def tiles(self, tile_px: int) -> list[Box]:
        """Return tiles that cover all of it, except what is known to be empty without decoding."""
        is_empty = (self.image or self.raster).is_empty
        return tiles_of(self.raster.box, tile_px, self.halo_px, is_empty)

    def close(self) -> None:
        """Close its files."""
        self.raster.close()
        if self.image:
            self.image.close()


@dataclass(frozen=True, kw_only=True)
class TileResult:
    """What is kept of a tile after the pass."""

    fragments: Fragments
    """Centre lines with their readings, to be joined to those of the neighbouring tiles."""
    surveyed: Outlines
    """Where a crack would have been found, and how narrow a one."""
    patterns: Outlines
    """Pieces of areas of pattern cracking, with their probability."""
    mask_bits: Bytes
    """The crack mask at one bit a pixel. It has no rows unless a mask was asked for."""

    def mask_strips(self, tile: Box) -> Iterator[tuple[Box, Bytes]]:
        """Yield the crack mask as bytes of 0 and 255, a strip of rows at a time."""
        for top in range(tile.top, tile.bottom, STEP_PX):
            strip = tile._replace(top=top, bottom=min(top + STEP_PX, tile.bottom))
            rows, _ = strip.within(tile)
            flags = np.unpackbits(self.mask_bits[rows], axis=1, count=tile.shape[1])
            yield strip, flags * np.uint8(255)

    def to_arrays(self) -> Arrays:
        """Return it as plain arrays, which the journal can store."""
        return {
            "vertices": np.frombuffer(self.fragments.vertices.tobytes(), np.uint8),
            "links": np.ascontiguousarray(self.fragments.links),
            "seams": np.ascontiguousarray(self.fragments.seams),
            "has_image": np.array([self.fragments.has_image]),
            "mask": self.mask_bits,
            **self.surveyed.to_arrays("surveyed"),
            **self.patterns.to_arrays("patterns"),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "TileResult":
        """Rebuild a result from what `to_arrays` returned."""
        fragments = Fragments(
            vertices=np.frombuffer(arrays["vertices"].tobytes(), VERTEX),
            links=arrays["links"],
            seams=arrays["seams"],
            has_image=bool(arrays["has_image"][0]),
        )
        return cls(
            fragments=fragments,
            surveyed=Outlines.from_arrays(arrays, "surveyed"),
            patterns=Outlines.from_arrays(arrays, "patterns"),
            mask_bits=arrays["mask"],
        )


@dataclass(frozen=True, kw_only=True)
class TileTask:
    """The work on one tile. It pickles, so any thread, process or machine can do it."""

    input: InputRaster
    tile: Box
    threshold: float
    with_mask: bool
    fingerprint: str
    """Changes with the input's files and with every setting."""
    folder: Path
    """The folder in which the result is being made."""

    @property
    def key(self) -> str:
        """The name under which the journal keeps its outcome, for a run that is resumed."""
        return hashlib.sha256(f"{self.fingerprint}{self.tile}".encode()).hexdigest()

    def __call__(self) -> Arrays:
        """Return the arrays of a `TileResult` and the tile's imagery. None if all is nodata."""
        extent = self.input.raster.box
        with_halo = self.tile.grown(self.input.halo_px).clipped(extent)
        window = self.input.image.read(with_halo) if self.input.image else None
        core = _valid_part(self.tile, window)
        if core is None:
            return {}

        probabilities = self.input.segmenter(window, core.grown(MASK_HALO_PX).clipped(extent))
        cell_peaks = replace(probabilities, crack=per_cell(probabilities.crack, np.maximum))
        patterns = pattern_cells(probabilities, window, self.input.least_pattern)
        crack_cells = cell_peaks.is_crack(self.threshold) | (patterns > 0)
        result = TileResult(
            fragments=trace_tile(core, probabilities, window, self.threshold),
            surveyed=surveyed_in(
                core,
                probabilities,
                window,
                crack_cells,
                is_ground=self.input.is_ground,
                resolution_px=self.input.smallest_width_px / SMALLEST_WIDTH_PX,
            ),
            patterns=pieces_in(core, patterns, probabilities.box),
            mask_bits=self._mask_bits(core, probabilities),
        )
        arrays = result.to_arrays()
        if window:
            own_cells = crack_cells[cells_of(core, probabilities.box)]
            for name, content in tile_imagery(self.input.imagery, core, window, own_cells).items():
                arrays[_IMAGERY_PREFIX + name] = np.frombuffer(content, np.uint8)
        return arrays

    def unload(self, arrays: Arrays) -> Arrays:
        """Write the imagery among `arrays` into the result's folder, and return the rest."""
        imagery = {name for name in arrays if name.startswith(_IMAGERY_PREFIX)}
        paths = {name: self.folder / name.removeprefix(_IMAGERY_PREFIX) for name in imagery}
        for folder in {path.parent for path in paths.values()}:
            folder.mkdir(parents=True, exist_ok=True)
        for name, path in paths.items():
            path.write_bytes(arrays[name].tobytes())
        return {name: values for name, values in arrays.items() if name not in imagery}

    def _mask_bits(self, core: Box, probabilities: ProbabilityMap) -> Bytes:
        if not self.with_mask:
            return np.zeros((0, 0), np.uint8)
        mask = np.zeros(self.tile.shape, bool)
        is_crack = probabilities.is_crack(self.threshold)
        mask[core.within(self.tile)] = is_crack[core.within(probabilities.box)]
        self.input.raster.clip(mask, self.tile)
        return np.packbits(mask, axis=1)


def _valid_part(tile: Box, window: ImageWindow | None) -> Box | None:
    """Crop a tile to its valid pixels, which some files reveal only once they are decoded."""
    if window is None or window.valid is None:
        return tile
    valid = window.valid
    return cropped(tile, lambda square: not valid[square.within(window.box)].any())
