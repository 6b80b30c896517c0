"""Which bands hold the image, and how their values become sRGB bytes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.pixels import Bytes, to_srgb

Values = NDArray[Any]
"""(rows, columns, 1 or 3), as the file stores them."""

_RGB = ("red", "green", "blue")
_SPECTRAL = re.compile(r"\bn?ir\b|red|thermal")
_INTEGER_WHITES = [2.0**bits - 1 for bits in range(8, 65, 2)]
_FLOAT_WHITES = [16.0**-3, 16.0**-2, 16.0**-1, 1.0, 4.0, 16.0, 100.0, *_INTEGER_WHITES]


@dataclass(frozen=True, kw_only=True)
class Bands:
    """What the bands of a file mean."""

    colour: tuple[int, ...]
    """The numbers of the red, green and blue bands, or of the one band."""
    dtype: np.dtype
    alpha: int | None
    has_mask: bool
    """Whether there is an internal or sidecar mask."""
    nodata: tuple[float, ...] | None
    palette: bytes | None
    """RGBA for each index."""
    white: float | None
    """The value of white, where the file's type settles it."""
    is_guess: bool
    """Whether the colours were taken from the first of several unlabelled bands."""

    @classmethod
    def of(cls, name: str, dataset: DatasetReader, chosen: Sequence[int] | None) -> "Bands":
        """Read them from a dataset, whose colours are the `chosen` bands if any are."""
        if chosen and max(chosen) > dataset.count:
            raise GeocrackError(
                name, f"it has no band {max(chosen)}", f"Give --bands from 1 to {dataset.count}"
            )
        not_alpha = [band for band in dataset.indexes if not _is_alpha(dataset, band)] or [1]
        named = chosen or _named_rgb(dataset)
        colour = tuple(named or not_alpha[: 3 if len(not_alpha) >= 3 else 1])
        types = {dataset.dtypes[band - 1] for band in colour}
        if len(types) > 1 or any("complex" in kind for kind in types):
            raise GeocrackError(
                name, f"its bands hold {' and '.join(sorted(types))}", "Export it as plain RGB"
            )
        dtype, first = np.dtype(types.pop()), colour[0]
        nodata = tuple(dataset.nodatavals[band - 1] for band in colour)
        flags = set(dataset.mask_flag_enums[first - 1])
        bits = int(dataset.tags(first, ns="IMAGE_STRUCTURE").get("NBITS", 8 * dtype.itemsize))
        may_be_indexed = len(colour) == 1 and dtype in (np.uint8, np.uint16)
        palette = _palette(dataset, first, bits) if may_be_indexed else None
        return cls(
            colour=colour,
            dtype=dtype,
            alpha=next(
                (band for band in dataset.indexes if band not in (*not_alpha, *colour)), None
            ),
            has_mask=not flags & {MaskFlags.all_valid, MaskFlags.alpha, MaskFlags.nodata},
            nodata=None if None in nodata else nodata,
            palette=palette,
            white=2.0**bits - 1 if dtype == np.uint8 or palette else None,
            is_guess=not named and len(not_alpha) not in (1, 3),
        )

    @property
    def palette_rgba(self) -> Bytes | None:
        """The palette as an (n, 4) array."""
        return np.frombuffer(self.palette, np.uint8).reshape(-1, 4) if self.palette else None

    def to_rgb(self, values: Values, white: float, linear: bool) -> Bytes:
        """Return stored values as sRGB bytes, scaled by one gain so that black stays zero."""
        if (palette := self.palette_rgba) is not None:
            values, white = palette[:, :3].take(values[..., 0], axis=0, mode="clip"), 255
        if values.dtype == np.uint8:
            rgb = values if white == 255 and not linear else cv2.LUT(values, _curve(white, linear))
        elif linear:
            steps = np.clip(values * np.float32(65535 / white) + np.float32(0.5), 0, 65535)
            rgb = _curve(65535, True, 65536)[steps.astype(np.uint16)]
        else:
            positive = values if values.dtype == np.uint16 else np.maximum(values, 0, dtype="f4")
            rgb = cv2.convertScaleAbs(positive, alpha=255 / white)
        rgb = rgb if values.shape[2] == 3 else cv2.cvtColor(rgb, cv2.COLOR_GRAY2RGB)
        return np.asarray(rgb, dtype=np.uint8)


def parse_bands(bands: str | Sequence[int]) -> tuple[int, ...]:
    """One band, or red, green and blue, from "3,2,1" or from numbers."""
    words = bands.replace(",", " ").split() if isinstance(bands, str) else list(map(str, bands))
    if len(words) not in (1, 3) or not all(word.isdecimal() and int(word) for word in words):
        raise UsageError(
            "--bands",
            f"{bands!r} is not one or three band numbers",
            "Give red, green and blue counted from 1, such as 3,2,1, or one band",
        )
    return tuple(map(int, words))


def white_level(samples: Values) -> float:
    """The smallest usual full scale that holds these values, such as 4095 for 12 bits in 16.

    Snapping to a full scale makes the gain the same whichever parts of a raster were sampled.
    """
    is_float = samples.dtype.kind == "f"
    ceiling = np.inf if is_float else np.iinfo(samples.dtype.name).max
    lit = samples[(samples > 0) & (samples < ceiling)]  # either extreme may be a collar
    if not lit.size:
        return 1.0 if is_float else ceiling
    bright = np.percentile(lit, 99.9)
    if is_float and 1 < bright <= 1.2:  # reflectance overshoots white
        return 1.0
    whites = _FLOAT_WHITES if is_float else _INTEGER_WHITES
    return min(next((white for white in whites if white >= bright), float(bright)), ceiling)


def _named_rgb(dataset: DatasetReader) -> list[int] | None:
    # Descriptions come first: GDAL labels the first three bands of any byte TIFF as RGB.
    described = [(text or "").strip().lower() for text in dataset.descriptions]
    for names in (described, [role.name for role in dataset.colorinterp]):
        if set(_RGB) <= set(names):
            return [names.index(colour) + 1 for colour in _RGB]
    return None


def _is_alpha(dataset: DatasetReader, band: int) -> bool:
    # GDAL also labels the fourth band as alpha, though it may be infrared.
    description = (dataset.descriptions[band - 1] or "").strip().lower()
    is_labelled = dataset.colorinterp[band - 1] == ColorInterp.alpha
    return description == "alpha" or (is_labelled and not _SPECTRAL.search(description))


def _palette(dataset: DatasetReader, band: int, bits: int) -> bytes | None:
    if dataset.colorinterp[band - 1] != ColorInterp.palette:
        if dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") != "YES":
            return None
        greys = np.rint(np.linspace(255, 0, 2**bits))  # scanners may store white as zero
        return np.column_stack([greys] * 3 + [np.full(2**bits, 255)]).astype(np.uint8).tobytes()
    try:
        table = np.array(list(dataset.colormap(band).values()), np.uint8)
    except ValueError:  # labelled as a palette, with no table
        return None
    if dataset.nodata in range(len(table)):
        table[int(dataset.nodata), 3] = 255  # GDAL made it transparent, but it may be a crack
    return table.tobytes()


@lru_cache(maxsize=8)
def _curve(white: float, linear: bool, size: int = 256) -> Bytes:
    share = np.minimum(np.arange(size) / white, 1)
    return to_srgb(share) if linear else np.rint(share * 255).astype(np.uint8)
