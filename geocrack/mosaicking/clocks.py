"""Matching a track's times or names to the pictures."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePath

import numpy as np

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Floats
from geocrack.mosaicking.photos import Photo
from geocrack.mosaicking.tracks import Track

# These were chosen by judgement.
_LEAST_COVERED = 0.7
_LONGEST_GAP_S = 10.0
_SAME_DURATION_S = 3.0


def from_first_picture(
    track: Track, start_s: float | None, duration_s: float, offset_s: float | None
) -> tuple[Track, list[str]]:
    """Return a track with its times counted from the first picture, and notices about that.

    `start_s` is that picture's time by the camera's clock. Without one, it is taken to be the
    track's first time, and `offset_s` counts from there.
    """
    if track.names:
        raise GeocrackError(track.path, "it has names and no times", "Give a track with times")
    notices = []
    first_s, last_s = track.times_s[[0, -1]]
    if not track.has_dates:
        start_s = 0.0
    elif start_s is None:
        if offset_s is None and abs(last_s - first_s - duration_s) > _SAME_DURATION_S:
            remedy = (
                "Give --time-offset, as the seconds from the track's start to the first picture"
            )
            raise GeocrackError(track.path, "the pictures have no time to match it by", remedy)
        if offset_s is None:
            notices.append("The pictures have no time, so the track is taken to start with them.")
        start_s = first_s
    times_s = track.times_s - start_s - (offset_s or 0)
    if _covered(times_s, duration_s) < _LEAST_COVERED:
        raise _from_another_time(track, start_s + (offset_s or 0), duration_s, offset_s or 0)
    return replace(track, times_s=times_s), notices


def photo_fixes(photos: Sequence[Photo], track: Track | None, offset_s: float | None) -> Floats:
    """Return each photo's longitude, latitude and altitude, by a track or else by its tags."""
    if track is None:
        fixes = [(*(x.tags.position or (None, None)), x.tags.altitude_m) for x in photos]
        return np.array(fixes, float)
    if track.names:
        stems = [PurePath(name).stem.casefold() for name in track.names]
        by_stem = dict(zip(stems, track.fixes, strict=True))
        found = np.array([by_stem.get(x.path.stem.casefold(), [np.nan] * 3) for x in photos])
        if np.isnan(found[:, 0]).all():
            raise GeocrackError(track.path, "it names none of the photos", "Check the file")
        return found
    times_s = photo_times_s(photos)
    if np.isnan(times_s).any():
        remedy = "Give a CSV file with the columns file, latitude and longitude"
        raise GeocrackError(track.path, "the photos have no time to match it by", remedy)
    track, _ = from_first_picture(track, times_s.min(), float(np.ptp(times_s)), offset_s)
    times_s = times_s - times_s.min()
    found = np.column_stack([np.interp(times_s, track.times_s, x) for x in track.fixes.T])
    return np.where(_is_near_a_fix(track.times_s, times_s)[:, None], found, np.nan)


def photo_times_s(photos: Sequence[Photo]) -> Floats:
    """Return the seconds since 1970 at which photos were taken. With no time zone, it is UTC."""
    times = [photo.tags.taken for photo in photos]
    return np.array([x and x.replace(tzinfo=x.tzinfo or UTC).timestamp() for x in times], float)


def _is_near_a_fix(fix_times_s: Floats, times_s: Floats) -> np.ndarray:
    after = np.clip(np.searchsorted(fix_times_s, times_s), 1, len(fix_times_s) - 1)
    before_s, after_s = fix_times_s[after - 1], fix_times_s[after]
    return (after_s - before_s <= _LONGEST_GAP_S) & (before_s <= times_s) & (times_s <= after_s)


def _covered(fix_times_s: Floats, duration_s: float) -> float:
    """The share of the pictures' time that lies within the track's."""
    times_s = np.linspace(0, duration_s, 50)
    return float(((fix_times_s[0] - 1 <= times_s) & (times_s <= fix_times_s[-1] + 1)).mean())


def _from_another_time(
    track: Track, start_s: float, duration_s: float, offset_s: float
) -> GeocrackError:
    def shown(time_s: float) -> str:
        if track.has_dates and 0 < time_s < 1e10:
            return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M:%S} UTC"
        return f"{time_s:.0f} s"

    cause = (
        f"it is from another time: it runs from {shown(track.times_s[0])} to "
        f"{shown(track.times_s[-1])}, and the pictures from {shown(start_s)} to "
        f"{shown(start_s + duration_s)}"
    )
    remedy = "Give the track of this survey, or correct the camera's clock with --time-offset"
    zones_s = [
        zone_s
        for zone_s in range(-14 * 3600, 14 * 3600 + 1, 1800)
        if _covered(track.times_s - start_s - zone_s, duration_s) >= _LEAST_COVERED
    ]
    if len(zones_s) == 1:
        remedy += f". If the camera keeps local time, that is {zones_s[0] + offset_s:.0f}"
    return GeocrackError(track.path, cause, remedy)
