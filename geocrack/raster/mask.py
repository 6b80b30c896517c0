"""A crack mask that was made elsewhere, read as probability."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Floats, Ints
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
    """A binary, class or probability raster, whose values are read through a table."""

    table: Bytes = field(repr=False)
    """The probability of each level."""
    hides_background: bool = False
    """Whether cracks are drawn on transparency, which then is valid background."""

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
        hides_background = (
            np.count_nonzero(counts) == 1
            and not counts[0]
            and counts.sum() < header.box.area_px / 2
        )
        if hides_background:
            counts[0] = header.box.area_px - counts.sum()
        _refuse_ambiguous(decoder, counts)
        table, about_values = _table(decoder, counts)
    except BaseException:
        decoder.close()
        raise
    return Mask(
        name=header.name,
        frame=frame,
        notices=notices + about_values,
        decoders=[decoder],
        table=table,
        hides_background=hides_background,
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


def _refuse_ambiguous(decoder: Decoder, counts: Ints) -> None:
    bands, used = decoder.header.bands, np.flatnonzero(counts).tolist()
    nodata = bands.nodata[0] if bands.nodata else 0
    if not used:
        raise _fault(decoder, "it has no valid pixel")
    if used == [0] and nodata in (1, 255) and counts[0] < decoder.header.box.area_px:
        cause = f"it holds only 0 and its nodata value {nodata:g}, which may mean crack"
        raise _fault(
            decoder, cause, "If it does, remove the nodata value with gdal_edit -unsetnodata"
        )
    if used == [0, 1, 255] and bands.dtype.kind != "f" and not bands.palette:
        cause = "it holds 0, 1 and 255, so 255 may mean either crack or unlabelled"
        raise _fault(decoder, cause, "If it means unlabelled, say so with gdal_edit -a_nodata 255")


def _table(decoder: Decoder, counts: Ints) -> tuple[Bytes, list[str]]:
    """The probability of each level as a byte, and notices of what had to be assumed."""
    used = np.flatnonzero(counts)
    share, notices = _probabilities(decoder, used)
    share = np.minimum(share, 1)
    if not used[-1] and counts[0] < decoder.header.box.area_px / 2:
        notices.append("It is black wherever it is not transparent, and black is background.")
    marked, certain = (counts[share >= level].sum() / counts.sum() for level in (0.25, 0.95))
    if certain > 0.7 and share[used[0]] < 0.1:
        notices.append("It is mostly white, so its dark parts were taken for cracks.")
        share = 1 - share
    elif marked > 0.5:
        raise _fault(decoder, f"{marked:.0%} of it is marked as crack, so it is no crack mask")
    return np.rint(share * 255).astype(np.uint8), notices


def _probabilities(decoder: Decoder, used: Ints) -> tuple[Floats, list[str]]:
    """Read the levels that occur as probabilities, two values, classes or a scale of integers."""
    bands, levels = decoder.header.bands, np.arange(_LEVELS)
    is_float = bands.dtype.kind == "f"
    unit = _FLOAT_STEPS if is_float else 1
    highest = used[-1] / unit
    if is_float and highest <= 1 + _OVERSHOOT:
        notice = f"Its values reach only {highest:.2f}. Set --threshold to suit."
        return levels / unit, [notice] if 0 < highest < 0.5 else []
    if used.size <= 2:
        return (levels > (used[0] if used.size == 2 else 0)).astype(float), []
    if highest <= _MOST_CLASSES or (bands.palette and used.size <= _MOST_CLASSES):
        if (used % unit).any():
            raise _fault(decoder, f"values up to {highest:.3g} are no probability")
        notice = f"It holds {used.size} classes. All but 0 were taken for cracks."
        return (levels > 0).astype(float), [notice]
    scales = [100] if highest == 100 else [255, 1000, 10_000, _LEVELS - 1]
    full = next(scale for scale in scales if scale >= highest)
    notice = f"Its values reach {highest:g}, and {full} was taken as certain."
    return levels / (full * unit), [notice] if full != 255 or highest < full / 2 else []


def _fault(decoder: Decoder, cause: str, remedy: str = _REMEDY) -> GeocrackError:
    return GeocrackError(without_secrets(decoder.header.location), cause, remedy)
