"""`geocrack.trace`: from a mask made elsewhere to measured cracks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.grid import TILE_PX
from geocrack.core.paths import UserPath, user_path
from geocrack.results.result import Result
from geocrack.segmentation.discover import Input
from geocrack.segmentation.from_mask import trace_mask
from geocrack.segmentation.jobs import InputOptions
from geocrack.segmentation.settings import (
    Settings,
    checked_formats,
    checked_threshold,
    checked_tile,
    checked_workers,
)

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def trace(
    mask: Input,
    output: UserPath | None = None,
    *,
    image: Input | None = None,
    threshold: float = 0.5,
    gsd: str | None = None,
    distance: str | None = None,
    aoi: "UserPath | GeoDataFrame | None" = None,
    bands: str | Sequence[int] | None = None,
    linear: bool = False,
    face_slope: str | None = None,
    tile: int = TILE_PX,
    workers: int | None = None,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> Result:
    """Trace and measure the cracks of a mask, and write the same result folder as `segment`.

    Args:
        mask: A binary or probability mask, as a file, a URL or an open rasterio dataset.
        output: The folder to write. By default `<mask>_cracks`, in the working folder.
        image: The image that the mask was made from, on the same grid. Widths are measured in
            it. Without it, they are those of the mask's lines.
        threshold: The probability that a crack must reach.
        gsd, distance, aoi, bands, linear, face_slope: How to read the inputs, as in `segment`.
        tile, workers, formats, overwrite, on_progress, on_notice: As in `segment`.
    """
    settings = Settings(
        input_options=InputOptions(
            gsd=gsd, distance=distance, aoi=aoi, bands=bands, linear=linear, face_slope=face_slope
        ),
        segmenter=None,
        threshold=checked_threshold(threshold),
        tile_px=checked_tile(tile),
        workers=checked_workers(workers),
        formats=checked_formats(formats),
    )
    return trace_mask(
        mask,
        image,
        None if output is None else user_path(output),
        settings,
        overwrite=overwrite,
        on_progress=on_progress,
        on_notice=on_notice,
    )
