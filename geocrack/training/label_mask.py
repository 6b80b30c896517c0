"""The label mask: one byte a pixel that holds a user's labels, whatever form they came in."""

from dataclasses import dataclass
from enum import IntEnum

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags


class Label(IntEnum):
    """The values of a label mask. Where labels overlap, the higher one wins."""

    BACKGROUND = 0
    UNKNOWN = 1
    """Neither learnt nor scored."""
    UNREVIEWED = 2
    """A stroke over a line that a reviewer left as it was. It is weakly learnt as a crack."""
    REJECTED = 3
    """A stroke over a false alarm."""
    STROKE = 4
    """A stroke over a crack, whose width says nothing."""
    OUTLINE = 5
    """The crack's own pixels."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelledTile:
    """A part of an image, in memory, with its label mask."""

    name: str
    rgb: Bytes
    label_mask: Bytes
    valid: Flags | None = None
    """The pixels that are not nodata. None means all."""
    pixel_mm: float | None = None
    core: Box | None = None
    """The part that is scored, inside a halo that the network only sees. None means all."""

    @property
    def crack(self) -> Flags:
        """The pixels that are labelled as a crack."""
        return self.label_mask >= Label.STROKE
