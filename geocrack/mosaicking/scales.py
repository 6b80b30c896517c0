"""The scale of a block of photos, from each source that gives one, and the choice among them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.pixels import Floats
from geocrack.mosaicking.ground import MainPlane
from geocrack.mosaicking.options import KnownLength
from geocrack.mosaicking.photos import Photo
from geocrack.mosaicking.reconstruction import Block
from geocrack.mosaicking.scene import MeasuredScale, Surface

# Relative 90% bounds and limits, chosen by judgement.
TYPED_ERROR = 0.03
"""Of a distance or height that the user gives."""
WEAKEST_SCALE = 0.15
"""A source that is worse than this gives no scale."""
_TAPE_ERROR = 0.005
_POINTING_ERROR_PX = 4
_LASER_ERROR_M = 0.2
_CONTRADICTION = 0.3


def from_distance(
    block: Block, plane: MainPlane, photos: Sequence[Photo], distance_m: float
) -> MeasuredScale:
    """Return the scale by the usual distance from the cameras to the surface."""
    # The user measured for one photo or other, so the bound takes in how much they differ.
    spread = np.nanpercentile(np.abs(plane.distances / plane.distance - 1), 70)
    error = math.hypot(TYPED_ERROR, block.focal_error, block.shape_error, spread)
    if block.focal_error > WEAKEST_SCALE:
        raise GeocrackError(
            photos[block.views[0].number].path,
            "--distance gives no scale, since neither its tags nor the views give the focal length",
            "Give --known-length or --field-of-view, or use the camera's own files",
        )
    return MeasuredScale(source="--distance", metres=distance_m / plane.distance, error=error)


def from_laser(block: Block, surface: Surface, photos: Sequence[Photo]) -> MeasuredScale | None:
    """Return the scale by the ranges that a drone's laser measured along the camera's axis."""
    ranges_m = np.array([photos[view.number].tags.laser_m or np.nan for view in block.views])
    hits = [surface.seen_at(view, view.lens.size[None] / 2)[0] for view in block.views]
    ratios = ranges_m / np.linalg.norm(hits - block.centres, axis=1)
    if np.isfinite(ratios).sum() < 2:
        return None
    metres = float(np.nanmedian(ratios))
    spread = np.nanmedian(np.abs(ratios / metres - 1))
    own_error = _LASER_ERROR_M / np.nanmedian(ranges_m)
    error = math.hypot(own_error, spread, block.focal_error, block.shape_error)
    return MeasuredScale(source="laser range", metres=metres, error=error)


def from_known_length(
    block: Block, surface: Surface, photos: Sequence[Photo], known: KnownLength
) -> MeasuredScale | None:
    """Return the scale by a measured length, if this block holds the photos of both its ends."""
    views = {photos[view.number].path.name.casefold(): view for view in block.views}
    if any(end.name.casefold() not in views for end in known.ends):
        return None
    points: list[Floats] = []
    for end in known.ends:
        pixels = np.array([(end.x, end.y), (end.x + _POINTING_ERROR_PX, end.y)]) + 0.5
        points.append(surface.seen_at(views[end.name.casefold()], pixels))
    length = float(np.linalg.norm(points[0][0] - points[1][0]))
    pointing = math.hypot(*(np.linalg.norm(point - beside) for point, beside in points))
    if not length * WEAKEST_SCALE > pointing:
        remedy = "Choose two points on the surface that are far apart"
        raise UsageError("--known-length", "its two points are nearly the same", remedy)
    error = math.hypot(_TAPE_ERROR, pointing / length, block.shape_error)
    return MeasuredScale(source="--known-length", metres=known.length_m / length, error=error)


def best_of(scales: Sequence[MeasuredScale]) -> tuple[MeasuredScale | None, list[str]]:
    """Return the scale with the tightest bound, widened to take in any that disagrees with it."""
    if not scales:
        return None, []
    best, *others = sorted(scales, key=lambda scale: scale.error)
    notices = []
    for other in others:
        gap = abs(other.metres / best.metres - 1)
        if gap <= math.hypot(best.error, other.error):
            continue
        cause = f"the scales from {best.source} and {other.source} differ by {gap:.0%}"
        if gap > _CONTRADICTION + other.error:
            typed = other.source if other.source.startswith("--") else best.source
            raise GeocrackError(typed, cause, "Check its value and its unit, or leave it out")
        notices.append(f"{cause.capitalize()[0]}{cause[1:]}, so the scale's bound is that wide.")
        best = replace(best, error=max(best.error, gap))
    return best, notices
