"""An image with its labels, read a tile at a time, whatever form the labels came in."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes, Floats
from geocrack.geo import Scale
from geocrack.raster import Header, Image, open_image
from geocrack.training.label_mask import Label, LabelledTile

SCORING_HALO_PX = 288
"""How much of its surroundings a scored tile is shown with: all that fast-unet sees."""


class LabelSource(Protocol):
    """The labels of one image."""

    def labels_in(self, box: Box) -> set[Label]:
        """The kinds of label in a window. An empty set means that nobody labelled it."""

    def label_mask(self, box: Box) -> Bytes:
        """The label mask of a window."""

    def close(self) -> None:
        """Free any open file. Reading opens it again."""


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelledImage:
    """An image and its labels. Neither holds pixels in memory between reads."""

    name: str
    files: tuple[Path, ...]
    """The image's files, and then those of its labels."""
    raster: Image | Header
    """A plain file is known only by its header until it is read."""
    labels: LabelSource

    @property
    def box(self) -> Box:
        """The whole image."""
        return self.raster.box

    def labelled_boxes(self, side_px: int) -> dict[Box, set[Label]]:
        """Cut it into even tiles of up to about `side_px`, and return those with labels."""
        rows, columns = (_spans(length_px, side_px) for length_px in self.box.shape)
        boxes = (Box(top, left, bottom, right) for top, bottom in rows for left, right in columns)
        with closing(self.labels):
            return {box: labels for box in boxes if (labels := self.labels.labels_in(box))}

    def read_tiles(self, cores: Iterable[Box], halo_px: int = 0) -> Iterator[LabelledTile]:
        """Read each of the boxes that has valid pixels, with a halo around it."""
        image = open_image([self.raster]) if isinstance(self.raster, Header) else self.raster
        with image, closing(self.labels):
            for core in cores:
                if image.is_empty(core):
                    continue
                box = core.grown(halo_px).clipped(self.box)
                window = image.read(box)
                label_mask = self.labels.label_mask(box)
                if image.region is not None:
                    label_mask[paint([(image.region, 1)], box, fill=0) == 0] = Label.UNKNOWN
                place = "" if core == self.box else f" at {core.left}, {core.top}"
                yield LabelledTile(
                    name=self.name + place,
                    rgb=window.rgb,
                    label_mask=label_mask,
                    valid=window.valid,
                    pixel_mm=image.frame.pixel_mm,
                    core=core.shifted(-box.top, -box.left),
                )


def _spans(length_px: int, side_px: int) -> list[tuple[int, int]]:
    """The starts and ends of even parts of a length. They start on the network's cells."""
    starts = np.linspace(0, length_px, -(-length_px // side_px), endpoint=False)
    return list(pairwise([*(int(start) // CELL_PX * CELL_PX for start in starts), length_px]))


def paint(areas: Sequence[tuple[shapely.Geometry, int]], box: Box, fill: int) -> Bytes:
    """Rasterise areas in pixel coordinates over `fill`, each with its value and the last on top."""
    values = np.full(box.shape, fill, np.uint8)
    if areas := [(area, int(value)) for area, value in areas if not area.is_empty]:
        rasterize(areas, out=values, transform=Affine.translation(box.left, box.top))
    return values


def to_upright(image: Header) -> Floats:
    """The matrix from a photo's stored pixels to the photo as its EXIF orientation shows it."""
    if image.georeference:
        return np.eye(2)
    frame, _ = image.frame(Scale(), image.box.shape)
    return np.diag([1, -1]) @ frame.to_upright
