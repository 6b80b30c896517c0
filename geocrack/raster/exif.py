"""What a file's EXIF, XMP and colour profile say."""

import base64
import io
import math
import re

from rasterio.io import DatasetReader

from geocrack.geo import Camera

_NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?")
_DJI = re.compile(r"""drone(?:-dji)?:(\w+)\s*(?:=\s*["']|>)([^"'<]*)""")
_VIEWERS = re.compile(r"Windows (?:Live )?Photo (?:Viewer|Editor|Gallery)")
_FOCAL_PLANE_UNIT_MM = {2.0: 25.4, 3.0: 10.0, 4.0: 1.0, 5.0: 0.001}


def read_camera(dataset: DatasetReader) -> Camera:
    exif = dataset.tags() | dataset.tags(ns="EXIF")
    tags = {key.removeprefix("EXIF_"): value for key, value in exif.items()}
    tags |= _DJI.findall("".join(dataset.tags(ns="xml:XMP").values()))

    def number(key: str) -> float | None:
        return next(iter(_numbers(tags.get(key, ""))), None)

    def positive(key: str) -> float | None:
        value = number(key)
        return value if value and value > 0 else None

    columns, rows = positive("PixelXDimension"), positive("PixelYDimension")
    focal_mm, focal_px = positive("FocalLength"), positive("CalibratedFocalLength")
    density = positive("FocalPlaneXResolution")
    unit_mm = _FOCAL_PLANE_UNIT_MM.get(number("FocalPlaneResolutionUnit") or 2)
    if focal_px is None and focal_mm and density and unit_mm:
        focal_px = focal_mm * density / unit_mm
    return Camera(
        orientation=int(number("Orientation") or 1),
        position=_position(tags),
        focal_mm=focal_mm,
        focal_35mm=positive("FocalLengthIn35mmFilm"),
        focal_px=focal_px,
        taken_size=(columns, rows) if columns and rows else None,
        digital_zoom=positive("DigitalZoomRatio"),
        laser_m=positive("LRFTargetDistance") if tags.get("LRFStatus") == "Normal" else None,
        height_m=positive("RelativeAltitude"),
        pitch_deg=number("GimbalPitchDegree"),
        yaw_deg=number("GimbalYawDegree"),
        roll_deg=number("GimbalRollDegree"),
        viewer=next(iter(_VIEWERS.findall(tags.get("Software", ""))), None),
    )


def declares_linear_light(dataset: DatasetReader) -> bool:
    """Whether a PNG's gamma or an ICC profile says that values are proportional to light."""
    profile = dataset.tags(ns="COLOR_PROFILE")
    if "SOURCE_ICC_PROFILE" not in profile:
        return _numbers(profile.get("PNG_GAMMA", "")) == [1.0]
    from PIL import Image, ImageCms

    try:
        source = ImageCms.ImageCmsProfile(
            io.BytesIO(base64.b64decode(profile["SOURCE_ICC_PROFILE"]))
        )
        mode = "L" if source.profile.xcolor_space.strip() == "GRAY" else "RGB"
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return False  # viewers ignore a broken profile too
    half = transform.apply(Image.new(mode, (1, 1), "gray"))
    return half.tobytes()[1] > 175  # half of white's light is 188 in sRGB


def _numbers(text: str) -> list[float]:
    return [value for value in map(float, _NUMBER.findall(text)) if math.isfinite(value)]


def _position(tags: dict[str, str]) -> tuple[float, float] | None:
    angles = []
    for key, signs in (("GPSLongitude", {"E": 1, "W": -1}), ("GPSLatitude", {"N": 1, "S": -1})):
        parts, side = _numbers(tags.get(key, "")), tags.get(f"{key}Ref", "").strip().upper()
        if not parts or side not in signs:
            return None
        angles.append(signs[side] * sum(part / 60**place for place, part in enumerate(parts[:3])))
    lon, lat = angles
    has_fix = (lon or lat) and tags.get("GPSStatus") != "V"  # without one, cameras write zeros
    return (lon, lat) if has_fix and abs(lon) <= 180 and abs(lat) <= 90 else None
