"""photo.vrt, which the plugin loads under the cracks of a drone photo."""

import numpy as np
import pytest
import rasterio
from geo.test_photos import NADIR, photo
from rasterio.vrt import WarpedVRT

import geocrack


def test_the_photo_lies_under_its_cracks(tmp_path):
    path = photo(tmp_path / "a & b 路.jpg", NADIR | {"GimbalYawDegree": "+30.0"})
    result = geocrack.segment(path, tmp_path / "result")
    points = result.stations.get_coordinates().to_numpy()

    with rasterio.open(result.folder / "photo.vrt") as placed, WarpedVRT(placed) as north_up:
        assert placed.crs == result.cracks.crs
        red, *_, alpha = north_up.read()
        on_cracks = np.array([values[0] for values in north_up.sample(points)])
    assert np.median(on_cracks) < 0.7 * np.median(red[alpha == 255])
    assert alpha[0, 0] == 0

    with pytest.raises(geocrack.GeocrackError, match=r"not for measuring.*a & b 路\.jpg"):
        geocrack.segment(result.folder / "photo.vrt", tmp_path / "again")
