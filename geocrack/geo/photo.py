"""The scale and place of a photo that has no georeference, from its tags and the user's options."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from affine import Affine
from pyproj import CRS, Geod

from geocrack.core.units import format_length
from geocrack.geo.camera import Camera, Estimate, UnknownScale, focal_length_px
from geocrack.geo.frame import UPRIGHT, Frame, Matrix, as_matrix, transformer
from geocrack.geo.scale import GSD_ERROR, Scale

# These bounds and limits were chosen by judgement.
_TYPED_DISTANCE_ERROR = 0.03
_LASER_ERROR_M, _LASER_ERROR = 0.2, 0.002
_BAROMETER_ERROR_M = 1.0
_TERRAIN_ERROR = 0.1
"""How far the ground may lie above or below the take-off, as a share of the flight height."""
_WALL_TURN_DEG = 10.0
"""How far a level camera is assumed to be turned from a wall, which no gimbal can tell."""
_LOWEST_FLIGHT_M = 2.0
"""Below this, a barometer's drift is as large as the height."""

_EXIF_ORIENTATIONS: dict[int, Matrix] = {
    2: ((-1, 0), (0, -1)),
    3: ((-1, 0), (0, 1)),
    4: ((1, 0), (0, 1)),
    5: ((0, 1), (-1, 0)),
    6: ((0, -1), (-1, 0)),
    7: ((0, -1), (1, 0)),
    8: ((0, 1), (1, 0)),
}
_WGS84 = CRS.from_epsg(4326)


class _Distance(NamedTuple):
    """From the camera to the surface."""

    source: str
    metres: Estimate
    tilt_deg: float
    """How far the surface may be from facing the camera."""
    caveat: str = ""


def frame_of_photo(shape: tuple[int, int], camera: Camera, scale: Scale) -> tuple[Frame, list[str]]:
    """Return the frame of a photo, and notices of how far its scale and place can be trusted.

    A photo whose scale is in doubt stays in pixels. One that looks straight down is also placed on
    the map, from its GPS and compass.
    """
    frame = Frame(shape=shape, upright=_EXIF_ORIENTATIONS.get(camera.orientation, UPRIGHT))
    try:
        source, gsd_m, notices = _pixel_size(shape, camera, scale)
    except UnknownScale as reason:
        return frame, _without_scale(str(reason), camera, scale)
    step_m = as_matrix(frame.to_upright * gsd_m.value)
    frame = replace(frame, step_m=step_m, scale_source=source, scale_error=gsd_m.error)
    if camera.is_oblique:
        notices.append(
            f"The gimbal's pitch was {camera.pitch_deg:.0f}°: "
            f"{source} holds only if the surface faced the camera."
        )
    if not (camera.looks_down and camera.position and camera.heading_deg is not None):
        return frame, notices
    if cause := _why_heading_is_lost(shape, camera):
        return frame, [*notices, f"It is measured but not placed on the map, as {cause}."]
    notices.append("Its place and heading on the map are approximate, from GPS and compass.")
    return _placed(frame, camera.position, camera.heading_deg), notices


def _without_scale(reason: str, camera: Camera, scale: Scale) -> list[str]:
    """The notices for a photo that stays in pixels: why, and what to do about it."""
    if scale.distance_m is not None:
        causes = [f"--distance gives no scale, as {reason}."]
    elif camera.focal_mm or camera.focal_35mm or camera.pitch_deg is not None:
        causes = [f"Its tags give no scale, as {reason}."]
    else:
        causes = []
    remedy = "Give one with --gsd."
    if camera.is_oblique:
        remedy = (
            "No single scale holds across an oblique view: make an orthomosaic of the photos, "
            "or photograph the surface square on."
        )
    return [*causes, f"It has no scale, so sizes are in pixels. {remedy}"]


