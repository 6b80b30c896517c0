from pathlib import Path

import pytest
from geopandas.testing import assert_geodataframe_equal
from support.slabs import draw, save

import geocrack

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def road(tmp_path_factory):
    """The example's result, with its mask."""
    folder = tmp_path_factory.mktemp("road") / "result"
    return geocrack.segment(EXAMPLES / "road.tif", folder, mask=True)


@pytest.fixture
def slab(tmp_path):
    """Two cracks along a strip of six tiles of 512 px."""
    return save(tmp_path / "slab.tif", draw(0, [3, 6], shape=(512, 3072))[0])


@pytest.fixture
def assert_same():
    """Checks that two results of the slab have equal layers, imagery and masks."""

    def rasters_in(folder):
        paths = [path for path in folder.rglob("*") if path.suffix in (".jpg", ".tif")]
        return {path.relative_to(folder): path.read_bytes() for path in paths}

    def check(first, second):
        for layer in ("cracks", "stations", "coverage"):
            assert_geodataframe_equal(getattr(first, layer), getattr(second, layer))
        assert rasters_in(first.folder) == rasters_in(second.folder) != {}
        assert len(first.cracks) == 2

    return check
