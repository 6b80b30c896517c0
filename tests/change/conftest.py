from dataclasses import replace

import numpy as np
import pytest
from change import sites

import geocrack


@pytest.fixture(scope="session")
def slab():
    rng = np.random.default_rng(0)
    ends = {
        "kept": (0.4 + 0.6j, 2.4 + 0.9j),
        "crossing": (1.5 + 0.3j, 1.7 + 1.6j),
        "apart": (0.5 + 3.4j, 0.7 + 2.2j),
        "extended": (1.2 + 2.0j, 3.2 + 2.2j),
        "widened": (1.5 + 2.8j, 3.3 + 3.1j),
        "gone": (3.0 + 0.5j, 4.4 + 0.7j),
        "new": (4.0 + 1.3j, 4.2 + 2.6j),
    }
    return {name: sites.jagged(rng, *pair, 16) for name, pair in ends.items()}


@pytest.fixture(scope="session")
def visits(slab, tmp_path_factory):
    """The slab's results before and after, the second with its georeference out by `SHIFT`."""
    folder = tmp_path_factory.mktemp("visits")
    old = slab | {"new": None, "extended": slab["extended"].part(0, 0.6)}
    new = slab | {"gone": None, "widened": replace(slab["widened"], width_mm=32)}
    return [
        sites.traced(
            folder / name,
            [crack for crack in site.values() if crack],
            sites.SLAB,
            transform=sites.grid(sites.SLAB, 0.004, sites.CORNER + shift),
        )
        for name, site, shift in [("old", old, 0), ("new", new, sites.SHIFT)]
    ]


@pytest.fixture(scope="session")
def planted(visits, tmp_path_factory):
    return geocrack.compare(*visits, tmp_path_factory.mktemp("planted") / "changes")
