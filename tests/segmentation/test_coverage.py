import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support.slabs import UTM, command, save

import geocrack
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, ImageWindow, ProbabilityMap
from geocrack.inference import Segmenter
from geocrack.segmentation.coverage import surveyed_in
from geocrack.segmentation.outlines import united
from geocrack.segmentation.smear import smeared_cells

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


def traced_with(planes, tmp_path, monkeypatch, crs="EPSG:32632", **options):
    """Segment 1024 x 1024 px of 2 mm, with a network that gives these cells and no crack."""
    usual = {"sealed": 0, "surface": 255, "blocks": 0, "pattern": 0, "narrowest": 70, "clear": 255}
    cells = {name: np.full((64, 64), value, np.uint8) for name, value in usual.items()}
    for name, (index, value) in planes.items():
        cells[name][index] = value

    def network(_, window, box):
        own = box.reduced(CELL_PX).within(Box(0, 0, 64, 64))
        found = {name: plane[own] for name, plane in cells.items()}
        return ProbabilityMap(box=box, crack=np.zeros(box.shape, np.uint8), **found)

    monkeypatch.setattr(Segmenter, "__call__", network)
    path = save(tmp_path / "a.tif", np.full((1024, 1024, 3), 128, np.uint8), crs=crs)
    return geocrack.segment(path, tmp_path / "out", downscale=1, overwrite=True, **options)


WHOLE_M2 = 2.048**2
LEFT_HALF = np.s_[:, :32]


@pytest.mark.parametrize("tile", [256, 1024])
def test_the_smallest_width_varies_with_the_place_and_poor_light_is_left_out(
    tmp_path, monkeypatch, tile
):
    planes = {"narrowest": (LEFT_HALF, 161), "clear": (np.s_[48:], 100)}  # 2.4 px, and 39%
    coverage = traced_with(planes, tmp_path, monkeypatch, tile=tile).coverage

    assert coverage.is_valid.all()
    assert coverage.union_all().area == pytest.approx(coverage.area.sum())
    assert coverage.area_m2.sum() == pytest.approx(0.75 * WHOLE_M2, rel=0.1)
    left, right = (coverage[coverage.contains(shapely.Point(UTM @ (x, 99)))] for x in (99, 999))
    assert 2.4 * 2 <= left.smallest_width_mm.item() <= 8.01
    assert right.smallest_width_mm.item() == pytest.approx(2, rel=0.01)


def test_blocks_are_left_out_as_paving_but_not_as_a_wall(tmp_path, monkeypatch):
    planes = {"blocks": (LEFT_HALF, 255)}
    paving = traced_with(planes, tmp_path, monkeypatch).coverage
    wall = traced_with(planes, tmp_path, monkeypatch, crs=None, gsd="2mm").coverage
    assert paving.area_m2.sum() == pytest.approx(WHOLE_M2 / 2, rel=0.01)
    assert wall.area_m2.sum() == pytest.approx(WHOLE_M2, rel=0.01)


def test_an_area_of_pattern_cracking_is_one_row_across_tiles_and_a_speck_is_none(
    tmp_path, monkeypatch
):
    cracked = np.zeros((64, 64), bool)
    cracked[10:40, 14:34] = cracked[50:53, 50:53] = True
    planes = {"pattern": (cracked, 230)}
    whole, tiled = (
        traced_with(planes, tmp_path, monkeypatch, tile=tile).areas for tile in (1024, 256)
    )
    assert list(tiled["type"]) == ["alligator"]
    assert tiled.area_m2.item() == pytest.approx(30 * 20 * 0.032**2, rel=0.02)
    assert tiled.confidence.item() == pytest.approx(whole.confidence.item())
    assert tiled.geometry.item().equals(whole.geometry.item())


def test_a_smear_is_found_but_not_grooves_or_a_plain_surface():
    rng = np.random.default_rng(0)
    grain = cv2.GaussianBlur(rng.normal(0, 40, (320, 320)), (0, 0), 0.7)
    whole = Box(0, 0, 320, 320)

    def smeared(grey, box=whole):
        rgb = np.dstack([(128 + grey).clip(0, 255).astype(np.uint8)] * 3)
        return smeared_cells(ImageWindow(box=whole, rgb=rgb), box, 1)

    for streak in (np.ones((1, 11)), np.ones((11, 1)), np.eye(8)):
        assert smeared(cv2.filter2D(grain, -1, streak / streak.sum())).mean() > 0.8
    for sound in (grain, grain + rng.normal(0, 30, 320), grain * 0):
        assert smeared(sound).mean() < 0.15
    borderline = cv2.blur(grain, (4, 1))
    assert np.array_equal(
        smeared(borderline, Box(128, 64, 256, 320)), smeared(borderline)[8:16, 4:]
    )


def test_an_overexposed_image_is_not_passed_as_sound(tmp_path):
    glare = np.random.default_rng(0).integers(252, 256, (256, 256, 3), np.uint8)
    run = command("segment", save(tmp_path / "glare.tif", glare), "-o", tmp_path / "out")
    assert "0.0 m² of visible surface" in run.stdout
    assert "No surface could be seen" in run.stderr
