"""fast-unet's input transform: space-to-depth and contrast normalisation.

Each patch of 4x4 pixels becomes one feature of 20 channels. Sixteen hold detail: each pixel's log
brightness, less the mean of the surroundings and divided by their roughness. A hairline on a smooth
lining and a bold crack in coarse asphalt then look alike, in sun or shade. Four hold context: two
of colour, and that mean and roughness.

The formula is written once, for torch tensors and NumPy arrays alike. Its sums have a fixed order,
so the int8 network gets the same bytes in any tile and on any CPU. The constants were chosen by
judgement to give the channels similar ranges, and trained weights depend on them.
"""

import math
from typing import Any, Protocol

INPUT_STRIDE_PX = 4
DETAIL_CHANNELS = INPUT_STRIDE_PX**2
CONTEXT_CHANNELS = 4
INPUT_CHANNELS = DETAIL_CHANNELS + CONTEXT_CHANNELS

_SURROUNDING_PATCHES = 4
"""The surroundings reach this many patches each way, and so are 9x9 patches."""
INPUT_REACH_PX = _SURROUNDING_PATCHES * INPUT_STRIDE_PX

DARK = 12
"""Added to a pixel's value before its logarithm is taken, to keep noise in the blacks small."""
MID_GREY = 128
_LEAST_ROUGHNESS = 0.02
"""Keeps a perfectly smooth surface from being divided by zero."""
_ROUGHNESS_OFFSET = 1.3
_ROOT_GAIN = 237
"""Spreads the fourth root of any roughness over the range of a byte."""

Array = Any
"""A torch tensor or a NumPy array, whose last two axes are rows and columns."""


class ArrayLibrary(Protocol):
    """The steps that torch and OpenCV spell differently. OpenCV rounds pixel values to bytes."""

    def space_to_depth(self, grey: Array) -> Array:
        """Return an image as 16 planes, one for each pixel of a patch in reading order."""

    def log_light(self, values: Array) -> Array:
        """Return `log((values + DARK) / MID_GREY)` of pixel values."""

    def sqrt(self, values: Array) -> Array:
        """Return the square root of each value."""

    def pad_rows(self, plane: Array, count: int) -> Array:
        """Repeat the first and the last row `count` times more."""


def input_features(grey: Array, colours: Array, library: ArrayLibrary) -> tuple[Array, list[Array]]:
    """Return the 16 planes of detail and the 4 of context, in float32.

    Args:
        grey: The brightness of each pixel of an sRGB image, from 0 to 255.
        colours: The mean red, green and blue of each patch, as three planes.
        library: Does the steps that depend on the kind of array.
    """
    light = library.log_light(library.space_to_depth(grey))
    mean = _patch_mean(light)
    variance = _patch_mean(light * light) - mean * mean
    deviation = library.sqrt(variance.clip(0)) + _LEAST_ROUGHNESS
    level = _surrounding_mean(mean, library)
    roughness = _surrounding_mean(deviation, library)
    light -= level
    light *= 1 / roughness

    red, green, blue = library.log_light(colours)
    warmth = (red - blue) * 2
    greenness = green * 4 - (red + blue) * 2
    return light, [warmth, greenness, level, _log_roughness(roughness, library)]


def _patch_mean(planes: Array) -> Array:
    """Average the 16 planes of a patch's pixels: first down its columns, and then across."""
    columns = planes[0:4] + planes[4:8]
    columns += planes[8:12]
    columns += planes[12:16]
    return ((columns[0] + columns[1]) + (columns[2] + columns[3])) * (1 / 16)


def _surrounding_mean(plane: Array, library: ArrayLibrary) -> Array:
    """Average over 9x9 patches. Sums of three, taken twice, are far faster than pooling."""
    for _ in ("down", "across"):
        plane = library.pad_rows(plane, _SURROUNDING_PATCHES)
        plane = plane[..., :-2, :] + plane[..., 1:-1, :] + plane[..., 2:, :]
        plane = plane[..., :-6, :] + plane[..., 3:-3, :] + plane[..., 6:, :]
        plane = plane.swapaxes(-2, -1)
    return plane * (1 / 81)


def _log_roughness(roughness: Array, library: ArrayLibrary) -> Array:
    """Return `log(roughness) / 2 + 1.3`.

    It goes by way of `log_light`, which can be a table of bytes, since CPUs differ in the last
    digit of a computed logarithm.
    """
    as_pixel_value = library.sqrt(library.sqrt(roughness)) * _ROOT_GAIN - DARK
    offset = _ROUGHNESS_OFFSET + 2 * math.log(MID_GREY / _ROOT_GAIN)
    return library.log_light(as_pixel_value) * 2 + offset
