"""A photo's tags give its true scale within the stated bound, or no scale at all."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from geocrack.geo import Camera, Scale, frame_of_photo
from geocrack.raster import read_header

TAG = ExifTags.Base
CANON = {"make": "Canon", "focal_mm": 50, "focal_px": 50 * 3888 / 22.2}
SONY = {"make": "SONY", "focal_mm": 16, "focal_35mm": 24, "focal_px": 16 * 6000 / 23.5}
PHANTOM = {"make": "DJI", "focal_mm": 8.8, "focal_35mm": 24, "has_maker_note": True}
PHONE = {"make": "Apple", "focal_mm": 4.25, "focal_35mm": 26}


def frame_at_2_m(size, **tags):
    camera = Camera(**{"tagged_size": size} | tags)
    return frame_of_photo(size[::-1], camera, Scale(distance_m=2))[0]


@pytest.mark.parametrize(
    ("size", "tags", "focal_px"),
    [
        ((3888, 2592), CANON, 8757),
        ((3456, 2592), CANON, 8757),  # 4:3, cut from the sensor by the camera
        ((972, 648), CANON | {"tagged_size": (3888, 2592)}, 8757 / 4),
        ((6000, 4000), SONY, 4085),
        ((6000, 3376), SONY, 4085),
        ((5472, 3648), PHANTOM, 3657),
        ((4864, 3648), PHANTOM, 3657),
        ((5472, 3078), PHANTOM, 3657),
        ((4096, 3072), PHANTOM | {"focal_mm": 8.7}, 2840),  # a one-inch sensor that is 4:3
        ((4032, 3024), PHONE | {"editor": "Photos"}, 3035),
        ((4032, 2268), PHONE, 3035),
        ((4032, 2268), PHONE | {"focal_35mm": 28}, 3035),  # the figure refers to the 16:9 frame
    ],
)
def test_a_whole_frame_has_its_true_scale_within_the_bound(size, tags, focal_px):
    frame = frame_at_2_m(size, **tags)
    assert abs(frame.pixel_mm * focal_px / 2000 - 1) <= frame.scale_error < 0.12


@pytest.mark.parametrize(
    ("size", "tags"),
    [
        ((972, 648), CANON),
        ((1080, 720), CANON),  # as wide as a compact camera's sensor, but of another shape
        ((2400, 1600), CANON),
        ((972, 648), CANON | {"tagged_size": None}),
        ((3000, 2000), SONY),  # resized or cropped: the tags cannot say which
        ((2736, 1824), {"focal_px": 3666, "calibrated_size": (5472, 3648)}),
        ((3024, 3024), PHONE),
        ((3000, 900), PHONE),
        ((3600, 2700), PHONE | {"editor": "Photoshop"}),
        ((2000, 1500), PHANTOM),
        ((4032, 3024), PHONE | {"focal_35mm": 1}),
        ((4032, 3024), PHONE | {"focal_35mm": 4}),
        ((4032, 3024), PHONE | {"focal_35mm": 936}),
        ((4032, 3024), {"focal_35mm": 65535}),
        ((3888, 2592), CANON | {"focal_mm": 1, "focal_px": 3888 / 22.2}),
    ],
)
def test_an_edited_photo_or_an_impossible_lens_has_no_scale(size, tags):
    assert not frame_at_2_m(size, **tags).scaled


@given(share=st.floats(0.05, 1), is_cropped=st.booleans())
def test_no_resize_or_crop_is_confidently_wrong(share, is_cropped):
    frame = frame_at_2_m((round(6000 * share), round(4000 * share)), **SONY)
    true_mm = 2000 / SONY["focal_px"] / (1 if is_cropped else share)
    assert not frame.scaled or abs(frame.pixel_mm / true_mm - 1) <= frame.scale_error


def camera_of(path, xmp="", gps=None, software=None):
    exif = Image.Exif()
    if software:
        exif[TAG.Software] = software
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(gps or {})
    packet = f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{xmp}</x:xmpmeta>'
    Image.new("RGB", (64, 48), "gray").save(path, exif=exif, xmp=packet.encode())
    return read_header(path).camera


def elements(prefix, **values):
    return "".join(f"<{prefix}:{name}>{value}</{prefix}:{name}>" for name, value in values.items())


def skydio(name, **angles):
    inner = elements("drone-skydio", **angles)
    return f'<drone-skydio:{name} rdf:parseType="Resource">{inner}</drone-skydio:{name}>'


@pytest.mark.parametrize(
    ("xmp", "pitch_deg"),
    [
        (
            '<drone-skydio:CameraOrientationNED drone-skydio:Pitch="-90" drone-skydio:Yaw="30"/>',
            -90,
        ),
        (
            skydio("CameraOrientationNED", Roll=0, Pitch=-45, Yaw=30)
            + skydio("VehicleOrientationNED", Roll=2, Pitch=3, Yaw=4),
            -45,
        ),
        (elements("drone-parrot", CameraPitchDegree=-88, CameraYawDegree=30), -88),
        (elements("drone", GimbalPitchDegree=-90, GimbalYawDegree=30), -90),
        (elements("Camera", Pitch=0, Roll=0, Yaw=30), -90),
        (elements("Camera", Pitch=90, Roll=0, Yaw=30), 0),
        (elements("Camera", Pitch=0, Roll=20, Yaw="300/10"), -70),  # a fixed wing in a turn
    ],
)
def test_each_maker_s_direction_is_read(xmp, pitch_deg, tmp_path):
    camera = camera_of(tmp_path / "a.jpg", xmp)
    assert (camera.pitch_deg, camera.heading_deg) == pytest.approx((pitch_deg, 30))


def test_gps_in_decimal_degrees_keeps_every_digit(tmp_path):
    north, east = ((IFDRational(value, 10**7), 0, 0) for value in (338567844, 1512152967))
    camera = camera_of(tmp_path / "a.jpg", gps={1: "S", 2: north, 3: "E", 4: east})
    assert camera.position == pytest.approx((151.2152967, -33.8567844), abs=1e-8)


def test_a_photo_that_a_viewer_may_have_turned_is_not_placed(tmp_path):
    xmp = elements("drone-dji", GimbalPitchDegree=-90, GimbalYawDegree=30)
    gps = {1: "N", 2: (60, 0, 0), 3: "E", 4: (15, 0, 0)}
    placed = []
    for software in ("v01.23.4920", "Microsoft Windows Photo Viewer 10.0"):
        camera = camera_of(tmp_path / "a.jpg", xmp, gps, software)
        frame, _ = frame_of_photo((48, 64), camera, Scale(gsd_m=0.002))
        placed.append(frame.on_earth)
    assert placed == [True, False]
