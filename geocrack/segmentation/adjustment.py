"""Chooses the size and the exposure at which a network sees a raster.

The choice is made once, from a few sample windows, so that all tiles agree. An image is shrunk
only where its finest detail cannot show a crack: it was enlarged, or it is a close-up in which the
gaps between stones look like cracks. Very wide cracks get a second, coarser pass instead, so that
thin ones beside them are not lost.

The constants were chosen on the open data sets and the research sets' validation pictures.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import scipy

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Floats, ImageWindow
from geocrack.inference import Segmenter
from geocrack.inference.adjusted import AdjustedSegmenter, WindowSegmenter, brightened, shrunk
from geocrack.networks import Description
from geocrack.networks.input_transform import DARK
from geocrack.raster import Image
from geocrack.raster.source import scattered
from geocrack.segmentation.first_look import FirstLook, is_worth_a_look
from geocrack.tracing import Cleaning, Traced, assemble, trace_tile

DOWNSCALES = (1, 2, 4, 8)
_LARGEST_AT_EIGHT_PX = 64e6
"""At a downscale of 8 the halo is 2,500 px, which only a photo can afford."""

_LEAST_PX_FOR_A_LOOK = 5e6

_SAMPLE_PX = 1024
_SAMPLE_COUNT = 6
_MOST_SAMPLES_READ = 24
_LEAST_VALID_SHARE = 0.1

_DIM_BELOW = 80
_BRIGHTENED_TO = 110
"""An image whose median brightness is under the first is brought to the second."""
_MOST_GAIN = 12

_BLOCK_PX = 64
_MOST_BLOCKS = 256
"""Of one window."""
_LEAST_SHARPNESS = 0.275
"""Detail in the finest octave over that in the next, in the median block.

It is 0.3 to 1 in photos, and about 0.2 once they are enlarged.
"""
_LEAST_PEAK_SHARPNESS = 0.45
"""The same in the twentieth of the blocks with the most detail, such as a hairline on plaster."""
_ROUNDING_VARIANCE = 0.15
"""What rounding to bytes and JPEG add to an image that has no fine detail of its own."""
_REPEATED_STEP = 0.3
"""A column repeats its neighbour if they differ by under this share of the usual difference."""

_COARSE_GRAIN = 0.35
"""Of `_grain`: 0.3 to 0.65 for asphalt from close by, and under 0.3 from a drone."""
_COARSEST_CLOSE_UP_MM = 4
"""At a larger pixel, what looks like coarse stones is gravel, cobbles or foliage."""
_WELL_SEEN_PX = 7
"""The width, in a shrunk image, of the band that a close-up's cracks make."""
_TOO_WIDE_PX = 12
"""The same for a crack that the full size would miss, at a downscale of 4 or more."""
_LEAST_LENGTH_IN_WIDTHS = 4


def adjusted_to_image(
    image: Image, segmenter: Segmenter, downscale: int | None = None
) -> AdjustedSegmenter:
    """Return `segmenter`, adjusted to an image. Give `downscale` to have only the gain chosen."""
    try:
        samples = _sample_windows(image)
    except GeocrackError:  # the tile that holds the damage will report it
        samples = []
    if downscale:
        adjusted = AdjustedSegmenter(segmenter, downscale, _gain_for(samples))
    else:
        adjusted = adjusted_to(
            samples,
            segmenter,
            segmenter.description,
            pixel_mm=image.frame.pixel_mm,
            area_px=image.box.area_px,
        )
    if image.box.area_px > _LEAST_PX_FOR_A_LOOK and adjusted.halo_px == segmenter.halo_px:
        lit = [brightened(each, adjusted.gain) for each in samples]
        if is_worth_a_look(lit, segmenter):
            return replace(adjusted, segmenter=FirstLook(segmenter))
    return adjusted


