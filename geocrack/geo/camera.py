"""What a camera recorded with a photo, and the focal length in pixels that follows from it.

Editors resize and crop photos but keep most of their tags, and a wrong focal length scales every
length and width. So the tags give a focal length only where they agree with each other and with
the image. Otherwise the photo has no scale, and the user is told why.
"""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

SQUARE_ON_DEG = 5.0
"""The largest tilt at which one scale is taken to hold across a photo."""

_FILM_DIAGONAL_MM = 43.27
_POSSIBLE_35MM = (10, 1300)
"""35 mm equivalent focal lengths, from the widest drone lens to past the longest usual one."""
_POSSIBLE_CROP_FACTORS = (0.6, 10)
"""From a medium-format sensor to a phone's smallest."""
_FRAME_ASPECTS = (4 / 3, 3 / 2, 16 / 9)
_SENSOR_WIDTHS_MM = {
    4 / 3: (4.8, 5.6, 6.17, 6.3, 6.4, 7.4, 7.6, 8.8, 9.6, 13.1, 17.3, 17.7, 43.8, 53.4),
    3 / 2: (13.2, 22.3, 22.7, 23.6, 27.9, 28.7, 36.0),
}
"""The usual sensor formats, by their aspect ratio."""
_SENSOR_TOLERANCE = 0.03
"""Makers' figures for one format differ by about this much."""
_SENSOR_WIDTHS_PX = (
    *(3264, 3968, 4000, 4032, 4056, 4080, 4608, 4864, 5184, 5280, 5472, 5760, 6000),
    *(6016, 6240, 6720, 7360, 7952, 8000, 8064, 8192, 8256, 9504),
)
"""The long sides of usual cameras' photos, on which a crop is unlikely to land."""

# Relative 90% bounds, chosen by judgement.
_EXACT_FOCAL_ERROR = 0.02
_35MM_FOCAL_ERROR = 0.04
_MOST_DISAGREEMENT = 0.1


class Estimate(NamedTuple):
    """A value with its relative 90% bound."""

    value: float
    error: float


class UnknownScale(Exception):
    """The tags give no scale. Its text is the reason, worded to follow "as"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Camera:
    """A photo's EXIF and XMP tags. Any of them may be missing."""

    make: str = ""
    model: str = ""
    orientation: int = 1
    """As EXIF numbers them."""
    position: tuple[float, float] | None = None
    """Longitude and latitude."""
    altitude_m: float | None = None
    position_error_m: float | None = None
    """The receiver's own standard deviation, which an RTK drone records."""
    taken: datetime | None = None
    """By the camera's clock, with a time zone only if it recorded one."""
    focal_mm: float | None = None
    focal_35mm: float | None = None
    focal_px: float | None = None
    """From a calibration or the pixel pitch, in the pixels that the camera wrote."""
    calibrated_size: tuple[float, float] | None = None
    """The columns and rows for which `focal_px` was calibrated, if it was."""
    tagged_size: tuple[float, float] | None = None
    """Columns and rows by the size tags, which some editors update and others leave."""
    digital_zoom: float | None = None
    laser_m: float | None = None
    height_m: float | None = None
    """Above the place of take-off."""
    pitch_deg: float | None = None
    """-90 looks straight down."""
    heading_deg: float | None = None
    """The bearing of the top edge, when it looks straight down."""
    editor: str | None = None
    """The photo editor or viewer that saved the file last."""
    has_maker_note: bool = False

    @property
    def looks_down(self) -> bool:
        return self.pitch_deg is not None and abs(self.pitch_deg + 90) <= SQUARE_ON_DEG

    @property
    def tilt_deg(self) -> float | None:
        """The angle from the nearest of straight down, level and straight up."""
        return None if self.pitch_deg is None else abs((self.pitch_deg + 45) % 90 - 45)

    @property
    def is_oblique(self) -> bool:
        return (self.tilt_deg or 0) > SQUARE_ON_DEG


def focal_length_px(shape: tuple[int, int], camera: Camera) -> Estimate:
    """Return the focal length in the pixels of a photo that now has `shape`.

    Raises `UnknownScale` if the tags do not give it beyond doubt.
    """
    if (camera.digital_zoom or 1) > 1.01:  # some makers count it in the focal length, some do not
        raise UnknownScale("digital zoom hides the focal length")
    original = camera.tagged_size or shape
    if not math.isclose(_aspect(shape), _aspect(original), rel_tol=0.01):
        raise UnknownScale("it was cropped")
    focal = _original_focal_px(original, camera)
    # Only batch tools leave the size tags as they were, and those resize the whole frame.
    return Estimate(focal.value * max(shape) / max(original), focal.error)


