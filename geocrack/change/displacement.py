"""A displacement that changes smoothly over the ground, held at nodes among the cracks."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay

from geocrack.core.pixels import Floats, Ints
from geocrack.geo.polylines import Points, as_xy, tree_of

MAX_STRAIN = 0.04
"""How fast the displacement is believed to change with distance, unless the cracks prove more."""

_NODE_SPACING_PX = 320
_NODES_PER_POINT = 4
_NODE_TO_NODE_PX = 2.0
"""How much the displacement is expected to differ between neighbouring nodes."""
_WEIGHT_ALONG = 0.02
"""How firmly a matched point resists sliding along its crack, against 1 across it."""
_MOST_REWEIGHTINGS = 4


def grid_cell(points: Points, side: float) -> Ints:
    """Return the square of a grid that each point lies in. Occupied squares count from 0."""
    column, row = (((axis - axis.min()) / side).astype(int) for axis in (points.real, points.imag))
    return pd.factorize(column * (row.max() + 1) + row, sort=True)[0]


class DisplacementField:
    """An elastic membrane over some points, which is fitted to those that are matched.

    A match fixes the displacement only across its crack. So where cracks all run one way, as along
    a road, the displacement in that direction comes from their bends and from those that cross.
    """

    def __init__(self, points: Points) -> None:
        cell = grid_cell(points, _NODE_SPACING_PX)
        nodes = np.bincount(cell, points.real) + 1j * np.bincount(cell, points.imag)
        nodes /= np.bincount(cell)
        self._tree = tree_of(nodes)
        self._at_nodes = np.zeros(len(nodes), complex)
        self._weights = self._weights_at(points)
        self._edges = first, second = _edges(nodes)
        self._edge_px = np.maximum(np.abs(nodes[first] - nodes[second]), _NODE_SPACING_PX / 2)

    def at(self, points: Points) -> Points:
        """Return the displacement at any points."""
        return self._weights_at(points) @ self._at_nodes

    def unevenness_px(self, points: Points) -> Floats:
        """Return how much the displacement differs among the nodes around each point."""
        weights = self._weights_at(points)
        around = self._at_nodes[weights.indices].reshape(len(points), -1)
        return np.abs(around - (weights @ self._at_nodes)[:, None]).max(axis=1)

    def fit(self, matched: Ints, observed: Points, normals: Points) -> Points:
        """Fit the displacements `observed` at the `matched` points, and return those at all.

        `normals` are unit vectors across the cracks at the matched points.
        """
        weights = self._weights[matched]
        x, y = normals.real, normals.imag
        xx, xy, yy = (
            weights.T @ (sparse.diags_array(term) @ weights)
            for term in (x * x + _WEIGHT_ALONG, x * y, y * y + _WEIGHT_ALONG)
        )
        data_term = sparse.block_array([[xx, xy], [xy, yy]])
        pull = weights.T @ (normals * (observed * normals.conj()).real + _WEIGHT_ALONG * observed)
        # At a seam in a mosaic the displacement jumps, so strained edges are weakened until then.
        strain = self._relative_strain()
        for _ in range(_MOST_REWEIGHTINGS):
            system = (data_term + sparse.block_diag([self._stiffness(strain)] * 2)).tocsc()
            factors = splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            east, north = factors.solve(np.concatenate([pull.real, pull.imag])).reshape(2, -1)
            self._at_nodes = east + 1j * north
            settled = np.maximum(1.5 * strain, 1)
            strain = self._relative_strain()
            if (strain <= settled).all():
                break
        return self._weights @ self._at_nodes

    def _relative_strain(self) -> Floats:
        first, second = self._edges
        return np.abs(self._at_nodes[first] - self._at_nodes[second]) / (MAX_STRAIN * self._edge_px)

    def _stiffness(self, strain: Floats) -> sparse.csr_array:
        slackness = 2 * _NODE_TO_NODE_PX**2 * self._edge_px * np.maximum(strain, 1) ** 2
        edges = sparse.csr_array((_NODE_SPACING_PX / slackness, self._edges), (self._tree.n,) * 2)
        edges += edges.T
        return sparse.diags_array(edges.sum(axis=1) + 1e-9) - edges

    def _weights_at(self, points: Points) -> sparse.csr_array:
        """Return inverse-distance weights, which fade out as another node becomes the nearer."""
        count = min(_NODES_PER_POINT, self._tree.n)
        distance, node = self._tree.query(as_xy(points), count + 1)
        reach = np.minimum(distance[:, -1:], distance[:, -2:-1] + 2 * _NODE_SPACING_PX)
        distance = distance[:, :-1]
        weights = (1.001 - distance / reach) ** 2 / (distance + _NODE_SPACING_PX / 2)
        weights /= weights.sum(axis=1, keepdims=True)
        layout = weights.ravel(), node[:, :-1].ravel(), np.arange(len(points) + 1) * count
        return sparse.csr_array(layout, shape=(len(points), self._tree.n))


def _edges(nodes: Points) -> tuple[Ints, Ints]:
    """Return the two nodes of each edge of a triangulation."""
    if len(nodes) < 4:
        first, second = np.triu_indices(len(nodes), 1)
        return first, second
    # The option QJ joggles the nodes, which may all lie on one line.
    corners = Delaunay(as_xy(nodes - nodes.mean()), qhull_options="QJ").simplices
    return corners.ravel(), np.roll(corners, 1, axis=1).ravel()
