"""The work of `info`: the facts of each image, and how long `segment` will take on this machine.

The time comes from a trial, which really runs a few tiles of the largest image.
"""

import copy
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import TILE_PX, Box
from geocrack.core.paths import UserPath
from geocrack.inference import Segmenter
from geocrack.raster import Image
from geocrack.raster.base import outline
from geocrack.raster.gdal import without_secrets
from geocrack.runner import usable_cores
from geocrack.segmentation.describe import describe
from geocrack.segmentation.discover import Input
from geocrack.segmentation.jobs import InputOptions, Job, plan
from geocrack.segmentation.run import TileLoop, run_environment
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import InputRaster
from geocrack.segmentation.tiling import STEP_PX
from geocrack.segmentation.workers import local_pool

# A trial has a tile for each core, within these limits, which were chosen by judgement.
_MIN_TRIAL_TILES = 4
_MAX_TRIAL_TILES = 16


class _Pace(NamedTuple):
    """What `segment` costs on this machine."""

    start_up_s: float = 0
    """Loading the libraries and starting the network, which happens once."""
    per_image_s: float = 0
    per_pixel_s: float = 0


@dataclass(kw_only=True)
class _Entry:
    """One image of the listing, or a job that could not be opened."""

    facts: dict[str, Any]
    image: Image | None = None
    tiles: Sequence[Box] = ()
    opening_s: float = 0
    error: GeocrackError | None = None


@run_environment()
def describe_inputs(
    inputs: Input | Iterable[Input], options: InputOptions, model: UserPath, device: str
) -> list[dict[str, Any]]:
    """Return the facts of each image, with its share of the time that `segment` would take."""
    jobs = plan(inputs, options)
    started = time.monotonic()
    segmenter = Segmenter.load(model, device)
    loading_s = time.monotonic() - started
    entries = [entry for job in jobs for entry in _open_job(job, segmenter)]

    pace = _Pace()
    with_tiles = [entry for entry in entries if entry.tiles]
    for entry in sorted(with_tiles, key=lambda entry: _area_px(entry.tiles), reverse=True):
        assert entry.image is not None
        try:
            pace = _measure_pace(entry.image, entry.tiles, segmenter)
            break
        except GeocrackError as error:  # its pixels are damaged, so try the next largest
            entry.error = error

    listing = []
    once_s = loading_s + pace.start_up_s
    for entry in entries:
        if entry.error is None:
            own_s = entry.opening_s + pace.per_image_s + pace.per_pixel_s * _area_px(entry.tiles)
            listing.append(entry.facts | {"seconds": round(once_s + own_s, 2)})
            once_s = 0
        elif len(jobs) == 1:
            raise entry.error
        else:
            names = {key: entry.facts[key] for key in ("name", "paths")}
            listing.append(names | {"error": str(entry.error)})
    return listing


def _open_job(job: Job, segmenter: Segmenter) -> list[_Entry]:
    entries = []
    try:
        started = time.monotonic()
        for image in job.open():
            with image:
                tiles = InputRaster(raster=image, image=image, segmenter=segmenter).tiles(TILE_PX)
            facts = describe(image)
            facts["megapixels_to_read"] = _area_px(tiles) / 1e6
            facts["notices"] += segmenter.notices
            opening_s = time.monotonic() - started
            entries.append(_Entry(facts=facts, image=image, tiles=tiles, opening_s=opening_s))
            started = time.monotonic()
    except GeocrackError as error:
        paths = [without_secrets(path) for path in job.paths]
        return [_Entry(facts={"name": job.title, "paths": paths}, error=error)]
    return entries


def _measure_pace(image: Image, tiles: Sequence[Box], segmenter: Segmenter) -> _Pace:
    """Time a few tiles from the image's middle, and one corner of them, which costs little."""
    count = min(max(usable_cores(), _MIN_TRIAL_TILES), _MAX_TRIAL_TILES)
    first = max(len(tiles) - count, 0) // 2
    sample = tiles[first : first + count]
    corner = sample[0].split(STEP_PX)[:1]

    cold_s = sum(_time_trial(image, corner, segmenter))
    reading_s, writing_s = _time_trial(image, corner, segmenter)
    sample_s = sum(_time_trial(image, sample, segmenter))
    corner_s = reading_s + writing_s
    # Reading even a corner may decode the whole file, as with a JPEG, so that grows with its size.
    decoding_per_pixel_s = reading_s / _area_px(tiles)
    return _Pace(
        start_up_s=max(cold_s - corner_s, 0),
        per_image_s=writing_s,
        per_pixel_s=decoding_per_pixel_s + max(sample_s - corner_s, 0) / _area_px(sample),
    )


def _time_trial(image: Image, boxes: Sequence[Box], segmenter: Segmenter) -> tuple[float, float]:
    """Segment only `boxes`. Return the seconds up to the last tile, and those of writing."""
    part = copy.copy(image)
    part.region = shapely.union_all([outline(box) for box in boxes])
    if image.region is not None:
        part.region &= image.region
    threshold = segmenter.description.threshold
    settings = Settings(input_options=InputOptions(), segmenter=segmenter, threshold=threshold)
    times = [time.monotonic()]

    def note_time(share: float) -> None:
        times.append(time.monotonic())

    with tempfile.TemporaryDirectory() as folder, part, local_pool(settings) as pool:
        loop = TileLoop(Path(folder, "trial"), settings, pool, on_progress=note_time)
        loop.run_job("trial", [InputRaster(raster=part, image=part, segmenter=segmenter)])
        return times[-1] - times[0], time.monotonic() - times[-1]


def _area_px(boxes: Iterable[Box]) -> int:
    return sum(box.area_px for box in boxes)
