"""One slab with three cracks, the ways of saving it, and what it means to give the same cracks."""

import warnings
from functools import cache

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning
from support.slabs import UTM, draw

CRS = "EPSG:32632"
SHAPE = ROWS, COLUMNS = (384, 448)
WIDTHS_PX = (4, 3, 6)


@cache
def drawn():
    """The cracks run off both sides, so that no test depends on where a model sees a tip."""
    picture, lines = draw(11, WIDTHS_PX, (ROWS, COLUMNS + 96))
    lines = shapely.transform(lines, lambda xy: xy - (48, 0))
    return picture[:, 48:-48], shapely.intersection(lines, shapely.box(0, 0, COLUMNS, ROWS))


def rgb():
    return drawn()[0].copy()


def ground():
    """A slanted footprint that leaves out the first crack and keeps the other two whole."""
    corners = np.array([(0, 108), (COLUMNS, 132), (COLUMNS, ROWS - 9), (0, ROWS - 2)])
    return cv2.fillPoly(np.zeros(SHAPE, np.uint8), [corners], 1).astype(bool)


def filled(values, fill):
    return np.where(ground()[..., None], values, np.array(fill, values.dtype))


def write(path, values, *, roles=None, names=None, mask=None, palette=None, **profile):
    """Save (rows, columns, bands) with GDAL, in UTM unless `profile` says otherwise."""
    values = np.atleast_3d(values)
    rows, columns, count = values.shape
    profile = {"transform": UTM, "crs": CRS, "dtype": values.dtype} | profile
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(path, "w", height=rows, width=columns, count=count, **profile) as file,
    ):
        if roles:
            file.colorinterp = [ColorInterp[role] for role in roles.split()]
        if names:
            file.descriptions = names
        if palette:
            file.write_colormap(1, palette)
        file.write(values.transpose(2, 0, 1))
        if mask is not None:
            file.write_mask(mask)
    return path


def world_file(transform):
    x, y = transform @ (0.5, 0.5)
    return "".join(
        f"{v:.10f}\n" for v in (transform.a, transform.d, transform.b, transform.e, x, y)
    )


def vrt(path, sources, shape=SHAPE):
    """A mosaic of (file name, left, top, columns, rows), as gdalbuildvrt writes it."""
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><ColorInterp>{role}</ColorInterp>'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
            f"<SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" xSize="{columns}" ySize="{rows}"/>'
            f'<DstRect xOff="{left}" yOff="{top}" xSize="{columns}" ySize="{rows}"/></SimpleSource>'
            for name, left, top, columns, rows in sources
        )
        + "</VRTRasterBand>"
        for band, role in enumerate(("Red", "Green", "Blue"), 1)
    )
    place = f"<SRS>{CRS}</SRS><GeoTransform>{str(UTM.to_gdal())[1:-1]}</GeoTransform>"
    size = 'rasterYSize="{}" rasterXSize="{}"'.format(*shape)
    path.write_text(f"<VRTDataset {size}>{place}{bands}</VRTDataset>", encoding="utf-8")
    return path


def assert_same(cracks, expected, width_mm=0):
    """Count equal, length within 2%, width within 10% or `width_mm`, and position within 1 cm."""
    assert len(cracks) == len(expected)
    cracks = cracks.to_crs(CRS)
    for crack in expected.itertuples():
        distances = shapely.hausdorff_distance(cracks.geometry.array, crack.geometry)
        twin = cracks.iloc[distances.argmin()]
        assert distances.min() < 0.01
        assert twin.length_m == pytest.approx(crack.length_m, rel=0.02)
        assert twin.width_mean_mm == pytest.approx(crack.width_mean_mm, rel=0.1, abs=width_mm)
