"""The work of `segment`: a model finds the cracks in images."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.results.result import Batch, Result
from geocrack.runner import cluster_pool
from geocrack.segmentation.discover import Input, anchored
from geocrack.segmentation.jobs import Job, common_name, plan
from geocrack.segmentation.run import TileLoop, run_environment
from geocrack.segmentation.settings import Settings
from geocrack.segmentation.tile_task import InputRaster
from geocrack.segmentation.workers import local_pool


@run_environment()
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
    with ExitStack() as stack:

        def open_inputs(job: Job) -> list[InputRaster]:
            images = [stack.enter_context(image) for image in job.open()]
            return [
                InputRaster(raster=image, image=image, segmenter=segmenter, index=index)
                for index, image in enumerate(images)
            ]

        only_inputs = open_inputs(jobs[0]) if len(jobs) == 1 else []
        images = [each.image for each in only_inputs if each.image]
        with cluster_pool(str(scheduler)) if scheduler else local_pool(settings, images) as pool:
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
            return loop.run_job(jobs[0].name, only_inputs)
