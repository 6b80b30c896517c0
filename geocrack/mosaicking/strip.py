"""A drive's scale and place, from the camera's height, a GPS track, or both.

The camera's height gives the scale across the road. Along the road it gives it only together with
the focal length, which a straight drive hardly shows. GPS gives just that scale. So with both, the
focal length is solved again, until the two agree.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Bytes, Flags, Floats
from geocrack.core.units import format_length
from geocrack.mosaicking import adjustment
from geocrack.mosaicking.adjustment import Term, Unknowns, prior
from geocrack.mosaicking.odometry import (
    LOG_FOCAL,
    LOG_HEIGHT,
    OVERCONFIDENCE,
    TURN,
    USUAL_PITCH,
    Odometry,
    rotations,
)
from geocrack.mosaicking.options import MosaicOptions
from geocrack.mosaicking.path import PathFit, fit_path
from geocrack.mosaicking.placement import Positions
from geocrack.mosaicking.scales import TYPED_ERROR, WEAKEST_SCALE
from geocrack.mosaicking.scene import MeasuredScale, Pictures, Scene, Surface, View
from geocrack.mosaicking.tracking import KeyFrames

# These were chosen by judgement.
_LONGEST_BRIDGE = 8
"""So many steps in a row may go unmeasured, and be taken from the speed before and after."""
_LOCAL_ERROR = 0.03
"""What bumps, camber and a rolling shutter leave in any strip, as a relative 90% bound."""
_CLOCK_ERRORS_S = np.arange(-3, 3.01, 0.25)
_WORST_MISFIT_M = 8.0
_WORST_UNEVENNESS = 0.3
_WEAKEST_HEADING = 0.6
"""In radians. A track that gives no better direction does not place the strip."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Drive:
    """Key frames with their solved motion, in camera heights."""

    name: Path
    pictures: Pictures
    size: tuple[int, int]
    frames: KeyFrames
    odometry: Odometry
    terms: list[Term]
    solution: Unknowns
    is_measured: Flags
    """For each step, whether ties on the road gave its length."""
    fixed_parts: Bytes

    @property
    def headings(self) -> Floats:
        return np.r_[0, np.cumsum(self.solution.own[1:, TURN])]

    @property
    def steps(self) -> np.ndarray:
        """As complex numbers, in the first view's axes."""
        return self.solution.own[1:, :2] @ (1, 1j) * np.exp(1j * self.headings[:-1])

    def length_error(self) -> float:
        """Return a relative 90% bound on the length of the steps that were measured."""
        steps = self.solution.own[:, :2]
        measured = 1 + np.flatnonzero(self.is_measured)
        lengths = np.linalg.norm(steps[measured], axis=1, keepdims=True) + 1e-9
        weights = Unknowns(np.zeros_like(self.solution.own), np.zeros(4))
        weights.own[measured, :2] = steps[measured] / lengths / lengths.sum()
        return self._bound(weights)

    def focal_error(self) -> float:
        return self._bound(Unknowns(np.zeros_like(self.solution.own), np.eye(4)[LOG_FOCAL]))

    def _bound(self, weights: Unknowns) -> float:
        of_logarithm = OVERCONFIDENCE * adjustment.deviation(self.terms, self.solution, weights)
        return math.expm1(min(1.645 * of_logarithm, 1))


@dataclass(frozen=True, eq=False)
class Fixes:
    """GPS positions, with times that count from the first picture."""

    name: Path
    degrees: Floats
    times_s: Floats
    has_own_clock: bool
    """Whether its clock may be a few seconds off the camera's."""


