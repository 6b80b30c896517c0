import shutil

import pytest
from reviewing import slab


@pytest.fixture(scope="session")
def traced_slab(tmp_path_factory):
    return slab.trace(tmp_path_factory.mktemp("slab"))


@pytest.fixture
def folder(traced_slab, tmp_path):
    """A result of the slab that nobody has reviewed."""
    return shutil.copytree(traced_slab, tmp_path / "result")
