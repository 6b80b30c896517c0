"""`geocrack.mosaic`: from overlapping photos or a video to one measured orthomosaic."""

import os
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.core.units import parse_length
from geocrack.mosaicking.options import KnownLength, MosaicOptions
from geocrack.mosaicking.output import Mosaics
from geocrack.runner import usable_cores


def mosaic(
    inputs: UserPath | Iterable[UserPath],
    output: UserPath | None = None,
    *,
    gsd: str | None = None,
    distance: str | None = None,
    known_length: Sequence[str] | None = None,
    surface: str = "auto",
    camera_height: str | None = None,
    field_of_view: float | None = None,
    track: UserPath | None = None,
    time_offset: float | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> Mosaics:
    """Join overlapping photos, or a video, of a nearly flat surface into one GeoTIFF.

    After an interruption, the same call goes on from the features and poses that were found.

    Args:
        inputs: Photos, folders of photos, or videos.
        output: The GeoTIFF to write. By default `<input>_mosaic.tif`, in the working folder.
        gsd: The size of the mosaic's pixel, such as "5mm". By default, the pictures' own.
        distance: From the camera to a wall, such as "3m", which gives the scale.
        known_length: Two points and the length between them, which gives the scale, such as
            ("IMG_1.JPG:120,340", "IMG_4.JPG:3010,415", "2.5m").
        surface: "ground" for a map, "face" for an elevation in a local grid, or "auto".
        camera_height: Of a vehicle's or walker's camera above the road, such as "1.4m".
        field_of_view: The angle across the pictures' long side in degrees, if it is known.
        track: A GPX, SRT or CSV file with the camera's positions.
        time_offset: The seconds to add to the camera's clock to get the track's.
        workers: How many cores to use. By default, all.
        overwrite: Whether to replace an earlier mosaic. No other file is ever replaced.
        on_progress: Called with the share that is done, from 0 to 1.
        on_notice: Called with each notice.

    Returns:
        The mosaics, one for each group of pictures that overlap, and the photos left out.
    """
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    paths = [user_path(each) for each in given]
    options = MosaicOptions(
        gsd_m=_metres(gsd, "--gsd"),
        distance_m=_metres(distance, "--distance"),
        known_length=KnownLength.parse(known_length) if known_length else None,
        surface=surface,
        camera_height_m=_metres(camera_height, "--camera-height"),
        field_of_view_deg=field_of_view,
        track=None if track is None else user_path(track),
        time_offset_s=time_offset,
    )
    if workers is not None and workers < 1:
        raise UsageError("--workers", f"{workers} is too few", "Give 1 or more")
    if missing := [name for name in ("pycolmap", "av") if find_spec(name) is None]:
        remedy = 'Install what it needs with: pip install "geocrack[mosaic]"'
        raise GeocrackError("geocrack mosaic", f"{missing[0]} is not installed", remedy)
    from geocrack.mosaicking.run import make_mosaics

    result = make_mosaics(
        paths,
        _default_output(paths) if output is None else user_path(output),
        options,
        workers=workers or usable_cores(),
        overwrite=overwrite,
        on_progress=on_progress or (lambda share: None),
    )
    if on_notice:
        for notice in result.notices:
            on_notice(notice)
    return result


def _metres(length: str | None, option: str) -> float | None:
    return None if length is None else parse_length(length, option)


def _default_output(paths: Sequence[Path]) -> Path:
    """Named after the one input, or the folder of the first of several."""
    first = paths[0].resolve() if paths else Path.cwd()
    return Path(f"{first.stem if len(paths) == 1 else first.parent.name}_mosaic.tif")
