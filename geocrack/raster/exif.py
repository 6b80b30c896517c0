"""What a file's EXIF, XMP and colour profile say about its camera and its light."""

import base64
import io
import math
import re
import warnings
from datetime import datetime

from rasterio.io import DatasetReader

from geocrack.geo import Camera

Tags = dict[str, str]

_NUMBER = re.compile(r"([-+]?\d+\.?\d*(?:e[-+]?\d+)?)(?:/([1-9]\d*))?")
_XMP_PROPERTY = re.compile(r"""(?<![/\w-])([\w-]+:\w+)\s*(?:=\s*["']|>)([^"'<]*)""")
"""As an attribute or an element. Drones often leave prefixes undeclared, which XML forbids."""
_SKYDIO_ORIENTATION = re.compile(r"<drone-skydio:CameraOrientationNED\b.*?(?:/>|NED>)", re.S)
_GIMBAL_TAGS = (
    "drone-dji:Gimbal{}Degree",
    "drone:Gimbal{}Degree",  # Autel
    "drone-parrot:Camera{}Degree",
    "skydio-camera:{}",  # see `_xmp_tags`
)
"""The names of Yaw, Pitch and Roll in a north-east-down frame, where pitch 0 is level."""
_HEIGHT_TAGS = (
    "drone-dji:RelativeAltitude",
    "drone:RelativeAltitude",
    "Camera:AboveGroundAltitude",
)
_LASER_TAGS = ("drone-dji:LRFTargetDistance", "drone:LRFTargetDistance")
_EDITORS = re.compile(
    r"Windows (?:Live )?Photo \w+|Photoshop|Lightroom|GIMP|darktable|RawTherapee|Capture One|"
    r"Affinity|IrfanView|XnView|FastStone|ACDSee|Paint|Picasa|Snapseed|Pixelmator|\bPhotos\b",
    re.IGNORECASE,
)
_FOCAL_PLANE_UNIT_MM = {2.0: 25.4, 3.0: 10.0, 4.0: 1.0, 5.0: 0.001}
_LINEAR_GREY_FROM = 175
"""Half of white's light is 188 in sRGB, and the stored value 128 is less in any gamma curve."""


