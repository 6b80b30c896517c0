"""A training sample: an image with its ground truth for each of the network's outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from geocrack.core.pixels import Bytes, Flags, Floats

UNKNOWN = 128
"""The value of a pixel whose truth is not known, where 0 is no and 255 is yes."""


class TruthBand(IntEnum):
    """The bands of `Sample.truth`. They share one array so that one warp moves them all."""

    CRACK = 0
    WEIGHT = 1
    """How far CRACK is to be trusted: 0 leaves a pixel out of the loss."""
    SEALED = 2
    """Whether a crack here is a band of sealant. It may be UNKNOWN."""
    SURFACE = 3
    """Whether this is a built surface, on which a crack could be seen. It may be UNKNOWN."""
    BLOCKS = 4
    """Whether this is block paving, tiling or masonry. It may be UNKNOWN."""
    PATTERN = 5
    """Whether this lies in an area of pattern cracking. It may be UNKNOWN."""


NOTHING_KNOWN = (0, 0, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN)
"""The truth of a pixel that is left out of every loss."""


@dataclass(frozen=True, slots=True)
class Sample:
    """An sRGB image, and its ground truth as (rows, columns, 6) bytes in `TruthBand` order."""

    rgb: Bytes
    truth: Bytes

    @classmethod
    def of(
        cls,
        rgb: Bytes,
        crack: Flags,
        weight: Floats,
        *,
        sealed: Bytes,
        surface: Bytes,
        blocks: Bytes,
        pattern: Bytes,
    ) -> Self:
        """Stack separate bands into a sample. `weight` runs from 0 to 1."""
        bands = [
            crack * np.uint8(255),
            (weight * 255).astype(np.uint8),
            sealed,
            surface,
            blocks,
            pattern,
        ]
        return cls(rgb, np.dstack(bands))


SampleSource = Callable[[np.random.Generator], Sample]
"""Returns a random sample each time that it is called."""
