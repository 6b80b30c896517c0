"""Labels that come as a mask: any two values or colours, with cracks light or dark."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Floats
from geocrack.raster import Header, open_image, read_header
from geocrack.raster.decoder import Decoder
from geocrack.training.label_mask import Label
from geocrack.training.labels.images import LabelledImage, to_upright

_TILE_PX = 2048
_MOST_CLASSES = 8
"""More levels than this are the soft edges of one class."""
_JPEG_NOISE = 32
"""A lossy mask whose levels span less than this has one value."""
_SURELY_CRACK = 0.2
"""A tone that covers no more of a mask than this is the cracks, there and in its whole folder."""
_PROBABLY_CRACK = 0.35
"""The same for a mask whose folder does not settle it."""
_REMEDY = "Save it with 0 for background and 255 for crack"


@dataclass(frozen=True)
class _Tones:
    """What a mask's histogram says."""

    threshold: float
    """The level that parts light from dark."""
    light_share: float
    is_overlay: bool = False
    """Whether it is transparent except on the cracks."""


def read_masks(pairs: dict[Path, Path]) -> tuple[list[LabelledImage], list[str]]:
    """Open each image with its mask, and return those with any notices."""
    decoders = {mask: Decoder(read_header(mask)) for mask in pairs.values()}
    tones = {mask: _read_tones(mask, decoder) for mask, decoder in decoders.items()}
    folders: dict[Path, set[bool]] = defaultdict(set)
    for mask, own in tones.items():
        if 0 < min(own.light_share, 1 - own.light_share) <= _SURELY_CRACK:
            folders[mask.parent].add(own.light_share > 0.5)
    images, notices = [], []
    for path, mask in pairs.items():
        is_dark = _has_dark_cracks(mask, tones[mask].light_share, folders[mask.parent])
        if is_dark:
            folder = mask.absolute().parent.name
            notices.append(f"Masks in the folder {folder} were read as dark cracks on light.")
        header = read_header(path)
        labels = _MaskLabels(decoders[mask], tones[mask], is_dark, header)
        images.append(
            LabelledImage(name=header.name, files=(path, mask), raster=header, labels=labels)
        )
    return images, list(dict.fromkeys(notices))


def _read_tones(path: Path, decoder: Decoder) -> _Tones:
    counts = np.zeros(1 << 16, np.int64)
    with closing(decoder):
        for box in decoder.header.box.split(_TILE_PX):
            levels, nodata = _read_levels(decoder, box)
            found = np.bincount(levels.ravel() if nodata is None else levels[~nodata])
            counts[: len(found)] += found
    used = np.flatnonzero(counts)
    if len(used) < 2 or (decoder.header.is_lossy and used[-1] - used[0] < _JPEG_NOISE):
        return _Tones(np.inf, 0, 0 < counts.sum() < _SURELY_CRACK * decoder.header.box.area_px)
    if 2 < len(used) <= _MOST_CLASSES:
        cause = f"it holds the values {', '.join(map(str, used))}, and any may mean crack"
        raise GeocrackError(path, cause, _REMEDY)
    middle = (used[0] + used[-1]) / 2
    midtones = counts[used[abs(used - middle) < (used[-1] - middle) / 2]].sum()
    if midtones > _SURELY_CRACK * counts.sum():
        raise GeocrackError(path, "it is an image with many tones, not a mask", _REMEDY)
    return _Tones(middle, counts[used[used > middle]].sum() / counts.sum())


def _has_dark_cracks(path: Path, light_share: float, folders_answers: set[bool]) -> bool:
    """Cracks are the smaller part. Where that is unclear, the clear masks of its folder decide."""
    smaller = min(light_share, 1 - light_share)
    if smaller > _SURELY_CRACK and len(folders_answers) == 1:
        return True in folders_answers
    if smaller > _PROBABLY_CRACK:
        cause = f"{light_share:.0%} of it is light, so cracks could be either the light or the dark"
        remedy = "Put it in a folder with masks of the same kind whose cracks cover less"
        raise GeocrackError(path, cause, remedy)
    return bool(light_share > 0.5)


class _MaskLabels:
    """The `LabelSource` of a mask, which may have been drawn on its photo turned upright."""

    def __init__(self, decoder: Decoder, tones: _Tones, is_dark: bool, image: Header) -> None:
        self._decoder = decoder
        self._tones = tones
        self._is_dark = is_dark
        self._image = image
        self._turned: Bytes | None = None
        with closing(decoder):
            self._is_upright = self._was_drawn_upright()

    def labels_in(self, box: Box) -> set[Label]:
        return {Label.BACKGROUND, Label(self.label_mask(box).max())} - {Label.UNKNOWN}

    def label_mask(self, box: Box) -> Bytes:
        if not self._is_upright:
            return self._read(box)
        if self._turned is None:
            self._turned = _as_stored(self._read(self._decoder.header.box), to_upright(self._image))
        return self._turned[box.within(self._image.box)].copy()

    def close(self) -> None:
        self._decoder.close()
        self._turned = None

    def _read(self, box: Box) -> Bytes:
        levels, nodata = _read_levels(self._decoder, box)
        if self._tones.is_overlay:
            labels = np.full(box.shape, Label.OUTLINE, np.uint8)
        else:
            labels = ((levels > self._tones.threshold) != self._is_dark) * np.uint8(Label.OUTLINE)
        if nodata is not None:
            labels[nodata] = Label.BACKGROUND if self._tones.is_overlay else Label.UNKNOWN
        return labels

    def _was_drawn_upright(self) -> bool:
        image, own = self._image, self._decoder.header
        turn = to_upright(image)
        upright_shape = image.box.shape if turn[0, 0] else image.box.shape[::-1]
        if own.box.shape not in (image.box.shape, upright_shape):
            sizes = ["{1} x {0} px".format(*each.box.shape) for each in (own, image)]
            cause = f"it is {sizes[0]}, but {image.name} is {sizes[1]}"
            raise GeocrackError(own.location, cause, "Save it without resizing or cropping it")
        if upright_shape != image.box.shape:
            return own.box.shape == upright_shape
        if (turn == np.eye(2)).all():
            return False
        # Both fit, as after half a turn. The right way round, the labels lie on what stands out.
        with open_image([image]) as opened:
            grey = cv2.cvtColor(opened.read(own.box).rgb, cv2.COLOR_RGB2GRAY)
        contrast = cv2.absdiff(grey, cv2.blur(grey, (31, 31)))
        crack = self._read(own.box) == Label.OUTLINE
        return bool(contrast[_as_stored(crack, turn)].sum() > contrast[crack].sum())


def _as_stored(upright: np.ndarray, turn: Floats) -> np.ndarray:
    """An upright array turned back to its photo's stored pixels. `turn` is from `to_upright`."""
    across, down = (int(sum(row)) for row in turn)
    flipped = upright[::down, ::across]
    return flipped if turn[0, 0] else flipped.T


def _read_levels(decoder: Decoder, box: Box) -> tuple[np.ndarray, Flags | None]:
    """A window of a mask as one level a pixel, and its nodata pixels if it has any."""
    values, nodata = decoder.read(box)
    if (palette := decoder.header.bands.palette_rgba) is not None:
        values = palette[:, :3].take(values[..., 0], axis=0, mode="clip")
    if values.dtype.kind == "f":
        values = np.rint(values * 255)
    # The mean tells red from white, as well as from black.
    levels = values[..., 0] if values.shape[2] == 1 else np.ceil(values.mean(axis=2, dtype="f4"))
    return levels.clip(0, None).astype(np.uint16), nodata