def read_camera(dataset: DatasetReader) -> Camera:
    """Read the tags that give a photo's scale and place, from any of the usual makers."""
    exif = dataset.tags() | dataset.tags(ns="EXIF")
    tags = {key.removeprefix("EXIF_"): value for key, value in exif.items()} | _xmp_tags(dataset)
    pitch_deg, heading_deg = _direction(tags)
    has_laser = "Normal" in (tags.get("drone-dji:LRFStatus"), tags.get("drone:LRFStatus"))
    editor = _EDITORS.search(f"{tags.get('Software')} {tags.get('xmp:CreatorTool')}")
    centre = _pair(tags, "drone-dji:CalibratedOpticalCenterX", "drone-dji:CalibratedOpticalCenterY")
    return Camera(
        make=tags.get("Make", "").strip(),
        model=tags.get("Model", "").strip(),
        orientation=int(_number(tags, "Orientation") or 1),
        position=_position(tags, dataset),
        altitude_m=_altitude_m(tags),
        position_error_m=_positive(tags, "drone-dji:RtkStdLat", "Camera:GPSXYAccuracy"),
        taken=_taken(tags),
        focal_mm=_positive(tags, "FocalLength"),
        focal_35mm=_positive(tags, "FocalLengthIn35mmFilm"),
        focal_px=_positive(tags, "drone-dji:CalibratedFocalLength") or _focal_px_by_pitch(tags),
        calibrated_size=centre and (2 * centre[0], 2 * centre[1]),
        tagged_size=_pair(tags, "PixelXDimension", "PixelYDimension"),
        digital_zoom=_positive(tags, "DigitalZoomRatio"),
        laser_m=_positive(tags, *_LASER_TAGS) if has_laser else None,
        height_m=_positive(tags, *_HEIGHT_TAGS),
        pitch_deg=pitch_deg,
        heading_deg=heading_deg,
        editor=editor[0].replace("Live ", "") if editor else None,
        has_maker_note="MakerNote" in tags,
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
    return half.tobytes()[1] > _LINEAR_GREY_FROM


def _xmp_tags(dataset: DatasetReader) -> Tags:
    """The XMP properties by their prefixed names.

    Skydio records Yaw, Pitch and Roll for several frames, so the camera's get their own prefix.
    """
    packet = "".join(dataset.tags(ns="xml:XMP").values())
    skydio = "".join(_SKYDIO_ORIENTATION.findall(packet)).replace("drone-skydio", "skydio-camera")
    return dict(_XMP_PROPERTY.findall(packet + skydio))


def _direction(tags: Tags) -> tuple[float | None, float | None]:
    """The camera's pitch, where -90 is straight down, and the bearing of the photo's top edge."""
    for pattern in _GIMBAL_TAGS:
        yaw, pitch, roll = (_number(tags, pattern.format(x)) for x in ("Yaw", "Pitch", "Roll"))
        if pitch is not None:
            # Looking straight down, roll and yaw turn about the same axis.
            return pitch, None if yaw is None else yaw + (roll or 0)
    yaw, pitch, roll = (_number(tags, f"Camera:{x}") for x in ("Yaw", "Pitch", "Roll"))
    if pitch is None:
        return None, None
    # Pix4D's tags, which Autel and senseFly use, measure both pitch and roll from straight down.
    downward = math.cos(math.radians(pitch)) * math.cos(math.radians(roll or 0))
    return -math.degrees(math.asin(downward)), yaw


def _focal_px_by_pitch(tags: Tags) -> float | None:
    focal_mm = _positive(tags, "FocalLength")
    pixels_per_unit = _positive(tags, "FocalPlaneXResolution")
    unit_mm = _FOCAL_PLANE_UNIT_MM.get(_number(tags, "FocalPlaneResolutionUnit") or 2)
    if not (focal_mm and pixels_per_unit and unit_mm):
        return None
    return focal_mm * pixels_per_unit / unit_mm


def _position(tags: Tags, dataset: DatasetReader) -> tuple[float, float] | None:
    """Longitude and latitude, or None without a fix."""
    angles = []
    for key, signs in (("GPSLongitude", {"E": 1, "W": -1}), ("GPSLatitude", {"N": 1, "S": -1})):
        parts = _numbers(tags.get(key, ""))
        if parts and parts[0] % 1:
            parts = _unrounded_gps(dataset, key)
        side = tags.get(f"{key}Ref", "").strip().upper()
        if not parts or side not in signs:
            return None
        angles.append(signs[side] * sum(part / 60**place for place, part in enumerate(parts[:3])))
    lon, lat = angles
    has_fix = (lon or lat) and tags.get("GPSStatus") != "V"  # without one, cameras write zeros
    return (lon, lat) if has_fix and abs(lon) <= 180 and abs(lat) <= 90 else None


def _altitude_m(tags: Tags) -> float | None:
    altitude_m = _number(tags, "GPSAltitude")
    is_below_sea = tags.get("GPSAltitudeRef", "").strip() in ("1", "0x01")
    return -altitude_m if altitude_m and is_below_sea else altitude_m


def _taken(tags: Tags) -> datetime | None:
    date, _, time = tags.get("DateTimeOriginal", "").strip().partition(" ")
    fraction = tags.get("SubSecTime_Original", tags.get("SubSecTimeOriginal", "")).strip() or "0"
    zone = tags.get("OffsetTimeOriginal", "").strip(" :")
    try:
        return datetime.fromisoformat(f"{date.replace(':', '-')}T{time}.{fraction}{zone}")
    except ValueError:
        return None


def _unrounded_gps(dataset: DatasetReader, key: str) -> list[float]:
    """A GPS angle's parts by Pillow. GDAL keeps six digits, which is 100 m in decimal degrees."""
    from PIL import ExifTags, Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(dataset.name) as image:
            parts = image.getexif().get_ifd(ExifTags.IFD.GPSInfo).get(ExifTags.GPS[key], ())
    except (OSError, Image.DecompressionBombError):
        return []  # no place is better than a wrong one
    values = map(float, parts if isinstance(parts, tuple) else [parts])
    return [value if math.isfinite(value) else 0.0 for value in values]


def _numbers(text: str) -> list[float]:
    """The numbers in a tag, such as "(46) (50) (33.38)" or the fraction "4012/100"."""
    values = (float(top) / float(bottom or 1) for top, bottom in _NUMBER.findall(text))
    return [value for value in values if math.isfinite(value)]


def _number(tags: Tags, *keys: str) -> float | None:
    """The first number under the first of `keys` that has one."""
    return next((value for key in keys for value in _numbers(tags.get(key, ""))), None)


def _positive(tags: Tags, *keys: str) -> float | None:
    """As `_number`, but None for the zero or less that cameras write for "unknown"."""
    value = _number(tags, *keys)
    return value if value and value > 0 else None


def _pair(tags: Tags, x_key: str, y_key: str) -> tuple[float, float] | None:
    x, y = _positive(tags, x_key), _positive(tags, y_key)
    return (x, y) if x and y else None
