"""The camera's motion over a road, its pitch and its lens, from tie points between key frames.

Lengths are in camera heights. Each view's unknowns are its step and turn from the view before, and
its height, pitch and roll against the road beneath it. So hills are unrolled, and lengths are those
along the road. A tie on the road must follow the plane. Any other must only keep to its epipolar
line, which still tells the rotation, and which traffic fails to do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.geo.camera import Estimate
from geocrack.mosaicking import adjustment
from geocrack.mosaicking.adjustment import Term, Unknowns, plain_lens, prior, via_plane, weighted
from geocrack.mosaicking.scene import Lens, Surface, View

RIGHT, AHEAD, TURN, BEND, LOG_HEIGHT, PITCH, ROLL = range(7)
"""A view's unknowns. BEND is how far the road itself has pitched since the view before."""
LOG_FOCAL, DISTORTION, USUAL_PITCH, USUAL_ROLL = range(4)
"""The shared unknowns."""

# Standard deviations, chosen by judgement and checked on the sample videos.
_TIE_ERROR_PX = 0.7
_ROUGH_TIE_ERROR_PX = 4.0
_OWN_DEVIATIONS = np.array([3, 3, 0.3, 0.001, 0.02, np.radians(3), np.radians(2)])
_ROLL_DEVIATION = np.radians(4)
_DISTORTION_DEVIATION = 0.15
_ACCELERATION = 3.0
"""In camera heights a second squared."""
OVERCONFIDENCE = 5.0
"""How many times smaller the formal errors are than the true ones, since ties err together."""
_PITCHES_TRIED_DEG = (3, 20, 45, 70, 90)
_SAMPLE_PAIRS = 24
_ODD = 0.25
_STOP_INTERVALS = 2.5
_LEVEL_CAMERA = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


