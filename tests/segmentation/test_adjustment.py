"""The size and the exposure at which an image is searched are chosen to suit it."""

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from geopandas.testing import assert_geodataframe_equal
from support.slabs import UTM, draw, in_pixels, length_near, save

import geocrack

RGB, LINES = draw(0, [2, 3], shape=(384, 512))


def enlarged(tmp_path, factor, interpolation=cv2.INTER_CUBIC):
    """The slab, exported with pixels that are `factor` times smaller."""
    rgb = cv2.resize(RGB, None, fx=factor, fy=factor, interpolation=interpolation)
    return save(tmp_path / "export.tif", rgb, UTM @ Affine.scale(1 / factor))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return geocrack.segment(save(folder / "slab.tif", RGB), folder / "out")


def test_an_ordinary_image_is_searched_as_it_is(original):
    [source] = original.summary["sources"]
    assert (source["downscale"], source["wide_downscale"], source["gain"]) == (1, None, 1)


@pytest.mark.parametrize(
    ("factor", "interpolation"),
    [(2, cv2.INTER_CUBIC), (2, cv2.INTER_NEAREST), (4, cv2.INTER_CUBIC)],
)
def test_an_oversampled_export_has_the_same_cracks_and_claims_no_finer_ones(
    original, tmp_path, factor, interpolation
):
    result = geocrack.segment(enlarged(tmp_path, factor, interpolation), tmp_path / "out")

    assert len(result.cracks) == len(original.cracks) == 2
    assert result.cracks.length_m.sum() == pytest.approx(original.cracks.length_m.sum(), rel=0.05)
    assert result.summary["smallest_width_mm"] >= 0.99 * original.summary["smallest_width_mm"]
    assert result.coverage.smallest_width_mm.min() >= 0.99 * original.summary["smallest_width_mm"]
    assert any("--downscale 1" in notice for notice in result.summary["notices"])


def test_tiles_of_a_shrunk_image_agree(tmp_path):
    path = enlarged(tmp_path, 3)
    whole, tiled = (geocrack.segment(path, tmp_path / str(tile), tile=tile) for tile in (2048, 512))
    assert whole.summary["sources"][0]["downscale"] > 1
    assert_geodataframe_equal(whole.cracks, tiled.cracks)
    assert_geodataframe_equal(whole.coverage, tiled.coverage)


def test_the_user_may_choose_the_downscale(tmp_path):
    path = enlarged(tmp_path, 2)
    result = geocrack.segment(path, tmp_path / "out", downscale=1)
    assert result.summary["sources"][0]["downscale"] == 1
    with pytest.raises(geocrack.UsageError, match="1, 2, 4 or 8"):
        geocrack.segment(path, tmp_path / "other", downscale=3)


def test_a_crack_100_px_wide_is_found_and_so_is_a_thin_one_beside_it(tmp_path):
    rgb, lines = draw(2, [100, 2], shape=(1024, 1280))
    cracks = geocrack.segment(save(tmp_path / "dam.tif", rgb), tmp_path / "out").cracks

    for line, tolerance_px in zip(lines, (30, 4), strict=True):
        assert length_near([line], in_pixels(cracks), tolerance_px) > 0.8 * line.length
    assert cracks.length_px.sum() < 1.15 * shapely.length(lines).sum()
    assert cracks.width_mean_px.max() == pytest.approx(100, rel=0.15)


def test_cracks_are_found_in_a_night_photo_with_colour_noise(tmp_path):
    blotches = np.random.default_rng(0).normal(0, 2.5, (96, 128, 3))
    blotches -= (blotches @ (0.299, 0.587, 0.114))[..., None]
    dim = (RGB / 10 + cv2.resize(blotches, (512, 384))).round().clip(0, 255).astype(np.uint8)

    result = geocrack.segment(save(tmp_path / "night.tif", dim), tmp_path / "out")

    assert result.summary["sources"][0]["gain"] > 5
    assert length_near(LINES, in_pixels(result.cracks), 4) > 0.9 * shapely.length(LINES).sum()
