"""Scale and place from a photo's tags, and batches of photos."""

import json
import math

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from affine import Affine
from geopandas import GeoSeries
from PIL import ExifTags, Image
from support.scene import COLUMNS, ROWS, drawn, rgb, write
from support.slabs import command

from geocrack import UsageError
from geocrack.segmentation.jobs import InputOptions, plan

TAG, GEOD = ExifTags.Base, pyproj.Geod(ellps="WGS84")
LON, LAT = -70.5, -33.25
NADIR = {"GimbalPitchDegree": "-90.0", "GimbalYawDegree": "+90.0", "RelativeAltitude": "+4.00"}
LASER = {"LRFStatus": "Normal", "LRFTargetDistance": "6.0"}


def photo(path, dji=None, *, orientation=1, lon=LON, lat=LAT, exif=None, pixels=None):
    """The scene as a camera saves it. From 4 m, a pixel is 2 mm."""
    tags = Image.Exif()
    tags[TAG.Orientation] = orientation
    lens = {TAG.FocalLength: 8.0, TAG.FocalPlaneXResolution: 250.0, TAG.FocalPlaneResolutionUnit: 4}
    tags.get_ifd(ExifTags.IFD.Exif).update(lens if exif is None else exif)
    east, north = ((int(abs(v)), 0.0, round(abs(v) % 1 * 3600, 2)) for v in (lon, lat))
    tags.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: north, 3: "W", 4: east})
    fields = " ".join(f'drone-dji:{key}="{value}"' for key, value in (dji or {}).items())
    xmp = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description {fields}/></x:xmpmeta>'
    picture = Image.fromarray(rgb() if pixels is None else pixels)
    picture.save(path, exif=tags, xmp=xmp.encode(), quality=95)
    return path


def opened(path, **options):
    with plan(path, InputOptions(**options))[0].open()[0] as picture:
        return picture


@pytest.mark.parametrize(
    ("dji", "options", "source", "pixel_mm"),
    [
        (NADIR | LASER, {"gsd": "5mm", "distance": "2m"}, "--gsd", 5),
        (NADIR | LASER, {"distance": "2m"}, "--distance", 1),
        (NADIR | LASER, {}, "laser range", 3),
        (NADIR | LASER | {"LRFStatus": "TooClose"}, {}, "flight height", 2),
        (NADIR | {"CalibratedFocalLength": "4000"}, {}, "flight height", 1),
        (LASER | {"GimbalPitchDegree": "+0.1"}, {}, "laser range", 3),
        (NADIR | {"GimbalPitchDegree": "-45"}, {"distance": "2m"}, "--distance", 1),
    ],
)
def test_scale_comes_from_the_best_source(dji, options, source, pixel_mm, tmp_path):
    frame = opened(photo(tmp_path / "a.jpg", dji), **options).frame
    assert (frame.scale_source, frame.pixel_mm) == (source, pytest.approx(pixel_mm, rel=1e-4))


@pytest.mark.parametrize(
    ("dji", "exif", "options", "reason"),
    [
        (NADIR | LASER | {"GimbalPitchDegree": "-60"}, None, {}, "oblique"),
        (NADIR | {"GimbalPitchDegree": "0"}, None, {}, "did not look down"),
        (NADIR | {"RelativeAltitude": "+0.00"}, None, {}, "no usable height"),
        (NADIR | {"RelativeAltitude": "-12.0"}, None, {}, "no usable height"),
        ({}, None, {}, "where the camera pointed"),
        (NADIR, {TAG.FocalLength: 0.0, TAG.FocalLengthIn35mmFilm: 0}, {}, "focal length"),
        ({}, {}, {"distance": "3m"}, "focal length"),
        (NADIR, {TAG.FocalLengthIn35mmFilm: 24, TAG.DigitalZoomRatio: 2.0}, {}, "zoom"),
        (NADIR, {TAG.ExifImageWidth: 4000, TAG.ExifImageHeight: 3000}, {}, "cropped"),
    ],
)
def test_doubtful_tags_give_no_scale(dji, exif, options, reason, tmp_path):
    picture = opened(photo(tmp_path / "a.jpg", dji, exif=exif), **options)
    assert not picture.frame.scaled and picture.frame.crs is None
    assert reason in picture.notices[0]
    assert ("--gsd" in " ".join(picture.notices)) == (reason != "oblique")


