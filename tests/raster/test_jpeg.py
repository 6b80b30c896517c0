"""JPEG data takes a faster decoder than GDAL's, which must change nothing else."""

import numpy as np
import pytest
import rasterio
from PIL import Image
from support.scene import write
from support.slabs import UTM, draw

from geocrack import GeocrackError
from geocrack.core.grid import Box
from geocrack.raster import decoder
from geocrack.raster.header import read_header

RGB = draw(0, [3], shape=(300, 410))[0] // np.uint8([1, 2, 3])
TIFF = {"driver": "GTiff", "compress": "jpeg", "photometric": "ycbcr"}
LAYOUTS = {
    "tiles": TIFF | {"tiled": True},
    "tiles with their own tables": TIFF | {"tiled": True, "jpegtablesmode": 0},
    "strips": TIFF | {"blockysize": 32},
    "tiles in RGB": TIFF | {"tiled": True, "photometric": "rgb"},
    "tiles with alpha": TIFF | {"tiled": True, "photometric": "rgb", "count": 4, "alpha": "yes"},
    "strips with infrared": TIFF | {"photometric": "rgb", "count": 4, "alpha": "unspecified"},
    "photo": {"driver": "JPEG"},
}


@pytest.fixture(params=LAYOUTS)
def path(request, tmp_path):
    profile = {"height": 300, "width": 410, "count": 3, "transform": UTM} | LAYOUTS[request.param]
    fourth = np.tri(300, 410, 200, np.uint8) * 255
    with rasterio.open(tmp_path / "picture", "w", dtype="uint8", **profile) as file:
        file.write(np.dstack([RGB, fourth]).transpose(2, 0, 1)[: file.count])
    return tmp_path / "picture"


def read(path):
    opened = decoder.Decoder(read_header(path))
    try:
        values, hidden = opened.read(Box(5, 7, 300, 410))
        return values.astype(int) - (0 if hidden is None else 1000 * hidden[..., None])
    except GeocrackError:
        return None
    finally:
        opened.close()


def read_by_gdal(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(decoder, "read_jpeg", lambda *_: None)
        return read(path)


def test_it_gives_gdal_s_pixels(path, monkeypatch):
    expected, taken, read_jpeg = read_by_gdal(path, monkeypatch), [], decoder.read_jpeg
    monkeypatch.setattr(decoder, "read_jpeg", lambda *a: taken.append(read_jpeg(*a)) or taken[-1])
    difference = read(path) - expected
    assert taken and all(each is not None for each in taken)
    # The two enlarge the halved colour differently. Widths come from brightness.
    assert np.abs(difference @ (0.299, 0.587, 0.114)).max() < 1.5
    assert np.abs(difference).mean() < 1


def test_rgb_that_libjpeg_would_take_for_ycbcr_is_left_to_gdal(tmp_path):
    path = write(tmp_path / "a.tif", RGB, **LAYOUTS["tiles in RGB"])
    named = path.read_bytes()
    numbered = named.replace(b"R\x11\0G\x11\0B\x11\0", b"\1\x11\0\2\x11\0\3\x11\0")
    path.write_bytes(numbered.replace(b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0"))
    assert numbered != named and b"Adobe" not in named
    assert np.abs(read(path) - RGB[5:, 7:]).mean() < 5


def test_true_cmyk_is_not_taken_for_rgba(tmp_path):
    Image.fromarray(RGB).convert("CMYK").save(path := tmp_path / "a.tif", compression="jpeg")
    assert np.abs(read(path) - RGB[5:, 7:]).mean() < 5


def test_it_notices_the_damage_that_gdal_does(path, monkeypatch):
    sound, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for size in [1, 20, 500] * 8:
        start = rng.integers(2000, len(sound) - 600)
        path.write_bytes(sound[:start] + rng.bytes(size) + sound[start + size :])
        if read_by_gdal(path, monkeypatch) is None:
            refused += 1
            assert read(path) is None
    assert refused >= 6
