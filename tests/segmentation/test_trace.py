"""`geocrack trace` gives one result, however the mask was saved."""

import json
import warnings

import cv2
import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from click.testing import CliRunner
from shapely import LineString
from tracing import truth

import geocrack
from geocrack.cli import main

# Both lie along borders of the 256 px tiles, and meet at a corner of four.
LINES = [LineString([(20, 256), (300, 256)]), LineString([(256, 256), (256, 56)])]
CRACK = truth.mask(truth.band(LINES, 6)) > 0
PLACE = {"crs": 32632, "transform": Affine(0.002, 0, 680_000, 0, -0.002, 5_300_000)}
"""Where UTM's scale is 1."""


def save(path, values, **profile):
    if path.suffix != ".tif":
        cv2.imwrite(str(path), values)
        return path
    bands = np.atleast_3d(values).transpose(2, 0, 1)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", dtype=bands.dtype, **shape, **profile) as file,
    ):
        file.write(bands)
    return path


def levels(background, crack, dtype="u1"):
    return np.where(CRACK[..., None], crack, background).astype(dtype).squeeze()


@pytest.fixture(scope="module")
def rgb():
    return truth.photograph(np.random.default_rng(0), [(truth.band(LINES, 2.5), 0.12)])


MASKS = {
    "0 and 1.tif": (levels(0, 1), {}),
    "0 and 255.png": (levels(0, 255), {}),
    "black on white.png": (levels(255, 0), {}),
    "lossy.jpg": (levels(0, 255), {}),
    "lossy black on white.jpg": (levels(255, 0), {}),
    "red.png": (levels([0, 0, 0], [0, 0, 128]), {}),
    "transparent.png": (levels([0, 0, 0, 0], [0, 0, 255, 255]), {}),
    "16 bits.tif": (levels(0, 65535, "u2"), {}),
    "whole numbers.tif": (levels(0, 1, "i4"), {}),
    "background as nodata.tif": (levels(0, 1), {"nodata": 0}),
    "probability.tif": (levels(0.02, 0.9, "f4"), {}),
    "probability of sound.tif": (levels(0.99, 0.05, "f4"), {}),
    "resampled.tif": (levels(-0.03, 1.08, "f4"), {}),
    "background as NaN.tif": (levels(np.nan, 1, "f4"), {}),
}


@pytest.mark.parametrize("name", MASKS)
def test_every_kind_of_mask_gives_the_same_cracks(name, tmp_path):
    values, profile = MASKS[name]

    result = geocrack.trace(save(tmp_path / name, values, **profile), tmp_path / "out", tile=256)

    assert sorted(result.cracks.length_px) == pytest.approx([200, 280], abs=1)
    assert list(result.cracks.width_mean_px) == pytest.approx([6, 6], abs=0.25)
    assert result.cracks.length_m.isna().all()
    assert shapely.touches(*result.cracks.geometry)
    is_inverted = "on white" in name or "sound" in name
    assert any("mostly white" in notice for notice in result.summary["notices"]) == is_inverted


@pytest.mark.parametrize(
    ("mask_place", "image_place", "options"),
    [(PLACE, PLACE, []), (PLACE, {}, []), ({}, PLACE, []), ({}, {}, ["--gsd", "2mm"])],
)
def test_image_gives_the_width_and_either_file_the_scale(
    mask_place, image_place, options, rgb, tmp_path
):
    mask = save(tmp_path / "mask.tif", levels(0, 1), **mask_place)
    image = save(tmp_path / "image.tif", rgb, **image_place)
    arguments = [mask, "--image", image, "-o", tmp_path / "out", "--tile", 256, "--json", *options]

    run = CliRunner().invoke(main, ["trace", *map(str, arguments)])

    summary = json.loads(run.stdout)
    assert summary["totals"]["length_m"] == pytest.approx(0.96, abs=0.004)
    assert summary["smallest_width_mm"] == pytest.approx(2, rel=0.001)
    cracks = geopandas.read_file(tmp_path / "out/cracks.gpkg", layer="cracks")
    assert ((cracks.width_mean_mm - 5).abs() < cracks.width_error_mm).all()  # the mask's is 12
    assert (cracks.width_error_mm < 2.4).all()  # about a pixel
    assert cracks.width_resolved.all()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (levels(-8, 6, "f4"), "no probability"),
        (levels(255, 255), "no crack mask"),
        (levels(0, 1) | np.eye(320, dtype="u1") * 255, "either crack or unlabelled"),
    ],
)
def test_mask_that_cannot_be_understood_is_refused(values, cause, tmp_path):
    with pytest.raises(geocrack.GeocrackError, match=cause):
        geocrack.trace(save(tmp_path / "mask.tif", values), tmp_path / "out")


def test_image_given_as_the_mask_is_refused(rgb, tmp_path):
    with pytest.raises(geocrack.GeocrackError, match="no crack mask"):
        geocrack.trace(save(tmp_path / "photo.png", rgb), tmp_path / "out")
