"""The shift, turn and scale between two frames that know nothing of each other.

A stretch of crack, seen against its own chord, has the same shape in any frame. Each old stretch
and the new one most like it propose a similarity, and the one that lays most cracks on cracks wins.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geocrack.change.samples import SAMPLE_PX, Samples
from geocrack.core.pixels import Floats
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Geometries, Points, Polylines, as_xy, tree_of

SMALLEST_SCALE, LARGEST_SCALE = 0.5, 2.0
FITTED_PX = 2_000_000
"""The length of each epoch's longest cracks that a fit needs."""

_SHAPES_PX = 40_000
"""The length of each epoch's longest cracks whose shapes are compared."""
_SHAPE_POINTS = np.linspace(0, 1, 9)
_MOST_OLD_STRETCHES = 1500
_MOST_WHOLE_CRACKS = 24
_LOCAL_POINTS = 48
"""How many points around its own stretch give each proposal its first score."""
_MOST_REFINED = 24
_SCORED_POINTS = 1500
_PARALLEL_DEG = 25
_RIVAL_SHARE = 0.75
"""No fit is chosen if a different one has more than this share of its score."""


class Similarity(NamedTuple):
    """A turn and scale, as one complex factor, and then a shift."""

    factor: complex = 1
    shift: complex = 0

    @classmethod
    def through(cls, old: Points, new: Points) -> "Similarity":
        """Return the least-squares fit to pairs of points. One pair gives only a shift."""
        arms = old - old.mean()
        spread = np.vdot(arms, arms).real
        factor = np.vdot(arms, new - new.mean()) / spread if spread else 1
        return cls(complex(factor), complex(new.mean() - factor * old.mean()))

    def apply(self, points: Points) -> Points:
        """Move points from the old frame to the new."""
        return points * self.factor + self.shift

    def undo(self, points: Points) -> Points:
        """Move points from the new frame to the old."""
        return (points - self.shift) / self.factor

    @property
    def scale(self) -> float:
        """How many times as long a line is in the new frame."""
        return abs(self.factor)


def find_similarity(old: Geometries, new: Geometries, pixel_m: float) -> Similarity | None:
    """Fit `old` lines to `new` ones, each longest first. None means no fit, or two rival fits."""
    if not (len(old) and len(new)):
        return None
    old_lines, new_lines = Polylines(old), Polylines(new)
    before, after = _alike_stretches(old_lines, new_lines, pixel_m)
    factors = (after[:, 1] - after[:, 0]) / (before[:, 1] - before[:, 0] + 1e-9)
    is_usable = (np.abs(factors) > SMALLEST_SCALE) & (np.abs(factors) < LARGEST_SCALE)
    if not is_usable.any():
        return None
    before, after, factors = before[is_usable], after[is_usable], factors[is_usable]
    shifts = after[:, 0] - factors * before[:, 0]
    fitter = _Fitter(Samples.of(old_lines, pixel_m), Samples.of(new_lines, pixel_m))
    support = fitter.local_support(before, factors, shifts)

    fits: list[Similarity] = []
    while len(fits) < _MOST_REFINED and support[best := support.argmax()] > 0:
        fits.append(fitter.refine(Similarity(factors[best], shifts[best]), before[best]))
        support[np.abs(fits[-1].apply(before) - after).max(axis=1) < 3 * SAMPLE_PX] = 0
        support[best] = 0
    winner = fitter.clear_winner(fits)
    return winner and Similarity(winner.factor, winner.shift * pixel_m)


