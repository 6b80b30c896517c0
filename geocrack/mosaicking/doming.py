"""Taking the dome out of a block whose cameras all look the same way.

Such photos fit a slightly wrong distortion just as well, if the whole block bends into a dome or a
bowl. GPS hardly notices a small block bend, but it then scales the cameras
and not the ground, which is wrong by the distance over the dome's radius: easily 3%. A gimbal holds
its direction, so a block in which the directions fan out is bent back.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pycolmap

from geocrack.mosaicking.gps_fit import gimbal_ups
from geocrack.mosaicking.photos import Photo
from geocrack.mosaicking.reconstruction import Block

# These were chosen by judgement.
_NEGLIGIBLE = 0.002
_WORSE_FIT = 1.05
"""If bending raises the reprojection error by more than this, the photos know better."""
_USUAL_DOME = 0.02


def without_dome(
    block: Block,
    distance: float,
    photos: Sequence[Photo],
    adjust: Callable[[pycolmap.Reconstruction], Block],
) -> tuple[Block, float]:
    """Return the block, and a relative 90% bound on the scale for any dome that is left.

    `adjust` refines a model while it keeps the lenses as they are.
    """
    dome, error = _dome(block, distance, photos)
    if block.model is not None and abs(dome) > max(error, _NEGLIGIBLE):
        model = pycolmap.Reconstruction(block.model)
        for camera in model.cameras.values():
            *pinhole, k1, k2 = camera.params
            camera.params = [*pinhole, k1 + dome / 2, k2 + 3 * k1 * dome / 2]
        bent = adjust(model)
        left, _ = _dome(bent, distance, photos)
        if abs(left) < abs(dome) and _misfit(model) < _WORSE_FIT * _misfit(block.model):
            block, dome = replace(bent, focal_error=block.focal_error), left
    return block, min(math.hypot(dome, error), _USUAL_DOME)


def _dome(block: Block, distance: float, photos: Sequence[Photo]) -> tuple[float, float]:
    """How fast the cameras' downward directions fan out, over `distance`, and its 90% bound."""
    ups = gimbal_ups(block, photos)
    if len(ups) < len(block.views):
        ups = -np.array([view.rotation[2] for view in block.views])
    tilts = ups.mean(axis=0) - ups
    places = (block.centres - block.centres.mean(axis=0)) / distance
    spread = (places**2).sum()
    dome = float((tilts * places).sum() / spread)
    scatter = ((tilts - dome * places) ** 2).sum() / max(2 * len(ups) - 3, 1)
    return dome, 1.645 * math.sqrt(scatter / spread)


def _misfit(model: pycolmap.Reconstruction) -> float:
    model.update_point_3d_errors()
    return float(model.compute_mean_reprojection_error())