def test_the_35_mm_figure_refers_to_the_diagonal(tmp_path):
    exif = {TAG.FocalLengthIn35mmFilm: 24, TAG.ExifImageWidth: 4000, TAG.ExifImageHeight: 3000}
    path = photo(tmp_path / "a.jpg", exif=exif, pixels=rgb()[:300, :400])
    assert opened(path, distance="3m").frame.pixel_mm == pytest.approx(3000 * 43.27 / 24 / 500)


@pytest.mark.parametrize(
    ("orientation", "roll", "top_deg"), [(1, 0, 90), (1, 180, 270), (6, 0, 180)]
)
def test_a_photo_that_looks_down_is_placed(orientation, roll, top_deg, tmp_path):
    """`top_deg` is the bearing of the stored first row. Orientation 6 shows it on the right."""
    dji = NADIR | {"GimbalRollDegree": roll}
    frame = opened(photo(tmp_path / "a.jpg", dji, orientation=orientation)).frame
    places = frame.to_map([(COLUMNS / 2, 0), (COLUMNS, ROWS / 2)])
    lons, lats = pyproj.Transformer.from_crs(frame.crs, 4326, always_xy=True).transform(*places.T)
    bearings, _, distances = GEOD.inv([LON] * 2, [LAT] * 2, lons, lats)
    assert frame.approximate and frame.crs.to_epsg() == 32719
    assert np.cos(np.radians(np.subtract(bearings, [top_deg, top_deg + 90]))).min() > 0.99999
    assert distances == pytest.approx([ROWS / 1000, COLUMNS / 1000], rel=1e-4)


def test_a_photo_that_an_editor_turned_is_scaled_but_not_placed(tmp_path):
    exif = {TAG.FocalLengthIn35mmFilm: 24, TAG.ExifImageWidth: 400, TAG.ExifImageHeight: 300}
    turned = np.rot90(rgb()[:300, :400])
    picture = opened(photo(tmp_path / "a.jpg", NADIR, exif=exif, pixels=turned))
    assert picture.frame.scaled and picture.frame.crs is None
    assert picture.position == pytest.approx((LON, LAT))


def test_the_scale_s_doubt_enters_the_width_s_bound(plain, segment, tmp_path):
    result = segment(photo(tmp_path / "a.jpg", NADIR))
    [source], cracks = result.summary["sources"], result.cracks
    assert source["scale_source"] == "flight height" and source["approximate"]
    assert cracks.length_m.to_list() == pytest.approx(plain.length_m, rel=0.02)
    assert (cracks.width_error_mm >= 0.25 * cracks.width_mean_mm).all()  # 1 m in 4 m


def test_exif_rotation_turns_directions_but_not_coordinates(plain, segment, tmp_path):
    cracks = segment(photo(tmp_path / "a.jpg", orientation=6), gsd="2mm").cracks
    stored = shapely.transform(drawn()[1], lambda xy: xy * (1, -1))
    assert shapely.hausdorff_distance(cracks.geometry.to_numpy(), stored).max() < 6
    turn_deg = (cracks.orientation_deg - plain.orientation_deg) % 180
    assert turn_deg.to_list() == pytest.approx([90] * 3, abs=1)


