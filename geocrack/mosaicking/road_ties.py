"""Tie points on the road itself, and the parts of the picture that travel with the camera.

Near road is smooth and changes shape quickly from frame to frame, so corners are hard to follow on
it. Once the camera's attitude is known, both frames can be drawn as seen from above, where they
differ only by a shift along the way. Every joint, dash and stain then helps to find that shift.
"""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates

from geocrack.core.pixels import Bytes, Flags, Floats
from geocrack.mosaicking.adjustment import Unknowns, stacked_ties
from geocrack.mosaicking.odometry import BEND, LOG_HEIGHT, TURN, Odometry, rotations
from geocrack.mosaicking.scene import Lens, Surface, View, unit_lattice
from geocrack.mosaicking.tracking import KeyFrames, find_corners, follow
from geocrack.mosaicking.workspace import Workspace

ROAD_TIES_A_PAIR = 60

# These were chosen by judgement, and checked on the sample videos.
_HALF_WIDTH = 1.6
"""Of the road that is searched, in camera heights, for a camera that looks far ahead."""
_OWN_HALF_WIDTH = 0.5
"""Of the ground that the vehicle or walker is about to cross, which is surely road."""
_PLAN_PIXELS = 120_000
_SURE_CORRELATION = 0.3
_STANDING_CORRELATION = 0.5
_SURE_LEAD = 1.4
_LEAST_CORRELATION = 0.1
_SPEED_TOLERANCE = 0.15
_SIDEWAYS_PX = 3
_CLEAR_TEXTURE = 0.6
"""The share of corners that can be followed on a road with a texture of its own."""
_FRAMES_FOR_FIXED_PARTS = (12, 100)
_FAINTEST_EDGE = 0.35
"""In grey levels a pixel of a half-size grey."""
_BONNET_CONTRAST = 8


