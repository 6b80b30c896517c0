"""Roads whose quantities are known by hand."""

import numpy as np
import pandas as pd
import pytest
import shapely
from condition.sites import UTM, Course, crack, quantities, second_case, table
from hypothesis import given
from hypothesis import strategies as st

import geocrack
from geocrack.condition.chainage import Section, distances_along
from geocrack.condition.layout import Layout
from geocrack.condition.patterns import find_patterns
from geocrack.condition.pieces import cut
from geocrack.condition.roads import Road, breaks
from geocrack.condition.standard import load_standard
from geocrack.runner import thread_pool

ASTM = load_standard("astm-d6433")


@pytest.mark.parametrize(
    ("crs", "radius_m"), [(UTM, None), ("EPSG:4326", 40), ("EPSG:3857", -25), ("EPSG:2263", 60)]
)
def test_worked_case_on_diagonal_and_curved_roads(tmp_path, crs, radius_m):
    road = Course(230 / 7, 37, radius_m)
    found = road.survey(road.result(tmp_path, second_case(road), crs=crs))

    [unit] = found.units.itertuples()
    expected = {"longitudinal": 45, "transverse": 30, "alligator": 4.6}
    assert quantities(found) == pytest.approx(expected, rel=0.03)
    assert (unit.area_m2, unit.rating) == (pytest.approx(230, rel=0.002), "Fair")
    assert unit.pci == unit.pci_low == unit.pci_high == pytest.approx(61.9, abs=0.3)
    assert unit.seal_m == pytest.approx(45, rel=0.001)  # 20 mm is too wide, and the net is patched
    assert found.units.crs == crs
    assert found.distresses.geom_type.tolist() == ["MultiLineString"] * 2 + ["MultiPolygon"]


def test_types_chainage_and_what_falls_outside(tmp_path):
    road = Course(101, 200, 50)
    cracks = [
        crack(road.line((5, 0), (95, 0))),
        crack(road.line((50, -3), (50, 3)), 12),  # on a border
        crack(road.line((10, 0.5), (12.1, 2.4))),
        crack(road.line((30, 3.3), (40, 3.3))),
        crack(road.line((60, -1), (66, -1), (66, -3))),  # turns a corner
        crack(road.line((80, 2), (80, 4))),
    ]
    found = road.survey(road.result(tmp_path, cracks), interval="25m", start="1+000")

    assert found.units["start_m"].tolist() == pytest.approx([1000, 1025, 1050, 1075])
    assert found.units["end_m"].iloc[-1] == pytest.approx(1101, abs=0.01)
    expected = {"longitudinal": 98.75, "transverse": 9.5, "edge": 10.66}
    assert quantities(found) == pytest.approx(expected, rel=0.01)
    outside_m = found.summary["totals"]["outside_units_m"]
    assert outside_m == pytest.approx(0.5, abs=0.01)
    total_m = sum(row["length_m"] for row in cracks)
    assert found.units["crack_length_m"].sum() + outside_m == pytest.approx(total_m, abs=1e-3)
    [edge] = found.register.query("crack_id == 4").itertuples()
    assert (edge.start_m, edge.end_m, edge.offset_m) == pytest.approx((1030, 1040, 3.3), abs=0.05)

    back = road.survey(tmp_path, interval="25m", reverse=True)
    [edge] = back.register.query("crack_id == 4").itertuples()
    assert (edge.start_m, edge.offset_m, edge.lane) == pytest.approx((61, -3.3, 1), abs=0.05)


@pytest.mark.parametrize(
    ("length_m", "ends"), [(219, [100, 219]), (221, [100, 200, 221]), (9, [9])]
)
def test_a_short_last_piece_joins_the_one_before(length_m, ends):
    assert breaks(length_m, 100)[1:].tolist() == ends


@given(st.integers(0, 10_000), st.booleans())
def test_units_tile_any_road_and_pieces_add_up(seed, by_lane):
    rng = np.random.default_rng(seed)
    steps = rng.uniform(8, 20, 4) * np.exp(1j * np.cumsum(rng.uniform(-1.2, 1.2, 4)))
    centre = shapely.LineString(np.cumsum(np.c_[steps.real, steps.imag], axis=0))
    section = Section(
        route="A", line=centre, chainage_m=distances_along(centre), width_m=7, lanes=2
    )
    road = Road([section], ASTM.geometry)
    units = road.units([rng.uniform(4, 15)], by_lane)
    surface = centre.buffer(3.5, cap_style="flat")
    assert units.area.sum() == pytest.approx(surface.area) == units.union_all().area

    starts = shapely.get_coordinates(centre.interpolate(rng.uniform(0, centre.length, 12)))
    cracks = shapely.linestrings(starts[:, None] + np.cumsum(rng.normal(0, 2, (12, 5, 2)), axis=1))
    layout = Layout(kind="road", axis=road, units=units, coverage=np.array([surface]))
    with thread_pool(2) as pool:
        areas = find_patterns(cracks, layout, ASTM, pool)
        pieces = cut(cracks, np.zeros(12, bool), layout, areas, ASTM, pool)
    found_m = np.bincount(pieces["unit"] + 1, pieces["last_m"] - pieces["first_m"], len(units) + 1)
    inside_m = [shapely.length(shapely.intersection(cracks, unit)).sum() for unit in units.geometry]
    assert found_m[1:] == pytest.approx(inside_m, abs=1e-3)
    assert found_m.sum() == pytest.approx(shapely.length(cracks).sum(), abs=1e-3)


