"""Key frames of a drive, and the tie points between each and the next.

A frame becomes a key frame once the near ground has moved far enough, so a stop adds none.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from geocrack.core.pixels import Bytes, Flags, Floats, Ints
from geocrack.mosaicking.adjustment import stacked_ties
from geocrack.mosaicking.features import as_jpeg, blur_of, consistent, detect, match, spread_out
from geocrack.mosaicking.workspace import Workspace
from geocrack.runner import Arrays

TRACKING_SIDE_PX = 960
TIES_A_PAIR = 120

# These were chosen by judgement, and checked on the sample videos.
_KEY_MOTION = 0.03
"""As a share of the frame's long side."""
_KEY_CHANGE = 16
"""In grey levels. It tells of motion too fast to follow, while a bonnet seems to stand."""
_LEAST_FOLLOWED = 0.7
_CORNERS = 300
_ROUND_TRIP_PX = 0.6
_FEWEST_MOVING = 20
_MOST_UNLIKE = 0.12
"""The variance of two patches' difference over that of their sum: a correlation of 0.8."""
_EDGE_COHERENCE = 0.92
_STILL_PX = 0.5
_FLOW = {"winSize": (15, 15), "maxLevel": 4, "criteria": (3, 12, 0.03)}


@dataclass(frozen=True, eq=False)
class KeyFrames:
    """The key frames of one video, or all of a run of stills."""

    key: object
    """Names them in the workspace."""
    workspace: Workspace
    numbers: Ints
    times_s: Floats
    blurs: Floats
    ties: Floats
    """(pairs, TIES_A_PAIR, 4) pixels in the greys of a key frame and of the next, or NaN."""

    def grey(self, number: int) -> Bytes:
        stored = self.workspace.load(("grey", self.key, int(number)))
        return cv2.imdecode(stored["jpeg"], cv2.IMREAD_GRAYSCALE)


