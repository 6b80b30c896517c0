"""Tiles and flights that are given together make one result."""

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from hypothesis import given
from hypothesis import strategies as st
from pandas import DataFrame
from rasterio.vrt import WarpedVRT
from support.scene import COLUMNS, CRS, ROWS, assert_same, ground, rgb, vrt, write
from support.slabs import PIXEL_M, UTM

import geocrack
from geocrack.core.fields import LAYERS
from geocrack.geo import Frame
from geocrack.segmentation.crack_tables import CrackTables
from geocrack.segmentation.jobs import plan
from geocrack.segmentation.seams import stitch

AREA_M2 = ROWS * COLUMNS * PIXEL_M**2
HALF_A_WIDE_PIXEL_MM = 0.5 * 1.25 * 1000 * PIXEL_M
LOCAL = 'LOCAL_CS["Facade",UNIT["millimetre",0.001],AXIS["X",EAST],AXIS["Y",NORTH]]'


def tile(path, top, left, bottom, right, *, values=None, shrink=1.0, slip_px=0, **profile):
    part = (rgb() if values is None else values)[top:bottom, left:right]
    part = cv2.resize(part, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    place = profile.pop("transform", UTM) @ Affine.translation(left, top + slip_px)
    return write(path, part, transform=place @ Affine.scale(shrink), **profile)


@pytest.mark.parametrize("overlap", [0, 30])
def test_tiles_are_one_raster(overlap, plain, segment, tmp_path):
    for top, bottom in [(0, 190 + overlap), (190, ROWS)]:  # along the second crack
        for left, right in [(0, 200 + overlap), (200, COLUMNS)]:
            tile(tmp_path / f"{top}-{left}.tif", top, left, bottom, right)
    write(tmp_path / "site_dsm.tif", np.float32(rgb()[..., 0]))
    result = segment(tmp_path)
    assert_same(result.cracks, plain)
    assert result.coverage.area_m2.sum() == pytest.approx(AREA_M2, rel=0.002)
    assert len(result.summary["sources"][0]["paths"]) == 4


def test_a_black_crack_along_the_border_of_tiles_is_not_nodata(tmp_path):
    values = rgb()
    values[187:193] = 0
    tile(tmp_path / "a.tif", 0, 0, 190, COLUMNS, values=values, nodata=0)
    tile(tmp_path / "b.tif", 190, 0, ROWS, COLUMNS, values=values, nodata=0)
    with plan(tmp_path)[0].open()[0] as image:
        window = image.read(image.box)
    assert window.valid is None and (window.rgb == values).all()


def test_tiles_share_one_gain(tmp_path):
    values = rgb().astype(np.uint16) * 16
    values[:, 200:] //= 8
    tile(tmp_path / "sun.tif", 0, 0, ROWS, 200, values=values)
    tile(tmp_path / "shade.tif", 0, 200, ROWS, COLUMNS, values=values)
    with plan(tmp_path)[0].open()[0] as image:
        assert np.abs(image.read(image.box).rgb - values * (255 / 4095)).max() <= 0.51


def test_a_collar_does_not_hide_the_tile_under_it(plain, segment, tmp_path):
    write(tmp_path / "a.tif", rgb() * ground()[..., None])
    write(tmp_path / "b.tif", rgb())
    assert_same(segment(tmp_path).cracks, plain)


def test_a_vrt_in_the_folder_is_not_counted_beside_its_tiles(plain, segment, tmp_path):
    write(tmp_path / "tile.tif", rgb())
    vrt(tmp_path / "all.vrt", [("tile.tif", 0, 0, COLUMNS, ROWS)])
    assert_same(segment(tmp_path).cracks, plain)


@pytest.mark.parametrize(("start", "shrink"), [(224, 1.4), (168, 1.4), (224, 0.8)])
def test_flights_with_different_pixels(start, shrink, plain, segment, tmp_path):
    tile(tmp_path / "first.tif", 0, 0, ROWS, 224)
    tile(tmp_path / "second.tif", 0, start, ROWS, COLUMNS, shrink=shrink)
    result = segment(tmp_path)
    assert_same(result.cracks, plain)
    assert result.cracks.crack_id.to_list() == [1, 2, 3] == sorted(result.cracks.network_id)
    assert result.coverage.area_m2.sum() == pytest.approx(AREA_M2, rel=0.01)


def test_a_close_flight_inside_a_wide_one_in_another_crs(plain, segment, tmp_path):
    wide = tile(tmp_path / "wide.tif", 0, 0, ROWS, COLUMNS, shrink=1.25)
    with (
        rasterio.open(tile(tmp_path / "part.tif", 0, 150, ROWS, 300)) as part,
        WarpedVRT(part, crs="EPSG:32633", resampling=2, add_alpha=True) as warped,
    ):
        rasterio.shutil.copy(warped, tmp_path / "close.tif")
    result = segment([wide, tmp_path / "close.tif"])
    assert_same(result.cracks, plain, HALF_A_WIDE_PIXEL_MM)
    assert result.coverage.area_m2.sum() == pytest.approx(AREA_M2, rel=0.03)


def test_flights_that_miss_each_other_by_3_cm(plain, segment, tmp_path):
    tile(tmp_path / "first.tif", 0, 0, ROWS, 224)
    tile(tmp_path / "second.tif", 0, 168, ROWS, COLUMNS, shrink=1.4, slip_px=15)
    cracks = segment(tmp_path).cracks
    assert cracks.length_m.to_list() == pytest.approx(plain.length_m, abs=0.045)


def test_a_crack_that_grazes_a_finer_flight_stays_whole(plain, segment, tmp_path):
    tile(tmp_path / "wide.tif", 0, 0, ROWS, COLUMNS, shrink=1.25)
    tile(tmp_path / "sliver.tif", 0, 200, ROWS, 210)
    assert_same(segment(tmp_path).cracks, plain, HALF_A_WIDE_PIXEL_MM)


def test_a_flight_that_a_finer_one_covers_adds_nothing(plain, segment, tmp_path):
    tile(tmp_path / "coarse.tif", 64, 64, 320, 320, shrink=2)
    write(tmp_path / "fine.tif", rgb())
    result = segment(tmp_path)
    assert_same(result.cracks, plain)
    assert "coarse.tif was not used" in result.summary["notices"][0]


def test_sites_on_different_continents_are_separate_results(tmp_path):
    for name, crs in {"a": CRS, "b": "EPSG:32750", "c": "EPSG:32633"}.items():
        write(tmp_path / f"{name}.tif", rgb(), crs=crs)
    assert [len(job.paths) for job in plan(tmp_path)] == [2, 1]


def test_local_tiles_merge_but_two_facades_do_not(plain, segment, tmp_path):
    local = {"crs": LOCAL, "transform": Affine(2, 0, 0, 0, -2, 3000)}
    left = tile(tmp_path / "left.tif", 0, 0, ROWS, 240, **local)
    right = tile(tmp_path / "right.tif", 0, 200, ROWS, COLUMNS, **local)
    result = segment([left, right])
    assert result.cracks.length_m.to_list() == pytest.approx(plain.length_m, rel=0.002)
    assert pyproj.CRS(result.cracks.crs).is_engineering
    assert not (result.folder / "cracks.geojson").exists()
    other = tile(tmp_path / "other.tif", 0, 0, ROWS, 240, values=rgb()[::-1], **local)
    assert isinstance(segment([left, other]), geocrack.Batch)


def layers(lines, frame):
    """Straight cracks, each with a station a quarter of the way along."""
    geometry = shapely.transform(np.array(lines, object), frame.to_map)
    numbers, length_px = np.arange(len(lines)) + 1, shapely.length(lines)
    cracks = dict.fromkeys(LAYERS["cracks"].fields, 1.0) | {"source": "a", "sealed": False}
    cracks |= {"crack_id": numbers, "network_id": numbers, "width_resolved": True}
    cracks |= {"length_px": length_px, "length_m": length_px * PIXEL_M}
    stations = {"crack_id": numbers, "along_px": length_px / 4, "along_m": length_px * PIXEL_M / 4}
    points = shapely.line_interpolate_point(geometry, 0.25, normalized=True)
    return CrackTables(
        GeoDataFrame(cracks, geometry=geometry, crs=CRS),
        DataFrame(stations | {"x": shapely.get_x(points), "y": shapely.get_y(points)}),
    )


@given(st.lists(st.tuples(st.integers(3, 300), st.booleans()), min_size=2, max_size=7))
def test_a_crack_that_weaves_between_two_rasters_is_one_row(pieces):
    frame = Frame(shape=(999, 9999), transform=UTM, crs=pyproj.CRS(CRS))
    edges = np.cumsum([0] + [length for length, _ in pieces])
    lines = [
        shapely.LineString([(start, 50), (start + length, 50)][:: -1 if backwards else 1])
        for start, (length, backwards) in zip(edges, pieces, strict=False)
    ]
    cracks, stations = stitch([layers(lines[i::2], frame) for i in (0, 1)], [frame, frame])
    [crack] = cracks.itertuples()
    # Links are measured on the ground, where a metre of UTM is 1.0004 m.
    assert crack.length_m == pytest.approx(edges[-1] * PIXEL_M, rel=4e-4) == crack.geometry.length
    along = shapely.line_locate_point(crack.geometry, shapely.points(stations[["x", "y"]]))
    assert stations.along_m.to_list() == pytest.approx(along, rel=4e-4)
