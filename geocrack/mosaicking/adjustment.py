"""Least squares over views of a plane, for pictures that COLMAP's mapper cannot take.

It needs parallax and a known principal point, and it loses its way along a bare road. Knowing that
the surface is flat replaces all three. Each view has its own unknowns, and all share a few more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from geocrack.core.pixels import Floats, Ints
from geocrack.mosaicking.scene import Lens

_STEP = 1e-6
"""For derivatives by finite differences, so every unknown should be of about unit size."""
_ROWS_AT_ONCE = 256
_LOST = 1e3
"""The residual of a tie point that falls behind a camera."""
_SETTLED = 3e-4
"""The relative fall in cost below which the solution is taken as found."""


class Unknowns(NamedTuple):
    own: Floats
    """(views, n)."""
    shared: Floats


@dataclass(frozen=True)
class Term:
    """Rows of residuals, each of which depends on a few views and on the shared unknowns."""

    views: Ints
    """(rows, k)."""
    residuals: Callable[..., Floats]
    """From (rows, k, n) unknowns, the shared ones and `data`, to (rows, m, d) deviations.

    They are in standard deviations. NaN counts as far out.
    """
    data: Sequence[np.ndarray] = ()
    """Arrays with one entry for each row."""
    is_robust: bool = False
    """Whether outliers are expected, and given less weight by Cauchy's loss."""

    def at(self, unknowns: Unknowns) -> Floats:
        """Return the length of each residual, as (rows, m)."""
        lengths = [np.linalg.norm(self._of(unknowns, rows), axis=2) for rows in self._batches()]
        return np.concatenate(lengths) if lengths else np.zeros((0, 0))

    def cost(self, unknowns: Unknowns) -> float:
        squares = self.at(unknowns) ** 2
        return float((np.log1p(squares) if self.is_robust else squares).sum())

    def normal_equations(self, unknowns: Unknowns) -> tuple[sparse.csc_array, Floats]:
        """Return JᵀWJ and JᵀWr, over the views' unknowns and then the shared ones."""
        own, shared = unknowns
        size = own.size + shared.size
        if not len(self.views):
            return sparse.csc_array((size, size)), np.zeros(size)
        columns = np.arange(own.size).reshape(own.shape)[self.views].reshape(len(self.views), -1)
        columns = np.hstack([columns, np.tile(np.arange(own.size, size), (len(columns), 1))])
        products = np.concatenate([self._products(unknowns, rows) for rows in self._batches()])
        i, j = np.broadcast_arrays(columns[:, :, None], columns[:, None, :])
        matrix = sparse.csc_array(
            (products[..., :-1].ravel(), (i.ravel(), j.ravel())), (size, size)
        )
        return matrix, np.bincount(columns.ravel(), products[..., -1].ravel(), size).astype(float)

    def _batches(self) -> list[slice]:
        return [slice(n, n + _ROWS_AT_ONCE) for n in range(0, len(self.views), _ROWS_AT_ONCE)]

    def _of(self, unknowns: Unknowns, rows: slice, nudge: Floats | None = None) -> Floats:
        own, shared = unknowns.own[self.views[rows]], unknowns.shared
        if nudge is not None:
            own = own + nudge[: -len(shared)].reshape(own.shape[1:])
            shared = shared + nudge[-len(shared) :]
        with np.errstate(all="ignore"):
            values = self.residuals(own, shared, *(each[rows] for each in self.data))
        return np.where(np.abs(values) < _LOST, values, _LOST)

    def _products(self, unknowns: Unknowns, rows: slice) -> Floats:
        """For each row, its own JᵀWJ with JᵀWr as one more column."""
        values = self._of(unknowns, rows)
        nudges = _STEP * np.eye(unknowns.own.shape[1] * self.views.shape[1] + unknowns.shared.size)
        slopes = [(self._of(unknowns, rows, nudge) - values) / _STEP for nudge in nudges]
        stacked = np.stack([*slopes, values], axis=1)
        if self.is_robust:
            is_sound = (np.abs(stacked) < 0.1 / _STEP).all(axis=(1, 3))  # none became lost
            stacked *= (is_sound / np.sqrt(1 + (values**2).sum(axis=2)))[:, None, :, None]
        stacked = stacked.reshape(*stacked.shape[:2], -1)
        return stacked[:, :-1] @ stacked.transpose(0, 2, 1)