def find_key_frames(
    greys: Iterable[tuple[float, Bytes]],
    duration_s: float,
    key: object,
    workspace: Workspace,
    *,
    are_stills: bool = False,
) -> KeyFrames:
    """Follow corners through `greys`, which gives each frame's time and pixels."""

    def compute() -> Arrays:
        rows = []
        ties: list[Floats] = []
        former = corners = None
        for number, (time_s, grey) in enumerate(greys):
            workspace.on_progress(min(time_s / max(duration_s, 1e-3), 1))
            if former is not None and corners is not None:
                found = _tie_points(former, grey, corners, ties[-1] if ties else np.zeros((0, 4)))
                if found is None:
                    continue
                if len(_moving(found)) < (TIES_A_PAIR if are_stills else _FEWEST_MOVING):
                    found = max(found, _matched(former, grey), key=lambda x: len(_moving(x)))
                ties.append(stacked_ties(found, TIES_A_PAIR))
            former, corners = grey, find_corners(grey, _CORNERS)
            rows.append((number, time_s, blur_of(grey[len(grey) // 2 :])))
            workspace.save(("grey", key, number), as_jpeg(grey))
        return {"rows": np.reshape(rows, (-1, 3)), "ties": np.reshape(ties, (-1, TIES_A_PAIR, 4))}

    found = workspace.cached(("key frames", key), compute)
    numbers, times_s, blurs = found["rows"].T
    ties = _without_fixed(found["ties"])
    return KeyFrames(key, workspace, numbers.astype(int), times_s, blurs, ties)


def find_corners(grey: Bytes, most: int, mask: Bytes | None = None) -> Floats:
    """Return corners, spread evenly so that a smooth road gets its share."""
    corners, strength = cv2.goodFeaturesToTrackWithQuality(grey, 0, 1e-4, 8, mask, blockSize=5)
    if corners is None or not len(corners):
        return np.zeros((0, 2), np.float32)
    corners = corners.reshape(-1, 2)
    return corners[spread_out(corners, strength.ravel(), max(grey.shape) / 16)[:most]]


def follow(first: Bytes, second: Bytes, corners: Floats, **flow: Any) -> tuple[Floats, Flags]:
    """Return where corners lie in a second picture, and which of them lead back to their start."""
    if not len(corners):
        return corners, np.zeros(0, bool)
    there, is_found, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, None, **_FLOW | flow)
    back, is_back, _ = cv2.calcOpticalFlowPyrLK(second, first, there, None, **_FLOW | flow)
    is_sound = np.linalg.norm(back - corners, axis=1) < _ROUND_TRIP_PX
    return there, is_sound & (is_found & is_back).ravel().astype(bool)


def _tie_points(former: Bytes, grey: Bytes, corners: Floats, last_ties: Floats) -> Floats | None:
    """The ties from a key frame to a later frame, or None if the camera has hardly moved."""
    there, is_sound = follow(former, grey, corners)
    is_near = corners[:, 1] > len(grey) / 2
    is_followed = is_sound[is_near].sum() > _LEAST_FOLLOWED * is_near.sum()
    is_sound &= _are_alike(former, grey, corners, there)
    if is_sound.sum() > _FEWEST_MOVING and cv2.absdiff(former, grey).mean() < _KEY_CHANGE:
        limit_px = _KEY_MOTION * max(grey.shape) if is_followed else _STILL_PX
        if np.percentile(np.linalg.norm(there - corners, axis=1)[is_sound], 90) < limit_px:
            return None
    if not is_followed and (motion := _plane_motion(last_ties)) is not None:
        # Near ground changes shape too quickly, unless the last pair's motion is taken out first.
        lost = np.flatnonzero(~is_sound)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        undone = cv2.warpPerspective(grey, motion, grey.shape[::-1], flags=flags)
        found, is_found = follow(former, undone, corners[lost], maxLevel=2)
        is_sound[lost] = is_found & _are_alike(former, undone, corners[lost], found)
        there[lost] = cv2.perspectiveTransform(found[None], motion)[0] if len(lost) else found
    return np.hstack([corners, there])[is_sound] + 0.5


def _are_alike(first: Bytes, second: Bytes, corners: Floats, there: Floats) -> Flags:
    """Which corners neither slid along an edge nor settled on something else."""
    if not len(corners):
        return np.zeros(0, bool)
    around = np.indices((9, 9), np.float32).reshape(2, -1).T - 4
    one, other = (
        cv2.remap(grey, at[:, None] + around, None, cv2.INTER_LINEAR).astype(np.float32)
        for grey, at in ((first, corners), (second, there))
    )
    is_same = (one - other).var(axis=1) < _MOST_UNLIKE * (one + other).var(axis=1)
    across, down = np.gradient(one.reshape(-1, 9, 9), axis=(1, 2))
    slopes = (across + 1j * down).reshape(-1, 81)
    is_edge = np.abs((slopes**2).sum(axis=1)) > _EDGE_COHERENCE * (np.abs(slopes) ** 2).sum(axis=1)
    return is_same & ~is_edge


def _moving(ties: Floats) -> Floats:
    return ties[np.linalg.norm(ties[:, 2:] - ties[:, :2], axis=1) > 2 * _STILL_PX]


def _plane_motion(ties: Floats) -> Floats | None:
    """The homography that most moving ties agree on, if many do."""
    moving = _moving(ties) - 0.5
    if len(moving) < _FEWEST_MOVING:
        return None
    motion, agrees = cv2.findHomography(moving[:, :2], moving[:, 2:], cv2.RANSAC, 2, maxIters=200)
    return motion if motion is not None and agrees.sum() >= _FEWEST_MOVING else None


def _matched(former: Bytes, grey: Bytes) -> Floats:
    """Ties by features, for pictures that are too far apart for optical flow, as stills are."""
    first, second = detect(former, 1500), detect(grey, 1500)
    matches = match(first["descriptors"], second["descriptors"])
    ties = _moving(np.hstack([first["xy"][matches[:, 0]], second["xy"][matches[:, 1]]]))
    return ties[consistent(ties[:, :2], ties[:, 2:], 2.0)[0]]


def _without_fixed(ties: Floats) -> Floats:
    """Drop the ties on what travels with the camera, which stand still in most pairs."""
    is_tie = np.isfinite(ties[..., 0])
    cell = (np.nan_to_num(ties[..., :2]) // 24).astype(int) @ (1, 100)
    is_still = np.linalg.norm(ties[..., 2:] - ties[..., :2], axis=-1) < _STILL_PX
    still = np.bincount(cell.ravel(), is_still.ravel())
    is_fixed = still > 0.5 * np.bincount(cell.ravel(), is_tie.ravel())
    return np.where((is_still & is_fixed[cell])[..., None], np.nan, ties)
