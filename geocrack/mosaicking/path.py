"""The camera's path on the map: the shape that the pictures give it, held to a GPS track.

Pictures measure each step well but drift, and GPS does the opposite. So each step is turned and
scaled by a factor that may change only slowly. Points of the plane are complex numbers here, which
makes that one linear least squares problem.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from geocrack.core.pixels import Flags, Floats

# Standard deviations, chosen by judgement.
_GPS_ERROR_M = 1.5
_DRIFT = 0.002
"""Of the factor, after one metre. It grows with the root of the distance."""
_TURN_ERROR = 0.1
"""As a share of each turn."""
_STEP_ERROR = 0.005
_UNMEASURED_STEP_ERROR = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class PathFit:
    """The path in metres, and how well the track and the pictures agree on it."""

    places: np.ndarray
    factors: np.ndarray
    """For each view, the turn and the metres that take the pictures' steps to the map's."""
    metres: float
    """In one of the pictures' units."""
    misfit_m: float
    scale_error: float
    """A relative 90% bound on `metres`."""
    unevenness: float
    """How far the scale strays from `metres` along nine tenths of the way."""


def fit_path(
    steps: np.ndarray, is_measured: Flags, moments: Floats, fixes: np.ndarray, duration_s: float
) -> PathFit | None:
    """Fit `steps` between views to `fixes`, each taken at a fractional number of a view.

    Returns None if the fixes are too few or do not move.
    """
    count = len(steps) + 1
    before = np.minimum(moments.astype(int), count - 2)
    rows = np.arange(len(moments)).repeat(2)
    shares = np.column_stack([before + 1 - moments, moments - before]).ravel()
    at_fixes = sparse.csr_array(
        (shares, (rows, (before[:, None] + (0, 1)).ravel())), (len(fixes), count)
    )
    own = at_fixes @ np.r_[0, np.cumsum(steps)]
    if len(fixes) < 2 or not np.std(fixes) > 0 or not np.std(own) > 0:
        return None
    rough = float(np.std(fixes) / np.std(own))
    shape = _shape_equations(steps * rough, is_measured)
    weights = np.ones(len(fixes))
    for _ in range(4):
        held = sparse.diags_array(weights / _GPS_ERROR_M) @ at_fixes
        matrix = sparse.vstack(
            [shape, sparse.hstack([held, sparse.csr_array((len(fixes), count - 1))])]
        )
        target = np.r_[np.zeros(shape.shape[0]), weights * (fixes - fixes.mean()) / _GPS_ERROR_M]
        solution = spsolve((matrix.conj().T @ matrix).tocsc(), matrix.conj().T @ target)
        places = solution[:count] + fixes.mean()
        misses_m = np.abs(at_fixes @ places - fixes)
        weights = 1 / np.hypot(1, misses_m / (2 * max(np.median(misses_m), _GPS_ERROR_M)))
    factors = rough * solution[count:]
    metres = float(np.average(np.abs(factors), weights=np.abs(steps) * is_measured))
    misfit_m = float(np.percentile(misses_m, 68))
    # A receiver's error wanders slowly, which can stretch a short path and leave no misfit.
    wander_m = np.clip(0.08 * math.sqrt(duration_s), 0.2, 1.0)
    error_m = math.hypot(wander_m, misfit_m / math.sqrt(min(len(fixes), 8)))
    error_m *= 2 if len(fixes) < 4 else 1  # so few fit any path
    # A step that was bridged may be wrong, and the fit would pass that on to the others.
    bridged_error = 0.5 * np.average(~is_measured, weights=np.abs(steps)) ** 2
    return PathFit(
        places=places,
        factors=np.r_[factors[0], factors],
        metres=metres,
        misfit_m=misfit_m,
        scale_error=math.hypot(1.645 * error_m / float(np.std(fixes)), bridged_error),
        unevenness=float(np.percentile(np.abs(np.abs(factors[is_measured]) / metres - 1), 90)),
    )


def _shape_equations(steps_m: np.ndarray, is_measured: Flags) -> sparse.csr_array:
    """Over the places and then the factors: each step is kept, and its factor changes little."""
    count = len(steps_m)
    lengths_m = np.abs(steps_m) + 0.01
    step_errors_m = lengths_m * np.where(is_measured, _STEP_ERROR, _UNMEASURED_STEP_ERROR)
    turns = np.abs(np.angle(steps_m[1:] * steps_m[:-1].conj()))
    drifts = np.hypot(_DRIFT * np.sqrt(lengths_m[1:]), _TURN_ERROR * np.minimum(turns, 0.1))
    drifts = np.where(is_measured[1:], drifts, 3 * drifts)
    forward = sparse.eye_array(count, count + 1, k=1) - sparse.eye_array(count, count + 1)
    equations = sparse.block_array(
        [[forward, sparse.diags_array(-steps_m)], [None, forward.tocsr()[:-1, :-1]]]
    )
    return sparse.diags_array(1 / np.r_[step_errors_m, drifts]) @ equations
