"""What a picture can show, before any time is spent on it."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from geocrack.core.errors import GeocrackError
from geocrack.raster.gdal import file_name, without_secrets
from geocrack.segmentation.describe import describe
from geocrack.segmentation.discover import Input
from geocrack.segmentation.estimate import Load, seconds_for
from geocrack.segmentation.jobs import plan


def info(
    inputs: Input | Iterable[Input],
    *,
    model: str | PathLike[str] = "fast-unet",
    device: str = "auto",
    **options: Any,
) -> list[dict[str, Any]]:
    """The facts of each picture, ready for JSON. Arguments are those of `segment`.

    `seconds` add up to the time that `segment` will take here, judged from a short trial.
    Among several inputs, one that cannot be read is listed with only `name`, `paths` and `error`.
    """
    jobs = plan(inputs, **options)
    facts: list[dict[str, Any]] = []
    loads: dict[int, Load] = {}
    for job in jobs:
        try:
            for picture in job.open():
                with picture:
                    loads[len(facts)] = load = Load.of(picture)
                    facts.append(describe(picture) | {"megapixels_to_read": load.area_px / 1e6})
        except GeocrackError as error:
            if len(jobs) == 1:
                raise
            paths = list(map(without_secrets, job.paths))
            facts.append({"name": file_name(job.paths[0]), "paths": paths, "error": str(error)})
    outcomes = seconds_for(list(loads.values()), options | {"model": model, "device": device})
    for place, outcome in zip(loads, outcomes, strict=True):
        if not isinstance(outcome, GeocrackError):
            facts[place]["seconds"] = outcome
        elif len(jobs) == 1:
            raise outcome
        else:
            facts[place] = {key: facts[place][key] for key in ("name", "paths")}
            facts[place]["error"] = str(outcome)
    return facts