def rotations(own: Floats, heading: Floats | float = 0.0, bend: Floats | float = 0.0) -> Floats:
    """Return views' rotations. A heading of 0 looks along y, and a positive pitch looks down."""
    angles = np.broadcast_arrays(-own[:, PITCH] - bend, own[:, ROLL], heading)
    turned = Rotation.from_euler("xyz", np.column_stack(angles)).as_matrix()
    return _LEVEL_CAMERA @ turned.transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class Odometry:
    """The least squares problem of one run of key frames, in the pixels of their greys."""

    size: tuple[int, int]
    focal: Estimate
    """What is known beforehand, as a share of the long side."""
    times_s: Floats
    ties: Floats
    """Between each key frame and the next, anywhere in the picture."""

    def lens(self, solution: Unknowns, size: Sequence[int] | None = None) -> Lens:
        return plain_lens(size or self.size, *solution.shared[:2])

    def rough_solution(self) -> Unknowns:
        """Solve with the ties that may be on the road taken loosely to be so.

        A sample of the pairs is solved from several pitches, and the best leads the rest.
        """
        best_tied = np.isfinite(self.ties[..., 0]).sum(axis=1)
        usable = np.flatnonzero(best_tied >= np.median(best_tied))
        sample = usable[:: -(-len(usable) // _SAMPLE_PAIRS)]
        ends = np.arange(2 * len(sample)).reshape(-1, 2)
        terms = self._rough_terms(ends, self.ties[sample])
        trials = []
        for pitch in np.radians(_PITCHES_TRIED_DEG):
            shared = np.array([np.log(self.focal.value), 0, pitch, 0])
            trials.append(adjustment.solve(terms, self._guess(ends, self.ties[sample], shared), 12))
        shared = min(trials, key=lambda trial: sum(term.cost(trial) for term in terms)).shared
        start = self._guess(self._ends, self.ties, shared)
        terms = [*self._rough_terms(self._ends, self.ties), self._acceleration_term()]
        own, shared = adjustment.solve(terms, start, 12)
        velocities = own[1:, :2] / self.intervals_s[:, None]
        usual_steps = _running_median(velocities) * self.intervals_s[:, None]
        own[1:, :2] = np.where(self.are_odd(own[1:, :2])[:, None], usual_steps, own[1:, :2])
        return Unknowns(own, shared)

    def are_odd(self, steps: Floats) -> Flags:
        """Return which of (pairs, d) steps are unlike their neighbours in velocity."""
        intervals_s = self.intervals_s[:, None]
        usual = _running_median(steps / intervals_s)
        gaps = np.linalg.norm(steps / intervals_s - usual, axis=1)
        spans_a_stop = intervals_s > _STOP_INTERVALS * _running_median(intervals_s)
        return (gaps > _ODD * np.linalg.norm(usual, axis=1)) & ~spans_a_stop[:, 0]

    @property
    def intervals_s(self) -> Floats:
        return np.maximum(np.diff(self.times_s), 1e-3)

    def terms(self, road_ties: Floats) -> list[Term]:
        """Return the whole problem, given ties that are known to be on the road."""
        ends = self._ends
        return [
            self._tie_term(ends, self.ties, _TIE_ERROR_PX, is_on_road=False),
            self._tie_term(ends, road_ties, _TIE_ERROR_PX, is_on_road=True),
            self._acceleration_term(),
            *self._priors(len(self.times_s)),
        ]

    @property
    def _ends(self) -> Ints:
        return np.arange(len(self.ties))[:, None] + (0, 1)

    def _rough_terms(self, ends: Ints, ties: Floats) -> list[Term]:
        usual = np.array([np.log(self.focal.value), 0, 0.5, 0])
        return [
            self._tie_term(ends, ties, _TIE_ERROR_PX, is_on_road=False),
            self._tie_term(ends, self._low(ties), _ROUGH_TIE_ERROR_PX, is_on_road=True),
            *self._priors(ends.max() + 1),
            # These ties would bend the lens and the roll to fit plants and walls, so both are held.
            prior(ends[:1, :1], lambda _, x: ((x - usual) / (0.002, 1e-4, 1, 1e-4))[None]),
        ]

    def _low(self, ties: Floats) -> Floats:
        """The lowest few of each pair's ties that move, which are the likeliest on the road."""
        is_low = np.linalg.norm(ties[..., 2:] - ties[..., :2], axis=-1) > _ROUGH_TIE_ERROR_PX
        is_low &= ties[..., 1] > 0.4 * self.size[1]
        is_lower = is_low & (ties[..., 1] > 0.6 * self.size[1])
        is_low = is_lower if np.median(is_lower.sum(axis=1)) >= 5 else is_low  # as over a bonnet
        order = np.argsort(np.where(is_low, -ties[..., 1], 0), axis=1)[:, :30, None]
        return np.take_along_axis(np.where(is_low[..., None], ties, np.nan), order, axis=1)

    def _acceleration_term(self) -> Term:
        intervals_s = self.intervals_s[:-1], self.intervals_s[1:]
        return Term(self._ends[1:], _accelerations, intervals_s, is_robust=True)

    def _tie_term(self, ends: Ints, ties: Floats, error_px: float, *, is_on_road: bool) -> Term:
        errors = partial(_tie_errors, self.size, is_on_road)
        return Term(ends, errors, weighted(ties, error_px), is_robust=True)

    def _priors(self, count: int) -> list[Term]:
        def own_deviations(own: Floats, shared: Floats) -> Floats:
            return (own[:, 0] - np.r_[np.zeros(PITCH), shared[USUAL_PITCH:]]) / _OWN_DEVIATIONS

        focal_deviation = self.focal.error / 1.645 / OVERCONFIDENCE
        spreads = np.array([focal_deviation, _DISTORTION_DEVIATION, 1, _ROLL_DEVIATION])
        usual = np.array([np.log(self.focal.value), 0, 0.5, 0])
        return [
            prior(np.arange(count)[:, None], own_deviations),
            prior(np.zeros((1, 1), int), lambda _, shared: ((shared - usual) / spreads)[None]),
        ]

    def _guess(self, ends: Ints, ties: Floats, shared: Floats) -> Unknowns:
        """Views at the usual pitch, each with the step that its lower ties would give."""
        own = np.zeros((ends.max() + 1, 7))
        own[:, PITCH:] = shared[USUAL_PITCH:]
        lens = plain_lens(self.size, *shared[:2])
        view = View(number=0, lens=lens, rotation=rotations(own[:1])[0], centre=np.array([0, 0, 1]))
        low = self._low(ties).reshape(len(ties), -1, 2, 2)
        points = Surface().seen_at(view, np.nan_to_num(low))[..., :2]
        steps = np.where(np.isfinite(low[:, :, 0]), points[:, :, 0] - points[:, :, 1], np.nan)
        steps = np.ma.masked_invalid(np.ma.median(np.ma.masked_invalid(steps), axis=1))
        usual = np.ma.median(steps, axis=0).filled(0.1)
        filled = np.where(np.ma.getmaskarray(steps), usual, steps.data)
        own[ends[:, 1], :2] = np.clip(_running_median(filled), -5, 5)
        return Unknowns(own, shared)


def _running_median(values: Floats) -> Floats:
    return median_filter(values, (7, 1), mode="mirror")


def _tie_errors(
    size: tuple[int, int],
    is_on_road: bool,
    own: Floats,
    shared: Floats,
    ties: Floats,
    weights: Floats,
) -> Floats:
    """In the second picture, how far each tie is from the road's motion or its epipolar line."""
    lens = plain_lens(size, *shared[:2])
    first, second = own[:, 0], own[:, 1]
    height = np.exp(first[:, LOG_HEIGHT])
    travel = np.column_stack([second[:, :2], np.exp(second[:, LOG_HEIGHT]) - height])
    to_second = rotations(second, second[:, TURN], second[:, BEND]).transpose(0, 2, 1)
    rays = lens.rays(ties[..., :2]) @ rotations(first)
    if is_on_road:
        errors = lens.pixels(via_plane(rays, height, travel) @ to_second) - ties[..., 2:]
        return np.where(weights > 0, errors * weights, 0)
    normals = np.cross(travel[:, None], rays) @ to_second
    seen, *beside = (lens.rays(ties[..., 2:] + step) for step in ((0, 0), (1, 0), (0, 1)))
    offset, across, down = (np.einsum("ijk,ijk->ij", normals, x) for x in (seen, *beside))
    return (offset / (np.hypot(across - offset, down - offset) + 1e-12))[..., None] * weights


def _accelerations(own: Floats, _: Floats, before_s: Floats, after_s: Floats) -> Floats:
    """The change of velocity between two steps, which bridges a step that was not measured."""
    change = own[:, 1, :2] / after_s[:, None] - own[:, 0, :2] / before_s[:, None]
    speed = np.linalg.norm(own[:, 0, :2], axis=1) / before_s
    return (change / (_ACCELERATION * (before_s + after_s) / 2 + 0.03 * speed)[:, None])[:, None]
