"""Widths from the picture, and bounds that hold."""

import numpy as np
import pytest
import shapely
from shapely import LineString
from tracing import trials, truth

from geocrack.tracing import SMALLEST_WIDTH_PX

LINE = LineString([(20, 150.3), (300, 170.3)])


def outcomes(condition, widths, **options):
    rng = np.random.default_rng(7)
    return trials.table(trials.pictured_crack(rng, w, condition, **options) for w in widths)


def inside(found):
    return np.abs(found.width_error) <= found.bound


def traced_from(layers, lines=LINE, **options):
    rgb = truth.photograph(np.random.default_rng(0), layers)
    return truth.trace(truth.probability(truth.band(lines, 3)), rgb, **options)


def test_widths_from_below_a_pixel_to_twelve():
    found = outcomes("concrete", np.geomspace(0.6, 12, 40))

    assert np.abs(found.width_error).mean() <= 0.2
    assert inside(found).mean() >= 0.85
    assert np.median(found.bound) < 0.6
    assert found.resolved[found.true_width >= 1.5].all()


@pytest.mark.parametrize(
    "condition",
    ["coarse asphalt", "sharpened JPEG", "beside a shadow", "beside a marking", "beside a crack"],
)
def test_width_holds_in_hard_surroundings(condition):
    found = outcomes(condition, np.geomspace(1.5, 12, 14))

    assert np.median(np.abs(found.width_error)) <= 0.3
    assert inside(found).mean() >= 0.85
    assert found.resolved.mean() >= 0.7


@pytest.mark.parametrize("condition", ["filled with dust", "calcite", "damp halo"])
def test_filled_and_damp_cracks_are_inside_their_bound_or_unresolved(condition):
    found = outcomes(condition, np.geomspace(0.6, 12, 16))

    assert (inside(found) | ~found.resolved).all()


def test_a_sunlit_groove_is_not_taken_for_its_shadow():
    found = outcomes("sunlit groove", np.linspace(5, 10, 12))

    assert (inside(found) | ~found.resolved).all()
    assert np.median(np.abs(found.width_error) / found.true_width) < 0.25


@pytest.mark.parametrize("condition", ["filled with dust", "calcite"])
def test_unresolved_width_is_still_the_best_estimate(condition):
    found = outcomes(condition, [6, 10])

    assert not found.resolved.any()
    assert np.abs(found.width_error).max() < 0.3


@pytest.mark.parametrize("outline", [None, 4])
def test_wide_crack_is_measured_even_from_a_band_along_its_middle(outline):
    found = outcomes("concrete", [20, 35, 50], outline=outline)

    assert np.abs(found.width_error / found.true_width).max() < 0.03
    assert found.resolved.all()


def test_hairline_is_unresolved():
    assert not outcomes("concrete", np.full(3, SMALLEST_WIDTH_PX / 2)).resolved.any()


def test_line_over_sound_surface_is_unresolved():
    assert list(traced_from([]).resolved) == [False]


def test_pit_does_not_set_the_maximum():
    pit = LINE.interpolate(140).buffer(6)

    traced = traced_from([(truth.band(LINE, 3) | pit, 0.12)])

    assert traced.width_px.max == pytest.approx([3], abs=0.6)


def test_wide_stretch_sets_the_maximum():
    stretch = truth.band(LineString([LINE.interpolate(100), LINE.interpolate(170)]), 8)

    traced = traced_from([(truth.band(LINE, 4) | stretch, 0.12)])

    assert traced.width_px.max == pytest.approx([8], abs=0.3)
    assert traced.width_px.mean == pytest.approx([5], abs=0.3)  # a quarter of it is 8 px wide


def test_stations_are_regular_on_the_line_and_clear_of_junctions():
    lines = [LINE, LineString([(160, 160.3), (160, 300)])]

    traced = traced_from([(truth.band(lines, 5), 0.12)], lines)

    stations = traced.stations
    points = shapely.points(stations.xy)
    assert shapely.distance(points, traced.lines[stations.crack]).max() < 1e-6
    assert shapely.distance(points, shapely.Point(160, 160.3)).min() > 5
    assert np.diff(stations.along_px[stations.crack == 0]) == pytest.approx(16, abs=6)
    assert stations.width_px == pytest.approx(5, abs=0.4)


def test_pixels_that_are_not_ground_are_never_read():
    rgb = truth.photograph(np.random.default_rng(0), [(truth.band(LINE, 4), 0.12)])
    crack = truth.probability(truth.band(LINE, 3))
    valid = np.ones(crack.shape, bool)
    valid[164:, :160] = False

    black, white = (
        truth.trace(crack, np.where(valid[..., None], rgb, np.uint8(fill)), valid=valid)
        for fill in (0, 255)
    )

    np.testing.assert_array_equal(black.stations.width_px, white.stations.width_px)
    assert black.width_px.mean == pytest.approx([4], abs=0.3)


@pytest.mark.parametrize("width", [2, 3, 7, 20])
def test_mask_alone_gives_area_over_length(width):
    traced = truth.trace(truth.mask(truth.band(truth.curve(np.random.default_rng(2)), width)))

    assert traced.width_px.mean == pytest.approx([width], abs=0.1 + 0.02 * width)
    assert traced.width_px.error >= 1


def test_real_cracks_shrunk_four_times(shared):
    rows = np.array(list(trials.shrunk_photographs(shared / "data/research/deepcrack/train")))

    assert len(rows) > 100
    assert np.median(np.abs(rows[:, 1])) <= 0.35