def test_a_batch_has_one_table_and_survives_its_bad_photos(tmp_path):
    folder = tmp_path / "flight"
    (folder / "day 2").mkdir(parents=True)
    photo(folder / "1.JPG", NADIR)
    (folder / "1.DNG").write_bytes(b"II*\0")
    photo(folder / "2.jpg", {"GimbalPitchDegree": "-30"})
    photo(folder / "day 2/1.JPG", lon=0, lat=0, exif={})
    (folder / "3.jpg").write_bytes((folder / "2.jpg").read_bytes()[:9000])
    (folder / "4.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (folder / "._1.JPG").write_bytes(b"\0\5\26\7")
    run = command("segment", folder, "-o", tmp_path / "out", "--distance", "4m")
    table = pd.read_csv(tmp_path / "out/index.csv")
    assert run.exit_code == 1 and "3.jpg" in run.stderr and "4.HEIC" in run.stderr
    assert table.status.to_list() == ["ok", "ok", "failed", "failed", "ok"]
    good = table[table.status == "ok"]
    assert good.cracks.to_list() == [3, 3, 3] and good.folder.is_unique
    assert good.pixel_mm.to_list() == pytest.approx([2, 2, np.nan], nan_ok=True)
    assert good.longitude.to_list() == pytest.approx([LON, LON, np.nan], nan_ok=True)
    assert "totals" not in json.loads((tmp_path / "out/summary.json").read_text())


def test_photos_outside_the_aoi_are_left_out(tmp_path):
    for name, lon in {"a": LON, "b": LON - 0.01, "c": LON}.items():
        photo(tmp_path / f"{name}.jpg", NADIR, lon=lon)
    aoi = GeoSeries([shapely.Point(LON, LAT).buffer(0.001)], crs=4326)
    assert [job.name for job in plan(tmp_path, InputOptions(aoi=aoi))] == ["a", "c"]


@pytest.mark.parametrize(
    "untidy",
    [
        lambda data, scan: data[: scan + 12] + b"\0" + data[scan + 13 :],  # as Samsung phones do
        lambda data, scan: data[:scan] + b"\0\0" + data[scan:],
    ],
)
def test_a_harmless_fault_in_a_jpeg_s_header_is_no_damage(untidy, tmp_path):
    clean = photo(tmp_path / "clean.jpg")
    data = clean.read_bytes()
    (tmp_path / "odd.jpg").write_bytes(untidy(data, data.rindex(b"\xff\xda")))
    first, second = opened(clean), opened(tmp_path / "odd.jpg")
    with first, second:
        assert (first.read(first.box).rgb == second.read(second.box).rgb).all()


@pytest.mark.parametrize(
    ("slope", "options"),
    [("0.75H:1V", {"gsd": "2mm"}), ("36,87 °", {"gsd": "2mm"}), ("0.75V:1H @ 0", {})],
)
def test_a_sloping_face_is_measured_along_its_slope(slope, options, plain, segment, tmp_path):
    """Cracks run down the slope of a 3-4-5 face, in an elevation or in a plan."""
    place = {"transform": None, "crs": None} if options else {}
    path = write(tmp_path / "dam.tif", rgb().transpose(1, 0, 2), **place)
    cracks = segment(path, face_slope=slope, **options).cracks
    # They wander, so a little of their length runs across the slope.
    assert cracks.length_m.sum() / plain.length_m.sum() == pytest.approx(1.23, abs=0.025)
    step_m = opened(path, face_slope=slope, **options).frame.central_step_m
    assert np.abs(step_m) == pytest.approx(np.diag([0.002, 0.0025]), abs=2e-6)


@pytest.mark.parametrize("slope", ["37", "0.75:1", "85deg@0", "37deg"])
def test_a_slope_that_could_mean_two_things_is_refused(slope, tmp_path):
    with pytest.raises(UsageError, match="--face-slope"):
        opened(write(tmp_path / "plan.tif", rgb()), face_slope=slope)


def test_opendronemap_s_stand_in_is_no_scale(plain, segment, tmp_path):
    place = {"transform": Affine(0.1, 0, 0, 0, -0.1, 0), "crs": "+proj=utm +zone=30 +datum=WGS84"}
    path = write(tmp_path / "odm_orthophoto.tif", rgb(), **place)
    result = segment(path)
    assert result.cracks.length_m.isna().all() and not (result.folder / "cracks.geojson").exists()
    assert "stand-in" in result.summary["notices"][0] and "--gsd" in result.summary["notices"][1]
    lengths = segment(path, gsd="2mm").cracks.length_m
    assert lengths.to_list() == pytest.approx(plain.length_m, rel=0.002)


def test_coarse_imagery_is_said_to_be_so_before_and_after(segment, tmp_path):
    path = write(tmp_path / "a.tif", rgb(), transform=Affine(0.05, 0, 5e5, 0, -0.05, 5e6))
    events = []
    result = segment(path, on_notice=events.append, on_progress=events.append)
    assert "too coarse" in events[0] and result.summary["notices"] == events[:1]
    assert math.isclose(result.summary["pixel_mm"], 50, rel_tol=1e-3)
