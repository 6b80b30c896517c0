"""How long a run will take on this machine, from really running a few of its blocks."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from geopandas import GeoSeries

import geocrack
from geocrack.core.errors import GeocrackError
from geocrack.core.grid import TILE_PX, Box
from geocrack.geo import Frame
from geocrack.raster.base import Raster, outline
from geocrack.raster.gdal import Location
from geocrack.runner import usable_cores

_SMALL_PX = 256


class Load(NamedTuple):
    """The work that one picture needs."""

    paths: list[Location]
    frame: Frame
    area_px: int
    """Of the blocks that cannot be skipped."""
    sample: list[Box]
    """Neighbouring blocks from its middle, enough to keep every core busy."""

    @classmethod
    def of(cls, view: Raster) -> "Load":
        cores = [core for core in view.box.split(TILE_PX) if not view.is_empty(core)]
        count = min(max(usable_cores(), 4), 16)
        start = max(len(cores) - count, 0) // 2
        return cls(view.paths, view.frame, _area_px(cores), cores[start : start + count])


class _Timing(NamedTuple):
    seconds: float
    writing_s: float
    """The part of it after the last block."""


def seconds_for(loads: Sequence[Load], options: dict[str, Any]) -> list[float | GeocrackError]:
    """The time for each load, or the damage that the trial met. Start-up counts for the first."""
    if not loads:
        return []
    start_up_s = _start_up(options)
    faults: dict[int, GeocrackError] = {}
    writing_s = each_px_s = 0.0
    for place in sorted(range(len(loads)), key=lambda place: -loads[place].area_px):
        load = loads[place]
        if not load.sample:
            break
        top, left = load.sample[0][:2]
        corner = Box(top, left, top + _SMALL_PX, left + _SMALL_PX)
        try:
            small = _run_part(load, [corner], options | {"tile": _SMALL_PX})
            large = _run_part(load, load.sample, options)
        except GeocrackError as error:
            faults[place] = error
            continue
        writing_s = small.writing_s
        # What grows with the picture but comes before its first block, such as decoding a JPEG.
        opening_s = small.seconds - writing_s
        blocks_s = max(large.seconds - small.seconds, 0)
        each_px_s = opening_s / load.area_px + blocks_s / _area_px(load.sample)
        break
    first = min(set(range(len(loads))) - faults.keys(), default=0)
    return [
        faults.get(place)
        or round(start_up_s * (place == first) + writing_s + each_px_s * load.area_px, 2)
        for place, load in enumerate(loads)
    ]


def _start_up(options: dict[str, Any]) -> float:
    """Load the libraries and the model, so that the trial does not pay for them."""
    with tempfile.TemporaryDirectory() as folder:
        blank = Path(folder, "blank.png")
        blank.write_bytes(cv2.imencode(".png", np.full((64, 64), 128, np.uint8))[1].tobytes())
        return _run([blank], {name: options[name] for name in ("model", "device")}).seconds


def _run_part(load: Load, boxes: Sequence[Box], options: dict[str, Any]) -> _Timing:
    areas = shapely.transform([outline(box).buffer(-0.1) for box in boxes], load.frame.to_map)
    return _run(load.paths, options | {"aoi": GeoSeries(areas, crs=load.frame.crs)})


def _run(paths: Sequence[Location], options: dict[str, Any]) -> _Timing:
    marks = [time.monotonic()]
    with tempfile.TemporaryDirectory() as folder:
        geocrack.segment(
            paths,
            Path(folder, "trial"),
            on_progress=lambda _: marks.append(time.monotonic()),
            **options,
        )
        end = time.monotonic()
    return _Timing(end - marks[0], end - marks[-1])


def _area_px(boxes: Sequence[Box]) -> int:
    return sum(box.area_px for box in boxes)
