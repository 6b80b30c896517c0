"""The shift, turn and scale between two frames that know nothing of each other.

A stretch of crack, seen against its own chord, has the same shape in any frame. Each old stretch
and the new one most like it propose a similarity, and the one that lays most cracks on cracks wins.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geocrack.change.samples import STEP_PX, Samples
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Geometries, Points, Polylines, as_xy, tree_of

SCALES = (0.5, 2.0)
"""The range that is searched."""

_LENGTH_PX = 40_000
"""Of each flight's longest cracks, whose shapes are compared."""
FITTED_PX = 50 * _LENGTH_PX
"""Of each flight's longest cracks, which a fit is tried on."""
_SHAPE = np.linspace(0, 1, 9)
_QUESTIONS = 1500
_WHOLE_ROWS = 24
_WITNESSES = 48
_FINALISTS = 24
_JURY = 1500
_SAME_WAY = np.cos(np.radians(25))
_UNRIVALLED = 0.75


class Similarity(NamedTuple):
    factor: complex = 1
    shift: complex = 0

    def apply(self, points: Points) -> Points:
        return points * self.factor + self.shift

    @property
    def scale(self) -> float:
        return abs(self.factor)

    @property
    def turn_deg(self) -> float:
        """Anticlockwise."""
        return float(np.degrees(np.angle(self.factor)))

    @classmethod
    def through(cls, old: Points, new: Points) -> "Similarity":
        """The best fit to pairs of points. One pair gives only a shift."""
        arms = old - old.mean()
        spread = np.vdot(arms, arms).real
        factor = np.vdot(arms, new - new.mean()) / spread if spread else 1
        return cls(complex(factor), complex(new.mean() - factor * old.mean()))


