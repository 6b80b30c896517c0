"""The same scene gives the same cracks, however it is saved."""

import os
import re
import sys

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from geopandas import GeoSeries
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.vrt import WarpedVRT
from support.scene import (
    COLUMNS,
    CRS,
    ROWS,
    assert_same,
    filled,
    ground,
    rgb,
    vrt,
    world_file,
    write,
)
from support.slabs import PIXEL_M, UTM

import geocrack
from geocrack.core.pixels import LINEAR
from geocrack.segmentation.jobs import plan

JPEG = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90, "tiled": True}
GREY = {"photometric": "minisblack"}


def alpha(dtype=np.uint8):
    return ground().astype(dtype) * 255


def scaled(white, dtype):
    return (rgb() * (white / 255)).astype(dtype)


def with_black_cracks():
    values = rgb()
    values[values.max(axis=2) < 90] = 0
    return values


def feathered():
    """Resampled with black outside, so that the rim is dark but not transparent."""
    soft = cv2.blur(ground().astype(np.float32), (3, 3))[..., None]
    return np.dstack([rgb() * soft, soft * 255]).astype(np.uint8)


def sidecar_mask(path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write(path, rgb(), mask=ground())
    assert path.with_suffix(".tif.msk").exists()
    return path


def indexed(path):
    image = Image.fromarray(rgb()).quantize(255, dither=Image.Dither.NONE)
    colours = np.reshape(image.getpalette(), (-1, 3)).tolist()
    return write(path, np.array(image), palette=dict(enumerate(map(tuple, colours))))


def with_world_file(path, suffix, world, prj=".prj", encoding="utf-8"):
    path = path.with_suffix(suffix)
    Image.fromarray(rgb()).save(path, **({"quality": 95} if suffix == ".JPG" else {}))
    path.with_suffix(world).write_text(world_file(UTM), encoding)
    path.with_suffix(prj).write_text(pyproj.CRS(CRS).to_wkt("WKT1_ESRI"), encoding)
    return path


def control_points(path):
    corners = [(0, 0), (COLUMNS, 0), (0, ROWS), (COLUMNS, ROWS)]
    points = [GroundControlPoint(row, column, *UTM @ (column, row)) for column, row in corners]
    return write(path, rgb(), transform=None, gcps=points)


def turned(path):
    """By 30°, in a black collar with the dark rim that resampling leaves."""
    grid = Affine.translation(COLUMNS / 2, ROWS / 2) @ Affine.rotation(30)
    grid @= Affine.translation(-300, -300)
    with (
        rasterio.open(write(path.with_stem("upright"), rgb())) as source,
        WarpedVRT(source, transform=UTM @ grid, width=600, height=600, resampling=4) as warped,
    ):
        rasterio.shutil.copy(warped, path)
    return path


def halves(path):
    write(path.with_stem("left"), rgb()[:, :200])
    write(path.with_stem("right"), rgb()[:, 200:], tiled=True)
    sources = [("left.tif", 0, 0, 200, ROWS), ("right.tif", 200, 0, COLUMNS - 200, ROWS)]
    return vrt(path.with_suffix(".vrt"), sources)


WHOLE = {
    "12 bits in 16": lambda p: write(p, scaled(4095, "u2")),
    "16 bits": lambda p: write(p, scaled(65535, "u2")),
    "signed": lambda p: write(p, scaled(10_000, "i2")),
    "float to 1": lambda p: write(p, scaled(1, "f4")),
    "dim float to 255": lambda p: write(p, scaled(160, "f8")),
    "grey": lambda p: write(p, rgb()[..., 1]),
    "white is zero": lambda p: write(p, 255 - rgb()[..., 1], photometric="miniswhite"),
    "palette": indexed,
    "planes": lambda p: write(p, rgb(), interleave="band", tiled=True, compress="lzw"),
    "one strip": lambda p: write(p, rgb(), blockysize=ROWS, compress="deflate"),
    "BigTIFF": lambda p: write(p, rgb(), bigtiff="yes", tiled=True, compress="zstd"),
    "COG": lambda p: write(p, rgb(), driver="COG", blocksize=128),
    "JPEG in TIFF": lambda p: write(p, rgb(), **JPEG),
    "JPEG 2000": lambda p: write(p.with_suffix(".jp2"), rgb(), driver="JP2OpenJPEG"),
    "VRT": halves,
    "PNG": lambda p: with_world_file(p, ".png", ".pgw"),
    "JPEG": lambda p: with_world_file(p, ".JPG", ".JGW", ".PRJ"),
    "TIFF and world file": lambda p: with_world_file(p, ".tif", ".tfw", encoding="utf-16"),
    "control points": control_points,
    "south up": lambda p: write(
        p, rgb()[::-1], transform=UTM @ Affine.translation(0, ROWS) @ Affine.scale(1, -1)
    ),
}
PARTLY_HIDDEN = {
    "alpha": lambda p: write(p, np.dstack([rgb(), alpha()])),
    "alpha first": lambda p: write(
        p, np.dstack([alpha(), rgb()]), roles="alpha red green blue", **GREY
    ),
    "alpha fifth": lambda p: write(
        p, np.dstack([rgb(), alpha() // 2, alpha()]), roles="red green blue undefined alpha"
    ),
    "alpha by name": lambda p: write(
        p, np.dstack([rgb(), alpha()]), names=("Red", "Green", "Blue", "Alpha"), **GREY
    ),
    "alpha of 255 in 16 bits": lambda p: write(
        p, np.dstack([scaled(65535, "u2"), alpha("u2")]), photometric="rgb", alpha="yes"
    ),
    "grey and alpha": lambda p: write(p, np.dstack([rgb()[..., 1], alpha()]), alpha="yes"),
    "feathered alpha": lambda p: write(p, feathered()),
    "alpha and nodata": lambda p: write(p, np.dstack([rgb(), alpha()]), nodata=255),
    "nodata 0": lambda p: write(p, filled(rgb(), 0), nodata=0),
    "nodata 255": lambda p: write(p, filled(rgb(), 255), nodata=255),
    "nodata 65535": lambda p: write(p, filled(scaled(4095, "u2"), 65535), nodata=65535),
    "nodata -10000": lambda p: write(p, filled(scaled(1, "f4"), -10_000), nodata=-10_000),
    "NaN": lambda p: write(p, filled(scaled(1, "f4"), np.nan)),
    "internal mask": lambda p: write(p, rgb(), mask=ground(), tiled=True),
    "JPEG and mask": lambda p: write(p, filled(rgb(), 0), mask=ground(), **JPEG),
    "sidecar mask": sidecar_mask,
    "black collar": lambda p: write(p, filled(rgb(), 0)),
    "white collar": lambda p: write(p, filled(rgb(), 255)),
    "white collar in 12 bits": lambda p: write(p, filled(scaled(4095, "u2"), 65535)),
    "black collar in JPEG": lambda p: write(p, filled(rgb(), 0), **JPEG | {"jpeg_quality": 75}),
    "white collar in JPEG": lambda p: write(p, filled(rgb(), 255), **JPEG | {"jpeg_quality": 75}),
}


@pytest.mark.parametrize("way", WHOLE)
def test_whole_scene(way, plain, segment, tmp_path):
    result = segment(WHOLE[way](tmp_path / "scene.tif"))
    assert_same(result.cracks, plain)
    assert result.summary["notices"] == []


def test_a_rotated_grid(segment, tmp_path):
    """The collar costs each crack a rim at both ends, so both are compared inside it."""
    inner = shapely.box(8, 0, COLUMNS - 8, ROWS)
    aoi = GeoSeries([shapely.affinity.affine_transform(inner, UTM.to_shapely())], crs=CRS)
    cracks = segment(turned(tmp_path / "scene.tif"), aoi=aoi).cracks
    assert_same(cracks, segment(tmp_path / "upright.tif", aoi=aoi).cracks)


@pytest.mark.parametrize("way", PARTLY_HIDDEN)
def test_nothing_is_found_under_or_along_a_collar(way, plain, segment, tmp_path):
    result = segment(PARTLY_HIDDEN[way](tmp_path / "scene.tif"))
    assert_same(result.cracks, plain[1:])
    # Coverage comes in cells of 16 px, which is a tenth of so small a footprint.
    assert result.coverage.area_m2.sum() == pytest.approx(ground().sum() * PIXEL_M**2, rel=0.15)


def test_cracks_are_followed_up_to_a_collar(plain, segment, tmp_path):
    corners = np.array([(90, 0), (330, 0), (380, ROWS), (130, ROWS)])
    shown = cv2.fillPoly(np.zeros((ROWS, COLUMNS), np.uint8), [corners], 255)
    footprint = shapely.affinity.affine_transform(shapely.Polygon(corners), UTM.to_shapely())
    cracks = segment(write(tmp_path / "a.tif", np.dstack([rgb(), shown]))).cracks
    inside_m = plain.intersection(footprint).length
    assert cracks.length_m.to_list() == pytest.approx(inside_m, abs=0.02)  # 1 cm at each end


@pytest.mark.parametrize("declared", [{"nodata": 0}, {}])
def test_a_pure_black_crack_is_not_lost(declared, segment, tmp_path):
    expected = segment(write(tmp_path / "plain.tif", with_black_cracks())).cracks[1:]
    assert len(expected) == 2
    path = write(tmp_path / "collar.tif", filled(with_black_cracks(), 0), **declared)
    assert_same(segment(path).cracks, expected)


def test_infrared_that_gdal_calls_alpha_hides_nothing(segment, tmp_path):
    values = with_black_cracks()
    expected = segment(write(tmp_path / "plain.tif", values)).cracks
    bands = np.dstack([values, values[..., 0]])
    path = write(tmp_path / "rgbn.tif", bands, names=("Red", "Green", "Blue", "NIR"))
    assert_same(segment(path).cracks, expected)


@pytest.mark.parametrize(
    "labels", [{"roles": "blue green red"}, {"names": ("Blue", "Green", "Red")}]
)
def test_blue_first(labels, tmp_path):
    tinted = rgb() // np.uint8([1, 2, 3])
    with plan(write(tmp_path / "a.tif", tinted[..., ::-1], **labels))[0].open()[0] as image:
        assert (image.read(image.box).rgb == tinted).all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (300, 5)])
def test_a_tiny_picture_is_no_fault(shape, segment, tmp_path):
    values = np.full((*shape, 4), 150, np.uint8)
    values[1:, 2:3] = 0
    assert segment(write(tmp_path / "a.tif", values)).cracks.empty


def test_bands_are_chosen_by_option(plain, segment, tmp_path):
    blank = np.full((ROWS, COLUMNS, 2), 9000, np.uint16)
    path = write(tmp_path / "five.tif", np.dstack([blank, scaled(65535, "u2")[..., ::-1]]))
    assert_same(segment(path, bands="5,4,3").cracks, plain)
    assert "--bands" in segment(path).summary["notices"][0]


def test_linear_light_by_option_or_by_the_file(plain, segment, tmp_path):
    light = (LINEAR[rgb()] * 65535).astype(np.uint16)
    assert_same(segment(write(tmp_path / "a.tif", light), linear=True).cracks, plain)
    assert_same(segment(write(tmp_path / "a.png", light, png_gamma="1.0")).cracks, plain)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "+proj=utm +zone=32 +units=us-ft"])