def _original_focal_px(size: tuple[float, float], camera: Camera) -> Estimate:
    """The focal length in the pixels of a photo of `size`, if that is the camera's whole frame."""
    if camera.focal_35mm is None:
        if camera.focal_px is None:
            raise UnknownScale("the focal length or the sensor's size is not recorded")
        _check_possible(camera.focal_px * _FILM_DIAGONAL_MM / math.hypot(*size), camera)
        if not _fills_a_sensor(size, camera.focal_px, camera):
            raise UnknownScale("it was resized or cropped, and no longer fits its camera's sensor")
        return Estimate(camera.focal_px, _EXACT_FOCAL_ERROR)
    _check_possible(camera.focal_35mm, camera)
    rough = _from_35mm_equivalent(size, camera.focal_35mm, camera)
    if camera.focal_px is None:
        _check_uncropped(size, camera)
        return rough
    disagreement = abs(camera.focal_px / rough.value - 1)
    if disagreement > _MOST_DISAGREEMENT:
        raise UnknownScale("it was resized or cropped, so that its two focal lengths disagree")
    return Estimate(camera.focal_px, max(_EXACT_FOCAL_ERROR, disagreement))


def _check_possible(focal_35mm: float, camera: Camera) -> None:
    """Refuse a focal length that no camera has, as placeholders and manual lenses leave."""
    is_possible = _POSSIBLE_35MM[0] <= focal_35mm <= _POSSIBLE_35MM[1]
    if camera.focal_mm and camera.focal_35mm:
        crop_factor = focal_35mm / camera.focal_mm
        is_possible &= _POSSIBLE_CROP_FACTORS[0] <= crop_factor <= _POSSIBLE_CROP_FACTORS[1]
    if not is_possible:
        raise UnknownScale("no camera has the focal length that is recorded")


def _fills_a_sensor(size: tuple[float, float], focal_px: float, camera: Camera) -> bool:
    """Whether a photo of `size` is a whole sensor's worth, at the pixel pitch in its tags."""
    if camera.calibrated_size:
        return math.isclose(max(size), max(camera.calibrated_size), rel_tol=_SENSOR_TOLERANCE)
    if not (camera.make and camera.focal_mm):
        return camera.editor is None  # a survey rig's own tags, with a sensor of any size
    pitch_mm = camera.focal_mm / focal_px
    return _is_frame_aspect(size) and any(
        math.isclose(_sensor_width_px(size, aspect) * pitch_mm, width, rel_tol=_SENSOR_TOLERANCE)
        for aspect, widths_mm in _SENSOR_WIDTHS_MM.items()
        for width in widths_mm
        if _may_have_sensor(size, aspect)
    )


def _may_have_sensor(size: tuple[float, float], sensor_aspect: float) -> bool:
    """Whether the photo has the sensor's shape, or is large enough to be a camera's own crop."""
    is_whole = math.isclose(_aspect(size), sensor_aspect, rel_tol=0.02)
    return is_whole or max(size) >= min(_SENSOR_WIDTHS_PX)


def _check_uncropped(size: tuple[float, float], camera: Camera) -> None:
    """Refuse a photo that may be a crop, since the 35 mm figure describes the whole frame."""
    if not _is_frame_aspect(size):
        raise UnknownScale("it was cropped")
    if camera.editor and max(size) not in _SENSOR_WIDTHS_PX:
        raise UnknownScale(f"it was resized or cropped in {camera.editor}")
    if camera.has_maker_note and max(size) < min(_SENSOR_WIDTHS_PX):
        raise UnknownScale("it is smaller than a camera's own photos, and may have been cropped")


def _from_35mm_equivalent(size: tuple[float, float], focal_35mm: float, camera: Camera) -> Estimate:
    """The focal length in pixels, from the 35 mm figure, which refers to a diagonal.

    A camera cuts other aspect ratios out of its sensor. The figure may then refer to the sensor's
    diagonal or the photo's, so the bound takes in each sensor that the camera may have.
    """
    sensor_aspects = _sensor_aspects(size, camera)
    if camera.make.upper() != "DJI":  # whose figure is the sensor's in every mode
        sensor_aspects.append(_aspect(size))
    diagonals_px = [
        _sensor_width_px(size, each) * math.hypot(1, 1 / each) for each in sensor_aspects
    ]
    spread = max(diagonals_px) / min(diagonals_px) - 1
    rounding = 0.5 / focal_35mm  # it is recorded in whole millimetres
    error = math.hypot(_35MM_FOCAL_ERROR, rounding, spread)
    return Estimate(focal_35mm * diagonals_px[0] / _FILM_DIAGONAL_MM, error)


def _sensor_aspects(size: tuple[float, float], camera: Camera) -> list[float]:
    """The aspect ratios of sensors of this camera's size, the likeliest first."""
    if not (camera.focal_mm and camera.focal_35mm):
        return sorted(_SENSOR_WIDTHS_MM, key=lambda aspect: abs(aspect - _aspect(size)))
    crop_factor = camera.focal_35mm / camera.focal_mm
    if 2.3 < crop_factor < 3:  # one-inch sensors come in both shapes
        return [3 / 2, 4 / 3]
    return [3 / 2] if 0.9 < crop_factor < 1.8 else [4 / 3]


def _sensor_width_px(size: tuple[float, float], sensor_aspect: float) -> float:
    """The width of the smallest sensor of this shape that holds a photo of `size`."""
    return max(max(size), min(size) * sensor_aspect)


def _is_frame_aspect(size: tuple[float, float]) -> bool:
    return any(math.isclose(_aspect(size), each, rel_tol=0.015) for each in _FRAME_ASPECTS)


def _aspect(size: tuple[float, float]) -> float:
    return max(size) / min(size)