def _pixel_size(
    shape: tuple[int, int], camera: Camera, scale: Scale
) -> tuple[str, Estimate, list[str]]:
    """The source of the scale, the pixel's size in metres, and notices about it."""
    if scale.gsd_m is not None:
        return "--gsd", Estimate(scale.gsd_m, GSD_ERROR), []
    distance = _distance(camera, scale)
    metres = distance.metres.value
    focal_px = focal_length_px(shape, camera)
    half_field = math.hypot(*shape) / 2 / focal_px.value
    error = math.hypot(
        distance.metres.error,
        focal_px.error,
        math.tan(math.radians(distance.tilt_deg)) * half_field,  # the far side of a tilted view
        (camera.focal_mm or 0) / 1000 / metres,  # close focus lengthens a lens
    )
    origin = f"{distance.source} {format_length(metres)}{distance.caveat}"
    notices = [f"Its scale (±{error:.0%}) comes from {origin}."]
    if camera.tagged_size and max(camera.tagged_size) != max(shape):
        notices.append("It was resized after it was taken, and its scale allows for that.")
    return distance.source, Estimate(metres / focal_px.value, error), notices


def _distance(camera: Camera, scale: Scale) -> _Distance:
    """The best of the user's own distance, the laser's range and the flight height."""
    if scale.distance_m is not None:
        return _Distance("--distance", Estimate(scale.distance_m, _TYPED_DISTANCE_ERROR), 0.0)
    if camera.tilt_deg is None:
        raise UnknownScale("they do not say where the camera pointed")
    if camera.is_oblique:
        raise UnknownScale(f"the view is oblique (gimbal pitch {camera.pitch_deg:.0f}°)")
    if camera.laser_m:
        metres = Estimate(camera.laser_m, _LASER_ERROR_M / camera.laser_m + _LASER_ERROR)
        if camera.looks_down:
            return _Distance("laser range", metres, camera.tilt_deg)
        return _Distance("laser range", metres, _WALL_TURN_DEG, ", if the surface faced the camera")
    if not camera.looks_down:
        raise UnknownScale("the camera did not look down and has no laser range")
    if camera.height_m is None or camera.height_m < _LOWEST_FLIGHT_M:
        raise UnknownScale("they hold no usable height")
    error = math.hypot(_BAROMETER_ERROR_M / camera.height_m, _TERRAIN_ERROR)
    caveat = " above take-off. For ground that is much higher or lower, give --distance"
    return _Distance("flight height", Estimate(camera.height_m, error), camera.tilt_deg, caveat)


def _why_heading_is_lost(shape: tuple[int, int], camera: Camera) -> str | None:
    """Why the compass tag may no longer describe the photo's top edge, if there is a reason."""
    rows, columns = shape
    tagged_columns, tagged_rows = camera.tagged_size or (columns, rows)
    if (tagged_columns - tagged_rows) * (columns - rows) < 0:
        return "it was turned after it was taken"
    if camera.editor and camera.editor.startswith("Windows Photo"):
        # Turning is what these viewers are used for, and a half turn leaves no other trace.
        return f"{camera.editor} may have turned it. Use the camera's own file to place it"
    return None


def utm_zone(lon: float, lat: float) -> CRS:
    """Return the UTM zone of WGS 84 in which a place lies."""
    return CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60)


def _placed(frame: Frame, position: tuple[float, float], heading_deg: float) -> Frame:
    """Centre the frame on `position` in its UTM zone, with the top edge towards `heading_deg`."""
    lon, lat = position
    crs = utm_zone(lon, lat)
    bearings_deg = [0, heading_deg + 90, heading_deg]
    lons, lats, _ = Geod(ellps="WGS84").fwd([lon] * 3, [lat] * 3, bearings_deg, [0, 1, 1])
    centre, metre_right, metre_up = np.transpose(transformer(_WGS84, crs).transform(lons, lats))
    linear = np.column_stack([metre_right - centre, metre_up - centre]) @ frame.central_step_m
    (a, b), (d, e) = linear.tolist()
    c, f = (centre - linear @ frame.shape[::-1] / 2).tolist()
    transform = Affine(a, b, c, d, e, f)
    return replace(frame, crs=crs, transform=transform, step_m=None, approximate=True)
