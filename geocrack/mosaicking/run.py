"""One run of `geocrack.mosaic`: from the inputs to scenes, and from each scene to a file."""

import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from geocrack.core.callbacks import OnProgress
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.mosaicking.clocks import photo_fixes
from geocrack.mosaicking.drawing import draw
from geocrack.mosaicking.features import features_of
from geocrack.mosaicking.from_drive import scenes_of_stills, scenes_of_video
from geocrack.mosaicking.from_photos import scenes_of_photos
from geocrack.mosaicking.inputs import find_inputs
from geocrack.mosaicking.options import MosaicOptions
from geocrack.mosaicking.output import Mosaic, Mosaics, check_output, earlier_files, numbered
from geocrack.mosaicking.photos import Photo
from geocrack.mosaicking.placement import NotFlatError, Positions
from geocrack.mosaicking.scene import Scene
from geocrack.mosaicking.tracks import read_track
from geocrack.mosaicking.workspace import Workspace
from geocrack.results.disk import reporting_os_errors, retry_while_locked
from geocrack.runner import thread_pool

_POSES_SHARE = 0.7
"""Of a run's time, as measured on the sample flight."""
_NAMES_IN_A_NOTICE = 8
_WORTH_KEEPING_BYTES = 10_000_000
"""After a user's error, less cached work than this is quick to do again: about 20 photos."""


def make_mosaics(
    inputs: Sequence[Path],
    output: Path,
    options: MosaicOptions,
    *,
    workers: int,
    overwrite: bool,
    on_progress: OnProgress,
) -> Mosaics:
    """Write a mosaic for each group of pictures. The files appear together, once all are whole."""
    paths, videos = find_inputs(inputs)
    check_output(output, overwrite)
    paths = [path for path in paths if path.resolve() != output.resolve()]
    with _work_folder(output) as folder, thread_pool(workers) as pool:
        workspace = Workspace(folder, pool, _never_falling(on_progress))
        scenes, left_out = _scenes(paths, videos, options, workspace.step(0, _POSES_SHARE))
        drafts, notices = _drawn(scenes, output, options, workspace.step(_POSES_SHARE, 1))
        mosaics = _moved_into_place(drafts, output)
    if len(mosaics) > 1:
        notices.append(f"The pictures fall into {len(mosaics)} groups, and each has its own file.")
    return Mosaics(
        mosaics=mosaics, left_out=left_out, notices=_left_out_notices(left_out) + notices
    )


def _scenes(
    paths: Sequence[Path], videos: Sequence[Path], options: MosaicOptions, workspace: Workspace
) -> tuple[list[Scene], dict[Path, str]]:
    """The scenes, and why each photo that is in none was left out."""
    track = read_track(options.track) if options.track else None
    if options.known_length and (videos or options.camera_height_m):
        raise UsageError("--known-length", "it is for photos of a wall", "Give --camera-height")
    if videos:
        scenes = []
        for index, video in enumerate(videos):
            step = workspace.step(index / len(videos), (index + 1) / len(videos))
            scenes += scenes_of_video(video, track, options, step)
        return scenes, {}
    photos, left_out = _opened(paths, options, workspace)
    if options.camera_height_m:
        return scenes_of_stills(photos, track, options, workspace.step(0.45, 1)), left_out
    positions = Positions.of(photo_fixes(photos, track, options.time_offset_s))
    scenes, reasons = scenes_of_photos(photos, positions, options, workspace)
    return scenes, left_out | {photos[number].path: why for number, why in reasons.items()}


def _opened(
    paths: Sequence[Path], options: MosaicOptions, workspace: Workspace
) -> tuple[list[Photo], dict[Path, str]]:
    """The photos that can be read, and what is wrong with the others."""
    photos = []
    errors = {}
    attempts = workspace.step(0, 0.45).map(partial(_attempt, options, workspace), len(paths), paths)
    for path, outcome in zip(paths, attempts, strict=True):
        if isinstance(outcome, Photo):
            photos.append(outcome)
        else:
            errors[path] = outcome
    if len(photos) < 2:
        cause = "one photo makes no mosaic"
        too_few = UsageError("INPUT", cause, "Give photos that overlap, or use `geocrack segment`")
        raise next(iter(errors.values()), too_few)
    return photos, {path: error.args[1] for path, error in errors.items()}


