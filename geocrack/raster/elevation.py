"""Telling a surface model from imagery.

Read as imagery, heights make a smooth grey with no crack, which would be rated as a sound surface.
Light is never negative, and it varies from one pixel to the next by a share of its own level.
Heights hardly do.
"""

import re
from contextlib import closing
from itertools import islice

import cv2
import numpy as np

from geocrack.core.pixels import Floats
from geocrack.raster.header import Header
from geocrack.raster.source import Source

_NAME = re.compile(r"d[st]m(?![a-z])|(?<![a-z])(dem|chm|elevation_model|hillshade)(?![a-z])", re.I)
_SAMPLES = 16
_MOST_TRIES = 256
# Grain is the mean step between neighbouring pixels. In 95% of 186 real photos and orthomosaics,
# it is over 1.2% of the median level, and over 2.3% of the range of levels.
_LEAST_GRAIN_OF_LEVEL = 0.002
_LEAST_GRAIN_OF_RANGE = 0.005
_LARGEST_STEP_M = 0.5
"""Fractional values above 1 are taken for metres, unless their grain is coarser than this."""
_RELIEF_SATURATION = 150
"""Of 255. Heights that are drawn in rainbow colours have more, and concrete and grass have less."""


def is_elevation(header: Header) -> bool:
    """Return whether a raster holds heights, going by its values and its name."""
    is_named = _NAME.search(header.name) is not None
    bands = header.bands
    if len(bands.colour) == 3 or bands.palette:
        return is_named and _is_colour_relief(header)
    if is_named or bands.dtype == np.uint8 or header.driver == "PNG":
        return is_named
    windows = _sample(header)
    return bool(windows) and not _varies_as_light([window[..., 0] for window in windows])


def _varies_as_light(windows: list[Floats]) -> bool:
    values = np.concatenate([window[np.isfinite(window)] for window in windows])
    steps = np.concatenate([np.abs(np.diff(window)).ravel() for window in windows])
    grain = np.nanmean(steps) if np.isfinite(steps).any() else 0
    low, level, high = np.percentile(values, [5, 50, 95])
    may_be_metres = level > 1.2 and (values % 1).any()
    least_grain = max(
        _LEAST_GRAIN_OF_LEVEL * level,
        _LEAST_GRAIN_OF_RANGE * (high - low),
        _LARGEST_STEP_M if may_be_metres else 0,
    )
    return bool(low >= 0 and grain > least_grain)


def _is_colour_relief(header: Header) -> bool:
    if header.bands.palette:
        return True
    colours = [window[np.isfinite(window).all(axis=2)] for window in _sample(header)]
    if not colours:
        return False
    saturation = cv2.cvtColor(np.concatenate(colours)[None].astype("f4"), cv2.COLOR_RGB2HSV)[..., 1]
    return bool(np.median(saturation) * 255 > _RELIEF_SATURATION)


def _sample(header: Header) -> list[Floats]:
    """Windows from all over the raster, with NaN for nodata and for zero, which may be a collar."""
    source = Source(header)
    windows = []
    with closing(source.decoder):
        for box in islice(source.samples(Source.looks_empty), _MOST_TRIES):
            values, hidden = source.decoder.read(box)
            window = values.astype(float)
            window[np.isin(values, [0, *(header.bands.nodata or ())]).all(axis=2)] = np.nan
            if hidden is not None:
                window[hidden] = np.nan
            if np.isfinite(window).any():
                windows.append(window)
            if len(windows) == _SAMPLES:
                break
    return windows
