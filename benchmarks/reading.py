"""CPU time and memory of reading, beside GDAL alone: `python benchmarks/reading.py`."""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import cv2
import numpy as np
import psutil
import rasterio

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from raster.test_reading import HALO_PX, corridor, opened
from support.scene import rgb, write

JPEG = {"compress": "jpeg", "photometric": "ycbcr"}


def photo(path, values):
    cv2.imwrite(str(path), values)
    return path


def read_all(path):
    """Seconds to open, to find the empty blocks and to read the rest, and the most memory in MB."""
    marks, most_mb = [time.process_time()], 0
    with opened(path) as picture:
        marks.append(time.process_time())
        cores = [core for core in picture.box.split(2048) if not picture.is_empty(core)]
        marks.append(time.process_time())
        for core in cores:
            picture.read(core.grown(HALO_PX).clipped(picture.box))
            most_mb = max(most_mb, psutil.Process().memory_info().rss >> 20)
        marks.append(time.process_time())
    return *np.diff(marks), most_mb


def bare(path):
    started = time.process_time()
    with rasterio.open(path) as dataset:
        dataset.read()
    return time.process_time() - started


def main(folder):
    values = np.tile(rgb(), (16, 18, 1))
    paths = [
        write(folder / "jpeg-tiles.tif", values, tiled=True, **JPEG),
        write(folder / "lzw-strips.tif", values, compress="lzw"),
        photo(folder / "photo.jpg", values),
        photo(folder / "photo.png", values),
    ]
    del values
    report = "{:20} open {:.2f} s, skip {:.2f} s, read {:.2f} s, {} MB"
    for path in paths:
        print(report.format(path.name, *read_all(path)), f"; GDAL alone {bare(path):.2f} s")
    path = corridor(folder / "5-gigapixels.tif", 71_680, nodata=0, sparse_ok=True, **JPEG)
    print(report.format(path.name, *read_all(path)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        main(Path(scratch))
