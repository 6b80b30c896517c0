"""mask.tif."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.errors import NotGeoreferencedWarning
from results import scenes

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.results.mask import MaskWriter


@given(
    st.integers(1, 700), st.integers(1, 700), st.sampled_from([100, 256, 512]), st.integers(0, 99)
)
def test_mask_takes_blocks_in_any_order(rows, columns, tile_px, seed):
    random = np.random.default_rng(seed)
    box, frame = Box(0, 0, rows, columns), scenes.frame_of("rotated", (rows, columns))
    cores, truth = box.split(tile_px), np.zeros(box.shape, np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        with MaskWriter(Path(scratch, "mask.tif"), box, frame) as writer:
            for index in random.permutation(len(cores))[1:]:
                part = cores[index].within(box)
                truth[part] = 255 * (random.random(cores[index].shape) < 0.001)
                writer.write(cores[index], truth[part])
        with rasterio.open(Path(scratch, "mask.tif")) as mask:
            assert np.array_equal(mask.read(1), truth)
            assert (mask.transform, mask.crs.to_epsg()) == (frame.transform, 32633)


def test_skipped_blocks_of_a_huge_mask_take_no_space(tmp_path):
    box, core = Box(0, 0, 100_000, 200_000), Box(51_200, 51_200, 51_456, 51_456)
    with MaskWriter(tmp_path / "mask.tif", box, scenes.frame_of("utm", box.shape)) as writer:
        writer.write(core, np.full(core.shape, 255, np.uint8))
    assert (tmp_path / "mask.tif").stat().st_size < 5e6  # 16 bytes of index a tile


def test_mask_of_an_unplaced_photo_has_no_georeference(tmp_path):
    with MaskWriter(tmp_path / "mask.tif", Box(0, 0, *scenes.SHAPE), scenes.frame_of("unscaled")):
        pass
    with pytest.warns(NotGeoreferencedWarning), rasterio.open(tmp_path / "mask.tif") as mask:
        assert not mask.read().any()


@pytest.mark.parametrize("limit_bytes", [0, 100, 5000, 40_000])
def test_mask_on_a_full_disk_is_an_error(tmp_path, limit_bytes):
    box = Box(0, 0, *scenes.SHAPE)
    noise = np.random.default_rng(0).integers(0, 2, box.shape, np.uint8)  # 60 kB at best
    with (
        pytest.raises(GeocrackError, match="Free some disk space"),
        scenes.small_disk(limit_bytes),
        MaskWriter(tmp_path / "mask.tif", box, scenes.frame_of("utm")) as writer,
    ):
        writer.write(box, noise)
