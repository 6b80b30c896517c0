"""Lines that a reviewer draws are measured as the cracks that were found."""

import cv2
import numpy as np
import pytest
import shapely
from support.slabs import UTM, draw, save

import geocrack
from geocrack.results.line_measurer import LineMeasurer

WIDTHS_PX = (2, 5, 12)


def on_map(line):
    return shapely.affinity.affine_transform(line, UTM.to_shapely())


def traced_without_cracks(folder, rgb):
    """A result in which every crack was missed."""
    mask = save(folder / "mask.tif", np.zeros(rgb.shape[:2], np.uint8))
    result = geocrack.trace(mask, folder / "result", image=save(folder / "image.tif", rgb))
    result.summary["sources"][0]["paths"] = ["../image.tif"]  # as `segment` would list it
    return result


def measure(result, lines, **options):
    with LineMeasurer(result.folder, result.summary, result.cracks.crs) as measurer:
        return measurer.measure(np.array([on_map(line) for line in lines]), **options).cracks


@pytest.fixture(scope="module")
def slab(tmp_path_factory):
    rgb, lines = draw(0, WIDTHS_PX)
    return traced_without_cracks(tmp_path_factory.mktemp("slab"), rgb), lines


def beside(line):
    return shapely.transform(line.simplify(2), lambda xy: xy + np.array([0, 2]))


def test_a_line_beside_a_crack_is_moved_onto_it_and_gets_its_width(slab):
    result, lines = slab
    cracks = measure(result, map(beside, lines), snapped=True)
    assert cracks["width_mean_px"].tolist() == pytest.approx(WIDTHS_PX, abs=0.7, rel=0.06)
    assert cracks["length_px"].tolist() == pytest.approx(shapely.length(lines), rel=0.02)
    for found, line in zip(cracks.geometry, lines, strict=True):
        assert found.intersection(on_map(line.buffer(1))).length > 0.95 * found.length


def test_a_line_that_is_not_snapped_keeps_its_shape_and_still_gets_the_width(slab):
    result, lines = slab
    [crack] = measure(result, [beside(lines[0])]).itertuples()
    assert crack.geometry == on_map(beside(lines[0]))
    assert crack.width_mean_px == pytest.approx(WIDTHS_PX[0], abs=0.7)


def test_two_ends_are_enough(slab):
    result, lines = slab
    chord = shapely.LineString(np.array(lines[1].coords)[[0, -1]])
    [crack] = measure(result, [chord], snapped=True, reach_px=100).itertuples()
    assert crack.geometry.hausdorff_distance(on_map(lines[1])) < WIDTHS_PX[1] * UTM.a


def test_a_line_on_sound_surface_or_off_the_image_stays_and_claims_no_width(slab):
    result, _ = slab
    lines = [shapely.LineString(ends) for ends in ([(20, 30), (20, 480)], [(0, -9e8), (9e8, -9)])]
    cracks = measure(result, lines, snapped=True)
    assert shapely.equals_exact(cracks.geometry.array, list(map(on_map, lines)), 1e-6).all()
    assert not cracks["width_resolved"].any() and np.isnan(cracks["width_mean_mm"][1])


def test_only_the_very_input_is_used_and_coarse_stored_imagery_resolves_nothing(tmp_path):
    rgb, lines = draw(1, [3], shape=(256, 512))
    large = cv2.copyMakeBorder(rgb, 0, 1400, 0, 1100, cv2.BORDER_CONSTANT, value=(150,) * 3)
    result = traced_without_cracks(tmp_path, large)
    [from_input] = measure(result, lines).itertuples()
    save(tmp_path / "image.tif", large[::-1])  # next year's flight, under the same name
    [from_store] = measure(result, lines).itertuples()

    assert from_input.width_resolved and from_input.width_mean_px == pytest.approx(3, abs=0.7)
    assert not from_store.width_resolved
    assert abs(from_store.width_mean_mm - 6) < from_store.width_error_mm
