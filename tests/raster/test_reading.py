"""Reading gives the same pixels in any blocks, and does little work. Work is counted, not timed."""

import pickle

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.windows import Window
from support.scene import CRS, filled, rgb, vrt, write
from support.slabs import UTM

from geocrack.core.grid import Box
from geocrack.raster import decoder
from geocrack.raster.caches import Pixels, Spool
from geocrack.raster.nodata_fill import RIM_PX
from geocrack.segmentation.jobs import plan

HALO_PX = 160


def opened(path):
    return plan(path)[0].open()[0]


@pytest.fixture
def decoded(monkeypatch):
    """The boxes that GDAL was asked for, with no file small enough to be held whole."""
    boxes, decode = [], decoder.Decoder._decode

    def counting(self, dataset, box):
        boxes.append(box)
        return decode(self, dataset, box)

    monkeypatch.setattr(decoder.Decoder, "_decode", counting)
    monkeypatch.setattr(decoder, "WHOLE_BYTES", 0)
    return boxes


def photo(path, values):
    Image.fromarray(values).save(path.with_suffix(".png"), compress_level=0)
    return path.with_suffix(".png")


LAYOUTS = {
    "strips": write,
    "photo": photo,
    "VRT over a photo": lambda path, values: vrt(
        path.with_suffix(".vrt"),
        [(photo(path, values).name, 0, 0, *values.shape[1::-1])],
        values.shape[:2],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_without_tiles_is_decoded_once(layout, decoded, tmp_path):
    values = np.tile(rgb(), (6, 5, 1))
    with opened(LAYOUTS[layout](tmp_path / "a.tif", values)) as image:
        for core in decoder.tiles_under(image.box, (512, image.box.right), image.box):
            box = core.grown(HALO_PX).clipped(image.box)
            assert (image.read(box).rgb == values[box.within(image.box)]).all()
    assert sum(box.area_px for box in decoded) == image.box.area_px


@pytest.fixture(scope="module")
def collared(tmp_path_factory):
    values = filled(rgb(), 0)
    values[values.max(axis=2) < 90] = 0
    values[200:250, 300:350] = 0
    path = write(tmp_path_factory.mktemp("collar") / "a.tif", values, tiled=True)
    with pickle.loads(pickle.dumps(opened(path))) as image:
        yield image, image.read(image.box)


@given(st.integers(0, 22), st.integers(0, 26), st.integers(1, 200), st.integers(1, 200))
def test_the_collar_does_not_depend_on_the_block(collared, row, column, rows, columns):
    image, whole = collared
    core = Box(16 * row, 16 * column, 16 * row + rows, 16 * column + columns).clipped(image.box)
    for margin_px, field in [(RIM_PX, "valid"), (96, "rgb")]:
        part = image.read(core.grown(margin_px).clipped(image.box))
        found, expected = (getattr(window, field) for window in (part, whole))
        found = True if found is None else found[core.within(part.box)]
        assert (found == expected[core.within(whole.box)]).all()


def corridor(path, side_px, *, dtype="uint8", count=3, masked=False, **profile):
    """A road of 256 px squares down the diagonal."""
    square = np.dstack([rgb()[:256, :256], np.full((256, 256), 255)])[..., :count].astype(dtype)
    grid = {"height": side_px, "width": side_px, "crs": CRS, "transform": UTM, "tiled": True}
    with rasterio.open(path, "w", count=count, dtype=dtype, **grid, **profile) as file:
        for start in range(side_px // 16, side_px - 256, side_px // 8):
            window = Window(start, start, 256, 256)
            file.write(square.transpose(2, 0, 1), window=window)
            if masked:
                file.write_mask(np.ones((256, 256), bool), window=window)
    return path


def squares(path, side_px):
    write(path, rgb()[:256, :256])
    starts = range(side_px // 16, side_px - 256, side_px // 8)
    sources = [(path.name, start, start, 256, 256) for start in starts]
    return vrt(path.with_suffix(".vrt"), sources, (side_px, side_px))


CORRIDORS = {
    "alpha": lambda path: corridor(path, 4096, count=4, compress="zstd"),
    "black collar": lambda path: corridor(path, 4096, compress="jpeg", photometric="ycbcr"),
    "mask": lambda path: corridor(path, 4096, masked=True, sparse_ok=True),
    "16 bits": lambda path: corridor(path, 4096, dtype="uint16", nodata=0, sparse_ok=True),
    "VRT": lambda path: squares(path, 4096),
}


@pytest.mark.parametrize("kind", CORRIDORS)
def test_a_corridor_s_empty_blocks_are_not_decoded(kind, decoded, tmp_path):
    with opened(CORRIDORS[kind](tmp_path / "a.tif")) as image:
        decoded.clear()
        kept = [core for core in image.box.split(512) if not image.is_empty(core)]
    assert kept == [Box(start, start, start + 512, start + 512) for start in range(0, 3584, 512)]
    assert sum(box.area_px for box in decoded) <= 256**2


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("place", ["second page", "after overviews", "beside"])
def test_a_flat_tile_is_ground_where_its_mask_says_so(level, place, tmp_path):
    grid = {"height": 512, "width": 1024, "crs": CRS, "transform": UTM, "tiled": True}
    path, grid = tmp_path / "a b!.tif", grid | {"count": 3, "dtype": "uint8", "compress": "lzw"}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=place != "beside"),
        rasterio.open(path, "w", **grid) as file,
    ):
        file.write(np.full((3, 512, 1024), level, np.uint8))
        if place == "after overviews":
            file.build_overviews([2])
        file.write_mask(np.tile(np.arange(1024) >= 512, (512, 1)))
    with opened(path) as image:
        assert [image.is_empty(box) for box in image.box.split(512)] == [True, False]
        assert image.sources[0]._empty_tiles.can_tell == (place == "second page")


def test_the_edge_of_a_mask_does_not_depend_on_black_pixels_far_away(tmp_path):
    values, mask = np.full((256, 1024, 3), 120, np.uint8), np.ones((256, 1024), bool)
    values[96:112, 896:912], mask[:, :100] = 0, False
    path = write(tmp_path / "a.tif", values, mask=mask, nodata=0, compress="jpeg", tiled=True)
    with opened(path) as image:
        left = Box(0, 0, 256, 256)
        assert np.array_equal(image.read(left).valid, image.read(image.box).part(left).valid)


def test_five_gigapixels_open_on_a_few_tiles(decoded, tmp_path):
    profile = {"dtype": "uint16", "nodata": 0, "sparse_ok": True, "bigtiff": "yes"}
    with opened(corridor(tmp_path / "a.tif", 71_680, **profile)) as image:
        assert image.sources[0].white == 255
    assert sum(box.area_px for box in decoded) < image.box.area_px / 500


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 900)), max_size=30))
def test_the_spool_gives_back_what_was_put_or_nothing(puts):
    spool, latest = Spool(budget_bytes=3000), {}
    for turn, (name, size) in enumerate(puts):
        key = ("file", Box(name, 0, 0, 0))
        latest[key] = np.full(size, turn, np.uint8)
        spool.put(key, Pixels(latest[key], None))
        assert spool.get(key) is not None
        for key, values in latest.items():
            assert (held := spool.get(key)) is None or np.array_equal(held.values, values)
    spool.forget("file")