def adjusted_to(
    samples: Sequence[ImageWindow],
    segmenter: WindowSegmenter,
    model: Description,
    *,
    pixel_mm: float | None = None,
    area_px: float = 0,
) -> AdjustedSegmenter:
    """Return `segmenter`, adjusted to the image of `area_px` pixels that `samples` come from.

    Trace what it finds with `cleaning_at(model, adjusted.downscale)`.
    """
    if not samples:
        return AdjustedSegmenter(segmenter)
    gain = _gain_for(samples)
    downscales = DOWNSCALES if area_px <= _LARGEST_AT_EIGHT_PX else DOWNSCALES[:-1]
    enlargement = min(_enlargement([_grey(each) for each in samples]), downscales[-1])
    pyramid = {1: [brightened(_at_origin(each), gain) for each in samples]}
    for downscale in downscales[1:]:
        pyramid[downscale] = [shrunk(each, 2) for each in pyramid[downscale // 2]]

    wide_downscale = None
    for downscale in reversed([each for each in downscales if each > enlargement]):
        is_close = (pixel_mm or 0) * downscale <= _COARSEST_CLOSE_UP_MM
        is_coarse = is_close and _grain(pyramid[downscale]) > _COARSE_GRAIN
        may_add_pass = wide_downscale is None and downscale >= 4 * enlargement
        if not (is_coarse or may_add_pass):
            continue
        width_px, length_px = _open_cracks(pyramid[downscale], segmenter, model)
        is_long = length_px > _LEAST_LENGTH_IN_WIDTHS * width_px
        is_well_seen = is_long & (width_px >= _WELL_SEEN_PX)
        if is_coarse and length_px[is_well_seen].sum() > length_px.sum() / 2:
            return AdjustedSegmenter(segmenter, downscale, gain)
        if may_add_pass and (is_long & (width_px >= _TOO_WIDE_PX)).any():
            wide_downscale = downscale
    return AdjustedSegmenter(segmenter, enlargement, gain, wide_downscale)


def cleaning_at(model: Description, downscale: int) -> Cleaning:
    """Return the rules of tracing for a model that sees the image shrunk `downscale` times."""
    cleaning = Cleaning(calibration=model.calibration)
    lengths = {
        name: getattr(cleaning, name) * downscale
        for name in Cleaning.__dataclass_fields__
        if name.endswith("_px")
    }
    if model.calibration:
        base, by_probability, by_length = model.calibration
        base -= by_length * math.log(downscale)
        cleaning = replace(cleaning, calibration=(base, by_probability, by_length))
    return replace(cleaning, **lengths)


def _sample_windows(image: Image) -> list[ImageWindow]:
    """Read a few windows, spread over an image's valid pixels. A small image is read whole."""
    whole = image.box
    side_px = 2 * _SAMPLE_PX if max(whole.shape) <= 2 * _SAMPLE_PX else _SAMPLE_PX
    squares = whole.split(side_px)
    boxes = (squares[index] for index in scattered(len(squares)))
    filled = islice((box for box in boxes if not image.is_empty(box)), _MOST_SAMPLES_READ)
    windows = (image.read(_moved_inside(box, side_px, whole)) for box in filled)
    usable = (
        each for each in windows if each.valid is None or each.valid.mean() > _LEAST_VALID_SHARE
    )
    return list(islice(usable, _SAMPLE_COUNT))


def _gain_for(samples: Sequence[ImageWindow]) -> float:
    """Return the gain with which `brightened` brings a dim image to a usual brightness, or 1."""
    sparse = np.s_[::8, ::8]
    values = [
        each.rgb[sparse][... if each.valid is None else each.valid[sparse]].reshape(-1, 3)
        for each in samples
    ]
    median = np.median(np.concatenate(values).mean(axis=1)) if sum(map(len, values)) else 255
    if median >= _DIM_BELOW:
        return 1
    gain = _BRIGHTENED_TO / (255 - _BRIGHTENED_TO) * (255 - median) / max(median, 1)
    return round(min(float(gain), _MOST_GAIN), 2)


def _moved_inside(square: Box, side_px: int, whole: Box) -> Box:
    """Give a square that the raster's edge has cut short its full size again."""
    top = square.bottom - side_px
    left = square.right - side_px
    return square._replace(top=top, left=left).clipped(whole)


def _at_origin(window: ImageWindow) -> ImageWindow:
    return replace(window, box=Box(0, 0, *window.box.shape))


def _grey(window: ImageWindow) -> Bytes:
    return cv2.cvtColor(window.rgb, cv2.COLOR_RGB2GRAY)


def _enlargement(greys: Sequence[Bytes]) -> int:
    """Return the largest downscale that loses next to none of the detail in any of `greys`."""
    greys = [grey for grey in greys if min(grey.shape) >= _BLOCK_PX]
    if not greys:
        return 1
    energy = np.concatenate([_energy_by_octave(grey) for grey in greys])
    repeats = min(_repeats(grey) for grey in greys)
    found = 1
    for octaves, downscale in enumerate(DOWNSCALES[1:], 1):
        lost = energy[:, :octaves].sum(axis=1)
        kept = energy[:, octaves]
        is_soft = np.median(lost) - _ROUNDING_VARIANCE < _LEAST_SHARPNESS**2 * np.median(kept)
        sharpest = lost >= np.percentile(lost, 95)
        is_soft &= lost[sharpest].sum() < _LEAST_PEAK_SHARPNESS**2 * kept[sharpest].sum()
        if is_soft or repeats > 0.85 * downscale:
            found = downscale
    return found


def _energy_by_octave(grey: Bytes) -> Floats:
    """Return for each block of pixels the variance of its detail in four octaves, finest first."""
    rows, columns = (side // _BLOCK_PX for side in grey.shape)
    grid = grey[: rows * _BLOCK_PX, : columns * _BLOCK_PX].reshape(rows, _BLOCK_PX, columns, -1)
    step = math.ceil(math.sqrt(rows * columns / _MOST_BLOCKS))
    blocks = grid[::step, :, ::step].swapaxes(1, 2).reshape(-1, _BLOCK_PX, _BLOCK_PX)
    power = scipy.fft.dctn(blocks.astype(np.float32), axes=(1, 2), norm="ortho") ** 2
    frequency = np.maximum(*np.indices((_BLOCK_PX, _BLOCK_PX))).ravel()
    lowest = _BLOCK_PX // 2 ** np.arange(1, 5)[:, None]
    in_octave = (frequency >= lowest) & (frequency < 2 * lowest)
    return power.reshape(len(blocks), -1) @ in_octave.T.astype(np.float32) / _BLOCK_PX**2


def _repeats(grey: Bytes) -> float:
    """Return how often each column occurs: more than once after nearest-neighbour resampling."""
    rows = grey[:: len(grey) // _BLOCK_PX].astype(np.int16)
    steps = np.abs(np.diff(rows)).mean(axis=0)
    is_new = steps > _REPEATED_STEP * np.percentile(steps, 90)
    # A smooth part of the image makes a long gap, so take the usual one.
    gaps = np.diff(np.flatnonzero(is_new))
    return float(np.median(gaps)) if len(gaps) > len(steps) / 10 else 1


def _grain(windows: Sequence[ImageWindow]) -> float:
    """Return the usual contrast between a pixel and its neighbours, in log brightness."""
    contrast = [cv2.Laplacian(np.log(_grey(each) + np.float32(DARK)), -1) for each in windows]
    return float(np.median(np.abs(np.concatenate([each[::2, ::2].ravel() for each in contrast]))))


def _open_cracks(
    windows: Sequence[ImageWindow], segmenter: WindowSegmenter, model: Description
) -> tuple[Floats, Floats]:
    """Return the band's width and the length of each crack that is found and is not sealed."""
    parts = []
    for window in windows:
        fragments = trace_tile(window.box, segmenter(window, window.box), None, model.threshold)
        if len(fragments.vertices):
            parts.append(assemble([fragments], model.threshold, cleaning_at(model, 1)))
    if not parts:
        return np.zeros(0), np.zeros(0)
    traced = Traced.concatenate(parts)
    return traced.width_px.mean[~traced.sealed], traced.length_px[~traced.sealed]
