"""`geocrack.segment`: from images to measured cracks."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.grid import TILE_PX
from geocrack.core.paths import UserPath, user_path
from geocrack.inference import Segmenter
from geocrack.results.result import Batch, Result
from geocrack.segmentation.discover import Input
from geocrack.segmentation.from_images import segment_images
from geocrack.segmentation.jobs import InputOptions
from geocrack.segmentation.settings import (
    Settings,
    checked_downscale,
    checked_formats,
    checked_threshold,
    checked_tile,
    checked_workers,
)

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def segment(
    inputs: Input | Iterable[Input],
    output: UserPath | None = None,
    *,
    model: UserPath = "fast-unet",
    device: str = "auto",
    threshold: float | None = None,
    downscale: int | None = None,
    gsd: str | None = None,
    distance: str | None = None,
    aoi: "UserPath | GeoDataFrame | None" = None,
    bands: str | Sequence[int] | None = None,
    linear: bool = False,
    face_slope: str | None = None,
    tile: int = TILE_PX,
    workers: int | None = None,
    mask: bool = False,
    formats: Sequence[str] = (),
    previous: UserPath | Result | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> Result | Batch:
    """Find and measure the cracks in orthomosaics or photos, and write the result folder.

    After an interruption, the same call goes on from the tiles that were finished.

    Args:
        inputs: One or more files, folders, URLs or open rasterio datasets.
        output: The folder to write. By default `<input>_cracks`, in the working folder.
        model: The name of a shipped model, or a file that `train` wrote.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        threshold: The probability that a crack must reach. By default, the model's own.
        downscale: Search the image shrunk 1, 2, 4 or 8 times. By default it is chosen.
        gsd: The size of a pixel, such as "2mm", for an image that has no scale.
        distance: In place of `gsd`, the camera's distance from a surface that it faces squarely.
        aoi: The polygons to keep to, as a vector file or a GeoDataFrame.
        bands: Which bands are red, green and blue, counted from 1, such as (3, 2, 1).
        linear: Whether the values are linear light, and not sRGB.
        face_slope: The slope of a dam face, so that cracks are measured along it.
        tile: The side in pixels of what a worker takes at once. Smaller tiles need less memory.
        workers: How many cores to use. By default, all that the free memory allows.
        mask: Whether to write mask.tif too.
        formats: More formats to write, from "shp", "dxf", "csv", "kml", "parquet" and "png".
        previous: An earlier result of the same surface, whose crack numbers and review are
            carried over.
        scheduler: The address of a Dask scheduler, whose workers then run the tiles.
        overwrite: Whether to replace an earlier result in `output`. Edits are never replaced.
        on_progress: Called with the share that is done, from 0 to 1.
        on_notice: Called with each notice.

    Returns:
        A `Result` if the inputs are one image or one site, and otherwise a `Batch`. In a batch,
        an image that cannot be read is listed with its error, and raises nothing.
    """
    earlier = None
    if previous is not None:
        from geocrack.api.previous import PreviousResult  # it imports pandas, which is slow

        earlier = PreviousResult(previous)
    segmenter = Segmenter.load(model, device, remote=bool(scheduler))
    if threshold is None:
        threshold = segmenter.description.threshold
    settings = Settings(
        input_options=InputOptions(
            gsd=gsd, distance=distance, aoi=aoi, bands=bands, linear=linear, face_slope=face_slope
        ),
        segmenter=segmenter,
        threshold=checked_threshold(threshold),
        downscale=checked_downscale(downscale),
        tile_px=checked_tile(tile),
        workers=checked_workers(workers),
        mask=mask,
        formats=checked_formats(formats),
    )
    result = segment_images(
        inputs,
        None if output is None else user_path(output),
        settings,
        scheduler=scheduler,
        overwrite=overwrite,
        on_progress=on_progress,
        on_notice=on_notice,
    )
    return earlier.carry_into(result, on_notice) if earlier else result
