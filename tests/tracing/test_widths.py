"""Widths from the picture, and bounds that hold."""

import numpy as np
import pytest
import shapely
from shapely import LineString
from tracing import trials, truth

from geocrack.core.crack_widths import SMALLEST_WIDTH_PX, WidthLimit
from geocrack.core.runs import Runs
from geocrack.tracing import widths
from geocrack.training.widths import regression, scenes

LINE = LineString([(20, 150.3), (300, 170.3)])


def outcomes(condition, widths_px, **options):
    rng = np.random.default_rng(7)
    return trials.table(trials.pictured_crack(rng, w, condition, **options) for w in widths_px)


def inside(found):
    return np.abs(found.width_error) <= found.bound


def traced_from(layers, lines=LINE, **options):
    rgb = truth.photograph(np.random.default_rng(0), layers)
    return truth.trace(truth.probability(truth.band(lines, 3)), rgb, **options)


def test_real_cracks_agree_with_the_gauge(shared):
    found = trials.table(trials.gauged_cracks(shared))

    assert np.abs(found.width_error).mean() <= 0.35
    assert inside(found)[found.resolved].mean() >= 0.88
    assert found.resolved[found.true_width >= 2].mean() >= 0.7


def test_widths_from_below_a_pixel_to_twelve():
    found = outcomes("concrete", np.geomspace(0.6, 12, 40))

    # A plain camera cannot always be told from a maker's, which makes a crack look wider.
    assert np.abs(found.width_error).mean() <= 0.45
    assert inside(found).mean() >= 0.85
    assert np.median(found.bound) < 1.2
    assert found.resolved[found.true_width >= 3].all()


@pytest.mark.parametrize(
    "condition",
    ["coarse asphalt", "sharpened JPEG", "beside a shadow", "beside a marking", "beside a crack"],
)
def test_width_holds_in_hard_surroundings(condition):
    found = outcomes(condition, np.geomspace(1.5, 12, 14))

    assert np.median(np.abs(found.width_error)) <= 0.8
    assert inside(found).mean() >= 0.85
    assert found.resolved[found.true_width >= 3].mean() >= 0.6


@pytest.mark.parametrize("condition", ["filled with dust", "calcite", "damp halo"])
def test_filled_and_damp_cracks_are_inside_their_bound_or_unresolved(condition):
    found = outcomes(condition, np.geomspace(0.6, 12, 16))

    assert (inside(found) | ~found.resolved).all()


@pytest.mark.parametrize("condition", ["overexposed", "linear values"])
def test_bound_holds_whatever_the_tone_curve(condition):
    found = outcomes(condition, np.geomspace(0.6, 12, 12))

    assert inside(found).mean() >= 0.9
    assert np.abs(found.width_error).mean() <= 0.45


def test_enlarging_does_not_widen_a_hairline():
    rng = np.random.default_rng(7)

    found = trials.table(trials.enlarged_crack(rng, w) for w in np.geomspace(0.6, 2, 10))

    assert inside(found).all()
    assert (found.width_error / found.true_width).mean() < 0.1


def test_a_sunlit_groove_is_not_taken_for_its_shadow():
    found = outcomes("sunlit groove", np.linspace(5, 10, 12))

    assert (inside(found) | ~found.resolved).all()
    assert inside(found).mean() >= 0.75


@pytest.mark.parametrize("condition", ["filled with dust", "calcite"])
def test_unresolved_width_is_still_the_best_estimate(condition):
    found = outcomes(condition, [6, 10])

    assert not found.resolved.any()
    assert inside(found).all()
    assert np.abs(found.width_error / found.true_width).max() < 0.25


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
    assert traced.width_px.mean == pytest.approx([5], abs=0.5)  # a quarter of it is 8 px wide


WAVY = LineString([(x, 100.3 + 8 * np.sin(x / 14)) for x in range(20, 171)])
END = WAVY.coords[-1]