def test_hpms_counts_each_wheel_path_once(tmp_path):
    road = Course(100, 15, width_m=3.6)
    lines = [((10, 0.5), (40, 0.5)), ((30, 1.1), (50, 1.1)), ((0, -0.9), (10, -0.9))]
    lines += [((60, 0), (90, 0)), ((95, -1), (95, 1)), ((97, 0), (97, 0.2))]
    found = road.survey(road.result(tmp_path, [crack(road.line(*ends)) for ends in lines]), "ltpp")
    [unit] = found.units.itertuples()
    assert unit.cracking_percent == pytest.approx(100 * 50 * 0.9906 / 360, rel=0.001)
    assert unit.rating == "Fair" and np.isnan(unit.pci)
    assert found.distresses["wheel_path_m"].iloc[0] == pytest.approx(60)
    assert found.distresses["wheel_path_m"].iloc[1] == pytest.approx(2 * 0.625, abs=0.001)
    assert quantities(found)["transverse"] == pytest.approx(2)  # 0.2 m is too short to record


def test_routes_widths_and_lanes(tmp_path):
    def line(*xy):
        return shapely.LineString(xy)

    lines = [line((40, 0), (20, 0)), line((10, -20), (10, 20)), line((60, 0), (40, 0))]
    lines += [line((0, 0), (20, 0)), line((900, 0), (950, 0))]
    roads = table(lines, Name=["A", "B", "A", "A", "Far"], WIDTH_FT=[20, 10, 30, 20, 20])
    roads.to_crs(4326).to_file(tmp_path / "roads.shp")
    result = Course(60).result(
        tmp_path, [crack(line((10, -15), (10, 15)))], shapely.box(-5, -25, 65, 25)
    )
    options = {"road": tmp_path / "roads.shp", "width_field": "width_ft", "interval": "20m"}
    found = geocrack.survey(result, standard="astm-d6433", **options)

    units = found.units.set_index("unit_id")
    assert units.index.tolist() == ["A-001", "A-002", "A-003", "B-001", "B-002"]
    widths_m = np.array([9.144, 6.096, 6.096])  # the first line runs west, and so does chainage
    assert units["area_m2"][:3].tolist() == pytest.approx(20 * widths_m, rel=0.001)
    assert units["start_m"].tolist() == pytest.approx([0, 20, 40, 0, 20], abs=0.01)
    expected = {"transverse": 6.096, "longitudinal": 30 - 6.096}  # the junction is the first's
    assert quantities(found) == pytest.approx(expected, rel=0.001)

    lanes = Course(60).survey(result, lanes=2, by_lane=True, interval="60m").units
    assert lanes["unit_id"].tolist() == ["R1-001-L1", "R1-001-L2"]
    assert lanes["crack_length_m"].tolist() == pytest.approx([3.5, 3.5])


def test_a_ring_road(tmp_path):
    road = Course(2 * np.pi * 20, 0, 20)
    xy = road.points(np.linspace(0, road.length_m, 200), 0)
    ring = table([shapely.LineString([*xy[:-1], xy[0]])])
    result = road.result(
        tmp_path, [crack(road.line((-5, 0), (5, 0)))], shapely.box(-30, -10, 30, 50)
    )
    units = road.survey(result, road=ring, interval="42m").units
    assert units["crack_length_m"].tolist() == pytest.approx([5, 0, 5], abs=0.03)


def test_the_agencys_polygons_on_a_curve(tmp_path):
    road = Course(60, 10, 30)
    blocks = [road.area(s, s + 5, -3.5, 3.5) for s in range(0, 60, 5)]  # wider than they are long
    table(blocks, SEC_ID=np.arange(12) + 101).to_crs(3857).to_file(tmp_path / "units.gpkg")
    cracks = [crack(road.line((1, 0), (59, 0))), crack(road.line((57, -2), (57, 2)))]
    result = road.result(tmp_path, cracks)
    found = geocrack.survey(result, standard="jtg-5210", units=tmp_path / "units.gpkg")

    assert found.units["unit_id"].tolist() == list(range(101, 113))
    assert quantities(found) == pytest.approx({"longitudinal": 58, "transverse": 4}, rel=0.001)
    assert found.units["pci"][1] == pytest.approx(100 - 15 * (100 * 5 * 0.2 / 35) ** 0.412, abs=0.1)
    placed = road.survey(result, units=tmp_path / "units.gpkg").units
    assert placed["start_m"].tolist() == pytest.approx(range(0, 60, 5), abs=0.05)


def test_grid_and_no_units_at_all(tmp_path):
    road = Course(40, 45)
    result = road.result(tmp_path, [crack(road.line((1, 0), (39, 0)))])
    grid = geocrack.survey(result, standard="astm-d6433", grid="5m")
    assert grid.units["area_m2"].median() == pytest.approx(25)
    assert grid.units["surveyed_m2"].sum() == pytest.approx(42 * 8)
    whole = geocrack.survey(result, standard="astm-d6433", overwrite=True)
    assert whole.units["area_m2"].tolist() == pytest.approx([42 * 8])
    assert quantities(grid) == pytest.approx({"longitudinal": 38}) == quantities(whole)
    assert pd.isna(whole.units["start_m"]).all()