def test_metres_are_ground_metres(crs, plain, segment, tmp_path):
    convert = pyproj.Transformer.from_crs(CRS, crs, always_xy=True).transform
    origin, right, down = (np.array(convert(*UTM @ xy)) for xy in [(0, 0), (999, 0), (0, 999)])
    (a, d), (b, e) = (right - origin) / 999, (down - origin) / 999
    place = Affine(a, b, origin[0], d, e, origin[1])
    assert_same(segment(write(tmp_path / "a.tif", rgb(), crs=crs, transform=place)).cracks, plain)


@pytest.mark.parametrize(
    "name", ["Straße [2] (Nord) & 'Süd' 100%", "裂缝 трещина شق", "zip!a#b;c={{7}}"]
)
def test_any_name(name, plain, tmp_path, monkeypatch):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / name)
    write(tmp_path / "a.tif", rgb()).rename(f"{name}.TIF")
    result = geocrack.segment(f"{name}.TIF", mask=True)
    assert_same(result.cracks, plain)
    assert set(result.cracks.source) == {f"{name}.TIF"}
    assert {"mask.tif", "cracks.gpkg"} < set(os.listdir(f"{name}_cracks"))  # noqa: PTH208


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_in_an_old_encoding_fails_alone(segment, tmp_path):
    for name in (b"Stra\xdfe.png", b"b.png"):
        Image.fromarray(rgb()).save(tmp_path / os.fsdecode(name))
    good, bad = segment(tmp_path).summary["results"]
    assert good["cracks"] == 3 and "Rename" in bad["error"]


