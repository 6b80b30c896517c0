"""Poses for photos of a flat surface that have too little parallax for COLMAP, or are crops.

A view's unknowns are its x, y and log height, its two tilts and its turn. The shared ones are those
of `plain_lens`. Where the photos cannot tell how the surface lies, it is taken to face them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.spatial.transform import Rotation

from geocrack.core.pixels import Floats, Ints
from geocrack.mosaicking import adjustment
from geocrack.mosaicking.adjustment import Term, Unknowns, plain_lens, prior, via_plane
from geocrack.mosaicking.features import Pair, features_of, reduction
from geocrack.mosaicking.photos import Photo
from geocrack.mosaicking.reconstruction import Block
from geocrack.mosaicking.scene import Surface, View
from geocrack.mosaicking.workspace import Workspace

# These were chosen by judgement.
_TIES_A_PAIR = 60
_TIE_ERROR_PX = 1.5
_WORST_MISFIT = 2.0
"""In standard deviations, for a pair's median tie point."""
_TILT_DEVIATION = np.radians(10)
_DISTORTION_DEVIATION = 0.03
_DRIFT_A_PHOTO = 0.01
_UNKNOWN_LENS_ERROR = 0.05


def groups_of(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Split pairs into the groups that hang together."""
    if not pairs:
        return []
    ends = np.array([(pair.first, pair.second) for pair in pairs])
    links = sparse.coo_array((np.ones(len(ends)), ends.T), (ends.max() + 1,) * 2)
    labels = connected_components(links, directed=False)[1][ends[:, 0]]
    return [
        [pairs[n] for n in np.flatnonzero(labels == label).tolist()] for label in np.unique(labels)
    ]


def flat_blocks(
    photos: Sequence[Photo], pairs: Sequence[Pair], workspace: Workspace
) -> list[Block]:
    """Return the blocks that photos form on one plane. Pairs that do not fit it are left out."""
    usable = [x for x in pairs if x.is_flat and photos[x.first].size == photos[x.second].size]
    blocks = []
    for group in groups_of(usable):
        block, fits = _adjusted(photos, group, workspace)
        if fits.all():
            blocks.append(block)
        elif fits.mean() >= 0.5:
            blocks += flat_blocks(photos, [group[n] for n in np.flatnonzero(fits)], workspace)
    return blocks


def _adjusted(
    photos: Sequence[Photo], pairs: Sequence[Pair], workspace: Workspace
) -> tuple[Block, np.ndarray]:
    """One group as a block, and whether each of its pairs fits."""
    numbers, ends = np.unique([(pair.first, pair.second) for pair in pairs], return_inverse=True)
    photo = photos[numbers[0]]
    ties = [_tie_points(photos, pair, workspace) for pair in pairs]
    stacked = np.array([adjustment.stacked_ties(each, _TIES_A_PAIR) for each in ties])
    stacked, weights = adjustment.weighted(stacked, _TIE_ERROR_PX * reduction(photo))
    shared = np.array([np.log(photo.focal_px.value / max(photo.size)), 0])
    spreads = np.array([photo.focal_px.error / 1.645, _DISTORTION_DEVIATION])
    first_view = np.zeros((1, 1), int)
    terms = [
        Term(ends, partial(_transfer_errors, photo.size), (stacked, weights), is_robust=True),
        prior(np.arange(len(numbers))[:, None], lambda own, _: own[:, 0, 3:5] / _TILT_DEVIATION),
        prior(first_view, lambda own, _: 1e3 * own[:, 0, [0, 1, 2, 5]]),
        prior(first_view, lambda _, lens: ((lens - shared) / spreads)[None]),
    ]
    solution = adjustment.solve(terms, Unknowns(_first_guess(photo, ends, ties), shared))
    misfits = np.where(weights[..., 0] > 0, terms[0].at(solution), np.nan)

    lens = plain_lens(photo.size, *solution.shared)
    views = [
        View(
            number=int(number),
            lens=lens,
            rotation=rotation,
            centre=centre,
            blur=float(features_of(photos[number], workspace)["blur"][0]),
        )
        for number, rotation, centre in zip(numbers, *_poses(solution.own), strict=True)
    ]
    parts = [
        Surface().seen_at(views[n], x[:, :2]) for n, x in zip(ends[:, 0], stacked, strict=True)
    ]
    points = np.nan_to_num(np.concatenate(parts))
    point_numbers = np.arange(len(points)).reshape(len(pairs), -1)
    block = Block(
        views=views,
        points=points,
        seen=[point_numbers[(ends == n).any(axis=1)].ravel() for n in range(len(views))],
        focal_error=photo.focal_px.error,
        shape_error=_shape_error(photo, terms, solution, points),
    )
    return block, np.nanmedian(misfits, axis=1) < _WORST_MISFIT


def _tie_points(photos: Sequence[Photo], pair: Pair, workspace: Workspace) -> Floats:
    """(n, 4) pixels in the first photo and in the second, the best spread first."""
    first, second = (features_of(photos[n], workspace)["xy"] for n in (pair.first, pair.second))
    matches = pair.matches[np.argsort(pair.matches[:, 0])]
    return np.hstack([first[matches[:, 0]], second[matches[:, 1]]])


def _poses(own: Floats) -> tuple[Floats, Floats]:
    """The rotations and centres of views. With no tilt or turn, a view's top is the scene's."""
    rotations = Rotation.from_euler("xyz", own[:, 3:6]).as_matrix().transpose(0, 2, 1)
    return rotations * [[1], [-1], [-1]], np.column_stack([own[:, :2], np.exp(own[:, 2])])


def _transfer_errors(
    size: tuple[int, int], own: Floats, shared: Floats, ties: Floats, weights: Floats
) -> Floats:
    lens = plain_lens(size, *shared)
    (first, start), (second, end) = _poses(own[:, 0]), _poses(own[:, 1])
    rays = via_plane(lens.rays(ties[..., :2]) @ first, start[:, 2], end - start)
    return (lens.pixels(rays @ second.transpose(0, 2, 1)) - ties[..., 2:]) * weights


def _first_guess(photo: Photo, ends: Ints, ties: Sequence[Floats]) -> Floats:
    """Views that all look square on, chained along the strongest pairs by shift, turn and scale."""
    count = ends.max() + 1
    weakness = sparse.csr_array(([1 / len(each) for each in ties], ends.T), (count, count))
    order, parents = breadth_first_order(minimum_spanning_tree(weakness), 0, directed=False)
    shared_by = {(one, other): each for (one, other), each in zip(ends, ties, strict=True)}
    shared_by |= {(other, one): np.roll(x, 2, axis=1) for (one, other), x in shared_by.items()}
    # A view shows the place `centre + scale * pixel`, all as complex numbers.
    centres = np.zeros(count, complex)
    scales = np.ones(count, complex)
    for view in order[1:]:
        pixels = shared_by[view, parents[view]].reshape(-1, 2, 2) - np.divide(photo.size, 2)
        own, parent = (pixels @ [1, -1j] / photo.focal_px.value).T
        scale, shift = np.polyfit(own, parent, 1)
        centres[view] = centres[parents[view]] + scales[parents[view]] * shift
        scales[view] = scales[parents[view]] * scale
    level = np.zeros((count, 2))
    return np.column_stack(
        [centres.real, centres.imag, np.log(abs(scales)), level, np.angle(scales)]
    )


def _shape_error(photo: Photo, terms: Sequence[Term], solution: Unknowns, points: Floats) -> float:
    """How much the scale may vary, above all if the photos leave the surface's tilt in doubt."""
    tilts = []
    for axis in (3, 4):
        weights = Unknowns(np.zeros_like(solution.own), np.zeros(2))
        weights.own[0, axis] = 1
        tilts.append(adjustment.deviation(terms, solution, weights))
    reach = 2 * np.linalg.norm(points.std(axis=0))
    errors = [1.645 * max(tilts) * reach, _DRIFT_A_PHOTO * np.sqrt(len(solution.own))]
    return float(np.linalg.norm([*errors, 0 if photo.tagged_focal_px else _UNKNOWN_LENS_ERROR]))
