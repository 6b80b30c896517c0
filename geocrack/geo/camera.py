"""The frame of a photo, from what its camera recorded."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from affine import Affine
from pyproj import CRS

from geocrack.core.units import format_length
from geocrack.geo.frame import UPRIGHT, Frame, Matrix, as_matrix, transformer
from geocrack.geo.scale import GSD_ERROR, Scale

SQUARE_ON_DEG = 5.0
"""The largest tilt at which one scale is taken to hold across a photo."""
WALL_TURN_DEG = 10.0
"""How far a level camera is assumed to be turned from a wall, which no gimbal can tell."""
LOWEST_FLIGHT_M = 2.0
"""Below this, a barometer's drift is as large as the height."""

_FILM_DIAGONAL_MM = 43.27
_ORIENTATIONS: dict[int, Matrix] = {
    2: ((-1, 0), (0, -1)),
    3: ((-1, 0), (0, 1)),
    4: ((1, 0), (0, 1)),
    5: ((0, 1), (-1, 0)),
    6: ((0, -1), (-1, 0)),
    7: ((0, -1), (1, 0)),
    8: ((0, 1), (1, 0)),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Camera:
    """A photo's tags. Any may be missing."""

    orientation: int = 1
    """As EXIF numbers them."""
    position: tuple[float, float] | None = None
    """Longitude and latitude."""
    focal_mm: float | None = None
    focal_35mm: float | None = None
    focal_px: float | None = None
    """In the pixels of `taken_size`."""
    taken_size: tuple[float, float] | None = None
    """Columns and rows as they left the camera."""
    digital_zoom: float | None = None
    laser_m: float | None = None
    height_m: float | None = None
    """Above the place of take-off."""
    pitch_deg: float | None = None
    """-90 looks straight down."""
    yaw_deg: float | None = None
    roll_deg: float | None = None
    viewer: str | None = None
    """The program that saved it last, if that is one whose usual edit is to turn a photo."""

    @property
    def looks_down(self) -> bool:
        return self.pitch_deg is not None and abs(self.pitch_deg + 90) <= SQUARE_ON_DEG

    @property
    def tilt_deg(self) -> float | None:
        """From the nearest of straight down, level and straight up."""
        return None if self.pitch_deg is None else abs((self.pitch_deg + 45) % 90 - 45)


@dataclass(frozen=True, slots=True)
class _Estimate:
    value: float
    error: float
    """A relative 90% bound."""


class _UnknownScale(Exception):
    """Why a photo's tags give no scale."""


def frame_of_photo(shape: tuple[int, int], camera: Camera, scale: Scale) -> tuple[Frame, list[str]]:
    """The frame, and notices of how far its scale and place can be trusted."""
    frame = Frame(shape=shape, upright=_ORIENTATIONS.get(camera.orientation, UPRIGHT))
    notices: list[str] = []
    try:
        source, gsd = _pixel_size(shape, camera, scale, notices)
    except _UnknownScale as reason:
        if scale.distance_m is not None:
            return frame, [f"--distance gives no scale, as {reason}."]
        is_photo = camera.focal_mm is not None or camera.pitch_deg is not None
        return frame, [f"Its tags give no scale, as {reason}."] if is_photo else []
    step_m = as_matrix(frame.to_upright * gsd.value)
    frame = replace(frame, step_m=step_m, scale_source=source, scale_error=gsd.error)
    if (camera.tilt_deg or 0) > SQUARE_ON_DEG:
        notices.append(
            f"The gimbal's pitch was {camera.pitch_deg:.0f}°: "
            f"{source} holds only if the surface faced the camera."
        )
    columns, rows = camera.taken_size or shape[::-1]
    if camera.looks_down and (columns - rows) * (shape[1] - shape[0]) < 0:
        notices.append("It was turned after it was taken, so it is not placed on the map.")
    elif camera.looks_down and camera.position and camera.yaw_deg is not None:
        # Looking straight down, roll and yaw turn about the same axis.
        frame = _placed(frame, camera.position, camera.yaw_deg + (camera.roll_deg or 0))
        notices.append("Its place and heading on the map are approximate, from GPS and compass.")
        if camera.viewer:
            notices.append(
                f"It was saved by {camera.viewer}, which turns photos without changing their "
                "compass tags. It may lie the wrong way round on the map: use the camera's file."
            )
    return frame, notices


def _pixel_size(
    shape: tuple[int, int], camera: Camera, scale: Scale, notices: list[str]
) -> tuple[str, _Estimate]:
    if scale.gsd_m is not None:
        return "--gsd", _Estimate(scale.gsd_m, GSD_ERROR)
    source, distance, tilt_deg = _distance(camera, scale)
    focal = _focal_px(shape, camera)
    field = math.hypot(*shape) / 2 / focal.value
    error = math.hypot(
        distance.error,
        focal.error,
        math.tan(math.radians(tilt_deg)) * field,  # the far side of a tilted view
        (camera.focal_mm or 0) / 1000 / distance.value,  # close focus lengthens a lens
    )
    caveat = {
        "flight height": " above take-off, so it is wrong for higher or lower ground",
        "laser range": "" if camera.looks_down else ", if the surface faced the camera",
    }.get(source, "")
    notices.append(
        f"Its scale (±{error:.0%}) comes from {source} {format_length(distance.value)}{caveat}."
    )
    if camera.taken_size and max(camera.taken_size) != max(shape):
        notices.append("It is not the size it was taken at, and is assumed resized, not cropped.")
    return source, _Estimate(distance.value / focal.value, error)


def _distance(camera: Camera, scale: Scale) -> tuple[str, _Estimate, float]:
    """The source of the distance to the surface, the distance, and the tilt to allow for."""
    if scale.distance_m is not None:
        return "--distance", _Estimate(scale.distance_m, 0.03), 0.0
    if camera.tilt_deg is None:
        raise _UnknownScale("they do not say where the camera pointed")
    if camera.tilt_deg > SQUARE_ON_DEG:
        raise _UnknownScale(f"the view is oblique (gimbal pitch {camera.pitch_deg:.0f}°)")
    if camera.laser_m:
        tilt_deg = camera.tilt_deg if camera.looks_down else WALL_TURN_DEG
        return "laser range", _Estimate(camera.laser_m, 0.2 / camera.laser_m + 0.002), tilt_deg
    if not camera.looks_down:
        raise _UnknownScale("the camera did not look down and has no laser range")
    if camera.height_m is None or camera.height_m < LOWEST_FLIGHT_M:
        raise _UnknownScale("they hold no usable height")
    # A metre for the barometer, and a tenth for ground that is not level with the take-off.
    error = math.hypot(1 / camera.height_m, 0.1)
    return "flight height", _Estimate(camera.height_m, error), camera.tilt_deg


def _focal_px(shape: tuple[int, int], camera: Camera) -> _Estimate:
    long, short = max(shape), min(shape)
    taken_long, taken_short = sorted(camera.taken_size or shape, reverse=True)
    if (camera.digital_zoom or 1) > 1.01:  # some makers count it in the focal length, some do not
        raise _UnknownScale("digital zoom hides the focal length")
    if abs(short / long * taken_long / taken_short - 1) > 0.01:
        raise _UnknownScale("it was cropped")
    exact = _Estimate(camera.focal_px * long / taken_long, 0.02) if camera.focal_px else None
    if camera.focal_35mm is None:
        if exact is None:
            raise _UnknownScale("the focal length or the sensor's size is not recorded")
        return exact
    aspect = short / long
    if aspect < 0.65:  # 16:9 is cut from the sensor, whose whole diagonal the tag refers to
        is_small = camera.focal_35mm / (camera.focal_mm or 1) > 3
        aspect = 3 / 4 if is_small else 2 / 3
    rough_px = camera.focal_35mm * long * math.hypot(1, aspect) / _FILM_DIAGONAL_MM
    # Editors that resize a photo leave its pixel pitch as it was. The 35 mm figure stays true.
    if exact and abs(exact.value / rough_px - 1) < 0.1:
        return exact
    return _Estimate(rough_px, math.hypot(0.04, 0.5 / camera.focal_35mm))


def _placed(frame: Frame, position: tuple[float, float], heading_deg: float) -> Frame:
    """Centred on `position` in its UTM zone, with the top edge towards `heading_deg`."""
    lon, lat = position
    wgs84 = _epsg(4326)
    crs = _epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60)
    geod = wgs84.get_geod()
    assert geod is not None
    lons, lats, _ = geod.fwd([lon] * 3, [lat] * 3, [0, heading_deg + 90, heading_deg], [0, 1, 1])
    centre, right, up = np.transpose(transformer(wgs84, crs).transform(lons, lats))
    linear = np.column_stack([right - centre, up - centre]) @ frame.central_step_m
    (a, b), (d, e) = linear.tolist()
    c, f = (centre - linear @ frame.shape[::-1] / 2).tolist()
    return replace(
        frame, crs=crs, transform=Affine(a, b, c, d, e, f), step_m=None, approximate=True
    )


@cache
def _epsg(code: int) -> CRS:
    return CRS.from_epsg(code)
