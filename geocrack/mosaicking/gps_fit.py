"""Turning, scaling and moving a block of photos onto their GPS positions."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from geocrack.core.pixels import Flags, Floats
from geocrack.mosaicking.ground import MainPlane
from geocrack.mosaicking.photos import Photo
from geocrack.mosaicking.reconstruction import Block

# Standard deviations and limits, chosen by judgement.
_GPS_DRIFT_M = 0.2
"""An ordinary receiver's slow drift, which can stretch a flight and leave no misfit."""
_RTK_DRIFT_M = 0.02
_GIMBAL_ERROR = math.radians(1)
_GUESSED_UP_ERROR = math.radians(3)
_WILD_FIX = 4.0
"""In median misfits."""
_NEAR_ENOUGH_FOR_A_WALL_M = 6.0


@dataclass(frozen=True, eq=False, kw_only=True)
class GpsFit:
    """A point p of the block lies at scale * rotation @ p + shift, in metres east, north and up."""

    scale: float
    rotation: Floats
    shift: Floats
    is_kept: Flags
    """The views that have a position, and not a wild one."""
    deviation_m: float
    """Of one position, along each axis."""
    scale_error: float
    """A relative 90% bound."""


def gimbal_ups(block: Block, photos: Sequence[Photo]) -> Floats:
    """Return the vertical in the block's axes, by each view whose gimbal recorded its pitch."""
    ups = []
    for view in block.views:
        tags = photos[view.number].tags
        if tags.pitch_deg is not None and (tags.pitch_deg or tags.heading_deg):  # zeros: unknown
            pitch = math.radians(tags.pitch_deg)
            ups.append(np.array([0, -math.cos(pitch), math.sin(pitch)]) @ view.rotation)
    return np.array(ups)


def gimbal_up(block: Block, photos: Sequence[Photo]) -> Floats | None:
    """Return the vertical that the gimbals agree on, if any recorded it."""
    ups = gimbal_ups(block, photos)
    return _unit(np.median(ups, axis=0)) if len(ups) else None


def pictures_up(block: Block) -> Floats:
    """Return the direction of the photos' top edges, or of the first one's if they differ."""
    ups = np.array([-view.rotation[1] for view in block.views])
    usual = np.median(ups, axis=0)
    return _unit(usual) if np.linalg.norm(usual) > 0.7 else ups[0]


def fit_to_gps(
    block: Block, plane: MainPlane, photos: Sequence[Photo], places: Floats, surface: str
) -> GpsFit | None:
    """Fit a block to `places`, which has NaN for what is not known. None if too few are.

    Positions on one line leave the turn about that line open. The gimbal's tags settle it, or
    failing those a guess at what was photographed, which `surface` overrules.
    """
    places = places[[view.number for view in block.views]]
    is_kept = np.isfinite(places[:, 0])
    if is_kept.sum() < 2 or not np.ptp(places[is_kept, :2], axis=0).any():
        return None
    has_altitudes = np.isfinite(places[is_kept, 2]).all()
    places = places if has_altitudes else np.column_stack([places[:, :2], np.zeros(len(places))])
    stated_m = np.median([photos[x.number].tags.position_error_m or np.inf for x in block.views])
    drift_m = float(np.clip(stated_m, _RTK_DRIFT_M, _GPS_DRIFT_M))
    deviation_m = 3 * drift_m
    for _ in range(4):
        source, target = block.centres[is_kept], places[is_kept]
        own, wanted = source - source.mean(axis=0), target - target.mean(axis=0)
        rough_scale = float(np.linalg.norm(wanted) / np.linalg.norm(own))
        up, up_error = _likely_up(block, plane, photos, rough_scale, surface)
        rotation = _turn(rough_scale * own / deviation_m, wanted / deviation_m, up, up_error)
        turned = own @ rotation.T
        axes = slice(3 if has_altitudes else 2)
        scale = float((turned * wanted)[:, axes].sum() / (turned[:, axes] ** 2).sum())
        shift = target.mean(axis=0) - scale * rotation @ source.mean(axis=0)
        misses = (scale * block.centres @ rotation.T + shift - places)[:, axes]
        misfits_m = np.linalg.norm(misses, axis=1)
        freedom = max(misses[is_kept].size - 7, 1)
        deviation_m = max(math.sqrt((misfits_m[is_kept] ** 2).sum() / freedom), drift_m)
        is_kept = misfits_m <= max(_WILD_FIX * np.nanmedian(misfits_m), 3 * drift_m)
    if scale <= 0:
        return None
    radius_m = scale * math.sqrt((turned[:, axes] ** 2).sum() / len(own))
    # Errors of neighbouring fixes are alike, so a flight counts as only a few independent ones.
    error_m = math.hypot(drift_m, deviation_m / math.sqrt(min(len(own), 4)))
    error_m *= 2 if len(own) < 4 else 1  # so few fit any positions
    return GpsFit(
        scale=scale,
        rotation=rotation,
        shift=shift,
        is_kept=is_kept,
        deviation_m=deviation_m,
        scale_error=1.645 * error_m / radius_m,
    )


def _turn(own: Floats, wanted: Floats, up: Floats, up_error: float) -> Floats:
    """The rotation that best takes `own` to `wanted`, and `up` to the vertical unless they deny it.

    Positions are in standard deviations.
    """
    with warnings.catch_warnings(action="ignore"):  # SciPy warns of positions on a line
        alone = Rotation.align_vectors(wanted, own)[0].as_matrix()
        width = min(np.linalg.svd(each, compute_uv=False)[1] for each in (own, wanted))
        if math.acos(np.clip(alone[2] @ up, -1, 1)) > 3 * up_error + 6 / max(width, 1e-9):
            return alone
        own = np.vstack([own, up / up_error])
        return Rotation.align_vectors(np.vstack([wanted, (0, 0, 1 / up_error)]), own)[0].as_matrix()


def _likely_up(
    block: Block, plane: MainPlane, photos: Sequence[Photo], scale: float, surface: str
) -> tuple[Floats, float]:
    """The vertical in the block's axes without the help of GPS, and its standard deviation."""
    if (up := gimbal_up(block, photos)) is not None:
        return up, _GIMBAL_ERROR
    up = pictures_up(block)
    travel = np.linalg.svd(block.centres - block.centres.mean(axis=0), full_matrices=False)[2][0]
    is_walked_past = abs(travel @ up) < 0.5 and plane.distance * scale < _NEAR_ENOUGH_FOR_A_WALL_M
    is_flown = any(photos[view.number].tags.height_m for view in block.views)
    if surface == "face" or (surface == "auto" and is_walked_past and not is_flown):
        return _unit(up - (up @ plane.normal) * plane.normal), _GUESSED_UP_ERROR
    behind = _unit(-np.mean([view.rotation[2] for view in block.views], axis=0))
    looks_down = behind @ plane.normal > math.cos(math.radians(8))
    return behind if looks_down else plane.normal, _GUESSED_UP_ERROR


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)
