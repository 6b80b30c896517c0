from pathlib import Path

import pytest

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
