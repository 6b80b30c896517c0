"""Groups of things that are linked in pairs."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geocrack.core.pixels import Ints


def connected_groups(first: Ints, second: Ints, count: int) -> Ints:
    """Return the connected group of each of `count` things, given the pairs that are linked."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]
