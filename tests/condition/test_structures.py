"""Walls, decks and tunnels, in photos."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from condition.sites import crack, quantities, write

import geocrack

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")


def photo(folder, cracks, size_m=(20, 10)):
    """Cracks are given by their ends, right and up from the bottom left corner, and a width."""
    lines = [
        crack(shapely.LineString(np.subtract(ends, (0, size_m[1]))), mm) for *ends, mm in cracks
    ]
    return write(folder, lines, shapely.box(0, -size_m[1], size_m[0], 0), None, pixel_mm=0.05)


def test_a_dam_face(tmp_path):
    cracks = [((2, 1), (2, 4), 0.5), ((6, 8), (9, 8), 1.5), ((16, 1), (19, 4), 3)]
    found = geocrack.survey(photo(tmp_path, cracks), standard="usace", origin="100m,85m", grid="5m")
    expected = {("vertical", "fine"): 3, ("horizontal", "medium"): 3, ("diagonal", "wide"): 18**0.5}
    assert quantities(found, ("type", "severity")) == pytest.approx(expected)
    [level] = found.register.query("crack_id == 2").itertuples()
    assert (level.start_m, level.end_m, level.elevation_m) == pytest.approx((106, 109, 93))
    worst = found.units.sort_values("rank").iloc[0]
    assert (worst.unit_id, worst.rating, worst.start_m, worst.bottom_m) == (
        "C04R01",
        "wide",
        115,
        85,
    )
    assert found.units["rating"].value_counts()["No cracks"] == 5

    by_point = geocrack.survey(tmp_path, standard="bre-251", origin="1000,-4500", overwrite=True)
    assert by_point.register.query("crack_id == 2")["elevation_m"].item() == pytest.approx(7)
    assert by_point.units["rating"].tolist() == ["category 2"]


@pytest.mark.parametrize(
    ("origin", "place_m"),
    [("1000,4500", (4, 7)), ("1000,-4500", (4, 7)), ("1000, 4500.0=120m,85m", (124, 92))],
)
def test_a_photos_origin_is_a_column_and_a_row_with_or_without_a_minus(tmp_path, origin, place_m):
    result = photo(tmp_path, [((6, 8), (9, 8), 1.5)])
    [level] = geocrack.survey(result, standard="usace", origin=origin).register.itertuples()
    assert (level.start_m, level.elevation_m) == pytest.approx(place_m)


def test_spacing_can_set_a_bridges_state(tmp_path):
    cracks = [((x, 1), (x, 5), 0.1) for x in (2, 6, 6.6, 12, 12.2)]
    found = geocrack.survey(photo(tmp_path, cracks), standard="aashto-mbei")
    expected = {("transverse", "CS1"): 4, ("transverse", "CS2"): 8, ("transverse", "CS3"): 8}
    assert quantities(found, ("type", "severity")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("reverse", "start_m", "clocks"), [(False, 502, [3, 12]), (True, 514, [9, 12])]
)
def test_a_tunnel(tmp_path, reverse, start_m, clocks):
    springline_m = 5 + np.pi  # a quarter of the way round a radius of 2 m
    cracks = [((2, springline_m), (6, springline_m), 1), ((15, 4), (15, 6), 1)]
    options = {"radius": "2m", "start": "500m", "reverse": reverse}
    found = geocrack.survey(photo(tmp_path, cracks), standard="usace", **options)
    register = found.register.sort_values("crack_id")
    assert register["type"].tolist() == ["longitudinal", "transverse"]
    assert register["clock"].tolist() == clocks
    assert register["start_m"].iloc[0] == pytest.approx(start_m)
    assert found.units["start_m"].tolist() == [500, 510]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_traced_walls_keep_their_elevations(tmp_path):
    mask = np.zeros((1, 400, 600), np.uint8)
    mask[0, 50:250, 99:102] = 255  # 1 m long in the picture, with its middle 1.25 m up
    local = 'LOCAL_CS["Wall",UNIT["millimetre",0.001]]'
    grids = {"photo": {}, "grid": {"crs": local, "transform": Affine(5, 0, 40_000, 0, -5, 82_000)}}
    for name, grid in grids.items():
        with rasterio.open(
            tmp_path / f"{name}.tif", "w", "GTiff", 600, 400, 1, dtype="uint8", **grid
        ) as file:
            file.write(mask)

    def surveyed(name, **options):
        result = geocrack.trace(
            tmp_path / f"{name}.tif", tmp_path / name, overwrite=True, **options
        )
        found = geocrack.survey(result.folder, standard="usace", overwrite=True)
        [row] = found.register.itertuples()
        assert row.type == "vertical"
        return row.start_m, row.elevation_m, row.length_m

    assert surveyed("grid") == pytest.approx((40.5, 81.25, 1), abs=0.02)
    assert surveyed("photo", gsd="5mm", face_slope="60deg") == pytest.approx(
        (0.5, 1.25, 2), abs=0.03
    )
    with pytest.raises(geocrack.GeocrackError, match="--gsd"):
        surveyed("photo")


def test_a_net_outranks_a_crack_that_is_longer_than_its_area_is_large(tmp_path):
    steps = np.arange(6) * 0.2
    net = [shapely.LineString([(1 + step, -1), (1 + step, -2)]) for step in steps]
    net += [shapely.LineString([(1, -1 - step), (2, -1 - step)]) for step in steps]
    lines = [*net, shapely.LineString([(11, -1), (14, -1)])]
    result = write(tmp_path, [crack(line, 3) for line in lines], shapely.box(0, -10, 20, 0), None)
    units = geocrack.survey(result, standard="usace", grid="10m").units
    assert units.sort_values("rank")["crack_length_m"].tolist() == pytest.approx([12, 3])
    assert ">0+015</text>" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [{}, {"grid": "1m"}])
def test_a_tunnel_is_surveyed_out_of_its_circumference(tmp_path, options):
    result = photo(tmp_path, [((1, 0.5), (3, 0.5), 0.5)], size_m=(10, 1))
    found = geocrack.survey(result, standard="usace", radius=f"{10 / np.pi}m", **options)
    index = found.summary["index"]
    assert (index["rating"], index["rating_best"]) == (None, "fine")
    assert options or found.units["surveyed_fraction"].tolist() == [0.05]


def test_quantities_by_condition_state_and_their_work(tmp_path):
    lines = [
        crack(shapely.LineString([(2, -1), (2, -1.1)]), 5, review="accepted"),
        crack(shapely.LineString([(5, -1), (5, -5)]), 0.8),
    ]
    spall = {"type": "spall", "severity": "cs 3", "geometry": shapely.box(4, -2, 6, -1)}
    result = write(tmp_path, lines, shapely.box(0, -10, 20, 0), None, pixel_mm=0.1, areas=[spall])
    summary = geocrack.survey(result, standard="aashto-mbei").summary
    area_m2 = {row["state"]: row["area_m2"] for row in summary["states"]}
    assert area_m2["CS3"] == pytest.approx(2 + 0.1 * 0.3048)
    assert area_m2["CS2"] == pytest.approx(3 * 0.3048)
    assert sum(area_m2.values()) == pytest.approx(200)
    work = {row["work"]: row["quantity"] for row in summary["work"] if row["quantity"]}
    assert work == pytest.approx({"repair": 0.1, "seal_moderate": 4, "repair_concrete": 2})


def test_a_tunnels_cracks_are_worse_overhead(tmp_path):
    result = photo(tmp_path, [((1, 5), (4, 5), 1), ((11, 1), (14, 1), 1)])
    found = geocrack.survey(result, standard="fhwa-tunnel", radius="2m")
    assert found.units["rating"].tolist() == ["CS3", "CS2"]
    assert found.summary["words"]["subject"] == "Tunnel lining"
    with pytest.raises(geocrack.GeocrackError, match="--radius"):
        geocrack.survey(result, standard="fhwa-tunnel", overwrite=True)


def test_a_wide_crack_is_not_averaged_away_in_a_fine_pattern(tmp_path):
    steps = np.arange(6) * 0.2
    net = [((1 + step, 1), (1 + step, 2), 0.3) for step in steps]
    net += [((1, 1 + step), (2, 1 + step), 3 if step == 0 else 0.3) for step in steps]
    assert (
        geocrack.survey(photo(tmp_path, net), standard="usace").summary["index"]["rating"] == "wide"
    )