def strip_scenes(drive: Drive, fixes: Fixes | None, options: MosaicOptions) -> list[Scene]:
    """Return one scene on the map, or without GPS one in a local grid for each unbroken part."""
    height_m = options.camera_height_m or options.distance_m
    source = "--distance" if options.distance_m else "--camera-height"
    scale = None
    if height_m:
        scale = MeasuredScale(
            source=source, metres=height_m, error=math.hypot(TYPED_ERROR, drive.length_error())
        )
    notices = []
    if fixes:
        positions = Positions.of(fixes.degrees)
        fixes = _synchronised(drive, fixes, positions)
        fit = _fitted(drive, fixes, positions)
        if fit and fit.scale_error < (_WEAKEST_HEADING if scale else WEAKEST_SCALE):
            _check_follows(fit, fixes)
            return [_on_the_map(drive, fixes, positions, fit, scale)]
        notices.append("Its GPS track is too short or too rough to place it or give it a scale.")
    if scale and scale.error > WEAKEST_SCALE:
        notices.append(
            "The pictures hardly show the lens's focal length, on which the scale depends. "
            "Give --track or --field-of-view to settle it."
        )
    metres = scale.metres if scale else 1.0
    turn = np.exp(-1j * np.angle(drive.steps[drive.is_measured][:20].sum()))  # start along x
    places = metres * turn * np.r_[0, np.cumsum(drive.steps)]
    headings = drive.headings + np.angle(turn)
    parts, count = ndimage.label(_is_followed(drive))
    return [
        _scene(
            drive,
            parts == part,
            places - places[parts == part][0],
            headings,
            metres,
            scale,
            notices,
        )
        for part in sorted(range(1, count + 1), key=lambda part: -(parts == part).sum())
    ]


def _on_the_map(
    drive: Drive, fixes: Fixes, positions: Positions, fit: PathFit, typed: MeasuredScale | None
) -> Scene:
    if typed:
        drive = _reconciled(drive, fit, typed, fixes)
        fit = _fitted(drive, fixes, positions) or fit
        gap = math.log(fit.metres / typed.metres)
        typed_share = fit.scale_error**2 / (fit.scale_error**2 + TYPED_ERROR**2)
        metres = fit.metres * math.exp(-gap * typed_share)
        error = math.hypot(TYPED_ERROR, min(fit.scale_error, typed.error), gap * (1 - typed_share))
        scale = MeasuredScale(source=f"GPS and {typed.source}", metres=metres, error=error)
    else:
        across = drive.focal_error() * math.cos(drive.solution.shared[USUAL_PITCH]) ** 2
        scale = MeasuredScale(
            source="GPS", metres=fit.metres, error=math.hypot(fit.scale_error, across)
        )
    scale = replace(scale, error=math.hypot(scale.error, fit.unevenness))
    middle = fit.places.mean()
    places = middle + (fit.places - middle) * scale.metres / fit.metres
    headings = drive.headings + np.angle(fit.factors)
    height_m = typed.metres if typed else fit.metres
    notices = (
        [] if typed else [f"By GPS the camera was {format_length(height_m)} above the surface."]
    )
    if _passes_twice(places, 3 * height_m):
        notices.append(
            "It passes over the same ground twice. Two passes meet only as well as GPS places "
            "them, so cracks may be doubled or cut there. Make a mosaic of each pass."
        )
    scene = _scene(drive, _is_followed(drive), places, headings, height_m, scale, notices)
    return replace(scene, crs=positions.crs, origin=positions.origin)


def _reconciled(drive: Drive, fit: PathFit, typed: MeasuredScale, fixes: Fixes) -> Drive:
    """Solve again, with the path's length in camera heights as one more measurement."""
    ratio = fit.metres / typed.metres
    if abs(math.log(ratio)) > 1.5 * math.log1p(math.hypot(fit.scale_error, typed.error)) + 0.15:
        cause = f"by {fixes.name.name} the camera was {format_length(fit.metres)} above the surface"
        raise GeocrackError(
            typed.source, cause, "Check the height, and that the track is this drive's"
        )
    lengths = np.abs(drive.steps[drive.is_measured])
    error = math.hypot(fit.scale_error, TYPED_ERROR) / 1.645 / OVERCONFIDENCE
    spread = error * ratio * np.linalg.norm(lengths)

    def deviations(own: Floats, _: Floats, wanted: Floats) -> Floats:
        return (np.linalg.norm(own[:, :, :2], axis=2) - wanted) / spread

    views = 1 + np.flatnonzero(drive.is_measured)[:, None]
    terms = [*drive.terms, prior(views, deviations, ratio * lengths[:, None])]
    return replace(drive, terms=terms, solution=adjustment.solve(terms, drive.solution))


