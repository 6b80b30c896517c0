"""The several images that one file may hold: a TIFF's pages, or a GeoPackage's raster tables."""

from pathlib import Path

import numpy as np
from rasterio.enums import Resampling
from rasterio.io import DatasetReader

from geocrack.raster.gdal import Location, Page, open_dataset, reading
from geocrack.raster.validate import check_file

_THUMBNAIL_PX = 32
_COPY_CORRELATION = 0.95


def list_pages(location: Location) -> list[Page]:
    """Return a page for each image in a file, or only None if it holds one image.

    Overviews, thumbnails and masks are not pages.
    """
    with reading(location, strict=False):
        driver = check_file(location).driver if isinstance(location, Path) else None
        with open_dataset(location, driver, with_pixels=False) as dataset:
            driver, listed = dataset.driver, dataset.tags(ns="SUBDATASETS")
        # As in GTIFF_DIR:2:path and GPKG:path:table.
        names = [name.split(":") for key, name in listed.items() if key.endswith("_NAME")]
        pages: list[Page] = []
        if driver == "GPKG":
            pages = [name[-1] for name in names]
        elif driver == "GTiff":
            pages = _without_reduced_copies(location, [int(name[1]) for name in names])
    return pages if len(pages) > 1 or (pages and pages[0] != 1) else [None]


def _without_reduced_copies(location: Location, numbers: list[int]) -> list[Page]:
    """GDAL leaves out the overviews that are marked as such, but not every program marks them."""
    kept: list[Page] = list(numbers[:1])
    for number in numbers[1:]:
        with (
            open_dataset(location, "GTiff", kept[-1]) as previous,
            open_dataset(location, "GTiff", number) as page,
        ):
            if not _is_reduced_copy(page, previous):
                kept.append(number)
    return kept


def _is_reduced_copy(page: DatasetReader, original: DatasetReader) -> bool:
    reduction = page.width / original.width
    if reduction > 0.75 or abs(page.height - original.height * reduction) > 2:
        return False
    thumbnails = [
        each.read(1, out_shape=(_THUMBNAIL_PX,) * 2, resampling=Resampling.average).ravel()
        for each in (page, original)
    ]
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool(np.corrcoef(thumbnails)[0, 1] > _COPY_CORRELATION)