def find_similarity(old: Geometries, new: Geometries, pixel_m: float) -> Similarity | None:
    """From `old` to `new`, each longest first, unless none fits or two fit about as well."""
    if not (len(old) and len(new)):
        return None
    old_lines, new_lines = Polylines(old), Polylines(new)
    before, after = _proposals(old_lines, new_lines, pixel_m)
    factors = (after[:, 1] - after[:, 0]) / (before[:, 1] - before[:, 0] + 1e-9)
    usable = (np.abs(factors) > SCALES[0]) & (np.abs(factors) < SCALES[1])
    before, after, factors = before[usable], after[usable], factors[usable]
    if not len(factors):
        return None
    shifts = after[:, 0] - factors * before[:, 0]

    # A proposal is exact only near its own stretch, so its witnesses are the cracks around that.
    source, target = Samples.of(old_lines, pixel_m), Samples.of(new_lines, pixel_m)
    points, headings = source.points[::3], source.headings[::3]
    middles, chords = before.mean(axis=1), np.abs(before[:, 1] - before[:, 0])
    ranks = np.unique(np.linspace(1, min(len(points), 4 * _WITNESSES), _WITNESSES).astype(int))
    apart, near = tree_of(points).query(as_xy(middles), ranks.tolist())
    slack = 2 + 2 * apart / chords[:, None]
    turns = (factors / np.abs(factors))[:, None]
    places = (points[near] * factors[:, None] + shifts[:, None]).ravel()
    nearest = target.nearest(places, (headings[near] * turns).ravel(), 12)
    close = (nearest.gap <= np.minimum(slack, 12).ravel()) & (nearest.agreement >= _SAME_WAY)
    support = close.reshape(near.shape).sum(axis=1) * np.minimum(np.abs(factors), 1)

    finalists = []
    jury = slice(None, None, len(points) // _JURY + 1)
    for _ in range(_FINALISTS):
        if support[best := support.argmax()] <= 0:
            break
        start = Similarity(factors[best], shifts[best])
        fit, score = _grown(start, middles[best], chords[best], points, headings, jury, target)
        finalists.append((score, fit))
        is_same = np.abs(fit.apply(before) - after).max(axis=1) < 3 * STEP_PX
        support[is_same] = support[best] = 0
    if not finalists:
        return None
    score, fit = max(finalists, key=lambda finalist: finalist[0])
    elsewhere_px = max(7 * STEP_PX, fit.apply(points).std() / 10)
    for other_score, other in finalists:
        is_rival = np.abs(other.apply(points[jury]) - fit.apply(points[jury])).mean() > elsewhere_px
        if is_rival and other_score > _UNRIVALLED * score:
            return None
    return Similarity(fit.factor, fit.shift * pixel_m) if score else None


def _proposals(old: Polylines, new: Polylines, pixel_m: float) -> tuple[Points, Points]:
    """The (n, 2) ends, in pixels, of old stretches and of the new ones that they may be."""
    questions = _stretches(old, 96 * 2.0 ** np.arange(5), 3, pixel_m)
    questions = questions[:: len(questions) // _QUESTIONS + 1]
    answers = _stretches(new, 96 * 2 ** (np.arange(-4, 31) / 6), 12, pixel_m)
    before, after = [], []
    if len(questions) and len(answers):
        tree = KDTree(_shapes(answers))
        for stretches in (questions, questions[:, ::-1]):
            before.append(stretches[:, [0, -1]])
            after.append(answers[tree.query(_shapes(stretches), eps=0.5)[1]][:, [0, -1]])

    # Straight cracks have no shape to tell them by, but may have the same ends in both flights.
    ends = [
        lines.at(np.repeat(rows, 2), np.tile([0.0, 1.0], len(rows))).reshape(-1, 2)
        for lines in (old, new)
        for rows in [np.arange(len(lines.lengths))[:_WHOLE_ROWS]]
    ]
    for whole in (ends[1], ends[1][:, ::-1]):
        before.append(np.repeat(ends[0], len(whole), axis=0))
        after.append(np.tile(whole, (len(ends[0]), 1)))
    return np.concatenate(before) / pixel_m, np.concatenate(after) / pixel_m


def _stretches(lines: Polylines, lengths_px: Floats, overlap: int, pixel_m: float) -> Points:
    """A row of points for every stretch of each length, along the longest lines."""
    budget_m = _LENGTH_PX * pixel_m
    available = np.minimum(lines.lengths, budget_m - np.cumsum(lines.lengths) + lines.lengths)
    found = []
    for length_m in lengths_px * pixel_m:
        counts = np.floor((available / length_m - 1) * overlap).astype(int) + 1
        starts = Runs(np.maximum(counts, 0))
        line = np.repeat(starts.owner, len(_SHAPE))
        distance = (starts.rank[:, None] / overlap + _SHAPE).ravel() * length_m
        found.append(lines.at(line, distance / lines.lengths[line]).reshape(-1, len(_SHAPE)))
    return np.concatenate(found)


def _shapes(stretches: Points) -> Floats:
    """How far each point lies to the side of the chord, in chords."""
    start, end = stretches[:, :1], stretches[:, -1:]
    return ((stretches[:, 1:-1] - start) / (end - start + 1e-9)).imag


def _grown(
    fit: Similarity,
    middle: complex,
    radius_px: float,
    points: Points,
    headings: Points,
    jury: slice,
    target: Samples,
) -> tuple[Similarity, float]:
    """Refit to ever more of the ground around `middle`. Also returns how much of it fits."""
    apart = np.abs(points - middle)
    radii = radius_px * 2.0 ** np.arange(np.log2(max(apart.max() / radius_px, 1)) + 1)
    for radius, reach_px in [*((radius, 6) for radius in radii), *[(np.inf, 6), (np.inf, 3)] * 2]:
        inside: Ints = np.flatnonzero(apart <= radius)
        inside = inside[:: len(inside) // 400 + 1]
        places = fit.apply(points[inside])
        nearest = target.nearest(places, headings[inside] * fit.factor / fit.scale, reach_px)
        close = (nearest.gap <= reach_px) & (nearest.agreement >= _SAME_WAY)
        centre = complex(fit.apply(np.array(middle)))
        normals, arms = 1j * target.headings[nearest.sample[close]], places[close] - centre
        effect = as_xy(np.column_stack([normals, normals * arms.conj()]).ravel()).reshape(-1, 4)
        caution = np.diag([1, 1, radius_px**2, radius_px**2]) / 10
        step = np.linalg.solve(effect.T @ effect + caution, effect.T @ nearest.aside[close])
        shift, growth = step.view(complex)
        fit = Similarity(
            fit.factor * (1 + growth), fit.shift + shift + growth * (fit.shift - centre)
        )
    nearest = target.nearest(fit.apply(points[jury]), headings[jury] * fit.factor / fit.scale, 3)
    close = (nearest.gap <= 2.5) & (nearest.agreement >= _SAME_WAY)
    return fit, close.sum() * min(fit.scale, 1)
