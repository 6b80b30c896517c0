"""The work of `segment`: a model finds the cracks in images."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.inference import Segmenter, share_cores, threads_each
from geocrack.results.result import Batch, Result
from geocrack.runner import Pool, cluster_pool, thread_pool, usable_cores
from geocrack.segmentation.discover import Input, anchored
from geocrack.segmentation.jobs import Job, common_name, plan
from geocrack.segmentation.run import TileLoop, own_warning_filters
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import InputRaster


@own_warning_filters()
def segment_images(
    inputs: Input | Iterable[Input],
    output: Path | None,
    settings: Settings,
    *,
    scheduler: str | None,
    overwrite: bool,
    on_progress: OnProgress | None,
    on_notice: OnNotice | None,
) -> Result | Batch:
    """Run the model of `settings` over `inputs`, here or on the Dask cluster at `scheduler`."""
    segmenter = settings.segmenter
    assert segmenter is not None
    jobs = plan(anchored(inputs) if scheduler else inputs, settings.input_options)
    workers = cluster_pool(str(scheduler)) if scheduler else local_pool(segmenter, settings.tile_px)
    with ExitStack() as open_images, workers as pool:

        def open_inputs(job: Job) -> list[InputRaster]:
            images = [open_images.enter_context(image) for image in job.open()]
            return [
                InputRaster(raster=image, image=image, segmenter=segmenter, index=index)
                for index, image in enumerate(images)
            ]

        loop = TileLoop(
            output or Path(f"{common_name(jobs)}_cracks"),
            settings,
            pool,
            overwrite=overwrite,
            on_progress=on_progress,
            on_notice=on_notice,
        )
        if len(jobs) > 1:
            return loop.run_batch(jobs, open_inputs)
        return loop.run_job(jobs[0].name, open_inputs(jobs[0]))


@contextmanager
def local_pool(segmenter: Segmenter, tile_px: int) -> Iterator[Pool]:
    """Provide as many threads as this machine's cores and memory allow for tiles of this size.

    Decoding, the network and most of tracing release Python's lock, and threads share one copy
    of the libraries, the model and any GPU.
    """
    tiles_at_once, threads_per_tile = share_cores(segmenter, usable_cores(), tile_px)
    with threads_each(threads_per_tile), thread_pool(tiles_at_once) as pool:
        yield pool
