import os
import shutil
from pathlib import Path

import pytest
import shapely
from hypothesis import settings
from support import scene
from support.slabs import PIXEL_M

import geocrack

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

# The test workers inherit these. Idle threads would else spin on the core that the other needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_collection_modifyitems(items):
    """Begin with the slowest files, so that both workers finish together."""
    items.sort(key=lambda item: item.path.parent.name not in ("plugin", "training"))


@pytest.fixture(scope="session", autouse=True)
def own_state(tmp_path_factory):
    """Keep the notes of where inputs lie out of the user's home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ and samples/, which are not part of the project."""
    folder = os.environ.get("GEOCRACK_DATA")
    if not folder:
        pytest.skip("GEOCRACK_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """The cracks of the scene as a plain GeoTIFF, from top to bottom."""
    folder = tmp_path_factory.mktemp("plain")
    cracks = geocrack.segment(scene.write(folder / "plain.tif", scene.rgb()), folder / "out").cracks
    true_m = shapely.length(scene.drawn()[1]) * PIXEL_M
    assert cracks.length_m.to_list() == pytest.approx(true_m, rel=0.03)
    return cracks


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def segment(tmp_path_factory):
    """`geocrack.segment` into a new folder."""
    return lambda inputs, **options: geocrack.segment(
        inputs, tmp_path_factory.mktemp("out") / "result", **options
    )
