"""Labels that come as a mask: 0 and 1 or 0 and 255, with cracks light or dark."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Floats
from geocrack.geo import Scale
from geocrack.raster import Header, open_image, read_header
from geocrack.raster.decoder import Decoder
from geocrack.training import Mark

_SCAN_PX = 2048
_MOST_CLASSES = 8
"""More levels than this are the soft edges of one class."""
_SURE, _LIKELY = 0.2, 0.35
"""The most that cracks cover of a mask that speaks for its folder, and of one that stands alone."""
_MOST_VOTES = 40
_REMEDY = "Save it with 0 for background and 255 for crack"


def to_upright(picture: Header) -> Floats:
    """The matrix from steps in the stored pixels to steps in the picture as viewers show it."""
    if picture.georeference:
        return np.eye(2)
    return np.diag([1, -1]) @ picture.frame(Scale(), picture.box.shape)[0].to_upright


class MaskLabels:
    """`others` are the masks of its folder, which settle what it cannot show by itself."""

    def __init__(
        self, path: Path, picture: Path, others: Sequence[Path], notices: list[str]
    ) -> None:
        self._path, self._picture, self._others, self._notices = path, picture, others, notices
        self._turned: Bytes | None = None

    def holds(self, box: Box) -> set[Mark]:
        return {Mark.BACKGROUND, Mark(self.marks(box).max())} - {Mark.UNKNOWN}

    def marks(self, box: Box) -> Bytes:
        if self._turn is None:
            return self._read(box)
        if self._turned is None:
            self._turned = _as_stored(self._read(self._decoder.header.box), self._turn)
        return self._turned[box.within(self._header.box)].copy()

    def close(self) -> None:
        self._decoder.close()
        self._turned = None

    @cached_property
    def _header(self) -> Header:
        return read_header(self._picture)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(read_header(self._path))

    def _read(self, box: Box) -> Bytes:
        (levels, hidden), (middle, _, is_sheet) = _levels(self._decoder, box), self._split
        if is_sheet:
            return (np.ones(box.shape, bool) if hidden is None else ~hidden) * np.uint8(
                Mark.OUTLINE
            )
        marks = ((levels > middle) != self._is_inverted) * np.uint8(Mark.OUTLINE)
        if hidden is not None:
            marks[hidden] = Mark.UNKNOWN
        return marks

    @cached_property
    def _split(self) -> tuple[float, float, bool]:
        """The level that parts light from dark, the light share, and whether it is an overlay."""
        decoder, counts = self._decoder, np.zeros(1 << 16, np.int64)
        for box in decoder.header.box.split(_SCAN_PX):
            levels, hidden = _levels(decoder, box)
            found = np.bincount(levels.ravel() if hidden is None else levels[~hidden])
            counts[: len(found)] += found
        used = np.flatnonzero(counts)
        if len(used) < 2 or (decoder.header.is_lossy and used[-1] - used[0] < 32):
            return np.inf, 0, 0 < counts.sum() < _SURE * decoder.header.box.area_px
        if 2 < len(used) <= _MOST_CLASSES:
            cause = f"it holds the values {', '.join(map(str, used))}, and any may mean crack"
            raise GeocrackError(self._path, cause, _REMEDY)
        middle = (used[0] + used[-1]) / 2
        halfway = counts[used[abs(used - middle) < (used[-1] - middle) / 2]].sum()
        if halfway > _SURE * counts.sum():
            raise GeocrackError(self._path, "it is a picture with many tones, not a mask", _REMEDY)
        return middle, counts[used[used > middle]].sum() / counts.sum(), False

    @cached_property
    def _is_inverted(self) -> bool:
        """Cracks are the smaller part. A mask of one value shows none."""
        light = self._split[1]
        votes = {light > 0.5}
        if _SURE < light < 1 - _SURE:
            shares = [self._light_share(other) for other in self._others[:_MOST_VOTES]]
            votes = {share > 0.5 for share in shares if 0 < min(share, 1 - share) <= _SURE}
            if len(votes) != 1 and not _LIKELY < light < 1 - _LIKELY:
                votes = {light > 0.5}
        if len(votes) != 1:
            cause = f"{light:.0%} of it is light, so cracks could be either the light or the dark"
            remedy = "Put it in a folder with masks of the same kind whose cracks cover less"
            raise GeocrackError(self._path, cause, remedy)
        if votes == {True}:
            self._notices.append(f"Masks in {self._path.parent} were read as dark cracks on light.")
        return votes.pop()

    def _light_share(self, path: Path) -> float:
        other = MaskLabels(path, path, (), [])
        try:
            return other._split[1]
        finally:
            other.close()

    @cached_property
    def _turn(self) -> Floats | None:
        """`to_upright`, if it was drawn on the photo as its EXIF orientation shows it."""
        picture, own = self._header, self._decoder.header.box
        turn = to_upright(picture)
        fits_stored = own == picture.box
        fits_upright = own.shape == picture.box.shape[:: 1 if turn[0, 0] else -1]
        if not (fits_stored or fits_upright):
            sizes = ["{1} x {0} px".format(*box.shape) for box in (own, picture.box)]
            cause = f"it is {sizes[0]}, but {picture.name} is {sizes[1]}"
            raise GeocrackError(self._path, cause, "Save it without resizing or cropping it")
        if not fits_stored:
            return turn
        if not fits_upright or (turn == np.eye(2)).all():
            return None
        # Both fit, as after half a turn. The right way round, the marks lie on what stands out.
        with open_image([picture]) as opened:
            grey = cv2.cvtColor(opened.read(own).rgb, cv2.COLOR_RGB2GRAY)
        contrast, marks = cv2.absdiff(grey, cv2.blur(grey, (31, 31))), self._read(own)
        stored, turned = (
            contrast[each == Mark.OUTLINE].sum() for each in (marks, _as_stored(marks, turn))
        )
        return turn if turned > stored else None


def _as_stored(upright: Bytes, turn: Floats) -> Bytes:
    across, down = (int(sum(row)) for row in turn)
    flipped = upright[::down, ::across]
    return flipped if turn[0, 0] else flipped.T


def _levels(decoder: Decoder, box: Box) -> tuple[np.ndarray, Flags | None]:
    values, hidden = decoder.read(box)
    if (palette := decoder.header.bands.palette_rgba) is not None:
        values = palette[:, :3].take(values[..., 0], axis=0, mode="clip")
    if values.dtype.kind == "f":
        values = np.rint(values * 255)
    # The mean tells red from white, as well as from black.
    levels = values[..., 0] if values.shape[2] == 1 else np.ceil(values.mean(axis=2, dtype="f4"))
    return levels.clip(0, None).astype(np.uint16), hidden
