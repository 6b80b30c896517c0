"""A picture with what is known of it, as training takes it."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from geocrack.core.pixels import Bytes, Flags, Floats

UNKNOWN = 128


class Plane(IntEnum):
    """The planes of `Sample.truth`. They share one array so that one warp moves them all."""

    CRACK = 0
    WEIGHT = 1
    """How far CRACK is to be trusted: 0 leaves a pixel out of the loss."""
    SEALED = 2
    SURFACE = 3


@dataclass(frozen=True, slots=True)
class Sample:
    rgb: Bytes
    truth: Bytes
    """(rows, columns, 4), by `Plane`. 0 is no and 255 yes; SEALED and SURFACE may be UNKNOWN."""

    @classmethod
    def of(
        cls, rgb: Bytes, crack: Flags, weight: Floats, sealed: Bytes, surface: Bytes
    ) -> "Sample":
        planes = [crack * np.uint8(255), (weight * 255).astype(np.uint8), sealed, surface]
        return cls(rgb, np.dstack(planes))
