"""photo.vrt, which lays a photo where geocrack placed it. QGIS reads no place from its tags."""

import warnings
from pathlib import Path

import rasterio
from affine import Affine
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.errors import NotGeoreferencedWarning

from geocrack.results.files import Summary, template, write_text


def write_placed_photo(target: Path, source: Summary) -> None:
    """`source` is one of a summary's. A URL, or a name that is no text, gets no file."""
    path = Path(source["paths"][0]).absolute()
    if not (path.is_file() and str(path).isprintable()):
        return
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(path) as photo,
    ):
        text = template("photo.vrt").render(
            photo=photo,
            path=path,
            data_type=typename_fwd[dtype_rev[photo.dtypes[0]]],
            crs=source["crs"],
            transform=Affine(*source["transform"]).to_gdal(),
        )
    write_text(target, text)