def _fitted(drive: Drive, fixes: Fixes, positions: Positions) -> PathFit | None:
    """The path by one fix a second, since those of a faster receiver only repeat their errors."""
    times_s = drive.frames.times_s
    _, chosen = np.unique(np.floor(fixes.times_s - fixes.times_s[0] + 1e-3), return_index=True)
    chosen = chosen[(fixes.times_s[chosen] >= times_s[0]) & (fixes.times_s[chosen] <= times_s[-1])]
    moments = np.interp(fixes.times_s[chosen], times_s, np.arange(len(times_s)))
    places = positions.places[chosen, :2] @ (1, 1j)
    return fit_path(drive.steps, drive.is_measured, moments, places, times_s[-1] - times_s[0])


def _synchronised(drive: Drive, fixes: Fixes, positions: Positions) -> Fixes:
    """Correct a clock that is a little off, where stops and turns show that clearly."""
    as_given = _fitted(drive, fixes, positions)
    if not fixes.has_own_clock or as_given is None or np.ptp(drive.frames.times_s) < 15:
        return fixes
    trials = [replace(fixes, times_s=fixes.times_s + error_s) for error_s in _CLOCK_ERRORS_S]
    fits = [_fitted(drive, trial, positions) for trial in trials]
    misfits_m = [fit.misfit_m if fit else np.inf for fit in fits]
    return trials[np.argmin(misfits_m)] if min(misfits_m) < 0.6 * as_given.misfit_m else fixes


def _check_follows(fit: PathFit, fixes: Fixes) -> None:
    if fit.misfit_m > _WORST_MISFIT_M or fit.unevenness > _WORST_UNEVENNESS:
        raise GeocrackError(
            fixes.name,
            "its positions do not follow the path that the pictures show",
            "Check that it is this drive's track, and the camera's clock with --time-offset",
        )


def _is_followed(drive: Drive) -> Flags:
    """Which views have a known place among their neighbours."""
    is_lost = ndimage.binary_opening(~drive.is_measured, np.ones(_LONGEST_BRIDGE + 1, bool))
    return np.r_[~is_lost, False] | np.r_[False, ~is_lost]


def _passes_twice(places: np.ndarray, reach_m: float) -> bool:
    line = _line(places, reach_m / 30)
    band = line.buffer(reach_m / 2, cap_style="flat")
    return bool(line.length * reach_m - band.area > 10 * reach_m**2)


def _line(places: np.ndarray, tolerance: float) -> shapely.LineString:
    return shapely.LineString(np.column_stack([places.real, places.imag])).simplify(tolerance)


def _scene(
    drive: Drive,
    is_used: Flags,
    places: np.ndarray,
    headings: Floats,
    height_m: float,
    scale: MeasuredScale | None,
    notices: list[str],
) -> Scene:
    own = drive.solution.own
    lens = drive.odometry.lens(drive.solution, drive.size)
    centres = np.column_stack([places.real, places.imag, height_m * np.exp(own[:, LOG_HEIGHT])])
    turned = rotations(own, headings)
    frames = drive.frames
    views = [
        View(
            number=int(frames.numbers[n]),
            lens=lens,
            rotation=turned[n],
            centre=centres[n],
            blur=frames.blurs[n],
        )
        for n in np.flatnonzero(is_used)
    ]
    if not _is_followed(drive).all():
        lost_s = np.diff(frames.times_s)[~drive.is_measured].sum()
        notices = [
            *notices,
            f"The road could not be followed for {lost_s:.0f} s, which are left out.",
        ]
    return Scene(
        views=views,
        pictures=drive.pictures,
        surface=Surface(),
        kind="strip",
        scale=scale and replace(scale, error=math.hypot(scale.error, _LOCAL_ERROR)),
        centre_line=_line(places[is_used], 0.1 * height_m),
        fixed_parts=drive.fixed_parts,
        notices=tuple(notices),
    )
