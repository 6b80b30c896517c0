"""Rectangles of pixels.

Pixel coordinates are (x, y) = (column, row), with (0, 0) at the top-left corner of the first
pixel, so that pixel's centre is (0.5, 0.5).
"""

from collections.abc import Sequence
from typing import NamedTuple

TILE_PX = 2304
"""By default, a core of `segment` holds as many pixels at once as a square of this side."""


class Box(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, without the last of each."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        top, left, bottom, right = self
        return bottom - top if bottom > top else 0, right - left if right > left else 0

    @property
    def area_px(self) -> int:
        rows, columns = self.shape
        return rows * columns

    def grown(self, margin_px: int) -> "Box":
        top, left, bottom, right = self
        return Box(top - margin_px, left - margin_px, bottom + margin_px, right + margin_px)

    def shifted(self, rows: int, columns: int) -> "Box":
        return Box(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def clipped(self, other: "Box") -> "Box":
        """The part inside `other`, with no area where they do not meet."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Box(top, left, max(bottom, top), max(right, left))

    def without(self, other: "Box | None") -> list["Box"]:
        """Boxes that cover what is left of this one."""
        parts = [self]
        if other and (other := other.clipped(self)).area_px:
            parts = [
                self._replace(bottom=other.top),
                other._replace(left=self.left, right=other.left),
                other._replace(left=other.right, right=self.right),
                self._replace(top=other.bottom),
            ]
        return [part for part in parts if part.area_px]

    def snapped(self, step_px: int) -> "Box":
        """The smallest box around this one whose edges are multiples of `step_px`."""
        return self.reduced(step_px).enlarged(step_px)

    def reduced(self, step_px: int) -> "Box":
        """The cells of `step_px` that this box touches, as a box in the grid of cells."""
        top, left, bottom, right = self
        return Box(top // step_px, left // step_px, -(-bottom // step_px), -(-right // step_px))

    def enlarged(self, factor: int) -> "Box":
        """The pixels under this box of a grid that is `factor` times coarser."""
        return Box(*(edge * factor for edge in self))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """The index of this box in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def margins_in(self, outer: "Box") -> tuple[int, int, int, int]:
        """Return how far `outer` reaches past this box: above, left, below and right."""
        return (
            self.top - outer.top,
            self.left - outer.left,
            outer.bottom - self.bottom,
            outer.right - self.right,
        )

    def split(self, tile_px: int) -> list["Box"]:
        """Tiles that cover this box once, in reading order."""
        return [
            Box(top, left, top + tile_px, left + tile_px).clipped(self)
            for top in range(self.top, self.bottom, tile_px)
            for left in range(self.left, self.right, tile_px)
        ]


def hull(boxes: Sequence[Box]) -> Box:
    """The smallest box around them all."""
    tops, lefts, bottoms, rights = zip(*boxes, strict=True)
    return Box(min(tops), min(lefts), max(bottoms), max(rights))
