"""Work that keeps to some cells gives what work on every pixel would."""

import io
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio.shutil
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.scene import write

from geocrack.core.cells import boxes_over
from geocrack.core.grid import Box
from geocrack.geo import Frame
from geocrack.raster import open_image, read_header
from geocrack.raster.collar import MARGIN_PX, THICK_PX
from geocrack.results.imagery.write import ImagerySource, tile_imagery

sides, seeds = st.integers(1, 400), st.integers(0, 999)


def blots(shape, seed):
    """Squares and lines about as thick as a collar, and slivers along the border."""
    random, flags = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    for _ in range(3):
        ends = random.integers(-20, np.add(shape[::-1], 20), (3, 2))
        cv2.line(flags, ends[0], ends[1], 1, int(random.choice([2, 30, 45, 120])))
        cv2.rectangle(flags, ends[2], ends[2] + THICK_PX - random.integers(1, 3), 1, cv2.FILLED)
    below, beside = random.integers(1, 18, 2)
    flags[-below:, : shape[1] // 2] = flags[shape[0] // 3 :, -beside:] = 1
    return flags > 0


def opened(path):
    return open_image([read_header(path)])


@given(sides, sides, st.integers(1, 9), st.floats(0, 1), seeds)
def test_boxes_cover_each_marked_cell_once(rows, columns, tall, share, seed):
    box = Box(0, 0, rows, columns).shifted(48, 7)
    cells = np.random.default_rng(seed).random((-(-rows // 16), -(-columns // 16))) < share
    marked, covered = np.kron(cells, np.ones((16, 16)))[:rows, :columns], np.zeros(box.shape)
    for part in boxes_over(cells, box, tall):
        assert part == part.clipped(box)
        assert part.shape[0] <= 16 * tall
        assert marked[part.within(box)][[0, -1]].any(axis=1).all()
        assert marked[part.within(box)].any(axis=0).all()
        covered[part.within(box)] += 1
    assert covered.max() <= 1
    assert (covered >= marked).all()


@settings(max_examples=40)
@given(st.integers(200, 500), st.integers(200, 500), st.integers(90, 500), seeds)
def test_a_collar_is_the_fill_that_a_thick_square_reaches(rows, columns, tile_px, seed):
    fill = blots((rows, columns), seed)
    plane = np.pad(fill, MARGIN_PX, constant_values=True).view(np.uint8)
    truth = cv2.morphologyEx(plane, cv2.MORPH_OPEN, np.ones((THICK_PX, THICK_PX)))
    truth = truth[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
    for _ in range(8):
        truth = cv2.dilate(truth, np.ones((3, 3))) & fill
    with tempfile.TemporaryDirectory() as scratch:
        path = write(Path(scratch, "a.tif"), np.uint8(100) * ~fill, nodata=0)
        with opened(path) as image:
            for box in image.box.split(tile_px):
                found = image.sources[0].read(box).fill
                assert ((found is not None and found) == truth[box.within(image.box)]).all()


@pytest.mark.parametrize("seed", range(4))
def test_reduced_imagery_shows_only_ground_and_hides_the_rest(seed, tmp_path):
    valid = ~blots((301, 403), seed)
    path = write(tmp_path / "a.tif", np.dstack([np.uint8(200) * valid] * 3), mask=valid)
    with opened(path) as image:
        window = image.read(image.box)
    window.rgb[~window.valid] = 0
    view = ImagerySource(index=0, frame=Frame(shape=(2000, 2000)))
    files = tile_imagery(view, window.box, window, np.zeros((19, 26), bool))

    jpeg, png = (np.asarray(Image.open(io.BytesIO(x)).convert("RGBA")) for x in files.values())
    shown = np.pad(window.valid, (0, 1)).reshape(151, 2, 202, 2).any(axis=(1, 3))
    assert np.array_equal(png[..., 3], 255 * shown)
    assert np.abs(jpeg[shown][:, :3] - 200.0).max() <= 2  # rounding, in the mean and in JPEG


@pytest.mark.parametrize(
    "layout",
    [
        {"driver": "COG", "compress": "jpeg", "blocksize": 128},
        {"driver": "COG", "compress": "deflate", "blocksize": 128, "sparse_ok": True},
        {"driver": "GTiff", "tiled": True, "blockxsize": 48, "blockysize": 64, "bigtiff": "yes"},
    ],
)
def test_a_masked_file_s_empty_tiles_are_those_that_its_mask_hides(layout, tmp_path):
    valid = np.kron(blots((275, 225), 5), np.ones((4, 4), bool))
    valid[700, 100] = valid[-1, -1] = True
    flat = write(tmp_path / "flat.tif", np.zeros((*valid.shape, 3), np.uint8), mask=valid)
    rasterio.shutil.copy(flat, tmp_path / "a.tif", **layout)
    with opened(tmp_path / "a.tif") as image:
        assert image.sources[0]._empty_tiles.can_tell
        boxes = image.box.split(192 if layout["driver"] == "GTiff" else 128)
        empty = [not valid[box.within(image.box)].any() for box in boxes]
        assert [image.is_empty(box) for box in boxes] == empty
    assert any(empty)
