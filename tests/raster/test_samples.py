"""Real files from real producers, with the facts that were measured on them by other means."""

import numpy as np
import pyproj
import pytest
from support.slabs import command

from geocrack.raster.base import outline
from geocrack.raster.mosaic import between
from geocrack.segmentation.describe import describe
from geocrack.segmentation.jobs import plan

# A pixel's sides on the ground in mm, and the share that is valid. The share is less than GDAL's
# where a white or black collar is not declared: odm_alpha, palette and sample.
FACTS = {
    "odm_alpha.tif": ((500.5, 500.3), 0.78),
    "pix4d_alpha.tif": ((352.7, 352.7), 0.876),
    "rgb_18mm.tif": ((18.0, 18.0), 1),
    "rgb_nodata0.tif": ((149.9, 150.1), 0.973),
    "rgb_sidecar_mask.tif": ((149.9, 150.1), 0.969),
    "rgb_nodata255.tif": ((100, 100), 1),
    "rgba_and_nodata.tif": ((1147, 1140), 1),
    "webmercator_ycbcr_mask.tif": ((473.3, 471.3), 1),
    "geostationary_ycbcr_mask.tif": ((20_055_016, 20_055_016), 0.783),
    "geographic_rgb.tif": ((321.9, 331.1), 1),
    "us_feet_rgb.tif": ((1524.2, 1524.2), 1),
    "rgb_uint16.tif": ((900_277, 900_277), 0.698),
    "bgra_uint16.tif": ((1379.6, 1379.0), 0.489),
    "grey_uint16.jp2": ((10_000, 10_000), 1),
    "palette.tif": ((101_070, 101_583), 0.70),
    "rotated_utm.tif": ((5108, 5108), 1),
    "rotated_no_crs.tif": (None, 1),
    "gcp_only_rgba.tif": ((81_912, 81_483), 0.632),
    "gcp_only.vrt": ((179_854, 223_413), 1),
    "389225main_sw_1965_1024.jpg": (None, 1),
    "sample.tif": ((7519, 7485), 0.52),
    "sample.vrt": ((7506, 7499), 0.52),
    "worldfile_prj.png": ((5_122_728, 4_483_416), 1),
    "worldfile_no_crs.jpg": (None, 1),
}


def lon_lat(frame, xy):
    convert = pyproj.Transformer.from_crs(frame.crs, 4326, always_xy=True).transform
    return convert(*frame.to_map([xy])[0])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", FACTS)
def test_raster(name, shared, segment):
    sides_mm, valid = FACTS[name]
    path = shared / "samples/rasters" / name
    result = segment(path)
    [source], notices = result.summary["sources"], " ".join(result.summary["notices"])
    assert source["pixel_sides_mm"] == (sides_mm and pytest.approx(sides_mm, rel=2e-3))
    assert ("--gsd" in notices) == (sides_mm is None) != (result.folder / "cracks.geojson").exists()
    assert ("too coarse" in notices) == (sides_mm is not None and name != "rgb_18mm.tif")
    with plan(path)[0].open()[0] as image:
        invalid = image.sources[0].read(image.box).invalid
    assert 1 - np.mean(0 if invalid is None else invalid) == pytest.approx(valid, abs=0.02)


def test_a_raster_with_no_valid_pixel(shared, tmp_path):
    run = command("segment", shared / "samples/rasters/all_nodata.tif", "-o", tmp_path / "out")
    assert run.exit_code == 1 and "all_nodata.tif: it has no valid pixel" in run.stderr


def test_a_vrt_s_place_is_its_own(shared):
    for name, lon in {"sample.vrt": -95.953, "sample.tif": -110.325}.items():
        with plan(shared / "samples/rasters" / name)[0].open()[0] as image:
            assert lon_lat(image.frame, (492, 402))[0] == pytest.approx(lon, abs=1e-3)


def test_a_drone_photo_that_a_viewer_saved_is_measured_but_not_placed(shared):
    # It was turned over there: on the orthomosaic, its forest is on the other side.
    with plan(shared / "samples/photos/DJI_0025.JPG")[0].open()[0] as image:
        facts = describe(image)
    assert 17.0 <= facts["pixel_mm"] <= 18.0 and facts["scale_source"] == "flight height"
    assert not facts["on_earth"] and "measured but not placed" in " ".join(facts["notices"])
    assert facts["position"] == pytest.approx((-91.993826, 46.842774), abs=1e-6)


def test_drone_photo(shared):
    with plan(shared / "samples/photos/DJI_0018.JPG")[0].open()[0] as image:
        facts, frame = describe(image), image.frame
    assert 17.0 <= facts["pixel_mm"] <= 18.0 and facts["scale_source"] == "flight height"
    centre, top = (lon_lat(frame, xy) for xy in [(2000, 1125), (2000, 0)])
    assert centre == pytest.approx((-91.994560, 46.842607), abs=1e-6) and facts["approximate"]
    assert pyproj.Geod(ellps="WGS84").inv(*centre, *top)[0] == pytest.approx(45, abs=0.1)
    with plan(shared / "samples/rasters/odm_alpha.tif")[0].open()[0] as ortho:
        footprint = between(outline(image.box), frame, ortho.frame)
    assert (footprint & outline(ortho.box)).area > 0.3 * footprint.area
