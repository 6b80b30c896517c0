"""Labelled drone pictures of asphalt laid end to end, as a straight road with known cracks."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from PIL import Image

CRS = "EPSG:32632"
PIXEL_M = 0.005
"""The set gives no scale. This is about that of its x4 pictures."""
WEST, NORTH = 500_000, 5_300_000


class Strip(NamedTuple):
    """The files of a strip, and what `survey` needs to know of it."""

    image: Path
    mask: Path
    centre_line: Path
    width_m: float
    picture_m: float
    """The length of one picture."""


def labelled_strip(folder: Path, split: str, pattern: str = "*", shrink: float = 1) -> Strip:
    """Write the pictures of uavcrackx that match `pattern` into `folder`, in order of name.

    `shrink` makes the image's pixels that much coarser. The mask keeps its own.
    """
    source = Path(os.environ["GEOCRACK_DATA"], "data/research/uavcrackx", split)
    names = sorted(path.stem for path in (source / "images").glob(f"{pattern}.jpg"))
    rgb = np.hstack([Image.open(source / f"images/{name}.jpg").convert("RGB") for name in names])
    mask = np.hstack([Image.open(source / f"masks/{name}.png").convert("L") for name in names])
    width_m, length_m = np.multiply(mask.shape, PIXEL_M)
    size = round(mask.shape[1] / shrink), round(mask.shape[0] / shrink)
    rgb = np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BOX))

    folder.mkdir(parents=True, exist_ok=True)
    files = {"image.tif": np.moveaxis(rgb, 2, 0), "mask.tif": np.uint8(255 * (mask[None] > 0))}
    for name, bands in files.items():
        count, rows, columns = bands.shape
        transform = Affine(length_m / columns, 0, WEST, 0, -width_m / rows, NORTH)
        grid = {"crs": CRS, "transform": transform, "dtype": "uint8", "tiled": True}
        with rasterio.open(folder / name, "w", "GTiff", columns, rows, count, **grid) as file:
            file.write(bands)
    middle = NORTH - width_m / 2
    line = shapely.LineString([(WEST, middle), (WEST + length_m, middle)])
    GeoDataFrame(geometry=[line], crs=CRS).to_file(folder / "centre.gpkg")
    paths = (folder / name for name in (*files, "centre.gpkg"))
    return Strip(*paths, width_m=width_m, picture_m=length_m / len(names))
