import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support.slabs import command, save

from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, ImageWindow, ProbabilityMap
from geocrack.segmentation.coverage import surveyed_in
from geocrack.segmentation.outlines import united

CELLS = st.sets(st.integers(0, 35))
"""Places in a grid of 6 x 6."""


def area_of(cells):
    squares = [shapely.box(n % 6, n // 6, n % 6 + 1, n // 6 + 1) for n in cells]
    return shapely.union_all([shapely.Polygon(), *squares])


@given(CELLS)
def test_coverage_is_the_cells_that_have_valid_pixels(cells):
    tile = Box(256, 512, 256 + 6 * CELL_PX, 512 + 6 * CELL_PX)
    valid = np.isin(np.arange(36).reshape(6, 6), list(cells)).repeat(CELL_PX, 0).repeat(CELL_PX, 1)
    window = ImageWindow(box=tile, rgb=np.full((*tile.shape, 3), 128, np.uint8), valid=valid)
    no_cracks = ProbabilityMap(box=tile, crack=np.zeros(tile.shape, np.uint8))

    seen = shapely.union_all(surveyed_in(tile, no_cracks, window, np.zeros((6, 6), bool)).polygons)

    expected = shapely.transform(area_of(cells), lambda xy: xy * CELL_PX + (512, 256))
    assert seen.is_valid
    assert seen.symmetric_difference(expected).is_empty


@given(CELLS)
def test_coverage_keeps_its_area_and_only_its_corners(cells):
    area = area_of(cells)
    kept = shapely.MultiPolygon(list(united([area], shapely.box(0, 0, 6, 6))))
    assert kept.is_valid and kept.symmetric_difference(area).is_empty
    if len(rings := shapely.get_rings(shapely.get_parts(kept))) == 1:
        steps = np.diff(rings[0].coords, axis=0) != 0
        assert (steps != np.roll(steps, 1, axis=0)).all()


def test_an_overexposed_image_is_not_passed_as_sound(tmp_path):
    glare = np.random.default_rng(0).integers(252, 256, (256, 256, 3), np.uint8)
    run = command("segment", save(tmp_path / "glare.tif", glare), "-o", tmp_path / "out")
    assert "0.0 m² of visible surface" in run.stdout
    assert "No surface could be seen" in run.stderr