def fixed_parts(frames: KeyFrames, lens: Lens, solution: Unknowns) -> Bytes:
    """Return an image that is 1 on a bonnet, a reflection or a printed date.

    An edge that lies across the road's motion, and is there in every frame, is not on the road.
    """
    fewest, most = _FRAMES_FOR_FIXED_PARTS
    columns, rows = (lens.size // 2).astype(int).tolist()
    if len(frames.numbers) < fewest:
        return np.zeros((rows, columns), np.uint8)
    view = _views(lens, np.median(solution.own, axis=0)[None].repeat(2, axis=0))[0]
    pixels = unit_lattice(columns, rows) * lens.size
    step = np.r_[np.median(solution.own[1:, :2], axis=0), 0]
    flow = view.project(Surface().seen_at(view, pixels) - 0.01 * step) - pixels
    speed = np.nan_to_num(np.linalg.norm(flow, axis=-1))
    flow = np.nan_to_num(flow) / (speed[..., None] + 1e-12)
    numbers = frames.numbers[:: -(-len(frames.numbers) // most)]
    mean = np.zeros((rows, columns))
    gradient = np.zeros((rows, columns, 2))
    squares = np.zeros((rows, columns))
    for number in numbers:
        grey = cv2.resize(frames.grey(number), (columns, rows), interpolation=cv2.INTER_AREA)
        own = cv2.blur(np.dstack(cv2.spatialGradient(grey)) / 8, (7, 1))
        mean += grey / len(numbers)
        gradient += own / len(numbers)
        squares += (own * flow).sum(axis=-1) ** 2 / len(numbers)
    edge = np.abs((gradient * flow).sum(axis=-1))
    is_fixed = (edge > _FAINTEST_EDGE) & (edge**2 > (0.3 + 6 / len(numbers)) * squares)
    is_fixed &= edge > 0.5 * np.linalg.norm(gradient, axis=-1)
    is_fixed &= speed > 0.1 * speed[-1, columns // 2]  # far away, the road itself stands still
    fixed = cv2.morphologyEx(is_fixed.view(np.uint8), cv2.MORPH_OPEN, np.ones((1, 5), np.uint8))
    # Unlike a line, the rim of a bonnet has other greys on its two sides. All below it is fixed.
    is_rim = np.abs(np.roll(mean, 5, axis=0) - np.roll(mean, -5, axis=0)) > _BONNET_CONTRAST
    is_rim &= (edge > _BONNET_CONTRAST / 6) & (pixels[..., 1] > 0.6 * lens.size[1])
    return cv2.dilate(fixed | np.maximum.accumulate(fixed & is_rim), np.ones((7, 31), np.uint8))


def find_road_ties(
    frames: KeyFrames, odometry: Odometry, rough: Unknowns, fixed: Bytes, workspace: Workspace
) -> tuple[Floats, Unknowns]:
    """Return each pair's ties on the road, and `rough` with the lengths of step that they show."""
    count = len(frames.ties)
    plans = partial(_PlanPair.of, frames, odometry.lens(rough), rough, fixed)
    peaks = list(workspace.step(0, 0.5).map(lambda n: plans(n).peaks(), count, range(count)))
    rough_lengths = np.linalg.norm(rough.own[1:, :2], axis=1)
    clear = np.array(list(map(_clear_length, peaks, rough_lengths)))
    clear[odometry.are_odd(_bridged(clear, odometry.intervals_s)[:, None])] = np.nan
    expected = _bridged(clear, odometry.intervals_s)
    lengths = np.where(np.isnan(clear), list(map(_length_near, peaks, expected)), clear)
    ties = workspace.step(0.5, 1).map(
        lambda n: plans(n).ties(float(lengths[n])), count, range(count)
    )
    own = rough.own.copy()
    own[1:, :2] *= ((_bridged(lengths, odometry.intervals_s) + 1e-4) / (rough_lengths + 1e-9))[
        :, None
    ]
    return np.array([stacked_ties(x, ROAD_TIES_A_PAIR) for x in ties]), rough._replace(own=own)


def _clear_length(peaks: Floats, rough: float) -> float:
    """The best shift, if it stands out or the rough solution expects it, and otherwise NaN."""
    # Dirt on the windscreen matches itself a little at no shift. At a stop, everything does.
    moving = peaks[(peaks[:, 0] > 0.3 * rough) | (peaks[:, 1] > _STANDING_CORRELATION)]
    (length, best), (_, second) = np.vstack([moving, np.zeros((2, 2))])[:2]
    if best > max(_SURE_CORRELATION, _SURE_LEAD * second):
        return float(length)
    return _length_near(moving[:1], rough)


def _length_near(peaks: Floats, expected: float) -> float:
    lengths, scores = peaks.T
    fits = (np.abs(lengths - expected) < _SPEED_TOLERANCE * expected) & (
        scores > _LEAST_CORRELATION
    )
    return float(lengths[fits][0]) if fits.any() else np.nan


def _bridged(lengths: Floats, intervals_s: Floats) -> Floats:
    """Steps' lengths, with each NaN replaced by what its neighbours' speed would give."""
    known = np.flatnonzero(np.isfinite(lengths))
    if not len(known):
        return np.zeros_like(lengths)
    return intervals_s * np.interp(np.arange(len(lengths)), known, (lengths / intervals_s)[known])


def _views(lens: Lens, own: Floats) -> list[View]:
    """Two successive views, both over the same spot and in the first one's axes."""
    turned = rotations(own, own[:, TURN] * (0, 1), own[:, BEND] * (0, 1))
    return [
        View(number=0, lens=lens, rotation=rotation, centre=np.array([0, 0, np.exp(log_height)]))
        for rotation, log_height in zip(turned, own[:, LOG_HEIGHT], strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _PlanPair:
    """Two key frames as seen from above. Rows run the way the camera went."""

    greys: list[Bytes]
    masks: list[Bytes]
    places: list[Floats]
    """Where each pixel of a plan lies in its frame."""
    pixel: float
    is_own_way: Flags
    """For each column, whether the camera will pass over it."""

    @classmethod
    def of(
        cls, frames: KeyFrames, lens: Lens, rough: Unknowns, fixed: Bytes, index: int
    ) -> "_PlanPair":
        own = rough.own[index : index + 2]
        views = _views(lens, own)
        ahead = own[1, :2] / (np.linalg.norm(own[1, :2]) + 1e-12)
        axes = np.array([(ahead[1], -ahead[0]), ahead])
        seen = Surface().seen_at(views[0], unit_lattice(24, 24) * lens.size)[..., :2] @ axes.T
        seen = seen[np.abs(seen[..., 0]) < _HALF_WIDTH]
        ranges = np.hypot(seen[:, 1], 1)
        seen = seen[ranges < 2.5 * ranges.min()] if len(seen) else np.eye(2)
        low, span = seen.min(axis=0), np.ptp(seen, axis=0) + 1e-3
        pixel = float(np.sqrt(span.prod() / _PLAN_PIXELS))
        nodes = np.clip(span // (8 * pixel), 4, 200).astype(int)
        xy = (low + unit_lattice(*nodes) * nodes * 8 * pixel) @ axes
        greys, masks, places = [], [], []
        for view, number in zip(views, frames.numbers[index : index + 2], strict=True):
            coarse = np.nan_to_num(view.project(Surface().points(xy)), nan=-1e4)
            place = cv2.resize(coarse.astype(np.float32), None, fx=8, fy=8)[4:-4, 4:-4]
            mask = cv2.remap(1 - fixed, place / 2, None, cv2.INTER_NEAREST)
            grey = frames.grey(number)
            greys.append(
                cv2.remap(grey, place - 0.5, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            )
            masks.append(cv2.erode(mask, np.ones((9, 9), np.uint8)))
            places.append(place)
        beside = low[0] + (4 + np.arange(greys[0].shape[1])) * pixel
        return cls(greys, masks, places, pixel, np.abs(beside) < _OWN_HALF_WIDTH)

    def peaks(self) -> Floats:
        """The lengths of step at which the plans match best, each with its correlation."""
        first, second = (
            _relief(grey) * mask * np.where(self.is_own_way, 1, np.float32(0.5))
            for grey, mask in zip(self.greys, self.masks, strict=True)
        )
        rows, columns = first.shape
        shape = 2 * rows, columns + 2 * _SIDEWAYS_PX
        products = fft.irfft2(fft.rfft2(first, shape) * fft.rfft2(second, shape).conj(), shape)
        products = products[:rows, np.arange(-_SIDEWAYS_PX, _SIDEWAYS_PX + 1)].max(axis=1)
        ahead = np.cumsum((first**2).sum(axis=1)[::-1])[::-1]
        behind = np.cumsum((second**2).sum(axis=1))[::-1]
        scores = (products / np.sqrt(ahead * behind + 1e-6))[: round(0.85 * rows)]
        padded = np.r_[-1, scores, -1]
        shifts = np.flatnonzero((scores > padded[:-2]) & (scores >= padded[2:]))
        best = shifts[np.argsort(-scores[shifts])[:8]]
        return np.column_stack([best * self.pixel, scores[best]])

    def ties(self, length: float) -> Floats:
        """Tie points in the frames' own pixels, given the length of the step."""
        if np.isnan(length):
            return np.zeros((0, 4))
        shift = round(length / self.pixel)
        first = self.greys[0][shift:]
        second = self.greys[1][: len(first)]
        mask = cv2.erode(self.masks[0][shift:] & self.masks[1][: len(first)], np.ones((7, 7), "u1"))
        first, second = (
            cv2.addWeighted(x, 2, cv2.blur(x, (21, 21)), -2, 128) for x in (first, second)
        )
        for searched in (mask * self.is_own_way, mask):  # the sides may be verge or hedge
            corners = find_corners(first, 2 * ROAD_TIES_A_PAIR, searched)
            there, is_sound = follow(first, second, corners, maxLevel=1, winSize=(21, 21))
            is_sound &= np.linalg.norm(there - corners, axis=1) < 2 * _SIDEWAYS_PX
            if is_sound.sum() > _CLEAR_TEXTURE * len(corners) > 10:
                break
        ends = zip(self.places, (corners[is_sound] + (0, shift), there[is_sound]), strict=True)
        return np.column_stack(
            [
                map_coordinates(x[..., axis], at.T[::-1], order=1, mode="nearest")
                for x, at in ends
                for axis in (0, 1)
            ]
        )


def _relief(grey: Bytes) -> Floats:
    """The change along the way, in which lane lines vanish. Strong edges count for little more."""
    change = cv2.Sobel(cv2.GaussianBlur(grey.astype(np.float32), None, 1.2), -1, 0, 1) / 8
    return change / np.sqrt(cv2.blur(change * change, (15, 15)) + 0.5)
