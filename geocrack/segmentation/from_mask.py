"""The work of `trace`: the cracks are those of a mask that was made elsewhere."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow, ProbabilityMap
from geocrack.raster import Mask
from geocrack.results.result import Result
from geocrack.segmentation.coverage import cell_means
from geocrack.segmentation.discover import Input, folder_names
from geocrack.segmentation.jobs import open_traced
from geocrack.segmentation.run import TileLoop, run_environment
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import InputRaster
from geocrack.segmentation.workers import local_pool

_NO_IMAGE = (
    "The widths are those of the mask's lines, which are often wider than the cracks. "
    "Add --image to measure them in the image."
)


@dataclass(frozen=True)
class _MaskSegmenter:
    """Stands in for a model, by reading each tile's probability map from a mask."""

    mask: Mask
    halo_px: int = 0

    def __call__(self, window: ImageWindow | None, box: Box) -> ProbabilityMap:
        crack = self.mask.read(box)
        if window is not None and window.valid is not None:
            crack *= window.valid[box.within(window.box)].view(np.uint8)
        valid = self.mask.valid(box)
        surface = None if valid is None else cell_means(valid * np.uint8(255))
        return ProbabilityMap(box=box, crack=crack, surface=surface)


@run_environment()
def trace_mask(
    mask: Input,
    image: Input | None,
    output: Path | None,
    settings: Settings,
    *,
    overwrite: bool,
    on_progress: OnProgress | None,
    on_notice: OnNotice | None,
) -> Result:
    """Trace the cracks of `mask`, and measure their widths in `image` or else in the mask."""
    open_mask, open_image = open_traced(mask, image, settings.input_options)
    if open_image is None:
        open_mask.notices.append(_NO_IMAGE)
    source = InputRaster(raster=open_mask, image=open_image, segmenter=_MaskSegmenter(open_mask))
    [name] = folder_names([open_mask.name])
    with closing(source), local_pool(settings) as pool:
        loop = TileLoop(
            output or Path(f"{name}_cracks"),
            settings,
            pool,
            overwrite=overwrite,
            on_progress=on_progress,
            on_notice=on_notice,
        )
        return loop.run_job(name, [source])
