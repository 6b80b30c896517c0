"""From a mask made elsewhere to measured cracks."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from geocrack import runner
from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow, ProbabilityMap
from geocrack.raster import Mask
from geocrack.results.result import Result
from geocrack.segmentation.coverage import cell_means
from geocrack.segmentation.discover import Input, folder_names
from geocrack.segmentation.jobs import InputOptions, open_traced
from geocrack.segmentation.run import (
    Order,
    carry_out,
    checked_formats,
    checked_threshold,
    checked_tile,
    typed_options,
)
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import Subject

_MOST_THREADS = 16
"""Each holds a block in memory."""


@dataclass(frozen=True)
class _MaskFinder:
    mask: Mask
    halo_px: int = 0
    is_quick: bool = True

    def __call__(self, patch: ImageWindow | None, box: Box, *_: object) -> ProbabilityMap:
        crack, valid = self.mask.read(box), self.mask.valid(box)
        if patch is not None and patch.valid is not None:
            crack *= patch.valid[box.within(patch.box)].view(np.uint8)
        surface = None if valid is None else cell_means(valid * np.uint8(255))
        return ProbabilityMap(box=box, crack=crack, surface=surface)


def trace(
    mask: Input,
    output: str | PathLike[str] | None = None,
    *,
    image: Input | None = None,
    threshold: float = 0.5,
    tile: int = 2048,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
    **input_options: Any,
) -> Result:
    """Trace and measure a binary or probability mask, and write the result folder.

    Widths come from `image` if it is given, and otherwise from the mask's outline. The other
    arguments are those of `segment`.
    """
    options, tile_px = InputOptions(**input_options), checked_tile(tile)
    settings = Settings(
        threshold=checked_threshold(threshold),
        tile_px=tile_px,
        mask=False,
        formats=checked_formats(formats),
        record={"model": None, "settings": typed_options(options, threshold, tile_px, False)},
    )
    traced, picture = open_traced(mask, image, options)
    if picture is None:
        traced.notices.append("Widths are those of the mask. Add --image to measure the cracks'.")
    subject = Subject(view=traced, picture=picture, finder=_MaskFinder(traced))
    [name] = folder_names([traced.name])
    try:
        with runner.threads(min(runner.usable_cores(), _MOST_THREADS)) as workers:
            result = carry_out(
                [Order(name, name, lambda: [subject])],
                Path(f"{name}_cracks" if output is None else output),
                settings,
                overwrite=overwrite,
                workers=workers,
                on_progress=on_progress,
                on_notice=on_notice,
            )
    finally:
        subject.close()
    assert isinstance(result, Result)
    return result
