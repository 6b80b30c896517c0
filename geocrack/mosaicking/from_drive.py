"""From a vehicle's or walker's video, or its stills, to the scene of a strip along its path."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Bytes, Flags, Floats
from geocrack.geo.camera import Estimate
from geocrack.mosaicking import adjustment, clocks
from geocrack.mosaicking.adjustment import Unknowns
from geocrack.mosaicking.features import shrunk, thumbnail_of
from geocrack.mosaicking.odometry import Odometry
from geocrack.mosaicking.options import MosaicOptions
from geocrack.mosaicking.photos import Photo, PhotoSet, typed_focal
from geocrack.mosaicking.road_ties import find_road_ties, fixed_parts
from geocrack.mosaicking.scene import Scene
from geocrack.mosaicking.strip import Drive, Fixes, strip_scenes
from geocrack.mosaicking.tracking import TRACKING_SIDE_PX, KeyFrames, find_key_frames
from geocrack.mosaicking.tracks import Track, own_track
from geocrack.mosaicking.video import Video
from geocrack.mosaicking.workspace import Workspace

# These were chosen by judgement.
_VIDEO_FOCAL = Estimate(0.75, 0.6)
"""As a share of the long side. Its bound spans phones, dashboard cameras and action cameras."""
_FEWEST_ROAD_TIES = 5
_LEAST_MEASURED = 0.3


@dataclass(frozen=True, eq=False)
class _Frames:
    """Key frames as the `Pictures` of a scene."""

    source: Video | PhotoSet
    size: tuple[int, int]
    key_frames: KeyFrames

    def loaders(self, numbers: Sequence[int]) -> Iterator[Callable[[], Bytes]]:
        return self.source.loaders(numbers)

    def thumbnail(self, number: int) -> Bytes:
        return thumbnail_of(self.key_frames.grey(number), self.size)


def scenes_of_video(
    path: Path, track: Track | None, options: MosaicOptions, workspace: Workspace
) -> list[Scene]:
    """Return the strip that a video shows, in parts if it loses the road and has no GPS."""
    video = Video.open(path)
    notices: list[str] = []
    if track := track or own_track(video):
        offset_s = options.time_offset_s
        track, notices = clocks.from_first_picture(track, video.start_s, video.duration_s, offset_s)
    key = str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns
    greys = video.greys(TRACKING_SIDE_PX)
    frames = find_key_frames(greys, video.duration_s, key, workspace.step(0, 0.4))
    focal = typed_focal(options.field_of_view_deg) or _VIDEO_FOCAL
    drive = _drive(path, _Frames(video, video.size, frames), focal, workspace.step(0.4, 1))
    has_own_clock = options.time_offset_s is None
    fixes = Fixes(track.path, track.fixes, track.times_s, has_own_clock) if track else None
    first, *others = strip_scenes(drive, fixes, options)
    return [replace(first, notices=(*notices, *first.notices)), *others]


def scenes_of_stills(
    photos: Sequence[Photo], track: Track | None, options: MosaicOptions, workspace: Workspace
) -> list[Scene]:
    """Return the strip that stills show. They must be in the order in which they were taken."""
    first = photos[0]
    if odd := [photo for photo in photos if photo.lens_key != first.lens_key]:
        cause = f"its camera, size or zoom is not that of {first.path.name}"
        raise GeocrackError(odd[0].path, cause, "Make a mosaic of each camera's stills")
    positions = clocks.photo_fixes(photos, track, options.time_offset_s)
    times_s = clocks.photo_times_s(photos)
    is_timed = (np.diff(times_s) > 0).all()
    times_s = times_s - times_s[0] if is_timed else np.arange(len(photos), dtype=float)
    greys = zip(times_s.tolist(), workspace.pool.map(_grey, photos), strict=True)
    key = hashlib.sha256(repr([photo.key for photo in photos]).encode()).hexdigest()
    frames = find_key_frames(greys, times_s[-1], key, workspace.step(0, 0.4), are_stills=True)
    focal = Estimate(first.focal_px.value / max(first.size), first.focal_px.error)
    pictures = _Frames(PhotoSet(photos, workspace), first.size, frames)
    drive = _drive(first.path.parent, pictures, focal, workspace.step(0.4, 1))
    is_placed = np.isfinite(positions[:, 0])
    name = track.path if track else first.path.parent
    fixes = Fixes(name, positions[is_placed], times_s[is_placed], False)
    return strip_scenes(drive, fixes if is_placed.sum() > 1 else None, options)


def _grey(photo: Photo) -> Bytes:
    return shrunk(cv2.cvtColor(photo.read(TRACKING_SIDE_PX), cv2.COLOR_RGB2GRAY), TRACKING_SIDE_PX)


def _drive(name: Path, pictures: _Frames, focal: Estimate, workspace: Workspace) -> Drive:
    """Solve roughly, find ties on the road by that solution, and solve again with them."""
    frames = pictures.key_frames
    if len(frames.ties) < 2:
        remedy = "Give pictures from a camera that moves along the surface"
        raise GeocrackError(name, "the camera does not move", remedy)
    if np.isfinite(frames.ties[..., 0]).any(axis=1).mean() < _LEAST_MEASURED:
        raise _no_road(name)
    size = frames.grey(frames.numbers[0]).shape[::-1]
    odometry = Odometry(size, focal, frames.times_s, frames.ties)

    def compute() -> dict[str, np.ndarray]:
        solution = odometry.rough_solution()
        workspace.on_progress(0.3)
        fixed = fixed_parts(frames, odometry.lens(solution), solution)
        ties, solution = find_road_ties(frames, odometry, solution, fixed, workspace.step(0.3, 0.7))
        if _is_measured(ties).mean() < _LEAST_MEASURED:
            raise _no_road(name)
        solution = adjustment.solve(odometry.terms(ties), solution)
        return solution._asdict() | {"ties": ties, "fixed": fixed}

    found = workspace.cached(("odometry", frames.key, focal), compute)
    workspace.on_progress(1)
    return Drive(
        name=name,
        pictures=pictures,
        size=pictures.size,
        frames=frames,
        odometry=odometry,
        terms=odometry.terms(found["ties"]),
        solution=Unknowns(found["own"], found["shared"]),
        is_measured=_is_measured(found["ties"]),
        fixed_parts=found["fixed"],
    )


def _is_measured(road_ties: Floats) -> Flags:
    return np.isfinite(road_ties[..., 0]).sum(axis=1) >= _FEWEST_ROAD_TIES


def _no_road(name: Path) -> GeocrackError:
    return GeocrackError(
        name,
        "the road cannot be followed from one picture to the next, as they overlap too little or "
        "show too little of it",
        "Go more slowly or take more pictures a second, in good light, with the road in view",
    )
