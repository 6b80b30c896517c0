"""A crack's mean width, largest width and error bound, from the stations along it.

Tracing uses this for the cracks that it finds, and reading a result uses it again for the cracks
that a reviewer has split or merged, so both give the same numbers.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from geocrack.core.pixels import Flags, Floats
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