def test_a_dataset_in_memory_or_warped(plain, segment, tmp_path):
    content = write(tmp_path / "a.tif", rgb()).read_bytes()
    with rasterio.MemoryFile(content) as memory, memory.open() as dataset:
        assert_same(segment(dataset).cracks, plain)
        with WarpedVRT(dataset, crs="EPSG:3857", resampling=4, add_alpha=True) as warped:
            assert_same(segment(warped).cracks, plain)


def test_control_points_are_in_their_own_crs_and_not_in_a_leftover_one(plain, segment, tmp_path):
    write(tmp_path / "scan.tif", rgb())
    path = vrt(tmp_path / "scan.vrt", [("scan.tif", 0, 0, COLUMNS, ROWS)])
    to_degrees = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform
    points = "".join(
        '<GCP Pixel="{}" Line="{}" X="{:.12f}" Y="{:.12f}"/>'.format(*xy, *to_degrees(*UTM @ xy))
        for xy in [(0, 0), (COLUMNS, 0), (0, ROWS), (COLUMNS, ROWS)]
    )
    listed = f'<GCPList Projection="EPSG:4326" dataAxisToSRSAxisMapping="2,1">{points}</GCPList>'
    path.write_text(re.sub("<GeoTransform>.*</GeoTransform>", listed, path.read_text()))
    assert_same(segment(path).cracks, plain)
