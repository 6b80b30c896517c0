"""Making neighbouring views meet, in place and in brightness, without blending them.

Along each seam, small patches of both views are compared. Each view then gets a gain, and a smooth
field of small shifts and gains that takes up half of the remaining difference at each of its seams
and fades away from them. A gain multiplies a value's odds, v / (255 - v), so that as with a change
of exposure in the camera, black stays black and nothing is pushed into white.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg, spsolve
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from geocrack.core.pixels import Bytes, Floats, Ints
from geocrack.mosaicking.layout import TILE_CELLS, Layout
from geocrack.mosaicking.resampling import prefiltered, resampled
from geocrack.mosaicking.scene import Scene, View
from geocrack.mosaicking.workspace import Workspace

# In the mosaic's pixels. All were chosen by judgement, and checked by eye on the sample flight.
_SPACING_CELLS = {"ground": 5, "face": 5, "strip": 9}
"""A strip's seams lie so close together that each needs fewer samples."""
_PATCH_CELLS = 5
_SEARCH_PX = 16
_LEAST_CORRELATION = 0.5
_SHIFT_REACH_PX = 400
_GAIN_REACH_PX = 900
_SHIFT_NOISE = 0.05
_GAIN_NOISE = 0.5
"""The variance of one measurement, as a share of that of the field."""
_GREY_WITHIN = 0.2
_GAIN_TENSION = {"ground": 0.05, "face": 0.05, "strip": 0.4}
"""How strongly each view's gain is pulled towards 1, so that a long strip does not drift."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Correction:
    """What is done to one view so that it meets its neighbours."""

    log_gain: Floats
    places_px: Floats
    """The samples on its seams, as x and y in the scene over the size of a pixel."""
    shift_weights: Floats
    gain_weights: Floats

    def at(self, places_px: Floats) -> tuple[Floats, Floats]:
        """Return the shifts in pixels and the gains in each colour, at (..., 2) places."""
        apart = cdist(places_px.reshape(-1, 2), self.places_px)
        shifts = _kernel(apart / _SHIFT_REACH_PX) @ self.shift_weights
        gains = np.exp(self.log_gain + _kernel(apart / _GAIN_REACH_PX) @ self.gain_weights)
        return shifts.reshape(places_px.shape), gains.reshape(*places_px.shape[:-1], 3)


def align_seams(
    scene: Scene, layout: Layout, workspace: Workspace
) -> tuple[list[Correction], float | None]:
    """Return each view's correction, and the median step in pixels that seams had before it."""
    cells, sides = _seam_samples(layout, _SPACING_CELLS[scene.kind])
    count = len(scene.views)
    order = np.argsort(sides.ravel(), kind="stable")
    own: list[Ints] = np.split(order, np.cumsum(np.bincount(sides.ravel(), minlength=count))[:-1])
    shifts, colours = _measure(scene, layout, cells, own, workspace)
    log_ratios = np.diff(np.log((colours + 4) / (259 - colours)), axis=1)[:, 0]

    signs = np.tile([1.0, -1.0], len(sides))
    incidence = sparse.csr_array(
        (signs, sides.ravel(), np.arange(0, sides.size + 1, 2)), (len(sides), count)
    )
    is_matched = np.isfinite(shifts[:, 0])
    # Plants change colour with the direction of view, and it is the pavement that must match.
    is_grey = (np.ptp(colours, axis=2) < _GREY_WITHIN * colours.max(axis=2)).all(axis=1)
    trust = np.where(is_grey, 1, 0.1)
    normal = incidence.T @ sparse.diags_array(trust)
    tension = _GAIN_TENSION[scene.kind] * sparse.diags_array(1.0 + np.abs(normal).sum(axis=1) / 10)
    log_gains = spsolve((normal @ incidence + tension).tocsc(), normal @ log_ratios).reshape(-1, 3)

    places_px = layout.grid.places(*cells.T) / layout.grid.pixel
    fit = partial(_field_weights, places_px, sides)
    shift_weights = fit(
        np.nan_to_num(shifts), _SHIFT_REACH_PX, np.where(is_matched, _SHIFT_NOISE, 1e6), 1.0
    )
    gain_weights = fit(log_ratios - incidence @ log_gains, _GAIN_REACH_PX, _GAIN_NOISE / trust, 0.2)
    corrections = [
        Correction(
            log_gain=log_gain,
            places_px=places_px[ends // 2],
            shift_weights=signs[ends, None] * shift_weights[ends // 2],
            gain_weights=signs[ends, None] * gain_weights[ends // 2],
        )
        for log_gain, ends in zip(log_gains, own, strict=True)
    ]
    steps_px = np.linalg.norm(shifts[is_matched], axis=1)
    return corrections, float(np.median(steps_px)) if len(steps_px) else None


def _seam_samples(layout: Layout, spacing: int) -> tuple[Floats, Ints]:
    """The row and column of evenly spaced cells on seams, and the two views that meet at each."""
    found = [np.zeros((0, 4), int)]
    for tile, choice in layout.choices.items():
        own = choice[:-1, :-1]
        for beside in (choice[1:, :-1], choice[:-1, 1:]):
            is_seam = (own != beside) & (own >= 0) & (beside >= 0)
            cells = np.argwhere(is_seam) + np.multiply(tile, TILE_CELLS)
            sides = np.sort(np.column_stack([own[is_seam], beside[is_seam]]), axis=1)
            _, kept = np.unique(np.hstack([cells // spacing, sides]), axis=0, return_index=True)
            found.append(np.hstack([cells, sides])[kept])
    samples = np.concatenate(found)
    keys = samples // (spacing, spacing, 1, 1)
    samples = samples[np.unique(keys, axis=0, return_index=True)[1]]
    return samples[:, :2].astype(float), samples[:, 2:]


def _measure(
    scene: Scene, layout: Layout, cells: Floats, own: list[Ints], workspace: Workspace
) -> tuple[Floats, Floats]:
    """For each sample, the shift that makes its first view match its second, and their colours.

    `own` holds each view's ends of samples: twice the sample's number, plus 1 for its second view.
    """
    used = [index for index, ends in enumerate(own) if len(ends)]
    views = [scene.views[index] for index in used]
    loaders = scene.pictures.loaders([view.number for view in views])
    places = (cells[own[index] // 2] for index in used)
    cut = workspace.map(partial(_patches, scene, layout), len(used), views, loaders, places)
    shifts = np.full((len(cells), 2), np.nan)
    colours = np.zeros((len(cells), 2, 3))
    waiting = {}
    for index, patches in zip(used, cut, strict=True):
        for sample, (grey, colour) in zip(own[index] // 2, patches, strict=True):
            if sample not in waiting:
                waiting[sample] = grey, colour
                continue
            first_grey, first_colour = waiting.pop(sample)
            shifts[sample] = _shift_px(first_grey, grey)
            colours[sample] = first_colour, colour
    return shifts, colours


def _patches(
    scene: Scene, layout: Layout, view: View, load: Callable[[], Bytes], cells: Floats
) -> list[tuple[Bytes, Floats]]:
    """A grey patch of the mosaic as one view would draw it around each cell, and its colour."""
    rgb = prefiltered(load(), view, scene, layout.grid.pixel)
    around = np.arange(_PATCH_CELLS + 2) - (_PATCH_CELLS + 1) / 2
    xy = layout.grid.places(cells[:, :1, None] + around[:, None], cells[:, 1:, None] + around)
    patches = []
    for pixels in view.project(scene.surface.points(xy)):
        patch = resampled(rgb, pixels)
        middle = patch[_SEARCH_PX:-_SEARCH_PX, _SEARCH_PX:-_SEARCH_PX]
        patches.append((cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), np.array(cv2.mean(middle)[:3])))
    return patches


def _shift_px(first: Bytes, second: Bytes) -> tuple[float, float]:
    """How far to the right and up the first patch shows what the second does, or NaN."""
    first, second = (
        cv2.GaussianBlur(patch, None, 0.8) - cv2.blur(patch, (15, 15))
        for patch in (first.astype(np.float32), second.astype(np.float32))
    )
    middle = second[_SEARCH_PX:-_SEARCH_PX, _SEARCH_PX:-_SEARCH_PX]
    scores = cv2.matchTemplate(first, middle, cv2.TM_CCOEFF_NORMED)
    # Along a straight line or joint all shifts match, and the shortest is wanted.
    lengths = np.hypot(*(np.indices(scores.shape) - _SEARCH_PX))
    row, column = np.unravel_index((scores - 0.01 * lengths).argmax(), scores.shape)
    if scores[row, column] < _LEAST_CORRELATION or lengths[row, column] >= _SEARCH_PX:
        return np.nan, np.nan
    right = column + _peak_offset(*scores[row, column - 1 : column + 2]) - _SEARCH_PX
    down = row + _peak_offset(*scores[row - 1 : row + 2, column]) - _SEARCH_PX
    return float(right), -float(down)


def _peak_offset(before: float, peak: float, after: float) -> float:
    """Where a parabola through three values peaks, from the middle one."""
    return float(np.clip((after - before) / max(2 * (2 * peak - before - after), 1e-3), -0.5, 0.5))


def _field_weights(
    places_px: Floats, sides: Ints, steps: Floats, reach_px: float, noise: Floats, usual_step: float
) -> Floats:
    """Solve for one weight a sample, by which the fields of its two views differ by `steps` there.

    This is kriging. A sample that the others miss by much more than `usual_step` counts for less.
    """
    if not len(steps):
        return steps
    ends = KDTree(np.column_stack([places_px.repeat(2, axis=0) / reach_px, 2 * sides.ravel()]))
    near = ends.sparse_distance_matrix(ends, 1, output_type="ndarray")
    signs = np.where((near["i"] + near["j"]) % 2, -1, 1)
    covariance = sparse.csc_array((signs * _kernel(near["v"]), (near["i"] // 2, near["j"] // 2)))
    weights = _solved(covariance, noise, steps)
    misfit = np.linalg.norm(covariance @ weights - steps, axis=1)
    return _solved(covariance, noise * (1 + (misfit / usual_step) ** 4), steps)


def _solved(covariance: sparse.csc_array, noise: Floats, steps: Floats) -> Floats:
    matrix = (covariance + sparse.diags_array(noise)).tocsr()
    scaling = sparse.diags_array(1 / matrix.diagonal())
    return np.column_stack([cg(matrix, each, rtol=1e-3, M=scaling)[0] for each in steps.T])


def _kernel(distance: Floats) -> Floats:
    """Wendland's bell, which is smooth and reaches zero at a distance of 1."""
    rest = np.square(np.maximum(1 - distance, 0))
    return rest * rest * (1 + 4 * distance)