@pytest.mark.parametrize(
    ("end", "width", "floor"),
    [((END[0] + 40, 300), 8, 0.1), ((END[0] + 70, END[1]), 16, 0.1), ((300, END[1]), 12, 0.65)],
    ids=["joint", "fitting", "scuff"],
)
def test_hairline_does_not_take_the_width_of_what_it_runs_into(end, width, floor):
    mark = LineString([END, end])
    layers = [(truth.band(WAVY, 1.5), 0.12), (truth.band(mark, width), floor)]

    traced = traced_from(layers, LineString([*WAVY.coords, end]))

    assert traced.width_px.max == pytest.approx([1.5], abs=0.8)


def test_crack_that_widens_suddenly_keeps_its_wide_part():
    wide = shapely.affinity.translate(WAVY, END[0] - 20, END[1] - WAVY.coords[0][1])
    layers = [(truth.band(WAVY, 2), 0.12), (truth.band(wide, 10), 0.12)]

    traced = traced_from(layers, LineString([*WAVY.coords, *wide.coords[1:]]))

    assert traced.width_px.max == pytest.approx([10], abs=0.8)


def test_blotch_is_unresolved():
    line = LineString([(130, 150), (190, 160)])

    traced = traced_from([(truth.band(line, 16), 0.1)], line)

    assert list(traced.resolved) == [False]
    assert list(traced.width_limit) == [WidthLimit.BLOTCH]


@pytest.mark.parametrize(
    ("width", "floor", "limit"),
    [(0.4, 0.1, WidthLimit.HAIRLINE), (8, 0.65, WidthLimit.FILLED), (8, 2.5, WidthLimit.WHITE)],
)
def test_unresolved_width_says_why(width, floor, limit):
    traced = traced_from([(truth.band(LINE, width), floor)])

    assert list(traced.resolved) == [False]
    assert list(traced.width_limit) == [limit]


def test_known_enlargement_widens_the_bound():
    traced = traced_from([(truth.band(LINE, 3), 0.12)])

    enlarged = traced.at_resolution(4)

    assert [*traced.resolved, *enlarged.resolved] == [True, False]
    assert list(enlarged.width_limit) == [WidthLimit.BLURRED]


def test_a_short_refit_measures_cracks_that_it_has_not_seen():
    simulated = [scenes.simulate(np.random.default_rng(seed)) for seed in range(360)]

    weights = regression.fit(simulated[:300], steps=300)

    one_crack = Runs(np.array([scenes.READINGS]))
    errors = [
        widths.from_light(scene.readings, scene.slant, one_crack, weights).width_px - scene.width_px
        for scene in simulated[300:]
    ]
    assert np.nanmedian(np.abs(errors)) < 0.6


def test_stations_are_regular_on_the_line_and_clear_of_junctions():
    lines = [LINE, LineString([(160, 160.3), (160, 300)])]

    traced = traced_from([(truth.band(lines, 5), 0.12)], lines)

    stations = traced.stations
    points = shapely.points(stations.xy)
    assert shapely.distance(points, traced.lines[stations.crack]).max() < 1e-6
    assert shapely.distance(points, shapely.Point(160, 160.3)).min() > 5
    assert np.diff(stations.along_px[stations.crack == 0]) == pytest.approx(16, abs=6)
    assert stations.width_px == pytest.approx(5, abs=0.8)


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
    assert black.width_px.mean == pytest.approx([4], abs=0.5)


@pytest.mark.parametrize("width", [2, 3, 7, 20])
def test_mask_alone_gives_area_over_length(width):
    traced = truth.trace(truth.mask(truth.band(truth.curve(np.random.default_rng(2)), width)))

    assert traced.width_px.mean == pytest.approx([width], abs=0.1 + 0.02 * width)
    assert traced.width_px.error >= 1


def test_real_cracks_shrunk_four_times(shared):
    rows = np.array(list(trials.shrunk_photographs(shared / "data/research/deepcrack/train")))

    assert len(rows) > 100
    assert np.median(np.abs(rows[:, 1])) <= 0.35
