"""An offset that changes smoothly over the ground, held at nodes among the cracks."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay

from geocrack.core.pixels import Floats, Ints
from geocrack.geo.polylines import Points, as_xy, tree_of

STEEPEST = 0.04
"""The most that an offset is believed to change over a distance, unless the cracks prove more."""

_CELL_PX = 320
_NEIGHBOURS = 4
_WANDER_PX = 2.0
"""How far the offset is expected to change from a node to the next, a cell away."""
_HOLD = 0.02
"""How firmly a matched point resists sliding along its crack, against 1 across it."""


def cells_of(points: Points, side: float) -> Ints:
    """The square that each point lies in, numbered from 0."""
    column, row = (((axis - axis.min()) / side).astype(int) for axis in (points.real, points.imag))
    return pd.factorize(column * (row.max() + 1) + row, sort=True)[0]


class Drift:
    """A membrane, pulled by matched points.

    A point fixes the offset only across its crack. So where cracks all run one way, as along a
    road, the offset in that direction comes from their bends and from the nearest that cross.
    """

    def __init__(self, points: Points) -> None:
        cell = cells_of(points, _CELL_PX)
        nodes = np.bincount(cell, points.real) + 1j * np.bincount(cell, points.imag)
        nodes /= np.bincount(cell)
        self._tree = tree_of(nodes)
        self._offsets = np.zeros(len(nodes), complex)
        self._weights = self._weights_at(points)
        self._links = first, second = _links(nodes)
        self._apart_px = np.maximum(np.abs(nodes[first] - nodes[second]), _CELL_PX / 2)

    @property
    def offsets(self) -> Points:
        """At the points that it was made for."""
        return self._weights @ self._offsets

    def at(self, points: Points) -> Points:
        return self._weights_at(points) @ self._offsets

    def unevenness(self, points: Points) -> Floats:
        """How much the offset differs among the nodes around each point."""
        weights = self._weights_at(points)
        around = self._offsets[weights.indices].reshape(len(points), -1)
        return np.abs(around - (weights @ self._offsets)[:, None]).max(axis=1)

    def fit(self, which: Ints, offsets: Points, normals: Points) -> None:
        """Follow the `offsets` seen at some of its points, whose cracks lie across `normals`."""
        weights = self._weights[which]
        x, y = normals.real, normals.imag
        across, sizes = weights.T.tocsr(), np.diff(weights.indptr)

        def product(firmness: Floats) -> sparse.csr_array:
            scaled = weights.data * np.repeat(firmness, sizes), weights.indices, weights.indptr
            return across @ sparse.csr_array(scaled, weights.shape)

        xx, xy, yy = map(product, (x * x + _HOLD, x * y, y * y + _HOLD))
        firmness = sparse.block_array([[xx, xy], [xy, yy]])
        pull = weights.T @ (normals * (offsets * normals.conj()).real + _HOLD * offsets)
        # Where two flights were joined in one mosaic the offset jumps, and the membrane tears.
        strain = self._strain()
        for _ in range(4):
            stiffness = self._stiffness(strain)
            system = (firmness + sparse.block_diag([stiffness] * 2)).tocsc()
            factors = splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            east, north = factors.solve(np.concatenate([pull.real, pull.imag])).reshape(2, -1)
            self._offsets = east + 1j * north
            before, strain = strain, self._strain()
            if (strain <= np.maximum(1.5 * before, 1)).all():
                break

    def _strain(self) -> Floats:
        first, second = self._links
        return np.abs(self._offsets[first] - self._offsets[second]) / (STEEPEST * self._apart_px)

    def _stiffness(self, strain: Floats) -> sparse.csr_array:
        firmness = _CELL_PX / (2 * _WANDER_PX**2 * self._apart_px * np.maximum(strain, 1) ** 2)
        links = sparse.csr_array((firmness, self._links), (self._tree.n,) * 2)
        links += links.T
        return sparse.diags_array(links.sum(axis=1) + 1e-9) - links

    def _weights_at(self, points: Points) -> sparse.csr_array:
        """Each node's weight falls to nothing as another takes its place among the nearest."""
        count = min(_NEIGHBOURS, self._tree.n)
        distance, node = self._tree.query(as_xy(points), count + 1)
        farthest = np.minimum(distance[:, -1:], distance[:, -2:-1] + 2 * _CELL_PX)
        weights = (1.001 - distance[:, :-1] / farthest) ** 2 / (distance[:, :-1] + _CELL_PX / 2)
        weights /= weights.sum(axis=1, keepdims=True)
        layout = weights.ravel(), node[:, :-1].ravel(), np.arange(len(points) + 1) * count
        return sparse.csr_array(layout, shape=(len(points), self._tree.n))


def _links(nodes: Points) -> tuple[Ints, Ints]:
    if len(nodes) < 4:
        first, second = np.triu_indices(len(nodes), 1)
        return first, second
    # QJ shakes the nodes, which may all lie in one line.
    corners = Delaunay(as_xy(nodes - nodes.mean()), qhull_options="QJ").simplices
    return corners.ravel(), np.roll(corners, 1, axis=1).ravel()