def prior(views: Ints, deviations: Callable[..., Floats], *data: np.ndarray) -> Term:
    """Return a term whose function gives (rows, m) deviations, none of which is an outlier."""
    return Term(views, lambda *arguments: deviations(*arguments)[..., None], data)


def solve(terms: Sequence[Term], start: Unknowns, most_steps: int = 30) -> Unknowns:
    """Return the unknowns with the least cost near `start`, by Levenberg and Marquardt."""
    best = start
    cost = sum(term.cost(best) for term in terms)
    damping = 1e-4
    for _ in range(most_steps):
        matrix, gradient = _normal_equations(terms, best)
        while True:
            step = _factorised(matrix + sparse.diags_array(damping * matrix.diagonal()))(-gradient)
            own_step, shared_step = np.split(step, [best.own.size])
            trial = Unknowns(best.own + own_step.reshape(best.own.shape), best.shared + shared_step)
            fall = cost - sum(term.cost(trial) for term in terms)
            if fall > 0:
                break
            damping = max(10 * damping, 1e-6)
            if damping > 1e3:
                return best
        best = trial
        cost -= fall
        damping /= 10
        if fall < _SETTLED * cost and damping < 1e-6:
            break
    return best


def deviation(terms: Sequence[Term], solution: Unknowns, weights: Unknowns) -> float:
    """Return the standard deviation of a weighted sum of the unknowns."""
    vector = np.r_[weights.own.ravel(), weights.shared]
    return float(np.sqrt(abs(vector @ _factorised(_normal_equations(terms, solution)[0])(vector))))


def _normal_equations(terms: Sequence[Term], at: Unknowns) -> tuple[sparse.csc_array, Floats]:
    matrices, gradients = zip(*(term.normal_equations(at) for term in terms), strict=True)
    return sum(matrices) + 1e-9 * sparse.eye_array(len(gradients[0])), np.sum(gradients, axis=0)


def _factorised(matrix: sparse.csc_array) -> Callable[[Floats], Floats]:
    # It is positive definite, and pivoting on the shared unknowns' full rows would fill it in.
    return splu(matrix.tocsc(), diag_pivot_thresh=0).solve


def plain_lens(size: Sequence[int], log_focal: float, distortion: float) -> Lens:
    """Return a lens with one distortion term, which fits both phones and action cameras.

    The focal length is a share of the long side. `distortion` is by how much the ends of that side
    are pulled in, so that it does not change with the focal length.
    """
    focal = float(np.exp(log_focal))
    return Lens.of("SIMPLE_DIVISION", size, focal * max(size), -distortion * (2 * focal) ** 2)


def via_plane(rays: Floats, height: Floats, travel: Floats) -> Floats:
    """Return the directions from a second camera to where a first one's rays meet the plane z = 0.

    `rays` is (rows, m, 3). The first camera has `height`, and the second is `travel` away from it.
    """
    return rays * height[:, None, None] + travel[:, None] * rays[..., 2:]


def weighted(ties: Floats, error_px: float) -> tuple[Floats, Floats]:
    """Return stacked tie points without NaN, and the weight of each, which is 0 for a filler."""
    return np.nan_to_num(ties, nan=100), np.isfinite(ties[..., :1]) / np.float32(error_px)


def stacked_ties(ties: Floats, count: int) -> Floats:
    """Return a pair's (n, 4) tie points, cut or filled with NaN to `count` rows."""
    return np.vstack([ties, np.full((count, 4), np.nan)])[:count].astype(np.float32)
