"""A crack's mean width, largest width and error bound, from the stations along it.

Tracing uses this for the cracks that it finds, and reading a result uses it again for the cracks
that a reviewer has split or merged, so both give the same numbers.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs, largest

SMALLEST_WIDTH_PX = 1.0
"""Below this a crack cannot be told from a wider, paler one. Its width is still estimated."""

# These three were chosen by judgement.
_TRUSTED_SHARE = 0.7
"""The share of its stations that must be trusted for a crack's width to be resolved."""
_RESOLVED_ERROR_PX = 1.2
"""A resolved width has an error of at most this, or of half the width."""
_LONE_STATION_SCATTER = 0.3
"""With one station the scatter is unknown, and is taken as this share of the width and a pixel."""


class WidthLimit(IntEnum):
    """What most limits the accuracy of a width."""

    ROUGH_SURFACE = 0
    OVEREXPOSED = 1
    BLURRED = 2
    STAINED = 3
    # From here on, the dark or white band that was measured may not be the crack's opening.
    FILLED = 4
    WHITE = 5
    SUNLIT = 6
    BLOTCH = 7
    MASK_ONLY = 8
    COARSE_COPY = 9
    # These apply to a whole crack.
    HAIRLINE = 10
    TOO_SHORT = 11


REASONS = {
    WidthLimit.ROUGH_SURFACE: "rough surface or ragged edges",
    WidthLimit.OVEREXPOSED: "overexposed",
    WidthLimit.BLURRED: "blurred or enlarged image",
    WidthLimit.FILLED: "pale: filled, or only a mark",
    WidthLimit.STAINED: "stained or damp edges",
    WidthLimit.WHITE: "lighter than the surface",
    WidthLimit.SUNLIT: "one wall is sunlit",
    WidthLimit.BLOTCH: "too broad for its length",
    WidthLimit.MASK_ONLY: "narrow mask with no image",
    WidthLimit.COARSE_COPY: "measured in a coarse copy of the image",
    WidthLimit.HAIRLINE: "narrower than a pixel",
    WidthLimit.TOO_SHORT: "too short to measure",
}
"""Each limit as the field `width_reason` gives it."""


class CrackWidths(NamedTuple):
    """The mean and largest width of each crack."""

    mean: Floats
    max: Floats
    """Of a running median, so that one stray station does not set it."""
    error: Floats
    """A 90% bound on the error of the mean."""


def summarise_widths(
    cracks: Runs, width: Floats, error: Floats, pixel: Floats, weights: Floats | None = None
) -> CrackWidths:
    """Return each crack's widths from its stations, or NaN for a crack with none.

    `width`, `error` and `weights` have a value for each station, in order along each crack.
    `error` is the part of the bound that averaging does not shrink. `pixel` is the size of a pixel
    at each crack, in the unit of `width`.
    """
    mean = cracks.mean(width, weights)
    is_few = cracks.sizes[cracks.owner] < 3
    filtered = np.where(is_few, mean[cracks.owner], cracks.running_median(width, 1))
    peak = np.maximum(largest(cracks.owner, filtered, len(cracks)), mean)

    # Steps between neighbours show the noise, without the crack's own slow changes of width.
    freedom = np.maximum(cracks.sizes - 1, 1)
    variance = cracks.sum((width - width[cracks.shifted(-1)]) ** 2) / freedom
    student_t = stdtrit(np.arange(1, 31), 0.95)[np.minimum(freedom, 30) - 1]
    scatter = student_t * np.sqrt(variance / freedom)
    scatter = np.where(cracks.sizes == 1, _LONE_STATION_SCATTER * (mean + pixel), scatter)
    return CrackWidths(mean, peak, np.hypot(cracks.mean(error, weights), scatter))


def is_resolved(mean_px: Floats, error_px: Floats, trusted_share: Floats) -> Flags:
    """Return whether the image supports each crack's width."""
    is_precise = error_px <= np.maximum(mean_px / 2, _RESOLVED_ERROR_PX)
    return (trusted_share >= _TRUSTED_SHARE) & (mean_px >= SMALLEST_WIDTH_PX) & is_precise


def is_trusted(limit: Ints) -> Flags:
    """Return whether each station, given its `WidthLimit`, is plainly of an open crack."""
    return limit < WidthLimit.FILLED


def reasons(limit: Ints, is_wanted: Flags) -> NDArray[np.object_]:
    """Return the text of each `WidthLimit` where `is_wanted`, and None elsewhere."""
    texts = np.array([*(REASONS[each] for each in WidthLimit), None])
    return texts[np.where(is_wanted, limit, len(WidthLimit))]


def crack_limits(cracks: Runs, station_limit: Ints, mean_px: Floats) -> Ints:
    """Return the `WidthLimit` that best explains why each crack's width would be unresolved."""
    limits = np.array(WidthLimit)
    counts = np.zeros((len(cracks), len(limits)))
    np.add.at(counts, (cracks.owner, station_limit), 1)
    is_plain = cracks.mean(is_trusted(station_limit)) >= _TRUSTED_SHARE
    commonest = np.where(is_plain[:, None] == is_trusted(limits), counts, -1).argmax(axis=1)
    is_hairline = is_plain & (mean_px < SMALLEST_WIDTH_PX)
    return np.select(
        [cracks.sizes == 0, is_hairline], [WidthLimit.TOO_SHORT, WidthLimit.HAIRLINE], commonest
    )