def _attempt(options: MosaicOptions, workspace: Workspace, path: Path) -> Photo | GeocrackError:
    """Open a photo and decode it, which shows whether it is whole."""
    try:
        photo = Photo.open(path, options.field_of_view_deg)
        if options.camera_height_m:
            photo.read(1)
        else:
            features_of(photo, workspace)
    except GeocrackError as error:
        return error
    return photo


def _drawn(
    scenes: Sequence[Scene], output: Path, options: MosaicOptions, workspace: Workspace
) -> tuple[list[Mosaic], list[str]]:
    """Draw each scene in the work folder, and gather their notices."""
    if options.gsd_m and not any(scene.scale for scene in scenes):
        cause = "it sets the mosaic's pixel, but nothing gives these pictures a scale"
        raise UsageError("--gsd", cause, "Give --distance, --known-length or --camera-height too")
    bounds = np.cumsum([0, *(len(scene.views) for scene in scenes)])
    drafts: list[Mosaic] = []
    notices = []
    for scene, start, end in zip(scenes, bounds[:-1], bounds[1:], strict=True):
        path = workspace.folder / numbered(output, len(drafts) + 1).name
        step = workspace.step(start / bounds[-1], end / bounds[-1])
        if drawn := draw(scene, path, output.name, options.gsd_m, step):
            drafts.append(drawn[0])
            notices += [f"{path.name}: {text}" if len(scenes) > 1 else text for text in drawn[1]]
        else:
            notices.append(f"A group of {len(scene.views)} pictures shows no flat surface.")
    if not drafts:
        raise NotFlatError.of("INPUT")
    return drafts, notices


def _moved_into_place(drafts: Sequence[Mosaic], output: Path) -> list[Mosaic]:
    """Replace an earlier run's mosaics, but no other file, and no centre line that was edited."""
    earlier = [output, *earlier_files(output)]
    beside = partial(Path, output.parent)
    for draft in drafts:
        if beside(draft.path.name) not in earlier and beside(draft.path.name).exists():
            cause = "is in the way of a mosaic of a further group of pictures"
            raise GeocrackError(beside(draft.path.name), cause, "Move it, and run this again")
    mosaics = []
    for draft in drafts:
        line = draft.centre_line and beside(draft.centre_line.name)
        retry_while_locked(partial(draft.path.replace, beside(draft.path.name)))
        if draft.centre_line and line:
            retry_while_locked(partial(draft.centre_line.replace, line))
        mosaics.append(replace(draft, path=beside(draft.path.name), centre_line=line))
    for path in earlier:
        if path not in [mosaic.path for mosaic in mosaics]:
            retry_while_locked(path.unlink)
        for suffix in (".aux.xml", ".ovr"):  # QGIS's, which describe the former pixels
            path.with_name(path.name + suffix).unlink(missing_ok=True)
    return mosaics


@contextmanager
def _work_folder(output: Path) -> Iterator[Path]:
    """A hidden folder beside the output. It stays if the run fails, for the next to go on from."""
    folder = output.with_name(f".{zlib.crc32(output.name.encode()):08x}.geocrack-partial")
    with reporting_os_errors(output):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder / "lock", timeout=0):
                yield folder
        except Timeout:
            raise GeocrackError(output, "another geocrack run is writing it", "Wait") from None
        except GeocrackError:
            if sum(path.stat().st_size for path in folder.iterdir()) < _WORTH_KEEPING_BYTES:
                shutil.rmtree(folder, ignore_errors=True)
            raise
    shutil.rmtree(folder, ignore_errors=True)


def _never_falling(on_progress: OnProgress) -> OnProgress:
    """Steps that are repeated for each group of pictures would otherwise move the bar back."""
    highest = 0.0

    def report(share: float) -> None:
        nonlocal highest
        highest = max(highest, float(share))
        on_progress(highest)

    return report


def _left_out_notices(left_out: dict[Path, str]) -> list[str]:
    notices = []
    for reason in dict.fromkeys(left_out.values()):
        names = [path.name for path, why in left_out.items() if why == reason]
        more = len(names) - _NAMES_IN_A_NOTICE
        rest = f" and {more:,} more, which --json lists" if more > 0 else ""
        notices.append(f"Left out, as {reason}: {', '.join(names[:_NAMES_IN_A_NOTICE])}{rest}.")
    return notices
