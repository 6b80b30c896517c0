"""A crack mask that was made elsewhere, read as probability."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Ints
from geocrack.geo import Scale
from geocrack.raster.base import Raster
from geocrack.raster.decoder import Decoder
from geocrack.raster.gdal import is_url, without_secrets
from geocrack.raster.header import read_header
from geocrack.raster.source import either

_LEVELS = 1 << 16
_FLOAT_STEPS = 255
"""Floats are counted in steps of 1/255, so that both 0 to 1 and 0 to 255 fit in `_LEVELS`."""
_OVERSHOOT = 0.25
"""How far past 0 and 1 cubic resampling can carry a probability."""
_MOST_CLASSES = 8
_SCAN_PX = 2048
_REMEDY = "Save it with 0 for background and 1 or 255 for crack, or as probabilities from 0 to 1"


@dataclass(kw_only=True, eq=False)
class Mask(Raster):
    table: Bytes = field(repr=False)
    """The probability of each level."""
    hides_background: bool = False
    """Whether cracks are drawn on a transparent sheet, so that transparent is still ground."""

    def read(self, box: Box) -> Bytes:
        """For each pixel of a box within `self.box`, the probability of a crack. 255 is certain."""
        levels, hidden = _levels(self.decoders[0], box)
        is_bytes = levels.dtype == np.uint8
        probability = cv2.LUT(levels, self.table[:256]) if is_bytes else self.table[levels]
        if hidden is not None:
            probability[hidden] = 0
        return probability.astype(np.uint8, copy=False)

    def valid(self, box: Box) -> Flags | None:
        """Where the mask says anything. None means everywhere."""
        bands = self.decoders[0].header.bands
        if self.hides_background or not (
            bands.alpha or bands.has_mask or bands.nodata or bands.dtype.kind == "f"
        ):
            return None
        hidden = _levels(self.decoders[0], box)[1]
        return None if hidden is None or not hidden.any() else ~hidden


def open_mask(path: str | PathLike[str], scale: Scale | None = None) -> Mask:
    """Open a binary or probability mask. All of it is read once, to learn what its values mean."""
    header = read_header(str(path) if is_url(path) else Path(path))
    frame, notices = header.frame(scale or Scale(), header.box.shape)
    decoder = Decoder(header)
    try:
        counts = _count_levels(decoder)
        is_sheet = (
            np.count_nonzero(counts) == 1
            and not counts[0]
            and counts.sum() < header.box.area_px / 2
        )
        if is_sheet:
            counts[0] = header.box.area_px - counts.sum()
        table = _table(decoder, counts, notices)
    except BaseException:
        decoder.close()
        raise
    return Mask(
        name=header.name,
        frame=frame,
        notices=notices,
        decoders=[decoder],
        table=table,
        hides_background=is_sheet,
    )


def _levels(decoder: Decoder, box: Box) -> tuple[Ints, Flags | None]:
    """One whole number a pixel, and where there is none."""
    bands = decoder.header.bands
    values, hidden = decoder.read(box)
    if bands.nodata and any(bands.nodata):  # nodata 0 is only the background, labelled so
        hidden = either(hidden, (values == np.array(bands.nodata, "f4")).all(axis=2))
    if (palette := bands.palette_rgba) is not None:
        return palette[:, :3].max(axis=1).take(values[..., 0], mode="clip"), hidden
    plane = values[..., 0]
    for band in range(1, values.shape[2]):
        plane = np.maximum(plane, values[..., band])
    if plane.dtype in (np.uint8, np.uint16):
        return plane, hidden
    if hidden is not None:
        plane = np.where(hidden, 0, plane)
    levels = plane
    if plane.dtype.kind == "f":
        levels = np.rint(np.where(plane < -_OVERSHOOT, plane, plane.clip(0)) * _FLOAT_STEPS)
    if levels.min() < 0 or levels.max() >= _LEVELS:
        raise _fault(decoder, f"values from {plane.min():g} to {plane.max():g} are no probability")
    return levels.astype(np.uint16), hidden


def _count_levels(decoder: Decoder) -> Ints:
    counts = np.zeros(_LEVELS, np.int64)
    for box in decoder.header.box.split(_SCAN_PX):
        levels, hidden = _levels(decoder, box)
        size = 1 << 8 * levels.itemsize
        shown = None if hidden is None else (~hidden).view(np.uint8)
        counts[:size] += cv2.calcHist([levels], [0], shown, [size], [0, size]).ravel().astype(int)
    return counts


def _table(decoder: Decoder, counts: Ints, notices: list[str]) -> Bytes:
    bands, used = decoder.header.bands, np.flatnonzero(counts)
    if not used.size:
        raise _fault(decoder, "it has no valid pixel")
    highest, levels = int(used[-1]), np.arange(_LEVELS)
    is_float, nodata = bands.dtype.kind == "f", bands.nodata[0] if bands.nodata else 0
    if not highest and nodata in (1, 255) and counts[0] < decoder.header.box.area_px:
        raise GeocrackError(
            without_secrets(decoder.header.location),
            f"it holds only 0 and its nodata value {nodata:g}, which may mean crack",
            "If it does, remove the nodata value with gdal_edit -unsetnodata",
        )
    if not highest and counts[0] < decoder.header.box.area_px / 2:
        notices.append("It is black wherever it is not transparent, and black is background.")
    if used.tolist() == [0, 1, 255] and not is_float and not bands.palette:
        raise GeocrackError(
            without_secrets(decoder.header.location),
            "it holds 0, 1 and 255, so 255 may mean either crack or unlabelled",
            "If it means unlabelled, say so with gdal_edit -a_nodata 255",
        )
    if is_float and highest <= _FLOAT_STEPS * (1 + _OVERSHOOT):
        share = levels / _FLOAT_STEPS
        if 0 < highest < _FLOAT_STEPS / 2:
            notices.append(f"Its values reach only {share[highest]:.2f}. Set --threshold to suit.")
    elif used.size <= 2:
        share = (levels > (used[0] if used.size == 2 else 0)).astype(float)
    elif highest <= _MOST_CLASSES * (_FLOAT_STEPS if is_float else 1) or (
        bands.palette and used.size <= _MOST_CLASSES
    ):
        if is_float and (used % _FLOAT_STEPS).any():
            raise _fault(decoder, f"values up to {highest / _FLOAT_STEPS:.3g} are no probability")
        share = (levels > 0).astype(float)
        notices.append(f"It holds {used.size} classes. All but 0 were taken for cracks.")
    else:
        unit = _FLOAT_STEPS if is_float else 1
        fulls = [100] if highest == 100 * unit else [255, 1000, 10_000, _LEVELS - 1]
        full = next(full for full in fulls if full * unit >= highest)
        share = levels / (full * unit)
        if full != 255 or highest < full * unit / 2:
            notices.append(f"Its values reach {highest / unit:g}, and {full} was taken as certain.")
    share = np.minimum(share, 1)
    marked, certain = (counts[share >= level].sum() / counts.sum() for level in (0.25, 0.95))
    if certain > 0.7 and share[used[0]] < 0.1:
        notices.append("It is mostly white, so its dark parts were taken for cracks.")
        share = 1 - share
    elif marked > 0.5:
        raise _fault(decoder, f"{marked:.0%} of it is marked as crack, so it is no crack mask")
    return np.rint(share * 255).astype(np.uint8)


def _fault(decoder: Decoder, cause: str) -> GeocrackError:
    return GeocrackError(without_secrets(decoder.header.location), cause, _REMEDY)
