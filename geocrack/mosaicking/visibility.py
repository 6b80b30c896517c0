"""Where each view shows the surface, and not a tree, a car or the vehicle's own bonnet.

What lies on the surface looks the same from every side once it is projected onto it. So a part of
a view is hidden if other views show that place and none of them agrees with it. A part that no
other view shows is judged as the nearest part that was compared.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from geocrack.core.pixels import Bytes, Flags, Floats, Ints
from geocrack.mosaicking.scene import Scene, View, unit_lattice
from geocrack.mosaicking.workspace import Workspace

HIDDEN = 2

# In a thumbnail's pixels and grey levels. All were chosen by eye, on the sample flight and videos.
_CELL_PX = 4
_WINDOW_PX = 11
_NOISE_VARIANCE = 16.0
_LEAST_LIKENESS = 0.55
_MOST_BRIGHTNESS_RATIO = 1.35
_PATCH_CELLS = (5, 5)
_WITNESSES = 6
_SHORTEST_BASELINE = {"ground": 0.12, "face": 0.12, "strip": 0.3}
"""As a share of the distance. From nearer than this, all things look as if on the surface."""


def find_hidden(scene: Scene, workspace: Workspace) -> list[Bytes]:
    """Return a small image for each view: `HIDDEN` off the surface, 1 close to that, else 0."""
    centres = np.array([view.centre for view in scene.views])
    distances = centres[:, 2] - scene.surface.height(centres[:, :2])
    apart, nearest = KDTree(centres).query(centres, min(len(centres), 10 * _WITNESSES))
    is_too_near = apart[:, 1:] < _SHORTEST_BASELINE[scene.kind] * distances[:, None]
    order = np.argsort(is_too_near, axis=1, kind="stable")[:, :_WITNESSES]
    witnesses = np.take_along_axis(nearest[:, 1:], order, axis=1)
    compare = partial(_hidden_in, scene, lru_cache(64)(scene.pictures.thumbnail))
    return list(workspace.map(compare, len(centres), scene.views, witnesses))


def _hidden_in(scene: Scene, thumbnail: Callable[[int], Bytes], view: View, others: Ints) -> Bytes:
    own = thumbnail(view.number)
    cells = own.shape[1] // _CELL_PX, own.shape[0] // _CELL_PX
    points = scene.surface.seen_at(view, unit_lattice(*cells) * view.lens.size)
    is_compared = np.zeros(cells[::-1], bool)
    agrees = np.zeros(cells[::-1], bool)
    for other in (scene.views[index] for index in others):
        places = np.nan_to_num(other.project(points) / other.lens.size, nan=-1).astype(np.float32)
        is_shared = (np.abs(places - 0.5) < 0.5).all(axis=-1)
        if scene.fixed_parts is not None:
            is_shared &= _sampled(scene.fixed_parts, places) == 0
        is_shared = cv2.erode(is_shared.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        if is_shared.any():
            seen = _sampled(thumbnail(other.number), cv2.resize(places, own.shape[::-1]))
            is_compared |= is_shared
            # Foliage matches here and there by chance, so most of a patch must match.
            votes = np.where(_look_alike(own, seen, is_shared), 1.0, -1.0) * is_shared
            agrees |= is_shared & (cv2.blur(votes, _PATCH_CELLS) > 0)
    hidden = (is_compared & ~agrees).view(np.uint8)
    hidden = cv2.morphologyEx(hidden, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    hidden = cv2.morphologyEx(hidden, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8)) > 0
    if is_compared.any():
        _, nearest = ndimage.distance_transform_edt(~is_compared, return_indices=True)
        hidden |= (cv2.blur(hidden[tuple(nearest)] * 1.0, (15, 15)) > 0.5) & ~is_compared
    return cv2.dilate(hidden.view(np.uint8), np.ones(_PATCH_CELLS, np.uint8)) + hidden


def _sampled(image: Bytes, places: Floats) -> Bytes:
    """An image's values at `places`, which run from 0 to 1 across it."""
    pixels = places * np.array(image.shape[::-1], np.float32) - 0.5
    return cv2.remap(image, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _look_alike(own: Bytes, other: Bytes, is_shared: Flags) -> Flags:
    """For each cell, whether two pictures have the same pattern and brightness around it."""

    def local_mean(values: Floats) -> Floats:
        return cv2.resize(cv2.blur(values, (_WINDOW_PX, _WINDOW_PX)), is_shared.shape[::-1])

    a, b = (cv2.GaussianBlur(each.astype(np.float32), None, 1.2) + 8 for each in (own, other))
    mean_a, mean_b = local_mean(a), local_mean(b)
    gain = float(np.median((mean_a / mean_b)[is_shared]))
    covariance = gain * (local_mean(a * b) - mean_a * mean_b)
    variances = local_mean(a * a) - mean_a**2 + gain**2 * (local_mean(b * b) - mean_b**2)
    likeness = (2 * covariance + _NOISE_VARIANCE) / (variances + _NOISE_VARIANCE)
    is_as_bright = np.abs(np.log(mean_a / mean_b / gain)) < np.log(_MOST_BRIGHTNESS_RATIO)
    return (likeness > _LEAST_LIKENESS) & is_as_bright