class _Fitter:
    """Tries similarities on every third old sample, in pixels."""

    def __init__(self, old: Samples, new: Samples) -> None:
        self._points = old.points[::3]
        self._headings = old.headings[::3]
        self._new = new

    def local_support(self, ends: Points, factors: Points, shifts: Points) -> Floats:
        """Score proposals on the cracks around their own stretches, where alone they are exact."""
        farthest = min(len(self._points), 4 * _LOCAL_POINTS)
        ranks = np.unique(np.linspace(1, farthest, _LOCAL_POINTS).astype(int)).tolist()
        apart_px, near = tree_of(self._points).query(as_xy(ends.mean(axis=1)), ranks)
        slack_px = np.minimum(2 + 2 * apart_px / np.abs(np.diff(ends)), 12)
        places = self._points[near] * factors[:, None] + shifts[:, None]
        headings = self._headings[near] * (factors / np.abs(factors))[:, None]
        nearest = self._new.nearest(places.ravel(), headings.ravel(), 12)
        is_close = nearest.is_close(slack_px.ravel(), _PARALLEL_DEG).reshape(near.shape)
        return is_close.sum(axis=1) * np.minimum(np.abs(factors), 1)  # shrinking crowds points

    def refine(self, fit: Similarity, ends: Points) -> Similarity:
        """Fit again to ever more of the ground around the stretch that has the given ends."""
        middle = ends.mean()
        chord_px = abs(ends[1] - ends[0])
        apart_px = np.abs(self._points - middle)
        radii = chord_px * 2.0 ** np.arange(np.log2(max(apart_px.max() / chord_px, 1)) + 1)
        prior = np.diag([1, 1, chord_px**2, chord_px**2]) / 10
        for radius, reach_px in [*((each, 6) for each in radii), *[(np.inf, 6), (np.inf, 3)] * 2]:
            used = np.flatnonzero(apart_px <= radius)
            used = used[:: len(used) // 400 + 1]
            places = fit.apply(self._points[used])
            headings = self._headings[used] * fit.factor / fit.scale
            nearest = self._new.nearest(places, headings, reach_px)
            is_close = nearest.is_close(reach_px, _PARALLEL_DEG)
            centre = fit.apply(middle)
            normals = 1j * self._new.headings[nearest.sample[is_close]]
            moments = normals * (places[is_close] - centre).conj()
            design = np.hstack([as_xy(normals), as_xy(moments)])
            pull = design.T @ nearest.across_px[is_close]
            shift, growth = np.linalg.solve(design.T @ design + prior, pull).view(complex)
            shift += fit.shift + growth * (fit.shift - centre)
            fit = Similarity(fit.factor * (1 + growth), shift)
        return fit

    def clear_winner(self, fits: list[Similarity]) -> Similarity | None:
        """Return the fit that lays most cracks on cracks, unless another does nearly as well."""
        step = len(self._points) // _SCORED_POINTS + 1
        points, headings = self._points[::step], self._headings[::step]
        scores = []
        for fit in fits:
            nearest = self._new.nearest(fit.apply(points), headings * fit.factor / fit.scale, 3)
            scores.append(nearest.is_close(2.5, _PARALLEL_DEG).sum() * min(fit.scale, 1))
        if not any(scores):
            return None
        best = fits[np.argmax(scores)]
        elsewhere_px = max(7 * SAMPLE_PX, best.apply(self._points).std() / 10)
        for fit, score in zip(fits, scores, strict=True):
            apart_px = np.abs(fit.apply(points) - best.apply(points)).mean()
            if apart_px > elsewhere_px and score > _RIVAL_SHARE * max(scores):
                return None
        return best


def _alike_stretches(old: Polylines, new: Polylines, pixel_m: float) -> tuple[Points, Points]:
    """Return the (n, 2) ends, in pixels, of old stretches and of the new ones that they may be."""
    olds = _stretches(old, 96 * 2.0 ** np.arange(5), 3, pixel_m)
    olds = olds[:: len(olds) // _MOST_OLD_STRETCHES + 1]
    news = _stretches(new, 96 * 2 ** (np.arange(-4, 31) / 6), 12, pixel_m)
    before, after = [], []
    if len(olds) and len(news):
        tree = KDTree(_shapes(news))
        for stretches in (olds, olds[:, ::-1]):
            before.append(stretches[:, [0, -1]])
            after.append(news[tree.query(_shapes(stretches), eps=0.5)[1]][:, [0, -1]])

    # Straight cracks have no shape to tell them by, but may have the same ends in both epochs.
    old_ends, new_ends = _ends_of_longest(old), _ends_of_longest(new)
    for ends in (new_ends, new_ends[:, ::-1]):
        before.append(np.repeat(old_ends, len(ends), axis=0))
        after.append(np.tile(ends, (len(old_ends), 1)))
    return np.concatenate(before) / pixel_m, np.concatenate(after) / pixel_m


def _ends_of_longest(lines: Polylines) -> Points:
    return (lines.xy[lines.runs.ends] @ [1, 1j]).reshape(-1, 2)[:_MOST_WHOLE_CRACKS]


def _stretches(lines: Polylines, lengths_px: Floats, overlap: int, pixel_m: float) -> Points:
    """Return a row of points for every stretch of each length, along the longest lines."""
    budget_m = _SHAPES_PX * pixel_m - np.cumsum(lines.lengths) + lines.lengths
    available_m = np.minimum(lines.lengths, budget_m)
    found = []
    for length_m in lengths_px * pixel_m:
        counts = np.floor((available_m / length_m - 1) * overlap).astype(int) + 1
        starts = Runs(np.maximum(counts, 0))
        line = np.repeat(starts.owner, len(_SHAPE_POINTS))
        along_m = (starts.rank[:, None] / overlap + _SHAPE_POINTS).ravel() * length_m
        found.append(lines.at(line, along_m / lines.lengths[line]).reshape(-1, len(_SHAPE_POINTS)))
    return np.concatenate(found)


def _shapes(stretches: Points) -> Floats:
    """Return how far each point of each stretch lies to the side of its chord, in chords."""
    start, end = stretches[:, :1], stretches[:, -1:]
    return ((stretches[:, 1:-1] - start) / (end - start + 1e-9)).imag
