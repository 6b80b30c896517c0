"""photo.vrt, which lays a photo where geocrack placed it, since QGIS does not read its GPS tags.

It points at the photo itself, by a relative path. Where there is none, or where GDAL cannot read
the photo, it points at the result's stored imagery instead.
"""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from geocrack.core.grid import Box
from geocrack.results.disk import relative_path
from geocrack.results.files import Summary, template, write_text
from geocrack.results.imagery.store import BASE_STEPS, ImageryStore
from geocrack.results.kinds import IMAGERY_FOLDER


class _File(NamedTuple):
    """An image that shows `box` of the photo, reduced by `step`, and the image of any mask."""

    box: Box
    step: int
    path: str
    mask_path: str | None = None


class _Pixels(NamedTuple):
    """The files that the VRT draws, from the bottom up, and their bands."""

    files: list[_File]
    colours: list[str]
    data_type: str


def write_placed_photo(path: Path, summary: Summary, store: ImageryStore, folder: Path) -> None:
    """Write the VRT of a result's first input, for use from the result's final `folder`."""
    source = store.sources[0]
    pixels = _original(summary, source.box, folder) or _stored(store)
    assert source.frame.crs is not None
    text = template("photo.vrt").render(
        box=source.box,
        crs=source.frame.crs.to_string(),
        transform=source.frame.transform.to_gdal(),
        **pixels._asdict(),
    )
    write_text(path, text)


def _original(summary: Summary, box: Box, folder: Path) -> _Pixels | None:
    photo = Path(summary["sources"][0]["paths"][0])
    is_mask = summary["model"] is None  # `trace` lists the mask as its source
    if is_mask or not photo.is_file():
        return None
    way = relative_path(photo, folder)
    leads_there = Path(os.path.normpath(folder.resolve() / way)).resolve() == photo.resolve()
    if not (leads_there and way.isprintable()):
        return None
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(photo) as dataset,
        ):
            colours = [colour.name for colour in dataset.colorinterp[:3]]
            data_type = typename_fwd[dtype_rev[dataset.dtypes[0]]]
    except RasterioIOError:
        return None
    return _Pixels([_File(box, 1, way)], colours, data_type)


def _stored(store: ImageryStore) -> _Pixels:
    levels = [rows for step, rows in reversed(store.levels[0].items()) if step in BASE_STEPS]
    tiles = [store.tile(row) for rows in levels for row in rows]
    files = [
        _File(tile.box, tile.step, *(f"{IMAGERY_FOLDER}/{name}" for name in tile.names))
        for tile in tiles
    ]
    return _Pixels(files, ["red", "green", "blue"], "Byte")
