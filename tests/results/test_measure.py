"""Ground metres in every coordinate system."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from shapely import LineString
from tracing import trials, truth

from geocrack.core.fields import LAYERS
from geocrack.geo import Frame
from geocrack.results.measure import measure

UNSCALED = Frame(shape=(320, 320))
UTM = trials.SYSTEMS["south-up"]


def traced_from(lines, width=6):
    crack = truth.band(lines, width)
    rgb = truth.photograph(np.random.default_rng(0), [(crack, 0.12)])
    return truth.trace(truth.mask(crack), rgb)


@pytest.fixture(scope="module")
def diagonal():
    """250 px long, running down and to the right."""
    return traced_from(LineString([(40, 40), (190, 240)]))


@pytest.mark.parametrize("system", trials.SYSTEMS)
def test_curved_cracks_have_true_lengths_and_widths(system):
    rng = np.random.default_rng(3)

    found = trials.table(trials.cracks_on_the_ground(rng, system, [2, 3, 5, 8, 11, 14]))

    assert (found.rows == 1).all()
    assert np.abs(found.length_error).mean() <= 0.01
    assert np.abs(found.width_error).mean() <= 0.45


@pytest.mark.parametrize("system", ["degrees", "rotated", "south-up", "non-square"])
@pytest.mark.parametrize("bearing", [20, 90, 135])
def test_orientation_is_clockwise_from_north(system, bearing):
    frame = trials.SYSTEMS[system]
    line = shapely.affinity.rotate(LineString([(0, -90), (0, 90)]), -bearing)

    cracks, _ = measure(
        truth.trace(truth.mask(shapely.transform(line.buffer(2), trials.ground_to_pixels(frame)))),
        frame,
        "a",
    )

    assert cracks.orientation_deg.item() == pytest.approx(bearing, abs=0.5)


def test_no_scale_gives_pixels_and_nulls(diagonal):
    cracks, stations = measure(diagonal, UNSCALED, "photo.jpg")

    [crack] = cracks.itertuples()
    assert (crack.crack_id, crack.network_id, crack.source) == (1, 1, "photo.jpg")
    assert crack.length_px == pytest.approx(250, abs=1.5)
    assert crack.orientation_deg == pytest.approx(180 - 36.87, abs=0.3)
    assert crack.geometry.bounds == pytest.approx((40, -240, 190, -40), abs=1)
    assert cracks.filter(regex="_mm?$").isna().all(axis=None)
    assert stations[["along_m", "width_mm"]].isna().all(axis=None)


def test_stations_are_in_ground_units(diagonal):
    _, stations = measure(diagonal, UTM, "a")

    # The grid is 0.04% smaller than the ground on a zone's central meridian.
    np.testing.assert_allclose(stations.along_m, stations.along_px * 0.002 / 0.9996, rtol=1e-5)
    np.testing.assert_allclose(stations.width_mm, 12, atol=0.7)


def test_doubt_about_the_scale_widens_the_bound(diagonal):
    sure, unsure = (measure(diagonal, replace(UTM, scale_error=e), "a")[0] for e in (0, 0.25))

    expected = np.hypot(sure.width_error_mm, sure.width_mean_mm / 4)
    np.testing.assert_allclose(unsure.width_error_mm, expected)


@pytest.mark.parametrize("frame", [UNSCALED, UTM])
def test_no_cracks_give_empty_layers_with_every_field(frame, diagonal):
    empty = measure(truth.trace(np.zeros((32, 32), np.uint8)), frame, "a")

    places = {"cracks": ["geometry"], "stations": ["x", "y"]}
    for name, layer, full in zip(places, empty, measure(diagonal, frame, "a"), strict=True):
        assert layer.empty
        assert list(layer) == [*LAYERS[name].fields, *places[name]]
        assert layer.dtypes.equals(full.dtypes)
    assert empty[0].crs == frame.crs


def test_clipping_cuts_lengths_and_stations_and_widths_follow():
    line = LineString([(10, 100), (310, 100)])
    crack = truth.band([line, LineString([(200, 100), (310, 100)])], [4, 8])
    lines = [line, LineString([(10, 250), (310, 250)]), LineString([(30, 30), (90, 30)])]
    rgb = truth.photograph(np.random.default_rng(0), [(crack | truth.band(lines, 4), 0.12)])
    traced = truth.trace(truth.mask(truth.band(lines, 4)), rgb)
    area = shapely.box(20, 0, 120, 200) | shapely.box(220, 0, 300, 200)

    clipped = traced.clipped(area)

    order = np.argsort(clipped.length_px)
    assert clipped.length_px[order] == pytest.approx([60, 80, 100], abs=1)
    assert clipped.width_px.mean[order] == pytest.approx([4, 8, 4], abs=0.3)
    stations = clipped.stations
    expected = shapely.line_interpolate_point(clipped.lines[stations.crack], stations.along_px)
    np.testing.assert_allclose(shapely.get_coordinates(expected), stations.xy, atol=1e-6)
    assert len(traced.clipped(shapely.box(0, 300, 9, 309))) == 0
